"""Summaries such as mean(x). Those of data are computed once, on the fitted rows, and reused for new ones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesdsl.compiler import indexing
from bayesdsl.compiler.alignment import elementwise, per_row
from bayesdsl.compiler.matrices import with_rank
from bayesdsl.compiler.scope import Scope
from bayesdsl.compiler.values import Axis, Value, check_size, derive, usable
from bayesdsl.errors import BayesWarning, ModelError, Span, warn
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression


def _mean(x: Node) -> Node:
    return arrays.sum_over(x, -1) / x.shape[-1]


def _variance(x: Node) -> Node:
    return arrays.sum_over(maths.square(x - arrays.add_axis(_mean(x))), -1) / (x.shape[-1] - 1)


def _largest(x: Node) -> Node:
    top = arrays.peak(x, -1)
    if x.known:
        return arrays.pick(top, 0)
    # The excess is 0, and only carries the slope. An average of the tied values would not be exact.
    at_top = maths.equal(x, top)
    excess = arrays.sum_over(maths.where(at_top, x - top, 0), -1) / arrays.sum_over(at_top, -1)
    return arrays.pick(top, 0) + excess


# Each reduces the last axis.
REDUCTIONS: dict[str, Callable[[Node], Node]] = {
    "sum": lambda x: arrays.sum_over(x, -1),
    "mean": _mean,
    "var": _variance,
    "sd": lambda x: maths.sqrt(_variance(x)),
    "max": _largest,
    "min": lambda x: -_largest(-x),
    "length": lambda x: constant(np.full(x.shape[:-1], x.shape[-1])),
    "median": lambda x: constant(np.median(x.value, -1)),
}


def _observed(scope: Scope, value: Value) -> np.ndarray:
    """The data's values, without those that are missing and that the model accounts for."""
    faults = tuple(f for f in value.faults if not (f.missing_from and scope.may_be_missing(f.missing_from)))
    values = replace(value, faults=faults).check().node.value
    return np.asarray(values[~np.isnan(values)])


def _frozen(scope: Scope, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    summaries = scope.summaries()
    if key not in summaries:
        summaries[key] = np.asarray(compute())
    return summaries[key]


def _refuse_joined_columns(scope: Scope, name: str, argument: Expression) -> None:
    """R would pool the columns in mean(c(x, z)), while our c( ) makes a vector for each row."""
    parts = argument.arguments if isinstance(argument, Call) and argument.function.text == "c" else ()
    values = [scope.evaluate(part) for part in parts] if len(parts) > 1 else []
    if not any(value.looped for value in values) and any(per_row(scope, value).looped for value in values):
        hint = f"to pool them, write {name}(append_row(x, z)); for each row, write {name}(c(x[i], z[i]))"
        raise ModelError(
            f"the {name} of '{argument.span.text}' could be over all rows or within each", argument.span, hint
        )


def reduce(scope: Scope, name: str, argument: Expression, span: Span) -> Value:
    _refuse_joined_columns(scope.fitted() if scope.is_data(argument) else scope, name, argument)
    read = scope.evaluate if name == "length" else scope.number
    if scope.is_data(argument):
        fitted = scope.fitted()
        partial = name == "sum" and indexing.partial_sum(fitted, argument, span)
        data = partial or (fitted.evaluate if name == "length" else fitted.number)(argument)
        if not partial and not (data.looped and len(data.axes) == 2):
            values = data.node.value.ravel() if name == "length" else _observed(scope, data)
            summary = _frozen(scope, f"{name}({show(argument)})", lambda: _of_data(name, values))
            return derive(constant(summary), (), span, [])
    if name == "sum" and (partial := indexing.partial_sum(scope, argument, span)):
        return partial
    value = read(argument)
    if any(map(scope.is_row_like, value.axes)) and not (value.looped and len(value.axes) == 2):
        value = scope.over_fitted_rows(argument) or value
    if name == "median" and not value.node.known:
        raise ModelError("'median' works on data only", span, "use mean( ) for parameters")
    if value.looped and len(value.axes) == 2:
        return derive(REDUCTIONS[name](value.node), value.axes[:1], span, [value], looped=True)
    return derive(REDUCTIONS[name](arrays.reshape(value.check().node, (value.node.size,))), (), span, [])


def _of_data(name: str, values: np.ndarray) -> np.ndarray:
    return np.asarray(REDUCTIONS[name](constant(values)).value) if values.size else np.array(np.nan)


def rescale(scope: Scope, span: Span, argument: Expression, origin: str, unit: str | None) -> Value:
    """standardize, center and normalize."""
    value = scope.number(argument)
    if len(value.axes) == 2:
        raise ModelError(f"'{value.span.text}' is a matrix", value.span, "rescale its columns in the data")
    parts = [value, *(reduce(scope, name, argument, span) for name in (origin, unit) if name)]
    if unit is None:
        return elementwise(scope, Node.__sub__, parts, span)
    width = parts[2].node - parts[1].node if unit == "max" else parts[2].node
    if width.known and not width.value > 0:
        problem = f"'{value.span.text}' has the same value in every row, so it cannot be rescaled"
        raise ModelError(problem, span, "leave it out of the model")
    return elementwise(scope, lambda x, start, _: (x - start) / width, parts, span)


def spline_basis(scope: Scope, span: Span, x: Expression, df: Expression, degree: Expression | None = None) -> Value:
    """A B-spline basis with an intercept, and knots at quantiles of the fitted data."""
    from scipy.interpolate import BSpline

    order = 1 + (scope.whole_number(degree, "a spline's degree") if degree else 3)
    columns = scope.whole_number(df, "the number of basis functions", least=order)
    value = with_rank(scope.number(x), 1)
    if not value.node.known:
        raise ModelError(f"bs( ) works on data only, and '{x.span.text}' is not known", x.span, "give it in the data")
    check_size((value.node.size, columns), span)
    fitted = scope.fitted().number(x)
    quantiles = np.linspace(0, 1, columns - order + 2)
    knots = _frozen(
        scope, f"knots({show(x)}, {len(quantiles)})", lambda: np.quantile(_observed(scope, fitted), quantiles)
    )
    if not np.all(np.diff(knots) > 0):
        problem = f"'{x.span.text}' has too few different values for {columns} basis functions"
        raise ModelError(problem, df.span, "ask for fewer")
    points = np.where(np.isfinite(value.node.value), usable(value).value, knots[0])
    if points.min() < knots[0] or points.max() > knots[-1]:
        problem = f"'{x.span.text}' goes outside the fitted range, {knots[0]:g} to {knots[-1]:g}"
        warn(BayesWarning(problem, span, "a spline is not to be trusted there"))
    basis = BSpline.design_matrix(points, np.pad(knots, order - 1, mode="edge"), order - 1, extrapolate=True)
    return derive(constant(basis.toarray()), (value.axes[0], Axis(columns)), span, [value])
