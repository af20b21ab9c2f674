"""Whether the joint mode of a multilevel model lies far from the mass of its other parameters.

At the mode the effects are shrunk, and taken as known. So their spread seems smaller than it is; or larger, if they are
written as standard scores. Laplace's method puts back what is missing: the slope of the log density, averaged over the
effects' uncertainty.
"""

from __future__ import annotations

import numpy as np

from bayesdsl.compiler.transform.lowered import Lowered
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Density
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.errors import BayesWarning
from bayesdsl.fitting.search.effects import pooled_effects


def misplaced_by_mode(lowered: Lowered, density: Density, mode: Mode, is_scale: np.ndarray) -> list[BayesWarning]:
    """A warning if integrating out the effects would move a scale by more than a few of its sds."""
    is_other = np.ones(lowered.size, bool)
    for variable in pooled_effects(lowered.program):
        is_other[lowered.places[variable]] = False
    if is_other.all() or not (is_other & is_scale).any():
        return []
    factor, others = mode.curvature.factor, np.flatnonzero(is_other)
    # Without their part in the span of these rows, the draws leave the other parameters where they are.
    basis = np.linalg.qr(factor[others].T)[0]
    scores = np.random.default_rng(0).standard_normal((lowered.size, tuning.LAPLACE_PAIRS))
    offsets = (factor @ (scores - basis @ (basis.T @ scores))).T
    slope = density.gradients(mode.point + np.vstack([offsets, -offsets]))[1].mean(0)
    moves = factor[others] @ (factor.T @ slope) / np.linalg.norm(factor[others], axis=1)
    moves *= is_scale[others]
    if not np.abs(moves).max() > tuning.MISPLACED_SDS:
        return []
    name, variable = lowered.owner(int(others[worst := np.abs(moves).argmax()]))
    side = "low" if moves[worst] > 0 else "high"
    problem = f"quap puts '{name}' much too {side}, because a multilevel model's peak is far from its mass"
    return [BayesWarning(problem, variable.span, "sample it with fit( ) or ulam( )")]
