"""Where chains of NUTS start, in which coordinates, and starting again if their warm-up fails."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesdsl import switches
from bayesdsl.engines.mcmc.metric import DENSE_UP_TO, Metric
from bayesdsl.engines.mcmc.trace import Trace
from bayesdsl.engines.mcmc.whitening import is_worth_whitening, whitened
from bayesdsl.engines.optimise.curvature import Peak
from bayesdsl.engines.progress import Progress
from bayesdsl.fitting.exploration import Exploration, other_ways
from bayesdsl.fitting.prepare import Problem
from bayesdsl.threads import cores

if TYPE_CHECKING:
    from bayesdsl.engines.mcmc.adaptation import WarmUp

# The target acceptance rates that are tried in turn while draws diverge, unless the user sets one.
RISING_DELTAS = (0.85, 0.95, 0.99)


@dataclass(frozen=True)
class Schedule:
    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    deltas: tuple[float, ...] = RISING_DELTAS
    max_treedepth: int = 10
    cores: int | None = None
    # Chains that mix slowly may run up to this many times as long, and be thinned.
    most_thinning: int = 1


@dataclass(frozen=True)
class Beginning:
    """Chains that have begun to warm up."""

    found: Exploration
    warm_up: WarmUp
    trouble: float
    # The peak whose whitened coordinates they move in, if not the density's own.
    frame: Peak | None

    def best_point(self) -> np.ndarray:
        point = max(self.warm_up.sampler.chains, key=lambda chain: chain.log_density).position
        return self.in_own_coordinates(Trace(point[None, None].copy(), {})).positions[0, 0]

    def in_own_coordinates(self, trace: Trace) -> Trace:
        """It overwrites the positions, which are most of the memory that a large model takes."""
        if self.frame is not None:
            for chain in trace.positions:
                chain[:] = self.frame.point + self.frame.curvature.colour(chain.T).T
        return trace


def begin_chains(
    problem: Problem, found: Exploration, rng: np.random.Generator, schedule: Schedule, progress: Progress
) -> Beginning:
    from bayesdsl.engines.mcmc.adaptation import FAILED

    start = first = _begin(found, rng, schedule, progress)
    for other in other_ways(problem, found, first.best_point()) if first.trouble >= FAILED else ():
        start = min(start, _begin(other, rng, schedule, progress), key=lambda own: own.trouble)
        if start.trouble < FAILED / 2:
            break
    # Another way must do clearly better than the first, which had the most care.
    return start if start.trouble < first.trouble / 2 else first


def _begin(found: Exploration, rng: np.random.Generator, schedule: Schedule, progress: Progress) -> Beginning:
    from bayesdsl.engines.mcmc.adaptation import WarmUp
    from bayesdsl.engines.mcmc.chains import Sampler

    density, origin, frame = found.density, found.origin, None
    centres = found.peaks or [origin]
    points = np.array([_scatter(found, centres[k % len(centres)], rng) for k in range(schedule.chains)])
    if density.size > DENSE_UP_TO and switches.enabled("sparse_metric") and is_worth_whitening(density, origin):
        density, frame, metric = whitened(density, origin), origin, Metric.of(np.ones(density.size))
        points = origin.curvature.whiten((points - origin.point).T).T
    else:
        metric = Metric.from_curvature(origin.curvature)
    sampler = Sampler(density, points, metric, rng, schedule.max_treedepth, schedule.cores or cores())
    sampler.progress = progress
    warm_up = WarmUp(sampler, schedule.warmup, schedule.deltas[0], [peak.value for peak in found.peaks])
    return Beginning(found, warm_up, warm_up.begin(), frame)


def _scatter(found: Exploration, centre: Peak, rng: np.random.Generator) -> np.ndarray:
    """A point twice as far out as a draw would be, or as far as the density stays reasonable."""
    offset = 2 * centre.curvature.draw(rng, 1)[:, 0]
    offset = np.where(found.bounded, np.clip(offset, -2, 2), offset)
    points = centre.point + np.array([1, 0.5, 0.25, 0.05, 1e-3, 0])[:, None] * offset
    values, slopes = found.density.gradients(points)
    reasonable = np.isfinite(slopes).all(1) & (values > values[-1] - 10 * len(offset) - 20)
    return np.asarray(points[reasonable.argmax() if reasonable.any() else -1])
