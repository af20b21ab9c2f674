"""Refitting without some rows, and scoring those rows. `kfold` and the refits of `psis` both do it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.compiler.lower.terms import select_term_rows
from bayesdsl.distributions.modified import Kind, as_recorded, record_of, without_record
from bayesdsl.errors import BayesError, BayesWarning, holding_warnings, warn
from bayesdsl.fitting.fit import fit_problem
from bayesdsl.fitting.grid import grid_problem
from bayesdsl.fitting.marginalise.open_counts import with_cutoff_for
from bayesdsl.fitting.problem import Problem, Recipe
from bayesdsl.fitting.quap import quap_problem
from bayesdsl.graph import arrays
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.pointwise import (
    Observations,
    chosen_observations,
    data_rows,
    given_other_rows,
    is_whole_column,
)
from bayesdsl.posterior.scores.criteria import lppd_by_row
from bayesdsl.workflow.outcome_summaries import described_columns, summarised_without
from bayesdsl.workflow.workers import run_all

Array = np.ndarray


@dataclass(frozen=True)
class Fold:
    """Some rows of some outcomes, to be scored by a fit that has not seen them."""

    outcomes: Sequence[str]
    # In rising order, and with all the rows that share a unit with them.
    rows: Array
    # The share of each row's weight that is left out: less than 1 if the row stands for several, and some stay in.
    shares: Array
    # If it leaves out the future: the rows of each line that lie in it, by the line's place in the model.
    future: Mapping[int, Array] | None = None

    def left_out(self, program: Program, term: Term) -> Array:
        """The share of each of a term's rows."""
        rows = np.arange(term.value.size) if is_whole_column(term) else data_rows(term)
        if self.future is not None:
            places = [place for place, line in enumerate(program.ir.lines) if line is term.line]
            return np.isin(rows, self.future.get(places[0], []) if places else []).astype(float)
        if term.outcome not in self.outcomes:
            return np.zeros(len(rows))
        return np.asarray(pd.Series(self.shares, self.rows).reindex(rows, fill_value=0.0))


def score_folds(
    fit: Fitted, folds: Sequence[Fold], count: int, rng: np.random.Generator, executor: Executor | None, called: str
) -> list[pd.Series]:
    """For each fold, the log predictive density of its rows, as `lppd_by_row` gives it. A warning says `called`."""
    recipe = Recipe.of(fit.model, fit.program)
    results = run_all(_score, [(recipe, fit.method, x, count, int(rng.integers(2**63))) for x in folds], executor)
    if troubled := [warnings[0] for _, warnings in results if warnings]:
        problem = f"in {len(troubled)} of the {len(folds)} {called}, {troubled[0].problem}"
        warn(BayesWarning(problem, troubled[0].span, troubled[0].hint))
    return [scores for scores, _ in results]


def _score(recipe: Recipe, method: str, fold: Fold, count: int, seed: int) -> tuple[pd.Series, list[BayesWarning]]:
    whole, rng = recipe.problem().program, np.random.default_rng(seed)
    program, kept = without_fold(whole, fold)
    problem = Problem(recipe.model, kept)
    with holding_warnings() as held:
        refit = (
            quap_problem(problem)
            if method == "quap"
            else grid_problem(problem)
            if method == "grid"
            else fit_problem(problem, rng, count)
        )
    return held_out_scores(refit, whole, program, fold, refit.draws(count, rng)), held


def without_fold(whole: Program, fold: Fold) -> tuple[Program, Program]:
    """The model with summaries that have not seen the fold: with all the rows, and with only the others."""
    program = summarised_without(whole, _hidden_cells(whole, fold))
    terms = [kept for term in program.terms for kept in _without(term, fold.left_out(program, term))]
    return program, replace(program, terms=terms)


def held_out_scores(
    refit: Fitted, whole: Program, program: Program, fold: Fold, draws: Mapping[str, Array]
) -> pd.Series:
    """The scores of a fold's rows in `program`, on the scale that they have in `whole`."""
    chosen = chosen_observations(with_cutoff_for(program, draws), fold.outcomes)
    scores = lppd_by_row(refit, [own.among(fold.rows) for own in chosen], draws, held_out=True)
    if program is not whole:
        pairs = zip(chosen_observations(whole, fold.outcomes), chosen, strict=True)
        scores += np.concatenate([_log_jacobian(*pair, fold.rows) for pair in pairs])
    return scores


def _hidden_cells(program: Program, fold: Fold) -> dict[str, Array]:
    """For each column, the rows that are left out altogether."""
    hidden: dict[str, Array] = {}
    for term in (term for term in program.terms if term.line.involves_data):
        rows = np.flatnonzero(fold.left_out(program, term) == 1)
        rows = rows if term.rows is None else term.rows[rows]
        if len(rows):
            for name in described_columns(program.ir, term.line):
                if program.table[name].values.ndim:
                    hidden[name] = np.union1d(hidden.get(name, rows), rows)
    return hidden


def _without(term: Term, shares: Array) -> list[Term]:
    """The rows are taken away, since with a weight of 0 they would still have to be possible."""
    if not shares.any():
        return [term]
    if is_whole_column(term):
        # The density of the others is that of all, over that of one row given the others.
        (row,) = np.flatnonzero(shares).tolist()
        return [term, replace(term, outcome=None, distribution=None, custom=-arrays.pick(given_other_rows(term), row))]
    if term.scored is not None:
        # An imputed cell needs its line whichever fold it is in.
        shares = shares * term.scored.reshape(len(shares), -1).all(1)
    if (shares == 1).all():
        return []
    if term.distribution and (record := record_of(term.distribution)):
        *rest, weight = (x[..., 0] if term.distribution.support.rank else x for x in record)
        weight = (np.broadcast_to(weight, term.shape).T * (1 - shares)).T
        term = replace(term, distribution=as_recorded(without_record(term.distribution), *rest, weight))
    return [select_term_rows(term, np.flatnonzero(shares < 1))] if term.shape else [term]


def _log_jacobian(whole: Observations, own: Observations, rows: Array) -> Array:
    """A fold has its own standardize(y). This takes the scores of some rows back to the scale of all the data."""
    logs = np.zeros(len(own.rows))
    kind, _, _, weight = own.recorded()
    for before, after in zip(whole.values.T, own.values.T, strict=True):
        if np.array_equal(before, after):
            continue
        slope, intercept = np.polyfit(before, after, 1)
        is_linear = np.allclose(after, intercept + slope * before, rtol=0, atol=1e-8 * np.ptp(after))
        if not is_linear or np.any(own.counted() != 0):
            problem = f"the values of '{own.name}' depend on the rows that a fold leaves out"
            raise BayesError(problem, own.terms[0].line.span, "write a number in place of the summary")
        logs += np.log(abs(slope)) * weight * (kind == Kind.EXACT)
    units = own.units.first[own.rows] if own.units else own.rows
    return np.asarray(pd.Series(logs, units)[np.isin(own.rows, rows)].groupby(level=0).sum())
