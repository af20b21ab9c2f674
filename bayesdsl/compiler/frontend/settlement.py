"""The pass that settles the dimensions: those found to be the same become one, and the data is put in its order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.sites import Line, ModelIR, Site
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.data.alignment import Side, line_up
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import Label, as_label, is_reordering
from bayesdsl.graph.node import ordered


class Settling:
    """Settles each dimension when it is first asked for."""

    def __init__(self, builder: Builder, sites: Mapping[str, Site], table: Mapping[str, Column]) -> None:
        self.builder, self._sites = builder, sites
        self._columns = {name: table[name] for name, site in sites.items() if site.is_column}
        self._settled: dict[Dim, Dim] = {}
        self.columns = _Aligned(self)

    def dim(self, dim: Dim) -> Dim:
        root = self.builder.find(dim)
        if root not in self._settled:
            traits = self.builder.traits(root)
            labels = self._line_up(root) if "keyed" in traits else None
            observed = "observed" in traits and root.kind == "rows"
            kind = "fixed" if root.kind == "rows" and "pinned" in traits and not observed else root.kind
            needed = "looked up" in traits if observed else kind != "rows" or traits & {"searched", "owned"}
            keys = tuple(map(as_label, labels)) if labels is not None and needed and not root.labels else None
            self._settled[root] = Dim(root.size, kind, root.source, root.labels, keys, observed, "owned" in traits)
        return self._settled[root]

    def sides(self, root: Dim) -> list[Side]:
        """Outcomes come first and then matrices, since the first with labels sets the order."""
        sites = sorted(map(self._sites.__getitem__, self._columns), key=lambda x: (x.role != "observed", -len(x.dims)))
        return [(x.name, axis) for x in sites for axis, dim in enumerate(x.dims) if self.builder.find(dim) is root]

    def _line_up(self, root: Dim) -> np.ndarray | None:
        sides = self.sides(root)
        order: Sequence[Label] | None = root.labels
        wanted: list[Sequence[Label]] = [x for dim, x in self.builder.orders if self.builder.find(dim) is root]
        if "owned" in self.builder.traits(root) and "observed" not in self.builder.traits(root):
            # The elements of a parameter are named 1 to n, so data with those labels follows them.
            wanted.append(root.names())
        given = [(self._columns[name].index, self._columns[name].header)[axis] for name, axis in sides]
        if order is None:
            order = next((own for own in wanted for x in given if x is not None and is_reordering(x, own)), None)
        owner = f"the labels of '{root.column}'" if root.column else "the elements that it meets"
        labels: np.ndarray | None = line_up(self._columns, sides, order, owner)
        return labels

    def column(self, name: str) -> Column:
        for dim in self._sites[name].dims:
            self.dim(dim)
        return self._columns[name]


class _Aligned(Mapping[str, Column]):
    def __init__(self, settling: Settling) -> None:
        self._settling = settling

    def __getitem__(self, name: str) -> Column:
        return self._settling.column(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._settling._columns)

    def __len__(self) -> int:
        return len(self._settling._columns)


def settle(draft: ModelIR, builder: Builder, table: Mapping[str, Column]) -> tuple[ModelIR, dict[str, Column]]:
    """The model, and the columns that it uses. Labels that nothing looks up are let go: they may name people."""
    settling, done = Settling(builder, draft.sites, table), dict[Expr, Expr]()

    def settled(dims: Dims) -> Dims:
        return tuple([settling.dim(dim) for dim in dims])

    parts = [part for line in draft.lines for part in (line.value, *line.targets, *line.right_side())]
    parts += [part for series in draft.sequences.values() for part in series.parts()]
    parts += [part for line in draft.lines for part in line.modifiers.values()]
    for x in ordered([*(site.body for site in draft.sites.values()), *parts], lambda expr: expr.args):
        args = tuple([done[arg] for arg in x.args])
        done[x] = x if not x.dims and not x.mixes and args == x.args else Expr(
            x.op, args, settled(x.dims), x.span, x.attr, x.is_data, x.is_text, x.looped, x.across, x.lifted,
            settled(x.mixes), x.bare
        )  # fmt: skip

    def settled_line(x: Line) -> Line:
        if (
            x.value.dims
            and "observed" in builder.traits(x.value.dims[0])
            and (labels := builder.find(x.value.dims[0])).column
        ):
            raise say.labels_as_rows(x.span, labels.column)
        targets, condition = tuple(done[target] for target in x.targets), x.condition and done[x.condition]
        return replace(
            x,
            targets=targets,
            value=done[x.value],
            density=done[x.density],
            condition=condition,
            batch=settled(x.batch),
            modifiers={name: done[part] for name, part in x.modifiers.items()},
        )

    sites = {name: replace(site, body=done[site.body]) for name, site in draft.sites.items()}
    model = replace(draft, sites=sites, lines=tuple(map(settled_line, draft.lines)))
    sequences = {
        name: replace(x, rules=tuple(rule.mapped(done.__getitem__) for rule in x.rules))
        for name, x in draft.sequences.items()
    }
    grids = {clock: replace(x, dims=settled(x.dims), cells=settling.dim(x.cells)) for clock, x in draft.grids.items()}
    model = replace(model, sequences=sequences, grids=grids)
    columns = {name: _without_spare_labels(column, sites[name].dims) for name, column in settling.columns.items()}
    _refuse_doubtful_order(model, columns)
    return model, columns


def _without_spare_labels(column: Column, dims: Dims) -> Column:
    spare = column.index is not None and dims[0].kind == "rows" and dims[0].keys is None
    return replace(column, index=None) if spare else column


def _refuse_doubtful_order(model: ModelIR, columns: Mapping[str, Column]) -> None:
    """With a row for each label, a square matrix with no labels might follow either."""
    for name, column in columns.items():
        dims = model.sites[name].dims
        unlabelled = len(dims) == 2 and dims[0].size == dims[1].size and column.index is None and column.header is None
        for index in (columns.get(dim.column or "") for dim in dims) if unlabelled else ():
            if index and index.text and index.values.shape == (dims[0].size,) and np.any(np.diff(index.values) < 0):
                raise say.doubtful_order(next(dim for dim in dims if dim.column))
