"""A density on a grid, and the search for a box that holds its mass."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

Array = np.ndarray
LogDensity = Callable[[Array], Array]

_CHUNK = 1 << 16
# A box is grown until the marginal density at its edge is this small a share of the largest.
_FADED = 1e-7
_MOST_ROUNDS = 40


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


def weigh(log_density: LogDensity, sides: Sequence[Side], axes: Sequence[Array]) -> Array | None:
    """Normalised weights by the trapezoid rule, or None if the density is 0 everywhere or infinite somewhere."""
    probes = [axis.copy() for axis in axes]
    for side, probe in zip(sides, probes, strict=True):
        if side.open:
            inset = (probe[1] - probe[0]) / 8
            probe[[0, -1]] += inset * (side.low <= side.floor), -inset * (side.high >= side.ceiling)
    shape = tuple(map(len, axes))
    logs = np.empty(math.prod(shape))
    for start in range(0, logs.size, _CHUNK):
        places = np.unravel_index(np.arange(start, min(start + _CHUNK, logs.size)), shape)
        logs[start : start + _CHUNK] = log_density(np.stack([x[k] for x, k in zip(probes, places, strict=True)], 1))
    logs[np.isnan(logs)] = -np.inf
    if not np.isfinite(top := logs.max()):
        return None
    weights = np.exp(np.subtract(logs, top, out=logs), out=logs).reshape(shape)
    for place, side in enumerate(sides):
        if not side.whole:
            np.moveaxis(weights, place, 0)[[0, -1]] /= 2
    return np.asarray(np.divide(weights, weights.sum(), out=weights))


def marginal(weights: Array, place: int) -> Array:
    return np.asarray(np.moveaxis(weights, place, 0).reshape(weights.shape[place], -1).sum(1))


def fit_box(log_density: LogDensity, sides: Sequence[Side]) -> list[Side]:
    """Grows each side until the density has faded at its ends, and trims what holds nothing."""
    points = {1: 400, 2: 80, 3: 28}.get(len(sides), 14)
    sides = list(sides)
    for _ in range(_MOST_ROUNDS if not all(side.fixed for side in sides) else 0):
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
    below, above = (share > _FADED for share in side.edge_shares(masses))
    if below or above:
        return side.moved(side.low - below * width / 2, side.high + above * width / 2)
    held = np.flatnonzero(masses > _FADED / 10 * masses.max())
    low, high = axis[max(held[0] - 1, 0)], axis[min(held[-1] + 1, len(axis) - 1)]
    return side.moved(low, high) if high - low < 0.75 * width else side
