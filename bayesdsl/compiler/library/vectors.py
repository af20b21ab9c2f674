"""Joining and repeating values, and what works along a vector."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import FILLED, Expr, Operator
from bayesdsl.compiler.library.building import Builder, Invocation, check_size
from bayesdsl.compiler.library.matrices import transposed
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.errors import Span
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, Shape, constant

BROADCAST = Operator("broadcast", lambda shape, x: arrays.broadcast(x, shape), shaped=True)
_REPEATED = Operator("repeat", lambda shape, x: arrays.broadcast(arrays.add_axis(x), shape), shaped=True)
_AS_COLUMN = Operator("as column", arrays.add_axis)
LOG_SUM = Operator("log_sum_exp", lambda *parts: functools.reduce(maths.logaddexp, parts))


def _side_by_side(name: str, has_width: Sequence[bool]) -> Operator:
    def code(shape: Shape, *pieces: Node) -> Node:
        wide = (x if own else arrays.add_axis(x) for x, own in zip(pieces, has_width, strict=True))
        return arrays.concat([arrays.broadcast(x, (*shape[:-1], x.shape[-1])) for x in wide])

    return Operator(name, code, shaped=True)


def _joined(b: Builder, pieces: Sequence[Expr], rows: Dims, widths: Sequence[Dims], span: Span, name: str) -> Expr:
    length = sum(width[0].size if width else 1 for width in widths)
    check_size((length,), span)
    op, mixes = _side_by_side(name, [bool(width) for width in widths]), tuple(d for width in widths for d in width)
    return b.make(op, pieces, (*rows, Dim(length)), span, mixes=mixes)


def combine(b: Builder, pieces: Sequence[Expr], span: Span) -> Expr:
    """c( ): one vector, or a vector for each row if any part has a value for each row."""
    if len(pieces) == 1 and pieces[0].dims:
        return pieces[0]
    joined = join(b, [b.per_row(piece) for piece in pieces], span)
    return replace(joined, attr="rows implied") if joined.looped and not any(x.looped for x in pieces) else joined


def join(b: Builder, pieces: Sequence[Expr], span: Span) -> Expr:
    """Scalars and vectors end to end, within each row if any is looped."""
    leader = next((piece for piece in pieces if piece.looped), None)
    pieces = [b.per_row(piece) for piece in pieces] if leader else pieces
    for piece in pieces:
        if leader and piece.looped:
            b.require_same(leader, leader.dims[0], piece, piece.dims[0], span)
        if len(piece.dims) - piece.looped > 1:
            raise say.matrix_in_a_vector(piece.span)
    rows = b.dims(leader)[:1] if leader else ()
    joined = _joined(b, pieces, rows, [piece.dims[piece.looped :] for piece in pieces], span, "c")
    return replace(joined, looped=True) if leader else joined


def append_row(call: Invocation) -> Expr:
    b, pieces = call.builder, call.args
    if not any(len(x.dims) == 2 and not x.looped for x in pieces) and not _all_across(pieces, least=2):
        return join(b, pieces, call.span)
    upright = [replace(x, across=False) if len(x.dims) == 1 else transposed(b, x, x.span) for x in pieces]
    return transposed(b, append_col(replace(call, args=upright)), call.span)


def _all_across(pieces: Sequence[Expr], least: int) -> bool:
    return all(x.across or not x.dims for x in pieces) and sum(x.across for x in pieces) >= least


def append_col(call: Invocation) -> Expr:
    b, pieces, span = call.builder, call.args, call.span
    leader = next((piece for piece in pieces if piece.dims), None)
    if leader is None or _all_across(pieces, least=1):
        return replace(join(b, pieces, span), across=leader is not None)
    for piece in pieces:
        if piece.dims:
            b.require_same(leader, leader.dims[0], piece, piece.dims[0], span)
    return _joined(b, pieces, b.dims(leader)[:1], [piece.dims[1:] for piece in pieces], span, "append_col")


def repeated(call: Invocation) -> Expr:
    """rep_vector and rep_matrix."""
    b, (x, *sizes) = call.builder, call.args
    dims = (*x.dims, *map(b.sized_dim, sizes))
    if len(dims) > 2:
        b.with_rank(x, 0)
    result = b.make(_REPEATED if x.dims else BROADCAST, [x], dims, call.span, looped=x.looped)
    return transposed(b, result, call.span) if x.across else result


def rep(call: Invocation) -> Expr:
    b, (x, times) = call.builder, call.args
    if not x.dims:
        return repeated(call)
    count, size = b.whole_number(times, "a number of repeats"), b.with_rank(x, 1).dims[0].size
    check_size((count * size,), call.span)
    op = Operator("rep", lambda node: arrays.take(node, np.tile(np.arange(size), count)))
    return b.make(op, [x], (Dim(count * size),), call.span, mixes=x.dims)


def whole_range(b: Builder, ends: Sequence[Expr], span: Span) -> Expr:
    if len(ends) > 2:
        raise say.not_a_range(span)
    first, last = (b.whole_number(end, "the end of a range", least=0) for end in ends)
    step, size = 1 if last >= first else -1, abs(last - first) + 1
    check_size((size,), span)
    return b.make(Operator(":", lambda: constant(np.arange(first, last + step, step))), [], (Dim(size),), span)


def along_vector(op: Operator) -> Callable[[Invocation], Expr]:
    def build(call: Invocation) -> Expr:
        x = combine(call.builder, call.args, call.span)
        return call.builder.make(op, [x], x.dims, call.span, looped=len(x.dims) == 2, mixes=x.dims[-1:])

    return build


def log_sum_exp(call: Invocation) -> Expr:
    b, x = call.builder, call.args[0]
    if len(call.args) > 1 or not x.dims:
        return b.elementwise(LOG_SUM, call.args, call.span)
    op = Operator("log_sum_exp", lambda node: arrays.pick(maths.logsumexp(node), 0))
    return b.make(op, [x], x.dims[:-1], call.span, looped=len(x.dims) == 2, mixes=x.dims[-1:])


def missing_count(b: Builder, column: Expr) -> int:
    if not column.is_data:
        raise say.merge_needs_a_column(column.span)
    if not (count := int(b.evaluate(column, False).missing.sum())):
        raise say.nothing_to_merge(column.span)
    return count


def merge_missing(call: Invocation) -> Expr:
    b, (column, filling) = call.builder, call.args
    count = missing_count(b, column)
    if [dim.size for dim in filling.dims] != [count]:
        raise say.wrong_filling(column.span, count, b.shown(filling))
    return b.make(FILLED, call.args, column.dims, call.span)


def as_declared(b: Builder, x: Expr, dims: Dims, name: Span) -> Expr:
    """A definition's right side, with the dimensions that its left side declares."""
    if not x.dims:
        return b.make(BROADCAST, [x], dims, x.span)
    if len(x.dims) == 1 and len(dims) == 2 and dims[1].size == 1:
        x = b.make(_AS_COLUMN, [x], (*x.dims, dims[1]), x.span)
    by_position = len(dims) == 2 and dims[0].kind == "labels"
    if len(x.dims) != len(dims) or not all(b.unify(*pair, by_position) for pair in zip(dims, x.dims, strict=True)):
        raise say.not_as_declared(name, dims, b.shown(x))
    return replace(x, dims=tuple(map(b.refreshed, dims)), bare=None)
