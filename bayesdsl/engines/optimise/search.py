"""The search for a density's modes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.lbfgs import lbfgs
from bayesdsl.engines.optimise.newton import Run, equilibrated, newton

# How far from the centre the prior's draws are tried: beyond it for a mode in the prior's tail, and far within
# it for a prior that is much too wide for the units of the data.
_REACHES = np.array([20, 4, 1, 0.3, 3e-2, 1e-3, 1e-6])
_SINGULAR = 1e-13
# A mode with less than this share of the best one's mass changes no summary.
NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Starts:
    # The user's start, with the middle of the prior for what it leaves out.
    centre: Array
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


def is_peak(run: Run) -> bool:
    """Whether the run ended where the surface curves down in every direction."""
    return run.converged and (run.curvature.ndim == 1 or bool(equilibrated(run.curvature)[1][0] > _SINGULAR))


def covariance_factor(curvature: Array) -> Array:
    """A matrix A with A t(A) the inverse of the curvature."""
    scales, values, vectors = equilibrated(curvature)
    return np.asarray(scales[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-300)))


def log_mass(run: Run) -> float:
    """Laplace's estimate of the mass round a peak, up to a constant."""
    sizes = np.log(run.curvature).sum() if run.curvature.ndim == 1 else np.linalg.slogdet(run.curvature)[1]
    return run.value - 0.5 * float(sizes)


def substantial(peaks: list[Run]) -> list[Run]:
    """The peaks that hold some of the mass, largest first."""
    if len(peaks) < 2:
        return peaks
    ranked = sorted(peaks, key=log_mass, reverse=True)
    return [run for run in ranked if log_mass(run) > log_mass(ranked[0]) + np.log(NEGLIGIBLE)]


def distinct(runs: list[Run]) -> list[Run]:
    """The runs, best first, without those that ended at a better one's point."""
    kept: list[Run] = []
    for run in sorted(runs, key=lambda run: -run.value - 1e-6 * run.converged):
        gaps = ((other, run.point - other.point) for other in kept if other.converged)
        if not any(
            abs(gap @ (other.curvature @ gap if other.curvature.ndim == 2 else other.curvature * gap)) < 1
            for other, gap in gaps
        ):
            kept.append(run)
    return kept


@dataclass(frozen=True)
class Search:
    density: Density
    starts: Starts
    # The search stops when a step would gain less than this.
    tolerance: float
    # Whether to use the Hessian at every step.
    exact: bool

    def climb(self, points: Array) -> list[Run]:
        starts = self.starts
        if not self.exact:
            return lbfgs(self.density, points, starts.bounded, starts.colours, max(self.tolerance, 1e-3))
        together = max(1, 20_000_000 // self.density.size**2)
        blocks = (points[first : first + together] for first in range(0, len(points), together))
        return [run for block in blocks for run in newton(self.density, block, starts.bounded, self.tolerance)]

    def climb_locations_first(self, points: Array) -> list[Run]:
        """With the scales held until the rest is near its best, so that none collapses on the way."""
        rough = newton(self.density, points, self.starts.bounded, 0.1, 20, held=self.starts.floored)
        return self.climb(np.array([run.point for run in rough])) if rough else []

    def modes(self, count: int, hop: bool) -> list[Run]:
        """Where `count` searches end, best first. With `hop`, more start from the best, partly redrawn."""
        points = self.first_points(count)
        runs = distinct(self.climb(points)) if len(points) else []
        rng = np.random.default_rng(0)
        for _ in range(4 if runs and (hop or len(runs) > 1) else 0):
            best, scattered = runs[0], self.starts.scattered
            redrawn = rng.integers(self.density.size, size=(len(scattered), 1)) == self.starts.ranks
            redrawn |= rng.random(scattered.shape)[:, self.starts.ranks] < 0.5 / self.density.size
            mirrored = np.where(self.starts.bounded, scattered, 2 * self.starts.centre - best.point)
            candidates = np.where(
                redrawn, np.where(rng.random((len(scattered), 1)) < 0.1, mirrored, scattered), best.point
            )
            values = self.density.values(candidates)
            # Only a candidate with a dip between it and the best can lie in another basin.
            apart = self.density.values((candidates + best.point) / 2) < np.minimum(values, best.value)
            chosen = np.flatnonzero(apart)[np.argsort(-values[apart])[:count]]
            runs = distinct(runs + (self.climb(candidates[chosen]) if len(chosen) else []))
            if runs[0].value < best.value + 1e-3:
                break
        return runs

    def first_points(self, count: int) -> Array:
        """The centre, the best of the prior's draws, and others as far out as is numerically safe."""
        centre, scattered, bounded = self.starts.centre, self.starts.scattered, self.starts.bounded
        offsets = scattered - centre
        wide = np.resize(_REACHES[:3], count)[:, None, None]
        spread = offsets[:count, None] * np.where(
            bounded, np.minimum(_REACHES[:, None], 1), np.minimum(_REACHES[:, None], wide)
        )
        reaches = np.resize([1, 1, 0.3, 1, 3e-2, 1, 1e-3, 1e-6], len(offsets))[:, None]
        candidates = np.vstack([centre, 0 * centre, centre + reaches * offsets, *(centre + spread)])
        candidates[1:] = np.where(bounded, np.clip(candidates[1:], centre - 6, centre + 6), candidates[1:])
        values = self.density.values(candidates)
        values[np.isposinf(values)] = -np.inf
        screened = len(offsets) + 2
        best = np.argsort(-values[:screened])[: count // 2]
        reference = values[0] if np.isfinite(values[0]) else values.max()
        safe = (values[screened:] > reference - 30 * (abs(reference) + 100)).reshape(-1, len(_REACHES))
        far = screened + np.arange(len(safe)) * len(_REACHES) + safe.argmax(1)
        chosen = dict.fromkeys([0, *best[: max(1, count // 2 - 1)], *far[safe.any(1)]])
        return candidates[[place for place in chosen if np.isfinite(values[place])][:count]]
