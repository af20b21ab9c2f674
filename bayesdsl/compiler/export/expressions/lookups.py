"""Columns, integers, positions and the elements at positions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.export.text.code import Code, NeedsLoop, call, choose, infix, number, truth
from bayesdsl.compiler.export.text.indexes import At, Index, Stored, along, counts, require_one
from bayesdsl.compiler.export.text.names import name_for
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Apply, Gather, Level, OnCells, Positions, Ref, Step
from bayesdsl.compiler.ir.printer import show_expression
from bayesdsl.compiler.library.indexing import EACH_ROW
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.data.labels import Label


def column(w: Writer, ref: Ref, is_int: bool) -> Stored | None:
    """A column under its own name. It keeps the type that it is first needed with."""
    body = w.model.sites[ref.name].body
    if body not in w.stored:
        values = w.known(body)
        assert values is not None
        values, gaps = w.without_gaps(body, values)
        name, values = w.names.of_model[ref.name], values.astype(int if is_int else float)
        bounds = "<lower=0>" if is_int and values.min(initial=0) >= 0 else ""
        w.stored[body] = w.declare_data(name, values, ref.dims, gaps.lstrip("; "), bounds)
    return w.stored[body] if w.stored[body].is_int or not is_int else None


def is_plain_column(w: Writer, expr: Expr) -> bool:
    return isinstance(expr, Ref) and w.model.sites[expr.name].is_column and w.known(expr) is not None


def integer(w: Writer, expr: Expr, at: At) -> Code:
    """The elements, with the type that Stan demands of counts and indexes."""
    if w.are_ints(expr):
        if w.is_literal(expr):
            return number(w.binder.value(expr).node.value)
        own = column(w, expr, is_int=True) if isinstance(expr, Ref) and is_plain_column(w, expr) else None
        return (own or w.passed(expr, is_int=True)).at(at)
    require_one(at)
    if isinstance(expr := w.model.behind(expr), Apply) and expr.operator.name in ("+", "-", "*", "ifelse"):
        places = [along(x.dims, expr.dims, at, bool(x.batch)) for x in expr.args]
        if expr.operator.name == "ifelse":
            yes, no = map(functools.partial(integer, w), expr.args[1:], places[1:])
            return choose(truth(w.code(expr.args[0], places[0])), yes, no)
        left, right = map(functools.partial(integer, w), expr.args, places)
        return infix(left, expr.operator.name, right)
    if not (code := w.code(expr, at)).is_int:
        raise say.not_an_integer(expr.span)
    return code


def counted_from(labels: Sequence[Label | float], expr: Expr) -> int:
    """What must be added to a label to give its position, if the labels are whole numbers that run on by 1."""
    if isinstance(first := labels[0], str) or list(labels) != list(range(int(first), int(first) + len(labels))):
        raise say.unknown_label(expr.span)
    return 1 - int(first)


def numbered(text: Expr, labels: Sequence[Label]) -> Level:
    """The position of each value among the labels."""
    return Level(levels=tuple(map(str, labels)), args=(text,), dims=text.dims, kind=text.kind, span=text.span)


def position(w: Writer, expr: Expr, at: At) -> Index:
    """Stan's index for the positions that an expression counts from 0."""
    source = expr.args[0] if isinstance(expr, Positions | Step) and expr.args else None
    steps = expr.offset if isinstance(expr, Step) else 0
    if isinstance(expr, Apply) and expr.operator is EACH_ROW:
        return at[0]
    if isinstance(source, OnCells) and source.name in (names := source.dims[0].clock.names):
        axis = names.index(source.name)
        if source.dims[0].factors[axis] is expr.mixes[0]:
            return at[0].factors[axis].shifted(steps)
    if (values := w.known(expr)) is None:
        assert source
        if source.is_text:
            return w.index(w.written(numbered(source, expr.mixes[0].names()), at), at)
        return w.index(integer(w, source, at), at).shifted(counted_from(expr.mixes[0].names(), source))
    if not expr.dims:
        return Index(str(int(values) + 1))
    if steps and isinstance(expr, Step) and expr.is_shift and not (w.unfinished or counts(at)):
        # A definition is also computed in the rows that have no such step, but a statement's rows all have it.
        return position(w, replace(expr, offset=0), at).shifted(steps)
    return _passed_positions(w, expr if steps or not source else source, values, expr, at)


