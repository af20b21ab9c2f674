"""Labels to positions, and a column's value in each group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, Lookup
from bayesdsl.compiler.lower.values import Fault, Value, by_row, derive
from bayesdsl.compiler.messages import of_shapes
from bayesdsl.compiler.messages import of_values as say
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import label_key, match
from bayesdsl.errors import BayesError, Span
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant


def places_on(dim: Dim, labels: Sequence[Any], lookup: Lookup) -> np.ndarray:
    """The position of each label on the dimension, counted from 0, or -1."""
    if dim.labels:
        return match(labels, dim.labels)
    counted = np.array([x - 1 if isinstance(x, int) and 1 <= x <= dim.size else -1 for x in labels], dtype=np.intp)
    if dim.keys is None:
        return counted
    # The elements of a parameter are named 1 to n, unless its data gave it labels that cannot be taken for those.
    overlaps = (match(dim.keys, dim.names()) >= 0).any()
    numbers_count = (dim.owned and overlaps) or ((dim.owned or lookup.by_position) and isinstance(dim.keys[0], str))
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


def bind_positions(expr: Expr, index: Value, dim: Dim, advice: str | None) -> Value:
    """`advice` is for a label that the dimension lacks."""

    def error(label: Any, row: int) -> BayesError:
        shown = row if index.axes and index.axes[0].kind == "rows" else None
        return say.bad_label(index.span, label, shown, dim, expr.attr.owner, advice)

    if dim.keys and len(set(dim.keys)) < len(dim.keys):
        raise of_shapes.repeated_label(expr.attr.owner, next(x for x, count in Counter(dim.keys).items() if count > 1))
    found = _located(index, dim.names(), lambda labels: places_on(dim, labels, expr.attr), error)
    return found if found.axes else found.check()


def bind_level(expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    """The number of each value's category, from 1. A missing value stays missing."""
    value, levels = args[0], expr.attr
    found = _located(
        value,
        levels,
        lambda labels: match(labels, levels),
        lambda label, _: say.unseen_label(value.span, label, levels),
    )
    node = constant(np.where(np.isnan(value.node.value), np.nan, found.node.value)) if value.node.known else found.node
    return replace(found, node=node + 1)


def bind_same_text(expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    """`attr` has, for each side, the labels that it may have; None where any will do."""
    codes: dict[str, int] = {}
    sides = []
    for side, fitted in zip(args, expr.attr, strict=True):
        labels, inverse = side.as_column().distinct if side.node.known else (list(side.text or ()), None)
        missing = np.array([isinstance(x, float) and np.isnan(x) for x in labels], bool)
        if fitted and (unseen := (match(labels, fitted) < 0) & ~missing).any():
            raise say.unseen_label(side.span, labels[unseen.argmax()], fitted)
        table = np.where(missing, np.nan, [codes.setdefault(label_key(label), len(codes)) for label in labels])
        sides.append(arrays.take(constant(table), side.node) if inverse is None else constant(table[inverse]))
    nodes = [arrays.add_axis(node) if place in expr.lifted else node for place, node in enumerate(sides)]
    return derive(maths.equal(*nodes), axes, expr.span, args)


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


def fill_missing(data: Value, filling: Node, levels: Sequence[Any] | None = None) -> Value:
    """The column with its missing values replaced, in row order. With `levels`, the filling numbers those from 1."""
    values, text = data.node.value, data.text and tuple(dict.fromkeys([*data.text, *(levels or ())]))
    if levels:
        filling = arrays.take(constant(match(levels, text) if text else levels), filling - 1)
    missing, cells = np.isnan(values), np.arange(values.size).reshape(values.shape)
    flat = arrays.concat([constant(np.nan_to_num(values).ravel()), filling])
    source = np.where(missing, values.size + missing.cumsum().reshape(values.shape) - 1, cells)
    faults = tuple(fault for fault in data.faults if not fault.missing_from)
    return Value(arrays.take(flat, source), data.axes, data.span, faults, text)
