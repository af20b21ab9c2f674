"""A look along one coordinate at a time, for peaks that no climb has reached.

A line with many peaks, as that of a period has, is looked at more and more closely until each of them shows.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.views import Slice

# It stands for an impossible point, where the difference of two infinities would be NaN.
_LOWEST = -1e300


@dataclass(frozen=True)
class ScanLine:
    """A density's values along one coordinate, with the others as they are at the `base`."""

    base: Array
    coordinate: int
    places: Array
    values: Array
    # False if much of it has peaks too close together to be told apart.
    is_resolved: bool

    def point(self, place: int) -> Array:
        point = self.base.copy()
        point[self.coordinate] = self.places[place]
        return point

    def peaks(self, across_a_dip: bool) -> Array:
        """The positions of all its peaks, or of those that lie across a dip from the base."""
        peaks, dips = _turns(self.values)
        here = np.searchsorted(self.places, self.base[self.coordinate])
        return peaks[np.searchsorted(dips, peaks) != np.searchsorted(dips, here)] if across_a_dip else peaks


def scan(density: Density, base: Array, knots: Mapping[int, Array], most_places: int = 0) -> list[ScanLine]:
    """A line for each coordinate that has `knots`, which are the places to look at first.

    Where it zigzags, a line may be given up to so many places.
    """
    if not knots:
        return []
    coordinates = np.array(list(knots))
    places = [np.unique(np.append(knots[k], base[k])) for k in coordinates]
    along = Slice.through(density, base, coordinates)

    def points(line: int, places: Array) -> Array:
        return np.where(np.arange(len(coordinates)) == line, places[:, None], base[coordinates])

    def evaluated(points: Array) -> Array:
        return np.nan_to_num(along.values(points), nan=_LOWEST, posinf=_LOWEST, neginf=_LOWEST)

    def refined(line: int, values: Array) -> ScanLine:
        closer = _refined(lambda x: evaluated(points(line, x)), places[line], values, most_places)
        return ScanLine(base, int(coordinates[line]), *closer)

    values = evaluated(np.vstack([points(line, x) for line, x in enumerate(places)]))
    ends = np.cumsum([len(x) for x in places])
    return [refined(line, part) for line, part in enumerate(np.split(values, ends[:-1]))]


def highest_peaks(lines: list[ScanLine], count: int, least: float = -np.inf, across_a_dip: bool = True) -> list[Array]:
    """The points of the lines' highest peaks that are above the `least` value."""
    peaks = [(line.values[k], line, k) for line in lines for k in line.peaks(across_a_dip) if line.values[k] > least]
    return [line.point(k) for _, line, k in sorted(peaks, key=lambda peak: -peak[0])[:count]]


def _turns(values: Array) -> tuple[Array, Array]:
    """The positions of the peaks and of the dips. The ends are neither, and nor is rounding on a level stretch."""
    changes = np.diff(values)
    depths = values.max() - np.maximum(values[1:], values[:-1])
    moves = np.flatnonzero(np.abs(changes) > tuning.LEVEL_CHANGE + tuning.LEVEL_SHARE * depths)
    rises = changes[moves] > 0
    return moves[:-1][rises[:-1] & ~rises[1:]] + 1, moves[:-1][~rises[:-1] & rises[1:]] + 1


def _refined(evaluate: Callable[[Array], Array], places: Array, values: Array, most: int) -> tuple[Array, Array, bool]:
    """Halves the steps wherever the line zigzags, and then beside its highest peaks, so that their heights show."""
    shares, rng = np.linspace(0, 1, len(places)), np.random.default_rng(0)

    def halve(steps: Array) -> None:
        nonlocal places, values, shares
        # Even steps could each span whole waves, and look smooth.
        cuts = rng.uniform(0.35, 0.65, len(steps))
        middles = places[steps] + cuts * np.diff(places)[steps]
        shares = np.insert(shares, steps + 1, shares[steps] + cuts * np.diff(shares)[steps])
        places, values = np.insert(places, steps + 1, middles), np.insert(values, steps + 1, evaluate(middles))

    while len(rough := _zigzags(values)) and len(places) + len(rough) <= most:
        halve(rough)
    is_resolved = bool(np.diff(shares)[rough].sum() < tuning.MOST_UNRESOLVED)
    for _ in range(tuning.PEAK_HALVINGS if len(_turns(values)[0]) > 1 else 0):
        peaks = _turns(values)[0]
        peaks = peaks[np.argsort(-values[peaks])[: tuning.MOST_STARTS]]
        halve(np.unique([peaks - 1, peaks]))
    return places, values, is_resolved


def _zigzags(values: Array) -> Array:
    """The steps near which the line turns so often that there may be more turns between its points."""
    turns = np.sort(np.concatenate(_turns(values)))
    crowded = turns[1:-1][turns[2:] - turns[:-2] < tuning.POINTS_FOR_A_WAVE]
    near = crowded[:, None] + np.arange(-tuning.POINTS_FOR_A_WAVE, tuning.POINTS_FOR_A_WAVE)
    return np.unique(np.clip(near, 0, len(values) - 2))
