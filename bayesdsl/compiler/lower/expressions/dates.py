"""Binding a date's number of days, and the date of a number of days."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.nodes import Dated, Days
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_dates as say
from bayesdsl.data.columns import Column, date_column
from bayesdsl.data.dates import FIRST_DAY, LAST_DAY, Dates
from bayesdsl.errors import Span
from bayesdsl.graph import arrays
from bayesdsl.graph.node import constant

# The labels of a date that depends on a parameter. It has none, and its node holds the days themselves.
_UNKNOWN = ()


def require_dates(column: Column, span: Span) -> Dates:
    """New data may have other things where the fitted data had dates."""
    if not isinstance(column.dates, Dates):
        raise say.not_a_date(span, column.dates, column.text is not None)
    return column.dates


def bind_days(_: Binding, expr: Days, args: Sequence[Value], axes: Dims) -> Value:
    value = args[0]
    column = value.as_column() if value.node.known else Column(np.zeros(0), value.text)
    if value.text == _UNKNOWN or (value.node.known and column.missing.all()):
        return replace(value, text=None, column=None)
    dates = require_dates(column, expr.span)
    days = dates.in_utc(expr.zones) if expr.zones else dates.days
    node = constant(column.recoded(days)) if value.node.known else arrays.take(constant(days), value.node)
    return replace(value, node=node, text=None, column=None)


def bind_dated(_: Binding, expr: Dated, args: Sequence[Value], axes: Dims) -> Value:
    value = args[0].at(expr.span)
    if not value.node.known:
        return replace(value, text=_UNKNOWN, column=None)
    days = np.asarray(value.node.value, float)
    if (np.isfinite(days) & ((days < FIRST_DAY) | (days > LAST_DAY))).any():
        raise say.out_of_calendar(expr.span)
    column = date_column(days, expr.zones)
    return replace(value, node=constant(column.values), text=column.text, column=column)
