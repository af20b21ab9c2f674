"""What a search has found: the modes that hold the mass, or else rough places for chains to start from."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.transform.gaussian.reparameterise import (
    is_hierarchical,
)
from bayesdsl.compiler.transform.lowered import Lowered
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.importance.survey import Survey
from bayesdsl.engines.optimise.curvature import Curvature, diagonal_curvature
from bayesdsl.engines.optimise.mode import Mode, shares_of_mass, substantial
from bayesdsl.engines.optimise.starts import Starts
from bayesdsl.errors import BayesWarning
from bayesdsl.fitting.search.modes import (
    is_usable,
)


@dataclass(frozen=True)
class Exploration:
    """The result of a search for modes, with the form of the density in which it ran."""

    lowered: Lowered
    density: Density
    bounded: Array
    # The modes that hold some of the mass, largest first; none if there is no usable mode.
    modes: list[Mode]
    # Where to start from: the first mode, or else a point with only rough scales.
    origin: Mode
    # Whether a search got higher than the modes, on a spike that holds no mass.
    has_spike: bool = False
    # If there is no mode, but every good search ended at one cliff or corner: that place, with rough scales.
    corner: Mode | None = None
    # If there is no mode: the ends of other climbs that may hold some of the mass, with rough scales.
    rivals: list[Mode] = field(default_factory=list)
    # If chains should jump between its modes or along its ridges: where to.
    survey: Survey | None = None
    # Whether some of the search's starts were left untried, for lack of work.
    is_cut_short: bool = False
    # What the search could not make sure of.
    warnings: list[BayesWarning] = field(default_factory=list)

    @property
    def shares(self) -> Array:
        """Roughly each mode's share of the mass."""
        return shares_of_mass(self.modes)

    def open_funnels(self) -> list[Variable]:
        """The vectors whose prior may narrow as other parameters move, and which are sampled as they are written."""
        return [
            variable
            for variable in self.lowered.places
            if variable.node.size > 1 and variable not in self.lowered.effects
            if variable.stepping or not variable.distribution.is_fixed
            if is_hierarchical(variable)
            or not ((family := variable.distribution.family).is_multi_normal or family.is_uniform)
        ]


def rough_mode(density: Density, starts: Starts, point: Array) -> Mode:
    """The point, with only rough scales."""
    diagonal = diagonal_curvature(density, point[None], starts.colours)[0]
    curvature = Curvature.of_diagonal(np.maximum(diagonal, np.where(starts.bounded, 1, 1e-12)))
    return Mode(point, float(density.values(point[None])[0]), curvature, False)


def _height(end: Mode, starts: Starts) -> float:
    """If effects were integrated out, their spreads differ from end to end, and count towards it."""
    return end.least_log_mass(starts.bounded) if end.smoothing_loss else end.value


def weighed(lowered: Lowered, density: Density, starts: Starts, ends: list[Mode], fallback: Array) -> Exploration:
    """Weighs the ends of the climbs, of which the first is the best."""
    modes = substantial([end for end in ends if is_usable(end, starts.bounded)])
    if modes:
        least = modes[0].log_mass + np.log(tuning.NEGLIGIBLE_SHARE)
        highest = max(_height(mode, starts) for mode in modes)
        higher = [end for end in ends if not is_usable(end, starts.bounded) and _height(end, starts) > highest + 1]
        # A climb that got higher without reaching a peak discredits the others, unless it is on a narrow spike.
        if not (discrediting := [end for end in higher if end.log_mass > least]):
            return Exploration(lowered, density, starts.bounded, modes, modes[0], has_spike=bool(higher))
        least = max(end.least_log_mass(starts.bounded) for end in discrediting) + np.log(tuning.NEGLIGIBLE_SHARE)
        ends = [*discrediting, *(mode for mode in modes if mode.log_mass > least)]
    rough = [rough_mode(density, starts, end.point) for end in (ends if modes else ends[:1])]
    near = np.array([end.point for end in ends if modes or end.value >= ends[0].value - tuning.RIVAL_CORNER])
    corner = rough[0] if rough[0].distances(near).max() < tuning.SAME_CORNER else None
    origin = rough_mode(density, starts, fallback if np.isfinite(density.values(fallback[None])[0]) else ends[0].point)
    return Exploration(lowered, density, starts.bounded, [], origin, corner=corner, rivals=rough if modes else [])
