"""One climb in a multilevel or large model. The form of its effects and its mode depend on each other, and take turns.

The climb is that of the other parameters with the effects integrated out, as `engines/optimise/smoothing.py` explains.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl import switches
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.transform.gaussian.reparameterise import LATENT_FROM, MOST_IN_SEQUENCE, PseudoData
from bayesdsl.compiler.transform.lowered import Lowered, Options
from bayesdsl.distributions.zero_sum import SUM_TO_ZERO
from bayesdsl.engines import budget, tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.corners import Corners, are_settled
from bayesdsl.engines.optimise.curvature import Pattern
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.engines.optimise.patterns import find_pattern, rough_pattern
from bayesdsl.engines.optimise.smoothing import Smoothing
from bayesdsl.engines.optimise.views import Leading
from bayesdsl.fitting.problem import Problem
from bayesdsl.fitting.search.linearity import is_linear
from bayesdsl.fitting.search.modes import lowered_density, prior_starts
from bayesdsl.fitting.search.pseudo_data import EffectProbe, no_pseudo_data
from bayesdsl.fitting.search.weighing import rough_mode


@dataclass(frozen=True)
class Start:
    """A point, with the pseudo-data that turn its scores into effects."""

    point: Array
    pseudo_data: dict[str, PseudoData]


@dataclass(frozen=True, eq=False)
class MarginalMode:
    """Where a climb ended, in the form of the effects that suits that place."""

    mode: Mode
    pseudo_data: dict[str, PseudoData]
    probe: EffectProbe

    @functools.cached_property
    def effects(self) -> dict[Variable, Array]:
        """Each effect's flat values at the mode, in the first row, and at some draws of its Gaussian in the others."""
        return self.probe.effects(np.vstack([self.mode.point, self.mode.point + self.offsets]), self.pseudo_data)

    @functools.cached_property
    def offsets(self) -> Array:
        return self.mode.curvature.typical_offsets()


