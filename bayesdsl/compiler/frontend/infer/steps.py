"""Subscripts that are made from a time. They go by the time, within the row's group, and never by a row's position."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.frontend.infer.scope import Scope
from bayesdsl.compiler.frontend.infer.typer import FITTED, PLAIN, Context
from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.frontend.timeline import Survey, is_literal, names_by_row, shift_of
from bayesdsl.compiler.ir.dims import Clock, Dim, Levels, Time
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Ref, Step
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.library.broadcasting import from_cells
from bayesdsl.compiler.lower.calendar import step_labels, step_numbers
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import Column, as_column
from bayesdsl.errors import Span
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Text, Unary


class TimedScope(Scope):
    def __init__(
        self, outline: Outline, table: Mapping[str, Column], row_use: Collection[str], settings: Settings
    ) -> None:
        super().__init__(outline, table, row_use, settings)
        self.timeline = outline.timeline
        self._steps: dict[str, Dim] = {}

    @functools.cached_property
    def _survey(self) -> Survey:
        return Survey(self.outline.statements, self.outline.data, self.schema)

    def steps(self, time: str) -> Dim:
        """The dimension of a time: every step from its least value to its greatest."""
        if time not in self._steps:
            self._steps[time] = self._new_steps(time, self.outline.first_mentions[time])
        return self._steps[time]

    def _new_steps(self, time: str, span: Span) -> Dim:
        if len((use := self.use(time, span)).dims) != 1:
            raise say.not_a_time(span, "it is not a column")
        column = self.describe(use, complete=True)
        levels = column.levels if column.is_ranked else None
        if column.is_text and not levels:
            raise say.not_a_time(span, "it holds text or dates with no declared order")
        if not levels and len(others := column.numbers[column.numbers % 1 != 0]):
            raise say.not_a_time(span, f"it holds {others[0]:g}")
        numbers = step_numbers(as_column(time, list(column.labels)), levels) if levels else column.numbers
        ends = first, last = int(numbers.min()), int(numbers.max())
        # A start may lie before the data. A fixed one, such as x[0], lies no further back than some line looks.
        earliest = first if levels else first - self.timeline.longest
        for clock, subscript in self.timeline.starts.values():
            if clock.time == time:
                is_fixed = is_literal(subscript)
                own = _numbers(subscript, ends, levels) if is_fixed else self._labels_of_start(subscript, levels)
                first = min([first, *(number for number in own if number >= earliest or not is_fixed)])
        if (size := last - first + 1) > limits.STEPS:
            raise say.too_many_steps(span, size, size)
        return Dim(size, "labels", time, step_labels(first, size, levels), time=Time(first, levels, ends[0] - first))

    def _labels_of_start(self, subscript: Expression, levels: Levels | None) -> list[int]:
        labels = () if levels else self.describe(self.typed(subscript, FITTED)).labels
        return [label for label in labels if isinstance(label, int)]

    def time_grid(self, clock: Clock, span: Span) -> Dim:
        steps, groups = self.steps(clock.time), []
        for name in clock.groups:
            group, time = (self.use(x, self.outline.first_mentions[x]) for x in (name, clock.time))
            self.require_same(self.with_rank(group, 1), group.dims[0], time, time.dims[0], span)
            self.describe(group, complete=True)
            groups.append(self.labels_dim([group]))
        if (grid := self.grid((*groups, steps))).size > limits.STEPS_IN_ALL:
            raise say.too_many_steps(span, steps.size, grid.size)
        return grid

    def steps_of_index(self, index: Expression) -> Dim | None:
        """Whatever is indexed by a time, or by t - 1, has an element for every step."""
        shift = shift_of(index) if self.timeline.times else None
        return self.steps(shift.name) if shift and shift.name in self.timeline.times and not shift.is_later else None

    def places(self, index: Expression, steps: Dim, name: str, clock: Clock, span: Span) -> tuple[int, ...]:
        """The steps that a subscript such as 1, min(t) or 1:3 names, counted from 0."""
        time = steps.timing
        ends = time.first + time.first_row, time.first + steps.size - 1
        places = [number - time.first for number in _numbers(index, ends, time.levels)]
        if not places or min(places) < 0 or max(places) >= steps.size:
            raise say.start_outside(span, name, clock, steps.names()[time.first_row], steps.names()[-1])
        return tuple(places)

    def _time_in(self, index: Expression | None) -> str | None:
        """The time that a subscript is made from."""
        times = self.timeline.times
        written = [] if isinstance(index, Operation) and index.operators == (":",) else _outside_lookups(index)
        return next((x.text for x in (*written, *self._survey.moved(index, times)) if x.text in times), None)

    def index(self, node: Index, context: Context) -> Expr:
        if not self.timeline.times:
            return super().index(node, context)
        if isinstance(node.base, Name) and node.base.text in self.timeline.clocks:
            self._check_indexes(node, node.base.text)
        elif found := self._by_step(node, context):
            return found
        return super().index(node, context)

    def _check_indexes(self, node: Index, name: str) -> None:
        clock = self.timeline.clocks[name]
        for axis, index in enumerate(node.indexes):
            time, shift = self._time_in(index), shift_of(index)
            is_moved = not shift or shift.amount
            if time and (axis != len(clock.groups) or (is_moved and time != clock.time)) and time not in clock.groups:
                raise say.other_indexes(node.span, name, clock)

    def _by_step(self, node: Index, context: Context) -> Expr | None:
        """Another step of something that has a value in each row; None if the node is not that."""
        timed = [(axis, time) for axis, x in enumerate(node.indexes) if (time := self._time_in(x))]
        if timed:
            axis, time = timed[0]
        else:
            # The rows are in no order, so a number on one of their columns is a step.
            time = context.grid.clock.time if context.grid and context.grid.is_timed else self.timeline.times[0]
        if not self._survey.is_beside(node.base, Name(time, node.span)):
            return None
        plain = self.typed(node.base, PLAIN)
        axis = axis if timed else max(0, len(node.indexes) - len(plain.dims))
        groups, subscript = [x.text for x in node.indexes[:axis] if isinstance(x, Name)], node.indexes[axis]
        has_rows = plain.dims and self.find(plain.dims[0]).kind == "rows"
        if not has_rows or len(groups) < axis or not all(map(self.is_data_name, groups)):
            return None
        is_fixed = _is_one_step(subscript) and not (plain.batch and plain.core)
        # With its group's index before it, a column such as `first` can only be a step.
        if not (timed or is_fixed or groups or self._offset_from_start(subscript, context) is not None):
            return None
        if isinstance(subscript, Name) and subscript.text == time and not context.grid:
            rest = node.indexes[axis + 1 :]
            return self.typed(replace(node, indexes=(None, *rest)) if any(rest) else node.base, context)
        grid = self.time_grid(Clock(tuple(groups), time), node.span)
        on_cells = self.typed(node.base, Context(grid=grid))
        if on_cells.dims[:1] != (grid,):
            raise say.not_by_step(node.span, grid.clock)
        self._refuse_future(node, subscript)
        return self.select(from_cells(self, on_cells), node.indexes, context, node.span)

    def _offset_from_start(self, subscript: Expression | None, context: Context) -> int | None:
        """In a start such as x[g, first + 1], how many steps after its own the subscript lies."""
        own, other = shift_of(context.start), shift_of(subscript)
        if not (own and other and own.name == other.name):
            return None
        first, second = (self._signed(shift.amount, shift.is_later) for shift in (own, other))
        return second - first

    def _signed(self, amount: Expression | None, is_later: bool) -> int:
        if amount is None:
            return 0
        number = self.scalar(self.typed(amount, FITTED)) if self.is_data(amount) else math.nan
        if not (number >= 0 and float(number).is_integer()):
            raise say.bad_lag(amount.span)
        return int(min(number, 2**40)) * (1 if is_later else -1)

    def _refuse_future(self, node: Index, subscript: Expression | None) -> None:
        """Only data that the model does not describe may be read at a later step."""
        shift = shift_of(subscript)
        described = {*self.outline.outcomes, *self.timeline.clocks}
        is_later = shift and shift.is_later and shift.name in self.timeline.times
        if is_later and not described.isdisjoint(self.outline.reach(node.base)):
            raise say.uses_future(node.span)

    def positions(self, node: Expression, base: Expr, axis: int, context: Context) -> Expr:
        step = self._step(node, base, axis, context) if self.find(base.dims[axis]).time else None
        return step or super().positions(node, base, axis, context)

    def _step(self, node: Expression, base: Expr, axis: int, context: Context) -> Step | None:
        """None if the subscript is looked up as any label is."""
        steps = self.find(base.dims[axis])
        time, shift, owner = str(steps.source), shift_of(node), base.span.text
        in_start = context.start and context.grid and context.grid.factors[-1] is steps
        if shift and shift.name == time and not (shift.amount and self._varies(shift.amount)):
            offset = self._signed(shift.amount, shift.is_later)
        elif self._time_in(node) == time:
            if not any(self._survey.moved(node, [time])) and self._varies(node, but=time):
                raise say.bad_lag(node.span)
            return self.step(self.typed(node, context), steps, owner, node.span)
        elif in_start and (found := self._offset_from_start(node, context)) is not None:
            offset = found
        elif _is_one_step(node) and (in_start or not isinstance(base, Ref) or _is_number(node, steps)):
            clock = Clock(tuple(str(dim.column) for dim in base.dims[:axis]), time)
            (place,) = self.places(node, steps, owner, clock, node.span)
            if not (in_start and context.start and _is_one_step(context.start)):
                return Step(owner=owner, offset=place, span=node.span, is_data=True, mixes=(steps,))
            # In a start, a single step is a number of steps back.
            offset = place - self.places(context.start, steps, owner, clock, node.span)[0]
        else:
            return None
        if offset > 0 and isinstance(base, Ref) and base.name in self.timeline.clocks:
            raise say.uses_future(node.span)
        return self.step(self.lookup(Name(time, node.span), context), steps, owner, node.span, offset, is_shift=True)

    def _varies(self, node: Expression, but: str = "") -> bool:
        """Whether it uses a name that has a value in each row."""
        return any(x.text != but and self.typed(x, PLAIN).dims for x in names_by_row(node))

    def step(self, index: Expr, steps: Dim, owner: str, span: Span, offset: int = 0, is_shift: bool = False) -> Step:
        if len(index.dims) > 1 or not index.is_data:
            raise say.bad_lag(span)
        fields = {"owner": owner, "offset": offset, "is_shift": is_shift, "mixes": (steps,)}
        return self.make(Step, [index], index.dims, span, index.kind, **fields)


def _outside_lookups(root: Expression | None) -> list[Name]:
    """The names that it uses row by row. A lookup inside it gives other values than those of its own subscript."""
    inner = {id(x) for node in tree.walk(root) if isinstance(node, Index) for x in tree.names(node)}
    return [name for name in names_by_row(root) if id(name) not in inner]


def _is_one_step(subscript: Expression | None) -> bool:
    return is_literal(subscript) and not (isinstance(subscript, Operation) and ":" in subscript.operators)


def _is_number(node: Expression, steps: Dim) -> bool:
    """Whether the subscript is surely one of the steps, so that a lookup by label would find the same."""
    return isinstance(node, Number | Text) and node.value in steps.names()


def _numbers(index: Expression, ends: tuple[int, int], levels: Levels | None) -> range:
    """The step numbers that a literal subscript names. `ends` are the least and the greatest in the data."""
    is_range = isinstance(index, Operation) and index.operators == (":",)
    low, high = (_number(end, ends, levels) for end in (tree.children(index) if is_range else (index, index)))
    is_whole = float(low).is_integer() and float(high).is_integer() and high - low < limits.STEPS
    return range(int(low), int(high) + 1) if is_whole else range(0)


def _number(index: Expression, ends: tuple[int, int], levels: Levels | None) -> float:
    match index:
        case Call():
            return ends[index.function.text == "max"]
        case Unary(operator="-", operand=Number(value=value)) if not levels:
            return -value
        case Number() if levels and isinstance(levels[0], str):
            return ends[0] + index.value - 1
        case Number() | Text():
            label = Column(np.array([index.value])) if isinstance(index, Number) else as_column("", [index.value])
            return float(step_numbers(label, levels)[0])
        case Operation(operands=(first, *rest)) if ":" not in index.operators:
            signs = [1 if sign == "+" else -1 for sign in index.operators]
            added = [x.value if isinstance(x, Number) else math.nan for x in rest]
            return _number(first, ends, levels) + float(np.dot(signs, added))
    return math.nan
