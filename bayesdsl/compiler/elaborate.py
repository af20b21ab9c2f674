"""An outline and its data to a Program."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesdsl.compiler import checks
from bayesdsl.compiler.bounds import Limits, Uses, infer_uses
from bayesdsl.compiler.definitions import DataScope
from bayesdsl.compiler.functions import fill_missing
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.priors import FLAT_PRIOR, PriorScope
from bayesdsl.compiler.resolve import Line, Outline, resolve
from bayesdsl.compiler.scope import Scope
from bayesdsl.compiler.shapes import parameter_axes
from bayesdsl.compiler.terms import build_term
from bayesdsl.compiler.values import Axes, Axis, Value, shape_of
from bayesdsl.data.columns import Table
from bayesdsl.errors import BayesError, ModelError, suggest
from bayesdsl.graph.node import Node, inputs_under, ordered, placeholder
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Statement


@dataclass(frozen=True)
class Settings:
    start: Mapping[str, np.ndarray] = field(default_factory=dict)
    constraints: Mapping[str, Limits] = field(default_factory=dict)
    # Whether missing values in a column with a line of its own become parameters.
    impute: bool = True


def elaborate(
    statements: Sequence[Statement],
    table: Table,
    settings: Settings,
    fitting: bool = True,
    summaries: Mapping[str, np.ndarray] | None = None,
) -> Program:
    """Without `fitting`, an outcome that is not in the data is simply one more variable."""
    outline = resolve(statements, table, settings.start)
    if fitting:
        checks.refuse_misspelt_outcome(outline)
    uses = infer_uses(outline, settings.constraints)
    table.keep_only(name for name in outline.mentioned if outline.is_column(name))
    suggestions: dict[str, tuple[Axes, bool]] = {}
    # A use can size a parameter that was already taken for a scalar. The model is then compiled again.
    while True:
        scope = Elaboration(outline, uses, table, settings, suggestions, dict(summaries or {}))
        try:
            program = scope.program()
        except BayesError:
            if not scope.outdated:
                raise
        if not scope.outdated:
            checks.check_terms(program)
            return program


class Elaboration(PriorScope):
    """The scope of the model on the data that it is fitted to."""

    def __init__(
        self,
        outline: Outline,
        uses: Mapping[str, Uses],
        table: Table,
        settings: Settings,
        suggestions: dict[str, tuple[Axes, bool]],
        summaries: dict[str, np.ndarray],
    ) -> None:
        super().__init__(outline, uses)
        self.table, self.settings, self.start = table, settings, settings.start
        self.suggestions, self.outdated = suggestions, False
        self.imputed: dict[str, Value] = {}
        self._summaries, self._data = summaries, DataScope(self, table)
        self._tied: dict[str, str] = {}
        self.source_sizes: dict[str, int] = {}
        self.indexed_sources: set[str] = set()
        self.index_uses: dict[str, list[Index]] = {}
        for node in outline.nodes:
            if isinstance(node, Index) and isinstance(node.base, Name):
                self.index_uses.setdefault(node.base.text, []).append(node)
        self.outcome_columns = [
            name for line in outline.lines for name in outline.reach(*line.targets) if outline.is_column(name)
        ]
        self.outcome_lengths = {len(x) for name in self.outcome_columns if (x := table[name].values).ndim}

    def program(self) -> Program:
        outline = self.outline
        self.build_in_order()
        custom_priors = dict.fromkeys(line for lines in outline.parameters.values() for line in lines if not line.form)
        terms, errors = [], []
        for line in (*outline.lines, *custom_priors):
            try:
                terms.append(build_term(self, line))
            except BayesError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        parameters = {name: self.lookup(outline.mention(name)) for name in outline.parameters} | self.imputed
        definitions = {name: self.lookup(definition.name) for name, definition in outline.definitions.items()}
        reported = [name for name, definition in outline.definitions.items() if definition.statement.report]
        for name in reported:
            self.number(outline.mention(name)).check()
        terms = [term for term in terms if 0 not in term.shape]
        return Program(self.variables, terms, parameters, definitions, reported, self, self._starts(parameters))

    def _starts(self, parameters: Mapping[str, Value]) -> dict[str, np.ndarray]:
        starts = {}
        for name, given in self.start.items():
            if name not in parameters:
                raise ModelError(f"start names '{name}', which is not a parameter", hint=suggest(name, parameters))
            value = parameters[name]
            if given.shape not in ((), value.node.shape) and not given.size == value.node.size == 1:
                problem = f"the start for '{name}' has {given.size} values, but '{name}' has {value.describe()}"
                raise ModelError(problem, value.span)
            starts[name] = np.broadcast_to(given.squeeze() if given.size == 1 else given, value.node.shape)
        return starts

    def parameter(self, name: Name) -> Value:
        name = self.outline.mention(name.text)
        values = self.draw_parameter(name, parameter_axes(self, name))
        self.values.update(values)
        return values[name.text]

    def column(self, name: Name) -> Value:
        value = replace(self._data.lookup(name), span=name.span)
        line = self._imputing_line(name.text) if value.faults and self.settings.impute else None
        if line is None or value.is_text or not (count := int(value.as_column().missing.sum())):
            return value
        key = f"{name.text}_impute"
        if key in self.outline.parameters or key in self.outline.definitions:
            hint = f"keep either the line for '{name.text}' or your own '{key}'"
            raise ModelError(f"'{name.text}' is imputed as '{key}', but that name is taken", line.span, hint)
        node, axes = placeholder(key, (count,)), (Axis(count),)
        self.variables.append(Variable(node, axes, FLAT_PRIOR.cut(*self._imputed_range(line)), line.span, (key,)))
        self.imputed[key] = Value(node, axes, line.span)
        return fill_missing(value, node)

    def _imputing_line(self, column: str) -> Line | None:
        for line in self.outline.lines:
            own = any(isinstance(target, Name) and target.text == column for target in line.targets)
            if own and line.form and not line.form.family.support.whole and not line.statement.condition:
                return line
        return None

    def _imputed_range(self, line: Line) -> tuple[Any, Any]:
        """The fixed part of the line's range. The density itself excludes the rest."""
        assert line.form
        family, cut = line.form.family, line.statement.truncation
        ends: list[Any] = [0 if line.form.half else family.support.lower, family.support.upper]
        written = list(line.arguments.values())[:2] if family.bounds else [None, None]
        for side, candidates in enumerate(zip(written, (cut.lower, cut.upper) if cut else (None, None), strict=True)):
            for end in candidates[side > 0 and family.name == "dpareto" :]:
                node = self._data.number(end).node if end and self.is_data(end) else None
                if node is not None and not node.shape and np.isfinite(node.value):
                    ends[side] = node
        return ends[0], ends[1]

    def tables(self) -> list[Table]:
        return [self.table]

    def fitted(self) -> Scope:
        return self._data

    def summaries(self) -> dict[str, np.ndarray]:
        return self._summaries

    def may_be_missing(self, column: str) -> bool:
        merged = (
            node.arguments[0]
            for node in self.outline.nodes
            if isinstance(node, Call) and node.function.text == "merge_missing"
        )
        return column in self.outcome_columns or any(name.text == column for name in tree.names(*merged))

    def is_row_index(self, expression: Expression | None) -> bool:
        return isinstance(expression, Name) and expression.text == "i" and not self._i_is_a_name

    @functools.cached_property
    def _i_is_a_name(self) -> bool:
        """A column named i is an index only if it sizes a parameter, as in a[i] with no declaration."""
        outline = self.outline
        if "i" in outline.definitions or "i" in outline.parameters:
            return True
        for name, lines in outline.parameters.items() if "i" in outline.data else ():
            declared = lines and lines[0].statement.declaration
            written = (
                (*declared.sizes, *lines[0].indexes)
                if declared
                else [i for use in self.index_uses.get(name, ()) for i in use.indexes]
            )
            if any(isinstance(index, Name) and index.text == "i" for index in written):
                return True
        return False

    def is_row_like(self, axis: Axis) -> bool:
        if axis.column or not axis.source:
            return False
        return axis.size in self.outcome_lengths if self.outcome_lengths else axis.rows

    def is_countable(self, node: Node) -> bool:
        return countable(node, self.variables)

    def varies_smoothly(self, node: Node) -> bool:
        reached = ordered([node], lambda x: () if x.op in ("lt", "le", "eq") else x.inputs)
        return any(x.op == "input" and not self.is_countable(x) for x in reached)

    def tie(self, first: Axis, second: Axis) -> None:
        if first.source and second.source:
            self.source_sizes[first.source] = self.source_sizes[second.source] = first.size
            self._tied[self.group_of(first.source)] = self.group_of(second.source)

    def note_indexed(self, axis: Axis) -> None:
        if axis.source:
            self.indexed_sources.add(axis.source)

    def resize(self, axis: Axis) -> Axis:
        if axis.source:
            self.source_sizes[axis.source] = axis.size
        return axis

    def group_of(self, source: str) -> str:
        """One name for all the sources that were lined up with this one."""
        path = []
        while (parent := self._tied.get(source, source)) != source:
            path.append(source)
            source = parent
        self._tied.update(dict.fromkeys(path, source))
        return source

    def _is_open(self, expression: Expression) -> bool:
        lines = self.outline.parameters.get(expression.text) if isinstance(expression, Name) else None
        return lines is not None and not any(line.statement.declaration or len(line.targets) > 1 for line in lines)

    def is_unsized(self, expression: Expression) -> bool:
        if not self._is_open(expression):
            return False
        try:
            return not self.evaluate(expression).axes
        except BayesError:
            return True

    def suggest_axes(self, expression: Expression, axes: Axes, firm: bool = True) -> None:
        if not isinstance(expression, Name) or not self._is_open(expression):
            return
        name = expression.text
        earlier, was_firm = self.suggestions.get(name, ((), False))
        if was_firm or (not firm and shape_of(earlier) >= shape_of(axes)):
            return
        self.suggestions[name] = tuple(replace(axis, rows=False) for axis in axes), firm
        built = self.values.get(name)
        self.outdated |= built is not None and (isinstance(built, BayesError) or shape_of(built.axes) != shape_of(axes))


def countable(node: Node, variables: Sequence[Variable]) -> bool:
    whole = {variable.key for variable in variables if variable.distribution.support.whole}
    return all(source.attr in whole for source in inputs_under([node]))
