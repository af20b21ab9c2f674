"""The centre of a density with many latent coordinates, whose joint mode says little about where its mass lies.

The mode of a multilevel model lies where its effects are all alike, or where a factor has grown to make up for their
shrinking. So the effects are held apart: the density is averaged over points one sd to either side in each of them.
That is a variational bound on the density with the effects integrated out, and has no spike that the latter lacks.
"""

from __future__ import annotations

import numpy as np

from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.curvature import Curvature, Pattern, Peak
from bayesdsl.engines.optimise.lbfgs import History, quasi_newton_steps
from bayesdsl.engines.optimise.newton import LONGEST_BOUNDED_STEP

_MOST_MEASUREMENTS = 40
_SHORTER = 0.25 ** np.arange(1, 17)
# A step on a log scale is cut back to this much or less only if the curvature has misled it.
_MISLED = 0.05
# After gaining this much since the curvature was measured, it is measured again.
_STALE = 1.0


class Smoothed(Density):
    """A density's mean over some offsets from each point. Any further coordinates of that density stay at 0."""

    def __init__(self, density: Density, offsets: Array) -> None:
        self.density, self.offsets, self.size = density, offsets, offsets.shape[1]
        self.work, self.calls_lapack = density.work * len(offsets), density.calls_lapack

    def _padded(self, rows: Array) -> Array:
        padded = np.zeros((len(rows), self.density.size))
        padded[:, : self.size] = rows
        return padded

    def around(self, points: Array) -> Array:
        return self._padded((points[:, None] + self.offsets).reshape(-1, self.size))

    @np.errstate(all="ignore")
    def _mean(self, results: Array) -> Array:
        results = results if results.ndim == 1 else results[..., : self.size]
        return np.asarray(results.reshape(-1, len(self.offsets), *results.shape[1:]).sum(1) / len(self.offsets))

    def values(self, points: Array) -> Array:
        return self._mean(self.density.values(self.around(points)))

    def gradients(self, points: Array) -> tuple[Array, Array]:
        values, slopes = self.density.gradients(self.around(points))
        return self._mean(values), self._mean(slopes)

    def curvatures(self, points: Array, directions: Array) -> tuple[Array, Array, Array]:
        values, slopes, products = self.density.curvatures(self.around(points), self._padded(directions))
        return self._mean(values), self._mean(slopes), self._mean(products)


class Ascent:
    """L-BFGS from the sparse Hessian. `widest` is the largest offset in each coordinate, and 0 if it is not latent."""

    def __init__(self, pattern: Pattern, bounded: Array, signs: Array, widest: Array) -> None:
        self.pattern, self.bounded, self.signs, self.widest = pattern, bounded, signs, widest

    def smoothed(self, density: Density, point: Array, spreads: Array) -> Smoothed:
        """With these spreads, or narrower ones if the density falls away far more steeply than they imply."""
        for share in (1, 0.3, 0.05, 1e-3, 0):
            smoothed = Smoothed(density, self.signs * (share * spreads))
            values = density.values(np.vstack([smoothed.around(point[None]), smoothed._padded(point[None])]))
            if values[:-1].min() >= values[-1] - 10 * np.count_nonzero(spreads) - 10 - 1e-3 * abs(values[-1]):
                break
        return smoothed

    def spreads(self, diagonal: Array) -> Array:
        """Each latent coordinate's sd, given the rest."""
        return np.minimum(self.widest, np.maximum(np.abs(diagonal), 1e-12) ** -0.5)

    @np.errstate(all="ignore")
    def climb(self, density: Density, point: Array, spreads: Array, tolerance: float) -> Peak | None:
        """None if the density or its derivatives are not finite at the start."""
        peak, smoothed = None, self.smoothed(density, point, spreads)
        for _ in range(_MOST_MEASUREMENTS):
            if (curvature := Curvature.measured(smoothed, point, self.pattern, self.bounded)) is None:
                break
            found = self.spreads(curvature.diagonal)
            if moved := bool(np.abs(found - spreads).sum() > 0.15 * found.sum()):
                smoothed = self.smoothed(density, point, spreads := found)
            point, value, gained, converged = self._steps(smoothed, point, curvature, tolerance)
            if not np.isfinite(value):
                break
            peak = Peak(point, value, curvature, converged)
            if not moved and (gained < _STALE if converged else gained < 0.01 * tolerance):
                break
        return peak

    def _steps(
        self, density: Density, point: Array, curvature: Curvature, tolerance: float
    ) -> tuple[Array, float, float, bool]:
        """The point that some steps lead to, its value, the gain, and whether more steps would gain nothing."""
        (first,), (slope,) = density.gradients(point[None])
        value, history = first, History()
        is_diagonal = self.pattern.colours is not None
        for _ in range(50 if is_diagonal else int(np.clip(self.pattern.products // 2, 5, 20))):
            (step,) = quasi_newton_steps(slope[None], history, lambda rows: curvature.solve(rows[0])[None])
            if not (gain := step @ slope) > tolerance * (0.01 if is_diagonal else 1):
                return point, value, value - first, bool(np.isfinite(gain))
            step *= min(1, LONGEST_BOUNDED_STEP / np.abs(step * self.bounded).max())
            (new_value,), (new_slope,) = density.gradients(point[None] + step)
            length = 1.0
            if not (new_value > value and np.isfinite(new_value + new_slope.sum())):
                length = _best_length(density, point, step, value)
                (new_value,), (new_slope,) = density.gradients(point[None] + (step := length * step))
                if not (length and np.isfinite(new_value + new_slope.sum())):
                    break
            history.add(step[None], (slope - new_slope)[None])
            point, value, slope = point + step, new_value, new_slope
            if length < _MISLED and not is_diagonal:
                break
        return point, value, value - first, False


def _best_length(density: Density, point: Array, step: Array, value: float) -> float:
    """The share of a failed step that gains most, or 0."""
    for lengths in (_SHORTER[:2], _SHORTER[2:]):
        values = np.nan_to_num(density.values(point + lengths[:, None] * step), nan=-np.inf, posinf=-np.inf)
        if values.max() > value:
            return float(lengths[values.argmax()])
    return 0.0
