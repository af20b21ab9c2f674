"""WAIC and PSIS, and the comparison of fits by them. Scores are on the deviance scale: smaller is better."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, one_of, whole
from bayesdsl.engines.pareto import smoothed
from bayesdsl.errors import BayesError, BayesWarning, holding_warnings, listing, warn
from bayesdsl.posterior.fit import Fit, require_fit
from bayesdsl.posterior.pointwise import Observations, chosen_observations
from bayesdsl.posterior.summaries import named_fits

Array = np.ndarray
OutcomeNames = str | Iterable[str] | None
LARGEST_K = 0.7
_DEFAULT_DRAWS = 4000
# A row whose log likelihood varies less than this has importance weights too even to need smoothing.
_EVEN_WEIGHTS = 1e-3


def log_mean_exp(values: Array) -> Array:
    top = np.where(np.isfinite(top := values.max(0)), top, 0)
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(np.exp(values - top).mean(0)))


def _waic_columns(block: Array) -> dict[str, Array]:
    lppd, penalty = log_mean_exp(block), block.var(0, ddof=1)
    return {"waic": -2 * (lppd - penalty), "lppd": lppd, "penalty": penalty}


def _psis_columns(block: Array, every_k: bool) -> dict[str, Array]:
    lppd, left_out, k = log_mean_exp(block), -log_mean_exp(-block), np.zeros(block.shape[1])
    done: dict[bytes, tuple[float, float]] = {}
    for row in np.flatnonzero(every_k | (block.var(0) > _EVEN_WEIGHTS)):
        column = block[:, row]
        if (key := column.tobytes()) not in done:
            weights, shape = smoothed(-column)
            with np.errstate(divide="ignore"):
                done[key] = float(log_mean_exp(np.log(weights * len(column)) + column)), shape
        left_out[row], k[row] = done[key]
    return {"psis": -2 * left_out, "lppd": lppd, "penalty": lppd - left_out, "k": k}


def by_row(
    fit: Fit, chosen: Sequence[Observations], draws: Mapping[str, Array], score: Callable[[Array], dict[str, Array]]
) -> pd.DataFrame:
    """A score for each observation, computed a block of rows at a time."""
    count, variables, tables = len(next(iter(draws.values()))), fit.program.variable_draws(draws), {}
    for outcome in chosen:
        parts = []
        for rows, block in outcome.blocks(variables, count):
            if (bad := ~np.isfinite(block).all(0)).any():
                problem = f"some draws make '{outcome.name}' impossible in row {rows[bad][0] + 1:,}, so it has no score"
                raise BayesError(problem, hint="the quadratic approximation is poor here; use fit( ) or ulam( )")
            parts.append(pd.DataFrame(score(block), rows))
        if parts:
            tables[outcome.name] = pd.concat(parts).sort_index().rename_axis("row")
    return pd.concat(tables, names=["outcome"]) if len(chosen) > 1 else tables[chosen[0].name]


def _scores(
    fit: Fit, name: str, outcome: OutcomeNames, n: int | None, seed: Seed, score: Callable[[Array], dict[str, Array]]
) -> pd.DataFrame:
    chosen = chosen_observations(require_fit(fit, name).program, outcome)
    count = fit.default_draws(_DEFAULT_DRAWS) if n is None else whole(n, "n")
    if count < 50:
        raise BayesError(f"{name} needs at least 50 draws, not {count}")
    return by_row(fit, chosen, fit.draws(count, generator(seed)), score)


def standard_error(table: pd.DataFrame, values: Array) -> float:
    """Of a sum over rows. Several outcomes of one row count as one observation."""
    sums = pd.Series(values, table.index).groupby(level="row").sum()
    return math.sqrt(len(sums) * sums.var()) if len(sums) > 1 else math.nan


def totals(table: pd.DataFrame) -> pd.Series:
    summary = table.iloc[:, :3].sum()
    summary["se"] = standard_error(table, table.iloc[:, 0].to_numpy())
    return summary


def waic(
    fit: Fit, outcome: OutcomeNames = None, n: int | None = None, *, pointwise: bool = False, seed: Seed = None
) -> Any:
    """The widely applicable information criterion, with `lppd`, `penalty` and `se`; or a table of them by row."""
    table = _scores(fit, "waic", outcome, n, seed, _waic_columns)
    return table if pointwise else totals(table)


def psis_table(fit: Fit, chosen: Sequence[Observations], draws: Mapping[str, Array]) -> pd.DataFrame:
    return by_row(fit, chosen, draws, lambda block: _psis_columns(block, False))


def influential_rows(table: pd.DataFrame) -> str | None:
    """The rows with a high Pareto k, worst first, in words."""
    high = table["k"][~(table["k"] <= LARGEST_K)].sort_values(ascending=False)
    rows = list(dict.fromkeys(high.index.get_level_values("row")))
    if not rows:
        return None
    plural = "s" * (len(rows) > 1)
    from_one, from_zero = (listing((row + first for row in rows), 10, quote=False) for first in (1, 0))
    return (
        f"Pareto k is above {LARGEST_K} (up to {high.iloc[0]:.2f}) in row{plural} {from_one}, counting from 1 (index "
        f"{from_zero} from 0)"
    )


def psis(
    fit: Fit, outcome: OutcomeNames = None, n: int | None = None, *, pointwise: bool = False, seed: Seed = None
) -> Any:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling. The table by row adds Pareto `k`."""
    table = _scores(fit, "psis", outcome, n, seed, lambda block: _psis_columns(block, pointwise))
    if found := influential_rows(table):
        warn(
            BayesWarning(
                f"{found}, so the score is unreliable",
                hint="look at those rows, try a likelihood with heavier tails, or use kfold",
            )
        )
    return table if pointwise else totals(table)


def _refuse_different_outcomes(fits: Mapping[str, Fit], outcome: OutcomeNames) -> None:
    (first, own), *others = ((name, chosen_observations(fit.program, outcome)) for name, fit in fits.items())
    for name, theirs in others:
        for ours, other in zip(own, theirs, strict=False):
            if (
                len(own) == len(theirs)
                and np.array_equal(ours.rows, other.rows)
                and ours.values.shape == other.values.shape
                and np.allclose(ours.values, other.values, rtol=1e-12, atol=0)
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


def compare(
    *fits: Any,
    func: Callable[..., Any] | str = psis,
    outcome: OutcomeNames = None,
    n: int | None = None,
    seed: Seed = None,
    **named: Fit,
) -> pd.DataFrame:
    """The fits from best to worst, with each one's difference from the best, that difference's se, and its weight."""
    models, entropy = named_fits("compare", fits, named), int(generator(seed).integers(2**63))
    score = (
        func if callable(func) else {"psis": psis, "waic": waic}[one_of(str(func).lower(), "func", ("psis", "waic"))]
    )
    outcome = outcome if outcome is None or isinstance(outcome, str) else list(outcome)
    _refuse_different_outcomes(models, outcome)
    tables = {}
    for name, fit in models.items():
        with holding_warnings() as held:
            # One seed for all, so that kfold gives each the same folds.
            tables[name] = score(fit, outcome=outcome, pointwise=True, seed=entropy, **({} if n is None else {"n": n}))
        for warning in held:
            warn(BayesWarning(f"for '{name}', {warning.problem}", warning.span, warning.hint))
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
