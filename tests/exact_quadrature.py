"""Posterior marginals in a few dimensions, by the trapezoid rule. It uses NumPy and SciPy, and nothing of bayesdsl.

A coarse scan finds the basins, a climb finds each one's peak, and a uniform lattice is grown from the peaks for as
long as it meets mass. The lattice is refined until dropping every other point leaves the answer as it was.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import integrate, interpolate, ndimage, optimize, special

# They are symmetric, so a decreasing function of a parameter has the same quantiles in reverse.
LEVELS = (0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975)
# How far below the highest log density the lattice is followed.
DEPTH = 17
# The most that a probability may change when the step is doubled. The error at the step itself is far smaller.
TOLERANCE = 0.004
TILE, BATCH, MOST_POINTS, MOST_STARTS = 4, 8192, 8_000_000, 200


class QuadratureError(Exception):
    """The quadrature failed one of its own checks."""


@dataclass(frozen=True)
class Axis:
    """An unbounded coordinate, where to scan it, and the monotone map from it to the parameter `name`."""

    name: str
    scan: np.ndarray
    value: Callable = np.asarray


@dataclass(frozen=True)
class Marginal:
    """A parameter's mean, sd and quantiles at LEVELS. Under a very heavy tail only the quantiles mean anything."""

    mean: float
    sd: float
    quantiles: np.ndarray

    def quantile(self, level):
        return self.quantiles[LEVELS.index(level)]


@dataclass
class Case:
    """A model with its data. `truth` maps parameters to their marginals, and is worked out when first asked for."""

    title: str
    text: str
    data: dict
    solve: Callable[[], dict[str, Marginal]]

    @cached_property
    def truth(self):
        return self.solve()


def marginals(log_density, axes, conditionals=lambda *_: {}):
    """The marginal of each axis's parameter, and of each parameter that is normal given the axes.

    Both functions take an array for each axis. `log_density` includes the Jacobians of the axes' maps, and
    `conditionals` gives {name: (means, sds)}.
    """

    def evaluate(points):
        flat = points.reshape(-1, len(axes))
        with np.errstate(all="ignore"):
            heights = np.concatenate([log_density(*flat[i : i + BATCH].T) for i in range(0, len(flat), BATCH)])
        return np.where(np.isfinite(heights), heights, -1e300).reshape(points.shape[:-1])

    peaks, steps = _climb(evaluate, _scan(evaluate, axes), np.array([np.diff(axis.scan).min() for axis in axes]))
    for _ in range(8):
        indexes, weights = _grow_lattice(evaluate, peaks, steps)
        points = indexes * steps
        batches = [conditionals(*points[i : i + BATCH].T) for i in range(0, len(points), BATCH)]
        normals = {name: np.concatenate([batch[name] for batch in batches], axis=1) for name in batches[0]}
        mixtures = {name: _mixture_marginal(weights, *moments) for name, moments in normals.items()}
        too_coarse = _coarse_axes(indexes, weights, normals, mixtures)
        if not too_coarse.any():
            break
        steps = np.where(too_coarse, 0.6 * steps, steps)
    else:
        raise QuadratureError("refining the lattice goes on changing the answer")
    for axis, column in zip(axes, points.T, strict=True):
        if weights[(column < axis.scan[0]) | (column > axis.scan[-1])].sum() > 1e-4:
            raise QuadratureError(f"'{axis.name}' has mass beyond the edge of its scan")
    return mixtures | {axis.name: _axis_marginal(axis, indexes[:, k], weights, steps[k]) for k, axis in enumerate(axes)}


def _scan(evaluate, axes):
    """The local maxima of the coarse grid, highest first."""
    grid = np.stack(np.meshgrid(*(axis.scan for axis in axes), indexing="ij"), axis=-1)
    heights = evaluate(grid)
    # Diagonal neighbours are left out so that a narrow, slanting ridge gives starts all along its length.
    neighbours = ndimage.generate_binary_structure(len(axes), 1)
    is_maximum = (heights == ndimage.maximum_filter(heights, footprint=neighbours)) & (heights > -1e300)
    return grid[is_maximum][np.argsort(-heights[is_maximum])[:MOST_STARTS]]


def _climb(evaluate, points, longest_steps):
    """The peaks that a pattern search reaches and that may hold mass, and steps that resolve them all."""
    count, size = points.shape
    stencil = np.array(list(itertools.product((0, -1, 1), repeat=size)))
    backward = 3 ** np.arange(size)[::-1]
    steps, heights, bends = np.tile(longest_steps, (count, 1)), np.zeros(count), np.zeros((count, size))
    active = np.arange(count)
    for _ in range(300):
        around = evaluate(points[active, None] + steps[active, None] * stencil)
        best, heights[active] = around.argmax(1), around.max(1)
        # A second difference is the squared ratio of the step to the conditional sd.
        bends[active] = bend = 2 * around[:, :1] - around[:, backward] - around[:, 2 * backward]
        points[active] += steps[active] * stencil[best]
        shrinks, grows = (best == 0)[:, None] & (bend > 1), (stencil[best] != 0) & (bend < 0.1)
        steps[active] = np.minimum(steps[active] * 2.0 ** (1 * grows - shrinks), longest_steps)
        active = active[(best != 0) | shrinks.any(1)]
        if not len(active):
            break
    else:
        if heights[active].max() > heights.max() - 10 * DEPTH:
            raise QuadratureError("a climb did not reach its peak")
    matters = heights > heights.max() - DEPTH
    resolving = steps[matters] * np.sqrt(0.5 / np.maximum(bends[matters], 1e-6))
    return points[matters], np.minimum(resolving.min(0), longest_steps)


