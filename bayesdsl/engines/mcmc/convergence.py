"""R-hat, effective sample sizes and E-BFMI. Draws are chains by iterations by elements."""

import functools
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.graph.op import Array
from bayesdsl.threads import Crew, map_over_arrays

KINDS = ("rhat", "bulk", "tail")


def statistics(draws: Array, kinds: Sequence[str] = KINDS) -> list[Array]:
    """Rank-normalised "rhat", and "bulk" and "tail" effective sample sizes. NaN for an element that never varies.

    They are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and the tests hold them to ArviZ's.
    """
    chains, iterations, size = draws.shape
    results = np.full((len(kinds), size), np.nan)
    width = max(1, tuning.BLOCK_ELEMENTS // max(1, chains * iterations))

    @np.errstate(all="ignore")
    def examine(start: int) -> None:
        block = np.ascontiguousarray(np.moveaxis(draws[..., start : start + width], -1, 0), dtype=float)
        spread = np.ptp(block, (1, 2))
        varies = np.flatnonzero(np.isfinite(spread) & (spread > 1e-13 * np.abs(block[:, 0, 0])))
        if len(varies):
            results[:, start + varies] = _of_block(block if len(varies) == len(block) else block[varies], kinds)

    Crew().map(examine, range(0, size if iterations >= 8 else 0, width))
    return list(results)


def statistic(draws: Array, kind: str) -> Array:
    """One of the `statistics`, for each element."""
    return statistics(draws, [kind])[0]


def _of_block(block: Array, kinds: Sequence[str]) -> list[Array]:
    """The statistics of some elements. From here on, arrays are elements by chains by iterations."""
    halves, by_kind = _split(block), {}
    if {"rhat", "bulk"} & set(kinds):
        scores, median = _normal_scores(halves)
    if "bulk" in kinds:
        by_kind["bulk"] = _effective_size(scores)
    if "rhat" in kinds:
        by_kind["rhat"] = np.fmax(_rhat(scores), _rhat(_normal_scores(np.abs(halves - median))[0]))
    if "tail" in kinds:
        ranked = np.sort(block.reshape(len(block), -1))
        ends = (ranked[:, int(share * (ranked.shape[1] - 1)), None, None] for share in (0.05, 0.95))
        by_kind["tail"] = np.minimum(*(_effective_size(1.0 * (halves <= end)) for end in ends))
    return [by_kind[kind] for kind in kinds]


def _split(block: Array) -> Array:
    half = block.shape[2] // 2
    if block.shape[2] % 2:
        block = np.delete(block, half, 2)
    return block.reshape(len(block), -1, half)


@functools.lru_cache(4)
def _scores_of_ranks(count: int) -> Array:
    """Blom's scores for the ranks 1, 1.5, 2, and so on, since ties share the mean of their ranks."""
    shares = (np.arange(2, count + 1) / 2 - 3 / 8) / (count + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), float)
    return np.concatenate([lower, [0], -lower[::-1]])


