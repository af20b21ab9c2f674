"""Integrating out the coordinates in which a density is Gaussian, given the rest, and drawing them afterwards.

Given the rest, the slope is linear in them, so a few gradients give their precision matrix exactly. It has the sparsity
of a `Pattern`, and is factorised for thousands of points at once: arrays here have the points on their last axis.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdsl.engines.curvature import Pattern, Peak
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.importance import Target

# The most that a density may differ from its Gaussian form, at a draw from that.
_EXACT = 1e-4
# With more coordinates than this left over, importance sampling seldom passes its checks.
_MOST_LEFT = 8
# The elements in the largest array for one batch of points.
_BATCH_ELEMENTS = 1 << 17


def _eliminate(matrix: Array, count: int) -> Array:
    """In place, the first `count` steps of a Cholesky factorisation by rows. Gives the log of those pivots' product."""
    for k in range(count):
        matrix[k, k:] /= np.sqrt(matrix[k, k])
        matrix[k + 1 :, k + 1 :] -= matrix[k, k + 1 : count, None] * matrix[k, None, k + 1 :]
    return np.asarray(sum(np.log(matrix[k, k]) for k in range(count)))


def _substitute(upper: Array, right: Array) -> Array:
    """In place, the solution of a triangular system."""
    for k in reversed(range(len(right))):
        right[k] = (right[k] - (upper[k, k + 1 : len(right)] * right[k + 1 :]).sum(0)) / upper[k, k]
    return right


@dataclass(frozen=True)
class _Conditional:
    """The rows of the precision's root, for the blocks and the shared coordinates. Each ends with a whitened slope."""

    points: Array
    own: Array
    shared: Array
    # The density at the conditional mean, and the log of the root's determinant.
    top: Array
    log_root: Array


class Collapsed:
    """`gaussian` has the coordinates to integrate out."""

    def __init__(self, density: Density, peak: Peak, gaussian: Pattern) -> None:
        self._density, self._peak, self._pattern = density, peak, gaussian
        self._rest = np.setdiff1d(np.arange(density.size), np.append(gaussian.blocks, gaussian.shared))
        # Steps of one sd keep rounding small, whatever the units.
        self._scales = peak.curvature.diagonal[:, None] ** -0.5
        self._steps = np.vstack([gaussian.probes(density.size), np.zeros(density.size)]).T * self._scales
        self._value, self._slope = density.column_values(), density.column_slopes(np.float64)
        self._batch = max(16, _BATCH_ELEMENTS // (self._steps.shape[1] * max(density.size, density.work // 20)))
        self.work = (1 + 2 * self._steps.shape[1]) * density.work

    @property
    def target(self) -> Target:
        """The density of the rest."""
        unit = np.zeros((self._density.size, len(self._rest)))
        unit[self._rest, np.arange(len(self._rest))] = 1
        factor = np.linalg.qr(self._peak.curvature.whiten_gradient(unit))[1].T
        return Target(self.values, self.work, self._peak.point[self._rest], factor)

    def _given(self, rest: Array) -> _Conditional:
        blocks, shared, width = self._pattern.blocks, self._pattern.shared, len(self._pattern.blocks)
        points = self._peak.point[:, None].repeat(len(rest), 1)
        points[self._rest] = rest.T
        moved = (points[:, None] + self._steps[..., None]).reshape(len(points), -1)
        # For each coordinate: its row of the precision, in the order of the probes, and then its slope.
        rows = (self._slope(moved) * self._scales).reshape(len(points), -1, len(rest))
        rows[:, :-1] = rows[:, -1:] - rows[:, :-1]
        own, corner = rows[blocks].swapaxes(1, 2), rows[shared, width:]
        log_root = _eliminate(own, width).sum(0) if width else 0
        corner -= np.einsum("kign,kjgn->ijn", own[:, width:-1], own[:, width:])
        log_root = log_root + _eliminate(corner, len(shared))
        gain = 0.5 * (np.square(own[:, -1]).sum((0, 1)) + np.square(corner[:, -1]).sum(0))
        return _Conditional(points, own, corner, self._value(points) + gain, log_root)

    def _batches(self, rest: Array) -> list[Array]:
        return np.array_split(rest, -(-len(rest) // self._batch))

    @np.errstate(all="ignore")
    def values(self, rest: Array) -> Array:
        values = np.concatenate([given.top - given.log_root for given in map(self._given, self._batches(rest))])
        return np.where(np.isfinite(values), values, -np.inf)

    @np.errstate(all="ignore")
    def completed(self, rest: Array, rng: np.random.Generator) -> Array | None:
        """Whole points, in rows. None if the density at any of them is not what a Gaussian would have."""
        blocks, shared, width = self._pattern.blocks, self._pattern.shared, len(self._pattern.blocks)
        parts = []
        for given in map(self._given, self._batches(rest)):
            points, count = given.points, given.points.shape[1]
            own_noise, noise = rng.standard_normal((*blocks.shape, count)), rng.standard_normal((len(shared), count))
            moves = _substitute(given.shared, given.shared[:, -1] + noise)
            pull = given.own[:, -1] + own_noise - np.einsum("kign,in->kgn", given.own[:, width:-1], moves)
            points[shared] += self._scales[shared] * moves
            points[blocks] += self._scales[blocks] * _substitute(given.own, pull)
            expected = given.top - 0.5 * (np.square(own_noise).sum((0, 1)) + np.square(noise).sum(0))
            if not np.abs(self._value(points) - expected).max() < _EXACT:
                return None
            parts.append(points.T)
        return np.vstack(parts)


def find_collapse(density: Density, peak: Peak, bounded: Array, most_work: float) -> Collapsed | None:
    """With every coordinate that has no bounds integrated out, or failing that the blocks alone."""
    pattern, rng = peak.curvature.pattern, np.random.default_rng(0)
    if pattern.colours is not None or bounded[pattern.blocks].any():
        return None
    for shared in dict.fromkeys([tuple(pattern.shared[~bounded[pattern.shared]]), ()]):
        gaussian = Pattern(pattern.blocks, np.array(shared, int))
        if not (gaussian.size and 0 < density.size - gaussian.size <= _MOST_LEFT):
            break
        if (1 + 2 * gaussian.products) * density.work > most_work:
            break
        collapsed = Collapsed(density, peak, gaussian)
        target = collapsed.target
        if collapsed.completed(target.points(rng.standard_normal((len(target.centre), 8))), rng) is not None:
            return collapsed
    return None
