"""How far to sum over a count that has no greatest value.

The sum stops at a cutoff, and the prior is left as it is. So the density is exact wherever the later terms add nothing,
which is tested by adding them.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.messages import of_discrete as say
from bayesdsl.compiler.transform.discrete.marginal import Summing, log_total
from bayesdsl.compiler.transform.discrete.states import CUTOFF, cutoff_of, endless, is_discrete
from bayesdsl.errors import BayesError, holding_warnings
from bayesdsl.graph.backends.plan import Plan

Array = np.ndarray
_FIRST_CUTOFF, _GROWTH = 16, 1.5
# The error that is allowed in the log density, at the most extreme of many draws.
_TOLERANCE = 1e-3
# The draws of each kind, and the parameters, at which a cutoff is tried.
_TRIED = 8
# With no possible count up to this many times the largest observed one, the data are taken to be impossible.
_PAST_OBSERVED = 4
# To look for a second hump in the prior, a sum may grow to this many terms.
_LOOK_AHEAD, _PRIOR_DRAWS = 300_000, 200


def open_counts(program: Program) -> list[Variable]:
    """The counts whose sum is cut off, or has yet to be."""
    return endless(_with_cutoff(program, None)) if cutoff_of(program) else endless(program)


def _with_cutoff(program: Program, cutoff: float | None) -> Program:
    summaries = {text: x for text, x in program.settings.summaries.items() if text != CUTOFF}
    if cutoff is not None:
        summaries[CUTOFF] = np.array(float(math.ceil(cutoff)))
    return replace(program, settings=replace(program.settings, summaries=summaries))


def cut_off(program: Program, factor: float = 1) -> Program:
    """The program with its cutoff, or a first one, multiplied by the factor."""
    return _with_cutoff(program, factor * (cutoff_of(program) or _FIRST_CUTOFF))


class Sums:
    """The logs of a program's sums at any cutoff: that of all its terms, then those that its scores divide by."""

    def __init__(self, program: Program, scored: bool = False) -> None:
        self.program, self.scored = program if cutoff_of(program) else cut_off(program), scored
        self._plans: dict[float | None, Plan] = {}

    def _plan(self, program: Program) -> Plan:
        if (cutoff := cutoff_of(program)) not in self._plans:
            if (cutoff or 0) > limits.OPEN_COUNT:
                raise self.no_end(limits.OPEN_COUNT)
            try:
                summing = Summing(program)
                outcomes = [[x] for x in summing.outcomes]
                if len(outcomes) > 1:
                    outcomes.append(summing.outcomes)
                stages = [
                    summing.stages(summing.factors),
                    *map(summing.stages_without, outcomes if self.scored else []),
                ]
            except say.TooLong:
                if not self._plans:
                    raise
                raise self.no_end(max(filter(None, self._plans))) from None
            self._plans[cutoff] = Plan([log_total(x) for x in stages])
        return self._plans[cutoff]

    def no_end(self, cutoff: float) -> BayesError:
        """The error for a sum that has not settled at this cutoff."""
        variable = open_counts(self.program)[0]
        name = variable.names[0]
        return say.sum_has_no_end(self.program.ir.imputed.get(name, name), variable.span, cutoff)

    def _logs(self, program: Program, draws: Mapping[str, Array], count: int) -> Array:
        with np.errstate(all="ignore"):
            return np.array(self._plan(program).over_draws(draws, count))

    def _look_ahead(self, draws: Mapping[str, Array], count: int) -> Program:
        """Cut off past all that the priors give at the draws, or as far as is cheap."""
        program, some = self.program, {key: x[np.arange(_PRIOR_DRAWS) % count] for key, x in draws.items()}
        reach = _prior_counts(program, some, _PRIOR_DRAWS).max()
        near, far = (self._plan(cut_off(program, factor)).widest for factor in (1, _GROWTH))
        # The terms grow as a power of the cutoff, such as its square in a chain.
        cheap = (_LOOK_AHEAD / near) ** (1 / max(round(math.log(far / near, _GROWTH)), 1))
        factor = min(_GROWTH * reach / (cutoff_of(program) or 1), cheap)
        return cut_off(program, 2 ** int(math.log2(factor)) if factor >= 2 else _GROWTH)

    def make_possible(self, draws: Mapping[str, Array], count: int) -> None:
        """Goes on until the sum is above 0 at some draw, or is well past every observed count."""
        laws = [x for x in self.program.terms if x.distribution and x.distribution.support.whole]
        observed = [np.nan_to_num(x.observed).max() for x in laws if x.observed is not None]
        while (cutoff_of(self.program) or 0) < _PAST_OBSERVED * max(observed, default=0):
            if np.any(self._logs(self.program, draws, count)[0] > -np.inf):
                break
            self.program = cut_off(self.program, _GROWTH)

    def extend(self, draws: Mapping[str, Array], count: int, tolerance: float = _TOLERANCE) -> bool:
        """Goes on until later terms add less than the tolerance to the logs at all the draws. True if it had to."""
        before = self.program
        self.make_possible(draws, count)
        logs = self._logs(self.program, draws, count)
        far = self._logs(self._look_ahead(draws, count), draws, count)
        while True:
            further = cut_off(self.program, _GROWTH)
            longer = self._logs(further, draws, count)
            best = np.fmax(longer, far)
            # The second term allows for rounding.
            if not np.any(logs < best - tolerance - 1e-13 * np.abs(best)):
                return self.program is not before
            self.program, logs = further, longer


def _prior_counts(program: Program, draws: Mapping[str, Array], count: int) -> Array:
    """For each draw, the highest of the open counts that its priors give; 0 if they cannot be simulated."""
    hidden = [variable for variable in program.variables if variable.key not in draws]
    with contextlib.suppress(BayesError), holding_warnings():
        simulation = Simulation([variable.node for variable in open_counts(program)], hidden, program.terms)
        return _highest(simulation.run(draws, count, np.random.default_rng(0)))
    return np.zeros(count)


def _highest(counts: Iterable[Array]) -> Array:
    return np.asarray(np.max([np.nan_to_num(x).reshape(len(x), -1).max(1) for x in counts], 0))


def far_enough(program: Program, draws: Mapping[str, Array], count: int) -> Program:
    """The program with sums that go far enough for draws of its variables, and their scores. It is the same if they do.

    Only some draws are tried: from all over, those with the highest counts, and the extremes of a few parameters.
    """
    if not (counts := open_counts(program)):
        return program
    hidden = {variable.key for variable in filter(is_discrete, program.variables)}
    given = {key: x for key, x in draws.items() if key not in hidden}
    is_fit = all(variable.key in draws for variable in counts)
    highest = _highest(draws[x.key] for x in counts) if is_fit else _prior_counts(program, given, count)
    few = [x.reshape(count, -1)[:, :_TRIED] for x in sorted(given.values(), key=np.size)]
    flat = np.hstack([highest[:, None], *few])[:, :_TRIED]
    spread = np.linspace(0, count - 1, _TRIED).astype(int)
    chosen = np.unique([*spread, *np.argsort(-highest)[:_TRIED], *flat.argmin(0), *flat.argmax(0)])
    sums = Sums(program, scored=is_fit)
    sums.extend({key: x[chosen] for key, x in given.items()}, len(chosen))
    return sums.program
