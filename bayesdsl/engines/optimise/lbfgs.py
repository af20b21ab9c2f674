"""L-BFGS from several starts at once, for densities whose Hessian is too large to form at every step."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.newton import LONGEST_BOUNDED_STEP, Run, shortened

_MEMORY = 12
_RESCALE_EVERY = (5, 15, 40, 100, 200)


def diagonal_curvature(density: Density, points: Array, colours: Array) -> Array:
    """Minus the Hessian's diagonal, from one product for each colour. Coordinates of a colour should not interact."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], density.size)
    probes = (colours == np.arange(colours.max() + 1)[:, None]) * signs
    estimate = np.abs((density.curvatures(points, probes)[2] * probes).sum(1))
    return np.where(np.isfinite(estimate) & (estimate > 1e-280), estimate, 1.0)


class History(deque[tuple[Array, Array, Array]]):
    """The latest steps of each search, the changes in its slope, and the inverses of their products."""

    def __init__(self) -> None:
        super().__init__(maxlen=_MEMORY)

    def add(self, steps: Array, changes: Array) -> None:
        bend = np.vecdot(steps, changes)
        self.append((steps, changes, np.where(bend > 1e-14, 1 / bend, 0)[:, None]))


def quasi_newton_steps(slopes: Array, history: History, solve: Callable[[Array], Array]) -> Array:
    """`solve` divides by the curvature that the history corrects."""
    direction, shares = slopes.copy(), []
    for step, change, inverse in reversed(history):
        shares.append(inverse * np.vecdot(step, direction)[:, None])
        direction -= shares[-1] * change
    direction = solve(direction)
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
    history = History()
    lengths, calm = np.ones(len(points)), np.zeros(len(points), int)
    with np.errstate(all="ignore"):
        for iteration in range(iterations):
            if iteration in _RESCALE_EVERY:
                diagonal = diagonal_curvature(density, points, colours)
            steps = quasi_newton_steps(slopes, history, diagonal.__rtruediv__)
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
            if better.any():
                history.add(np.nan_to_num(steps), np.where(better[:, None], slopes - slope, 0))
            lengths = np.minimum(
                1, length * np.where(better, 4, shortened(length * gains, np.where(finite, value - values, np.nan)))
            )
            points[better], values[better], slopes[better] = (points + steps)[better], value[better], slope[better]
    diagonal = diagonal_curvature(density, points, colours)
    return [Run(points[k], float(values[k]), slopes[k], diagonal[k], bool(calm[k] > 2)) for k in range(len(points))]
