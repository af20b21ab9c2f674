"""The sampler's metric, as a matrix A that maps whitened coordinates to the density's own.

It is fitted to draws and their gradients together, by minimising the Fisher divergence to a standard normal. For a
Gaussian that is exact after a handful of draws, which is why warm-up can be short.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array
from bayesdsl.engines.optimise.curvature import Curvature
from bayesdsl.engines.optimise.factors import eigen


@dataclass(frozen=True)
class Metric:
    """The mass matrix, as a factor A of its inverse.

    A = diag(scales) (I + axes diag(stretches - 1) t(axes)). A small one has every axis, a large one a few.
    """

    scales: Array
    axes: Array
    stretches: Array

    @classmethod
    def of(cls, scales: Array, axes: Array | None = None, variances: Array | None = None) -> Metric:
        size = len(scales)
        rank = size if size <= tuning.DENSE_METRIC_UP_TO else tuning.METRIC_RANK
        kept_axes, stretches = np.zeros((size, rank)), np.ones(rank)
        if axes is not None and variances is not None:
            kept = np.argsort(-np.abs(np.log(variances)))[:rank]
            kept_axes[:, : len(kept)], stretches[: len(kept)] = axes[:, kept], np.sqrt(variances[kept])
        return cls(scales, kept_axes, stretches)

    @classmethod
    def from_curvature(cls, curvature: Curvature) -> Metric:
        scales = np.where(np.abs(curvature.diagonal) > 1e-280, np.abs(curvature.diagonal), 1) ** -0.5
        if curvature.pattern.is_diagonal or len(scales) > tuning.MOST_DECOMPOSED:
            return cls.of(scales)
        axes, stretches, _ = np.linalg.svd(curvature.as_dense().factor / scales[:, None])
        return cls.of(scales, axes, np.maximum(stretches, 1e-12) ** 2)

    def _stretched(self, rows: Array, power: float) -> Array:
        return np.asarray(rows + (rows @ self.axes) * (self.stretches**power - 1) @ self.axes.T)

    def colour(self, rows: Array) -> Array:
        """Maps whitened offsets, in rows, to the density's own coordinates. `whiten` is its inverse."""
        return self.scales * self._stretched(rows, 1)

    def whiten(self, rows: Array) -> Array:
        return self._stretched(rows / self.scales, -1)

    def whiten_gradient(self, rows: Array) -> Array:
        return self._stretched(rows * self.scales, 1)

    def colour_gradient(self, rows: Array) -> Array:
        return self._stretched(rows, -1) / self.scales

    def arguments(self) -> tuple[Array, ...]:
        """The metric as the arrays that the compiled sampler takes."""
        if len(self.scales) <= tuning.DENSE_METRIC_UP_TO:
            transposed = self.colour(np.eye(len(self.scales)))
            return np.ascontiguousarray(transposed.T), transposed
        return self.scales, np.ascontiguousarray(self.axes.T), self.axes * (self.stretches - 1)

    def misfit(self, draws: Array, gradients: Array) -> float:
        """The largest factor by which a coordinate's whitened scale is off."""
        ratios = spread_ratio(self.whiten(draws), self.whiten_gradient(gradients), np.ones(len(self.scales)))
        return float(np.exp(np.abs(np.log(ratios)).max()))

    def widths(self, chains: Array) -> Array:
        """The sd of each coordinate within the chains, over the one that the metric gives it.

        The spread between chains is left out, since no trajectory joins chains that sit in different modes.
        """
        variances = self.scales**2 * (1 + np.square(self.axes) @ (self.stretches**2 - 1))
        return np.asarray(np.sqrt(chains.var(1).mean(0) / variances))

    def refitted(self, draws: Array, gradients: Array) -> Metric:
        """A new metric, fitted to draws and gradients that are centred within each chain."""
        size = len(self.scales)
        if size <= tuning.DENSE_METRIC_UP_TO:
            return self._refitted_dense(draws, gradients)
        scales = spread_ratio(draws, gradients, self.scales)
        kept = slice(None, None, -(-len(draws) // tuning.MOST_METRIC_DRAWS))
        draws, gradients = draws[kept] / scales, gradients[kept] * scales
        if size > 2 * len(draws):
            basis = np.linalg.qr(np.vstack([draws, gradients]).T)[0]
            variances, axes = eigen(_best_covariance(draws @ basis, gradients @ basis, 1e-2))
            axes = basis @ axes
        else:
            variances, axes = eigen(_best_covariance(draws, gradients, 1e-2))
        variances = np.maximum(variances, 1e-12)
        clear = np.abs(np.log(variances)) > np.log(2)
        return Metric.of(scales, axes[:, clear], variances[clear])

    def _refitted_dense(self, draws: Array, gradients: Array) -> Metric:
        # Working in the present whitened coordinates shrinks the estimate towards the present metric.
        draws, gradients = self.whiten(draws), self.whiten_gradient(gradients)
        scales = spread_ratio(draws, gradients, np.ones(len(self.scales)))
        inner = _best_covariance(draws / scales, gradients * scales, 1.0)
        factor = self.colour(_power(inner, 0.5) * scales).T
        outer = np.linalg.norm(factor, axis=1)
        axes, stretches, _ = np.linalg.svd(factor / outer[:, None])
        return Metric.of(outer, axes, np.maximum(stretches, 1e-12) ** 2)


def spread_ratio(draws: Array, gradients: Array, fallback: Array) -> Array:
    """Each coordinate's scale: the square root of the sd of its draws over the sd of its gradients."""
    with np.errstate(all="ignore"):
        ratio = (np.square(draws).sum(0) / np.square(gradients).sum(0)) ** 0.25
        # A flat stretch of the density has no gradient, and then the draws alone give the scale.
        ratio = np.minimum(ratio, 3 * np.sqrt(np.square(draws).mean(0)) + fallback)
    return np.where(np.isfinite(ratio) & (ratio > 0), ratio, fallback)


def _power(matrix: Array, power: float) -> Array:
    values, vectors = eigen(matrix)
    return np.asarray(vectors * np.maximum(values, 1e-15 * values[-1]) ** power @ vectors.T)


def _best_covariance(draws: Array, gradients: Array, prior_draws: float) -> Array:
    """The matrix S with S G S = D, for the scatter D of the draws and G of the gradients."""
    ridge = prior_draws * np.eye(draws.shape[1])
    values, vectors = eigen(gradients.T @ gradients + ridge)
    root = np.sqrt(np.maximum(values, prior_draws))
    middle = _power((vectors * root).T @ (draws.T @ draws + ridge) @ (vectors * root), 0.5)
    return np.asarray((vectors / root) @ middle @ (vectors / root).T)
