"""Forms that read as if they went by the steps of the data, and do not. They stand only where the two agree."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayesdsl.compiler.frontend.equations import Solution
from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import Column
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation


def _are_same_rows(one: Column, other: Column) -> bool:
    return one.values.ndim == 1 and one.values.shape == other.values.shape and one.table == other.table


def refuse_row_order(outline: Outline, table: Mapping[str, Column]) -> None:
    def is_beside(summed: Expression, time: str) -> bool:
        """Whether it is made of a column of the same rows as the time."""
        return any(
            outline.is_column(name) and _are_same_rows(table[name], table[time]) for name in outline.reach(summed)
        )

    for node in outline.nodes:
        match node:
            case Index(Name() as summed, (Operation((":",), (Number(), Name(time))),)) if outline.is_column(time):
                steps = table[time].values
                if is_beside(summed, time) and not np.array_equal(steps, np.arange(1, steps.size + 1)):
                    raise say.sum_by_row(node.span, summed.text, time)
            case Call(Name("cumulative_sum" | "cumsum"), (added,)):
                for time in outline.timeline.times:
                    if is_beside(added, time) and not np.all(np.diff(table[time].values) > 0):
                        raise say.sum_by_row(node.span, added.span.text, time)
            case Solution() if outline.is_column(time := node.equations.time.text):
                # A start is a definition with a name such as C[0].
                for name in {x.text for x in tree.names(*node.arguments) if "[" in x.text} & outline.definitions.keys():
                    _refuse_start_by_row(outline, name, time, table)


def _refuse_start_by_row(outline: Outline, start: str, time: str, table: Mapping[str, Column]) -> None:
    times = table[time].values
    for node in tree.walk(outline.definitions[start].statement.right):
        match node:
            case Index(Name(name), (Number(row),)) if outline.is_column(name) and _are_same_rows(
                table[name], table[time]
            ):
                own = times[int(row) - 1] if 1 <= row <= len(times) else np.nan
                is_in_order = np.sum(times < own) + 1 == row == np.sum(times <= own)
                if not is_in_order or (start.endswith(f"[{row:g}]") and row != own and row in times):
                    raise say.start_by_row(node.span, name, time)


def refuse_types_with_an_unused_step(outline: Outline, model: ModelIR, table: Mapping[str, Column]) -> None:
    """A start before the data adds a step to all that the time indexes, which would take its part of a fixed sum."""
    for clock, grid in model.grids.items():
        if grid.levels or clock.group or grid.first >= np.nanmin(table[clock.time].values):
            continue
        for name, lines in outline.parameters.items():
            declaration = lines[0].statement.declaration if lines else None
            if (
                declaration
                and declaration.kind in ("sum_to_zero", "simplex")
                and model.sites[name].dims[-1] is grid.steps
            ):
                raise say.unused_step(lines[0].span, name, clock.time)
