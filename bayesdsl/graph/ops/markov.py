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
# NumPy is at its best with about this many chains side by side.
_WIDE_STEP = 1024
_SHORTEST_STRETCH = 4


def _log_sum(terms: Array) -> Array:
    """Over the first axis. It overwrites the terms."""
    if len(terms) == 2:
        high, low = np.maximum(*terms), np.minimum(terms[0], terms[1], out=terms[0])
        low -= np.maximum(high, FLOOR, out=terms[1])
        np.exp(low, out=low)
        low += 1
        return np.asarray(np.add(high, np.log(low, out=low), out=high))
    top = np.maximum(terms.max(0), FLOOR)
    terms -= top
    total = np.exp(terms, out=terms).sum(0)
    return np.asarray(np.add(np.log(total, out=total), top, out=total))


def running(
    start: Array, steps: Sequence[Array], move: Callable[..., Array], join: Callable[..., Sequence[Array]]
) -> Array:
    """The state after each step. `join` makes one step of two.

    Each array of `steps` has the steps first, and separate chains last. A long chain is cut into stretches, which are
    worked side by side: first each is joined into one step, to find where the next begins.
    """
    count, width = len(steps[0]), start.shape[-1]
    if (stretches := min(count // _SHORTEST_STRETCH, _WIDE_STEP // width)) < _SHORTEST_STRETCH:
        states = np.empty((count, *start.shape), start.dtype)
        for t in range(count):
            states[t] = start = move(start, *(x[t] for x in steps))
        return states
    length = -(-count // stretches)
    stretches = -(-count // length)

    def apart(x: Array) -> Array:
        return np.moveaxis(x.reshape(*x.shape[:-1], stretches, width), -2, 0)

    def together(x: Array) -> Array:
        return np.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], stretches * width)

    # The last stretch is filled up with steps whose results are dropped.
    order = np.minimum(np.arange(stretches * length), count - 1).reshape(stretches, length)
    cut = [together(x[order]) for x in steps]
    whole = functools.reduce(lambda first, second: tuple(join(*first, *second)), zip(*cut, strict=True))
    ends = running(start, [apart(x)[:-1] for x in whole], move, join)
    states = running(together(np.concatenate([start[None], ends])), cut, move, join)
    return apart(states).reshape(-1, *start.shape)[:count]


def _steps_first(x: Array, draws: int) -> Array:
    """With one last axis for the chains and the draws."""
    x = np.moveaxis(np.broadcast_to(x, (*x.shape[:-1], draws)), -3, 0)
    return x.reshape(*x.shape[:-3], -1)


def _as_vectors(states: Array, like: Shape) -> Array:
    return np.moveaxis(states.reshape(*states.shape[:2], like[-4], like[-2], -1), 0, 2)


def _forward(_: None, logs: Array) -> Array:
    def move(state: Array, step: Array) -> Array:
        return _log_sum(state[:, None] + step)

    def join(first: Array, second: Array) -> list[Array]:
        return [_log_sum(np.add(first.swapaxes(0, 1)[:, :, None], second[:, None], order="C"))]

    steps = _steps_first(logs, logs.shape[-1])
    return _as_vectors(running(np.zeros(steps.shape[2:], logs.dtype), [steps], move, join), logs.shape)


def _traced_log_sum(terms: Sequence[Traced]) -> Traced:
    jnp = jax.numpy
    top = jnp.maximum(functools.reduce(jnp.maximum, terms), FLOOR)
    if len(terms) == 2:
        return jnp.maximum(*terms) + jnp.log(1 + jnp.exp(jnp.minimum(*terms) - top))
    return top + jnp.log(functools.reduce(jnp.add, [jnp.exp(term - top) for term in terms]))


def _traced_forward(_: None, logs: Traced) -> Traced:
    jnp = jax.numpy

    def move(state: Traced, step: Traced) -> tuple[Traced, Traced]:
        state = _traced_log_sum([state[k] + step[k] for k in range(len(logs))])
        return state, state

    steps = jnp.moveaxis(logs, 3, 0)
    return jnp.moveaxis(lax.scan(move, jnp.zeros(steps.shape[2:], logs.dtype), steps)[1], 0, 2)


def _carry(backwards: bool, weights: Array, added: Array) -> Array:
    def move(state: Array, step: Array, offset: Array) -> Array:
        return np.asarray(np.einsum("in,ijn->jn", state, step) + offset)

    def join(first: Array, before: Array, second: Array, offset: Array) -> list[Array]:
        return [np.einsum("ijn,jkn->ikn", first, second), move(before, second, offset)]

    steps, owns = (_steps_first(x, max(weights.shape[-1], added.shape[-1])) for x in (weights, added))
    if backwards:
        steps, owns = np.roll(steps[::-1].swapaxes(1, 2), 1, 0), owns[::-1]
    carried = running(np.zeros(owns.shape[1:], np.result_type(weights, added)), [steps, owns], move, join)
    return _as_vectors(carried[::-1] if backwards else carried, added.shape)


def _traced_carry(backwards: bool, weights: Traced, added: Traced) -> Traced:
    jnp, states = jax.numpy, range(len(weights))

    def move(state: Traced, step: tuple[Traced, Traced]) -> tuple[Traced, Traced]:
        matrix, offset = step
        if backwards:
            state = state + offset
            return functools.reduce(jnp.add, [matrix[:, k] * state[k] for k in states]), state
        state = sum((state[k] * matrix[k] for k in states), offset)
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
    return maths.exp(_earlier(totals) + totals.inputs[0] - maths.maximum(totals, FLOOR))


def _forward_gradient(g: Node, node: Node, _: Node) -> Node:
    weights = origins(node)
    # They sum to 1 already, but for rounding, which a long chain would compound.
    weights /= maths.maximum(arrays.sum_over(weights, 0), 0.5)
    return weights * _carried(weights, g, True)


def _carry_gradient(g: Node, node: Node, positions: list[int]) -> list[Node]:
    adjoint = _carried(node.inputs[0], g, not node.attr)
    shares = (_earlier(adjoint) * node if node.attr else _earlier(node) * adjoint, adjoint)
    return [shares[position] for position in positions]


def _work(attr: Any, shape: Shape, matrix: Shape, *_: Shape) -> int:
    return 4 * math.prod(matrix)


define(Op("forward", _forward, _traced_forward, [_forward_gradient], work=_work, loops=True, serial=True))
define(Op("carry", _carry, _traced_carry, _carry_gradient, work=_work, loops=True, serial=True))
