"""Factors R of the inverse of a matrix, so that R t(R) is that inverse: dense, in blocks, or sparse.

Vectors are columns. Each factor takes upward curvature as downward, and says whether there was any.
"""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.graph.op import Array
from bayesdsl.threads import load_lapack

# An eigenvalue this small, in a matrix with a unit diagonal, is only rounding.
SINGULAR = 1e-13


def eigen(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of a symmetric matrix, or of a stack of them."""
    try:
        return np.linalg.eigh(matrix)
    except np.linalg.LinAlgError:
        # Divide and conquer can fail where many eigenvalues are nearly equal, as at a prior that the data hardly moves.
        from scipy.linalg import eigh

        decomposed: tuple[Array, Array] = np.vectorize(lambda x: eigh(x, driver="ev"), signature="(n,n)->(n),(n,n)")(
            matrix
        )
        return decomposed


def equilibrated(curvature: Array) -> tuple[Array, Array, Array]:
    """Scales that give a unit diagonal, and the eigenvalues and eigenvectors after scaling.

    Scaling first is what makes the units of the predictors irrelevant.
    """
    diagonal = np.abs(curvature.diagonal(0, -2, -1))
    scales = np.where(diagonal > 1e-280, diagonal, 1.0) ** -0.5
    scaled = curvature * scales[..., None] * scales[..., None, :]
    values, vectors = eigen(np.fmax(np.fmin(scaled, 1e100), -1e100))
    return scales, values, vectors


def inverse_root(matrix: Array, factorised_from: int = tuning.FACTORISED_FROM) -> tuple[Array, bool]:
    """The factor of a dense matrix or of a stack of them, and whether all were positive definite."""
    if matrix.shape[-1] < 2:
        return np.where(np.abs(matrix) > 1e-280, np.abs(matrix), 1) ** -0.5, bool(np.all(matrix > 0))
    if matrix.ndim == 2 and len(matrix) > factorised_from:
        with contextlib.suppress(np.linalg.LinAlgError):
            lower = np.linalg.cholesky(matrix)
            is_definite = bool(np.all(np.diag(lower) ** 2 > len(matrix) * SINGULAR * np.diag(matrix)))
            return np.asarray(load_lapack().lapack.dtrtri(lower, lower=True)[0].T), is_definite
    scales, values, vectors = equilibrated(matrix)
    roots = np.sqrt(np.maximum(np.abs(values), 1e-15))
    return scales[..., None] * vectors / roots[..., None, :], bool(values.min() > SINGULAR)


def _by_block(matrices: Array, columns: Array) -> Array:
    """Each group's matrix times its part of the columns."""
    if len(matrices) == 1:
        return np.asarray(matrices[0, 0, :, None] * columns)
    parts = columns.reshape(*matrices.shape[1:], columns.shape[1])
    return np.asarray(np.einsum("ijg,jgc->igc", matrices, parts).reshape(columns.shape))


@dataclass(frozen=True, eq=False)
class BlockFactor:
    """A small dense factor for each group. The coordinates are the first of every group, then the second, and so on."""

    # The groups are on the last axis.
    roots: Array
    is_definite: bool

    @classmethod
    def of(cls, blocks: Array) -> BlockFactor:
        """For matrices with the groups on the first axis."""
        roots, is_definite = inverse_root(blocks)
        return cls(np.ascontiguousarray(roots.transpose(1, 2, 0)), is_definite)

    @property
    def entries(self) -> int:
        return self.roots.size

    def colour(self, whitened: Array) -> Array:
        """R w."""
        return _by_block(self.roots, whitened)

    def whiten_gradient(self, slopes: Array) -> Array:
        """t(R) g."""
        return _by_block(self.roots.swapaxes(0, 1), slopes)

    def whiten(self, offsets: Array) -> Array:
        """The inverse of `colour`."""
        return _by_block(np.linalg.inv(self.roots.T).T, offsets)

    def log_determinant(self) -> float:
        """The log of R's determinant."""
        return float(np.linalg.slogdet(self.roots.T)[1].sum())

    def stretched(self, scales: Array) -> BlockFactor:
        """R times a diagonal matrix."""
        return replace(self, roots=self.roots * scales.reshape(self.roots.shape[1:]))

    def astype(self, dtype: type) -> BlockFactor:
        return replace(self, roots=self.roots.astype(dtype))


@dataclass(frozen=True, eq=False)
class Round:
    """Coordinates that do not interact once all earlier ones are eliminated, and so are eliminated together."""

    span: slice
    # Their sds given the later coordinates, as a column.
    roots: Array
    # Their rows of the unit triangular factor: over the later coordinates, and of its transpose over the earlier ones.
    later: Any
    earlier: Any

    def astype(self, dtype: type) -> Round:
        return Round(self.span, *(part.astype(dtype) for part in (self.roots, self.later, self.earlier)))


def _uncorrected(size: int) -> tuple[Array, Array, Array]:
    return np.zeros((size, 0)), np.zeros((0, 1)), np.ones((size, 1))


@dataclass(frozen=True, eq=False)
class SparseFactor:
    """The inverse of a sparse Cholesky factor, times (I + axes diag(stretches - 1) t(axes)) diag(scales).

    A solve takes one sparse product for each round, for all the columns at once. The last coordinates are dense. The
    axes are orthonormal, and correct for a few directions in which the sparse matrix is not the true one.
    """

    rounds: list[Round]
    # The factor of the last coordinates, and their rows of the transposed triangular factor.
    last: Array
    last_earlier: Any
    axes: Array
    stretches: Array
    scales: Array
    is_definite: bool

    @classmethod
    def of(cls, matrix: Any, counts: list[int]) -> SparseFactor | None:
        """For a sparse matrix in the order of elimination, with so many coordinates in each round. None if singular."""
        from scipy.sparse.linalg import splu

        size, ends = matrix.shape[0], list(itertools.accumulate(counts, initial=0))
        try:
            # Without pivoting, the lower factor of a symmetric matrix is that of Cholesky, with a unit diagonal.
            lu = splu(
                matrix.T, "NATURAL", diag_pivot_thresh=0, relax=1, options={"SymmetricMode": True, "Equil": False}
            )
        except RuntimeError:
            return None
        if np.any(lu.perm_r != np.arange(size)) or np.any(lu.perm_c != np.arange(size)):
            return None
        pivots, lower, first = lu.U.diagonal(), lu.L, ends[-1]
        roots, upper, lower = np.abs(pivots)[:, None] ** -0.5, lower.T, lower.tocsr()
        rounds = [
            Round(slice(start, stop), roots[start:stop], upper[start:stop, stop:], lower[start:stop, :start])
            for start, stop in itertools.pairwise(ends)
        ]
        last = upper[first:, first:].toarray()
        last = load_lapack().lapack.dtrtri(last, unitdiag=True)[0] * roots[first:].T if len(last) else last
        is_definite = bool(np.all(pivots > SINGULAR * np.abs(matrix.diagonal())))
        return cls(rounds, last, lower[first:, :first], *_uncorrected(size), is_definite)

    @classmethod
    def of_dense(cls, matrix: Array) -> SparseFactor:
        # Unlike eigenvectors, a Cholesky factor changes smoothly with the matrix.
        last, is_definite = inverse_root(matrix, factorised_from=0)
        return cls([], last, None, *_uncorrected(len(matrix)), is_definite)

    @property
    def entries(self) -> int:
        return int(sum(step.later.nnz + len(step.roots) for step in self.rounds) + self.last.size + 2 * self.axes.size)

    @property
    def work(self) -> float:
        """The work of factorising the matrix."""
        return tuning.FACTORISING_WORK * (self.entries - self.last.size) + len(self.last) ** 3 / 8

    @property
    def first_dense(self) -> int:
        return len(self.scales) - len(self.last)

    @property
    def diagonal(self) -> Array:
        """Each coordinate's sd given the later ones, before any correction. It is 1 where `last` is not triangular."""
        last = np.ones(len(self.last)) if np.tril(self.last, -1).any() else np.diag(self.last)
        return np.concatenate([*(step.roots[:, 0] for step in self.rounds), last])

    def _stretch(self, columns: Array, power: int) -> None:
        if self.axes.size:
            columns += self.axes @ ((self.stretches**power - 1) * (self.axes.T @ columns))

    def colour(self, whitened: Array) -> Array:
        """R w."""
        x = self.scales * whitened
        self._stretch(x, 1)
        x[self.first_dense :] = self.last @ x[self.first_dense :]
        for step in reversed(self.rounds):
            part = x[step.span]
            part *= step.roots
            if step.later.nnz:
                part -= step.later @ x[step.span.stop :]
        return x

    def whiten_gradient(self, slopes: Array) -> Array:
        """t(R) g."""
        g, first = np.array(slopes, order="C"), self.first_dense
        for step in self.rounds[1:]:
            g[step.span] -= step.earlier @ g[: step.span.start]
        if len(self.last):
            g[first:] = self.last.T @ (g[first:] - self.last_earlier @ g[:first] if self.rounds else g)
        for step in self.rounds:
            g[step.span] *= step.roots
        self._stretch(g, 1)
        g *= self.scales
        return g

    def whiten(self, offsets: Array) -> Array:
        """The inverse of `colour`."""
        parts = [(offsets[step.span] + step.later @ offsets[step.span.stop :]) / step.roots for step in self.rounds]
        w = np.vstack([*parts, np.linalg.solve(self.last, offsets[self.first_dense :])])
        self._stretch(w, -1)
        return np.asarray(w / self.scales)

    def log_determinant(self) -> float:
        """The log of R's determinant."""
        diagonals = [self.stretches, self.scales, *(step.roots for step in self.rounds)]
        return float(sum(np.log(x).sum() for x in diagonals) + np.linalg.slogdet(self.last)[1])

    def stretched(self, scales: Array) -> SparseFactor:
        """R times a diagonal matrix."""
        return replace(self, scales=self.scales * scales[:, None])

    def astype(self, dtype: type) -> SparseFactor:
        parts = {name: getattr(self, name).astype(dtype) for name in ("last", "axes", "stretches", "scales")}
        last_earlier = self.last_earlier.astype(dtype) if self.rounds else None
        return replace(self, rounds=[step.astype(dtype) for step in self.rounds], last_earlier=last_earlier, **parts)
