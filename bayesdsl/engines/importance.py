"""Importance sampling from a heavy-tailed proposal at the mode, accepted only when its checks pass."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.pareto import smoothed

LARGEST_K = 0.5
LEAST_ESS = 1000
LEAST_SHARE = 0.4
_LEAST_DISTINCT = 0.95
_PILOT = 1500
# Below this much arithmetic per point, the pilot is not worth keeping if a better proposal can be had.
_CHEAP = 1e5
_LEAST_PROPOSALS = 5000


@dataclass(frozen=True)
class Attempt:
    # None if the checks failed.
    points: Array | None
    # What the checks found, in words.
    reason: str
    ess: float = math.nan
    pareto_k: float = math.nan


@dataclass(frozen=True)
class _Proposal:
    """Student-t, mixed with a wider and heavier one that reaches mass which the first would never see."""

    centre: Array
    factor: Array

    def _mixture(self) -> tuple[Array, Array, Array]:
        """The shares, degrees of freedom and scales of the two parts."""
        return np.array([0.85, 0.15]), np.array([10.0 + len(self.centre), 2.0]), np.array([1.03, 1.3])

    def scores(self, rng: np.random.Generator, count: int) -> Array:
        shares, dfs, scales = self._mixture()
        part = (rng.random(count) < shares[1]).astype(int)
        radii = scales[part] * np.sqrt(dfs[part] / rng.chisquare(dfs[part]))
        return np.asarray(rng.standard_normal((count, len(self.centre))) * radii[:, None])

    def weigh(self, density: Density, scores: Array) -> tuple[Array, Array]:
        """The points with these standard scores, and their log importance ratios up to a constant."""
        (shares, dfs, scales), size = self._mixture(), len(self.centre)
        normalisers = [math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * math.log(df) for df in dfs]
        tails = (dfs + size) / 2 * np.log1p(np.square(scores).sum(1, keepdims=True) / (dfs * scales**2))
        parts = np.log(shares) + normalisers - size * np.log(scales) - tails
        points = self.centre + scores @ self.factor.T
        return points, density.values(points) - np.logaddexp(parts[:, 0], parts[:, 1])


def _has_heavier_tails(density: Density, proposal: _Proposal, log_ratios: Array) -> bool:
    """Pareto k judges only where the proposals went, so this looks far beyond them, along each axis."""
    coordinates = np.linalg.inv(proposal.factor).T
    directions = np.vstack([np.eye(density.size), coordinates / np.linalg.norm(coordinates, axis=1, keepdims=True)])
    scores = np.vstack([reach * directions for reach in (-1000, -100, -20, 20, 100, 1000)])
    return bool(proposal.weigh(density, scores)[1].max() > np.sort(log_ratios)[-len(log_ratios) // 200] + 2)


def _normalised(log_ratios: Array) -> Array:
    weights = np.exp(log_ratios - log_ratios.max())
    return np.asarray(weights / weights.sum())


def _share(weights: Array) -> float:
    return float(1 / np.square(weights).sum() / len(weights))


def _improved(proposal: _Proposal, points: Array, weights: Array) -> _Proposal:
    """Moved and reshaped towards the pilot's moments, by as much as they can be trusted."""
    scores = np.linalg.solve(proposal.factor, (points - proposal.centre).T).T
    ess, size = 1 / np.square(weights).sum(), scores.shape[1]
    mean, trust = weights @ scores, ess / (ess + 10 * size**2)
    covariance = trust * (scores - mean).T * weights @ (scores - mean) + (1 - trust) * np.eye(size)
    return _Proposal(proposal.centre + proposal.factor @ mean, proposal.factor @ np.linalg.cholesky(covariance))


def importance_sample(density: Density, mode: Array, factor: Array, count: int, rng: np.random.Generator) -> Attempt:
    proposal = _Proposal(mode, factor)
    pilot = points, log_ratios = proposal.weigh(density, proposal.scores(rng, _PILOT))
    if not np.isfinite(log_ratios.max()) or (share := _share(_normalised(log_ratios))) < LEAST_SHARE / 2:
        return Attempt(None, "a pilot run showed that the posterior is far from Gaussian")
    nothing = points[:0], log_ratios[:0]
    if share < 0.8 or density.work < _CHEAP:
        proposal, pilot = _improved(proposal, points, _normalised(log_ratios)), nothing
    outcome = _attempt(density, proposal, *pilot, count, rng)
    if outcome.points is None and LARGEST_K <= outcome.pareto_k < 0.75:
        # A near miss usually means a skewed tail, which a wider proposal covers.
        outcome = _attempt(density, _Proposal(proposal.centre, 1.2 * proposal.factor), *nothing, count, rng)
    return outcome


def _attempt(
    density: Density, proposal: _Proposal, points: Array, log_ratios: Array, count: int, rng: np.random.Generator
) -> Attempt:
    """Adds proposals to those given until few of `count` draws would repeat, or a check fails."""
    # Small models can afford enough proposals for the checks to see further into the tails.
    wanted = max(int(np.clip(6e7 / density.work, _LEAST_PROPOSALS, 4 * _LEAST_PROPOSALS)), int(1.3 * count))
    while True:
        more = proposal.weigh(density, proposal.scores(rng, wanted - len(points)))
        points, log_ratios = np.vstack([points, more[0]]), np.concatenate([log_ratios, more[1]])
        if not np.isfinite(log_ratios.max()):
            return Attempt(None, "the posterior density is unbounded")
        weights, k = smoothed(log_ratios)
        share = min(_share(weights), _share(_normalised(log_ratios)))
        if not k < LARGEST_K:
            return Attempt(None, f"importance sampling gave a Pareto k of {k:.2f}, above {LARGEST_K}", pareto_k=k)
        if share < LEAST_SHARE:
            return Attempt(None, f"only {share:.0%} of the importance proposals were effective")
        if np.minimum(count * weights, 1).sum() >= _LEAST_DISTINCT * count and share * len(points) >= LEAST_ESS:
            break
        wanted = int(1.3 * wanted)
    if _has_heavier_tails(density, proposal, log_ratios):
        return Attempt(None, "the posterior's tails are too heavy for importance sampling")
    chosen = np.minimum(np.searchsorted(weights.cumsum(), (rng.random() + np.arange(count)) / count), len(points) - 1)
    reason = f"close to Gaussian: Pareto k is {k:.2f}, and {share:.0%} of {len(points):,} proposals were effective"
    return Attempt(points[rng.permutation(chosen)], reason, _effective_draws(points, chosen), k)


def _effective_draws(points: Array, chosen: Array) -> float:
    """What the resampled draws are worth: a repeat adds nothing, and costs most where it lies in a tail."""
    kept, repeats = np.unique(chosen, return_counts=True)
    squares = np.square(points[kept] - points[chosen].mean(0)) + 1e-300
    by_coordinate = len(chosen) * (repeats @ squares) / (repeats**2 @ squares)
    return float(min(by_coordinate.min(), len(chosen) ** 2 / np.square(repeats).sum()))
