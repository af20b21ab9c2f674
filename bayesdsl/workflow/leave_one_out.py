"""psis: leave-one-out cross-validation from one fit, with refits where that fails."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator
from bayesdsl.engines.importance.pareto import largest_reliable_k
from bayesdsl.errors import BayesError, BayesWarning, warn
from bayesdsl.posterior.fitted import Fitted, require_fit
from bayesdsl.posterior.pointwise import Observations, chosen_observations
from bayesdsl.posterior.scores.criteria import (
    DEFAULT_DRAWS,
    OutcomeNames,
    draws_for,
    influential_rows,
    psis_table,
    totals,
)
from bayesdsl.workflow.folds import Fold, score_folds


def psis(
    fit: Fitted,
    outcome: OutcomeNames = None,
    n: int | None = None,
    *,
    pointwise: bool = False,
    refit: bool = False,
    executor: Executor | None = None,
    seed: Seed = None,
) -> Any:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling. The table by row adds Pareto `k`.

    An effect that belongs to one row is integrated out of that row's likelihood. With `refit`, each row whose `k` is
    too high is scored by a fit that leaves it out, and gets a `k` of 0.

    The rows are counted as in `waic`. If a row has several effects of its own, only one is integrated out. There is a
    warning if `k` is above 0.7 or, with S draws, above 1 - 1/log10(S). There is one too for a row that holds a bound in
    place, as the largest value does under dunif(0, t). `executor` runs the refits, as in `kfold`.
    """
    chosen, rng = chosen_observations(require_fit(fit, "psis").program, outcome), generator(seed)
    if not isinstance(refit, bool | np.bool_):
        raise BayesError(f"refit must be True or False, not {refit!r}")
    draws, count = draws_for(fit, "psis", n, rng)
    table = psis_table(fit, chosen, draws, pointwise)
    if too_high := influential_rows(table, count):
        if refit:
            _refit(fit, chosen, table, count, rng, executor)
        else:
            hint = "look at those rows, try a likelihood with heavier tails, or use refit=True or kfold"
            if not influential_rows(table, DEFAULT_DRAWS):
                hint = f"{count:,} draws are too few for those rows; use {DEFAULT_DRAWS:,}"
            warn(BayesWarning(f"{too_high}, so the score is unreliable", hint=hint))
    return table if pointwise else totals(table)


def _refit(
    fit: Fitted,
    chosen: Sequence[Observations],
    table: pd.DataFrame,
    count: int,
    rng: np.random.Generator,
    executor: Executor | None,
) -> None:
    """Puts exact scores in the table, in place of those whose Pareto k is too high."""
    is_high = ~(table["k"].to_numpy() <= largest_reliable_k(count))
    every = [(outcome, row) for outcome in chosen for row in outcome.by_unit().rows]
    copies, folds = np.maximum(table["copies"].to_numpy(), 1) if "copies" in table else np.ones(len(table)), []
    for place in np.flatnonzero(is_high):
        outcome, row = every[place]
        rows = outcome.with_their_units(np.array([row]))
        folds.append(Fold([outcome.name], rows, np.full(len(rows), 1 / copies[place])))
    scores = np.concatenate(score_folds(fit, folds, max(count, DEFAULT_DRAWS), rng, executor, "refits"))
    table.loc[is_high, "psis"], table.loc[is_high, "k"] = -2 * scores, 0.0
    table.loc[is_high, "penalty"] = table["lppd"].to_numpy()[is_high] - scores
    if np.isneginf(scores).any():
        problem = "every draw of its refit makes a row impossible, so the score is infinite"
        warn(BayesWarning(problem, hint="find the row with pointwise=True, or ask for more draws with n="))
