"""A system's rates as a graph, and the larger systems that carry its first and second derivatives along."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, constant, inputs_under, literal, placeholder
from bayesdsl.graph.op import Array

# The input that holds the time since the start.
ELAPSED = "elapsed"
# A step this short, as a share of the whole, is taken whatever its error: it crosses a jump from a state of exactly 0.
SHORTEST = 1e-12


def moment(origin: Any, elapsed: Any, span: Any) -> Any:
    """A length of time that is only just too long to be lost in rounding."""
    return 1e-14 * (abs(origin) + elapsed) + 1e-20 * span


def times_in(roots: Iterable[Node]) -> list[Node]:
    return [node for node in inputs_under(roots) if node.attr == ELAPSED]


class System:
    """The rate of each state. All are scalars; the inputs named 0, 1, ... are the states and then the coefficients.

    If the rates follow the time, the first coefficient is the time of the start.

    Each of its `pulses` is a state, and the coefficient by which a dose is multiplied before that state jumps by it.
    Its `measured` states follow the data, so no parameter moves them.

    It holds no data but the numbers written in its rates, and equals any other with the same ones.
    """

    def __init__(
        self, rates: Sequence[Node], pulses: tuple[tuple[int, int], ...] = (), measured: tuple[int, ...] = ()
    ) -> None:
        self.rates, self.size, self.pulses, plan = list(rates), len(rates), pulses, Plan(rates)
        self.measured, self.follows_time = measured, ELAPSED in plan.inputs
        self._key = plan.key, pulses, measured, tuple(value.tobytes() for value in plan.constants)
        self._hash = hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, System) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash


class Extended:
    """A system with its derivatives up to an order, with respect to the starts and coefficients that are `active`.

    Its state is one vector of blocks: each state, then each one's gradient, then each one's Hessian.
    """

    def __init__(self, system: System, active: tuple[int, ...], order: int) -> None:
        self.system, self.size, count = system, system.size, len(active)
        self.shapes = [(count,) * rank for rank in range(order + 1) for _ in system.rates]
        self.edges = [0, *itertools.accumulate(map(math.prod, self.shapes))]
        # The elements of the highest derivatives, which end the vector.
        self.highest = self.size * count**order
        self.names = [k if k < self.size else f"block {k}" for k in range(len(self.shapes))]
        blocks = [placeholder(name, shape) for name, shape in zip(self.names, self.shapes, strict=True)]
        units = dict(zip(active, np.eye(count), strict=True))
        slopes = {k: constant(unit) for k, unit in units.items()} | dict(enumerate(blocks[self.size :][: self.size]))
        slopes = {k: slope for k, slope in slopes.items() if k not in system.measured}
        rates = list(system.rates)
        if order:
            rates += [_along(rate, slopes) for rate in system.rates]
        if order == 2:
            bends = {k: bend for k, bend in enumerate(blocks[2 * self.size :]) if k in slopes}
            rates += [_along(rate, bends) + _second(rate, slopes) for rate in system.rates]
        self.plan = Plan(rates)
        # The derivatives at the start.
        self.seeds: Array = np.zeros(self.edges[-1] - self.size)
        for k in range(self.size if order else 0):
            self.seeds[k * count : (k + 1) * count] = units.get(k, 0)
        # For each pulse, where its coefficient is added, and the slope of that.
        self._places, self._slopes = np.zeros((2, len(system.pulses), self.edges[-1]))
        for pulse, (state, coefficient) in enumerate(system.pulses):
            self._places[pulse, state] = 1
            if order and coefficient in active:
                self._slopes[pulse, self.edges[self.size + state] + active.index(coefficient)] = 1

    def after_doses(self, state: Any, doses: Any, inputs: Mapping[Any, Any]) -> Any:
        """The state after a dose for each pulse. In NumPy the last axis runs over systems."""
        shape = (-1, *[1] * (state.ndim - 1))
        for pulse, (_, coefficient) in enumerate(self.system.pulses):
            unit = inputs[coefficient] * self._places[pulse].reshape(shape) + self._slopes[pulse].reshape(shape)
            state = state + doses[pulse] * unit
        return state

    def blocks(self) -> Iterable[tuple[int | str, slice, tuple[int, ...]]]:
        return zip(self.names, map(slice, self.edges, self.edges[1:]), self.shapes, strict=False)


extended = functools.lru_cache(64)(Extended)


def _partials(root: Node, wanted: Mapping[int, Node]) -> list[tuple[Node, Node]]:
    """The derivative with respect to each wanted input that matters, and what is given for that input."""
    leaves = [leaf for leaf in inputs_under([root]) if leaf.attr in wanted]
    pairs = zip(gradient(root, leaves), leaves, strict=True)
    return [(partial, wanted[leaf.attr]) for partial, leaf in pairs if not partial.is_literal(0)]


def _along(root: Node, tangents: Mapping[int, Node]) -> Node:
    return sum((partial * tangent for partial, tangent in _partials(root, tangents)), literal(0))


def _second(root: Node, slopes: Mapping[int, Node]) -> Node:
    pairs = ((_along(partial, slopes), slope) for partial, slope in _partials(root, slopes))
    return sum((arrays.add_axis(change) * slope for change, slope in pairs if change.shape), literal(0))
