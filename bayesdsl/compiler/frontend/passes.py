"""The front end: a syntax tree and data to the IR."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.censoring import merge_censored_lines
from bayesdsl.compiler.frontend.checks import refusals, row_order
from bayesdsl.compiler.frontend.checks.formulas import refuse_formula
from bayesdsl.compiler.frontend.desugar.baselines import with_baselines
from bayesdsl.compiler.frontend.desugar.choices import with_choices
from bayesdsl.compiler.frontend.desugar.dates import with_calendar_indexes
from bayesdsl.compiler.frontend.desugar.elements import with_single_labels
from bayesdsl.compiler.frontend.desugar.equations import with_equations
from bayesdsl.compiler.frontend.desugar.pasted import with_pasted_forms
from bayesdsl.compiler.frontend.desugar.precisions import with_sparse_precisions
from bayesdsl.compiler.frontend.desugar.processes import with_processes
from bayesdsl.compiler.frontend.desugar.sequences import with_sequences
from bayesdsl.compiler.frontend.desugar.shifts import with_shifts
from bayesdsl.compiler.frontend.desugar.smooths import with_smooths
from bayesdsl.compiler.frontend.desugar.windows import with_windows
from bayesdsl.compiler.frontend.dose_rows import count_measured_rows
from bayesdsl.compiler.frontend.group_predictors import count_once_for_each_group
from bayesdsl.compiler.frontend.imputation import impute
from bayesdsl.compiler.frontend.infer.bounds import infer_uses
from bayesdsl.compiler.frontend.infer.dependencies import order_sequences
from bayesdsl.compiler.frontend.infer.model import infer_types
from bayesdsl.compiler.frontend.infer.row_use import find_row_use
from bayesdsl.compiler.frontend.infer.signs import with_positive_scales
from bayesdsl.compiler.frontend.matrices import with_fitting_covariances, with_sparse_maps
from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.frontend.resolve import refuse_misspelt_outcome, resolve
from bayesdsl.compiler.frontend.user_defined.inlining import with_own_functions
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Summary
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.library.schema import Schema
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.data.columns import Column
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Name, Statement

Table = Mapping[str, Column]

# Tree to tree.
DESUGARING = (
    with_own_functions,
    with_pasted_forms,
    with_single_labels,
    with_calendar_indexes,
    with_smooths,
    with_processes,
    with_equations,
    with_choices,
    with_sparse_precisions,
)
# IR to IR.
REWRITES = (order_sequences, count_measured_rows, impute, count_once_for_each_group, merge_censored_lines)
# Each raises an error, or does nothing.
CHECKS = (
    refusals.refuse_other_index,
    refusals.refuse_doubtful_order,
    row_order.refuse_sums_by_row,
    row_order.refuse_starts_by_row,
    row_order.refuse_types_with_an_unused_step,
    refusals.refuse_missing_first_values,
    refusals.refuse_censored_predictors,
    refusals.refuse_weighted_choices,
)


def outline_of(
    statements: Sequence[Statement], data: Collection[str], schema: Schema | None, started: Collection[str] = ()
) -> Outline:
    """All that the text can tell. With no schema, the columns are taken to be those of one table."""
    for desugar in DESUGARING:
        statements = desugar(statements)
    statements = with_shifts(with_baselines(statements, data), data)
    statements, timeline = with_sequences(with_windows(statements, schema), data, schema)
    return resolve(statements, data, timeline, started)


def translate(
    statements: Sequence[Statement], table: Table, settings: Settings, fitting: bool
) -> tuple[ModelIR, dict[str, Column]]:
    """The IR, and the columns that it uses. Without `fitting`, an absent outcome is simply one more unknown."""
    if fitting:
        refuse_formula(statements, table)
    statements = statements if fitting else _without_idle_modifiers(statements, table)
    outline = outline_of(statements, table, Schema(table), settings.start)
    if fitting:
        refuse_misspelt_outcome(outline)
    table = with_fitting_covariances(outline, with_sparse_maps(outline, table))
    uses = with_positive_scales(outline, infer_uses(outline, settings.constraints))
    model, columns = infer_types(outline, table, uses, find_row_use(outline, Schema(table)), settings)
    if fitting:
        refusals.refuse_atom_priors(model)
    for rewrite in REWRITES:
        if settings.impute or rewrite is not impute:
            model = rewrite(model, columns)
    for check in CHECKS:
        check(model, columns)
    return freeze(model, columns), columns


def _without_idle_modifiers(statements: Sequence[Statement], data: Collection[str]) -> Sequence[Statement]:
    """An outcome that is not in the data can only be simulated, and so needs no record of its rows."""
    if not any(statement.modifiers for statement in statements):
        return statements
    taken = {*data, *(name.text for statement in statements for name in tree.names(statement.right))}
    taken |= {name.text for line in statements if line.operator == "<-" for name in tree.names(line.left)}
    return [
        replace(x, modifiers=()) if isinstance(x.left, Name) and x.left.text not in taken else x for x in statements
    ]


def freeze(model: ModelIR, columns: Table) -> ModelIR:
    """Computes the summaries of data once, so that new rows leave them as they are."""
    if not (summaries := {summary.text: summary for summary in model.find(Summary)}):
        return model
    binder = Binder(model, columns)
    frozen = {text: binder.value(summary).node.value for text, summary in summaries.items()}
    return replace(model, summaries={**model.summaries, **frozen})
