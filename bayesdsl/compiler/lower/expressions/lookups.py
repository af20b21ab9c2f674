"""Labels to positions, elements at positions, and a column's value in each group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.nodes import Gather, GroupValue, Level, Positions, SameText, Step
from bayesdsl.compiler.library.indexing import flattened, gathered
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.calendar import places_along
from bayesdsl.compiler.lower.expressions.applications import aligned
from bayesdsl.compiler.lower.values import Fault, Value, by_row, column_value, derive
from bayesdsl.compiler.messages import of_shapes, of_time
from bayesdsl.compiler.messages import of_values as say
from bayesdsl.data.columns import Column, as_column
from bayesdsl.data.frequency import Frequency
from bayesdsl.data.labels import label_key, match
from bayesdsl.errors import BayesError, Span
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, inputs_under
from bayesdsl.graph.rewrite.rows import select_rows


def places_on(dim: Dim, labels: Sequence[Any], by_position: bool = False) -> np.ndarray:
    """The position of each label on the dimension, counted from 0, or -1."""
    if dim.time and isinstance(dim.time.levels, Frequency):
        return places_along(as_column("", list(labels)), dim)
    if dim.labels:
        return match(labels, dim.labels)
    counted = np.array([x - 1 if isinstance(x, int) and 1 <= x <= dim.size else -1 for x in labels], dtype=np.intp)
    if dim.keys is None:
        return counted
    # The elements of a parameter are numbered 1 to n, unless its data gave it labels that cannot be taken for those.
    overlaps = (match(dim.keys, range(1, dim.size + 1)) >= 0).any()
    numbers_count = (dim.owned and overlaps) or ((dim.owned or by_position) and isinstance(dim.keys[0], str))
    return np.where([numbers_count and not isinstance(x, str) for x in labels], counted, match(labels, dim.keys))


def _located(
    index: Value,
    names: Sequence[Any],
    find: Callable[[Sequence[Any]], np.ndarray],
    error: Callable[[Any, int], BayesError],
) -> Value:
    """Positions from 0. A simulated label that names no element gets NaN, which no arithmetic can make valid."""
    if index.node.known:
        column = index.as_column()
        labels, inverse = column.distinct
        places, faults = find(labels)[inverse], index.faults
        if (bad := (places < 0) & ~column.missing).any():
            faults += (Fault(bad, lambda rows: error(labels[inverse.ravel()[rows[0]]], int(rows[0]))),)
        return Value(constant(np.maximum(places, 0)), index.axes, index.span, faults)
    if index.text is not None:
        node = arrays.take(constant(np.where((places := find(index.text)) < 0, np.nan, places)), index.node)
        return replace(index, node=node, text=None)
    numbers = constant([np.inf if isinstance(name, str) else name for name in names])
    matches = maths.equal(arrays.add_axis(index.node), numbers)
    from_one = arrays.sum_over(matches * constant(np.arange(1, len(names) + 1)), -1)
    return replace(index, node=maths.where(from_one, from_one - 1, constant(np.nan)))


def bind_positions(binder: Binding, expr: Positions, args: Sequence[Value], _: Dims) -> Value:
    return positions_on(binder, expr, args[0], expr.searched, None)


def positions_on(binder: Binding, expr: Positions, index: Value, dim: Dim, advice: str | None) -> Value:
    """`advice` is for a label that the dimension lacks."""

    def error(label: Any, row: int) -> BayesError:
        shown = row if index.axes and index.axes[0].kind == "rows" and not index.axes[0].factors else None
        return say.bad_label(index.span, label, shown, dim, expr.owner, advice)

    if not index.node.known and not binder.whole.issuperset(inputs_under([index.node])):
        raise say.parameter_as_index(index.span)
    if dim.keys and len(set(dim.keys)) < len(dim.keys):
        raise of_shapes.repeated_label(expr.owner, next(x for x, count in Counter(dim.keys).items() if count > 1))
    names = dim.labels or range(1, dim.size + 1)
    positions = _located(index, names, lambda labels: places_on(dim, labels, expr.by_position), error)
    return positions if positions.axes else positions.check()


def bind_gather(_: Binding, expr: Gather, args: Sequence[Value], axes: Dims) -> Value:
    base, *indexes = args
    positions = [index.node for index in indexes]
    if not all(x.known for x in positions):
        if base.exists is not None:
            raise of_shapes.needs_every_element(expr.span, base.span)
        base = replace(base.check(), node=base.usable())
    if not expr.by_row:
        indexes = [index.check() for index in indexes]
    if expr.by_row and any(isinstance(x, Step) for x in expr.args) and all(x.known for x in positions) and axes:
        node = _at_steps(*flattened(expr, base.node, positions), axes[0])
    else:
        node = gathered(expr, base.node, positions)
    faults = [fault for index in indexes for fault in index.faults]
    faults += [_followed(fault, expr, base, positions) for fault in base.faults]
    exists = None if base.exists is None else gathered(expr, constant(base.exists), positions).value == 1
    if exists is not None and (expr.by_row or not axes):
        # A row that has no element at all is at fault. One with a shorter vector is not.
        is_absent = ~by_row(exists) if any(x.shape for x in positions) or not axes else np.zeros(exists.shape[:1], bool)
        faults.append(
            Fault(np.asarray(is_absent), lambda rows: _no_element(expr, base, positions, rows[0]), is_early=True)
        )
        exists = (exists.T | is_absent.T).T
    exists = None if exists is None or exists.all() else exists
    return Value(node, axes, expr.span, tuple(x for x in faults if x.bad.any()), base.text, exists=exists)


def _at_steps(x: Node, cells: Node, rows: Dim) -> Node:
    """On a grid the lookup goes down to what the array is made of, so that a rule shows which steps it depends on."""
    if not cells.shape:
        return arrays.pick(x, int(cells.value), 0)
    if rows.factors and np.array_equal(cells.value, np.arange(x.shape[0])):
        return x
    return select_rows([x], cells.value.astype(np.intp))[0] if rows.factors or x.op == "take" else arrays.take(x, cells)


def _followed(fault: Fault, expr: Gather, base: Value, positions: Sequence[Node]) -> Fault:
    """The fault in the rows of the result that have a bad element of the base."""
    if not fault.bad.shape:
        return fault
    origins = np.where(fault.bad, np.arange(fault.bad.size).reshape(fault.bad.shape), -1)
    shape = base.node.shape[: max(origins.ndim, max(expr.axes) + 1)]
    spread = np.broadcast_to(origins.reshape(origins.shape + (1,) * (len(shape) - origins.ndim)), shape)
    bad_origins = np.asarray(gathered(expr, constant(spread), positions).value, np.intp)
    bad_origins = np.asarray(bad_origins.max(tuple(range(1, bad_origins.ndim))))
    return replace(
        fault, bad=np.asarray(bad_origins >= 0), error=lambda rows: fault.error(np.unique(bad_origins.ravel()[rows]))
    )


def _no_element(expr: Gather, base: Value, positions: Sequence[Node], row: int) -> BayesError:
    dims = [base.axes[axis] for axis in expr.axes]
    places = [int(x.value[row] if x.shape else x.value) for x in positions]
    labels = [dim.names()[place] for dim, place in zip(dims, places, strict=True)]
    if dims[-1].time and base.exists is not None and len(dims) == expr.axes[-1] + 1:
        steps = np.flatnonzero(by_row(base.exists[tuple(places[:-1])]))
        if len(steps) and steps[0] > places[-1]:
            return of_time.before_first(expr.span, base.span.text, dims[-1].clock, dims[-1].names()[steps[0]])
    return of_shapes.no_such_element(expr.span, labels)


def bind_level(_: Binding, expr: Level, args: Sequence[Value], axes: Dims) -> Value:
    """The number of each value's category, from 1. A missing value stays missing."""
    value, levels = args[0], expr.levels
    positions = _located(
        value,
        levels,
        lambda labels: match(labels, levels),
        lambda label, _: say.unseen_label(value.span, label, levels),
    )
    node = (
        constant(np.where(np.isnan(value.node.value), np.nan, positions.node.value))
        if value.node.known
        else positions.node
    )
    return replace(positions, node=node + 1)


