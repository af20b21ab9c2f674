"""The centre of a density with many latent coordinates, whose joint mode says little about where its mass lies.

The mode of a multilevel model lies where its effects are all alike, or where a factor has grown to make up for their
shrinking. So the effects are integrated out, by Laplace's method. Its determinant would be too dear to differentiate,
and is taken from how far the density falls at points one sd to either side in each effect. That is a variational bound
on the density of the other parameters, and has no spike that the latter lacks.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.curvature import Curvature, Pattern
from bayesdsl.engines.optimise.lbfgs import lbfgs
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.engines.optimise.views import Held, Leading


@dataclass(frozen=True)
class Smoothing:
    """How a density is averaged. The density may have further coordinates after these, which stay at 0.

    Offsets are rows, and the density is taken on both sides along each.
    """

    pattern: Pattern
    bounded: Array
    # In rows: the side to which each coordinate is moved first.
    signs: Array
    # The largest sd of each coordinate given the rest, which is 0 if it is not latent.
    widest: Array

    @property
    def is_tied(self) -> bool:
        """Whether the latent coordinates are moved together, as their Gaussian would move them."""
        return bool(self.pattern.links and not self.pattern.links.is_rough)

    def offsets(self, curvature: Curvature) -> Array:
        """Those that suit this curvature, given the coordinates that are not latent."""
        sds = np.maximum(np.abs(curvature.diagonal), 1e-12) ** -0.5
        offsets = self.signs * np.minimum(self.widest, sds)
        if self.is_tied and curvature.pattern is self.pattern:
            tied = self.pattern.blocks[0]
            offsets[:, tied] = curvature.local.colour(self.signs[:, tied].T).T * np.minimum(self.widest / sds, 1)[tied]
        return offsets

    def sides(self, density: Density, point: Array, offsets: Array) -> Array:
        """The offsets and their opposites, or shorter ones if the density falls away far more steeply than expected."""
        unmoved, count = Leading(density, np.zeros((1, len(point)))), np.count_nonzero(offsets[0])
        for share in tuning.SPREAD_SHARES:
            sides = share * np.vstack([offsets, -offsets])
            *moved, here = unmoved.values(np.vstack([point + sides, point]))
            if min(moved) >= here - tuning.STEEPEST_FALL * (count + 1) - 1e-3 * abs(here):
                break
        return sides

    def climb(
        self,
        density: Density,
        point: Array,
        offsets: Array,
        tolerance: float,
        held: Array | None = None,
        known: Sequence[Mode] = (),
    ) -> Mode | None:
        """The peak of the averaged density, whose offsets follow its curvature.

        None if the climb cannot begin. If it is heading for one of the `known` modes, it may give that mode.
        """
        if not self.is_tied or held is not None:
            return self._in_turns(density, point, offsets, tolerance, held)
        scales = self.bounded & (self.widest == 0)
        # While the fit is poor the offsets are far too short, and would let the scales run to the joint mode.
        if scales.any():
            first = self._in_turns(density, point, offsets, tuning.held_tolerance(len(point)), scales)
            if first:
                point, offsets = first.point, self.offsets(first.curvature)
        return self._in_turns(density, point, offsets, tolerance * tuning.TIED_CAUTION, None, known)

    @np.errstate(all="ignore")
    def _in_turns(
        self,
        density: Density,
        point: Array,
        offsets: Array,
        tolerance: float,
        held: Array | None,
        known: Sequence[Mode] = (),
    ) -> Mode | None:
        """Climbs the averaged density, and renews the offsets whenever the curvature is measured."""
        sides, anderson, way = self.sides(density, point, offsets), _Anderson(), list[Array]()

        def averaged() -> Density:
            whole = Leading(density, sides)
            return whole if held is None else Held(whole, held)

        def adapt(point: Array, curvature: Curvature) -> Density | None:
            nonlocal offsets, sides
            measured = self.offsets(curvature)
            if np.abs(measured - offsets).sum() > tuning.SPREADS_MOVED * np.abs(measured).sum():
                offsets = anderson.forget(measured)
            elif self.is_tied and held is None and curvature.is_definite:
                way.append(point)
                for mode in known:
                    if self._is_heading_for(mode, way):
                        raise _Arrived(mode)
                if (following := anderson.following(offsets, measured, curvature)) is None:
                    return None
                offsets = following
            else:
                return None
            sides = self.sides(density, point, offsets)
            return averaged()

        try:
            ends = lbfgs(averaged(), point[None], self.pattern, self.bounded, tolerance, adapt)
        except _Arrived as arrival:
            return arrival.mode
        if not ends:
            return None
        loss = 0.5 * np.square(ends[0].distances(ends[0].point + sides)).mean()
        return replace(ends[0], smoothing_loss=float(loss))

    def _is_heading_for(self, mode: Mode, way: list[Array]) -> bool:
        """Whether the last turn came nearer to the mode, and ended where little more than the slow creep is left."""
        if len(way) < 2:
            return False
        gaps = np.abs(np.array(way[-2:]) - mode.point) / mode.curvature.typical_offsets().std(0)
        before, now = np.linalg.norm(gaps[:, self.widest == 0], axis=1)
        is_nearer = now < min(tuning.TIED_ARRIVAL, max((1 - tuning.LEAST_TURN) * before, tuning.SAME_MODE))
        return bool(is_nearer and gaps[1, self.widest > 0].max(initial=0) < tuning.SAME_MODE)


class _Arrived(Exception):
    def __init__(self, mode: Mode) -> None:
        self.mode = mode


class _Anderson:
    """Anderson's acceleration of the turns: the mix of recent offsets whose changes most nearly cancel.

    Offsets that stand still hold the scales back, so each plain turn goes only a small part of the way.
    """

    def __init__(self) -> None:
        self._recent: deque[tuple[Array, Array]] = deque(maxlen=tuning.ANDERSON_MEMORY)

    def forget(self, measured: Array) -> Array:
        self._recent.clear()
        return measured

    def following(self, offsets: Array, measured: Array, curvature: Curvature) -> Array | None:
        """The next offsets, after these led to a curvature with the `measured` ones. None if they have settled."""

        def whitened(rows: Array) -> Array:
            return curvature.local.whiten(rows[:, curvature.pattern.blocks[0]].T).ravel() / len(rows) ** 0.5

        change = whitened(measured - offsets)
        self._recent.append((measured, change))
        if not np.linalg.norm(change) > tuning.LEAST_TURN * tuning.TIED_OFFSETS_LEFT:
            return None
        if len(self._recent) == 1:
            return measured
        results, changes = (np.diff(np.array(part), axis=0) for part in zip(*self._recent, strict=True))
        step = -np.tensordot(np.linalg.lstsq(changes.T, change, tuning.ANDERSON_CUTOFF)[0], results, 1)
        if len(results) > 1 and np.linalg.norm(change + whitened(step)) < tuning.TIED_OFFSETS_LEFT / 2:
            return None
        reach = tuning.LONGEST_EXTRAPOLATION * np.abs(measured).sum()
        return np.asarray(measured + step * reach / max(reach, np.abs(step).sum()))
