"""Which doses, and which measured inputs, apply in a question.

New data without their column leaves each label those that were fitted. With it, a label's new rows are its whole
regimen, unless they all come after its fitted rows: then they carry on from those.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Schedule
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.library.dates import as_written
from bayesdsl.compiler.lower.equations.schedules import (
    Records,
    ScheduleRecord,
    dose_column,
    fitted_records,
    is_doses,
    merged,
    read_records,
)
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.compiler.query.binding import NewDataBinder
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError, BayesWarning, Span
from bayesdsl.graph.node import constant
from bayesdsl.graph.op import Array


def dosed_labels(model: ModelIR) -> set[str]:
    """Finds the index columns whose labels each have doses or measurements of their own."""
    return set(model.reach([label for x in model.find(Schedule) for label in x.labels[1:]], "definition"))


def unmeasured_rows(program: Program, outcome: str) -> Array:
    """Finds the rows of a table with doses that lack this outcome. In any other table it gives False."""
    is_among_doses = any(x.line.is_among_doses for x in outcomes_of(program.ir)[outcome])
    return program.table[outcome].missing if is_among_doses else np.array(False)


def _names(model: ModelIR, *roots: Expr) -> Mapping[str, Span]:
    return model.reach(roots, "definition")


def _new_records(binder: NewDataBinder, expr: Schedule) -> dict[str, ScheduleRecord] | None:
    """Reads the records that new rows give, if they give any."""
    model, fitted = binder.model, binder.observed.model
    column, names = dose_column(binder.observed, expr), _names(fitted, expr.values)
    if expr.is_in_rows:
        # Any other column may be there for the sake of another line.
        sources = [x for x in names if column in _names(fitted, fitted.sites[x].use())]
        placing, repeats = _names(fitted, expr.time, *expr.labels), _names(fitted, *expr.repeats)
        if binder.new.keys().isdisjoint(sources):
            for name in (model.intervened & names.keys() | binder.new.keys() & repeats.keys()) - placing.keys():
                raise say.set_without_doses({**names, **repeats}[name], str(column))
            return None
        for name in model.intervened & placing.keys():
            raise say.doses_would_move(name, expr.span, str(column))
    elif binder.new.keys().isdisjoint(_names(fitted, expr.values, expr.at, *expr.repeats, *expr.labels[:1])):
        return None
    return read_records(expr, binder, binder, column)


def _given_records(binder: NewDataBinder, expr: Schedule) -> dict[str, ScheduleRecord]:
    """As `_new_records`. A label that has a value for any pulse of the table is blank for none of them."""
    records = _new_records(binder, expr) or {}
    pulses = [x for x in binder.model.find(Schedule) if is_doses(x) and x.at.dims == expr.at.dims]
    for other in (x for x in pulses if is_doses(expr) and x is not expr and any(r.is_blank for r in records.values())):
        filled = {key for key, record in (_new_records(binder, other) or {}).items() if not record.is_blank}
        records |= {key: records[key]._replace(is_blank=False) for key in filled & records.keys()}
    return records


def _is_carried_on(fitted: ScheduleRecord, new: ScheduleRecord) -> bool:
    return new.is_blank or (new.first >= fitted.last and new.first > fitted.first)


def _joined(expr: Schedule, fitted: ScheduleRecord | None, new: ScheduleRecord) -> ScheduleRecord:
    if fitted is None or not _is_carried_on(fitted, new):
        return new
    # New rows may begin with a copy of the last fitted one.
    kept = ~np.isin(fitted.times, new.times) | (is_doses(expr) and new.first > fitted.last)
    return ScheduleRecord(*merged(expr, np.r_[fitted.times[kept], new.times], np.r_[fitted.values[kept], new.values]))


def _has_new_table(binder: NewDataBinder, expr: Schedule) -> bool:
    return any(dim in binder.model.resized for dim in expr.at.dims)


def _records(binder: NewDataBinder, expr: Schedule) -> Mapping[str, ScheduleRecord]:
    fitted = fitted_records(binder.observed, expr)
    if _has_new_table(binder, expr):
        return fitted | {key: _joined(expr, fitted.get(key), x) for key, x in _given_records(binder, expr).items()}
    # To set the rows' time or label asks about that time or label. It does not move the doses there.
    placing = _names(binder.observed.model, expr.time, *expr.labels[1:])
    stays = expr.is_in_rows and not binder.model.intervened.isdisjoint(placing)
    return fitted | read_records(expr, binder, binder.observed if stays else binder, dose_column(binder.observed, expr))


def bind_regimen(binder: NewDataBinder, expr: Schedule, _: Sequence[Value], axes: Dims) -> Value:
    return Records(
        constant(0), axes, expr.span, by_label=_records(binder, expr), source=dose_column(binder.observed, expr)
    )


def doubtful_regimens(binder: NewDataBinder) -> Iterator[BayesWarning]:
    """Warns of new rows that drop fitted doses which they may have been meant to keep, or that repeat a single dose."""
    for expr in (x for x in binder.model.find(Schedule) if is_doses(x) and _has_new_table(binder, x)):
        # Whatever needs doses that cannot be had says so later.
        with contextlib.suppress(BayesError):
            yield from itertools.islice(_doubts(binder, expr), 1)


def _doubts(binder: NewDataBinder, expr: Schedule) -> Iterator[BayesWarning]:
    new, column = _given_records(binder, expr), str(dose_column(binder.observed, expr))
    fitted = fitted_records(binder.observed, expr) if new else {}
    is_repeated = expr.is_in_rows and column in binder.new and not any(binder.new[column].values.strides)
    for key, record in new.items():
        if is_repeated and len(record.times) > 1 and not np.nan_to_num(binder.table[column].values).all():
            yield say.dose_in_every_row(expr.span, column)
        if key in fitted and len(times := fitted[key].times) and not _is_carried_on(fitted[key], record):
            is_late = expr.is_in_rows and times[0] < record.first
            if is_late or (times[0] < record.last and not len(record.times)):
                yield say.doses_dropped(expr.span, column, key, as_written(expr.time, times[0]))


def on_dose_rows(binder: NewDataBinder, name: str, column: Column) -> Column:
    """A dose that is set for all the rows is the size of each dose. The rows that have none are left without."""
    for expr in binder.model.find(Schedule):
        if is_doses(expr) and expr.is_in_rows and dose_column(binder.observed, expr) == name:
            if _has_new_table(binder, expr) and name not in binder.new:
                raise say.no_dose_rows(expr.span, name)
            given = binder.site(name).node.value
            is_dose = np.nan_to_num(given) != 0
            # A column that is the same in all of a label's rows does not say which of them are doses.
            labels = binder.value(expr.labels[0]).node.value if expr.labels else np.zeros(len(given))
            if np.isin(labels[is_dose], labels[~is_dose]).any():
                return replace(column, values=np.where(is_dose, column.values, given), index=None)
    return column