class MarginalClimber:
    """Climbs to a mode of the marginal posterior, measuring the effects' pseudo-data again as it goes.

    It works on one graph, in which the pseudo-data are inputs and further coordinates nudge the effects.
    """

    def __init__(self, problem: Problem, effects: Sequence[Variable]) -> None:
        self.no_pseudo_data = no_pseudo_data(problem.program, effects)
        self.lowered, self._density = lowered_density(
            problem, Options(pseudo_data=self.no_pseudo_data, adjustable=True)
        )
        self.probe = EffectProbe(self.lowered)
        self.is_linear = is_linear(problem.program)
        self.scores, self.latent = self.lowered.scores, self.lowered.scores.copy()
        for variable, place in self.lowered.places.items():
            self.latent[place] |= variable.node.size >= LATENT_FROM and variable.structure in (None, SUM_TO_ZERO)
        self.starts = prior_starts(self.lowered, self._density)
        # The work of one density, and the most for a climb with coordinates held.
        self.work, self.held_work = self._density.work, math.inf
        self._corners = Corners(self._density)
        self._smoothing: Smoothing | None = None

    @property
    def gradient_work(self) -> float:
        """The work of one gradient in NumPy, which for a long loop is far more than compiled code needs."""
        return tuning.GRADIENT_WORK * self._density.cost.work(1)

    def density(self, pseudo_data: dict[str, PseudoData]) -> Leading:
        """The density under these pseudo-data, with no nudges."""
        return Leading(self._adjustable(pseudo_data), np.zeros((1, self.lowered.size)))

    def _adjustable(self, pseudo_data: dict[str, PseudoData]) -> Density:
        return self._density.given(self.lowered.inputs(pseudo_data))

    def without_scores(self, point: Array) -> Array:
        """The point with its scores at 0, where the density is about that with the effects integrated out."""
        return np.where(self.scores, 0, point)

    def centred(self, start: Start, given: dict[Variable, Array] | None = None) -> Start:
        """The start with its pseudo-data measured at its own effects, or at those that are `given`."""
        point = self.density(start.pseudo_data).whole_points(start.point[None])[0]
        for variable, values in (given or {}).items():
            if self.probe.is_scaled_by_hand(variable):
                point[self.lowered.places[variable]] = values.ravel()
            else:
                present = self.probe.effects(point[None], start.pseudo_data)[variable][0]
                point[self.lowered.nudges[variable]] = values.ravel() - present
        # So far from the mode, the slope says nothing that a Gaussian could describe.
        pseudo_data = self.probe.measure(
            self._adjustable(start.pseudo_data), start.pseudo_data, point[None], with_slope=False
        )
        effects = self.probe.effects(point[None], start.pseudo_data)
        kept = {v: effects[v][0] + point[self.lowered.nudges[v]] for v in self.probe.independent}
        return self.restarted(start.point, pseudo_data, kept)

    def restarted(self, point: Array, pseudo_data: dict[str, PseudoData], effects: dict[Variable, Array]) -> Start:
        """Makes a start under new pseudo-data.

        With the effects where they were, which may be one of several peaks; or if it is linear, at scores of 0.
        """
        point, kept = self.without_scores(point), {v: effects[v] for v in self.probe.independent if v in effects}
        return Start(point if self.is_linear else self.probe.with_effects(point, pseudo_data, kept), pseudo_data)

    def climb(
        self, start: Start, held: Array | None = None, offsets: Array | None = None, known: Sequence[Mode] = ()
    ) -> Mode | None:
        """Climbs once, leaving the pseudo-data as they are. None if the density is not finite at the start."""
        self._smoothing = self._smoothing or self._plan_smoothing(start)
        tolerance = tuning.MARGINAL_TOLERANCE if held is None else tuning.held_tolerance(int(self.latent.sum()))
        smoothing = self._smoothing
        offsets = smoothing.signs * self.scores if offsets is None else offsets
        if held is not None and smoothing.pattern.products > tuning.MOST_HELD_PRODUCTS:
            smoothing = replace(smoothing, pattern=Pattern.diagonal(self.starts.colours))
        if held is not None and not self.is_linear:
            # An offset as wide as a held scale could reach a peak of the likelihood that the effect itself is far from.
            smoothing, offsets = replace(smoothing, widest=self.without_scores(smoothing.widest)), 0 * offsets
        if held is None and self._corners and switches.enabled("round_corners"):
            return self._climb_rounded(start, offsets, known)
        with budget.limited_to(math.inf if held is None else self.held_work):
            return smoothing.climb(self._adjustable(start.pseudo_data), start.point, offsets, tolerance, held, known)

    def _climb_rounded(self, start: Start, offsets: Array, known: Sequence[Mode]) -> Mode | None:
        """The corners are rounded by the spread of the last turn's Gaussian, until that has settled."""
        assert self._smoothing
        inputs, earlier = self.lowered.inputs(start.pseudo_data), None
        mode = rough_mode(self.density(start.pseudo_data), self.starts, start.point)
        for _ in range(tuning.MOST_ROUNDINGS):
            widths = self._corners.widths(mode.point + mode.curvature.typical_offsets(), inputs)
            if earlier is not None and (are_settled(widths, earlier) or budget.is_spent()):
                break
            density = (self._corners.density if widths else self._density).given(inputs | widths)
            reached = self._smoothing.climb(density, mode.point, offsets, tuning.MARGINAL_TOLERANCE, known=known)
            if reached is None or reached in known:
                return reached or (None if earlier is None else mode)
            mode, earlier = replace(reached, has_corners=bool(widths)), widths
            offsets = self._smoothing.offsets(mode.curvature)
        return mode

    def remeasured(self, mode: Mode, pseudo_data: dict[str, PseudoData]) -> Start:
        """The place of a mode that was reached under this pseudo-data, with the pseudo-data that are measured there."""
        assert self._smoothing
        density = self._adjustable(pseudo_data)
        sides = self._smoothing.sides(density, mode.point, self._smoothing.offsets(mode.curvature))
        points = Leading(density, sides).whole_points(mode.point[None])
        effects = {} if self.is_linear else self.probe.effects(mode.point[None], pseudo_data)
        kept = {v: values[0] for v, values in effects.items()}
        return self.restarted(mode.point, self.probe.measure(density, pseudo_data, points, mode.converged), kept)

    def find_mode(self, start: Start, known: Sequence[MarginalMode]) -> MarginalMode | None:
        """Climbs and measures the pseudo-data in turn, until they stop changing.

        None if the climb cannot begin, or comes to one of the `known` ends.
        """
        end, offsets, has_slope = None, None, False
        peaks = [other.mode for other in known if other.mode.is_peak]
        for turn in range(tuning.MOST_MARGINAL_TURNS):
            if (mode := self.climb(start, offsets=offsets, known=peaks)) is None:
                break
            if mode in peaks:
                return None
            end = MarginalMode(mode, start.pseudo_data, self.probe)
            if any(_is_as_good(other.mode, mode) and self.are_alike(end, other) for other in known):
                return None
            if not start.pseudo_data or (budget.is_spent() and not mode.converged):
                break
            start = self.remeasured(mode, start.pseudo_data)
            # Only pseudo-data that were measured at a peak include the slope, which centres the scores.
            is_final = has_slope if mode.converged else turn > 0
            if is_final and all(_is_near(start.pseudo_data[key], earlier) for key, earlier in end.pseudo_data.items()):
                break
            has_slope = mode.converged
            assert self._smoothing
            offsets = self._smoothing.offsets(mode.curvature)
            offsets = offsets if self._smoothing.is_tied else np.where(self.scores, self._smoothing.signs, offsets)
        return end

    @np.errstate(all="ignore")
    def are_alike(self, end: MarginalMode, other: MarginalMode) -> bool:
        """Whether each of the few parameters is within a few sds of the other's, and most of each long vector is."""
        gaps = np.abs(end.mode.point - other.mode.point) / np.minimum(end.offsets.std(0), other.offsets.std(0))
        if np.any(gaps[~self.latent] > tuning.SAME_MODE):
            return False
        vectors = [gaps[place] for v, place in self.lowered.places.items() if v not in other.effects]
        for variable, (values, *drawn) in other.effects.items():
            gaps = np.abs(end.effects[variable][0] - values)
            vectors.append(gaps / np.median(np.abs(drawn - values), 0) / 1.5)
        if any(np.any(x > tuning.FAR_APART) for x in vectors):
            return False
        return not any(np.count_nonzero(x > tuning.SAME_MODE) > tuning.MOST_APART * len(x) for x in vectors)

    def _plan_smoothing(self, start: Start) -> Smoothing:
        size, starts, rng = self.lowered.size, self.starts, np.random.default_rng(0)
        pattern, long = Pattern.diagonal(starts.colours), _long_vectors(self.lowered)
        # The scores of a hidden sequence are all slightly coupled, and a dense matrix of that would say nothing.
        steps = sum(variable.node.size for variable in self.lowered.effects if variable.stepping)
        if switches.enabled("sparse_metric") and steps <= tuning.MOST_DENSE_STEPS:
            # Away from the zeros, at which a product hides the coupling of its factors.
            nearby = start.point + rng.standard_normal(size) * np.where(self.scores | starts.bounded, 0.03, 1e-4)
            blocks = _candidate_blocks(self.lowered)
            pattern = find_pattern(self.density(start.pseudo_data), nearby, blocks, starts.colours, long)
        elif switches.enabled("sparse_metric"):
            pattern = rough_pattern(starts.colours, long)
        pairs = tuning.offset_pairs(pattern.products * self._density.work)
        signs = rng.choice([-1.0, 1.0], (pairs, size))[:, starts.ranks]
        widest = np.where(self.scores, 1, np.where(self.latent, np.where(starts.bounded, 1, np.inf), 0))
        return Smoothing(pattern, starts.bounded, signs, widest)


