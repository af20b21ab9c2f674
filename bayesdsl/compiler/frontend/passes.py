"""The front end: a syntax tree and data to the IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend import slips
from bayesdsl.compiler.frontend.bounds import infer_uses
from bayesdsl.compiler.frontend.desugar.pasted import as_written_here
from bayesdsl.compiler.frontend.dimensions import infer_dims
from bayesdsl.compiler.frontend.modifiers import (
    refuse_censored_predictors,
    refuse_weighted_choices,
    without_idle_modifiers,
)
from bayesdsl.compiler.frontend.resolve import resolve
from bayesdsl.compiler.frontend.row_order import refuse_row_order, refuse_steps_by_row, refuse_types_with_an_unused_step
from bayesdsl.compiler.frontend.row_use import find_row_use
from bayesdsl.compiler.frontend.settlement import settle
from bayesdsl.compiler.frontend.signs import with_positive_scales
from bayesdsl.compiler.frontend.sparse_use import with_sparse_maps
from bayesdsl.compiler.ir.expr import SUMMARY
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.data.columns import Column
from bayesdsl.syntax.tree import Statement


def translate(
    statements: Sequence[Statement], table: Mapping[str, Column], settings: Settings, fitting: bool
) -> tuple[ModelIR, dict[str, Column]]:
    """The IR, and the columns that it uses. Without `fitting`, an absent outcome is simply one more unknown."""
    statements = as_written_here(statements if fitting else without_idle_modifiers(statements, table))
    lengths = None if settings.edition == 1 else lambda name: (*table[name].values.shape, -1)[0]
    outline = resolve(statements, table, settings.start, lengths)
    table = with_sparse_maps(outline, table)
    if fitting:
        slips.refuse_misspelt_outcome(outline)
        slips.refuse_atom_priors(outline)
    uses = infer_uses(outline, settings.constraints)
    if settings.edition > 1:
        slips.refuse_other_index(outline, table)
        refuse_row_order(outline, table)
        uses = with_positive_scales(outline, uses)
    rows = find_row_use(outline, table)
    draft, unifier = infer_dims(outline, table, uses, rows, settings)
    model, columns = settle(draft, unifier, table)
    refuse_types_with_an_unused_step(outline, model, table)
    if not settings.is_saved:
        refuse_steps_by_row(model, columns, table)
    refuse_censored_predictors(model)
    refuse_weighted_choices(model)
    return freeze(model, columns), columns


def freeze(model: ModelIR, columns: Mapping[str, Column]) -> ModelIR:
    """Computes the summaries of data once, so that new rows leave them as they are."""
    summaries = {expr.attr[0]: expr for expr in model.expressions() if expr.op is SUMMARY}
    if not summaries:
        return model
    binder = Binder(model, columns)
    return replace(
        model, summaries={**model.summaries, **{text: binder.value(x).node.value for text, x in summaries.items()}}
    )