def _normal_scores(block: Array) -> tuple[Array, Array]:
    """The rank-normalised draws, and each element's median."""
    count = block[0].size
    order = (block.reshape(-1, count).argsort() + np.arange(0, block.size, count)[:, None]).ravel()
    ranked, table, scores = block.take(order), _scores_of_ranks(count), np.empty(block.size)
    fresh = np.append(ranked[1:] != ranked[:-1], True)
    fresh[count - 1 :: count] = True
    if fresh.all():
        scores[order.reshape(-1, count)] = table[::2]
    else:
        last = np.flatnonzero(fresh)
        ties = np.diff(last, prepend=-1)
        scores[order] = table.take(2 * (last % count) + 1 - ties).repeat(ties)
    median = ranked.reshape(-1, count)[:, count // 2 - 1 : count // 2 + 1].mean(1)
    return scores.reshape(block.shape), median[:, None, None]


def _rhat(scores: Array) -> Array:
    length, means = scores.shape[2], scores.mean(2)
    within = np.maximum(np.vecdot(scores, scores) - length * means**2, 0).mean(1) / (length - 1)
    return np.asarray(np.sqrt(means.var(1, ddof=1) / within + (length - 1) / length))


def _effective_size(block: Array, lags: int = tuning.FIRST_LAGS) -> Array:
    """The effective sample size, by Geyer's initial monotone sequence.

    That usually ends within a few lags, so those are tried first.
    """
    _, chains, length = block.shape
    most_pairs, means = (length - 3) // 2, block.mean(2)
    centred, lags = block - means[..., None], min(lags, 2 * most_pairs + 2)
    if lags <= tuning.FIRST_LAGS:
        sums = np.stack([np.vecdot(centred[..., k:], centred[..., : length - k]).sum(1) for k in range(lags)], 1)
    else:
        spectrum = np.fft.rfft(centred, padded := 2 ** (2 * length - 1).bit_length())
        sums = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(1), padded)[:, :lags]
    covariances = sums / (chains * length)
    variance = covariances[:, :1] + means.var(1, ddof=1, keepdims=True)
    correlations = 1 - (covariances[:, :1] * length / (length - 1) - covariances) / variance
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    leading = np.logical_and.accumulate(pairs > 0, 1)
    unfinished = leading[:, -1] & (lags < 2 * most_pairs + 2)
    leading[:, -1] = False
    rows, stop = np.arange(len(block)), leading.sum(1)
    last = correlations[rows, 2 * stop]
    last = np.where(pairs[rows, stop] >= 0, last, np.maximum(last, 0))
    time = 2 * (np.minimum.accumulate(pairs, 1) * leading).sum(1) - 1 + last
    sizes = chains * length / np.where(variance[:, 0] > 0, np.maximum(time, 1 / np.log10(chains * length)), 1)
    if unfinished.any():
        sizes[unfinished] = _effective_size(block[unfinished], length)
    return np.asarray(sizes)


def rough_efficiency(draws: Array) -> Array:
    """A quick estimate of each element's effective draws per draw, in its bulk, spread and tails, whichever is least.

    It picks out the elements that deserve the real statistics, which take longer than sampling a small model does.
    It is also low for an element whose chains disagree enough to raise R-hat.
    """
    chains, iterations, size = draws.shape
    length = iterations // tuning.SCREEN_BATCHES
    if length < 2:
        return np.zeros(size)
    efficiency, width = np.empty(size), max(8, tuning.BLOCK_ELEMENTS // (chains * iterations))

    def examine(start: int) -> None:
        block = np.ascontiguousarray(
            np.moveaxis(draws[:, : length * tuning.SCREEN_BATCHES, start : start + width], -1, 0)
        )
        block = block.reshape(len(block), chains * tuning.SCREEN_BATCHES, length)
        ranked = np.sort(block.reshape(len(block), -1))
        low, quarter, middle, three_quarters, high = (
            ranked[:, int(p * ranked.shape[1]), None, None] for p in (0.05, 0.25, 0.5, 0.75, 0.95)
        )
        events = (block < low, block < middle, block > high, (block < quarter) | (block > three_quarters))
        shares = np.array([event.view(np.uint8).sum(-1, np.min_scalar_type(length)) for event in events]) / length
        overall = shares.mean(-1)
        with np.errstate(all="ignore"):
            ratio = np.nan_to_num(overall * (1 - overall) / (length * shares.var(-1, ddof=1)), nan=0).min(0)
            halves = shares.reshape(*overall.shape, 2 * chains, -1).mean(-1).var(-1, ddof=1) / (overall * (1 - overall))
        ratio = np.where((halves > tuning.HALVES_APART).any(0), np.minimum(ratio, 0.05), ratio)
        constant = ranked[:, -1] - ranked[:, 0] <= 1e-13 * np.abs(ranked[:, 0])
        efficiency[start : start + width] = np.where(constant, np.inf, ratio)

    map_over_arrays(examine, range(0, size, width), width * chains * iterations)
    return efficiency


def e_bfmi(energy: Array) -> Array:
    """Each chain's E-BFMI: how well resampling the momentum explores the energy levels."""
    with np.errstate(all="ignore"):
        return np.asarray(np.square(np.diff(energy)).sum(1) / np.square(energy - energy.mean(1, keepdims=True)).sum(1))
