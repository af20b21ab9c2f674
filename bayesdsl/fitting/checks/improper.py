"""Looks for a density whose total is not 1 where there is no posterior to check it at."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bayesdsl.compiler.frontend.user_defined.definitions import defines_densities
from bayesdsl.compiler.messages import of_functions as say
from bayesdsl.errors import BayesError, BayesWarning, FitError
from bayesdsl.fitting.problem import Problem
from bayesdsl.posterior.predict.extraction import prior_draws

_DRAWS = 16


def improper_density(problem: Problem) -> BayesWarning | None:
    """A warning if one of the model's distributions has the wrong total at most draws of the prior."""
    if not defines_densities(problem.model.statements):
        return None
    from bayesdsl.compiler.frontend.checks.user_densities import check_at_prior
    from bayesdsl.distributions.user_defined.density import ImproperError

    try:
        draws = prior_draws(problem.program, _DRAWS, np.random.default_rng(0))
    except ImproperError as error:
        return BayesWarning(error.problem, error.span, error.hint)
    except BayesError:
        # A flat prior has no draws.
        return None
    return check_at_prior(problem.program, draws)


@contextmanager
def blaming_densities(problem: Problem) -> Iterator[None]:
    """Within it, a failed fit is blamed on a user's density if that has the wrong total.

    A density that lacks a constant often leaves no mode, and the error about that should name the cause.
    """
    try:
        yield
    except FitError as error:
        if warning := improper_density(problem):
            raise say.fit_failed(warning, error) from None
        raise
