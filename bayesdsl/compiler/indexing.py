"""Indexing. An index is a label, never a raw position: one that names no element is an error."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.alignment import elementwise
from bayesdsl.compiler.scope import Scope
from bayesdsl.compiler.values import Axis, Fault, Value, check_size, derive, operands, shape_of
from bayesdsl.data.columns import Label
from bayesdsl.errors import BayesError, ModelError, Span, counted, listing, suggest
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant
from bayesdsl.syntax.tree import Expression, Index, Operation


def positions(scope: Scope, index: Value, axis: Axis, owner: str) -> Value:
    """The position on the axis, counted from 0, of each label in `index`."""
    if not index.node.known:
        return replace(index, node=_drawn_positions(index.node, axis))
    column = index.as_column()
    found, inverse = np.unique(column.values, return_inverse=True)
    # Labels match by their text, so 3 in new data finds the label "3" of a column that was read as text.
    lookup = {_key(label): place for place, label in enumerate(axis.labels)} if axis.labels else None
    labels: list[Label | None] = [
        None if not float(value).is_integer() else column.text[int(value)] if column.text else int(value)
        for value in found
    ]
    places = np.array([_place(label, lookup, axis.size) for label in labels])[inverse].reshape(column.values.shape)
    faults = index.faults
    if (bad := (places < 0) & ~column.missing).any():
        unseen = [label for label in labels if label is not None and _place(label, lookup, axis.size) < 0]
        advice = scope.unseen(axis, unseen) if unseen else None
        faults += (Fault(bad, lambda rows: _bad_label(index, rows, axis, owner, advice)),)
    return Value(constant(np.maximum(places, 0)), index.axes, index.span, index.looped, faults=faults)


def _key(label: Label) -> str:
    return str(int(label) if isinstance(label, bool) else label)


def _place(label: Label | None, lookup: dict[str, int] | None, size: int) -> int:
    if label is not None and lookup is not None:
        return lookup.get(_key(label), -1)
    return label - 1 if isinstance(label, int) and 1 <= label <= size else -1


def _drawn_positions(index: Node, axis: Axis) -> Node:
    """For an index that is simulated. A value that names no element gets NaN, which no arithmetic can make valid."""
    numbers = [label if isinstance(label, int) else np.inf for label in axis.names()]
    matches = maths.equal(arrays.add_axis(index), constant(numbers))
    counted_from_one = arrays.sum_over(matches * constant(np.arange(1, axis.size + 1)), -1)
    return maths.where(counted_from_one, counted_from_one - 1, constant(np.nan))


def _bad_label(index: Value, rows: np.ndarray, axis: Axis, owner: str, advice: str | None) -> BayesError:
    value = np.ravel(index.as_column().plain())[rows[0]]
    name, place = index.span.text, f" in row {rows[0] + 1:,}" if index.axes and index.axes[0].rows else ""
    if not isinstance(value, str) and not float(value).is_integer():
        hint = "an index holds whole numbers or text; use a measured quantity as a predictor, as in b*" + name
        return ModelError(f"'{name}' is used as an index, but it is {value:g}{place}", index.span, hint)
    label = value if isinstance(value, str) else str(int(value))
    known = f"its labels are {listing(axis.labels)}" if axis.labels else f"its labels are 1 to {axis.size:,}"
    closest = suggest(label, map(str, axis.names())) if isinstance(value, str) and axis.labels else None
    source = f", which '{name}' has{place}" if name.strip("\"'") != label else ""
    hint = closest or (f"{known}; {advice}" if advice and source else known)
    return ModelError(f"'{owner}' has no element with the label '{label}'{source}", index.span, hint)


def _selector(scope: Scope, expression: Expression, axis: Axis, owner: str) -> Value:
    index = scope.evaluate(expression)
    if len(index.axes) > 1:
        raise ModelError(f"'{index.span.text}' has {index.describe()}, so it cannot be an index", index.span)
    if not index.node.known and not scope.is_countable(index.node):
        hint = "an index must come from the data; sum a discrete unknown out with custom( )"
        raise ModelError(f"'{index.span.text}' is used as an index, but depends on a parameter", index.span, hint)
    scope.note_indexed(axis)
    chosen = positions(scope, index, axis, owner)
    return chosen if chosen.axes else chosen.check()


def _current_row(base: Value, axis: Axis, span: Span) -> Value:
    if axis.column:
        problem = f"'{base.span.text}' has an element for each label of '{axis.column}', not for each row"
        raise ModelError(problem, span, f"write {base.span.text}[{axis.column}]")
    return Value(constant(np.arange(axis.size)), (axis,), span, looped=True)


def index(scope: Scope, node: Index) -> Value:
    if (element := scope.element(node)) is not None:
        return element
    base, span, written = scope.evaluate(node.base), node.span, list(node.indexes)
    by_row = scope.is_row_index(written[0])
    if by_row and len(written) == 1 and not base.axes:
        return base
    # One index into a vector per row, such as u[g][2], looks inside each row.
    inside_rows = base.looped and len(written) == 1 and len(base.axes) == 2 and not by_row
    if len(written) > len(base.axes):
        problem = f"'{base.span.text}' has {base.describe()}, so it cannot take {counted(len(written), 'index')}"
        raise ModelError(problem.replace("indexs", "indexes"), span)
    written = [None, *written] if inside_rows else written + [None] * (len(base.axes) - len(written))
    selectors: list[Value | None] = []
    for place, (expression, axis) in enumerate(zip(written, base.axes, strict=True)):
        if scope.is_row_index(expression) or (inside_rows and place == 0):
            selectors.append(_current_row(base, axis, span))
        else:
            selectors.append(None if expression is None else _selector(scope, expression, axis, base.span.text))
    keeps_rows = by_row or inside_rows or written[0] is None
    result = _select(scope, base, selectors, keeps_rows, span)
    if base.is_text:
        return replace(result, column=replace(base.as_column(), values=result.node.value))
    return result


def _is_per_row(selector: Value) -> bool:
    """Whether it names one element for each row or label, as g does, rather than a set of them, as 1:3 does."""
    return selector.looped or not selector.axes or selector.axes[0].rows or bool(selector.axes[0].column)


def _checked_rows(base: Value, rows: Value, known: bool) -> Value:
    """The base, once the rows that are taken from it are found usable."""
    taken = np.isin(np.arange(base.axes[0].size), rows.node.value) if known and base.faults else None
    return base.check(taken)


def _take_columns(x: Node, columns: Node) -> Node:
    taken = arrays.take(arrays.transpose(x), columns)
    return arrays.transpose(taken) if columns.shape else taken


def _select(scope: Scope, base: Value, selectors: list[Value | None], keeps_rows: bool, span: Span) -> Value:
    """`selectors` has the positions for each axis, or None for all of it."""
    chosen = [selector for selector in selectors if selector]
    x, axes, looped = operands([base, *chosen])[0], list(base.axes), base.looped and keeps_rows
    if not keeps_rows:
        base = _checked_rows(base, chosen[0], all(value.node.known for value in (base, *chosen)))
    for place, selector in reversed(list(enumerate(selectors))):
        if selector and not selector.axes and selector.node.known:
            x = arrays.pick(x, int(selector.node.value), place)
            del axes[place], selectors[place]
    rows, columns = [*selectors, None, None][:2]
    if rows and columns and _is_per_row(rows) and _is_per_row(columns):
        cells = elementwise(scope, lambda row, column: row * axes[1].size + column, [rows, columns], span)
        x, axes, looped = arrays.take(arrays.reshape(x, (x.size,)), cells.node), list(cells.axes), cells.looped
    else:
        if columns:
            check_size(shape_of((axes[0], *columns.axes)), span)
            x, axes = _take_columns(x, columns.node), [axes[0], *columns.axes]
        if rows:
            check_size(shape_of((*rows.axes, *axes[1:])), span)
            x, axes = x if keeps_rows else arrays.take(x, rows.node), [*rows.axes, *axes[1:]]
            looped = rows.looped or (_is_per_row(rows) and len(axes) == 2)
        if columns and columns.axes and _is_per_row(columns):
            # X[, g] is a vector for each row of g, and a loop over rows is always the first axis.
            x, axes, looped, base = arrays.transpose(x), axes[::-1], True, base.check()
    result = derive(x, tuple(axes), span, [base, *chosen], looped and bool(axes))
    return result if any(axis.column for axis in axes) else replace(result, bare=None)


def partial_sum(scope: Scope, node: Expression, span: Span) -> Value | None:
    """sum(d[1:k]) with a k for each row, or None if the expression is not of that form."""
    if not isinstance(node, Index) or len(node.indexes) != 1:
        return None
    ends = node.indexes[0]
    if not isinstance(ends, Operation) or ends.operators != (":",):
        return None
    if not any(scope.evaluate(end).axes or not scope.evaluate(end).node.known for end in ends.operands):
        return None
    base = scope.number(node.base).check()
    if len(base.axes) != 1:
        raise ModelError(f"'{base.span.text}' has {base.describe()}, but a partial sum needs a vector", base.span)
    first, last = (_selector(scope, end, base.axes[0], base.span.text) for end in ends.operands)
    running = arrays.cumsum(base.node)

    def between(start: Node, stop: Node) -> Node:
        if start.known and not np.any(start.value):
            return arrays.take(running, stop)
        low, high = maths.minimum(start, stop), maths.maximum(start, stop)
        return arrays.take(running, high) - arrays.take(running - base.node, low)

    return elementwise(scope, between, [first, last], span)
