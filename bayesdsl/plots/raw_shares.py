"""The data of a binary or a categorical outcome, as the share of rows in each cell."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

Array = np.ndarray
_MOST_BINS, _ROWS_IN_A_BIN = 10, 30


def bins_of(values: Array) -> Array:
    """For each row, one of a few ranges that hold about as many rows."""
    count = int(np.clip(len(values) // _ROWS_IN_A_BIN, 2, _MOST_BINS))
    if len(np.unique(values)) <= count:
        return values
    return np.searchsorted(np.quantile(values, np.linspace(0, 1, count + 1)[1:-1]), values)


def draw_shares(ax: Axes, across: Array, cells: Array, hits: Array, weights: Array, **look: Any) -> None:
    """A dot for each cell, at the weighted mean of `across` and of `hits` there."""
    places = np.unique(cells, return_inverse=True)[1]
    means = (np.bincount(places, weights * values) / np.bincount(places, weights) for values in (across, hits))
    ax.plot(*means, linestyle="", markersize=5.5, markeredgecolor="white", mew=0.5, gid="data", zorder=5, **look)
