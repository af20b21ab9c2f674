"""Binding doses and measured inputs: each label's record of them, and the jumps that it gives a system."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import Expr, subexpressions
from bayesdsl.compiler.ir.nodes import Ref, Schedule
from bayesdsl.compiler.library.dates import as_written
from bayesdsl.compiler.library.operators import TESTS, applies
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.values import Fault, Value
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.data.labels import label_key
from bayesdsl.errors import BayesError
from bayesdsl.graph.node import constant, ordered
from bayesdsl.graph.op import Array

# The key of the one record that all the systems share.
SHARED = ""
_MISSING = label_key(np.nan)


class ScheduleRecord(NamedTuple):
    """Doses or measurements, at times that rise."""

    times: Array
    values: Array
    # The first and the last time of the rows that it was read from, including those that have no value.
    first: float = np.inf
    last: float = -np.inf
    # Whether the value is missing in all those rows.
    is_blank: bool = True


NOTHING = ScheduleRecord(np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Records(Value):
    """What a schedule is bound to: a record for each label's key. Its node means nothing."""

    by_label: Mapping[str, ScheduleRecord] = field(default_factory=dict)
    # Its `dose_column`.
    source: str | None = None


def is_doses(expr: Schedule) -> bool:
    return expr.function == "pulse"


def keys_of(label: Value) -> tuple[list[str], Array]:
    """Gives the key of each different label, and which of them each row has."""
    if not label.node.known:
        raise say.schedule_not_data(label.span)
    labels, inverse = label.as_column().distinct
    return list(map(label_key, labels)), inverse


def dose_column(binder: Binding, expr: Schedule) -> str | None:
    """Finds the column that says which rows have a value. Of several, it is the one that is most often 0 or missing."""
    sites = binder.model.sites

    def inputs(x: Expr) -> Sequence[Expr]:
        if isinstance(x, Ref):
            return [sites[x.name].body] if sites[x.name].role == "definition" else []
        return () if x.is_frozen else x.args

    every = ordered([expr.values], inputs)
    tested = {x for test in every if applies(test, *TESTS) for x in subexpressions([test])}
    clocks = binder.model.reach([expr.time, *expr.labels], "definition")
    uses = [x for x in every if isinstance(x, Ref) and x.name in binder.table and x.name not in clocks]
    uses = [x for x in uses if x.dims and x.dims == expr.at.dims]

    def rank(use: Ref) -> tuple[bool, int]:
        return use not in tested, int((np.nan_to_num(binder.table[use.name].values) == 0).sum())

    return max(uses, key=rank).name if uses else None


def _values(binder: Binding, expr: Schedule, column: str | None) -> Array:
    """Gives NaN where there is no value. Anything but the dose's own column must be known wherever there is a dose."""
    value = binder.value(expr.values).number()
    if not value.node.known:
        raise say.schedule_not_data(value.span)
    marks = binder.site(column) if column and is_doses(expr) else value
    given = marks.node.value if marks.node.known and marks.node.shape == value.node.shape else value.node.value
    value.check(_has_value(expr, given))
    return np.where(np.isfinite(value.node.value), value.node.value, np.where(given == 0, 0, np.nan))


def _has_value(expr: Schedule, values: Array) -> Array:
    return np.asarray(~np.isnan(values) & ((values != 0) | (not is_doses(expr))))


def rows_with_doses(binder: Binding, expr: Schedule, column: str | None) -> Array:
    return _has_value(expr, _values(binder, expr, column))


def _known(binder: Binding, expr: Expr) -> Value:
    if not (value := binder.value(expr).number()).node.known:
        raise say.schedule_not_data(value.span)
    return value


def read_records(expr: Schedule, binder: Binding, placing: Binding, column: str | None) -> dict[str, ScheduleRecord]:
    """Reads each label's record. `binder` gives the values, and `placing` their times and labels."""
    at, by = _known(placing, expr.at), [placing.value(x) for x in expr.labels[:1]]
    keys, owners = keys_of(by[0]) if by else ([SHARED], np.zeros((), int))
    times, values, owners = np.broadcast_arrays(at.node.value, _values(binder, expr, column), owners)
    has_value = _has_value(expr, values)
    for x in (at, *by):
        x.check(has_value)
    times, values, owners, has_value = (np.ravel(x) for x in (times, values, owners, has_value))
    counts, intervals = _repeats(binder, expr, has_value)
    # A dose may come later than its row, and all the pulses of a table must agree on when its rows are.
    row_times = _known(placing, expr.time).node.value if expr.is_in_rows else times
    order = np.lexsort((row_times, owners))
    order, records = order[(np.isfinite(row_times) | has_value)[order]], {}
    for key, rows in zip(keys, np.split(order, np.searchsorted(owners[order], range(1, len(keys)))), strict=True):
        if len(rows):
            given = rows.repeat(counts[rows])
            earlier = np.arange(len(given)) - (counts[rows].cumsum() - counts[rows]).repeat(counts[rows])
            record = merged(expr, times[given] + earlier * intervals[given], values[given])
            first, last = row_times[rows[[0, -1]]]
            records[key] = ScheduleRecord(*record, first, last, bool(np.isnan(values[rows]).all()))
    return records


