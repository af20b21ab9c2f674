"""Parameter values that the user supplies: draws, or one chosen value for each name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import element_names
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages.of_shapes import size_of
from bayesdsl.data.labels import is_reordering, match, same_labels
from bayesdsl.errors import BayesError, listing, suggest
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import inputs_under
from bayesdsl.posterior.draws import Draws


def read_post(program: Program, post: Any, what: str = "post") -> tuple[dict[str, np.ndarray], int | None]:
    """Reads the user's `post=` as draws of the program's parameters.

    Arrays with the draws first, and their number; None if every name has a single value.
    """
    if not hasattr(post, "keys"):
        raise BayesError(f"{what} must be draws or a dict of values, not a {type(post).__name__}")
    given, arrays, used = {str(name): post[name] for name in post.keys()}, {}, set()  # noqa: SIM118
    for name, value in program.parameters.items():
        elements = element_names(name, value.axes) if name not in given or isinstance(given[name], Mapping) else []
        if isinstance(given.get(name), Mapping):
            given |= {f"{name}[{label}]": x for label, x in given.pop(name).items()}
        if name in given:
            _check_labels(post, name, value)
            arrays[name] = _with_draws_first(name, _in_label_order(name, given[name], value), value)
        elif any(element in given for element in elements):
            if absent := [elements[k] for k in program.free_elements(name) if elements[k] not in given]:
                raise BayesError(f"{what} has no values for {listing(absent)}")
            columns = np.broadcast_arrays(
                *(np.atleast_1d(_numbers(element, given.get(element, np.nan))) for element in elements)
            )
            arrays[name] = np.stack(columns, 1).reshape(-1, *value.node.shape)
        used |= {name, *elements}
    # Draws may hold derived names too; in a dict, an unknown name is a slip.
    unknown = [name for name in given if name not in used and name.partition("[")[0] not in program.definitions]
    if unknown and not isinstance(post, Draws) and not hasattr(post, "columns"):
        hint = suggest(unknown[0], used, f"the parameters are {listing(program.parameters)}")
        raise BayesError(f"{what} has '{unknown[0]}', which is not a parameter", hint=hint)
    for name, array in arrays.items():
        if np.isnan(array.reshape(len(array), -1)[:, program.free_elements(name)]).any():
            raise BayesError(f"the given '{name}' has missing values")
    sizes = {len(x) for x in arrays.values()} - {1}
    if len(sizes) > 1 or 0 in sizes:
        raise BayesError(f"every name in {what} must have the same number of draws, or a single value")
    arrays |= _with_known_elements(program, arrays, max(sizes, default=1))
    return arrays, sizes.pop() if sizes else 1 if isinstance(post, Draws) else None


def _with_known_elements(program: Program, arrays: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    """The parameters that have elements which are no unknowns, with those as the model gives them."""
    partial = [x for x in arrays if len(program.free_elements(x)) < program.parameters[x].node.size]
    variables = [v for v in program.variables if arrays.keys() >= {*v.names}] if partial else []
    draws = {v.key: np.broadcast_to(v.take_from(arrays), (count, *v.node.shape)) for v in variables}
    nodes = {name: program.parameters[name].node for name in partial}
    nodes = {name: node for name, node in nodes.items() if all(x.attr in draws for x in inputs_under([node]))}
    return dict(zip(nodes, evaluate(list(nodes.values()), draws, count), strict=True)) if nodes else {}


def _check_labels(post: Any, name: str, value: Value) -> None:
    theirs = post.axes[name] if isinstance(post, Draws) else ()
    for own, other in zip(value.axes, theirs, strict=False):
        if other.own_names and not same_labels(other.names(), own.names()):
            raise BayesError(
                f"the given '{name}' has the labels {listing(other.names())}, but here it has {listing(own.names())}"
            )


def _in_label_order(name: str, values: Any, value: Value) -> Any:
    """A Series, or a DataFrame's columns, may name the elements in any order."""
    if not hasattr(values, "iloc") or len(value.axes) != 1:
        return values
    own, dim = list(values.axes[-1]), value.axes[0]
    for labels in (dim.names(), element_names(name, value.axes), list(map(str, dim.names())), dim.keys or ()):
        if is_reordering(labels, own):
            return values.to_numpy()[..., match(labels, own)]
    if dim.own_names and len(own) == dim.size and own != list(range(dim.size)):
        raise BayesError(f"the given '{name}' has the labels {listing(own)}, but here it has {listing(dim.names())}")
    return values


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise BayesError(f"the given '{name}' must hold numbers") from None
    return array


def _with_draws_first(name: str, values: Any, value: Value) -> np.ndarray:
    array, shape = _numbers(name, values), value.node.shape
    if array.shape in ((), shape):
        return np.broadcast_to(array, (1, *shape))
    if array.shape[1:] != shape:
        problem = f"the given '{name}' has the shape {array.shape}, but the parameter has {size_of(value.axes)}"
        raise BayesError(problem, hint="give one value for it, or an array with the draws first")
    return array
