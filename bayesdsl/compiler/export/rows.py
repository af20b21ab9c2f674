"""Values that are put together from rows: by cell, by group, or with their gaps filled."""

from __future__ import annotations

import numpy as np

from bayesdsl.compiler.export.code import Code, call, choose, infix, require_scalars
from bayesdsl.compiler.export.draft import are_ints
from bayesdsl.compiler.export.indexes import At, require_one
from bayesdsl.compiler.export.lookups import counted_from, integer, numbered
from bayesdsl.compiler.export.names import name_for
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.grouped import GroupStatistic, OfGroup
from bayesdsl.compiler.ir.nodes import Filled, GroupValue, Level, OnCells, Ref, SameText, Text
from bayesdsl.compiler.lower.calendar import Calendar
from bayesdsl.compiler.lower.gaps import first_in_group, gaps_by_group
from bayesdsl.compiler.lower.lookups import first_rows
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.graph.segments import Segments


def _filled_behind(w: Writer, value: Expr) -> Filled | None:
    body = w.model.sites[value.name].body if isinstance(value, Ref) else None
    return body if isinstance(body, Filled) else None


def level(w: Writer, expr: Level, at: At) -> Code:
    if w.known(expr) is not None:
        return integer(w, expr, at)
    if (body := _filled_behind(w, value := expr.args[0])) and body.levels == expr.levels:
        return filled(w, body, at, expr)
    return integer(w, value, at) + counted_from(expr.levels, value)


def same_text(w: Writer, expr: SameText, at: At) -> Code | None:
    """Imputed text is held as the numbers of its categories."""
    label, value = sorted(expr.args, key=lambda x: not isinstance(x, Text))
    if w.known(expr) is not None or not isinstance(label, Text) or not (body := _filled_behind(w, value)):
        return None
    labels = [str(x) for x in body.levels or ()]
    return infix(
        w.written(numbered(value, labels), at), "==", labels.index(label.value) + 1 if label.value in labels else 0
    )


def on_cells(w: Writer, expr: OnCells, at: At) -> Code | None:
    """A column with imputed values is looked up by the row of each cell."""
    if w.known(expr) is not None:
        values, gaps = w.without_gaps(expr, w.binder.value(expr).node.value)
        note = f"{expr.name} for each {' and '.join(expr.dims[0].clock.names)}{gaps}"
        return w.pass_data(f"{expr.name}_by_{expr.dims[0].clock.time}", values, expr.dims, note).at(at)
    return _from_rows(w, expr, _cell_rows(w, expr), at)


def _cell_rows(w: Writer, expr: OnCells) -> np.ndarray:
    cells = Calendar(expr.dims[0]).cells_of_rows(w.binder)
    rows, usable = np.zeros(expr.dims[0].size, int), cells >= 0
    for fault in w.binder.value(expr.args[0]).faults:
        usable = usable & ~fault.bad
    rows[:] = usable.argmax()
    rows[cells[usable]] = np.flatnonzero(usable)
    return rows


def _from_rows(w: Writer, expr: OnCells | GroupValue, rows: np.ndarray, at: At) -> Code:
    (source,), dim = expr.args, expr.dims[0]
    of = " and ".join(dim.clock.names)
    stored = w.pass_data(
        f"row_of_{name_for(of)}", rows + 1, (dim,), f"a row for each {of}", w.bounds_of_positions(source.dims[0])
    )
    return w.written(source, (w.index(stored.at(at[:1]), at), *at[1:]))


def group_value(w: Writer, expr: GroupValue, at: At) -> Code | None:
    if expr.args and not expr.is_by_label:
        return w.written(expr.args[0], at)
    if (values := w.known(expr)) is not None:
        return w.pass_data(f"{expr.name}_by_{expr.index}", values, expr.dims, f"{expr.name} for each {expr.index}").at(
            at
        )
    index = w.binder.observed.site(expr.index).as_column()
    rows = first_rows(w.binder.value(expr.args[0]), index, expr.index, list(expr.dims[0].names()))
    return _from_rows(w, expr, rows, at)


