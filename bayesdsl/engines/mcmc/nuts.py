"""Multinomial NUTS with Stan's U-turn checks, as one compiled loop.

The metric, the step size and the random numbers are arguments, so one compilation serves warm-up and sampling.
Momenta and gradients are in the metric's whitened coordinates. The code uses `lax` and has one copy of the
gradient, because tracing and compiling it is most of the time that a small model takes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from bayesdsl.engines.tuning import DIVERGENCE
from bayesdsl.graph.jax_ops import small_product

Traced = Any
DEEPEST = 15
# The columns that follow the point (position, gradient, log density) in each row of output.
STATISTICS = ("energy", "acceptance_rate", "n_steps", "diverging", "reached_max_treedepth", "step_size")

_ONE = np.int32(1)


class Tuning(NamedTuple):
    """Dual averaging of the log step size (Hoffman and Gelman 2014). With a `gain` of 0 the step stays fixed."""

    anchor: Traced
    target: Traced
    gain: Traced
    count: Traced
    shortfall: Traced
    average: Traced


class _Tree(NamedTuple):
    # A point is its position, whitened gradient and log density, end to end.
    edge: Traced
    momentum: Traced
    other_edge: Traced
    step: Traced
    # Row k has the first momentum, last momentum and sum of a finished subtree of 2^k points, like the digits
    # of a binary counter. The tree so far is the highest digit.
    subtrees: Traced
    leaves: Traced
    # Each is a point followed by its energy.
    chosen: Traced
    candidate: Traced
    log_weight: Traced
    new_log_weight: Traced
    accepted: Traced
    random: Traced
    diverged: Traced
    stopped: Traced


def _dot(a: Traced, b: Traced) -> Traced:
    return lax.reduce_sum(lax.mul(a, b), (0,))


def _joined(*parts: Traced) -> Traced:
    return lax.concatenate([part if part.ndim else lax.reshape(part, (1,)) for part in parts], 0)


def _row(array: Traced, place: Traced) -> Traced:
    return lax.dynamic_index_in_dim(array, place, keepdims=False, allow_negative_indices=False)


def _with_row(array: Traced, row: Traced, place: Traced) -> Traced:
    return lax.dynamic_update_index_in_dim(array, row, place, 0, allow_negative_indices=False)


def _float(x: Traced) -> Traced:
    return lax.convert_element_type(x, np.float64)


def _log_add(a: Traced, b: Traced) -> Traced:
    return lax.add(lax.max(a, b), lax.log(lax.add(1.0, lax.exp(lax.neg(lax.abs(lax.sub(a, b)))))))


def _random_bits(state: Traced) -> tuple[Traced, Traced]:
    """SplitMix64. JAX's own generator would add more code to compile than all the rest of the sampler."""
    state = bits = lax.add(state, np.uint64(0x9E3779B97F4A7C15))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = lax.mul(lax.bitwise_xor(bits, lax.shift_right_logical(bits, np.uint64(shift))), np.uint64(factor))
    return state, lax.bitwise_xor(bits, lax.shift_right_logical(bits, np.uint64(31)))


def _uniform(bits: Traced, shift: int) -> Traced:
    """From 31 of the bits."""
    chosen = lax.bitwise_and(lax.shift_right_logical(bits, np.uint64(shift)), np.uint64(2**31 - 1))
    return lax.mul(_float(lax.convert_element_type(chosen, np.int32)), 2.0**-31)


