"""Which parameters set how much a model's groups are pooled, in whatever form they are written.

Such a scale may be an sd, a variance, a precision or the log of one, in an effect's prior or multiplying some standard
scores. So it is found by moving each parameter, and seeing whether the spread of the groups follows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array
from bayesdsl.fitting.search.marginal_climb import MarginalClimber, Start


@dataclass(frozen=True)
class Scale:
    coordinate: int
    # How much the log of the groups' sd grows with it.
    rate: float
    # The log of that sd over the one that the data alone leave a group with: far below 0 if the groups are pooled.
    log_ratio: float

    def shift_to(self, side: int) -> float:
        """The step to the data's own scale (0), or to far below (-1) or far above (1) both that and where it is."""
        beyond = math.log(tuning.POOLING_FACTOR) + max(0, -side * self.log_ratio)
        return (side * beyond if side else -self.log_ratio) / self.rate


@np.errstate(all="ignore")
def find_scales(climber: MarginalClimber, start: Start, candidates: Array) -> list[Scale]:
    """Those of the candidate coordinates that are scales, as they are at the start."""
    if not climber.lowered.effects:
        return []
    here, *moved = _log_sds(climber, start, candidates)
    precisions = np.hstack(list(climber.probe.precisions(start.point, start.pseudo_data).values()))
    scales = []
    for coordinate, below, above in zip(candidates, moved[::2], moved[1::2], strict=True):
        rates = (above - below) / (2 * tuning.POOLING_STEP)
        is_steady = ((above - here) * (here - below) >= 0) & np.isfinite(rates)
        follows = is_steady & (np.abs(rates) > tuning.LEAST_POOLING_RATE)
        if abs(rate := _median(rates[follows])) > tuning.LEAST_POOLING_RATE:
            scales.append(Scale(int(coordinate), rate, _median((here + np.log(precisions) / 2)[follows])))
    return scales


def _log_sds(climber: MarginalClimber, start: Start, candidates: Array) -> Array:
    """Of the prior of each element of the effects. Rows are at the start, and then a step to each side in turn."""
    lowered, count = climber.lowered, 1 + 2 * len(candidates)
    points = np.tile(start.point, (2, count, 1))
    points[:, 1 + np.arange(count - 1), candidates.repeat(2)] += tuning.POOLING_STEP * np.tile([-1, 1], len(candidates))
    points[1] += climber.scores * np.random.default_rng(0).choice([-1, 1], lowered.size)
    silent = {
        key: replace(x, precision=0 * x.precision, shift=0 * x.shift, pull=0 * x.pull)
        for key, x in start.pseudo_data.items()
    }
    changes = []
    for variable, values in climber.probe.effects(points.reshape(2 * count, -1), silent).items():
        change = values[count:] - values[:count]
        # A sequence's scale is that of its steps, which a vague prior on its start would hide.
        changes.append(np.diff(change, prepend=change[:, :1]) if variable.stepping else change)
    return np.asarray(np.log(np.abs(np.hstack(changes))))


def _median(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else 0.0
