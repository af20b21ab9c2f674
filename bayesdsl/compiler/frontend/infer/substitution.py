"""The end of unification: dimensions that were merged become one, and the data is put in its order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, rewrite
from bayesdsl.compiler.ir.model import ModelIR, Site
from bayesdsl.compiler.ir.nodes import GroupValue, HasPast, Ref, Scan
from bayesdsl.compiler.library.builder import Builder
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.data.alignment import Side, line_up
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import Label, as_label, is_reordering
from bayesdsl.graph.node import ordered


class DimSubstitution:
    """Gives the final form of each dimension, and puts its columns in order when it is first asked for."""

    def __init__(self, builder: Builder, sites: Mapping[str, Site], table: Mapping[str, Column]) -> None:
        self._builder, self._sites = builder, sites
        self.columns = {name: table[name] for name, site in sites.items() if site.is_column}
        self._final: dict[Dim, Dim] = {}

    def dim(self, dim: Dim) -> Dim:
        root = self._builder.find(dim)
        if root not in self._final:
            self._final[root] = replace(root, factors=self.dims(root.factors)) if root.factors else self._made(root)
        return self._final[root]

    def dims(self, dims: Dims) -> Dims:
        return tuple([self.dim(dim) for dim in dims])

    def expr(self, expr: Expr, args: tuple[Expr, ...]) -> Expr:
        if not expr.dims and not expr.mixes and args == expr.args:
            return expr
        expr = replace(expr, grid=self.dim(expr.grid)) if isinstance(expr, Scan | HasPast) else expr
        return replace(expr, args=args, dims=self.dims(expr.dims), mixes=self.dims(expr.mixes))

    def _made(self, root: Dim) -> Dim:
        """Labels that nothing looks up are let go: they may name people."""
        traits = self._builder.traits(root)
        sides = self._sides(root) if "keyed" in traits else []
        labels = self._line_up(root, sides) if sides else None
        observed, owned = "observed" in traits and root.kind == "rows", "owned" in traits
        kind = "fixed" if root.kind == "rows" and "pinned" in traits and not observed else root.kind
        needed = "looked up" in traits if observed else kind != "rows" or owned or "searched" in traits
        keys = tuple(map(as_label, labels)) if labels is not None and needed and not root.labels else None
        has_header = any(axis and self.columns[name].header is not None for name, axis in sides)
        is_named = owned and has_header and not observed and all(isinstance(key, str) for key in keys or [0])
        is_named = is_named and len(set(keys or ())) == root.size
        return Dim(root.size, kind, root.source, root.labels, keys, observed, owned, is_named, root.time)

    def _sides(self, root: Dim) -> list[Side]:
        """Outcomes come first and then matrices, since the first with labels sets the order."""
        sites = sorted(map(self._sites.__getitem__, self.columns), key=lambda x: (x.role != "observed", -len(x.dims)))
        return [(x.name, axis) for x in sites for axis, dim in enumerate(x.dims) if self._builder.find(dim) is root]

    def _line_up(self, root: Dim, sides: Sequence[Side]) -> np.ndarray | None:
        order: Sequence[Label] | None = root.labels
        wanted: list[Sequence[Label]] = [x for dim, x in self._builder.orders if self._builder.find(dim) is root]
        if "owned" in self._builder.traits(root) and "observed" not in self._builder.traits(root):
            # The elements of a parameter are named 1 to n, so data with those labels follows them.
            wanted.append(root.names())
        given = [(self.columns[name].index, self.columns[name].header)[axis] for name, axis in sides]
        if order is None:
            order = next((own for own in wanted for x in given if x is not None and is_reordering(x, own)), None)
        owner = f"the labels of '{root.column}'" if root.column else "the elements that it meets"
        labels: np.ndarray | None = line_up(self.columns, sides, order, owner)
        return labels


def evaluate(builder: Builder, model: ModelIR, table: Mapping[str, Column], expr: Expr) -> Value:
    """An expression of the fitted data, while the model is still being typed."""

    def needed(x: Expr) -> Sequence[Expr]:
        indexes = x.dims[0].clock.names if x.dims and x.dims[0].factors else ()
        names = [x.name] if isinstance(x, Ref) else [x.index] if isinstance(x, GroupValue) else indexes
        return [*x.args, *(model.sites[name].body for name in names)]

    substitution = DimSubstitution(builder, model.sites, table)
    done = rewrite(ordered([expr], needed), substitution.expr)
    sites = {name: replace(site, body=done[site.body]) for name, site in model.sites.items() if site.body in done}
    return Binder(replace(model, sites=sites), substitution.columns).value(done[expr])


def substituted(draft: ModelIR, builder: Builder, table: Mapping[str, Column]) -> tuple[ModelIR, dict[str, Column]]:
    """The model on its final dimensions, and the columns that it uses."""
    for line in draft.lines:
        rows = line.value.dims[0] if line.value.dims else None
        if rows and "observed" in builder.traits(rows) and (column := builder.find(rows).column):
            raise say.labels_as_rows(line.span, column)
    substitution = DimSubstitution(builder, draft.sites, table)
    model = draft.rewritten(substitution.expr)
    model = replace(model, lines=tuple(replace(line, batch=substitution.dims(line.batch)) for line in model.lines))
    columns = {name: _without_spare_labels(x, model.sites[name].dims) for name, x in substitution.columns.items()}
    return model, columns


def _without_spare_labels(column: Column, dims: Dims) -> Column:
    is_spare = column.index is not None and dims[0].kind == "rows" and dims[0].keys is None
    return replace(column, index=None) if is_spare else column
