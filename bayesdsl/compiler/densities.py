"""Applying a distribution to a value: the shapes of its arguments, and the checks on those that are data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.compiler.alignment import align
from bayesdsl.compiler.calls import bind, bind_form
from bayesdsl.compiler.matrices import inner_axis, square_matrix
from bayesdsl.compiler.scope import Scope
from bayesdsl.compiler.values import Axes, Axis, Fault, Value, by_row, derive, shape_of
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import CATEGORY, Domain, Form
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.errors import ModelError, Span, listing
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, placeholder
from bayesdsl.syntax.tree import Call, Expression, Number, Truncation


@dataclass(frozen=True, eq=False)
class Applied:
    """A distribution whose arguments line up with its value."""

    distribution: Distribution
    value: Node
    # The axes of the value and the arguments together.
    axes: Axes
    looped: bool
    # The values whose faults it shares.
    parts: list[Value]
    # The first argument with an axis that the value lacks.
    wider: Value | None

    @property
    def batch(self) -> Axes:
        """The axes over which the density has separate terms."""
        return self.axes[: len(self.axes) - self.distribution.support.rank]


def event_axis(scope: Scope, form: Form, arguments: Mapping[str, Expression]) -> Axis | None:
    """The length of one observation of a multivariate distribution, if its arguments tell."""
    ranked = sorted(form.parameters, key=lambda name: -form.parameters[name].rank)
    for name in ranked:
        sized = form.parameters[name].rank and not scope.is_unsized(arguments[name])
        if sized and (axes := scope.number(arguments[name]).axes):
            return axes[-1]
    return None


def _suggest_sizes(scope: Scope, form: Form, arguments: Mapping[str, Expression], value: Value) -> None:
    for name, domain in form.parameters.items():
        if form.family.support is CATEGORY and domain.rank and value.node.known:
            top = np.max(value.node.value, initial=2, where=np.isfinite(value.node.value) & (value.node.value < 1e4))
            scope.suggest_axes(arguments[name], (Axis(int(top) - (domain.structure == "ordered")),), firm=False)
        elif form.family is MULTI_NORMAL and value.axes:
            # With a single vector and a covariance, as in a Gaussian process, a lone mean is a scalar.
            lone_mean = name == next(iter(form.parameters)) and len(value.axes) == 1
            if not lone_mean or (len(form.parameters) == 3 and not value.axes[0].rows and not value.axes[0].column):
                scope.suggest_axes(arguments[name], (replace(value.axes[-1], rows=False),) * domain.rank)


def apply_distribution(
    scope: Scope,
    call: Call,
    form: Form,
    arguments: Mapping[str, Expression],
    value: Value,
    truncation: Truncation | None = None,
) -> Applied:
    rank, function = form.family.support.rank, call.function.text
    if len(value.axes) < rank or (rank == 2 and value.axes[0].size != value.axes[1].size):
        kind = ("vector[3]", "vector") if rank == 1 else (f"{form.family.support.structure}[2]", "square matrix")
        problem = f"'{function}' describes a {kind[1]}, but '{value.span.text}' has {value.describe()}"
        raise ModelError(problem, value.span, f"declare its size, as in {kind[0]}:{value.span.text}")
    if rank == 1 and len(value.axes) == 2:
        value = replace(value, looped=True)
    _suggest_sizes(scope, form, arguments, value)
    written, lined_up, parts = [], [value], [value]
    for name, domain in form.parameters.items():
        argument = square_matrix(scope, arguments[name]) if domain.rank == 2 else scope.number(arguments[name])
        argument = _with_domain_fault(argument, domain, name, function, ", ".join(form.parameters), value.span)
        parts.append(argument)
        written.append(argument.node)
        if domain.rank == 2:
            inner_axis(scope, argument, argument.axes[0], value, value.axes[-1], call.span)
        elif rank == 2 and argument.axes:
            raise ModelError(f"'{name}' of '{function}' must be a single value", argument.span)
        lined_up.append(_batch_part(argument, domain, rank, function, name))
    cuts = [
        None if end is None else scope.number(end)
        for end in ((truncation.lower, truncation.upper) if truncation else (None,) * 2)
    ]
    cuts = [
        None if cut and cut.node.known and np.all(cut.node.value == open_end) else cut
        for cut, open_end in zip(cuts, (-np.inf, np.inf), strict=True)
    ]
    lined_up += [cut for cut in cuts if cut]
    parts += [cut for cut in cuts if cut]
    if rank == 1 and len(value.axes) == 1 and value.axes[0].column:
        # The arguments of a distribution over labels, such as a covariance from distances, match them by position.
        lined_up = [replace(v, axes=tuple(replace(axis, rows=False) for axis in v.axes)) for v in lined_up]
    nodes, axes, looped = align(scope, lined_up, call.span)
    for place, domain in enumerate(form.parameters.values(), 1):
        if domain.rank <= min(rank, 1):
            written[place - 1] = nodes[place]
    bounds = iter(nodes[1 + len(written) :])
    distribution = Distribution(form, tuple(written)).cut(0 if form.half else None, None)
    distribution = distribution.cut(*(None if cut is None else next(bounds) for cut in cuts))
    parts.append(_with_relation_faults(value, distribution, call, truncation))
    wider = next((part for part in lined_up if len(part.axes) > len(value.axes)), None)
    if wider is None and len(axes) > len(value.axes):
        wider = next(part for part in lined_up[1:] if part.axes)
    return Applied(distribution, nodes[0], axes, looped, parts, wider)


def _batch_part(argument: Value, domain: Domain, rank: int, function: str, name: str) -> Value:
    """The argument as far as it must line up with the value."""
    if domain.rank <= min(rank, 1):
        return replace(argument, looped=True) if rank == 1 and len(argument.axes) == 2 else argument
    if not argument.axes:
        hint = f"write c( ) round its values, or declare its size, as in vector[3]:{argument.span.text}"
        raise ModelError(
            f"'{name}' of '{function}' must be a vector, but '{argument.span.text}' is not", argument.span, hint
        )
    axes = argument.axes[: -domain.rank]
    return Value(placeholder("", shape_of(axes)), axes, argument.span, bare=argument.bare)


def outside(values: np.ndarray, domain: Domain) -> np.ndarray:
    """Which elements, or whole vectors and matrices, are not in the domain."""
    bad: Any = ~domain.admits(values)
    if domain.rank == 1 and values.ndim:
        bad = bad.any(-1)
        if domain.structure:
            broken = (
                np.abs(values.sum(-1) - 1) > 1e-6 if domain.structure == "simplex" else (np.diff(values) <= 0).any(-1)
            )
            bad |= broken
    if domain.rank == 2:
        full = values if domain.structure in ("cov_matrix", "corr_matrix") else values @ values.T
        valid = np.allclose(full, full.T) and np.isfinite(arrays.cholesky(constant(full)).value).all()
        valid &= full is values or (not np.triu(values, 1).any() and (np.diag(values) > 0).all())
        return np.array(not valid or ("corr" in (domain.structure or "") and not np.allclose(np.diag(full), 1)))
    return np.asarray(bad)


def _found(values: np.ndarray, domain: Domain, rows: np.ndarray) -> str:
    """The first bad value, as a clause."""
    if values.ndim <= domain.rank:
        return f"it is {float(values):g}" if not values.ndim else "it is not"
    first = values[rows[0]]
    first = first[outside(first, domain)][0] if np.ndim(first) > domain.rank else first
    return f"it is {'not' if domain.rank else f'{first:g}'} in row {rows[0] + 1:,}"


def _with_domain_fault(argument: Value, domain: Domain, name: str, function: str, order: str, owner: Span) -> Value:
    if not argument.node.known or not (bad := by_row(outside(argument.node.value, domain))).any():
        return argument

    def error(rows: np.ndarray) -> ModelError:
        shown = "" if not any(map(str.isalpha, argument.span.text)) else f", '{argument.span.text}',"
        problem = f"for '{owner.text}', the {name} of '{function}'{shown} must be {domain.description}"
        return ModelError(
            f"{problem}, but {_found(argument.node.value, domain, rows)}",
            argument.span,
            f"the arguments of {function} are {order}",
        )

    return replace(argument, faults=(*argument.faults, Fault(bad, error)))


def _with_relation_faults(value: Value, distribution: Distribution, call: Call, cut: Truncation | None) -> Value:
    name, relation, faults = value.span.text, distribution.family.relation, []
    if relation and (holds := relation[0](*distribution.arguments)).known:
        problem = f"for '{name}', in '{call.span.text}', {relation[1]}"
        faults.append(Fault(by_row(holds.value == 0), lambda _: ModelError(problem, call.span, "are they swapped?")))
    error = ModelError(f"the truncation leaves '{name}' no values", (cut or call).span, "write T[lower, upper]")
    faults.append(Fault(by_row(distribution.leaves_nothing()), lambda _: error))
    return replace(value, faults=tuple(fault for fault in faults if fault.bad.any()))


def support_faults(applied: Applied, value: Value, function: str) -> list[Fault]:
    """Observed values that the distribution cannot give."""
    values, support, name = value.node.value, applied.distribution.support, value.span.text
    hints = {
        "whole": "is it a rate or a proportion? Give the counts, or choose a continuous distribution",
        "category": "number the categories 1, 2, 3 and so on",
    }

    def error(rows: np.ndarray) -> ModelError:
        problem = f"for '{function}', '{name}' must be {support.description}, but {_found(values, support, rows)}"
        fractional = support.whole and bool(np.any(values[np.isfinite(values)] % 1))
        hint = hints["whole"] if fractional else hints["category"] if support is CATEGORY else None
        return ModelError(problem, value.span, hint or "check the data, or choose a distribution that allows it")

    faults = [Fault(by_row(outside(values, support)), error)]
    for side, end in zip(("least", "most"), applied.distribution.range(), strict=True):
        if end is not None and end.known and not support.rank:
            limit = np.broadcast_to(end.value, np.broadcast_shapes(end.shape, values.shape))
            bad = np.asarray(values < limit if side == "least" else values > limit)
            faults.append(Fault(by_row(bad), _beyond(value, function, side, limit, bad)))
    return faults


def _beyond(value: Value, function: str, side: str, limit: np.ndarray, bad: np.ndarray) -> Callable[..., ModelError]:
    def error(rows: np.ndarray) -> ModelError:
        first = (rows[0], *np.argwhere(bad[rows[0]])[0]) if bad.ndim else ()
        found = np.broadcast_to(value.node.value, bad.shape)[first]
        problem = f"'{value.span.text}' is {found:g}{f' in row {rows[0] + 1:,}' if first else ''}"
        hint = "check the data and the order of the arguments"
        return ModelError(f"{problem}, but this '{function}' allows at {side} {limit[first]:g}", value.span, hint)

    return error


def as_function(scope: Scope, call: Call, kind: str, forms: Sequence[Form]) -> Value:
    """dnorm(x, ...), pnorm(q, ...) and Stan's normal_lpdf(y | ...), inside an expression."""
    first = {"d": "x", "p": "q"}.get(kind, "y")
    upper = kind == "_lccdf"
    tail_flags = [place for place, keyword in enumerate(call.keywords) if keyword and keyword.text == "lower.tail"]
    if kind == "p" and tail_flags:
        place = tail_flags[0]
        upper = not scope.whole_number(call.arguments[place], "lower.tail", least=0)
        call = replace(
            call,
            arguments=call.arguments[:place] + call.arguments[place + 1 :],
            keywords=call.keywords[:place] + call.keywords[place + 1 :],
        )
    form = forms[0]
    # R's defaults apply to a p function, as in pnorm(z). A d function that is short of arguments was meant for `~`.
    if kind == "p" and len(call.arguments) <= len(form.parameters) and len(forms) == 1:
        given = bind(call, [first, *form.parameters], required=1)
        arguments = {name: Number(number, call.span) for name, number in form.defaults.items()} | given
        if absent := [name for name in form.parameters if name not in arguments]:
            raise ModelError(f"'{call.function.text}' needs {listing(absent)}", call.span)
    elif kind == "d" and len(call.arguments) == 1 and set(form.defaults) == set(form.parameters):
        arguments = {name: Number(number, call.span) for name, number in form.defaults.items()}
        arguments |= bind(call, [first])
    else:
        form, arguments = bind_form(call, forms, [first])
    value = scope.number(arguments.pop(first))
    applied = apply_distribution(scope, call, form, arguments, value)
    distribution = applied.distribution
    if kind in ("d", "_lpdf", "_lpmf"):
        if value.node.known and kind != "d":
            applied.parts.append(replace(value, faults=tuple(support_faults(applied, value, call.function.text)[:1])))
        node = distribution.log_density(applied.value)
    elif distribution.family.log_tail is None or form.half:
        raise ModelError(f"'{call.function.text}' is not available", call.span, "sum the densities that you need")
    else:
        node = distribution.log_tail(applied.value, upper)
    node = arrays.broadcast(maths.exp(node) if kind in "dp" else node, shape_of(applied.batch))
    return derive(node, applied.batch, call.span, applied.parts, applied.looped and bool(applied.batch))
