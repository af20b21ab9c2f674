"""Operations that move, reduce or multiply whole arrays.

A matrix is the last two axes of a node. Any axes before them make a stack of matrices, and broadcast as in NumPy. XLA
must not get a batch of LAPACK calls (see `threads.py`), so a stack's algebra is written with elementwise operations.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from bayesdsl.graph.node import Node, Operand, Shape, apply, as_node, build, constant

FROM_FACTOR = "from factor"
# Marks a `take` whose index may name no element, which gives NaN.
MAY_MISS = "may miss"
# Begins the name of a primitive's form for stacks of matrices.
STACKED = "stacked "
# Up to this size the algebra of a stack is written out with elementwise operations, which XLA can fuse.
_SMALL_IN_A_STACK = 8
# A row of up to so many elements is looked up whole.
_WIDE_ROW = 16


def _with(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def reshape(x: Node, shape: Shape) -> Node:
    source = x.inputs[0] if x.op == "reshape" else x
    return source if source.shape == shape else build("reshape", (source,), shape, shape)


def broadcast(x: Operand, shape: Shape) -> Node:
    x = as_node(x)
    return x if x.shape == shape else build("broadcast", (x,), shape, shape)


def add_axis(x: Node, axis: int = -1) -> Node:
    axis %= x.ndim + 1
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def sum_over(x: Node, *axes: int) -> Node:
    """The sum over the axes, or over all of them."""
    axes = tuple(sorted(axis % x.ndim for axis in axes)) or tuple(range(x.ndim))
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    return reshape(x, shape) if all(x.shape[axis] == 1 for axis in axes) else build("sum", (x,), axes, shape)


def peak(x: Node, axis: int) -> Node:
    """The largest value along an axis, which is kept. It counts as a constant when differentiating."""
    axis %= x.ndim
    return build("peak", (x,), axis, _with(x.shape, axis, 1))


def permute(x: Node, order: Sequence[int]) -> Node:
    """The array whose axis i is the axis order[i] of `x`."""
    order = tuple(axis % x.ndim for axis in order)
    shape, long = tuple(x.shape[axis] for axis in order), [axis for axis in order if x.shape[axis] != 1]
    if long == sorted(long):
        return reshape(x, shape)
    if x.op == "transpose":
        return permute(x.inputs[0], [x.attr[axis] for axis in order])
    return build("transpose", (x,), order, shape)


def move_axis(x: Node, source: int, destination: int) -> Node:
    """The array with one axis in another place, and the rest in their order."""
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(destination % x.ndim, source)
    return permute(x, order)


def transpose(x: Node) -> Node:
    """Swaps the last two axes."""
    return move_axis(x, -1, -2)


def part(x: Node, start: int, stop: int, axis: int = -1) -> Node:
    """The elements from `start` up to `stop` along an axis."""
    axis %= x.ndim
    if (start, stop) == (0, x.shape[axis]):
        return x
    if x.op == "slice" and x.attr[0] == axis:
        return part(x.inputs[0], x.attr[1] + start, x.attr[1] + stop, axis)
    if x.op == "concat" and x.attr == axis:
        offset = 0
        for piece in x.inputs:
            if offset <= start and stop <= offset + piece.shape[axis]:
                return part(piece, start - offset, stop - offset, axis)
            offset += piece.shape[axis]
    return build("slice", (x,), (axis, start, stop), _with(x.shape, axis, stop - start))


def pick(x: Node, position: int, axis: int = -1) -> Node:
    """One position along an axis, which is dropped."""
    axis %= x.ndim
    return reshape(part(x, position, position + 1, axis), x.shape[:axis] + x.shape[axis + 1 :])


def zeros(shape: Shape, axis: int, size: int) -> Node:
    """Zeros of this shape, but with `size` along the axis."""
    return broadcast(0, _with(shape, axis, size))


def concat(pieces: Sequence[Node], axis: int = -1) -> Node:
    axis %= pieces[0].ndim
    kept: list[Node] = []
    for piece in [piece for piece in pieces if piece.shape[axis]] or pieces[:1]:
        last = kept[-1] if kept else piece
        neighbours = last.op == piece.op == "slice" and last.inputs == piece.inputs
        if neighbours and last.attr[0] == piece.attr[0] == axis and last.attr[2] == piece.attr[1]:
            kept[-1] = part(piece.inputs[0], last.attr[1], piece.attr[2], axis)
        else:
            kept.append(piece)
    shape = _with(kept[0].shape, axis, sum(piece.shape[axis] for piece in kept))
    return kept[0] if len(kept) == 1 else build("concat", tuple(kept), axis, shape)


def stack(pieces: Sequence[Operand], axis: int = -1) -> Node:
    nodes = [as_node(piece) for piece in pieces]
    shape = np.broadcast_shapes(*(node.shape for node in nodes))
    return concat([add_axis(broadcast(node, shape), axis) for node in nodes], axis)


def unstack(x: Node, axis: int = 0) -> list[Node]:
    """Each position along an axis."""
    return [pick(x, position, axis) for position in range(x.shape[axis])]


def end_to_end(pieces: Sequence[Node]) -> Node:
    """All their elements, as one vector."""
    return concat([reshape(x, (x.size,)) for x in pieces])


def split_like(vector: Node, pieces: Sequence[Node]) -> list[Node]:
    """The inverse of `end_to_end`: stretches of the vector, with the shapes of the pieces."""
    ends = itertools.accumulate(x.size for x in pieces)
    return [reshape(part(vector, end - x.size, end), x.shape) for x, end in zip(pieces, ends, strict=True)]


def cumsum(x: Node, axis: int = -1, backwards: bool = False) -> Node:
    return x if x.shape[axis] == 1 else build("cumsum", (x,), (axis % x.ndim, backwards), x.shape)


def take(x: Node, positions: Node | np.ndarray) -> Node:
    """The elements or rows of `x` at these positions, counted from 0."""
    index = positions if isinstance(positions, Node) else constant(positions)
    sure = index.known and index.value.min(initial=0) >= 0 and index.value.max(initial=0) < x.shape[0]
    return build("take", (x, index), None if sure else MAY_MISS, index.shape + x.shape[1:])


def take_last(x: Node, positions: np.ndarray) -> Node:
    """The elements at a vector of positions along the last axis."""
    return move_axis(take(move_axis(x, -1, 0), positions), 0, -1)


def repeated_rows(x: Node) -> tuple[Node, Node] | None:
    """The table and the positions, if `x` picks wide rows from a smaller table, and so should not be written out."""
    if x.op not in ("take", "broadcast") or x.shape[-1] <= _WIDE_ROW or x.size <= (table := x.inputs[0]).size:
        return None
    if x.op == "take":
        return (table, x.inputs[1]) if table.ndim == 2 else None
    is_one_row = table.shape[-1:] == x.shape[-1:] == (table.size,)
    return (reshape(table, (1, table.size)), constant(np.zeros(x.shape[:-1]))) if is_one_row else None


def scatter(x: Node, index: Node, size: int) -> Node:
    """The sums of the rows of `x` that share a position: the transpose of `take`."""
    return build("scatter", (x, index), size, (size, *x.shape[index.ndim :]))


def _are_large_stacks(first: Node, *others: Node) -> bool:
    is_alike = all(x.ndim == 3 and x.shape[0] == first.shape[0] for x in (first, *others))
    return is_alike and first.shape[-1] > 1 and max(first.shape[1:]) > _SMALL_IN_A_STACK


def matmul(a: Node, b: Node) -> Node:
    """A matrix, or a stack of them, times one vector, a matrix or a stack."""
    if _are_large_stacks(a, b) and b.shape[-1] > 1:
        return build(STACKED + "matmul", (a, b), None, (*a.shape[:2], b.shape[-1]))
    if a.ndim > 2 or b.ndim > 2:
        return matvec(a, b) if b.ndim == 1 else sum_over(add_axis(a) * add_axis(b, -3), -2)
    if a.shape[1] == 1:
        return reshape(a, a.shape[:1]) * b if b.ndim == 1 else a * b
    return build("matmul", (a, b), None, (a.shape[0], *b.shape[1:]))


def matvec(a: Node, x: Node) -> Node:
    """Each matrix times its vector, which is the last axis of `x`."""
    if a.ndim > 2 or x.ndim > 2:
        return sum_over(a * add_axis(x, -2), -1)
    return matmul(a, x) if x.ndim == 1 else matmul(x, transpose(a))


def from_factor(lower: Node) -> Node:
    """L t(L), marked so that its Cholesky factor can be read back."""
    if lower.ndim > 2:
        return build(FROM_FACTOR, (lower,), FROM_FACTOR, lower.shape)
    return build("matmul", (lower, transpose(lower)), FROM_FACTOR, lower.shape)


def cholesky(x: Node) -> Node:
    """The lower factor, from the lower triangle alone. That of a matrix which has none is NaN throughout."""
    if x.ndim == 2 or _are_large_stacks(x):
        return build(STACKED + "cholesky" if x.ndim == 3 else "cholesky", (x,), None, x.shape)
    columns, rest = [], x
    for left in range(x.shape[-1], 0, -1):
        first = part(rest, 0, 1)
        pivot = part(first, 0, 1, -2)
        column = first / apply("sqrt", pivot)
        columns.append(concat([zeros(column.shape, x.ndim - 2, x.shape[-1] - left), column], -2))
        below = part(column, 1, left, -2)
        rest = part(part(rest, 1, left), 1, left, -2) - below * transpose(below)
    # A failure spoils every later pivot, so the last one tells.
    return apply("where", pivot > 0, concat(columns), math.nan)


def solve(lower: Node, b: Node, transposed: bool = False) -> Node:
    """The matrix x with L x = b, or with t(L) x = b, for a lower triangular L."""
    if lower.ndim == b.ndim == 2 or _are_large_stacks(lower, b):
        return build(STACKED + "solve" if b.ndim == 3 else "solve", (lower, b), transposed, b.shape)
    size, matrix, rows = lower.shape[-1], transpose(lower) if transposed else lower, list[Node]()
    for k in reversed(range(size)) if transposed else range(size):
        # Only the rows that are still to be solved are left in b.
        column, row = part(matrix, k, k + 1), k if transposed else 0
        rows.append(part(b, row, row + 1, -2) / part(column, k, k + 1, -2))
        if transposed:
            b = part(b, 0, k, -2) - part(column, 0, k, -2) * rows[-1]
        else:
            b = part(b, 1, size - k, -2) - part(column, k + 1, size, -2) * rows[-1]
    return concat(rows[::-1] if transposed else rows, -2)


def general_solve(a: Node, b: Node) -> Node:
    """The matrix x with a x = b, for any square a. It is NaN if a is singular."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (broadcast(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return build("general solve", (a, b), None, b.shape)


