"""What all the plots share: colours, panels, and text that is shown as it was written."""

from __future__ import annotations

import functools
import math
import numbers
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from bayesdsl.errors import BayesError

# Okabe and Ito's palette, which colour-blind readers can tell apart, without its pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX"
GREY, DARK = "#777777", "#222222"
# Names and labels are the user's: "$5 to $10" is not a formula.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_NOTE: dict[str, Any] = {"fontsize": "small", "color": "#555555", **AS_TEXT}
MOST_PANELS = 12

Entry = tuple[Artist, str]


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def percent(share: float) -> str:
    return f"{round(100 * share, 8):g}%"


def number(value: float) -> str:
    """A few significant digits, but 2015 and not 2.02e+03."""
    return f"{value:.0f}" if 1000 <= abs(value) + 0.5 < 1e9 else f"{value:.3g}"


def on_scale(value: float, spread: float) -> str:
    """With the decimals that matter for something whose values lie about `spread` apart."""
    decimals = max(0, 2 - math.floor(math.log10(2 * spread))) if spread > 0 else 0
    return f"{value:z.{decimals}f}" if spread > 0 and decimals <= 8 and abs(value) < 1e9 else f"{value:.6g}"


def finite(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise BayesError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def read_limits(xlim: Any) -> tuple[float, float]:
    try:
        low, high = (finite(end, "xlim") for end in xlim)
    except (TypeError, ValueError, BayesError):
        low = high = 0
    if low >= high:
        raise BayesError(f"xlim must be two numbers, the smaller first, such as (30, 65), not {xlim!r}")
    return low, high


def _open_frame(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panel(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """The user's axes, or new ones. Call it after checking the input, so that an error leaves no empty figure."""
    if ax is None:
        return _open_frame(pyplot.subplots(figsize=size, layout="constrained")[1])
    if not isinstance(ax, Axes):
        problem = f"ax must be one Matplotlib Axes, not a {type(ax).__name__}"
        raise BayesError(problem, hint="make one with figure, ax = plt.subplots()")
    return ax


def panels(count: int, size: tuple[float, float] = (3.6, 2.3), columns: int = 0) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns or (2 if count == 4 else 3))
    rows = -(-count // columns)
    shape = max(size[0] * columns, 6.4), max(size[1] * rows + 0.5, 3.4)
    figure = pyplot.figure(figsize=shape, layout="constrained")
    return figure, [_open_frame(figure.add_subplot(rows, columns, place + 1)) for place in range(count)]


def label_axes(ax: Axes, x: str | None = None, y: str | None = None) -> None:
    if x is not None:
        ax.set_xlabel(x, **AS_TEXT)
    if y is not None:
        ax.set_ylabel(y, **AS_TEXT)


def label_ticks(axis: Axis, labels: Sequence[str], most: int) -> None:
    """Names at 0, 1, 2 and so on. Of more than `most` only some are shown, by preference those of scalars."""
    step, room = -(-len(labels) // most), np.full(len(labels), True)
    places = []
    for place in sorted(range(len(labels)), key=lambda place: "[" in labels[place]):
        if room[place]:
            places.append(place)
            room[max(place - step + 1, 0) : place + step] = False
    places.sort()
    shown = [labels[place] if len(labels[place]) <= 40 else labels[place][:39] + "…" for place in places]
    crowded = axis.axis_name == "x" and len(shown) * (1 + max(map(len, shown))) > 64  # type: ignore[attr-defined]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(places, shown, **AS_TEXT, **slant)


def note(where: Axes | Figure, sentences: Iterable[str]) -> None:
    """Says on the plot what was held fixed or left out."""
    text = " ".join(sentences)
    width = int(14 * where.bbox.width / where.figure.dpi)
    if text and isinstance(where, Axes):
        where.set_title(textwrap.fill(text, width), loc="left", **_NOTE)
    elif text and isinstance(where, Figure):
        where.suptitle(textwrap.fill(text, width), **_NOTE)


def legend(where: Axes | Figure, entries: Sequence[Entry], **options: Any) -> None:
    """Adds to the legend of axes that have one, so that plots can be laid over each other.

    It goes above the panel, where it can cover nothing, unless `options` place it.
    """
    if isinstance(where, Axes) and (earlier := where.get_legend()):
        kept = zip(earlier.legend_handles, earlier.get_texts(), strict=True)
        old = [(handle, text.get_text()) for handle, text in kept if handle is not None]
        entries = [*old, *entries]
    if not entries:
        return
    look: dict[str, Any] = {"fontsize": "small", "frameon": False} | options
    if above := where if isinstance(where, Axes) and not options else None:
        look |= {"loc": "lower left", "ncols": _columns(above, entries), "borderaxespad": 0.1, "columnspacing": 1.2}
    # Matplotlib drops a label that starts with an underscore, so the real ones are set afterwards.
    box = where.legend([handle for handle, _ in entries], ["-"] * len(entries), **look)
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, **AS_TEXT)
    if above:
        box.get_bbox_to_anchor = functools.partial(_with_titles, above)  # type: ignore[method-assign]


def _columns(ax: Axes, entries: Sequence[Entry]) -> int:
    """As many as fit across the panel. An entry's key and the gaps about it take four times the font's size."""
    font, room = FontProperties(size="small"), 72 * ax.bbox.width / ax.figure.dpi
    labels = (" ".join(label.split()) for _, label in entries)
    widths = [text_to_path.get_text_width_height_descent(label, font, False)[0] for label in labels]
    lengths = np.array(widths) + 4 * font.get_size_in_points()
    counts = range(len(entries), 0, -1)
    return next((k for k in counts if sum(part.max() for part in np.array_split(lengths, k)) <= room), 1)


def _with_titles(ax: Axes) -> Bbox:
    """The panel and the text above it, as they are when the legend is drawn: a title may be added later."""
    texts = [x for x in ax.get_children() if isinstance(x, Text) and x.get_text() and x not in ax.texts]
    top = max([ax.bbox.y1, *(text.get_window_extent().y1 for text in texts)])
    return Bbox.from_extents(ax.bbox.x0, top, ax.bbox.x1, top)


def drawn(ax: Axes, role: str) -> list[Artist]:
    """The artists that play one part in a picture, such as "density"."""
    return [artist for artist in ax.get_children() if artist.get_gid() == role]


def label_grid(axes: Sequence[Axes], x: str, y: str) -> None:
    """Labels that hold for all the panels, on those at the foot and at the left."""
    columns = axes[0].get_gridspec().ncols  # type: ignore[union-attr]
    for place, ax in enumerate(axes):
        label_axes(ax, x if place + columns >= len(axes) else None, None if place % columns else y)
