"""Columns that are constant within a group: telling them from tables that are looked up, and using them as such."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import OF_GROUP, PER_LABEL, Expr
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import is_reordering, match, same_labels
from bayesdsl.syntax.tree import Name


def may_be_of_rows(column: Column, index: Column) -> bool:
    """Whether the data allows it to be a column of the same rows as the index. A square matrix is never taken so."""
    shape = column.values.shape
    if index.values.ndim != 1 or shape[:1] != index.values.shape or shape[1:] == shape[:1]:
        return False
    if column.index is None or (column.table is not None and column.table == index.table):
        return True
    rows = np.arange(shape[0]) if index.counted else index.index
    if rows is not None and (same_labels(rows, column.index) or is_reordering(rows, column.index)):
        return True
    return bool((match(index.labels(), column.index) < 0).any())


def in_group(b: Builder, use: Expr, index: Expr, table: Mapping[str, Column], labels: Dim | None) -> Expr:
    """A column, where only what is constant within each label of the index may stand."""
    if not may_be_of_rows(table[use.attr], table[index.attr]) or not b.unify(use.dims[0], index.dims[0]):
        # A plain array by group goes by position, where the groups have an order that the user can know.
        has_order = table[index.attr].text is None or table[index.attr].ranked
        if labels and has_order and len(use.dims) == 1 and not b.is_per_row(use.dims[0]):
            b.unify(labels, use.dims[0], by_position=True)
        return use
    facts: dict[str, Any] = {"attr": (use.attr, index.attr), "is_data": True, "is_text": use.is_text}
    if labels is None:
        return use if use.attr == index.attr else Expr(OF_GROUP, (use, index), use.dims, use.span, **facts)
    return Expr(PER_LABEL, () if use.attr == index.attr else (use,), (labels, *use.dims[1:]), use.span, **facts)


def is_of_rows(
    b: Builder, model: ModelIR, table: Mapping[str, Column], base: Expr, index: Name, per_row: Collection[str]
) -> bool:
    """Whether base[index] is the group's value. If not, the base is a table, whose elements the index names."""
    along = [model.sites[name] for name in model.reach([base], "definition")]
    along = [site for site in along if site.dims and b.same(site.dims[0], base.dims[0])]
    names, labels = [site.name for site in along if site.is_column], table[index.text]
    if not names or any(site.role == "parameter" for site in along):
        return False
    if not all(may_be_of_rows(table[name], labels) for name in names):
        return False
    column = table[names[0]]
    if any(table[name].table is not None and table[name].table == labels.table for name in names):
        return True
    if any(name in per_row and model.sites[name].role == "data" for name in names) or names[0] == index.text:
        return True
    # Only their lengths agree, so what the index names must tell. A table is used to its end.
    count, (distinct, inverse) = len(column.values), labels.distinct
    places = match(distinct, range(1, count + 1) if column.index is None else column.index)[inverse]
    if (places[~labels.missing] < 0).any() or (
        places.max() < count - 1 if column.index is None else len(distinct) < count
    ):
        return True
    if len(distinct) < count:
        first = np.unique(inverse, return_index=True)[1]
        return bool(np.array_equal(column.values, column.values[first[inverse]]))
    if np.array_equal(places, np.arange(count)):
        return False
    raise say.table_or_column(base.span, index.span)
