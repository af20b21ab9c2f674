"""Drawing a few unknowns for each of many units and each posterior draw, all side by side.

A Gaussian case is drawn exactly, from its mode and curvature, and so is one discrete unknown, by going through its
values. Any other runs a short Markov chain from there, whose steps leave the exact conditional distribution as it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.graph.backends.plan import Plan

Array = np.ndarray
# Draws by key.
State = dict[str, Array]


class NoDraw(Exception):
    """The sampler could not find where the unknowns lie."""


@dataclass(frozen=True)
class Coordinates:
    """The continuous unknowns as one unconstrained input "x", of units by coordinates."""

    keys: Sequence[str]
    width: int
    # Each unit's log density; and that with its gradient and the columns of its Hessian.
    density: Plan
    curvature: Plan
    to_free: Plan
    from_free: Plan


@dataclass(frozen=True)
class Units:
    """The conditional distribution to draw from, as independent units that each have a few unknowns."""

    count: int
    # Each unknown's axis that runs over the units.
    axes: Mapping[str, int]
    # For each discrete one with a single value for each unit, its least value and its greatest.
    ranges: Mapping[str, tuple[float, float]]
    continuous: Coordinates | None
    # Each unit's log density, and the part of it that is not the prior.
    joint: Plan
    likelihood: Plan
    prior: Callable[[State, int, np.random.Generator], Sequence[Array]]


def draw_units(units: Units, state: State, count: int, rng: np.random.Generator) -> None:
    """Moves the unknowns in `state` from draws of their priors to draws given the measurements."""
    moves, laplace, discrete = np.zeros((count, units.count)), None, bool(units.ranges)
    for turn in range(tuning.MOST_UNIT_ROUNDS):
        for key in units.ranges:
            _go_through_values(units, key, state, count, rng)
        if len(units.axes) == len(units.ranges) == 1:
            break
        if free := units.continuous:
            if laplace is None or discrete:
                laplace = _Laplace(free, state, count)
            accepted, is_exact = _laplace_step(units, laplace, state, count, rng, is_first=not turn)
            if is_exact and len(free.keys) == len(units.axes):
                break
            moves += accepted / (1 + 2 * discrete)
        moves += _prior_step(units, state, count, rng) if free or not discrete else 1 / 3
        if moves.mean(0).min() >= tuning.UNIT_MOVES:
            break
    else:
        raise NoDraw
    if not np.isfinite(units.joint.over_draws(state, count)[0]).all():
        raise NoDraw


def weighted_draws(free: Coordinates, state: State, count: int, rng: np.random.Generator) -> Array:
    """Puts draws of the Gaussian at the mode in `state`, and gives their log importance weights.

    Where the density is Gaussian, a weight is the likelihood with the unknowns integrated out.
    """
    laplace = _Laplace(free, state, count)
    scores = rng.standard_normal(laplace.mode.shape)
    x = laplace.point(scores)
    state.update(zip(free.keys, free.from_free.over_draws(state | {"x": x}, count), strict=True))
    return np.asarray((laplace.density(state, x) + (np.square(scores) - np.log(laplace.sizes)).sum(-1) / 2).sum(1))


def _or_impossible(log_density: Array) -> Array:
    return np.asarray(np.nan_to_num(log_density, nan=-np.inf, neginf=-np.inf))


def _accepts(gain: Array, rng: np.random.Generator) -> Array:
    return np.asarray(gain > -rng.standard_exponential(gain.shape))


def _keep(units: Units, state: State, proposed: Mapping[str, Array], accepted: Array) -> None:
    for key, values in proposed.items():
        chosen = np.expand_dims(accepted, [axis for axis in range(1, values.ndim) if axis != 1 + units.axes[key]])
        state[key] = np.where(chosen, values, state[key])


def _prior_step(units: Units, state: State, count: int, rng: np.random.Generator) -> Array:
    proposed = dict(zip(units.axes, units.prior(state, count, rng), strict=True))
    before, after = (units.likelihood.over_draws(x, count)[0] for x in (state, state | proposed))
    accepted = _accepts(after - _or_impossible(before), rng)
    _keep(units, state, proposed, accepted)
    return accepted


def _go_through_values(units: Units, key: str, state: State, count: int, rng: np.random.Generator) -> None:
    """Draws one discrete unknown given the others, by trying each of its values.

    The largest log density plus a Gumbel draw is a draw from those densities.
    """
    (least, greatest), chosen = units.ranges[key], state[key]
    best = peak = np.full(chosen.shape, -np.inf)
    for value in range(math.ceil(least), math.ceil(least) + tuning.MOST_UNIT_VALUES):
        density = _or_impossible(units.joint.over_draws(state | {key: np.full(best.shape, value)}, count)[0])
        score = density + rng.gumbel(size=best.shape)
        chosen, best, peak = np.where(score > best, value, chosen), np.maximum(score, best), np.maximum(density, peak)
        has_fallen = math.isinf(greatest) and value > np.nanmax(state[key]) and np.all(density < peak - 25)
        if value >= greatest or has_fallen:
            state[key] = chosen
            return
    raise NoDraw


class _Laplace:
    """Each unit's mode by Newton's method, and the axes of the curvature there with its size along each."""

    def __init__(self, free: Coordinates, state: State, count: int) -> None:
        self._free, self._count = free, count
        x = np.nan_to_num(free.to_free.over_draws(state, count)[0], posinf=0, neginf=0)
        length, curvature = np.ones(x.shape[:2]), None
        for _ in range(tuning.UNIT_NEWTON_STEPS):
            density, slopes, *columns = free.curvature.over_draws(state | {"x": x}, count)
            earlier, curvature = curvature, -np.nan_to_num(np.stack(columns, -1), posinf=0, neginf=0)
            if earlier is None or not np.array_equal(earlier, curvature):
                is_single = free.width == 1
                sizes, axes = (curvature[..., 0], np.ones_like(curvature)) if is_single else np.linalg.eigh(curvature)
                sizes = np.where(np.abs(sizes) > 1e-12, np.abs(sizes), 1)
            along = np.einsum("...ji,...j->...i", axes, np.nan_to_num(slopes, posinf=0, neginf=0))
            if np.all((np.square(along) / sizes).sum(-1) * length < 1e-6):
                break
            ahead = x + length[..., None] * np.einsum("...ij,...j->...i", axes, along / sizes)
            better = self.density(state, ahead) >= density
            x, length = np.where(better[..., None], ahead, x), np.where(better, np.minimum(1, 4 * length), length / 4)
        self.mode, self.axes, self.sizes = x, axes, sizes

    def density(self, state: State, x: Array) -> Array:
        return _or_impossible(self._free.density.over_draws(state | {"x": x}, self._count)[0])

    def point(self, scores: Array) -> Array:
        return np.asarray(self.mode + np.einsum("...ij,...j->...i", self.axes, scores / np.sqrt(self.sizes)))

    def squared_distance(self, x: Array) -> Array:
        return np.asarray((np.square(np.einsum("...ji,...j->...i", self.axes, x - self.mode)) * self.sizes).sum(-1))


def _laplace_step(
    units: Units, laplace: _Laplace, state: State, count: int, rng: np.random.Generator, is_first: bool
) -> tuple[Array, bool]:
    """One Metropolis-Hastings step from Laplace's approximation. Gives where it moved, and whether it is exact.

    The first step is a Gaussian draw, which shows whether that is exact. Later ones have heavy tails.
    """
    free, degrees = units.continuous, tuning.UNIT_DEGREES
    assert free

    def weight(x: Array) -> Array:
        squares = laplace.squared_distance(x)
        proposal = squares / 2 if is_first else (degrees + free.width) / 2 * np.log1p(squares / degrees)
        return np.asarray(laplace.density(state, x) + proposal)

    scores = rng.standard_normal(laplace.mode.shape)
    scores = scores if is_first else scores / np.sqrt(rng.chisquare(degrees, (*scores.shape[:2], 1)) / degrees)
    x = laplace.point(scores)
    current = weight(free.to_free.over_draws(state, count)[0])
    gain = weight(x) - _or_impossible(current)
    accepted = gain > -np.inf if is_first else _accepts(gain, rng)
    rounding = 1e-6 * (1 + np.abs(current) + np.abs(laplace.density(state, x) - current + gain))
    proposed = dict(zip(free.keys, free.from_free.over_draws(state | {"x": x}, count), strict=True))
    _keep(units, state, proposed, accepted)
    return accepted, is_first and bool(np.all(np.abs(gain) < rounding))
