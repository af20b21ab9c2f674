"""The rewrite that makes outcomes into unknowns, to be drawn from their lines."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from bayesdsl.compiler.ir.expr import Expr, find
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Apply, HasPast, Law, Level, Number, Unknown
from bayesdsl.compiler.ir.outcomes import Target, outcomes_of, undone
from bayesdsl.compiler.library.indexing import element
from bayesdsl.compiler.library.operators import ADD, IFELSE, applies
from bayesdsl.compiler.library.vectors import JOIN, JOIN_COLUMNS
from bayesdsl.compiler.lower.expressions.gaps import AS_IN_FIRST_ROW
from bayesdsl.compiler.messages import of_names, of_new_data
from bayesdsl.compiler.query.model import FedBack, GivenOthers, ObservedTotal, OfLevel, RewrittenModel, Simulated
from bayesdsl.compiler.query.substitutes import refusal, with_bodies
from bayesdsl.errors import BayesError


def with_simulation(
    model: RewrittenModel, replaced: Collection[str], observed: Collection[str] = (), partial: Collection[str] = ()
) -> RewrittenModel:
    """Every outcome can be simulated, and those `replaced` are simulated where they are used.

    The `observed` ones inform the other outcomes of their line; the `partial` ones do so only to fill their own gaps.
    """
    outcomes, draws, simulated = outcomes_of(model), dict[Line, tuple[Expr, Sequence[Expr | None]]](), {}
    for line in model.lines:
        if line.outcome and line.law and _drawn_law(line).form.family.draw:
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
            drawn_lines, stopped = tuple(target.line for target in targets), tuple(x for x in lines if x not in draws)
            simulated[name] = Simulated(_merged(drawn_lines, drawn), _merged(drawn_lines, values), drawn_lines, stopped)
            if (counted := drawn_lines[0].counted) and not drawn_lines[0].is_among_doses:
                value = simulated[name].value
                shared = Apply(
                    operator=AS_IN_FIRST_ROW, args=(value, counted.args[-1]), dims=value.dims, span=value.span
                )
                simulated[name] = replace(simulated[name], value=replace(shared, is_text=value.is_text))
            if name in model.sequences or find(HasPast, [line.condition for line in lines if line.condition]):
                value = simulated[name].value
                value = FedBack(name=name, args=(value,), dims=value.dims, span=value.span, is_text=value.is_text)
                simulated[name] = replace(simulated[name], value=value)
    bodies = {name: simulated[name].value for name in replaced if name in model.sites}
    return replace(with_bodies(model, bodies), simulated=simulated)


def separate_means(model: ModelIR, line: Line) -> Sequence[Expr] | None:
    """For c(y1, y2) ~ multi_normal(c(m1, m2), ...): m1 and m2."""
    if len(line.targets) < 2 or not line.law or not line.law.form.family.is_multi_normal:
        return None
    means = model.behind(line.density.args[0])
    is_joined = isinstance(means, Apply) and applies(means, JOIN, JOIN_COLUMNS) and not any(means.options)
    return means.args if is_joined and len(means.args) == len(line.targets) else None


def _zero(line: Line) -> Expr:
    return Number(value=0, span=line.span)


def residual_law(line: Line) -> Expr:
    return replace(line.density, args=(_zero(line), *line.density.args[1:]))


def _drawn_law(line: Line) -> Law:
    """dmultinom(prob) keeps the total of each row."""
    law = line.law
    assert law
    if not (sized := law.form.family.with_total):
        return law
    return replace(law, args=(ObservedTotal(line=line, dims=line.batch, span=line.call), *law.args), form=sized)


def _draw(
    model: ModelIR, line: Line, key: str, observed: Sequence[int], partial: Sequence[int]
) -> tuple[Expr, Sequence[Expr | None]]:
    """The line's draw, and what must be added to each of its parts."""
    means = separate_means(model, line)
    # The residuals are drawn together and each mean added in turn, so one outcome may predict another.
    law = residual_law(line) if means else _drawn_law(line)
    unknown = Unknown(
        names=(line.span.text,), key=key, args=(law,), roles=("law",), dims=line.value.dims, span=line.span
    )
    draw: Expr = replace(unknown, args=(law, line.condition), roles=("law", "condition")) if line.condition else unknown
    columns = line.targets
    if partial and len(columns) == 1 and line.law and line.law.form.family.is_multi_normal:
        partial = range(line.value.dims[-1].size)
        columns = tuple(element(line.value, place, line.span) for place in partial)
    if len(columns) > 1 and (partial or 0 < len(observed) < len(columns)):
        places = sorted([*observed, *partial])
        parts = [x for place in places for x in (columns[place], means[place] if means else _zero(line))]
        draw = GivenOthers(
            args=(draw, law, *parts), places=tuple(places), partial=tuple(partial), dims=draw.dims, span=line.span
        )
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
        draw = draw.args[0] if isinstance(draw, GivenOthers) else draw
        used = model.reach([*draw.args, *[x for x in [means[target.place]] if x]], "definition")
        for source in (name, *(columns if len(columns) == len(line.targets) == 1 else ())):
            if source in used and source not in model.sequences:
                return of_new_data.uses_itself(name, used[source])
    return None


def _part(target: Target, draw: Expr, means: Sequence[Expr | None]) -> Expr:
    if len(means) == 1:
        return draw
    span, mean = target.source.span, means[target.place]
    part = element(draw, target.place, span)
    return Apply(operator=ADD, args=(part, mean), dims=part.dims, span=span) if mean else part


def in_data_terms(target: Target, draw: Expr) -> Expr:
    """The outcome, from a draw of its line."""
    return _undone(target, _part(target, draw, [None] * len(target.line.targets)))


def _undone(target: Target, value: Expr) -> Expr:
    for step, place in target.steps:
        if isinstance(step, Level):
            is_text = step.args[0].is_text
            value = OfLevel(levels=step.levels, args=(value,), dims=value.dims, span=value.span, is_text=is_text)
        else:
            value = undone(step, place, value)
    return value


def _merged(lines: Sequence[Line], values: Sequence[Expr]) -> Expr:
    """Each row from the line that covers it. One that none covers is NaN."""
    if len(lines) == 1 and (len(lines[0].targets) == 1 or not lines[0].condition):
        return values[0]
    merged: Expr = Number(value=math.nan, span=values[0].span)
    for line, x in zip(lines[::-1], values[::-1], strict=True):
        assert line.condition
        merged = Apply(operator=IFELSE, args=(line.condition, x, merged), dims=x.dims, span=x.span, is_text=x.is_text)
    return merged
