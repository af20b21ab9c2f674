"""Censoring and weights."""

import numpy as np

from laws.features import feature


def censor(model, outcome, sides):
    """Censors about half the rows, each on one of these sides, and takes the simulated value as the limit."""
    y, flag, top = outcome.name, model.column("side", draw=int), model.column("top", draw=lambda: np.nan)
    rows = outcome.rows()
    for row, side in zip(rows, model.rng.permutation(np.resize([*sides, None], len(rows))), strict=True):
        law = outcome.law(row, model.unknowns)
        # For a count, "above" and "below" leave out the limit, and an interval includes both its ends.
        below = row[y] - law.whole
        if side == "right" and law.above(row[y]) > 1e-6:
            row[flag], outcome.intervals[row["row"]] = 1, (row[y], np.inf)
        elif side == "left" and law.at_most(below) > 1e-6:
            row[flag], outcome.intervals[row["row"]] = 2, (-np.inf, below)
        elif side == "upper":
            row[top] = row[y] + 1
            outcome.intervals[row["row"]] = (below, row[top])
    if y in model.logged:
        model.logged.add(top)
    texts = {"right": f"{flag} == 1", "left": f"{flag} == 2", "upper": f"log({top})" if y in model.logged else top}
    outcome.modifiers.append(f"censored({', '.join(f'{side} = {texts[side]}' for side in sides)})")


@feature("right censoring", "modifier", traits=["censored"], excludes=["censored"])
def right_censoring(model, outcome):
    censor(model, outcome, ["right"])


@feature("censoring of every kind", "modifier", traits=["censored"], excludes=["censored"])
def any_censoring(model, outcome):
    censor(model, outcome, ["right", "left", "upper"])


def weigh(model, outcome, choices):
    outcome.weights = model.column("weight", draw=lambda: model.rng.choice(choices))
    outcome.modifiers.append(f"weights({outcome.weights})")


@feature("whole weights", "modifier", traits=["weighted"], excludes=["weighted"])
def whole_weights(model, outcome):
    weigh(model, outcome, [1, 2, 3])


@feature("fractional weights", "modifier", traits=["weighted"], excludes=["weighted"])
def fractional_weights(model, outcome):
    model.rows_can_repeat = False
    weigh(model, outcome, [0, 0.4, 1, 1.7, 2.5])
