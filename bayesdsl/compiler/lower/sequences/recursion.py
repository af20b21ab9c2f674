"""Binding the definitions that are sequences. Those that use one another's past are solved together."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.nodes import Rule, Scan
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.calendar import Calendar
from bayesdsl.compiler.lower.sequences.steps import cells_of_rules
from bayesdsl.compiler.lower.values import Fault, Value
from bayesdsl.graph import arrays
from bayesdsl.graph.branching import branch
from bayesdsl.graph.loops.recursion import solved
from bayesdsl.graph.node import Node, constant, placeholder

Array = np.ndarray


def bind_definition(binder: Binding, expr: Scan, _: Sequence[Value], axes: Dims) -> Value:
    """A vector at each step is one state of the recursion for each of its elements."""
    calendar, count = Calendar(binder.dim(expr.grid)), len(expr.grid.factors)
    # One that new data sets is no longer a definition.
    block = [x for name in expr.block if isinstance(x := binder.model.sites[name].body, Scan)] or [expr]
    cells = {scan: cells_of_rules(binder, scan) for scan in block}
    widths = {scan: math.prod(shape_of(scan.dims[count:])) for scan in block}

    def whole(scan: Scan, states: Sequence[Node], faults: Sequence[Fault] = ()) -> Value:
        own = binder.dims(scan.dims)
        leading = shape_of(own[:count])
        exists = np.any([*cells[scan].values()], 0).reshape(leading + (1,) * len(own[count:]))
        node = arrays.reshape(arrays.stack(states) if own[count:] else states[0], shape_of(own))
        shaped = tuple(replace(x, bad=x.bad.reshape(leading)) for x in faults if x.bad.any())
        return Value(node, own, scan.span, shaped, exists=None if exists.all() else np.broadcast_to(exists, node.shape))

    pasts = {
        scan: [placeholder(f"past {k} of {scan.name}", (calendar.grid.size,)) for k in range(widths[scan])]
        for scan in (block if expr.block else ())
    }
    with binder.supposing({scan: whole(scan, states) for scan, states in pasts.items()}):
        values = {scan: _by_rules(binder, cells[scan]) for scan in block}
    states = [
        arrays.pick(node, k) if node.ndim > 1 else node
        for scan, (node, _) in values.items()
        for k in range(widths[scan])
    ]
    states = solved(states, [past for own in pasts.values() for past in own], calendar.shape) if pasts else states
    faults = _spreading({scan: own for scan, (_, own) in values.items()}, calendar)
    for scan in block:
        binder.keep(scan, whole(scan, states[: widths[scan]], faults[scan.name]))
        states = states[widths[scan] :]
    return binder.value(expr)


def _by_rules(binder: Binding, cells: Mapping[Rule, Array]) -> tuple[Node, list[Fault]]:
    """Each cell from the rule that holds there. One that does not exist holds 1, which can overflow nothing."""
    node, faults = None if np.any([*cells.values()], 0).all() else constant(1), list[Fault]()
    for rule, holds in cells.items():
        value = binder.value(rule.right).number()
        faults += [replace(x, bad=x.bad & holds) for x in value.faults]
        test = constant(holds.reshape(-1, *[1] * (value.node.ndim - 1)))
        node = value.usable() if node is None else branch(test, value.usable(), node)
    assert node is not None
    return arrays.broadcast(node, value.node.shape), [fault for fault in faults if fault.bad.any()]


def _spreading(faults: Mapping[Scan, list[Fault]], calendar: Calendar) -> dict[str, list[Fault]]:
    """A recursion that cannot be done at one step cannot go on past it."""
    by_name = {scan.name: list(scan_faults) for scan, scan_faults in faults.items()}
    if not any(scan.block for scan in faults):
        return by_name
    later = [_after(fault, calendar) for scan_faults in faults.values() for fault in scan_faults]
    for scan in faults:
        by_name[scan.name] += [fault for other in scan.reads_now for fault in by_name.get(other, ())]
    return {name: [*scan_faults, *later] for name, scan_faults in by_name.items()}


def _after(fault: Fault, calendar: Calendar) -> Fault:
    bad, steps = fault.bad.reshape(calendar.shape), calendar.shape[1]
    origins = bad.argmax(1) + np.arange(len(bad)) * steps
    return Fault((bad.cumsum(1) > bad).ravel(), lambda cells: fault.error(origins[cells // steps]))
