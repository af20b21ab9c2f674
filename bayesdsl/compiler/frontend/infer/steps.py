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
from bayesdsl.compiler.frontend.timeline import StatementIndex, is_literal, names_by_row, shift_of
from bayesdsl.compiler.ir.dims import Clock, Dim, Time
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Ref, Step
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.library.broadcasting import from_cells
from bayesdsl.compiler.library.schema import ColumnType
from bayesdsl.compiler.lower.calendar import Numbering, step_labels, step_numbers
from bayesdsl.compiler.messages import of_dates
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import Column, as_column
from bayesdsl.data.date_spellings import Unreadable
from bayesdsl.data.frequency import Frequency, frequency_of
from bayesdsl.errors import Span
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Text, Unary


class TimedScope(Scope):
    """A scope that also knows the times, and so can type a subscript such as t - 1."""

    def __init__(
        self, outline: Outline, table: Mapping[str, Column], row_use: Collection[str], settings: Settings
    ) -> None:
        super().__init__(outline, table, row_use, settings)
        self.timeline = outline.timeline
        self._steps: dict[str, Dim] = {}

    @functools.cached_property
    def _survey(self) -> StatementIndex:
        return StatementIndex(self.outline.statements, self.outline.data, self.schema)

    def steps(self, time: str) -> Dim:
        """The dimension of a time: every step from its least value to its greatest."""
        if time not in self._steps:
            self._steps[time] = self._new_steps(time, self.outline.first_mentions[time])
        return self._steps[time]

    def _new_steps(self, time: str, span: Span) -> Dim:
        if len((use := self.use(time, span)).dims) != 1:
            raise say.not_a_time(span, "it is not a column")
        column = self.describe(use, complete=True)
        numbers = _steps_in(column, levels := _numbering(column, span))
        ends = first, last = int(numbers.min()), int(numbers.max())
        # A start may lie before the data. A fixed one, such as x[0], lies no further back than some line looks.
        earliest = first if isinstance(levels, tuple) else first - self.timeline.longest
        for clock, subscript in self.timeline.starts.values():
            if clock.time == time:
                is_fixed = is_literal(subscript)
                start_steps = (
                    _numbers(subscript, ends, levels) if is_fixed else self._labels_of_start(subscript, levels)
                )
                first = min([first, *(number for number in start_steps if number >= earliest or not is_fixed)])
        if isinstance(levels, Frequency) and not self.timeline.clocks:
            first = min(first, ends[0] - self._lag_of_parameters(time))
        if (size := last - first + 1) > limits.STEPS:
            raise say.too_many_steps(span, size, size)
        return Dim(size, "labels", time, step_labels(first, size, levels), time=Time(first, levels, ends[0] - first))

    def _lag_of_parameters(self, time: str) -> int:
        """In a moving average, e[when - 1] gives `e` an element before the first row, as e[t - 1] does."""
        uses = (use for name in self.outline.parameters for use in self.outline.indexed.get(name, ()))
        shifts = (shift_of(index) for use in uses for index in use.indexes)
        return max((-self._signed(x.amount, x.is_later) for x in shifts if x and x.name == time), default=0)

    def _labels_of_start(self, subscript: Expression, levels: Numbering) -> list[int]:
        if isinstance(levels, tuple):
            return []
        base, offset = self.counted(subscript, levels)
        return [int(x) + offset for x in _steps_in(self.describe(self.typed(base, FITTED)), levels) if np.isfinite(x)]

    def counted(self, subscript: Expression, levels: Numbering) -> tuple[Expression, int]:
        """A subscript as a value and a number of steps after it. Here what is added to a date is steps, not days."""
        if not isinstance(levels, Frequency) or levels.unit == "day":
            return subscript, 0
        match subscript:
            case Operation(("+" | "-" as sign,), (base, amount)) if not self._varies(amount):
                base, offset = self.counted(base, levels)
                return base, offset + self._signed(amount, sign == "+")
        if self._moves_a_date(subscript):
            time = self._time_in(subscript) or self.timeline.times[0]
            raise of_dates.steps_or_days(subscript.span, time, levels.unit)
        return subscript, 0

    def _moves_a_date(self, subscript: Expression) -> bool:
        sums = (x for x in tree.walk(subscript) if isinstance(x, Operation) and x.operators[0] in "+-")
        return any(self.is_data(x) and self.typed(x, PLAIN).is_text for x in sums)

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
        elif at_step := self._by_step(node, context):
            return at_step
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
        if not step and (time := self._time_in(node)):
            levels = self.steps(time).timing.levels
            if isinstance(levels, Frequency) and levels.unit != "day" and self._moves_a_date(node):
                raise of_dates.steps_or_days(node.span, time, levels.unit)
        return step or super().positions(node, base, axis, context)

    def _step(self, node: Expression, base: Expr, axis: int, context: Context) -> Step | None:
        """Types a subscript on an axis of steps. None if it is looked up as any label is."""
        steps = self.find(base.dims[axis])
        time, shift, owner = str(steps.source), shift_of(node), base.span.text
        levels = steps.timing.levels
        in_start = context.start and context.grid and context.grid.factors[-1] is steps
        if shift and shift.name == time and not (shift.amount and self._varies(shift.amount)):
            offset = self._signed(shift.amount, shift.is_later)
        elif self._time_in(node) == time:
            if not any(self._survey.moved(node, [time])) and self._varies(node, but=time):
                raise say.bad_lag(node.span)
            value, offset = self.counted(node, levels)
            return self.step(self.typed(value, context), steps, owner, node.span, offset)
        elif in_start and (from_start := self._offset_from_start(node, context)) is not None:
            offset = from_start
        elif _is_one_step(node) and (in_start or not isinstance(base, Ref) or _is_step(node, steps)):
            clock = Clock(tuple(str(dim.column) for dim in base.dims[:axis]), time)
            (place,) = self.places(node, steps, owner, clock, node.span)
            if not (in_start and context.start and _is_one_step(context.start)):
                return Step(owner=owner, offset=place, span=node.span, is_data=True, mixes=(steps,))
            # In a start, a single step is a number of steps back.
            offset = place - self.places(context.start, steps, owner, clock, node.span)[0]
        elif isinstance(levels, Frequency) and self._moves_a_date(node):
            value, offset = self.counted(node, levels)
            return self.step(self.typed(value, context), steps, owner, node.span, offset)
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


