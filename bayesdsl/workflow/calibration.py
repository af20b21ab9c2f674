"""calibrate: simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman 2018)."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl import switches
from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.library.baselines import baseline_parameters
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.messages.of_modifiers import not_calibrated
from bayesdsl.compiler.query.regimens import unmeasured_rows
from bayesdsl.compiler.query.scenario import Question
from bayesdsl.compiler.query.substitutes import downstream
from bayesdsl.compiler.query.trials import derived_trials
from bayesdsl.compiler.transform.gaussian.knots import kriged
from bayesdsl.compiler.transform.gaussian.marginal import process_variables
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError, BayesWarning, FitError, holding_warnings, listing, warn
from bayesdsl.fitting.fit import fit
from bayesdsl.fitting.problem import Recipe, read_problem
from bayesdsl.model import ModelLike
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.outputs import Outputs
from bayesdsl.posterior.predict.extraction import prior_draws
from bayesdsl.posterior.predict.query import Query
from bayesdsl.posterior.predict.source import Source
from bayesdsl.workflow.recensoring import recensored
from bayesdsl.workflow.workers import run_all

_DRAWS = 99
_BINS = 10


@dataclass(frozen=True, repr=False, eq=False)
class Calibration:
    """Where each true value fell among its posterior's draws. If the fitter is right, the ranks are uniform."""

    # Simulations by elements: how many of the draws lay below the true value.
    ranks: pd.DataFrame
    draws: int
    # The simulations in which the fitter gave no answer, and in which it warned.
    failed: int
    warned: int

    @property
    def coverage(self) -> pd.DataFrame:
        """How often the central 50% and 90% intervals held the truth, and a chi-squared test of uniform ranks."""
        from scipy.special import chdtrc

        shares = (self.ranks + 0.5) / (self.draws + 1)
        counts = np.array([np.bincount((_BINS * shares[name]).astype(int), minlength=_BINS) for name in shares])
        even = len(shares) / _BINS
        table = pd.DataFrame({f"{width:.0%}": ((shares - 0.5).abs() < width / 2).mean() for width in (0.5, 0.9)})
        return table.assign(p_uniform=chdtrc(_BINS - 1, (np.square(counts - even) / even).sum(1)))

    def plot(self) -> Any:
        from bayesdsl.plots.ranks import plot_calibration

        return plot_calibration(self)

    def __repr__(self) -> str:
        table = self.coverage
        off = table.index[table["p_uniform"] < 0.01 / len(table)]
        verdict = f"The ranks of {listing(off)} are not uniform." if len(off) else "The ranks look uniform."
        heading = (
            f"Calibration on {len(self.ranks):,} simulations ({self.failed:,} more failed; {self.warned:,} warned)"
        )
        return f"{heading}\n{table.round(3)}\n{verdict}"


def calibrate(
    model: ModelLike,
    data: Any = None,
    fitter: Callable[..., Fit] = fit,
    n: int = 200,
    executor: Executor | None = None,
    *,
    seed: Seed = None,
    constraints: Any = None,
) -> Calibration:
    """Draws parameters from the prior and outcomes from them, refits `n` times, and ranks the true values.

    `data` gives the predictors and the number of rows; the values of any outcome in it are not used.

    Fake outcomes are censored as the real ones were. Weights are refused, and the parameters of the baseline of dcox
    are not ranked. The result has `ranks`, `coverage` and `plot()`. `executor` runs the fits, as in `kfold`.
    """
    if not callable(fitter):
        raise BayesError(f"fitter must be a function such as fit, quap or ulam, not {fitter!r}")
    problem, rng = read_problem(model, data, constraints), generator(seed)
    if not problem.program.likelihood and (modified := [s for s in problem.model.statements if s.modifiers]):
        raise not_calibrated(modified[0].left.span, "only its real values can show how its rows are recorded")
    recipe = Recipe.of(problem.model, problem.program)
    results = run_all(_rank_once, [(recipe, fitter, int(rng.integers(2**63))) for _ in range(whole(n, "n"))], executor)
    ranks, errors = [r[0] for r in results if isinstance(r, tuple)], [r for r in results if isinstance(r, FitError)]
    if not ranks:
        raise errors[0]
    if errors:
        warn(
            BayesWarning(
                (
                    f"{len(errors):,} of the {len(results):,} fits failed and are left out, which may bias the "
                    f"ranks; in the first, {errors[0].problem}"
                ),
                errors[0].span,
            )
        )
    names = _ranked(problem.program).free_elements()
    # An element that never varies, such as the diagonal of a correlation matrix, has no rank.
    table = pd.DataFrame(ranks, columns=names).dropna(axis=1).astype(int)
    return Calibration(table, _DRAWS, len(errors), sum(r[1] for r in results if isinstance(r, tuple)))


