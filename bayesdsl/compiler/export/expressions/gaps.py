"""Columns whose missing values are imputed."""

from __future__ import annotations

import functools

import numpy as np

from bayesdsl.compiler.export.expressions.lookups import counted_from, integer, numbered
from bayesdsl.compiler.export.text.code import Code, choose, infix
from bayesdsl.compiler.export.text.draft import are_ints
from bayesdsl.compiler.export.text.indexes import At, require_one
from bayesdsl.compiler.export.text.names import name_for
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Filled, Level, Ref, SameText, Text
from bayesdsl.compiler.lower.expressions.gaps import first_in_group, gaps_by_group
from bayesdsl.compiler.messages import of_stan as say


def _observed(w: Writer, expr: Filled, levels: Level | None) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The values; the number of each gap, or -1; and if the rows of a group share a value, each one's first row."""
    data, _, *index = expr.args
    values = w.binder.observed.value(levels or data).node.value
    if values is None or (expr.is_text and not levels):
        raise say.no_translation(expr.span)
    missing = np.isnan(values)
    if not index:
        return values, np.where(missing, missing.cumsum().reshape(values.shape) - 1, -1), None
    groups = w.binder.observed.value(index[0]).node.value
    values = values[np.where(missing, first_in_group(~missing, groups), np.arange(len(values)))]
    return values, gaps_by_group(missing, groups), first_in_group(np.ones(len(groups), bool), groups)


def _unit(w: Writer, expr: Filled, name: str, gaps: np.ndarray, first_rows: np.ndarray | None, at: At) -> At:
    """The unit of a discrete gap. That of an imputed column is its row, so that several columns can share it."""
    if not expr.imputes:
        places = w.pass_data(f"{name}_gap", gaps.clip(0) + 1, expr.dims, "the number of each gap; 1 elsewhere")
    elif first_rows is not None:
        places = w.pass_data(f"{name}_first_row", first_rows + 1, expr.dims, "the first row of each row's group")
    else:
        return at
    return (w.index(places.at(at), at),)


def filled(w: Writer, expr: Filled, at: At, levels: Level | None = None) -> Code:
    """Elements of a column, with its imputed values in the gaps.

    With `levels`, it gives the numbers of the column's categories.
    """
    (data, filling), (values, gaps, first_rows) = expr.args[:2], _observed(w, expr, levels)
    name, values = name_for(expr.imputes or data.span.text), np.nan_to_num(values, nan=1)
    is_unused, is_summed = not w.unused.isdisjoint(w.model.reach([filling])), w.is_changing(filling)
    values = values.astype(int if (is_unused or is_summed) and are_ints(values) else float)
    observed = w.pass_data(f"{name}_observed", values, expr.dims, f"{name}; 1 where it is missing")
    if is_unused or gaps.max() < 0:
        return observed.at(at)
    if is_summed:
        require_one(at)
        flags = w.pass_data(f"{name}_is_missing", gaps >= 0, expr.dims, "", "<lower=0, upper=1>")
        state = w.code(filling, _unit(w, expr, name, gaps, first_rows, at))
        state = state - counted_from(expr.levels, data) if expr.levels and not levels else state
        return choose(flags.at(at), state, observed.at(at))
    with w.defining(expr) as lines:
        stored = w.new_variable(w.name_of(expr, f"{name}_filled"), expr.dims)
        w.fill(stored, expr.dims, observed.at)
        source, note = functools.partial(w.code, filling), f"the places where {name} is missing"
        w.scatter(stored, expr.dims, gaps, filling.dims[0], source, f"{name}_missing", note)
        lines += w.declaration(stored, expr.dims, w.lines)
    w.stored[expr] = stored
    return stored.at(at)


def _filled_behind(w: Writer, value: Expr) -> Filled | None:
    body = w.model.sites[value.name].body if isinstance(value, Ref) else None
    return body if isinstance(body, Filled) else None


def level(w: Writer, expr: Level, at: At) -> Code:
    """The number of each value's category."""
    if w.known(expr) is not None:
        return integer(w, expr, at)
    if (body := _filled_behind(w, value := expr.args[0])) and body.levels == expr.levels:
        return filled(w, body, at, expr)
    return integer(w, value, at) + counted_from(expr.levels, value)


def same_text(w: Writer, expr: SameText, at: At) -> Code | None:
    """A test that imputed text equals a label.

    Imputed text is held as the numbers of its categories.
    """
    label, value = sorted(expr.args, key=lambda x: not isinstance(x, Text))
    if w.known(expr) is not None or not isinstance(label, Text) or not (body := _filled_behind(w, value)):
        return None
    labels = [str(x) for x in body.levels or ()]
    return infix(
        w.written(numbered(value, labels), at), "==", labels.index(label.value) + 1 if label.value in labels else 0
    )
