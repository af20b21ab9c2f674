"""Which fitted steps of a sequence a question keeps, and which it draws again."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.sites import ModelIR, Reopening
from bayesdsl.compiler.lower import steps
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.query.substitutes import downstream
from bayesdsl.graph import arrays


def reopened_sequences(
    model: ModelIR, intervened: Collection[str], redrawn: Collection[str], observes: bool
) -> dict[str, Reopening]:
    """An intervention on new rows leaves the steps before them, unless it also changes what all the steps share.

    New outcomes bear on the steps between a short series' last row and the end of the longest.
    """
    shared = [name for name in redrawn if name not in model.sequences and model.sites[name].role == "parameter"]
    found: dict[str, Reopening] = {}
    for name, series in model.sequences.items():
        rows = model.sites[series.clock.time].dims[:1]
        is_new = rows[0] in model.resized
        if name in redrawn and intervened and series.role != "definition":
            by_row = name not in downstream(model, shared) and all(model.sites[x].dims[:1] == rows for x in intervened)
            found[name] = "asked" if is_new and by_row else "all"
        elif name not in redrawn and is_new and observes and series.clock.group and series.role == "parameter":
            found[name] = "unobserved"
    return found


def kept_cells(binder: steps.Binding, name: str) -> np.ndarray:
    """Groups by steps."""
    model, clock = binder.model, binder.model.sequences[name].clock
    own = steps.calendar(binder, clock)
    groups, step = np.indices(own.shape, sparse=True)
    kept = (groups < own.grid.cells.size // own.grid.steps.size) & (step < own.grid.steps.size)
    if (reopening := model.reopened.get(name)) is None:
        return np.asarray(kept)
    if reopening == "all":
        return np.asarray(kept & np.isin(step, _untouched_starts(model, name)))
    first, last = (x[:, None] for x in own.extent(steps.row_cells(binder, clock)))
    if reopening == "asked":
        return np.asarray(kept & ((step < first) | np.isin(step, _untouched_starts(model, name))))
    fitted = own.extent(steps.row_cells(binder, clock, binder.fitted))[1][:, None]
    return np.asarray(kept & ((step <= fitted) | (last <= fitted)))


def _untouched_starts(model: ModelIR, name: str) -> list[int]:
    starts = [rule for rule in model.sequences[name].rules if rule.steps]
    is_touched = model.intervened.intersection(model.reach([rule.right for rule in starts], "definition")) - {name}
    return [] if is_touched else [step for rule in starts for step in rule.steps or ()]


def bind_reopened(binder: steps.Binding, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    given, drawn = (value.node for value in args)
    kept = kept_cells(binder, expr.attr)
    groups, step = np.indices(kept.shape)
    places = np.where(kept, groups * given.shape[-1] + step, given.size + groups * kept.shape[1] + step)
    both = arrays.concat([arrays.reshape(node, (node.size,)) for node in (given, drawn)])
    return Value(arrays.reshape(arrays.take(both, places.ravel()), shape_of(axes)), axes, expr.span)
