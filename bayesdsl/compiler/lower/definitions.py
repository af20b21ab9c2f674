"""Binding the definitions that are sequences. Those that use one another's past are solved together."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.timing import Series
from bayesdsl.compiler.lower.calendar import Calendar
from bayesdsl.compiler.lower.steps import Binding, calendar, flattened
from bayesdsl.compiler.lower.values import Fault, Value
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.graph import arrays
from bayesdsl.graph.branching import branch
from bayesdsl.graph.node import constant, placeholder
from bayesdsl.graph.recursion import solved


class Supposing(Binding, Protocol):
    def supposing(self, values: Mapping[Expr, Value]) -> contextlib.AbstractContextManager[None]: ...

    def keep(self, expr: Expr, value: Value) -> None: ...


def bind_recursion(binder: Supposing, expr: Expr, _: Sequence[Value], axes: Dims) -> Value:
    model, series = binder.model, binder.model.sequences[expr.attr]
    own = calendar(binder, series.clock)
    # One that new data sets is no longer a definition.
    names = [name for name in series.block if model.sites[name].body.op is expr.op] or [expr.attr]
    pasts = {name: placeholder(f"past of {name}", (own.cells.size,)) for name in names if series.block}
    supposed = {model.sites[x].body: Value(arrays.reshape(pasts[x], shape_of(axes)), axes, expr.span) for x in pasts}
    with binder.supposing(supposed):
        values = [_by_rules(binder, model.sequences[name], own) for name in names]
    nodes = [value.node for value in values]
    nodes = solved(nodes, list(pasts.values()), own.shape) if pasts else nodes
    faults = _spreading([model.sequences[name] for name in names], names, values, own)
    for name, node in zip(names, nodes, strict=True):
        site, first = model.sites[name], model.sequences[name].first
        early = Fault(
            own.step_of_cell < first,
            lambda _, site=site, first=first: say.before_first(  # type: ignore[misc]
                site.span, site.name, own.clock, own.dims[-1].names()[min(first, own.shape[1] - 1)]
            ),
        )
        shaped = tuple(replace(x, bad=x.bad.reshape(shape_of(axes))) for x in (early, *faults[name]) if x.bad.any())
        binder.keep(site.body, Value(arrays.reshape(node, shape_of(axes)), axes, site.span, shaped))
    return binder.value(expr)


def _by_rules(binder: Binding, series: Series, own: Calendar) -> Value:
    """Each cell from the rule that holds there."""
    node, faults = None, list[Fault]()
    for rule in series.rules:
        value, holds = flattened(binder.value(rule.right).number(), own), binder.value(rule.condition).node.value != 0
        holds &= own.step_of_cell >= series.first
        faults += [replace(x, bad=x.bad & holds) for x in value.faults]
        node = value.usable() if node is None else branch(constant(holds), value.usable(), node)
    assert node is not None
    return Value(node, (own.cells,), series.rules[0].left, tuple(x for x in faults if x.bad.any()))


def _spreading(
    block: Sequence[Series], names: Sequence[str], values: Sequence[Value], own: Calendar
) -> dict[str, list[Fault]]:
    """A recursion that cannot be done at one step cannot go on past it."""
    found = {name: list(value.faults) for name, value in zip(names, values, strict=True)}
    if not block[0].block:
        return found
    later = [_after(fault, own) for value in values for fault in value.faults]
    for name, series in zip(names, block, strict=True):
        found[name] += [x for other, back in series.reads if not back for x in found.get(other, ())]
    return {name: [*faults, *later] for name, faults in found.items()}


def _after(fault: Fault, own: Calendar) -> Fault:
    bad = fault.bad.reshape(own.shape)
    origins = bad.argmax(1) + np.arange(len(bad)) * own.shape[1]
    return Fault((bad.cumsum(1) > bad).ravel(), lambda cells: fault.error(origins[cells // own.shape[1]]))
