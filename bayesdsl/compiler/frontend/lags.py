"""Typing x[t - 1] and x[g, t], and what a column or a definition means in a line about every cell of a grid."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from bayesdsl.compiler.frontend import grouping
from bayesdsl.compiler.frontend.expressions import FITTED, Context, Typer
from bayesdsl.compiler.frontend.grids import Grids
from bayesdsl.compiler.frontend.outline import Definition, Outline
from bayesdsl.compiler.frontend.timeline import is_single_step, shift_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.sites import Site
from bayesdsl.compiler.ir.timing import AT_STEP, CELL_LABEL, ON_CELLS, Clock, Lag
from bayesdsl.compiler.library import picking
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import Column
from bayesdsl.errors import Span
from bayesdsl.syntax.tree import Expression, Index, Name


class Lags:
    def __init__(
        self,
        outline: Outline,
        table: Mapping[str, Column],
        typer: Typer,
        grids: Grids,
        site: Callable[[Name], Site],
        right_side: Callable[[Definition, Context], Expr],
    ) -> None:
        self.outline, self.table, self.typer, self.grids = outline, table, typer, grids
        self.timeline, self.builder, self._site, self.right_side = outline.timeline, typer.builder, site, right_side
        self.outcomes = {
            name for line in outline.lines if outline.is_data(*line.targets) for name in line.target_names()
        }
        # The outcomes that are read on a grid, and so must be simulated step by step.
        self.fed_back: dict[str, Clock] = {}
        self._on_cells: dict[tuple[str, Clock], Expr] = {}

    def read(self, node: Expression, context: Context) -> Expr | None:
        """None if the expression has its ordinary meaning."""
        if isinstance(node, Name) and context.clock and self._varies(node, context.clock):
            return replace(self.on_cells(node, context.clock), span=node.span)
        if not isinstance(node, Index) or not isinstance(node.base, Name) or context.group:
            return None
        return self._index(node, node.base, context)

    def _varies(self, name: Name, clock: Clock) -> bool:
        """Whether it is a column or a definition with a value in each row of the time."""
        text, outline = name.text, self.outline
        if text in outline.definitions and text not in self.timeline.clocks:
            dims, time = self._site(name).dims, self._site(Name(clock.time, name.span))
            columns = [Name(x, name.span) for x in outline.reach(name) if outline.is_column(x)]
            has_rows = bool(dims) and self.builder.find(dims[0]).kind == "rows" and dims[0].size == time.dims[0].size
            return has_rows and any(self._varies(column, clock) for column in columns)
        return outline.is_column(text) and grouping.may_be_of_rows(self.table[text], self.table[clock.time])

    def on_cells(self, name: Name, clock: Clock) -> Expr:
        text, b = name.text, self.builder
        if (text, clock) not in self._on_cells:
            grid, use = self.grids.of(clock, name.span), self._site(name).use(name.span)
            time = self._site(Name(clock.time, name.span)).use(name.span)
            b.require_same(use, use.dims[0], time, time.dims[0], name.span)
            if text in self.outcomes and text not in clock and self.fed_back.setdefault(text, clock) != clock:
                raise say.other_indexes(name.span, text, self.fed_back[text])
            if text in self.outline.definitions and text not in self.outcomes:
                found = self.right_side(self.outline.definitions[text], Context(clock=clock))
            else:
                op, dims = CELL_LABEL if text in clock else ON_CELLS, (grid.cells, *use.dims[1:])
                found = Expr(op, (use,), dims, name.span, (clock, text), use.is_data, use.is_text)
            self._on_cells[text, clock] = found
        return self._on_cells[text, clock]

    def where(self, clock: Clock, context: Context, span: Span, group: Expression | None = None) -> list[Expr]:
        """The time of each row or cell, and the position of its group."""
        grid, time = self.grids.of(clock, span), self.typer.typed(self.timeline.mentions[clock.time], context)
        if not clock.group:
            return [time]
        label = self.typer.typed(group or self.timeline.mentions[clock.group], context)
        self.builder.line_up([time, label], span)
        owner = replace(time, dims=grid.dims, span=label.span)
        return [time, picking.positions(self.builder, label, owner, 0)]

    def _index(self, node: Index, name: Name, context: Context) -> Expr | None:
        timeline, (*groups, last) = self.timeline, node.indexes
        time, back, is_later = shift_of(last) or ("", None, False)
        clock = timeline.clocks.get(name.text)
        if time in timeline.times:
            clock = clock or self._clock_of(name, groups, time)
        elif last and is_single_step(last, timeline.times) and not clock:
            # The rows are in no order, so a number on one of their columns is a step.
            column = context.clock.time if context.clock else timeline.times[0]
            is_vector = (
                name.text != "pi" and len(self._site(name).dims) == 1 and self._varies(name, Clock(None, column))
            )
            if not (clock := self._clock_of(name, groups, column) if is_vector else None):
                return self._other_index(node, name, context)
        elif not (last and is_single_step(last, timeline.times) and context.step is not None):
            return self._other_index(node, name, context)
        if clock is None:
            return None
        if time and clock.time != time or len(groups) != bool(clock.group) or not all(groups):
            if name.text in timeline.clocks and not back and len(groups) == bool(clock.group):
                return None
            raise say.other_indexes(node.span, name.text, clock)
        if is_later:
            raise say.uses_future(node.span)
        assert last
        lag = Lag(clock, name.text, self._steps_back(back)) if time else self._fixed(node, last, name, clock, context)
        is_column = self._varies(name, clock)
        if is_column and lag == Lag(clock, name.text) and not context.clock:
            return self.typer.typed(name, context)
        base = self.on_cells(name, clock) if is_column else self._site(name).use(name.span)
        where = self.where(clock, context, last.span, groups[0] if groups else None)
        dims = (where[0].dims[0], *base.dims[1:] * is_column)
        if lag.fixed is not None and not clock.group:
            where, dims = [], dims[1:]
        facts = {"attr": lag, "is_text": base.is_text, "looped": len(dims) == 2}
        return self.builder.make(AT_STEP, [base, *where], dims, node.span, **facts)

    def _clock_of(self, name: Name, groups: list[Expression | None], time: str) -> Clock | None:
        """For a column, or a parameter with an element for each step that is no sequence itself."""
        if len(groups) > 1 or name.text in ("i", "pi") and name.text not in self.outline.data:
            return None
        if self._varies(name, Clock(None, time)):
            is_group = all(isinstance(x, Name) and self.outline.is_column(x.text) for x in groups)
            return Clock(groups[0].text if groups else None, time) if is_group else None  # type: ignore[union-attr]
        dims = self._site(name).dims
        if len(dims) != len(groups) + 1 or not self.builder.same(
            dims[-1], self.grids.of(Clock(None, time), name.span).steps
        ):
            return None
        clock = Clock(self.builder.find(dims[0]).column if groups else None, time)
        if groups and not (clock.group and self.outline.is_column(clock.group)):
            return None
        return clock if self.builder.same(dims[0], self.grids.of(clock, name.span).dims[0]) else None

    def _other_index(self, node: Index, name: Name, context: Context) -> Expr | None:
        """On a grid, u[g] is the group's value. No other index of a column of the rows has a meaning there."""
        clock, first = context.clock, node.indexes[0]
        if not clock or not self._varies(name, clock) or first is None or self.typer.is_row_index(first):
            return None
        if isinstance(first, Name) and first.text == clock.group and len(node.indexes) == 1:
            return self.typer.typed(name, context)
        if not (found := self.typer.typed(node, FITTED)).dims and found.is_data:
            return found
        raise say.not_by_step(node.span, name.text, clock)

    def _steps_back(self, back: Expression | None) -> int:
        if back is None:
            return 0
        value = self.typer.typed(back, FITTED) if self.typer.is_data(back) else None
        number = (
            float(self.builder.evaluate(value, True).values) if value and not (value.dims or value.is_text) else -1.0
        )
        if not (number >= 0 and number.is_integer()):
            raise say.bad_lag(back.span)
        return int(min(number, 2**40))

    def _fixed(self, node: Index, index: Expression, name: Name, clock: Clock, context: Context) -> Lag:
        """In a start, a single step is a number of steps back."""
        place, *others = self.grids.places(index, clock, name.text, node.span)
        if others:
            raise say.other_indexes(node.span, name.text, clock)
        if context.step is None or not context.clock or context.clock.time != clock.time:
            return Lag(clock, name.text, fixed=place)
        if place > context.step:
            raise say.uses_future(node.span)
        return Lag(clock, name.text, context.step - place)
