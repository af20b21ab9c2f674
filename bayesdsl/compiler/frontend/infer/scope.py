"""What a model's names mean in each context: in a row, for each label of an index, or in each cell of a grid."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.infer.substitution import evaluate
from bayesdsl.compiler.frontend.infer.typer import Context, Typer
from bayesdsl.compiler.frontend.matrices import require_only_maps
from bayesdsl.compiler.frontend.outline import Definition, Outline
from bayesdsl.compiler.ir import nodes
from bayesdsl.compiler.ir.dims import Dim, Dims, grid_of
from bayesdsl.compiler.ir.expr import Expr, kind_of
from bayesdsl.compiler.ir.model import ModelIR, Site
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.library.broadcasting import to_cells
from bayesdsl.compiler.library.schema import ColumnType, Schema
from bayesdsl.compiler.messages import of_names, of_shapes, of_time, of_values
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import Label, label_key
from bayesdsl.errors import Span
from bayesdsl.syntax.tree import Name


class Scope(Typer):
    """The names that have been typed so far. A column is typed when it is first used."""

    def __init__(
        self, outline: Outline, table: Mapping[str, Column], row_use: Collection[str], settings: Settings
    ) -> None:
        super().__init__()
        self.outline, self.schema, self.row_use, self.settings = outline, Schema(table), row_use, settings
        self.i_is_row, self._table, self.summaries = outline.i_is_row, table, settings.summaries
        self.row_counts = {shape[0] for name in outline.outcome_columns if (shape := self.schema[name].shape)}
        self.sites: dict[str, Site] = {}
        # The columns that are to be read as vectors of their own, although they are as long as the rows.
        self.vectors: Collection[str] = ()
        # The outcomes that are read at other steps, and so must be simulated step by step, with their grids.
        self.fed_back: dict[str, Dim] = {}
        # Each system of equations, for each context in which it is used.
        self.solutions: dict[object, nodes.Solution] = {}
        self._table_rows: dict[int, Dim] = {}
        self._label_dims: dict[frozenset[str], Dim] = {}
        self._grids: dict[Dims, Dim] = {}
        self._retyped: dict[tuple[str, Context], Expr] = {}

    def add_site(self, name: str) -> None:
        """Types a parameter or a definition, after those that it uses."""
        raise NotImplementedError

    def right_side(self, definition: Definition, context: Context) -> Expr:
        raise NotImplementedError

    def site(self, name: Name) -> Site:
        if name.text not in self.sites:
            if self.outline.is_column(name.text):
                self._add_column(name)
            else:
                self.add_site(name.text)
        return self.sites[name.text]

    def use(self, name: str, span: Span) -> Expr:
        """A name that the compiler needs although it is not written there."""
        return self.site(Name(name, self.outline.first_mentions[name])).use(span)

    def is_data_name(self, name: str) -> bool:
        return self.outline.is_data_name(name)

    def describe(self, expr: Expr, complete: bool = False) -> ColumnType:
        if isinstance(expr, nodes.Ref) and self.sites[expr.name].is_column:
            column = self.schema[expr.name]
            if not complete or column.is_finite:
                return column
        value = evaluate(self, ModelIR(self.sites, (), self.settings.summaries), self._table, expr)
        return ColumnType((value.check() if complete else value).as_column())

    def unindexed(self, expr: Expr) -> Span | None:
        if not any(self.find(dim).kind == "labels" for dim in expr.dims):
            return None
        if not isinstance(expr, nodes.Ref):
            return next(filter(None, map(self.unindexed, expr.args)), None)
        definition = self.outline.definitions.get(expr.name)
        is_plain = definition and not definition.indexes and not definition.statement.declaration
        return (is_plain and self.unindexed(self.sites[expr.name].body)) or expr.span

    def lookup(self, name: Name, context: Context) -> Expr:
        outline, text = self.outline, name.text
        if text in ("pi", "i") and not (text in outline.data or text in outline.uses):
            if text == "i":
                raise of_names.row_as_value(name.span)
            return nodes.Number(value=math.pi, span=name.span)
        use = self.site(name).use(name.span)
        if context.grid:
            return self._on_cells(use, context.grid)
        if context.group is None:
            return use
        if self.sites[text].is_column or text == context.group:
            value = self._in_group(use, context.group, context.labels)
            is_batch = context.loops and isinstance(value, nodes.GroupValue) and len(value.dims) == 1
            return replace(value, kind="scalar") if is_batch else value
        is_by_row = self.is_beside(text, context.group)
        return (
            self._typed_again(use, Context(context.group, context.labels, context.loops), context.group)
            if is_by_row
            else use
        )

    def is_beside(self, name: str, index: str) -> bool:
        """Whether a column or a definition has a value in each row of the index."""
        outline, rows = self.outline, self.describe(self.use(index, self.outline.first_mentions[index]))
        if outline.is_column(name):
            return self.schema[name].may_be_beside(rows)
        if name not in outline.definitions or outline.definitions[name].indexes:
            return False
        dims = self.site(outline.definitions[name].name).dims
        has_rows = bool(dims) and self.find(dims[0]).kind == "rows" and (dims[0].size,) == rows.shape
        columns = filter(outline.is_column, outline.reach(outline.definitions[name].name))
        return has_rows and any(self.schema[column].may_be_beside(rows) for column in columns)

    def _typed_again(self, use: nodes.Ref, context: Context, index: str) -> Expr:
        """A definition with a value in each row is typed anew for each context, and there has no name."""
        definitions, key = self.outline.definitions, (use.name, context)
        named = {*context.grid.clock.names, *self.outline.outcomes} if context.grid else {index}
        # Going through those that it uses first keeps the recursion shallow.
        for text in () if key in self._retyped else self.outline.reach(definitions[use.name].name, until=named):
            if (
                (text, context) not in self._retyped
                and text in definitions
                and text not in named
                and self.is_beside(text, index)
            ):
                self._retyped[text, context] = self.right_side(definitions[text], context)
        return replace(self._retyped[key], span=use.span)

    def _in_group(self, use: nodes.Ref, group: str, labels: Dim | None) -> Expr:
        """A column, where only what is constant within each label of the index may stand."""
        index = self.use(group, use.span)
        column, rows = self.describe(use), self.describe(index)
        if not column.may_be_beside(rows) or not self.unify(use.dims[0], index.dims[0]):
            # A plain array by group goes by position, where the groups have an order that the user can know.
            has_order = not rows.is_text or rows.is_ranked
            if labels and has_order and len(use.dims) == 1 and not self.is_per_row(use.dims[0]):
                self.unify(labels, use.dims[0], by_position=True)
            return use
        return group_value(use, group, labels) if labels or use.name != group else use

    def _on_cells(self, use: nodes.Ref, grid: Dim) -> Expr:
        name, indexes = use.name, grid.clock.names
        beside = [index for index in indexes if name == index or self.is_beside(name, index)]
        if not beside:
            return use
        if name not in indexes and name in self.outline.definitions and name not in self.outline.outcomes:
            return self._typed_again(use, Context(grid=grid), beside[-1])
        if name not in indexes and len(beside) < len(indexes):
            return to_cells(self, self._in_group(use, beside[0], grid.factors[indexes.index(beside[0])]), grid)
        for index in (self.use(index, use.span) for index in beside if name not in indexes):
            self.require_same(use, use.dims[0], index, index.dims[0], use.span)
        is_fed_back = grid.is_timed and name in self.outline.outcomes and name not in indexes
        if is_fed_back and self.fed_back.setdefault(name, grid) is not grid:
            raise of_time.other_indexes(use.span, name, self.fed_back[name].clock)
        dims = (grid, *use.dims[1:])
        return self.make(
            nodes.OnCells,
            [] if name in indexes else [use],
            dims,
            use.span,
            "scalar" if len(dims) == 1 else None,
            name=name,
            is_text=use.is_text,
        )

    def is_group_value(self, base: Expr, index: Name) -> bool:
        is_parameter = isinstance(base, nodes.Ref) and self.sites[base.name].role == "parameter"
        if is_parameter or not base.dims or not self.outline.is_data_name(index.text) or index.text in ("i", "pi"):
            return False
        along = [self.sites[name] for name in ModelIR(self.sites).reach([base], "definition")]
        along = [site for site in along if site.dims and self.same(site.dims[0], base.dims[0])]
        names = [site.name for site in along if site.is_column]
        if not names or any(site.role == "parameter" for site in along):
            return False
        labels = self.describe(self.site(index).use(index.span))
        if not all(self.schema[name].may_be_beside(labels) for name in names):
            return False
        indexes = self.outline.reach(index)
        if any(self.schema[name].is_in_table_of(self.schema[x]) for name in names for x in indexes if x in self.schema):
            return True
        if any(name in self.row_use and self.sites[name].role == "data" for name in names) or names[0] == index.text:
            return True
        return not self.schema[names[0]].is_table_for(labels, base.span, index.span)

    def labels_dim(self, indexes: Sequence[Expr]) -> Dim:
        """The dimension with every label that the indexes have."""
        distinct = {index.name if isinstance(index, nodes.Ref) else index.span.text: index for index in indexes}
        if (key := frozenset(distinct)) not in self._label_dims:
            labels = self._labels(list(distinct.values()))
            self._label_dims[key] = Dim(len(labels), "labels", next(iter(distinct)), labels)
        return self._label_dims[key]

    def _labels(self, indexes: Sequence[Expr]) -> tuple[Label, ...]:
        for index in indexes:
            if len(index.dims) > 1:
                raise of_shapes.not_an_index(self.shown(index))
        by_index = [self.describe(index).labels for index in indexes]
        labels = list(by_index[0])
        if len(by_index) > 1:
            by_key: dict[str, Label] = {}
            for label in (label for each in by_index for label in each):
                by_key.setdefault(label_key(label), label)
            labels = list(by_key.values())
            labels = list(map(str, labels)) if len({isinstance(label, str) for label in labels}) > 1 else labels
            labels = sorted(labels) if all(list(each) == sorted(each) for each in by_index) else labels
        if not labels:
            self.describe(indexes[0], complete=True)
            raise of_shapes.index_without_labels(indexes[0].span)
        return tuple(labels)

    def grid(self, factors: Dims) -> Dim:
        return self._grids.setdefault(factors, grid_of(factors))

    def _add_column(self, name: Name) -> None:
        text, outline, column = name.text, self.outline, self.schema[name.text]
        if 0 in column.shape:
            raise of_values.no_rows(name.span, is_new=False)
        if column.is_sparse:
            require_only_maps(outline, text)
        dims = self._column_dims(text, column)
        body = nodes.Data(name=text, dims=dims, kind=kind_of(len(dims)), span=name.span, is_text=column.is_text)
        is_outcome = text in outline.outcome_columns
        has_gaps = bool(column.gaps) and (is_outcome or text in outline.merged_columns)
        self.sites[text] = Site(text, "observed" if is_outcome else "data", body, name.span, has_gaps=has_gaps)

    def _column_dims(self, name: str, column: ColumnType) -> Dims:
        if not column.shape:
            return ()
        dims = Dim(column.shape[0], "rows", name), *map(Dim, column.shape[1:])
        if column.table is not None:
            self.unify(self._table_rows.setdefault(column.table, dims[0]), self.noting(dims[0], "in a table"))
        if (column.shape[0] in self.row_counts or not self.row_counts) and name not in self.vectors:
            self.noting(dims[0], "per row" if name in self.row_use and self.row_counts else "as long")
        for dim, labels in zip(dims, (column.index, column.header), strict=False):
            if labels is not None:
                self.noting(dim, "keyed")
        return dims


def group_value(column: nodes.Ref, index: str, labels: Dim | None) -> nodes.GroupValue:
    dims = (labels, *column.dims[1:]) if labels else column.dims
    args, kind = () if column.name == index else (column,), kind_of(len(dims))
    return nodes.GroupValue(
        name=column.name, index=index, args=args, dims=dims, kind=kind, span=column.span, is_text=column.is_text
    )
