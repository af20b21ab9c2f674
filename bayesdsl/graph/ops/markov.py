"""The forward algorithm for Markov chains, and the linear recurrence that carries its derivatives.

A vector has the shape (states, A, steps, B), and a matrix (earlier states, states, A, steps, B). The chains along A
and B are separate.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.lazy import jax, lax
from bayesdsl.graph.node import Node, build
from bayesdsl.graph.op import Array, Op, Shape, Traced, define

# It stands for a log of 0 where that is subtracted. 32-bit floats can hold it.
FLOOR = -1e30
# With fewer numbers than this in a step, NumPy does better to join steps in pairs than to take them in turn.
_WIDE_STEP = 400


def _log_sum(terms: Sequence[Any], library: Any) -> Any:
    top = library.maximum(functools.reduce(library.maximum, terms), FLOOR)
    if len(terms) == 2:
        return library.maximum(*terms) + library.log(1 + library.exp(library.minimum(*terms) - top))
    return top + library.log(functools.reduce(library.add, [library.exp(term - top) for term in terms]))


def running(
    start: Array, steps: Sequence[Array], move: Callable[..., Array], join: Callable[..., Sequence[Array]]
) -> Array:
    """The state after each step. Steps run along the first axis, and `join` makes one step of two."""
    count = len(steps[0])
    states = np.empty((count, *start.shape), start.dtype)
    if count < 8 or steps[0][0].size >= _WIDE_STEP:
        state = start[None]
        for t in range(count):
            states[t : t + 1] = state = move(state, *(x[t : t + 1] for x in steps))
        return states
    states[1::2] = running(start, join(*(x[: count - 1 : 2] for x in steps), *(x[1::2] for x in steps)), move, join)
    states[::2] = move(np.concatenate([start[None], states[1 : count - 1 : 2]]), *(x[::2] for x in steps))
    return states


def _forward(_: None, logs: Array) -> Array:
    states = range(len(logs))

    def move(state: Array, step: Array) -> Array:
        return np.asarray(_log_sum([state[:, k, None] + step[:, k] for k in states], np))

    def join(first: Array, second: Array) -> list[Array]:
        return [_log_sum([first[:, :, k, None] + second[:, None, k] for k in states], np)]

    steps = np.ascontiguousarray(np.moveaxis(logs, 3, 0))
    return np.moveaxis(running(np.zeros_like(steps[0, 0]), [steps], move, join), 0, 2)


def _traced_forward(_: None, logs: Traced) -> Traced:
    jnp = jax.numpy

    def move(state: Traced, step: Traced) -> tuple[Traced, Traced]:
        state = _log_sum([state[k] + step[k] for k in range(len(logs))], jnp)
        return state, state

    steps = jnp.moveaxis(logs, 3, 0)
    return jnp.moveaxis(lax.scan(move, jnp.zeros(steps.shape[2:], logs.dtype), steps)[1], 0, 2)


def _carry(backwards: bool, weights: Array, added: Array) -> Array:
    states, draws = range(len(weights)), max(weights.shape[-1], added.shape[-1])

    def move(state: Array, step: Array, own: Array) -> Array:
        return np.asarray(sum((state[:, k, None] * step[:, k] for k in states), own))

    def join(first: Array, before: Array, second: Array, own: Array) -> list[Any]:
        return [sum(first[:, :, k, None] * second[:, None, k] for k in states), move(before, second, own)]

    steps, owns = np.moveaxis(weights, 3, 0), np.moveaxis(added, 2, 0)
    if backwards:
        steps, owns = np.roll(steps[::-1].swapaxes(1, 2), 1, 0), owns[::-1]
    start = np.zeros((*owns.shape[1:-1], draws), np.result_type(weights, added))
    found = running(start, [np.ascontiguousarray(x) for x in (steps, owns)], move, join)
    return np.moveaxis(found[::-1] if backwards else found, 0, 2)


def _traced_carry(backwards: bool, weights: Traced, added: Traced) -> Traced:
    jnp, states = jax.numpy, range(len(weights))

    def move(state: Traced, step: tuple[Traced, Traced]) -> tuple[Traced, Traced]:
        matrix, own = step
        if backwards:
            state = state + own
            return functools.reduce(jnp.add, [matrix[:, k] * state[k] for k in states]), state
        state = sum((state[k] * matrix[k] for k in states), own)
        return state, state

    steps = jnp.moveaxis(weights, 3, 0), jnp.moveaxis(added, 2, 0)
    start = jnp.zeros(steps[1].shape[1:], added.dtype)
    return jnp.moveaxis(lax.scan(move, start, steps, reverse=backwards)[1], 0, 2)


def forward(logs: Node) -> Node:
    """For each step and state: the log of the sum, over all the paths to it, of exp of the logs along the path."""
    return build("forward", (logs,), None, logs.shape[1:])


def _carried(weights: Node, added: Node, backwards: bool) -> Node:
    """x[t] = added[t] + x[t - 1] weights[t], or its transpose: x[t] = added[t] + weights[t + 1] x[t + 1]."""
    return build("carry", (weights, added), backwards, added.shape)


def _earlier(x: Node) -> Node:
    """The vector of the step before, lined up with a matrix's earlier states."""
    return arrays.add_axis(arrays.concat([arrays.zeros(x.shape, 2, 1), arrays.part(x, 0, x.shape[2] - 1, 2)], 2), 1)


def origins(totals: Node) -> Node:
    """For a result of `forward`: the probability of each earlier state, given the state and the steps so far."""
    shares = maths.exp(_earlier(totals) + totals.inputs[0] - maths.maximum(totals, FLOOR))
    # They sum to 1 already, but for rounding, which a long chain would compound.
    return shares / maths.maximum(arrays.sum_over(shares, 0), 0.5)


def _forward_gradient(g: Node, node: Node, _: Node) -> Node:
    weights = origins(node)
    return weights * _carried(weights, g, True)


def _carry_gradient(g: Node, node: Node, positions: list[int]) -> list[Node]:
    adjoint = _carried(node.inputs[0], g, not node.attr)
    shares = (_earlier(adjoint) * node if node.attr else _earlier(node) * adjoint, adjoint)
    return [shares[position] for position in positions]


def _work(attr: Any, shape: Shape, matrix: Shape, *_: Shape) -> int:
    return 4 * math.prod(matrix)


define(Op("forward", _forward, _traced_forward, [_forward_gradient], work=_work))
define(Op("carry", _carry, _traced_carry, _carry_gradient, work=_work))
