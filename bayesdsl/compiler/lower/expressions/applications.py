"""Binding an operator of the library to the values of its arguments."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Apply
from bayesdsl.compiler.library.broadcasting import FROM_CELLS, lined_up
from bayesdsl.compiler.library.from_r import IS_MISSING
from bayesdsl.compiler.library.operators import IFELSE, TRUTH
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.values import Value, by_row, derive, operands
from bayesdsl.compiler.messages import of_shapes, of_values
from bayesdsl.graph import maths
from bayesdsl.graph.node import Node, constant, ordered


def bind_apply(binder: Binding, expr: Apply, args: Sequence[Value], axes: Dims) -> Value:
    operator = expr.operator
    if operator is IS_MISSING:
        # A value that is imputed was missing all the same. A column that is simulated in new rows has no gaps.
        is_imputed = not args[0].node.known and axes == expr.dims
        return Value(
            operator.code((binder.observed.value(expr.args[0]) if is_imputed else args[0]).node), axes, expr.span
        )
    if operator is TRUTH and not binder.is_question:
        _refuse_continuous_truth(binder, args[0])
    if any(value.faults for value in args):
        args = _with_needed_faults(binder, expr, args, axes)
    text = args[0].text if expr.is_text else None
    if text:
        args = [replace(args[0], text=None), *args[1:]]
    nodes = operands([replace(x, text=None) for x in args] if operator.takes_text else args)
    exists = None
    if any(value.exists is not None for value in args):
        nodes, exists = _with_absent_elements(expr, args, nodes, axes)
    value = derive(_applied(expr, nodes, axes), axes, expr.span, args)
    return replace(value, text=text, exists=exists) if text or exists is not None else value


def aligned(expr: Expr, nodes: Sequence[Node]) -> Sequence[Node]:
    """The graphs of an elementwise expression's arguments, lined up by their dimensions."""
    if len(expr.dims) < 2:
        return nodes
    return [lined_up(node, x.dims, expr.dims, bool(x.batch)) for node, x in zip(nodes, expr.args, strict=True)]


def _applied(expr: Apply, nodes: Sequence[Node], axes: Dims) -> Node:
    operator = expr.operator
    return (
        operator.code(*aligned(expr, nodes)) if operator.is_elementwise else operator.code(expr, shape_of(axes), *nodes)
    )


def _refuse_continuous_truth(binder: Binding, value: Value) -> None:
    """A continuous value is true everywhere but at exactly 0, where the density would have a false spike."""
    reached = ordered([value.number().node], lambda x: () if x.op in ("lt", "le", "eq") else x.inputs)
    if any(x.op == "input" and x not in binder.whole for x in reached):
        raise of_values.continuous_truth(value.span)


def _with_needed_faults(binder: Binding, expr: Apply, args: Sequence[Value], axes: Dims) -> list[Value]:
    """Faults go on with their rows. Where the rows end, all of them are needed."""
    values = list(args)
    if expr.operator is FROM_CELLS:
        shape = shape_of(axes[: len(args[0].axes[0].factors)])
        return [
            replace(
                args[0],
                faults=tuple(replace(x, bad=x.bad.reshape(shape)) if x.bad.shape else x for x in args[0].faults),
            )
        ]
    if expr.operator is IFELSE and (test := args[0].node).known:
        # A branch's data is needed only in the rows that take it.
        for place, taken in enumerate((test.value != 0, test.value == 0), 1):
            faults = tuple(fault.only_in(by_row(np.asarray(taken))) for fault in args[place].faults)
            values[place] = replace(args[place], faults=faults)
    rows = axes[0] if axes and axes[0] not in binder.dims(expr.mixes) else None
    return [x if not x.axes or x.axes[0] is rows else x.check() for x in values]


def _with_absent_elements(
    expr: Apply, args: Sequence[Value], nodes: list[Node], axes: Dims
) -> tuple[list[Node], np.ndarray | None]:
    """The arguments' graphs and which elements of the result exist, where some elements of the arguments do not."""
    operator, shape = expr.operator, shape_of(axes)
    masks = [constant(np.ones(x.node.shape) if x.exists is None else x.exists) for x in args]
    if operator.is_elementwise:
        return nodes, np.broadcast_to(functools.reduce(Node.__mul__, aligned(expr, masks)).value == 1, shape)
    if operator.copies:
        return nodes, _applied(expr, masks, axes).value == 1
    if operator.neutral is None:
        raise of_shapes.needs_every_element(expr.span, next(x.span for x in args if x.exists is not None))
    return [maths.where(masks[0], nodes[0], operator.neutral)], args[0].exists if nodes[0].shape == shape else None