def _repeats(binder: Binding, expr: Schedule, has_value: Array) -> tuple[Array, Array]:
    """Gives the number of times that each row's value is given, and the time from one to the next."""
    if not expr.repeats:
        return has_value.astype(int), np.zeros(len(has_value))
    more, interval = (np.where(has_value, _known(binder, x).node.value, 0) for x in expr.repeats)
    more = np.where(np.isnan(more), 0, more)
    if (is_bad := (more < 0) | (more != np.floor(more))).any():
        raise say.bad_count_of_repeats(expr.repeats[0].span, more[is_bad.argmax()])
    if (is_bad := (more > 0) & ~(np.isfinite(interval) & (interval > 0))).any():
        raise say.bad_interval(expr.repeats[1].span, int(is_bad.argmax()))
    if more.sum() > limits.REPEATED_DOSES:
        raise say.too_many_doses(expr.repeats[0].span, limits.REPEATED_DOSES)
    return has_value + more.astype(int), np.where(more > 0, interval, 0)


def merged(expr: Schedule, times: Array, values: Array) -> tuple[Array, Array]:
    """Puts the values in order of time. Doses at one time add, and measurements at one time must agree."""
    distinct, first, places = np.unique(times, return_index=True, return_inverse=True)
    if is_doses(expr):
        return distinct, np.bincount(places, values, len(distinct))
    if (differs := values != values[first][places]).any():
        raise say.two_measurements(expr.values.span, as_written(expr.time, times[differs.argmax()]), bool(expr.labels))
    return distinct, values[first]


def fitted_records(binder: Binding, expr: Schedule) -> dict[str, ScheduleRecord]:
    """Gives every fitted label a record, which lasts to that label's last row."""
    column, labels = dose_column(binder, expr), expr.labels
    if column is None and expr.is_in_rows and is_doses(expr):
        raise say.no_dose_column(expr.span)
    records = read_records(expr, binder, binder, column)
    keys, owners = keys_of(binder.value(labels[1])) if labels else ([SHARED], np.zeros((), int))
    if (strays := records.keys() - keys) and (idle := keys - records.keys() - {_MISSING}):
        raise say.labels_do_not_meet(labels[0].span, labels[1].span, min(strays), min(idle))
    times, owners = np.broadcast_arrays(binder.value(expr.time).node.value, owners)
    ends = np.full(len(keys), -np.inf)
    np.fmax.at(ends, owners.ravel(), times.ravel())
    for key, end in zip(keys, ends, strict=True):
        record = records.get(key, NOTHING)
        records[key] = record._replace(last=max(record.last, end))
    return records


def bind_schedule(binder: Binding, expr: Schedule, _: Sequence[Value], axes: Dims) -> Value:
    records, source = fitted_records(binder.observed, expr), dose_column(binder, expr)
    return Records(constant(0), axes, expr.span, by_label=records, source=source)


class Assigned:
    """A schedule as it applies to the rows of a solution: `records[owners[row]]` is the row's own."""

    def __init__(self, expr: Schedule, bound: Value, label: Value | None, origins: Array, latest: Array) -> None:
        assert isinstance(bound, Records)
        keys, owners = keys_of(label) if label and expr.labels else ([SHARED], np.zeros((), int))
        self.expr, self.owners = expr, np.broadcast_to(owners, origins.shape)
        self.records = [bound.by_label.get(key, NOTHING) for key in keys]
        is_unknown = np.array([key not in bound.by_label and key != _MISSING for key in keys])[self.owners]
        ends = np.array([x.times[[0, -1]] if len(x.times) else (np.inf, -np.inf) for x in self.records])[self.owners]

        def of_label(row: int) -> str | None:
            return keys[self.owners[row]] if expr.labels else None

        def out_of_range(rows: Array) -> BayesError:
            row = rows[0]
            first, last, start, end = (as_written(expr.time, x) for x in (*ends[row], origins[row], latest[row]))
            if is_doses(expr):
                return say.dose_before_the_start(expr.span, first, start, of_label(row))
            return say.not_measured(expr.values.span, start if start < first else end, first, last, of_label(row))

        is_outside = ends[:, 0] < origins if is_doses(expr) else (origins < ends[:, 0]) | (latest > ends[:, 1])
        self.faults = (
            Fault(is_unknown, lambda rows: say.no_record(expr.span, bound.source, keys[self.owners[rows[0]]])),
            Fault(is_outside, out_of_range),
        )

    @property
    def is_nonnegative(self) -> bool:
        return all(record.values.min(initial=0) >= 0 for record in self.records)

    def jumps(self, row: int, origin: float) -> tuple[Array, Array]:
        """Gives the times since the start at which the state jumps, and by how much."""
        times, values, *_ = self.records[self.owners[row]]
        if is_doses(self.expr):
            return (times - origin)[times >= origin], values[times >= origin]
        slopes = np.diff(values) / np.diff(times)
        is_later = times[1:] > origin
        return (times[:-1][is_later] - origin).clip(0), np.diff(slopes[is_later], prepend=0)

    def level(self, row: int, origin: float) -> float:
        """Gives a measured input's value at the start."""
        times, values, *_ = self.records[self.owners[row]]
        return float(np.interp(origin, times, values)) if len(times) else 1.0
