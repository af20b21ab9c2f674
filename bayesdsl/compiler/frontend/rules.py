"""The lines about sequences to their rules, and the conditions under which a likelihood that looks back holds."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.frontend.bounds import Uses
from bayesdsl.compiler.frontend.causality import columns_read, in_causal_order
from bayesdsl.compiler.frontend.expressions import PLAIN, Context
from bayesdsl.compiler.frontend.lags import Lags
from bayesdsl.compiler.frontend.likelihoods import law_of
from bayesdsl.compiler.frontend.outline import Definition, Tilde
from bayesdsl.compiler.ir.expr import FILLED, REFUSED, UNKNOWN, Expr, Unknown, subexpressions
from bayesdsl.compiler.ir.sites import Line, ModelIR, Site
from bayesdsl.compiler.ir.timing import HAS_PAST, IS_AT, RECURSION, Clock, Lag, Rule, Series
from bayesdsl.compiler.library.operators import BINARY, UNARY
from bayesdsl.compiler.messages import of_parameters
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.errors import BayesError, Span
from bayesdsl.syntax.tree import Name, Statement


class Rules:
    def __init__(self, lags: Lags, uses: Mapping[str, Uses]) -> None:
        self.lags, self.uses, self.outline, self.timeline = lags, uses, lags.outline, lags.timeline
        self.grids, self.typer, self.builder = lags.grids, lags.typer, lags.builder

    def site(self, name: Name) -> Site:
        """It does not depend on the rules, which are typed when every name has its dimensions."""
        text, grid = name.text, self.grids.of(self.timeline.clocks[name.text], name.span)
        for dim in grid.dims:
            self.builder.noting(dim, "owned")
        if definition := self.outline.definitions.get(text):
            body = Expr(RECURSION, (), grid.dims, name.span, text)
            return Site(text, "definition", body, name.span, bool(definition.statement.report))
        if grid.cells.size > limits.PARAMETERS:
            raise of_parameters.too_many_elements(name.span, grid.cells.size)
        bounds = tuple(dict.fromkeys(own for element, own in self.uses[text].limits if element is None))
        return Site(
            text, "parameter", Expr(UNKNOWN, (), grid.dims, name.span, Unknown((text,), limits=bounds)), name.span
        )

    def typed(self, model: ModelIR) -> ModelIR:
        """The model with its sequences. Its first lines are those of the outline."""
        found = {name: self._hidden(name, clock) for name, clock in self.timeline.clocks.items()}
        model, lines = replace(model, sequences=found), list(model.lines)
        for place, written in enumerate(self.outline.lines):
            lines[place] = self._conditioned(model, written, lines[place], PLAIN)
        while pending := [name for name in self.lags.fed_back if name not in found]:
            found[pending[0]] = self._observed(model, pending[0])
        model = replace(model, lines=tuple(lines), sequences=found, grids=self.grids.made)
        self._refuse_stray_rows(model)
        self._refuse_missing_first_values(model)
        return in_causal_order(model, {clock: self.grids.data_start(clock) for clock in model.grids})

    def _steps(self, statement: Statement, name: str) -> tuple[int, ...] | None:
        start = self.timeline.start_of(statement)
        return start and self.grids.places(start[1], start[0], name, statement.left.span)

    def _is_at(self, clock: Clock, steps: Sequence[int], context: Context, span: Span) -> Expr:
        time = self.lags.where(Clock(None, clock.time), context, span)[0]
        return Expr(IS_AT, (time,), time.dims, span, (clock, tuple(steps)), is_data=True)

    def _is_not_at(self, clock: Clock, steps: Sequence[int], context: Context, span: Span) -> Expr:
        return self.builder.elementwise(UNARY["!"], [self._is_at(clock, steps, context, span)], span)

    def _hidden(self, name: str, clock: Clock) -> Series:
        outline = self.outline
        lines: list[Tilde | Definition] = [*outline.parameters.get(name, ())]
        lines = lines or [outline.definitions[name], *outline.starts.get(name, ())]
        own = [self._steps(line.statement, name) for line in lines]
        started = [step for steps in own for step in steps or ()]
        if len(set(started)) < len(started) or own.count(None) > 1:
            raise say.step_given_twice(lines[-1].statement.left.span, name)
        rules = []
        for line, steps in zip(lines, own, strict=True):
            left, context = line.statement.left.span, Context(clock=clock, step=_only(steps))
            cells = Expr(UNKNOWN, (), (self.grids.made[clock].cells,), self.outline.mention(name).span)
            if not isinstance(line, Tilde):
                right = self.builder.number(self.lags.right_side(line, context))
                if self.builder.line_up([cells, right], left).dims[1:]:
                    raise say.not_for_sequences(left, name, "a vector at each step")
            elif line.form and line.form.family.support.rank:
                raise say.not_for_sequences(left, name, "a multivariate prior")
            else:
                right = law_of(self.typer, line, cells, context)
            holds = (
                self._is_at(clock, steps, context, left) if steps else self._is_not_at(clock, started, context, left)
            )
            rules.append(Rule(left, right, holds, steps))
        return Series("parameter" if name in self.outline.parameters else "definition", clock, tuple(rules))

    def _conditioned(self, model: ModelIR, written: Tilde, line: Line, context: Context) -> Line:
        """A start holds at its steps; any other line at the rest, wherever the data goes back far enough."""
        tests, names = [line.condition] if line.condition else [], written.target_names()
        if start := self.timeline.start_of(written.statement):
            tests.append(self._is_at(start[0], self._steps(written.statement, names[0]) or (), context, line.span))
        for other in self.outline.lines if not start else ():
            if (own := self.timeline.start_of(other.statement)) and not set(other.target_names()).isdisjoint(names):
                tests.append(self._is_not_at(own[0], self._steps(other.statement, names[0]) or (), context, line.span))
        for clock, back in columns_read(model, [line.density]).items():
            if back >= self.grids.made[clock].steps.size:
                raise say.too_short(line.span, back)
            where = self.lags.where(clock, context, line.span)
            tests.append(Expr(HAS_PAST, tuple(where), where[0].dims, line.span, Lag(clock, names[0], back), True))
        if not tests or tests == [line.condition]:
            return line
        test = functools.reduce(lambda a, b: self.builder.elementwise(BINARY["&"], [a, b], line.span), tests)
        if not (line.batch and self.builder.unify(line.batch[0], test.dims[0])):
            raise self.builder.mismatch(line.value, test, line.span)
        return replace(line, condition=test)

    def _observed(self, model: ModelIR, name: str) -> Series:
        clock, rules = self.lags.fed_back[name], []
        cells = self.grids.made[clock].cells
        for place, written in enumerate(self.outline.lines):
            line = model.lines[place]
            if name not in written.target_names() or not line.outcome:
                continue
            steps, test = self._steps(written.statement, name), written.statement.condition
            context = Context(clock=clock, step=_only(steps))
            value = replace(line.value, dims=(cells, *line.value.dims[1:]))
            holds = self._is_not_at(clock, (), context, line.span)
            try:
                law = law_of(self.typer, written, value, context) if written.form else line.density
                holds = self.typer.number(test, context) if test else holds
                on_cells = replace(line, density=law, condition=holds, batch=(cells,))
                holds = self._conditioned(model, written, on_cells, context).condition or holds
            except BayesError as error:
                # The fit does not need the line in this form. A forecast does, and is then told why it cannot be made.
                law = Expr(REFUSED, (), value.dims, line.span, error)
            rules.append(Rule(line.span, law, holds, steps, place))
        return Series("observed", clock, tuple(rules))

    def _refuse_stray_rows(self, model: ModelIR) -> None:
        """The cells are in no order of the user's, so nothing may meet them by position."""
        b = self.builder
        for clock, grid in model.grids.items():
            mixing = (x for x in model.expressions() if any(b.same(dim, grid.cells) for dim in x.mixes))
            met = (x.body for x in model.sites.values() if any(b.same(dim, grid.cells) for dim in x.dims))
            if stray := next(mixing, None) or next(met, None):
                name = next((name for name, own in model.sequences.items() if own.clock == clock), "x")
                raise say.not_by_step(stray.span, name, clock)

    def _refuse_missing_first_values(self, model: ModelIR) -> None:
        for name, clock in self.lags.fed_back.items():
            lines = [model.lines[rule.line or 0] for rule in model.sequences[name].rules]
            tests = [line.condition for line in lines if line.condition]
            if model.sites[name].body.op is FILLED and any(x.op is HAS_PAST for x in subexpressions(tests)):
                covered = np.any([self.builder.evaluate(test, False).values == 1 for test in tests], 0)
                missing = self.builder.evaluate(model.sites[name].use(), False).missing
                if len(rows := np.flatnonzero(missing.reshape(len(covered), -1).any(1) & ~covered)):
                    raise say.first_value_missing(lines[0].span, name, clock, int(rows[0]))


def _only(steps: tuple[int, ...] | None) -> int | None:
    return steps[0] if steps and len(steps) == 1 else None
