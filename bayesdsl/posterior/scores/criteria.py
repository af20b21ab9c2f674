"""WAIC and PSIS. Scores are on the deviance scale: smaller is better."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.discrete.units import without_single_unknowns
from bayesdsl.engines.importance.pareto import largest_reliable_k, leave_one_out
from bayesdsl.errors import BayesError, BayesWarning, listing, warn
from bayesdsl.posterior.fitted import Fitted, require_fit
from bayesdsl.posterior.pointwise import Observations, chosen_observations, rows_on_a_bound
from bayesdsl.posterior.representations import evenly_spaced
from bayesdsl.posterior.scores.own_effects import integrated_blocks

Array = np.ndarray
OutcomeNames = str | Iterable[str] | None
Score = Callable[[Array], dict[str, Array]]
DEFAULT_DRAWS = 4000
# A row whose log likelihood varies less than this has importance weights too even to need smoothing.
_EVEN_WEIGHTS = 1e-3
# With more rows than this, effects are first integrated out under a few draws, which serve where the result is steady.
_MANY_ROWS, _FEW_DRAWS, _STEADY = 200, 400, 0.02
# From Vehtari, Gelman and Gabry (2017).
_LARGEST_WAIC_PENALTY = 0.4


def log_mean_exp(block: Array) -> Array:
    """The log of the mean of the exponentials, along the last axis."""
    top = np.where(np.isfinite(top := block.max(-1)), top, 0)
    terms = block - top[..., None]
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(np.exp(terms, out=terms).mean(-1)))


def _lppd_and_variance(block: Array) -> dict[str, Array]:
    gaps = block - block.mean(1, keepdims=True)
    return {"lppd": log_mean_exp(block), "variance": np.einsum("ij,ij->i", gaps, gaps) / (block.shape[1] - 1)}


def _psis_columns(block: Array, every_k: bool) -> dict[str, Array]:
    columns = _lppd_and_variance(block)
    left_out, k = leave_one_out(block, every_k | (columns["variance"] > _EVEN_WEIGHTS))
    return columns | {"left_out": left_out, "k": k}


def _scored(
    outcome: Observations, variables: Mapping[str, Array], count: int, score: Score, may_be_impossible: bool = False
) -> pd.DataFrame:
    """A table of the scores of one outcome's rows.

    A row with a weight above 1 is scored as one of so many copies, and each score counts that many times.
    """
    places, parts, weights = [], [], outcome.weights()
    for rows, block in outcome.blocks(variables, count):
        if (bad := ~(block.sum(1) < np.inf if may_be_impossible else np.isfinite(block.sum(1)))).any():
            problem = f"some draws make '{outcome.name}' impossible in row {rows[bad][0] + 1:,}, so it has no score"
            raise BayesError(problem, hint="the quadratic approximation is poor here; use fit( ) or ulam( )")
        places.append(rows)
        copies = np.maximum(weights[np.searchsorted(outcome.rows, rows)], 1)
        scores = score(block / copies[:, None] if copies.max() > 1 else block)
        parts.append({name: x if name == "k" else copies * x for name, x in scores.items()})
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pd.DataFrame(columns, np.concatenate(places)).sort_index().rename_axis("row")


def _each_outcome(
    fit: Fitted, chosen: Sequence[Observations], draws: Mapping[str, Array], table_of: Callable[..., pd.DataFrame]
) -> pd.DataFrame:
    count, variables = len(next(iter(draws.values()))), fit.program.variable_draws(draws)
    tables = {outcome.name: table_of(outcome.by_unit(), variables, count) for outcome in chosen if len(outcome.rows)}
    return pd.concat(tables, names=["outcome"]) if len(chosen) > 1 else tables[chosen[0].name]


def lppd_by_row(fit: Fitted, chosen: Sequence[Observations], draws: Mapping[str, Array], held_out: bool) -> pd.Series:
    """The log of each observation's mean likelihood. One that the fit has not seen may be impossible in some draws."""
    table_of = functools.partial(_scored, score=lambda block: {"lppd": log_mean_exp(block)}, may_be_impossible=held_out)
    return _each_outcome(fit, chosen, draws, table_of)["lppd"]


