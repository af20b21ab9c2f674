"""Which fitted steps of a hidden sequence a question keeps, and which it draws again."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from bayesdsl.compiler.binding import steps
from bayesdsl.compiler.binding.values import Value
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.rewrite.substitutes import downstream
from bayesdsl.graph import arrays


def reopened_sequences(
    model: ModelIR, intervened: Collection[str], redrawn: Collection[str], observes: bool
) -> dict[str, bool]:
    """The hidden sequences with fitted steps to draw again, each with whether an intervention is the cause.

    One on new rows leaves the steps before them as they were, unless it also changes what all the steps share.
    New outcomes bear on the steps between a short series' last row and the end of the longest.
    """
    shared = [name for name in redrawn if name not in model.sequences and model.sites[name].role == "parameter"]
    wholly, found = downstream(model, shared), dict[str, bool]()
    for name, series in model.sequences.items():
        rows = model.sites[series.clock.time].dims[:1]
        if series.role != "parameter" or rows[0] not in model.resized:
            continue
        if name not in redrawn:
            found |= {name: False} if observes and series.clock.group else {}
        elif intervened and name not in wholly and all(model.sites[x].dims[:1] == rows for x in intervened):
            found[name] = True
    return found


def kept_cells(binder: steps.Binding, name: str) -> np.ndarray:
    """Groups by steps."""
    clock = binder.model.sequences[name].clock
    own = steps.calendar(binder, clock)
    groups, step = np.indices(own.shape, sparse=True)
    kept = (groups < own.grid.cells.size // own.grid.steps.size) & (step < own.grid.steps.size)
    if name not in binder.model.reopened:
        return np.asarray(kept)
    first, last = (x[:, None] for x in own.extent(steps.row_cells(binder, clock)))
    if binder.model.reopened[name]:
        return np.asarray(kept & (step < first))
    fitted = own.extent(steps.row_cells(binder, clock, binder.fitted))[1][:, None]
    return np.asarray(kept & ((step <= fitted) | (last <= fitted)))


def bind_reopened(binder: steps.Binding, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    given, drawn = (value.node for value in args)
    kept = kept_cells(binder, expr.attr)
    groups, step = np.indices(kept.shape)
    places = np.where(kept, groups * given.shape[-1] + step, given.size + groups * kept.shape[1] + step)
    both = arrays.concat([arrays.reshape(node, (node.size,)) for node in (given, drawn)])
    return Value(arrays.reshape(arrays.take(both, places.ravel()), shape_of(axes)), axes, expr.span)
