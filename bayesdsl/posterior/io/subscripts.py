"""Subscripts that picked a row by its position in versions 1 and 2, and now go by a time or a group, or the reverse."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayesdsl.posterior.io.contents import ChangedMeaning, SavedModel
from bayesdsl.posterior.io.older_outputs import subjects
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Operation

_SUMMARIES = ("mean", "sd", "var", "min", "max", "median", "length")


def require_same_subscripts(saved: SavedModel, all_by_position: bool) -> None:
    """Raises ChangedMeaning if a subscript may now pick other rows.

    The two readings agree if the column in the subscript runs 1, 2, 3 and so on down the rows.
    """
    subscripts = _Subscripts(saved)
    for node in subscripts.lookups:
        for name in subscripts.columns_in(node.indexes[0]) if all_by_position else subscripts.changed_in(node):
            if subscripts.is_of_rows(node.base, name) and not subscripts.numbers_the_rows(name):
                raise ChangedMeaning(
                    f"'{node.span.text}' may now pick other rows, since '{name}' does not number the rows from 1"
                )


class _Subscripts:
    def __init__(self, saved: SavedModel) -> None:
        statements, self.program = saved.statements, saved.program
        self.columns = {name: column for name, column in saved.columns.items() if column.values.ndim}
        # A definition with an index on its left has labels of its own, and never went by the rows.
        self.definitions = {
            name: x
            for x in statements
            for name in subjects(x)[:1]
            if name in self.program.definitions
            and name not in saved.columns
            and (x.operator == "<-" or not any(name in subjects(other) for other in statements if other is not x))
            and not any(isinstance(node, Index) for node in tree.walk(x.left))
        }
        parts = [part for x in statements for part in x.parts() if part is not x.left]
        self.lookups = [node for node in tree.walk(*parts) if isinstance(node, Index)]
        lags = [(node, time) for node in self.lookups if (time := self._lagged(node.indexes[-1]))]
        self.times = {time for _, time in lags}
        self.times_of_groups = {time for node, time in lags if len(node.indexes) > 1}
        self.former_times = self._with_single_priors([x.left for x in statements]) - self.times

    def _with_single_priors(self, lefts: list[Expression]) -> set[str]:
        """A line for `d[0]` beside one for `d[dose]` was enough to make `dose` a time."""
        lasts = [(x.base, x.indexes[-1]) for x in lefts if isinstance(x, Index)]
        single = [base for base, last in lasts if last and not self.columns_in(last)]
        return {x.text for base, x in lasts if isinstance(x, Name) and x.text in self.columns and base in single}

    def _nodes_under(self, root: Expression | None, rows: int | None = None) -> Iterator[Expression]:
        """Through definitions, or only those with so many `rows`; and not into summaries, which are single numbers."""
        pending, seen = [root] if root else [], set()
        for node in pending:
            yield node
            if isinstance(node, Name) and node.text in self.definitions and node.text not in seen:
                seen.add(node.text)
                axes = self.program.definitions[node.text].axes
                if rows is None or (axes and axes[0].size == rows):
                    pending.append(self.definitions[node.text].right)
            elif not (isinstance(node, Call) and node.function.text in _SUMMARIES and len(node.arguments) == 1):
                pending += tree.children(node)

    def columns_in(self, root: Expression | None, rows: int | None = None) -> list[str]:
        names = (node.text for node in self._nodes_under(root, rows) if isinstance(node, Name))
        return [name for name in dict.fromkeys(names) if name in self.columns]

    def is_of_rows(self, base: Expression, index: str) -> bool:
        """Whether the base is made from a column of the same rows as the index. A square matrix never is."""
        own = self.columns[index]
        rows = len(own.values)
        shapes = [self.columns[name].values.shape for name in self.columns_in(base, rows)]
        return any(shape[0] == rows and shape[1:] != (rows,) for shape in shapes)

    def numbers_the_rows(self, name: str) -> bool:
        column = self.columns[name]
        steps = column.values + bool(column.text)
        return name not in self.times_of_groups and np.array_equal(steps, np.arange(1, len(steps) + 1))

    def _lagged(self, index: Expression | None) -> str | None:
        """The time in `t - 1`, or in a window such as `(t - 3):t`."""
        match index:
            case Operation(("-",), (Name(time), back)) if time in self.columns and not self.columns_in(back):
                return time
            case Operation((":",), (far, near)):
                times = {self._lagged(end) or (end.text if isinstance(end, Name) else None) for end in (far, near)}
                return times.pop() if len(times) == 1 and times <= self.columns.keys() else None
        return None

    def changed_in(self, node: Index) -> list[str]:
        """The columns that version 2 may have read otherwise in this subscript."""
        index, names = node.indexes[0], self.columns_in(node.indexes[0])
        if index and not names:
            # A number was a step of the time, and is now a row.
            return sorted(self.former_times)
        if isinstance(index, Name) and index.text in self.columns:
            return []
        line = self.definitions.get(node.base.text) if isinstance(node.base, Name) else None
        is_plain = isinstance(node.base, Name) and len(node.indexes) == 1 and not (line and line.declaration)
        if is_plain and self._lagged(index):
            return []
        signs = {sign for x in self._nodes_under(index) if isinstance(x, Operation) for sign in x.operators}
        # A product, or a sum of columns, works out a row's number, as (g - 1)*n + k does.
        is_shifted = len(names) == 1 and "*" not in signs and bool(signs & {"+", "-"})
        times = {*self.times, *(grid.clock.time for grid in self.program.ir.time_grids)}
        return [name for name in names if is_shifted or name in times]
