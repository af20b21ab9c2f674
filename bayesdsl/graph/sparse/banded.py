"""Symmetric sparse matrices with one pattern, reordered into a band: their determinants, inverses and draws."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from bayesdsl.graph.lazy import jax, lapack
from bayesdsl.graph.node import Node, build
from bayesdsl.graph.op import Array, GradientRule, Op, Traced, define

_SMALLEST_BLOCK = 32


class BandPattern:
    """The entries on and below the diagonal that may be other than 0. It compares by identity."""

    def __init__(self, matrix: Any) -> None:
        from scipy import sparse
        from scipy.sparse import csgraph

        self.size = matrix.shape[0]
        self.rows, self.columns = sparse.tril(matrix + sparse.eye_array(self.size)).nonzero()
        orders = [np.arange(self.size), csgraph.reverse_cuthill_mckee(sparse.csr_array(matrix), symmetric_mode=True)]
        # Where each row stands in the band.
        self._ranks = min(map(np.argsort, orders), key=lambda at: np.abs(at[self.rows] - at[self.columns]).max())
        ends = self._ranks[self.rows], self._ranks[self.columns]
        self._across, self._below = np.minimum(*ends), np.abs(ends[0] - ends[1])
        self.width = int(self._below.max()) + 1
        # The band is cut into square blocks, each of which meets only the next.
        self._starts = range(0, self.size, max(self.width, _SMALLEST_BLOCK))

    @functools.cached_property
    def _cells(self) -> tuple[Array, Array]:
        """The row and the column of each of the band's entries, in a block with the next one below it."""
        below, across = np.indices((self.width, self._starts.step))
        return below + across, across

    def band(self, values: Array) -> Array:
        """LAPACK's lower form."""
        band = np.zeros((self.width, self.size), order="F")
        band[self._below, self._across] = values
        return band

    def factor(self, values: Array) -> Array:
        """The Cholesky factor in the same form, which is NaN if there is none."""
        factor, failure = lapack.dpbtrf(self.band(values), lower=1, overwrite_ab=1)
        return np.asarray(factor * np.nan if failure else factor)

    def log_determinant(self, values: Array) -> Array:
        return np.asarray(2 * np.log(self.factor(values)[0]).sum())

    def coloured(self, values: Array, noise: Array) -> Array:
        """Draws with this precision, from rows of standard normals."""
        return np.asarray(lapack.dtbtrs(self.factor(values), noise.T, uplo="L", trans="T")[0][self._ranks].T)

    def slopes(self, values: Array) -> Array:
        """The slopes of the log determinant. They are entries of the inverse, by Takahashi's recursion on blocks."""
        factor = self.factor(values)
        inverse, later = np.empty(factor.shape), np.zeros((0, 0))
        for start in reversed(self._starts):
            variance, gain = self._conditional(factor, start)
            shared = -later @ gain
            later = variance - gain.T @ shared
            self._put_blocks(inverse, start, later, shared)
        return self._counted_entries(inverse)

    def curvatures(self, values: Array, direction: Array) -> Array:
        """The rates at which the slopes change along a direction. Each d_x is the rate of x."""
        if not direction.any():
            return np.zeros(len(values))
        factor, d_matrix = self.factor(values), self.band(direction)
        # Those of each block's precision, once the earlier blocks are integrated out.
        d_precisions, d_passed_on = [], np.zeros(())
        for start in self._starts:
            gain, (d_lower, d_across) = self._conditional(factor, start)[1], self._blocks(d_matrix, start)
            d_precisions.append(d_lower + np.tril(d_lower, -1).T + d_passed_on)
            d_passed_on = (gain @ d_precisions[-1] - d_across) @ gain.T - gain @ d_across.T
        d_inverse, later, d_later = np.empty(factor.shape), np.zeros((0, 0)), np.zeros((0, 0))
        for start in reversed(self._starts):
            (variance, gain), d_precision = self._conditional(factor, start), d_precisions.pop()
            d_gain = (self._blocks(d_matrix, start)[1] - gain @ d_precision) @ variance
            shared, d_shared = -later @ gain, -d_later @ gain - later @ d_gain
            later = variance - gain.T @ shared
            d_later = -variance @ d_precision @ variance - d_gain.T @ shared - gain.T @ d_shared
            self._put_blocks(d_inverse, start, d_later, d_shared)
        return self._counted_entries(d_inverse)

    def _blocks(self, band: Array, start: int) -> tuple[Array, Array]:
        """The lower triangle of the block that starts at this place on the diagonal, and the block below it."""
        step = self._starts.step
        count, stripe = min(step, self.size - start), np.zeros((2 * step, step))
        stripe[self._cells[0][:, :count], self._cells[1][:, :count]] = band[:, start : start + count]
        return stripe[:count, :count], stripe[count : self.size - start, :count]

    def _put_blocks(self, band: Array, start: int, on_diagonal: Array, below: Array) -> None:
        count = len(on_diagonal)
        stripe = np.vstack([on_diagonal, below, np.zeros((self._starts.step - len(below), count))])
        band[:, start : start + count] = stripe[self._cells[0][:, :count], self._cells[1][:, :count]]

    def _conditional(self, factor: Array, start: int) -> tuple[Array, Array]:
        """Given the next block x, a block has this covariance, and the mean -gain' x."""
        lower, below = self._blocks(factor, start)
        undone = lapack.dtrtri(lower, lower=1)[0]
        return undone.T @ undone, below @ undone

    def _counted_entries(self, band: Array) -> Array:
        """An entry below the diagonal stands for two."""
        return np.asarray(band[self._below, self._across] * np.where(self._below, 2, 1))


def log_determinant(pattern: BandPattern, values: Node) -> Node:
    """The log determinant of the matrix with these entries; NaN if it is not positive definite."""
    return build("log_determinant", (values,), pattern, ())


def _define(method: str, *rules: GradientRule, is_number: bool = False) -> None:
    def numpy(pattern: BandPattern, *inputs: Array) -> Array:
        columns = zip(*(x.T for x in np.broadcast_arrays(*inputs)), strict=True)
        return np.stack([getattr(pattern, method)(*column) for column in columns], -1).astype(inputs[0].dtype)

    def traced(pattern: BandPattern, *inputs: Traced) -> Traced:
        # The callback may run on a thread where 64-bit floats are off, so the numbers travel as pairs of integers.
        def on_host(*bits: Any) -> Array:
            with np.errstate(all="ignore"):
                result = getattr(pattern, method)(*(np.ascontiguousarray(x).view(float)[:, 0] for x in bits))
            return np.ascontiguousarray(result[..., None]).view(np.uint32)

        shape = jax.ShapeDtypeStruct((2,) if is_number else (len(pattern.rows), 2), np.uint32)
        given = (jax.lax.bitcast_convert_type(x, np.uint32) for x in inputs)
        bits = jax.pure_callback(on_host, shape, *given, vmap_method="sequential")
        return jax.lax.bitcast_convert_type(bits, np.float64)

    def work(pattern: BandPattern, *_: Any) -> int:
        return pattern.size * (100 + pattern.width**2) // 4

    define(Op(method, numpy, traced, rules, work=work, calls_out=lambda attr, shape: True))


_define(
    "log_determinant", lambda g, node, values: g * build("slopes", (values,), node.attr, values.shape), is_number=True
)
_define("slopes", lambda g, node, values: build("curvatures", (values, g), node.attr, values.shape))
_define("curvatures")
