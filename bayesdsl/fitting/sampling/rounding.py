"""Keeping the draws of a very large model in 32 bits, which halves the memory that its fit takes."""

from __future__ import annotations

import numpy as np

from bayesdsl import switches
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array
from bayesdsl.fitting.search.weighing import Exploration
from bayesdsl.graph.backends.plan import WORTH_REUSING


def draw_type(explored: Exploration, count: int) -> type:
    """The floats for so many positions, over which the draws of the long parameters are then written.

    They are short only if rounding moves no value by more than about a thousandth of its sd, and none onto a bound.
    """
    lowered, mode = explored.lowered, explored.origin
    if 8 * count * lowered.size <= tuning.MOST_DOUBLE_BYTES or not switches.enabled("single_draws"):
        return float
    points = mode.point + mode.curvature.typical_offsets()
    long = {name: draws for name, draws in lowered.constrain(points).items() if draws[0].size >= WORTH_REUSING}
    unbounded = {name for variable in lowered.places if variable.is_unconstrained for name in variable.names}
    is_safe = len(explored.modes) == 1 and long.keys() <= unbounded and _suits(points, tuning.SINGLE_POSITION_SDS)
    return np.float32 if is_safe and all(_suits(x, tuning.SINGLE_DRAW_SDS) for x in long.values()) else float


def _suits(draws: Array, most_sds: float) -> bool:
    """Whether each element is within so many of its sds from 0, and far from the limits of 32-bit floats."""
    sds = draws.std(0)
    return bool(np.all((np.abs(draws).max(0) < most_sds * sds) & (sds > 1e-10) & (sds < 1e10)))
