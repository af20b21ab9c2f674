"""Coordinates in which tied effects stay standard normal as the parameters that set their covariance move.

One fixed factor whitens the effects of a map for one value of its scales. At any other value thousands of them are each
a little off, which together pins the scales far more tightly than the data do, and chains then creep along them. So the
factor's entries follow the scales, to first order. It is a change of variables with its exact Jacobian, and a poor one
costs only speed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.mcmc.whitening import Change, by_rounds
from bayesdsl.engines.optimise.curvature import Curvature, Pattern
from bayesdsl.engines.optimise.factors import BlockFactor, SparseFactor
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, apply, constant, inputs_under, placeholder
from bayesdsl.graph.rewrite.linear_maps import LinearMap, mapped
from bayesdsl.graph.substitution import Substitution


@dataclass(frozen=True)
class Transport:
    """The new coordinates are the whitened effects, and then the shared coordinates as they were."""

    density: Density
    mode: Mode
    # The old coordinates, as a function of the new.
    point: Node


@np.errstate(all="ignore")
def transport(density: Density, mode: Mode) -> Transport | None:
    """Finds coordinates in which the whitening of the effects follows their scales.

    None if the mode's effects are not tied, or if a fixed factor serves.
    """
    curvature, links = mode.curvature, mode.curvature.pattern.links
    if not links or links.is_rough or mode.has_corners or not len(shared := curvature.pattern.shared):
        return None
    noise = np.random.default_rng(0).standard_normal((curvature.pattern.blocks.size, tuning.TRANSPORT_PAIRS))
    noise = np.hstack([noise, -noise])
    directions = _pinned_directions(density, mode, noise)
    x = placeholder("x", (density.size,))
    offsets = arrays.part(x, len(noise), x.size) - constant(mode.point[shared])
    changes = [change for direction in directions.T if (change := _change(density, mode, direction, offsets))]
    if not changes:
        return None
    assert isinstance(curvature.local, SparseFactor)
    inner = arrays.part(x, 0, len(noise)) - mapped(LinearMap(curvature.coupling), offsets)
    effects, log_jacobian = by_rounds(curvature.local, inner, changes, in_numpy=True)
    order = np.argsort(np.append(curvature.pattern.blocks, shared))
    point = constant(mode.point) + arrays.take(arrays.concat([effects, offsets]), order)
    node = Substitution(dict.fromkeys(inputs_under([density.node]), point))(density.node)
    moved = Density(node + log_jacobian, density.size)
    return Transport(moved, _recentred(moved, mode, directions, noise), point)


def _pinned_directions(density: Density, mode: Mode, noise: Array) -> Array:
    """As columns, the whitened shared directions whose curvature comes largely from the changing spread of the effects.

    That part of the curvature is the variance of the part of the slope that is even in the effects.
    """
    whitened = np.pad(noise, [(0, density.size - len(noise)), (0, 0)])
    slopes = density.gradients(mode.point + mode.curvature.colour(whitened).T)[1]
    even = np.mean(np.split(mode.curvature.whiten_gradient(slopes.T)[len(noise) :], 2, 1), 0)
    if not np.isfinite(even).all():
        return even[:, :0]
    vectors, sizes, _ = np.linalg.svd(even - even.mean(1, keepdims=True), full_matrices=False)
    count = np.count_nonzero(sizes**2 > tuning.LEAST_PINNED * even.shape[1])
    return np.asarray(vectors[:, : min(count, tuning.MOST_FOLLOWED)])


def _change(density: Density, mode: Mode, direction: Array, offsets: Node) -> Change | None:
    """How the factor changes along a whitened direction, in which the shared coordinates have these offsets."""
    curvature, links = mode.curvature, mode.curvature.pattern.links
    assert links
    step = curvature.colour(np.append(np.zeros(len(links.colours)), direction)[:, None])[:, 0]
    sides = [replace(links, rank=0).measure(density, mode.point + side * step, step[:0]) for side in (-0.5, 0.5)]
    if not (sides[0] and sides[1] and sides[0][0].is_definite and sides[1][0].is_definite):
        return None
    distance = arrays.sum_over(constant(np.linalg.solve(curvature.factor.T, direction)) * offsets)
    change = Change(distance, sides[0][0], sides[1][0])
    # Far from the mode a straight line would overshoot, since the sds level off.
    reach = constant(tuning.TRANSPORT_REACH / np.sqrt(np.square(change.rates).mean() + 1e-12))
    return replace(change, distance=reach * apply("tanh", distance / reach))


def _recentred(density: Density, mode: Mode, directions: Array, noise: Array) -> Mode:
    """The Gaussian in the new coordinates, which is wider in these directions. The noise stands for the effects."""
    count, shared, factor = len(noise), mode.curvature.pattern.shared, mode.curvature.factor
    axes, centre = factor @ directions, mode.point[shared]

    def slope(step: Array) -> Array:
        points = np.hstack([noise.T, np.tile(centre + step, (noise.shape[1], 1))])
        return np.nan_to_num(density.gradients(points)[1][:, count:].mean(0) @ axes, posinf=0, neginf=0)

    here = slope(np.zeros(len(shared)))
    precision = np.array([here - slope(axis) for axis in axes.T])
    values, vectors = np.linalg.eigh(precision + precision.T)
    sds = np.clip(np.abs(values) / 2, tuning.MOST_WIDENING**-2, 1) ** -0.5
    centre = centre + axes @ vectors @ (sds * np.clip(sds * (here @ vectors), -1, 1))
    factor = factor + (axes @ vectors * (sds - 1)) @ (directions @ vectors).T
    pattern, unit = Pattern.around(np.arange(count)[None], density.size), BlockFactor(np.ones((1, 1, count)), True)
    diagonal = np.append(np.ones(count), np.square(np.linalg.inv(factor)).sum(0))
    curvature = Curvature(pattern, unit, np.zeros((count, len(shared))), factor, diagonal, True)
    return replace(mode, point=np.append(np.zeros(count), centre), curvature=curvature)
