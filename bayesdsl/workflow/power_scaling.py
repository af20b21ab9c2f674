"""How far draws move when part of the posterior is raised to a power (Kallioinen and others, 2023)."""

import numpy as np

Array = np.ndarray
# Powers this near 1 give weights too even to need smoothing.
_POWERS = (0.99, 1.01)


def _distances(widths: Array, plain: Array, weighted: Array) -> Array:
    """The cumulative Jensen-Shannon distance between two distribution functions, given between sorted draws."""
    middle = (plain + weighted) / 2
    terms = plain * np.log2(plain / middle) + weighted * np.log2(np.maximum(weighted, 1e-300) / middle)
    return np.asarray(np.sqrt(np.maximum(np.vecdot(widths, terms), 0) / np.vecdot(widths, 2 * middle)))


@np.errstate(all="ignore")
def sensitivities(draws: Array, log_part: Array) -> Array:
    """How far each element's posterior moves when one part of the density is raised to a power.

    For elements by draws, and the log of that part of the posterior at each draw.
    """
    order, count = draws.argsort(1), draws.shape[1]
    widths, plain, total = (
        np.diff(np.take_along_axis(draws, order, 1)),
        np.arange(1, count) / count,
        np.zeros(len(draws)),
    )
    for power in _POWERS:
        weights = np.exp((power - 1) * (log_part - log_part.mean()))
        below = (weights / weights.sum())[order].cumsum(1)[:, :-1]
        # The distance depends on which way the draws are sorted.
        larger = np.maximum(_distances(widths, plain, below), _distances(widths, 1 - plain, np.maximum(1 - below, 0)))
        total += larger / abs(np.log2(power))
    return total / len(_POWERS)
