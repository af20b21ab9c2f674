"""R-hat, effective sample sizes and E-BFMI. Draws are chains by iterations by elements."""

import numpy as np

from bayesdsl.engines.density import Array

_BATCHES = 10
# At an R-hat of 1.01, about 1.4% of the variance of "is it below the median?" lies between the half chains.
_APART = 0.008


def statistic(draws: Array, kind: str) -> Array:
    """Rank-normalised "rhat", or the "bulk" or "tail" effective sample size. NaN for an element that never varies."""
    from arviz_stats.base import array_stats

    result = np.full(draws.shape[2], np.nan)
    varies = np.isfinite(draws).all((0, 1)) & (
        np.ptp(np.nan_to_num(draws), (0, 1)) > 1e-13 * np.abs(np.nan_to_num(draws[0, 0]))
    )
    if draws.shape[1] < 8 or not varies.any():
        return result
    chosen = np.moveaxis(draws[..., varies], -1, 0)
    with np.errstate(all="ignore"):
        if kind == "rhat":
            # One chain can still be compared with itself.
            halves = chosen if len(draws) > 1 else chosen[..., : draws.shape[1] // 2 * 2].reshape(len(chosen), 2, -1)
            result[varies] = array_stats.rhat(halves, chain_axis=1, draw_axis=2)
        else:
            options = {"prob": (0.05, 0.95)} if kind == "tail" else {}
            result[varies] = array_stats.ess(chosen, chain_axis=1, draw_axis=2, method=kind, **options)
    return result


def rough_efficiency(draws: Array) -> Array:
    """A quick estimate of each element's effective draws per draw, in its bulk, spread and tails, whichever is least.

    It picks out the elements that deserve the real statistics, which take longer than sampling a small model does.
    It is also low for an element whose chains disagree enough to raise R-hat.
    """
    chains, iterations, size = draws.shape
    length = iterations // _BATCHES
    if length < 2:
        return np.zeros(size)
    efficiency = np.empty(size)
    for start in range(0, size, 256):
        block = np.ascontiguousarray(np.moveaxis(draws[:, : length * _BATCHES, start : start + 256], -1, 0))
        block = block.reshape(len(block), chains * _BATCHES, length)
        ranked = np.sort(block.reshape(len(block), -1))
        low, quarter, middle, three_quarters, high = (
            ranked[:, int(p * ranked.shape[1]), None, None] for p in (0.05, 0.25, 0.5, 0.75, 0.95)
        )
        events = (block < low, block < middle, block > high, (block < quarter) | (block > three_quarters))
        shares = np.array([event.mean(-1) for event in events])
        overall = shares.mean(-1)
        with np.errstate(all="ignore"):
            ratio = np.nan_to_num(overall * (1 - overall) / (length * shares.var(-1, ddof=1)), nan=0).min(0)
            halves = shares.reshape(*overall.shape, 2 * chains, -1).mean(-1).var(-1, ddof=1) / (overall * (1 - overall))
        ratio = np.where((halves > _APART).any(0), np.minimum(ratio, 0.05), ratio)
        constant = ranked[:, -1] - ranked[:, 0] <= 1e-13 * np.abs(ranked[:, 0])
        efficiency[start : start + 256] = np.where(constant, np.inf, ratio)
    return efficiency


def energy_fraction(energy: Array) -> Array:
    """Each chain's E-BFMI: how well resampling the momentum explores the energy levels."""
    with np.errstate(all="ignore"):
        return np.asarray(np.square(np.diff(energy)).sum(1) / np.square(energy - energy.mean(1, keepdims=True)).sum(1))
