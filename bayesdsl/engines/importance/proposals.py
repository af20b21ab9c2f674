"""What importance sampling draws from: Student-t distributions at each mode, which pilot runs refit to the posterior.

Points are columns, in the coordinates in which the first mode's Gaussian is standard.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.graph.op import Array


@dataclass(frozen=True, eq=False)
class StudentT:
    """One part of a mixture."""

    share: float
    df: float
    centre: Array
    factor: Array

    @functools.cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.factor)

    @functools.cached_property
    def _log_normaliser(self) -> float:
        size, df = len(self.centre), self.df
        normaliser = math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * math.log(df)
        return normaliser + math.log(self.share) - float(np.linalg.slogdet(self.factor)[1])

    def with_share(self, share: float) -> StudentT:
        return replace(self, share=share)

    def log_density(self, points: Array) -> Array:
        """With its share, up to a constant that all parts have."""
        scores = self._inverse @ (points - self.centre[:, None])
        squares = np.einsum("in,in->n", scores, scores)
        return np.asarray(self._log_normaliser - (self.df + len(scores)) / 2 * np.log1p(squares / self.df))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        scores = rng.standard_normal((len(self.centre), count)) * np.sqrt(self.df / rng.chisquare(self.df, count))
        return np.asarray(self.centre[:, None] + self.factor @ scores)


@dataclass(frozen=True)
class Proposal:
    """A mixture. Each mode has one or more bodies, and a guard with heavy tails that spans all its mass."""

    bodies: tuple[StudentT, ...]
    guards: tuple[StudentT, ...]

    @classmethod
    def around(cls, centre: Array, factor: Array, bodies: Sequence[StudentT] = ()) -> Proposal:
        """The proposal for one mode: a Student-t, and a heavier-tailed one to guard it."""
        body = StudentT(1 - tuning.GUARD_SHARE, 20.0 + 2 * len(centre), centre, tuning.BODY_SCALE * factor)
        guard = StudentT(tuning.GUARD_SHARE, tuning.GUARD_DF, centre, tuning.GUARD_SCALE * factor)
        return cls(tuple(bodies) or (body,), (guard,))

    @classmethod
    def joined(cls, proposals: Sequence[Proposal], masses: Array) -> Proposal:
        """One proposal for several modes, from the proposal and the mass of each."""
        shares = np.maximum(masses / masses.sum(), tuning.LEAST_MODE_SHARE)
        bodies: list[StudentT] = []
        guards: list[StudentT] = []
        for proposal, share in zip(proposals, shares / shares.sum(), strict=True):
            bodies += [part.with_share(share * part.share) for part in proposal.bodies]
            guards += [part.with_share(share * part.share) for part in proposal.guards]
        return cls(tuple(bodies), tuple(guards))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        parts = self.bodies + self.guards
        shares = np.array([part.share for part in parts])
        counts = rng.multinomial(count, shares / shares.sum())
        points = np.hstack([part.draw(rng, drawn) for part, drawn in zip(parts, counts, strict=True)])
        return points.take(rng.permutation(count), 1)

    def log_density(self, points: Array) -> Array:
        parts = np.array([part.log_density(points) for part in self.bodies + self.guards])
        top = parts.max(0)
        return np.asarray(top + np.log(np.exp(parts - top).sum(0)))

    def nearest_modes(self, points: Array) -> Array:
        """The number of the mode that each point belongs to."""
        if len(self.guards) == 1:
            return np.zeros(points.shape[1], int)
        return np.asarray(np.argmax([guard.log_density(points) for guard in self.guards], 0))

    def extended(self, bodies: Sequence[StudentT]) -> Proposal:
        """With further bodies. The shares are scaled to sum to 1 again."""
        total = 1 + sum(part.share for part in bodies)
        kinds = ((*self.bodies, *bodies), self.guards)
        return Proposal(*(tuple(part.with_share(part.share / total) for part in parts) for parts in kinds))

    def width_at(self, point: Array) -> Array:
        """A factor of the covariance of the mass at the mode that the point belongs to."""
        return self.guards[self.nearest_modes(point[:, None])[0]].factor / tuning.GUARD_SCALE

    def far_points(self, whitening: Array) -> Array:
        """Far out along each whitened axis, and along each coordinate, both alone and with the others following.

        `whitening` takes the points to the density's own coordinates.
        """
        points = []
        for guard in self.guards:
            spread = guard.factor
            directions = np.hstack([spread, np.linalg.inv(whitening), spread @ (whitening @ spread).T])
            directions /= np.linalg.norm(np.linalg.solve(spread, directions), axis=0) * tuning.GUARD_SCALE
            points += [
                guard.centre[:, None] + side * far * directions for far in tuning.FAR_PROPOSALS for side in (-1, 1)
            ]
        return np.hstack(points)

    def refitted(self, points: Array, weights: Array, as_mixture: bool) -> Proposal:
        """Each mode's parts are moved and reshaped towards its weighted points."""
        nearest = self.nearest_modes(points)
        masses, bodies = np.bincount(nearest, weights, len(self.guards)), self.bodies if as_mixture else ()
        proposals = [
            _refitted(guard, bodies, points[:, nearest == k], weights[nearest == k] / mass)
            if mass > 0
            else Proposal.around(guard.centre, guard.factor / tuning.GUARD_SCALE)
            for k, (guard, mass) in enumerate(zip(self.guards, masses, strict=True))
        ]
        return Proposal.joined(proposals, masses)


