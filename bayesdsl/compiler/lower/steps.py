"""Binding what lies on a grid: a column's value in each cell, lookups some steps back, and tests of the step."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, Operator
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.ir.timing import AT_STEP, CELL_LABEL, HAS_PAST, IS_AT, ON_CELLS, Clock, Lag
from bayesdsl.compiler.lower.calendar import Calendar
from bayesdsl.compiler.lower.values import Fault, Value, by_row
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import Column, as_column
from bayesdsl.data.labels import label_key
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant
from bayesdsl.graph.rows import select_rows


class Binding(Protocol):
    """What these need of a binder."""

    model: ModelIR
    new: Mapping[str, Column]
    dim: Callable[[Dim], Dim]

    @property
    def fitted(self) -> Binding | None: ...

    @property
    def observed(self) -> Binding: ...

    def site(self, name: str) -> Value: ...

    def value(self, root: Expr) -> Value: ...


def calendar(binder: Binding, clock: Clock) -> Calendar:
    grid = binder.model.grids[clock]
    return Calendar(clock, grid, tuple(map(binder.dim, grid.dims)), binder.dim(grid.cells))


def has_new_rows(binder: Binding, clock: Clock) -> bool:
    return binder.model.sites[clock.time].dims[0] in binder.model.resized


def row_cells(binder: Binding, clock: Clock, source: Binding | None = None) -> np.ndarray:
    """The cell of each of the rows that `source` binds, on the binder's grid."""
    source = source or binder
    return calendar(binder, clock).cell_of_rows(
        source.site(clock.time), source.site(clock.group) if clock.group else None
    )


def bind_cell_label(binder: Binding, expr: Expr, _: Sequence[Value], axes: Dims) -> Value:
    (clock, name), own = expr.attr, calendar(binder, expr.attr[0])
    labels = as_column(name, list(own.dims[-1 if name == clock.time else 0].names()))
    column = labels.rows(np.divmod(np.arange(own.cells.size), own.shape[1])[name == clock.time])
    return Value(constant(column.values), axes, expr.span, (), column.text, column)


def bind_on_cells(binder: Binding, expr: Expr, _: Sequence[Value], axes: Dims) -> Value:
    """New rows lie over the fitted ones."""
    clock, name = expr.attr
    if not has_new_rows(binder, clock):
        return laid_out(binder, expr, [binder], axes)
    assert binder.fitted
    made_of = [x for x in binder.model.reach(expr.args, "definition") if binder.model.sites[x].is_column]
    is_given = name in binder.new or (bool(made_of) and all(x in binder.new for x in made_of))
    has_place = all(column in binder.new for column in clock if column)
    return laid_out(binder, expr, [binder.fitted, *[binder] * (is_given and has_place)], axes)


def laid_out(binder: Binding, expr: Expr, sources: Sequence[Binding], axes: Dims) -> Value:
    """The values of the rows that the sources bind, each in its cell. The later source prevails."""
    (clock, name), own = expr.attr, calendar(binder, expr.attr[0])
    layers = [source.value(expr.args[0]) for source in sources]
    nodes, text = _in_one_coding(layers)
    row, differs, offset = np.full(own.cells.size, -1), np.zeros(own.cells.size, bool), 0
    for source, layer, node in zip(sources, layers, nodes, strict=True):
        cells = row_cells(binder, clock, source)
        rows = np.flatnonzero((cells >= 0) & ~np.any([np.broadcast_to(x.bad, cells.shape) for x in layer.faults], 0))
        row[cells[rows]], differs[cells[rows]] = rows + offset, False
        chosen = row[cells[rows]] - offset
        differs[cells[rows][by_row(node.value[rows] != node.value[chosen]) if node.known else rows != chosen]] = True
        offset += len(cells)
    whole, is_outcome = arrays.concat(nodes, 0), name in binder.model.sequences
    if whole.known and clock.group and not is_outcome and not differs.any():
        row = _filled_where_constant(row.reshape(own.shape), whole.value).ravel()
    asked, is_early = binder.fitted is not None, own.step_of_cell < first_steps(binder, clock).repeat(own.shape[1])
    absent = Fault(row < 0, lambda at: say.absent_step(expr.span, clock, *own.labels_of(at[0]), is_outcome, asked))
    faults = (
        Fault(differs, lambda cells: say.differs_within_step(expr.span, clock, *own.labels_of(cells[0]))),
        absent.only_in(~is_early),
        replace(absent.only_in(is_early), is_early=True),
    )
    node = arrays.take(whole, np.where(row < 0, max(row.max(), 0), row))
    return Value(node, axes, expr.span, tuple(x for x in faults if x.bad.any()), text)


