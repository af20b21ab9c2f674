"""Primitives that pick rows by an index, and sum the rows that share one."""

import math

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.backends.jax_ops import choose
from bayesdsl.graph.lazy import lax
from bayesdsl.graph.maths import maximum, minimum, where
from bayesdsl.graph.node import Node, build
from bayesdsl.graph.op import IN_FIRST, Array, Op, Traced, as_first_input, define


def _fixed_positions(index: Array, size: int) -> Array | None:
    """The positions, if they are the same in every draw and all name an element."""
    if index.shape[-1] > 1 or not (index.min(initial=0) >= 0 and index.max(initial=0) < size):
        return None
    return index[..., 0].astype(np.intp)


def _take(_: None, x: Array, index: Array) -> Array:
    if (positions := _fixed_positions(index, len(x))) is not None:
        return np.asarray(x[positions])
    # A simulated index differs by draw. One that names no element gives NaN, and is reported by the caller.
    flat = index.reshape(-1, *[1] * (x.ndim - 2), index.shape[-1])
    valid = (flat >= 0) & (flat < len(x))
    taken = np.where(valid, np.take_along_axis(x, np.where(valid, flat, 0).astype(np.intp), 0), np.nan)
    return taken.reshape(index.shape[:-1] + taken.shape[1:])


def _positions(index: Traced) -> Traced:
    return lax.convert_element_type(index, np.int32)


def _traced_take(may_miss: str | None, x: Traced, index: Traced) -> Traced:
    if may_miss:
        valid = (index >= 0) & (index < len(x))
        taken = _traced_take(None, x, choose(valid, index, 0.0))
        return choose(lax.broadcast_in_dim(valid, taken.shape, range(index.ndim)), taken, math.nan)
    offsets = tuple(range(index.ndim, index.ndim + x.ndim - 1))
    numbers = lax.GatherDimensionNumbers(offsets, collapsed_slice_dims=(0,), start_index_map=(0,))
    starts = lax.reshape(_positions(index), (*index.shape, 1))
    return lax.gather(x, starts, numbers, (1, *x.shape[1:]), mode="promise_in_bounds")


def _take_gradient(g: Node, node: Node, x: Node, index: Node) -> Node:
    if node.attr:
        valid = (index >= 0) * (index < x.shape[0])
        g = where(arrays.reshape(valid, index.shape + (1,) * (x.ndim - 1)), g, 0)
        index = minimum(maximum(index, 0), x.shape[0] - 1)
    return arrays.scatter(g, index, x.shape[0])


define(
    Op(
        "take",
        numpy=_take,
        jax=_traced_take,
        gradient=[_take_gradient],
        rebuild=lambda _, x, index: arrays.take(x, index),
        rows=lambda node: [1] if node.inputs[1].shape else [],
        limits=as_first_input,
        linear=IN_FIRST,
        copies=True,
    )
)


def _scatter(size: int, x: Array, index: Array) -> Array:
    tail = (*x.shape[index.ndim - 1 : -1], max(x.shape[-1], index.shape[-1]))
    width = math.prod(tail)
    # Rows that name no element are summed in one more place, which is dropped.
    rows = np.where((index >= 0) & (index < size), index, size).astype(np.intp)
    cells = rows.reshape(*index.shape[:-1], *[1] * (len(tail) - 1), -1) * width + np.arange(width).reshape(tail)
    sums = np.bincount(cells.ravel(), np.broadcast_to(x, cells.shape).ravel(), (size + 1) * width)
    return sums[: size * width].reshape(size, *tail)


def _traced_scatter(size: int, x: Traced, index: Traced) -> Traced:
    numbers = lax.ScatterDimensionNumbers(tuple(range(index.ndim, x.ndim)), (0,), (0,))
    starts = lax.reshape(_positions(index), (*index.shape, 1))
    zeros = lax.full((size, *x.shape[index.ndim :]), 0.0)
    return lax.scatter_add(zeros, starts, x, numbers, mode="promise_in_bounds")


def _scatter_by_loop(size: int, x: Traced, index: Traced) -> Traced:
    """XLA cannot put its own scatter inside a fused kernel, where this loop costs a few cycles a row."""
    tail = x.shape[index.ndim :]
    rows, positions = lax.reshape(x, (index.size, *tail)), lax.reshape(_positions(index), (index.size,))

    def add_row(state: tuple[Traced, Traced]) -> tuple[Traced, Traced]:
        row, sums = state
        at = lax.dynamic_index_in_dim(positions, row, keepdims=False, allow_negative_indices=False)
        old = lax.dynamic_slice_in_dim(sums, at, 1, allow_negative_indices=False)
        new = lax.add(old, lax.dynamic_slice_in_dim(rows, row, 1, allow_negative_indices=False))
        return lax.add(row, np.int32(1)), lax.dynamic_update_slice_in_dim(
            sums, new, at, 0, allow_negative_indices=False
        )

    start = (np.int32(0), lax.full((size, *tail), 0.0))
    return lax.while_loop(lambda state: lax.lt(state[0], np.int32(index.size)), add_row, start)[1]


define(
    Op(
        "scatter",
        numpy=_scatter,
        jax=_traced_scatter,
        fused_jax=_scatter_by_loop,
        gradient=[lambda g, _, x, index: build("take", (g, index), None, x.shape)],
        linear=IN_FIRST,
    )
)