def of_group(w: Writer, expr: OfGroup, at: At) -> Code | None:
    """A statistic of parameters in each group, from the rows sorted by their groups."""
    statistic = expr.args[0]
    if w.known(expr) is not None or not isinstance(statistic, GroupStatistic):
        return None
    x, *indexes = statistic.args
    labels, asked = ([w.binder.value(index).node.value for index in own] for own in (indexes, expr.args[1:]))
    if not all(map(np.array_equal, labels, asked)) or np.isnan(labels).any() or statistic.statistic.name == "median":
        return None
    groups, by = Segments.of(labels), name_for(" ".join(index.span.text for index in indexes))
    dim = w.axis(len(groups.sizes), f"{by}_groups")
    note = f"the rows, sorted by {by}"
    if statistic not in w.stored:
        rows = w.pass_data(f"rows_by_{by}", np.argsort(groups.of_row, kind="stable") + 1, expr.dims, note)
        ends = np.cumsum(groups.sizes)
        first = w.pass_data(f"{by}_first", ends - groups.sizes + 1, (dim,), f"where each {by} starts in {rows.name}")
        last = w.pass_data(f"{by}_last", ends, (dim,), f"where each {by} ends in {rows.name}")
        with w.defining(expr) as lines:
            values = w.whole(x, w.all_of(x.dims)) if isinstance(x, Ref) else w.define(x).at(w.all_of(x.dims))
            function = {"var": "variance"}.get(statistic.statistic.name, statistic.statistic.name)
            stored = w.new_variable(w.names.new(f"{function}_by_{by}"), (dim,))

            def reduced(own: At) -> Code:
                require_scalars(start := first.at(own))
                return call(function, Code(f"{values.operand()}[{rows.name}[{start}:{last.at(own)}]]"))

            w.fill(stored, (dim,), reduced)
            lines += w.declaration(stored, (dim,), w.lines)
        w.stored[statistic] = stored
    numbers = w.pass_data(f"{by}_group", groups.of_row + 1, expr.dims, f"each row's {by}", w.bounds_of_positions(dim))
    return w.stored[statistic].at([w.index(numbers.at(at), at)])


def filled(w: Writer, expr: Filled, at: At, levels: Level | None = None) -> Code:
    """A column with its missing values imputed. With `levels`, it gives the numbers of the column's categories."""
    data, filling, *index = expr.args
    name = name_for(expr.imputes or data.span.text)
    values = w.binder.observed.value(levels or data).node.value
    if values is None or (expr.is_text and not levels):
        raise say.no_translation(expr.span)
    gaps = np.where(missing := np.isnan(values), missing.cumsum().reshape(values.shape) - 1, -1)
    rows = np.arange(len(values))
    if index:
        groups = w.binder.observed.value(index[0]).node.value
        gaps, rows = gaps_by_group(missing, groups), first_in_group(np.ones(len(groups), bool), groups)
        values = values[np.where(missing, first_in_group(~missing, groups), np.arange(len(values)))]
    is_unused = not w.unused.isdisjoint(w.model.reach([filling]))
    is_whole = is_unused or w.is_changing(filling)
    values = np.nan_to_num(values, nan=1).astype(int if is_whole and are_ints(np.nan_to_num(values)) else float)
    observed = w.pass_data(f"{name}_observed", values, expr.dims, f"{name}; 1 where it is missing")
    if is_unused or not (gaps >= 0).any():
        return observed.at(at)
    if is_whole:
        require_one(at)
        flags = w.pass_data(f"{name}_is_missing", gaps >= 0, expr.dims, "", "<lower=0, upper=1>")
        unit = (
            (
                w.index(
                    w.pass_data(f"{name}_first_row", rows + 1, expr.dims, "the first row of each row's group").at(at),
                    at,
                ),
            )
            if index
            else at
        )
        state = w.code(filling, unit)
        state = state - counted_from(expr.levels, data) if expr.levels and not levels else state
        return choose(flags.at(at), state, observed.at(at))
    with w.defining(expr) as lines:
        is_site = expr.imputes and w.model.sites[expr.imputes].body is expr
        own = w.names.of_model[expr.imputes] if expr.imputes and is_site else w.names.new(f"{name}_filled")
        stored = w.new_variable(own, expr.dims)
        w.fill(stored, expr.dims, observed.at)
        w.scatter(
            stored,
            expr.dims,
            gaps,
            filling.dims[0],
            lambda places: w.code(filling, places),
            f"{name}_missing",
            f"the places where {name} is missing",
        )
        lines += w.declaration(stored, expr.dims, w.lines)
    w.stored[expr] = stored
    return stored.at(at)
