"""The steps of the sequences in a question: how far they go, which are kept as fitted, and which are drawn again."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.dims import Dims, grid_of, shape_of
from bayesdsl.compiler.ir.expr import find
from bayesdsl.compiler.ir.nodes import Given, Positions, Ref, Scan
from bayesdsl.compiler.lower.calendar import Calendar, step_labels, step_numbers
from bayesdsl.compiler.lower.expressions.parts import Piece, assembled
from bayesdsl.compiler.lower.sequences.steps import cells_of_rules
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.compiler.query.binding import NewDataBinder
from bayesdsl.compiler.query.model import AsFitted, PartlyRedrawn, RedrawFrom, RewrittenModel
from bayesdsl.compiler.query.substitutes import downstream
from bayesdsl.data.columns import Column
from bayesdsl.graph import arrays

Array = np.ndarray


def with_later_steps(model: RewrittenModel, new_column: Callable[[str], Column | None]) -> RewrittenModel:
    """The steps go on as far as the new data asks."""
    resized = dict(model.resized)
    for grid in model.time_grids:
        steps = grid.factors[-1]
        lookups = [x.args[0] for x in model.find(Positions) if x.searched is steps]
        for name in {grid.clock.time, *(x.name for x in lookups if isinstance(x, Ref))}:
            numbers = step_numbers(column, steps.timing.levels) if (column := new_column(name)) else np.zeros(0)
            size = int(np.nanmax(np.append(numbers, steps.timing.first))) - steps.timing.first + 1
            if size > limits.STEPS or size * grid.size // steps.size > limits.STEPS_IN_ALL:
                raise say.too_many_steps(model.sites[name].span, size, size * grid.size // steps.size)
            if size > resized.get(steps, steps).size:
                resized[steps] = replace(
                    steps, size=size, labels=step_labels(steps.timing.first, size, steps.timing.levels)
                )
    return replace(model, resized=resized)


def with_cells(model: RewrittenModel) -> RewrittenModel:
    """Each grid with the cells that its factors now make."""
    grown = {grid: grid_of(factors) for grid in model.grids if (factors := model.current(grid.factors)) != grid.factors}
    return replace(model, resized={**model.resized, **grown}) if grown else model


def sequences_to_redraw(
    model: RewrittenModel, intervened: Collection[str], redrawn: Collection[str]
) -> dict[str, RedrawFrom]:
    """Finds the sequences of which some steps are drawn afresh, and from which step.

    An intervention on new rows leaves the steps before them, unless it also changes what all the steps share.

    New rows may go on from a short series, although the grid has those steps already.
    """
    shared = [name for name in redrawn if name not in model.sequences and model.sites[name].role == "parameter"]
    first_steps: dict[str, RedrawFrom] = {}
    for name, scan in model.sequences.items():
        rows = model.sites[scan.grid.clock.time].dims[:1]
        is_new = rows[0] in model.resized
        if name in redrawn and intervened and scan.role != "definition":
            by_row = name not in downstream(model, shared) and all(model.sites[x].dims[:1] == rows for x in intervened)
            first_steps[name] = "asked" if is_new and by_row else "all"
        elif name not in redrawn and (is_new or intervened) and scan.grid.clock.groups and scan.role == "parameter":
            first_steps[name] = "later"
    return first_steps


def fitted_cells(binder: NewDataBinder, scan: Scan, exists: Array | None) -> tuple[Array, Array]:
    """The cells that the fit has: their positions on its grid, and on the grid as it is now."""
    shape = shape_of(scan.grid.factors)
    before = np.arange(scan.grid.size) if exists is None else np.flatnonzero(exists.reshape(scan.grid.size, -1).any(1))
    return before, np.ravel_multi_index(np.unravel_index(before, shape), shape_of(binder.dim(scan.grid).factors))


def kept_cells(binder: NewDataBinder, name: str) -> Array:
    """Which cells of a sequence keep their given draws, or their fitted values."""
    model, scan = binder.model, binder.model.sequences[name]
    calendar = Calendar(binder.dim(scan.grid))
    kept = np.zeros(calendar.grid.size, bool)
    for given in (x for x in find(Given, [model.sites[name].body]) if x.name == name):
        kept[fitted_cells(binder, scan, given.exists)[1]] = True
    for fitted in (x for x in find(AsFitted, [model.sites[name].body]) if x.name == name):
        # New rows may change what a definition reads, from their first step on.
        kept[fitted_cells(binder, scan, binder.value(fitted).exists)[1]] = True
        kept &= calendar.step_of_cell < calendar.extent([binder])[0].repeat(calendar.shape[1])
    if (redraw_from := model.redrawn_from.get(name, "later")) == "later":
        return kept
    first = calendar.extent([binder])[0].repeat(calendar.shape[1]) if redraw_from == "asked" else 0
    return np.asarray(kept & ((calendar.step_of_cell < first) | _untouched_starts(binder, scan)))


def _untouched_starts(binder: NewDataBinder, scan: Scan) -> Array:
    model, starts = binder.model, {rule: cells for rule, cells in cells_of_rules(binder, scan).items() if rule.is_start}
    is_touched = model.intervened.intersection(model.reach([rule.right for rule in starts], "definition")) - {scan.name}
    return np.array(False) if is_touched else np.asarray(np.any([*starts.values()], 0))


def bind_partly_redrawn(binder: NewDataBinder, expr: PartlyRedrawn, args: Sequence[Value], axes: Dims) -> Value:
    (given, drawn), scan = args, binder.model.sequences[expr.name]
    kept, count = kept_cells(binder, expr.name), len(scan.grid.factors)
    before, now = fitted_cells(binder, scan, given.exists)
    fresh = np.flatnonzero(~kept if drawn.exists is None else drawn.exists.reshape(len(kept), -1).any(1) & ~kept)

    def piece(value: Value, rows: Array, cells: Array) -> Piece:
        return Piece(
            arrays.take(
                arrays.reshape(value.node, (math.prod(value.node.shape[:count]), *value.node.shape[count:])), rows
            ),
            cells,
        )

    pieces = [piece(given, before[kept[now]], now[kept[now]]), piece(drawn, fresh, fresh)]
    return assembled(pieces, axes, expr.span, len(axes) - count)
