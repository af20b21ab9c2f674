"""Multinomial NUTS with Stan's U-turn checks, as one compiled loop.

The metric, the step size and the random numbers are arguments, so one compilation serves warm-up and sampling.
Momenta and gradients are in the metric's whitened coordinates. The code uses `lax` and has one copy of the
gradient, because tracing and compiling it is most of the time that a small model takes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from bayesdsl.engines.mcmc.integrator import Hamiltonian, Point, adaptive_step
from bayesdsl.engines.mcmc.traced import (
    Traced,
    dot,
    either,
    element,
    joined,
    loop,
    random_bits,
    row,
    stacked,
    uniform,
    unstacked,
    with_row,
)
from bayesdsl.engines.tuning import DIVERGENCE
from bayesdsl.graph.backends.jax_ops import product

DEEPEST = 15
STATISTICS = ("lp", "energy", "acceptance_rate", "n_steps", "leaves", "step_pieces", "ending", "step_size")
# Why a trajectory ended. One that is still growing at the end has reached the depth limit.
GROWING, TURNED, IRREVERSIBLE, DIVERGED = 0.0, 1.0, 2.0, 3.0
# The weights of a tree's points must not overflow. Only a chain that is still far from the posterior gains so much.
_MOST_LOG_WEIGHT = 690.0


class Settings(NamedTuple):
    """What one call is told, as one vector. It makes draws from the first to the last, unless gradients run out."""

    first: Traced
    last: Traced
    most_gradients: Traced
    least_depth: Traced
    most_leaves: Traced
    # The smallest share of a step that it may be cut into.
    finest: Traced
    # The log step size is the anchor, less a draw's gain times the acceptance rates' total shortfall from the target.
    anchor: Traced
    target: Traced
    shortfall: Traced
    # At the first position.
    log_density: Traced


class _Tree(NamedTuple):
    """A trajectory while it is being doubled."""

    leaves: Traced
    ending: Traced
    # Of the tree so far, and of the half that is being built.
    weight: Traced
    new_weight: Traced
    accepted: Traced
    gradients: Traced
    pieces: Traced
    # Rows 0 and 1 of the points are the forward and backward ends. Of rows 2 and 3, one is the draw so far, and the
    # other is the candidate from the new half.
    points: Traced
    growing_end: Traced
    chosen: Traced
    # The energies at the growing end and the other; and the log density and energy of the draw and the candidate.
    end_energies: tuple[Traced, Traced]
    chosen_levels: tuple[Traced, Traced]
    candidate_levels: tuple[Traced, Traced]
    # Row k has the first momentum, last momentum and sum of a finished subtree of 2^k points, like the digits
    # of a binary counter. The tree so far is the highest digit.
    subtrees: Traced


class _Join(NamedTuple):
    level: Traced
    # How many points remain unjoined above this level.
    above: Traced
    # It is not positive after a U-turn.
    progress: Traced
    first: Traced
    total: Traced


def _merge(subtrees: Traced, leaves: Traced, momentum: Traced, least_depth: Traced) -> _Join:
    """Joins a new point to each finished subtree of its size. From the least depth on, a U-turn stops it."""

    def unfinished(state: _Join) -> Traced:
        is_odd = lax.ne(lax.mul(2.0, lax.floor(lax.mul(0.5, state.above))), state.above)
        return lax.bitwise_and(is_odd, lax.gt(state.progress, 0.0))

    def join(state: _Join) -> _Join:
        old_first, old_last, old_total = unstacked(row(subtrees, state.level))
        whole = lax.add(old_total, state.total)
        # Across the whole, and across each half with one point of the other.
        spans = (
            (whole, old_first, momentum),
            (lax.add(old_total, state.first), old_first, state.first),
            (lax.add(state.total, old_last), old_last, momentum),
        )
        progress = functools.reduce(lax.min, (dot(span, end) for span, *ends in spans for end in ends))
        level = lax.add(state.level, 1.0)
        progress = lax.select(lax.lt(level, least_depth), 1.0, progress)
        return _Join(level, lax.floor(lax.mul(0.5, state.above)), progress, old_first, whole)

    return loop(unfinished, join, _Join(0.0, leaves, 1.0, momentum, momentum))


def _transition(
    hamiltonian: Hamiltonian, start: Point, seed: Traced, step: Traced, setting: Callable[[str], Traced]
) -> _Tree:
    """One iteration of NUTS: grows a trajectory until it turns, diverges or reaches the depth limit."""

    def grow(tree: _Tree) -> _Tree:
        signed = lax.select(lax.eq(tree.growing_end, 0.0), step, lax.neg(step))
        # A step makes no use of the log density at its start.
        end = Point(row(tree.points, tree.growing_end), 0.0, tree.end_energies[0])
        taken = adaptive_step(hamiltonian, end, signed, setting("finest"))
        new, momentum, bits = taken.end, unstacked(taken.end.vectors)[2], random_bits(seed, tree.leaves)
        log_weight = lax.sub(start.energy, new.energy)
        diverged = lax.bitwise_or(taken.diverged, lax.le(log_weight, -DIVERGENCE))
        sound = lax.bitwise_and(taken.is_reversible, lax.bitwise_not(diverged))

        weight = lax.exp(lax.min(log_weight, _MOST_LOG_WEIGHT))
        new_weight, candidate = lax.add(tree.new_weight, weight), lax.sub(5.0, tree.chosen)
        picked = lax.lt(lax.mul(uniform(bits, 33), new_weight), weight)
        points = with_row(tree.points, new.vectors, tree.growing_end)
        points = with_row(points, new.vectors, lax.select(picked, candidate, tree.growing_end))
        levels = either(picked, new[1:], tree.candidate_levels)
        merged = _merge(tree.subtrees, tree.leaves, momentum, setting("least_depth"))

        # The tree has doubled if the last join was with all of the old tree. The new half is then preferred.
        doubled = lax.bitwise_and(lax.eq(merged.above, 0.0), sound)
        moved = lax.bitwise_and(doubled, lax.lt(lax.mul(uniform(bits, 2), tree.weight), new_weight))
        reverse = lax.bitwise_and(doubled, lax.eq(lax.bitwise_and(bits, np.uint64(1)), np.uint64(1)))
        ends = either(reverse, (momentum, merged.first), (merged.first, momentum))
        # A step that had to be cut counts as rejected, so the step size is tuned as if none could be.
        is_whole = lax.bitwise_and(sound, lax.eq(taken.pieces, 1.0))
        is_open = lax.bitwise_and(sound, lax.gt(merged.progress, 0.0))
        ending = lax.select(diverged, DIVERGED, lax.select(sound, TURNED, IRREVERSIBLE))
        return _Tree(
            leaves=lax.add(tree.leaves, 1.0),
            ending=lax.select(is_open, GROWING, ending),
            weight=lax.select(doubled, lax.add(tree.weight, new_weight), tree.weight),
            new_weight=lax.select(doubled, 0.0, new_weight),
            accepted=lax.add(tree.accepted, lax.select(is_whole, lax.min(weight, 1.0), 0.0)),
            gradients=lax.add(tree.gradients, taken.gradients),
            pieces=lax.max(tree.pieces, taken.pieces),
            points=points,
            growing_end=lax.select(reverse, lax.sub(1.0, tree.growing_end), tree.growing_end),
            chosen=lax.select(moved, candidate, tree.chosen),
            end_energies=either(reverse, (tree.end_energies[1], new.energy), (new.energy, tree.end_energies[1])),
            chosen_levels=either(moved, levels, tree.chosen_levels),
            candidate_levels=levels,
            subtrees=with_row(tree.subtrees, stacked(*ends, merged.total), merged.level),
        )

    # The first step always goes forwards: the momentum is as likely as its reverse.
    points, subtrees = lax.broadcast(start.vectors, (4,)), lax.broadcast(unstacked(start.vectors)[2], (DEEPEST + 1, 3))
    return loop(
        lambda tree: lax.bitwise_and(lax.eq(tree.ending, GROWING), lax.lt(tree.leaves, setting("most_leaves"))),
        grow,
        _Tree(
            1.0, GROWING, 1.0, 0.0, 0.0, 0.0, 1.0, points, 0.0, 2.0, (start.energy,) * 2, start[1:], start[1:], subtrees
        ),
    )


def _metric_products(metric: Any) -> tuple[Callable[[Traced], Traced], ...]:
    """v -> A v and g -> t(A) g, for a dense A or for A = diag(s) (I + U diag(k) t(U))."""
    if len(metric) == 2:
        return (lambda v: product(metric[0], v)), (lambda g: product(metric[1], g))
    scales, axes, stretched = metric

    def stretch(v: Traced) -> Traced:
        return lax.add(v, product(stretched, product(axes, v)))

    return (lambda v: lax.mul(scales, stretch(v))), (lambda g: stretch(lax.mul(scales, g)))


class _Run(NamedTuple):
    number: Traced
    gradients: Traced
    shortfall: Traced
    log_density: Traced
    place: Traced
    places: Traced
    statistics: Traced


def run_draws(
    value_and_gradient: Callable[[Traced], Any],
    metric: Any,
    place: Traced,
    settings: Traced,
    gains: Traced,
    momenta: Traced,
    seeds: Traced,
) -> tuple[Traced, Traced]:
    """Gives the places and statistics of some draws, with 0 for those not made.

    A place has two rows: a position and its whitened gradient.
    """
    colour, whiten = _metric_products(metric)

    def setting(name: str) -> Traced:
        return element(settings, Settings._fields.index(name))

    def evaluate(position: Traced) -> tuple[Traced, Traced]:
        log_density, slope = value_and_gradient(position)
        return log_density, whiten(slope)

    def drift(position: Traced, momentum: Traced, time: Traced) -> tuple[Traced, Traced]:
        return lax.add(position, lax.mul(time, colour(momentum))), momentum

    def draw(run: _Run) -> _Run:
        gain, momentum, seed = (row(array, run.number) for array in (gains, momenta, seeds))
        step = lax.exp(lax.sub(setting("anchor"), lax.mul(gain, run.shortfall)))
        position, slope = unstacked(run.place)
        start = Point.of(position, slope, momentum, run.log_density)
        tree = _transition(Hamiltonian(evaluate, drift), start, seed, step, setting)
        place = lax.slice_in_dim(row(tree.points, tree.chosen), 0, 2)
        # One step that cannot be undone ends a whole trajectory, so all of it counts as rejected.
        accepted = lax.select(lax.eq(tree.ending, IRREVERSIBLE), 0.0, tree.accepted)
        acceptance = lax.div(accepted, lax.sub(tree.leaves, 1.0))
        statistics = joined(
            *tree.chosen_levels, acceptance, tree.gradients, tree.leaves, tree.pieces, tree.ending, step
        )
        return _Run(
            number=lax.add(run.number, 1.0),
            gradients=lax.add(run.gradients, tree.gradients),
            shortfall=lax.add(run.shortfall, lax.sub(setting("target"), acceptance)),
            log_density=tree.chosen_levels[0],
            place=place,
            places=with_row(run.places, place, run.number),
            statistics=with_row(run.statistics, statistics, run.number),
        )

    output = (lax.full((len(momenta), *shape), 0.0) for shape in (place.shape, (len(STATISTICS),)))
    run = loop(
        lambda run: lax.bitwise_and(
            lax.lt(run.number, setting("last")), lax.lt(run.gradients, setting("most_gradients"))
        ),
        draw,
        _Run(setting("first"), 0.0, setting("shortfall"), setting("log_density"), place, *output),
    )
    return run.places, run.statistics
