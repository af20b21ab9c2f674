"""Straightening a ridge that a bound has bent.

Two slopes whose sum is known lie on a line. If one of them is bounded it is sampled as a log, and the line becomes a
curve that no metric can follow. So the free coordinates are measured from the line itself. That shear keeps volumes,
and leaves the mode and its Hessian as they were.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl import switches
from bayesdsl.compiler.transform.lowered import Lowered
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.fitting.search.weighing import Exploration
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import Node, constant, inputs_under
from bayesdsl.graph.substitution import Substitution

_SLOPE_STEP = 1e-6


def _own_scale(lowered: Lowered, coordinate: int) -> Node | None:
    """The bounded parameter behind a coordinate, if it is a function of that coordinate alone."""
    variable = lowered.owner(coordinate)[1]
    if variable.structure or variable.after or not all(x is None or x.known for x in variable.distribution.range()):
        return None
    value = lowered.values[variable]
    return arrays.pick(arrays.reshape(value, (value.size,)), coordinate - lowered.places[variable].start)


def _bend(lowered: Lowered, parameter: Node, coordinate: int, centre: Array) -> Node:
    """How far the parameter lies from its tangent at the centre, in units of the coordinate."""
    points = centre + np.outer([-_SLOPE_STEP, 0, _SLOPE_STEP], np.arange(len(centre)) == coordinate)
    below, here, above = evaluate([parameter], {"x": points}, len(points))[0]
    offset = arrays.pick(lowered.x, coordinate) - constant(centre[coordinate])
    return (parameter - constant(here)) * constant(2 * _SLOPE_STEP / (above - below)) - offset


@np.errstate(all="ignore")
def straightened(explored: Exploration) -> Exploration:
    """Shears the coordinates so that a bent ridge is straight.

    For a model without effects. It is unchanged unless it has one mode, on a ridge that this makes straighter.
    """
    lowered, mode, bounded = explored.lowered, explored.origin, explored.bounded
    if len(explored.modes) != 1 or bounded.all() or not bounded.any() or not switches.enabled("straighten"):
        return explored
    factor = mode.curvature.colour(np.eye(lowered.size))
    covariance = factor @ factor.T
    is_on_ridge = bounded & (covariance.diagonal() * mode.curvature.diagonal > tuning.RIDGE_INFLATION)
    point = lowered.x
    for k in map(int, np.flatnonzero(is_on_ridge)):
        if (parameter := _own_scale(lowered, k)) is None:
            continue
        slopes = np.linalg.solve(covariance[np.ix_(bounded, bounded)], covariance[bounded])[bounded[:k].sum()]
        sheared = point + constant(slopes * ~bounded) * _bend(lowered, parameter, k, mode.point)
        along = mode.point + np.outer(tuning.RIDGE_TRIALS, covariance[k] / np.sqrt(covariance[k, k]))
        before, after = (explored.density.values(x).sum() for x in evaluate([point, sheared], {"x": along}, len(along)))
        point = sheared if after > before + tuning.STRAIGHTER_BY else point
    if point is lowered.x:
        return explored
    # The density reads its point through a placeholder of its own.
    rewrite = Substitution(dict.fromkeys([lowered.x, *inputs_under([explored.density.node])], point))
    lowered = replace(lowered, values={variable: rewrite(node) for variable, node in lowered.values.items()})
    return replace(explored, lowered=lowered, density=Density(rewrite(explored.density.node), lowered.size))
