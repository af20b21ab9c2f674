"""R's functions for converting, rounding and testing values, and its orthogonal polynomials."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import IS_MISSING, LEVEL, Expr, Operator
from bayesdsl.compiler.library.building import Builder, Invocation
from bayesdsl.compiler.library.reductions import frozen
from bayesdsl.compiler.messages import of_modifiers as say
from bayesdsl.compiler.messages import of_values
from bayesdsl.errors import Span
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, apply, constant, literal


def _rounded(x: Node, digits: Node | None = None) -> Node:
    """A half goes to the even side."""
    if digits is not None:
        return _rounded(x * (unit := apply("pow", 10, digits))) / unit
    up = apply("floor", x + 0.5)
    return up - maths.equal(up - x, 0.5) * (up - 2 * apply("floor", up / 2))


ROUND = Operator("round", _rounded)
_TOWARDS_ZERO = Operator("as.integer", lambda x: maths.where(x < 0, -apply("floor", -x), apply("floor", x)))
_BY_COLUMNS = Operator("as.vector", lambda x: arrays.reshape(arrays.transpose(x), (x.size,)))


def as_vector(call: Invocation) -> Expr:
    """as.vector, as.numeric and as.integer. A matrix is read down its columns, and a factor's levels are numbered."""
    b, x, span = call.builder, call.args[0], call.span
    if x.is_text and call.name != "as.vector":
        if not (column := b.evaluate(x, False)).ranked:
            raise say.text_without_levels(call.name, x.span)
        x = b.elementwise(LEVEL, [x], span, column.levels())
    if len(x.dims) == 2 and not x.looped:
        long = [dim for dim in x.dims if dim.size != 1 or b.is_per_row(dim)] or [x.dims[0]]
        flat = long[0] if len(long) == 1 else Dim(x.dims[0].size * x.dims[1].size)
        x = b.make(_BY_COLUMNS, [x], (flat,), span, mixes=tuple(dim for dim in x.dims if dim is not flat))
    x = replace(x, across=False) if x.across else x
    return b.elementwise(_TOWARDS_ZERO, [x], span) if call.name == "as.integer" else x


def is_missing(call: Invocation) -> Expr:
    if not call.args[0].is_data:
        raise of_values.data_only(call.name, call.span)
    return call.builder.elementwise(IS_MISSING, call.args, call.span)


def membership(b: Builder, x: Expr, values: Expr, span: Span) -> Expr:
    """x %in% values, where the values are those that were fitted."""
    if not values.is_data:
        raise say.not_a_set(values.span)
    found = np.unique(b.evaluate(values, True).values)

    def code(node: Node) -> Node:
        if node.known:
            return constant(np.where(np.isnan(node.value), np.nan, np.isin(node.value, found)))
        return arrays.sum_over(maths.equal(arrays.add_axis(node), constant(found)), -1)

    return b.elementwise(Operator("%in%", code), [x], span)


def _recurrence(values: np.ndarray, degree: int) -> np.ndarray:
    """The centres and norms that make polynomials orthonormal over the values (Kennedy and Gentle 1980, p. 343)."""
    centres, norms = [], [np.sqrt(len(values))]
    before, now = 0 * values, np.full(len(values), 1 / norms[0])
    for _ in range(degree):
        centres.append(values @ now**2)
        following = (values - centres[-1]) * now - norms[-1] * before
        norms.append(np.linalg.norm(following))
        before, now = now, following / norms[-1]
    return np.r_[centres, norms]


def _orthogonal(x: Node, recurrence: Node) -> Node:
    centres, norms = np.split(recurrence.value, [recurrence.size // 2])
    columns = [literal(0), constant(1 / norms[0])]
    for centre, norm, following in zip(map(constant, centres), map(constant, norms), norms[1:], strict=False):
        columns.append(((x - centre) * columns[-1] - norm * columns[-2]) / constant(following))
    return arrays.stack(columns[2:])


def polynomial(call: Invocation) -> Expr:
    """A column for each degree: orthonormal over the fitted rows or, with `raw`, plain powers."""
    b, x, given, raw = call.builder, call.args[0], call.named("degree"), call.named("raw")
    degree = b.whole_number(given, "a polynomial's degree") if given else 1
    if degree > limits.POLYNOMIAL_DEGREE:
        raise say.degree_past_limit(call.span, degree)
    dims = b.with_rank(x, 1).dims[0], Dim(degree)
    if raw and b.whole_number(raw, "raw", least=0):
        op = Operator("poly", lambda node: arrays.stack([maths.power(node, literal(k + 1)) for k in range(degree)]))
        return b.make(op, [x], dims, call.span)
    if not call.subject:
        raise of_values.data_only("poly", call.span)

    def compute(values: np.ndarray) -> np.ndarray:
        if len(np.unique(values)) <= degree:
            raise say.degree_too_high(x.span, degree)
        return _recurrence(values, degree)

    recurrence = frozen(call, f"poly({call.subject[1]}, {degree})", compute, 2 * degree + 1)
    return b.make(Operator("poly", _orthogonal), [x, recurrence], dims, call.span)
