"""kfold: cross-validation by refitting."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.compiler.lower.program import Term
from bayesdsl.compiler.lower.terms import select_term_rows
from bayesdsl.data.columns import Column, as_column
from bayesdsl.errors import BayesError, BayesWarning, holding_warnings, listing, suggest, warn
from bayesdsl.fitting.automatic import fit_problem
from bayesdsl.fitting.gridded import grid_problem
from bayesdsl.fitting.prepare import Recipe
from bayesdsl.fitting.quadratic import quap_problem
from bayesdsl.posterior.criteria import OutcomeNames, by_units, lppd_by_row, totals
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.pointwise import Observations, chosen_observations, data_rows
from bayesdsl.workflow.forward_folds import forward_folds, keeps_series_whole
from bayesdsl.workflow.workers import run_all


def kfold(
    fit: Fit,
    k: int | None = None,
    executor: Executor | None = None,
    *,
    group: Any = None,
    outcome: OutcomeNames = None,
    n: int = 4000,
    pointwise: bool = False,
    seed: Seed = None,
) -> Any:
    """The deviance of each row under a fit that left it out, with `lppd`, `penalty` and `se`, as for `psis`.

    There are `k` folds, or 10. With `group`, a column or a label for each row, each group is left out whole, and so is
    scored as a new group. Labels and summaries of columns, such as mean(x), stay those of all the data, so that
    every fold fits one model. For a sequence, each fold is a block of steps, predicted from the steps before it.
    """
    chosen, rng = chosen_observations(require_fit(fit, "kfold").program, outcome), generator(seed)
    for term in (term for own in chosen for term in own.terms):
        if not term.shape:
            raise BayesError(
                f"'{term.line.span.text}' is one observation, so it cannot be split into folds",
                term.line.span,
                "use psis",
            )
    rows, count = np.unique(np.concatenate([own.by_unit().rows for own in chosen])), whole(n, "n")
    labels = None if group is None else _group_labels(fit, group, chosen)
    units = rows if labels is None else labels.values[rows]
    if len(distinct := np.unique(units)) < 2:
        raise BayesError(f"kfold needs at least two {'rows' if labels is None else 'groups'}")
    is_forward = not keeps_series_whole(fit.program, chosen, labels)
    if is_forward:
        folds = forward_folds(fit.program, chosen, rows, None if k is None else whole(k, "k"), labels is not None)
    else:
        k = whole(min(10, len(distinct)) if k is None else k, "k", 2, len(distinct))
        parts = np.array_split(rng.permutation(distinct), k)
        folds = [(own := part if labels is None else rows[np.isin(units, part)], own) for part in parts]
    recipe, names = Recipe.of(fit.model, fit.program), [own.name for own in chosen]
    jobs = [(recipe, fit.method, names, *fold, count, int(rng.integers(2**63))) for fold in folds]
    results = run_all(_score_fold, jobs, executor)
    if troubled := [warnings[0] for _, warnings in results if warnings]:
        warn(
            BayesWarning(
                f"in {len(troubled)} of the {len(folds)} folds, {troubled[0].problem}",
                troubled[0].span,
                troubled[0].hint,
            )
        )
    if is_forward:
        chosen = [own.among(folds[0][1]) for own in chosen]
    lppd = lppd_by_row(fit, chosen, fit.draws(count, rng), held_out=False)
    left_out = pd.concat(scores for scores, _ in results).reindex(lppd.index)
    if len(ruled_out := lppd.index.get_level_values("row")[np.isneginf(left_out)]):
        problem = f"every draw of its fold makes row {listing(ruled_out + 1, 10, quote=False)} impossible"
        warn(
            BayesWarning(f"{problem}, so the score is infinite", hint="look at the row, or ask for more draws with n=")
        )
    table = by_units(pd.DataFrame({"kfold": -2 * left_out, "lppd": lppd, "penalty": lppd - left_out}), chosen)
    if is_forward:
        table.attrs["left out"] = "leaving out the future"
    if labels is not None:
        names_of = np.array(labels.distinct[0], object)[labels.distinct[1]]
        table = table.set_index(pd.Index(names_of[lppd.index.get_level_values(-1)], name="group"), append=True)
    return table if pointwise else totals(table)


def _group_labels(fit: Fit, group: Any, chosen: Sequence[Observations]) -> Column:
    table = fit.program.table
    if isinstance(group, str) and group not in table:
        hint = suggest(group, table, f"pass the labels themselves, as in group=data[{group!r}]")
        raise BayesError(f"the fit keeps only the columns that it uses, and has no '{group}'", hint=hint)
    name, column = (group, table[group]) if isinstance(group, str) else ("group", as_column("group", group))
    for term in (term for own in chosen for term in own.terms):
        if column.values.shape != (term.length,) or column.missing.any():
            raise BayesError(f"'{name}' must have a label for each of the {term.length:,} rows of '{term.outcome}'")
    for units in (own.units for own in chosen if own.units):
        if np.any(column.values != column.values[units.first]):
            raise BayesError(f"the rows of one {units.name} are scored together, but they differ in '{name}'")
    return column


def _without(term: Term, fold: np.ndarray) -> list[Term]:
    """The rows are taken away, since with a weight of 0 they would still have to be possible."""
    held_out = np.isin(data_rows(term), fold)
    if term.scored is not None:
        # An imputed cell needs its line whichever fold it is in.
        held_out &= term.scored.reshape(len(held_out), -1).all(1)
    return [] if held_out.all() else [select_term_rows(term, np.flatnonzero(~held_out))]


def _score_fold(
    recipe: Recipe, method: str, names: Sequence[str], fold: np.ndarray, unseen: np.ndarray, count: int, seed: int
) -> tuple[pd.Series, list[BayesWarning]]:
    problem, rng = recipe.problem(), np.random.default_rng(seed)
    program = problem.program
    chosen = [own.among(own.with_their_units(unseen)) for own in chosen_observations(program, names)]
    rows = {own.name: own.rows for own in chosen}
    terms = [
        x for term in program.terms for x in (_without(term, rows[term.outcome]) if term.outcome in rows else [term])
    ]
    problem = replace(problem, program=replace(program, terms=terms))
    with holding_warnings() as held:
        refit = (
            quap_problem(problem)
            if method == "quap"
            else grid_problem(problem)
            if method == "grid"
            else fit_problem(problem, rng, count)
        )
    chosen = [own.among(own.with_their_units(fold)) for own in chosen]
    return lppd_by_row(refit, chosen, refit.draws(count, rng), held_out=True), held
