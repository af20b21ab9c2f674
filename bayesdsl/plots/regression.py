"""plot_fit: the data and what a fit predicts, against one predictor."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayesdsl.arguments import Seed, generator, probability, whole
from bayesdsl.errors import BayesError, listing
from bayesdsl.plots import dates, style
from bayesdsl.plots.among_rows import draw_among_rows
from bayesdsl.plots.bands import predict_bands, predict_categories
from bayesdsl.plots.categorical import draw_categories, draw_category_data, shows_categories
from bayesdsl.plots.marks import DOT, dodges_for, draw_bands, draw_boxes, draw_lines, keys_of
from bayesdsl.plots.over_time import only_group, path_rows, predict_path
from bayesdsl.plots.predictors import Levels, Predictors
from bayesdsl.plots.raw_shares import draw_shares
from bayesdsl.posterior.views.dose_view import times_to_draw
from bayesdsl.posterior.views.outcome_view import OutcomeView
from bayesdsl.posterior.views.shown import Shown, choose_shown
from bayesdsl.posterior.views.time_view import clock_of, steps_shown

Array = np.ndarray
_POINTS = 81

_MOST_DOTS, _MOST_GROUPS, _MOST_LINES, _MOST_PANELS = 4000, 100, 1000, 30


class _Picture(NamedTuple):
    chosen: Shown
    by: str | None
    lines: int | None
    prior: bool
    prob: float
    xlim: Any
    at: Any
    categories: bool
    rng: np.random.Generator


def plot_fit(
    fit: Any,
    x: str,
    by: str | None = None,
    lines: int | None = None,
    prior: bool = False,
    prob: float = 0.89,
    *,
    panels: str | None = None,
    outcome: str | None = None,
    xlim: tuple[Any, Any] | None = None,
    at: Mapping[str, Any] | None = None,
    groups: str | Mapping[str, str] = "fitted",
    categories: bool = False,
    data: Any = None,
    ax: Axes | None = None,
    seed: Seed = 0,
) -> Any:
    """The data against the column `x`, with the percentile bands that hold `prob` for the mean and for individuals.

    `lines` draws that many single lines instead, `prior` takes them or the bands from the prior, and `by` names a
    column whose groups are drawn apart. With `panels`, a column, it gives a figure with a panel for each label.
    Other predictors are held at their means, or at the values in `at`.
    If `x` is the time of a sequence, it draws the fitted path, and where `xlim` goes further the forecast.
    `categories` draws the probability of each ordered category. With `prior` and `data`, a model needs no fit.

    An index that is held takes its most common label, and a number of trials its median. Labels, and columns of two
    values, get a box for each value. `by` gives bands to 7 groups at most and a line each to more, and draws a
    continuous column at its 10%, 50% and 90% points. `panels` shows the first 30 labels. Of more than 4,000 rows, a
    random 4,000 are shown. `outcome` is by default the first that `x` predicts, and `groups` is as in `means`.

    The vertical axis is a probability for a binary outcome or unordered categories, a proportion for a binomial, and
    the mean category for an ordered outcome. For `log(y) ~` it is y itself. Where the mean may be infinite, and with
    `prior`, the centre is the median. If `x` is latent, the data are placed at its posterior means. Along a time, other
    predictors keep their fitted values; past those, one that has gone through the same cycle twice goes on repeating,
    and any other is held.
    """
    lines = 20 if lines is True else whole(lines, "lines", 1, _MOST_LINES) if lines not in (None, False) else None
    named = [by, panels, *(at if isinstance(at, Mapping) else ())]
    chosen = choose_shown(fit, data, bool(prior), x, named, outcome, groups)
    picture = _Picture(chosen, by, lines, prior, probability(prob), xlim, at, categories, generator(seed))
    if any(view.depends_on_other_rows for view, _ in chosen.shares):
        if lines or prior or panels or xlim or at or categories or groups != "fitted":
            name = chosen.shares[0][0].name
            problem = f"'{name}' depends on the other rows of its group, so it is drawn only as it was fitted"
            raise BayesError(problem, hint="give only x and by; link( ) predicts whole new groups")
        return _draw_fitted_rows(picture, ax)
    if panels is not None:
        if ax is not None:
            raise BayesError("panels make a figure of their own", hint="leave out ax=")
        return _draw_panels(picture, panels)
    ax, entries, notes = _draw(picture, functools.partial(style.panel, ax, (6.4, 4.6)))
    style.note(ax, notes)
    style.legend(ax, entries)
    return ax


def _draw_fitted_rows(picture: _Picture, ax: Axes | None) -> Axes:
    chosen, by, prob = picture.chosen, picture.by, picture.prob
    predictors = Predictors(*(view for view, _ in chosen.shares))
    column = predictors.require(chosen.x, "x")
    is_date = isinstance(column, dates.DayColumn)
    labels = None if is_date else _categories(predictors, chosen.x, None)
    parts, notes = _groups(predictors, by, chosen.x, len(column.values))
    if len(parts.names) > len(style.COLOURS):
        raise BayesError(f"'{by}' has too many groups to draw apart", hint="means( ) takes any number, with by=")
    ax, places = style.panel(ax, (6.4, 4.6)), labels.of_rows if labels else column.values
    entries = draw_among_rows(ax, chosen, places, bool(labels), by, parts, prob, picture.rng)
    _frame(ax, labels, None, is_date)
    style.label_axes(ax, chosen.x, predictors.outcome.axis_label)
    style.note(ax, [*notes, f"Averages of the fitted rows, with {style.percent(prob)} intervals."])
    style.legend(ax, entries)
    return ax


def _draw_panels(picture: _Picture, name: str) -> Figure:
    predictors, at = Predictors(*(view for view, _ in picture.chosen.shares)), picture.at or {}
    column, distinct = predictors.require(name, "panels"), predictors.distinct(name)
    if name in (picture.chosen.x, picture.by, *at):
        raise BayesError(f"'{name}' makes the panels, so it cannot also be x, by or in at")
    if not predictors.is_label(name) and len(distinct) > _MOST_PANELS:
        raise BayesError(f"'{name}' holds measurements, so it makes no panels", hint=f"use by='{name}'")
    levels = predictors.levels(name, distinct[:_MOST_PANELS])
    made = functools.cache(
        lambda: style.panels(len(levels.values), (2.6, 2.0), min(5, math.isqrt(len(levels.values) - 1) + 1))
    )

    def axes_at(place: int) -> Axes:
        axes: list[Axes] = made()[1]
        return axes[place]

    for place, (value, label) in enumerate(zip(levels.values, levels.names, strict=True)):
        own = picture._replace(at={**at, name: label if column.text or isinstance(column, dates.DayColumn) else value})
        ax, entries, notes = _draw(own, functools.partial(axes_at, place), (name, column.values == value))
        ax.set_title(f"{name} = {label}", fontsize="small", **style.AS_TEXT)
    figure, axes = made()
    limits, labels = np.array([[ax.get_xlim(), ax.get_ylim()] for ax in axes]), (ax.get_xlabel(), ax.get_ylabel())
    for ax in axes:
        ax.set(
            xlabel="",
            ylabel="",
            xlim=(limits[:, 0].min(), limits[:, 0].max()),
            ylim=(limits[:, 1].min(), limits[:, 1].max()),
        )
    style.label_grid(axes, *labels)
    if len(distinct) > _MOST_PANELS:
        notes.append(f"The first {_MOST_PANELS} of {len(distinct):,} labels.")
    style.note(figure, notes)
    style.legend(figure, entries, loc="outside lower center", ncols=min(len(entries), 3))
    return figure


def _draw(
    picture: _Picture, make_axes: Callable[[], Axes], panel: tuple[str, Array] | None = None
) -> tuple[Axes, list[style.Entry], list[str]]:
    """The axes, made once all is computed, with their legend and notes. A `panel` has a column and its rows."""
    chosen, by, lines, prior, prob, xlim, at, categories, rng = picture
    shown, x = chosen.shares[0][0], chosen.x
    predictors = Predictors(*(view for view, _ in chosen.shares))
    column = predictors.require(x, "x")
    clock = clock_of(shown, x)
    by = by or (clock.group if clock and clock.group in predictors.columns and clock.group not in (at or ()) else None)
    is_date = isinstance(column, dates.DayColumn)
    labels = None if is_date or (clock and not column.ranked) else _categories(predictors, x, xlim)
    xlim = None if xlim is None else dates.read_limits(column, xlim)
    low, high = (np.nanmin(column.values), np.nanmax(column.values)) if xlim is None else xlim
    parts, notes = _groups(predictors, by, x, len(column.values))
    crowd = len(parts.values) > len(style.COLOURS)
    across = labels.values if labels else np.linspace(low, high, 31 if crowd else _POINTS)
    if is_date and predictors.is_label(x):
        across = dates.every_date(column, low, high)
    if clock:
        across = steps_shown(shown, clock, high)
        labels = labels and predictors.levels(x, across)
    if shown.size is not None and x in shown.size_columns and not labels:
        across = np.unique(across.round())
    values, held = predictors.held({x, by or x}, at)
    if not labels:
        across = times_to_draw(shown, x, across, values | ({by: parts.values} if by else {}))
    values[x] = np.tile(across, len(parts.values))
    if by is not None:
        values[by] = np.repeat(parts.values, len(across))
    if crowd and lines:
        raise BayesError(
            f"'{by}' has too many groups to draw lines for each", hint=f"choose one with at={{'{by}': ...}}"
        )
    shape = len(parts.values), len(across)
    rows = predictors.rows(values, len(values[x]))
    if clock:
        rows, on_path, followed = path_rows(predictors, clock, values, by, at or {})
        held = {
            name: words + " between and after the data" * (name in followed)
            for name, words in held.items()
            if not followed.get(name)
        }
        notes += [f"{name} repeats every {period} steps." for name, period in followed.items() if (period or 0) > 1]
        parts = replace(parts, shown=only_group(predictors, clock, values, parts))
    if not (by or panel or clock) and chosen.has_data:
        notes += _ways_to_unmix(shown, [name for name in held if predictors.is_label(name) and name not in (at or ())])
    if panel:
        held.pop(panel[0], None)
        parts = replace(parts, shown=panel[1] & (True if parts.shown is None else parts.shown))
    positions = np.arange(len(across), dtype=float) if labels else across
    if shows_categories(shown, categories, len(parts.names)):
        if clock and shown.name in shown.fit.program.ir.sequences:
            problem = f"the categories of '{shown.name}' follow one another, so they have no smooth path to draw"
            raise BayesError(problem, hint="sim( ) gives draws of each step")
        predictions = predict_categories(chosen.shares, rows, shape, lines, prior, prob, rng)
        ax = make_axes()
        entries = draw_categories(ax, predictions, shown, positions, bool(labels), by, parts, lines)
        if chosen.has_data:
            entries += draw_category_data(ax, shown, labels.of_rows if labels else column.values, bool(labels), parts)
        _frame(ax, labels, xlim, is_date)
        ax.set_ylim(-0.03, min(1.03, 1.1 * ax.dataLim.y1))
        style.label_axes(ax, x, "prior probability" if prior else "probability")
        band_notes = [] if lines else [f"Bands are {style.percent(prob)} intervals."]
        return ax, entries, _notes(chosen, held) + notes + band_notes
    if clock:
        prediction = predict_path(chosen.shares, rows, on_path.reshape(shape), lines, prior, prob, rng)
    else:
        prediction = predict_bands(chosen.shares, rows, shape, lines, prior, prob, crowd, rng)

    ax, entries = make_axes(), []
    dodges = np.zeros(shape[0]) if crowd or not labels else dodges_for(shape[0])
    if chosen.has_data:
        entries = _draw_data(ax, shown, column.values, labels, parts, dodges, crowd or by is None, rng, notes)
    source, ink = "prior" if prior else "posterior", style.colour(0) if by is None or crowd else style.GREY
    if crowd:
        curves = LineCollection([np.column_stack([positions, y]) for y in prediction.centre], gid="mean")
        curves.set(color=ink, linewidth=0.9, alpha=0.6, zorder=3)
        entries.append((ax.add_collection(curves), f"{source} {prediction.kind} for each {by}"))
    else:
        for place, name in enumerate(parts.names):
            colour = style.colour(place)
            draw = draw_lines if lines else draw_boxes if labels else draw_bands
            draw(ax, positions + dodges[place], prediction, place, colour, shown.is_whole)
            if by is not None:
                entries.append((Line2D([], [], color=colour, marker=style.MARKERS[place]), f"{by} = {name}"))
        entries += keys_of(prediction, source, ink, lines, prob)
    if clock and not labels and high > (last := np.nanmax(column.values[parts.shown])):
        entries.append(
            (ax.axvline(last, color=style.GREY, linewidth=0.8, linestyle=":", gid="forecast"), "end of data")
        )
    if clock and not labels:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    _frame(ax, labels, xlim, is_date)
    _finish(ax, shown, x, prior and chosen.has_data)
    if prior and not lines and ax.dataLim.height > 1.01 * np.ptp(ax.get_ylim()):
        notes.append(f"The bands reach from {style.number(ax.dataLim.y0)} to {style.number(ax.dataLim.y1)}.")
    return ax, entries, _notes(chosen, held) + notes


def _categories(predictors: Predictors, x: str, xlim: Any) -> Levels | None:
    distinct = predictors.distinct(x)
    if predictors.is_label(x) and xlim is not None:
        view = predictors.outcome
        times = [
            grid.clock.time for grid in view.fit.program.ir.time_grids if x in view.columns_behind(grid.clock.time)
        ]
        hint = f"for a forecast, use '{times[0]}' as x" if times else None
        raise BayesError(f"'{x}' holds labels, so xlim has no meaning for it", hint=hint)
    return predictors.levels(x, distinct) if predictors.is_label(x) or (len(distinct) <= 2 and xlim is None) else None


def _groups(predictors: Predictors, by: str | None, x: str, rows: int) -> tuple[Levels, list[str]]:
    if by is None:
        return Levels(np.zeros(1), [""], np.zeros(rows)), []
    column, distinct = predictors.require(by, "by"), predictors.distinct(by)
    if by == x:
        raise BayesError(f"'{x}' cannot be both x and by")
    if len(distinct) > len(style.COLOURS) and not predictors.is_label(by):
        typical = np.unique(np.nanquantile(column.values, [0.1, 0.5, 0.9], method="nearest"))
        return predictors.levels(by, typical), [f"{by} at its 10%, 50% and 90% points; data take the nearest."]
    notes = [f"The first {_MOST_GROUPS} of {len(distinct):,} groups."] if len(distinct) > _MOST_GROUPS else []
    return predictors.levels(by, distinct[:_MOST_GROUPS]), notes


def _notes(shown: Shown, held: Mapping[str, str]) -> list[str]:
    view = shown.shares[0][0]
    notes = [f"Held at: {listing(held.values(), 8, quote=False)}."] if held else []
    choices = {"group": view.groups} if isinstance(view.groups, str) else view.groups
    words = [f"{'the average' if x == 'average' else 'a new'} {name}" for name, x in choices.items() if x != "fitted"]
    if view.regrouped:
        notes.append(f"For {listing(words, quote=False)}.")
    if shown.x in view.placed and not view.fit.program.ir.sites[shown.x].use().is_data:
        notes.append(f"The data are placed at the means of {shown.x}.")
    return notes


def _ways_to_unmix(view: OutcomeView, held_labels: list[str]) -> list[str]:
    """A note for when the curve is that of one label, and the data are those of all."""
    if not held_labels:
        return []
    varying = [name for name in held_labels if name in view.group_labels]
    ways = [f'by="{name}" draws each apart' for name in held_labels if name not in varying][:1]
    ways += [f'groups="average" draws the average {name}' for name in varying[:1]]
    return [f"The dots are for all labels: {', and '.join(ways)}."]


def _draw_data(
    ax: Axes,
    outcome: OutcomeView,
    across: Array,
    categories: Levels | None,
    groups: Levels,
    dodges: Array,
    one_colour: bool,
    rng: np.random.Generator,
    notes: list[str],
) -> list[style.Entry]:
    across, up = categories.of_rows if categories else across, outcome.observed / outcome.trials()
    rows, covered = np.flatnonzero(np.isfinite(across + up + groups.of_rows) & outcome.covered), outcome.covered.sum()
    if len(rows) < covered:
        lack = "missing values" + " or no trials" * (outcome.size is not None)
        notes.append(f"Not shown: {covered - len(rows):,} of the rows, with {lack}.")
    if covered < len(up):
        notes.append(f"Not shown: {len(up) - covered:,} of the rows, which the model's conditions leave out.")
    rows = rows[(outcome.weights[rows] > 0) & (True if groups.shown is None else groups.shown[rows])]
    if outcome.is_censored:
        notes.append("A censored row is shown at its limit; the bands are for true values.")
    if categories and outcome.is_binary:
        for place in range(len(groups.values)):
            own = rows[groups.of_rows[rows] == place]
            colour, marker = ("#555555", "o") if one_colour else (style.colour(place), style.MARKERS[place])
            draw_shares(
                ax, across[own] + dodges[place], across[own], up[own], outcome.weights[own], color=colour, marker=marker
            )
        return [(DOT, "share in the data")]
    if np.ptp(outcome.weights[outcome.covered]):
        notes.append("A dot is one row of the table, whatever its weight.")
    if len(rows) > _MOST_DOTS:
        notes.append(f"A random {_MOST_DOTS:,} of {len(rows):,} rows are shown.")
        rows = rng.choice(rows, _MOST_DOTS, replace=False)
    across, up, group = across[rows], up[rows], groups.of_rows[rows].astype(int)
    tied = len(np.unique(np.column_stack([across, up]), axis=0)) < 0.8 * len(rows)
    spread = (
        0.03
        if outcome.is_binary
        else 0.12 * (outcome.is_whole and outcome.size is None and (tied or outcome.family.categories == "ordered"))
    )
    up = up + spread * rng.uniform(-1, 1, len(rows))
    if categories:
        crowded = len(rows) > len(categories.values) * len(dodges)
        across = across + dodges[group] + crowded * 0.25 / len(np.unique(dodges)) * rng.uniform(-1, 1, len(rows))
    elif tied and len(distinct := np.unique(across)) > 1:
        across = across + 0.2 * np.diff(distinct).min() * rng.uniform(-1, 1, len(rows))
    look: dict[str, Any] = {"linestyle": "", "markeredgewidth": 0, "gid": "data", "zorder": 2}
    look["markersize"], look["alpha"] = (6, 0.8) if len(rows) < 60 else (4, 0.5) if len(rows) < 1000 else (2.5, 0.3)
    if one_colour:
        ax.plot(across, up, marker="o", color="#555555", **look)
    for place in range(0 if one_colour else len(groups.values)):
        ax.plot(
            across[group == place], up[group == place], marker=style.MARKERS[place], color=style.colour(place), **look
        )
    return [(DOT, "data, jittered" if spread or tied else "data")]


def _frame(ax: Axes, categories: Levels | None, xlim: Any, is_date: bool) -> None:
    if is_date:
        dates.label_dates(ax)
    ax.autoscale_view()
    if categories:
        style.label_ticks(ax.xaxis, categories.names, 16)
        ax.set_xlim(-0.6, len(categories.names) - 0.4)
    elif xlim is not None:
        ax.set_xlim(xlim)


def _finish(ax: Axes, outcome: OutcomeView, x: str, keep_data_in_sight: bool) -> None:
    observed = outcome.observed / outcome.trials()
    if outcome.is_binary or outcome.size is not None:
        # A rare event would otherwise lie flat along the foot.
        if outcome.is_binary or ax.dataLim.height > 0.3:
            ax.set_ylim(-0.06, 1.06)
    elif keep_data_in_sight and (reach := 4 * (np.nanmax(observed) - np.nanmin(observed))) > 0:
        # A vague prior can reach 1e20, and the data must stay in sight.
        low, high = max(ax.dataLim.y0, np.nanmin(observed) - reach), min(ax.dataLim.y1, np.nanmax(observed) + reach)
        ax.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    if outcome.is_whole and not outcome.is_binary and outcome.size is None:
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    style.label_axes(ax, x, outcome.axis_label)
