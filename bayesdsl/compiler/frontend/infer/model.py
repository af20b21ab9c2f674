"""The pass that types every name and line. Each name is typed after those that it uses."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from bayesdsl.compiler.frontend.desugar.equations import Solution
from bayesdsl.compiler.frontend.infer import priors, sequences
from bayesdsl.compiler.frontend.infer.bounds import Uses
from bayesdsl.compiler.frontend.infer.declarations import (
    context_of,
    declared_dims,
    is_ranked,
    sizes_by_label,
    whole_kind,
)
from bayesdsl.compiler.frontend.infer.equations import typed_state
from bayesdsl.compiler.frontend.infer.likelihoods import typed_line
from bayesdsl.compiler.frontend.infer.sizing import Circular, Sizing
from bayesdsl.compiler.frontend.infer.steps import TimedScope
from bayesdsl.compiler.frontend.infer.substitution import substituted
from bayesdsl.compiler.frontend.infer.typer import PLAIN, Context
from bayesdsl.compiler.frontend.outline import Definition, Outline
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import ModelIR, Site
from bayesdsl.compiler.ir.nodes import Ragged, Ref
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.library import vectors
from bayesdsl.compiler.library.broadcasting import elementwise, from_cells
from bayesdsl.compiler.library.operators import INVERSE_LINKS
from bayesdsl.compiler.messages import of_names, of_shapes
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError
from bayesdsl.graph.node import ordered


def infer_types(
    outline: Outline, table: Mapping[str, Column], uses: dict[str, Uses], row_use: Collection[str], settings: Settings
) -> tuple[ModelIR, dict[str, Column]]:
    """The typed model, and the columns that it uses in the order of their dimensions."""
    scope = _ModelScope(outline, table, uses, row_use, settings)
    draft = _draft(scope)
    for name, span in scope.doubts.items():
        # Predictors that meet one another are columns of the rows beyond doubt.
        predictors = [draft.sites[other].dims for other in draft.named("data") if other != name]
        if any(dims and scope.same(dims[0], draft.sites[name].dims[0]) for dims in predictors):
            continue
        other = _ModelScope(outline, table, uses, row_use, settings)
        other.vectors = [name]
        if _makes_sense(other):
            raise of_shapes.vector_or_column(span, name)
    return substituted(draft, scope, table)


def _makes_sense(scope: TimedScope) -> bool:
    try:
        _draft(scope)
    except BayesError:
        return False
    return True


def _draft(scope: TimedScope) -> ModelIR:
    """The model on dimensions that are not final."""
    outline = scope.outline
    try:
        for name in outline.order:
            scope.site(outline.mention(name))
        custom_priors = [line for line in outline.every_line()[len(outline.lines) :] if not line.form]
        lines = tuple(typed_line(scope, line) for line in (*outline.lines, *custom_priors))
        lines = sequences.with_rules(scope, lines) if outline.timeline.times else lines
    except Circular as circular:
        use = outline.mention(circular.args[0])
        raise of_names.cycle([use.text], use, False, ()) from None
    columns = [name for name in outline.first_mentions if outline.is_column(name) and name in scope.sites]
    sites = {name: scope.sites[name] for name in (*columns, *outline.parameters, *outline.definitions)}
    return ModelIR(sites, lines, scope.settings.summaries, i_is_row=outline.i_is_row)


class _ModelScope(TimedScope):
    def __init__(
        self,
        outline: Outline,
        table: Mapping[str, Column],
        uses: dict[str, Uses],
        row_use: Collection[str],
        settings: Settings,
    ) -> None:
        super().__init__(outline, table, row_use, settings)
        self._uses, self._sizing = uses, Sizing(self)
        self._typing: set[str] = set()

    def counts_levels(self, base: Expr) -> bool:
        if not isinstance(base, Ref) or base.name in self.outline.definitions:
            return True
        lines = self.outline.parameters.get(base.name, ())
        return bool(lines and (self._uses[base.name].structure or is_ranked(lines[0].statement.declaration)))

    def add_site(self, name: str) -> None:
        for text in ordered([name], lambda text: () if text in self.sites else self.outline.parents(text)):
            if text not in self.sites and text in self.outline.uses:
                self._add(text)

    def _add(self, text: str) -> None:
        if text in self._typing:
            raise Circular(text)
        name = self.outline.mention(text)
        if text in self.timeline.clocks:
            self.sites[text] = sequences.sequence_site(self, name, self._uses)
            return
        dims = self._sizing.dims(text) if text in self.outline.parameters else None
        self._typing.add(text)
        try:
            if dims is None:
                definition = self.outline.definitions[text]
                body, is_reported = self._define(definition), bool(definition.statement.report)
                self.sites[text] = Site(text, "definition", body, name.span, is_reported)
            elif text not in self.sites:
                for other, body in priors.bodies(self, name, dims, self._uses).items():
                    self.sites[other] = Site(other, "parameter", body, body.span)
        finally:
            self._typing.remove(text)

    def right_side(self, definition: Definition, context: Context) -> Expr:
        statement = definition.statement
        if isinstance(statement.right, Solution):
            return typed_state(self, statement.right, context)
        if not definition.link:
            return self.typed(statement.right, context)
        return elementwise(
            self, INVERSE_LINKS[definition.link], [self.number(statement.right, context)], statement.span
        )

    def _define(self, definition: Definition) -> Expr:
        declaration, name, indexes = definition.statement.declaration, definition.name, definition.indexes
        dims = declared_dims(self, declaration, indexes, name.text in self.row_use)
        body = self.right_side(definition, context_of(self, indexes, declaration, dims) if dims else PLAIN)
        if definition.statement.report:
            self.numeric(replace(body, span=name.span))
        if not dims:
            return body
        like = Expr(dims=dims, kind=whole_kind(dims, declaration), span=name.span)
        body = vectors.as_declared(self, from_cells(self, body), like)
        if sizes := sizes_by_label(self, declaration, indexes, dims):
            body = self.make(Ragged, [body, sizes], body.dims, body.span, body.kind)
        exceptions = self.outline.fixed.get(name.text)
        return priors.with_exceptions(self, self.numeric(body), exceptions) if exceptions else body