def inverse_from_factor(lower: Node) -> Node:
    """The inverse of L t(L)."""
    inverted = solve(lower, constant(np.eye(lower.shape[-1])))
    return matmul(transpose(inverted), inverted)


def inverse(a: Node) -> Node:
    """The inverse of each matrix.

    Matrices that are picked from a stack are inverted there: once for each label, and not once for each row.
    """
    if a.op == "take" and a.inputs[0].ndim > 2:
        return take(inverse(a.inputs[0]), a.inputs[1])
    if a.inputs and a.attr == FROM_FACTOR:
        return inverse_from_factor(a.inputs[0])
    return general_solve(a, constant(np.eye(a.shape[-1])))


def cumprod(x: Node) -> Node:
    """The running product along the last axis. It only multiplies, so its slopes are right where an element is 0."""
    size, shift = x.shape[-1], 1
    if x.known:
        return constant(np.cumprod(x.value, -1))
    while shift < size:
        x, shift = concat([part(x, 0, shift), part(x, shift, size) * part(x, 0, size - shift)]), 2 * shift
    return x


def product_over(x: Node) -> Node:
    """The product along the last axis, by halving."""
    while (size := x.shape[-1]) > 1:
        half = size // 2
        x = concat([part(x, 0, half) * part(x, half, 2 * half), part(x, 2 * half, size)])
    return pick(x, 0)


def diagonal(x: Node) -> Node:
    size = x.shape[-1]
    if x.ndim == 2 and size > _SMALL_IN_A_STACK:
        return take(reshape(x, (size * size,)), np.arange(size) * (size + 1))
    return sum_over(apply("where", constant(np.eye(size)), x, 0), -1)