def _in_one_coding(layers: Sequence[Value]) -> tuple[list[Node], tuple[str, ...] | None]:
    if layers[0].text is None:
        return [layer.number().usable() for layer in layers], None
    codes: dict[str, int] = {}
    nodes = []
    for layer in layers:
        labels, inverse = layer.as_column().distinct
        nodes.append(constant(np.array([codes.setdefault(label_key(x), len(codes)) for x in labels])[inverse]))
    return nodes, tuple(codes)


def _filled_where_constant(row: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A column that describes the groups, or the steps, has its value in the cells that have no row too."""
    for axis in (1, 0):
        one = np.broadcast_to(row.max(axis, keepdims=True), row.shape)
        if ((row >= 0).sum(axis) > 1).any() and np.array_equal(values[row[row >= 0]], values[one[row >= 0]]):
            return np.asarray(one)
    return row


def _located(own: Calendar, where: Sequence[Value]) -> tuple[np.ndarray, np.ndarray, tuple[Fault, ...]]:
    """The group and the step of each row or cell."""
    if not where:
        return np.array(0), np.array(0), ()
    if not all(value.node.known for value in where):
        raise say.not_by_step(where[-1].span, "a sequence", own.clock)
    steps, faults = own.steps(where[0])
    groups = np.broadcast_to(where[1].node.value if where[1:] else 0, steps.shape).astype(np.intp)
    return groups, steps, (*faults, *(fault for value in where[1:] for fault in value.faults))


def flattened(value: Value, own: Calendar) -> Value:
    """With one axis for the cells, in place of those of the groups and the steps."""
    if value.axes[:1] == (own.cells,):
        return value
    if not value.axes:
        return replace(value, node=arrays.broadcast(value.node, (own.cells.size,)), axes=(own.cells,))
    faults = tuple(replace(x, bad=x.bad.ravel()) for x in value.faults)
    return replace(value, node=arrays.reshape(value.node, (own.cells.size,)), axes=(own.cells,), faults=faults)


def bind_at_step(binder: Binding, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    lag: Lag = expr.attr
    own = calendar(binder, lag.clock)
    base, (groups, steps, faults) = flattened(args[0], own), _located(own, args[1:])
    steps = steps - lag.back if lag.fixed is None else np.full(steps.shape, lag.fixed)
    cells = groups * own.shape[1] + np.maximum(steps, 0)
    early = Fault(
        steps < 0, lambda _: say.before_first(expr.span, lag.name, lag.clock, own.dims[-1].names()[0]), is_early=True
    )
    faults += (early, *(looked_up(fault, cells) for fault in base.faults))
    if not cells.shape:
        node = arrays.pick(base.node, int(cells), 0)
    elif axes[0] is own.cells:
        # The lookup goes down to what the base is made of, so that a rule shows which steps it depends on.
        node = select_rows([base.node], cells)[0] if lag != Lag(lag.clock, lag.name) else base.node
        node = (
            node if np.array_equal(groups, np.arange(own.cells.size) // own.shape[1]) else arrays.take(base.node, cells)
        )
    else:
        node = arrays.take(base.node, cells)
    return Value(node, axes, expr.span, tuple(x for x in faults if x.bad.any()), base.text)


def looked_up(fault: Fault, cells: np.ndarray) -> Fault:
    if not fault.bad.shape:
        return fault
    return replace(fault, bad=np.asarray(fault.bad[cells]), error=lambda rows: fault.error(cells.ravel()[rows]))


def first_steps(binder: Binding, clock: Clock) -> np.ndarray:
    """The step at which the rows of each group begin."""
    is_moved = has_new_rows(binder, clock) or not binder.model.intervened.isdisjoint(clock)
    sources = [binder.fitted, binder] if is_moved else [binder]
    return calendar(binder, clock).extent(np.concatenate([row_cells(binder, clock, x) for x in sources]))[0]


def bind_has_past(binder: Binding, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    groups, steps, faults = _located(calendar(binder, expr.attr.clock), args)
    return Value(
        constant(steps - expr.attr.back >= first_steps(binder, expr.attr.clock)[groups]), axes, expr.span, faults
    )


def bind_is_at(binder: Binding, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    _, steps, faults = _located(calendar(binder, expr.attr[0]), args)
    return Value(constant(np.isin(steps, expr.attr[1])), axes, expr.span, faults)


HANDLERS: dict[Operator, Callable[..., Value]] = {
    AT_STEP: bind_at_step, CELL_LABEL: bind_cell_label, ON_CELLS: bind_on_cells, HAS_PAST: bind_has_past,
    IS_AT: bind_is_at,
}  # fmt: skip
