"""The times at which to draw a curve that doses or measured inputs drive."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.nodes import Ref, Schedule
from bayesdsl.compiler.library.dates import local_days
from bayesdsl.compiler.lower.equations.schedules import SHARED, fitted_records, is_doses
from bayesdsl.data.labels import label_key
from bayesdsl.posterior.views.outcome_view import OutcomeView

Array = np.ndarray
_POINTS_FOR_A_DOSE, _MOST_POINTS = 24, 600
# Just after a dose, as a share of the axis.
_MOMENT = 1e-7


def times_to_draw(view: OutcomeView, x: str, across: Array, held: Mapping[str, Array]) -> Array:
    """Adds both sides of each jump to `across`, and cuts it to where the inputs are measured.

    `held` has the labels that are shown.
    """
    fitted, doses = view.predictors[x].places, list[Array]()
    low, high = across[0], across[-1]
    for expr in (expr for expr in view.fit.program.ir.find(Schedule) if expr.time.span.text == x):
        records, label = fitted_records(view.scenario.binder.observed, expr), expr.args[-1]
        keys = list(records) if expr.labels else [SHARED]
        if isinstance(label, Ref) and expr.labels and label.name in held:
            shown = replace(view.predictors[label.name], values=np.atleast_1d(held[label.name]))
            keys = list(map(label_key, shown.distinct[0]))
        for key in (key for key in keys if key in records and len(records[key].times)):
            # The axis has dates by their own clock.
            times = local_days(expr.time, records[key].times)
            if is_doses(expr):
                doses.append(times[(times >= across[0]) & (times < across[-1])])
            elif np.nanmin(fitted) <= across[0] and across[-1] <= np.nanmax(fitted):
                low, high = max(low, times[0]), min(high, times[-1])
    if low >= high or not (doses or high - low < np.ptp(across)):
        return across
    count = np.clip(_POINTS_FOR_A_DOSE * max(map(len, doses), default=0), len(across), _MOST_POINTS)
    jumps = np.unique(np.concatenate([[], *doses]))
    jumps = jumps[(jumps >= low) & (jumps < high)] if len(jumps) <= _MOST_POINTS else jumps[:0]
    return np.unique([*np.linspace(low, high, count), *jumps, *np.minimum(jumps + _MOMENT * (high - low), high)])
