"""Binding a statistic by group. One of data keeps its value in a fitted group; a new group has that of its own rows."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.grouped import GroupStatistic, GroupSummary, OfGroup
from bayesdsl.compiler.library.by_group import FEWEST_ROWS
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.values import Fault, Value, derive
from bayesdsl.compiler.messages import of_groups as say
from bayesdsl.compiler.messages import of_values
from bayesdsl.data.labels import Label, as_label, label_key
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant
from bayesdsl.graph.segments import Segments

Array = np.ndarray
# An odd number that makes the order of several indexes matter in a key, and the bits of a key that a float cannot hold.
_MIXER, _SPARE_BITS = np.uint64(0x9E3779B97F4A7C15), np.uint64(11)


class _Table(NamedTuple):
    """For each group: its key, its statistic, and whether it has enough rows for that. The faults are by group."""

    keys: Array
    values: Node
    exists: Array
    faults: Sequence[Fault] = ()


def _indexes(binder: Binding, indexes: Sequence[Expr]) -> list[Value]:
    values = [binder.value(index) for index in indexes]
    for value in values:
        if not value.node.known:
            raise say.by_unknown(value.span)
    return values


def _is_labelled(indexes: Sequence[Value]) -> Array:
    return np.asarray(~np.isnan(np.broadcast_arrays(*(index.node.value for index in indexes))).any(0))


def _keys(indexes: Sequence[Value], rows: Array | slice = slice(None)) -> Array:
    """A number for each row's labels that is the same in any data, so that a saved fit can hold it."""
    keys = np.zeros((), np.uint64)
    for labels, inverse in (index.as_column().distinct for index in indexes):
        digests = b"".join(hashlib.blake2b(label_key(label).encode(), digest_size=8).digest() for label in labels)
        of_index = np.frombuffer(digests, "<u8")[inverse[rows] if inverse.shape else inverse[None]]
        keys = np.multiply(keys, _MIXER) + of_index
    return np.asarray(keys >> _SPARE_BITS, float)


def _table(binder: Binding, expr: GroupSummary | GroupStatistic) -> _Table:
    """The statistic in each group of the bound rows.

    As mean(x) does, one of data passes over missing values that the model accounts for, and rows with no past.
    """
    x, indexes, name = binder.value(expr.args[0]), _indexes(binder, expr.args[1:]), expr.statistic.name
    labels = np.broadcast_arrays(*(index.node.value for index in indexes))
    kept, faults = _is_labelled(indexes), []
    for fault in () if expr.statistic.takes_text else x.number().faults:
        is_gap = fault.is_early or (fault.missing_from and binder.model.sites[fault.missing_from].has_gaps)
        if is_gap and expr.is_frozen:
            kept = kept & ~fault.bad
        else:
            faults.append(fault)
    if name == "median" and not x.node.known:
        raise of_values.data_only(name, expr.span)
    groups = Segments.of(labels, kept)
    values = expr.statistic.code(groups, arrays.broadcast(x.usable(), kept.shape))
    spread = [_in_groups(fault, groups, kept & fault.bad) for fault in faults]
    return _Table(_keys(indexes, groups.first), values, groups.sizes >= FEWEST_ROWS.get(name, 1), spread)


def _in_groups(fault: Fault, groups: Segments, bad: Array) -> Fault:
    return Fault(groups.any(bad), lambda wanted: fault.error(np.flatnonzero(bad & np.isin(groups.of_row, wanted))))


def bind_summary(binder: Binding, expr: GroupSummary, _: Sequence[Value], axes: Dims) -> Value:
    """A matrix with each fitted group's key and statistic."""
    if (frozen := binder.model.summaries.get(expr.text)) is None:
        table = _table(binder.observed, expr)
        for fault in table.faults:
            fault.check()
        frozen = np.column_stack([table.keys, np.where(table.exists, table.values.value, np.nan)])
    return Value(constant(frozen), axes, expr.span)


