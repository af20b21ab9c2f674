"""The lines, bands and boxes that show a prediction."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesdsl.plots import style
from bayesdsl.plots.bands import Prediction

Array = np.ndarray
DOT = Line2D([], [], linestyle="", marker="o", markersize=4, color="#555555")
_MEAN_SHADE, _INDIVIDUAL_SHADE = 0.4, 0.14


def dodges_for(count: int) -> Array:
    return (np.arange(count) - (count - 1) / 2) * 0.7 / count


def draw_lines(ax: Axes, across: Array, prediction: Prediction, group: int, colour: str, whole: bool) -> None:
    assert prediction.draws is not None
    curves = [np.column_stack([across, up]) for up in prediction.draws[:, group]]
    alpha = float(np.clip(2.5 / np.sqrt(len(curves)), 0.08, 0.9))
    ax.add_collection(LineCollection(curves, colors=colour, linewidths=1, alpha=alpha, zorder=3, gid="lines"))


def draw_bands(ax: Axes, across: Array, prediction: Prediction, group: int, colour: str, whole: bool) -> None:
    look: dict[str, Any] = {"color": colour, "linewidth": 0}
    if (band := prediction.individual_band) is not None:
        step: Any = "mid" if whole else None
        ax.fill_between(
            across, band[0, group], band[1, group], step=step, alpha=_INDIVIDUAL_SHADE, gid="individual band", **look
        )
    if (band := prediction.centre_band) is not None:
        ax.fill_between(across, *band[:, group], alpha=_MEAN_SHADE, zorder=1.5, gid="mean band", **look)
    ax.plot(across, prediction.centre[group], color=colour, linewidth=1.6, zorder=4, gid="mean")


def draw_boxes(
    ax: Axes, across: Array, prediction: Prediction, group: int, colour: str, whole: bool, sets: int = 1
) -> None:
    width = 0.66 / len(prediction.centre) / sets
    for band, shade, role in (
        (prediction.individual_band, _INDIVIDUAL_SHADE, "individual band"),
        (prediction.centre_band, _MEAN_SHADE, "mean band"),
    ):
        if band is not None:
            corners = np.column_stack(
                [np.add.outer(across, np.array([-1, 1, 1, -1]) * width / 2), *band[[0, 0, 1, 1], group]]
            )
            boxes = PolyCollection(list(corners.reshape(-1, 2, 4).mT), color=colour, alpha=shade, linewidth=0, gid=role)
            ax.add_collection(boxes)
    ax.hlines(prediction.centre[group], across - width / 2, across + width / 2, color=colour, zorder=4, gid="mean")


def keys_of(prediction: Prediction, source: str, colour: str, lines: int | None, prob: float) -> list[style.Entry]:
    if lines:
        return [(Line2D([], [], color=colour, linewidth=1), f"{lines:,} {source} draws of the {prediction.kind}")]
    prefix = "prior " if source == "prior" else ""
    entries: list[style.Entry] = [(Line2D([], [], color=colour), "prior median" if prefix else prediction.kind)]
    for band, what, shade in (
        (prediction.centre_band, f"the {prediction.kind}", _MEAN_SHADE),
        (prediction.individual_band, "individuals", _INDIVIDUAL_SHADE),
    ):
        key = Patch(color=colour, alpha=shade, linewidth=0)
        entries += [] if band is None else [(key, f"{prefix}{style.percent(prob)} for {what}")]
    return entries