def _absent_outcomes(program: Program) -> list[str]:
    """With no outcome in the data, they are the names that nothing else uses."""
    return [] if program.likelihood else [name for name in program.parameters if name not in program.ir.used]


def _ranked(program: Program) -> Outputs:
    """The parameters that have true values. Each fit to fake data chooses its own knots for a baseline or a process."""
    at_knots = [v.key for v in process_variables(program)] if kriged(program) else []
    left_out = {*_absent_outcomes(program), *program.ir.imputed, *baseline_parameters(program.ir), *at_knots}
    if not (names := program.parameters.keys() - left_out):
        raise BayesError("the model has no parameter that can be ranked against its true value")
    return Outputs.of(program).only(names)


def _fake_outcomes(program: Program, truth: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, Column]:
    outcomes = list(outcomes_of(program.ir))
    if hidden := [name for name in outcomes if name not in program.table] + [*derived_trials(program.ir)]:
        raise BayesError(
            f"'{hidden[0]}' is computed from the data, so fake data cannot be made for it", hint="make it a column"
        )
    for name in downstream(program.ir, outcomes) & program.ir.sequences.keys() & program.parameters.keys():
        problem = f"'{name}' is hidden and looks back at an outcome, so it has no prior apart from the data"
        raise BayesError(problem, program.ir.sites[name].span)
    drawn = Query(program, Question(redrawn=outcomes)).draw(Source(program, Draws(truth), 1, rng), outcomes)
    for name in outcomes:
        if np.isnan(drawn[name]).all():
            raise FitError(
                f"the prior gave the distribution of '{name}' an invalid argument, so there was no data to fit"
            )
    # A draw numbers text from 1, and a column from 0.
    columns = {name: program.table[name] for name in outcomes}
    values = {name: np.where(unmeasured_rows(program, name), np.nan, drawn[name][0]) for name in outcomes}
    fakes = {name: replace(x, values=values[name] - float(bool(x.text))) for name, x in columns.items()}
    return recensored(program, fakes) | {name: Column(truth[name][0]) for name in _absent_outcomes(program)}


def _rank_once(recipe: Recipe, fitter: Callable[..., Fit], seed: int) -> tuple[np.ndarray, bool] | FitError:
    """Simulates one data set and fits it. Gives the true values' ranks and whether it warned, or else its error."""
    program, rng = recipe.problem().program, np.random.default_rng(seed)
    ranked = _ranked(program)
    options: dict[str, Any] = {"seed": rng} if "seed" in inspect.signature(fitter).parameters else {}
    if recipe.settings.constraints:
        options["constraints"] = recipe.settings.constraints
    # Fake data may lack the top category, so a start keeps the number of cutpoints.
    if start := {
        v.key: np.linspace(-1, 1, v.node.size)
        for v in program.variables
        if v.structure == "ordered" and v.node.ndim == 1 and all(end is None for end in v.distribution.range())
    }:
        options["start"] = start
    # How rows merge depends on the outcomes, and would call for new compilations.
    with holding_warnings() as held, switches.disabled("merge_rows"):
        truth = prior_draws(program, 1, rng)
        try:
            result = fitter(recipe.model, recipe.columns | _fake_outcomes(program, truth, rng), **options)
            draws = ranked.flatten(result.draws(_DRAWS, rng))
        except FitError as error:
            return error
    true = ranked.flatten(truth)
    # Ties, as on a grid, are broken at random.
    ranks = (draws < true).sum(0) + rng.integers((draws == true).sum(0) + 1)
    varies = np.ptp(np.vstack([draws, true]), 0) > 1e-14 * np.abs(true[0])
    # The data may well settle a discrete unknown.
    is_discrete = np.concatenate([np.full(len(free), program.ir.is_whole(name)) for name, free in ranked.free.items()])
    return np.where(varies | is_discrete, ranks, np.nan), bool(held)
