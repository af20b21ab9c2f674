"""dens: densities of draws, or of a grid posterior."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayesdsl.arguments import Seed, generator, name_list, one_of, probability
from bayesdsl.errors import BayesError
from bayesdsl.plots import style
from bayesdsl.plots.marginals import Marginal, Names, marginals, name_of
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit

_DASHES: dict[str, Any] = {"mean": "--", "median": "-", "mode": ":"}
_MOST_THIN_CURVES = 200

Curve = tuple[str, Marginal]


def dens(
    x: Any,
    prob: float | None = 0.89,
    *,
    pars: Names = None,
    interval: str = "PI",
    estimates: Names = "mean",
    label: str | None = None,
    ax: Axes | None = None,
    seed: Seed = 0,
) -> Axes | Figure:
    """The density of an array of draws, a fit, `Draws`, a table, or each thing in a dict.

    The `interval` ("PI" or "HPDI") that holds `prob` is shaded, and `estimates` ("mean", "median", "mode") are
    marked; None leaves either out. The things in a dict, and the elements of one parameter, are overlaid.
    Different parameters get a panel each and the figure is returned, unless `pars` or `ax` is given.
    """
    prob = None if prob is None else probability(prob)
    narrowest = one_of(interval.upper() if isinstance(interval, str) else interval, "interval", ("PI", "HPDI")) != "PI"
    kinds = [] if estimates is None else name_list(estimates, "estimates", list(_DASHES))
    groups = _curves_by_panel(x, pars, label, generator(seed))
    if ax is not None or pars is not None or len(groups) == 1:
        curves = [curve for own in groups.values() for curve in own]
        ax = style.panel(ax)
        _draw_panel(ax, next(iter(groups)) if len(groups) == 1 else "value", curves, prob, narrowest, kinds)
        return ax
    figure, axes = style.panels(min(len(groups), style.MOST_PANELS), (3.8, 3.0))
    for own_ax, (name, curves) in zip(axes, groups.items(), strict=False):
        _draw_panel(own_ax, name, curves, prob, narrowest, kinds)
    if len(groups) > len(axes):
        style.note(figure, [f"{len(axes)} of {len(groups):,} names; choose others with pars=."])
    return figure


def _curves_by_panel(x: Any, pars: Names, label: str | None, rng: np.random.Generator) -> dict[str, list[Curve]]:
    if isinstance(x, list | tuple) and any(isinstance(item, Fit | Draws | np.ndarray) and _many(item) for item in x):
        x = {str(place): item for place, item in enumerate(x, 1)}
    sources = dict(x) if isinstance(x, Mapping) and not isinstance(x, Draws) else {label: x}
    if not sources:
        raise BayesError("there is nothing to plot")
    groups: dict[str, list[Curve]] = {}
    for key, source in sources.items():
        has_names = isinstance(source, Fit | Mapping) or hasattr(source, "columns")
        if not has_names and not _many(source):
            problem = f"dens needs draws, a fit or a table, not a {type(source).__name__}"
            raise BayesError(problem, hint="to draw a distribution by name, use plot_dist('dnorm(0, 1)')")
        found = marginals(source if has_names or hasattr(source, "name") else np.asarray(source), pars, rng)
        named = has_names or (key is None and getattr(source, "name", None) is not None)
        for marginal in found:
            if not named:
                marginal = replace(marginal, element="value" + marginal.element.removeprefix(name_of(marginal.element)))
            marginal.kept()
            own = marginal.element if "[" in marginal.element or (pars is not None and len(found) > 1) else ""
            text = ", ".join(filter(None, ["" if key is None else str(key), own]))
            groups.setdefault(name_of(marginal.element), []).append((text, marginal))
    return groups


def _many(source: Any) -> bool:
    return isinstance(source, Fit) or (
        not isinstance(source, str) and hasattr(source, "__len__") and np.size(source) > 0
    )


def _draw_panel(
    ax: Axes, name: str, curves: list[Curve], prob: float | None, narrowest: bool, kinds: list[str]
) -> None:
    first = len(style.drawn(ax, "density"))
    entries: list[style.Entry] = []
    bars = [marginal.is_discrete for _, marginal in curves[:_MOST_THIN_CURVES]]
    if len(curves) > len(style.COLOURS):
        shown = [np.column_stack(marginal.curve()) for _, marginal in curves[:_MOST_THIN_CURVES]]
        lines = LineCollection(shown, colors=style.colour(first), linewidths=0.7, alpha=0.4, gid="density")
        ax.add_collection(lines)
        part = f"{len(shown)} of " if len(shown) < len(curves) else ""
        entries.append((lines, f"{name}: {part}{len(curves):,} elements"))
    else:
        for place, (text, marginal) in enumerate(curves):
            text = text or (marginal.element if len(curves) > 1 else "")
            ends = None if prob is None else marginal.interval(prob, narrowest)
            width, spread = 0.8 / len(curves), float(np.ptp(marginal.interval(0.89)))
            shift = (place - (len(curves) - 1) / 2) * width if all(bars) else 0
            handle = draw_marginal(ax, marginal, style.colour(first + place), ends, shift, width)
            if prob is not None and ends is not None:
                span = " to ".join(style.on_scale(end, 0 if marginal.is_discrete else spread) for end in ends)
                span = f"{style.percent(prob)} {'HPDI' if narrowest else 'PI'} {span}"
                text = f"{text}: {span}" if text else span
            entries += [(handle, text)] if text else []
            for kind in kinds:
                value = marginal.estimate(kind)
                height = np.interp(value, *marginal.curve())
                ink = style.DARK if len(curves) == 1 and not first else style.colour(first + place)
                (mark,) = ax.plot([value] * 2, [0, height], _DASHES[kind], color=ink, linewidth=1.3, gid=kind)
                if len(curves) == 1:
                    entries.append((mark, f"{kind} {style.on_scale(value, spread)}"))
        if len(curves) > 1:
            entries += [(Line2D([], [], linestyle=_DASHES[kind], color=style.GREY), kind) for kind in kinds]
    if all(bars):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.label_axes(ax, name, "probability" if all(bars) else "density")
    leave_headroom(ax)
    style.legend(ax, entries)


def leave_headroom(ax: Axes) -> None:
    """Starts the vertical axis at 0, and ends it a little above the highest curve."""
    ax.autoscale_view()
    ax.set_ylim(0, ax.dataLim.y1 * 1.08)


def draw_marginal(
    ax: Axes, marginal: Marginal, colour: str, ends: np.ndarray | None, shift: float = 0, width: float = 0.8
) -> Artist:
    """The curve or the bars, with the part between `ends` shaded. Returns what stands for it in a legend."""
    values, heights = marginal.curve()
    if marginal.is_discrete:
        inside = np.full(len(values), True) if ends is None else (values >= ends[0]) & (values <= ends[1])
        bars = ax.bar(values + shift, heights, width, color=colour, alpha=0.75)
        for bar, dark in zip(bars, inside, strict=True):
            bar.set_alpha(0.75 if dark else 0.25)
        bars[0].set_gid("density")
        return bars[int(inside.argmax())]
    (line,) = ax.plot(values, heights, color=colour, linewidth=2, gid="density")
    if ends is None:
        return line
    between = np.concatenate([ends[:1], values[(values > ends[0]) & (values < ends[1])], ends[1:]])
    between = between.clip(values[0], values[-1])
    tops = np.interp(between, values, heights)
    return ax.fill_between(between, tops, color=colour, alpha=0.3, linewidth=0, gid="interval")
