"""Indexing. An index is a label, never a raw position: one that names no element is an error."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import POSITIONS, Expr, Lookup, Operator
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.library.matrices import TRANSPOSE
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.errors import Span
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant


def _take_rows(x: Node, rows: Node) -> Node:
    return arrays.pick(x, int(rows.value), 0) if rows.known and not rows.shape else arrays.take(x, rows)


def _take_columns(x: Node, columns: Node) -> Node:
    if columns.known and not columns.shape:
        return arrays.pick(x, int(columns.value), 1)
    taken = arrays.take(arrays.transpose(x), columns)
    return arrays.transpose(taken) if columns.shape else taken


def _take_cells(x: Node, rows: Node, columns: Node) -> Node:
    return arrays.take(arrays.reshape(x, (x.size,)), rows * x.shape[1] + columns)


def _sum_between(x: Node, start: Node, stop: Node) -> Node:
    running = arrays.cumsum(x)
    if start.known and not np.any(start.value):
        return arrays.take(running, arrays.broadcast(stop, np.broadcast_shapes(start.shape, stop.shape)))
    low, high = maths.minimum(start, stop), maths.maximum(start, stop)
    return arrays.take(running, high) - arrays.take(running - x, low)


# The second argument of these picks rows of the first.
TAKE_ROWS, TAKE_CELLS = Operator("take", _take_rows), Operator("take", _take_cells)
_TAKE_COLUMNS = Operator("take columns", _take_columns)
_TAKE_IN_EACH_ROW = Operator("take in each row", lambda x, at: _take_cells(x, constant(np.arange(x.shape[0])), at))
_SUM_BETWEEN = Operator("partial sum", _sum_between)
EACH_POSITION = Operator("repeat", lambda shape: constant(np.arange(shape[0])), shaped=True)


def element(position: int) -> Operator:
    """One position of the last dimension."""
    return Operator("element", lambda x: arrays.pick(x, position))


def positions(b: Builder, index: Expr, base: Expr, axis: int) -> Expr:
    """Where each label in `index` lies along one dimension of the base, counted from 0."""
    if len(index.dims) > 1:
        raise say.not_an_index(b.shown(index))
    dim = b.noting(base.dims[axis], "searched")
    if is_per_row(b, index) and index.dims and not b.same(index.dims[0], dim):
        b.not_rows(b.noting(dim, "looked up"))
    lookup = Lookup(base.span.text, by_position=bool(axis) or not index.dims or not is_per_row(b, index))
    return b.make(POSITIONS, [index], index.dims, index.span, attr=lookup, looped=index.looped, mixes=(dim,))


def is_per_row(b: Builder, index: Expr) -> bool:
    """Whether it names one element for each row or label, as g does, rather than a set of them, as 1:3 does."""
    return index.looped or not index.dims or b.find(index.dims[0]).kind != "fixed"


def each_row(b: Builder, base: Expr, axis: int) -> Dim:
    """The dimension that `i` runs over."""
    dim = b.refreshed(base.dims[axis])
    if dim.column:
        raise say.row_of_labels(base.span, dim.column)
    return b.noting(dim, "per row") if dim.size in b.row_counts and b.edition > 1 else dim


def select(b: Builder, base: Expr, chosen: Sequence[Expr | None], by_row: bool, span: Span) -> Expr:
    """`chosen` has the positions along each dimension, or None for all of it. `by_row` loops over the first."""
    rows, columns = [*chosen, None][:2]
    x = replace(
        base,
        span=base.span if rows or columns else span,
        looped=by_row or (base.looped and not rows),
        across=base.across and not by_row,
    )

    def made(op: Operator, args: Sequence[Expr], dims: tuple[Dim, ...], looped: bool, mixes: Dim | None) -> Expr:
        # An element for each row is a column, whichever way the vector lay.
        across = base.across and bool(dims) and b.find(dims[0]).kind == "fixed"
        facts = {"looped": looped and bool(dims), "across": across, "is_text": base.is_text}
        return b.make(op, args, dims, span, mixes=(mixes,) if mixes else (), **facts)

    if columns and not columns.dims:
        x, columns = made(_TAKE_COLUMNS, [x, columns], x.dims[:1], x.looped, x.dims[1]), None
    if rows and not rows.dims:
        x, rows, columns = made(TAKE_ROWS, [x, rows], x.dims[1:], False, x.dims[0]), columns, None
    if columns and is_per_row(b, columns):
        if by_row:
            b.require_same(x, x.dims[0], columns, columns.dims[0], span)
            return made(_TAKE_IN_EACH_ROW, [x, columns], b.dims(x)[:1], True, None)
        if rows and is_per_row(b, rows):
            cells = b.line_up([rows, columns], span)
            return made(TAKE_CELLS, [x, rows, columns], cells.dims, cells.looped, None)
    if rows:
        each = is_per_row(b, rows)
        looped = rows.looped or (each and len(x.dims) == 2)
        x = made(TAKE_ROWS, [x, rows], (*rows.dims, *x.dims[1:]), looped, None if each else x.dims[0])
    if columns:
        x = made(_TAKE_COLUMNS, [x, columns], (x.dims[0], *columns.dims), x.looped, None)
        if is_per_row(b, columns):
            # X[, g] is a vector for each row of g, and a loop over rows is always the first dimension.
            x = made(TRANSPOSE, [x], x.dims[::-1], True, None)
    return x


def partial_sum(b: Builder, base: Expr, ends: Sequence[Expr], span: Span) -> Expr:
    """sum(d[1:k]) with a k for each row."""
    if len(base.dims) != 1:
        raise say.partial_sum_of(b.shown(base))
    first, last = (positions(b, end, base, 0) for end in ends)
    dims, looped, _ = b.line_up([first, last], span)
    return b.make(_SUM_BETWEEN, [base, first, last], dims, span, looped=looped, mixes=base.dims)
