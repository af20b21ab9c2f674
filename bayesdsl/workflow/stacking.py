"""ensemble: the mixture of some fits that best predicts each row when it is left out."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed
from bayesdsl.errors import BayesError
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.predict.ensembles import Ensemble
from bayesdsl.posterior.scores.criteria import OutcomeNames
from bayesdsl.posterior.summaries import named_fits
from bayesdsl.workflow.comparison import scores_by_row
from bayesdsl.workflow.leave_one_out import psis


def ensemble(
    *fits: Any,
    func: Any = psis,
    outcome: OutcomeNames = None,
    n: int | None = None,
    refit: bool = False,
    seed: Seed = 0,
    **named: Fitted,
) -> Ensemble:
    """The fits with their stacking weights, for `link`, `sim`, `contrast`, `slopes` and `plot_fit`.

    The other arguments are those of `compare`.

    Its predictions have the names that all the models share, matched by label. `sim` numbers categories as the first
    does.
    """
    models = named_fits("ensemble", fits, named, ("func", "outcome", "n", "refit", "seed"))
    tables = scores_by_row(models, func, outcome, n, refit, seed)
    # Several outcomes of one row are one observation.
    levels = [[name for name in table.index.names if name != "outcome"] for table in tables.values()]
    logs = np.column_stack(
        [-0.5 * x.iloc[:, 0].groupby(own).sum() for x, own in zip(tables.values(), levels, strict=True)]
    )
    if not np.isfinite(logs.max(1)).all():
        raise BayesError("some rows are impossible under every model, so no weights are better than others")
    # The copies of a weighted row are each an observation.
    first, counts = next(iter(tables.values())), np.ones(len(logs))
    if "copies" in first:
        counts = np.maximum(first["copies"].groupby(levels[0]).max().to_numpy(), 1)
    return Ensemble(models, pd.Series(stacking_weights(logs / counts[:, None], counts), list(models), name="weight"))


def stacking_weights(logs: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """The weights that maximise the log score of the mixture, for log densities as rows by models.

    Each row counts once, or `counts` times.
    """
    from scipy import optimize

    densities, size = np.exp(logs - logs.max(1, keepdims=True)), logs.shape[1]
    shares = np.full(len(logs), 1 / len(logs)) if counts is None else counts / counts.sum()

    # With the sum of the weights added, the least loss is where they sum to 1, and bounds are the only constraint.
    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = densities @ weights
        return weights.sum() - shares @ np.log(mixed), 1 - (shares / mixed) @ densities

    start, options = np.full(size, 1 / size), {"ftol": 1e-15, "gtol": 1e-10}
    optimum = optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=[(1e-12, None)] * size, options=options
    )
    return np.asarray((weights := optimum.x.round(10)) / weights.sum())
