"""A density with some of its coordinates fixed, or averaged over. An optimiser climbs these as it does any other."""

from __future__ import annotations

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density, Submatrix
from bayesdsl.graph.analysis.sparsity import Sparsity


class Slice(Density):
    """A density of some of the coordinates: its mean over the `bases`, which are rows, with a point added to each."""

    def __init__(self, density: Density, bases: Array, coordinates: Array | slice) -> None:
        self.density, self._bases, self._coordinates = density, bases, coordinates
        self.size = bases[0, coordinates].size
        self.work, self.calls_lapack = density.work * len(bases), density.calls_lapack

    @classmethod
    def through(cls, density: Density, point: Array, coordinates: Array) -> Slice:
        """With the other coordinates as they are at the point."""
        base = point.copy()
        base[coordinates] = 0
        return cls(density, base[None], coordinates)

    def _lengthened(self, rows: Array) -> Array:
        lengthened = np.zeros((len(rows), self.density.size))
        lengthened[:, self._coordinates] = rows
        return lengthened

    def whole_points(self, points: Array) -> Array:
        """The points of the whole density that these stand for: one for each base, for each of these in turn."""
        return np.reshape(self._lengthened(points)[:, None] + self._bases, (-1, self.density.size))

    @np.errstate(all="ignore")
    def _mean(self, results: Array) -> Array:
        results = results if results.ndim == 1 else results[..., self._coordinates]
        return np.asarray(results.reshape(-1, len(self._bases), *results.shape[1:]).sum(1) / len(self._bases))

    def values(self, points: Array) -> Array:
        batch = max(1, tuning.MOST_ELEMENTS_AT_ONCE // self._bases.size)
        batches = np.split(points, range(batch, len(points), batch))
        return np.concatenate([self._mean(self.density.values(self.whole_points(rows))) for rows in batches])

    def gradients(self, points: Array) -> tuple[Array, Array]:
        values, slopes = self.density.gradients(self.whole_points(points))
        return self._mean(values), self._mean(slopes)

    def curvatures(self, points: Array, directions: Array) -> tuple[Array, Array, Array]:
        values, slopes, products = self.density.curvatures(self.whole_points(points), self._lengthened(directions))
        return self._mean(values), self._mean(slopes), self._mean(products)


class Leading(Slice):
    """The density of as many of the first coordinates as the offsets have, averaged over those offsets."""

    def __init__(self, density: Density, offsets: Array) -> None:
        bases = np.zeros((len(offsets), density.size))
        bases[:, : offsets.shape[1]] = offsets
        super().__init__(density, bases, slice(offsets.shape[1]))

    def sparsity(self, coordinates: Array) -> Sparsity | None:
        return self.density.sparsity(coordinates)

    @np.errstate(all="ignore")
    def products(self, point: Array, directions: Array, submatrix: Submatrix) -> Array:
        points, directions = self.whole_points(point[None]), self._lengthened(directions)
        total = sum(self.density.products(x, directions, submatrix)[:, : self.size] for x in points)
        return np.asarray(total) / len(points)


class Held(Density):
    """A density in which a climb leaves the `held` coordinates alone: they have no slope, and a curvature of 1.

    Unlike a slice, it keeps every coordinate, and so the pattern of the Hessian.
    """

    def __init__(self, density: Density, held: Array) -> None:
        self._density, self._held = density, held
        self.size, self.work, self.calls_lapack = density.size, density.work, density.calls_lapack

    def values(self, points: Array) -> Array:
        return self._density.values(points)

    def gradients(self, points: Array) -> tuple[Array, Array]:
        values, slopes = self._density.gradients(points)
        return values, np.where(self._held, 0, slopes)

    def curvatures(self, points: Array, directions: Array) -> tuple[Array, Array, Array]:
        values, slopes, products = self._density.curvatures(points, np.where(self._held, 0, directions))
        return values, np.where(self._held, 0, slopes), np.where(self._held, -directions, products)

    def products(self, point: Array, directions: Array, submatrix: Submatrix) -> Array:
        products = self._density.products(point, np.where(self._held, 0, directions), submatrix)
        return np.where(self._held, -directions, products)