def draws_for(fit: Fitted, name: str, n: int | None, seed: Seed) -> tuple[dict[str, Array], int]:
    count = fit.default_draws(DEFAULT_DRAWS) if n is None else whole(n, "n")
    if count < 50:
        raise BayesError(f"{name} needs at least 50 draws, not {count}")
    return fit.draws(count, generator(seed)), count


def standard_error(table: pd.DataFrame, values: Array) -> float:
    """The standard error of a sum over rows.

    Several outcomes of one row count as one observation, and so does a group left out whole.
    """
    sums = pd.Series(values, table.index).groupby(level=-1).sum().to_numpy()
    counts = np.ones(len(sums))
    if "copies" in table and table.index.names[-1] != "group":
        weights = table["copies"].groupby(level=-1).max().to_numpy()
        sums, counts = sums[weights > 0], np.maximum(weights[weights > 0], 1)
    if (total := counts.sum()) < 2 or not np.isfinite(sums).all():
        return math.nan
    return math.sqrt(total / (total - 1) * (counts @ np.square(sums / counts - sums.sum() / total)))


def totals(table: pd.DataFrame) -> pd.Series:
    summary = table.iloc[:, :3].sum()
    summary["se"] = standard_error(table, table.iloc[:, 0].to_numpy())
    return summary.rename(table.attrs.get("left out"))


def by_units(table: pd.DataFrame, chosen: Sequence[Observations]) -> pd.DataFrame:
    """The table with the rows' weights as `copies`, if they have any.

    Where there are discrete unknowns, it says what was left out, and has those units' labels.
    """
    if np.any((weights := np.concatenate([outcome.by_unit().weights() for outcome in chosen])) != 1):
        table = table.assign(copies=weights)
    if not (unit_sets := [outcome.units for outcome in chosen if outcome.units]):
        return table
    if any(outcome.unit != unit_sets[0].name for outcome in chosen):
        units = " and ".join(f"'{outcome.name}' one {outcome.unit}" for outcome in chosen)
        raise BayesError(f"scores leave out of {units} at a time, so they cannot be added", hint="choose one outcome")
    if labels := {row: label for units in unit_sets for row, label in units.labels.items()}:
        table = table.rename(labels, level=-1).rename_axis([*table.index.names[:-1], unit_sets[0].name])
    table.attrs["left out"] = f"leaving out one {unit_sets[0].name} at a time"
    return table


def rows_above(values: pd.Series, limit: float, what: str) -> str | None:
    """The rows in which a value passes its limit, worst first, in words."""
    high = values[~(values <= limit)].sort_values(ascending=False)
    rows = list(dict.fromkeys(high.index.get_level_values(-1)))
    if not rows:
        return None
    if (unit := high.index.names[-1]) != "row":
        return f"{what} is above {limit:.2g} (up to {high.iloc[0]:.2f}) for {unit} {listing(rows, 10, quote=False)}"
    plural = "s" if len(rows) > 1 else ""
    from_one, from_zero = (listing((row + first for row in rows), 10, quote=False) for first in (1, 0))
    return (
        f"{what} is above {limit:.2g} (up to {high.iloc[0]:.2f}) in row{plural} {from_one}, counting from 1 (index "
        f"{from_zero} from 0)"
    )


