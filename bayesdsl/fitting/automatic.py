"""fit: the quickest method that passes its own checks."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.compiler.lower.reparameterise import is_hierarchical, standard_scores
from bayesdsl.engines.importance import Attempt, importance_sample
from bayesdsl.engines.modes import covariance_factor
from bayesdsl.engines.threads import serial_blas
from bayesdsl.fitting.exploration import Exploration, explore
from bayesdsl.fitting.prepare import Problem, fitting_problem
from bayesdsl.fitting.sampled import Schedule, check_draws_fit_in_memory, sample, start_compiling
from bayesdsl.model import ModelLike
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample

_MOST_FOR_IMPORTANCE = 100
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


@serial_blas()
def fit_problem(problem: Problem, rng: np.random.Generator, count: int = 4000) -> Fit:
    check_draws_fit_in_memory(problem, count)
    reason = _hopeless(problem)
    found = explore(problem, start_compiling) if reason else explore(problem)
    if reason is None:
        attempt = _try_importance(found, count, rng)
        if attempt.points is not None:
            settings = {"ess": attempt.ess, "pareto_k": attempt.pareto_k}
            draws = Sample(found.lowered.constrain(attempt.points), 1, {}, settings)
            return Fit(problem.model, problem.program, draws, "importance", attempt.reason)
        reason = attempt.reason
    # The checks need chains of some length, however few draws were asked for.
    result = sample(
        problem, found, rng, Schedule(_CHAINS, max(-(-count // _CHAINS), 250), most_thinning=_MOST_THINNING)
    )
    result.reason = "; ".join(filter(None, (reason, result.reason)))
    assert isinstance(result.posterior, Sample)
    result.posterior.settings["n"] = count
    return result.announced()


def _hopeless(problem: Problem) -> str | None:
    """Why importance sampling is not worth trying, if the model's structure shows it."""
    if effects := list(filter(is_hierarchical, problem.program.variables)):
        return f"the model is multilevel: the prior of '{effects[0].key}' depends on other parameters"
    if scores := list(standard_scores(problem.program)):
        return f"the model is multilevel: '{scores[0].key}' is scaled by other parameters"
    if (size := problem.program.size) > _MOST_FOR_IMPORTANCE:
        return f"{size:,} parameters are too many for importance sampling"
    return None


def _try_importance(found: Exploration, count: int, rng: np.random.Generator) -> Attempt:
    if len(found.peaks) != 1:
        return Attempt(None, "the posterior has several modes" if found.peaks else "the posterior has no clear mode")
    peak = found.peaks[0]
    if found.best.value > peak.value + 1:
        return Attempt(None, "the posterior has a spike besides its mode")
    return importance_sample(found.density, peak.point, covariance_factor(peak.curvature), count, rng)
