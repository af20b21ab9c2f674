"""Slips that show only once the data is bound: models that would give an answer, but not the one that was meant."""

from __future__ import annotations

import math

from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages import of_parameters
from bayesdsl.graph.maths import value_range

# The values that an element can take, for the types whose transforms take no bounds from the prior.
_ELEMENT_RANGES = {
    "simplex": (0, 1),
    "corr_matrix": (-1, 1),
    "cholesky_factor_corr": (-1, 1),
    "cov_matrix": (-math.inf, math.inf),
}


def refuse_narrow_priors(program: Program) -> None:
    """A prior for each element of a constrained type must allow all that the type does."""
    for variable in program.variables:
        if variable.structure in _ELEMENT_RANGES and not variable.distribution.support.rank:
            (least, most), (lower, upper) = _ELEMENT_RANGES[variable.structure], variable.distribution.range()
            if (lower is not None and value_range(lower)[1] > least) or (
                upper is not None and value_range(upper)[0] < most
            ):
                raise of_parameters.prior_narrower_than_type(variable.span, variable.structure)
