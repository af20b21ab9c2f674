"""postcheck: observed outcomes against those that the fit simulates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayesdsl.arguments import Seed, generator, name_list, one_of, probability, whole
from bayesdsl.errors import BayesError, listing
from bayesdsl.plots import style
from bayesdsl.plots.dens import draw_marginal, leave_headroom
from bayesdsl.plots.marginals import Marginal, Names
from bayesdsl.plots.pit import draw_pit
from bayesdsl.plots.statistics_check import Check, compute_check, draw_by_group, draw_intervals, weighted_mean
from bayesdsl.plots.survival import draw_survival
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.summaries import density_curve, weighted_quantiles
from bayesdsl.posterior.views.outcome_view import OutcomeView, outcome_views
from bayesdsl.posterior.views.replicates import Replicates, integral_transform, replicate

Array = np.ndarray
_FEW_ROWS, _MOST_ROWS, _CURVES, _MOST_COUNTS, _MOST_LABELS, _MOST_REPEATS = 60, 500, 40, 40, 20, 100_000


def postcheck(
    fit: Fit,
    prob: float = 0.89,
    *,
    outcome: Names = None,
    kind: str = "auto",
    stat: Any = None,
    by: Any = None,
    n: int | None = None,
    ax: Axes | None = None,
    seed: Seed = 0,
) -> Axes | Figure:
    """The observed outcome against `n` simulated data sets.

    `kind` "rows" shows each row with its interval, and "distribution" the spread of all rows; "auto" takes the
    first for up to 60 rows, and groups more rows of a binary outcome by their predicted probability. "pit" shows
    whether the rows fall evenly among their simulations. A weight counts as that many rows.
    `stat`, a name such as "sd" or a function, shows that statistic instead, and `by` shows it for each label.
    But for "pit", a censored outcome is shown as by `plot_survival`. Several outcomes get a panel each, and the figure
    is returned.

    The names for `stat` are "mean", "median", "sd", "var", "min", "max", "sum" and "zeros". A function needs whole
    weights. In "pit", the band holds the whole curve with probability `prob`, and a count or a censored row takes a
    random place among the simulations that it may equal. The rows were also used for the fit, so a model with an effect
    for every few rows can look too wide.
    """
    prob, rng, kind = probability(prob), generator(seed), one_of(kind, "kind", ("auto", "rows", "distribution", "pit"))
    outcomes = outcome_views(require_fit(fit, "postcheck"))
    simulable = [name for name, one in outcomes.items() if all(line.law for line in one.lines)]
    names = (simulable or list(outcomes)) if outcome is None else name_list(outcome, "outcome", list(outcomes))
    if not names or len(names) > (style.MOST_PANELS if ax is None else 1):
        raise BayesError(
            f"postcheck cannot show {len(names)} outcomes here", hint=f"choose from {listing(outcomes)} with outcome="
        )
    views, is_of_statistic = [outcomes[name] for name in names], stat is not None or by is not None
    if is_of_statistic and kind == "pit":
        raise BayesError('kind="pit" is about all the rows, and takes neither stat= nor by=')
    for view in views:
        view.require_simulable()
        if view.is_censored and is_of_statistic:
            problem = (
                f"'{view.name}' is censored, so a statistic of its recorded values says little about its true ones"
            )
            raise BayesError(problem, hint="plot_survival compares them, and takes by=")
    replicates = list(zip(views, replicate(fit, views, None if n is None else whole(n, "n", 2), rng), strict=True))
    for name in (view.name for view, data in replicates if not len(data.rows)):
        raise BayesError(f"'{name}' has no observed rows to check")
    checks = [compute_check(*pair, "mean" if stat is None else stat, by) for pair in replicates if is_of_statistic]
    figure, axes = (None, [style.panel(ax)]) if len(names) == 1 else style.panels(len(names), (4.6, 3.4), 2)
    for place, (own_ax, (view, data)) in enumerate(zip(axes, replicates, strict=True)):
        if view.is_censored and kind != "pit":
            draw_survival(own_ax, view, prob, rng)
            continue
        entries = (
            _draw_check(own_ax, checks[place], prob) if checks else _draw_panel(own_ax, view, data, kind, prob, rng)
        )
        if data.is_short_of_copies and kind != "rows":
            earlier = own_ax.get_title("left")
            style.note(own_ax, [*earlier.split(), "With weights this large, the simulations vary too much."])
        style.legend(own_ax, entries)
    return figure or axes[0]


def _draw_check(ax: Axes, check: Check, prob: float) -> list[style.Entry]:
    if check.by is not None:
        return draw_by_group(ax, check, prob)
    observed, simulated = check.observed[0], check.simulated[np.isfinite(check.simulated)]
    style.note(ax, [f"{np.mean(simulated >= observed):.1%} of the simulations reach the observed value."])
    return _draw_single(ax, check.label, observed, simulated, prob)


def _draw_panel(
    ax: Axes, outcome: OutcomeView, data: Replicates, kind: str, prob: float, rng: np.random.Generator
) -> list[style.Entry]:
    if kind == "pit":
        values = integral_transform(outcome, data, rng)
        return draw_pit(ax, outcome.name, values, data.weights, round(data.effective_rows), prob, rng)
    data, rows = _by_category(outcome, data), max(len(data.rows), data.weights.sum())
    if kind == "rows" or (kind == "auto" and 1 < rows <= _FEW_ROWS):
        return _draw_rows(ax, outcome, data, prob)
    if outcome.categories:
        return _draw_counts(ax, outcome.name, data, np.arange(len(outcome.categories)), prob, outcome.categories)
    if len(data.rows) == 1:
        return _draw_single(ax, outcome.name, data.observed[0], data.simulated[:, 0], prob)
    if outcome.is_binary and kind == "auto":
        chances = outcome.expected(len(data.simulated), rng).mean(0).ravel()[data.rows]
        if np.ptp(chances) > 0:
            return _draw_chances(ax, outcome.name, chances, data, prob)
    if (
        outcome.is_whole
        and np.quantile(_as_rows(data.observed, data.weights), 0.95) - data.observed.min() < _MOST_COUNTS
    ):
        return _draw_counts(ax, outcome.name, data, _common_counts(data), prob)
    return _draw_densities(ax, outcome.name, data)


def _by_category(outcome: OutcomeView, data: Replicates) -> Replicates:
    """With each category as its place, from 0. Text is simulated as its number from 1, and a number as itself."""
    if not outcome.categories:
        return data
    places = outcome.observed_categories.ravel()[data.rows]
    if np.array_equal(places + 1, data.observed):
        return replace(data, observed=places, simulated=data.simulated - 1)
    labels = np.array(outcome.categories, float)
    order = labels.argsort()
    return replace(data, observed=places, simulated=order[np.searchsorted(labels[order], data.simulated)])


def _as_rows(values: Array, weights: Array) -> Array:
    """Values that weigh alike and are spread as these are: with whole weights, each is there that often."""
    if not np.ptp(weights):
        return values
    count = int(np.clip(round(weights.sum()), len(values), max(len(values), _MOST_REPEATS)))
    return weighted_quantiles(values, weights / weights.sum(), (np.arange(count) + 0.5) / count)


def _draw_single(ax: Axes, name: str, observed: float, simulated: Array, prob: float) -> list[style.Entry]:
    marginal = Marginal(name, simulated)
    key = draw_marginal(ax, marginal, style.colour(0), marginal.interval(prob))
    mark = ax.axvline(observed, color=style.DARK, linewidth=2, gid="observed")
    if marginal.is_discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label_axes(ax, name, "probability" if marginal.is_discrete else "density")
    leave_headroom(ax)
    return [(mark, "observed"), (key, f"{style.percent(prob)} of simulations")]


def _draw_rows(ax: Axes, outcome: OutcomeView, data: Replicates, prob: float) -> list[style.Entry]:
    trials = np.broadcast_to(outcome.trials(), outcome.observed.shape).ravel()
    rows, firsts = np.unique(data.rows, return_index=True)
    firsts = firsts[np.isfinite(trials[rows])]
    if len(firsts) > _MOST_ROWS:
        style.note(ax, [f"{_MOST_ROWS} evenly spaced rows of {len(firsts):,}."])
        firsts = firsts[np.arange(_MOST_ROWS) * len(firsts) // _MOST_ROWS]
    rows = data.rows[firsts]
    observed, simulated = data.observed[firsts] / trials[rows], data.simulated[:, firsts] / trials[rows]
    lower, upper = np.nanquantile(simulated, [(1 - prob) / 2, (1 + prob) / 2], axis=0, method="inverted_cdf")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if outcome.categories:
        style.label_ticks(ax.yaxis, outcome.categories, _MOST_LABELS)
    style.label_axes(ax, "row", outcome.name if outcome.is_binary else outcome.axis_label)
    ends, weights = (lower, np.nanmean(simulated, 0), upper), np.bincount(data.rows, data.weights)[rows]
    return draw_intervals(ax, rows + 1, observed, ends, "simulated mean", prob, weights)


def _draw_chances(ax: Axes, name: str, chances: Array, data: Replicates, prob: float) -> list[style.Entry]:
    """Nearly any model gets the total of 1s right, so the rows are grouped by their predicted probability."""
    spread, distinct = _as_rows(chances, data.weights), np.unique(chances)
    cuts = np.quantile(spread, np.linspace(0, 1, min(len(spread) // 25, 10) + 1)[1:-1])
    groups = np.searchsorted(distinct if len(distinct) <= 10 else cuts, chances)
    members = [groups == group for group in np.unique(groups)]
    across, seen, shares = (
        np.array([weighted_mean(values[..., rows], data.weights[rows]) for rows in members])
        for values in (chances, data.observed, data.simulated)
    )
    lower, upper = np.nanquantile(shares, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    ax.vlines(across, lower, upper, color=style.colour(0), alpha=0.4, linewidth=5, gid="simulated interval")
    (dots,) = ax.plot(across, seen, "o", color=style.DARK, gid="observed")
    ax.axline((across[0], across[0]), slope=1, color=style.GREY, linestyle="--", linewidth=1, zorder=0)
    style.label_axes(ax, "predicted probability, in groups of rows", f"share of rows with {name} = 1")
    band = Line2D([], [], color=style.colour(0), alpha=0.4, linewidth=5)
    return [(dots, "observed"), (band, f"{style.percent(prob)} of simulations")]


def _common_counts(data: Replicates) -> Array:
    lowest, highest = np.nanquantile(data.simulated[:100], [0.002, 0.998])
    highest = min(max(data.observed.max(), highest), data.observed.min() + _MOST_COUNTS)
    return np.arange(int(min(data.observed.min(), lowest)), int(highest) + 1)


def _draw_counts(
    ax: Axes, name: str, data: Replicates, values: Array, prob: float, labels: Sequence[str] = ()
) -> list[style.Entry]:
    """The number of rows with each of these consecutive values."""

    def frequencies(counts: Array) -> Array:
        is_shown = counts >= values[0]
        places = np.minimum(counts[is_shown], values[-1]) - values[0]
        return np.bincount(places.astype(int), data.weights[is_shown], len(values))

    if max(data.observed.max(), np.nanmax(data.simulated)) > values[-1]:
        style.note(ax, [f"The last bar counts {values[-1]} or more."])
    tables = np.array([frequencies(counts) for counts in data.simulated])
    lower, upper = np.quantile(tables, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    bars = ax.bar(values, frequencies(data.observed), 0.8, color="#BBBBBB", gid="observed")
    ax.vlines(values, lower, upper, color=style.colour(0), linewidth=2, gid="simulated interval")
    ax.plot(values, tables.mean(0), "o", color=style.colour(0), markersize=5, gid="simulated")
    if labels:
        style.label_ticks(ax.xaxis, labels, _MOST_LABELS)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label_axes(ax, name, "rows")
    leave_headroom(ax)
    key = Line2D([], [], color=style.colour(0), marker="o", linewidth=2)
    return [(bars[0], "observed"), (key, f"simulated: mean and {style.percent(prob)} interval")]


def _draw_densities(ax: Axes, name: str, data: Replicates) -> list[style.Entry]:
    def curve(values: Array) -> tuple[Array, Array]:
        is_finite = np.isfinite(values)
        return density_curve(_as_rows(values[is_finite].astype(float), data.weights[is_finite]))

    some = data.simulated[:: max(1, len(data.simulated) // _CURVES)][:_CURVES]
    curves = [np.column_stack(curve(values)) for values in some]
    lines = LineCollection(curves, colors=style.colour(0), linewidths=0.8, alpha=0.3, gid="simulated")
    ax.add_collection(lines)
    (seen,) = ax.plot(*curve(data.observed), color=style.DARK, linewidth=2.2, gid="observed")
    style.label_axes(ax, name, "density")
    leave_headroom(ax)
    return [(seen, "observed"), (Line2D([], [], color=style.colour(0)), f"{len(curves)} simulated data sets")]
