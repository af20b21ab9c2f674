"""plot_precis and plot_compare: intervals, one to a row."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesdsl.errors import BayesError
from bayesdsl.plots import style
from bayesdsl.plots.marginals import Names, by_name, choose
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.summaries import precis

_ROW_INCHES, _MOST_INCHES = 0.24, 10


def _rows_panel(ax: Axes | None, labels: Sequence[str], per_row: float = 1) -> Axes:
    ax = style.panel(ax, (6.4, min(1.8 + _ROW_INCHES * len(labels) * per_row, _MOST_INCHES)))
    inches = ax.bbox.height / ax.figure.dpi
    style.label_ticks(ax.yaxis, labels, max(5, int(inches / 0.1)))
    if inches / len(labels) < 0.15:
        ax.tick_params(axis="y", labelsize=7)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.grid(axis="y", color="#EEEEEE")
    ax.set_axisbelow(True)
    return ax


def _intervals(ax: Axes, rows: Any, ends: Any, colour: str, marker: str, role: str) -> Line2D:
    """`ends` holds the centres, the lower ends and the upper ends. Returns a key for the legend."""
    centre, lower, upper = ends
    crowded = len(rows) > 60
    ax.hlines(rows, lower, upper, color=colour, linewidth=0.8 if crowded else 2, gid=f"{role} interval")
    ax.plot(centre, rows, marker, color=colour, markersize=2 if crowded else 6, gid=role)
    return Line2D([], [], color=colour, marker=marker, linewidth=2)


def _tail_columns(table: Any) -> list[str]:
    return [name for name in getattr(table, "columns", ()) if re.fullmatch(r"[\d.e-]+%", str(name))]


def _summary(x: Any, prob: float, depth: int) -> pd.DataFrame:
    is_summary = isinstance(x, pd.DataFrame) and "mean" in x and len(_tail_columns(x)) == 2
    return x.rename(index=str) if is_summary else precis(x, prob, depth)


def plot_precis(x: Any, prob: float = 0.89, depth: int = 2, pars: Names = None, *, ax: Axes | None = None) -> Axes:
    """Means and percentile intervals of a fit, draws or a `precis` table. A dict of those is drawn side by side."""
    several = isinstance(x, dict) and bool(x) and all(isinstance(one, Fit | Draws | pd.DataFrame) for one in x.values())
    sources: Mapping[Any, Any] = x if several else {"": x}
    tables = {str(name): _summary(one, prob, depth if pars is None else 3) for name, one in sources.items()}
    elements = list(dict.fromkeys(element for table in tables.values() for element in table.index))
    elements = elements if pars is None else choose(by_name(elements), pars)
    if not elements:
        raise BayesError("there is nothing to plot at this depth", hint="depth=3 shows every element")
    present = np.array([pd.Index(elements).isin(table.index) for table in tables.values()])
    sharing = present.sum(0)
    dodges = (present.cumsum(0) - (sharing + 1) / 2) * 0.6 / sharing.max()
    ax, entries, masses = _rows_panel(ax, elements, (1 + sharing.max()) / 2), list[style.Entry](), dict[str, None]()
    for place, (name, table) in enumerate(tables.items()):
        lower, upper = _tail_columns(table)
        masses[style.percent((float(upper[:-1]) - float(lower[:-1])) / 100)] = None
        ends = table[~table.index.duplicated()].reindex(elements)[["mean", lower, upper]].to_numpy(float).T
        rows = np.arange(len(elements)) + dodges[place]
        marker = style.MARKERS[place % len(style.MARKERS)]
        entries.append((_intervals(ax, rows, ends, style.colour(place), marker, "mean"), name))
    low, high = ax.get_xlim()
    # Zero is a useful reference, unless reaching it would squeeze the intervals.
    if 2 * low - high < 0 < 2 * high - low:
        ax.axvline(0, color=style.GREY, linewidth=1, linestyle="--", zorder=1)
    style.label_axes(ax, f"mean and {' or '.join(masses)} interval")
    style.legend(ax, entries if several else [])
    return ax


def plot_compare(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The table that `compare` gives: each score with its standard error, and each difference with its own."""
    columns = set(table.columns) if isinstance(table, pd.DataFrame) and len(table) else set()
    score = next((name for name in ("psis", "waic", "kfold") if name in columns), None)
    if score is None or not columns >= {"se", "difference", "difference_se", "weight"}:
        raise BayesError(
            "plot_compare needs the table that compare gives", hint="write plot_compare(compare(a=m1, b=m2))"
        )
    scores, errors, gaps, gap_errors = table[[score, "se", "difference", "difference_se"]].to_numpy(float).T
    ax, rows = _rows_panel(ax, [str(name) for name in table.index], 2), np.arange(len(table))
    ax.axvline((scores - gaps)[0], color=style.GREY, linewidth=1, linestyle="--", zorder=1)
    key = _intervals(ax, rows, (scores, scores - errors, scores + errors), style.colour(0), "o", "score")
    entries: list[style.Entry] = [(key, f"{score.upper()} ± SE")]
    if (worse := gaps > 0).any():
        ends = np.array([scores, scores - gap_errors, scores + gap_errors])[:, worse]
        key = _intervals(ax, rows[worse] + 0.25, ends, style.colour(1), "^", "difference")
        entries.append((key, "± SE of the difference from the best"))
    place = {"transform": ax.get_yaxis_transform(), "va": "center", "fontsize": "small"}
    for row, weight in enumerate(table["weight"] if len(table) <= 50 else ()):
        ax.text(1.02, row, f"weight {weight:.2f}", **place)  # type: ignore[arg-type]
    style.label_axes(ax, f"{score.upper()} (deviance; smaller is better)")
    style.legend(ax, entries)
    return ax
