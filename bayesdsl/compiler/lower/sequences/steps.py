"""Binding what lies on a grid: a column's value in each cell, a row's step, and the cells that a sequence has."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.nodes import HasPast, OnCells, Rule, Scan, Step
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.calendar import Calendar, step_numbers
from bayesdsl.compiler.lower.expressions.dates import require_dates
from bayesdsl.compiler.lower.values import Fault, Value, by_row
from bayesdsl.compiler.messages import of_dates, of_shapes
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import as_column
from bayesdsl.data.dates import date_labels
from bayesdsl.data.frequency import Frequency
from bayesdsl.data.labels import label_key
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant

Array = np.ndarray


def bind_step(binder: Binding, expr: Step, args: Sequence[Value], axes: Dims) -> Value:
    dim, span = binder.dim(expr.searched), expr.span
    if not args:
        return Value(constant(expr.offset), (), span)
    if not args[0].node.known:
        raise say.not_by_step(span, dim.clock)
    column, names = args[0].as_column(), dim.names()
    row_steps = step_numbers(column, dim.timing.levels) - dim.timing.first
    steps = row_steps + expr.offset
    is_step = (row_steps >= 0) & (row_steps < dim.size) if expr.is_shift else ~np.isnan(row_steps)

    def not_a_step(rows: Array) -> BayesError:
        labels, inverse = column.distinct
        label, frequency = labels[inverse.ravel()[rows[0]]], dim.timing.levels
        if isinstance(frequency, Frequency) and np.isnan(row_steps.ravel()[rows[0]]):
            day = column.recoded(require_dates(column, args[0].span).days).ravel()[rows[0]]
            nearest = date_labels(frequency.days(frequency.latest_steps(day) + np.arange(2)))
            return of_dates.between_steps(args[0].span, str(label), frequency.unit, *nearest)
        return say.before_fitted(args[0].span, label, names[0])

    faults = (
        Fault(np.asarray(~is_step & ~column.missing), not_a_step),
        Fault(
            np.asarray(is_step & (steps < 0)),
            lambda _: say.before_first(span, expr.owner, dim.clock, names[0]),
            is_early=True,
        ),
        Fault(
            np.asarray(is_step & (steps >= dim.size)),
            lambda _: say.after_last(span, dim.clock.time, names[-1]),
            is_early=True,
        ),
    )
    node = constant(np.nan_to_num(steps).clip(0, dim.size - 1))
    return Value(node, axes, span, (*args[0].faults, *(fault for fault in faults if fault.bad.any())))


def bind_has_past(binder: Binding, expr: HasPast, args: Sequence[Value], axes: Dims) -> Value:
    calendar = Calendar(binder.dim(expr.grid))
    first = calendar.extent(binder.row_sources(expr.grid))[0].reshape(shape_of(calendar.grid.factors[:-1]))
    *groups, steps = (value.node.value.astype(np.intp) for value in args)
    faults = tuple(fault for value in args for fault in value.faults)
    return Value(constant(steps - expr.back >= first[tuple(groups)]), axes, expr.span, faults)


def bind_on_cells(binder: Binding, expr: OnCells, _: Sequence[Value], axes: Dims) -> Value:
    return on_cells(binder, expr, [binder], axes)


def on_cells(binder: Binding, expr: OnCells, sources: Sequence[Binding], axes: Dims) -> Value:
    """The values of the rows that the sources bind, each in its cell. The later source prevails, but for a start.

    It does so even where its predictor is missing. A missing outcome only leaves the earlier source's value in place.
    """
    calendar, grid = Calendar(axes[0]), axes[0]
    if expr.name in grid.clock.names:
        axis = grid.clock.names.index(expr.name)
        column = as_column(expr.name, list(grid.factors[axis].names())).rows(calendar.places_along(axis))
        return Value(constant(column.values), axes, expr.span, (), column.text, column)
    layers = [source.value(expr.args[0]) for source in sources]
    nodes, text = _in_one_coding(layers)
    row, differs, offset = np.full(grid.size, -1), np.zeros(grid.size, bool), 0
    withdrawn: list[Fault] = []
    for source, layer, node in zip(sources, layers, nodes, strict=True):
        cells = calendar.cells_of_rows(source)
        rows = np.flatnonzero((cells >= 0) & ~np.any([np.broadcast_to(x.bad, cells.shape) for x in layer.faults], 0))
        if expr.is_start:
            has_start = row.reshape(calendar.shape).max(1) >= 0
            rows = rows[~has_start[cells[rows] // calendar.shape[1]]]
        elif source is not sources[0] and _is_predictor(binder, expr):
            withdrawn += [_in_cells(x, cells, cells[rows], grid.size) for x in layer.faults if not x.is_early]
        row[cells[rows]], differs[cells[rows]] = rows + offset, False
        chosen = row[cells[rows]] - offset
        differs[cells[rows][by_row(node.value[rows] != node.value[chosen]) if node.known else rows != chosen]] = True
        offset += len(cells)
    whole, is_outcome = arrays.concat(nodes, 0), grid.is_timed and expr.name in binder.model.sequences
    if whole.known and not is_outcome and not differs.any():
        needs_repeats = grid.is_timed and not expr.is_start
        row = _filled_where_constant(row.reshape(shape_of(grid.factors)), whole.value, needs_repeats).ravel()

    def no_value(cells: Array) -> BayesError:
        return say.absent_step(expr.span, grid.clock, calendar.labels_of(cells[0]), is_outcome, binder.is_question)

    def several_values(cells: Array) -> BayesError:
        if not (whole.known or grid.is_timed or binder.is_question):
            return say.gaps_of_no_index(expr.span, grid.clock)
        return say.differs_within_step(expr.span, grid.clock, calendar.labels_of(cells[0]))

    absent, is_early = Fault(row < 0, no_value), np.zeros(grid.size, bool)
    if grid.is_timed and absent.bad.any():
        is_early = calendar.step_of_cell < calendar.extent(binder.row_sources(expr.dims[0]))[0].repeat(
            calendar.shape[1]
        )
    faults = (
        *withdrawn,
        Fault(differs, several_values),
        absent.only_in(~is_early),
        replace(absent.only_in(is_early), is_early=True),
    )
    node = arrays.take(whole, np.where(row < 0, max(row.max(), 0), row))
    return Value(node, axes, expr.span, tuple(x for x in faults if x.bad.any()), text)


def _is_predictor(binder: Binding, expr: OnCells) -> bool:
    model = binder.model
    names = [expr.name, *model.reach(expr.args, "definition")]
    return not any(name in model.sequences or model.sites[name].role == "observed" for name in names)


def _in_cells(fault: Fault, cells: Array, filled: Array, size: int) -> Fault:
    """A fault of rows as one of their cells, but for the cells that other rows have `filled`."""
    rows = np.flatnonzero(np.broadcast_to(fault.bad, cells.shape) & (cells >= 0) & ~np.isin(cells, filled))
    bad = np.zeros(size, bool)
    bad[cells[rows]] = True
    return Fault(bad, lambda needed: fault.error(rows[np.isin(cells[rows], needed)]))


def _in_one_coding(layers: Sequence[Value]) -> tuple[list[Node], tuple[str, ...] | None]:
    if layers[0].text is None:
        return [layer.number().usable() for layer in layers], None
    codes: dict[str, int] = {}
    nodes = []
    for layer in layers:
        labels, inverse = layer.as_column().distinct
        nodes.append(constant(np.array([codes.setdefault(label_key(x), len(codes)) for x in labels])[inverse]))
    return nodes, tuple(codes)


def _filled_where_constant(row: Array, values: Array, needs_repeats: bool) -> Array:
    """A column that describes the labels of some of the factors has its value in the cells that have no row too.

    With `needs_repeats` it must be seen to be the same in two cells, since any column is constant within one step.
    """
    has_row = row >= 0
    for count in () if has_row.all() else range(row.ndim - 1, 0, -1):
        for across in itertools.combinations(range(row.ndim - 1, -1, -1), count):
            one = np.broadcast_to(row.max(across, keepdims=True), row.shape)
            is_seen = not needs_repeats or (has_row.sum(across) > 1).any()
            if is_seen and np.array_equal(values[row[has_row]], values[one[has_row]]):
                return np.asarray(one)
    return row


def cells_of_rules(binder: Binding, scan: Scan) -> dict[Rule, Array]:
    """The cells in which each rule holds. A group has none before its start, nor after the last that is needed."""
    calendar = Calendar(binder.dim(scan.grid))
    steps = calendar.step_of_cell
    within = steps >= scan.first
    if scan.through is not None and len(scan.grid.factors) > 1:
        last = calendar.extent(binder.row_sources(scan.grid))[1]
        within &= steps <= (np.maximum(last, scan.through) if scan.through else last).repeat(calendar.shape[1])
    by_rule = {rule: within & (binder.value(rule.condition).check(within).node.value != 0) for rule in scan.rules}
    if np.sum([*by_rule.values()], 0).max() > 1:
        raise of_shapes.element_given_twice(scan.rules[-1].span)
    return by_rule
