"""Forms that read as if they went by the steps of the data, and do not. They stand only where the two agree."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayesdsl.compiler.ir.expr import Expr, find
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Apply, Days, Gather, Number, Ref, Solution
from bayesdsl.compiler.library.indexing import PARTIAL_SUM
from bayesdsl.compiler.library.vectors import CUMULATIVE_SUM
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import Column

Table = Mapping[str, Column]


def _is_beside(model: ModelIR, table: Table, summed: Expr, time: str) -> bool:
    """Whether it is made of a column of the same rows as the time."""

    def columns(expr: Expr) -> list[Column]:
        return [table[name] for name in model.reach([expr], "definition") if name in table]

    pairs = [(x, t) for x in columns(summed) for t in columns(model.sites[time].use())]
    return any(x.values.ndim == 1 and x.values.shape == t.values.shape and x.table == t.table for x, t in pairs)


def refuse_sums_by_row(model: ModelIR, table: Table) -> None:
    """Refuses a running sum over the rows, unless they are in the order of the time."""
    for call in (x for x in model.find(Apply) if x.operator in (PARTIAL_SUM, CUMULATIVE_SUM)):
        summed, binder = call.args[0], Binder(model, table).observed
        if call.operator is PARTIAL_SUM:
            times = [name for name in model.reach(call.args[1:]) if model.sites[name].dims]
            times = times if len(times) == 1 and model.sites[times[0]].use().is_data else []
        else:
            times = [grid.clock.time for grid in model.time_grids if len(summed.dims) == 1]
        for time in (
            time for time in times if summed.dims[0].kind != "labels" and _is_beside(model, table, summed, time)
        ):
            steps = binder.site(time).as_column().places
            is_numbered = np.array_equal(steps, np.arange(1, steps.size + 1))
            if not (is_numbered if call.operator is PARTIAL_SUM else np.all(np.diff(steps) > 0)):
                raise say.sum_by_row(call.span, summed.span.text, time)


def refuse_starts_by_row(model: ModelIR, table: Table) -> None:
    """Refuses a start that picks a row, as C[0] <- y[1] does, unless the rows are in the order of the time."""
    for solution in model.find(Solution):
        time = solution.args[0]
        if not isinstance(time := time.args[0] if isinstance(time, Days) else time, Ref) or time.name not in table:
            continue
        times = table[time.name].places
        # A start is a definition with a name such as C[0].
        starts = [name for name in model.reach(solution.inputs) if "[" in name]
        for start, pick in ((name, x) for name in starts for x in find(Gather, [model.sites[name].body])):
            base, row = pick.args[0], pick.args[1].args[0] if pick.args[1].args else None
            if isinstance(base, Ref) and isinstance(row, Number) and _is_beside(model, table, base, time.name):
                picked_time = times[int(row.value) - 1] if 1 <= row.value <= len(times) else np.nan
                is_in_order = np.sum(times < picked_time) + 1 == row.value == np.sum(times <= picked_time)
                is_other_time = start.endswith(f"[{row.value:g}]") and row.value != picked_time and row.value in times
                if not is_in_order or is_other_time:
                    raise say.start_by_row(pick.span, base.name, time.name)


def refuse_types_with_an_unused_step(model: ModelIR, table: Table) -> None:
    """Refuses a simplex or a sum to zero over steps that begin before the data.

    A start before the data adds a step to all that the time indexes, which would take its part of a fixed sum.
    """
    if model.sequences:
        for name in model.named("parameter"):
            for unknown in model.unknowns(name):
                time = unknown.dims[-1].time if unknown.dims else None
                if time and time.first_row and unknown.structure in ("sum_to_zero", "simplex"):
                    raise say.unused_step(unknown.span, name, str(unknown.dims[-1].column))
