"""The longest step that cannot pass over a pulse in time, for rates that do not jump within it.

A step's error is judged from the rates at a few times, and a pulse may lie between those. But a polynomial hides
nothing: a pulse needs a corner, or a function such as exp, whose argument sweeps quickly through its whole shape. So
interval bounds on each such argument over the step show whether the step is short enough, for any parameters.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.affine import is_affine
from bayesdsl.graph.analysis.intervals import Bounds, Interval
from bayesdsl.graph.backends.jax_ops import trace
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.lazy import lax
from bayesdsl.graph.maths import absolute, log, logit, maximum, minimum, square, where
from bayesdsl.graph.node import Node, downstream, inputs_under, placeholder
from bayesdsl.graph.ode.systems import System, moment, times_in
from bayesdsl.graph.op import OPS
from bayesdsl.graph.substitution import Substitution

START, STOP, MARGIN = "start of step", "end of step", "margin"
# In one step the log of a value may move this far: the rates are then looked at within 2 sds of a Gaussian's peak.
_SWEEP = 8.0
# Beyond this log, to either side, a value is as good as 0 or infinite.
_FAR = 40.0
# Up to this, a power is as harmless as a polynomial.
_LOW_POWER = 8

# An argument to watch, and a function from its bounds to its excess: how many steps' worth of its shape they cover.
Watch = tuple[Node, Callable[[Node, Node], Node]]


def _of_log(low: Node, high: Node) -> Node:
    first, last = (minimum(maximum(x, -_FAR), _FAR) for x in (low, high))
    return absolute(last - first) / _SWEEP


def _of_power(exponent: Node | float, low: Node, high: Node) -> Node:
    """A positive power has no shape far below the top of its base."""
    least, most = maximum(maximum(low, -high), 0), maximum(high, -low)
    least = maximum(least, (exponent > 0) * 0.5 * most)
    return 2 * _of_log(exponent * log(least), exponent * log(most))


def _of_corner(low: Node, high: Node) -> Node:
    return where((low < 0) * (high > 0), math.inf, 0)


def _watch(node: Node, moves: list[bool]) -> Watch | None:
    first, last = node.inputs[0], node.inputs[-1]
    match node.op:
        case "exp" | "expm1" | "logistic" | "softplus" | "tanh" | "ndtr" | "log_ndtr":
            return first, _of_log
        case "gammainc" | "gammaincc" | "betainc":
            return logit(node), _of_log
        case "sin" | "cos" | "tan":
            return first, lambda low, high: (high - low) / math.pi
        case "pow" if moves[1]:
            return last * log(first), _of_log
        case "pow" if not (last.known and np.all((last.value >= 0) & (last.value <= _LOW_POWER))):
            return first, functools.partial(_of_power, last)
        case "div" if moves[1]:
            return last, functools.partial(_of_power, -1)
        case "atan2":
            return square(first) + square(last), functools.partial(_of_power, -1)
        case "abs":
            return first, _of_corner
        case "max" | "min":
            return first - last, _of_corner
    return None


def _uses_states(x: Node, size: int) -> bool:
    return any(leaf.attr in range(size) for leaf in inputs_under([x]))


def _slope(x: Node, times: list[Node]) -> Node:
    return functools.reduce(Node.__add__, gradient(x, times))


class _Stretch:
    """Graphs for what the time does between two ends. The states are held as they are at the step's start."""

    def __init__(self, system: System, start: Node, stop: Node) -> None:
        self._size, self._times, self._length = system.size, times_in(system.rates), stop - start
        self._bounds = Bounds(dict.fromkeys(self._times, (start, stop)))
        self._at = [Substitution(dict.fromkeys(self._times, end)) for end in (start, stop)]

    def _by_slope(self, x: Node) -> Interval:
        """Where the time occurs twice, plain bounds are too wide. These are exact wherever x is monotone."""
        moving = downstream([x], self._times)
        if x.shape or not any(sum(y in moving for y in node.inputs) > 1 for node in moving):
            return self._bounds(x)
        least, most = self._bounds(_slope(x, self._times))
        slack, (first, last) = (
            self._length * maximum(minimum(most, -least), 0),
            (at(x) for at in self._at),
        )
        return minimum(first, last) - slack, maximum(first, last) + slack

    def excesses(self, x: Node, excess: Callable[[Node, Node], Node]) -> list[Node]:
        """By each of two kinds of bounds."""
        amounts = [excess(*bounds) for bounds in (self._bounds(x), self._by_slope(x))]
        if excess is _of_corner and _uses_states(x, self._size):
            # A corner that moves with a state cannot be landed on. It is enough that it shows at the step's end.
            amounts = [(self._at[0](x) * self._at[1](x) > 0) * minimum(amount, 2) for amount in amounts]
        return [
            arrays.pick(arrays.peak(arrays.reshape(amount, (amount.size,)), 0), 0) if amount.shape else amount
            for amount in amounts
        ]


