"""Products, and the functions of matrices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import shape_of
from bayesdsl.compiler.ir.expr import Expr, Operator
from bayesdsl.compiler.library.building import Builder, Invocation
from bayesdsl.compiler.library.operators import MULTIPLY
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.errors import Span
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant


def _matrix_product(a: Node, b: Node) -> Node:
    if a.ndim == 2:
        return arrays.matmul(a, b)
    return arrays.reshape(arrays.matmul(arrays.add_axis(a, 0), b), b.shape[1:])


PRODUCT = Operator("%*%", _matrix_product)
TRANSPOSE = Operator("t", arrays.transpose)
SUM_WITHIN = Operator("sum", lambda x: arrays.sum_over(x, -1))
_OUTER = Operator("outer", lambda a, b: arrays.add_axis(a) * b)
_TIMES_ONE = Operator("%*%", lambda a, b: a * arrays.reshape(b, ()))
_DIAGONAL = Operator("diag_matrix", lambda x: constant(np.eye(x.size)) * x)
_SCALED_TWICE = Operator("quad_form_diag", lambda s, x: arrays.add_axis(s) * x * s)


def is_stan_product(left: Expr, right: Expr, span: Span) -> bool:
    """Whether `*` is a matrix product, as it is in Stan with a matrix on the left or with a row vector."""
    if left.looped or not left.dims or not right.dims:
        return False
    if len(left.dims) == 1:
        return not right.looped and left.across != right.across
    # As in L*z, where z has a column for each group, and the groups are as many as its rows only by chance.
    by_group = right.dims[-1].kind == "labels" and all(dim.kind == "fixed" for dim in left.dims)
    if shape_of(left.dims) == shape_of(right.dims) and not (by_group and left.dims[0].size == left.dims[1].size):
        raise say.ambiguous_product(left.span, right.span, span)
    return True


def product(b: Builder, left: Expr, right: Expr, span: Span) -> Expr:
    if len(left.dims) == 1 and right.across and not left.across:
        return b.make(_OUTER, [left, right], (*left.dims, *right.dims), span)
    if len(left.dims) == 1 and not left.across and all(dim.size == 1 and dim.kind != "rows" for dim in right.dims):
        # A matrix with one column is read as a vector.
        return b.make(_TIMES_ONE, [left, right], left.dims, span)
    for side in (left, right):
        if not side.dims:
            raise say.product_of_a_scalar(side.span)
    if right.looped and len(right.dims) == 2:
        if len(left.dims) == 1 or left.looped:
            return dot_product(b, left, right, span)
        return product(b, right, transposed(b, left, left.span), span)
    b.inner(left, left.dims[-1], right, right.dims[0], span)
    dims = (*left.dims[:-1], *right.dims[1:])
    looped, across = left.looped and len(left.dims) == 2, left.across and len(dims) == 1
    return b.make(PRODUCT, [left, right], dims, span, looped=looped, across=across, mixes=right.dims[:1])


def dot_product(b: Builder, left: Expr, right: Expr, span: Span) -> Expr:
    terms = b.elementwise(MULTIPLY, [left, right], span)
    terms = terms if terms.looped and len(terms.dims) == 2 else b.with_rank(terms, 1)
    return b.make(SUM_WITHIN, [terms], terms.dims[:-1], span, looped=len(terms.dims) == 2, mixes=terms.dims[-1:])


def transposed(b: Builder, x: Expr, span: Span) -> Expr:
    if not x.dims or x.looped:
        return x
    if len(x.dims) == 1:
        return replace(x, across=not x.across and b.edition > 1)
    return b.make(TRANSPOSE, [x], x.dims[::-1], span)


def scaled(b: Builder, scales: Expr, matrix: Expr, span: Span, both_sides: bool = False) -> Expr:
    """diag(s) M, or diag(s) M diag(s)."""
    matrix, scales = b.square(matrix) if both_sides else b.with_rank(matrix, 2), b.with_rank(scales, 1)
    b.inner(scales, scales.dims[0], matrix, matrix.dims[0], span)
    if both_sides:
        return b.make(_SCALED_TWICE, [scales, matrix], matrix.dims, span)
    return b.make(MULTIPLY, [scales, matrix], matrix.dims, span, lifted=(0,))


def compose_noncentered(call: Invocation) -> Expr:
    b, (scales, factor, scores), span = call.builder, call.args, call.span
    return transposed(b, product(b, scaled(b, scales, factor, span), b.with_rank(scores, 2), span), span)


def diag_matrix(call: Invocation) -> Expr:
    x = call.builder.with_rank(call.args[0], 1)
    return call.builder.make(_DIAGONAL, [x], x.dims * 2, call.span)


def of_square(code: Callable[[Node], Node]) -> Callable[[Invocation], Expr]:
    def build(call: Invocation) -> Expr:
        x = call.builder.square(call.args[0])
        return call.builder.make(Operator(call.name, code), [x], x.dims, call.span)

    return build


def pagel_covariance(call: Invocation) -> Expr:
    b, (matrix, share) = call.builder, call.args
    op = Operator(call.name, lambda x, factor: maths.where(constant(np.eye(x.shape[0])), x, factor * x))
    return b.make(op, [b.square(matrix), b.with_rank(share, 0)], matrix.dims, call.span)


def distance_covariance(squared: bool) -> Callable[[Invocation], Expr]:
    """cov_GPL2 and cov_GPL1."""

    def code(distances: Node, height: Node, rate: Node, extra: Node) -> Node:
        decay = maths.exp(-rate * (maths.square(distances) if squared else distances))
        return maths.where(constant(np.eye(distances.shape[0])), height + extra, height * decay)

    def build(call: Invocation) -> Expr:
        b, (distances, *others) = call.builder, call.args
        args = [b.square(distances), *(b.with_rank(other, 0) for other in others)]
        return b.make(Operator(call.name, code), args, distances.dims, call.span)

    return build
