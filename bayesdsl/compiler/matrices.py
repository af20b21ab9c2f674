"""The functions that build and multiply vectors and matrices."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.alignment import elementwise, join_axes, mismatch, per_row
from bayesdsl.compiler.scope import Scope
from bayesdsl.compiler.values import Axis, Value, check_size, derive, operands, shape_of, usable
from bayesdsl.errors import ModelError, Span
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant
from bayesdsl.syntax.tree import Expression, Operation


def with_rank(value: Value, rank: int) -> Value:
    if len(value.axes) != rank:
        wanted = ("a single value", "a vector", "a matrix")[rank]
        declaration = ("real", "vector[2]", "matrix[2, 2]")[rank]
        hint = f"if it is a parameter, declare its size, as in {declaration}:{value.span.text}"
        raise ModelError(f"'{value.span.text}' has {value.describe()}, where {wanted} is needed", value.span, hint)
    return value


def square_matrix(scope: Scope, expression: Expression) -> Value:
    value = with_rank(scope.number(expression), 2).check()
    if value.axes[0].size != value.axes[1].size:
        raise ModelError(f"'{value.span.text}' has {value.describe()}, but must be square", value.span)
    scope.tie(*value.axes)
    return value


def inner_axis(scope: Scope, left: Value, first: Axis, right: Value, second: Axis, span: Span) -> None:
    """Checks two axes that a product sums over. Such axes match by position, whatever their labels."""
    if join_axes(scope, replace(first, rows=False), replace(second, rows=False)) is None:
        problem = f"'{left.span.text}' has {left.describe()}, but '{right.span.text}' has {right.describe()}"
        raise ModelError(problem, span, "their inner sizes must agree for a matrix product")
    scope.note_indexed(first)
    scope.note_indexed(second)


def is_stan_product(left: Value, right: Value, span: Span) -> bool:
    """Whether `*` is a matrix product, as it is in Stan with a matrix on the left."""
    if len(left.axes) != 2 or not right.axes or left.looped:
        return False
    if shape_of(left.axes) == shape_of(right.axes):
        problem = f"'*' between the matrices '{left.span.text}' and '{right.span.text}' is ambiguous"
        raise ModelError(problem, span, "write %*% for the matrix product, or .* to multiply element by element")
    return True


def product_chain(scope: Scope, node: Operation) -> Value:
    first, *rest = node.operands
    if scope.is_unsized(first) and not scope.is_unsized(rest[0]) and (axes := scope.number(rest[0]).axes):
        scope.suggest_axes(first, axes[:1])
    result = scope.number(first)
    for operand in rest:
        if len(result.axes) == 2 or (result.axes and not scope.is_row_like(result.axes[0])):
            scope.suggest_axes(operand, result.axes[-1:])
        result = product(scope, result, scope.number(operand), first.span.to(operand.span))
    return result


def product(scope: Scope, left: Value, right: Value, span: Span) -> Value:
    if len(left.axes) == 1 and right.node.size == 1:
        # A matrix with one column is read as a vector.
        return derive(usable(left) * arrays.reshape(right.node, ()), left.axes, span, [left, right.check()])
    for side in (left, right):
        if not side.axes:
            raise ModelError(f"'{side.span.text}' is a single value, so %*% does not apply", side.span, "write *")
    if right.looped and len(right.axes) == 2:
        if len(left.axes) == 1 or left.looped:
            return dot_product(scope, left, right, span)
        return product(scope, right, transposed(left.check(), left.span), span)
    right = right.check()
    inner_axis(scope, left, left.axes[-1], right, right.axes[0], span)
    axes = (*left.axes[:-1], *right.axes[1:])
    check_size(shape_of(axes), span)
    if len(left.axes) == 2:
        return derive(arrays.matmul(usable(left), right.node), axes, span, [left, right], left.looped)
    node = arrays.matmul(arrays.add_axis(left.check().node, 0), right.node)
    return derive(arrays.reshape(node, shape_of(axes)), axes, span, [right])


def dot_of(scope: Scope, first: Expression, second: Expression, span: Span) -> Value:
    for sized, other in ((first, second), (second, first)):
        if not scope.is_unsized(sized) and (axes := scope.number(sized).axes):
            scope.suggest_axes(other, axes[-1:])
    return dot_product(scope, scope.number(first), scope.number(second), span)


def dot_product(scope: Scope, left: Value, right: Value, span: Span) -> Value:
    terms = elementwise(scope, Node.__mul__, [left, right], span)
    terms = terms if terms.looped and len(terms.axes) == 2 else with_rank(terms, 1).check()
    return derive(arrays.sum_over(terms.node, -1), terms.axes[:-1], span, [terms], len(terms.axes) == 2)


def transposed(value: Value, span: Span) -> Value:
    if len(value.axes) < 2 or value.looped:
        return value
    return derive(arrays.transpose(value.check().node), value.axes[::-1], span, [value])


def combine(scope: Scope, values: Sequence[Value], span: Span) -> Value:
    """c( ): one vector, or a vector for each row if any part has a value for each row."""
    if len(values) == 1 and values[0].axes:
        return values[0]
    return join(scope, [per_row(scope, value) for value in values], span)


def join(scope: Scope, values: Sequence[Value], span: Span) -> Value:
    """Scalars and vectors end to end, within each row if any is looped."""
    leader = next((value for value in values if value.looped), None)
    loop = leader.axes[:1] if leader else ()
    pieces = []
    for value, node in zip(values, operands(values), strict=True):
        value = per_row(scope, value) if leader else value.check()
        if leader and value.looped and join_axes(scope, loop[0], value.axes[0]) is None:
            raise mismatch(leader, value, span)
        if len(value.axes) - value.looped > 1:
            raise ModelError(f"'{value.span.text}' is a matrix, so it cannot be joined to a vector", value.span)
        node = node if len(value.axes) > value.looped else arrays.add_axis(node)
        pieces.append(arrays.broadcast(node, (*shape_of(loop), node.shape[-1])))
    check_size((*shape_of(loop), sum(piece.shape[-1] for piece in pieces)), span)
    node = arrays.concat(pieces)
    return derive(node, (*loop, Axis(node.shape[-1])), span, values, bool(leader))


def append_row(scope: Scope, values: Sequence[Value], span: Span) -> Value:
    if not any(len(value.axes) == 2 and not value.looped for value in values):
        return join(scope, values, span)
    return transposed(append_col(scope, [transposed(value, value.span) for value in values], span), span)


def append_col(scope: Scope, values: Sequence[Value], span: Span) -> Value:
    leader = next((value for value in values if value.axes), None)
    if leader is None:
        return join(scope, values, span)
    rows, pieces = leader.axes[0], []
    for value, node in zip(values, operands(values), strict=True):
        joined = join_axes(scope, rows, value.axes[0]) if value.axes else rows
        if joined is None:
            raise mismatch(leader, value, span)
        rows, node = joined, node if len(value.axes) == 2 else arrays.add_axis(node)
        pieces.append(arrays.broadcast(node, (rows.size, node.shape[-1])))
    check_size((rows.size, sum(piece.shape[1] for piece in pieces)), span)
    node = arrays.concat(pieces)
    return derive(node, (rows, Axis(node.shape[1])), span, values)


def repeated(scope: Scope, value: Value, sizes: Sequence[Expression], span: Span) -> Value:
    """rep_vector and rep_matrix."""
    axes = (*value.axes, *(scope.sized_axis(size) for size in sizes))
    if len(axes) > 2 or (len(sizes) == 2 and value.axes):
        with_rank(value, 0)
    check_size(shape_of(axes), span)
    node = arrays.add_axis(value.node) if value.axes else value.node
    return derive(arrays.broadcast(node, shape_of(axes)), axes, span, [value], value.looped)


def scaled(scope: Scope, scales: Expression, matrix: Expression, span: Span, both_sides: bool = False) -> Value:
    """diag(s) M, or diag(s) M diag(s)."""
    if scope.is_unsized(matrix) and not scope.is_unsized(scales) and (axes := scope.number(scales).axes):
        scope.suggest_axes(matrix, axes[:1] * 2)
    right = square_matrix(scope, matrix) if both_sides else with_rank(scope.number(matrix), 2).check()
    scope.suggest_axes(scales, right.axes[:1])
    left = with_rank(scope.number(scales), 1).check()
    inner_axis(scope, left, left.axes[0], right, right.axes[0], span)
    node = arrays.add_axis(left.node) * right.node
    return derive(node * left.node if both_sides else node, right.axes, span, [left, right])


def compose_noncentered(scope: Scope, span: Span, scales: Expression, factor: Expression, z: Expression) -> Value:
    scores = with_rank(scope.number(z), 2)
    scope.suggest_axes(factor, scores.axes[:1] * 2)
    return transposed(product(scope, scaled(scope, scales, factor, span), scores, span), span)


def diag_matrix(value: Value, span: Span) -> Value:
    axis = with_rank(value, 1).check().axes[0]
    check_size((axis.size,) * 2, span)
    return derive(constant(np.eye(axis.size)) * value.node, (axis, axis), span, [value])


def of_square(scope: Scope, function: Callable[[Node], Node], matrix: Expression, span: Span) -> Value:
    value = square_matrix(scope, matrix)
    return derive(function(value.node), value.axes, span, [value])


def distance_covariance(scope: Scope, span: Span, squared: bool, distances: Expression, *others: Expression) -> Value:
    """cov_GPL2 and cov_GPL1."""
    matrix = square_matrix(scope, distances)
    height, rate, extra = values = [with_rank(scope.number(other), 0) for other in others]
    decay = maths.exp(-rate.node * (maths.square(matrix.node) if squared else matrix.node))
    node = maths.where(constant(np.eye(matrix.axes[0].size)), height.node + extra.node, height.node * decay)
    return derive(node, matrix.axes, span, [matrix, *values])
