"""Lining values up. Scalars broadcast, and so does a vector across a loop over rows; nothing else does."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from bayesdsl.compiler.scope import Scope
from bayesdsl.compiler.values import Axes, Axis, Value, check_size, derive, operands, shape_of
from bayesdsl.errors import ModelError, Span, listing
from bayesdsl.graph.arrays import add_axis
from bayesdsl.graph.node import Node


def join_axes(scope: Scope, first: Axis, second: Axis) -> Axis | None:
    """The axis that both stand for, or None if they do not line up."""
    if first is second:
        return first
    if first.size != second.size or (first.column and second.rows) or (second.column and first.rows):
        return None
    if first.column and second.column and first.labels != second.labels:
        return None
    _check_matrix_order(first, second)
    _check_matrix_order(second, first)
    scope.tie(first, second)
    return max(first, second, key=lambda axis: (bool(axis.column), axis.rows, bool(axis.source)))


def _check_matrix_order(labelled: Axis, matrix: Axis) -> None:
    """A data matrix meets labels by position, which would scramble it if it is in another order."""
    if not labelled.column or matrix.row_names is None:
        return
    labels, names = tuple(map(str, labelled.names())), matrix.row_names
    order = f"the labels of '{labelled.column}' are in the order {listing(labels)}"
    if names and names != labels and set(names) == set(labels):
        hint = f"reorder it with .loc[labels, labels], or make '{labelled.column}' a pandas Categorical in its order"
        raise ModelError(f"a matrix has its rows in the order {listing(names)}, but {order}", hint=hint)
    if not names and labelled.shuffled:
        hint = f"make '{labelled.column}' a pandas Categorical in the matrix's order, and sort the table by it"
        raise ModelError(f"a matrix may follow the table's rows or its labels, which differ: {order}", hint=hint)


def mismatch(first: Value, second: Value, span: Span) -> ModelError:
    for value, other in ((first, second), (second, first)):
        column = next((axis.column for axis in value.axes if axis.column), None)
        if column and value.bare and not any(axis.column for axis in other.axes):
            name = value.bare.text
            problem = f"'{name}' has an element for each label of '{column}', and is used here without its index"
            return ModelError(problem, value.bare.span, f"write {name}[{column}{', 1' * (len(value.axes) - 1)}]")
    problem = f"'{first.span.text}' has {first.describe()}, but '{second.span.text}' has {second.describe()}"
    hint = "values are never recycled, so both need the same length"
    if len(first.axes) != len(second.axes) and first.axes and second.axes:
        hint = "for a matrix product write %*%; for a column write X[, 1]; for each row write X[i, ]"
    elif shape_of(first.axes) == shape_of(second.axes):
        problem = f"'{first.span.text}' and '{second.span.text}' have different labels"
        hint = "index each by its own column"
    return ModelError(problem, span, hint)


def _runs_along(scope: Scope, value: Value, loop: Axis, row_widths: Collection[int]) -> bool:
    if value.looped or not value.axes:
        return value.looped
    axis = value.axes[0]
    # In X[i, ]*b, b goes with the columns even if X happens to have as many rows.
    if len(value.axes) == 1 and axis.size in row_widths and not axis.rows and not axis.column:
        return False
    if loop.column:
        return axis.column is not None and axis.labels == loop.labels
    return scope.is_row_like(axis) and (scope.is_row_like(loop) or axis.size == loop.size)


def align(scope: Scope, values: Sequence[Value], span: Span) -> tuple[list[Node], Axes, bool]:
    """Nodes that broadcast together, the axes of the result, and whether it is looped."""
    leader = next((value for value in values if value.looped), None)
    loop = leader.axes[0] if leader else None
    row_widths = {value.axes[1].size for value in values if value.looped and len(value.axes) == 2}
    core: Axes = ()
    core_owner, along = values[0], []
    for value in values:
        along.append(loop is not None and _runs_along(scope, value, loop, row_widths))
        if leader and loop and along[-1] and not (loop := join_axes(scope, loop, value.axes[0])):
            raise mismatch(leader, value, span)
        axes = value.axes[1:] if along[-1] else value.axes
        if axes and not core:
            core, core_owner = axes, value
        elif axes:
            joined = [join_axes(scope, *pair) for pair in zip(core, axes, strict=False)]
            if len(axes) != len(core) or None in joined:
                raise mismatch(core_owner, value, span)
            core = tuple(axis for axis in joined if axis)
    nodes = operands(values)
    if leader is None or loop is None:
        return nodes, core, False
    if len(core) > 1:
        raise ModelError(f"'{span.text}' would be a matrix for each row", span, "a row may have a vector at most")
    check_size(shape_of((loop, *core)), span)
    nodes = [add_axis(x) if core and runs and x.ndim == 1 else x for x, runs in zip(nodes, along, strict=True)]
    return nodes, (loop, *core), True


def elementwise(scope: Scope, function: Callable[..., Node], values: Sequence[Value], span: Span) -> Value:
    nodes, axes, looped = align(scope, values, span)
    return derive(function(*nodes), axes, span, values, looped)


def per_row(scope: Scope, value: Value) -> Value:
    """The value, looped if its first axis runs over rows."""
    return replace(value, looped=True) if value.axes and scope.is_row_like(value.axes[0]) else value
