"""Many integrals over the real line at once, each of a function with roughly one peak."""

from collections.abc import Callable

import numpy as np

from bayesdsl.engines import tuning

Array = np.ndarray
LogIntegrand = Callable[[Array], Array]


def _peaks(log_integrand: LogIntegrand, centres: Array, widths: Array) -> tuple[Array, Array, Array]:
    """Roughly each peak's place, width and height, from parabolas through three points."""
    heights = log_integrand(centres)
    for _ in range(tuning.MOST_CLIMBS):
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

    step = tuning.QUADRATURE_STEP
    areas = step * summed(np.arange(-tuning.QUADRATURE_REACH, tuning.QUADRATURE_REACH + step / 2, step))
    for _ in range(tuning.MOST_HALVINGS):
        finer = (
            areas + step * summed(np.arange(step / 2 - tuning.QUADRATURE_REACH, tuning.QUADRATURE_REACH, step))
        ) / 2
        errors, areas, step = np.abs(areas / finer - 1), finer, step / 2
        if not np.any(errors.mean(-1) > tuning.QUADRATURE_ERROR):
            break
    return heights + np.log(areas * widths), errors
