"""Values that are put together from rows: by cell, or by group."""

from __future__ import annotations

import numpy as np

from bayesdsl.compiler.export.text.code import Code, call, require_scalars
from bayesdsl.compiler.export.text.indexes import At
from bayesdsl.compiler.export.text.names import name_for
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.grouped import GroupStatistic, OfGroup
from bayesdsl.compiler.ir.nodes import GroupValue, OnCells, Ref
from bayesdsl.compiler.lower.calendar import Calendar
from bayesdsl.compiler.lower.expressions.lookups import first_rows
from bayesdsl.graph.segments import Segments


def on_cells(w: Writer, expr: OnCells, at: At) -> Code | None:
    """A column's value in each cell of a grid.

    A column with imputed values is looked up by the row of each cell.
    """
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
    """A column's value for each group."""
    if expr.args and not expr.is_by_label:
        return w.written(expr.args[0], at)
    if (values := w.known(expr)) is not None:
        note = f"{expr.name} for each {expr.index}"
        return w.pass_data(f"{expr.name}_by_{expr.index}", values, expr.dims, note).at(at)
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
