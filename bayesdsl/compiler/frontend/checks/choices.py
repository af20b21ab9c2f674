"""Checks of the sets from which dchoice( ) picks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from bayesdsl.compiler.ir.expr import Expr, find
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Apply
from bayesdsl.compiler.library.operators import ADD, LONG_SUM, SUBTRACT, applies
from bayesdsl.compiler.lower.choices import Sets, is_choice, sets_of
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages import of_groups as say
from bayesdsl.distributions.modified import Kind
from bayesdsl.errors import BayesWarning
from bayesdsl.graph.node import inputs_under, ordered


def check_sets(program: Program) -> None:
    """Refuses a set unless it has one weight, and one chosen row or no outcome at all."""
    for term in program.terms:
        if is_choice(term.line) and not term.outcome:
            raise say.unknown_choice(term.line.span.text, term.line.span)
    for sets in sets_of(program):
        groups, observed, span = sets.groups, sets.observed, sets.line.span
        is_missing = groups.any(np.isnan(observed))
        if (bad := is_missing & groups.any(~np.isnan(observed))).any():
            raise say.set_partly_missing(span, sets.first_with(bad))
        counts = np.bincount(groups.of_row, observed == 1).astype(int)
        if (bad := (counts != 1) & ~is_missing).any():
            raise say.not_one_chosen(span, sets.first_with(bad), counts[groups.of_row[groups.first[bad].min()]])
        if record := sets.terms[0].record:
            weights = np.where(record.kind == Kind.IGNORED, 0, record.weight)
            if (bad := sets.differ_in(weights)).any():
                raise say.weights_differ_in_set(sets.line.modifiers["weights"].span, sets.first_with(bad))


def refuse_hidden_choices(program: Program) -> None:
    """Refuses to sum over choices. The rows of a set exclude one another, which a sum over each row would not know."""
    for variable in program.variables:
        if variable.distribution.family.in_sets:
            raise say.unknown_choice(variable.key, variable.span)
    for term in (term for term in program.terms if is_choice(term.line) and not term.value.known):
        # A term's first node is its outcome.
        users = [node for other in program.terms for node in other.nodes()[1 if other.line is term.line else 0 :]]
        users += [node for variable in program.variables for node in variable.distribution.nodes()]
        if not set(inputs_under([term.value])).isdisjoint(inputs_under(users)):
            raise say.unknown_choice(term.line.span.text, term.line.span)


def scores_that_cancel(program: Program) -> Iterator[BayesWarning]:
    """Warns of a term such as an intercept, which adds the same to every option of a set."""
    for sets in sets_of(program):
        # The first argument is each score less the log of its set's sum.
        scores = sets.line.density.args[0].args[:1]
        for summand in _summands(program.ir, scores):
            if not summand.is_data and not _can_differ(program, sets, summand):
                yield say.score_cancels(summand.span)


def _summands(model: ModelIR, sums: Sequence[Expr]) -> list[Expr]:
    """The terms of the sums, through any definitions."""

    def parts(expr: Expr) -> Sequence[Expr]:
        return body.args if applies(body := model.behind(expr), ADD, SUBTRACT, LONG_SUM) else ()

    return [expr for expr in ordered(sums, parts) if not parts(expr)]


def _can_differ(program: Program, sets: Sets, summand: Expr) -> bool:
    """Whether it uses anything that is not the same in all the rows of each set."""
    model, rows = program.ir, sets.line.value.dims[0]
    sites = [model.sites[name] for name in model.reach([summand], "definition")]
    for apply in find(Apply, [summand, *(site.body for site in sites if site.role == "definition")]):
        # This makes rows out of something else, as 1:N does.
        if rows in apply.dims and not any(rows in arg.dims for arg in apply.args):
            return True
    return any(
        site.role == "parameter" or (site.is_column and sets.differ_in(program.table[site.name].values).any())
        for site in sites
        if rows in site.dims
    )
