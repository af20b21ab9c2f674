"""The ranks from simulation-based calibration."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats

from bayesdsl.arguments import probability
from bayesdsl.errors import BayesError
from bayesdsl.plots import style
from bayesdsl.plots.marginals import Names, by_name, choose


def plot_calibration(calibration: Any, pars: Names = None, prob: float = 0.99) -> Figure:
    """A histogram of each element's ranks, with the band that holds `prob` of the bars if they are uniform.

    Of more than twelve elements it shows the least uniform.

    A U shape means that the posterior is too narrow, a hump that it is too wide, and a slope that it is biased.
    """
    table = getattr(calibration, "ranks", None)
    if not isinstance(table, pd.DataFrame) or table.empty:
        problem = f"plot_calibration needs the ranks of some simulations, not a {type(calibration).__name__}"
        raise BayesError(problem, hint="make them with calibrate(model, data)")
    prob, table, possible = probability(prob), table.rename(columns=str), int(calibration.draws) + 1
    elements = choose(by_name(table.columns), pars)
    bins = min(max(len(table) // 10, 4), 20, possible)
    # The ranks seldom divide evenly, so each bin has its own expected count.
    edges = np.arange(bins + 1) * possible // bins - 0.5
    shares = np.diff(edges) / possible
    expected = len(table) * shares
    lower, upper = stats.binom.interval(prob, len(table), shares)
    counts = np.array([np.histogram(table[element], edges)[0] for element in elements])
    shown = np.sort(np.argsort(-(np.square(counts - expected) / expected).sum(1), kind="stable")[: style.MOST_PANELS])
    figure, axes = style.panels(len(shown), (3.2, 2.1))
    for ax, place in zip(axes, shown, strict=True):
        band = ax.stairs(upper, edges, baseline=lower, fill=True, color="black", alpha=0.13, zorder=2, gid="band")
        colours = np.where((counts[place] < lower) | (counts[place] > upper), style.colour(1), style.colour(0))
        ax.bar(edges[:-1], counts[place], np.diff(edges), align="edge", color=colours, alpha=0.7, ec="white", gid="bar")
        even = ax.stairs(expected, edges, baseline=None, color=style.DARK, linestyle="--")
        ax.set_title(elements[place], loc="left", fontsize="medium", **style.AS_TEXT)
        ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        ax.set_xlim(edges[0], edges[-1])
    style.label_grid(axes, "rank of the true value", "simulations")
    keys = [(even, "uniform ranks"), (band, f"holds {style.percent(prob)} of the bars if ranks are uniform")]
    style.legend(figure, keys, loc="outside lower center", ncols=2)
    if len(shown) < len(elements):
        style.note(figure, [f"The {len(shown)} least uniform of {len(elements):,} elements; choose others with pars=."])
    return figure
