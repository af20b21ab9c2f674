"""Interval arithmetic: graphs for bounds on an expression, while some of its inputs range over intervals."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping

from bayesdsl.graph.arrays import broadcast
from bayesdsl.graph.maths import equal, maximum, minimum, where
from bayesdsl.graph.node import Node, apply, build, ordered
from bayesdsl.graph.op import OPS

# The least and the greatest value. They are the same node for what does not move.
Interval = tuple[Node, Node]


def _hull(node: Node, *candidates: Iterable[Node]) -> Interval:
    """The extremes of the operation over every combination of these values of its inputs."""
    combinations = itertools.product(*map(dict.fromkeys, candidates))
    values = [build(node.op, inputs, node.attr, node.shape) for inputs in combinations]
    return functools.reduce(minimum, values), functools.reduce(maximum, values)


def _turning_at_zero(node: Node, x: Interval, *others: Interval) -> Interval:
    return _hull(node, x if x[0] is x[1] else (*x, minimum(maximum(x[0], 0), x[1])), *others)


def _from_zero(node: Node, x: Interval) -> Interval:
    """Bounds that are too wide may reach below the function's domain."""
    return apply(node.op, maximum(x[0], 0)), apply(node.op, x[1])


def _quotient(node: Node, x: Interval, y: Interval) -> Interval:
    (low, high), has_pole = _hull(node, x, y), (y[0] < 0) * (y[1] > 0)
    return (low, high) if y[0] is y[1] else (where(has_pole, -math.inf, low), where(has_pole, math.inf, high))


def _wave(crest: float, node: Node, x: Interval) -> Interval:
    def passes(angle: float) -> Node:
        first, last = (apply("floor", (end - angle) / (2 * math.pi)) for end in x)
        return first < last

    low, high = _hull(node, x)
    return where(passes(crest + math.pi), -1, low), where(passes(crest), 1, high)


def _tangent(node: Node, x: Interval) -> Interval:
    first, last = (apply("floor", end / math.pi + 0.5) for end in x)
    return where(first < last, -math.inf, apply("tan", x[0])), where(first < last, math.inf, apply("tan", x[1]))


def _choice(_: Node, test: Interval, yes: Interval, no: Interval) -> Interval:
    surely, maybe = (test[0] > 0) + (test[1] < 0), 1 - equal(test[0], 0) * equal(test[1], 0)
    low, high = (
        where(surely, a, where(maybe, wider(a, b), b)) for wider, a, b in zip((minimum, maximum), yes, no, strict=True)
    )
    return low, high


# An operation that is not here is taken to be monotone in each input, and so has its extremes at the corners.
_RULES: dict[str, Callable[..., Interval]] = {
    "add": lambda _, x, y: (x[0] + y[0], x[1] + y[1]),
    "sub": lambda _, x, y: (x[0] - y[1], x[1] - y[0]),
    "neg": lambda _, x: (-x[1], -x[0]),
    "div": _quotient,
    **dict.fromkeys(("square", "abs", "pow"), _turning_at_zero),
    **dict.fromkeys(("log", "sqrt"), _from_zero),
    "sin": functools.partial(_wave, math.pi / 2),
    "cos": functools.partial(_wave, 0),
    "tan": _tangent,
    "eq": lambda _, x, y: (equal(x[0], y[1]) * equal(x[1], y[0]), (x[0] <= y[1]) * (y[0] <= x[1])),
    "where": _choice,
}


class Bounds:
    """Gives bounds on any expression. They are exact if each moving input occurs once in it, and otherwise too wide."""

    def __init__(self, moving: Mapping[Node, Interval]) -> None:
        self._intervals = dict(moving)

    def __call__(self, root: Node) -> Interval:
        intervals = self._intervals
        for node in ordered([root], lambda node: () if node in intervals else node.inputs):
            if node not in intervals:
                intervals[node] = self._of(node, [intervals[x] for x in node.inputs])
        return intervals[root]

    def _of(self, node: Node, inputs: list[Interval]) -> Interval:
        if all(low is high for low, high in inputs):
            return node, node
        if node.op in _RULES:
            return _RULES[node.op](node, *inputs)
        if OPS[node.op].elementwise or OPS[node.op].copies or len(inputs) == 1:
            return _hull(node, *inputs)
        return broadcast(-math.inf, node.shape), broadcast(math.inf, node.shape)
