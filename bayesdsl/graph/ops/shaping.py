"""Primitives that move an array's elements, or reduce them along an axis."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.backends.jax_ops import choose, spread
from bayesdsl.graph.gradient import reduce_to
from bayesdsl.graph.lazy import lax
from bayesdsl.graph.node import Node
from bayesdsl.graph.op import IN_ALL, IN_FIRST, Array, Limits, Op, Traced, aligned_rows, as_first_input, define

# With this many elements in each slice, a running sum is quicker slice by slice.
_LONG_SLICE = 500


def _rows_unless_first_axis(node: Node) -> Sequence[int]:
    """For a node whose `attr` is, or begins with, the lowest axis that it works along."""
    axis = node.attr[0] if isinstance(node.attr, tuple) else node.attr
    return range(len(node.inputs)) if axis > 0 else ()


def _sum_gradient(g: Node, node: Node, x: Node) -> Node:
    kept = tuple(1 if axis in node.attr else size for axis, size in enumerate(x.shape))
    return arrays.reshape(arrays.broadcast(g, node.shape), kept) if g.shape else g


define(
    Op(
        "sum",
        numpy=lambda axes, x: np.add.reduce(x, axes),
        jax=lambda axes, x: lax.reduce_sum(x, axes),
        gradient=[_sum_gradient],
        implicit_repeats=True,
        rows=_rows_unless_first_axis,
        mixes=lambda node: [node.attr],
        linear=IN_FIRST,
    )
)
define(
    Op(
        "peak",
        numpy=lambda axis, x: x.max(axis, keepdims=True),
        jax=lambda axis, x: lax.stop_gradient(lax.expand_dims(lax.reduce_max(x, (axis,)), (axis,))),
        rows=_rows_unless_first_axis,
        mixes=lambda node: [[node.attr]],
    )
)
define(
    Op(
        "broadcast",
        numpy=lambda shape, x: np.broadcast_to(x, (*shape, x.shape[-1])),
        jax=lambda shape, x: spread(x, shape),
        gradient=[lambda g, node, x: reduce_to(g, node.shape, x.shape)],
        implicit_repeats=True,
        rows=aligned_rows,
        attr_is_shape=True,
        limits=as_first_input,
        linear=IN_FIRST,
        copies=True,
    )
)
define(
    Op(
        "reshape",
        numpy=lambda shape, x: x.reshape(*shape, x.shape[-1]),
        jax=lambda shape, x: lax.reshape(x, shape),
        gradient=[lambda g, _, x: arrays.reshape(g, x.shape)],
        rows=lambda node: [0] if node.inputs[0].shape[:1] == node.shape[:1] else [],
        attr_is_shape=True,
        limits=as_first_input,
        linear=IN_FIRST,
        copies=True,
        rebuild=lambda node, x: arrays.reshape(x, node.shape),
    )
)
define(
    Op(
        "transpose",
        numpy=lambda order, x: x.transpose(*order, len(order)),
        jax=lambda order, x: lax.transpose(x, order),
        gradient=[lambda g, node, _: arrays.permute(g, [node.attr.index(axis) for axis in range(node.ndim)])],
        rows=lambda node: () if node.attr[0] else [0],
        limits=as_first_input,
        linear=IN_FIRST,
        copies=True,
    )
)
define(
    Op(
        "slice",
        numpy=lambda attr, x: x[(slice(None),) * attr[0] + (slice(attr[1], attr[2]),)],
        jax=lambda attr, x: lax.slice_in_dim(x, attr[1], attr[2], axis=attr[0]),
        # This is the slice's part of its source's gradient. `gradient` lays the parts end to end.
        gradient=[lambda g, *_: g],
        rows=_rows_unless_first_axis,
        limits=as_first_input,
        linear=IN_FIRST,
        copies=True,
        rebuild=lambda node, x: arrays.part(x, node.attr[1], node.attr[2], node.attr[0]),
    )
)


def _concat(axis: int, *parts: Array) -> Array:
    draws = max([part.shape[-1] for part in parts])
    return np.concatenate([part if part.shape[-1] == draws else part.repeat(draws, -1) for part in parts], axis)


def _concat_gradient(g: Node, node: Node, positions: list[int]) -> Iterator[Node]:
    edges = list(itertools.accumulate((piece.shape[node.attr] for piece in node.inputs), initial=0))
    return (arrays.part(g, edges[position], edges[position + 1], node.attr) for position in positions)


def _concat_limits(node: Node, limits_of: Callable[[Node], Limits]) -> Limits:
    lows, highs = zip(*map(limits_of, node.inputs), strict=True)
    return min(lows), max(highs)


define(
    Op(
        "concat",
        numpy=_concat,
        jax=lambda axis, *pieces: lax.concatenate(pieces, axis),
        gradient=_concat_gradient,
        rows=_rows_unless_first_axis,
        limits=_concat_limits,
        linear=IN_ALL,
        copies=True,
        rebuild=lambda node, *pieces: arrays.concat(pieces, node.attr),
    )
)


def _cumsum(attr: tuple[int, bool], x: Array) -> Array:
    axis, backwards = attr
    if backwards:
        return np.flip(_cumsum((axis, False), np.flip(x, axis)), axis)
    if x.size < _LONG_SLICE * x.shape[axis]:
        return x.cumsum(axis)
    # NumPy's own would run down each column in turn, far apart in memory.
    sums = np.moveaxis(result := x.copy(), axis, 0)
    for earlier, later in itertools.pairwise(sums):
        later += earlier
    return result


def _traced_cumsum(attr: tuple[int, bool], x: Traced) -> Traced:
    axis, backwards = attr
    if x.ndim == 1 and x.size <= 32:
        # Chosen, not multiplied by 0, so that a NaN spoils only the sums that it is in.
        included = np.tri(x.size, dtype=bool)
        return lax.reduce_sum(choose(included.T if backwards else included, x, 0.0), (1,))
    return lax.cumsum(x, axis, reverse=backwards)


define(
    Op(
        "cumsum",
        numpy=_cumsum,
        jax=_traced_cumsum,
        gradient=[lambda g, node, _: arrays.cumsum(g, node.attr[0], not node.attr[1])],
        rows=_rows_unless_first_axis,
        mixes=lambda node: [node.attr[:1]],
        linear=IN_FIRST,
    )
)
