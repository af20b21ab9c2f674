"""An outcome beside the data sets that a fit simulates for it, where a weight counts as that many rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.ir.outcomes import Target, outcomes_of
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.program import Record
from bayesdsl.compiler.lower.records import read_record
from bayesdsl.compiler.lower.terms import rows_where
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.predict.calls import sim
from bayesdsl.posterior.predict.extraction import extract_samples
from bayesdsl.posterior.views.outcome_view import OutcomeView, on_the_left

Array = np.ndarray
_USUAL_VALUES, _MOST_VALUES = 5_000_000, 20_000_000
_FEWEST_SETS, _FEWEST_WEIGHTED_SETS, _MOST_SETS = 50, 200, 4000


@dataclass(frozen=True, eq=False)
class Replicates:
    """An outcome's observed values, beside data sets that were simulated for them.

    A row of weight 3 is here three times, and each of those copies is simulated by itself.
    """

    # For each copy: its row among the outcome's flattened values, how many rows it stands for, and what was observed.
    rows: Array
    weights: Array
    observed: Array
    # Data sets by copies.
    simulated: Array
    # Whether some rows weigh too much to get all their copies, so that the simulations vary more than they should.
    is_short_of_copies: bool

    def among(self, kept: Array) -> Replicates:
        rows, weights, observed = self.rows[kept], self.weights[kept], self.observed[kept]
        return Replicates(rows, weights, observed, self.simulated[:, kept], self.is_short_of_copies)

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size, which is the number of copies if they weigh alike."""
        return float(self.weights.sum() ** 2 / np.square(self.weights).sum())


def _records(outcome: OutcomeView) -> list[tuple[Target, Array, Record]]:
    """For each of its lines that has weights or censoring: the rows where it holds, and how they were recorded."""
    program, records = outcome.fit.program, []
    binder = Binder(program.ir, program.table).observed
    for target in outcomes_of(program.ir)[outcome.name]:
        if (line := target.line).modifiers:
            record = read_record(binder, line, binder.value(line.value))
            length = len(np.atleast_1d(record.kind))
            holds = rows_where(binder.value(line.condition), length) if line.condition else np.array(True)
            records.append((target, _flattened(holds, outcome), record))
    return records


def _flattened(values: Array, outcome: OutcomeView) -> Array:
    """What is said of each row, for each of the outcome's values."""
    shape = outcome.observed.shape
    return np.broadcast_to(values.reshape(values.shape + (1,) * (len(shape) - values.ndim)), shape).ravel()


def weights_of(outcome: OutcomeView) -> Array:
    """The weight of each of the outcome's flattened values: 1, unless its line has weights( )."""
    return _flattened(outcome.weights, outcome)


def replicate(fit: Fit, outcomes: Sequence[OutcomeView], n: int | None, rng: np.random.Generator) -> list[Replicates]:
    """`n` data sets for each outcome, or as many as their size allows."""
    weights, names = [weights_of(outcome) for outcome in outcomes], [outcome.name for outcome in outcomes]
    cells = sum(map(len, weights))
    room = _MOST_VALUES // ((n or _FEWEST_WEIGHTED_SETS) * (cells + fit.outputs.draw_size))
    copies = max(1, min(room, round(max(x.max() for x in weights))))
    fewest = _FEWEST_SETS if copies == 1 else _FEWEST_WEIGHTED_SETS
    count = n or int(np.clip(_USUAL_VALUES // (cells * copies), fewest, _MOST_SETS))
    post = None
    if copies > 1:
        # The copies within one data set share a draw of the parameters.
        post = extract_samples(fit, count, seed=rng)
        post = post.with_arrays({name: x.repeat(copies, 0) for name, x in post.items()}, post.axes)
    simulated = sim(fit, post=post, n=count * copies, vars=names, seed=rng)
    return [
        _copied(outcome.observed.ravel(), own, simulated[outcome.name].reshape(count, copies, -1))
        for outcome, own in zip(outcomes, weights, strict=True)
    ]


def _copied(observed: Array, weights: Array, simulated: Array) -> Replicates:
    # An imputed cell was never observed, and a row that no line covers is never simulated.
    is_checked = np.isfinite(observed) & np.isfinite(simulated[:, 0]).any(0) & (weights > 0)
    wanted = np.maximum(np.round(weights), 1) * is_checked
    counts = np.minimum(wanted, simulated.shape[1]).astype(int)
    rows = np.repeat(np.arange(len(observed)), counts)
    places = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    total, among = weights[rows], counts[rows]
    # A whole weight is shared out in whole numbers.
    shares = np.where(total % 1, total / among, total // among + (places < total % among))
    is_whole = len(rows) == simulated[0].size == len(observed)
    kept = simulated[:, 0] if is_whole else simulated[:, places, rows]
    return Replicates(rows, shares, observed[rows], kept, bool((counts < wanted).any()))


def integral_transform(outcome: OutcomeView, data: Replicates, rng: np.random.Generator) -> Array:
    """Where each copy lies among its simulations, from 0 to 1. It is uniform if the data are like those.

    A value takes a random place among the simulations that equal it, and a censored one among those that it may be.
    """
    low, high, simulated = data.observed.astype(float), data.observed.astype(float), data.simulated
    for target, holds, record in _records(outcome):
        if (own := (holds & _flattened(record.is_censored, outcome))[data.rows]).any():
            low[own], high[own] = (_flattened(end, outcome)[data.rows[own]] for end in (record.low, record.high))
            simulated = np.where(own, on_the_left(outcome.fit.program, target, simulated), simulated)
    below, up_to = (simulated < low).sum(0), (simulated <= high).sum(0)
    return np.asarray((below + rng.random(len(low)) * (up_to - below + 1)) / ((~np.isnan(simulated)).sum(0) + 1))
