"""Models that would give an answer, but not the one that was meant."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, find
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Filled, Gather, HasPast, Positions, Ref
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.values import by_row
from bayesdsl.compiler.messages import of_modifiers, of_names, of_shapes, of_time
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import is_reordering
from bayesdsl.graph.node import ordered

Table = Mapping[str, Column]


def refuse_atom_priors(model: ModelIR) -> None:
    """Refuses a prior that puts mass on single values of a continuous parameter, as hurdle( ) does."""
    for name in model.named("parameter"):
        for law in model.priors(name):
            if law.form.family.has_atom:
                raise of_modifiers.atom_as_unknown(name, law.function, law.span, is_column=False)


def refuse_other_index(model: ModelIR, table: Table) -> None:
    """Refuses a prior b[actor] that is used only as b[block]."""
    lookups = [(x, index) for x in model.find(Gather) for index in x.args[1:] if isinstance(index, Positions)]
    foreign = {index.searched for _, index in lookups if _column(index) not in (None, index.searched.column)}
    for name, dim in ((each, x) for each in model.named("parameter") for x in model.sites[each].dims):
        if dim not in foreign or dim.column not in table or _is_used_whole(model, name, dim):
            continue
        uses = [
            (x, each) for x, each in lookups if each.searched is dim and name in model.reach(x.args[:1], "definition")
        ]
        others = [_column(index) for _, index in uses]
        if not uses or not all(other in table and other != dim.column for other in others):
            continue
        columns, index = [table[str(other)] for other in others], table[str(dim.column)]
        same_rows = index.values.ndim == 1 and all(column.values.shape == index.values.shape for column in columns)
        # A list of the groups, one in each row, is a table of its own that happens to be as long.
        is_apart = index.table is None or index.table != columns[0].table
        lists_groups = len(index.labels()) == index.values.size and is_apart
        used = list(dict.fromkeys(label for column in columns for label in column.labels()))
        if same_rows and not lists_groups and not is_reordering(used, index.labels()):
            raise of_names.prior_by_another_index(name, str(dim.column), uses[0][0].span)


def _column(index: Positions) -> str | None:
    labels = index.args[0]
    return getattr(labels, "name", None) if labels.dims else None


def _is_used_whole(model: ModelIR, name: str, dim: Dim) -> bool:
    def inputs(expr: Expr) -> Sequence[Expr]:
        if isinstance(expr, Gather) and any(dim in index.mixes for index in expr.args[1:]):
            return expr.args[1:]
        return expr.args if model.behind(expr) is expr else [model.behind(expr)]

    roots = [part for line in model.lines for part in line.right_side()]
    roots += [model.sites[other].body for other in model.named("parameter")]
    return any(isinstance(x, Ref) and x.name == name for x in ordered(roots, inputs))


def refuse_doubtful_order(model: ModelIR, table: Table) -> None:
    """Refuses a square matrix with no labels, where it might follow either the rows or the sorted labels."""
    for name, column in table.items():
        dims = model.sites[name].dims
        unlabelled = len(dims) == 2 and dims[0].size == dims[1].size and column.index is None and column.header is None
        if unlabelled:
            for index in (table.get(dim.column or "") for dim in dims):
                if index and index.text and index.values.shape == (dims[0].size,) and np.any(np.diff(index.values) < 0):
                    raise of_shapes.doubtful_order(next(dim for dim in dims if dim.column))


def refuse_weighted_choices(model: ModelIR, table: Table) -> None:
    """Refuses weights on a line that has a discrete unknown in each row.

    A weight might be meant for the density given the row's discrete unknown, or for the sum over it.
    """
    for line in (line for line in model.lines if "weights" in line.modifiers and line.batch):
        for name, span in model.reach([line.density], "definition").items():
            site = model.sites[name]
            if site.role == "parameter" and line.batch[0] in site.dims and model.is_whole(name):
                raise of_modifiers.weighted_choice(name, span)


def refuse_censored_predictors(model: ModelIR, table: Table) -> None:
    """Refuses a model that uses a censored column as a predictor.

    Where a value is censored, what was recorded is only a bound on it.
    """
    if not any(line.is_censored for line in model.lines):
        return
    sides = [line.density for line in model.lines if line.law]
    used = model.reach([*sides, *(model.sites[name].body for name in model.named("parameter"))], "definition")
    for name, targets in outcomes_of(model).items():
        if name in used and any(target.line.is_censored for target in targets):
            raise of_modifiers.censored_predictor(name, used[name])


def refuse_missing_first_values(model: ModelIR, table: Table) -> None:
    """Refuses a series of outcomes whose first value is missing.

    A first value that is conditioned on has no line, and so nothing to impute it by.
    """
    for name, scan in model.sequences.items():
        if scan.role != "observed" or not isinstance(model.sites[name].body, Filled):
            continue
        lines = [model.lines[rule.line or 0] for rule in scan.rules]
        if find(HasPast, tests := [line.condition for line in lines if line.condition]):
            binder = Binder(model, table).observed
            covered = np.any([binder.value(test).node.value == 1 for test in tests], 0)
            if len(rows := np.flatnonzero(by_row(table[name].missing) & ~covered)):
                raise of_time.first_value_missing(lines[0].span, name, scan.grid.clock, int(rows[0]))
