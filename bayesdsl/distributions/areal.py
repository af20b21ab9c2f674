"""dicar: an intrinsic autoregression on a map, scaled so that its variances have a geometric mean of 1.

Its precision is the map's Laplacian. The density sums over pairs of neighbours, and nothing here forms a dense matrix.
"""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from bayesdsl.distributions.family import POSITIVE, VECTOR, Domain, Family, Form
from bayesdsl.distributions.zero_sum import PARAMETERS, SumsToZero, ZeroSumNormal, support_of
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, Shape, constant, literal

ADJACENCY = Domain("an adjacency matrix", rank=2)
_SMALLEST_BLOCK = 32


def _needs_a_map(*_: object) -> NoReturn:
    raise TypeError("dicar is a family only on a map")


# Its entry in the table. Binding replaces it with `Map.form`.
ICAR = Family("dicar", {"A": ADJACENCY, "s": POSITIVE}, VECTOR, _needs_a_map, _needs_a_map, on_map=True)


class Map:
    """Areas, and each pair of neighbours once, with its weight."""

    def __init__(self, size: int, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> None:
        from scipy import sparse
        from scipy.sparse import csgraph

        self._first, self._second, self._weights = first, second, weights
        links = sparse.csr_array((np.r_[weights, weights], (np.r_[first, second], np.r_[second, first])), (size, size))
        parts = csgraph.connected_components(links, directed=False)[1].astype(int)
        self.zero_sum = SumsToZero(parts, keeps_singles=True)
        sizes, degrees = self.zero_sum.sizes, links.sum(0)
        self._alone = np.flatnonzero(degrees == 0)
        # Tying one area of each part to 0 makes the precision invertible, and centring then undoes the tie.
        ties = np.ones(size)
        ties[self.zero_sum.free_places] = 0
        ties[self._alone] = 1
        self._tied = _Precision((sparse.diags_array(degrees + ties) - links).tocsr())
        means, variances = self._tied.solve(np.ones(size)) / sizes[parts], self._tied.variances()
        variances += (np.bincount(parts, means) / sizes)[parts] - 2 * means
        variances[self._alone] = 1
        log_scales = np.bincount(parts, np.log(variances)) / sizes
        self._scales = np.exp(log_scales)[parts]
        # By the matrix-tree theorem, a part's nonzero eigenvalues multiply to its size times the tied determinant.
        log_determinant = self._tied.log_determinant + np.log(sizes).sum() + (sizes - 1) @ log_scales
        self._rank = len(self.zero_sum.free_places)
        self._log_constant = (log_determinant - self._rank * math.log(2 * math.pi)) / 2
        self._stiffness = np.where(degrees == 0, 1, degrees * self._scales)

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The two areas of each pair, and the precision of their difference at a scale of 1."""
        return self._first, self._second, self._weights * self._scales[self._first]

    def _log_density(self, x: Node, _: Node, s: Node) -> Node:
        first, second, precisions = self.pairs()
        weighted = constant(precisions) * maths.square(arrays.take(x, first) - arrays.take(x, second))
        energy = arrays.sum_over(weighted) if weighted.size else literal(0)
        if len(self._alone):
            energy += arrays.sum_over(maths.square(arrays.take(x, self._alone)))
        return constant(self._log_constant) - self._rank * maths.log(s) - 0.5 * energy / maths.square(s)

    def _draw(self, rng: np.random.Generator, shape: Shape, _: np.ndarray, s: np.ndarray) -> np.ndarray:
        parts, sizes = self.zero_sum.parts, self.zero_sum.sizes
        tied = self._tied.coloured(rng.standard_normal(shape).T)
        sums = np.zeros((len(sizes), shape[0]))
        np.add.at(sums, parts, tied)
        return np.asarray(s * (tied - (sums * ((sizes > 1) / sizes)[:, None])[parts]).T / np.sqrt(self._scales))

    def form(self) -> Form:
        """Its one argument is the scale."""
        family = ZeroSumNormal(
            "dicar", PARAMETERS, support_of(self.zero_sum), self._log_density, self._draw, lambda mean, _: mean,
            zero_sum=self.zero_sum, stiffness=self._stiffness,
        )  # fmt: skip
        return Form(family, {"s": POSITIVE}, lambda s: (literal(0), s))


class _Links:
    """A block that is mostly zeros. SciPy takes longer to make a sparse array this small than to use it."""

    def __init__(self, block: np.ndarray) -> None:
        self._shape, self._places = block.shape, np.flatnonzero(block != 0)
        self._values = block.take(self._places)

    def dense(self) -> np.ndarray:
        block = np.zeros(self._shape)
        block.put(self._places, self._values)
        return block


class _Precision:
    """A sparse precision matrix, reordered into a band and factorised in blocks as wide, in which it is tridiagonal.

    Given the next block x, a block has the covariance `inverse` and the mean -inverse across x.
    """

    def __init__(self, matrix: Any) -> None:
        from scipy.sparse import csgraph

        self._order = csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
        self._ranks, size = np.argsort(self._order), len(self._order)
        entries = matrix[self._order].tocoo()
        rows, columns = entries.row, self._ranks[entries.col]
        width = max(int((rows - columns).max()), _SMALLEST_BLOCK)
        self._blocks: list[tuple[slice, np.ndarray, _Links]] = []
        self.log_determinant, update = 0.0, np.zeros(())
        for start in range(0, size, width):
            # The block's rows, from its first column to the last of the next block.
            mine = np.arange(*np.searchsorted(rows, np.array([start, start + width], rows.dtype)))
            mine = mine[columns[mine] >= start]
            stripe = np.zeros((min(width, size - start), min(2 * width, size - start)))
            stripe[rows[mine] - start, columns[mine] - start] = entries.data[mine]
            own, across = stripe[:, :width] - update, stripe[:, width:].copy()
            inverse = np.linalg.inv(own)
            update = across.T @ inverse @ across
            self._blocks.append((slice(start, start + width), inverse, _Links(across)))
            self.log_determinant += np.linalg.slogdet(own)[1]

    def _backwards(self, parts: list[np.ndarray]) -> np.ndarray:
        later = parts[-1][:0]
        for part, (_, inverse, across) in zip(parts[::-1], self._blocks[::-1], strict=True):
            part -= inverse @ (across.dense() @ later)
            later = part
        return np.concatenate(parts)[self._ranks]

    def solve(self, b: np.ndarray) -> np.ndarray:
        b, parts, carried = b[self._order], [], 0
        for block, inverse, across in self._blocks:
            parts.append(inverse @ (b[block] - carried))
            carried = parts[-1] @ across.dense()
        return self._backwards(parts)

    def coloured(self, noise: np.ndarray) -> np.ndarray:
        """Draws with this precision, from columns of standard normals."""
        return self._backwards([np.linalg.cholesky(inverse) @ noise[block] for block, inverse, _ in self._blocks])

    def variances(self) -> np.ndarray:
        diagonal, later = np.empty(len(self._order)), np.zeros((0, 0))
        for block, inverse, across in self._blocks[::-1]:
            gain = inverse @ across.dense()
            later = inverse + gain @ later @ gain.T
            diagonal[block] = np.diag(later)
        return diagonal[self._ranks]
