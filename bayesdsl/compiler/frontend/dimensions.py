"""The pass that gives every name and line its dimensions, in one walk. Each name is typed after those that it uses."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.frontend import grouping
from bayesdsl.compiler.frontend.bounds import Uses
from bayesdsl.compiler.frontend.crossed import Crossed
from bayesdsl.compiler.frontend.declarations import Declarations, is_ranked
from bayesdsl.compiler.frontend.desugar.equations import Solution
from bayesdsl.compiler.frontend.expressions import PLAIN, Context, Typer
from bayesdsl.compiler.frontend.grids import Grids
from bayesdsl.compiler.frontend.imputation import imputed_unknown, imputing_line, merged_columns
from bayesdsl.compiler.frontend.lags import Lags
from bayesdsl.compiler.frontend.likelihoods import typed_line
from bayesdsl.compiler.frontend.modifiers import with_idiom_recognised
from bayesdsl.compiler.frontend.outline import Definition, Outline, Tilde
from bayesdsl.compiler.frontend.priors import Priors
from bayesdsl.compiler.frontend.rates import typed_solution
from bayesdsl.compiler.frontend.rules import Rules
from bayesdsl.compiler.frontend.settlement import Settling
from bayesdsl.compiler.frontend.sizing import Circular, Sizing
from bayesdsl.compiler.frontend.sparse_use import require_only_maps
from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, Unknown
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.ir.sites import ModelIR, Site
from bayesdsl.compiler.library import vectors
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.library.categories import category_levels
from bayesdsl.compiler.library.operators import INVERSE_LINKS
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.messages import of_names, of_parameters, of_values
from bayesdsl.data.columns import Column, SparseMatrix
from bayesdsl.graph.node import ordered
from bayesdsl.syntax.tree import Expression, Name


def infer_dims(
    outline: Outline, table: Mapping[str, Column], uses: Mapping[str, Uses], rows: Collection[str], settings: Settings
) -> tuple[ModelIR, Builder]:
    """The model on dimensions that are not yet settled, and the record of which of them are the same."""
    names = _ModelNames(outline, table, uses, rows, settings)
    try:
        for name in outline.order:
            names.site(outline.mention(name))
        custom_priors = [line for line in outline.every_line()[len(outline.lines) :] if not line.form]
        lines = tuple(typed_line(outline, names.typer, line) for line in (*outline.lines, *custom_priors))
        lines = with_idiom_recognised(outline, names.builder, lines)
        timed = names.rules.typed(ModelIR(names.sites, lines)) if outline.timeline.times else ModelIR({}, lines)
    except Circular as circular:
        use = outline.mention(circular.args[0])
        raise of_names.cycle([use.text], use, False, ()) from None
    sites, imputed = names.sites, {}
    for key, line in names.imputing.items():
        body = sites[key].body
        imputed[key] = replace(sites[key], body=replace(body, attr=imputed_unknown(names.typer, key, line)))
    written = {name: sites[name] for name in outline.mentioned if outline.is_column(name) and name in sites}
    written |= {name: sites[name] for name in outline.parameters} | imputed
    written |= {name: sites[name] for name in outline.definitions}
    model = ModelIR(written, timed.lines, settings.summaries, tuple(imputed), outline.i_is_row)
    return replace(model, sequences=timed.sequences, grids=timed.grids), names.builder


class _ModelNames:
    def __init__(
        self,
        outline: Outline,
        table: Mapping[str, Column],
        uses: Mapping[str, Uses],
        rows: Collection[str],
        settings: Settings,
    ) -> None:
        self.outline, self.table, self.rows, self.settings = outline, table, rows, settings
        self.i_is_row, self.sites, self.imputing = outline.i_is_row, dict[str, Site](), dict[str, Tilde]()
        self.builder = Builder(self._evaluate, settings.edition)
        self.builder.row_counts = {len(x) for name in outline.outcome_columns if (x := table[name].values).ndim}
        self.typer = Typer(self.builder, self)
        self.typer.by_rank = {name for name, own in uses.items() if own.structure} | outline.definitions.keys()
        self.typer.by_rank |= {
            name for name, lines in outline.parameters.items() if lines and is_ranked(lines[0].statement.declaration)
        }
        self._declarations = Declarations(outline, self.typer)
        self._sizing = Sizing(outline, self.typer, self._declarations, rows, settings.start)
        self._priors = Priors(outline, self.typer, self._declarations, uses)
        self._table_rows: dict[int, Dim] = {}
        self._grouped: dict[tuple[str, str | None, Dim | None], Expr] = {}
        self._typing: set[str] = set()
        self._grids = Grids(outline.timeline, self.typer, self._declarations)
        lags = Lags(outline, table, self.typer, self._grids, self.site, self._right_side)
        self.rules = Rules(lags, uses)
        self.typer.readers.append(Crossed(outline, table, self.typer, self._right_side).read)
        self.typer.readers += [lags.read] * bool(outline.timeline.times)

    def is_data(self, expression: Expression) -> bool:
        return self.outline.is_data(expression)

    def _evaluate(self, expr: Expr, check: bool) -> Column:
        """The values that decide a size or a set of labels."""
        if expr.op is ops.NUMBER:
            return Column(np.array(expr.attr))
        settling = Settling(self.builder, self.sites, self.table)
        model = ModelIR(self.sites, (), self.settings.summaries, grids=self._grids.made)
        value = Binder(model, settling.columns, resolve=settling.dim).observed.value(expr)
        return (value.check() if check else value).as_column()

    def lookup(self, name: Name, context: Context) -> Expr:
        outline, text = self.outline, name.text
        if text in ("pi", "i") and not (text in outline.data or text in outline.uses):
            if text == "i":
                raise of_names.row_as_value(name.span)
            return Expr(ops.NUMBER, (), (), name.span, math.pi, is_data=True)
        site = self.site(name)
        use = site.use(name.span)
        if context.group is None:
            return use
        if site.is_column:
            index = self.site(Name(context.group, name.span))
            return grouping.in_group(self.builder, use, index.use(name.span), self.table, context.labels)
        return (
            self._in_group(name, context)
            if site.role == "definition" and self._varies_by_row(text, context.group)
            else replace(use, bare=None)
        )

    def _varies_by_row(self, name: str, index: str) -> bool:
        definition, dims = self.outline.definitions[name], self.sites[name].dims
        declared_labels = definition.indexes or (dims and self.builder.find(dims[0]).kind == "labels")
        columns = filter(self.outline.is_column, self.outline.reach(definition.name))
        return (
            not declared_labels
            and bool(dims)
            and any(grouping.may_be_of_rows(self.table[x], self.table[index]) for x in columns)
        )

    def _in_group(self, name: Name, context: Context) -> Expr:
        """A definition is typed again for each group in which it is used, and then has no name."""
        assert context.group
        group = Context(context.group, context.labels)
        for text in self.outline.reach(name):
            key = text, group.group, group.labels
            if (
                key not in self._grouped
                and text in self.outline.definitions
                and self._varies_by_row(text, context.group)
            ):
                self._grouped[key] = self._right_side(self.outline.definitions[text], group)
        return replace(self._grouped[name.text, group.group, group.labels], span=name.span)

    def is_of_rows(self, base: Expr, index: Name, context: Context) -> bool:
        if self.builder.edition == 1 or not self.outline.is_column(index.text) or not base.dims:
            return False
        if base.op is ops.SITE and self.sites[base.attr].role == "parameter":
            return False
        self.site(index)
        return grouping.is_of_rows(self.builder, ModelIR(self.sites, ()), self.table, base, index, self.rows)

    def site(self, name: Name) -> Site:
        if name.text not in self.sites:
            if self.outline.is_column(name.text):
                self._add_column(name)
            else:
                for text in ordered([name.text], lambda text: () if text in self.sites else self.outline.parents(text)):
                    if text not in self.sites and text in self.outline.uses:
                        self._add(text)
        return self.sites[name.text]

    def _add(self, text: str) -> None:
        if text in self._typing:
            raise Circular(text)
        name = self.outline.mention(text)
        if text in self.outline.timeline.clocks:
            self.sites[text] = self.rules.site(name)
            return
        dims = self._sizing.dims(text) if text in self.outline.parameters else None
        self._typing.add(text)
        try:
            if dims is None:
                definition = self.outline.definitions[text]
                self.sites[text] = Site(
                    text, "definition", self._define(definition), name.span, bool(definition.statement.report)
                )
            elif text not in self.sites:
                for other, body in self._priors.bodies(name, dims, lambda other: self.site(other).body).items():
                    self.sites[other] = Site(other, "parameter", body, body.span)
        finally:
            self._typing.remove(text)

    def _right_side(self, definition: Definition, context: Context) -> Expr:
        statement = definition.statement
        if isinstance(statement.right, Solution):
            return typed_solution(self.outline, self.typer, statement.right, context)
        if not definition.link:
            return self.typer.typed(statement.right, context)
        right = self.typer.number(statement.right, context)
        return self.builder.elementwise(INVERSE_LINKS[definition.link], [right], statement.span, "link")

    def _define(self, definition: Definition) -> Expr:
        declaration, name = definition.statement.declaration, definition.name
        dims = self._declarations.dims(declaration, definition.indexes, name.text in self.rows)
        body = self._right_side(
            definition, self._declarations.context(definition.indexes, declaration, dims) if dims else PLAIN
        )
        if definition.statement.report:
            self.builder.number(replace(body, span=name.span))
        if not dims:
            return body
        across = bool(declaration and declaration.kind == "row_vector") and len(dims) == 1 and self.builder.edition > 1
        return replace(vectors.as_declared(self.builder, body, dims, name.span), across=across)

    def _column_dims(self, name: str, column: Column) -> Dims:
        b, shape = self.builder, column.values.shape
        if not shape:
            return ()
        dims = Dim(shape[0], "rows", name), *map(Dim, shape[1:])
        if column.table is not None:
            b.unify(self._table_rows.setdefault(column.table, dims[0]), dims[0])
        if shape[0] in b.row_counts or not b.row_counts:
            b.noting(dims[0], "per row" if name in self.rows and b.row_counts else "as long")
        for dim, labels in zip(dims, (column.index, column.header), strict=False):
            if labels is not None:
                b.noting(dim, "keyed")
        return dims

    def _add_column(self, name: Name) -> None:
        text, outline, column = name.text, self.outline, self.table[name.text]
        if not column.values.size:
            raise of_values.no_rows(name.span, is_new=False)
        if isinstance(column, SparseMatrix):
            require_only_maps(outline, text)
        dims = self._column_dims(text, column)
        body = Expr(ops.COLUMN, (), dims, name.span, text, is_data=True, is_text=column.text is not None)
        is_outcome, has_missing = text in outline.outcome_columns, not column.is_finite and bool(column.missing.any())
        if is_outcome and has_missing and self.settings.impute and (line := imputing_line(outline, text, body.is_text)):
            key = f"{text}_impute"
            if key in outline.uses:
                raise of_parameters.imputed_name_taken(text, key, line.span)
            unknown = Expr(ops.UNKNOWN, (), (Dim(int(column.missing.sum())),), line.span, Unknown((key,)))
            self.sites[key], self.imputing[key] = Site(key, "parameter", unknown, line.span), line
            levels = line.form and category_levels(self.builder, line.form, body, column)
            body = replace(body, op=ops.FILLED, args=(body, self.sites[key].use()), attr=levels)
        has_gaps = has_missing and (is_outcome or text in merged_columns(outline))
        self.sites[text] = Site(text, "observed" if is_outcome else "data", body, name.span, has_gaps=has_gaps)
