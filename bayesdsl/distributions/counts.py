"""Poisson and binomial draws, where each has arguments of its own.

NumPy sets its sampler up afresh for every element. Many small counts are drawn sooner all together, by taking the
masses of 0, 1, 2 and so on from a uniform number until it is spent.
"""

from collections.abc import Callable

import numpy as np

Array = np.ndarray
_LARGEST_MEAN = 1e18
# The passes grow with the counts, so they pay only for many draws with small means.
_MANY, _SMALL_MEAN, _MOST_PASSES = 100_000, 12, 1000
_BLOCK = 1 << 14


def _by_subtraction(rng: np.random.Generator, masses: Array, ratio: Callable[..., Array], *arguments: Array) -> Array:
    """`masses` are those of 0, and `ratio(k, *arguments)` is the mass of k over that of k - 1."""
    counts = np.zeros(masses.shape)
    left, places, passed = rng.random(len(masses)) - masses, np.arange(len(masses)), np.zeros(len(masses), np.int16)
    for k in range(1, _MOST_PASSES):
        going = left > 0
        if 3 * np.count_nonzero(going) < len(going):
            counts[places] = passed
            if not len(kept := np.flatnonzero(going)):
                break
            left, places, passed, masses, going = left[kept], places[kept], passed[kept], masses[kept], going[kept]
            arguments = tuple(x[kept] for x in arguments)
        passed += going
        masses *= ratio(k, *arguments)
        left -= masses
    return counts


def _in_blocks(draw: Callable[..., Array], shape: tuple[int, ...], *arguments: Array) -> Array:
    columns, result = [np.broadcast_to(x, shape).ravel() for x in arguments], np.empty(shape)
    for start in range(0, result.size, _BLOCK):
        result.reshape(-1)[start : start + _BLOCK] = draw(*(x[start : start + _BLOCK] for x in columns))
    return result


def _are_many_and_small(shape: tuple[int, ...], means: Array) -> bool:
    return bool(np.prod(shape) >= _MANY and np.mean(means) < _SMALL_MEAN and np.max(means) < _MOST_PASSES / 2)


def poisson(rng: np.random.Generator, shape: tuple[int, ...], rate: Array) -> Array:
    """Poisson draws of this shape."""
    if _are_many_and_small(shape, rate):
        return _in_blocks(lambda x: _by_subtraction(rng, np.exp(-x), lambda k, x: x * (1 / k), x), shape, rate)
    # A wide prior on a log rate overflows NumPy's counts; at such rates a count is its mean, to nine digits.
    return np.where(rate < _LARGEST_MEAN, rng.poisson(np.minimum(rate, _LARGEST_MEAN), shape), rate)


def binomial(rng: np.random.Generator, shape: tuple[int, ...], size: Array, prob: Array) -> Array:
    """Binomial draws of this shape."""

    def rarer_side(size: Array, prob: Array) -> Array:
        rare = np.minimum(prob, 1 - prob)
        odds, none = rare / (1 - rare), np.exp(size * np.log1p(-rare))
        counts = _by_subtraction(rng, none, lambda k, first, odds: first * (1 / k) - odds, (size + 1) * odds, odds)
        return np.abs((prob > 0.5) * size - np.minimum(counts, size))

    if np.prod(shape) >= _MANY:
        if np.all(size == 1):
            return np.asarray(rng.random(shape) < prob)
        if _are_many_and_small(shape, size * np.minimum(prob, 1 - prob)):
            return _in_blocks(rarer_side, shape, size, prob)
    drawn = rng.binomial(np.minimum(size, _LARGEST_MEAN).astype(np.int64), prob, shape)
    return drawn if np.all(size < _LARGEST_MEAN) else np.where(size < _LARGEST_MEAN, drawn, np.round(size * prob))
