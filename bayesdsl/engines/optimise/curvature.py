"""Minus the Hessian, factorised by its sparsity: the coordinates of the groups, and a border that all groups share.

The groups each have a small block, or are linked to one another. A dense matrix has only shared coordinates, and a
diagonal one only blocks. Vectors here are columns.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.factors import BlockFactor, SparseFactor, inverse_root
from bayesdsl.engines.optimise.links import Links

_NO_BLOCKS = BlockFactor(np.zeros((0, 0, 0)), True)


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which entries of a Hessian may be other than 0: those within a group, and those of the shared coordinates."""

    # Column g has the coordinates of group g, which interact with those of no other group unless there are links.
    blocks: Array
    shared: Array
    # Given if no blocks were found, so that only the diagonal is estimated, from one product for each colour.
    colours: Array | None = None
    # Given if the groups do interact. Each then has one coordinate.
    links: Links | None = None

    @classmethod
    def around(cls, blocks: Array, size: int) -> Pattern:
        is_shared = np.ones(size, bool)
        is_shared[blocks] = False
        return cls(blocks, np.flatnonzero(is_shared))

    @classmethod
    def linked(cls, links: Links, size: int) -> Pattern:
        return replace(cls.around(links.submatrix.coordinates[None], size), links=links)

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
        if self.links:
            return self.links.products + len(self.shared)
        return len(self.blocks) + len(self.shared) if self.colours is None else int(self.colours.max()) + 1

    def probes(self, size: int) -> Array:
        """In rows, the directions that measure the blocks, and then one for each shared coordinate."""
        width = len(self.blocks)
        probes = np.zeros((width + len(self.shared), size))
        probes[np.arange(width)[:, None], self.blocks] = 1
        probes[width + np.arange(len(self.shared)), self.shared] = 1
        return probes


