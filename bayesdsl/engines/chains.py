"""Running chains of NUTS: warm-up, sampling, threads and progress."""

from __future__ import annotations

import contextlib
import contextvars
import math
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.engines import nuts, xla
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.metric import Metric
from bayesdsl.engines.threads import serial_blas

# A call into compiled code does about this much arithmetic, so that progress shows and Ctrl-C is heard.
_SLICE_WORK = 1e8
_MOST_WARMUP = 1500
_BAR_DELAY = 0.7


def _block(size: int) -> int:
    """How many draws' random numbers are made at a time."""
    return max(4, min(250, 250_000 // size))


def start_compiling(density: Density) -> Future[Any]:
    """The compiled sampler. It compiles on another thread, while the caller searches for the mode."""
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
        finish = xla.prepare(plan, run, example, plan.work + 60 * size)
        with_thread = ThreadPoolExecutor(1)
        future = with_thread.submit(contextvars.copy_context().run, finish)
        with_thread.shutdown(wait=False)
        return future

    compiled: Future[Any] = structure.compiled("nuts", make)
    return compiled


def _wait(future: Future[Any]) -> Any:
    """The result. Waiting in short spells lets Ctrl-C through on every platform."""
    while True:
        try:
            return future.result(timeout=0.1)
        except TimeoutError:
            continue


def _is_watched() -> bool:
    """Whether a person is looking at the output, in a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@dataclass
class Chain:
    position: Array
    gradient: Array
    log_density: float
    rng: np.random.Generator
    log_step: float


@dataclass(frozen=True)
class Window:
    """What the chains did over some iterations. Arrays are chains by iterations."""

    positions: Array
    gradients: Array | None
    statistics: dict[str, Array]

    def joined(self, *later: Window) -> Window:
        parts = (self, *later)
        statistics = {name: np.hstack([part.statistics[name] for part in parts]) for name in self.statistics}
        return Window(np.hstack([part.positions for part in parts]), None, statistics)

    def thinned(self, every: int) -> Window:
        """A draw is marked for trouble in any of the iterations that it stands for."""
        statistics = {name: values[:, every - 1 :: every] for name, values in self.statistics.items()}
        for name in ("diverging", "reached_max_treedepth"):
            statistics[name] = self.statistics[name].reshape(len(self.positions), -1, every).max(-1)
        return Window(self.positions[:, every - 1 :: every], None, statistics)


class Sampler:
    """Chains share their metric, and each has its own random numbers, so the draws do not depend on the threads."""

    def __init__(
        self, density: Density, starts: Array, metric: Metric, rng: np.random.Generator, max_treedepth: int, cores: int
    ) -> None:
        self.density, self.metric, self.max_treedepth, self.cores = density, metric, max_treedepth, cores
        values, slopes = density.gradients(starts)
        log_step = -0.25 * math.log(density.size) - 0.3
        streams = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=(len(starts), 2))]
        self.chains = [Chain(*state, log_step) for state in zip(starts, slopes, values, streams, strict=True)]
        self.warmup = 0
        self._kernel = start_compiling(density)
        self._stop = threading.Event()
        self._exits = contextlib.ExitStack()
        self._bar: Any = None
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Sampler:
        self._pool = ThreadPoolExecutor(min(self.cores, len(self.chains)))
        self._exits.callback(self._pool.shutdown, wait=False, cancel_futures=True)
        self._exits.callback(self._stop.set)
        # Whatever the number of threads, so that the rounding, and with it the draws, stay the same.
        self._exits.enter_context(serial_blas())
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def expect(self, iterations: int) -> None:
        """Adds to the progress bar's total. The bar appears only if the run lasts."""
        if self._bar is None and _is_watched():
            from tqdm import tqdm

            self._bar = tqdm(
                total=0,
                desc="sampling",
                unit=" draws",
                delay=_BAR_DELAY,
                leave=False,
                file=sys.stdout if "ipykernel" in sys.modules else sys.stderr,
            )
            self._exits.callback(self._bar.close)
        if self._bar is not None:
            self._bar.total += iterations * len(self.chains)

    def warm_up(self, iterations: int | None, target: float, from_mode: bool) -> None:
        """With no number of iterations, it goes on until the metric has settled."""
        total = iterations
        if total is None:
            total = int((250 if from_mode else 600) * max(1, math.sqrt(4 / len(self.chains))))
        self.expect(total)
        lengths = [
            int(total * share) for share in ((0.1, 0.2, 0.45) if from_mode else (0.03, 0.04, 0.06, 0.12, 0.2, 0.4))
        ]
        last, depth = total - sum(lengths), min(self.max_treedepth, 7)
        for place, length in enumerate(lengths):
            window = self.run(length, target, depth if place < len(lengths) - 2 else self.max_treedepth)
            misfit = self._refit(window, skip=length // 3 if place < len(lengths) - 1 else 0)
            spent = sum(lengths) + last
            if (
                iterations is None
                and place == len(lengths) - 1
                and misfit > 1.6
                and spent + length * 1.5 < _MOST_WARMUP
            ):
                lengths.append(int(length * 1.5))
                self.expect(lengths[-1])
        self.tune_step(last, target)
        self.warmup += sum(lengths)

    def tune_step(self, iterations: int, target: float) -> None:
        self.run(iterations, target)
        self.warmup += iterations
        # One chain's estimate is noisy, so they share it; but a chain that needs much shorter steps keeps its own.
        shared = float(np.median([chain.log_step for chain in self.chains]))
        for chain in self.chains:
            chain.log_step = chain.log_step if chain.log_step < shared - 0.7 else shared

    def _refit(self, window: Window, skip: int) -> float:
        assert window.gradients is not None
        if window.positions.shape[1] - skip < 8:
            return 1.0
        draws, gradients = ((x := y[:, skip:]) - x.mean(1, keepdims=True) for y in (window.positions, window.gradients))
        draws, gradients = draws.reshape(-1, self.density.size), gradients.reshape(-1, self.density.size)
        with np.errstate(all="ignore"):
            if not np.isfinite(np.square(draws).sum() + np.square(gradients).sum()):
                return 1.0
            misfit, self.metric = self.metric.misfit(draws, gradients), self.metric.refitted(draws, gradients)
        return misfit

    def run(self, iterations: int, target: float | None = None, depth: int | None = None) -> Window:
        """With a `target` acceptance rate the step size adapts, and the gradients are kept."""
        assert self._pool
        size, count = self.density.size, len(self.chains)
        positions = np.empty((count, iterations, size))
        gradients = None if target is None else np.empty_like(positions)
        statistics = np.empty((count, iterations, 1 + len(nuts.STATISTICS)))
        kernel, metric = _wait(self._kernel), self.metric.arguments()

        def advance(number: int) -> None:
            done = 0
            for rows in self._slices(
                kernel, metric, self.chains[number], iterations, target, depth or self.max_treedepth
            ):
                span = slice(done, done := done + len(rows))
                positions[number, span], statistics[number, span] = rows[:, :size], rows[:, 2 * size :]
                if gradients is not None:
                    gradients[number, span] = rows[:, size : 2 * size]
                if self._bar is not None:
                    self._bar.update(len(rows))
            if gradients is not None:
                gradients[number] = self.metric.colour_gradient(gradients[number])

        for future in [self._pool.submit(advance, number) for number in range(count if iterations else 0)]:
            _wait(future)
        return Window(
            positions, gradients, dict(zip(("lp", *nuts.STATISTICS), np.moveaxis(statistics, -1, 0), strict=True))
        )

    def _slices(
        self, kernel: Any, metric: Sequence[Array], chain: Chain, iterations: int, target: float | None, depth: int
    ) -> Any:
        size, block = self.density.size, _block(self.density.size)
        point = np.concatenate([chain.position, self.metric.whiten_gradient(chain.gradient), [chain.log_density]])
        tuning = np.array(nuts.Tuning(chain.log_step, target or 0, 0 if target is None else 8.0, 0, 0, chain.log_step))
        budget = max(1, int(_SLICE_WORK / (self.density.structure.gradient.work + 60 * size + 3000)))
        momenta, seeds = np.zeros((block, size)), np.zeros(block, np.uint64)
        for start in range(0, iterations, block):
            first, last = 0, min(block, iterations - start)
            momenta[:last], seeds[:last] = (
                chain.rng.standard_normal((last, size)),
                chain.rng.integers(2**64, size=last, dtype=np.uint64),
            )
            while first < last:
                if self._stop.is_set():
                    return
                limits = np.array([first, last, budget, 2**depth], np.int32)
                with xla.precise():
                    reached, tuning, rows = map(
                        np.asarray, kernel(self.density.packed, metric, point, tuning, momenta, seeds, limits)
                    )
                yield rows[first:reached]
                first, point = int(reached), rows[reached - 1, : 2 * size + 1]
        chain.position, chain.log_density = point[:size], point[-1]
        chain.gradient = self.metric.colour_gradient(point[size:-1])
        chain.log_step = float(np.clip(nuts.Tuning(*tuning).average, -40, 5))
