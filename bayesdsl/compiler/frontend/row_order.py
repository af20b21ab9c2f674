"""Forms that read as if they went by the steps of the data, and do not. They stand only where the two agree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from bayesdsl.compiler.frontend.desugar.equations import Solution
from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.ir.expr import POSITIONS, SITE, Expr
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.library.operators import BINARY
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


def _shifted_columns(model: ModelIR, subscript: Expr, is_shifted: bool = False) -> Iterator[str]:
    """The columns that a subscript moves by some steps, as t + 1 and pmax(t - 1, 1) move t."""
    op, parts = subscript.op, [x for x in subscript.args if x.dims]
    if op is SITE:
        site = model.sites[subscript.attr]
        if site.role == "definition":
            yield from _shifted_columns(model, site.body, is_shifted)
        elif site.is_column and is_shifted:
            yield site.name
        return
    # A product, or a sum of columns, works out a row's number, as (g - 1)*n + t does. A lookup gives other values.
    if op is POSITIONS or op is BINARY["*"] or (op is BINARY["+"] and len(parts) > 1):
        return
    for part in parts[:1] if op is BINARY["-"] else parts:
        yield from _shifted_columns(model, part, is_shifted or op in (BINARY["+"], BINARY["-"]))


def refuse_steps_by_row(model: ModelIR, columns: Mapping[str, Column], table: Mapping[str, Column]) -> None:
    """A subscript made from a time that is no plain lag picks among the rows, so each row must be that step."""
    times = {clock.time for clock in model.grids}
    for lookup in (x for x in model.expressions() if x.op is POSITIONS and not x.mixes[0].column):
        (subscript,), (searched,) = lookup.args, lookup.mixes
        picked = [table[name] for name in columns if model.sites[name].dims[:1] == (searched,)]
        used = [name for name in model.reach([subscript], "definition") if name in columns and model.sites[name].dims]
        alone = [name for name in used if len(used) == 1 and name in times]
        for time in (*_shifted_columns(model, subscript), *alone):
            own = table[time]
            # In a dict, a vector that is only looked up, by codes from 0, may be as long as the rows by chance.
            is_apart = own.table is None and searched not in model.sites[time].dims and time not in times
            if is_apart and subscript.op is BINARY["+"] and np.any(own.values == 0):
                continue
            if any(x.values.shape[:1] == own.values.shape and x.table == own.table for x in picked):
                steps = columns[time].values + bool(own.text)
                if steps.tolist() != list(searched.keys or searched.names()):
                    raise say.step_by_row(subscript.span, lookup.attr.owner, time)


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
