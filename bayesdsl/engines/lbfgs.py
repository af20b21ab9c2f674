"""L-BFGS from several starts at once, for densities whose Hessian is too large to form at every step."""

from __future__ import annotations

import numpy as np

from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.newton import LONGEST_BOUNDED_STEP, Run, shortened

_MEMORY = 12
_RESCALE_EVERY = (5, 15, 40, 100, 200)


def diagonal_curvature(density: Density, points: Array, colours: Array) -> Array:
    """Minus the Hessian's diagonal, from one product for each colour. Coordinates of a colour should not interact."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], density.size)
    probes = (colours == np.arange(colours.max() + 1)[:, None]) * signs
    estimate = np.abs((density.curvatures(points, probes)[2] * probes).sum(1))
    return np.where(np.isfinite(estimate) & (estimate > 1e-280), estimate, 1.0)


def _directions(slopes: Array, history: list[tuple[Array, Array, Array]], diagonal: Array) -> Array:
    direction, shares = slopes.copy(), []
    for step, change, inverse in reversed(history):
        shares.append(inverse * np.vecdot(step, direction)[:, None])
        direction -= shares[-1] * change
    direction /= diagonal
    for (step, change, inverse), share in zip(history, reversed(shares), strict=True):
        direction += step * (share - inverse * np.vecdot(change, direction)[:, None])
    return direction


def lbfgs(
    density: Density, starts: Array, bounded: Array, colours: Array, tolerance: float, iterations: int = 300
) -> list[Run]:
    values, slopes = density.gradients(starts)
    usable = np.isfinite(values + slopes.sum(1))
    if not usable.any():
        return []
    points, values, slopes = starts[usable], values[usable], slopes[usable]
    diagonal = diagonal_curvature(density, points, colours)
    history: list[tuple[Array, Array, Array]] = []
    lengths, calm = np.ones(len(points)), np.zeros(len(points), int)
    with np.errstate(all="ignore"):
        for iteration in range(iterations):
            if iteration in _RESCALE_EVERY:
                diagonal = diagonal_curvature(density, points, colours)
            steps = _directions(slopes, history, diagonal)
            gains = np.vecdot(steps, slopes)
            calm = np.where(gains < tolerance, calm + 1, 0)
            behind = (values + 100 * gains < values.max() - 20) & (iteration > 30)
            if np.all((calm > 2) | behind | (lengths < 1e-12)):
                break
            length = np.minimum(lengths, LONGEST_BOUNDED_STEP / np.abs(steps * bounded).max(1))
            steps *= length[:, None]
            value, slope = density.gradients(points + steps)
            finite = np.isfinite(value + slope.sum(1))
            better = finite & (value >= values)
            change = np.where(better[:, None], slopes - slope, 0)
            bend = np.vecdot(steps, change)
            if better.any():
                history = [
                    *history[1 - _MEMORY :],
                    (np.nan_to_num(steps), change, np.where(bend > 1e-14, 1 / bend, 0)[:, None]),
                ]
            lengths = np.minimum(
                1, length * np.where(better, 4, shortened(length * gains, np.where(finite, value - values, np.nan)))
            )
            points[better], values[better], slopes[better] = (points + steps)[better], value[better], slope[better]
    diagonal = diagonal_curvature(density, points, colours)
    return [Run(points[k], float(values[k]), slopes[k], diagonal[k], bool(calm[k] > 2)) for k in range(len(points))]
