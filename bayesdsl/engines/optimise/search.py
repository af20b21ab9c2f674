"""The search for the modes of a density with few coordinates: climbs from many starts, then scans from the best."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.curvature import Pattern
from bayesdsl.engines.optimise.lbfgs import lbfgs
from bayesdsl.engines.optimise.mode import Mode, distinct
from bayesdsl.engines.optimise.newton import newton
from bayesdsl.engines.optimise.scan import ScanLine, highest_peaks, scan
from bayesdsl.engines.optimise.starts import Starts
from bayesdsl.engines.optimise.views import Held


@dataclass(frozen=True)
class Search:
    """Climbs a density from many starts. Its methods give the distinct ends of their climbs, highest first."""

    density: Density
    starts: Starts
    # A climb stops when a step would gain less than this.
    tolerance: float
    # Whether to use the Hessian at every step.
    uses_newton: bool

    def climb(self, points: Array, held: Array | None = None) -> list[Mode]:
        """From each of the points, in rows. The `held` coordinates do not move, and the others only roughly."""
        density = self.density if held is None else Held(self.density, held)
        tolerance = self.tolerance if held is None else tuning.HELD_TOLERANCE
        if not len(points):
            return []
        if not self.uses_newton:
            pattern = Pattern.diagonal(self.starts.colours)
            return distinct(
                lbfgs(density, points, pattern, self.starts.bounded, max(tolerance, tuning.LBFGS_TOLERANCE))
            )
        steps = tuning.MOST_NEWTON_STEPS if held is None else tuning.MOST_HELD_STEPS
        together = max(1, tuning.MOST_ELEMENTS_AT_ONCE // density.size**2)
        batches = np.split(points, range(together, len(points), together))
        return distinct(
            [end for batch in batches for end in newton(density, batch, self.starts.bounded, tolerance, steps)]
        )

    def from_prior(self, count: int) -> list[Mode]:
        """Climbs from so many starts, which are taken from the user's start and the prior."""
        return self.climb(self.starts.first_points(self.density, count))

    def locations_first(self, points: Array) -> list[Mode]:
        """Climbs from these points in two stages.

        With the scales held until the rest is near its best, so that none runs away while the fit is poor.
        """
        return self.climb(np.array([end.point for end in self.climb(points, held=self.starts.floored)]))

    def at_other_scales(self, mode: Mode) -> list[Mode]:
        """Outcomes far from a prior mean can be fitted against the prior, or put down to noise. These try the other.

        The starts are the closest fit to the data and the prior's own middle, each with the scales that suit it.
        """
        starts, size = self.starts, self.density.size
        bases: list[tuple[Array, Array]] = []
        for scale in starts.leaning_scales(mode, np.arange(size)):
            held = np.arange(size) == scale
            # A precision narrows the noise by growing.
            points = mode.point + tuning.NARROWING * np.array([[-1], [1]]) * held
            bases += [(end.point, np.array([scale])) for end in self.climb(points, held)]
        surprises = starts.surprises(mode.point)
        for moved in (surprises & ~starts.floored, surprises):
            if moved.any():
                scales = np.flatnonzero(starts.floored & ~moved)[: tuning.MOST_SCALES]
                bases.append((np.where(moved, starts.middle, mode.point), scales))
        points = []
        for base, scales in bases:
            lines = scan(self.density, base, {int(k): starts.scale_knots(k, mode.point) for k in scales})
            points += highest_peaks(lines, 1, across_a_dip=False)
        return self.climb(np.array(points))

    def scan_through(self, point: Array) -> list[ScanLine]:
        """Scans the density along one coordinate at a time, across its prior.

        It takes as many coordinates as can be afforded, with the elements of long vectors last.
        """
        order = np.lexsort([self.starts.ranks, np.bincount(self.starts.colours)[self.starts.colours]])
        scanned = order[: tuning.most_lines(self.density.work)]
        knots = {int(k): self.starts.prior_knots(k, point) for k in scanned}
        return scan(self.density, point, knots, tuning.most_scanned(self.density.work))

    def extended(self, ends: list[Mode], count: int) -> tuple[list[Mode], list[ScanLine]]:
        """Adds the ends that scans lead to from the highest one, again while that changes. Gives the last scan too."""
        lines: list[ScanLine] = []
        rng = np.random.default_rng(0)
        for _ in range(tuning.MOST_SCANS if ends else 0):
            highest = ends[0]
            lines = self.scan_through(highest.point)
            points = highest_peaks(lines, count)
            # Where climbs have ended apart, a mode that no one line reaches is likely too.
            if len(ends) > 1:
                points += list(self.starts.redrawn(self.density, highest, count, rng))
            ends = distinct(ends + self.climb(np.array(points)))
            if ends[0].value < highest.value + 1e-3:
                break
        return ends, lines
