"""fit: the quickest method that passes its own checks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.compiler.reparameterise import standard_scores
from bayesdsl.engines.importance import Outcome, importance_sample
from bayesdsl.engines.modes import covariance_factor
from bayesdsl.errors import warn
from bayesdsl.fitting.exploration import Exploration, explore, hierarchical_variables
from bayesdsl.fitting.prepare import Problem, fitting_problem
from bayesdsl.fitting.sampled import Schedule, check_draws_fit_in_memory, make_sampler, sampled_fit
from bayesdsl.model import ModelLike
from bayesdsl.posterior.chain_checks import mixing
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample

_MOST_FOR_IMPORTANCE = 100
# The budget for rescuing a run of NUTS: these acceptance rates in turn, and this many times the draws.
_CAUTIOUS_DELTAS = (0.95, 0.99)
_MOST_THINNING = 4
_CHAINS = 4


def fit(
    model: ModelLike, data: Any = None, n: int = 4000, *, seed: Seed = None, start: Any = None, constraints: Any = None
) -> Fit:
    """`n` draws of the posterior, by importance sampling where that is safe and by NUTS otherwise.

    `Fit.method` says which ran, and `Fit.reason` why.
    """
    count, rng = whole(n, "n"), generator(seed)
    return fit_problem(fitting_problem(model, data, start, constraints), rng, count)


def fit_problem(problem: Problem, rng: np.random.Generator, count: int = 4000) -> Fit:
    check_draws_fit_in_memory(problem, count)
    if reason := _hopeless(problem):
        from bayesdsl.engines.chains import start_compiling

        found = explore(problem, start_compiling)
    else:
        found = explore(problem)
        outcome = _try_importance(found, count, rng)
        if outcome.points is not None:
            settings = {"ess": outcome.ess, "pareto_k": outcome.pareto_k}
            sample = Sample(found.lowered.constrain(outcome.points), 1, {}, settings)
            return Fit(problem.model, problem.program, sample, "importance", outcome.reason)
        reason = outcome.reason
    result = _sample(problem, found, count, rng, reason)
    for warning in result.warnings:
        warn(warning)
    return result


def _hopeless(problem: Problem) -> str | None:
    """Why importance sampling is not worth trying, if the model's structure shows it."""
    if effects := hierarchical_variables(problem):
        return f"the model is multilevel: the prior of '{effects[0].key}' depends on other parameters"
    if scores := standard_scores(problem.program):
        return f"the model is multilevel: '{scores[0].key}' is scaled by other parameters"
    if (size := sum(variable.node.size for variable in problem.program.variables)) > _MOST_FOR_IMPORTANCE:
        return f"{size:,} parameters are too many for importance sampling"
    return None


def _try_importance(found: Exploration, count: int, rng: np.random.Generator) -> Outcome:
    if len(found.peaks) != 1:
        return Outcome(None, "the posterior has several modes" if found.peaks else "the posterior has no clear mode")
    peak = found.peaks[0]
    return importance_sample(found.density, peak.point, covariance_factor(peak.curvature), count, rng)


def _sample(problem: Problem, found: Exploration, count: int, rng: np.random.Generator, reason: str) -> Fit:
    # The checks need chains of some length, however few draws were asked for.
    each = max(-(-count // _CHAINS), 250)
    schedule = Schedule(_CHAINS, each)
    with make_sampler(found, rng, schedule) as sampler:
        sampler.expect(each)
        sampler.warm_up(None, schedule.adapt_delta, bool(found.peaks))
        window = sampler.run(each)
        for delta in _CAUTIOUS_DELTAS:
            if not window.statistics["diverging"].any():
                break
            schedule = replace(schedule, adapt_delta=delta)
            sampler.expect(each + 150)
            sampler.tune_step(150, delta)
            window = sampler.run(each)
        result, thinning = sampled_fit(problem, found, window, schedule, sampler.warmup), 1
        while thinning < _MOST_THINNING and mixing(result).can_improve_with_more_draws():
            thinning *= 2
            sampler.expect(each * thinning // 2)
            window = window.joined(sampler.run(each * thinning // 2).thinned(thinning // 2)).thinned(2)
            result = sampled_fit(problem, found, window, schedule, sampler.warmup)
    steps = [f"adapt_delta was raised to {schedule.adapt_delta} after divergences"] * (schedule.adapt_delta in _CAUTIOUS_DELTAS)
    steps += [f"the chains ran {thinning} times as long, and were thinned"] * (thinning > 1)
    result.reason = "; ".join([reason, *steps])
    assert isinstance(result.posterior, Sample)
    result.posterior.settings["n"] = count
    return result
