"""The form to sample a multilevel or large model in, and its centre. Each depends on the other, so they take turns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl import switches
from bayesdsl.compiler.lower.lowered import Lowered, Options
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.reparameterise import MOST_IN_SEQUENCE, Evidence
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.ascent import Ascent, Smoothed
from bayesdsl.engines.optimise.curvature import Pattern, Peak, find_pattern
from bayesdsl.engines.optimise.search import Starts
from bayesdsl.fitting.measuring import Gauge, no_evidence
from bayesdsl.fitting.prepare import Problem
from bayesdsl.fitting.searching import lowered_density

_MOST_ROUNDS = 8
# A vector with a fixed prior counts as latent from this length.
_LATENT_FROM = 5
# Below this much arithmetic in a Hessian, more offsets cost next to nothing.
_CHEAP_HESSIAN = 1e5
_MOST_DENSE_STEPS = 100
_TOLERANCE = 0.05
# The evidence has settled when the precisions change by less than this share.
_SETTLED = 0.25


@dataclass(frozen=True)
class Settled:
    evidence: dict[str, Evidence]
    peak: Peak


class Settler:
    """It works on one graph, in which the evidence is an input and further coordinates nudge the effects."""

    def __init__(self, problem: Problem, effects: Sequence[Variable]) -> None:
        options = Options(evidence=no_evidence(problem.program, effects), adjustable=True)
        self.lowered, self._density = lowered_density(problem, options)
        self.gauge = Gauge(self.lowered)
        self.scores, self._latent = self.lowered.scores, np.zeros(self.lowered.size, bool)
        for variable, place in self.lowered.places.items():
            self._latent[place] = variable.node.size >= _LATENT_FROM and not variable.structure
        self.ascent: Ascent | None = None

    def density(self, evidence: dict[str, Evidence]) -> Density:
        return self._density.given(self.lowered.inputs(evidence))

    def plain(self, evidence: dict[str, Evidence]) -> Smoothed:
        return Smoothed(self.density(evidence), np.zeros((1, self.lowered.size)))

    def settle(self, starts: Starts, point: Array, earlier: Mapping[str, Evidence] | None = None) -> Settled | None:
        """None if the density is not finite at the start. The point's scores count only with `earlier` evidence."""
        evidence, centred = dict(earlier or self.lowered.options.evidence), np.where(self.scores, 0, point)
        points, point = self.plain(evidence).around((point if earlier else centred)[None]), centred
        # So far from the mode, the slope says nothing that a Gaussian could describe.
        evidence = self.gauge.measure(self.density(evidence), evidence, points, with_slope=False)
        self.ascent = ascent = self.ascent or self._plan_ascent(starts, evidence, point)
        settled, spreads = None, 1.0 * self.scores
        for _ in range(_MOST_ROUNDS):
            if (peak := ascent.climb(self.density(evidence), point, spreads, _TOLERANCE)) is None:
                break
            is_first, settled = settled is None, Settled(evidence, peak)
            if not evidence:
                break
            spreads = ascent.spreads(peak.curvature.diagonal)
            smoothed = ascent.smoothed(self.density(evidence), peak.point, spreads)
            points = smoothed.around(peak.point[None])
            before, evidence = evidence, self.gauge.measure(smoothed.density, evidence, points, peak.converged)
            if not is_first and all(_is_near(own, before[key]) for key, own in evidence.items()):
                break
            point, spreads = np.where(self.scores, 0, peak.point), np.where(self.scores, 1, spreads)
        return settled

    def _plan_ascent(self, starts: Starts, evidence: dict[str, Evidence], point: Array) -> Ascent:
        size, rng = self.lowered.size, np.random.default_rng(0)
        pattern = Pattern.diagonal(starts.colours)
        # The scores of a hidden sequence are all slightly coupled, and a dense matrix of that would say nothing.
        steps = sum(variable.node.size for variable in self.lowered.effects if variable.stepping)
        if switches.enabled("sparse_metric") and steps <= _MOST_DENSE_STEPS:
            # Away from the zeros, at which a product hides the coupling of its factors.
            nearby = point + rng.standard_normal(size) * np.where(self.scores | starts.bounded, 0.03, 1e-4)
            pattern = find_pattern(self.plain(evidence), nearby, _candidate_blocks(self.lowered), starts.colours)
        pairs = 4 if pattern.products * self._density.work < _CHEAP_HESSIAN else 1
        signs = rng.choice([-1.0, 1.0], (pairs, size))[:, starts.ranks]
        widest = np.where(self.scores, 1, np.where(self._latent, np.where(starts.bounded, 1, np.inf), 0))
        return Ascent(pattern, starts.bounded, np.vstack([signs, -signs]), widest)


def _is_near(evidence: Evidence, earlier: Evidence) -> bool:
    return bool(np.abs(evidence.precision - earlier.precision).sum() <= _SETTLED * np.abs(evidence.precision).sum())


def _candidate_blocks(lowered: Lowered) -> Iterator[Array]:
    """Coordinates that may fall into groups, most first: all the arrays of one length together, or each alone."""
    by_length: dict[int, list[Array]] = {}
    for variable, place in lowered.places.items():
        if variable.structure or variable.node.size < 2:
            continue
        coordinates = np.arange(place.start, place.stop).reshape(variable.node.shape)
        if coordinates.ndim == 2 and len(coordinates) > coordinates.shape[1]:
            coordinates = coordinates.T
        if coordinates.ndim == 2 and len(coordinates) <= MOST_IN_SEQUENCE:
            by_length.setdefault(coordinates.shape[1], []).append(coordinates)
        else:
            by_length.setdefault(coordinates.size, []).append(coordinates.reshape(1, -1))
    candidates = [np.vstack(arrays) for arrays in by_length.values() if len(arrays) > 1]
    candidates += [array for arrays in by_length.values() for array in arrays]
    yield from sorted(candidates, key=lambda blocks: len(blocks) - blocks.size)[:6]
