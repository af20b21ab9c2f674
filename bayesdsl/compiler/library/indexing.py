"""Indexing. An index is a label, never a raw position: one that names no element is an error."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, Kind, kind_of
from bayesdsl.compiler.ir.nodes import Apply, Gather, Positions
from bayesdsl.compiler.ir.operator import Operator
from bayesdsl.compiler.library.broadcasting import meet
from bayesdsl.compiler.library.builder import Builder
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.errors import Span
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, Shape, constant


def _sum_between(_: Apply, shape: Shape, x: Node, start: Node, stop: Node) -> Node:
    running = arrays.cumsum(x)
    if start.known and not np.any(start.value):
        return arrays.take(running, arrays.broadcast(stop, shape))
    low, high = maths.minimum(start, stop), maths.maximum(start, stop)
    return arrays.take(running, high) - arrays.take(running - x, low)


PARTIAL_SUM = Operator("partial_sum", _sum_between, is_elementwise=False)
# The position of each row itself, which is what `i` stands for.
EACH_ROW = Operator("each_row", lambda _, shape: constant(np.arange(shape[0])), is_elementwise=False, repeats=True)
# One position of the last axis.
ELEMENT = Operator("element", lambda call, _, x: arrays.pick(x, call.options[0]), is_elementwise=False, copies=True)


def element(x: Expr, position: int, span: Span) -> Apply:
    dims = x.dims[:-1]
    return Apply(operator=ELEMENT, options=(position,), args=(x,), dims=dims, kind=kind_of(len(dims)), span=span)


def flattened(gather: Gather, x: Node, positions: Sequence[Node]) -> tuple[Node, Node]:
    """The array with the indexed axes as its first one, and the positions along that."""
    others = [axis for axis in range(x.ndim) if axis not in gather.axes]
    x, count = arrays.permute(x, [*gather.axes, *others]), len(gather.axes)
    flat = positions[0]
    for size, own in zip(x.shape[1:], positions[1:], strict=False):
        flat = flat * size + own
    return arrays.reshape(x, (math.prod(x.shape[:count]), *x.shape[count:])), flat


def gathered(gather: Gather, x: Node, positions: Sequence[Node]) -> Node:
    """The graph of a `Gather`."""
    axis = gather.axes[0]
    if len(positions) == 1 and positions[0].known and not positions[0].shape:
        return arrays.pick(x, int(positions[0].value), axis)
    taken = arrays.take(*flattened(gather, x, positions))
    if gather.by_row or not positions[0].shape:
        return taken
    return arrays.permute(taken, [*range(1, axis + 1), 0, *range(axis + 1, taken.ndim)])


def positions(b: Builder, index: Expr, dim: Dim, owner: str, is_first_axis: bool = True) -> Positions:
    """Where each label in `index` lies along a dimension, counted from 0."""
    if len(index.dims) > 1:
        raise say.not_an_index(b.shown(index))
    b.noting(dim, "searched")
    by_row = is_per_row(b, index)
    if by_row and not b.same(index.dims[0], dim):
        b.not_rows(b.noting(dim, "looked up"))
    by_position = not (is_first_axis and by_row)
    return b.make(
        Positions, [index], index.dims, index.span, index.kind, owner=owner, by_position=by_position, mixes=(dim,)
    )


def is_per_row(b: Builder, index: Expr) -> bool:
    """Whether it names one element for each row or label, as g does, rather than one or a set, as 1:3 does."""
    return bool(index.dims) and (bool(index.batch) or b.find(index.dims[0]).kind != "fixed")


def each_row(b: Builder, base: Expr, axis: int) -> Apply:
    """The positions that `i` stands for, along one axis of the base."""
    dim = b.refreshed(base.dims[axis])
    if dim.column:
        raise say.row_of_labels(base.span, dim.column)
    if dim.size in b.row_counts:
        b.noting(dim, "per row")
    return b.apply(EACH_ROW, [], (dim,), base.span, "scalar")


def _is_each_row(index: Expr) -> bool:
    return isinstance(index, Apply) and index.operator is EACH_ROW


def select(b: Builder, base: Expr, chosen: Mapping[int, Expr], span: Span) -> Expr:
    """Elements of the base. `chosen` has positions for some of its axes."""
    # A lookup by the time comes first, so that a rule shows which steps it reads.
    is_timed = any(b.find(base.dims[axis]).time for axis in chosen)
    by_row = {
        axis: x for axis, x in chosen.items() if is_per_row(b, x) or (not x.dims and b.find(base.dims[axis]).time)
    }
    single = [axis for axis, x in chosen.items() if not x.dims and axis not in by_row]
    x, axes = base, list(range(len(base.dims)))
    for axis in [] if is_timed else sorted(single, reverse=True):
        x = _along_one_axis(b, x, axes.index(axis), chosen[axis], span)
        axes.remove(axis)
    if by_row:
        x = _row_by_row(b, x, {axes.index(axis): own for axis, own in sorted(by_row.items())}, span)
        rows = [-1] if any(own.dims for own in by_row.values()) else []
        axes = [*rows, *(axis for axis in axes if axis not in by_row)]
    for axis in sorted(chosen.keys() & set(axes), reverse=True):
        x = _along_one_axis(b, x, axes.index(axis), chosen[axis], span)
    return x if x is not base else replace(base, span=span)


def _along_one_axis(b: Builder, x: Expr, axis: int, index: Expr, span: Span) -> Expr:
    """One position, or a set of them."""
    dims = (*x.dims[:axis], *index.dims, *x.dims[axis + 1 :])
    kind: Kind = x.kind
    if not index.dims and axis >= len(x.batch):
        kind = kind_of(len(x.core) - 1)
    elif not index.dims and x.kind == "scalar" and b.find(x.dims[0]).kind != "rows":
        kind = kind_of(len(dims))
    mixes = x.dims[axis : axis + 1] if not (index.dims and axis) else ()
    return b.make(Gather, [x, index], dims, span, kind, axes=(axis,), is_text=x.is_text, mixes=mixes)


def _row_by_row(b: Builder, x: Expr, indexes: Mapping[int, Expr], span: Span) -> Expr:
    rows = meet(b, [replace(index, kind="scalar") for index in indexes.values()], span)
    core = [dim for axis, dim in enumerate(x.dims) if axis not in indexes]
    # One element for each row is a column, unless an index is itself a batch.
    is_column = rows.dims and not core and not any(index.batch for index in indexes.values())
    kind = "vector" if is_column else kind_of(len(core))
    if list(indexes) == [0] and _is_each_row(indexes[0]):
        return replace(x, dims=b.dims(x), kind=kind, span=span)
    fields = {"axes": tuple(indexes), "by_row": True, "is_text": x.is_text}
    return b.make(Gather, [x, *indexes.values()], (*rows.dims, *core), span, kind, **fields)


def partial_sum(b: Builder, base: Expr, ends: Sequence[Expr], span: Span) -> Expr:
    """sum(d[1:k]) with a k for each row."""
    if len(base.dims) != 1:
        raise say.partial_sum_of(b.shown(base))
    first, last = (positions(b, end, base.dims[0], base.span.text) for end in ends)
    dims, kind = meet(b, [first, last], span)
    return b.apply(PARTIAL_SUM, [base, first, last], dims, span, kind, mixes=base.dims)
