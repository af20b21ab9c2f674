"""Finding every time at which a system's rates jump, so that the solver can stop on each side of it.

A stretch of time is split until interval bounds show that nothing jumps in it, or until it is a single instant. So no
pulse is missed, however narrow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl.graph.analysis.intervals import Bounds
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.maths import equal
from bayesdsl.graph.node import Node, inputs_under, ordered, placeholder
from bayesdsl.graph.ode.systems import ELAPSED, SHORTEST, moment, times_in
from bayesdsl.graph.op import OPS, Array

# In all, and for one system.
_MOST_STRETCHES, _MOST_JUMPS = 1 << 22, 100_000
# While the stretches are few, splitting each into more parts costs nothing.
_FEW_STRETCHES, _MORE_PARTS = 1024, 16


class Instant(Exception):
    """A condition holds only at an instant. The argument is the first such time."""


class Countless(Exception):
    """There are too many jumps to find."""


def _continuous(root: Node) -> list[Node]:
    """The nodes that the root depends on other than through a jump."""
    return ordered([root], lambda node: () if node.inputs and OPS[node.op].jumps else node.inputs)


def jumps_in(rate: Node, size: int) -> list[Node]:
    """The outermost parts of a rate that change in jumps, as the time or one of the `size` states moves."""

    def moves(nodes: Sequence[Node]) -> bool:
        return any(x.op == "input" and (x.attr == ELAPSED or x.attr < size) for x in nodes)

    nodes = [node for node in _continuous(rate) if node.inputs]
    jumps = [node for node in nodes if OPS[node.op].jumps and moves(inputs_under([node]))]
    return jumps + [equal(x.inputs[0], 0) for x in nodes if x.op == "where" and moves(_continuous(x.inputs[0]))]


def _at(plan: Plan, known: Mapping[int, Array], systems: Array, times: Mapping[str, Array]) -> Array:
    """Every element of the outputs in rows, with a column for each of the systems."""
    outputs = plan.run({**{k: x[systems] for k, x in known.items()}, **times})
    return np.vstack([np.broadcast_to(x.reshape(-1, x.shape[-1]), (x[..., 0].size, len(systems))) for x in outputs])


def _undecided(jumps: Sequence[Node], known: Mapping[int, Array], ends: Array) -> tuple[Array, ...]:
    """The system, the start and the stop of each shortest stretch in which something may jump; and which may."""
    stretch = placeholder("start", ()), placeholder("stop", ())
    bounds, values = Bounds(dict.fromkeys(times_in(jumps), stretch)), Plan(jumps)
    plan = Plan([end for side in zip(*map(bounds, jumps), strict=True) for end in side])
    systems, start, stop, intervals = np.arange(len(ends)), np.zeros(len(ends)), ends, []
    while len(systems):
        low, high = np.split(_at(plan, known, systems, {"start": start, "stop": stop}), 2)
        may_jump = low != high
        if np.isnan(low + high).any():
            # What has no value at either end, as the log of a negative number has none, is left alone.
            first, last = (np.isnan(_at(values, known, systems, {ELAPSED: x})) for x in (start, stop))
            may_jump &= ~(first & last)
        is_open, is_shortest = may_jump.any(0), stop - start <= 2 * np.spacing(stop) + 1e-22 * ends[systems]
        intervals.append([x[..., is_open & is_shortest] for x in (systems, start, stop, may_jump)])
        systems, start, stop = (x[is_open & ~is_shortest] for x in (systems, start, stop))
        parts = _MORE_PARTS if len(systems) < _FEW_STRETCHES else 2
        if parts * len(systems) > _MOST_STRETCHES or np.bincount(systems).max(initial=0) > _MOST_JUMPS:
            raise Countless
        edges = np.linspace(start, stop, parts + 1)
        systems, start, stop = np.tile(systems, parts), edges[:-1].ravel(), edges[1:].ravel()
    return tuple(np.concatenate(pieces, -1) for pieces in zip(*intervals, strict=True))


def _conditions(rate: Node, jumps: Sequence[Node]) -> list[Node]:
    """The jumps, and then what is made of them and of numbers alone, as t >= 3 & t <= 3 is."""
    found = dict.fromkeys(jumps)
    for node in ordered([rate]):
        if node.inputs and all(x in found or x.known for x in node.inputs):
            found[node] = None
    return list(found)


def _equates_the_time(jump: Node) -> bool:
    return jump.op == "eq" and any(x.attr == ELAPSED for side in jump.inputs for x in _continuous(side))


def around_jumps(rate: Node, jumps: Sequence[Node], known: Mapping[int, Array], origins: Array, ends: Array) -> Array:
    """Rows of a system's number and a time since its start: just before and just after each jump.

    `known` has each system's value of the coefficients that the jumps use.
    """
    systems, start, stop, may_jump = _undecided(jumps, known, ends)
    if not len(systems):
        return np.zeros((0, 2))
    margin, plan = moment(origins[systems], stop, ends[systems]), Plan(_conditions(rate, jumps))
    before, first, last, after = (
        _at(plan, known, systems, {ELAPSED: x}) != 0 for x in (start - margin, start, stop, stop + margin)
    )
    held = first | last
    # Rounding may keep two sides from ever being equal, where they cross.
    is_equality = np.repeat(list(map(_equates_the_time, jumps)), [x.size for x in jumps])
    held[: len(may_jump)] |= may_jump & is_equality[:, None]
    if (instants := (held & ~before & ~after).any(0)).any():
        raise Instant((origins[systems] + stop)[instants].min())
    margin = np.minimum(margin, SHORTEST / 4 * ends[systems])
    return np.vstack([np.c_[systems, x.clip(0, ends[systems])] for x in (start - margin, stop + margin)])
