"""Running chains of NUTS."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.importance.survey import Survey
from bayesdsl.engines.mcmc import nuts
from bayesdsl.engines.mcmc.metric import Metric
from bayesdsl.engines.mcmc.trace import Trace
from bayesdsl.engines.progress import Progress
from bayesdsl.graph import xla
from bayesdsl.threads import Crew, in_background, result_of


def _block(size: int) -> int:
    """How many draws' random numbers are made at a time."""
    return max(4, min(250, 250_000 // size))


def start_compiling(density: Density) -> Future[Any]:
    """The compiled sampler. It compiles on another thread, so that Ctrl-C is heard."""
    structure, size, plan = density.structure, density.size, density.structure.gradient

    def run(evaluate: Callable[..., Any], packed: Any, *arguments: Any) -> Any:
        constants = xla.unpack(packed, structure.shapes)
        return nuts.run_draws(lambda x: evaluate(constants | {"x": x}), *arguments)

    def make() -> Future[Any]:
        block = _block(size)
        example = (
            density.packed,
            Metric.of(np.ones(size)).arguments(),
            np.zeros(2 * size + 1),
            np.zeros(len(nuts.Tuning._fields)),
            np.zeros((block, size)),
            np.zeros(block, np.uint64),
            np.zeros(4, np.int32),
        )
        return in_background(xla.prepare(plan, run, example, plan.work + 60 * size))

    compiled: Future[Any] = structure.compiled("nuts", make)
    return compiled


@dataclass
class Chain:
    position: Array
    gradient: Array
    log_density: float
    rng: np.random.Generator
    log_step: float
    # Positions for its next jumps, with their log densities and gradients.
    destinations: list[tuple[Array, float, Array]] = field(default_factory=list)


class Sampler:
    """Chains share their metric, and each has its own random numbers, so the draws do not depend on the threads.

    With a `survey`, each chain tries a jump to a draw of its proposal every few draws.
    """

    def __init__(
        self,
        density: Density,
        starts: Array,
        metric: Metric,
        rng: np.random.Generator,
        max_treedepth: int,
        cores: int,
        survey: Survey | None = None,
    ) -> None:
        self.density, self.metric, self.max_treedepth, self._survey = density, metric, max_treedepth, survey
        values, slopes = density.gradients(starts)
        log_step = -0.25 * math.log(density.size) - 0.3
        streams = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=(len(starts), 2))]
        self.chains = [Chain(*state, log_step) for state in zip(starts, slopes, values, streams, strict=True)]
        # The iterations in which the step size adapted.
        self.warmup = 0
        self.progress = Progress()
        self._kernel = start_compiling(density)
        self._crew = Crew(cores)

    def expect(self, iterations: int) -> None:
        self.progress.expect(iterations * len(self.chains))

    def run(self, iterations: int, target: float | None = None, depth: int | None = None) -> Trace:
        """With a `target` acceptance rate the step size adapts, and the gradients are kept."""
        self.warmup += 0 if target is None else iterations
        size, count = self.density.size, len(self.chains)
        positions = np.empty((count, iterations, size))
        gradients = None if target is None else np.empty_like(positions)
        statistics = np.empty((count, iterations, 1 + len(nuts.STATISTICS)))
        kernel, metric = result_of(self._kernel), self.metric.arguments()

        def advance(number: int) -> None:
            done = 0
            for rows in self._slices(
                kernel, metric, self.chains[number], iterations, target, depth or self.max_treedepth
            ):
                span = slice(done, done := done + len(rows))
                positions[number, span], statistics[number, span] = rows[:, :size], rows[:, 2 * size :]
                if gradients is not None:
                    gradients[number, span] = rows[:, size : 2 * size]
                self.progress.advance(len(rows))
            if gradients is not None:
                gradients[number] = self.metric.colour_gradient(gradients[number])

        self._crew.map(advance, range(count if iterations else 0))
        named = dict(zip(("lp", *nuts.STATISTICS), np.moveaxis(statistics, -1, 0), strict=True))
        return Trace(positions, named, gradients)

    def _slices(
        self, kernel: Any, metric: Sequence[Array], chain: Chain, iterations: int, target: float | None, depth: int
    ) -> Any:
        size, block = self.density.size, _block(self.density.size)
        point = np.concatenate([chain.position, self.metric.whiten_gradient(chain.gradient), [chain.log_density]])
        adapted = np.array(nuts.Tuning(chain.log_step, target or 0, 0 if target is None else 8.0, 0, 0, chain.log_step))
        budget = max(1, int(tuning.SLICE_WORK / (self.density.structure.gradient.work + 60 * size + 3000)))
        momenta, seeds = np.zeros((block, size)), np.zeros(block, np.uint64)
        every = tuning.DRAWS_BETWEEN_JUMPS if self._survey else block
        for start in range(0, iterations, block):
            first, last = 0, min(block, iterations - start)
            momenta[:last], seeds[:last] = (
                chain.rng.standard_normal((last, size)),
                chain.rng.integers(2**64, size=last, dtype=np.uint64),
            )
            while first < last:
                if self._crew.stopped.is_set():
                    return
                if self._survey and not first % every:
                    point = self._jumped(point, chain)
                limits = np.array([first, min(last, first - first % every + every), budget, 2**depth], np.int32)
                with xla.precise():
                    reached, adapted, rows = map(
                        np.asarray, kernel(self.density.packed, metric, point, adapted, momenta, seeds, limits)
                    )
                yield rows[first:reached]
                first, point = int(reached), rows[reached - 1, : 2 * size + 1]
        chain.position, chain.log_density = point[:size], point[-1]
        chain.gradient = self.metric.colour_gradient(point[size:-1])
        chain.log_step = float(np.clip(nuts.Tuning(*adapted).average, -40, 5))

    def _jumped(self, point: Array, chain: Chain) -> Array:
        """A point is its position, whitened gradient and log density, end to end."""
        assert self._survey
        present = point[None, : self.density.size]
        if not chain.destinations:
            # If they keep nothing of the present position, many can be evaluated at once.
            count = tuning.JUMPS_AT_ONCE if len(self._survey.coordinates) == self.density.size else 1
            positions = self._survey.draw(present.repeat(count, 0), chain.rng)
            chain.destinations = list(zip(positions, *self.density.gradients(positions), strict=True))
        position, value, slope = chain.destinations.pop()
        (least_gain,) = self._survey.least_gains(present, position[None], chain.rng)
        if value - point[-1] > least_gain and np.isfinite(value + slope.sum()):
            return np.concatenate([position, self.metric.whiten_gradient(slope), [value]])
        return point
