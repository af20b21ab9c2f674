"""Which names are sequences, and which lines are their starts. It is all that the text can tell of time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayesdsl.compiler.frontend.anchors import with_anchors, with_single_starts
from bayesdsl.compiler.frontend.calls import is_distribution
from bayesdsl.compiler.ir.timing import Clock
from bayesdsl.compiler.library.operators import INVERSE_LINKS
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.graph.node import ordered
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement, Text, Unary

# A column's number of rows, or -1 if it is a single value.
Length = Callable[[str], int]
WIDEST_WINDOW = 400


@dataclass(eq=False)
class Timeline:
    times: list[str] = field(default_factory=list)
    # The parameters and definitions that are sequences.
    clocks: dict[str, Clock] = field(default_factory=dict)
    # The statements that hold at single steps, by `id`, with the clock and the steps as they are written.
    starts: dict[int, tuple[Clock, Expression]] = field(default_factory=dict)
    # The columns that are given a time as their index.
    columns: dict[str, Clock] = field(default_factory=dict)
    # Where each name is first written.
    mentions: dict[str, Name] = field(default_factory=dict)
    # How far back any line looks.
    longest: int = 0

    def start_of(self, statement: Statement) -> tuple[Clock, Expression] | None:
        return self.starts.get(id(statement))


def shift_of(index: Expression | None) -> tuple[str, Expression | None, bool] | None:
    """For t, t - 1 or t + 1: the name, what is added or taken away, and whether it is added."""
    if isinstance(index, Name):
        return index.text, None, False
    if isinstance(index, Operation) and index.operators in (("-",), ("+",)) and isinstance(index.operands[0], Name):
        return index.operands[0].text, index.operands[1], index.operators == ("+",)
    return None


def is_single_step(index: Expression | None, times: Collection[str]) -> bool:
    """A number, a label, min(t), or a sum or a range of those."""
    if isinstance(index, Operation):
        return set(index.operators) <= {"+", "-", ":"} and all(is_single_step(x, times) for x in index.operands)
    if isinstance(index, Call):
        named = [x.text for x in index.arguments if isinstance(x, Name)]
        return index.function.text in ("min", "max") and len(index.arguments) == len(named) == 1 and named[0] in times
    return isinstance(index, Number | Text) or (isinstance(index, Unary) and isinstance(index.operand, Number))


def _lookups(*roots: Expression | None) -> Iterator[tuple[str, Index]]:
    """Each indexed name, with c(a, b)[t] as a[t] and b[t]."""
    for node in tree.walk(*roots):
        if isinstance(node, Index):
            several = isinstance(node.base, Call) and node.base.function.text == "c"
            for base in tree.children(node.base) if several else [node.base]:
                if isinstance(base, Name):
                    yield base.text, node


def _subjects(statement: Statement) -> list[str]:
    indexed = [name for name, _ in _lookups(statement.left)]
    return indexed or [name.text for name in tree.names(statement.left)]


class _Finder:
    def __init__(self, statements: Sequence[Statement], data: Mapping[str, object], rows: Length) -> None:
        self.statements, self.rows = statements, rows
        self.about: dict[str, list[Statement]] = {}
        for statement in statements:
            for name in _subjects(statement):
                self.about.setdefault(name, []).append(statement)
        defined = {name for name, own in self.about.items() if not all(is_distribution(x.right) for x in own)}
        self.defined, self.columns = defined, {name for name in data if name not in defined}

    def is_index(self, index: Expression | None) -> bool:
        return isinstance(index, Name) and index.text in self.columns

    def clock(self, node: Index, time: str) -> Clock:
        first = node.indexes[0]
        return Clock(first.text if len(node.indexes) == 2 and isinstance(first, Name) else None, time)

    def left_clock(self, name: str) -> Clock | None:
        """That of a line such as x[t] ~ or x[g, t] <-, whether or not t is a time."""
        for own, node in _lookups(*(x.left for x in self.about.get(name, ()))):
            shift = shift_of(node.indexes[-1])
            if own == name and shift and shift[0] in self.columns and all(map(self.is_index, node.indexes[:-1])):
                return self.clock(node, shift[0])
        return None

    def is_of_rows(self, name: str, time: str) -> bool:
        """Whether it is a column of the same rows as the time, or is made from one with no index."""
        if name in self.columns:
            return name != time and self.rows(name) == self.rows(time) >= 0
        lines = self.about.get(name, ())
        plain = bool(lines) and not any(x.declaration or any(_lookups(x.left)) for x in lines)
        return plain and name in self.defined and any(self.is_of_rows(x, time) for x in self.columns_under(name))

    def columns_under(self, name: str) -> list[str]:
        return [x for x in ordered([name], self.definition_uses) if x in self.columns]

    def definition_uses(self, name: str) -> list[str]:
        return self.uses(name) if name in self.defined else []

    def uses(self, name: str) -> list[str]:
        return [x.text for x in tree.names(*(own.right for own in self.about.get(name, ())))]

    def times(self) -> list[str]:
        found = []
        for statement in self.statements:
            own = [self.left_clock(name) for name in _subjects(statement)]
            for name, node in _lookups(statement.right):
                for time, back, is_later in filter(None, map(shift_of, node.indexes)):
                    if time not in self.columns or not back:
                        continue
                    clock, is_outcome = self.left_clock(name), name in self.columns and name in self.about
                    # Elsewhere a[k - 1] is a lookup like any other, unless `a` depends on itself.
                    in_sequence = any(x and time in x for x in own) or name in ordered(self.uses(name), self.uses)
                    lagged = self.is_of_rows(name, time) and (is_outcome or not is_later)
                    found += [time] * bool(lagged or (clock and time in clock and in_sequence))
        for name, lines in self.about.items():
            if (clock := self.left_clock(name)) and not any(x.declaration for x in lines):
                lasts = [node.indexes[-1] for own, node in _lookups(*(x.left for x in lines)) if own == name]
                shifted = any(isinstance(x, Operation) and shift_of(x) for x in lasts) and name in self.uses(name)
                found += [clock.time] * (shifted or any(is_single_step(x, [clock.time]) for x in lasts))
        return list(dict.fromkeys(found))


def lagged_outcomes(statements: Sequence[Statement]) -> set[str]:
    """The names that must be columns: they have a distribution, and have a past but no start or no index."""
    finder, found = _Finder(statements, {}, lambda _: 0), set()
    for statement in statements:
        for name, node in _lookups(statement.right):
            lines, shift = finder.about.get(name, []), shift_of(node.indexes[-1])
            if shift and shift[1] and len(lines) == 1 and name not in finder.defined and not lines[0].declaration:
                is_plain = not any(_lookups(lines[0].left))
                found |= {name} if is_plain or name in ordered(finder.uses(name), finder.definition_uses) else set()
    return found


def find_timeline(
    statements: Sequence[Statement], data: Collection[str], rows: Length
) -> tuple[list[Statement], Timeline]:
    """The statements, with the time taken off the left of the likelihoods."""
    finder = _Finder(statements, dict.fromkeys(data), rows)
    if any(_window(finder, node) for node in tree.walk(*(x.right for x in statements))):
        statements = [replace(x, right=tree.rewritten(x.right, partial(_window, finder))) for x in statements]
        finder = _Finder(statements, dict.fromkeys(data), rows)
    timeline = Timeline(finder.times())
    if not timeline.times:
        return list(statements), timeline
    timeline.mentions = {x.text: x for own in statements[::-1] for x in tree.names(*own.parts())[::-1]}
    lagged = _note_lookups(finder, timeline)
    statements = with_single_starts(statements, finder.defined & lagged.keys())
    statements = with_anchors(statements, {name: clock.time for name, clock in lagged.items()}, data)
    finder = _Finder(statements, dict.fromkeys(data), rows)
    statements = [own for x in statements for own in _with_drawn_start(finder, _with_time(finder, x, lagged), lagged)]
    finder = _Finder(statements, dict.fromkeys(data), rows)
    clocks = {name: x for name in finder.about if (x := finder.left_clock(name)) and x.time in timeline.times}
    for name, clock in clocks.items():
        reached = ordered(finder.uses(name), finder.definition_uses)
        looks_back = any(x in lagged for x in reached) or len(finder.about[name]) > 1
        if name not in finder.columns and (looks_back or name in finder.defined or any(x in clocks for x in reached)):
            timeline.clocks[name] = clock
    return [_checked(finder, timeline, x) for x in statements], timeline


def _window(finder: _Finder, node: Expression) -> Expression | None:
    """sum(x[(t - 3):(t - 1)]), written out."""
    match node:
        case Call(Name("sum"), (Index(Name(name) as base, (*groups, Operation((":",), (far, near)))) as whole,)):
            ends = [shift_of(end) or ("", None, True) for end in (far, near)]
            time, span = ends[0][0], whole.span
            if time not in finder.columns:
                return None
            backs = [
                x.value if isinstance(x, Number) else -1 if x else 0
                for own, x, later in ends
                if own == time and not later
            ]
            clock = finder.left_clock(name)
            looks_back = (clock.time == time and name in finder.uses(name)) if clock else finder.is_of_rows(name, time)
            if looks_back and len(backs) == 2 and 0 <= min(backs) < max(backs) <= WIDEST_WINDOW:
                lags = [
                    Operation(("-",), (Name(time, span), Number(k, span)), span)
                    for k in np.arange(min(backs), max(backs) + 1).tolist()
                ]
                terms = tuple(Index(base, (*groups, lag), span) for lag in lags)
                return Operation(("+",) * (len(terms) - 1), terms, node.span)
    return None


def _note_lookups(finder: _Finder, timeline: Timeline) -> dict[str, Clock]:
    """Gives the names that are looked back at."""
    lagged: dict[str, Clock] = {}
    for name, node in _lookups(*(part for x in finder.statements for part in (x.left, x.right, x.condition))):
        for place, index in enumerate(node.indexes):
            time, back, _ = shift_of(index) or ("", None, False)
            if time not in timeline.times:
                # Any other arithmetic on the time would pick a row by its place.
                times = [x.text for x in tree.names(index) if x.text in timeline.times]
                if index and times and finder.is_of_rows(name, times[0]) and not is_single_step(index, times):
                    raise say.bad_lag(index.span)
                continue
            if back and place < len(node.indexes) - 1 and finder.is_index(last := node.indexes[-1]):
                raise say.time_not_last(node.span, name, Clock(last.span.text if last else "", time))
            if place == len(node.indexes) - 1 and name in finder.columns and finder.is_of_rows(name, time):
                timeline.columns.setdefault(name, finder.clock(node, time))
            if back:
                lagged[name] = finder.clock(node, time)
                timeline.longest = max(timeline.longest, int(min(back.value, 1e9)) if isinstance(back, Number) else 1)
    return lagged


def _with_time(finder: _Finder, statement: Statement, lagged: Mapping[str, Clock]) -> Statement:
    """An outcome that is not in the data is a sequence, if some line looks back at it."""
    left = statement.left
    if not isinstance(left, Name) or left.text not in lagged or left.text in finder.columns | finder.defined:
        return statement
    indexes = tuple(Name(column, left.span) for column in lagged[left.text] if column)
    return statement if statement.declaration else replace(statement, left=Index(left, indexes, left.span))


def _with_drawn_start(finder: _Finder, statement: Statement, lagged: Mapping[str, Clock]) -> list[Statement]:
    """A prior for one step of a definition makes a parameter, named as in `N[1]`, from which it starts."""
    match statement.left:
        case Index(Name(name), (*groups, Number() | Call() as step), span) if name in finder.defined & lagged.keys():
            if is_distribution(statement.right) and is_single_step(step, [lagged[name].time]):
                own = Name(f"{name}[{show(step)}]", span)
                start = Index(own, tuple(groups), span) if groups else own
                rest: dict[str, Any] = {"declaration": None, "condition": None, "truncation": None, "modifiers": ()}
                return [replace(statement, left=start), replace(statement, operator="<-", right=start, **rest)]
    return [statement]


def _checked(finder: _Finder, timeline: Timeline, statement: Statement) -> Statement:
    found = [(name, node) for name, node in _lookups(statement.left) if name in timeline.clocks | timeline.columns]
    if not found:
        if name := next((name for name in _subjects(statement) if name in timeline.clocks), None):
            raise say.other_indexes(statement.left.span, name, timeline.clocks[name])
        return statement
    for name, node in found:
        clock, last = (timeline.clocks | timeline.columns)[name], node.indexes[-1]
        shift, groups = shift_of(last), [x.text if isinstance(x, Name) else "" for x in node.indexes[:-1]]
        if shift and shift[1]:
            raise say.shifted_left(node.span, name, clock)
        is_start = is_single_step(last, [clock.time])
        if groups != [clock.group] * bool(clock.group) or not (is_start or (shift and shift[0] == clock.time)):
            raise say.other_indexes(node.span, name, clock)
        if is_start != is_single_step(found[0][1].indexes[-1], timeline.times):
            raise say.other_indexes(node.span, name, clock)
        if name in timeline.clocks:
            _check_sequence(finder, statement, name, len(found) > 1)
    if name in timeline.columns:
        statement = replace(statement, left=_without_indexes(statement.left))
    if is_start and last:
        timeline.starts[id(statement)] = clock, last
    return statement


def _check_sequence(finder: _Finder, statement: Statement, name: str, several: bool) -> None:
    left, right = statement.left, statement.right
    if (name in finder.defined) == is_distribution(right):
        raise say.mixed_operators(left.span, name)
    linked = isinstance(left, Call) and left.function.text in INVERSE_LINKS and name in finder.defined
    for present, what in (
        (statement.declaration, "a declared type"),
        (statement.condition, "a condition"),
        (isinstance(right, Call) and right.function.text == "custom", "a custom( ) prior"),
        (several or not (isinstance(left, Index) or linked), "a line that it shares or that transforms it"),
    ):
        if present:
            raise say.not_for_sequences(left.span, name, what)


def _without_indexes(left: Expression) -> Expression:
    match left:
        case Index():
            return left.base
        case Call():
            return replace(left, arguments=tuple(map(_without_indexes, left.arguments)))
        case Operation():
            return replace(left, operands=tuple(map(_without_indexes, left.operands)))
        case Unary():
            return replace(left, operand=_without_indexes(left.operand))
    return left