def _passed_positions(w: Writer, named: Expr, values: np.ndarray, expr: Expr, at: At) -> Index:
    """A column that holds its own positions keeps its name, and so does one of text, which has no other use."""
    positions, text = values.astype(int) + 1, named.name if isinstance(named, Ref) else named.span.text
    bounds = w.bounds_of_positions(expr.mixes[0]) if expr.mixes else "<lower=1>"
    if (
        isinstance(named, Ref)
        and is_plain_column(w, named)
        and (named.is_text or np.array_equal(w.binder.value(named).node.value, positions))
    ):
        body, name = w.model.sites[named.name].body, w.names.of_model[named.name]
        if w.data_called(name) is None:
            stored = w.declare_data(name, positions, expr.dims, "", bounds)
            if not named.is_text:
                w.stored[body] = stored
        if (passed := w.data_called(name)) is not None and passed.dtype == int and np.array_equal(passed, positions):
            return w.index(Stored(name, 0, True).at(at), at)
    stored = w.pass_data(f"{name_for(text)}_index", positions, expr.dims, f"the position of {text}", bounds)
    return w.index(stored.at(at), at)


def window(w: Writer, pieces: Sequence[Expr], at: At) -> Code | None:
    """The vector of some lookups as a slice, if they are of one step after another of the same sequence."""
    gathers = [
        x for x in pieces if isinstance(x, Gather) and isinstance(x.args[0], Ref) and isinstance(x.args[-1], Step)
    ]
    if len(gathers) < max(len(pieces), 3) or counts(at) or w.is_changing(pieces[0]) and w.state:
        return None
    are_alike = len({(show_expression(x.args[0]), len(x.args), x.dims) for x in gathers}) == 1
    indexes_every_axis = len(gathers[0].args) > len(gathers[0].args[0].dims)
    if not (are_alike and indexes_every_axis):
        return None
    places = [[position(w, x, at[: len(x.dims)]) for x in lookup.args[1:]] for lookup in gathers]
    *groups, first = places[0]
    direction = 1 if places[-1][-1].offset > first.offset else -1
    if places != [[*groups, first.shifted(direction * k)] for k in range(len(places))]:
        return None
    ends = ":".join(f"({x})" if x.offset else str(x) for x in (first, places[-1][-1])[::direction])
    code = w.code(gathers[0].args[0], (*groups, Index(ends, count=str(len(places)))))
    return code if direction == 1 else call("reverse", code)


def gather(w: Writer, expr: Gather, at: At) -> Code | None:
    """Elements of a lookup such as a[g]; None if they are better passed as data."""
    base, *indexes = expr.args
    is_lag = any(isinstance(x, Step) for x in indexes) and not (expr.dims and expr.dims[0].factors)
    if is_lag and w.known(expr) is not None:
        return None
    if any(base.dims[axis].factors for axis in expr.axes):
        return None
    count = max(len(x.dims) for x in indexes)
    first = 0 if expr.by_row else expr.axes[0]
    own, others = at[first : first + count], iter([*at[:first], *at[first + count :]])
    chosen = {axis: position(w, x, own[: len(x.dims)]) for axis, x in zip(expr.axes, indexes, strict=True)}
    inner = tuple(chosen[axis] if axis in chosen else next(others) for axis in range(len(base.dims)))
    # Stan crosses several indexes, where the model pairs them row by row.
    if counts(inner) not in ([], counts(at)) or (len(counts(at)) > 1 and _crossed(inner, own, expr)):
        raise NeedsLoop
    if len(counts(list(chosen.values()))) > len(counts(own)):
        raise NeedsLoop
    return w.written(base, inner)


def _crossed(inner: At, own: At, expr: Gather) -> bool:
    """Whether the rows, which come first in the result, are not the first axis of several in the base."""
    several = [axis for axis, index in enumerate(inner) if counts([index])]
    return bool(expr.by_row and counts(own) and several and (several[0] not in expr.axes or len(counts(own)) > 1))
