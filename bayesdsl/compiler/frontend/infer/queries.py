"""Expressions that are no part of the model: those on draws, and the condition of `--where`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.frontend.infer.scope import group_value
from bayesdsl.compiler.frontend.infer.typer import PLAIN, Context, Typer
from bayesdsl.compiler.ir import nodes
from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, kind_of, rewrite
from bayesdsl.compiler.ir.model import ModelIR, Site
from bayesdsl.compiler.library.schema import ColumnType
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_names, of_values
from bayesdsl.data.columns import Column
from bayesdsl.errors import Span
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Expression, Name


def typed_query(node: Expression, binder: Binder, drawn: Mapping[str, Dims], is_text: bool = False) -> Expr:
    """Types an expression of a fitted model's names and draws.

    `drawn` has the dimensions of the names whose draws are at hand. The other names are the binder's model's.
    """
    typer = _QueryTyper(binder, drawn)
    return typer.final(typer.typed(node, PLAIN) if is_text else typer.number(node, PLAIN))


class _QueryTyper(Typer):
    def __init__(self, binder: Binder, drawn: Mapping[str, Dims]) -> None:
        super().__init__()
        self.binder, self.drawn, self.fitted = binder, drawn, binder.observed.model
        self.i_is_row = binder.model.i_is_row

    def final(self, expr: Expr) -> Expr:
        return rewrite([expr], self.on_roots)[expr]

    def describe(self, expr: Expr, complete: bool = False) -> ColumnType:
        value = self.binder.observed.value(self.final(expr))
        return ColumnType((value.check() if complete else value).as_column())

    def unindexed(self, expr: Expr) -> Span | None:
        if not any(dim.kind == "labels" for dim in expr.dims):
            return None
        return next(filter(None, map(self.unindexed, expr.args)), None) if expr.args else expr.span

    def lookup(self, name: Name, context: Context) -> Expr:
        text, span = name.text, name.span
        if text in self.drawn:
            dims, site = self.drawn[text], self.fitted.sites.get(text)
            kind = site.body.kind if site and len(site.dims) == len(dims) > 2 else kind_of(len(dims))
            return nodes.Given(name=text, dims=dims, kind=kind, span=span)
        if text in self.fitted.sites:
            use = self.fitted.sites[text].use(span)
            return use if context.fitted else replace(use, dims=self.binder.dims(use.dims))
        if any(text in dim.names() for dims in self.drawn.values() for dim in dims if dim.labels or dim.keys):
            # As elements are printed: a[male].
            return nodes.Text(value=text, span=span)
        if text == "pi":
            return nodes.Number(value=math.pi, span=span)
        raise of_names.not_in_draws(name, {*self.drawn, *self.fitted.sites})

    def is_data_name(self, name: str) -> bool:
        return name not in self.drawn and (name not in self.fitted.sites or self.fitted.sites[name].use().is_data)

    def is_group_value(self, base: Expr, index: Name) -> bool:
        site = self.fitted.sites.get(index.text)
        if site is None or not site.is_column or index.text in self.drawn or not base.dims:
            return False
        if base.dims[0] not in self.binder.dims(site.dims) + site.dims or base.dims[0].owned:
            return False
        for column in map(self.fitted.sites.__getitem__, self.fitted.reach([base], "definition")):
            if column.is_column and column.dims[:1] == site.dims:
                self.binder.observed.value(group_value(column.use(base.span), site.name, None))
        return True


def value_in_table(table: Mapping[str, Column], node: Expression, is_text: bool = False) -> Value:
    """The value of an expression of the table's columns. With `is_text` it may be labels or dates."""
    sites, lengths = dict[str, Site](), dict[int, Dim]()
    for name in tree.names(node):
        if name.text == "pi" and "pi" not in table:
            continue
        if name.text not in table:
            raise of_names.not_in_table(name, table)
        column = table[name.text]
        if not column.values.size:
            raise of_values.no_rows(name.span, is_new=False)
        shape = column.values.shape
        rows = [lengths.setdefault(size, Dim(size, "rows", name.text, observed=True)) for size in shape[:1]]
        dims, has_text = (*rows, *map(Dim, shape[1:])), column.text is not None
        body = nodes.Data(name=name.text, dims=dims, kind=kind_of(len(dims)), span=name.span, is_text=has_text)
        sites.setdefault(name.text, Site(name.text, "data", body, name.span))
    binder = Binder(ModelIR(sites), table)
    return binder.value(typed_query(node, binder, {}, is_text))


def rows_where(table: Mapping[str, Column], node: Expression) -> np.ndarray:
    """Which rows of the table meet a condition."""
    value = value_in_table(table, node)
    kept = value.node.value
    if np.isnan(kept).any():
        value.check()
    if kept.ndim != 1 or not np.isin(kept, (0, 1)).all():
        raise of_values.selection_not_binary(node.span)
    if not kept.any():
        raise of_values.nothing_selected(node.span)
    return np.asarray(kept == 1)
