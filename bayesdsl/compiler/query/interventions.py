"""The interventions whose effect a model does not give."""

from __future__ import annotations

from collections.abc import Sequence

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Gather, OnCells, Ref, Step
from bayesdsl.compiler.lower.terms import first_values
from bayesdsl.compiler.messages import of_estimands as say
from bayesdsl.compiler.query.scenario import Scenario
from bayesdsl.graph.node import ordered


def refuse_unknown_effects(scenario: Scenario) -> None:
    for name in scenario.outcomes.keys() & {*scenario.question.redrawn}:
        _refuse_columns_left_behind(scenario, name)
        _refuse_first_values_left_behind(scenario, name)


def _refuse_columns_left_behind(scenario: Scenario, outcome: str) -> None:
    """An outcome that is computed from a column is simulated, but the column is not."""
    model = scenario.program.ir
    if outcome not in model.sites or model.sites[outcome].role != "definition":
        return
    sources = {x for x in model.reach([model.sites[outcome].body], "definition") if model.sites[x].is_column}
    predictors = {
        x for target in scenario.outcomes[outcome] for x in model.reach(target.line.right_side(), "definition")
    }
    sources -= {*predictors, *scenario.outcomes, *scenario.question.intervened}
    sides = [part for line in model.lines for part in line.right_side()]
    uses = ordered(sides, lambda x: _inputs(model, x, outcome))
    for use in (x for x in uses if isinstance(x, Ref) and x.name in sources and x.dims):
        raise say.column_not_following(outcome, use.name, use.span)


def _inputs(model: ModelIR, expr: Expr, end: str) -> Sequence[Expr]:
    """Goes through definitions and priors, but not through the name `end`."""
    if isinstance(expr, Ref):
        return () if expr.name == end or model.sites[expr.name].is_column else [model.sites[expr.name].body]
    return () if expr.is_frozen else expr.args


def _refuse_first_values_left_behind(scenario: Scenario, outcome: str) -> None:
    """A step that looks back at both would pair a changed predictor with an outcome that did not follow it."""
    model, lines = scenario.program.ir, [target.line for target in scenario.outcomes[outcome]]
    if outcome not in model.sequences or not lines[0].batch:
        return
    sides = [part for line in lines for part in line.right_side()]
    lookups = (x for x in ordered(sides, lambda x: _inputs(model, x, outcome)) if isinstance(x, Gather))
    earlier = [x.args[0] for x in lookups if any(isinstance(step, Step) and step.offset < 0 for step in x.args)]
    behind = ordered(earlier, lambda x: _inputs(model, x, outcome))
    for use in (x for x in behind if isinstance(x, Ref | OnCells) and x.name in scenario.question.intervened):
        if first_values(scenario.binder, lines, scenario.binder.dim(lines[0].batch[0]).size).any():
            raise say.first_values_not_known(outcome, use.name, lines[0].span)
