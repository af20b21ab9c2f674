"""Many integrals over the real line at once, each of a function with roughly one peak."""

from collections.abc import Callable

import numpy as np

Array = np.ndarray
LogIntegrand = Callable[[Array], Array]

_MOST_CLIMBS = 15
# The trapezoid rule runs over t from -4 to 4, which the map below stretches to 1,300 widths of the peak.
_REACH, _FIRST_STEP, _MOST_HALVINGS = 4.0, 0.5, 5
_SETTLED = 0.02


def _peaks(log_integrand: LogIntegrand, centres: Array, widths: Array) -> tuple[Array, Array, Array]:
    """Roughly each peak's place, width and height, from parabolas through three points."""
    heights = log_integrand(centres)
    for _ in range(_MOST_CLIMBS):
        below, above = log_integrand(centres - widths), log_integrand(centres + widths)
        bend = 2 * heights - below - above
        factors = np.where(np.isfinite(bend), np.clip(np.maximum(bend, 0) ** -0.5, 1 / 16, 2), 0.25)
        steps = np.where(np.isfinite(bend), np.clip(0.5 * (above - below) / np.maximum(bend, 1e-3), -8, 8), 0)
        trial = log_integrand(centres + steps * widths)
        better = trial > heights
        gains = np.where(better, trial - heights, 0)
        centres, heights, widths = (
            np.where(better, centres + steps * widths, centres),
            heights + gains,
            widths * factors,
        )
        if factors.min() > 0.3 and gains.max() < 8:
            break
    return centres, widths, heights


@np.errstate(all="ignore")
def log_integrals(log_integrand: LogIntegrand, starts: Array, widths: Array) -> tuple[Array, Array]:
    """The log of each integral, and an estimate of its error. Each begins at a point where its integrand is not 0.

    The rule is refined until the mean error is small in every row.
    """
    centres, widths, heights = _peaks(log_integrand, starts, np.broadcast_to(widths, starts.shape))

    def summed(points: Array) -> Array:
        total, inner = np.zeros(starts.shape), points + points**3 / 20
        for offset, slope in zip(2 * np.sinh(inner), 2 * np.cosh(inner) * (1 + 3 * points**2 / 20), strict=True):
            # Far out a formula may overflow to NaN, where the integrand is 0.
            total += np.exp(np.fmax(log_integrand(centres + offset * widths) - heights, -700) + np.log(slope))
        return total

    step = _FIRST_STEP
    areas = step * summed(np.arange(-_REACH, _REACH + step / 2, step))
    for _ in range(_MOST_HALVINGS):
        finer = (areas + step * summed(np.arange(step / 2 - _REACH, _REACH, step))) / 2
        errors, areas, step = np.abs(areas / finer - 1), finer, step / 2
        if not np.any(errors.mean(-1) > _SETTLED):
            break
    return heights + np.log(areas * widths), errors