def _grow_lattice(evaluate, peaks, steps):
    """Whole-number coordinates and normalised weights of the lattice points that have mass, found by flood fill."""
    size = len(steps)
    offsets = np.array(list(itertools.product(range(TILE), repeat=size)))
    frontier = set(map(tuple, (np.round(peaks / steps).astype(int) // TILE).tolist()))
    visited, indexes, heights, highest = set(), [], [], -np.inf
    while frontier:
        visited |= frontier
        if len(visited) * len(offsets) > MOST_POINTS:
            raise QuadratureError("the lattice has too many points")
        tiles = np.array(sorted(frontier))
        indexes.append(TILE * tiles[:, None] + offsets)
        heights.append(evaluate(indexes[-1] * steps))
        highest, frontier = max(highest, heights[-1].max()), set()
        for k, (face, direction) in itertools.product(range(size), [(0, -1), (TILE - 1, 1)]):
            has_mass = heights[-1][:, offsets[:, k] == face].max(1) > highest - DEPTH
            frontier |= set(map(tuple, (tiles[has_mass] + direction * (np.arange(size) == k)).tolist())) - visited
    indexes, heights = np.concatenate(indexes).reshape(-1, size), np.concatenate(heights).ravel()
    has_mass = heights > highest - DEPTH
    return indexes[has_mass], special.softmax(heights[has_mass])


def _coarse_axes(indexes, weights, normals, mixtures):
    """For each axis, whether doubling its step changes the total mass or any marginal by more than TOLERANCE."""
    size, changes = indexes.shape[1], []
    cdfs = [_lattice_cdf(column, weights) for column in indexes.T]
    for k, parity in itertools.product(range(size), (0, 1)):
        kept = indexes[:, k] % 2 == parity
        halved, change = 2 * weights[kept], [2 * weights[kept].sum() - 1]
        for j, (nodes, cdf) in enumerate(cdfs):
            column = (indexes[kept, j] - parity) // 2 if j == k else indexes[kept, j]
            coarse = _lattice_cdf(column, halved)
            change.append(np.abs(np.interp((nodes - parity) / 2 if j == k else nodes, *coarse) - cdf).max())
        for name, (means, sds) in normals.items():
            change += list(
                special.ndtr((mixtures[name].quantiles[:, None] - means[kept]) / sds[kept]) @ halved - LEVELS
            )
        changes.append(np.abs(change).max())
    too_coarse = np.reshape(changes, (size, 2)).max(1) > TOLERANCE
    # A ridge along a diagonal of the lattice passes the test of each axis, but favours some patterns of parity.
    shares = np.bincount((indexes % 2) @ 2 ** np.arange(size), weights, 2**size) * 2**size
    return too_coarse if too_coarse.any() else np.full(size, np.abs(shares - 1).max() > 5 * TOLERANCE)


def _lattice_cdf(column, weights):
    """Closely spaced positions along one axis, in steps, and the cdf there, from a spline of the log marginal."""
    first = column.min() - 1
    masses = np.bincount(column - first, weights, column.max() - first + 2)
    spline = interpolate.CubicSpline(np.arange(len(masses)), np.log(masses + np.exp(-DEPTH - 2) * masses.max()))
    nodes = np.linspace(0, len(masses) - 1, 16 * len(masses))
    cdf = integrate.cumulative_trapezoid(np.exp(spline(nodes)), initial=0)
    return first + nodes, cdf / cdf[-1]


def _axis_marginal(axis, column, weights, step):
    nodes, cdf = _lattice_cdf(column, weights)
    values = axis.value(column * step)
    mean = weights @ values
    quantiles = np.sort(axis.value(step * np.interp(LEVELS, cdf, nodes)))
    return Marginal(mean, np.sqrt(weights @ (values - mean) ** 2), quantiles)


def _mixture_marginal(weights, means, sds):
    mean = weights @ means
    sd = np.sqrt(weights @ (sds**2 + (means - mean) ** 2))

    def excess(score, level):
        return weights @ special.ndtr((mean + sd * score - means) / sds) - level

    # By Chebyshev's inequality every level lies within 7 sds of the mean.
    scores = [optimize.brentq(excess, -7, 7, args=(level,), xtol=1e-5 * sds.min() / sd) for level in LEVELS]
    return Marginal(mean, sd, mean + sd * np.array(scores))
