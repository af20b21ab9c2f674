"""The functions of the language."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.compiler import densities, matrices, summaries
from bayesdsl.compiler.alignment import align, elementwise
from bayesdsl.compiler.calls import bind, distribution_function
from bayesdsl.compiler.scope import Scope
from bayesdsl.compiler.values import Axis, Value, by_row, check_size, derive
from bayesdsl.distributions.multivariate import factor_of
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.errors import ModelError, Span, counted, suggest
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.branching import branch
from bayesdsl.graph.node import Node, apply, constant
from bayesdsl.syntax.tree import Call, Expression

_PAIRWISE: dict[str, Callable[..., Node]] = {"sum": Node.__add__, "min": maths.minimum, "max": maths.maximum}


@dataclass(frozen=True)
class Function:
    # Given the scope, the call's span, and the arguments as expressions.
    compile: Callable[..., Value]
    # None for any number of unnamed arguments.
    parameters: tuple[str, ...] | None = ("x",)
    required: int | None = None


def _pointwise(function: Callable[..., Node], *parameters: str, required: int | None = None) -> Function:
    def compile(scope: Scope, span: Span, *arguments: Expression) -> Value:
        return elementwise(scope, function, [scope.number(argument) for argument in arguments], span)

    return Function(compile, parameters or ("x",), required)


def _on_values(function: Callable[[Scope, list[Value], Span], Value]) -> Function:
    return Function(lambda scope, span, *given: function(scope, [scope.number(x) for x in given], span), None)


def _folded(pair: Callable[[Node, Node], Node]) -> Callable[[Scope, list[Value], Span], Value]:
    return lambda scope, values, span: elementwise(scope, lambda *x: functools.reduce(pair, x), values, span)


def _reduction(name: str) -> Function:
    def compile(scope: Scope, span: Span, *arguments: Expression) -> Value:
        if len(arguments) == 1:
            return summaries.reduce(scope, name, arguments[0], span)
        values = [scope.number(argument) for argument in arguments]
        if name not in _PAIRWISE or any(value.axes for value in values):
            hint = f"to compare row by row, write p{name}( )" if name in ("min", "max") else "join values with c( )"
            raise ModelError(f"'{name}' summarises one vector, but is given {len(values)} arguments", span, hint)
        return _folded(_PAIRWISE[name])(scope, values, span)

    return Function(compile, None)


def _rescaling(origin: str, unit: str | None) -> Function:
    return Function(lambda scope, span, x: summaries.rescale(scope, span, x, origin, unit))


def _ifelse(scope: Scope, span: Span, *arguments: Expression) -> Value:
    test, *branches = values = [scope.number(argument) for argument in arguments]
    nodes, axes, looped = align(scope, values, span)
    if test.node.known:
        # A branch's data is needed only in the rows that take it.
        for place, taken in enumerate((test.node.value != 0, test.node.value == 0)):
            rows = by_row(taken)
            faults = (
                replace(f, bad=f.bad & (rows if rows.shape == f.bad.shape else rows.any()))
                for f in branches[place].faults
            )
            branches[place] = replace(branches[place], faults=tuple(faults))
    return derive(branch(*nodes), axes, span, [test, *branches], looped)


def _along_vector(function: Callable[[Node], Node]) -> Callable[[Scope, list[Value], Span], Value]:
    def compile(scope: Scope, values: list[Value], span: Span) -> Value:
        value = matrices.combine(scope, values, span)
        value = value if len(value.axes) == 2 else value.check()
        return derive(function(value.node), value.axes, span, [value], len(value.axes) == 2)

    return compile


def _log_sum_exp(scope: Scope, values: list[Value], span: Span) -> Value:
    if len(values) > 1 or not values[0].axes:
        return _folded(maths.logaddexp)(scope, values, span)
    value = values[0] if len(values[0].axes) == 2 else values[0].check()
    return derive(arrays.pick(maths.logsumexp(value.node), 0), value.axes[:-1], span, [value], len(value.axes) == 2)


def _rep(scope: Scope, span: Span, x: Expression, times: Expression) -> Value:
    value = scope.number(x).check()
    if not value.axes:
        return matrices.repeated(scope, value, [times], span)
    count, size = scope.whole_number(times, "a number of repeats"), matrices.with_rank(value, 1).node.size
    check_size((count * size,), span)
    return derive(arrays.take(value.node, np.tile(np.arange(size), count)), (Axis(count * size),), span, [value])


def fill_missing(data: Value, filling: Node) -> Value:
    """The column with its missing values replaced, in row order."""
    values = data.node.value
    missing = np.isnan(values)
    flat = arrays.concat([constant(np.nan_to_num(values).ravel()), filling])
    source = np.where(
        missing,
        values.size + missing.cumsum().reshape(missing.shape) - 1,
        np.arange(values.size).reshape(missing.shape),
    )
    faults = tuple(fault for fault in data.faults if not fault.missing_from)
    return Value(arrays.take(flat, source), data.axes, data.span, faults=faults)


def _merge_missing(scope: Scope, span: Span, x: Expression, filling: Expression) -> Value:
    if not scope.is_data(x):
        raise ModelError(f"'{x.span.text}' must be a data column", x.span, "write merge_missing(x, x_impute)")
    count = int(np.isnan(scope.fitted().number(x).node.value).sum())
    if not count:
        raise ModelError(f"'{x.span.text}' has no missing values", x.span, f"use '{x.span.text}' itself")
    data = scope.number(x)
    if not scope.has_fitted_rows():
        return data
    scope.suggest_axes(filling, (Axis(count),))
    values = scope.number(filling)
    if values.node.shape != (count,):
        problem = (
            f"'{x.span.text}' has {counted(count, 'missing value')}, but '{values.span.text}' has {values.describe()}"
        )
        raise ModelError(problem, values.span)
    return replace(fill_missing(data, values.node), span=span) if data.node.known else data


def _covariance(squared: bool) -> Function:
    return Function(
        lambda scope, span, *x: matrices.distance_covariance(scope, span, squared, *x), ("D", "a", "r", "d")
    )


def _of_square(function: Callable[[Node], Node]) -> Function:
    return Function(lambda scope, span, matrix: matrices.of_square(scope, function, matrix, span))


def _repeat(scope: Scope, span: Span, x: Expression, *sizes: Expression) -> Value:
    return matrices.repeated(scope, scope.number(x), sizes, span)


def _log(x: Node, base: Node | None = None) -> Node:
    return maths.log(x) if base is None else maths.log(x) / maths.log(base)


FUNCTIONS: dict[str, Function] = {
    **{name: _pointwise(functools.partial(apply, name))
       for name in ("exp", "log1p", "expm1", "sqrt", "abs", "sin", "cos", "tan", "tanh", "square", "lgamma")},
    "log": _pointwise(_log, "x", "base", required=1),
    "log2": _pointwise(lambda x: maths.log(x) / math.log(2)),
    "log10": _pointwise(lambda x: maths.log(x) / math.log(10)),
    "log1m": _pointwise(maths.log1m),
    "pow": _pointwise(maths.power, "x", "y"),
    "logit": _pointwise(maths.logit),
    "probit": _pointwise(functools.partial(apply, "ndtri")),
    "cloglog": _pointwise(lambda p: maths.log(-maths.log1m(p))),
    "inv_logit": _pointwise(maths.logistic),
    "logistic": _pointwise(maths.logistic),
    "log_inv_logit": _pointwise(maths.log_logistic),
    "log1m_inv_logit": _pointwise(lambda x: maths.log_logistic(-x)),
    "log_mix": _pointwise(lambda p, a, b: maths.logaddexp(maths.log(p) + a, maths.log1m(p) + b), "p", "a", "b"),
    "log_sum_exp": _on_values(_log_sum_exp),
    "ifelse": Function(_ifelse, ("test", "yes", "no")),
    "pmin": _on_values(_folded(maths.minimum)),
    "pmax": _on_values(_folded(maths.maximum)),
    **{name: _reduction(name) for name in summaries.REDUCTIONS},
    "standardize": _rescaling("mean", "sd"),
    "scale": _rescaling("mean", "sd"),
    "center": _rescaling("mean", None),
    "normalize": _rescaling("min", "max"),
    "bs": Function(summaries.spline_basis, ("x", "df", "degree"), required=2),
    "c": _on_values(matrices.combine),
    "softmax": _on_values(_along_vector(maths.softmax)),
    "cumulative_sum": _on_values(_along_vector(arrays.cumsum)),
    "rep": Function(_rep, ("x", "times")),
    "rep_vector": Function(_repeat, ("x", "n")),
    "rep_matrix": Function(_repeat, ("x", "m", "n"), required=2),
    "append_row": _on_values(matrices.append_row),
    "append_col": _on_values(matrices.append_col),
    "t": Function(lambda scope, span, x: matrices.transposed(scope.number(x), span)),
    "dot_product": Function(
        lambda scope, span, x, y: matrices.dot_of(scope, x, y, span), ("x", "y")
    ),
    "diag_matrix": Function(lambda scope, span, x: matrices.diag_matrix(scope.number(x), span)),
    "diag_pre_multiply": Function(lambda scope, span, s, x: matrices.scaled(scope, s, x, span), ("s", "M")),
    "quad_form_diag": Function(lambda scope, span, x, s: matrices.scaled(scope, s, x, span, True), ("M", "s")),
    "cholesky_decompose": _of_square(factor_of),
    "Chol_to_Corr": _of_square(lambda lower: arrays.matmul(lower, arrays.transpose(lower))),
    "compose_noncentered": Function(matrices.compose_noncentered, ("s", "L", "z")),
    "cov_GPL2": _covariance(squared=True),
    "cov_GPL1": _covariance(squared=False),
    "merge_missing": Function(_merge_missing, ("x", "x_impute")),
}  # fmt: skip

# What each link on the left of a definition does to its right side.
INVERSE_LINKS: dict[str, Callable[[Node], Node]] = {
    "log": maths.exp,
    "logit": maths.logistic,
    "probit": functools.partial(apply, "ndtr"),
    "cloglog": lambda x: -maths.expm1(-maths.exp(x)),
    "exp": maths.log,
}


def is_function(name: str) -> bool:
    return name in FUNCTIONS or distribution_function(name) is not None


def call(scope: Scope, node: Call) -> Value:
    name = node.function.text
    if function := FUNCTIONS.get(name):
        if function.parameters is not None:
            arguments = list(bind(node, function.parameters, function.required).values())
            return function.compile(scope, node.span, *arguments)
        if keyword := next((keyword for keyword in node.keywords if keyword and keyword.text != "x"), None):
            hint = "missing values are never dropped silently" if keyword.text == "na.rm" else "remove the name"
            raise ModelError(f"'{name}' has no argument named '{keyword.text}'", keyword.span, hint)
        if not node.arguments:
            raise ModelError(f"'{name}' needs an argument", node.span)
        return function.compile(scope, node.span, *node.arguments)
    if found := distribution_function(name):
        return densities.as_function(scope, node, *found)
    if name in DISTRIBUTIONS or name == "custom":
        hint = f"put it alone after '~', or write {name}_lpdf(y | ...) for its log density"
        raise ModelError(f"'{name}' is a distribution, not a function", node.function.span, hint)
    raise unknown_function(node)


def unknown_function(node: Call) -> ModelError:
    name = node.function.text
    known = [*FUNCTIONS, *(f"{name}{suffix}" for name in DISTRIBUTIONS for suffix in ("", "_lpdf", "_lpmf"))]
    hint = suggest(name, known, f"to multiply, write {name}*( ); to index, write {name}[ ]")
    return ModelError(f"there is no function named '{name}'", node.function.span, hint)
