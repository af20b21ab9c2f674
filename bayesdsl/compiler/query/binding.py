"""Binding new data. What picks from or mixes the fitted rows keeps its fitted meaning, or is refused."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from bayesdsl.compiler.ir import nodes
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.grouped import OfGroup
from bayesdsl.compiler.library.indexing import EACH_ROW
from bayesdsl.compiler.library.matrices import CHOLESKY, PRODUCT
from bayesdsl.compiler.library.operators import applies
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.binding import Binding, Handler
from bayesdsl.compiler.lower.expressions import by_group, lookups
from bayesdsl.compiler.lower.sequences import steps
from bayesdsl.compiler.lower.values import Value, column_value
from bayesdsl.compiler.lower.variables import VariableBinder
from bayesdsl.compiler.messages import of_groups
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.query.model import RewrittenModel
from bayesdsl.data.columns import Column, as_column
from bayesdsl.data.labels import match
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays
from bayesdsl.graph.node import constant


class NewDataBinder(VariableBinder):
    """Binds a model to new columns, beside the fitted ones.

    `fitted` binds the model as it was fitted, and `new` has the columns that differ.

    `advice` is for a label that the fit does not have.
    """

    is_question = True
    model: RewrittenModel
    fitted: Binder

    def __init__(self, model: RewrittenModel, fitted: Binder, new: Mapping[str, Column], advice: str | None) -> None:
        super().__init__(model, fitted.table)
        self.fitted, self.new, self.advice = fitted, new, advice

    @property
    def observed(self) -> Binder:
        return self.fitted.observed

    def dim(self, dim: Dim) -> Dim:
        return self.model.resized.get(dim, dim)

    def dims(self, dims: Dims) -> Dims:
        return self.model.current(dims)

    def has_new_rows(self, grid: Dim) -> bool:
        return self.model.sites[grid.clock.time].dims[0] in self.model.resized

    def new_column(self, name: str) -> Column | None:
        """A column as the new data has it, or a definition that is made of such columns."""
        if name in self.new or self.model.sites[name].is_column:
            return self.new.get(name)
        with contextlib.suppress(BayesError):
            if not self.new.keys().isdisjoint(self.model.reach([self.model.sites[name].body], "definition")):
                return value.as_column() if (value := self.site(name)).node.known else None
        return None

    def row_sources(self, grid: Dim) -> Sequence[Binding]:
        """New rows lie over the fitted ones."""
        columns = [self.new_column(name) is not None for name in grid.clock.names]
        if self.has_new_rows(grid):
            return [self.fitted, self] if all(columns) else [self.fitted]
        return [self.fitted, self] if any(columns) else [self]

    def inputs(self, expr: Expr) -> Sequence[Expr]:
        if self._keeps_fitted_meaning(expr):
            return ()
        return expr.args[1:] if self._takes_fitted_rows(expr) else super().inputs(expr)

    def bind(self, expr: Expr, args: Sequence[Value]) -> Value:
        if self._keeps_fitted_meaning(expr):
            return self.fitted.value(expr)
        if not self.model.resized:
            return super().bind(expr, args)
        self._refuse_fitted_only(expr)
        return super().bind(expr, [self.fitted.value(expr.args[0]), *args] if self._takes_fitted_rows(expr) else args)

    def _is_changed(self, dim: Dim) -> bool:
        return dim in self.model.resized or dim in self.model.altered

    def _mixed(self, expr: Expr) -> list[Dim]:
        """The changed dimensions that it mixes. A table of data alone may be given anew, but for its summaries."""
        if not expr.mixes or isinstance(expr, nodes.Positions | nodes.Step):
            return []
        is_summary = not expr.dims and not isinstance(expr, nodes.Gather)
        return [x for x in expr.mixes if self._is_changed(x) and (x.observed or not x.follows_data or is_summary)]

    def _keeps_fitted_meaning(self, expr: Expr) -> bool:
        if isinstance(expr, nodes.Apply) and expr.operator.stays_fitted:
            return True
        return bool(self._mixed(expr)) and not any(map(self._is_changed, expr.dims))

    def _names_fitted_rows(self, searched: Dim, expr: Expr) -> bool:
        """Whether each new row names one of the fitted rows, as in x_true[id]."""
        return searched.observed and searched in self.model.resized and searched in expr.dims[:1]

    def _takes_fitted_rows(self, expr: Expr) -> bool:
        is_lookup = isinstance(expr, nodes.Gather) and expr.axes[0] == 0 and not applies(expr.args[1], EACH_ROW)
        return is_lookup and self._names_fitted_rows(expr.args[0].dims[0], expr)

    def _refuse_fitted_only(self, expr: Expr) -> None:
        resized, is_product = self.model.resized, applies(expr, PRODUCT)
        for dim in (dim for dim in self._mixed(expr) if dim in resized):
            # With a triangular factor, the fitted sites of a process do not depend on those that come after them.
            if is_product and not dim.follows_data and applies(self.model.behind(expr.args[0]), CHOLESKY):
                continue
            # A new square matrix says how the new rows mix.
            if not (is_product and dim.observed and any(arg.dims == (dim, dim) for arg in expr.args)):
                raise say.mixes_fitted(expr.span, dim)
        for dim in expr.dims if isinstance(expr, nodes.Apply) and not expr.operator.repeats else ():
            if dim in resized and not any(dim in arg.dims for arg in expr.args):
                raise say.written_for_fitted(expr.span, dim)
        # Joining, repeating or flattening a table makes an axis whose length was worked out from the fitted one.
        if isinstance(expr, nodes.Apply) and not set(expr.dims) <= {dim for arg in expr.args for dim in arg.dims}:
            for dim in (dim for dim in expr.mixes if self.dim(dim).size != dim.size):
                raise say.sized_by_fitted(expr.span, dim, self.dim(dim).size)

    def _data(self, expr: nodes.Data, _: Sequence[Value], axes: Dims) -> Value:
        is_new = expr.name in self.new
        column = self.new[expr.name] if is_new else self.table[expr.name]
        if column.values.shape != shape_of(axes):
            raise say.wrong_shape(expr.span, column.values.shape, axes, is_new)
        return column_value(expr.name, column, axes, expr.span, is_new)

    def _positions(self, expr: nodes.Positions, args: Sequence[Value], _: Dims) -> Value:
        dim = expr.searched if self._names_fitted_rows(expr.searched, expr) else self.dim(expr.searched)
        return lookups.positions_on(self, expr, args[0], dim, self.advice if dim.owned or dim.column else None)

    def _on_cells(self, expr: nodes.OnCells, _: Sequence[Value], axes: Dims) -> Value:
        grid = expr.dims[0]
        if not self.has_new_rows(grid):
            return steps.on_cells(self, expr, [self], axes)
        made_of = [x for x in self.model.reach(expr.args, "definition") if self.model.sites[x].is_column]
        is_given = expr.name in self.new or (bool(made_of) and all(x in self.new for x in made_of))
        return steps.on_cells(self, expr, self.row_sources(grid) if is_given else [self.fitted], axes)

    def _of_group(self, expr: OfGroup, args: Sequence[Value], axes: Dims) -> Value:
        """A summary of data cannot be taken of simulated values, which may well depend on it."""
        model, source = self.model, expr.args[0]
        for name in model.reach(source.args, "definition") if source.is_frozen else ():
            is_simulated = name in model.simulated and model.sites[name].body is model.simulated[name].value
            if is_simulated and (group := by_group.first_new_group(self, expr)):
                raise of_groups.new_group_of_simulated(expr.span, group, name)
        return by_group.bind_of_group(self, expr, args, axes)

    def _group_value(self, expr: nodes.GroupValue, args: Sequence[Value], axes: Dims) -> Value:
        if expr.name == expr.index:
            return lookups.bind_group_value(self, expr, args, axes)
        fitted_index, index = self.observed.site(expr.index).as_column(), self.new_column(expr.index)
        if expr.is_by_label:
            return self._by_label(expr, fitted_index, index, axes)
        column, body = expr.args[0], self.model.sites[expr.name].body
        if expr.name in self.new or not isinstance(body, nodes.Refused | nodes.Data | nodes.Filled):
            return self.value(column)
        if index is None:
            return self.value(column) if isinstance(body, nodes.Refused) else self.fitted.value(column)
        self.site(expr.index).check()
        (wanted, inverse), fitted = index.distinct, self.fitted.value(column)
        rows = lookups.require_rows(
            lookups.first_rows(fitted, fitted_index, expr.index, wanted), wanted, expr.span, expr.index
        )
        if not fitted.node.known:
            return Value(arrays.take(fitted.node, rows[inverse]), axes, expr.span, text=fitted.text)
        return column_value(expr.name, fitted.as_column().rows(rows[inverse]), axes, expr.span, False)

    def _by_label(self, expr: nodes.GroupValue, fitted_index: Column, index: Column | None, axes: Dims) -> Value:
        """An intervention changes a fitted group's value. New rows give only those of new groups."""
        column, labels, count = expr.args[0], list(axes[0].names()), expr.dims[0].size
        if expr.name in self.model.intervened and column.dims[0] in self.model.resized:
            value, rows = self.value(column).check(), np.zeros(len(labels), int)
            # Unless all rows have one value, they must say which group each is in.
            if index or not value.node.known or np.ptp(value.node.value, axis=0).any():
                index = index or self.site(expr.index).as_column()
                # A group that has no new rows is not needed, so any value will do for it.
                rows = np.maximum(lookups.first_rows(value, index, expr.index, labels), 0)
            return Value(arrays.take(value.node, rows), axes, expr.span, text=value.text)
        body = self.model.sites[expr.name].body
        is_set = column.dims[0] in self.model.altered and not isinstance(body, nodes.Refused)
        value = (self if is_set else self.fitted).value(column).check()
        is_simulated = expr.name in self.model.simulated and not isinstance(body, nodes.Refused | nodes.Filled)
        if len(labels) > count and index and is_simulated and expr.name not in self.new:
            drawn, earlier = self.value(column), lookups.by_label(expr, value, fitted_index, expr.dims)
            own_rows = arrays.take(drawn.node, lookups.first_rows(drawn, index, expr.index, labels[count:]))
            return replace(earlier, node=arrays.concat([earlier.node, own_rows], 0), axes=axes, column=None)
        if len(labels) == count or index is None or expr.name not in self.new:
            return lookups.by_label(expr, value, fitted_index, axes)
        unseen, added = _rows_with(index, labels[count:]), self.value(column).check()
        fresh = added.as_column().rows(unseen)
        new_groups = replace(axes[0], size=len(labels) - count, labels=tuple(labels[count:]))
        later = lookups.by_label(
            expr, replace(added, node=constant(fresh.values), column=fresh), index.rows(unseen), (new_groups, *axes[1:])
        )
        earlier = lookups.by_label(expr, value, fitted_index, expr.dims)
        if not earlier.node.known:
            return Value(arrays.concat([earlier.node, later.node], 0), axes, expr.span)
        joined = as_column(expr.name, np.concatenate([earlier.as_column().plain(), later.as_column().plain()]))
        return column_value(expr.name, joined, axes, expr.span, False)

    handlers: ClassVar[Mapping[type[Expr], Handler]] = {
        **VariableBinder.handlers,
        nodes.Data: _data,
        nodes.Positions: _positions,
        nodes.OnCells: _on_cells,
        nodes.GroupValue: _group_value,
        OfGroup: _of_group,
    }


def _rows_with(index: Column, labels: Collection[object]) -> np.ndarray:
    return np.flatnonzero((match(index.distinct[0], labels) >= 0)[index.distinct[1]])
