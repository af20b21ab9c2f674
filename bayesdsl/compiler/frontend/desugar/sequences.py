"""The pass that finds the sequences, and writes the lines about them in one plain form."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bayesdsl import limits
from bayesdsl.compiler.frontend.calls import is_distribution
from bayesdsl.compiler.frontend.timeline import (
    SequenceStart,
    StatementIndex,
    Timeline,
    is_literal,
    lookups,
    shift_of,
    subjects,
)
from bayesdsl.compiler.ir.dims import Clock
from bayesdsl.compiler.library.operators import INVERSE_LINKS
from bayesdsl.compiler.library.reductions import REDUCTIONS
from bayesdsl.compiler.library.schema import Schema
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.graph.node import ordered
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement, Unary


def with_sequences(
    statements: Sequence[Statement], data: Collection[str], schema: Schema | None
) -> tuple[Sequence[Statement], Timeline]:
    """The statements, with the time taken off the left of the likelihoods; and what they say of time."""
    if not any(isinstance(node, Index) for statement in statements for node in tree.walk(*statement.parts())):
        return statements, Timeline()
    line_index = StatementIndex(statements, data, schema)
    timeline = Timeline(line_index.times())
    if not timeline.times:
        return statements, timeline
    lagged, timeline.longest = _lagged(line_index, timeline.times)
    statements = [line for x in statements for line in _with_single_starts(x, line_index.defined & lagged.keys())]
    statements = [_with_time(line_index, statement, lagged) for statement in statements]
    line_index = StatementIndex(statements, data, schema)
    clocks = {name: x for name in line_index.about for x in line_index.clocks(name)[::-1] if x.time in timeline.times}
    statements = [line for x in statements for line in _with_drawn_start(line_index, x, clocks)]
    line_index = StatementIndex(statements, data, schema)
    timeline.clocks = {name: x for name, x in clocks.items() if _is_sequence(line_index, name, x, {*clocks, *lagged})}
    columns = {name: x for name, x in (lagged | clocks).items() if line_index.is_column(name)}
    return [_checked(line_index, timeline, columns, statement) for statement in statements], timeline


def _lagged(line_index: StatementIndex, times: Collection[str]) -> tuple[dict[str, Clock], int]:
    """The names that are read at another step, with their clocks; and how far back any is read."""
    lagged, longest = dict[str, Clock](), 0
    for name, node in lookups(*(part for x in line_index.statements for part in (x.left, x.right, x.condition))):
        for place, index in enumerate(node.indexes):
            for time in (x.text for x in line_index.moved(index, times) if x.text in times):
                last = node.indexes[-1]
                if index is not last and isinstance(last, Name) and line_index.is_data(last.text):
                    _refuse_time_first(line_index, name, node, Clock((last.text,), time))
                lagged[name] = Clock(tuple(x.text for x in node.indexes[:place] if isinstance(x, Name)), time)
                amount = shift.amount if (shift := shift_of(index)) else None
                longest = max(longest, int(min(amount.value, 1e9)) if isinstance(amount, Number) else 1)
    return lagged, longest


def _refuse_time_first(line_index: StatementIndex, name: str, node: Index, clock: Clock) -> None:
    """An index after the time can only pick from a vector."""
    is_matrix = line_index.schema is not None and line_index.is_column(name) and len(line_index.schema[name].shape) > 1
    if not is_matrix and not any(line.declaration for line in line_index.about.get(name, ())):
        raise say.time_not_last(node.span, name, clock)


def _with_single_starts(statement: Statement, defined: Collection[str]) -> list[Statement]:
    """A line for each step, where a definition starts as in z[1:4] ~ dnorm(0, 1) or z[1:4] <- y[1:4]."""
    steps = _steps(statement.left)
    if not steps or subjects(statement)[0] not in defined:
        return [statement]
    if not (is_distribution(statement.right) or any(map(_steps, tree.walk(statement.right)))):
        return [statement]

    def at(place: int, root: Expression) -> Expression:
        def single(node: Expression) -> Expression | None:
            if isinstance(node, Call) and node.function.text in REDUCTIONS:
                return node
            if isinstance(node, Index) and len(own := _steps(node)) == len(steps):
                return replace(node, indexes=(*node.indexes[:-1], Number(float(own[place]), node.span)))
            return None

        return tree.rewritten(root, single)

    return [replace(statement, left=at(k, statement.left), right=at(k, statement.right)) for k in range(len(steps))]


def _steps(node: Expression) -> range:
    """Those of a subscript such as 1:4 or -1:0."""
    match node:
        case Index(Name(), (*_, Operation((":",), ends))):
            low, high = map(_number, ends)
            if low.is_integer() and high.is_integer() and high - low < limits.WINDOW:
                return range(int(low), int(high) + 1)
    return range(0)


def _number(node: Expression) -> float:
    match node:
        case Number(value):
            return float(value)
        case Unary("-", Number(value)):
            return -float(value)
    return float("nan")


def _with_time(line_index: StatementIndex, statement: Statement, lagged: Mapping[str, Clock]) -> Statement:
    """An outcome that is not in the data is a sequence, if some line looks back at it."""
    left = statement.left
    if not isinstance(left, Name) or left.text not in lagged or statement.declaration:
        return statement
    if line_index.is_column(left.text) or left.text in line_index.defined:
        return statement
    return replace(statement, left=Index(left, tuple(Name(x, left.span) for x in lagged[left.text].names), left.span))


def _is_main(statement: Statement, clock: Clock) -> bool:
    """Whether it is the line for every step."""
    shifts = [shift_of(node.indexes[-1]) for _, node in lookups(statement.left)]
    return bool(shifts and shifts[0] and shifts[0].name == clock.time)


def _is_defined(line_index: StatementIndex, name: str, clock: Clock) -> bool:
    return any(_is_main(line, clock) and not is_distribution(line.right) for line in line_index.about[name])


def _with_drawn_start(line_index: StatementIndex, statement: Statement, clocks: Mapping[str, Clock]) -> list[Statement]:
    """A prior for one step of a definition makes a parameter, named as in `N[1]`, from which it starts."""
    match statement.left:
        case Index(Name(name), (*groups, step), span) if name in clocks and step and is_distribution(statement.right):
            if _is_defined(line_index, name, clocks[name]) and not _is_main(statement, clocks[name]):
                parameter = Name(f"{name}[{show(step)}]", span)
                start = Index(parameter, tuple(groups), span) if groups else parameter
                declaration = next(filter(None, (line.declaration for line in line_index.about[name])), None)
                rest: dict[str, Any] = {"declaration": None, "condition": None, "truncation": None, "modifiers": ()}
                prior = replace(statement, left=start, declaration=declaration)
                return [prior, replace(statement, operator="<-", right=start, **rest)]
    return [statement]


def _is_sequence(line_index: StatementIndex, name: str, clock: Clock, timed: Collection[str]) -> bool:
    """A parameter with an element for each step is none if its prior is the same whatever came before."""
    if line_index.is_column(name):
        return False
    lines, reached = line_index.about[name], ordered(line_index.uses(name), line_index.definition_uses)
    # Where a group has no more rows, a predictor has no value, so the elements must end there too.
    ends_with_rows = clock.groups and line_index.is_beside(lines[0].right, Name(clock.time, lines[0].span))
    return len(lines) > 1 or name in line_index.defined or any(x in timed for x in reached) or bool(ends_with_rows)


def _checked(
    line_index: StatementIndex, timeline: Timeline, columns: Mapping[str, Clock], statement: Statement
) -> Statement:
    """The statement, once its left side is found to fit its sequence. It notes a start in the timeline."""
    clocks = {**columns, **timeline.clocks}
    indexed = [(name, node) for name, node in lookups(statement.left) if name in clocks]
    if not indexed:
        if name := next((name for name in subjects(statement) if name in timeline.clocks), None):
            raise say.other_indexes(statement.left.span, name, clocks[name])
        return statement
    for name, node in indexed:
        clock, (*groups, last) = clocks[name], node.indexes
        shift = shift_of(last)
        is_main = bool(shift and shift.name == clock.time)
        if shift and shift.amount and is_main:
            raise say.shifted_left(node.span, name, clock)
        is_by_group = bool(groups and last) and any(line_index.is_data(x.text) for x in tree.names(last))
        fits = tuple(x.text if isinstance(x, Name) else "" for x in groups) == clock.groups
        if not fits or not (is_main or is_literal(last) or is_by_group) or last != indexed[0][1].indexes[-1]:
            raise say.other_indexes(node.span, name, clock)
        if name in timeline.clocks:
            _check_sequence(line_index, statement, name, clock, is_shared=len(indexed) > 1)
    if name in columns:
        statement = replace(
            statement, left=tree.rewritten(statement.left, lambda x: x.base if type(x) is Index else None)
        )
    if last and not is_main:
        timeline.starts[id(statement)] = SequenceStart(clock, last)
    return statement


def _check_sequence(line_index: StatementIndex, statement: Statement, name: str, clock: Clock, is_shared: bool) -> None:
    left, right = statement.left, statement.right
    if is_distribution(right) and _is_defined(line_index, name, clock):
        raise say.mixed_operators(left.span, name)
    is_linked = isinstance(left, Call) and left.function.text in INVERSE_LINKS and not is_distribution(right)
    for is_present, what in (
        (statement.declaration and statement.declaration.kind not in _STATE_TYPES, "this declared type"),
        (statement.condition, "a condition"),
        (isinstance(right, Call) and right.function.text == "custom", "a custom( ) prior"),
        (is_shared or not (isinstance(left, Index) or is_linked), "a line that it shares or that transforms it"),
    ):
        if is_present:
            raise say.not_for_sequences(left.span, name, what)


_STATE_TYPES = ("real", "int", "vector", "simplex")
