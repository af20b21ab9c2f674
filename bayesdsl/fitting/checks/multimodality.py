"""What a fit says when its posterior has more than one mode with mass."""

from __future__ import annotations

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array
from bayesdsl.errors import BayesWarning, listing
from bayesdsl.fitting.search.linearity import is_linear
from bayesdsl.fitting.search.weighing import Exploration

_CHOOSE_ONE = "choose one mode with a prior or with constraints="
_MIRRORED = "that fit the data equally well, so a mean over them describes none"


def in_percent(shares: Array) -> str:
    return listing((f"{share:.0%}" if 0.01 < share < 0.99 else f"{share:.1%}" for share in shares), quote=False)


def symmetry_warnings(explored: Exploration, shares: Array) -> list[BayesWarning]:
    """Warns of modes that mirror one another, given each one's share of the draws.

    Mirror images make a mean useless, and there may be more of them.
    """
    if len(shares) < 2 or not np.any(np.diff(np.log(np.sort(shares) + 1e-300)) < tuning.SYMMETRY):
        return []
    _, means, sds = _separating(explored)
    if np.max(np.abs(means - means[0]) / (sds + sds[0])) < tuning.SEPARATE:
        return []
    return [_warning(explored, _MIRRORED)]


def integral_warnings(explored: Exploration, warnings: list[BayesWarning]) -> list[BayesWarning]:
    """A fit's warnings, as they bear on its integral. Mirror images do no harm, if the search has found them all."""
    kept = [warning for warning in warnings if not warning.problem.endswith(_MIRRORED)]
    if len(kept) < len(warnings) and len(explored.modes) > 2:
        kept.append(_warning(explored, "that mirror one another, and the search may have missed others"))
    return kept


def unmixed_warnings(explored: Exploration, positions: Array | None) -> list[BayesWarning]:
    """Warns if chains with these positions do not move between the modes.

    R-hat cannot see a mode that no chain reached, nor tell why chains differ.
    """
    if len(explored.modes) < 2:
        return []
    if positions is not None:
        nearest = _nearest_modes(explored, positions)
        # A minor mode is seldom visited, so it is enough that no chain stays away from the first, and some come and go.
        visits = [np.count_nonzero(np.diff(nearest == mode)) for mode in range(len(explored.modes))]
        if min(visits) >= tuning.LEAST_CROSSINGS * len(nearest) and (nearest == 0).any(1).all():
            return symmetry_warnings(explored, np.bincount(nearest.ravel()) / nearest.size)
    ending = "and the chains do not move between them, so their shares of the draws are not their shares of the mass"
    # Where latent unknowns multiply, Laplace's estimate can be out by a factor of 3.
    if is_linear(explored.lowered.program) or not explored.origin.smoothing_loss:
        ending += f", which are about {in_percent(explored.shares)}"
    return [_warning(explored, ending)]


def _warning(explored: Exploration, ending: str) -> BayesWarning:
    name, variable = explored.lowered.owner(int(_separating(explored)[0][0]))
    problem = f"the posterior has {len(explored.modes)} separate modes, with different values of '{name}', {ending}"
    return BayesWarning(problem, variable.span, _CHOOSE_ONE)


def _separating(explored: Exploration) -> tuple[Array, Array, Array]:
    """For each later mode, the coordinate that best tells it from the first; and every mode's mean and sd in those."""
    means = np.array([mode.point for mode in explored.modes])
    sds = np.array([mode.curvature.typical_offsets().std(0) for mode in explored.modes])
    coordinates = (np.abs(means[1:] - means[0]) / (sds[1:] + sds[0])).argmax(1)
    return coordinates, means[:, coordinates], sds[:, coordinates]


def _nearest_modes(explored: Exploration, positions: Array) -> Array:
    coordinates, means, sds = _separating(explored)
    return np.asarray(np.square((positions[..., None, coordinates] - means) / sds).sum(-1).argmin(-1))
