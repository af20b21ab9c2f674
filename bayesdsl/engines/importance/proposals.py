"""What importance sampling draws from: Student-t distributions, which a pilot run refits to the posterior."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayesdsl.graph.op import Array

# The share, degrees of freedom and scale of the part that reaches mass which the others would never see.
_GUARD_SHARE, _GUARD_DF, _GUARD_SCALE = 0.1, 2.0, 1.3
_BODY_SCALE = 1.02
_EM_ROUNDS = 8
# A part of a mixture needs this many effective draws for each number that describes it.
_DRAWS_PER_NUMBER = 8
_MOST_PARTS = 6


@dataclass(frozen=True)
class _Part:
    share: float
    df: float
    centre: Array
    factor: Array

    def log_density(self, points: Array) -> Array:
        """With its share, up to a constant that all parts have. Points are columns."""
        size, df = len(self.centre), self.df
        scores = np.linalg.inv(self.factor) @ (points - self.centre[:, None])
        normaliser = math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * math.log(df)
        normaliser += math.log(self.share) - np.linalg.slogdet(self.factor)[1]
        return np.asarray(normaliser - (df + size) / 2 * np.log1p(np.einsum("in,in->n", scores, scores) / df))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        scores = rng.standard_normal((len(self.centre), count)) * np.sqrt(self.df / rng.chisquare(self.df, count))
        return np.asarray(self.centre[:, None] + self.factor @ scores)


@dataclass(frozen=True)
class Proposal:
    """It lives in the coordinates in which the mode's Gaussian is standard. Points are columns."""

    # The last is the guard, which spans the whole posterior.
    parts: tuple[_Part, ...]

    @classmethod
    def around(cls, centre: Array, factor: Array, bodies: list[_Part] | None = None) -> Proposal:
        bodies = bodies or [_Part(1 - _GUARD_SHARE, 20.0 + 2 * len(centre), centre, _BODY_SCALE * factor)]
        return cls((*bodies, _Part(_GUARD_SHARE, _GUARD_DF, centre, _GUARD_SCALE * factor)))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        counts = rng.multinomial(count, [part.share for part in self.parts])
        points = np.hstack([part.draw(rng, own) for part, own in zip(self.parts, counts, strict=True)])
        return points.take(rng.permutation(count), 1)

    def log_density(self, points: Array) -> Array:
        parts = np.array([part.log_density(points) for part in self.parts])
        return np.asarray((top := parts.max(0)) + np.log(np.exp(parts - top).sum(0)))

    def widened(self, by: float) -> Proposal:
        return Proposal(tuple(_Part(part.share, part.df, part.centre, by * part.factor) for part in self.parts))

    def far_points(self, directions: Array) -> Array:
        """Far beyond any draw, both ways along each direction, which are columns of any length."""
        guard = self.parts[-1]
        directions = directions / np.linalg.norm(np.linalg.solve(guard.factor, directions), axis=0) / _GUARD_SCALE
        return guard.centre[:, None] + np.hstack([reach * directions for reach in (-1000, -100, -20, 20, 100, 1000)])

    def refitted(self, points: Array, weights: Array, as_mixture: bool) -> Proposal:
        """Moved and reshaped towards the weighted points, by as much as they can be trusted."""
        size, ess, old = len(points), 1 / (weights @ weights), self.parts[-1].factor / _GUARD_SCALE
        centre, trust = points @ weights, ess / (ess + 10 * size**2)
        offsets = points - centre[:, None]
        factor = np.linalg.cholesky(trust * (offsets * weights) @ offsets.T + (1 - trust) * old @ old.T)
        count = min(_MOST_PARTS, 3 * size, int(ess / (_DRAWS_PER_NUMBER * (size + 1) * (size + 2) / 2)))
        if count < 2 or not as_mixture:
            return Proposal.around(centre, factor)
        bodies = [
            _Part((1 - _GUARD_SHARE) * share, 4.0 + size, centre + factor @ mean, factor @ root)
            for share, mean, root in zip(
                *_gaussian_mixture(np.linalg.inv(factor) @ offsets, weights, count), strict=True
            )
        ]
        return Proposal.around(centre, factor, bodies)


def _gaussian_mixture(scores: Array, weights: Array, count: int) -> tuple[Array, Array, Array]:
    """Shares, means and Cholesky factors by EM, from slices across the direction of the greatest skew."""
    size, prior = len(scores), (len(scores) + 2) * (weights @ weights)
    order = np.argsort((scores * np.square(scores).sum(0)) @ weights @ scores)
    slices = np.empty(len(weights), int)
    slices[order] = np.minimum(count * weights[order].cumsum(), count - 1)
    belonging = 1.0 * (slices == np.arange(count)[:, None])
    for _ in range(_EM_ROUNDS):
        own = belonging * weights
        shares = own.sum(1) + prior
        means = own @ scores.T / shares[:, None]
        offsets = scores - means[..., None]
        covariances = ((offsets * own[:, None]) @ offsets.swapaxes(1, 2) + prior * np.eye(size)) / shares[:, None, None]
        roots = np.linalg.cholesky(covariances)
        logs = -0.5 * np.square(np.linalg.inv(roots) @ offsets).sum(1)
        logs += (np.log(shares) - np.log(np.diagonal(roots, 0, 1, 2)).sum(1))[:, None]
        belonging = np.exp(logs - logs.max(0))
        belonging /= belonging.sum(0)
    return shares / shares.sum(), means, roots
