"""The warm-up of NUTS: windows that refit the metric, then one that tunes the step size."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayesdsl import switches
from bayesdsl.engines import tuning
from bayesdsl.engines.mcmc.chains import Sampler
from bayesdsl.engines.mcmc.trace import Trace


class WarmUp:
    """Adapts a sampler's step size and metric.

    With no number of iterations, it goes on until the metric has settled.

    `summits` has the density at each mode that is known, which chains should not climb far above.
    """

    def __init__(self, sampler: Sampler, iterations: int | None, target: float, summits: Sequence[float]) -> None:
        usual, shares = tuning.WARM_UP_FROM_MODE if summits else tuning.WARM_UP_FROM_AFAR
        self._summits = summits
        total = int(usual * max(1, math.sqrt(4 / len(sampler.chains)))) if iterations is None else iterations
        self.sampler, self._target, self._may_grow = sampler, target, iterations is None
        *self._early, self._main = lengths = [int(total * share) for share in shares]
        self._last = total - sum(lengths)

    def begin(self) -> float:
        """Runs the early windows, and gives the trouble in the last: near 0 if all is well."""
        sampler = self.sampler
        sampler.expect(sum(self._early))
        for length in self._early:
            trace = sampler.run(length, self._target, min(sampler.max_treedepth, tuning.EARLY_DEPTH))
            self._refit(trace, skip=length // 3)
        if length < 4 * tuning.FEWEST_TO_REFIT or sampler.max_treedepth <= tuning.EARLY_DEPTH:
            return 0.0
        statistics, size = trace.statistics, sampler.density.size
        levels = statistics["lp"][:, length // 2 :].mean(1)
        is_stranded = not np.ptp(levels) < 50 + 10 * math.sqrt(size) + size
        is_misled = levels.max() > max(self._summits, default=math.inf) + 5 + 2 * math.sqrt(size)
        failures = statistics["reached_max_treedepth"].mean() + 2 * statistics["diverging"].mean()
        later = trace.positions[:, length // 3 :]
        with np.errstate(all="ignore"):
            is_creeping = (
                len(self._summits) < 2 and (later.mean(1).var(0) > tuning.CHAINS_APART * later.var(1).mean(0)).any()
            )
        return float(failures + is_stranded + is_misled + is_creeping)

    def finish(self) -> None:
        """Runs windows until the metric has settled, and then the last one, which tunes the step size."""
        sampler, length = self.sampler, self._main
        sampler.expect(length + self._last)
        sampler.most_pieces = tuning.MOST_PIECES if switches.enabled("adaptive_steps") else 1
        while True:
            trace = sampler.run(length, self._target)
            is_unsettled = self._refit(trace) > tuning.UNSETTLED
            if not (is_unsettled and self._may_grow):
                break
            length = int(length * tuning.WINDOW_GROWTH)
            if sampler.warmup + self._last + length >= tuning.LONGEST_WARM_UP:
                break
            sampler.expect(length)
        if length:
            sampler.lengthen_trajectories(trace.positions)
        tune_step(sampler, self._last, self._target)

    def _refit(self, trace: Trace, skip: int = 0) -> float:
        """Fits the metric to a window's draws, and gives the old metric's misfit."""
        assert trace.gradients is not None
        sampler = self.sampler
        if trace.positions.shape[1] - skip < tuning.FEWEST_TO_REFIT:
            return 1.0
        with np.errstate(all="ignore"):
            draws, gradients = (
                (part[:, skip:] - part[:, skip:].mean(1, keepdims=True)).reshape(-1, sampler.density.size)
                for part in (trace.positions, trace.gradients)
            )
            if not np.isfinite(np.square(draws).sum() + np.square(gradients).sum()):
                return 1.0
            misfit = sampler.metric.misfit(draws, gradients)
            sampler.metric = sampler.metric.refitted(draws, gradients)
        return misfit


def tune_step(sampler: Sampler, iterations: int, target: float) -> None:
    """Adapts the step size with the metric fixed. One chain's estimate is noisy, so the chains share theirs."""
    sampler.run(iterations, target)
    shared = float(np.median([chain.log_step for chain in sampler.chains]))
    for chain in sampler.chains:
        chain.log_step = chain.log_step if chain.log_step < shared - tuning.MUCH_SHORTER else shared
