"""Pareto smoothing of importance ratios (Vehtari, Simpson, Gelman, Yao and Gabry, 2024), for many sets at once."""

import math

import numpy as np

Array = np.ndarray
_SMALLEST_LOG = -700


def largest_reliable_k(count: int) -> float:
    """The Pareto k above which an estimate from this many draws cannot be trusted."""
    return min(1 - 1 / math.log10(count), 0.7)


def _tail_length(count: int) -> int:
    return int(3 * math.sqrt(count)) if count > 225 else count // 5


def _fit(excesses: Array) -> tuple[Array, Array]:
    """The shape and scale of a generalised Pareto distribution for each sorted row, by Zhang and Stephens (2009)."""
    size = excesses.shape[1]
    points = 30 + math.isqrt(size)
    offsets = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excesses[:, -1:] + offsets / (3 * excesses[:, int(size / 4 + 0.5) - 1, None])
    terms = -rates[..., None] * excesses[:, None]
    shapes = np.log1p(terms, out=terms).mean(2)
    profile = size * (np.log(-rates / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(1, keepdims=True))
    rate = (weights * rates).sum(1) / weights.sum(1)
    shape = np.log1p(-rate[:, None] * excesses).mean(1)
    # A weak prior draws the shape towards a half.
    return (size * shape + 5) / (size + 10), -shape / rate


@np.errstate(all="ignore")
def _smoothed_tails(tops: Array, totals: Array) -> tuple[Array, Array]:
    """Each row of `tops` is a cutoff and then the ratios above it, rising to 1. Gives them smoothed, and Pareto k."""
    cutoffs, tails = tops[:, :1], tops[:, 1:]
    size = tails.shape[1]
    k, scale = _fit(tails - cutoffs)
    log_shares = np.log1p(-(np.arange(size) + 0.5) / size)
    fitted = np.minimum(cutoffs + (scale / k)[:, None] * np.expm1(-k[:, None] * log_shares), 1)
    # Ratios that are all equal, or a few values repeated as on a grid, have no tail to fit.
    repeated = ((np.diff(tails) > 0).sum(1) + 1 < 0.8 * size) & (totals > 100)
    tailless, failed = repeated | (tails[:, 0] > 1 - 1e-10), ~(np.isfinite(k) & (scale > 0))
    return np.where((tailless | failed)[:, None], tails, fitted), np.where(tailless, 0, np.where(failed, np.inf, k))


def smoothed(log_ratios: Array) -> tuple[Array, float]:
    """Pareto-smoothed, normalised weights, and the Pareto k."""
    weights = np.exp(np.maximum(log_ratios - log_ratios.max(), _SMALLEST_LOG))
    first = len(weights) - _tail_length(len(weights)) - 1
    top = np.argpartition(weights, first)[first:]
    top = top[np.argsort(weights[top])]
    (weights[top[1:]],), (k,) = _smoothed_tails(weights[top][None], weights.sum(keepdims=True))
    weights[np.isneginf(log_ratios)] = 0
    return weights / weights.sum(), float(k)


def leave_one_out(log_likelihoods: Array, smooth: Array) -> tuple[Array, Array]:
    """PSIS-LOO: each row's log predictive density had it been left out, and its Pareto k.

    The log likelihoods are rows by draws. Only the rows marked in `smooth` are smoothed; the others get a k of 0.
    """
    count, least = log_likelihoods.shape[1], log_likelihoods.min(1)
    ratios = least[:, None] - log_likelihoods
    np.exp(ratios, out=ratios)
    # A raw ratio times its likelihood is the least likelihood, so the weighted sum is a count of those.
    totals, counts, k = ratios.sum(1), np.full(len(least), float(count)), np.zeros(len(least))
    if smooth.any():
        first, ratios = count - _tail_length(count) - 1, ratios[smooth]
        ratios.partition(first)
        tops = np.maximum(np.sort(ratios[:, first:]), math.exp(_SMALLEST_LOG))
        tails, k[smooth] = _smoothed_tails(tops, totals[smooth])
        totals[smooth] = ratios[:, : first + 1].sum(1) + tails.sum(1)
        counts[smooth] = first + 1 + (tails / tops[:, 1:]).sum(1)
    return least + np.log(counts / totals), k