def _merge(subtrees: Traced, leaves: Traced, momentum: Traced) -> tuple[Traced, Traced, Traced, Traced, Traced]:
    """Joins a new point to each finished subtree of its size, and stops at a U-turn.

    Returns the level reached, how many points remain unjoined above it, whether it turned, and the joined
    subtree's first momentum and sum.
    """
    size = momentum.size

    def unfinished(state: Any) -> Traced:
        return lax.bitwise_and(lax.eq(lax.bitwise_and(state[1], _ONE), _ONE), lax.bitwise_not(state[2]))

    def join(state: Any) -> Any:
        level, above, _, first, total = state
        stored = _row(subtrees, level)
        old_first, old_last, old_total = (lax.slice(stored, (k * size,), ((k + 1) * size,)) for k in range(3))
        whole = lax.add(old_total, total)
        # Across the whole, and across each half with one point of the other.
        spans = (
            (whole, old_first, momentum),
            (lax.add(old_total, first), old_first, first),
            (lax.add(total, old_last), old_last, momentum),
        )
        products = lax.reshape(
            lax.concatenate([lax.mul(span, end) for span, *ends in spans for end in ends], 0), (6, size)
        )
        turned = lax.le(lax.reduce_min(lax.reduce_sum(products, (1,)), (0,)), 0.0)
        return lax.add(level, _ONE), lax.shift_right_logical(above, _ONE), turned, old_first, whole

    return lax.while_loop(unfinished, join, (np.int32(0), leaves, np.False_, momentum, momentum))


def _transition(
    evaluate: Callable[[Traced], Any],
    colour: Callable[[Traced], Traced],
    point: Traced,
    momentum: Traced,
    seed: Traced,
    step: Traced,
    most_leaves: Traced,
) -> _Tree:
    size = momentum.size
    start_energy = lax.sub(lax.mul(0.5, _dot(momentum, momentum)), lax.index_in_dim(point, 2 * size, keepdims=False))

    def grow(tree: _Tree) -> _Tree:
        half = lax.mul(0.5, tree.step)
        midway = lax.add(tree.momentum, lax.mul(half, lax.slice(tree.edge, (size,), (2 * size,))))
        position = lax.add(lax.slice(tree.edge, (0,), (size,)), lax.mul(tree.step, colour(midway)))
        log_density, slope = evaluate(position)
        edge, newest = _joined(position, slope, log_density), lax.add(midway, lax.mul(half, slope))
        energy = lax.sub(lax.mul(0.5, _dot(newest, newest)), log_density)
        log_weight = lax.sub(start_energy, energy)
        sound = lax.bitwise_and(lax.gt(log_weight, -DIVERGENCE), lax.lt(log_weight, np.inf))
        random, bits = _random_bits(tree.random)

        new_log_weight = _log_add(tree.new_log_weight, log_weight)
        picked = lax.lt(_uniform(bits, 33), lax.exp(lax.sub(log_weight, new_log_weight)))
        candidate = lax.select(picked, _joined(edge, energy), tree.candidate)
        level, above, turned, first, total = _merge(tree.subtrees, tree.leaves, newest)

        # The tree has doubled if the last join was with all of the old tree. The new half is then preferred.
        doubled = lax.bitwise_and(lax.eq(above, np.int32(0)), sound)
        moved = lax.bitwise_and(doubled, lax.lt(_uniform(bits, 2), lax.exp(lax.sub(new_log_weight, tree.log_weight))))
        reverse = lax.bitwise_and(doubled, lax.eq(lax.bitwise_and(bits, np.uint64(1)), np.uint64(1)))
        last, leaves = lax.select(reverse, first, newest), lax.add(tree.leaves, _ONE)
        return _Tree(
            edge=lax.select(reverse, tree.other_edge, edge),
            momentum=last,
            other_edge=lax.select(reverse, edge, tree.other_edge),
            step=lax.select(reverse, lax.neg(tree.step), tree.step),
            subtrees=_with_row(tree.subtrees, _joined(lax.select(reverse, newest, first), last, total), level),
            leaves=leaves,
            chosen=lax.select(moved, candidate, tree.chosen),
            candidate=candidate,
            log_weight=lax.select(doubled, _log_add(tree.log_weight, new_log_weight), tree.log_weight),
            new_log_weight=lax.select(doubled, -np.inf, new_log_weight),
            accepted=lax.add(tree.accepted, lax.select(sound, lax.exp(lax.min(log_weight, 0.0)), 0.0)),
            random=random,
            diverged=lax.bitwise_not(sound),
            stopped=lax.bitwise_or(turned, lax.bitwise_not(sound)),
        )

    # The first step always goes forwards: the momentum is as likely as its reverse.
    chosen = _joined(point, start_energy)
    subtrees = lax.broadcast(_joined(momentum, momentum, momentum), (DEEPEST + 1,))
    seedling = _Tree(
        point, momentum, point, step, subtrees, _ONE, chosen, chosen, 0.0, -np.inf, 0.0, seed, np.False_, np.False_
    )
    return lax.while_loop(
        lambda tree: lax.bitwise_and(lax.bitwise_not(tree.stopped), lax.lt(tree.leaves, most_leaves)), grow, seedling
    )


