"""compare: fits of one outcome, ranked by a score."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, one_of
from bayesdsl.errors import BayesError, BayesWarning, holding_warnings, warn
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.pointwise import chosen_observations
from bayesdsl.posterior.scores.criteria import OutcomeNames, standard_error, totals, waic
from bayesdsl.posterior.summaries import named_fits
from bayesdsl.workflow.comparability import refuse_different_data, refuse_different_units
from bayesdsl.workflow.forward_folds import has_sequence
from bayesdsl.workflow.leave_one_out import psis


def scores_by_row(
    models: Mapping[str, Fitted],
    func: Callable[..., Any] | str,
    outcome: OutcomeNames,
    n: int | None,
    refit: bool,
    seed: Seed,
) -> dict[str, pd.DataFrame]:
    """Each fit's table, once the fits are found to be comparable."""
    entropy = int(generator(seed).integers(2**63))
    score = (
        func if callable(func) else {"psis": psis, "waic": waic}[one_of(str(func).lower(), "func", ("psis", "waic"))]
    )
    outcome = outcome if outcome is None or isinstance(outcome, str) else list(outcome)
    observed = {name: chosen_observations(fit.program, outcome) for name, fit in models.items()}
    refuse_different_data(observed)
    refuse_different_units(observed)
    options: dict[str, Any] = {} if n is None else {"n": n}
    takes = inspect.signature(score).parameters
    if refit is not False:
        if "refit" not in takes:
            raise BayesError("refit= applies only to func=psis", hint="leave it out")
        options["refit"] = refit
    if "like" in takes and takes["like"].default is None:
        options["like"] = next((fit for fit in models.values() if has_sequence(fit, outcome)), None)
    tables = {}
    for name, fit in models.items():
        with holding_warnings() as held:
            # One seed for all, so that kfold gives each the same folds.
            tables[name] = score(fit, outcome=outcome, pointwise=True, seed=entropy, **options)
        for warning in held:
            warn(BayesWarning(f"for '{name}', {warning.problem}", warning.span, warning.hint))
    if len({len(table) for table in tables.values()}) > 1:
        problem = "the fits cannot be compared, because their folds score different rows"
        raise BayesError(problem, hint="give kfold like=, with the fit that has a sequence")
    return tables


def compare(
    *fits: Any,
    func: Callable[..., Any] | str = psis,
    outcome: OutcomeNames = None,
    n: int | None = None,
    refit: bool = False,
    seed: Seed = None,
    **named: Fitted,
) -> pd.DataFrame:
    """The fits from best to worst, with each one's difference from the best, that difference's se, and its weight.

    `refit` is passed on to `psis`. With `kfold`, all get the same folds, which leave out the future if any fit must.

    `func` is `psis`, `waic`, `kfold`, or something like `functools.partial(kfold, k=5)`. Fits are refused if their
    outcomes differ in values, order, transformation, censoring or weights, or if they leave out different units. So is
    a discrete likelihood against a continuous one, though it cannot tell which a `custom` line is.
    """
    models = named_fits("compare", fits, named, ("func", "outcome", "n", "refit", "seed"))
    tables = scores_by_row(models, func, outcome, n, refit, seed)
    result = pd.DataFrame({name: totals(table) for name, table in tables.items()}).T
    kind = result.columns[0]
    result = result.sort_values(kind)
    best = tables[result.index[0]]
    result["difference"] = result[kind] - result[kind].iloc[0]
    result["difference_se"] = [
        standard_error(best, tables[name][kind].to_numpy() - best[kind].to_numpy()) for name in result.index
    ]
    weights = np.exp(-0.5 * result["difference"])
    result["weight"] = weights / weights.sum()
    return result[[kind, "se", "difference", "difference_se", "penalty", "weight"]]