def _places(wanted: Array, keys: Array) -> Array:
    """The position of each wanted key, or -1."""
    order = np.argsort(keys)
    places = order.take(np.searchsorted(keys[order], wanted), mode="clip")
    return np.where(keys[places] == wanted, places, -1)


def _followed(fault: Fault, places: Array, needed: Array) -> Fault:
    return Fault(needed & fault.bad[places], lambda rows: fault.error(places[rows]))


def _tables(binder: Binding, source: GroupSummary | GroupStatistic) -> Iterator[_Table]:
    """Where a group's value is looked for, in turn. Each is bound only if those before it lack some group."""
    if source.is_frozen:
        keys, values = binder.value(source).node.value.T
        yield _Table(keys, constant(values), ~np.isnan(values))
    yield _table(binder, source)
    if binder.fitted and not source.is_frozen:
        yield _table(binder.fitted, source)


def bind_of_group(binder: Binding, expr: OfGroup, _: Sequence[Value], axes: Dims) -> Value:
    """The statistic of each row's group."""
    source, indexes = expr.args[0], _indexes(binder, expr.args[1:])
    assert isinstance(source, GroupSummary | GroupStatistic)
    wanted, faults = _keys(indexes), list[Fault]()
    is_labelled = _is_labelled(indexes)
    # Where each row's value lies among those of all the tables.
    chosen, exists, parts = np.full(len(wanted), -1), np.zeros(len(wanted), bool), list[Node]()
    for table in _tables(binder, source):
        places = _places(wanted, table.keys)
        here = is_labelled & (chosen < 0) & (places >= 0)
        chosen[here], exists[here] = places[here] + sum(part.size for part in parts), table.exists[places[here]]
        faults += [_followed(fault, places, here) for fault in table.faults]
        parts.append(table.values)
        if not np.any(is_labelled & (chosen < 0)):
            break

    def too_few(rows: Array) -> BayesError:
        return say.too_few_rows(expr.span, group_name(indexes, rows[0]), FEWEST_ROWS.get(source.statistic.name, 1))

    faults.append(Fault(is_labelled & ~exists, too_few))
    values = arrays.concat(parts)
    if values.known:
        is_bad = np.any([~exists, *(fault.bad for fault in faults)], 0)
        node = constant(np.where(is_bad, np.nan, values.value[chosen]))
    else:
        usable = [constant(np.nan_to_num(part.value, nan=1)) if part.known else part for part in parts]
        node = arrays.take(arrays.concat(usable), np.maximum(chosen, 0))
    return derive(node, axes, expr.span, [*indexes, replace(indexes[0], faults=tuple(faults))])


def first_new_group(binder: Binding, expr: OfGroup) -> str | None:
    """In words, the first group of the bound rows for which a summary of data was not frozen."""
    indexes = _indexes(binder, expr.args[1:])
    is_new = _is_labelled(indexes) & (_places(_keys(indexes), binder.value(expr.args[0]).node.value[:, 0]) < 0)
    return group_name(indexes, int(is_new.argmax())) if is_new.any() else None


def spans_units(binder: Binding, statistic: GroupStatistic, units: Array) -> bool:
    """Whether the rows of some group are in different units. `units` has a number for each row."""
    groups = Segments.of([index.node.value for index in _indexes(binder, statistic.args[1:])])
    return len(groups.of_row) != len(units) or bool(groups.differ_in(units).any())


def group_labels(indexes: Sequence[Value], rows: Array) -> list[Label]:
    """The label of each row's group. Those of several indexes are joined by commas."""
    distinct = (index.as_column().distinct for index in indexes)
    columns = [
        [labels[k] for k in (codes[rows] if codes.shape else codes.repeat(len(rows)))] for labels, codes in distinct
    ]
    return [",".join(map(str, row)) if row[1:] else as_label(row[0]) for row in zip(*columns, strict=True)]


def group_name(indexes: Sequence[Value], row: int) -> str:
    """A row's group in words, such as "trip is 7"."""
    return " and ".join(f"{x.span.text} is {group_labels([x], np.array([row]))[0]!r}" for x in indexes)
