"""Filling the missing values of a column."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.nodes import Apply, Filled
from bayesdsl.compiler.ir.operator import Operator
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.values import Value, by_row
from bayesdsl.data.labels import match
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, Shape, constant

Array = np.ndarray


def first_in_group(chosen: Array, groups: Array) -> Array:
    """For each row, the first of the chosen rows in its group, or -1."""
    inverse = np.unique(groups, return_inverse=True)[1]
    first = np.full(inverse.max() + 1, -1)
    first[inverse[chosen][::-1]] = np.flatnonzero(chosen)[::-1]
    return np.asarray(first[inverse])


def gaps_by_group(missing: Array, groups: Array) -> Array:
    """For each row, the number of its group among those with no value at all, or -1."""
    is_gap, first = first_in_group(~missing, groups) < 0, first_in_group(np.ones(len(missing), bool), groups)
    return np.where(is_gap, np.searchsorted(np.unique(first[is_gap]), first), -1)


def _counted(missing: Node, groups: Node) -> Node:
    gaps, every = by_row(missing.value == 1), np.ones(groups.size, bool)
    observed = first_in_group(~gaps, groups.value)
    return constant(np.where(observed < 0, first_in_group(every, groups.value), observed) == np.arange(len(gaps)))


def _as_in_first_row(_: Apply, shape: Shape, x: Node, groups: Node) -> Node:
    return arrays.take(x, first_in_group(np.ones(groups.size, bool), groups.value))


# One row of each group: the first that was observed, if any was.
COUNTED_ROWS = Operator("counted_rows", lambda _, shape, *args: _counted(*args), is_elementwise=False, takes_text=True)
# In each row, the value in the first row of its group.
AS_IN_FIRST_ROW = Operator("as_in_first_row", _as_in_first_row, is_elementwise=False, takes_text=True)


def bind_filled(binder: Binding, expr: Filled, args: Sequence[Value], axes: Dims) -> Value:
    """Puts values in a column's gaps. Only the fitted rows have such values, so new rows stay as they are."""
    data, *others = args
    if not others or axes != expr.dims:
        return data
    if expr.imputes and not data.node.known and isinstance(binder.model.sites[expr.imputes].body, Filled):
        data = binder.observed.value(expr.args[0])
    if not data.node.known:
        return data
    values, filling = data.node.value, others[0].node
    missing, source = np.isnan(values), np.arange(values.size).reshape(values.shape)
    if others[1:]:
        groups = binder.observed.value(expr.args[2]).node.value
        gaps = gaps_by_group(missing, groups)
        source = np.where(missing, first_in_group(~missing, groups), source)
    else:
        gaps = np.where(missing, missing.cumsum().reshape(values.shape) - 1, -1)
        if missing.sum() != filling.size:
            return data
    text = data.text and tuple(dict.fromkeys([*data.text, *map(str, expr.levels or ())]))
    if expr.levels:
        filling = arrays.take(constant(match(expr.levels, text) if text else expr.levels), filling - 1)
    flat = arrays.concat([constant(np.nan_to_num(values).ravel()), arrays.reshape(filling, (filling.size,))])
    faults = tuple(fault for fault in data.faults if not fault.missing_from)
    return Value(arrays.take(flat, np.where(gaps < 0, source, values.size + gaps)), axes, expr.span, faults, text)
