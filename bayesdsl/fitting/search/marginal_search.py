"""The search for the modes of a multilevel or large model, over the parameters that remain beside its effects.

Such a posterior can have several modes though the model is linear. A narrow spread of the groups goes with the slope
between them, and a wide one with the slope within them. A prior on a precision has a peak of its own. Outcomes far from
a prior mean can be explained by a wide spread. No small step leads from one of these to another, so each has a start.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.engines import budget, tuning
from bayesdsl.engines.density import Array
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.engines.optimise.scan import highest_peaks, scan
from bayesdsl.engines.optimise.search import Search
from bayesdsl.engines.optimise.views import Slice
from bayesdsl.errors import BayesWarning
from bayesdsl.fitting.problem import Problem
from bayesdsl.fitting.search.group_scans import at_other_peaks
from bayesdsl.fitting.search.marginal_climb import MarginalClimber, MarginalMode, Start
from bayesdsl.fitting.search.modes import find_modes, is_usable, unresolved_warnings
from bayesdsl.fitting.search.pooling import Scale, find_scales
from bayesdsl.fitting.search.starts import given_effects, prior_conflict
from bayesdsl.graph.node import inputs_under


class MarginalSearch:
    """`run` climbs from each of the starts that `_later_starts` lists, and keeps the distinct `ends`, best first.

    Each climb and each kind of start has a budget of its own, so that one that leads nowhere starves no other.
    """

    def __init__(self, problem: Problem, effects: Sequence[Variable]) -> None:
        self._problem, self.climber = problem, MarginalClimber(problem, effects)
        self.ends: list[MarginalMode] = []
        self.warnings: list[BayesWarning] = []
        # Whether some start was left untried, for lack of work.
        self.is_cut_short = False
        self._first_work = tuning.share_of_nuts(tuning.FIRST_CLIMB_SHARE, self.climber.lowered.size, self.climber.work)
        self._measured: dict[MarginalMode, list[Scale]] = {}
        self._scanned: set[MarginalMode] = set()

    @property
    def is_affordable(self) -> bool:
        """Whether the first climb would get anywhere within its budget."""
        return not budget.Budget(self._first_work, tuning.FEWEST_GRADIENTS * self.climber.gradient_work).is_spent

    def run(self, first: Sequence[Start] = ()) -> None:
        """Climbs from every start. Any `first` starts take the place of the user's and the prior's."""
        climber = self.climber
        with budget.limited_to(math.inf) as spending:
            for start in map(climber.centred, first) if first else self._from_user_and_prior():
                self._climb_from(start, self._first_work)
        climber.held_work = work = tuning.later_climb_work(climber.lowered.size, climber.work, spending.spent)
        left = tuning.share_of_nuts(tuning.SEARCH_SHARE, climber.lowered.size, climber.work) - spending.spent
        with budget.limited_to(math.inf) as later:
            for starts in self._later_starts():
                if budget.Budget(left, later.spent).is_spent and self.ends:
                    self.is_cut_short = True
                    break
                self._climb_from_each(starts, work)

    def _climb_from_each(self, starts: Iterable[Start], work: float) -> None:
        """With this work for each climb, until that of a few has gone on the starts and their climbs."""
        allowed, starts = tuning.CLIMBS_FOR_A_KIND * work, iter(starts)
        spending = budget.Budget(allowed)
        while not spending.is_spent:
            with budget.limited_to(allowed) as making:
                start = next(starts, None)
            if start is None:
                self.is_cut_short |= making.is_spent
                return
            spending.spent += making.spent + self._climb_from(start, work)
        self.is_cut_short = True

    def _climb_from(self, start: Start, work: float) -> float:
        """Keeps the end of a climb, and gives the work that it took. One that runs out of it far below is dropped."""
        with budget.limited_to(work if self.ends else self._first_work) as spending:
            end = self.climber.find_mode(start, self.ends)
        if end and self.ends and spending.is_spent and not end.mode.converged:
            heights = [x.mode.least_log_mass(self.climber.starts.bounded) for x in (end, self.ends[0])]
            if heights[0] < heights[1] - tuning.FAR_BELOW:
                return spending.spent
            if work < self._first_work and self.ends[0].mode.converged:
                return spending.spent + self._climb_from(Start(end.mode.point, end.pseudo_data), self._first_work)
        if end:
            others = [other for other in self.ends if not self.climber.are_alike(end, other)]
            self.ends = sorted([*others, end], key=self._rank, reverse=True)
        return spending.spent

    def _rank(self, end: MarginalMode) -> float:
        bounded = self.climber.starts.bounded
        if is_usable(end.mode, bounded):
            return end.mode.log_mass
        return end.mode.least_log_mass(bounded) + math.log(tuning.NEGLIGIBLE_SHARE)

    def _later_starts(self) -> Iterator[Iterator[Start]]:
        """Every kind of start, in order. Each start is made only when it is reached, from the best end so far."""
        if not self.ends or self._is_doubtful(self.ends[0].mode):
            yield self._from_prior_draws()
        if not self.ends:
            return
        yield from self._at_other_scales()
        if not self.climber.is_linear:
            best = self.ends[0]
            yield self._from_pooled_modes()
            yield self._along_priors()
            yield self._along_each_group()
            if self.ends[0] is not best:
                yield from self._at_other_scales()
            yield self._mirror_images()
        if len(self.ends) > 1 and len(self._pooling()) > 1:
            for scale in self._pooling()[: tuning.MOST_SCALES_ALONE]:
                yield self._pooled_and_unpooled([scale.coordinate])
        yield self._along_scales()

    def _at_other_scales(self) -> Iterator[Iterator[Start]]:
        yield self._along_scales()
        in_likelihood = inputs_under(node for term in self._problem.program.terms for node in term.nodes())
        # With no coefficient or noise to follow it, the scan along a linear model's only scale has shown everything.
        if len(in_likelihood) > 1 or len(self._pooling()) > 1 or not self.climber.is_linear:
            yield self._pooled_and_unpooled([scale.coordinate for scale in self._pooling()])
        yield self._closest_fits()

    def in_best_form(self, end: MarginalMode) -> Mode:
        """Another end, at the scores that it has under the best one's pseudo-data, so that chains can start there."""
        climber, pseudo_data = self.climber, self.ends[0].pseudo_data
        centre = climber.without_scores(end.mode.point)
        alike = climber.probe.with_effects(centre, pseudo_data, {v: values[0] for v, values in end.effects.items()})
        for point in (alike, centre) if pseudo_data else ():
            if reached := climber.climb(Start(point, pseudo_data), held=~climber.scores):
                return replace(end.mode, point=reached.point)
        return end.mode

    def _from_user_and_prior(self) -> Iterator[Start]:
        climber, starts = self.climber, self.climber.starts
        if self._problem.program.start:
            given = given_effects(climber.lowered)
            start = climber.centred(Start(starts.centre, climber.no_pseudo_data), given)
            # Until the rest suits them, the first steps would throw the given values away.
            held = starts.centre != starts.middle
            for variable in given:
                held[climber.lowered.places[variable]] = not climber.is_linear
            mode = climber.climb(start, held)
            yield climber.remeasured(mode, start.pseudo_data) if mode else start
        yield climber.centred(Start(starts.middle, climber.no_pseudo_data))

    def _is_doubtful(self, mode: Mode) -> bool:
        starts = self.climber.starts
        return not is_usable(mode, starts.bounded) or prior_conflict(self.climber.lowered, starts, mode.point)

    def _from_prior_draws(self) -> Iterator[Start]:
        """The likeliest of the prior's draws, and its middle with every scale narrower."""
        climber, starts = self.climber, self.climber.starts
        draws = starts.first_points(climber.density(climber.no_pseudo_data), tuning.PRIOR_DRAWS_CLIMBED + 1)
        for point in (*draws, starts.centre - tuning.BOUNDED_REACH * starts.floored):
            if np.any(point != starts.centre):
                yield climber.centred(Start(point, climber.no_pseudo_data))

    @functools.cached_property
    def _few(self) -> Array:
        """The coordinates of the small variables that are not effects."""
        lowered = self.climber.lowered
        places = [
            place
            for variable, place in sorted(lowered.places.items(), key=lambda pair: (pair[0].node.size, pair[0].key))
            if variable not in lowered.effects and variable.node.size <= tuning.MOST_IN_A_HYPERPARAMETER
        ]
        return np.array([k for place in places for k in range(place.start, place.stop)], int)[: tuning.MOST_FEW]

    def _pooling(self) -> list[Scale]:
        """The coordinates that set how much the groups are pooled, as they are at the best end."""
        climber, best = self.climber, self.ends[0]
        if best not in self._measured:
            plain = np.array([k for k in self._few if not climber.lowered.owner(k)[1].structure], int)
            self._measured[best] = find_scales(
                climber, Start(climber.without_scores(best.mode.point), best.pseudo_data), plain
            )
        return self._measured[best]

    @functools.cached_property
    def _scales(self) -> list[int]:
        """Those, and the other coordinates that may be scales, such as that of the noise."""
        floored, pooling = self.climber.starts.floored, {scale.coordinate for scale in self._pooling()}
        return [int(k) for k in self._few if k in pooling or floored[k]][: tuning.MOST_SCALES]

    def _along_scales(self) -> Iterator[Start]:
        """The peaks along each scale through each end, and with the coefficients at the middle of their priors."""
        climber, starts = self.climber, self.climber.starts
        for _ in range(tuning.MOST_SCANS):
            if not (waiting := [end for end in self.ends if end not in self._scanned]):
                break
            self._scanned.add(end := waiting[0])
            density, here = climber.density(end.pseudo_data), climber.without_scores(end.mode.point)
            knots = {k: starts.scale_knots(k, here) for k in self._scales}
            # A line that zigzags is not that of a scale, and `_along_priors` looks at it more closely.
            lines = [line for line in scan(density, here, knots) if len(line.peaks(False)) <= tuning.MOST_PEAKS_CLIMBED]
            least = max((line.values.max() for line in lines), default=0) - tuning.DEEPEST_SCANNED_PEAK
            points = highest_peaks(lines, tuning.MOST_PEAKS_CLIMBED, least)
            stays = starts.bounded | climber.scores
            stays[self._scales] = True
            if end is self.ends[0] and not stays.all():
                knots = {line.coordinate: knots[line.coordinate] for line in lines}
                lines = scan(density, np.where(stays, here, starts.middle), knots)
                points += highest_peaks(lines, 1, least, across_a_dip=False)
            yield from filter(self._is_promising, (Start(point, end.pseudo_data) for point in points))

    def _is_promising(self, start: Start) -> bool:
        """Not if the straight way from it to one of the ends is uphill throughout."""
        ends = np.array([self.climber.without_scores(end.mode.point) for end in self.ends])
        ways = start.point + np.linspace(0, 1, tuning.WAY_POINTS)[:, None, None] * (ends - start.point)
        values = self.climber.density(start.pseudo_data).values(ways.reshape(-1, ends.shape[1])).reshape(len(ways), -1)
        with np.errstate(invalid="ignore"):
            return not np.any((np.maximum.accumulate(values) - values).max(0) < tuning.SHALLOW_DIP)

    def _pooled_and_unpooled(self, coordinates: list[int]) -> Iterator[Start]:
        """The fits with these scales held very narrow and very wide, each with the scales that it then implies."""
        climber, best = self.climber, self.ends[0]
        scales = [scale for scale in self._pooling() if scale.coordinate in coordinates]
        held = np.isin(np.arange(climber.lowered.size), [scale.coordinate for scale in scales])
        # Without pooling, or with nothing left to pool, the data say nothing of the effects' correlations.
        for variable, place in climber.lowered.places.items():
            held[place] |= variable.distribution.support.rank == 2

        def shifted(side: int) -> Array:
            point = climber.without_scores(best.mode.point)
            for scale in scales:
                point[scale.coordinate] += scale.shift_to(side)
            return point

        of_data = shifted(0)
        for side in (-1, 1) if scales else ():
            if not (mode := climber.climb(Start(shifted(side), best.pseudo_data), held)):
                continue
            start = climber.remeasured(mode, best.pseudo_data)
            knots = {scale.coordinate: climber.starts.scale_knots(scale.coordinate, of_data) for scale in scales}
            effects = climber.probe.effects(start.point[None], start.pseudo_data)
            point = climber.without_scores(start.point)
            for line in scan(climber.density(start.pseudo_data), point.copy(), knots):
                point[line.coordinate] = line.places[line.values.argmax()]
            start = climber.restarted(
                point, start.pseudo_data, {v: values[0] for v, values in effects.items()} if side > 0 else {}
            )
            if not climber.is_linear or self._is_promising(start):
                yield start

    def _closest_fits(self) -> Iterator[Start]:
        """With no effects to unpool: the fits with each doubtful scale held far to either side."""
        climber, best = self.climber, self.ends[0]
        for scale in () if best.pseudo_data else climber.starts.leaning_scales(best.mode, self._few):
            held = np.arange(climber.lowered.size) == scale
            for side in (-1, 1):
                if mode := climber.climb(Start(best.mode.point + side * tuning.NARROWING * held, {}), held):
                    lines = scan(
                        climber.density({}), mode.point, {int(scale): climber.starts.scale_knots(scale, mode.point)}
                    )
                    yield from (Start(point, {}) for point in highest_peaks(lines, 1, across_a_dip=False))

    def _search_of_few(self, start: Start) -> Search:
        """Over the few parameters, with the other coordinates as they are at the start."""
        density = Slice.through(self.climber.density(start.pseudo_data), start.point, self._few)
        uses_newton = tuning.hessian_is_cheap(density.size, density.work)
        return Search(density, self.climber.starts.of(self._few), tuning.ROUGH_TOLERANCE, uses_newton)

    def _with_few(self, start: Start, end: Mode) -> Start:
        point = start.point.copy()
        point[self._few] = end.point
        return Start(point, start.pseudo_data)

    def _from_pooled_modes(self) -> Iterator[Start]:
        """If the model with every effect at its prior's mean has several modes: each of the highest."""
        climber = self.climber
        if not len(self._few):
            return
        pooled = Start(climber.without_scores(self.ends[0].mode.point), climber.no_pseudo_data)
        ends, _ = find_modes(
            self._problem,
            Options(pseudo_data=pooled.pseudo_data),
            self._search_of_few(pooled),
            tuning.FEWEST_STARTS,
            lambda density: Slice.through(density, pooled.point, self._few),
        )
        peaks = [end for end in ends if end.is_peak]
        rivals = [end for end in peaks if end.value > peaks[0].value - tuning.DEEPEST_SCANNED_PEAK]
        for end in rivals[: tuning.MOST_PEAKS_CLIMBED] if len(peaks) > 1 else ():
            yield climber.centred(self._with_few(pooled, end))

    def _along_priors(self) -> Iterator[Start]:
        """Where the few parameters climb to from the peaks across their priors, with the effects integrated out."""
        for _ in range(tuning.MOST_SCANS if len(self._few) else 0):
            best = self.ends[0]
            here = Start(self.climber.without_scores(best.mode.point), best.pseudo_data)
            search = self._search_of_few(here)
            lines = search.scan_through(here.point[self._few])
            self.warnings = unresolved_warnings(self.climber.lowered, lines, self._few)
            least = max(line.values.max() for line in lines) - tuning.DEEPEST_SCANNED_PEAK
            ends = search.climb(np.array(highest_peaks(lines, tuning.FEWEST_STARTS)))
            yield from (self._with_few(here, end) for end in ends[: tuning.MOST_PEAKS_CLIMBED] if end.value > least)
            if self.ends[0] is best:
                break

    def _along_each_group(self) -> Iterator[Start]:
        for _ in range(tuning.MOST_SCANS):
            yield from at_other_peaks(self.climber, best := self.ends[0])
            if self.ends[0] is best:
                break

    def _mirror_images(self) -> Iterator[Start]:
        """The best end with the signs of factors changed, where that costs little."""
        climber, best = self.climber, self.ends[0]
        points = climber.probe.mirrored(best.mode.point, best.pseudo_data)
        values = climber.density(best.pseudo_data).values(np.vstack([best.mode.point, points]))
        for point, value in zip(points, values[1:], strict=True):
            if value > values[0] - tuning.FAR_BELOW - len(point) and np.any(point != best.mode.point):
                yield climber.centred(Start(point, best.pseudo_data))
