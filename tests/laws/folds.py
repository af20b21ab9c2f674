"""The law of a fold: it has the density of a fit by hand to the other rows, and scores its own rows by that fit."""

import numpy as np

from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.workflow.cross_validation import folds_of
from bayesdsl.workflow.folds import held_out_scores, without_fold
from laws.summing import sum_by_elimination


def _generators_density(case, fold, with_its_rows):
    """With each of the fold's rows weighted by the share of it that stays in."""
    model, outcome = case.model, case.outcome
    left_out = {case.rows[k]["row"]: share for k, share in zip(fold.rows, fold.shares, strict=True)}
    start = min(case.rows[k]["t"] for k in fold.rows) if fold.future else np.inf

    def share(own, row):
        if own is outcome and row["row"] in left_out:
            return 1 if with_its_rows else 1 - left_out[row["row"]]
        # An imputed cell keeps its line.
        return row["t"] < start or row["row"] in own.missing

    def term(own, row):
        return lambda unknowns: share(own, row) * own.term(row)(unknowns)

    terms = [term(own, row) for own in model.outcomes for row in own.rows() if share(own, row)]
    return float(sum_by_elimination(model.terms + terms, model.ranges))


def _has_series(case):
    """Whether each of the model's sequences has one series or more for each label of `g`."""
    grids = case.fit.program.ir.time_grids
    return bool(grids) and all(grid.clock.group == "g" for grid in grids)


def fold(case):
    """The density of the first fold, and its score, at the generator's values."""
    # The generator adds a predictor's own line, and a second column of an outcome, in one piece.
    if not case.model.exact or case.has("predictor") and case.has("missing") or len(case.outcome.columns) > 1:
        return None, None
    fit, is_by_group = case.fit, _has_series(case) and (case.has("chain") or bool(case.model.of_labels))
    # Rows that share an unknown have no future that can be left out, and two times have no one future.
    is_tied = case.has("chain") or (case.model.of_labels and fit.program.ir.sequences)
    times = {grid.clock.time for grid in fit.program.ir.time_grids}
    if ((is_tied or len(times) > 1) and not is_by_group) or case.has("no row"):
        return None, None
    # In a dict, an outcome that shares no column with the others is a table of its own.
    if len({line.batch[:1] for line in fit.program.ir.lines if line.outcome}) > 1:
        return None, None
    labels = fit.program.column("g") if is_by_group else None
    own = folds_of(fit, case.name, None, labels, None, np.random.default_rng(0))[0]
    program, kept = without_fold(fit.program, own)
    draws, smooth = fit.draws(1, np.random.default_rng(0)), continuous(kept)
    density = evaluate([natural_log_density(smooth)], smooth.variable_draws(draws), 1)[0][0]
    scores = held_out_scores(fit, fit.program, program, own, draws)
    score = scores.to_numpy() @ own.shares[np.searchsorted(own.rows, scores.index.get_level_values("row"))]
    without, both = (_generators_density(case, own, with_its_rows) for with_its_rows in (False, True))
    # The scores of rows that share a discrete unknown are for one draw of it, or given the other rows of their fold.
    return ([without], [density]) if case.model.ranges else ([without, both - without], [density, score])


LAWS = (fold,)