def _metric_products(
    metric: Any, product: Callable[[Traced, Traced], Traced]
) -> tuple[Callable[[Traced], Traced], ...]:
    """v -> A v and g -> t(A) g, for a dense A or for A = diag(s) (I + U diag(k) t(U))."""
    if len(metric) == 2:
        return (lambda v: product(metric[0], v)), (lambda g: product(metric[1], g))
    scales, axes, stretched = metric

    def stretch(v: Traced) -> Traced:
        return lax.add(v, product(stretched, product(axes, v)))

    return (lambda v: lax.mul(scales, stretch(v))), (lambda g: stretch(lax.mul(scales, g)))


def run_draws(
    value_and_gradient: Callable[[Traced], Any],
    metric: Any,
    point: Traced,
    tuning: Traced,
    momenta: Traced,
    seeds: Traced,
    limits: Traced,
) -> tuple[Traced, Traced, Traced]:
    """Makes draws until `limits` (first, last, most leapfrog steps, most points in a tree) says to stop.

    Returns the number of the next draw, the tuning state, and a row for each draw.
    """
    colour, whiten = _metric_products(metric, small_product)
    first, last, budget, most_leaves = (lax.index_in_dim(limits, k, keepdims=False) for k in range(4))
    anchor, target, gain, *learnt = (lax.index_in_dim(tuning, k, keepdims=False) for k in range(len(Tuning._fields)))

    def evaluate(position: Traced) -> tuple[Traced, Traced]:
        log_density, slope = value_and_gradient(position)
        return log_density, whiten(slope)

    def draw(state: Any) -> Any:
        number, steps, point, (count, shortfall, average), rows = state
        log_step = lax.sub(anchor, lax.mul(lax.mul(gain, lax.sqrt(count)), shortfall))
        step = lax.exp(log_step)
        tree = _transition(evaluate, colour, point, _row(momenta, number), _row(seeds, number), step, most_leaves)
        taken = lax.sub(tree.leaves, _ONE)
        acceptance = lax.div(tree.accepted, _float(taken))
        row = _joined(
            tree.chosen, acceptance, _float(taken), _float(tree.diverged), _float(lax.bitwise_not(tree.stopped)), step
        )
        count = lax.add(count, 1.0)
        shortfall = lax.add(shortfall, lax.div(lax.sub(lax.sub(target, acceptance), shortfall), lax.add(count, 10.0)))
        average = lax.add(average, lax.mul(lax.pow(count, -0.75), lax.sub(log_step, average)))
        point = lax.slice(tree.chosen, (0,), (point.size,))
        return (
            lax.add(number, _ONE),
            lax.add(steps, taken),
            point,
            (count, shortfall, average),
            _with_row(rows, row, number),
        )

    rows = lax.full((len(momenta), point.size + len(STATISTICS)), 0.0)
    number, _, _, adapted, rows = lax.while_loop(
        lambda state: lax.bitwise_and(lax.lt(state[0], last), lax.lt(state[1], budget)),
        draw,
        (first, np.int32(0), point, tuple(learnt), rows),
    )
    return number, _joined(anchor, target, gain, *adapted), rows
