"""Which names are times, which are sequences, and which lines are their starts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bayesdsl.compiler.frontend.calls import is_distribution
from bayesdsl.compiler.ir.dims import Clock
from bayesdsl.compiler.library.reductions import REDUCTIONS
from bayesdsl.compiler.library.schema import Schema
from bayesdsl.compiler.messages import of_shapes
from bayesdsl.graph.node import ordered
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement, Text, Unary


class Shift(NamedTuple):
    """A subscript such as t, t - 1 or t + 1."""

    name: str
    amount: Expression | None = None
    is_later: bool = False


class SequenceStart(NamedTuple):
    """A line that holds at single steps, such as x[1] ~ dnorm(0, 1)."""

    clock: Clock
    # Its steps, as they are written.
    subscript: Expression


@dataclass(eq=False)
class Timeline:
    """What a model's text says about time."""

    times: list[str] = field(default_factory=list)
    # The parameters and definitions that are sequences.
    clocks: dict[str, Clock] = field(default_factory=dict)
    # The statements that hold at single steps, by `id`.
    starts: dict[int, SequenceStart] = field(default_factory=dict)
    # How far back any line looks.
    longest: int = 0

    def start_of(self, statement: Statement) -> SequenceStart | None:
        return self.starts.get(id(statement))


def shift_of(index: Expression | None) -> Shift | None:
    if isinstance(index, Name):
        return Shift(index.text)
    if isinstance(index, Operation) and index.operators in (("-",), ("+",)) and isinstance(index.operands[0], Name):
        return Shift(index.operands[0].text, index.operands[1], index.operators == ("+",))
    return None


def _is_lag(index: Expression | None) -> bool:
    shift = shift_of(index)
    return bool(shift and shift.amount and not shift.is_later)


def is_literal(index: Expression | None) -> bool:
    """Whether it is a number, a label, min(t) or max(t), or a sum or a range of those."""
    if isinstance(index, Operation):
        return set(index.operators) <= {"+", "-", ":"} and all(map(is_literal, index.operands))
    if isinstance(index, Call):
        return index.function.text in ("min", "max") and [type(x) for x in index.arguments] == [Name]
    return isinstance(index, Number | Text) or (isinstance(index, Unary) and isinstance(index.operand, Number))


def names_by_row(root: Expression | None) -> Iterator[Name]:
    """The names whose value in the row itself it uses. That leaves out summaries, and what is looked up."""
    pending = [root]
    for node in pending:
        if isinstance(node, Name):
            yield node
        elif isinstance(node, Index):
            pending += node.indexes
        elif node and not (isinstance(node, Call) and node.function.text in REDUCTIONS and len(node.arguments) == 1):
            pending += tree.children(node)


def lookups(*roots: Expression | None) -> Iterator[tuple[str, Index]]:
    """Each indexed name, with c(a, b)[t] as a[t] and b[t]."""
    for node in tree.walk(*roots):
        if isinstance(node, Index):
            several = isinstance(node.base, Call) and node.base.function.text == "c"
            for base in tree.children(node.base) if several else [node.base]:
                if isinstance(base, Name):
                    yield base.text, node


def subjects(statement: Statement) -> list[str]:
    """The names that a line is about."""
    indexed = [name for name, _ in lookups(statement.left)]
    return indexed or [name.text for name in tree.names(statement.left)]


