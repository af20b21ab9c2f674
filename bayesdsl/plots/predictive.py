"""postcheck: observed outcomes against those that the fit simulates."""

from __future__ import annotations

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
from bayesdsl.plots.statistics_check import Check, compute_check, draw_by_group, draw_intervals
from bayesdsl.plots.survival import draw_survival
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.outcome_view import OutcomeView, outcome_views
from bayesdsl.posterior.predict import sim
from bayesdsl.posterior.summaries import density_curve

Array = np.ndarray
_FEW_ROWS, _MOST_ROWS, _CURVES, _MOST_COUNTS, _SIMULATED_VALUES = 60, 500, 40, 40, 5_000_000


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
    first for up to 60 rows, and groups more rows of a binary outcome by their predicted probability.
    `stat`, a name such as "sd" or a function, shows that statistic instead, and `by` shows it for each label.
    A censored outcome is shown as by `plot_survival`. Several outcomes get a panel each, and the figure is returned.
    """
    prob, rng, kind = probability(prob), generator(seed), one_of(kind, "kind", ("auto", "rows", "distribution"))
    outcomes = outcome_views(require_fit(fit, "postcheck"))
    simulable = [name for name, one in outcomes.items() if all(line.law for line in one.lines)]
    names = (simulable or list(outcomes)) if outcome is None else name_list(outcome, "outcome", list(outcomes))
    if not names or len(names) > (style.MOST_PANELS if ax is None else 1):
        raise BayesError(
            f"postcheck cannot show {len(names)} outcomes here", hint=f"choose from {listing(outcomes)} with outcome="
        )
    for name in names:
        outcomes[name].require_simulable()
        if outcomes[name].is_censored and (stat is not None or by is not None):
            problem = f"'{name}' is censored, so a statistic of its recorded values says little about its true ones"
            raise BayesError(problem, hint="plot_survival compares them, and takes by=")
    cells = sum(outcomes[name].observed.size for name in names)
    count = int(np.clip(_SIMULATED_VALUES // cells, 50, 4000)) if n is None else whole(n, "n", 2)
    simulated = sim(fit, n=count, vars=names, seed=rng)
    checks = {
        name: compute_check(outcomes[name], simulated[name].reshape(count, -1), "mean" if stat is None else stat, by)
        for name in (names if stat is not None or by is not None else ())
    }
    figure, axes = (None, [style.panel(ax)]) if len(names) == 1 else style.panels(len(names), (4.6, 3.4), 2)
    for own_ax, name in zip(axes, names, strict=True):
        if checks:
            _draw_check(own_ax, checks[name], prob)
        elif outcomes[name].is_censored:
            draw_survival(own_ax, outcomes[name], prob, rng)
        else:
            _draw_panel(own_ax, outcomes[name], simulated[name].reshape(count, -1), kind, prob, rng)
    return figure or axes[0]


def _draw_check(ax: Axes, check: Check, prob: float) -> None:
    if check.by is not None:
        style.legend(ax, draw_by_group(ax, check, prob))
        return
    observed, simulated = check.observed[0], check.simulated[np.isfinite(check.simulated)]
    style.note(ax, [f"{np.mean(simulated >= observed):.1%} of the simulations reach the observed value."])
    style.legend(ax, _draw_single(ax, check.label, observed, simulated, prob))


def _draw_panel(
    ax: Axes, outcome: OutcomeView, simulated: Array, kind: str, prob: float, rng: np.random.Generator
) -> None:
    observed = outcome.observed.ravel()
    # An imputed cell was never observed, and a row that no line covers is never simulated.
    rows = np.flatnonzero(np.isfinite(observed) & np.isfinite(simulated).any(0))
    if kind == "rows" or (kind == "auto" and 1 < len(rows) <= _FEW_ROWS):
        entries = _draw_rows(ax, outcome, rows, simulated, prob)
    elif len(rows) == 1:
        entries = _draw_single(ax, outcome.name, observed[rows[0]], simulated[:, rows[0]], prob)
    elif outcome.is_binary and kind == "auto" and np.ptp(chances := _chances(outcome, len(simulated), rng)[rows]) > 0:
        entries = _draw_chances(ax, outcome.name, chances, observed[rows], simulated[:, rows], prob)
    elif outcome.is_whole and np.quantile(observed[rows], 0.95) - observed[rows].min() < _MOST_COUNTS:
        entries = _draw_counts(ax, outcome.name, observed[rows], simulated[:, rows], prob)
    else:
        some = simulated[:: max(1, len(simulated) // _CURVES)][:_CURVES]
        entries = _draw_densities(ax, outcome.name, observed[rows], some[:, rows])
    style.legend(ax, entries)


def _draw_single(ax: Axes, name: str, observed: float, simulated: Array, prob: float) -> list[style.Entry]:
    marginal = Marginal(name, simulated)
    key = draw_marginal(ax, marginal, style.colour(0), marginal.interval(prob))
    mark = ax.axvline(observed, color=style.DARK, linewidth=2, gid="observed")
    if marginal.is_discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label_axes(ax, name, "probability" if marginal.is_discrete else "density")
    leave_headroom(ax)
    return [(mark, "observed"), (key, f"{style.percent(prob)} of simulations")]


def _draw_rows(ax: Axes, outcome: OutcomeView, rows: Array, simulated: Array, prob: float) -> list[style.Entry]:
    trials = np.broadcast_to(outcome.trials(), outcome.observed.shape).ravel()
    rows = rows[np.isfinite(trials[rows])]
    if len(rows) > _MOST_ROWS:
        style.note(ax, [f"{_MOST_ROWS} evenly spaced rows of {len(rows):,}."])
        rows = rows[np.arange(_MOST_ROWS) * len(rows) // _MOST_ROWS]
    observed, simulated = outcome.observed.ravel()[rows] / trials[rows], simulated[:, rows] / trials[rows]
    lower, upper = np.nanquantile(simulated, [(1 - prob) / 2, (1 + prob) / 2], axis=0, method="inverted_cdf")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label_axes(ax, "row", outcome.name if outcome.is_binary else outcome.axis_label)
    return draw_intervals(ax, rows + 1, observed, (lower, np.nanmean(simulated, 0), upper), "simulated mean", prob)


def _chances(outcome: OutcomeView, count: int, rng: np.random.Generator) -> Array:
    return outcome.expected(count, rng).mean(0).ravel()


def _draw_chances(
    ax: Axes, name: str, chances: Array, observed: Array, simulated: Array, prob: float
) -> list[style.Entry]:
    """Nearly any model gets the total of 1s right, so the rows are grouped by their predicted probability."""
    cuts = np.quantile(chances, np.linspace(0, 1, min(len(chances) // 25, 10) + 1)[1:-1])
    distinct = np.unique(chances)
    groups = np.searchsorted(distinct if len(distinct) <= 10 else cuts, chances)
    members = [groups == group for group in np.unique(groups)]
    across, seen = ([values[rows].mean() for rows in members] for values in (chances, observed))
    shares = np.array([simulated[:, rows].mean(1) for rows in members])
    lower, upper = np.nanquantile(shares, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    ax.vlines(across, lower, upper, color=style.colour(0), alpha=0.4, linewidth=5, gid="simulated interval")
    (dots,) = ax.plot(across, seen, "o", color=style.DARK, gid="observed")
    ax.axline((across[0], across[0]), slope=1, color=style.GREY, linestyle="--", linewidth=1, zorder=0)
    style.label_axes(ax, "predicted probability, in groups of rows", f"share of rows with {name} = 1")
    band = Line2D([], [], color=style.colour(0), alpha=0.4, linewidth=5)
    return [(dots, "observed"), (band, f"{style.percent(prob)} of simulations")]


def _draw_counts(ax: Axes, name: str, observed: Array, simulated: Array, prob: float) -> list[style.Entry]:
    low = int(min(observed.min(), np.nanquantile(simulated[:100], 0.002)))
    highest = max(observed.max(), np.nanquantile(simulated[:100], 0.998))
    values = np.arange(low, int(min(highest, observed.min() + _MOST_COUNTS)) + 1)

    def frequencies(counts: Array) -> Array:
        places = np.minimum(counts[counts >= low], values[-1]) - low
        return np.bincount(places.astype(int), minlength=len(values))

    if max(observed.max(), np.nanmax(simulated)) > values[-1]:
        style.note(ax, [f"The last bar counts {values[-1]} or more."])
    tables = np.array([frequencies(counts) for counts in simulated])
    lower, upper = np.quantile(tables, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    bars = ax.bar(values, frequencies(observed), 0.8, color="#BBBBBB", gid="observed")
    ax.vlines(values, lower, upper, color=style.colour(0), linewidth=2, gid="simulated interval")
    ax.plot(values, tables.mean(0), "o", color=style.colour(0), markersize=5, gid="simulated")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label_axes(ax, name, "rows")
    leave_headroom(ax)
    key = Line2D([], [], color=style.colour(0), marker="o", linewidth=2)
    return [(bars[0], "observed"), (key, f"simulated: mean and {style.percent(prob)} interval")]


def _draw_densities(ax: Axes, name: str, observed: Array, simulated: Array) -> list[style.Entry]:
    curves = [np.column_stack(density_curve(values[np.isfinite(values)].astype(float))) for values in simulated]
    lines = LineCollection(curves, colors=style.colour(0), linewidths=0.8, alpha=0.3, gid="simulated")
    ax.add_collection(lines)
    (seen,) = ax.plot(*density_curve(observed), color=style.DARK, linewidth=2.2, gid="observed")
    style.label_axes(ax, name, "density")
    leave_headroom(ax)
    return [(seen, "observed"), (Line2D([], [], color=style.colour(0)), f"{len(curves)} simulated data sets")]
