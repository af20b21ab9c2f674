"""plot_fit: the data and what a fit predicts, against one predictor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayesdsl.arguments import Seed, generator, one_of, probability, whole
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError, listing
from bayesdsl.plots import style
from bayesdsl.plots.predictors import Levels, Predictors
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.outcome_view import OutcomeView, outcome_views
from bayesdsl.posterior.predict import extract_prior, extract_samples

Array = np.ndarray
_POINTS, _DRAWS, _SIMULATED_VALUES = 81, 2000, 3_000_000
_MOST_DOTS, _MOST_GROUPS, _MOST_LINES = 4000, 100, 1000
_MEAN_SHADE, _INDIVIDUAL_SHADE = 0.4, 0.14


@dataclass(frozen=True, eq=False)
class _Prediction:
    """Each array ends in groups by positions along the horizontal axis."""

    # "mean" or "median".
    kind: str
    centre: Array
    draws: Array | None
    centre_band: Array | None
    individual_band: Array | None


def plot_fit(
    fit: Fit,
    x: str,
    by: str | None = None,
    lines: int | None = None,
    prior: bool = False,
    prob: float = 0.89,
    *,
    outcome: str | None = None,
    xlim: tuple[float, float] | None = None,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
    seed: Seed = 0,
) -> Axes:
    """The data against the column `x`, with the percentile bands that hold `prob` for the mean and for individuals.

    `lines` draws that many single lines instead, `prior` takes them or the bands from the prior, and `by` names a
    column whose groups are drawn apart. Other predictors are held at their means, or at the values in `at`.
    """
    prob, rng = probability(prob), generator(seed)
    lines = 20 if lines is True else whole(lines, "lines", 1, _MOST_LINES) if lines not in (None, False) else None
    shown = _choose_outcome(require_fit(fit, "plot_fit"), x, outcome)
    predictors = Predictors(shown)
    column = predictors.require(x, "x")
    categories = _categories(predictors, x, xlim)
    low, high = (np.nanmin(column.values), np.nanmax(column.values)) if xlim is None else style.read_limits(xlim)
    groups, notes = _groups(predictors, by, x, len(column.values))
    crowd = len(groups.values) > len(style.COLOURS)
    across = categories.values if categories else np.linspace(low, high, 31 if crowd else _POINTS)
    if shown.size is not None and x in shown.size_columns and not categories:
        across = np.unique(across.round())
    values, held = predictors.held({x, by or x}, at)
    values[x] = np.tile(across, len(groups.values))
    if by is not None:
        values[by] = np.repeat(groups.values, len(across))
    if crowd and lines:
        raise BayesError(
            f"'{by}' has too many groups to draw lines for each", hint=f"choose one with at={{'{by}': ...}}"
        )
    shape = len(groups.values), len(across)
    prediction = _predict(shown, predictors.rows(values, len(values[x])), shape, lines, bool(prior), prob, crowd, rng)

    ax = style.panel(ax, (6.4, 4.6))
    positions = np.arange(len(across), dtype=float) if categories else across
    dodges = (
        np.zeros(shape[0]) if crowd or not categories else (np.arange(shape[0]) - (shape[0] - 1) / 2) * 0.7 / shape[0]
    )
    entries = _draw_data(ax, shown, column.values, categories, groups, dodges, crowd or by is None, rng, notes)
    source, ink = "prior" if prior else "posterior", style.colour(0) if by is None or crowd else style.GREY
    if crowd:
        curves = LineCollection([np.column_stack([positions, y]) for y in prediction.centre], gid="mean")
        curves.set(color=ink, linewidth=0.9, alpha=0.6, zorder=3)
        entries.append((ax.add_collection(curves), f"{source} {prediction.kind} for each {by}"))
    else:
        for place, name in enumerate(groups.names):
            colour = style.colour(place)
            draw = _draw_lines if lines else _draw_intervals if categories else _draw_bands
            draw(ax, positions + dodges[place], prediction, place, colour, shown.is_whole)
            if by is not None:
                entries.append((Line2D([], [], color=colour, marker=style.MARKERS[place]), f"{by} = {name}"))
        entries += _keys(prediction, source, ink, lines, prob)
    _finish(ax, shown, x, categories, xlim, bool(prior))
    if prior and not lines and ax.dataLim.height > 1.01 * np.ptp(ax.get_ylim()):
        notes.append(f"The bands reach from {style.number(ax.dataLim.y0)} to {style.number(ax.dataLim.y1)}.")
    hold = [f"Held at: {listing(held, 8, quote=False)}."] if held else []
    style.note(ax, hold + notes)
    if len(entries) > 6 or categories:
        style.legend_above(ax, entries, 4 if by is None else 3)
    else:
        style.legend(ax, entries)
    return ax


def _choose_outcome(fit: Fit, x: Any, name: str | None) -> OutcomeView:
    """Unless one is named, the first that `x` predicts."""
    outcomes = outcome_views(fit)
    predicted = [one for one in outcomes.values() if isinstance(x, str) and x in one.uses and x != one.name]
    chosen = [*predicted, *outcomes.values()][0] if name is None else outcomes[one_of(name, "outcome", list(outcomes))]
    chosen.require_simulable()
    line = chosen.lines[0]
    if chosen.observed.ndim > 1 or (line.law and line.law.form.family.support.rank and len(line.targets) == 1):
        problem = f"'{chosen.name}' is modelled as a whole vector, so it has no band for a single row"
        raise BayesError(problem, line.span, "link( ) gives draws of its mean")
    if chosen.family == "dcategorical":
        problem = f"the categories of '{chosen.name}' have no order, so it has no mean to draw"
        raise BayesError(problem, line.span, "link( ) gives draws of each category's probability")
    return chosen


def _categories(predictors: Predictors, x: str, xlim: Any) -> Levels | None:
    distinct = predictors.distinct(x)
    if predictors.is_label(x) and xlim is not None:
        raise BayesError(f"'{x}' holds labels, so xlim has no meaning for it")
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


def _predict(
    outcome: OutcomeView,
    data: dict[str, Column],
    shape: tuple[int, int],
    lines: int | None,
    prior: bool,
    prob: float,
    centre_only: bool,
    rng: np.random.Generator,
) -> _Prediction:
    count, tails = shape[0] * shape[1], [(1 - prob) / 2, (1 + prob) / 2]
    size = lines or int(np.clip(_SIMULATED_VALUES // count, 200, _DRAWS))
    post = extract_prior(outcome.fit, n=size, seed=rng) if prior else extract_samples(outcome.fit, size, seed=rng)
    trials = np.broadcast_to(outcome.trials(data), count).reshape(shape)
    kind, draws = outcome.centre(data, post, rng)
    if draws is None and lines:
        raise BayesError(
            f"the mean of '{outcome.name}' has no formula, so there are no lines to draw", hint="leave out lines="
        )
    individual_band = None
    if draws is None or not (lines or centre_only or outcome.is_binary):
        # Several individuals for each draw, so that the band's edges are smooth.
        repeats = int(np.clip(_SIMULATED_VALUES // (count * size), 1, 20))
        tiled = {name: column.rows(np.tile(np.arange(count), repeats)) for name, column in data.items()}
        individuals = outcome.simulate(tiled, post, rng).reshape(-1, *shape) / trials
        individual_band = _quantiles(individuals, tails)
        if draws is None:
            return _Prediction(kind, individuals.mean(0), None, None, individual_band)
    draws = draws.reshape(size, *shape) / trials
    # Under a log link, a prior's average is set by its few wildest draws.
    centre = _quantiles(draws, [0.5])[0] if prior else draws.mean(0)
    return _Prediction(kind, centre, draws, _quantiles(draws, tails), individual_band)


def _quantiles(draws: Array, shares: list[float]) -> Array:
    """Values that were drawn, so that counts stay whole. NaN, which sorts last, is left out."""
    usable = (~np.isnan(draws)).sum(0)
    places = np.maximum(np.ceil(np.multiply.outer(shares, usable)).astype(int) - 1, 0)
    return np.take_along_axis(np.sort(draws, axis=0), places, 0)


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
    rows = np.flatnonzero(np.isfinite(across + up + groups.of_rows))
    if len(rows) < len(up):
        notes.append(f"Not shown: {len(up) - len(rows):,} of the rows, with missing values or no trials.")
    if outcome.is_censored:
        notes.append("A censored row is shown at its limit; the bands are for true values.")
    if len(rows) > _MOST_DOTS:
        notes.append(f"A random {_MOST_DOTS:,} of {len(rows):,} rows are shown.")
        rows = rng.choice(rows, _MOST_DOTS, replace=False)
    across, up, group = across[rows], up[rows], groups.of_rows[rows].astype(int)
    tied = len(np.unique(np.column_stack([across, up]), axis=0)) < 0.8 * len(rows)
    spread = (
        0.03
        if outcome.is_binary
        else 0.12 * (outcome.is_whole and outcome.size is None and (tied or outcome.family.startswith("dord")))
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
    key = Line2D([], [], linestyle="", marker="o", markersize=4, color="#555555")
    return [(key, "data, jittered" if spread or tied else "data")]


def _draw_lines(ax: Axes, across: Array, prediction: _Prediction, group: int, colour: str, whole: bool) -> None:
    assert prediction.draws is not None
    curves = [np.column_stack([across, up]) for up in prediction.draws[:, group]]
    alpha = float(np.clip(2.5 / np.sqrt(len(curves)), 0.08, 0.9))
    ax.add_collection(LineCollection(curves, colors=colour, linewidths=1, alpha=alpha, zorder=3, gid="lines"))


def _draw_bands(ax: Axes, across: Array, prediction: _Prediction, group: int, colour: str, whole: bool) -> None:
    look: dict[str, Any] = {"color": colour, "linewidth": 0}
    if (band := prediction.individual_band) is not None:
        step: Any = "mid" if whole else None
        ax.fill_between(
            across, band[0, group], band[1, group], step=step, alpha=_INDIVIDUAL_SHADE, gid="individual band", **look
        )
    if (band := prediction.centre_band) is not None:
        ax.fill_between(across, *band[:, group], alpha=_MEAN_SHADE, zorder=1.5, gid="mean band", **look)
    ax.plot(across, prediction.centre[group], color=colour, linewidth=1.6, zorder=4, gid="mean")


def _draw_intervals(ax: Axes, across: Array, prediction: _Prediction, group: int, colour: str, whole: bool) -> None:
    width = 0.66 / len(prediction.centre)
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


def _keys(prediction: _Prediction, source: str, colour: str, lines: int | None, prob: float) -> list[style.Entry]:
    if lines:
        return [(Line2D([], [], color=colour, linewidth=1), f"{lines:,} {source} draws of the {prediction.kind}")]
    prefix = "prior " * (source == "prior")
    entries: list[style.Entry] = [(Line2D([], [], color=colour), "prior median" if prefix else prediction.kind)]
    for band, what, shade in (
        (prediction.centre_band, f"the {prediction.kind}", _MEAN_SHADE),
        (prediction.individual_band, "individuals", _INDIVIDUAL_SHADE),
    ):
        key = Patch(color=colour, alpha=shade, linewidth=0)
        entries += [] if band is None else [(key, f"{prefix}{style.percent(prob)} for {what}")]
    return entries


def _finish(ax: Axes, outcome: OutcomeView, x: str, categories: Levels | None, xlim: Any, prior: bool) -> None:
    ax.autoscale_view()
    observed = outcome.observed / outcome.trials()
    if categories:
        style.label_ticks(ax.xaxis, categories.names, 16)
        ax.set_xlim(-0.6, len(categories.names) - 0.4)
    elif xlim is not None:
        ax.set_xlim(style.read_limits(xlim))
    if outcome.is_binary or outcome.size is not None:
        # A rare event would otherwise lie flat along the foot.
        if outcome.is_binary or ax.dataLim.height > 0.3:
            ax.set_ylim(-0.06, 1.06)
    elif prior and (reach := 4 * (np.nanmax(observed) - np.nanmin(observed))) > 0:
        # A vague prior can reach 1e20, and the data must stay in sight.
        low, high = max(ax.dataLim.y0, np.nanmin(observed) - reach), min(ax.dataLim.y1, np.nanmax(observed) + reach)
        ax.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    if outcome.is_whole and not outcome.is_binary and outcome.size is None:
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    style.label_axes(ax, x, outcome.axis_label)
