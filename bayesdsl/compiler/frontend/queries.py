"""Expressions that are no part of the model: those on draws, and the condition of `--where`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.frontend import grouping
from bayesdsl.compiler.frontend.expressions import PLAIN, Context, Typer
from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.settings import EDITION
from bayesdsl.compiler.ir.sites import ModelIR, Site
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.messages import of_names, of_values
from bayesdsl.data.columns import Column
from bayesdsl.graph.node import ordered
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Expression, Name, Text


def typed_query(node: Expression, binder: Binder, drawn: Mapping[str, Dims]) -> Expr:
    """`drawn` has the dimensions of the names whose draws are at hand. The other names are the binder's model's."""
    names = _QueryNames(binder, drawn)
    root, done = names.typer.number(node, PLAIN), dict[Expr, Expr]()
    for x in ordered([root], lambda expr: expr.args):
        dims, mixes = (tuple(map(names.builder.refreshed, own)) for own in (x.dims, x.mixes))
        done[x] = replace(x, args=tuple(done[arg] for arg in x.args), dims=dims, mixes=mixes)
    return done[root]


class _QueryNames:
    def __init__(self, binder: Binder, drawn: Mapping[str, Dims]) -> None:
        self.binder, self.model, self.drawn, self.i_is_row = binder, binder.model, drawn, binder.model.i_is_row
        self.fitted = binder.observed.model
        self.builder = Builder(self._evaluate, EDITION)
        self.typer = Typer(self.builder, self)

    def _evaluate(self, expr: Expr, check: bool) -> Column:
        value = self.binder.observed.value(expr)
        return (value.check() if check else value).as_column()

    def lookup(self, name: Name, context: Context) -> Expr:
        text, span = name.text, name.span
        if text in self.drawn:
            labelled = any(dim.kind == "labels" for dim in self.drawn[text])
            return Expr(ops.GIVEN, (), self.drawn[text], span, (text, False), bare=span if labelled else None)
        if text in self.model.sites:
            use = self.fitted.sites[text].use(span)
            return use if context.fitted else replace(use, dims=self.model.current(use.dims))
        if any(text in (dim.labels or ()) for dims in self.drawn.values() for dim in dims):
            # As elements are printed: a[male].
            return self.typer.typed(Text(text, span), context)
        if text == "pi":
            return Expr(ops.NUMBER, (), (), span, math.pi, is_data=True)
        raise of_names.not_in_draws(name, {*self.drawn, *self.model.sites})

    def is_data(self, expression: Expression) -> bool:
        names, sites = {name.text for name in tree.names(expression)} - self.drawn.keys(), self.fitted.sites
        return len(names) == len({x.text for x in tree.names(expression)}) and all(
            x not in sites or sites[x].use().is_data for x in names
        )

    def is_of_rows(self, base: Expr, index: Name, context: Context) -> bool:
        site = self.fitted.sites.get(index.text)
        if site is None or not site.is_column or index.text in self.drawn or not base.dims:
            return False
        rows = self.model.current(site.dims) + site.dims
        if base.dims[0] not in rows or base.dims[0].owned:
            return False
        for name in self.fitted.reach([base], "definition"):
            if self.fitted.sites[name].is_column and self.fitted.sites[name].dims[:1] == site.dims:
                use = self.fitted.sites[name].use(base.span)
                check = grouping.in_group(self.builder, use, site.use(), self.binder.table, None)
                self.binder.observed.value(check)
        return True


def rows_where(table: Mapping[str, Column], node: Expression) -> np.ndarray:
    """Which rows of the table meet a condition."""
    sites, lengths = dict[str, Site](), dict[int, Dim]()
    for name in tree.names(node):
        if name.text not in table:
            raise of_names.not_in_table(name, table)
        column = table[name.text]
        if not column.values.size:
            raise of_values.no_rows(name.span, is_new=False)
        rows = [
            lengths.setdefault(size, Dim(size, "rows", name.text, observed=True)) for size in column.values.shape[:1]
        ]
        dims = (*rows, *map(Dim, column.values.shape[1:]))
        body = Expr(ops.COLUMN, (), dims, name.span, name.text, is_data=True, is_text=column.text is not None)
        sites.setdefault(name.text, Site(name.text, "data", body, name.span))
    binder = Binder(ModelIR(sites, ()), table)
    value = binder.value(typed_query(node, binder, {}))
    kept = value.node.value
    if np.isnan(kept).any():
        value.check()
    if kept.ndim != 1 or not np.isin(kept, (0, 1)).all():
        raise of_values.selection_not_binary(node.span)
    if not kept.any():
        raise of_values.nothing_selected(node.span)
    return np.asarray(kept == 1)
