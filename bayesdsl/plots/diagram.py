"""plot_dag: a causal graph, with the paths that carry an effect and those that bias it."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.text import Text

from bayesdsl.causal.dagitty import DagLike, as_dag
from bayesdsl.causal.dags import Dag, Names
from bayesdsl.causal.effect_paths import Effect, Step
from bayesdsl.errors import BayesError, listing
from bayesdsl.plots.placement import arc, place
from bayesdsl.plots.style import AS_TEXT, COLOURS, DARK, GREY, Entry, legend, note, panel

_POINTS = 11
_WIDEST = 16
_EDGES: dict[str, dict[str, Any]] = {
    "edge": {"color": GREY, "linewidth": 1.1},
    "causal path": {"color": COLOURS[2], "linewidth": 2},
    "open non-causal path": {"color": COLOURS[1], "linewidth": 2, "linestyle": (0, (2.5, 1.5))},
}
_BOXES: dict[str, dict[str, Any]] = {
    "exposure": {"facecolor": "#FBE3AE"},
    "outcome": {"facecolor": "#C3E2F5"},
    "adjusted": {"facecolor": "#E4E4E4", "edgecolor": DARK, "boxstyle": "square,pad=0.35"},
    "unobserved": {"edgecolor": DARK, "boxstyle": "ellipse,pad=0.25"},
}


def plot_dag(
    graph: DagLike, exposure: Names = None, outcome: Names = None, adjust: Names = None, ax: Axes | None = None
) -> Axes:
    """Draws a causal graph, with unobserved variables circled and adjusted ones boxed.

    With an exposure and an outcome, it marks the causal paths and the other paths that `adjust` leaves open. All three
    default to the marks in the graph. The variables stand where `pos=` puts them, if each has one.
    """
    graph = as_dag(graph)
    roles = {
        "exposure": graph.named(exposure, graph.exposures),
        "outcome": graph.named(outcome, graph.outcomes),
        "adjusted": graph.named(adjust, graph.adjusted) | graph.selected,
        "unobserved": graph.unobserved,
    }
    if both := roles["adjusted"] & (roles["exposure"] | roles["outcome"]):
        raise BayesError(f"{listing(sorted(both))} cannot be adjusted for, being the exposure or the outcome")
    marked, complete = _marked_edges(graph, roles)
    labels = [textwrap.fill(name, 14, break_long_words=False) or name for name in graph.nodes]
    radii = np.array([_radii(label, name in graph.unobserved) for name, label in zip(graph.nodes, labels, strict=True)])
    points = place(graph, radii)
    links = [(edge, False) for edge in graph.edges] + [(edge, True) for edge in graph.bidirected]
    ends = [(graph.nodes.index(first), graph.nodes.index(second)) for (first, second), _ in links]
    arcs = [arc(points, radii, pair, two_way) for pair, (_, two_way) in zip(ends, links, strict=True)]
    extent = np.vstack([points - radii, points + radii, *(curve for _, curve in arcs)])
    low, high = extent.min(0) - 0.12, extent.max(0) + 0.12

    entries = _key(roles, marked)
    width, height = (high - low) * (shrink := min(1, _WIDEST / (high - low).max()))
    columns = 2 if width < 5.5 else 4
    is_own = ax is None
    ax = panel(ax, (max(width, 3.6 * bool(entries)) + 0.1, height + 0.1 + 0.26 * -(-len(entries) // columns)))
    if not is_own:
        shrink = min(1.0, *(np.array(ax.bbox.size) / ax.figure.dpi / (high - low)))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    texts = [
        _label(ax, point, label, [role for role, names in roles.items() if name in names], shrink)
        for name, label, point in zip(graph.nodes, labels, points, strict=True)
    ]
    for (edge, two_way), (first, second), (bend, _) in zip(links, ends, arcs, strict=True):
        step = (edge, edge[0]) if two_way else edge
        for kind in [kind for kind, steps in marked.items() if step in steps] or ["edge"]:
            _arrow(ax, texts[first], texts[second], bend, two_way, kind, shrink)
    legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, borderaxespad=0.1, frameon=False)
    note(ax, [] if complete else ["There are too many open paths to mark them all."])
    return ax


def _marked_edges(graph: Dag, roles: dict[str, frozenset[str]]) -> tuple[dict[str, set[Step]], bool]:
    if not roles["exposure"] or not roles["outcome"]:
        return {}, True
    # Selection conditions on a variable as adjustment does, and the roles already say so.
    plain = Dag(graph.nodes, graph.edges, bidirected=graph.bidirected)
    effect = Effect(plain, roles["exposure"], roles["outcome"])
    biasing, complete = effect.biasing_edges(roles["adjusted"])
    return {"causal path": set(effect.causal_edges(roles["adjusted"])), "open non-causal path": biasing}, complete


def _radii(label: str, circled: bool) -> np.ndarray:
    """About half the width and height of a label with its box, in inches."""
    lines = label.splitlines() or [""]
    size = np.array([0.62 * max(map(len, lines)) + 0.8, 1.2 * len(lines) + 0.7]) * _POINTS / 72 / 2
    return np.asarray(np.maximum(size * (1.3 if circled else 1), 0.14))


def _label(ax: Axes, point: np.ndarray, label: str, roles: list[str], shrink: float) -> Text:
    box: dict[str, Any] = {"boxstyle": "round,pad=0.3", "facecolor": "none", "edgecolor": "none"}
    for role in roles:
        box |= _BOXES[role]
    if "unobserved" in roles and len(label) < 3:
        box["boxstyle"] = "circle,pad=0.3"
    look = {"ha": "center", "va": "center", "color": DARK, "gid": "variable", **AS_TEXT}
    return ax.text(point[0], point[1], label, fontsize=_POINTS * shrink, bbox=box, zorder=2, **look)


def _arrow(ax: Axes, start: Text, end: Text, bend: float, two_way: bool, kind: str, shrink: float) -> None:
    look = _EDGES[kind] | {"linewidth": _EDGES[kind]["linewidth"] * shrink}
    # A head that is dashed like its shaft looks ragged, so the heads are drawn apart, with no outline.
    for style, part in (("-", look | {"shrinkB": 7 * shrink, "shrinkA": (7 if two_way else 2) * shrink, "gid": kind}),
                        ("<|-|>" if two_way else "-|>", {"color": look["color"], "linewidth": 0})):  # fmt: skip
        # A label's box finds its place as the label is drawn, so the arrows that stop at it are drawn later.
        arrow = FancyArrowPatch(
            start.get_position(), end.get_position(), arrowstyle=style, connectionstyle=f"arc3,rad={bend}",
            patchA=start.get_bbox_patch(), patchB=end.get_bbox_patch(), mutation_scale=19 * shrink,
            zorder=3 + (kind != "edge"), clip_on=False, in_layout=False, capstyle="butt", **part,
        )  # fmt: skip
        ax.add_patch(arrow)


def _key(roles: dict[str, frozenset[str]], marked: dict[str, set[Step]]) -> list[Entry]:
    entries: list[Entry] = [(Line2D([], [], **_EDGES[kind]), kind) for kind, steps in marked.items() if steps]
    for role in ("exposure", "outcome", "adjusted"):
        if roles[role]:
            box = _BOXES[role]
            entries.append((Patch(facecolor=box["facecolor"], edgecolor=box.get("edgecolor", "none")), role))
    return entries
