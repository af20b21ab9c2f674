"""kfold: cross-validation by refitting."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.errors import BayesError, BayesWarning, holding_warnings, warn
from bayesdsl.fitting.automatic import fit_problem
from bayesdsl.fitting.gridded import grid_problem
from bayesdsl.fitting.prepare import Recipe
from bayesdsl.fitting.quadratic import quap_problem
from bayesdsl.posterior.criteria import OutcomeNames, by_row, log_mean_exp, totals
from bayesdsl.posterior.fit import Fit, require_fit
from bayesdsl.posterior.pointwise import chosen_observations
from bayesdsl.workflow.workers import run_all


def kfold(
    fit: Fit,
    k: int = 10,
    executor: Executor | None = None,
    *,
    outcome: OutcomeNames = None,
    n: int = 4000,
    pointwise: bool = False,
    seed: Seed = None,
) -> Any:
    """The deviance of each row under a fit that left it out, with `lppd`, `penalty` and `se`, as for `psis`.

    A fold is left out by giving its rows no weight. Labels and frozen summaries therefore stay those of all the
    data, and one compilation serves every fold.
    """
    chosen, rng = chosen_observations(require_fit(fit, "kfold").program, outcome), generator(seed)
    for term in (term for own in chosen for term in own.terms):
        if not term.shape:
            raise BayesError(
                f"'{term.line.span.text}' is one observation, so it cannot be split into folds",
                term.line.span,
                "use psis",
            )
    rows, count = np.unique(np.concatenate([own.rows for own in chosen])), whole(n, "n")
    folds = np.array_split(rng.permutation(rows), whole(k, "k", 2, max(2, len(rows))))
    recipe, names = Recipe.of(fit.model, fit.program), [own.name for own in chosen]
    jobs = [(recipe, fit.method, names, fold, count, int(rng.integers(2**63))) for fold in folds]
    results = run_all(_score_fold, jobs, executor)
    if troubled := [warnings[0] for _, warnings in results if warnings]:
        warn(
            BayesWarning(
                f"in {len(troubled)} of the {len(folds)} folds, {troubled[0].problem}",
                troubled[0].span,
                troubled[0].hint,
            )
        )
    table = by_row(fit, chosen, fit.draws(count, rng), _lppd)
    left_out = pd.concat(scores for scores, _ in results)["lppd"].reindex(table.index)
    table = pd.DataFrame({"kfold": -2 * left_out, "lppd": table["lppd"], "penalty": table["lppd"] - left_out})
    return table if pointwise else totals(table)


def _lppd(block: np.ndarray) -> dict[str, np.ndarray]:
    return {"lppd": log_mean_exp(block)}


def _score_fold(
    recipe: Recipe, method: str, names: Sequence[str], fold: np.ndarray, count: int, seed: int
) -> tuple[pd.DataFrame, list[BayesWarning]]:
    problem, rng, weights = recipe.problem(), np.random.default_rng(seed), {}
    for place, term in enumerate(problem.program.terms):
        if term.outcome in names:
            held_out = np.isin(np.arange(term.length) if term.rows is None else term.rows, fold)
            # An imputed cell needs its line whichever fold it is in.
            weights[place] = 1.0 - (
                held_out if term.scored is None else held_out & term.scored.reshape(len(held_out), -1).all(1)
            )
    problem = replace(problem, weights=weights)
    with holding_warnings() as held:
        refit = (
            quap_problem(problem)
            if method == "quap"
            else grid_problem(problem)
            if method == "grid"
            else fit_problem(problem, rng, count)
        )
    chosen = [own.among(fold) for own in chosen_observations(problem.program, names)]
    return by_row(refit, chosen, refit.draws(count, rng), _lppd), held