class StatementIndex:
    """What the lines say of each name, before the roles of the names are known. With no schema, all is one table."""

    def __init__(self, statements: Sequence[Statement], data: Collection[str], schema: Schema | None) -> None:
        self.statements, self.schema = statements, schema
        self.about: dict[str, list[Statement]] = {}
        for statement in statements:
            for name in subjects(statement):
                self.about.setdefault(name, []).append(statement)
        self.defined = {name for name, lines in self.about.items() if not all(is_distribution(x.right) for x in lines)}
        self._data = data

    def is_column(self, name: str) -> bool:
        return name in self._data and name not in self.defined

    def _plain_definition(self, name: str) -> Expression | None:
        lines = self.about.get(name, ())
        is_plain = name in self.defined and not any(x.declaration or any(lookups(x.left)) for x in lines)
        return self.about[name][0].right if is_plain else None

    def is_data(self, name: str) -> bool:
        """Whether it is a column, or a definition that is made of columns alone."""
        if name not in self.defined:
            return name in self._data
        under = ordered([name], self.definition_uses)
        return all(self.is_column(x) or self._plain_definition(x) for x in under) and any(map(self.is_column, under))

    def uses(self, name: str) -> list[str]:
        return [x.text for x in tree.names(*(line.right for line in self.about.get(name, ())))]

    def definition_uses(self, name: str) -> list[str]:
        return self.uses(name) if name in self.defined else []

    def columns_by_row(self, root: Expression) -> list[str]:
        """The columns whose value in the row itself it uses, directly or through definitions."""

        def further(name: str) -> list[str]:
            return [x.text for x in names_by_row(self._plain_definition(name))]

        return list(filter(self.is_column, ordered([x.text for x in names_by_row(root)], further)))

    def is_beside(self, base: Expression, time: Name) -> bool:
        """Whether the expression has a value in each row of the time."""
        schema, columns, times = self.schema, self.columns_by_row(base), self.columns_by_row(time)
        return any(schema is None or schema[x].may_be_beside(schema[t]) for x in columns for t in times)

    def clocks(self, name: str) -> list[Clock]:
        """Those of its lines such as x[t] ~ or x[g, t] <-, whether or not t is a time."""
        its_clocks = []
        for indexed, node in lookups(*(line.left for line in self.about.get(name, ()))):
            *groups, last = node.indexes
            names = [x.text if isinstance(x, Name) else "" for x in groups]
            if indexed == name and (shift := shift_of(last)) and all(map(self.is_data, (*names, shift.name))):
                its_clocks.append(Clock(tuple(names), shift.name))
        return its_clocks

    def moved(self, index: Expression | None, times: Collection[str], is_moved: bool = False) -> Iterator[Name]:
        """The data that a subscript moves by some steps, as t + 1 and pmax(t - 1, 1) move t."""
        match index:
            case Name(text) if self.is_data(text) and is_moved:
                yield index
            case Name(text) if self.is_data(text) and text not in times:
                # One such as day %/% 7 is a new index, and no step of the old.
                definition = self._plain_definition(text)
                if not any(isinstance(x, Operation) and {"*", "%/%"} & {*x.operators} for x in tree.walk(definition)):
                    yield from self.moved(definition, times)
            case Call(Name("abs" | "ifelse" as function), parts):
                for part in parts[1:] if function == "ifelse" else parts:
                    yield from self.moved(part, times, is_moved)
            case Call(Name("pmin" | "pmax"), parts):
                # One part is the step, and the others only bound it, as `first` does in pmax(t - 1, first).
                shifted = [name for part in parts for name in self.moved(part, times)]
                bounded = [name for part in parts for name in self.moved(part, times, True)]
                yield from (shifted or [name for name in bounded if name.text in times] or bounded)[:1]
            case Operation(("+" | "-" | "*" | "%/%" | "%%" as sign, *_), parts):
                # A sum of columns works out a row's number, as (g - 1)*n + t does.
                varying = [part for part in parts if self._varies(part)]
                if len(varying) == 1 or (varying and sign == "-"):
                    yield from self.moved(varying[0], times, is_moved or sign != "%%")

    def _varies(self, part: Expression) -> bool:
        return any(self.schema is None or self.schema[name].shape for name in self.columns_by_row(part))

    def times(self) -> list[str]:
        """The names that are times. A name is one only if some line uses another step of it."""
        uses = [(line, node) for line in self.statements for node in tree.walk(line.right) if isinstance(node, Index)]
        time_names: list[str] = []
        # Plain lags come first, since they settle what a lead or a definition leaves in doubt.
        subscripts = [(line, node, index) for line, node in uses for index in node.indexes]
        for line, node, index in sorted(subscripts, key=lambda x: not _is_lag(x[2])):
            moved = (x for x in self.moved(index, time_names) if x.text not in time_names)
            time_names += [x.text for x in moved if self._is_by_step(line, node, index, x)]
        for name, lines in self.about.items():
            lasts = [node.indexes[-1] for indexed, node in lookups(*(x.left for x in lines)) if indexed == name]
            clocks = self.clocks(name) if lasts else []
            is_shifted = any(isinstance(x, Operation) and shift_of(x) for x in lasts) and name in self.uses(name)
            has_start = (self.is_column(name) or name in self.uses(name)) and any(map(is_literal, lasts))
            if clocks and (is_shifted or has_start) and not any(clock.time in time_names for clock in clocks):
                time_names.append(clocks[0].time)
        return list(dict.fromkeys(time_names))

    def _is_by_step(self, line: Statement, node: Index, index: Expression | None, time: Name) -> bool:
        """Whether a subscript that moves `time` asks for another step, and not for an element of a table."""
        if self.is_beside(node.base, time) and node.base != time:
            return not self._is_table(node, index, time)
        if not isinstance(node.base, Name) or not any(time.text in x.names for x in self.clocks(node.base.text)):
            return False
        # As a lookup, a[when - 1] would be the day before, whatever the step.
        if self._is_date(time):
            return True
        # Elsewhere a[k - 1] is a lookup like any other, unless `a` depends on itself.
        in_sequence = any(time.text in clock.names for name in subjects(line) for clock in self.clocks(name))
        return in_sequence or node.base.text in ordered(self.uses(node.base.text), self.uses)

    def _is_date(self, node: Expression | None) -> bool:
        match node:
            case Name(text) if self.is_column(text):
                return self.schema is not None and bool(self.schema[text].dates) and not self.schema[text].is_ranked
            case Name(text):
                return text not in ordered(self.uses(text), self.uses) and self._is_date(self._plain_definition(text))
            case Operation(("+" | "-", *_), parts):
                return sum(map(self._is_date, parts)) == 1 and not any(isinstance(x, Call | Text) for x in parts)
        return isinstance(node, Call) and node.function.text == "as.Date"

    def _is_table(self, node: Index, index: Expression | None, time: Name) -> bool:
        """In a dict, u[g + 1] may look up codes from 0 in a vector that is as long as the rows by chance."""
        schema, names = self.schema, self.columns_by_row(node.base)
        plain = self._plain_definition(index.text) if isinstance(index, Name) else index
        match shift_of(plain):
            case Shift(amount=Number(step), is_later=True) if schema is not None and self.is_column(time.text):
                codes = schema[time.text]
            case _:
                return False
        if any(name in self.about or schema[name].is_in_table_of(codes) for name in names) or codes.is_text:
            return False
        if not codes.labels or codes.numbers[0] + step < 1 or codes.numbers[-1] + step != codes.shape[0]:
            return False
        # As steps, the last would have none after it. Only a condition could leave its rows out.
        if any(statement.condition for statement in self.statements):
            raise of_shapes.table_or_lead(node.span, node.base.span, time.text)
        return True


def lagged_outcomes(statements: Sequence[Statement]) -> set[str]:
    """The names that must be columns: they have a distribution, and have a past but no start or no index."""
    line_index, outcomes = StatementIndex(statements, (), None), set()
    for name, node in lookups(*(statement.right for statement in statements)):
        lines, shift = line_index.about.get(name, []), shift_of(node.indexes[-1])
        if shift and shift.amount and len(lines) == 1 and name not in line_index.defined and not lines[0].declaration:
            is_plain = not any(lookups(lines[0].left))
            if is_plain or name in ordered(line_index.uses(name), line_index.definition_uses):
                outcomes.add(name)
    return outcomes
