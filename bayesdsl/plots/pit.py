"""The calibration view of postcheck: whether the data fall evenly among their simulations."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from bayesdsl.plots import style

Array = np.ndarray
_STEPS, _TRIALS = 100, 2000


def simultaneous_band(rows: int, steps: int, prob: float, rng: np.random.Generator) -> Array:
    """The limits between which the whole ECDF of uniform values stays with this probability, at 0, 1/steps, ..., 1.

    They are binomial limits at each point, at the level that simulations show to hold for all points at once
    (Säilynoja, Bürkner and Vehtari, 2022).
    """
    points = np.arange(1, steps) / steps
    counts = rng.multinomial(rows, np.full(steps, 1 / steps), _TRIALS).cumsum(1)[:, :-1]
    tails = np.minimum(stats.binom.cdf(counts, rows, points), stats.binom.sf(counts - 1, rows, points))
    tail = np.quantile(tails.min(1), 1 - prob, method="inverted_cdf") * (1 - 1e-9)
    limits = np.array([stats.binom.ppf(tail, rows, points), stats.binom.isf(tail, rows, points)]) / rows
    return np.pad(limits, ((0, 0), (1, 1)), constant_values=(0, 1))


def draw_pit(
    ax: Axes, name: str, values: Array, weights: Array, rows: int, prob: float, rng: np.random.Generator
) -> list[style.Entry]:
    """The ECDF of the values less the diagonal. The band is that of so many independent `rows`."""
    steps = int(np.clip(rows, 10, _STEPS))
    points = np.linspace(0, 1, steps + 1)
    shares = np.r_[0, np.histogram(values, points, weights=weights)[0].cumsum()] / weights.sum()
    lower, upper = simultaneous_band(rows, steps, prob, rng)
    band = ax.fill_between(points, lower - points, upper - points, color=style.colour(0), alpha=0.25, lw=0, gid="band")
    ax.axhline(0, color=style.GREY, linestyle="--", linewidth=1)
    (curve,) = ax.plot(points, shares - points, color=style.DARK, linewidth=1.8, gid="observed")
    ax.set_xlim(0, 1)
    style.label_axes(ax, f"probability integral transform of {name}", "ECDF minus the diagonal")
    return [(curve, "observed"), (band, f"holds {style.percent(prob)} of whole curves, if calibrated")]