def bind_same_text(_: Binding, expr: SameText, args: Sequence[Value], axes: Dims) -> Value:
    codes: dict[str, int] = {}
    sides = []
    for side, fitted in zip(args, expr.allowed, strict=True):
        labels, inverse = side.as_column().distinct if side.node.known else (list(side.text or ()), None)
        missing = np.array([isinstance(x, float) and np.isnan(x) for x in labels], bool)
        if fitted and (unseen := (match(labels, fitted) < 0) & ~missing).any():
            raise say.unseen_label(side.span, labels[unseen.argmax()], fitted)
        table = np.where(missing, np.nan, [codes.setdefault(label_key(label), len(codes)) for label in labels])
        sides.append(arrays.take(constant(table), side.node) if inverse is None else constant(table[inverse]))
    return derive(maths.equal(*aligned(expr, sides)), axes, expr.span, args)


def first_rows(value: Value, index: Column, name: str, wanted: Sequence[Any]) -> np.ndarray:
    """A row for each wanted label of the index, or -1, once the value is found to be constant within each."""
    labels, inverse = index.distinct
    if fractional := [label for label in labels if isinstance(label, float) and not np.isnan(label)]:
        raise say.fractional_index(name, value.span, fractional[0], None)
    usable = ~index.missing & (~by_row(np.isnan(value.node.value)) if value.node.known else True)
    first = np.full(len(labels) + 1, -1)
    first[inverse[usable][::-1]] = np.flatnonzero(usable)[::-1]
    if value.node.known and (differs := by_row(value.node.value != value.node.value[first[inverse]]) & usable).any():
        raise say.varies_within(value.span, name, labels[inverse[differs.argmax()]])
    return np.asarray(first[match(wanted, labels)])


def require_rows(rows: np.ndarray, wanted: Sequence[Any], span: Span, index: str) -> np.ndarray:
    if (rows < 0).any():
        raise say.not_known_in_group(span, index, wanted[int(rows.argmin())])
    return rows


def bind_group_value(binder: Binding, expr: GroupValue, _: Sequence[Value], axes: Dims) -> Value:
    if expr.name == expr.index:
        return column_value(expr.name, as_column(expr.name, list(axes[0].names())), axes, expr.span, False)
    column, labels = expr.args[0], binder.observed.site(expr.index).as_column()
    first_rows(binder.observed.value(column), labels, expr.index, ())
    value = binder.value(column)
    return by_label(expr, value.check(), labels, axes) if expr.is_by_label else value


def by_label(expr: GroupValue, value: Value, index: Column, axes: Dims) -> Value:
    """The value in one row of each label."""
    labels = list(axes[0].names())
    rows = first_rows(value, index, expr.index, labels)
    if not value.node.known:
        return Value(arrays.take(value.node, rows), axes, expr.span, text=value.text)
    column = value.as_column().rows(require_rows(rows, labels, expr.span, expr.index))
    return column_value(expr.name, column, axes, expr.span, False)
