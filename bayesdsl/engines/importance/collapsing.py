"""Integrating out the coordinates in which a density is Gaussian, given the rest, and drawing them from that Gaussian.

Given the rest, the slope is linear in them, so a few gradients give their precision matrix exactly. It has the sparsity
of a `Pattern`, and is factorised for many points at once: arrays here have the points on their last axis. The density
of the rest is the joint density at the draw over the Gaussian's there. Were the form not quite Gaussian somewhere,
that would still be a true importance weight.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.importance.sampling import Target
from bayesdsl.engines.optimise.curvature import Pattern
from bayesdsl.engines.optimise.mode import Mode, shares_of_mass

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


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

    def __init__(self, density: Density, modes: list[Mode], gaussian: Pattern, rng: np.random.Generator) -> None:
        self._density, self._mode, self._pattern, self._rng = density, modes[0], gaussian, rng
        self._rest = np.setdiff1d(np.arange(density.size), np.append(gaussian.blocks, gaussian.shared))
        # Steps of one sd keep rounding small, whatever the units.
        self._scales = self._mode.curvature.diagonal[:, None] ** -0.5
        self._steps = np.vstack([gaussian.probes(density.size), np.zeros(density.size)]).T * self._scales
        self._value, self._slope = density.column_values(), density.column_slopes(np.float64, self._rest)
        self._batch = max(
            16, tuning.COLLAPSE_ELEMENTS // (self._steps.shape[1] * max(density.size, density.work // 20))
        )
        target = Target(self._rest, self._weigh, _work(density, gaussian), *margins(modes, self._rest))
        log_scales = np.log(np.delete(self._scales, self._rest)).sum()
        self.target = replace(target, log_constant=log_scales + gaussian.size * _LOG_ROOT_TWO_PI)

    def is_exact(self) -> bool:
        """Whether different draws give one density, at each of a few points."""
        rest = _trial_points(self.target, self._rng)
        values = self._weigh(rest.repeat(tuning.GAUSSIAN_TRIALS, 0))[0].reshape(len(rest), -1)
        return bool(np.isfinite(values).all() and np.ptp(values, 1).max() < tuning.GAUSSIAN_WITHIN)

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
        points, count = self._mode.point[:, None].repeat(len(rest), 1), len(rest)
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


def margins(modes: list[Mode], coordinates: Array) -> tuple[list[tuple[Array, Array]], Array]:
    """For each mode, the mean and a factor of the covariance of some coordinates; and the modes' shares of the mass."""
    factors = (np.linalg.qr(mode.curvature.loadings(coordinates))[1].T for mode in modes)
    return [(mode.point[coordinates], x) for mode, x in zip(modes, factors, strict=True)], shares_of_mass(modes)


def _trial_points(target: Target, rng: np.random.Generator) -> Array:
    """A few near each mode."""
    shape = (tuning.GAUSSIAN_TRIALS, len(target.coordinates))
    return np.vstack([centre + rng.standard_normal(shape) @ factor.T for centre, factor in target.gaussians])


def whole_target(density: Density, modes: list[Mode]) -> Target:
    """With nothing integrated out."""
    gaussians, coordinates = [(mode.point, mode.curvature.as_dense().factor) for mode in modes], np.arange(density.size)
    return Target(coordinates, lambda x: (density.values(x), x), density.work, gaussians, shares_of_mass(modes))


def target_beside(density: Density, modes: list[Mode], scores: Array) -> Target | None:
    """The other coordinates, with the `scores` at 0. That is about their density with the effects integrated out."""
    rest = np.flatnonzero(~scores)
    if not 0 < len(rest) <= tuning.MOST_BESIDE_SCORES:
        return None
    return Target(rest, lambda draws: (density.values_in(rest, draws), draws), density.work, *margins(modes, rest))


def standard_target(density: Density, modes: list[Mode], scores: Array, rng: np.random.Generator) -> Target | None:
    """If the `scores` are standard normal whatever the rest, as the compiler makes those of nested Gaussian effects.

    The density of the rest is then the joint density at scores of 0, so a proposal takes one value and no gradient.
    """
    if not scores.any() or (target := target_beside(density, modes, scores)) is None:
        return None
    rest, weigh = target.coordinates, target.weigh

    def completed(draws: Array) -> Array | None:
        points = rng.standard_normal((len(draws), density.size))
        points[:, rest] = draws
        checked = points[np.unique([*range(len(draws))[: tuning.CHECKED_DRAWS], *draws.argmin(0), *draws.argmax(0)])]
        with np.errstate(all="ignore"):
            gaps = density.values(checked) + 0.5 * np.square(checked) @ scores - weigh(checked[:, rest])[0]
        return points if np.all(np.abs(gaps) < tuning.GAUSSIAN_WITHIN) else None

    if completed(_trial_points(target, rng)) is None:
        return None
    return replace(target, completed=completed, log_constant=scores.sum() * _LOG_ROOT_TWO_PI)


def _work(density: Density, gaussian: Pattern) -> int:
    return (3 + 2 * gaussian.products) * density.work


def collapsed_target(
    density: Density, modes: list[Mode], bounded: Array, work: tuple[float, float], rng: np.random.Generator
) -> Target | None:
    """With every coordinate that has no bounds integrated out, or failing that the blocks alone.

    None unless the arithmetic for each point lies within `work`.
    """
    pattern = modes[0].curvature.pattern
    if pattern.is_diagonal:
        return None
    # A scale for each group is among those left over.
    blocks = pattern.blocks[~bounded[pattern.blocks].any(1)]
    for shared in dict.fromkeys([tuple(pattern.shared[~bounded[pattern.shared]]), ()]):
        gaussian = Pattern(blocks, np.array(shared, int))
        if (
            not (gaussian.size and 0 < density.size - gaussian.size <= tuning.MOST_LEFT)
            or _work(density, gaussian) > work[1]
        ):
            break
        if (collapsed := Collapsed(density, modes, gaussian, rng)).is_exact():
            return collapsed.target if collapsed.target.work > work[0] else None
    return None
