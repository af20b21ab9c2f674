"""Which of a model's variables are varying effects. A model that has any needs the marginal search."""

from __future__ import annotations

from bayesdsl import switches
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.transform.gaussian.paths import paths_of
from bayesdsl.compiler.transform.gaussian.reparameterise import (
    is_hierarchical,
    score_products,
    score_units,
    standard_scores,
)
from bayesdsl.engines import tuning


def why_multilevel(program: Program) -> str | None:
    """Says in words what makes the model multilevel; None if nothing does."""
    if paths := paths_of(program):
        return f"'{paths[0].members[0].key}' is a hidden sequence"
    if effects := list(filter(is_hierarchical, program.variables)):
        return f"the model is multilevel: the prior of '{effects[0].key}' depends on other parameters"
    if scores := list(standard_scores(program)):
        return f"the model is multilevel: '{scores[0].key}' is scaled by other parameters"
    return None


def why_not_plain(program: Program) -> str | None:
    """Why its joint mode cannot stand for it, in the search or in importance sampling; None if it can."""
    too_many = f"{program.size:,} parameters are too many for importance sampling"
    return why_multilevel(program) or (too_many if program.size > tuning.MOST_PLAIN else None)


def pooled_effects(program: Program) -> list[Variable]:
    """The variables whose spread is set by other parameters, however they are written, and the hidden sequences."""
    effects = [*filter(is_hierarchical, program.variables), *score_units(program), *score_products(program)]
    return effects + [variable for path in paths_of(program) for variable in path.members]


def effects_of(program: Program) -> list[Variable]:
    """The variables that are reparameterised."""
    return pooled_effects(program) if switches.enabled("reparameterise") else []
