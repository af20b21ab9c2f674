"""A statistic of the data, against its distribution over simulated data sets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayesdsl.arguments import one_of
from bayesdsl.data.columns import as_column
from bayesdsl.errors import BayesError, suggest
from bayesdsl.plots import style
from bayesdsl.posterior.outcome_view import OutcomeView

Array = np.ndarray
_MOST_GROUPS = 200
_STATISTICS: dict[str, Callable[[Array], Any]] = {
    "mean": np.mean, "median": np.median, "min": np.min, "max": np.max, "sum": np.sum,
    "sd": lambda x: np.std(x, ddof=1) if len(x) > 1 else np.nan,
    "var": lambda x: np.var(x, ddof=1) if len(x) > 1 else np.nan,
    "zeros": lambda x: np.mean(x == 0),
}  # fmt: skip


@dataclass(frozen=True)
class Check:
    """The statistic in each group: as observed, and as simulations by groups."""

    label: str
    by: str | None
    groups: list[str]
    observed: Array
    simulated: Array


def compute_check(outcome: OutcomeView, simulated: Array, stat: Any, by: Any) -> Check:
    function = stat if callable(stat) else _STATISTICS[one_of(stat, "stat", list(_STATISTICS))]
    name = getattr(stat, "__name__", "statistic").replace("<lambda>", "statistic") if callable(stat) else stat
    if outcome.is_censored:
        raise BayesError(f"'{outcome.name}' is censored, so the data has no {name}", hint="leave out stat= and by=")
    observed = outcome.observed.ravel()
    usable = np.isfinite(observed) & np.isfinite(simulated).any(0)
    groups = {"": usable} if by is None else {k: x & usable for k, x in _members(outcome, by).items()}
    groups = {label: rows for label, rows in groups.items() if rows.any()}

    def of(values: Array) -> float:
        if np.ndim(found := function(values)) or np.asarray(found).dtype.kind not in "biuf":
            raise BayesError("stat must give one number for the values of a data set")
        return float(found)

    seen = np.array([of(observed[rows]) for rows in groups.values()])
    if not np.isfinite(seen).any():
        raise BayesError(f"the {name} of '{outcome.name}' is not a number", hint="each group may need more rows")
    made = np.array([[of(values) for values in simulated[:, rows]] for rows in groups.values()]).T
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


def draw_intervals(ax: Axes, across: Array, observed: Array, ends: Any, centre: str, prob: float) -> list[style.Entry]:
    """Each observed value against the lower end, the centre and the upper end of its simulations."""
    (lower, middle, upper), size, colour = ends, 5 if len(across) <= 60 else 2.5, style.colour(0)
    outside = (observed < lower) | (observed > upper)
    ax.vlines(across, lower, upper, color=colour, alpha=0.4, linewidth=0.7 * size, gid="simulated interval")
    (marks,) = ax.plot(across, middle, "_", color=colour, markersize=1.5 * size, mew=2, gid="simulated")
    (within,) = ax.plot(across[~outside], observed[~outside], "o", color=style.DARK, markersize=size, gid="observed")
    (beyond,) = ax.plot(across[outside], observed[outside], "D", color=style.colour(1), markersize=size, gid="outside")
    return [
        (within, "observed"),
        (beyond, f"observed outside the interval: {outside.sum()} of {len(across)}"),
        (marks, centre),
        (Line2D([], [], color=colour, alpha=0.4, linewidth=3.5), f"{style.percent(prob)} of simulations"),
    ]
