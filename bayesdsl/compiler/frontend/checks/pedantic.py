"""Warnings of models that are legal, but almost surely not what was meant."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from bayesdsl.compiler.ir.nodes import Apply, Law, Ref, Unknown
from bayesdsl.compiler.library.operators import EXP, SUBTRACT, applies
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages import of_dates, of_space, of_time
from bayesdsl.compiler.messages import of_names as say
from bayesdsl.data.columns import Column
from bayesdsl.data.frequency import frequency_of, usual_gap
from bayesdsl.errors import BayesWarning, Span

# The ways to write a date as one number: for each part after the year, its digits and its greatest value.
_DATE_CODES = {"quarters": ((1, 4),), "months": ((2, 12),), "weeks": ((2, 53),), "days": ((2, 12), (2, 31))}
_LEAST_CODED_DAY = 16_000_101
# A spreadsheet counts days from the end of 1899. These are its numbers for the years 1950 to 2099.
_SERIAL_OF_1970, _FIRST_SERIAL, _LAST_SERIAL = 25_569, 18_264, 73_050
_FEWEST_SERIALS = 4


def links_applied_twice(program: Program) -> Iterator[BayesWarning]:
    """Warns where an inverse link is applied to a value that has already been through it."""
    model = program.ir
    for expr in model.expressions:
        place, link = 0, expr.operator.link if isinstance(expr, Apply) else None
        if isinstance(expr, Law):
            place, link = expr.form.link or (0, None)
        inner = model.behind(expr.args[place]) if link else None
        # exp(exp(x)), written out, is meant.
        if (
            isinstance(inner, Apply)
            and inner.operator.link == link
            and not (applies(expr, EXP) and applies(inner, EXP))
        ):
            yield say.link_twice(expr.span, inner.span)


def _jump_in_dates(steps: np.ndarray, parts: tuple[tuple[int, int], ...]) -> tuple[int, int] | None:
    """If the sorted steps are all dates with these parts, the first two between which the last part starts again."""
    rest = steps
    for digits, greatest in parts[::-1]:
        rest, part = np.divmod(rest, 10**digits)
        if part.min() < 1 or part.max() > greatest:
            return None
    rises = np.diff(steps % 10 ** parts[-1][0])
    # Eight digits are evidence enough, even if every date is the first of its month.
    falls = np.flatnonzero(rises <= 0 if len(parts) > 1 else rises < 0)
    is_date = len(falls) and rest.min() >= 1600 and rest.max() <= 2200
    return (int(steps[falls[0]]), int(steps[falls[0] + 1])) if is_date else None


def _coded_dates(values: np.ndarray, units: Iterable[str]) -> tuple[str, int, int] | None:
    """If the sorted numbers are dates such as 202112: their unit, and two between which the numbers jump."""
    jumps = ((unit, _jump_in_dates(values.astype(np.int64), _DATE_CODES[unit])) for unit in units)
    return next(((unit, *jump) for unit, jump in jumps if jump), None)


def _miscounted_steps(column: Column, time: str, span: Span) -> Iterator[BayesWarning]:
    values = np.unique(column.places)
    if column.text:
        if (frequency := frequency_of(values)) and frequency.unit == "day" and (usual := usual_gap(values)):
            yield of_dates.off_their_step(span, usual[0], values[usual[1]])
    elif coded := _coded_dates(values, _DATE_CODES):
        yield of_time.date_as_number(span, time, *coded)
    elif len(values) >= _FEWEST_SERIALS and values[0] >= _FIRST_SERIAL and values[-1] <= _LAST_SERIAL:
        frequency = frequency_of(days := values - _SERIAL_OF_1970)
        if frequency and frequency.unit != "day":
            yield of_dates.serial_numbers(span, values[0], days[0], frequency.unit)


def dates_as_steps(program: Program) -> Iterator[BayesWarning]:
    """Dates whose steps or differences are not what they seem, as from 202112 to 202201, which is 89."""
    model, table = program.ir, program.table
    times = dict.fromkeys(grid.clock.time for grid in model.time_grids)
    for time in (time for time in times if time in table and not table[time].ranked):
        yield from _miscounted_steps(table[time], time, model.sites[time].span)
    sides = (x for expr in model.expressions if applies(expr, SUBTRACT) for x in expr.args)
    for name, use in {x.name: x for x in sides if isinstance(x, Ref) and x.name in table}.items():
        # The first value rules out nearly every column, with no pass over its rows.
        is_long = table[name].values.ndim == 1 and table[name].values[:1].sum() >= _LEAST_CODED_DAY
        if is_long and name not in times and (coded := _coded_dates(table[name].numbers(), ["days"])):
            yield of_dates.coded_difference(use.span, *coded[1:])


def maps_counted_from_zero(program: Program) -> Iterator[BayesWarning]:
    """Warns where a map's areas may be numbered from 0.

    pandas shows default labels from 0, and we count from 1. Only a row in the last area settles which is meant.
    """
    model, table = program.ir, program.table
    for expr in model.find(Unknown):
        if (law := expr.law) is None or not law.form.family.on_map:
            continue
        areas, matrix = expr.dims[0], law.args[0]
        frames = [table[name] for name in model.reach([matrix], "definition") if name in table]
        if (
            areas.column
            and areas.column in table
            and any(x.counted and x.header is None and x.values.ndim == 2 for x in frames)
        ):
            labels = table[areas.column].labels()
            if len(labels) < areas.size and set(labels) <= set(range(1, areas.size)):
                yield of_space.map_from_zero(matrix.span, areas.size, areas.column)
