"""Checks that need the terms of the density: which rows they cover, and which parameters they use."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from bayesdsl.compiler.frontend.checks.shadowing import describes_predictors
from bayesdsl.compiler.frontend.dose_rows import event_rows
from bayesdsl.compiler.ir.nodes import Ref, Step
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.expressions.densities import outside
from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.compiler.lower.terms import first_values
from bayesdsl.compiler.lower.values import by_row
from bayesdsl.compiler.messages import of_names
from bayesdsl.errors import BayesWarning
from bayesdsl.graph.node import inputs_under, ordered


def _by_target(program: Program) -> dict[str, list[Term]]:
    by_target: dict[str, list[Term]] = {}
    for term in program.terms:
        if term.outcome:
            for name in term.outcome.split(","):
                by_target.setdefault(name, []).append(term)
        elif term.distribution:
            by_target.setdefault(term.line.span.text, []).append(term)
    return by_target


def refuse_lines_without_parameters(program: Program) -> None:
    """Refuses a `~` line that depends on no parameter, unless it only describes predictors."""
    model = program.ir
    for term in program.terms:
        line, scan = term.line, model.sequences.get(term.outcome or "")
        # The start of a sequence of outcomes may well be fixed.
        if scan and any(rule.is_start for rule in scan.rules):
            continue
        if all(node.known for node in term.nodes()) and not describes_predictors(model, line):
            is_column = isinstance(line.value, Ref) and model.sites[line.value.name].is_column
            raise of_names.line_without_parameter(line.span, is_column)


def refuse_two_distributions(program: Program) -> None:
    """Refuses two lines that describe the same row of an outcome."""
    for name, terms in _by_target(program).items():
        for place, term in enumerate(terms):
            for earlier in terms[:place]:
                if earlier.rows is None or term.rows is None:
                    raise of_names.two_distributions(name, term.line.span, earlier.line.span)
                if len(shared := term.rows[np.isin(term.rows, earlier.rows)]):
                    raise of_names.two_distributions(name, term.line.span, earlier.line.span, int(shared[0]))


def require_likelihood(program: Program, columns: Collection[str], prior_allowed: bool) -> bool:
    """Whether it has a likelihood. `columns` are all those of the data, used or not."""
    model, has_likelihood = program.ir, any(term.line.involves_data for term in program.terms)
    for name, value in program.parameters.items():
        by_row = any(dim.kind == "rows" for dim in value.axes)
        if (by_row or not (has_likelihood or prior_allowed)) and name not in model.used:
            unused = [column for column in columns if column not in model.sites]
            raise of_names.absent_outcome(value.span, name, unused, columns, has_likelihood)
    if not program.variables:
        raise of_names.no_parameters()
    if not (has_likelihood or prior_allowed):
        raise of_names.no_likelihood()
    return has_likelihood


def unused_priors(program: Program) -> Iterator[BayesWarning]:
    """Warns of each parameter on which neither the likelihood nor a reported value depends."""
    priors = {variable.node: variable.distribution.nodes() for variable in program.variables}
    roots = [node for term in program.terms for node in term.nodes()]
    roots += [program.definitions[name].node for name in program.reported]
    reached = set(ordered(roots, lambda node: priors.get(node, node.inputs)))
    for name, value in program.parameters.items():
        if not any(node in reached for node in inputs_under([value.node])):
            yield of_names.unused_prior(name, value.span)


def conditioned_on(program: Program, terms: Sequence[Term]) -> np.ndarray:
    """The rows of an outcome that are first values with no line of their own."""
    return first_values(Binder(program.ir, program.table), [term.line for term in terms], terms[0].length)


def _skipped_at_the_ends(program: Program, terms: Sequence[Term]) -> np.ndarray:
    """The first rows, if a condition such as t > 4 leaves them out so that others can look back; likewise the last."""
    looks_ahead = any(step.offset > 0 or not step.is_shift for step in program.ir.find(Step) if step.args)
    conditions = [term.line.condition for term in terms if term.line.condition]
    for time in (grid.clock.time for grid in program.ir.time_grids):
        if time not in program.ir.reach(conditions, "definition"):
            continue
        column = program.column(time)
        if column.values.shape == (terms[0].length,):
            covered = column.places[np.concatenate([term.rows for term in terms if term.rows is not None])]
            return np.asarray(
                (column.places < covered.min(initial=np.inf))
                | looks_ahead & (column.places > covered.max(initial=-np.inf))
            )
    return np.zeros(terms[0].length, bool)


def uncovered_rows(program: Program) -> Iterator[BayesWarning]:
    """Warns of an outcome's rows for which no line's condition holds.

    A value that the outcome's distributions cannot give, such as -99, is a mark for missing.
    """
    for name, terms in _by_target(program).items():
        observed = terms[0].observed
        if observed is None or any(term.rows is None for term in terms) or observed.shape[:1] != (terms[0].length,):
            continue
        if any(term.line.counted and not term.line.is_among_doses for term in terms):
            continue
        supports = [term.distribution.support for term in terms if term.distribution]
        left = ~by_row(np.isnan(observed))
        left &= np.any([~by_row(outside(observed, support)) for support in supports], 0) if supports else True
        left[np.concatenate([term.rows for term in terms if term.rows is not None])] = False
        left &= ~conditioned_on(program, terms) & ~_skipped_at_the_ends(program, terms)
        left &= ~event_rows(program, terms[0])
        if left.any():
            yield of_names.uncovered_rows(name, terms[0].line.span, int(left.sum()), int(left.argmax()))
