"""Linear systems with a closed form: each state is fed only by constants, and by states that just grow or decay.

One compartment, with or without absorption or a steady infusion, is such a system. It is exact however stiff.
"""

from __future__ import annotations

from collections.abc import Sequence

from bayesdsl import switches
from bayesdsl.graph import maths
from bayesdsl.graph.node import Node, apply, literal, ordered
from bayesdsl.graph.ode.systems import System
from bayesdsl.graph.op import is_elementwise

# A sum of the states with these numbers, each times its factor, and of the constant under None.
_Sum = dict[int | None, Node]


def _as_sum(rate: Node, size: int, values: Sequence[Node]) -> _Sum | None:
    """With the values in place of the coefficients; None if the rate is not linear in the states."""
    sums: dict[Node, _Sum] = {}
    for node in ordered([rate]):
        parts = [sums[x] for x in node.inputs]
        fixed = [part.keys() == {None} for part in parts]
        if node.op == "input":
            sums[node] = {node.attr: literal(1)} if node.attr < size else {None: values[node.attr]}
        elif not parts:
            sums[node] = {None: node}
        elif all(fixed) and is_elementwise(node.op):
            sums[node] = {None: apply(node.op, *(part[None] for part in parts))}
        elif node.op in ("add", "sub", "neg"):
            first, last = {} if node.op == "neg" else parts[0], parts[-1]
            sums[node] = first | {k: first.get(k, 0) + (x if node.op == "add" else -x) for k, x in last.items()}
        elif node.op == "mul" and any(fixed):
            factor, terms = parts if fixed[0] else parts[::-1]
            sums[node] = {k: factor[None] * x for k, x in terms.items()}
        elif node.op == "div" and fixed[1]:
            sums[node] = {k: x / parts[1][None] for k, x in parts[0].items()}
        else:
            return None
    return sums[rate]


def _slope_of_exp(a: Node, b: Node, exp_a: Node, exp_b: Node) -> Node:
    """(exp(a) - exp(b))/(a - b), which near a = b is taken from its series."""
    gap = a - b
    near = maths.absolute(gap) < 0.02
    small = maths.where(near, gap, 0)
    series = literal(1)
    for order in range(6, 1, -1):
        series = 1 + small * (1 / order) * series
    return maths.where(near, exp_b * series, (exp_a - exp_b) / maths.where(near, 1, gap))


def closed_form(system: System, values: Sequence[Node], elapsed: Node) -> list[Node]:
    """Each state, for starts and coefficients that broadcast with the times. There are none for another system."""
    if system.follows_time or not switches.enabled("closed_forms"):
        return []
    sums = [own for x in system.rates if (own := _as_sum(x, system.size, values))]
    feeds = [own.keys() - {state} for state, own in enumerate(sums)]
    if len(sums) < system.size or any(feeds[source] for own in feeds for source in own if source is not None):
        return []
    powers: _Sum = {state: own.get(state, literal(0)) * elapsed for state, own in enumerate(sums)}
    powers[None] = literal(0)
    growths, states = {state: maths.exp(power) for state, power in powers.items()}, []
    for state, own in enumerate(sums):
        total = values[state] * growths[state]
        for source in (source for source in own if source != state):
            inflow = own[source] if source is None else own[source] * values[source]
            total += inflow * elapsed * _slope_of_exp(powers[state], powers[source], growths[state], growths[source])
        states.append(total)
    return states
