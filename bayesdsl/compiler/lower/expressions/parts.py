"""Arrays that are put together from parts, and arrays of which some elements do not exist."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Part, Parts, Ragged
from bayesdsl.compiler.library.broadcasting import lined_up
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.values import Value, by_row
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.errors import Span
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, Shape

Array = np.ndarray


class Piece(NamedTuple):
    """Values for some elements of an array. The leading axes of the node are those of the flat positions."""

    node: Node
    positions: Array


def assembled(pieces: Sequence[Piece], axes: Dims, span: Span, rank: int = 0) -> Value:
    """The array with each piece in its place. With `rank`, each position holds that many last axes.

    An element that is in no piece does not exist. In the graph it repeats another, so that it spoils no gradient.
    """
    shape = shape_of(axes)
    leading, event = shape[: len(shape) - rank], shape[len(shape) - rank :]
    pieces = [piece for piece in pieces if piece.positions.size]
    flat = [arrays.reshape(node, (positions.size, *event)) for node, positions in pieces]
    sources = np.full(math.prod(leading), -1)
    if not pieces:
        return Value(arrays.broadcast(1, shape), axes, span, exists=np.zeros(shape, bool))
    every = np.concatenate([positions.ravel() for _, positions in pieces])
    sources[every] = np.arange(len(every))
    node = arrays.concat(flat, 0)
    node = node if np.array_equal(sources, np.arange(len(sources))) else arrays.take(node, np.maximum(sources, 0))
    exists = None if sources.min() >= 0 else np.broadcast_to((sources >= 0).reshape(leading + (1,) * rank), shape)
    return Value(arrays.reshape(node, shape), axes, span, exists=exists)


def selected(value: Value, chosen: Array) -> Piece:
    """The elements of a value for which `chosen`, which has its leading axes, is true."""
    node, positions = value.check(by_row(chosen)).usable(), np.flatnonzero(chosen)
    return Piece(arrays.take(arrays.reshape(node, (chosen.size, *node.shape[chosen.ndim :])), positions), positions)


def places_of_parts(binder: Binding, expr: Parts, shape: Shape) -> Iterator[tuple[Expr, Array]]:
    """Each part's value, with the flat positions of its elements; and last the general value, with all the others."""
    every, is_left = np.arange(math.prod(shape)).reshape(shape), np.ones(math.prod(shape), bool)
    numbers = np.full(len(is_left), np.nan)
    for part in (x for x in expr.args if isinstance(x, Part)):
        places, known = every, binder.value(part.args[0]).node.value if part.args[0].is_data else np.nan
        for axis, index in sorted(zip(part.axes, part.args[1:], strict=True), reverse=True):
            places = places.take(binder.value(index).check().node.value.astype(np.intp), axis)
        # A fixed row and a fixed column may cross, if they agree there.
        if not (is_left[places] | (numbers[places] == known)).all():
            raise say.element_given_twice(part.span)
        is_left[places], numbers[places] = False, known
        yield part.args[0], places
    yield expr.args[0], np.flatnonzero(is_left)


def defined_piece(binder: Binding, expr: Parts, part: Expr, places: Array) -> Piece:
    if part is not expr.args[0]:
        return Piece(binder.value(part).number().check().node, places)
    value = binder.value(part).number()
    return selected(value, np.isin(np.arange(value.node.size), places).reshape(value.node.shape))


def bind_parts(
    binder: Binding,
    expr: Parts,
    _: Sequence[Value],
    axes: Dims,
    piece: Callable[[Binding, Parts, Expr, Array], Piece] = defined_piece,
) -> Value:
    pieces = [piece(binder, expr, *part) for part in places_of_parts(binder, expr, shape_of(axes)) if part[1].size]
    return assembled(pieces, axes, expr.span)


def existing(expr: Expr, sizes: Value, axes: Dims) -> Array:
    """Which elements of a batch of vectors exist, given the size of each. The sizes are the last argument."""
    counts = lined_up(sizes.number().check().node, expr.args[-1].dims, expr.dims, has_batch=True).value
    if counts.min() < 1 or counts.max() > axes[-1].size or (counts % 1).any():
        raise say.size_out_of_range(sizes.span, axes[-1].size)
    return np.broadcast_to(np.arange(axes[-1].size) < counts, shape_of(axes))


def bind_ragged(_: Binding, expr: Ragged, args: Sequence[Value], axes: Dims) -> Value:
    exists = existing(expr, args[1], axes)
    return replace(args[0], exists=exists if args[0].exists is None else exists & args[0].exists)
