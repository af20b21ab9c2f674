"""Slips that show only once the data is bound: models that would give an answer, but not the one that was meant."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.library.operators import applies
from bayesdsl.compiler.library.smooths import CURVE
from bayesdsl.compiler.lower.program import Program, Record
from bayesdsl.compiler.lower.values import by_row
from bayesdsl.compiler.messages import of_discrete, of_modifiers, of_parameters, of_space
from bayesdsl.distributions.modified import Kind
from bayesdsl.errors import BayesWarning
from bayesdsl.graph.maths import value_range
from bayesdsl.graph.node import inputs_under

# Weights by inverse probability average about the number of arms, and survey weights far more.
_LARGE_MEAN_WEIGHT = 5
# The share of an element's draws that may lie at the greatest value of a count.
_SHARE_AT_BOUND = 0.02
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


def _records(program: Program) -> Iterator[tuple[Line, Record, np.ndarray]]:
    """Each line with modifiers, what they say of its rows, and the rows in which it holds."""
    for line, record in {term.line: term.record for term in program.terms if term.record}.items():
        terms = [term for term in program.terms if term.line is line]
        rows = np.zeros(terms[0].length, bool)
        for term in terms:
            rows[slice(None) if term.rows is None else term.rows] = True
        yield line, record, rows


def refuse_censored_blanks(program: Program) -> None:
    """Refuses a row that is marked as censored and has no value.

    Such a row would be imputed from the whole distribution, as if nothing were known of it.
    """
    for line, record, rows in _records(program):
        if (blank := by_row(record.flagged & ~record.seen) & rows).any():
            raise of_modifiers.censored_without_value(line.span, int(blank.argmax()) if line.batch else None)


def doubtful_records(program: Program) -> Iterator[BayesWarning]:
    """Warns of censoring and weights that are probably not what was meant."""
    for line, record, rows in _records(program):
        unended = by_row(record.seen & ~record.has_top & (record.kind == Kind.EXACT)) & rows
        if "upper" in line.modifiers and unended.any():
            yield of_modifiers.upper_missing(line.span, line.modifiers["upper"].span, int(unended.sum()))
        elif line.is_censored and not record.is_censored.any():
            yield of_modifiers.censors_no_row(
                line.span, next(x.span for k, x in line.modifiers.items() if k != "weights")
            )
        if "weights" not in line.modifiers:
            continue
        weights = record.weight[record.seen & (record.kind != Kind.IGNORED)]
        if not np.allclose(weights, weights.round(), rtol=0) and weights.mean() > _LARGE_MEAN_WEIGHT:
            yield of_modifiers.large_weights(line.modifiers["weights"].span, float(weights.mean()))


def choices_shared_by_rows(program: Program) -> Iterator[BayesWarning]:
    """Warns of a single discrete choice that all the rows share.

    One choice can say next to nothing of its own probability. So if nothing else does, each row was to have one.
    """
    for variable in program.variables:
        law = variable.distribution
        is_choice = law.family.categories or (law.family.counts_successes and value_range(law.arguments[0])[1] == 1)
        if not is_choice or variable.node.shape or law.is_fixed or variable.positions is not None:
            continue
        of_rows = inputs_under([node for term in program.likelihood if term.length > 1 for node in term.nodes()])
        others = [node for other in program.variables if other is not variable for node in other.distribution.nodes()]
        others += [node for term in program.terms for node in term.nodes()]
        if variable.node in of_rows and set(inputs_under(law.nodes())).isdisjoint(inputs_under(others)):
            yield of_discrete.shared_choice(variable.key, variable.span)


def overstated_smooths(program: Program) -> list[BayesWarning]:
    """Warns that a joint mode overstates each smooth's wiggliness, since small coefficients then cost least."""
    scales = {x.args[-1].span.text: x.args[-1] for x in program.ir.expressions if applies(x, CURVE)}
    return [of_space.wiggliness_at_the_mode(s.span) for s in scales.values() if not s.is_data]


def counts_at_their_bounds(program: Program, draw: Callable[[], Mapping[str, np.ndarray]]) -> Iterator[BayesWarning]:
    """Warns of a count whose draws press against its truncation.

    A count with no greatest value of its own is cut off so that it can be summed, and should not feel the cut.
    """
    draws = None
    for variable in (x for x in program.variables if x.names[0] not in program.ir.imputed):
        rules = variable.stepping.terms if variable.stepping else []
        laws = [(x.distribution, x.rows) for x in rules if x.distribution] or [(variable.distribution, None)]
        for law, cells in laws:
            if not (law.support.whole and law.upper is not None and law.upper.known and law.natural_range()[1] is None):
                continue
            draws = draws or draw()
            values, bound = variable.take_from(draws), np.floor(law.upper.value)
            if variable.stepping:
                values = values.reshape(len(values), -1)[:, slice(None) if cells is None else cells]
            shares = np.mean(values >= bound, 0)
            if shares.max() > _SHARE_AT_BOUND:
                pressed = np.broadcast_to(bound, shares.shape).flat[shares.argmax()]
                yield of_discrete.count_at_its_bound(variable.key, variable.span, pressed, float(shares.max()))
                break
