"""Running chains of NUTS.

The draws depend on the seed and not on `cores`, since each chain has its own random numbers. After Ctrl-C the call
returns at once, and each chain's thread ends after its current draw or short slice of draws.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayesdsl import switches
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.importance.survey import Survey
from bayesdsl.engines.mcmc import nuts, step_size
from bayesdsl.engines.mcmc.metric import Metric
from bayesdsl.engines.mcmc.trace import Trace
from bayesdsl.engines.progress import Progress
from bayesdsl.graph.backends import jax_ops, xla
from bayesdsl.threads import Crew, in_background, result_of

_LOG_DENSITY, _ACCEPTANCE, _GRADIENTS, _STEP_SIZE = map(
    nuts.STATISTICS.index, ("lp", "acceptance_rate", "n_steps", "step_size")
)


def _block(size: int) -> int:
    """How many draws' random numbers are made at a time."""
    return max(4, min(250, 250_000 // size))


def start_compiling(density: Density) -> Future[Any]:
    """The compiled sampler. It compiles on another thread, so that Ctrl-C is heard."""
    structure, size, plan = density.structure, density.size, density.structure.gradient

    def run(evaluate: Callable[..., Any], packed: Any, *arguments: Any) -> Any:
        constants = jax_ops.with_transposes(plan, xla.unpack(packed, structure.shapes))
        return nuts.run_draws(lambda x: evaluate(constants | {"x": x}), *arguments)

    def make() -> Future[Any]:
        block = _block(size)
        example = (
            density.packed,
            Metric.of(np.ones(size)).arguments(),
            np.zeros((2, size)),
            np.zeros(len(nuts.Settings._fields)),
            np.zeros(block),
            np.zeros((block, size)),
            np.zeros(block, np.uint64),
        )
        return in_background(xla.prepare(plan, run, example, plan.work + 60 * size))

    compiled: Future[Any] = structure.compiled("nuts", make)
    return compiled


def _named(statistics: Array) -> dict[str, Array]:
    """The compiled sampler's statistics, under ArviZ's names."""
    named = dict(zip(nuts.STATISTICS, np.moveaxis(statistics, -1, 0), strict=True))
    ending, depth = named.pop("ending"), np.ceil(np.log2(named.pop("leaves")))
    diverged, is_cut_short = 1.0 * (ending == nuts.DIVERGED), 1.0 * (ending == nuts.GROWING)
    return named | {
        "tree_depth": depth,
        "diverging": diverged,
        "irreversible": 1.0 * (ending == nuts.IRREVERSIBLE),
        "reached_max_treedepth": is_cut_short,
    }


class _Place(NamedTuple):
    position: Array
    # The gradient, whitened.
    slope: Array
    log_density: float


@dataclass
class Chain:
    """The state of one chain between iterations."""

    position: Array
    gradient: Array
    log_density: float
    rng: np.random.Generator
    log_step: float
    # Positions for its next jumps, with their log densities and gradients.
    destinations: list[tuple[Array, float, Array]] = field(default_factory=list)


class Sampler:
    """Runs several chains of NUTS, on up to `cores` threads.

    Chains share their metric, and each has its own random numbers, so the draws do not depend on the threads.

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
        # The most pieces that a step may be cut into.
        self.most_pieces = 1
        # Trajectories double this many times before a U-turn can end them.
        self.least_depth = 0
        # The arithmetic in one leapfrog step.
        self.step_work = density.structure.gradient.work + 60 * density.size + 3000
        self.progress = Progress()
        self._kernel = start_compiling(density)
        self._crew = Crew(cores)

    def expect(self, iterations: int) -> None:
        self.progress.expect(iterations * len(self.chains))

    def run(self, iterations: int, target: float | None = None, depth: int | None = None) -> Trace:
        """Advances every chain by so many iterations, and gives their draws.

        With a `target` acceptance rate the step size adapts, and the gradients are kept.
        """
        self.warmup += 0 if target is None else iterations
        size, count = self.density.size, len(self.chains)
        positions = np.empty((count, iterations, size))
        gradients = None if target is None else np.empty_like(positions)
        statistics = np.empty((count, iterations, len(nuts.STATISTICS)))
        kernel = functools.partial(result_of(self._kernel), self.density.packed, self.metric.arguments())

        def advance(number: int) -> None:
            chain, done = self.chains[number], 0
            for places, slopes, records in self._slices(kernel, chain, iterations, target, depth or self.max_treedepth):
                span = slice(done, done + len(places))
                done = span.stop
                positions[number, span], statistics[number, span] = places, records
                if gradients is not None:
                    gradients[number, span] = slopes
                self.progress.advance(len(places))
            if gradients is not None and done == iterations:
                gradients[number] = self.metric.colour_gradient(gradients[number])
                chain.log_step = step_size.averaged(np.log(statistics[number, :, _STEP_SIZE]))

        self._crew.map(advance, range(count if iterations else 0))
        return Trace(positions, _named(statistics), gradients)

    def lengthen_trajectories(self, positions: Array) -> None:
        """Sets a least tree depth, so that trajectories cross the widest coordinate of these chains.

        Where the posterior is curved, the metric is narrower than the draws. The many other coordinates would then make
        a U-turn first, and leave that one to a random walk.
        """
        step = math.exp(np.median([chain.log_step for chain in self.chains]))
        with np.errstate(all="ignore"):
            widths = self.metric.widths(positions)
        # Jumps already cross their coordinates, which the gaps between modes can make as wide as they like.
        widest = np.delete(widths, self._survey.coordinates if self._survey else []).max(initial=0)
        is_wide = tuning.WIDE_COORDINATE < widest < math.inf and switches.enabled("long_trajectories")
        depth = math.ceil(math.log2(tuning.CROSSING_TIME * widest / step)) if is_wide else 0
        self.least_depth = min(depth, self.max_treedepth - 1, tuning.MOST_LEAST_DEPTH)

    def _slices(
        self, kernel: Callable[..., Any], chain: Chain, iterations: int, target: float | None, depth: int
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Moves the chain, and yields the positions, whitened gradients and statistics of a few draws at a time."""
        size, block = self.density.size, _block(self.density.size)
        place, shortfall = _Place(chain.position, self.metric.whiten_gradient(chain.gradient), chain.log_density), 0.0
        budget = max(1, int(tuning.SLICE_WORK / self.step_work))
        momenta, seeds = np.zeros((block, size)), np.zeros(block, np.uint64)
        every = tuning.DRAWS_BETWEEN_JUMPS if self._survey else block
        for start in range(0, iterations, block):
            first, last = 0, min(block, iterations - start)
            momenta[:last], seeds[:last] = (
                chain.rng.standard_normal((last, size)),
                chain.rng.integers(2**64, size=last, dtype=np.uint64),
            )
            gains = np.zeros(block) if target is None else step_size.gains(start + np.arange(block))
            while first < last:
                if self._crew.stopped.is_set():
                    return
                if self._survey and not first % every:
                    place = self._jumped(place, chain)
                limits = (
                    first,
                    min(last, first - first % every + every),
                    budget,
                    self.least_depth,
                    2**depth,
                    1 / self.most_pieces,
                )
                settings = np.array(nuts.Settings(*limits, chain.log_step, target or 0, shortfall, place.log_density))
                with xla.precise():
                    places, records = map(np.asarray, kernel(np.array(place[:2]), settings, gains, momenta, seeds))
                positions, slopes = places.swapaxes(0, 1)
                made = slice(first, first + int(np.count_nonzero(records[:, _GRADIENTS])))
                first = made.stop
                yield positions[made], slopes[made], records[made]
                place = _Place(positions[first - 1], slopes[first - 1], records[first - 1, _LOG_DENSITY])
                if target is not None:
                    # One at a time, as the kernel adds them, so that the rounding does not depend on the slices.
                    for acceptance in records[made, _ACCEPTANCE].tolist():
                        shortfall += target - acceptance
        chain.position, chain.log_density = place.position.copy(), place.log_density
        chain.gradient = self.metric.colour_gradient(place.slope)

    def _jumped(self, place: _Place, chain: Chain) -> _Place:
        """Where the chain is after one Metropolis-Hastings step with the survey's proposal."""
        assert self._survey
        present = place.position[None]
        if not chain.destinations:
            # If they keep nothing of the present position, many can be evaluated at once.
            count = tuning.JUMPS_AT_ONCE if len(self._survey.coordinates) == self.density.size else 1
            positions = self._survey.draw(present.repeat(count, 0), chain.rng)
            chain.destinations = list(zip(positions, *self.density.gradients(positions), strict=True))
        position, value, slope = chain.destinations.pop()
        (least_gain,) = self._survey.least_gains(present, position[None], chain.rng)
        if value - place.log_density > least_gain and np.isfinite(value + slope.sum()):
            return _Place(position, self.metric.whiten_gradient(slope), value)
        return place
