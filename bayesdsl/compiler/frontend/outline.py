"""The statements sorted by what they do, and the role of each name. It is all that the text alone can tell."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from bayesdsl.compiler.frontend.calls import match_modifiers
from bayesdsl.compiler.frontend.compounds import parts_of
from bayesdsl.compiler.frontend.timeline import Timeline
from bayesdsl.distributions.family import Form
from bayesdsl.errors import Span
from bayesdsl.graph.node import ordered
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Statement, Text


@dataclass(frozen=True, eq=False)
class Definition:
    """A `<-` line, with its left side taken apart."""

    name: Name
    statement: Statement
    link: str | None
    indexes: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Tilde:
    """A `~` line with a distribution. `form` is None for custom( ), whose one argument is named "density"."""

    statement: Statement
    # Several only for a multivariate distribution of c( ).
    targets: tuple[Expression, ...]
    indexes: tuple[Expression, ...]
    call: Call
    form: Form | None
    arguments: dict[str, Expression]

    @property
    def span(self) -> Span:
        return self.targets[0].span.to(self.targets[-1].span)

    @property
    def ends(self) -> tuple[Expression | None, Expression | None]:
        cut = self.statement.truncation
        return (cut.lower, cut.upper) if cut else (None, None)

    @property
    def modifiers(self) -> dict[str, Expression]:
        return match_modifiers(self.statement.modifiers)

    def right_side(self) -> list[Expression]:
        return [part for part in (self.call, self.statement.condition, *self.ends, *self.modifiers.values()) if part]

    def target_names(self) -> list[str]:
        return [name.text for name in tree.names(*self.targets)]

    def is_element(self) -> bool:
        return bool(self.indexes) and all(isinstance(index, Number | Text) for index in self.indexes)


@dataclass(eq=False)
class Outline:
    """A model's statements, sorted into definitions, priors and lines about data."""

    statements: Sequence[Statement]
    data: Collection[str]
    definitions: dict[str, Definition] = field(default_factory=dict)
    # Each parameter's prior lines; none for one with a flat prior that is implied.
    parameters: dict[str, list[Tilde]] = field(default_factory=dict)
    # The lines for data and for defined values.
    lines: list[Tilde] = field(default_factory=list)
    # The definitions that depend on data alone.
    data_definitions: set[str] = field(default_factory=set)
    # What each definition and parameter uses, and all of them in an order that has each after those.
    uses: dict[str, list[Name]] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)
    timeline: Timeline = field(default_factory=Timeline)
    # The lines that define some elements of a name: a sequence's starts, and fixed elements. Those that give some
    # elements a prior of their own come after the general one in `parameters`.
    fixed: dict[str, list[Definition]] = field(default_factory=dict)
    # The statements, by `id`, that are about some elements of a name which has a general line too, and is no sequence.
    exceptions: set[int] = field(default_factory=set)

    def is_column(self, name: str) -> bool:
        return name in self.data and name not in self.definitions

    def is_data_name(self, name: str) -> bool:
        return name not in self.parameters and (name not in self.definitions or name in self.data_definitions)

    def is_data(self, *expressions: Expression) -> bool:
        return all(self.is_data_name(name.text) for name in tree.names(*expressions))

    def every_line(self) -> list[Tilde]:
        """The lines for data and for defined values, then the priors."""
        return [*self.lines, *dict.fromkeys(line for lines in self.parameters.values() for line in lines)]

    def involves_data(self, line: Tilde) -> bool:
        """Whether data enters what the line describes, which makes it a likelihood and no part of the prior."""
        described = line.targets if line.form else (*line.targets, line.call)
        return any(map(self.is_column, self.reach(*described)))

    @functools.cached_property
    def nodes(self) -> list[Expression]:
        """Every node of every statement's right side."""
        roots = [part for line in self.every_line() for part in line.right_side()]
        roots += [start.statement.right for starts in self.fixed.values() for start in starts]
        return tree.walk(*roots, *(definition.statement.right for definition in self.definitions.values()))

    @functools.cached_property
    def calls(self) -> list[Call]:
        """The calls in expressions, which leaves out each line's own distribution."""
        distributions = {id(call) for line in self.every_line() for call in (line.call, *parts_of(line.call))}
        return [node for node in self.nodes if isinstance(node, Call) and id(node) not in distributions]

    @functools.cached_property
    def indexed(self) -> dict[str, list[Index]]:
        """Where each name is used with an index."""
        uses: dict[str, list[Index]] = {}
        for node in self.nodes:
            if isinstance(node, Index) and isinstance(node.base, Name):
                uses.setdefault(node.base.text, []).append(node)
        return uses

    @functools.cached_property
    def used(self) -> set[str]:
        """The names on the right sides."""
        return {node.text for node in self.nodes if isinstance(node, Name)}

    @functools.cached_property
    def first_mentions(self) -> dict[str, Span]:
        """Every name in the model, and where it is first written."""
        spans: dict[str, Span] = {}
        for name in tree.names(*(part for statement in self.statements for part in statement.parts())):
            spans.setdefault(name.text, name.span)
        return spans

    @functools.cached_property
    def outcomes(self) -> set[str]:
        """The names on the left of the lines about data."""
        return {name for line in self.lines if self.is_data(*line.targets) for name in line.target_names()}

    @functools.cached_property
    def merged_columns(self) -> set[str]:
        merged = (call.arguments[0] for call in self.calls if call.function.text == "merge_missing")
        return {name.text for name in tree.names(*merged)}

    @functools.cached_property
    def outcome_columns(self) -> list[str]:
        return [name for line in self.lines for name in self.reach(*line.targets) if self.is_column(name)]

    @functools.cached_property
    def i_is_row(self) -> bool:
        """A column named i is an index only if it sizes a parameter, as in a[i] with no declaration."""
        if "i" in self.definitions or "i" in self.parameters:
            return False
        if "i" in self.data:
            for name, lines in self.parameters.items():
                declared = lines and lines[0].statement.declaration
                used = [index for use in self.indexed.get(name, ()) for index in use.indexes]
                if any(map(is_i, (*declared.sizes, *lines[0].indexes) if declared else used)):
                    return False
        return True

    def mention(self, name: str) -> Name:
        """Where a definition or a parameter is introduced."""
        if name in self.definitions:
            return self.definitions[name].name
        lines = self.parameters[name]
        return next(
            node for node in (lines[0].targets if lines else self.nodes) if isinstance(node, Name) and node.text == name
        )

    def parents(self, name: str) -> list[str]:
        return [use.text for use in self.uses.get(name, ())]

    def reach(self, *expressions: Expression, until: Collection[str] = ()) -> list[str]:
        """The names that the expressions use, directly or through the definitions that are not in `until`."""
        names = [name.text for name in tree.names(*expressions)]
        return ordered(names, lambda name: self.parents(name) if name in self.definitions and name not in until else ())


def is_i(index: Expression | None) -> bool:
    return isinstance(index, Name) and index.text == "i"
