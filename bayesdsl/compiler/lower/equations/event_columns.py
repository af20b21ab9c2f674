"""The columns by which a table in NONMEM's layout changes what a row means.

No column has a meaning here for its name alone. So a model is refused if it would pass over one of these that matters.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import Ref, Schedule
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.equations.schedules import dose_column, is_doses, rows_with_doses
from bayesdsl.compiler.lower.terms import rows_of_line
from bayesdsl.compiler.messages import of_event_columns as say
from bayesdsl.data.columns import Column
from bayesdsl.graph.node import ordered
from bayesdsl.graph.op import Array

# The columns that are not 0 where a dose is more than one jump. Those of one entry say the same thing.
_KINDS_OF_DOSE = {("RATE", "DUR", "TINF"): say.infusion, ("ADDL",): say.additional_doses, ("SS",): say.steady_state}
# These are not 0 in a row that has no measurement.
UNMEASURED = ("MDV", "EVID")
# These say what was measured.
_MEASURED_KINDS = {"CMT", "DVID"}
# A pulse that reads one of these may take only some of the doses.
_SELECTING = {"RATE", "DUR", "TINF", "SS", "CMT", "EVID"}
# The values of EVID that give a dose, those that give none, and those that empty the states.
_DOSE, _NO_DOSE, _RESET = (1, 4), (0, 2, 3), (3, 4)


def _named(table: Mapping[str, Column], names: Collection[str], length: int) -> Iterator[tuple[str, Array]]:
    """Gives the columns that have these names in any case, and that can be of this table."""
    for name in (name for name in table if name.upper() in names):
        if (column := table[name]).values.shape in ((), (length,)):
            yield name, np.broadcast_to(column.values + bool(column.text), length)


def _is_set(values: Array) -> Array:
    return np.asarray(np.nan_to_num(values) != 0)


def _differ(values: Array, *groups: Array) -> bool:
    """Says whether two rows that are alike in `groups` have different values."""
    table = np.nan_to_num(np.c_[np.zeros(len(values)), *groups, values][~np.isnan(values)])
    return len(np.unique(table, axis=0)) > len(np.unique(table[:, :-1], axis=0))


def _names_in(binder: Binding, *roots: Expr) -> set[str]:
    return {name.upper() for name in binder.model.reach(roots, "definition")}


def refuse_ignored_columns(binder: Binding, table: Mapping[str, Column], given: Collection[str]) -> None:
    """`table` has all the columns, used or not, and `given` names those that the binder takes from it."""
    model = binder.model
    pulses = [x for x in model.find(Schedule) if is_doses(x) and x.at.dims]
    columns = {x: dose_column(binder.observed, x) for x in pulses}
    doses = {x: rows_with_doses(binder, x, column) for x, column in columns.items() if column and column in given}
    for expr, rows in doses.items():
        any_dose = np.any([other for x, other in doses.items() if x.at.dims == expr.at.dims], 0)
        _check_doses(binder, expr, rows, any_dose, table)
        _check_resets(binder, expr, len(rows), table)
    for dims in {x.at.dims for x in doses}:
        _check_amounts(binder, {x: rows for x, rows in doses.items() if x.at.dims == dims}, table)
    times = {x.time.dims for x in pulses}
    for line in (x for x in model.lines if x.outcome in given and x.batch in times and x.value.dims == x.batch):
        _check_measurements(binder, line, table)


def _check_doses(binder: Binding, expr: Schedule, rows: Array, any_dose: Array, table: Mapping[str, Column]) -> None:
    used = _names_in(binder, expr)
    for names, error in _KINDS_OF_DOSE.items():
        for name, values in _named(table, names if used.isdisjoint(names) else (), len(rows)):
            # A column such as `rate`, with values where there is no dose, is about something else.
            if _is_set(values[rows]).any() and (name.isupper() or not _is_set(values[~any_dose]).any()):
                raise error(expr.span, name, int((_is_set(values) & rows).argmax()), expr.values.span, expr.at.span)
    for name, values in _named(table, {"II"} - used if "ADDL" in used else (), len(rows)):
        if (rows & _is_set(values)).any():
            raise say.interval(expr.span, name)
    for name, values in _named(table, {"CMT"} - used, len(rows)):
        if _differ(values[rows]):
            raise say.doses_of_several_kinds(expr.span, name, expr.values.span)
    for name, values in _named(table, {"EVID"} - used, len(rows)):
        if (strays := rows & np.isin(values, _NO_DOSE)).any() and _is_set(values).any():
            raise say.not_a_dose(expr.span, name, int(strays.argmax()), expr.values.span)


def _check_amounts(binder: Binding, doses: Mapping[Schedule, Array], table: Mapping[str, Column]) -> None:
    """Each dose in AMT must be given by one of the table's pulses. `doses` has the rows that each of them gives."""
    span, is_given = next(iter(doses)).span, np.any(list(doses.values()), 0)
    length, used = len(is_given), _names_in(binder, *doses)
    events = next((values for _, values in _named(table, {"EVID"}, length)), np.full(length, np.nan))
    for name, amounts in _named(table, {"AMT"}, length):
        # A question may have set the amounts to others than the table's.
        if name in binder.table and (column := binder.site(name).node).known and column.shape == amounts.shape:
            amounts = column.value
        is_dose = _is_set(amounts) & ~np.isin(events, _NO_DOSE)
        if (unknown := np.isin(events, _DOSE) & np.isnan(amounts) & ~is_given).any():
            raise say.dose_without_amount(span, name, int(unknown.argmax()))
        if (lost := is_dose & ~is_given).any() and (selecting := dict(_named(table, used & _SELECTING, length))):
            row = int(lost.argmax())
            raise say.dose_not_given(span, name, row, {x: values[row] for x, values in selecting.items()})
        for expr, rows in doses.items():
            for rate, values in _named(table, {"RATE"} & _names_in(binder, expr.at), length):
                if (coded := rows & is_dose & (values < 0)).any():
                    raise say.rate_is_a_code(expr.span, rate, int(coded.argmax()))


