"""Choosing a table's rows by a condition in the model language, for `--where`."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesdsl.compiler.scope import Scope, column_value
from bayesdsl.compiler.values import Value
from bayesdsl.data.columns import Table
from bayesdsl.errors import DataError, listing, suggest
from bayesdsl.syntax.parser import parse_expression
from bayesdsl.syntax.tree import Expression, Name


class _TableScope(Scope):
    def __init__(self, table: Table) -> None:
        self.table = table

    def lookup(self, name: Name) -> Value:
        if name.text not in self.table:
            hint = suggest(name.text, self.table, f'it has {listing(self.table)}; put a label in quotes, as in "male"')
            raise DataError(f"the data has no column '{name.text}'", name.span, hint)
        return column_value(name, self.table[name.text])

    def is_data(self, expression: Expression) -> bool:
        return True


def rows_where(data: Any, condition: str) -> Any:
    """The table, or the dict's columns of that length, with only the rows that meet the condition."""
    expression = parse_expression(condition)
    value = _TableScope(Table(data)).number(expression)
    kept = value.node.value
    if np.isnan(kept).any():
        value.check()
    if kept.ndim != 1 or not np.isin(kept, (0, 1)).all():
        raise DataError(
            "the condition must be true or false in each row", expression.span, "compare a column, as in age >= 18"
        )
    if not kept.any():
        raise DataError("no row meets the condition", expression.span)
    if not isinstance(data, dict):
        return data[kept == 1]
    rows = np.flatnonzero(kept)
    return {
        name: [x[k] for k in rows] if isinstance(x, list) and len(x) == len(kept) else x for name, x in data.items()
    }
