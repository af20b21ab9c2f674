"""A look along each group's own effect, for a model in which it can have several peaks, as a frequency for each has.

Given the other parameters the groups are independent, so one pass moves them all, and each one's slopes add up to its
own profile.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayesdsl.compiler.lower.program import Variable
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array
from bayesdsl.fitting.search.marginal_climb import MarginalClimber, MarginalMode, Start
from bayesdsl.graph.node import inputs_under


def at_other_peaks(climber: MarginalClimber, end: MarginalMode) -> Iterator[Start]:
    """Starts with some groups moved to another peak: across their prior as it is, and as it is before any data."""
    lowered = climber.lowered
    for variable in climber.probe.independent[: tuning.MOST_SCALES_ALONE]:
        before, parents = end.mode.point.copy(), inputs_under(variable.distribution.nodes())
        for other, place in lowered.places.items():
            if other.node in parents and other not in lowered.effects:
                before[place] = climber.starts.middle[place]
        for point in (end.mode.point, before)[: 2 if parents else 1]:
            if start := _moved(climber, end, variable, point):
                yield start


@np.errstate(all="ignore")
def _moved(climber: MarginalClimber, end: MarginalMode, variable: Variable, point: Array) -> Start | None:
    """Every group that has a clearly higher peak goes to it. Failing that, the one with the nearest rival does."""
    place, pseudo_data = (
        climber.lowered.places[variable],
        end.pseudo_data | {variable.key: climber.no_pseudo_data[variable.key]},
    )
    density, point = (
        climber.density(pseudo_data),
        climber.probe.with_effects(point, pseudo_data, {variable: end.effects[variable][0]}),
    )
    scores = np.linspace(-tuning.GROUP_REACH, tuning.GROUP_REACH, tuning.group_scan_points(density.work, density.size))
    points = np.tile(point, (len(scores), 1))
    points[:, place] = scores[:, None]
    slopes = np.nan_to_num(density.gradients(points)[1][:, place], posinf=0, neginf=0)
    steps = (slopes[1:] + slopes[:-1]) * (scores[1] - scores[0]) / 2
    heights = np.vstack([np.zeros(slopes.shape[1]), steps.cumsum(0)])
    # Each dip begins another basin.
    basins = np.vstack([np.zeros(slopes.shape[1]), ((slopes[:-1] < 0) & (slopes[1:] >= 0)).cumsum(0)])
    groups, here = np.arange(slopes.shape[1]), np.abs(scores[:, None] - point[place]).argmin(0)
    is_own = basins == basins[here, groups]
    rivals = np.where(is_own, -np.inf, heights)[1:-1].argmax(0) + 1
    gains = np.where(
        is_own[rivals, groups], -np.inf, heights[rivals, groups] - np.where(is_own, heights, -np.inf).max(0)
    )
    if not gains.max() > np.log(tuning.NEGLIGIBLE_SHARE):
        return None
    moves = (gains > tuning.CLEARLY_MORE) | (groups == gains.argmax())
    point[place] = np.where(moves, scores[rivals], point[place])
    return climber.centred(Start(point, pseudo_data))
