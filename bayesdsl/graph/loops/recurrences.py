"""Linear recurrences and banded Cholesky factors, along the last axis.

A general loop runs in Python when NumPy evaluates it. These are one call to LAPACK each, and so are their gradients.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.lazy import blas, lapack, lax
from bayesdsl.graph.node import Node, build
from bayesdsl.graph.op import Array, Op, Traced, define

# The elements in the bands that are built at one time.
_BAND_ELEMENTS = 1 << 20
# With this many series side by side, a loop over the steps is quicker than BLAS.
_WIDE = 400


class Edge(NamedTuple):
    """One state gains a multiple of another's value `back` steps earlier, or later if it runs backwards."""

    state: int
    source: int
    back: int


def shifted(x: Node, back: int) -> Node:
    """The value `back` steps earlier, or later if that is negative; and 0 where there is none."""
    steps, axis = x.shape[-1], x.ndim - 1
    lost = min(abs(back), steps)
    gap = arrays.zeros(x.shape, axis, lost)
    return arrays.concat([gap, arrays.part(x, 0, steps - lost)] if back > 0 else [arrays.part(x, lost, steps), gap])


def recurrence(offsets: Sequence[Node], slopes: Mapping[Edge, Node], backwards: bool = False) -> list[Node]:
    """Each state is its offset plus its edges. Within one step, the states are taken in the direction of the steps."""
    if not slopes:
        return list(offsets)
    shape = np.broadcast_shapes(*(x.shape for x in (*offsets, *slopes.values())))
    inputs = tuple(arrays.broadcast(x, shape) for x in (*offsets, *slopes.values()))
    return arrays.unstack(build("recurrence", inputs, (tuple(slopes), backwards), (len(offsets), *shape)))


