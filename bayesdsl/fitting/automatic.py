"""fit: the quickest method that passes its own checks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl import switches
from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.compiler.lower.program import Program
from bayesdsl.distributions.continuous import LOGNORMAL, NORMAL
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.engines.importance.collapsing import collapsed_target, standard_target
from bayesdsl.engines.importance.sampling import Target, importance_sample
from bayesdsl.engines.mcmc.short_chains import Refusal
from bayesdsl.engines.mcmc.short_runs import short_runs
from bayesdsl.engines.progress import Progress
from bayesdsl.fitting.completion import with_discrete_draws
from bayesdsl.fitting.exploration import MOST_PLAIN, Exploration, blas_held_for, explore, why_multilevel
from bayesdsl.fitting.initialisation import Schedule
from bayesdsl.fitting.prepare import Problem, fitting_problem
from bayesdsl.fitting.sampled import as_fit, check_draws_fit_in_memory, sample
from bayesdsl.model import ModelLike
from bayesdsl.posterior.chain_checks import chain_warnings, mixing
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample
from bayesdsl.threads import serial_blas

_MOST_THINNING = 4
_CHAINS = 4
# The checks need chains of some length, however few draws were asked for. Among more than a few elements, some
# R-hat would otherwise be high by chance.
_FEWEST_DRAWS, _FEW_ELEMENTS = 250, 20
# The arithmetic for one proposal up to which integrating out comes before short chains, and before NUTS.
_CHEAP_COLLAPSE, _DEAREST_COLLAPSE = 1.5e4, 5e5
# Short chains must give this many times the effective draws that would get a warning. They make at least so many.
_MARGIN, _FEWEST_SHORT_DRAWS = 2, 750
_GAUSSIAN = {NORMAL, LOGNORMAL, MULTI_NORMAL}


def fit(
    model: ModelLike, data: Any = None, n: int = 4000, *, seed: Seed = None, start: Any = None, constraints: Any = None
) -> Fit:
    """`n` draws of the posterior, by the cheapest exact method that passes its own checks, and by NUTS if none does.

    `Fit.method` says which ran, and `Fit.reason` why.
    """
    count, rng = whole(n, "n"), generator(seed)
    return fit_problem(fitting_problem(model, data, start, constraints), rng, count)


@dataclass(frozen=True)
class _Job:
    problem: Problem
    found: Exploration
    rng: np.random.Generator
    # In each chain.
    draws: int


# A method gives a fit, or says why its checks failed, or gives nothing if it does not apply.
_Method = Callable[[_Job], Fit | str | None]


def fit_problem(problem: Problem, rng: np.random.Generator, count: int = 4000) -> Fit:
    check_draws_fit_in_memory(problem, count)
    draws = -(-count // _CHAINS)
    with blas_held_for(problem.program):
        result = with_discrete_draws(problem, lambda summed: _fit_continuous(summed, rng, draws), rng, _CHAINS, draws)
    assert isinstance(result.posterior, Sample)
    result.posterior.settings["n"] = count
    return result.announced()


def _fit_continuous(problem: Problem, rng: np.random.Generator, draws: int) -> Fit:
    found = explore(problem)
    fewest = _FEWEST_DRAWS * (1 if problem.program.size <= _FEW_ELEMENTS else 2)
    job = _Job(problem, found, rng, max(draws, fewest))
    reasons, methods = _candidates(problem.program, found)
    for method in methods:
        if isinstance(result := method(job), Fit):
            break
        reasons += [result] if result else []
    else:
        result = sample(problem, found, rng, Schedule(_CHAINS, job.draws, most_thinning=_MOST_THINNING))
    result.reason = "; ".join(filter(None, (*reasons, result.reason)))
    return result


def _candidates(program: Program, found: Exploration) -> tuple[list[str], list[_Method]]:
    """What rules some methods out, and the others, cheapest first."""
    reasons = [reason] if (reason := why_multilevel(program)) else []
    if not reasons and program.size > MOST_PLAIN:
        reasons = [f"{program.size:,} parameters are too many for importance sampling"]
    if not found.peaks:
        may_try = found.corner and not reasons and switches.enabled("refit_proposal")
        return [*reasons, "the posterior has no clear mode"], [_by_importance] if may_try else []
    if len(found.peaks) > 1:
        return [*reasons, "the posterior has several modes"], []
    if found.has_spike:
        return [*reasons, "the posterior has a spike besides its mode"], []
    methods: list[_Method] = [] if reasons else [_by_importance]
    return reasons, [
        *methods,
        lambda job: _by_collapsing(job, 0, _CHEAP_COLLAPSE),
        _by_standard_scores,
        _by_short_chains,
        lambda job: _by_collapsing(job, _CHEAP_COLLAPSE, _DEAREST_COLLAPSE),
    ]


def _resampled(job: _Job, target: Target, method: str) -> Fit | str:
    attempt = importance_sample(target, _CHAINS, job.draws, job.rng)
    if attempt.points is None:
        return "with the Gaussian effects integrated out, " * (method == "collapsed") + attempt.reason
    # No draw can diverge, but a program that fits a multilevel model may well ask.
    statistics = {"diverging": np.zeros((_CHAINS, job.draws))} if method == "collapsed" else {}
    settings = {"ess": attempt.ess, "pareto_k": attempt.pareto_k}
    draws = Sample(job.found.lowered.constrain(attempt.points, overwrite=True), _CHAINS, statistics, settings)
    return Fit(job.problem.model, job.problem.program, draws, method, attempt.reason)


def _by_importance(job: _Job) -> Fit | str:
    density, peak = job.found.density, job.found.corner or job.found.origin
    factor = peak.curvature.as_dense().factor
    return _resampled(job, Target(lambda x: (density.values(x), x), density.work, peak.point, factor), "importance")


def _may_collapse(job: _Job) -> bool:
    families = {term.distribution and term.distribution.family for term in job.problem.program.terms}
    return switches.enabled("collapse") and families <= _GAUSSIAN


def _by_collapsing(job: _Job, least_work: float, most_work: float) -> Fit | str | None:
    found = job.found
    if not (_may_collapse(job) and found.density.suits_numpy):
        return None
    target = collapsed_target(found.density, found.origin, found.bounded, (least_work, most_work), job.rng)
    return _resampled(job, target, "collapsed") if target else None


def _by_standard_scores(job: _Job) -> Fit | str | None:
    found = job.found
    if not _may_collapse(job):
        return None
    target = standard_target(found.density, found.origin, found.lowered.scores, job.rng)
    return _resampled(job, target, "collapsed") if target else None


@serial_blas()
def _by_short_chains(job: _Job) -> Fit | str | None:
    found = job.found
    if not (switches.enabled("short_chains") and found.density.suits_numpy):
        return None
    if found.origin.curvature.pattern.colours is not None:
        return None
    try:
        with Progress() as progress:
            patient, draws = not found.open_funnels(), max(job.draws, _FEWEST_SHORT_DRAWS)
            for trace, settings in short_runs(found.density, found.origin, job.rng, _CHAINS, draws, progress, patient):
                result = as_fit(job.problem, found, trace, settings, "hmc")
                if not (mixed := mixing(result, screened=True)).is_poor(_MARGIN) and not chain_warnings(result, mixed):
                    result.reason = f"each chain is {settings['short_chains'] // _CHAINS} short ones, end to end"
                    return result
    except Refusal as refusal:
        return f"short chains were given up, because {refusal}"
    return None
