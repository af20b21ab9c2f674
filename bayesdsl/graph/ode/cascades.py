"""Linear systems with a closed form: each state, or each pair of states that feed one another, is otherwise fed only by
constants and by states that just grow or decay.

One or two compartments, with or without absorption or a steady infusion, are such a system. It is exact however stiff.
From one dose to the next it is a linear recurrence.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from bayesdsl import switches
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.loops.recurrences import Edge, recurrence
from bayesdsl.graph.node import Node, apply, constant, literal, ordered, placeholder
from bayesdsl.graph.ode.systems import System
from bayesdsl.graph.op import Array, is_elementwise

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
    return {k: x for k, x in sums[rate].items() if k is not None or not x.known or x.value.any()}


def _slope_of_exp(a: Node, b: Node, exp_a: Node, exp_b: Node) -> Node:
    """(exp(a) - exp(b))/(a - b), which near a = b is taken from its series."""
    gap = a - b
    near = maths.absolute(gap) < 0.02
    small = maths.where(near, gap, 0)
    series = literal(1)
    for order in range(6, 1, -1):
        series = 1 + small * (1 / order) * series
    return maths.where(near, exp_b * series, (exp_a - exp_b) / maths.where(near, 1, gap))


def _blocks(sums: Sequence[_Sum]) -> list[tuple[int, ...]]:
    """Puts each state in a block by itself, or with the one that it both feeds and is fed by."""
    partners = [[k for k in terms if k is not None and state in sums[k]] for state, terms in enumerate(sums)]
    return list(dict.fromkeys(tuple(sorted({state, *paired})) for state, paired in enumerate(partners)))


def has_closed_form(system: System, count: int, nonnegative: Collection[int]) -> bool:
    """Says whether it applies to a system with `count` inputs, of which some are known to be `nonnegative`."""
    if system.follows_time or not switches.enabled("closed_forms"):
        return False
    values = [maths.exp(placeholder(k, ())) if k in nonnegative else placeholder(k, ()) for k in range(count)]
    sums = [terms for x in system.rates if (terms := _as_sum(x, system.size, values)) is not None]
    blocks = _blocks(sums) if len(sums) == system.size else []
    if sum(map(len, blocks)) != system.size or max(map(len, blocks)) > 2:
        return False
    sources = {k for block in blocks for state in block for k in sums[state] if k is not None and k not in block}
    # A pair whose flows have opposite signs would oscillate.
    flows = [sums[state][k] for block in blocks for state in block for k in block if k != state]
    return all(sums[k].keys() <= {k} for k in sources) and all(maths.value_range(x)[0] >= 0 for x in flows)


def _modes(sums: Sequence[_Sum], block: tuple[int, ...]) -> list[tuple[Node, dict[int, dict[int, Node]]]]:
    """Gives each eigenvalue of a block, with the matrix that projects on its eigenvector."""
    first, last = block[0], block[-1]
    a, d = (sums[state].get(state, literal(0)) for state in (first, last))
    if first == last:
        return [(a, {first: {first: literal(1)}})]
    b, c, half = sums[first][last], sums[last][first], 0.5 * (a - d)
    # The last terms keep the two apart where a flow is 0, and move neither by more than rounding would.
    root = apply("sqrt", maths.square(half) + b * c + 1e-15 * maths.square(b + c) + 1e-100)

    def projection(scale: Node) -> dict[int, dict[int, Node]]:
        return {first: {first: 0.5 + half * scale, last: b * scale}, last: {first: c * scale, last: 0.5 - half * scale}}

    return [(0.5 * (a + d) + sign * root, projection(0.5 * sign / root)) for sign in (1, -1)]


def _transition(system: System, values: Sequence[Node], elapsed: Node) -> list[_Sum]:
    """Gives each state after a time with no doses, as a sum of the states before it."""
    sums = [terms for x in system.rates if (terms := _as_sum(x, system.size, values)) is not None]
    powers: _Sum = {None: literal(0)} | {k: terms.get(k, literal(0)) * elapsed for k, terms in enumerate(sums)}
    growths, after = {k: maths.exp(power) for k, power in powers.items()}, [_Sum() for _ in sums]
    for block in _blocks(sums):
        sources = dict.fromkeys(k for state in block for k in sums[state] if k not in block)
        for rate, projection in _modes(sums, block):
            power = rate * elapsed if block[1:] else powers[block[0]]
            growth = maths.exp(power) if block[1:] else growths[block[0]]
            spread = {k: elapsed * _slope_of_exp(power, powers[k], growth, growths[k]) for k in sources}
            for state, shares in projection.items():
                added: _Sum = {k: share * growth for k, share in shares.items()}
                for source in sources:
                    inflow = sum((x * sums[k][source] for k, x in shares.items() if source in sums[k]), literal(0))
                    added[source] = inflow * spread[source]
                after[state] = {k: after[state].get(k, 0) + x for k, x in added.items()}
    return after


def closed_form(system: System, values: Sequence[Node], elapsed: Node) -> list[Node]:
    """Each state, for starts and coefficients that broadcast with the times."""
    return [
        sum((factor if k is None else factor * values[k] for k, factor in terms.items()), literal(0))
        for terms in _transition(system, values, elapsed)
    ]


def _between_doses(system: System, columns: Sequence[Node], gaps: Array) -> list[_Sum]:
    """A regular regimen has few different gaps, and the transition over each is computed once."""
    gaps = gaps[:1] if (gaps == gaps[0]).all() else gaps
    distinct, places = np.unique(gaps, axis=1, return_inverse=True)
    if 2 * distinct.size > gaps.size:
        return _transition(system, columns, constant(gaps))
    steps = _transition(system, columns, constant(distinct))
    return [{k: arrays.take_last(x, places.ravel()) for k, x in terms.items()} for terms in steps]


def after_doses(system: System, values: Sequence[Node], times: Array, doses: Sequence[Array]) -> list[Node]:
    """Gives each state just after each of the times, which are in a rising row for each system, from its start at 0.

    `values` has one number or one for each system, and `doses` a table like the times for each pulse.
    """
    columns = [arrays.add_axis(x) if x.shape else x for x in values]
    steps = _between_doses(system, columns, np.diff(times, prepend=0))
    is_start, offsets = constant(np.arange(times.shape[1]) == 0), list[Node]()
    for start, terms in zip(columns, steps, strict=False):
        offsets.append(terms.get(None, 0) + (literal(0) if start.known and not start.value.any() else is_start * start))
    for (state, coefficient), amounts in zip(system.pulses, doses, strict=True):
        offsets[state] += columns[coefficient] * constant(amounts)
    slopes = {Edge(state, k, 1): x for state, terms in enumerate(steps) for k, x in terms.items() if k is not None}
    return recurrence([arrays.broadcast(x, times.shape) for x in offsets], slopes)
