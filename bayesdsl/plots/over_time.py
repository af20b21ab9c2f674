"""What a regression's picture shows along a time column: the fitted path, and past the data the forecast."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesdsl.data.columns import Column
from bayesdsl.plots.bands import Prediction, Shares, posts_for, quantiles, summarised
from bayesdsl.plots.predictors import Levels, Predictors
from bayesdsl.posterior.time_view import Clock, begun, path_draws

Array = np.ndarray


def path_rows(
    predictors: Predictors, clock: Clock, values: Mapping[str, Array], by: str | None, kept: Mapping[str, Any]
) -> tuple[dict[str, Column], Array, list[str]]:
    """The rows of the path, which of the picture's points they are, and the columns that keep their fitted values.

    Those are the columns with one value at each step. `values` has the time and the held value at each point.
    """
    view, count = predictors.outcome, len(values[clock.time])
    rows, fitted = predictors.rows(values, count), predictors.columns
    names = [name for name in dict.fromkeys((clock.time, clock.group, by)) if name in fitted]
    both = np.column_stack([np.append(fitted[name].values, rows[name].values) for name in names if name])
    cells, wanted = np.split(np.unique(both, axis=0, return_inverse=True)[1].ravel(), [-count])
    source = np.full(len(both), -1)
    source[cells] = np.arange(len(cells))
    found, followed = source[wanted], []
    for name, column in fitted.items():
        if name not in (*names, *kept) and np.array_equal(column.values, column.values[source[cells]]):
            rows[name].values[found >= 0] = column.values[found[found >= 0]]
            followed.append(name)
    shown = begun(view, clock, rows)
    return {name: column.rows(shown) for name, column in rows.items()}, shown, followed


def predict_path(
    shares: Shares,
    data: dict[str, Column],
    shown: Array,
    lines: int | None,
    prior: bool,
    prob: float,
    rng: np.random.Generator,
) -> Prediction:
    """`shown` is groups by steps."""
    parts = [path_draws(view, data, post, rng) for view, post in posts_for(shares, lines, shown.size, prior, rng)]
    trials, (centres, individuals) = shares[0][0].trials(data), zip(*parts, strict=True)

    def placed(draws: tuple[Any, ...]) -> Array:
        found = np.full((sum(map(len, draws)), *shown.shape), np.nan)
        found[:, shown] = np.concatenate(draws) / trials
        return found

    band = None if shares[0][0].is_binary else quantiles(placed(individuals), [(1 - prob) / 2, (1 + prob) / 2])
    if all(centre is not None for centre in centres):
        return summarised("mean", placed(centres), prior, prob, band)
    return Prediction("median", quantiles(placed(individuals), [0.5])[0], placed(individuals), None, band)


def only_group(predictors: Predictors, clock: Clock, values: Mapping[str, Array], parts: Levels) -> Array:
    """Which fitted rows belong to the one series that is drawn, if `at` chose one."""
    if clock.group not in predictors.columns or np.ndim(values[clock.group or ""]):
        return np.ones(len(parts.of_rows), bool)
    return np.asarray(predictors.columns[clock.group or ""].values == values[clock.group or ""])
