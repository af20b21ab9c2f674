"""The right side of z[g, h], where what belongs to a `g` fills a row of the matrix, and to an `h` a column."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.frontend import grouping
from bayesdsl.compiler.frontend.expressions import PLAIN, Context, Typer
from bayesdsl.compiler.frontend.outline import Definition, Outline
from bayesdsl.compiler.ir.expr import Expr, Operator
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.data.columns import Column
from bayesdsl.graph import arrays
from bayesdsl.syntax.tree import Call, Expression, Index, Name

_SPREAD = (
    Operator("repeat", lambda shape, x: arrays.broadcast(arrays.add_axis(x), shape), shaped=True),
    Operator("repeat", lambda shape, x: arrays.broadcast(arrays.add_axis(x, 0), shape), shaped=True),
)


class Crossed:
    def __init__(
        self,
        outline: Outline,
        table: Mapping[str, Column],
        typer: Typer,
        right_side: Callable[[Definition, Context], Expr],
    ) -> None:
        self.outline, self.table, self.typer, self.right_side = outline, table, typer, right_side
        self._defined: dict[tuple[str, Context], Expr] = {}

    def read(self, node: Expression, context: Context) -> Expr | None:
        """None if the expression has its ordinary meaning."""
        if not context.crossed:
            return None
        b, dims = self.typer.builder, tuple(side.labels for side in context.crossed if side.labels)
        if isinstance(node, Call):
            function = FUNCTIONS.get(node.function.text)
            is_summary = function and function.summarises and self.typer.is_data(node)
            return found if is_summary and not (found := self.typer.typed(node, PLAIN)).dims else None
        if not isinstance(node, Name | Index):
            return None
        plain = self.typer.typed(node, PLAIN)
        if len(plain.dims) != 1 or b.find(plain.dims[0]).kind != "rows":
            return plain
        if isinstance(node, Name) and (definition := self.outline.definitions.get(node.text)):
            if (node.text, context) not in self._defined:
                self._defined[node.text, context] = self.right_side(definition, context)
            return self._defined[node.text, context]
        indexes = [x for x in node.indexes if x] if isinstance(node, Index) else [node]
        if [x.text if isinstance(x, Name) else None for x in indexes] == [side.group for side in context.crossed]:
            assert isinstance(node, Index)
            whole = self.typer.typed(node.base, PLAIN)
            return replace(whole, looped=False) if all(map(b.same, whole.dims, dims)) else plain
        columns = [name for name in self.outline.reach(*indexes) if self.outline.is_column(name)]
        for side, spread, dim in zip(context.crossed, _SPREAD, dims, strict=True):
            if all(self._is_constant(name, side.group or "") for name in columns):
                value = self.typer.typed(node, side)
                if len(value.dims) == 1 and b.same(value.dims[0], dim):
                    return b.make(spread, [value], dims, node.span, is_text=value.is_text)
        return plain

    def _is_constant(self, name: str, group: str) -> bool:
        """Whether the column is the same throughout each group."""
        column, index = self.table[name], self.table[group]
        if not grouping.may_be_of_rows(column, index):
            return not column.values.ndim
        _, first, inverse = np.unique(index.values, return_index=True, return_inverse=True)
        return bool(np.array_equal(column.values, column.values[first[inverse]]))
