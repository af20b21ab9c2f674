"""Pareto smoothing of importance ratios."""

import math

import numpy as np

Array = np.ndarray


def smoothed(log_ratios: Array) -> tuple[Array, float]:
    """Pareto-smoothed, normalised weights, and the Pareto k."""
    from arviz_stats.base import array_stats

    finite = np.maximum(log_ratios - log_ratios.max(), -700)
    tail = np.sort(finite)[-min(len(finite) // 5, 3 * math.isqrt(len(finite))) :]
    # Ratios that are all equal, or a few values repeated as on a grid, have no tail to fit.
    repeated = len(np.unique(tail)) < 0.8 * len(tail) and np.exp(finite).sum() > 100
    if repeated or np.ptp(tail) < 1e-10:
        log_weights, k = finite, 0.0
    else:
        with np.errstate(all="ignore"):
            # psislw takes log likelihoods, whose negatives are the log ratios.
            log_weights, k = array_stats.psislw(-finite)
    weights = np.where(np.isneginf(log_ratios), 0, np.exp(log_weights - log_weights.max()))
    return weights / weights.sum(), float(k)
