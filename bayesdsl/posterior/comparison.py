"""compare: fits of one outcome, ranked by a score."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, one_of
from bayesdsl.compiler.ir.nodes import Level
from bayesdsl.errors import BayesError, BayesWarning, holding_warnings, warn
from bayesdsl.posterior.criteria import OutcomeNames, psis, standard_error, totals, waic
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.pointwise import Observations, chosen_observations
from bayesdsl.posterior.summaries import named_fits


def _same_values(*sides: Observations) -> bool:
    """Categories are the same by their labels, whatever numbers each fit gave them."""
    levels = [own.levels if isinstance(own := x.terms[0].line.value, Level) else None for x in sides]
    if all(levels):
        first, second = (np.array(own)[x.values.astype(int) - 1] for own, x in zip(levels, sides, strict=True))
        return np.array_equal(first, second)
    return np.allclose(sides[0].values, sides[1].values, rtol=1e-12, atol=0)


def _refuse_different_outcomes(fits: Mapping[str, Fitted], outcome: OutcomeNames) -> None:
    (first, own), *others = ((name, chosen_observations(fit.program, outcome)) for name, fit in fits.items())
    for name, theirs in others:
        for ours, other in zip(own, theirs, strict=False):
            if (
                len(own) == len(theirs)
                and np.array_equal(ours.rows, other.rows)
                and ours.values.shape == other.values.shape
                and _same_values(ours, other)
            ):
                continue
            if ours.values.shape != other.values.shape or len(own) != len(theirs):
                how, hint = (
                    f"they score {ours.values.size:,} and {other.values.size:,} values",
                    "fit both to the same rows",
                )
            elif np.array_equal(np.sort(ours.values, 0), np.sort(other.values, 0)):
                how, hint = "the same values are in different rows", "fit both to the same table, in the same order"
            else:
                how = f"the values of '{ours.terms[0].line.span.text}' and '{other.terms[0].line.span.text}' differ"
                hint = "model the outcome on one scale; in place of log(y) ~ dnorm, write y ~ dlnorm"
            raise BayesError(
                f"'{first}' and '{name}' cannot be compared, because their outcomes differ: {how}", hint=hint
            )


def _refuse_different_measures(fits: Mapping[str, Fitted], outcome: OutcomeNames) -> None:
    """A density depends on the outcome's units and a probability does not, so their difference means nothing."""
    for same in zip(*(chosen_observations(fit.program, outcome) for fit in fits.values()), strict=True):
        for (first, ours), (second, theirs) in itertools.permutations(zip(fits, same, strict=True), 2):
            if not np.array_equal(ours.by_unit().rows, theirs.by_unit().rows):
                raise BayesError(
                    f"'{first}' and '{second}' cannot be compared: '{first}' leaves out one {ours.unit} at a time, and "
                    f"'{second}' one {theirs.unit}",
                    hint="give both the same discrete unknowns; a prior such as dbern(1) fixes one",
                )
            if np.any(ours.counted() > theirs.counted()):
                raise BayesError(
                    f"'{first}' and '{second}' cannot be compared: '{first}' gives '{ours.name}' a probability, and "
                    f"'{second}' gives it a density",
                    hint="use discrete distributions in both, or continuous ones in both; a hurdle's 0 is discrete",
                )
            if np.any(ours.recorded() > theirs.recorded()):
                raise BayesError(
                    f"'{first}' and '{second}' cannot be compared: they censor or weight '{ours.name}' differently",
                    hint="give both the same censored( ) and weights( )",
                )


def scores_by_row(
    models: Mapping[str, Fitted], func: Callable[..., Any] | str, outcome: OutcomeNames, n: int | None, seed: Seed
) -> dict[str, pd.DataFrame]:
    """Each fit's table, once the fits are found to be comparable."""
    entropy = int(generator(seed).integers(2**63))
    score = (
        func if callable(func) else {"psis": psis, "waic": waic}[one_of(str(func).lower(), "func", ("psis", "waic"))]
    )
    outcome = outcome if outcome is None or isinstance(outcome, str) else list(outcome)
    _refuse_different_outcomes(models, outcome)
    _refuse_different_measures(models, outcome)
    tables = {}
    for name, fit in models.items():
        with holding_warnings() as held:
            # One seed for all, so that kfold gives each the same folds.
            tables[name] = score(fit, outcome=outcome, pointwise=True, seed=entropy, **({} if n is None else {"n": n}))
        for warning in held:
            warn(BayesWarning(f"for '{name}', {warning.problem}", warning.span, warning.hint))
    return tables


def compare(
    *fits: Any,
    func: Callable[..., Any] | str = psis,
    outcome: OutcomeNames = None,
    n: int | None = None,
    seed: Seed = None,
    **named: Fitted,
) -> pd.DataFrame:
    """The fits from best to worst, with each one's difference from the best, that difference's se, and its weight."""
    models = named_fits("compare", fits, named, ("func", "outcome", "n", "seed"))
    tables = scores_by_row(models, func, outcome, n, seed)
    result = pd.DataFrame({name: totals(table) for name, table in tables.items()}).T
    kind = result.columns[0]
    result = result.sort_values(kind)
    best = tables[result.index[0]]
    result["difference"] = result[kind] - result[kind].iloc[0]
    result["difference_se"] = [
        standard_error(best, tables[name][kind].to_numpy() - best[kind].to_numpy()) for name in result.index
    ]
    result["weight"] = (weights := np.exp(-0.5 * result["difference"])) / weights.sum()
    return result[[kind, "se", "difference", "difference_se", "penalty", "weight"]]
