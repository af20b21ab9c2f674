"""A density on a grid, and the search for a box that holds its mass."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.engines import tuning

Array = np.ndarray
LogDensity = Callable[[Array], Array]


@dataclass(frozen=True)
class Side:
    """One element's stretch of the grid."""

    low: float
    high: float
    # The ends of the element's range, which the grid cannot pass.
    floor: float = -math.inf
    ceiling: float = math.inf
    whole: bool = False
    # Whether the density is undefined at the very ends of the range.
    open: bool = False
    # Whether the user chose the stretch.
    fixed: bool = False

    def axis(self, points: int) -> Array:
        values = np.linspace(self.low, self.high, points)
        return np.unique(np.round(values)) if self.whole else values

    def moved(self, low: float, high: float) -> Side:
        low, high = max(low, self.floor), min(high, self.ceiling)
        return (
            replace(self, low=math.floor(low), high=math.ceil(high))
            if self.whole
            else replace(self, low=low, high=high)
        )

    def edge_shares(self, marginal: Array) -> tuple[float, float]:
        """The density at each end as a share of the largest, or 0 where the range itself ends."""
        ends = marginal[[0, -1]] / marginal.max() * (1 if self.whole else 2)
        return float(ends[0]) * (self.low > self.floor), float(ends[1]) * (self.high < self.ceiling)


def _evaluated(log_density: LogDensity, axes: Sequence[Array]) -> Array:
    shape = tuple(map(len, axes))
    logs = np.empty(math.prod(shape))
    for start in range(0, logs.size, tuning.GRID_CHUNK):
        places = np.unravel_index(np.arange(start, min(start + tuning.GRID_CHUNK, logs.size)), shape)
        logs[start : start + tuning.GRID_CHUNK] = log_density(
            np.stack([x[k] for x, k in zip(axes, places, strict=True)], 1)
        )
    logs[np.isnan(logs)] = -np.inf
    return logs.reshape(shape)


@np.errstate(all="ignore")
def _mend_pole(log_density: LogDensity, probes: list[Array], logs: Array, place: int, end: int, axis: Array) -> None:
    """Where the density grows as distance^(a - 1) towards the end of a range, reweighs the last two points.

    The weights are Navot's (1961), with polynomials in place of the zeta function. They are infinite if a is 0.
    """
    next_in = 1 if end == 0 else -2
    step = axis[next_in] - axis[end]
    points = np.append(probes[place][end], axis[end] + step * np.array([tuning.NEAR_END, tuning.NEARER_END]))
    values = _evaluated(log_density, [*probes[:place], points, *probes[place + 1 :]])
    (plain, near, nearer), lines = np.moveaxis(values, place, 0), np.moveaxis(logs, place, 0)
    a = 1 + (near - nearer) / np.log((points[1] - axis[end]) / (points[2] - axis[end]))
    # A pole on a line that holds next to nothing is the neck of a funnel, and has no mass.
    pole = (a < 0.98) & np.isfinite(a) & (lines[next_in] > np.max(logs, initial=-np.inf, where=logs < np.inf) - 30)
    moved = np.polyval([-0.2301, 0.6801, -0.8664, 0.4987], a)
    steps = np.where(a > 1e-5, 1 / a - np.euler_gamma + 0.0728 * a + 0.0044 * a**2 - moved, np.inf)
    # Where two poles meet, the line already has the other's weight.
    earlier = np.nan_to_num(lines[end] - plain, posinf=0, neginf=0)
    lines[end] = np.where(pole, near + earlier + np.log(2 * steps * tuning.NEAR_END ** (1 - a)), lines[end])
    lines[next_in] += np.where(pole & (a > 0), np.log1p(moved), 0)


def weigh(log_density: LogDensity, sides: Sequence[Side], axes: Sequence[Array]) -> Array | None:
    """Normalised weights by the trapezoid rule, or None if the density is 0 everywhere or its integral infinite."""
    probes = [axis.copy() for axis in axes]
    ends = [
        (place, end)
        for place, side in enumerate(sides)
        for end, reached in ((0, side.low <= side.floor), (-1, side.high >= side.ceiling))
        if reached and not side.whole
    ]
    for place, end in ends:
        probes[place][end] += sides[place].open * (axes[place][1 if end == 0 else -2] - axes[place][end]) * tuning.INSET
    logs = _evaluated(log_density, probes)
    for place, end in ends:
        _mend_pole(log_density, probes, logs, place, end, axes[place])
    if not np.isfinite(top := logs.max()):
        return None
    weights = np.exp(np.subtract(logs, top, out=logs), out=logs)
    for place, side in enumerate(sides):
        if not side.whole:
            np.moveaxis(weights, place, 0)[[0, -1]] /= 2
    return np.asarray(np.divide(weights, weights.sum(), out=weights))


def across_a_ridge(weights: Array, sides: Sequence[Side]) -> list[int]:
    """The axes along which, once the other elements are fixed, the density is narrower than the grid can show.

    Each marginal may then look smooth, while what depends on several elements is wrong.
    """
    return [
        place
        for place, side in enumerate(sides)
        if not side.whole
        and weights.max(place).sum() > max(tuning.UNRESOLVED_SHARE, marginal(weights, place).max() + 0.1)
    ]


def marginal(weights: Array, place: int) -> Array:
    """The weights summed over every axis but one."""
    return np.asarray(np.moveaxis(weights, place, 0).reshape(weights.shape[place], -1).sum(1))


def fit_box(log_density: LogDensity, sides: Sequence[Side]) -> list[Side]:
    """Grows each side until the density has faded at its ends, and trims what holds nothing."""
    points = {1: 400, 2: 80, 3: 28}.get(len(sides), 14)
    sides = list(sides)
    for _ in range(tuning.MOST_GRID_ROUNDS if not all(side.fixed for side in sides) else 0):
        axes = [side.axis(points) for side in sides]
        weights = weigh(log_density, sides, axes)
        if weights is None:
            break
        adjusted = [
            side if side.fixed else _adjusted(side, axes[k], marginal(weights, k)) for k, side in enumerate(sides)
        ]
        if adjusted == sides:
            break
        sides = adjusted
    # A bounded range is kept whole, as in the book, unless most of it would be wasted.
    share = 0.25 if len(sides) == 1 else 0.6
    return [
        side.moved(side.floor, side.ceiling)
        if not side.fixed and side.high - side.low >= share * (side.ceiling - side.floor)
        else side
        for side in sides
    ]


def _adjusted(side: Side, axis: Array, masses: Array) -> Side:
    width = max(side.high - side.low, side.whole)
    below, above = (share > tuning.FADED for share in side.edge_shares(masses))
    if below or above:
        return side.moved(side.low - below * width / 2, side.high + above * width / 2)
    held = np.flatnonzero(masses > tuning.FADED / 10 * masses.max())
    low, high = axis[max(held[0] - 1, 0)], axis[min(held[-1] + 1, len(axis) - 1)]
    return side.moved(low, high) if high - low < 0.75 * width else side