def waic(
    fit: Fitted, outcome: OutcomeNames = None, n: int | None = None, *, pointwise: bool = False, seed: Seed = None
) -> Any:
    """The widely applicable information criterion, with `lppd`, `penalty` and `se`; or a table of them by row.

    It is on the deviance scale, so smaller is better. A model with several outcomes needs `outcome`, a name or a list.
    Imputed cells are not scored, and a censored row is scored by the probability of its interval. A whole column under
    one multi_normal is scored row by row, each given the others. A row with a weight above 1 counts as that many
    copies, of which one is left out; the table by row then has `copies`. Rows that share a discrete unknown, and the
    options of one choice, are left out together.
    """
    chosen = chosen_observations(require_fit(fit, "waic").program, outcome)
    draws, _ = draws_for(fit, "waic", n, seed)
    columns = _each_outcome(fit, chosen, draws, functools.partial(_scored, score=_lppd_and_variance))
    lppd, penalty = columns["lppd"], columns["variance"]
    table = by_units(pd.DataFrame({"waic": -2 * (lppd - penalty), "lppd": lppd, "penalty": penalty}), chosen)
    of_one_copy = table["penalty"] / np.maximum(table.get("copies", 1), 1)
    if too_high := rows_above(of_one_copy, _LARGEST_WAIC_PENALTY, "the penalty"):
        warn(BayesWarning(f"{too_high}, so WAIC is unreliable", hint="use psis or kfold"))
    return table if pointwise else totals(table)


def _without_own_effects(
    program: Program, outcome: Observations, draws: Mapping[str, Array], count: int
) -> pd.DataFrame:
    """`left_out` and `k` for the rows that have an effect of their own."""
    parts, unsteady = [np.zeros((0, 3))], outcome.rows
    if len(outcome.rows) > _MANY_ROWS and count > 2 * _FEW_DRAWS:
        few, unsteady = {key: x[evenly_spaced(_FEW_DRAWS, count)] for key, x in draws.items()}, outcome.rows[:0]
        for rows, block in integrated_blocks(program, outcome, few, _FEW_DRAWS):
            steady = block.var(1) < _STEADY
            parts.append(np.column_stack([rows, *leave_one_out(block, np.zeros(len(rows), bool))])[steady])
            unsteady = np.append(unsteady, rows[~steady])
    for rows, block in integrated_blocks(program, outcome.among(unsteady), draws, count):
        parts.append(np.column_stack([rows, *leave_one_out(block, block.var(1) > _EVEN_WEIGHTS)]))
    table = pd.DataFrame(np.vstack(parts), columns=["row", "left_out", "k"]).astype({"row": int})
    # Of a row's several effects, the one that leaves the most even weights is integrated out.
    return table.sort_values("k").drop_duplicates("row").set_index("row")


def psis_table(
    fit: Fitted, chosen: Sequence[Observations], draws: Mapping[str, Array], every_k: bool = False
) -> pd.DataFrame:
    """The pointwise scores by Pareto-smoothed importance sampling.

    Without `every_k`, rows whose weights are nearly even get a Pareto k of 0.
    """

    def table_of(outcome: Observations, variables: Mapping[str, Array], count: int) -> pd.DataFrame:
        table = _scored(outcome, variables, count, lambda block: _psis_columns(block, every_k))
        if (summed := without_single_unknowns(fit.program, outcome.name)) is not None:
            steadier = _scored(replace(outcome, terms=[summed]), variables, count, lambda x: _psis_columns(x, every_k))
            table[["left_out", "k"]] = steadier[["left_out", "k"]]
        # The other copies of a weighted row still hold its effect in place.
        single = outcome.among(outcome.rows[outcome.weights() <= 1])
        integrated = _without_own_effects(fit.program, single, variables, count)
        table.loc[integrated.index, ["left_out", "k"]] = integrated
        # No weights can reach the values that such a row rules out.
        table.loc[rows_on_a_bound(single, variables, count), "k"] = np.inf
        return table

    table = _each_outcome(fit, chosen, draws, table_of)
    lppd, left_out = table["lppd"], table["left_out"]
    return by_units(
        pd.DataFrame({"psis": -2 * left_out, "lppd": lppd, "penalty": lppd - left_out, "k": table["k"]}), chosen
    )


def influential_rows(table: pd.DataFrame, count: int) -> str | None:
    """The rows whose Pareto k is too high for `count` draws, in words."""
    return rows_above(table["k"], largest_reliable_k(count), "Pareto k")