def _solve(attr: tuple[tuple[Edge, ...], bool], *operands: Array) -> Array:
    (edges, backwards), draws = attr, max(x.shape[-1] for x in operands)
    count, shape = len(operands) - len(edges), operands[0].shape[:-1]
    way = slice(None, None, -1 if backwards else 1)
    if math.prod(shape[:-1]) * draws >= _WIDE and all(edge.back for edge in edges):
        return _step_by_step(edges, way, operands, (count, *shape, draws))
    rows = [np.moveaxis(np.broadcast_to(x, (*shape, draws)), -1, 0)[..., way] for x in operands]
    values = np.stack(rows[:count][way], -1, dtype=float)
    places = range(count)[way]
    distances = [back * count + places[state] - places[source] for state, source, back in edges]
    width = max(distances)
    chunk = max(1, _BAND_ELEMENTS // (values[0].size * (width + 1)))
    for start in range(0, draws, chunk):
        bands = np.zeros((*values[start : start + chunk].shape, width + 1))
        for (state, _, back), distance, slope in zip(edges, distances, rows[count:], strict=True):
            bands[..., back:, places[state], width - distance] = -slope[start : start + chunk, ..., back:]
        values[start : start + chunk] = _by_blas(bands, values[start : start + chunk])
    return np.ascontiguousarray(values[..., way, way].swapaxes(0, -1), np.result_type(*operands))


def _step_by_step(edges: Sequence[Edge], way: slice, operands: Sequence[Array], shape: tuple[int, ...]) -> Array:
    values = np.empty(shape, np.result_type(*operands))
    for state, offset in zip(values, operands, strict=False):
        state[...] = offset
    states, slopes = values[..., way, :], [x[..., way, :] for x in operands[len(values) :]]
    for step in range(1, shape[-2]):
        for (state, source, back), slope in zip(edges, slopes, strict=True):
            if back <= step:
                states[state, ..., step, :] += slope[..., step, :] * states[source, ..., step - back, :]
    return values


def _by_blas(bands: Array, values: Array) -> Array:
    """All the draws as one system, unless a NaN in one would spread to those after it."""
    width = bands.shape[-1]
    solved = blas.dtbsv(width - 1, bands.reshape(-1, width).T, values.ravel(), trans=1, diag=1).reshape(values.shape)
    if len(values) == 1 or np.isfinite(solved.sum()):
        return np.asarray(solved)
    return np.concatenate(
        [_by_blas(band[None], right_side[None]) for band, right_side in zip(bands, values, strict=True)]
    )


def _steps_first(x: Traced) -> Traced:
    return lax.transpose(x, (1, 0)) if x.ndim == 2 else x


def _stacked(parts: Sequence[Traced]) -> Traced:
    return lax.concatenate([lax.expand_dims(_steps_first(x), (0,)) for x in parts], 0)


def _traced_solve(attr: tuple[tuple[Edge, ...], bool], *operands: Traced) -> Traced:
    (edges, backwards), count = attr, len(operands) - len(attr[0])

    def step(pasts: list[list[Traced]], rows: list[Traced]) -> tuple[list[list[Traced]], list[Traced]]:
        values = list(rows[:count])
        # The latest values come last, so that each step waits on as little of the one before as it can.
        order = sorted(
            zip(edges, rows[count:], strict=True), key=lambda x: (x[0].state * (-1) ** backwards, -x[0].back)
        )
        for (state, source, back), slope in order:
            values[state] = lax.add(values[state], lax.mul(slope, pasts[source][back - 1] if back else values[source]))
        return [[value, *past][: len(past)] for value, past in zip(values, pasts, strict=True)], values

    zero = np.zeros(operands[0].shape[:-1])
    pasts = [[zero] * max([0, *(edge.back for edge in edges if edge.source == state)]) for state in range(count)]
    return _stacked(lax.scan(step, pasts, [_steps_first(x) for x in operands], reverse=backwards)[1])


def _solve_gradient(g: Node, node: Node, positions: list[int]) -> Iterator[Node]:
    (edges, backwards), count = node.attr, node.shape[0]
    sign, states = -1 if backwards else 1, arrays.unstack(node)
    pairs = zip(edges, node.inputs[count:], strict=True)
    turned = {Edge(source, state, back): shifted(slope, -sign * back) for (state, source, back), slope in pairs}
    pulls = recurrence(arrays.unstack(g), turned, not backwards)
    for position in positions:
        edge = edges[position - count] if position >= count else None
        yield pulls[edge.state] * shifted(states[edge.source], sign * edge.back) if edge else pulls[position]


define(
    Op(
        "recurrence",
        numpy=_solve,
        jax=_traced_solve,
        gradient=_solve_gradient,
        mixes=lambda node: [[x.ndim - 1] for x in node.inputs],
        work=lambda _, shape, *inputs: 2 * len(inputs) * math.prod(shape[1:]),
    )
)


def band_factor(diagonals: Sequence[Node]) -> list[Node]:
    """The Cholesky factor of a symmetric matrix. Element i of vector k is that of row i and column i - k, in both."""
    return arrays.unstack(build("band factor", tuple(diagonals), None, (len(diagonals), *diagonals[0].shape)))


def _factor(_: None, *diagonals: Array) -> Array:
    bands = np.stack([x.T for x in np.broadcast_arrays(*diagonals[::-1])], -1, dtype=float)
    for band in bands:
        factor, failed = lapack.dpbtrf(band.T)
        band[...] = np.nan if failed else factor.T
    return np.ascontiguousarray(bands.T[::-1], np.result_type(*diagonals))


def _traced_factor(_: None, *diagonals: Traced) -> Traced:
    width = len(diagonals) - 1

    def step(earlier: list[list[Traced]], row: list[Traced]) -> tuple[list[list[Traced]], list[Traced]]:
        # It works with the factor whose diagonal is 1, and the pivots, which keeps square roots out of the loop.
        scaled, unit = list(row), list(row)
        for k in range(width, -1, -1):
            for m in range(width, k, -1):
                scaled[k] = lax.sub(scaled[k], lax.mul(scaled[m], earlier[k - 1][m - k] if k else unit[m]))
            unit[k] = lax.div(scaled[k], earlier[k - 1][0]) if k else scaled[k]
        return [entries[: width - k] for k, entries in enumerate([unit, *earlier][:width])], unit

    starts = [[np.float64(m == 0) for m in range(width - k)] for k in range(width)]
    pivots, *units = lax.scan(step, starts, list(diagonals))[1]
    roots = lax.sqrt(pivots)
    return _stacked([roots, *(lax.mul(x, lax.pad(roots, 0.0, [(k, -k, 0)])) for k, x in enumerate(units, 1))])


def _factor_gradient(g: Node, node: Node, positions: list[int]) -> Iterator[Node]:
    """The matrix's slopes solve a recurrence, from the last row up. State 0 is the furthest diagonal."""
    c, width = arrays.unstack(node), node.shape[0] - 1
    offsets, slopes = list[Node](), {}
    for m, given in enumerate(arrays.unstack(g)):
        share = 1 / (shifted(c[0] - 1, m) + 1) if m else 0.5 / c[0]
        offsets.insert(0, given * share)
        for k in range(m):
            slopes[Edge(width - m, width - k, 0)] = -share * (shifted(c[m - k], k) if k else 2 * c[m])
        for k in range(1, width - m + 1):
            slopes[Edge(width - m, width - k, k)] = -share * shifted(c[m + k], -k)
    adjoints = recurrence(offsets, slopes, backwards=True)
    return (adjoints[width - position] for position in positions)


define(
    Op(
        "band factor",
        numpy=_factor,
        jax=_traced_factor,
        gradient=_factor_gradient,
        work=lambda _, shape, *inputs: (8 + shape[0] ** 2) * shape[1],
    )
)
