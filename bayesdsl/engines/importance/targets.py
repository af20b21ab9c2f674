"""What importance sampling proposes: all of a density's coordinates, or those that are left beside standard scores."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.importance.sampling import Target
from bayesdsl.engines.optimise.mode import Mode, shares_of_mass

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def margins(modes: list[Mode], coordinates: Array) -> tuple[list[tuple[Array, Array]], Array]:
    """For each mode, the mean and a factor of the covariance of some coordinates; and the modes' shares of the mass."""
    factors = (np.linalg.qr(mode.curvature.loadings(coordinates))[1].T for mode in modes)
    return [(mode.point[coordinates], x) for mode, x in zip(modes, factors, strict=True)], shares_of_mass(modes)


def _trial_points(target: Target, rng: np.random.Generator) -> Array:
    """A few near each mode."""
    shape = (tuning.GAUSSIAN_TRIALS, len(target.coordinates))
    return np.vstack([centre + rng.standard_normal(shape) @ factor.T for centre, factor in target.gaussians])


def whole_target(density: Density, modes: list[Mode]) -> Target:
    """The target for importance sampling of the whole density, with nothing integrated out."""
    gaussians, coordinates = [(mode.point, mode.curvature.as_dense().factor) for mode in modes], np.arange(density.size)
    return Target(coordinates, lambda x: (density.values(x), x), density.work, gaussians, shares_of_mass(modes))


def target_beside(density: Density, modes: list[Mode], scores: Array) -> Target | None:
    """The other coordinates, with the `scores` at 0. That is about their density with the effects integrated out."""
    rest = np.flatnonzero(~scores)
    if not 0 < len(rest) <= tuning.MOST_BESIDE_SCORES:
        return None
    return Target(rest, lambda draws: (density.values_in(rest, draws), draws), density.work, *margins(modes, rest))


def standard_target(
    density: Density, modes: list[Mode], scores: Array, rng: np.random.Generator, draw_type: Any = float
) -> Target | None:
    """The target for importance sampling of the other parameters, with the scores integrated out.

    None unless the `scores` are standard normal whatever the rest, as the compiler makes those of nested Gaussian
    effects. The density of the rest is then the joint density at scores of 0, so a proposal takes one value and no
    gradient.
    """
    if not scores.any() or (target := target_beside(density, modes, scores)) is None:
        return None
    rest, weigh = target.coordinates, target.weigh

    def completed(draws: Array) -> Array | None:
        points = rng.standard_normal((len(draws), density.size), draw_type)
        points[:, rest] = draws
        checked = points[np.unique([*range(len(draws))[: tuning.CHECKED_DRAWS], *draws.argmin(0), *draws.argmax(0)])]
        checked = checked.astype(float, copy=False)
        with np.errstate(all="ignore"):
            gaps = density.values(checked) + 0.5 * np.square(checked) @ scores - weigh(checked[:, rest])[0]
        return points if np.all(np.abs(gaps) < tuning.GAUSSIAN_WITHIN) else None

    if completed(_trial_points(target, rng)) is None:
        return None
    return replace(target, completed=completed, log_constant=scores.sum() * _LOG_ROOT_TWO_PI)