def _refitted(guard: StudentT, earlier: Sequence[StudentT], points: Array, weights: Array) -> Proposal:
    """For one mode, by as much as the points can be trusted. A mixture is fitted only if given its `earlier` bodies."""
    size, ess, old = len(points), 1 / (weights @ weights), guard.factor / tuning.GUARD_SCALE
    centre, trust = points @ weights, ess / (ess + 10 * size**2)
    offsets = points - centre[:, None]
    factor = np.linalg.cholesky(trust * (offsets * weights) @ offsets.T + (1 - trust) * old @ old.T)
    count = min(tuning.MOST_PARTS, 3 * size, int(ess / (tuning.DRAWS_PER_NUMBER * (size + 1) * (size + 2) / 2)))
    if count < 2 or not earlier:
        return Proposal.around(centre, factor)
    scores = np.linalg.inv(factor) @ offsets
    belonging = _claims(earlier, points, weights, count) if len(earlier) >= count else _slices(scores, weights, count)
    bodies = [
        StudentT((1 - tuning.GUARD_SHARE) * share, 4.0 + size, centre + factor @ mean, factor @ root)
        for share, mean, root in zip(*_gaussian_mixture(scores, weights, belonging), strict=True)
    ]
    return Proposal.around(centre, factor, bodies)


def _claims(bodies: Sequence[StudentT], points: Array, weights: Array, count: int) -> Array:
    """How much each point belongs to each of the `count` bodies that claim the most weight."""
    logs = np.array([body.log_density(points) for body in bodies])
    kept = np.argsort(-(normalised(logs) @ weights))[:count]
    return normalised(logs[kept])


def normalised(log_weights: Array) -> Array:
    """Weights that sum to 1 along the first axis, from their logs."""
    weights = np.exp(log_weights - log_weights.max(0))
    return np.asarray(weights / weights.sum(0))


def _slices(scores: Array, weights: Array, count: int) -> Array:
    """Whether each point lies in each of `count` slices of equal weight, across the direction of the greatest skew."""
    order = np.argsort((scores * np.square(scores).sum(0)) @ weights @ scores)
    slices = np.empty(len(weights), int)
    slices[order] = np.minimum(count * weights[order].cumsum(), count - 1)
    return np.asarray(1.0 * (slices == np.arange(count)[:, None]))


def _gaussian_mixture(scores: Array, weights: Array, belonging: Array) -> tuple[Array, Array, Array]:
    """Shares, means and Cholesky factors by EM, from a first guess at how much each point belongs to each part."""
    size, count, prior = len(scores), len(belonging), (len(scores) + 2) * (weights @ weights)
    # Each part shrinks towards a sphere of its own volume. The volume of the whole would hide a thin ridge.
    spheres = np.broadcast_to(np.eye(size), (count, size, size))
    for _ in range(tuning.EM_ROUNDS):
        claimed = belonging * weights
        shares = claimed.sum(1) + prior
        means = claimed @ scores.T / shares[:, None]
        offsets = scores - means[..., None]
        squares = (offsets * claimed[:, None]) @ offsets.swapaxes(1, 2)
        roots = np.linalg.cholesky((squares + prior * spheres) / shares[:, None, None])
        log_volumes = np.log(np.diagonal(roots, 0, 1, 2)).sum(1)
        spheres = np.exp(2 * log_volumes / size)[:, None, None] * np.eye(size)
        logs = (np.log(shares) - log_volumes)[:, None] - 0.5 * np.square(np.linalg.inv(roots) @ offsets).sum(1)
        belonging = normalised(logs)
    return shares / shares.sum(), means, roots
