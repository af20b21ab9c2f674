"""What is known of a density before it is searched, and the points that a search takes from that."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.mode import Mode


@dataclass(frozen=True)
class Starts:
    """The points from which a search may start, and what kind of parameter each coordinate is."""

    # The user's start, with the middle of the prior for what it leaves out.
    centre: Array
    # The middle of the prior alone.
    middle: Array
    # Draws from the prior, in rows.
    scattered: Array
    # Which coordinates are bounded, and so on a log or logit scale.
    bounded: Array
    # Which of those have a lower bound, as scales do.
    floored: Array
    # Coordinates that share a colour are elements of one long vector.
    colours: Array
    # Each coordinate's place in an order that does not depend on how the model was written.
    ranks: Array

    def of(self, coordinates: Array) -> Starts:
        """For a slice of the density."""
        part = Starts(*(values[..., coordinates] for values in vars(self).values()))
        return replace(part, ranks=part.ranks.argsort().argsort())

    def first_points(self, density: Density, count: int) -> Array:
        """The centre, the prior's middle, the best of its draws, and others as far out as is numerically safe."""
        centre, bounded, reaches = self.centre, self.bounded, np.array(tuning.REACHES)[:, None]
        offsets = self.scattered - centre
        wide = np.resize(reaches[:3], count)[:, None, None]
        spread = offsets[:count, None] * np.minimum(reaches, np.where(bounded, 1, wide))
        near = centre + np.resize(tuning.SCREENED_REACHES, len(offsets))[:, None] * offsets
        others = np.vstack([0 * centre, near, *(centre + spread)])
        others = np.where(
            bounded, np.clip(others, centre - tuning.BOUNDED_REACH, centre + tuning.BOUNDED_REACH), others
        )
        candidates = np.vstack([centre, self.middle, others])
        values = density.values(candidates)
        values[np.isposinf(values)] = -np.inf
        if np.array_equal(centre, self.middle):
            values[1] = -np.inf
        screened = len(near) + 3
        best = np.argsort(-values[:screened])[: max(1, count // 2 - 1)]
        reference = values[0] if np.isfinite(values[0]) else values.max()
        safe = (values[screened:] > reference - 30 * (abs(reference) + 100)).reshape(-1, len(reaches))
        far = screened + np.arange(len(safe)) * len(reaches) + safe.argmax(1)
        chosen = dict.fromkeys([0, 1, *best, *far[safe.any(1)]])
        return candidates[[place for place in chosen if np.isfinite(values[place])][:count]]

    def prior_knots(self, coordinate: int, point: Array) -> Array:
        """Places to scan a coordinate at: across its prior, some way beyond, and at the point's mirror image."""
        draws = np.sort(self.scattered[:, coordinate])
        inner = draws[np.linspace(0, len(draws) - 1, tuning.PRIOR_KNOTS).round().astype(int)]
        beyond = np.array([0.5, 1, 2]) * (1 if self.bounded[coordinate] else draws[-1] - draws[0])
        mirror = 2 * self.middle[coordinate] - point[coordinate]
        return np.concatenate([draws[0] - beyond, inner, draws[-1] + beyond, [mirror, -point[coordinate], 0]])

    def scale_knots(self, coordinate: int, point: Array) -> Array:
        """Places to scan the log of a scale at, over so many decades that the units of the data do not matter."""
        offsets = np.array(tuning.SCALE_OFFSETS)
        return np.concatenate([point[coordinate] - offsets, point[coordinate] + offsets])

    @np.errstate(all="ignore")
    def leaning_scales(self, mode: Mode, candidates: Array) -> Array:
        """The few of these coordinates that may be scales which have grown to excuse a poor fit, likeliest first.

        At a good fit, a scale is all but independent of the other parameters.
        """
        scales = candidates[self.floored[candidates]]
        roots = mode.curvature.loadings(scales)
        covariance = roots.T @ roots
        # Scales often trade off among themselves, so where there are other parameters the other scales are held.
        variances = (
            np.diag(covariance) if self.floored.all() else 1 / np.diag(np.linalg.pinv(covariance, hermitian=True))
        )
        explained = 1 - 1 / np.maximum(variances * np.abs(mode.curvature.diagonal[scales]), 1)
        order = np.argsort(-explained, kind="stable")[: tuning.MOST_SCALES_ALONE]
        return np.asarray(scales[order[explained[order] > tuning.LEANING]])

    def surprises(self, point: Array) -> Array:
        """Which coordinates of the point lie in the tails of their priors, or beyond."""
        return np.asarray(
            np.abs(point - self.middle) > tuning.SURPRISE * np.median(np.abs(self.scattered - self.middle), 0)
        )

    def redrawn(self, density: Density, mode: Mode, count: int, rng: np.random.Generator) -> Array:
        """The highest copies of a mode with one or two coordinates drawn afresh, which lie across a dip from it."""
        is_redrawn = rng.integers(density.size, size=(len(self.scattered), 1)) == self.ranks
        is_redrawn |= rng.random(self.scattered.shape)[:, self.ranks] < 0.5 / density.size
        candidates = np.where(is_redrawn, self.scattered, mode.point)
        values = density.values(candidates)
        is_apart = density.values((candidates + mode.point) / 2) < np.minimum(values, mode.value)
        return np.asarray(candidates[np.flatnonzero(is_apart)[np.argsort(-values[is_apart])[:count]]])