def _check_resets(binder: Binding, expr: Schedule, length: int, table: Mapping[str, Column]) -> None:
    """A reset changes nothing only in a system's first row."""
    for name, values in _named(table, {"CMT"}, length):
        if (values < 0).any():
            raise say.reset(expr.span, name, int((values < 0).argmax()), expr.time.span)
    for name, values in _named(table, {"EVID"}, length):
        clock = expr.time if expr.is_in_rows else expr.at
        times = np.broadcast_to(binder.value(clock).node.value, length)
        labels = np.broadcast_to(binder.value(expr.labels[0]).node.value if expr.labels else 0, length)
        _, first, systems = np.unique(labels, return_index=True, return_inverse=True)
        earliest = np.full(len(first), np.inf)
        np.fmin.at(earliest, systems, times)
        is_later = (np.arange(length) > first[systems]) | (times > earliest[systems])
        if (resets := np.isin(values, _RESET) & is_later).any():
            raise say.reset(expr.span, name, int(resets.argmax()), expr.time.span)


def _check_measurements(binder: Binding, line: Line, table: Mapping[str, Column]) -> None:
    length, outcome = binder.dim(line.batch[0]).size, str(line.outcome)
    if outcome not in table or table[outcome].values.shape != (length,):
        return
    rows = ~table[outcome].missing & (rows_of_line(binder, line, length) if line.is_restricted else True)
    used = {name.upper() for name in _read_by(binder, line)}
    # A line that reads one of two such columns may have dealt with the rows that it marks, but with no others.
    is_marked = np.any([_is_set(values) for _, values in _named(table, used & set(UNMEASURED), length)], 0)
    for name, values in _named(table, set(UNMEASURED) - used, length):
        if (unmeasured := rows & _is_set(values) & ~is_marked).any():
            raise say.not_a_measurement(line.span, name, int(unmeasured.argmax()), outcome)
    for name, values in _named(table, {"CENS"} - used, length):
        if (censored := rows & _is_set(values)).any():
            raise say.censored_measurement(line.span, name, int(censored.argmax()), outcome)
    kinds = [values[rows] for _, values in _named(table, used & _MEASURED_KINDS, length)]
    for name, values in _named(table, _MEASURED_KINDS - used, length):
        if _differ(values[rows], *kinds):
            raise say.measurements_of_several_kinds(line.span, name, outcome)


def _read_by(binder: Binding, line: Line) -> Iterator[str]:
    """Gives the names that a line uses in its own rows, which leaves out those that only place the doses."""
    sites = binder.model.sites

    def inputs(expr: Expr) -> Sequence[Expr]:
        if isinstance(expr, Ref):
            return [sites[expr.name].body] if sites[expr.name].role == "definition" else []
        return () if isinstance(expr, Schedule) else expr.args

    return (x.name for x in ordered(line.parts(), inputs) if isinstance(x, Ref))
