"""Following a density outwards along its ridges: its profile in each coordinate, from values alone.

A ridge that curves away from the mode, as a skew-normal's does, can hold a few percent of the mass where a proposal
would hardly ever go by chance. Pareto k then sees nothing wrong. Points here are rows, in coordinates in which the
mode is at 0 and its Gaussian is standard.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.graph.op import Array


def stencil_size(size: int) -> int:
    """How many values give the slope and the curvature at one point."""
    return (size + 1) * (size + 2) // 2


@np.errstate(all="ignore")
def ridge_points(
    log_density: Callable[[Array], Array], directions: Array, lowest: float
) -> list[tuple[Array, float, Array]]:
    """Points along the ridge in each direction, until its height is below the `lowest`. The directions have length 1.

    Each comes with that height, and with the covariance of the mass that lies between it and its neighbours.
    """
    ridge = []
    points, stride = tuning.FIRST_RIDGE_POINT * directions, tuning.RIDGE_STRIDE
    for _ in range(tuning.MOST_RIDGE_STEPS):
        values, slopes, curvatures = _differences(log_density, points)
        finite = np.isfinite(values + slopes.sum(1) + curvatures.sum((1, 2)))
        points, directions, values, slopes, curvatures = (
            x[finite] for x in (points, directions, values, slopes, curvatures)
        )
        covariances = _across(directions, curvatures)
        corrections = np.einsum("kij,kj->ki", covariances, slopes)
        tangents = directions - np.einsum("kij,kjl,kl->ki", covariances, curvatures, directions)
        gains = 0.5 * np.vecdot(corrections, slopes)
        is_high, is_on_ridge = values + gains > lowest, gains < tuning.OFF_THE_RIDGE
        strides = _limited(stride * tangents)
        for k in np.flatnonzero(is_high & is_on_ridge):
            ridge.append(
                (
                    points[k] + corrections[k],
                    values[k] + gains[k],
                    covariances[k] + np.outer(strides[k], strides[k]) / 2,
                )
            )
        points = points + _limited(corrections) + is_on_ridge[:, None] * strides
        points, directions, stride = points[is_high], directions[is_high], stride * tuning.RIDGE_STRIDE_GROWTH
        if not len(points):
            break
    return ridge


def _limited(steps: Array) -> Array:
    return np.asarray(steps * np.minimum(1, tuning.LONGEST_RIDGE_STEP / np.linalg.norm(steps, axis=1, keepdims=True)))


def _across(directions: Array, curvatures: Array) -> Array:
    """The covariance at right angles to each direction, taking upward curvature as downward."""
    along = directions[:, :, None] * directions[:, None]
    across = np.eye(directions.shape[1]) - along
    values, vectors = np.linalg.eigh(across @ curvatures @ across + along)
    variances = 1 / np.clip(np.abs(values), tuning.LONGEST_RIDGE_STEP**-2, 1e8)
    return np.asarray(across @ (vectors * variances[:, None]) @ vectors.swapaxes(1, 2) @ across)


def _differences(log_density: Callable[[Array], Array], points: Array) -> tuple[Array, Array, Array]:
    """The value, the slope and minus the Hessian at each point, by finite differences."""
    (count, size), step = points.shape, tuning.DIFFERENCE_STEP
    first, second = np.array(list(itertools.combinations(range(size), 2)), int).reshape(-1, 2).T
    axes = np.eye(size)
    stencil = step * np.vstack([np.zeros(size), axes, -axes, axes[first] + axes[second]])
    values = log_density((points[:, None] + stencil).reshape(-1, size)).reshape(count, -1)
    centre, above, below, corners = np.split(values, [1, 1 + size, 1 + 2 * size], 1)
    curvatures = (2 * centre - above - below)[:, None] * axes
    curvatures[:, first, second] = curvatures[:, second, first] = above[:, first] + above[:, second] - corners - centre
    return centre[:, 0], (above - below) / (2 * step), curvatures / step**2