class Guard(NamedTuple):
    """What limits a system's steps. Either part is None where there is nothing of its kind."""

    # The time of each corner whose argument is linear in the time, and which therefore needs no search.
    corners: Plan | None
    # For all the rest: pairs of excesses, of which the lesser counts.
    excesses: Plan | None


@functools.lru_cache(64)
def guard_of(system: System) -> Guard:
    times, (start, stop, margin) = times_in(system.rates), (placeholder(name, ()) for name in (START, STOP, MARGIN))
    # The solver stops at each jump, so none happens within a step.
    midway = Substitution(dict.fromkeys(times, 0.5 * (start + stop)))
    held = Substitution({x: midway(x) for x in downstream(system.rates, times) if x.inputs and OPS[x.op].jumps})
    moving = downstream(map(held, system.rates), times)
    # The system's very start may be a pole, as of log(t). At a corner the slopes jump, so a step must keep clear of it.
    inner = _Stretch(system, maximum(start, margin), stop)
    outer = _Stretch(system, maximum(start - margin, 0), stop + margin)
    corners, excesses, at_start = [], [], Substitution(dict.fromkeys(times, start))
    watches = (_watch(node, [x in moving for x in node.inputs]) for node in moving if node.inputs)
    for x, excess in filter(None, watches):
        if excess is not _of_corner:
            excesses += inner.excesses(x, excess)
        elif x.shape or _uses_states(x, system.size) or not is_affine([x], times):
            excesses += outer.excesses(x, excess)
        else:
            corners.append(start - at_start(x / _slope(x, times)))
    return Guard(*(Plan(outputs) if outputs else None for outputs in (corners, excesses)))


def crossing(origin: Any, time: Any, span: Any) -> Any:
    """The length of the step across a corner."""
    return 4 * moment(origin, time, span)


def safe_step(xp: Any, system: System, inputs: Mapping[Any, Any], state: Any, time: Any, step: Any, span: Any) -> Any:
    """The step, or a shorter one: up to the next corner, across it, or at least half of the longest that is safe.

    `inputs` has the coefficients. The result is NaN if a pulse is too narrow for the digits of the time.
    """
    if not any(guard := guard_of(system)):
        return step
    origin, run = inputs[system.size], Plan.run if xp is np else trace
    margin, least = moment(origin, time, span), xp.minimum(step, crossing(origin, time, span))
    held = {**inputs, **dict(enumerate(state[: system.size])), START: time, MARGIN: margin}
    for corner in run(guard.corners, held | {STOP: time + step}) if guard.corners else ():
        clear = xp.maximum(corner - time - moment(origin, corner, span), least)
        step = xp.where((corner > time - margin) & (clear < step), clear, step)
    if (plan := guard.excesses) is None:
        return step

    def excess(length: Any) -> Any:
        results = run(plan, held | {STOP: time + length})
        return functools.reduce(xp.fmax, map(xp.fmin, results[::2], results[1::2]), 0 * time)

    def is_open(bracket: tuple[Any, Any, Any]) -> Any:
        safe, unsafe, over = bracket
        is_near = (over < np.inf) & (safe >= unsafe / 2) & (safe > least)
        return (unsafe - safe > moment(origin, time + safe, span) / 2) & ~is_near

    def halved(bracket: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        (safe, unsafe, over), going = bracket, is_open(bracket)
        # The first look is at the whole step, which is nearly always safe.
        trial_excess = excess(length := xp.where(over < 0, unsafe, (safe + unsafe) / 2))
        passes, fails = going & (trial_excess <= 1), going & (trial_excess > 1)
        return xp.where(passes, length, safe), xp.where(fails, length, unsafe), xp.where(fails, trial_excess, over)

    bracket = least, step, -xp.ones_like(step)
    if xp is np:
        while is_open(bracket).any():
            bracket = halved(bracket)
    else:
        bracket = lax.while_loop(is_open, halved, bracket)
    safe, _, over = bracket
    return xp.where(over < 0, step, xp.where((safe > least) | (over == np.inf), safe, np.nan))
