"""Random draws from a distribution whose arguments are arrays."""

from collections.abc import Sequence

import numpy as np

from bayesdsl.distributions.family import Family

Array = np.ndarray
_REJECTION_ROUNDS = 40


def draw(
    family: Family, rng: np.random.Generator, shape: tuple[int, ...], arguments: Sequence[Array],
    lower: Array | None = None, upper: Array | None = None,
) -> Array:  # fmt: skip
    """Draws of the given shape, within the bounds. Those that cannot be made are NaN."""
    assert family.draw
    with np.errstate(all="ignore"):
        values = np.array(np.broadcast_to(family.draw(rng, shape, *arguments), shape), dtype=float)
        if lower is None and upper is None:
            return values
        low = np.broadcast_to(-np.inf if lower is None else lower, shape)
        high = np.broadcast_to(np.inf if upper is None else upper, shape)
        if family.support.rank:
            return np.where((values < low) | (values > high), np.nan, values)
        return _redraw(family, rng, values, arguments, low, high)


def _redraw(
    family: Family, rng: np.random.Generator, values: Array, arguments: Sequence[Array], low: Array, high: Array
) -> Array:
    assert family.draw
    ranks = [domain.rank for domain in family.parameters.values()]
    full = [np.broadcast_to(x, values.shape + x.shape[x.ndim - rank :]) for x, rank in zip(arguments, ranks, strict=True)]
    pending = np.nonzero((values < low) | (values > high))
    for _ in range(_REJECTION_ROUNDS if family.scipy else 250 * _REJECTION_ROUNDS):
        if not len(pending[0]):
            return values
        values[pending] = fresh = family.draw(rng, pending[0].shape, *(x[pending] for x in full))
        missed = (fresh < low[pending]) | (fresh > high[pending])
        pending = tuple(axis[missed] for axis in pending)
    values[pending] = np.nan
    if family.scipy and len(pending[0]):
        values[pending] = _invert(family, rng, [x[pending] for x in full], low[pending], high[pending])
    return values


def _invert(family: Family, rng: np.random.Generator, arguments: Sequence[Array], low: Array, high: Array) -> Array:
    """By the quantile function, for a cut that keeps too little for rejection. It works in the smaller tail."""
    from scipy import stats

    assert family.scipy
    frozen = family.scipy(stats, *arguments)
    edge = np.ceil(low) - 1 if family.support.whole else low
    share = rng.random(low.shape)
    from_left = frozen.ppf(frozen.cdf(edge) + share * (frozen.cdf(high) - frozen.cdf(edge)))
    from_right = frozen.isf(frozen.sf(high) + share * (frozen.sf(edge) - frozen.sf(high)))
    values = np.where(frozen.cdf(edge) < 0.5, from_left, from_right)
    # So far out that the tail's probability rounds to 0, all the mass lies at the nearer bound.
    return np.where(low <= high, np.clip(np.where(np.isfinite(values), values, frozen.median()), low, high), np.nan)
