"""Leapfrog steps that are cut into smaller ones where the posterior is narrow, as in a funnel's neck.

This is the within-orbit adaptation of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu). A step is tried whole, then in
2, 4, 8 or more pieces, until the energy stays within a tolerance along it. The step back from its end must need just as
many pieces, or the sampler would not be reversible, so every coarser cut is tried backwards and has to fail.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from jax import lax

from bayesdsl.engines import tuning
from bayesdsl.engines.mcmc.traced import Traced, dot, either, loop, stacked, unstacked


class Point(NamedTuple):
    """A point of a trajectory."""

    # In rows: the position, the whitened gradient and the whitened momentum.
    vectors: Traced
    log_density: Traced
    energy: Traced

    @classmethod
    def of(cls, position: Traced, slope: Traced, momentum: Traced, log_density: Traced) -> Point:
        energy = lax.sub(lax.mul(0.5, dot(momentum, momentum)), log_density)
        return cls(stacked(position, slope, momentum), log_density, energy)


class Hamiltonian(NamedTuple):
    """The two halves of a leapfrog step: the gradient that changes the momentum, and the free motion."""

    # From a position, to the log density and its whitened gradient.
    evaluate: Callable[[Traced], tuple[Traced, Traced]]
    # From a position, a momentum and a time, to the position and momentum after moving freely for that time.
    drift: Callable[[Traced, Traced, Traced], tuple[Traced, Traced]]

    def leapfrog(self, point: Point, step: Traced) -> Point:
        half, (position, slope, momentum) = lax.mul(0.5, step), unstacked(point.vectors)
        position, midway = self.drift(position, lax.add(momentum, lax.mul(half, slope)), step)
        log_density, slope = self.evaluate(position)
        return Point.of(position, slope, lax.add(midway, lax.mul(half, slope)), log_density)


class Step(NamedTuple):
    """Where an adaptive step ended, and what it took to get there."""

    end: Point
    pieces: Traced
    gradients: Traced
    is_reversible: Traced
    # Whether even the smallest pieces lost track of the energy.
    diverged: Traced


class _Attempt(NamedTuple):
    # Each piece is this share of the step, and so much of the step has been covered.
    share: Traced
    covered: Traced
    # The range of the energy on the way.
    lowest: Traced
    highest: Traced
    # The share in the attempt that succeeded, or 0 until one has.
    needed: Traced
    gradients: Traced
    point: Point
    # Where each attempt begins: the step's start, and after a success its end.
    anchor: Point

    def latest_anchor(self) -> Point:
        return either(lax.eq(self.covered, 1.0), self.point, self.anchor)


def adaptive_step(hamiltonian: Hamiltonian, start: Point, step: Traced, finest: Traced) -> Step:
    """Takes one step in as few pieces as will do, none below the `finest` share of it. At 1, it is plain leapfrog."""

    def advance(attempt: _Attempt) -> _Attempt:
        # An attempt that fails leaves nothing covered, and one that arrives leaves all of it.
        is_fresh = lax.eq(lax.floor(attempt.covered), attempt.covered)
        source = either(lax.eq(attempt.covered, 0.0), attempt.anchor, attempt.point)
        covered, lowest, highest = either(
            is_fresh, (0.0, source.energy, source.energy), (attempt.covered, attempt.lowest, attempt.highest)
        )
        is_check = lax.gt(attempt.needed, 0.0)
        new = hamiltonian.leapfrog(source, lax.mul(lax.select(is_check, lax.neg(step), step), attempt.share))
        lowest, highest = lax.min(lowest, new.energy), lax.max(highest, new.energy)
        holds = lax.select(
            lax.eq(attempt.share, finest),
            lax.lt(lax.sub(new.energy, lowest), tuning.DIVERGENCE),
            lax.lt(lax.sub(highest, lowest), tuning.ENERGY_TOLERANCE),
        )
        # An attempt is dropped as soon as it fails, so those that fail cost little.
        covered = lax.select(lax.bitwise_and(holds, lax.is_finite(new.energy)), lax.add(covered, attempt.share), 0.0)
        arrived, failed = lax.eq(covered, 1.0), lax.eq(covered, 0.0)
        # The share ends at 2 when every check has failed as it should, and at -1 if one has not.
        coarser = lax.mul(2.0, attempt.share)
        after_arriving = lax.select(is_check, -1.0, coarser)
        after_failing = lax.select(is_check, coarser, lax.mul(0.5, attempt.share))
        return _Attempt(
            share=lax.select(arrived, after_arriving, lax.select(failed, after_failing, attempt.share)),
            covered=covered,
            lowest=lowest,
            highest=highest,
            needed=lax.select(lax.bitwise_or(is_check, lax.bitwise_not(arrived)), attempt.needed, attempt.share),
            gradients=lax.add(attempt.gradients, 1.0),
            point=new,
            anchor=attempt.latest_anchor(),
        )

    last = loop(
        lambda attempt: lax.bitwise_and(lax.ge(attempt.share, finest), lax.le(attempt.share, 1.0)),
        advance,
        _Attempt(1.0, 0.0, 0.0, 0.0, 0.0, 0.0, start, start),
    )
    pieces = lax.div(1.0, lax.max(last.needed, finest))
    return Step(last.latest_anchor(), pieces, last.gradients, lax.eq(last.share, 2.0), lax.eq(last.needed, 0.0))
