"""Scopes that know a model's definitions, and compile each once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.alignment import elementwise, join_axes
from bayesdsl.compiler.functions import INVERSE_LINKS
from bayesdsl.compiler.resolve import Definition, Outline
from bayesdsl.compiler.scope import Scope, column_value
from bayesdsl.compiler.values import Axes, Axis, Value, check_size, shape_of
from bayesdsl.data.columns import Column, Label, Table, as_column
from bayesdsl.errors import BayesError, ModelError, Span
from bayesdsl.graph.arrays import broadcast, reshape
from bayesdsl.graph.node import constant
from bayesdsl.syntax.tree import Declaration, Expression, Name


class ModelScope(Scope):
    def __init__(self, outline: Outline, outer: ModelScope | None = None) -> None:
        self.outline, self.outer = outline, outer
        self.values: dict[str, Value | BayesError] = {}

    @abstractmethod
    def column(self, name: Name) -> Value: ...

    @abstractmethod
    def parameter(self, name: Name) -> Value: ...

    @abstractmethod
    def tables(self) -> list[Table]:
        """Where to find what is constant within a group, in order of preference."""

    def is_data(self, expression: Expression) -> bool:
        return self.outline.is_data(expression)

    def lookup(self, name: Name) -> Value:
        text = name.text
        if text not in self.values:
            try:
                self.values[text] = self._build(name)
            except BayesError as error:
                self.values[text] = error
        value = self.values[text]
        if isinstance(value, BayesError):
            raise value
        labelled = value.bare is None and any(axis.column for axis in value.axes)
        return Value(
            value.node,
            value.axes,
            name.span,
            value.looped,
            value.column,
            value.faults,
            name if labelled else value.bare,
        )

    def build_in_order(self) -> None:
        """Compiles every name after those that it uses, so that a long chain of them needs no deep recursion.

        A mistake is kept, and raised when its name is used.
        """
        for text in self.outline.order:
            try:
                self.lookup(self.outline.mention(text))
            except BayesError:
                continue

    def _build(self, name: Name) -> Value:
        if definition := self.outline.definitions.get(name.text):
            return self.define(definition)
        if name.text in self.outline.parameters:
            return self.parameter(name)
        if name.text == "pi" and "pi" not in self.outline.data:
            return Value(constant(np.pi), (), name.span)
        if name.text == "i" and "i" not in self.outline.data:
            hint = "for an element in each row, put the number of rows in the data and write vector[N]:"
            raise ModelError("'i' means the current row, so it cannot be a size or a value", name.span, hint)
        return self.column(name)

    def define(self, definition: Definition) -> Value:
        statement, name = definition.statement, definition.name
        axes = self.declared_axes(statement.declaration, definition.indexes)
        inner = self.within(definition.indexes, axes)
        if definition.link:
            value = elementwise(inner, INVERSE_LINKS[definition.link], [inner.number(statement.right)], statement.span)
        else:
            value = inner.evaluate(statement.right)
        return self._cast(value, axes, name) if axes else value

    def _cast(self, value: Value, axes: Axes, name: Name) -> Value:
        shape = shape_of(axes)
        if not value.axes:
            return replace(value, node=broadcast(value.node, shape), axes=axes, column=None)
        if len(value.axes) == 1 and shape[1:] == (1,):
            value = replace(value, node=reshape(value.node, (value.node.size, 1)), axes=(*value.axes, Axis(1)))
        own = [replace(axis, rows=False) if len(axes) == 2 and axes[0].column else axis for axis in value.axes]
        joined = [join_axes(self, *pair) for pair in zip(axes, own, strict=False)]
        if len(own) != len(axes) or None in joined:
            declared = Value(value.node, axes, name.span).describe()
            problem = f"'{name.text}' is declared with {declared}, but '{value.span.text}' has {value.describe()}"
            raise ModelError(problem, name.span, "change the declaration, or leave it out")
        return replace(value, axes=tuple(axis for axis in joined if axis), bare=None)

    def axis_from(self, size: Expression) -> Axis:
        """The axis that a size stands for: a number, a scalar in the data, or an index column."""
        if self.is_data(size) and (value := self.fitted().evaluate(size)).axes:
            return self.resize(labelled_axis([value]))
        return self.sized_axis(size)

    def declared_axes(self, declaration: Declaration | None, indexes: Sequence[Expression]) -> Axes:
        axes = [self.axis_from(size) for size in (*indexes, *(declaration.sizes if declaration else ()))]
        if declaration and declaration.kind in ("corr_matrix", "cov_matrix", "cholesky_factor_corr"):
            axes.append(axes[-1])
        if axes:
            check_rank(len(axes), span := declaration.span if declaration else indexes[0].span)
            check_size(shape_of(axes), span)
        return tuple(axes)

    def within(self, indexes: Sequence[Expression], axes: Axes) -> ModelScope:
        """The scope for the right side of a line whose left side has these indexes."""
        index = indexes[0] if len(indexes) == 1 else None
        if isinstance(index, Name) and axes[0].column and self.outline.is_column(index.text):
            return GroupScope(self, index.text, axes[0])
        return self


def check_rank(rank: int, span: Span) -> None:
    if rank > 2:
        raise ModelError("a value may have two axes at most", span, "combine two index columns into one")


def labelled_axis(columns: Sequence[Value]) -> Axis:
    """The axis with every label that the columns have."""
    for value in columns:
        if len(value.axes) > 1:
            raise ModelError(f"'{value.span.text}' has {value.describe()}, so it cannot be an index", value.span)
    own = [value.as_column().labels() for value in columns]
    labels: list[Label] = list(dict.fromkeys(label for labels in own for label in labels))
    if len({isinstance(label, str) for label in labels}) > 1:
        labels = list(dict.fromkeys(map(str, labels)))
    if all(list(labels) == sorted(labels) for labels in own):
        labels.sort()
    if not labels:
        columns[0].check()
        hint = "an index holds whole numbers or text"
        raise ModelError(f"'{columns[0].span.text}' is used as an index, but has no labels", columns[0].span, hint)
    source = ",".join(sorted({value.span.text for value in columns}))
    first = columns[0].as_column()
    shuffled = first.text is not None and len(first.values) == len(labels) and bool(np.any(np.diff(first.values) < 0))
    return Axis(len(labels), f"[{source}]", tuple(labels), columns[0].span.text, shuffled=shuffled)


class DataScope(ModelScope):
    """The fitted data as it was given, with nothing imputed."""

    def __init__(self, outer: ModelScope, table: Table) -> None:
        super().__init__(outer.outline, outer)
        self.table = table

    def column(self, name: Name) -> Value:
        return column_value(name, self.table[name.text])

    def parameter(self, name: Name) -> Value:
        raise ModelError(f"'{name.text}' is a parameter, but only data may stand here", name.span)

    def tables(self) -> list[Table]:
        return [self.table]


class GroupScope(ModelScope):
    """The right side of `a[g] ~ ...`, where a column that is constant within each g has one value for each."""

    outer: ModelScope

    def __init__(self, outer: ModelScope, index: str, axis: Axis) -> None:
        super().__init__(outer.outline, outer)
        self.index, self.axis = index, axis

    def parameter(self, name: Name) -> Value:
        return replace(self.outer.lookup(name), bare=None)

    def define(self, definition: Definition) -> Value:
        if definition.statement.declaration or definition.indexes:
            return self.parameter(definition.name)
        return super().define(definition)

    def tables(self) -> list[Table]:
        return self.outer.tables()

    def column(self, name: Name) -> Value:
        fitted = self.tables()[-1]
        column = fitted[name.text]
        if column.values.shape != fitted[self.index].values.shape:
            return self.outer.lookup(name)
        column_value(name, column).check()
        found: dict[str, object] = {}
        for table in reversed(self.tables()):
            index = table.get(self.index, fitted[self.index])
            if name.text in table and table[name.text].values.shape in ((), index.values.shape):
                found |= self._by_label(name, index, table[name.text])
        labels = [_label_key(label) for label in self.axis.names()]
        if absent := [label for label in labels if label not in found]:
            raise ModelError(
                f"'{name.text}' is not known where '{self.index}' is '{absent[0]}'", name.span, "add it to the data"
            )
        value = column_value(name, as_column(name.text, [found[label] for label in labels]))
        return replace(value, axes=(self.axis,))

    def _by_label(self, name: Name, index: Column, column: Column) -> dict[str, object]:
        found: dict[str, object] = {}
        labels, values = (side.ravel().tolist() for side in np.broadcast_arrays(index.plain(), column.plain()))
        for label, value in dict.fromkeys(zip(labels, values, strict=True)):
            if found.setdefault(key := _label_key(label), value) != value:
                problem = f"'{name.text}' has more than one value where '{self.index}' is '{key}'"
                raise ModelError(
                    problem, name.span, f"this line may use only what is constant within each '{self.index}'"
                )
        return found


def _label_key(label: object) -> str:
    return f"{label:.17g}" if isinstance(label, int | float) else str(label)