def _is_as_good(known: Mode, other: Mode) -> bool:
    if known.is_peak != other.is_peak:
        return known.is_peak
    return not (other.is_peak and other.log_mass > known.log_mass + tuning.CLEARLY_MORE)


def _is_near(pseudo_data: PseudoData, earlier: PseudoData) -> bool:
    change = np.abs(pseudo_data.precision - earlier.precision).sum()
    return bool(change <= tuning.PSEUDO_DATA_TOLERANCE * np.abs(pseudo_data.precision).sum())


def _long_vectors(lowered: Lowered) -> Array:
    """The coordinates of all but the smallest variables, which are few enough together for a dense border."""
    places = sorted(lowered.places.values(), key=lambda place: place.stop - place.start)
    sizes = np.array([place.stop - place.start for place in places])
    is_long = (sizes.cumsum() > tuning.MOST_BORDER) | (sizes > max(tuning.SMALL_VARIABLE, sizes[-1] / 4))
    is_long &= sizes > tuning.SMALL_VARIABLE
    return np.sort([k for place in itertools.compress(places, is_long) for k in range(place.start, place.stop)])


def _candidate_blocks(lowered: Lowered) -> Iterator[Array]:
    """Coordinates that may fall into groups, most first: all the arrays of one length together, or each alone."""
    by_length: dict[int, list[Array]] = {}
    for variable, place in lowered.places.items():
        if variable.structure or variable.node.size < 2:
            continue
        coordinates = np.arange(place.start, place.stop).reshape(variable.node.shape)
        if coordinates.ndim > 2:
            coordinates = coordinates.reshape(-1, coordinates.shape[-1])
        if coordinates.ndim == 2 and len(coordinates) > coordinates.shape[1]:
            coordinates = coordinates.T
        if coordinates.ndim == 2 and len(coordinates) <= MOST_IN_SEQUENCE:
            by_length.setdefault(coordinates.shape[1], []).append(coordinates)
        else:
            by_length.setdefault(coordinates.size, []).append(coordinates.reshape(1, -1))
    candidates = [np.vstack(arrays) for arrays in by_length.values() if len(arrays) > 1]
    candidates += [array for arrays in by_length.values() for array in arrays]
    yield from sorted(candidates, key=lambda blocks: len(blocks) - blocks.size)[:6]
