"""plot_survival: the fitted survival curves, over those of the data."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesdsl.arguments import Seed, generator, one_of, probability, whole
from bayesdsl.distributions.modified import Kind
from bayesdsl.errors import BayesError, listing, suggest
from bayesdsl.plots import style
from bayesdsl.posterior.effects.survival_curves import Lifetimes, empirical_survival, lifetimes, survival_chances
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.predict.expected import Strata
from bayesdsl.posterior.predict.source import Source
from bayesdsl.posterior.views.outcome_view import OutcomeView, outcome_views

Array = np.ndarray
_TIMES, _DRAWS, _MOST_ROWS, _MOST_MARKS, _MOST_GROUPS, _BANDS = 60, 400, 2000, 100, 24, 3
_FEW_LEFT = 0.005


def plot_survival(
    fit: Fit,
    by: str | None = None,
    prob: float = 0.89,
    *,
    outcome: str | None = None,
    xlim: tuple[float, float] | None = None,
    n: int = _DRAWS,
    ax: Axes | None = None,
    seed: Seed = 0,
) -> Axes:
    """The share of rows that outlasts each time, with a `prob` band, over the Kaplan-Meier curve of the data.

    `by` names a column: each of its labels gets a curve, or each third of the rows if it is a measurement.
    A curve averages over its own rows, with their predictors and effects, as the data's curve does.

    With left or interval censoring the data's curve is Turnbull's. With late entry both curves are of the whole
    lifetime.
    """
    prob, views = probability(prob), outcome_views(require_fit(fit, "plot_survival"))
    censored = [name for name, view in views.items() if view.is_censored] or list(views)
    if outcome is None and len(censored) > 1:
        raise BayesError(f"the model has several outcomes, {listing(censored)}", hint="choose one with outcome=")
    view = views[censored[0] if outcome is None else one_of(outcome, "outcome", list(views))]
    limits, count = None if xlim is None else style.read_limits(xlim), whole(n, "n", 2)
    data = lifetimes(view)
    groups = {"": data.weight > 0} if by is None else _groups(view, by, data.weight > 0)
    return draw_survival(style.panel(ax), view, prob, generator(seed), count, groups, limits)


def _groups(view: OutcomeView, by: str, seen: Array) -> dict[str, Array]:
    program, rows = view.fit.program, view.lines[0].batch
    columns = [name for name in program.table if program.ir.sites[name].dims == rows and name != view.name]
    if not isinstance(by, str) or by not in columns:
        known = f"it may be {listing(columns)}" if columns else "the model uses no other column"
        raise BayesError(f"by must be a column that the model uses, not {by!r}", hint=suggest(str(by), columns, known))
    column = program.table[by]
    (labels, places), seen = column.distinct, seen & ~column.missing
    is_label = column.text or by in view.label_columns
    if len(present := np.unique(places[seen])) > _MOST_GROUPS and is_label:
        raise BayesError(
            f"'{by}' has {len(present):,} labels, and {_MOST_GROUPS} curves are the most that can be shown"
        )
    if is_label or len(present) <= 2 * _BANDS:
        return {f"{by} = {labels[place]}": seen & (places == place) for place in present}
    edges = np.unique(np.quantile(column.values[seen], np.linspace(0, 1, _BANDS + 1)))
    bands = np.searchsorted(edges[1:-1], column.values)
    ends = [style.number(edge) for edge in edges]
    return {f"{by} from {ends[k]} to {ends[k + 1]}": seen & (bands == k) for k in np.unique(bands[seen])}


def _times(view: OutcomeView, data: Lifetimes, limits: tuple[float, float] | None) -> Array:
    ends = np.r_[data.low, data.high]
    ends, support = ends[np.isfinite(ends)], view.lines[0].law and view.lines[0].law.form.family.support
    from_zero = support and support.lower is not None
    # A few long lives must not squeeze all the rest against the axis.
    steps, heights = empirical_survival(data, view.is_whole)
    last = min([ends.max(), *steps[heights < _FEW_LEFT][:1]])
    low, high = limits or (0 if from_zero else ends.min() - 0.05 * np.ptp(ends), last)
    times = np.linspace(low, high, _TIMES)
    return np.unique(np.round(times)) if view.is_whole else times


def draw_survival(
    ax: Axes,
    view: OutcomeView,
    prob: float,
    rng: np.random.Generator,
    count: int = _DRAWS,
    groups: dict[str, Array] | None = None,
    limits: tuple[float, float] | None = None,
) -> Axes:
    data, source, entries = lifetimes(view), Source(view.fit, None, count, rng), list[style.Entry]()
    groups, times = groups or {"": data.weight > 0}, _times(view, data.among(data.weight > 0), limits)
    steps: Any = "post" if view.is_whole else None
    most = _MOST_ROWS // min(len(groups), 4)
    chances = survival_chances(view.scenario, view.name, times, is_transformed=True)
    for place, (label, chosen) in enumerate(groups.items()):
        rows, colour = np.flatnonzero(chosen), style.colour(place)
        some = rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
        strata = Strata(np.bincount(some, data.weight[some], len(chosen)))
        curves = view.scenario.mean_of(source, {view.name: replace(chances, strata=strata)})[view.name]
        lower, upper = np.quantile(curves, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        ax.fill_between(
            times, lower, upper, step=steps, color=colour, alpha=min(0.2, 0.7 / len(groups)), linewidth=0, gid="band"
        )
        look = {"color": colour, "linestyle": ("-", "--", "-.", ":")[place // len(style.COLOURS)], "linewidth": 2}
        (line,) = ax.plot(times, curves.mean(0), drawstyle="steps-post" if steps else "default", gid="survival", **look)  # type: ignore[arg-type]
        _draw_data(ax, data.among(rows), view.is_whole, times[0], colour if label else style.DARK)
        entries.append((line, label or f"fitted, with {style.percent(prob)} band"))
    name = "Turnbull" if np.isin(data.kind, (Kind.LEFT, Kind.INTERVAL)).any() else "Kaplan–Meier"
    marked = ", + where censored" if style.drawn(ax, "censored") else ""
    entries.append((Line2D([], [], color=style.DARK, linewidth=1), f"data ({name}{marked})"))
    notes = [f"Bands are {style.percent(prob)} intervals."] if "" not in groups else []
    if any(x.sum() > most for x in groups.values()):
        notes.append(f"A curve averages {most:,} random rows.")
    style.note(ax, notes)
    ax.set(xlim=(times[0], times[-1]) if times[0] < times[-1] else None, ylim=(0, 1.02))
    style.label_axes(ax, view.lines[0].span.text, "probability of a greater value")
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + len(entries) // 18}
    style.legend(ax, entries, **(beside if len(entries) > 7 else {}))
    return ax


def _draw_data(ax: Axes, data: Lifetimes, is_count: bool, start: float, colour: str) -> None:
    times, heights = empirical_survival(data, is_count)
    marks = np.unique(data.low[data.kind == Kind.RIGHT]) - is_count
    across = np.r_[min([start, *times[:1]]), times, max([start, *times[-1:], *marks[-1:]])]
    levels = np.r_[1, heights]
    ax.step(across, np.r_[levels, levels[-1]], where="post", color=colour, linewidth=1, gid="observed")
    if 0 < len(marks) <= _MOST_MARKS:
        ax.plot(marks, levels[np.searchsorted(times, marks, "right")], "+", color=colour, markersize=5, gid="censored")
