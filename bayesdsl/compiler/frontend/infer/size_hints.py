"""The places where an argument must be a vector or a matrix, and the size that each suggests to a parameter."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from bayesdsl.compiler.frontend.calls import distribution_function, match_arguments, match_density
from bayesdsl.compiler.frontend.desugar.windows import Window
from bayesdsl.compiler.frontend.infer.likelihoods import category_count, target_value
from bayesdsl.compiler.frontend.infer.scope import Scope
from bayesdsl.compiler.frontend.infer.typer import FITTED, PLAIN
from bayesdsl.compiler.frontend.outline import Tilde
from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.library import dates, smooths
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.compiler.library.vectors import missing_count
from bayesdsl.distributions.family import COUNTS, SIMPLEX, VECTOR, Domain, Form
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Operation


class SizeHint(NamedTuple):
    """A size that one use of an argument suggests, should that argument be a parameter with no declared size."""

    argument: Expression
    # It is worked out only for a parameter that has no size of its own, and may give none.
    dims: Callable[[], Dims]
    # Whether it outranks the parameter's own prior.
    firm: bool = True


def size_hints(scope: Scope, parameter_dims: Callable[[str], Dims]) -> Iterator[SizeHint]:
    """Gives a hint for each place in the model where an argument must be a vector or a matrix."""
    for line in scope.outline.every_line():
        if line.form:
            yield from _of_distribution(scope, line.form, line.arguments, line, parameter_dims)
    for node in scope.outline.nodes:
        if isinstance(node, Operation) and node.operators[0] == "%*%":
            yield SizeHint(node.operands[0], partial(_before, scope, node.operands[1]))
            for left, right in itertools.pairwise(node.operands):
                yield SizeHint(right, partial(_after, scope, left))
        elif isinstance(node, Operation) and node.operators in (("*",), (".*",)):
            for weights, window in (node.operands, node.operands[::-1]):
                if isinstance(window, Window):
                    yield SizeHint(weights, partial(_sized, len(window.arguments)))
    for call in scope.outline.calls:
        yield from _of_call(scope, call, parameter_dims)


def _of_call(scope: Scope, call: Call, parameter_dims: Callable[[str], Dims]) -> Iterator[SizeHint]:
    function = FUNCTIONS.get(name := call.function.text)
    if function is None:
        density = distribution_function(name)
        if density and any(domain.rank for domain in density[1][0].parameters.values()):
            form, value, arguments, _ = match_density(call, *density)
            yield from _of_distribution(scope, form, arguments, value, parameter_dims)
    elif name == "merge_missing":
        column, filling = match_arguments(call, function.parameters or ()).values()
        yield SizeHint(filling, lambda: _sized(missing_count(scope, scope.number(column, FITTED))))
    elif name == "smooth":
        given = match_arguments(call, function.parameters or (), function.required)
        curves = given[smooths.ADDED[1]]
        yield SizeHint(curves.base if isinstance(curves, Index) else curves, partial(_curves, scope, given))
    elif letters := function.sizes:
        given = match_arguments(call, function.parameters or ())
        for sized, other in itertools.product(letters, reversed(list(letters))):
            if sized != other:
                dims = partial(_lettered, scope, len(letters[sized]), given[other], len(letters[other]))
                yield SizeHint(given[sized], dims)


def _of_distribution(
    scope: Scope,
    form: Form,
    arguments: Mapping[str, Expression],
    subject: Tilde | Expression,
    parameter_dims: Callable[[str], Dims],
) -> Iterator[SizeHint]:
    for name, domain in form.parameters.items():
        if form.family.categories and domain.rank:
            between = domain.structure == "ordered"
            yield SizeHint(arguments[name], partial(_categories, scope, form, subject, between), firm=False)
        elif domain is SIMPLEX and name == "p" and isinstance(subject, Tilde) and form.family.components:
            yield SizeHint(arguments[name], partial(_sized, len(subject.call.arguments) - 1))
        elif form.family.support in (VECTOR, COUNTS) and domain.rank:
            yield SizeHint(arguments[name], partial(_event, scope, form, subject, domain, parameter_dims))


def _sized(size: int) -> Dims:
    return (Dim(size),)


def _dims(scope: Scope, node: Expression) -> Dims:
    return scope.dims(scope.typed(node, PLAIN))


def _before(scope: Scope, right: Expression) -> Dims:
    x = scope.typed(right, PLAIN)
    return scope.dims(x)[len(x.batch) if x.core else 0 :][:1]


def _after(scope: Scope, left: Expression) -> Dims:
    """A column on the left of %*% is a matrix with one column."""
    dims = _dims(scope, left)
    return () if len(dims) == 1 and scope.is_per_row(dims[0]) else dims[-1:]


def _curves(scope: Scope, given: Mapping[str, Expression]) -> Dims:
    k, period = (scope.typed(given[name], FITTED) if name in given else None for name in ("k", "period"))
    x = dates.in_days(scope, scope.typed(given["x"], FITTED))
    count = smooths.curve_count(scope, x, show(given["x"]), k, period)
    return (Dim(1), Dim(count)) if "by" in given else (Dim(count),)


def _lettered(scope: Scope, rank: int, other: Expression, its_rank: int) -> Dims:
    dims = _dims(scope, other)
    return (dims[-its_rank],) * rank if len(dims) >= its_rank else ()


def _categories(scope: Scope, form: Form, subject: Tilde | Expression, between: bool) -> Dims:
    value, test = (subject.targets[0], subject.statement.condition) if isinstance(subject, Tilde) else (subject, None)
    return _sized(category_count(scope, form, value, test) - between) if scope.is_data(value) else ()


def _event(
    scope: Scope, form: Form, subject: Tilde | Expression, domain: Domain, parameter_dims: Callable[[str], Dims]
) -> Dims:
    if not isinstance(subject, Tilde):
        dims = _dims(scope, subject)
    elif subject in scope.outline.lines:
        dims = scope.dims(target_value(scope, subject)[1])
    else:
        names = subject.target_names()
        dims = parameter_dims(names[0]) + (_sized(len(names)) if len(names) > 1 else ())
    # With a single vector and a covariance, as in a Gaussian process, a lone mean is a scalar.
    is_lone_mean = domain is VECTOR and len(dims) == 1 and ("Rho" not in form.parameters or dims[0].kind != "fixed")
    return () if is_lone_mean else dims[-1:] * domain.rank
