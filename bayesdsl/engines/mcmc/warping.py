"""A change of variables that takes the skew out of a coordinate, such as a scale's logarithm.

A scale that may be near 0 has, on the log scale, a long exponential tail below and a cliff above. Trajectories that
suit a Gaussian are too short for the first, and their steps too long for the second.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.graph.op import Array


@dataclass(frozen=True)
class Warp:
    """Each of some coordinates x is centre + h(t)/rate, where t is rate*(y - centre). Points are columns.

    The slope of h is 1 at 0. It grows in proportion to -t below, and falls to the floor above.
    """

    coordinates: Array
    centres: Array
    rates: Array

    def astype(self, dtype: type) -> Warp:
        return Warp(self.coordinates, self.centres.astype(dtype), self.rates.astype(dtype))

    def apply(self, points: Array) -> tuple[Array, Array]:
        """Overwrites y with x. Gives dx/dy, and the slope of its log."""
        t = (points[self.coordinates] - self.centres) * self.rates
        moved, bend, angle = _bent(t)
        points[self.coordinates] = self.centres + moved / self.rates
        stretch = tuning.WARP_FLOOR + bend
        return stretch, bend * self.rates / (-stretch * np.cosh(angle))

    def undo(self, points: Array) -> None:
        """Overwrites x with y, near enough for a warm-up."""
        points[self.coordinates] = (
            self.centres + _unbent((points[self.coordinates] - self.centres) * self.rates) / self.rates
        )


def _bent(t: Array) -> tuple[Array, Array, Array]:
    """h(t), its slope less the floor, and asinh(t)."""
    angle = np.arcsinh(t)
    bend = (1 - tuning.WARP_FLOOR) * np.exp(-angle)
    return t * (tuning.WARP_FLOOR + bend / 2) + (1 - tuning.WARP_FLOOR) / 2 * angle, bend, angle


def _unbent(moved: Array) -> Array:
    grid = np.sinh(np.linspace(-4, 4, 101))
    return np.asarray(np.interp(moved, _bent(grid)[0], grid))


def _skews(rows: Array) -> Array:
    offsets = rows - rows.mean(-1, keepdims=True)
    squares = np.square(offsets)
    return np.asarray((squares * offsets).mean(-1) / squares.mean(-1) ** 1.5)


def fitted_warp(coordinates: Array, draws: Array) -> Warp | None:
    """The warp that best removes the skew of the draws, which have a row for each coordinate; None if none is."""
    is_skewed = np.abs(_skews(draws)) > tuning.LEAST_SKEW + math.sqrt(6 / draws.shape[1])
    if not is_skewed.any():
        return None
    draws = draws[is_skewed]
    centres, sds = np.median(draws, 1, keepdims=True), draws.std(1, keepdims=True)
    best = np.abs(_skews(_unbent(tuning.BENDS[:, None, None] * (draws - centres) / sds))).argmin(0)
    return Warp(coordinates[is_skewed], centres, tuning.BENDS[best, None] / sds)
