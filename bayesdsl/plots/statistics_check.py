"""A statistic of the data, against its distribution over simulated data sets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesdsl.arguments import one_of
from bayesdsl.data.columns import as_column
from bayesdsl.errors import BayesError, listing, suggest
from bayesdsl.plots import style
from bayesdsl.posterior.views.outcome_view import OutcomeView
from bayesdsl.posterior.views.replicates import Replicates

Array = np.ndarray
_MOST_GROUPS = 200
_MOST_REPEATED_ROWS = 1_000_000


def weighted_mean(values: Array, weights: Array) -> Array:
    return np.asarray(values @ weights / weights.sum())


def _variance(values: Array, weights: Array) -> Array:
    squares = np.square(values - weighted_mean(values, weights)[:, None]) @ weights
    return np.asarray(squares / (weights.sum() - 1 if weights.sum() > 1 else np.nan))


def _median(values: Array, weights: Array) -> Array:
    if not np.ptp(weights):
        return np.asarray(np.median(values, 1))
    order = values.argsort(1)
    shares, ranked = weights[order].cumsum(1) / weights.sum(), np.take_along_axis(values, order, 1)
    middles = [(shares < 0.5 + slack).sum(1) for slack in (-1e-12, 1e-12)]
    return np.asarray(np.mean([ranked[np.arange(len(values)), places] for places in middles], 0))


# Each takes data sets by rows, and the weight of each row.
_STATISTICS: dict[str, Callable[[Array, Array], Array]] = {
    "mean": weighted_mean,
    "median": _median,
    "min": lambda values, _: values.min(1),
    "max": lambda values, _: values.max(1),
    "sum": np.matmul,
    "sd": lambda values, weights: np.sqrt(_variance(values, weights)),
    "var": _variance,
    "zeros": lambda values, weights: weighted_mean(values == 0, weights),
}


def _of_each_data_set(function: Callable[[Array], Any], values: Array, weights: Array) -> Array:
    """The user's own statistic, which is given each row as often as its weight says."""
    if (weights % 1).any() or ((weights > 1).any() and weights.sum() > _MOST_REPEATED_ROWS):
        problem = f"a function for stat needs whole weights that add up to {_MOST_REPEATED_ROWS:,} at most"
        raise BayesError(problem, hint=f"name one of {listing(_STATISTICS, 8)}, which take any weights")
    found = [function(x.repeat(weights.astype(int))) for x in values]
    if any(np.ndim(x) or np.asarray(x).dtype.kind not in "biuf" for x in found):
        raise BayesError("stat must give one number for the values of a data set")
    return np.array(found, float)


@dataclass(frozen=True)
class Check:
    """The statistic in each group: as observed, and as simulations by groups."""

    label: str
    by: str | None
    groups: list[str]
    observed: Array
    simulated: Array


def compute_check(outcome: OutcomeView, data: Replicates, stat: Any, by: Any) -> Check:
    function = partial(_of_each_data_set, stat) if callable(stat) else _STATISTICS[one_of(stat, "stat", [*_STATISTICS])]
    name = getattr(stat, "__name__", "statistic").replace("<lambda>", "statistic") if callable(stat) else stat
    members = {"": np.full(outcome.observed.size, True)} if by is None else _members(outcome, by)
    groups = {label: data.among(own) for label, rows in members.items() if (own := rows.ravel()[data.rows]).any()}
    seen = np.array([function(x.observed[None], x.weights)[0] for x in groups.values()])
    if not np.isfinite(seen).any():
        raise BayesError(f"the {name} of '{outcome.name}' is not a number", hint="each group may need more rows")
    made = np.column_stack([function(x.simulated, x.weights) for x in groups.values()])
    label = f"{'share of zeros' if stat == 'zeros' else name} of {outcome.name}"
    return Check(label, None if by is None else by if isinstance(by, str) else "group", list(groups), seen, made)


def _members(outcome: OutcomeView, by: Any) -> dict[str, Array]:
    table = outcome.fit.program.table
    if isinstance(by, str) and by not in table:
        hint = suggest(by, table, f"pass the labels themselves, as in by=data[{by!r}]")
        raise BayesError(f"the fit keeps only the columns that it uses, and has no '{by}'", hint=hint)
    column = table[by] if isinstance(by, str) else as_column("by", by)
    if column.values.shape != outcome.observed.shape:
        raise BayesError(f"by must have a label for each value of '{outcome.name}'")
    labels, inverse = column.distinct
    if len(labels) > _MOST_GROUPS or any(isinstance(x, float) and not np.isnan(x) for x in labels):
        raise BayesError(
            f"by must hold labels, and {_MOST_GROUPS} at most", hint="cut numbers into ranges, with pd.cut"
        )
    return {str(label): inverse == labels.index(label) for label in column.labels()}


def draw_by_group(ax: Axes, check: Check, prob: float) -> list[style.Entry]:
    places = np.flatnonzero(np.isfinite(check.observed))
    observed, simulated = check.observed[places], check.simulated[:, places]
    ends = np.nanquantile(simulated, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0, method="inverted_cdf")
    style.label_ticks(ax.xaxis, check.groups, 16)
    style.label_axes(ax, check.by, check.label)
    return draw_intervals(ax, places, observed, ends, "simulated median", prob)


def draw_intervals(
    ax: Axes, across: Array, observed: Array, ends: Any, centre: str, prob: float, weights: Array | None = None
) -> list[style.Entry]:
    """Each observed value against the lower end, the centre and the upper end of its simulations."""
    weights = np.ones(len(across)) if weights is None else weights
    (lower, middle, upper), size, colour = ends, 5 if len(across) <= 60 else 2.5, style.colour(0)
    outside = (observed < lower) | (observed > upper)
    ax.vlines(across, lower, upper, color=colour, alpha=0.4, linewidth=0.7 * size, gid="simulated interval")
    (marks,) = ax.plot(across, middle, "_", color=colour, markersize=1.5 * size, mew=2, gid="simulated")
    (within,) = ax.plot(across[~outside], observed[~outside], "o", color=style.DARK, markersize=size, gid="observed")
    (beyond,) = ax.plot(across[outside], observed[outside], "D", color=style.colour(1), markersize=size, gid="outside")
    return [
        (within, "observed"),
        (beyond, f"observed outside the interval: {weights[outside].sum():.7g} of {weights.sum():.7g}"),
        (marks, centre),
        (Line2D([], [], color=colour, alpha=0.4, linewidth=3.5), f"{style.percent(prob)} of simulations"),
    ]
