"""The rewrite that makes outcomes into unknowns, to be drawn from their lines."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir.expr import Expr, Operator, Unknown, subexpressions
from bayesdsl.compiler.ir.outcomes import Target, outcomes_of
from bayesdsl.compiler.ir.sites import Line, ModelIR, Simulated
from bayesdsl.compiler.ir.timing import FED_BACK, HAS_PAST
from bayesdsl.compiler.library.operators import ADD, IFELSE
from bayesdsl.compiler.library.picking import element
from bayesdsl.compiler.messages import of_names, of_new_data
from bayesdsl.compiler.query.substitutes import refusal, with_bodies
from bayesdsl.distributions.multivariate import MULTI_NORMAL, MULTINOMIAL_GIVEN_TOTAL
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.errors import BayesError

# A multivariate normal draw, moved to agree with the parts that were observed. Its arguments are the draw and its
# law, then each observed part and what was taken out of the law's mean for it; `attr` has their places, and those
# of them that inform only the rows in which one of them is missing.
GIVEN_OTHERS = Operator("given others")
# The category that each number from 1 stands for, among `attr`.
OF_LEVEL = Operator("of level")
# The sum of the counts in each row of the line in `attr`.
OBSERVED_TOTAL = Operator("observed total")


def with_simulation(
    model: ModelIR, replaced: Collection[str], observed: Collection[str] = (), partial: Collection[str] = ()
) -> ModelIR:
    """Every outcome can be simulated, and those `replaced` are simulated where they are used.

    The `observed` ones inform the other outcomes of their line; the `partial` ones do so only to fill their own gaps.
    """
    outcomes, draws, simulated = outcomes_of(model), dict[Line, tuple[Expr, Sequence[Expr | None]]](), {}
    for line in model.lines:
        if line.outcome and line.law and _drawn_law(line).attr.form.family.draw:
            places = (
                sorted(x.place for name in names for x in outcomes.get(name, ()) if x.line is line)
                for names in (observed, partial)
            )
            draws[line] = _draw(model, line, f"line {len(draws)}", *places)
    for name, targets in outcomes.items():
        lines = tuple(target.line for target in targets)
        if all(line.condition for line in lines):
            # A custom line leaves its own rows empty, and no others.
            targets = [target for target in targets if target.line in draws] or targets
        if error := _obstacle(model, name, targets, draws):
            simulated[name] = Simulated(refused := refusal(targets[0].source, error), refused, lines)
        else:
            drawn = [_part(target, *draws[target.line]) for target in targets]
            values = [_undone(target, x) for target, x in zip(targets, drawn, strict=True)]
            own, stopped = tuple(target.line for target in targets), tuple(x for x in lines if x not in draws)
            simulated[name] = Simulated(_merged(own, drawn), _merged(own, values), own, stopped)
            tests = subexpressions(line.condition for line in lines if line.condition)
            if name in model.sequences or any(x.op is HAS_PAST for x in tests):
                value = simulated[name].value
                value = Expr(FED_BACK, (value,), value.dims, value.span, name, is_text=value.is_text)
                simulated[name] = replace(simulated[name], value=value)
    bodies = {name: simulated[name].value for name in replaced if name in model.sites}
    return replace(with_bodies(model, bodies), simulated=simulated)


def separate_means(model: ModelIR, line: Line) -> Sequence[Expr] | None:
    """For c(y1, y2) ~ multi_normal(c(m1, m2), ...): m1 and m2."""
    if len(line.targets) < 2 or not line.law or line.law.form.family is not MULTI_NORMAL:
        return None
    means = line.density.args[0]
    while means.op is ops.SITE and model.sites[means.attr].role == "definition":
        means = model.sites[means.attr].body
    return means.args if means.op.name == "c" and len(means.args) == len(line.targets) else None


def _zero(line: Line) -> Expr:
    return Expr(ops.NUMBER, (), (), line.span, 0.0, is_data=True)


def residual_law(line: Line) -> Expr:
    return replace(line.density, args=(_zero(line), *line.density.args[1:]))


def _drawn_law(line: Line) -> Expr:
    """dmultinom(prob) keeps the total of each row."""
    law = line.density
    if law.attr.form.family is not MULTINOMIAL_GIVEN_TOTAL:
        return law
    total, sized = Expr(OBSERVED_TOTAL, (), line.batch, line.call, line), DISTRIBUTIONS["dmultinom"][1]
    return replace(law, args=(total, *law.args), attr=replace(law.attr, form=sized), lifted=(0,) * len(line.batch))


def _draw(
    model: ModelIR, line: Line, key: str, observed: Sequence[int], partial: Sequence[int]
) -> tuple[Expr, Sequence[Expr | None]]:
    """The line's draw, and what must be added to each of its parts."""
    means = separate_means(model, line)
    # The residuals are drawn together and each mean added in turn, so one outcome may predict another.
    law = residual_law(line) if means else _drawn_law(line)
    unknown = Unknown((line.span.text,), key=key, conditional=line.condition is not None)
    draw = Expr(ops.UNKNOWN, (law, *[x for x in [line.condition] if x]), line.value.dims, line.span, unknown)
    columns = line.targets
    if partial and len(columns) == 1 and line.law and line.law.form.family is MULTI_NORMAL:
        partial = range(line.value.dims[-1].size)
        columns = tuple(Expr(element(place), (line.value,), line.batch, line.span) for place in partial)
    if len(columns) > 1 and (partial or 0 < len(observed) < len(columns)):
        places = sorted([*observed, *partial])
        parts = [x for place in places for x in (columns[place], means[place] if means else _zero(line))]
        draw = Expr(GIVEN_OTHERS, (draw, law, *parts), draw.dims, line.span, (tuple(places), tuple(partial)))
    return draw, means or [None] * len(line.targets)


