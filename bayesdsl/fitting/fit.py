"""fit: the quickest method that passes its own checks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl import switches
from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.discrete.cutoffs import open_counts
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.compiler.transform.standard_form import in_standard_form
from bayesdsl.distributions.continuous import LOGNORMAL, NORMAL
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.engines import tuning
from bayesdsl.engines.importance.sampling import Refused, Target, importance_sample
from bayesdsl.engines.importance.survey import Survey
from bayesdsl.engines.importance.targets import standard_target, whole_target
from bayesdsl.engines.integral import Integral
from bayesdsl.engines.mcmc.bridge import bridge
from bayesdsl.engines.mcmc.short_chains import Refusal
from bayesdsl.engines.mcmc.short_runs import short_runs
from bayesdsl.engines.progress import Progress
from bayesdsl.errors import BayesWarning, FitError
from bayesdsl.fitting.checks.improper import blaming_densities
from bayesdsl.fitting.checks.multimodality import in_percent, integral_warnings, symmetry_warnings
from bayesdsl.fitting.marginalise.collapse import Collapse, collapse_of
from bayesdsl.fitting.marginalise.processes import Engine, by_sampling, fit_with_processes, program_to_integrate
from bayesdsl.fitting.problem import Problem, check_draws_fit_in_memory, fitting_problem, from_earlier_fit
from bayesdsl.fitting.sampling.initialisation import Schedule
from bayesdsl.fitting.sampling.nuts import as_fit, sample
from bayesdsl.fitting.sampling.rounding import draw_type
from bayesdsl.fitting.search.effects import why_not_plain
from bayesdsl.fitting.search.exploration import blas_held_for, explore, surveyed, transported
from bayesdsl.fitting.search.weighing import Exploration
from bayesdsl.model import ModelLike
from bayesdsl.posterior.chain_checks import chain_warnings, mixing
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample
from bayesdsl.threads import serial_blas

_CHAINS = 4
_GAUSSIAN = {NORMAL, LOGNORMAL, MULTI_NORMAL}


def fit(
    model: ModelLike | Fit,
    data: Any = None,
    n: int = 4000,
    *,
    seed: Seed = None,
    start: Any = None,
    constraints: Any = None,
) -> Fit:
    """`n` draws of the posterior, by the cheapest exact method that passes its own checks, and by NUTS if none does.

    `Fit.method` says which ran, and `Fit.reason` why. An earlier fit may stand for the model. It brings its data and
    constraints, unless others are given.
    """
    model, data, constraints = from_earlier_fit(model, data, constraints)
    count, rng = whole(n, "n"), generator(seed)
    with Progress("reading the model"):
        problem = fitting_problem(model, data, start, constraints)
    return fit_problem(problem, rng, count, chooses_knots=True)


@dataclass
class _Job:
    problem: Problem
    rng: np.random.Generator
    # In each chain.
    draws: int
    # Whether the density's integral is wanted too. The method that succeeds leaves it here.
    integrates: bool = False
    integral: Integral | None = None

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator, draws: int, integrates: bool = False) -> _Job:
        return cls(problem, rng, max(draws, tuning.fewest_draws(problem.program.size)), integrates)

    @functools.cached_property
    def explored(self) -> Exploration:
        return explore(self.problem)

    @functools.cached_property
    def collapse(self) -> Collapse | None:
        return collapse_of(self.problem.program)

    def bridge(self, explored: Exploration, positions: np.ndarray) -> None:
        if self.integrates:
            self.integral = bridge(explored.density, explored.modes or [explored.origin], positions, self.rng)


# A method gives a fit, or says why its checks failed, or gives nothing if it does not apply.
_Method = Callable[[_Job], Fit | str | None]


def _draws_per_chain(count: int) -> int:
    return math.ceil(count / _CHAINS)


def _engine(rng: np.random.Generator, count: int) -> Engine:
    draws = _draws_per_chain(count)
    return by_sampling(lambda rest: _run(_Job.of(rest, rng, draws)), rng, _CHAINS, draws)


def fit_problem(problem: Problem, rng: np.random.Generator, count: int = 4000, chooses_knots: bool = False) -> Fit:
    """Does the work of `fit`, for a model that is already compiled."""
    check_draws_fit_in_memory(problem, count)
    with blaming_densities(problem), blas_held_for(problem.program), Progress("fitting"):
        result = fit_with_processes(problem, _engine(rng, count), chooses_knots)
    assert isinstance(result.posterior, Sample)
    result.posterior.settings["n"] = count
    return result.announced()


def integrate(problem: Problem, rng: np.random.Generator, count: int) -> tuple[Integral, list[BayesWarning]]:
    """The integral of the density, from a run of the method that `fit` would choose, and any reasons to doubt it."""
    whole = fit_problem(problem, rng).program if open_counts(problem.program) else problem.program
    program = continuous(program_to_integrate(replace(problem, program=whole), _engine(rng, count)))
    if not program.variables:
        return Integral(float(natural_log_density(program).value)), []
    problem = replace(problem, program=in_standard_form(replace(program, reported=[])))
    check_draws_fit_in_memory(problem, count)
    with blas_held_for(program):
        job = _Job.of(problem, rng, _draws_per_chain(count), integrates=True)
        warnings = _run(job).warnings
    assert job.integral
    return job.integral, integral_warnings(job.explored, warnings)


def _run(job: _Job) -> Fit:
    reasons = []
    for method in _METHODS:
        if isinstance(result := method(job), Fit):
            result.warnings += [warning for warning in job.explored.warnings if warning not in result.warnings]
            break
        if result:
            reasons.append(result)
    else:
        schedule = Schedule(_CHAINS, job.draws, most_thinning=tuning.MOST_THINNING)
        result, explored, positions = sample(job.problem, surveyed(job.explored, job.rng), job.rng, schedule)
        job.bridge(explored, positions)
    result.reason = "; ".join(filter(None, (*_obstacles(job.problem.program, job.explored), *reasons, result.reason)))
    return result


def _obstacles(program: Program, explored: Exploration) -> list[str]:
    """What rules some methods out."""
    reasons = [reason] if (reason := why_not_plain(program)) else []
    if explored.is_cut_short:
        reasons.append("the search for modes was cut short, to leave the work for sampling")
    if explored.lowered.program is not program:
        return reasons
    if not explored.modes:
        return reasons if explored.is_cut_short else [*reasons, "the posterior has no clear mode"]
    if len(explored.modes) > 1:
        return [*reasons, "the posterior has several modes"]
    return [*reasons, "the posterior has a spike besides its mode"] if explored.has_spike else reasons


def _resampled(job: _Job, make_target: Callable[[Exploration], Target | None], method: str) -> Fit | str | None:
    """By importance sampling. After a refusal, the heaviest proposals may lead to another mode, and another try."""
    if job.explored.has_spike or not (target := make_target(job.explored)):
        return None
    with Progress("importance sampling"):
        outcome = importance_sample(target, _CHAINS, job.draws, job.rng)
    if isinstance(outcome, Refused):
        if _learns_a_mode(job, outcome.survey) and (result := _resampled(job, make_target, method)):
            return result
        if method == "collapsed":
            return f"with the Gaussian effects integrated out, {outcome.reason}"
        return outcome.reason
    job.integral = outcome.integral
    # No draw can diverge, but a program that fits a multilevel model may well ask.
    statistics = {"diverging": np.zeros((_CHAINS, job.draws))} if method == "collapsed" else {}
    settings = {"ess": outcome.ess, "pareto_k": outcome.pareto_k}
    draws = Sample(job.explored.lowered.constrain(outcome.points, overwrite=True), _CHAINS, statistics, settings)
    shares = f"the modes hold {in_percent(outcome.shares)} of the mass; " if len(outcome.shares) > 1 else ""
    result = Fit(job.problem.model, job.problem.program, draws, method, shares + outcome.reason)
    result.warnings += symmetry_warnings(job.explored, outcome.shares)
    return result


def _learns_a_mode(job: _Job, survey: Survey | None) -> bool:
    """Keeps the survey for later methods, and searches from its heaviest points. True if the modes have changed."""
    job.explored = earlier = replace(job.explored, survey=survey or job.explored.survey)
    if not survey or not 0 < len(earlier.modes) < tuning.MOST_MODES:
        return False
    later = explore(job.problem, earlier, survey.seeds(earlier.origin.point))
    if not later.modes:
        return False
    gain = later.origin.log_mass - earlier.origin.log_mass
    is_new = len(later.modes) > len(earlier.modes) or gain > -math.log(tuning.NEGLIGIBLE_SHARE)
    if is_new:
        job.explored = replace(later, warnings=earlier.warnings)
    return is_new


def _by_importance(job: _Job) -> Fit | str | None:
    def target(explored: Exploration) -> Target | None:
        corners = [explored.corner] if explored.corner and switches.enabled("refit_proposal") else []
        return whole_target(explored.density, modes) if (modes := explored.modes or corners) else None

    applies = switches.enabled("importance") and not why_not_plain(job.problem.program)
    return _resampled(job, target, "importance") if applies else None


def _may_collapse(job: _Job) -> bool:
    families = {term.distribution and term.distribution.family for term in job.problem.program.terms}
    return switches.enabled("collapse") and families <= _GAUSSIAN and bool(job.explored.modes)


def _by_collapsing(job: _Job, first: bool) -> Fit | str | None:
    """A smaller posterior is fitted by these same methods, and what it lacks is drawn given each of its draws."""
    if not (collapse := job.collapse) or collapse.comes_first != first or not collapse.rest:
        return None
    rest = _Job(replace(job.problem, program=collapse.rest), job.rng, job.draws, job.integrates)
    try:
        result = _run(rest) if collapse.suits(rest.explored) else None
    except FitError:
        return None
    if not result:
        return None
    assert isinstance(result.posterior, Sample)
    if not (sample := collapse.completed(result.posterior, job.rng)):
        return "integrating out the Gaussian effects would have lost too many digits"
    job.explored, job.integral = rest.explored, rest.integral
    result.program, result.posterior = job.problem.program, sample
    result.method = "collapsed" if result.method == "importance" else result.method
    result.reason = f"{collapse.description}; {result.reason}"
    return result


def _by_standard_scores(job: _Job) -> Fit | str | None:
    def target(explored: Exploration) -> Target | None:
        scores, floats = explored.lowered.scores, draw_type(explored, _CHAINS * job.draws)
        return standard_target(explored.density, explored.modes, scores, job.rng, floats)

    return _resampled(job, target, "collapsed") if _may_collapse(job) else None


@serial_blas()
def _by_short_chains(job: _Job) -> Fit | str | None:
    explored = job.explored
    if not (switches.enabled("short_chains") and explored.density.suits_numpy):
        return None
    if len(explored.modes) != 1 or explored.has_spike or explored.origin.curvature.pattern.is_diagonal:
        return None
    job.explored = surveyed(explored, job.rng)
    explored = transported(job.explored)
    try:
        with Progress("short chains") as progress:
            patient, draws = not explored.open_funnels(), max(job.draws, tuning.FEWEST_SHORT_DRAWS)
            floats = float if job.integrates else draw_type(explored, _CHAINS * draws)
            runs = short_runs(
                explored.density, explored.origin, job.rng, _CHAINS, draws, progress, patient, explored.survey, floats
            )
            for trace, settings in runs:
                # The fit's draws are written over the positions.
                positions = trace.positions.copy() if job.integrates else trace.positions
                result = as_fit(job.problem, explored, trace, settings, "hmc")
                mixed = mixing(result, screened=True)
                if not mixed.is_poor(tuning.SHORT_CHAINS_MARGIN) and not chain_warnings(result, mixed):
                    result.reason = f"each chain is {settings['short_chains'] // _CHAINS} short ones, end to end"
                    job.bridge(explored, positions)
                    return result
    except Refusal as refusal:
        return f"short chains were given up, because {refusal}"
    return None


# Cheapest first.
_METHODS: tuple[_Method, ...] = (
    functools.partial(_by_collapsing, first=True),
    _by_importance,
    _by_standard_scores,
    _by_short_chains,
    functools.partial(_by_collapsing, first=False),
)
