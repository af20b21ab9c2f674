"""Summaries such as mean(x), and what is built on them. Those of data are frozen on the fitted rows."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import SUMMARY, Expr, Operator
from bayesdsl.compiler.library.building import Invocation
from bayesdsl.compiler.library.operators import DIVIDE, SUBTRACT
from bayesdsl.compiler.messages import of_shapes, of_values
from bayesdsl.distributions.rescaling import RESCALINGS, unit_of
from bayesdsl.errors import warn
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant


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
PAIRWISE = {
    name: Operator(name, lambda *parts, pair=pair: functools.reduce(pair, parts))
    for name, pair in {"sum": Node.__add__, "min": maths.minimum, "max": maths.maximum}.items()
}


def frozen(call: Invocation, text: str, compute: Callable[[np.ndarray], np.ndarray], size: int | None = None) -> Expr:
    """A function of the values that were observed in the call's subject. `text` names it in a saved fit."""
    assert call.subject
    dims = () if size is None else (Dim(size),)
    return Expr(SUMMARY, call.subject[:1], dims, call.span, (text, compute), is_data=True)


def reduction(call: Invocation) -> Expr:
    if len(call.args) == 1:
        return _reduced(call, call.name)
    if call.name not in PAIRWISE or any(x.dims for x in call.args):
        raise of_shapes.summary_of_several(call.name, len(call.args), call.span)
    return call.builder.elementwise(PAIRWISE[call.name], call.args, call.span)


def _reduced(call: Invocation, name: str) -> Expr:
    b, x, reduce = call.builder, call.args[0], REDUCTIONS[name]
    if x.op.name == "c" and x.attr:
        raise of_shapes.summary_of_joined_columns(name, x.span)
    within_rows = x.looped and len(x.dims) == 2
    if call.subject and not within_rows:
        return frozen(call, f"{name}({call.subject[1]})", lambda values: _of_data(name, values))

    def code(node: Node) -> Node:
        if name == "median" and not node.known:
            raise of_values.data_only("median", call.span)
        return reduce(node if within_rows else arrays.reshape(node, (node.size,)))

    kept = int(within_rows)
    return b.make(Operator(name, code), [x], x.dims[:kept], call.span, looped=within_rows, mixes=x.dims[kept:])


def _of_data(name: str, values: np.ndarray) -> np.ndarray:
    return np.asarray(REDUCTIONS[name](constant(values)).value) if values.size else np.array(np.nan)


def rescaled(call: Invocation) -> Expr:
    """standardize, center, normalize and R's scale."""
    b, x, span = call.builder, call.args[0], call.span
    if len(x.dims) == 2:
        raise of_shapes.matrix_rescaled(x.span)
    origin, end = RESCALINGS[call.name]
    centred, divided = (
        b.whole_number(flag, name, 0) if (flag := call.named(name)) else 1 for name in ("center", "scale")
    )
    if not centred or max(centred, divided) > 1:
        raise of_shapes.other_scaling(span)
    start = _reduced(call, origin)
    shifted = b.elementwise(SUBTRACT, [x, start], span)
    if end is None or not divided:
        return shifted

    def width(first: Node, last: Node) -> Node:
        node: Node = unit_of(call.name, first, last)
        if node.known and not node.value > 0:
            raise of_values.constant_rescaled(x.span, span)
        return node

    unit = b.make(Operator("width", width), [start, _reduced(call, end)], (), span)
    return b.elementwise(DIVIDE, [shifted, unit], span)


def spline_basis(call: Invocation) -> Expr:
    """A B-spline basis with an intercept, and knots at quantiles of the fitted data."""
    b, (x, df, *degree) = call.builder, call.args
    order = 1 + (b.whole_number(degree[0], "a spline's degree") if degree else 3)
    columns = b.whole_number(df, "the number of basis functions", least=order)
    b.with_rank(x, 1)
    if not call.subject:
        raise of_values.spline_of_unknown(x.span)
    shares = np.linspace(0, 1, columns - order + 2)

    def code(points: Node, knots: Node) -> Node:
        from scipy.interpolate import BSpline

        if not points.known:
            raise of_values.spline_of_unknown(x.span)
        ends = knots.value
        if not np.all(np.diff(ends) > 0):
            raise of_values.too_few_values(x.span, columns, df.span)
        at = np.where(np.isfinite(points.value), points.value, ends[0])
        if at.min() < ends[0] or at.max() > ends[-1]:
            warn(of_values.spline_extrapolated(x.span, ends[0], ends[-1], call.span))
        basis = BSpline.design_matrix(at, np.pad(ends, order - 1, mode="edge"), order - 1, extrapolate=True)
        return constant(basis.toarray())

    text = f"knots({call.subject[1]}, {len(shares)})"
    knots = frozen(call, text, lambda values: np.quantile(values, shares), len(shares))
    return b.make(Operator("bs", code), [x, knots], (x.dims[0], Dim(columns)), call.span)
