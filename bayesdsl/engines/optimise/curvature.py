"""Minus the Hessian, factorised by its sparsity: a small block for each group, and coordinates that all groups share.

A dense matrix has only shared coordinates, and a diagonal one only blocks. Vectors here are columns.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.threads import load_lapack

# An eigenvalue this small, in a matrix with a unit diagonal, is only rounding.
SINGULAR = 1e-13


@dataclass(frozen=True, eq=False)
class Pattern:
    # Column g has the coordinates of group g, which interact with those of no other group.
    blocks: Array
    shared: Array
    # Given if no blocks were found, so that only the diagonal is estimated, from one product for each colour.
    colours: Array | None = None

    @classmethod
    def around(cls, blocks: Array, size: int) -> Pattern:
        is_shared = np.ones(size, bool)
        is_shared[blocks] = False
        return cls(blocks, np.flatnonzero(is_shared))

    @classmethod
    def dense(cls, size: int) -> Pattern:
        return cls(np.zeros((0, 0), int), np.arange(size))

    @classmethod
    def diagonal(cls, colours: Array) -> Pattern:
        return cls(np.arange(len(colours))[None], np.zeros(0, int), colours)

    @property
    def size(self) -> int:
        return self.blocks.size + len(self.shared)

    @property
    def is_diagonal(self) -> bool:
        return self.colours is not None

    @property
    def products(self) -> int:
        """How many products with the Hessian give all of it."""
        return len(self.blocks) + len(self.shared) if self.colours is None else int(self.colours.max()) + 1

    def probes(self, size: int) -> Array:
        """The directions of those products, in rows."""
        width, probes = len(self.blocks), np.zeros((self.products, size))
        probes[np.arange(width)[:, None], self.blocks] = 1
        probes[width + np.arange(len(self.shared)), self.shared] = 1
        return probes


def find_pattern(density: Density, point: Array, candidates: Iterable[Array], colours: Array) -> Pattern:
    """The first candidate for the blocks whose groups are in fact uncoupled at the point."""
    size, rng = density.size, np.random.default_rng(0)
    tolerance = 0.3 if density.work * size > tuning.DEAR_HESSIAN and density.calls_lapack else 1e-7

    def is_affordable(pattern: Pattern) -> bool:
        count = pattern.products
        return (
            count <= tuning.MOST_SHARED
            and count * size <= tuning.MOST_ELEMENTS_AT_ONCE
            and count * density.work <= tuning.MOST_HESSIAN_WORK
        )

    for blocks in candidates:
        if not is_affordable(pattern := Pattern.around(blocks, size)):
            continue
        probes, trial = Pattern(blocks, pattern.shared[:0]).probes(size), np.zeros(size)
        trial[blocks] = rng.standard_normal(blocks.shape)
        products = density.curvatures(point[None], np.vstack([probes, trial]))[2][0][:, blocks]
        with np.errstate(all="ignore"):
            predicted = (products[:-1] * trial[blocks][:, None]).sum(0)
            if np.abs(predicted - products[-1]).sum() <= tolerance * np.abs(predicted).sum() < np.inf:
                return pattern
    return Pattern.dense(size) if is_affordable(Pattern.dense(size)) else Pattern.diagonal(colours)


def equilibrated(curvature: Array) -> tuple[Array, Array, Array]:
    """Scales that give a unit diagonal, and the eigenvalues and eigenvectors after scaling.

    Scaling first is what makes the units of the predictors irrelevant.
    """
    diagonal = np.abs(curvature.diagonal(0, -2, -1))
    scales = np.where(diagonal > 1e-280, diagonal, 1.0) ** -0.5
    scaled = curvature * scales[..., None] * scales[..., None, :]
    values, vectors = np.linalg.eigh(np.maximum(np.minimum(scaled, 1e100), -1e100))
    return scales, values, vectors


def _inverse_root(matrix: Array) -> tuple[Array, bool]:
    """A with A t(A) the inverse, taking upward curvature as downward, and whether there was none. Stacks will do."""
    if matrix.shape[-1] < 2:
        return np.where(np.abs(matrix) > 1e-280, np.abs(matrix), 1) ** -0.5, bool(np.all(matrix > 0))
    if matrix.ndim == 2 and len(matrix) > tuning.FACTORISED_FROM:
        with contextlib.suppress(np.linalg.LinAlgError):
            lower = np.linalg.cholesky(matrix)
            is_definite = bool(np.all(np.diag(lower) ** 2 > len(matrix) * SINGULAR * np.diag(matrix)))
            return np.asarray(load_lapack().lapack.dtrtri(lower, lower=True)[0].T), is_definite
    scales, values, vectors = equilibrated(matrix)
    roots = np.sqrt(np.maximum(np.abs(values), 1e-15))
    return scales[..., None] * vectors / roots[..., None, :], bool(values.min() > SINGULAR)


def _by_block(matrices: Array, vectors: Array) -> Array:
    """Each group's matrix times its part of the columns."""
    if len(matrices) == 1:
        return np.asarray(matrices[0, ..., None] * vectors)
    return np.asarray(np.einsum("ijg,jgc->igc", matrices, vectors))


