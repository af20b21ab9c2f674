"""Fitting a model with a count that has no greatest value. Its sum grows until the draws do not feel its end."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Concatenate, ParamSpec

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.discrete.cutoffs import Sums, cut_off, far_enough, open_counts
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.discrete.states import cutoff_of
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.errors import holding_warnings, warn
from bayesdsl.fitting.problem import Problem
from bayesdsl.fitting.search.exploration import explore
from bayesdsl.fitting.search.modes import lowered_density, prior_starts
from bayesdsl.posterior.fit import Fit

Array = np.ndarray
Rest = ParamSpec("Rest")
Engine = Callable[Concatenate[Problem, Rest], Fit]
# The error that is allowed in the log density at a mode, or where there is nothing but the sum.
_EXACT = 1e-7
# Draws go further than a mode does, and further than draws that a cutoff held back.
_MARGIN = 1.4
_MOST_SEARCHES = 8


def summed_far_enough(engine: Engine[Rest]) -> Engine[Rest]:
    """The engine, run again for as long as the end of a sum shapes its draws."""

    @functools.wraps(engine)
    def run(problem: Problem, /, *arguments: Rest.args, **options: Rest.kwargs) -> Fit:
        if not open_counts(problem.program):
            return engine(problem, *arguments, **options)
        program = _past_the_modes(problem)
        for attempt in range(limits.FITS_OF_AN_OPEN_SUM):
            with holding_warnings() as held:
                fit = engine(replace(problem, program=program), *arguments, **options)
            longer = with_cutoff_for(program, fit.draws(fit.default_draws(2000), np.random.default_rng(0)))
            if longer is program:
                for warning in held:
                    warn(warning)
                return fit
            program = cut_off(longer, _MARGIN + attempt)
        raise Sums(program).no_end(cutoff_of(fit.program) or 0)

    return run


def with_cutoff_for(program: Program, draws: Mapping[str, Array]) -> Program:
    """The program with sums that go far enough for a fit's draws. It is the same if they do."""
    count = len(next(iter(draws.values())))
    return far_enough(program, program.variable_draws(draws), count) if cutoff_of(program) else program


def _past_the_modes(problem: Problem) -> Program:
    """A search is far cheaper than a fit, and mostly finds a cutoff that will do."""
    sums = Sums(problem.program)
    if not (summed := continuous(sums.program)).variables:
        sums.extend({}, 1, _EXACT)
        return sums.program
    if cutoff_of(problem.program):
        return problem.program
    lowered, density = lowered_density(replace(problem, program=summed), Options(most_rows=0))
    sums.make_possible(summed.variable_draws(lowered.constrain(prior_starts(lowered, density).centre[None])), 1)
    for _ in range(_MOST_SEARCHES):
        sums.program = cut_off(sums.program, _MARGIN)
        with holding_warnings():
            explored = explore(replace(problem, program=continuous(sums.program)))
        points = np.array([mode.point for mode in explored.modes or [explored.origin]])
        if not sums.extend(summed.variable_draws(explored.lowered.constrain(points)), len(points), _EXACT):
            break
    return sums.program
