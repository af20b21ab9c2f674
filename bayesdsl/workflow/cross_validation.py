"""kfold: cross-validation by refitting."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.data.columns import Column, as_column
from bayesdsl.errors import BayesError, BayesWarning, listing, suggest, warn
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.pointwise import Observations, chosen_observations
from bayesdsl.posterior.scores.criteria import OutcomeNames, by_units, lppd_by_row, totals
from bayesdsl.workflow.folds import Fold, score_folds
from bayesdsl.workflow.forward_folds import forward_folds, steps_to_leave_out

Array = np.ndarray


def kfold(
    fit: Fit,
    k: int | None = None,
    executor: Executor | None = None,
    *,
    group: Any = None,
    like: Fit | None = None,
    outcome: OutcomeNames = None,
    n: int = 4000,
    pointwise: bool = False,
    seed: Seed = None,
) -> Any:
    """The deviance of each row under a fit that left it out, with `lppd`, `penalty` and `se`, as for `psis`.

    There are `k` folds, or 10. With `group`, a column or a label for each row, each group is left out whole, and so is
    scored as a new group. Labels and summaries of predictors, such as mean(x), stay those of all the data; those of
    the outcome are taken afresh in each fold. For a sequence, each fold is a block of steps, predicted from the steps
    before it. With `like`, a fit of the same rows that has a sequence, the folds are those that it needs.

    A refit uses `quap` or `grid` if the fit did, and otherwise `fit`. With `group`, `se` is over the groups. The copies
    of a weighted row are dealt among the folds. Other outcomes stay in the fit unless `outcome` names them too, but for
    a sequence no outcome is seen from the fold's first step on.

    `executor` is any `concurrent.futures.Executor`, such as Dask's `client.get_executor()`, and does not change the
    result. Python warns when a process pool forks after JAX has started;
    `mp_context=multiprocessing.get_context("spawn")` avoids that.
    """
    chosen, rng = chosen_observations(require_fit(fit, "kfold").program, outcome), generator(seed)
    labels, count = None if group is None else _group_labels(fit, group, chosen), whole(n, "n")
    folds = folds_of(fit, outcome, k, labels, like, rng)
    chosen = [own.among(np.concatenate([fold.rows for fold in folds])) for own in chosen] if folds[0].future else chosen
    parts = [
        scores * fold.shares[np.searchsorted(fold.rows, scores.index.get_level_values("row"))]
        for fold, scores in zip(folds, score_folds(fit, folds, count, rng, executor, "folds"), strict=True)
    ]
    lppd = lppd_by_row(fit, chosen, fit.draws(count, rng), held_out=False)
    left_out = pd.concat(parts).groupby(level=lppd.index.names).sum().reindex(lppd.index)
    if len(ruled_out := lppd.index.get_level_values("row")[np.isneginf(left_out)]):
        problem = f"every draw of its fold makes row {listing(ruled_out + 1, 10, quote=False)} impossible"
        warn(
            BayesWarning(f"{problem}, so the score is infinite", hint="look at the row, or ask for more draws with n=")
        )
    table = by_units(pd.DataFrame({"kfold": -2 * left_out, "lppd": lppd, "penalty": lppd - left_out}), chosen)
    if folds[0].future:
        table.attrs["left out"] = "leaving out the future"
    if labels is not None:
        names_of = np.array(labels.distinct[0], object)[labels.distinct[1]]
        table = table.set_index(pd.Index(names_of[lppd.index.get_level_values(-1)], name="group"), append=True)
    return table if pointwise else totals(table)


def folds_of(
    fit: Fit, outcome: OutcomeNames, k: int | None, labels: Column | None, like: Fit | None, rng: np.random.Generator
) -> list[Fold]:
    """Random folds of rows or of groups; or blocks of steps, if this fit or the other has a sequence."""
    chosen = chosen_observations(fit.program, outcome)
    for term in (term for own in chosen for term in own.terms if not term.shape):
        problem = f"'{term.line.span.text}' is one observation, so it cannot be split into folds"
        raise BayesError(problem, term.line.span, "use psis")
    rows = np.unique(np.concatenate([own.by_unit().rows for own in chosen]))
    steps = steps_to_leave_out([fit] if like is None else [fit, require_fit(like, "like=")], outcome, rows, labels)
    if steps is None:
        return _random_folds(chosen, rows, labels, k, rng)
    return forward_folds(fit.program, chosen, rows, steps, None if k is None else whole(k, "k"))


def _group_labels(fit: Fit, group: Any, chosen: Sequence[Observations]) -> Column:
    program = fit.program
    known = [*program.table, *(name for name in program.ir.named("definition") if program.ir.sites[name].use().is_data)]
    if isinstance(group, str) and group not in known:
        hint = suggest(group, known, f"pass the labels themselves, as in group=data[{group!r}]")
        raise BayesError(f"the fit keeps only the columns that it uses, and has no '{group}'", hint=hint)
    name, column = (group, program.column(group)) if isinstance(group, str) else ("group", as_column("group", group))
    for term in (term for own in chosen for term in own.terms if term.shape):
        if column.values.shape != (term.length,) or column.missing.any():
            raise BayesError(f"'{name}' must have a label for each of the {term.length:,} rows of '{term.outcome}'")
    for units in (own.units for own in chosen if own.units):
        if np.any(column.values != column.values[units.first]):
            raise BayesError(f"the rows of one {units.name} are scored together, but they differ in '{name}'")
    return column


def _random_folds(
    chosen: Sequence[Observations], rows: Array, labels: Column | None, k: int | None, rng: np.random.Generator
) -> list[Fold]:
    names, units = [outcome.name for outcome in chosen], rows if labels is None else labels.values[rows]
    distinct = np.unique(units)
    copies = np.ones(len(distinct), int)
    for outcome in (outcome.by_unit() for outcome in chosen if labels is None):
        np.maximum.at(copies, np.searchsorted(rows, outcome.rows), np.ceil(outcome.weights()).astype(int))
    if (total := int(copies.sum())) < 2:
        raise BayesError(f"kfold needs at least two {'rows' if labels is None else 'groups'}")
    k = whole(min(10, total) if k is None else k, "k", 2, total)
    if total == len(distinct):
        parts = [rows[np.isin(units, part)] for part in np.array_split(rng.permutation(distinct), k)]
        parts = [np.unique(np.concatenate([outcome.with_their_units(part) for outcome in chosen])) for part in parts]
        return [Fold(names, part, np.ones(len(part))) for part in parts]
    # The copies of a weighted row are dealt out as if each had a row of its own.
    folds, left = [], copies
    for remaining in range(k, 0, -1):
        # NumPy deals exactly from fewer than a billion. With more, each copy goes its own way.
        if remaining > 1 and left.sum() < 10**9:
            dealt = rng.multivariate_hypergeometric(left, left.sum() // remaining)
        else:
            dealt = rng.binomial(left, 1 / remaining)
        folds.append(Fold(names, rows[dealt > 0], (dealt / copies)[dealt > 0]))
        left = left - dealt
    return folds
