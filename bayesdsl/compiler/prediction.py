"""The model compiled again, for given parameter values and perhaps for new rows."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from bayesdsl.compiler.elaborate import countable
from bayesdsl.compiler.functions import fill_missing
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.outcomes import Simulated, invert, simulate_outcome
from bayesdsl.compiler.priors import PriorScope
from bayesdsl.compiler.resolve import Definition, Line
from bayesdsl.compiler.scope import Scope, column_value
from bayesdsl.compiler.values import Axes, Axis, Value, shape_of
from bayesdsl.data.columns import Column, Label, Table
from bayesdsl.errors import BayesError, DataError, ModelError, counted, nearest
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, placeholder
from bayesdsl.syntax.tree import Expression, Name


class AbsentColumn(DataError):
    """New data lacks a column that is needed."""

    # Whether it belongs to a table of the model for which no new rows were given at all.
    other_table = False


@dataclass(frozen=True)
class Request:
    # The parameters whose draws are given; the others are drawn from their distributions.
    given: Collection[str]
    data: Table | None = None
    # Whether `data` only changes some columns of the fitted rows.
    same_rows: bool = False
    # With the fitted rows: the outcomes and per-row parameters that are simulated again.
    redrawn: Collection[str] = ()
    sample_new_groups: bool = False
    # The unseen labels that were found, for each group of tied axes.
    new_labels: dict[str, tuple[Label, ...]] = field(default_factory=dict)


class Prediction(PriorScope):
    def __init__(self, program: Program, request: Request) -> None:
        self.home = home = program.scope
        super().__init__(home.outline, home.uses)
        self.program, self.request, self.data = program, request, request.data or Table()
        self.new_rows = request.data is not None and not request.same_rows
        self.line_draws: dict[Line, tuple[Value, Node, np.ndarray | None]] = {}
        self.outdated = False
        self._simulated: dict[str, Simulated | None] = {}
        self._supplied = self._supplied_lengths() if self.new_rows else {}

    @classmethod
    def settled(cls, program: Program, request: Request) -> Prediction:
        """The scope, once every unseen label is known and has its place."""
        while True:
            scope = cls(program, request)
            scope.build_in_order()
            if request.sample_new_groups:
                for name in scope.outcomes:
                    with contextlib.suppress(BayesError):
                        scope.simulated(name)
            if not scope.outdated:
                return scope

    @functools.cached_property
    def outcomes(self) -> dict[str, list[Line]]:
        found: dict[str, list[Line]] = {}
        for line in self.outline.lines:
            for target in line.targets if self.outline.is_data(*line.targets) else ():
                found.setdefault(invert(self, target)[0], []).append(line)
        return found

    def simulated(self, name: str) -> Simulated:
        lines = self.outcomes[name]
        if name not in self._simulated:
            self._simulated[name] = None
            try:
                self._simulated[name] = simulate_outcome(self, name, lines)
            except BayesError:
                del self._simulated[name]
                raise
        if (result := self._simulated[name]) is None:
            problem = f"'{name}' cannot be simulated, because it depends on an outcome that depends on it"
            raise ModelError(problem, lines[0].span, "give one of them in the data")
        return result

    @functools.cached_property
    def _fixed_groups(self) -> set[str]:
        """The tied axes that belong to a parameter or are indexed, and are no outcome's: a distance matrix has them."""
        home = self.home
        own = {home.group_of(a.source) for value in self.program.parameters.values() for a in value.axes if a.source}
        return (own | set(map(home.group_of, home.indexed_sources))) - set(map(home.group_of, home.outcome_columns))

    def _fitted_rows(self, source: str | None) -> int | None:
        """The fitted number of rows, if axes from this source follow the rows of the data."""
        home = self.home
        if source is None or source.startswith("[") or home.group_of(source) in self._fixed_groups:
            return None
        shape = home.table[source].values.shape if source in home.table else (home.source_sizes.get(source, 0),)
        follows = shape and (shape[0] in home.outcome_lengths or (not home.outcome_lengths and source in home.table))
        return shape[0] if follows else None

    def _supplied_lengths(self) -> dict[int, int]:
        """The new number of rows of each of the model's tables, by its fitted number."""
        lengths: dict[int, tuple[int, str]] = {}
        for name in self.home.table:
            if name in self.data and (fitted := self._fitted_rows(name)):
                shape = self._new_column(name).values.shape
                length, other = lengths.setdefault(fitted, (1, ""))
                if shape and other and shape[0] != length:
                    problem = f"in the new data '{other}' has {counted(length, 'row')}, but '{name}' has {shape[0]:,}"
                    raise DataError(problem, hint="give every column the same length, or a single value")
                lengths[fitted] = (shape[0], name) if shape else (length, other)
        if lengths:
            return {fitted: length for fitted, (length, _) in lengths.items()}
        others = {len(x) for name in self.data if name not in self.home.table and (x := self.data[name].values).ndim}
        return dict.fromkeys(self.home.outcome_lengths, others.pop()) if len(others) == 1 else {}

    def _new_column(self, name: str) -> Column:
        column, fitted = self.data[name], self.home.table[name].values
        if fitted.ndim == 2 and column.values.shape == fitted.shape[1:]:
            return replace(column, values=column.values[None])
        if fitted.ndim == 0 and column.values.size and len(np.unique(column.values)) == 1:
            return replace(column, values=column.values.ravel()[0].reshape(()))
        return column

    def column(self, name: Name) -> Value:
        text, request = name.text, self.request
        fitted_rows = self._fitted_rows(text)
        if text in self.data:
            column = self._new_column(text)
            if fitted_rows and not column.values.ndim:
                column = replace(column, values=np.full(self._supplied.get(fitted_rows, fitted_rows), column.values))
            return column_value(name, column, "the new data")
        if text in self.outcomes and (text in request.redrawn or (self.new_rows and fitted_rows)):
            return self.simulated(text).value
        if self.new_rows and fitted_rows:
            closest = nearest(text, [other for other in self.data if other not in self.home.table])
            error = AbsentColumn(
                f"the new data has no column '{text}'",
                name.span,
                f"is it '{closest}'?" if closest else "add it, as a column or a single value",
            )
            error.other_table = bool(self._supplied) and fitted_rows not in self._supplied
            raise error
        value = self.home.fitted().lookup(name)
        if imputed := self.home.imputed.get(key := f"{text}_impute"):
            return fill_missing(value, placeholder(key, imputed.node.shape))
        return value

    def define(self, definition: Definition) -> Value:
        name = definition.name.text
        if name in self.outcomes:
            if name in self.data:
                return column_value(definition.name, self.data[name], "the new data")
            if name in self.request.redrawn:
                return self.simulated(name).value
            with contextlib.suppress(AbsentColumn):
                return super().define(definition)
            return self.simulated(name).value
        return super().define(definition)

    def parameter(self, name: Name) -> Value:
        text = name.text
        fitted = self.program.parameters[text].axes
        axes = tuple(map(self.resize, fitted))
        per_row = any(self._fitted_rows(axis.source) in self._supplied for axis in fitted)
        kept = text in self.request.given and not per_row and text not in self.request.redrawn
        if kept and shape_of(axes) == shape_of(fitted):
            return Value(placeholder(text, shape_of(axes)), axes, name.span)
        values = self.draw_parameter(self.outline.mention(text), axes)
        if kept:
            drawn = self.variables[-1]
            if drawn.distribution.support.rank and len(drawn.names) == 1 and axes[-1].size != fitted[-1].size:
                hint = "its elements are correlated, so refit with the new group in the data"
                raise ModelError(f"a new group of '{text}' cannot be drawn", name.span, hint)
            values = {other: self._with_fitted(other, value, fitted) for other, value in values.items()}
        self.values.update(values)
        return values[text]

    def _with_fitted(self, name: str, drawn: Value, fitted: Axes) -> Value:
        """Fresh draws for the new labels, and the given ones for the rest."""
        node, shape = placeholder(name, shape_of(fitted)), drawn.node.shape
        for axis, size in enumerate(shape):
            if size > node.shape[axis]:
                fresh = arrays.part(drawn.node, node.shape[axis], size, axis)
                node = arrays.concat(
                    [node, arrays.part(fresh, 0, node.shape[1], 1) if axis == 0 and len(shape) == 2 else fresh], axis
                )
        return replace(drawn, node=node)

    def key_for(self, name: str) -> str:
        return f"{name} (drawn)"

    def resize(self, axis: Axis) -> Axis:
        if (fitted := self._fitted_rows(axis.source)) and not axis.column:
            return replace(axis, size=self._supplied.get(fitted, fitted))
        extra = self.request.new_labels.get(self.home.group_of(axis.source)) if axis.source else None
        return replace(axis, size=axis.size + len(extra), labels=(*axis.names(), *extra)) if extra else axis

    def unseen(self, axis: Axis, labels: list[Label]) -> str | None:
        if not self.request.sample_new_groups:
            return 'to draw a new group from the population, pass new_groups="sample"'
        if axis.source and not axis.rows:
            known = self.request.new_labels.get(group := self.home.group_of(axis.source), ())
            self.request.new_labels[group] = tuple(dict.fromkeys((*known, *labels)))
            self.outdated |= len(self.request.new_labels[group]) > len(known)
        return None

    def tables(self) -> list[Table]:
        return [self.data, self.home.table]

    def fitted(self) -> Scope:
        return self.home.fitted()

    def summaries(self) -> dict[str, np.ndarray]:
        return self.home.summaries()

    def may_be_missing(self, column: str) -> bool:
        return self.home.may_be_missing(column)

    def has_fitted_rows(self) -> bool:
        return not self.new_rows

    def over_fitted_rows(self, expression: Expression) -> Value | None:
        if self.request.data is None:
            return None
        return Prediction(self.program, Request(self.program.parameters)).number(expression)

    def is_row_index(self, expression: Expression | None) -> bool:
        return self.home.is_row_index(expression)

    def is_row_like(self, axis: Axis) -> bool:
        return not axis.column and (
            self._fitted_rows(axis.source) is not None or (axis.rows and axis.source not in self.home.table)
        )

    def is_countable(self, node: Node) -> bool:
        given = [replace(v, node=placeholder(v.names[0], ())) for v in self.program.variables]
        return countable(node, [*self.variables, *given])