def _obstacle(
    model: ModelIR, name: str, targets: Sequence[Target], draws: dict[Line, tuple[Expr, Sequence[Expr | None]]]
) -> BayesError | None:
    for line in (target.line for target in targets):
        if line not in draws:
            return of_new_data.not_simulable(name, line.law.function if line.law else "custom", line.call)
    if len(targets) > 1 and not all(target.line.condition for target in targets):
        return of_names.two_distributions(name, targets[1].line.span, targets[0].line.span)
    for target in targets:
        line, (draw, means) = target.line, draws[target.line]
        columns = [x for x in model.reach([target.source], "definition") if model.sites[x].is_column]
        draw = draw.args[0] if draw.op is GIVEN_OTHERS else draw
        used = model.reach([*draw.args, *[x for x in [means[target.place]] if x]], "definition")
        for own in (name, *(columns if len(columns) == len(line.targets) == 1 else ())):
            if own in used and own not in model.sequences:
                return of_new_data.uses_itself(name, used[own])
    return None


def _part(target: Target, draw: Expr, means: Sequence[Expr | None]) -> Expr:
    if len(means) == 1:
        return draw
    span, mean = target.source.span, means[target.place]
    part = Expr(element(target.place), (draw,), draw.dims[:-1], span)
    return Expr(ADD, (part, mean), part.dims, span) if mean else part


def in_data_terms(target: Target, draw: Expr) -> Expr:
    """The outcome, from a draw of its line."""
    return _undone(target, _part(target, draw, [None] * len(target.line.targets)))


def _undone(target: Target, value: Expr) -> Expr:
    for step, place in target.steps:
        others = (arg for other, arg in enumerate(step.args) if other != place)
        op = OF_LEVEL if step.op is ops.LEVEL else Operator("undo", step.op.inverse)
        value = Expr(op, (value, *others), value.dims, value.span, step.attr, is_text=step.args[place].is_text)
    return value


def _merged(lines: Sequence[Line], values: Sequence[Expr]) -> Expr:
    """Each row from the line that covers it. One that none covers is NaN."""
    if len(lines) == 1 and (len(lines[0].targets) == 1 or not lines[0].condition):
        return values[0]
    merged = Expr(ops.NUMBER, (), (), values[0].span, math.nan)
    for line, x in zip(lines[::-1], values[::-1], strict=True):
        assert line.condition
        lifted = (0,) if len(x.dims) > len(line.condition.dims) > 0 else ()
        merged = Expr(IFELSE, (line.condition, x, merged), x.dims, x.span, is_text=x.is_text, lifted=lifted)
    return merged
