"""Where chains of NUTS start, in which coordinates, and starting again if their warm-up fails."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesdsl import switches
from bayesdsl.engines import tuning
from bayesdsl.engines.mcmc.metric import Metric
from bayesdsl.engines.mcmc.trace import Trace
from bayesdsl.engines.mcmc.whitening import is_worth_whitening, whitened
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.engines.progress import Progress
from bayesdsl.fitting.problem import Problem
from bayesdsl.fitting.search.exploration import other_ways
from bayesdsl.fitting.search.weighing import Exploration
from bayesdsl.threads import cores

if TYPE_CHECKING:
    from bayesdsl.engines.mcmc.adaptation import WarmUp


@dataclass(frozen=True)
class Schedule:
    """The settings of a run of NUTS."""

    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    adapt_delta: float = tuning.ADAPT_DELTA
    max_treedepth: int = 10
    cores: int | None = None
    # Chains that mix slowly may run up to this many times as long, and be thinned.
    most_thinning: int = 1


@dataclass(frozen=True)
class Initialised:
    """Chains that have begun to warm up."""

    explored: Exploration
    warm_up: WarmUp
    trouble: float
    # The mode whose whitened coordinates they move in, if not the density's own.
    frame: Mode | None

    def best_point(self) -> np.ndarray:
        point = max(self.warm_up.sampler.chains, key=lambda chain: chain.log_density).position
        return self.in_own_coordinates(Trace(point[None, None].copy(), {})).positions[0, 0]

    def in_own_coordinates(self, trace: Trace) -> Trace:
        """Takes a trace from the whitened coordinates back to the density's own.

        It overwrites the positions, which are most of the memory that a large model takes.
        """
        if self.frame is not None:
            for chain in trace.positions:
                chain[:] = self.frame.point + self.frame.curvature.colour(chain.T).T
        return trace


def begin_chains(
    problem: Problem, explored: Exploration, rng: np.random.Generator, schedule: Schedule, progress: Progress
) -> Initialised:
    """Starts the chains and their warm-up, and tries other starts and forms if that fails."""
    start = first = _begin(explored, rng, schedule, progress)
    if not first.trouble >= tuning.FAILED_WARM_UP:
        return first
    for other in other_ways(problem, explored, first.best_point()):
        start = min(start, _begin(other, rng, schedule, progress), key=lambda chains: chains.trouble)
        if start.trouble < tuning.FAILED_WARM_UP / 2:
            break
    # Another way must do clearly better than the first, which had the most care.
    return start if start.trouble < first.trouble / 2 else first


def _begin(explored: Exploration, rng: np.random.Generator, schedule: Schedule, progress: Progress) -> Initialised:
    from bayesdsl.engines.mcmc.adaptation import WarmUp
    from bayesdsl.engines.mcmc.chains import Sampler

    density, origin, frame = explored.density, explored.origin, None
    centres = [explored.modes[k] for k in _apportioned(explored.shares, schedule.chains)]
    # Without modes to weigh, R-hat must show whether the places that the search reached are one.
    centres = centres or list(
        itertools.islice(itertools.cycle(_farthest_first(explored.rivals) or [origin]), schedule.chains)
    )
    points = np.array([_scatter(explored, centre, rng) for centre in centres])
    may_whiten = density.size > tuning.DENSE_METRIC_UP_TO and switches.enabled("sparse_metric") and not explored.survey
    if may_whiten and is_worth_whitening(density, origin):
        density, frame, metric = whitened(density, origin), origin, Metric.of(np.ones(density.size))
        points = origin.curvature.whiten((points - origin.point).T).T
    else:
        metric = Metric.from_curvature(origin.curvature)
    sampler = Sampler(density, points, metric, rng, schedule.max_treedepth, schedule.cores or cores(), explored.survey)
    sampler.progress = progress
    warm_up = WarmUp(sampler, schedule.warmup, schedule.adapt_delta, [mode.value for mode in explored.modes])
    return Initialised(explored, warm_up, warm_up.begin(), frame)


def _apportioned(shares: np.ndarray, chains: int) -> list[int]:
    """The mode that each chain starts in, as nearly in proportion to their shares as can be."""
    quotients = shares[:, None] / (np.arange(chains) + 0.5)
    return sorted(np.argsort(-quotients.ravel(), kind="stable")[:chains] // chains)


def _farthest_first(ends: list[Mode]) -> list[Mode]:
    """The first, and then the others by their distance from it."""
    distances = ends[0].distances(np.array([end.point for end in ends[1:]])) if ends[1:] else np.zeros(0)
    return ends[:1] + [ends[1 + k] for k in np.argsort(-distances)]


def _scatter(explored: Exploration, centre: Mode, rng: np.random.Generator) -> np.ndarray:
    """A point twice as far out as a draw would be, or as far as the density stays reasonable."""
    offset = 2 * centre.curvature.draw(rng, 1)[:, 0]
    offset = np.where(explored.bounded, np.clip(offset, -2, 2), offset)
    points = centre.point + np.array([1, 0.5, 0.25, 0.05, 1e-3, 0])[:, None] * offset
    values, slopes = explored.density.gradients(points)
    reasonable = np.isfinite(slopes).all(1) & (values > values[-1] - 10 * len(offset) - 20)
    return np.asarray(points[reasonable.argmax() if reasonable.any() else -1])
