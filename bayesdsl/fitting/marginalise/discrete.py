"""Fitting a model that has discrete unknowns: an engine fits the rest, and they are drawn given each of its draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.transform.discrete.marginal import marginal
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.compiler.transform.standard_form import in_standard_form
from bayesdsl.fitting.marginalise.open_counts import summed_far_enough
from bayesdsl.fitting.problem import Problem
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample


@summed_far_enough
def with_discrete_draws(
    problem: Problem, engine: Callable[[Problem], Fit], rng: np.random.Generator, chains: int, draws: int
) -> Fit:
    """Fits the continuous parameters with the engine, and draws the discrete ones given each draw.

    If nothing is left for the engine, there are `draws` independent draws in each chain.
    """
    program = problem.program
    if (summed := marginal(program)) is None:
        fit = engine(replace(problem, program=in_standard_form(program)))
        fit.program = program
        return fit
    if summed.program.variables:
        fit = engine(replace(problem, program=in_standard_form(summed.program)))
        assert isinstance(fit.posterior, Sample)
        sample, count = fit.posterior, fit.posterior.size
    else:
        if not natural_log_density(summed.program).value > -np.inf:
            raise summed.summing.impossibility({}, summed.program.terms[-1].line.span)
        count = chains * draws
        sample = Sample({}, chains, {}, {"ess": count})
        fit = Fit(problem.model, program, sample, "exact")
    fit.program, fit.posterior = program, replace(sample, draws=summed.completed(program, sample.draws, count, rng))
    return fit
