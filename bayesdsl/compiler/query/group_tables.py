"""New values for a table by group. They may cover only some groups, or come as a column of the new rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.model import ModelIR, Site
from bayesdsl.compiler.ir.nodes import Positions, Ref
from bayesdsl.compiler.lower.expressions.lookups import first_rows
from bayesdsl.compiler.lower.values import column_value
from bayesdsl.compiler.messages import of_new_data
from bayesdsl.data.columns import Column, as_column
from bayesdsl.data.labels import match


def _indexes(model: ModelIR) -> dict[Dim, list[str]]:
    """The columns that name the elements of each dimension."""
    indexes: dict[Dim, list[str]] = {}
    for x in model.find(Positions):
        if isinstance(index := x.args[0], Ref) and index.dims and not x.searched.observed:
            indexes.setdefault(x.searched, []).append(index.name)
    return indexes


def _is_by_row(column: Column, index: Column, dim: Dim) -> bool:
    if index.values.ndim != 1 or column.values.shape[:1] != index.values.shape:
        return False
    same_table = column.table is not None and column.table == index.table
    # Otherwise it is taken so only if it is too short to be the table.
    return same_table or (column.index is None and len(index.values) < dim.size)


def _by_label(site: Site, column: Column, index: Column, name: str) -> Column:
    labels = index.labels()
    rows = first_rows(column_value(site.name, column, site.dims, site.span, True), index, name, labels)
    return replace(column.rows(rows[rows >= 0]), index=np.array(labels, object)[rows >= 0], counted=False, table=None)


def _completed(name: str, column: Column, fitted: Column, dim: Dim) -> Column:
    """With the fitted groups that it leaves out."""
    labels = np.array(dim.keys or dim.names(), object)
    if column.index is None or column.values.ndim > 1 or not (kept := match(labels, column.index) < 0).any():
        return column
    joined = as_column(name, np.concatenate([fitted.plain()[kept], column.plain()]))
    return replace(joined, index=np.concatenate([labels[kept], np.asarray(column.index, object)]))


def with_group_tables(model: ModelIR, fitted: Mapping[str, Column], new: Mapping[str, Column]) -> dict[str, Column]:
    columns, indexes = dict(new), _indexes(model)
    for name in (name for name in new if name in fitted and model.sites[name].role == "data"):
        site, column = model.sites[name], new[name]
        if not site.dims or site.dims[0] not in indexes or site.dims[1:] == site.dims[:1] or not column.values.ndim:
            continue
        dim = site.dims[0]
        by_row = [x for x in dict.fromkeys(indexes[dim]) if x in new and _is_by_row(column, new[x], dim)]
        if len(by_row) > 1:
            raise of_new_data.table_among_rows(site.span, by_row)
        column = _by_label(site, column, new[by_row[0]], by_row[0]) if by_row else column
        columns[name] = _completed(name, column, fitted[name], dim)
    return columns
