"""Bridge sampling: the integral of a density, from chains that sample it (Meng and Wong 1996).

Half of the chains shape a proposal, and the other half are bridged to it. Here points are columns.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.integral import Integral
from bayesdsl.engines.mcmc.convergence import statistic
from bayesdsl.engines.optimise.mode import Mode


class _Gaussian:
    """Fitted to points in a mode's whitened coordinates, where few correlations are left to estimate."""

    def __init__(self, mode: Mode, points: Array) -> None:
        self.centre, self._curvature = points.mean(1), mode.curvature
        whitened = self._curvature.whiten(points - self.centre[:, None])
        self._scales = whitened.std(1, keepdims=True)
        self._root = _correlation_root(whitened / self._scales)
        log_root = 0 if self._root is None else np.log(np.diag(self._root)).sum()
        log_determinant = np.log(self._scales).sum() + log_root - 0.5 * self._curvature.logdet()
        self._log_peak = -log_determinant - len(points) / 2 * math.log(2 * math.pi)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        scores = rng.standard_normal((len(self.centre), count))
        scores = scores if self._root is None else self._root @ scores
        return np.asarray(self.centre[:, None] + self._curvature.colour(self._scales * scores))

    def log_density(self, points: Array) -> Array:
        scores = self._curvature.whiten(points - self.centre[:, None]) / self._scales
        scores = scores if self._root is None else np.linalg.solve(self._root, scores)
        return np.asarray(self._log_peak - 0.5 * np.square(scores).sum(0))


def _correlation_root(scores: Array) -> Array | None:
    """The Cholesky factor of the correlations, each shrunk by how far the two halves of the points disagree."""
    if len(scores) > tuning.MOST_BRIDGE_CORRELATED:
        return None
    identity = np.eye(len(scores))
    first, second = ((1 - identity) * (x @ x.T) / x.shape[1] for x in np.array_split(scores, 2, 1))
    signal, noise = np.square(first + second).sum(), np.square(first - second).sum()
    if signal <= noise:
        return None
    trust = min(1 - noise / signal, tuning.MOST_BRIDGE_TRUST)
    return np.linalg.cholesky(trust * (scores @ scores.T) / scores.shape[1] + (1 - trust) * identity)


def _proposal(modes: Sequence[Mode], points: Array) -> tuple[list[_Gaussian], Array]:
    """A Gaussian for each mode that has enough of the points, and its share."""
    nearest = np.argmin([mode.distances(points.T) for mode in modes], 0)
    counts = np.bincount(nearest, minlength=len(modes))
    kept = np.flatnonzero(counts >= min(tuning.FEWEST_FOR_A_BRIDGE, counts.max()))
    return [_Gaussian(modes[int(k)], points[:, nearest == k]) for k in kept], counts[kept] / counts[kept].sum()


def bridge(density: Density, modes: Sequence[Mode], positions: Array, rng: np.random.Generator) -> Integral:
    """Estimates the density's integral from draws of it, which are chains by iterations by coordinates."""
    shaping, bridged = (half.reshape(-1, density.size).T for half in np.array_split(positions, 2))
    parts, shares = _proposal(modes, shaping)

    def log_ratios(points: Array) -> Array:
        values = density.values(points.T)
        if len(parts) == 1:
            # The mean of the density and its mirror image has the same integral and no skew (Meng and Schilling 2002).
            values = np.logaddexp(values, density.values(2 * parts[0].centre - points.T)) - math.log(2)
        logs = [part.log_density(points) + math.log(share) for part, share in zip(parts, shares, strict=True)]
        return np.asarray(values - np.logaddexp.reduce(logs))

    counts = rng.multinomial(2 * bridged.shape[1], shares)
    proposed = np.hstack([part.draw(rng, count) for part, count in zip(parts, counts, strict=True)])
    return _solved(log_ratios(bridged).reshape(len(positions) // 2, -1), log_ratios(proposed))


def _effective_size(chains: Array) -> float:
    size = float(statistic(chains[..., None], "bulk")[0])
    return min(size, chains.size) if size > 0 else chains.size


def _solved(sampled: Array, proposed: Array) -> Integral:
    """The optimal bridge, from the log ratios of both sets of points, with the error of Frühwirth-Schnatter (2004)."""
    log_odds, estimate = math.log(_effective_size(sampled) / len(proposed)), float(np.median(sampled))
    for _ in range(tuning.MOST_BRIDGE_ROUNDS):
        towards = np.exp(-np.logaddexp(log_odds, estimate - proposed))
        back = np.exp(-np.logaddexp(log_odds + sampled - estimate, 0))
        if not towards.mean() > 0:
            return Integral(estimate, math.inf)
        step = math.log(towards.mean() / back.mean())
        estimate += step
        if abs(step) < tuning.BRIDGE_TOLERANCE:
            break
    sizes = ((towards, len(towards)), (back, _effective_size(back)))
    return Integral(estimate, math.sqrt(sum(x.var() / x.mean() ** 2 / size for x, size in sizes)))