def _numbering(column: ColumnType, span: Span) -> Numbering:
    if column.is_ranked:
        return column.levels
    if isinstance(column.dates, Unreadable):
        raise of_dates.unreadable(span, column.dates)
    if column.dates:
        days = column.dates.days[column.numbers.astype(np.intp)]
        if not (frequency := frequency_of(days)):
            other = np.abs(days % 1 - days[0] % 1).argmax()
            raise of_dates.uneven_times(span, str(column.labels[0]), str(column.labels[other]))
        return frequency
    if column.is_text:
        raise say.not_a_time(span, "it holds text with no declared order")
    if len(others := column.numbers[column.numbers % 1 != 0]):
        raise say.not_a_time(span, f"it holds {others[0]:g}")
    return None


def _steps_in(column: ColumnType, levels: Numbering) -> np.ndarray:
    """The step of each different value, or NaN."""
    return step_numbers(Column(column.numbers, column.texts or None), levels)


def _is_step(node: Expression, steps: Dim) -> bool:
    """Whether the subscript is surely one of the steps, so that a lookup by label would find the same."""
    if isinstance(steps.timing.levels, Frequency):
        return all(name.text == steps.source for name in tree.names(node))
    return isinstance(node, Number | Text) and node.value in steps.names()


def _numbers(index: Expression, ends: tuple[int, int], levels: Numbering) -> range:
    """The step numbers that a literal subscript names. `ends` are the least and the greatest in the data."""
    is_range = isinstance(index, Operation) and index.operators == (":",)
    low, high = (_number(end, ends, levels) for end in (tree.children(index) if is_range else (index, index)))
    is_whole = float(low).is_integer() and float(high).is_integer() and high - low < limits.STEPS
    return range(int(low), int(high) + 1) if is_whole else range(0)


def _number(index: Expression, ends: tuple[int, int], levels: Numbering) -> float:
    match index:
        case Call():
            return ends[index.function.text == "max"]
        case Unary(operator="-", operand=Number(value=value)) if not levels:
            return -value
        case Number() if isinstance(levels, Frequency) or (levels and isinstance(levels[0], str)):
            return ends[0] + index.value - 1
        case Number() | Text():
            label = Column(np.array([index.value])) if isinstance(index, Number) else as_column("", [index.value])
            return float(step_numbers(label, levels)[0])
        case Operation(operands=(first, *rest)) if ":" not in index.operators:
            signs = [1 if sign == "+" else -1 for sign in index.operators]
            added = [x.value if isinstance(x, Number) else math.nan for x in rest]
            return _number(first, ends, levels) + float(np.dot(signs, added))
    return math.nan