@dataclass(frozen=True, eq=False)
class Curvature:
    """A factor A of the inverse. It takes whitened w, with the blocks first, to

    x[shared] = factor w[shared]  and  x[blocks] = roots (w[blocks] - coupling x[shared]).
    """

    pattern: Pattern
    roots: Array
    # Dense or sparse.
    coupling: Any
    factor: Array
    diagonal: Array
    is_definite: bool

    @classmethod
    def of_matrix(cls, matrix: Array) -> Curvature:
        factor, is_definite = _inverse_root(matrix)
        return cls(Pattern.dense(len(matrix)), np.zeros((0, 0, 0)), factor[:0], factor, np.diag(matrix), is_definite)

    @classmethod
    def of_diagonal(cls, diagonal: Array) -> Curvature:
        return cls.of_columns(Pattern.diagonal(np.zeros(len(diagonal), int)), diagonal[None])

    @classmethod
    def of_columns(cls, pattern: Pattern, columns: Array) -> Curvature:
        """From its product with each of the pattern's probes, in rows."""
        blocks, shared, width = pattern.blocks, pattern.shared, len(pattern.blocks)
        own, corner = columns[:width, blocks].T, columns[width:, shared]
        diagonal = np.empty(pattern.size)
        diagonal[blocks], diagonal[shared] = np.diagonal(own, 0, 1, 2).T, np.diag(corner)
        roots, blocks_definite = _inverse_root(own)
        roots = np.ascontiguousarray(roots.transpose(1, 2, 0))
        coupling: Any = _by_block(roots.swapaxes(0, 1), columns[width:].T[blocks]).reshape(blocks.size, len(shared))
        factor, definite = _inverse_root((corner + corner.T) / 2 - coupling.T @ coupling)
        if coupling.size > tuning.SPARSE_FROM and np.count_nonzero(coupling) < tuning.SPARSE_SHARE * coupling.size:
            from scipy import sparse

            coupling = sparse.csr_array(coupling)
        return cls(pattern, roots, coupling, factor, diagonal, blocks_definite and definite)

    @property
    def entries(self) -> int:
        return int(self.roots.size + self.coupling.size + self.factor.size)

    def colour(self, whitened: Array) -> Array:
        """A w. For standard normal w, this is a draw from the Gaussian with this curvature."""
        blocks = self.pattern.blocks
        shared = self.factor @ whitened[blocks.size :]
        if not blocks.size:
            return np.asarray(shared)
        result = np.empty_like(whitened)
        result[self.pattern.shared] = shared
        own = whitened[: blocks.size] - self.coupling @ shared
        result[blocks] = _by_block(self.roots, own.reshape(*blocks.shape, -1))
        return result

    def whiten_gradient(self, slopes: Array) -> Array:
        """t(A) g."""
        blocks = self.pattern.blocks
        if not blocks.size:
            return np.asarray(self.factor.T @ slopes)
        own = _by_block(self.roots.swapaxes(0, 1), slopes.take(blocks, 0)).reshape(blocks.size, -1)
        return np.concatenate([own, self.factor.T @ (slopes[self.pattern.shared] - self.coupling.T @ own)])

    def loadings(self, coordinates: Array) -> Array:
        """Those rows of A, as columns: how each of the coordinates depends on the whitened ones."""
        return self.whiten_gradient(1.0 * (np.arange(self.pattern.size)[:, None] == coordinates))

    def whiten(self, offsets: Array) -> Array:
        """The inverse of `colour`."""
        blocks, shared = self.pattern.blocks, offsets[self.pattern.shared]
        own = _by_block(np.linalg.inv(self.roots.T).T, offsets[blocks]).reshape(blocks.size, offsets.shape[1])
        return np.concatenate([own + self.coupling @ shared, np.linalg.solve(self.factor, shared)])

    def solve(self, slope: Array) -> Array:
        """Newton's step for a slope."""
        if self.pattern.is_diagonal:
            return np.asarray(slope * np.square(self.roots[0, 0]))
        return self.colour(self.whiten_gradient(slope[:, None]))[:, 0]

    def logdet(self) -> float:
        return -2 * float(np.linalg.slogdet(self.roots.T)[1].sum() + np.linalg.slogdet(self.factor)[1])

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.colour(rng.standard_normal((self.pattern.size, count)))

    def typical_offsets(self) -> Array:
        """A fixed set of draws of its Gaussian, in rows: enough to give each sd to about a tenth."""
        return self.draw(np.random.default_rng(0), 40).T

    def as_dense(self) -> Curvature:
        """With the same whitened coordinates."""
        size = self.pattern.size
        factor = self.colour(np.eye(size))
        return Curvature(Pattern.dense(size), np.zeros((0, 0, 0)), factor[:0], factor, self.diagonal, self.is_definite)

    def stretched(self, scales: Array, mixing: Array) -> Curvature:
        """A times a matrix that scales each coordinate of the blocks, and mixes the shared ones."""
        coupling = self.coupling * (1 / scales[:, None])
        return replace(
            self,
            roots=self.roots * scales.reshape(self.pattern.blocks.shape),
            coupling=coupling if isinstance(coupling, np.ndarray) else coupling.tocsr(),
            factor=self.factor @ mixing if mixing.ndim == 2 else self.factor * mixing,
        )

    def astype(self, dtype: type) -> Curvature:
        parts = {name: getattr(self, name).astype(dtype) for name in ("roots", "coupling", "factor")}
        return replace(self, **parts)