@dataclass(frozen=True, eq=False)
class Curvature:
    """Minus a Hessian, as a factor A of its inverse.

    A takes whitened w, with the blocks first, to

    x[shared] = factor w[shared]  and  x[blocks] = local (w[blocks] - coupling x[shared]).
    """

    pattern: Pattern
    local: BlockFactor | SparseFactor
    # Dense or sparse.
    coupling: Any
    factor: Array
    diagonal: Array
    is_definite: bool

    @classmethod
    def of_matrix(cls, matrix: Array) -> Curvature:
        factor, is_definite = inverse_root(matrix)
        return cls(Pattern.dense(len(matrix)), _NO_BLOCKS, factor[:0], factor, np.diag(matrix), is_definite)

    @classmethod
    def of_diagonal(cls, diagonal: Array) -> Curvature:
        return cls.of_columns(Pattern.diagonal(np.zeros(len(diagonal), int)), diagonal[None])

    @classmethod
    def of_columns(cls, pattern: Pattern, columns: Array) -> Curvature:
        """From its product with each of the pattern's probes, in rows."""
        width = len(pattern.blocks)
        return cls.bordered(pattern, *_block_factor(pattern, columns[:width]), columns[width:])

    @classmethod
    def bordered(cls, pattern: Pattern, local: BlockFactor | SparseFactor, inner: Array, border: Array) -> Curvature:
        """From the factor and the diagonal of the blocks, and the matrix's row for each shared coordinate."""
        blocks, corner, diagonal = pattern.blocks.ravel(), border[:, pattern.shared], np.empty(pattern.size)
        diagonal[blocks], diagonal[pattern.shared] = inner, np.diag(corner)
        coupling: Any = local.whiten_gradient(border.T[blocks])
        factor, is_definite = inverse_root((corner + corner.T) / 2 - coupling.T @ coupling)
        if coupling.size > tuning.SPARSE_FROM and np.count_nonzero(coupling) < tuning.SPARSE_SHARE * coupling.size:
            from scipy import sparse

            coupling = sparse.csr_array(coupling)
        return cls(pattern, local, coupling, factor, diagonal, local.is_definite and is_definite)

    @property
    def entries(self) -> int:
        return int(self.local.entries + self.coupling.size + self.factor.size)

    def colour(self, whitened: Array) -> Array:
        """A w. For standard normal w, this is a draw from the Gaussian with this curvature."""
        blocks = self.pattern.blocks.ravel()
        shared = self.factor @ whitened[blocks.size :]
        if not blocks.size:
            return np.asarray(shared)
        result = np.empty_like(whitened)
        result[self.pattern.shared] = shared
        result[blocks] = self.local.colour(whitened[: blocks.size] - self.coupling @ shared)
        return result

    def whiten_gradient(self, slopes: Array) -> Array:
        """t(A) g."""
        blocks = self.pattern.blocks.ravel()
        if not blocks.size:
            return np.asarray(self.factor.T @ slopes)
        local = self.local.whiten_gradient(slopes.take(blocks, 0))
        return np.concatenate([local, self.factor.T @ (slopes[self.pattern.shared] - self.coupling.T @ local)])

    def loadings(self, coordinates: Array) -> Array:
        """Those rows of A, as columns: how each of the coordinates depends on the whitened ones."""
        return self.whiten_gradient(1.0 * (np.arange(self.pattern.size)[:, None] == coordinates))

    def whiten(self, offsets: Array) -> Array:
        """The inverse of `colour`."""
        shared, local = offsets[self.pattern.shared], self.local.whiten(offsets[self.pattern.blocks.ravel()])
        return np.concatenate([local + self.coupling @ shared, np.linalg.solve(self.factor, shared)])

    def solve(self, slope: Array) -> Array:
        """Newton's step for a slope."""
        if self.pattern.is_diagonal and isinstance(self.local, BlockFactor):
            return np.asarray(slope * np.square(self.local.roots[0, 0]))
        return self.colour(self.whiten_gradient(slope[:, None]))[:, 0]

    def logdet(self) -> float:
        return -2 * (self.local.log_determinant() + float(np.linalg.slogdet(self.factor)[1]))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.colour(rng.standard_normal((self.pattern.size, count)))

    def typical_offsets(self) -> Array:
        """A fixed set of draws of its Gaussian, in rows: enough to give each sd to about a tenth."""
        return self.draw(np.random.default_rng(0), 40).T

    def as_dense(self) -> Curvature:
        """The same curvature as one dense factor, with the same whitened coordinates."""
        size = self.pattern.size
        factor = self.colour(np.eye(size))
        return Curvature(Pattern.dense(size), _NO_BLOCKS, factor[:0], factor, self.diagonal, self.is_definite)

    def stretched(self, scales: Array, mixing: Array) -> Curvature:
        """A times a matrix that scales each coordinate of the blocks, and mixes the shared ones."""
        coupling = self.coupling * (1 / scales[:, None])
        return replace(
            self,
            local=self.local.stretched(scales),
            coupling=coupling if isinstance(coupling, np.ndarray) else coupling.tocsr(),
            factor=self.factor @ mixing if mixing.ndim == 2 else self.factor * mixing,
        )

    def astype(self, dtype: type) -> Curvature:
        parts = {name: getattr(self, name).astype(dtype) for name in ("local", "coupling", "factor")}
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
    products = density.curvatures(points, probes)[2]
    return [_factorised(density, x, pattern, -columns, bounded) for x, columns in zip(points, products, strict=True)]


def _block_factor(pattern: Pattern, columns: Array) -> tuple[BlockFactor, Array]:
    """The factor and the diagonal of the blocks, from the products that measure them."""
    matrices = columns[:, pattern.blocks].T
    return BlockFactor.of(matrices), np.diagonal(matrices, 0, 1, 2).T.ravel()


def _factorised(density: Density, point: Array, pattern: Pattern, columns: Array, bounded: Array) -> Curvature | None:
    if not np.abs(columns).max() < 1e150:
        return None
    blocks, shared, border = pattern.blocks, pattern.shared, columns[len(pattern.blocks) :]
    local: tuple[BlockFactor | SparseFactor, Array] | None
    if pattern.links:
        local = pattern.links.measure(density, point, border.T[blocks[0]])
    else:
        local = _block_factor(pattern, columns[: len(blocks)])
    if not local:
        return None
    factor, inner = local
    if (curvature := Curvature.bordered(pattern, factor, inner, border)).is_definite:
        return curvature
    # Far from the mode it is mostly the coupling of scales to locations that bends the surface the wrong way.
    is_scale = bounded[shared]
    border[np.ix_(~is_scale, shared[is_scale])] = 0
    border[is_scale] *= shared[is_scale, None] == np.arange(len(bounded))
    return replace(Curvature.bordered(pattern, factor, inner, border), is_definite=False)
