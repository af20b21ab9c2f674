"""What names mean while an expression is compiled. Fitting, prediction and `Draws.eval` each have their own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.values import Axes, Axis, Fault, Value, by_row, check_size, not_finite
from bayesdsl.data.columns import Column, Label
from bayesdsl.errors import BayesError, DataError, ModelError, Span, counted
from bayesdsl.graph.node import Node, constant
from bayesdsl.syntax.tree import Expression, Index, Name


class Scope(ABC):
    # The scope that this one builds on, and asks whatever it does not answer itself.
    outer: Scope | None = None
    # What !Y stands for, inside custom( ).
    outcome: Value | None = None

    @abstractmethod
    def lookup(self, name: Name) -> Value: ...

    @abstractmethod
    def is_data(self, expression: Expression) -> bool:
        """Whether the expression depends on no parameter."""

    def evaluate(self, expression: Expression) -> Value:
        from bayesdsl.compiler.expressions import evaluate

        return evaluate(self, expression)

    def number(self, expression: Expression) -> Value:
        """The value of an expression that must not be text."""
        value = self.evaluate(expression)
        if value.column is None or value.column.text is None:
            return value
        from bayesdsl.data.files import explain_text

        name, labels = value.span.text, value.column.text
        hint = (
            explain_text(np.ravel(value.column.plain()).tolist())
            or f"to give each label its own value, use it as an index, as in a[{name}]"
        )
        example = f", such as '{labels[0]}'," if value.axes and labels else ""
        raise ModelError(f"'{name}' is text{example} but is used as a number", value.span, hint)

    def is_row_index(self, expression: Expression | None) -> bool:
        """Whether an index is the `i` of x[i]."""
        return self.outer is not None and self.outer.is_row_index(expression)

    def is_row_like(self, axis: Axis) -> bool:
        """Whether the axis runs over the rows of an outcome."""
        return self.outer.is_row_like(axis) if self.outer else axis.rows

    def tie(self, first: Axis, second: Axis) -> None:
        """Notes that two axes were lined up."""
        if self.outer:
            self.outer.tie(first, second)

    def note_indexed(self, axis: Axis) -> None:
        """Notes that the axis is picked from or summed over, so that it does not follow the rows of new data."""
        if self.outer:
            self.outer.note_indexed(axis)

    def suggest_axes(self, expression: Expression, axes: Axes, firm: bool = True) -> None:
        """Offers a size to a parameter that has none of its own."""
        if self.outer:
            self.outer.suggest_axes(expression, axes, firm)

    def is_unsized(self, expression: Expression) -> bool:
        """Whether the expression is a parameter that would accept a size."""
        return self.outer is not None and self.outer.is_unsized(expression)

    def is_countable(self, node: Node) -> bool:
        """Whether an unknown value is made only of discrete draws, and so may serve as an index."""
        return self.outer is not None and self.outer.is_countable(node)

    def varies_smoothly(self, node: Node) -> bool:
        """Whether a value moves with a continuous parameter that is being fitted."""
        return self.outer is not None and self.outer.varies_smoothly(node)

    def element(self, node: Index) -> Value | None:
        """An element with a prior of its own, which the priors of later elements may use."""
        return self.outer.element(node) if self.outer else None

    def resize(self, axis: Axis) -> Axis:
        """The axis as it is for the data at hand, given how it was in fitting."""
        return self.outer.resize(axis) if self.outer else axis

    def fitted(self) -> Scope:
        """The scope of the fitted data as it was given, in which summaries are computed."""
        return self.outer.fitted() if self.outer else self

    def summaries(self) -> dict[str, np.ndarray]:
        """The frozen summaries, by their text."""
        return self.outer.summaries() if self.outer else {}

    def may_be_missing(self, column: str) -> bool:
        return self.outer is not None and self.outer.may_be_missing(column)

    def has_fitted_rows(self) -> bool:
        return self.outer is None or self.outer.has_fitted_rows()

    def over_fitted_rows(self, expression: Expression) -> Value | None:
        """In prediction, the expression on the fitted rows: mean(b*x) must not move with the new ones."""
        return None

    def unseen(self, axis: Axis, labels: list[Label]) -> str | None:
        """Notes labels that the axis lacks, and returns advice for the error."""
        return self.outer.unseen(axis, labels) if self.outer else None

    def whole_number(self, expression: Expression, what: str, least: int = 1) -> int:
        value = self.fitted().number(expression).check() if self.is_data(expression) else None
        number = float(value.node.value) if value and not value.axes else np.nan
        if not (number >= least and number.is_integer()):
            hint = f"it must be a single whole number, {least} or more, and no parameter may enter it"
            raise ModelError(f"'{expression.span.text}' cannot be {what}", expression.span, hint)
        return int(number)

    def sized_axis(self, expression: Expression) -> Axis:
        """An axis whose length is a number or a scalar in the data."""
        size = self.whole_number(expression, "a size")
        check_size((size,), expression.span)
        return self.resize(Axis(size, f"@{expression.span.start}"))


def column_value(name: Name, column: Column, what: str = "the data") -> Value:
    values = column.values
    if not values.size:
        raise DataError(f"'{name.text}' has no rows in {what}", name.span, "did a filter remove them all?")
    axes = (Axis(len(values), name.text, rows=True), *map(Axis, values.shape[1:])) if values.ndim else ()
    if values.ndim == 2 and values.shape[0] == values.shape[1]:
        axes = tuple(replace(axis, row_names=column.names or ()) for axis in axes)
    faults: list[Fault] = []
    if not np.isfinite(values).all():
        missing = Fault(by_row(column.missing), lambda rows: _missing(name, rows, what), missing_from=name.text)
        faults = [missing, not_finite(values, by_row(np.isinf(values)), name.span)]
    return Value(constant(values), axes, name.span, column=column, faults=tuple(f for f in faults if f.bad.any()))


def _missing(name: Name, rows: np.ndarray, what: str) -> BayesError:
    hint = f"drop those rows with data.dropna(subset=['{name.text}'])"
    if what == "the data":
        hint += ", or use fit or ulam, which impute a continuous column that has a ~ line of its own"
    problem = f"'{name.text}' has {counted(len(rows), 'missing value')} in {what}, the first in row {rows[0] + 1:,}"
    return DataError(problem, name.span, hint)


def at(value: Value, span: Span) -> Value:
    """The value as it is used at another place in the text."""
    return replace(value, span=span)