def diagonal_curvature(density: Density, points: Array, colours: Array) -> Array:
    """Minus the Hessian's diagonal, from one product for each colour. Coordinates of a colour should not interact."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], density.size)
    probes = (colours == np.unique(colours)[:, None]) * signs
    estimate = np.abs((density.curvatures(points, probes)[2] * probes).sum(1))
    return np.where(np.isfinite(estimate) & (estimate > 1e-280), estimate, 1.0)


def measure_curvatures(density: Density, points: Array, pattern: Pattern, bounded: Array) -> list[Curvature | None]:
    """The curvature at each of the points, in rows; None where the Hessian is not finite."""
    if pattern.colours is not None:
        return list(map(Curvature.of_diagonal, diagonal_curvature(density, points, pattern.colours)))
    probes = pattern.probes(density.size)
    return [_factorised(pattern, probes, -columns, bounded) for columns in density.curvatures(points, probes)[2]]


def _factorised(pattern: Pattern, probes: Array, columns: Array, bounded: Array) -> Curvature | None:
    if not np.abs(columns).max() < 1e150:
        return None
    if (curvature := Curvature.of_columns(pattern, columns)).is_definite:
        return curvature
    # Far from the mode it is mostly the coupling of scales to locations that bends the surface the wrong way.
    is_scale = np.append(np.zeros(len(pattern.blocks), bool), bounded[pattern.shared])
    columns[np.ix_(is_scale, ~bounded)] = 0
    columns[np.ix_(~is_scale, pattern.shared[bounded[pattern.shared]])] = 0
    columns[is_scale] *= probes[is_scale]
    return replace(Curvature.of_columns(pattern, columns), is_definite=False)
