"""The steps of each time column, and the grid of each clock."""

from __future__ import annotations

import math

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.frontend.declarations import Declarations
from bayesdsl.compiler.frontend.expressions import FITTED, Typer
from bayesdsl.compiler.frontend.timeline import Timeline
from bayesdsl.compiler.ir.dims import Dim, shape_of
from bayesdsl.compiler.ir.expr import SITE, Expr
from bayesdsl.compiler.ir.timing import Clock, Grid
from bayesdsl.compiler.lower.calendar import step_labels, step_numbers
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import Column, as_column
from bayesdsl.errors import Span
from bayesdsl.syntax.tree import Call, Expression, Name, Number, Operation, Text, Unary


class Grids:
    def __init__(self, timeline: Timeline, typer: Typer, declarations: Declarations) -> None:
        self.timeline, self.typer, self.declarations = timeline, typer, declarations
        self.made: dict[Clock, Grid] = {}
        # The least and the greatest step number in each time column.
        self._ends: dict[str, tuple[int, int]] = {}
        declarations.steps = self._steps_of

    def _steps_of(self, index: Expr) -> Dim | None:
        """Whatever is indexed by a time, or by t - 1, has an element for every step."""
        used = index.args[0] if index.op.name == "-" and not index.args[-1].dims else index
        return (
            self.of(Clock(None, used.attr), index.span).steps
            if used.op is SITE and used.attr in self.timeline.times
            else None
        )

    def of(self, clock: Clock, span: Span) -> Grid:
        if clock not in self.made:
            self.made[clock] = (
                self._grouped(clock, span) if clock.group else self._steps(self.timeline.mentions[clock.time])
            )
            self.typer.builder.noting(self.made[clock].cells, "per row")
        return self.made[clock]

    def _grouped(self, clock: Clock, span: Span) -> Grid:
        assert clock.group
        plain, b = self.of(Clock(None, clock.time), span), self.typer.builder
        group, time = (self.typer.typed(self.timeline.mentions[column], FITTED) for column in (clock.group, clock.time))
        b.with_rank(group, 1)
        b.require_same(group, group.dims[0], time, time.dims[0], span)
        b.evaluate(group, True)
        dims = self.declarations.labelled([group]), plain.steps
        if (size := math.prod(shape_of(dims))) > limits.STEPS_IN_ALL:
            raise say.too_many_steps(span, plain.steps.size, size)
        return Grid(dims, Dim(size, "rows"), plain.first, plain.levels)

    def _steps(self, time: Name) -> Grid:
        b, expr = self.typer.builder, self.typer.typed(time, FITTED)
        if len(expr.dims) != 1:
            raise say.not_a_time(time.span, "it is not a column")
        column = b.evaluate(expr, True)
        levels = column.levels() if column.ranked else None
        if column.text and not levels:
            raise say.not_a_time(time.span, "it holds text or dates with no declared order")
        if np.isnan(numbers := step_numbers(column, levels)).any():
            raise say.not_a_time(time.span, f"it holds {column.values[np.isnan(numbers)][0]:g}")
        first, last = self._ends[time.text] = int(numbers.min()), int(numbers.max())
        # A start may lie just before the data, as x[0] does, but no further back than some line looks.
        earliest = first if levels else first - self.timeline.longest
        for clock, index in self.timeline.starts.values():
            if clock.time == time.text:
                first = min([first, *(x for x in self._numbers(index, clock.time, levels) if x >= earliest)])
        if (size := last - first + 1) > limits.STEPS:
            raise say.too_many_steps(time.span, size, size)
        return Grid(
            (Dim(size, "labels", time.text, step_labels(first, size, levels)),), Dim(size, "rows"), first, levels
        )

    def data_start(self, clock: Clock) -> int:
        """The first step that has a row, counted from 0."""
        return self._ends[clock.time][0] - self.made[clock].first

    def places(self, index: Expression, clock: Clock, name: str, span: Span) -> tuple[int, ...]:
        """The steps that an index such as 1, min(t) or 1:3 names, counted from 0."""
        grid = self.of(clock, span)
        places = [number - grid.first for number in self._numbers(index, clock.time, grid.levels)]
        if not places or min(places) < 0 or max(places) >= grid.steps.size:
            labels = grid.steps.names()
            raise say.start_outside(span, name, clock, labels[self.data_start(clock)], labels[-1])
        return tuple(places)

    def _numbers(self, index: Expression, time: str, levels: tuple[object, ...] | None) -> range:
        ends = index.operands if isinstance(index, Operation) and index.operators == (":",) else (index, index)
        low, high = (self._number(end, time, levels) for end in ends)
        whole = float(low).is_integer() and float(high).is_integer() and high - low < limits.STEPS
        return range(int(low), int(high) + 1) if whole else range(0)

    def _number(self, index: Expression, time: str, levels: tuple[object, ...] | None) -> float:
        match index:
            case Call():
                return self._ends[time][index.function.text == "max"]
            case Unary(operator="-", operand=Number(value=value)) if not levels:
                return -value
            case Number() if levels and isinstance(levels[0], str):
                return self._ends[time][0] + index.value - 1
            case Number() | Text():
                label = Column(np.array([index.value])) if isinstance(index, Number) else as_column(time, [index.value])
                return float(step_numbers(label, levels)[0])
            case Operation(operands=(first, *rest)) if ":" not in index.operators:
                signs = [1 if sign == "+" else -1 for sign in index.operators]
                added = [x.value if isinstance(x, Number) else math.nan for x in rest]
                return self._number(first, time, levels) + float(np.dot(signs, added))
        return math.nan
