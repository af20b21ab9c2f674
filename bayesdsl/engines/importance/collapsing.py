"""Integrating out the coordinates in which a density is Gaussian, given the rest, and drawing them from that Gaussian.

Given the rest, the slope is linear in them, so a few gradients give their precision matrix exactly. It has the sparsity
of a `Pattern`, and is factorised for many points at once: arrays here have the points on their last axis. The density
of the rest is the joint density at the draw over the Gaussian's there. Were the form not quite Gaussian somewhere,
that would still be a true importance weight.
"""

from __future__ import annotations

import numpy as np

from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.importance.sampling import Target
from bayesdsl.engines.optimise.curvature import Pattern, Peak

_TRIALS, _EXACT = 4, 1e-4
# With more coordinates than this left over, importance sampling seldom passes its checks.
_MOST_LEFT = 8
# Where the rest includes coefficients, which are nearly Gaussian; and how many of the draws are then checked.
_MOST_BESIDE_SCORES, _CHECKED = 24, 400
# The elements in the largest array for one batch of points.
_BATCH_ELEMENTS = 1 << 15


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


class Collapsed:
    """`gaussian` has the coordinates to integrate out."""

    def __init__(self, density: Density, peak: Peak, gaussian: Pattern, rng: np.random.Generator) -> None:
        self._density, self._peak, self._pattern, self._rng = density, peak, gaussian, rng
        self._rest = np.setdiff1d(np.arange(density.size), np.append(gaussian.blocks, gaussian.shared))
        # Steps of one sd keep rounding small, whatever the units.
        self._scales = peak.curvature.diagonal[:, None] ** -0.5
        self._steps = np.vstack([gaussian.probes(density.size), np.zeros(density.size)]).T * self._scales
        self._value, self._slope = density.column_values(), density.column_slopes(np.float64, self._rest)
        self._batch = max(16, _BATCH_ELEMENTS // (self._steps.shape[1] * max(density.size, density.work // 20)))
        self.target = Target(self._weigh, _work(density, gaussian), *_margin(peak, self._rest))

    def is_exact(self) -> bool:
        """Whether different draws give one density, at each of a few points."""
        rest = self.target.centre + self._rng.standard_normal((_TRIALS, len(self._rest))) @ self.target.factor.T
        values = self._weigh(rest.repeat(_TRIALS, 0))[0].reshape(_TRIALS, _TRIALS)
        return bool(np.isfinite(values).all() and np.ptp(values, 1).max() < _EXACT)

    @np.errstate(all="ignore")
    def _weigh(self, rest: Array) -> tuple[Array, Array]:
        values, points = np.empty(len(rest)), np.empty((len(rest), len(self._scales)))
        with self._density.blas_held(self._batch):
            for start in range(0, len(rest), self._batch):
                batch = slice(start, start + self._batch)
                values[batch], points[batch] = self._draw(rest[batch])
        return np.where(np.isfinite(values), values, -np.inf), points

    def _draw(self, rest: Array) -> tuple[Array, Array]:
        blocks, shared, width = self._pattern.blocks, self._pattern.shared, len(self._pattern.blocks)
        points, count = self._peak.point[:, None].repeat(len(rest), 1), len(rest)
        points[self._rest] = rest.T
        moved = (points[:, None] + self._steps[..., None]).reshape(len(points), -1)
        # For each coordinate: its row of the precision, in the order of the probes, and then its slope.
        rows = (self._slope(moved) * self._scales).reshape(len(points), -1, count)
        rows[:, :-1] = rows[:, -1:] - rows[:, :-1]
        own, corner = rows[blocks].swapaxes(1, 2), rows[shared, width:]
        log_root = _eliminate(own, width).sum(0) if width else 0
        corner -= np.einsum("kign,kjgn->ijn", own[:, width:-1], own[:, width:])
        log_root = log_root + _eliminate(corner, len(shared))
        noise = self._rng.standard_normal((self._pattern.size, count))
        moves = _substitute(corner, corner[:, -1] + noise[blocks.size :])
        pull = own[:, -1] + noise[: blocks.size].reshape(*blocks.shape, count)
        points[shared] += self._scales[shared] * moves
        points[blocks] += self._scales[blocks] * _substitute(
            own, pull - np.einsum("kign,in->kgn", own[:, width:-1], moves)
        )
        return self._value(points) + 0.5 * np.einsum("in,in->n", noise, noise) - log_root, points.T


def _margin(peak: Peak, coordinates: Array) -> tuple[Array, Array]:
    """The mean and a factor of the covariance of some coordinates, under the peak's Gaussian."""
    axes = 1.0 * (np.arange(len(peak.point))[:, None] == coordinates)
    return peak.point[coordinates], np.linalg.qr(peak.curvature.whiten_gradient(axes))[1].T


def standard_target(density: Density, peak: Peak, scores: Array, rng: np.random.Generator) -> Target | None:
    """If the `scores` are standard normal whatever the rest, as the compiler makes those of nested Gaussian effects.

    The density of the rest is then the joint density at scores of 0, so a proposal takes one value and no gradient.
    """
    rest = np.flatnonzero(~scores)
    if not scores.any() or not 0 < len(rest) <= _MOST_BESIDE_SCORES:
        return None

    def weigh(draws: Array) -> tuple[Array, Array]:
        return density.values_in(rest, draws), draws

    def completed(draws: Array) -> Array | None:
        points = rng.standard_normal((len(draws), density.size))
        points[:, rest] = draws
        checked = points[np.unique([*range(len(draws))[:_CHECKED], *draws.argmin(0), *draws.argmax(0)])]
        with np.errstate(all="ignore"):
            gaps = density.values(checked) + 0.5 * np.square(checked) @ scores - weigh(checked[:, rest])[0]
        return points if np.all(np.abs(gaps) < _EXACT) else None

    centre, factor = _margin(peak, rest)
    if completed(centre + rng.standard_normal((_TRIALS, len(rest))) @ factor.T) is None:
        return None
    return Target(weigh, density.work, centre, factor, completed)


def _work(density: Density, gaussian: Pattern) -> int:
    return (3 + 2 * gaussian.products) * density.work


def collapsed_target(
    density: Density, peak: Peak, bounded: Array, work: tuple[float, float], rng: np.random.Generator
) -> Target | None:
    """With every coordinate that has no bounds integrated out, or failing that the blocks alone.

    None unless the arithmetic for each point lies within `work`.
    """
    pattern = peak.curvature.pattern
    if pattern.colours is not None:
        return None
    # A scale for each group is among those left over.
    blocks = pattern.blocks[~bounded[pattern.blocks].any(1)]
    for shared in dict.fromkeys([tuple(pattern.shared[~bounded[pattern.shared]]), ()]):
        gaussian = Pattern(blocks, np.array(shared, int))
        if not (gaussian.size and 0 < density.size - gaussian.size <= _MOST_LEFT) or _work(density, gaussian) > work[1]:
            break
        if (collapsed := Collapsed(density, peak, gaussian, rng)).is_exact():
            return collapsed.target if collapsed.target.work > work[0] else None
    return None
