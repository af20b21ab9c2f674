"""Newton's method with the exact Hessian, from several starts at once."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

import numpy as np

from bayesdsl.engines.density import Array, Density
from bayesdsl.threads import load_lapack

# The longest step on a log or logit scale: a longer one overshoots, or lands where the transform is flat.
LONGEST_BOUNDED_STEP = 1.5
_SMALLEST_CURVATURE = 1e-15
# From this size a Cholesky factor, where there is one, is much quicker than eigenvectors.
FACTORISED_FROM = 60


@dataclass(frozen=True, eq=False)
class Run:
    """Where one search ended."""

    point: Array
    value: float
    gradient: Array
    # Minus the Hessian; only its diagonal if the search never formed it.
    curvature: Array
    converged: bool


def equilibrated(curvature: Array) -> tuple[Array, Array, Array]:
    """Scales that give a unit diagonal, and the eigenvalues and eigenvectors after scaling.

    Scaling first is what makes the units of the predictors irrelevant.
    """
    diagonal = np.abs(curvature.diagonal(0, -2, -1))
    scales = np.where(diagonal > 1e-280, diagonal, 1.0) ** -0.5
    scaled = curvature * scales[..., None] * scales[..., None, :]
    values, vectors = np.linalg.eigh(np.maximum(np.minimum(scaled, 1e100), -1e100))
    return scales, values, vectors


def _directions(slopes: Array, curvatures: Array, uncoupled: Array | float) -> Array:
    """Newton steps. Where the surface curves upwards, the step still goes uphill."""
    if slopes.shape[1] > FACTORISED_FROM:
        linalg = load_lapack()
        if len(slopes) > 1:
            return np.vstack(
                [_directions(slope[None], x[None], uncoupled) for slope, x in zip(slopes, curvatures, strict=True)]
            )
        for matrix in (curvatures[0], curvatures[0] * uncoupled):
            with contextlib.suppress(np.linalg.LinAlgError):
                return np.asarray(linalg.cho_solve(linalg.cho_factor(matrix), slopes[0]))[None]
    scales, values, vectors = equilibrated(curvatures)
    # Far from the mode it is mostly the coupling of scales to locations that bends the surface the wrong way.
    if np.ndim(uncoupled) and (bent := values[:, 0] < 0.0).any():
        scales, values, vectors = equilibrated(np.where(bent[:, None, None], curvatures * uncoupled, curvatures))
    along = ((scales * slopes)[:, None] @ vectors)[:, 0] / np.maximum(np.abs(values), _SMALLEST_CURVATURE)
    return np.asarray(scales * (vectors @ along[..., None])[..., 0])


def shortened(expected: Array, gained: Array) -> Array:
    """How much to shorten a step that failed, from a parabola through what it should have gained and did."""
    return np.where(np.isfinite(gained), np.clip(0.5 * expected / (expected - gained), 1e-3, 0.5), 0.1)


def newton(
    density: Density, starts: Array, bounded: Array, tolerance: float, iterations: int = 200, held: Array | None = None
) -> list[Run]:
    """Stops when a full step would gain less than `tolerance`. The `held` coordinates do not move."""
    points = starts.copy()
    values, slopes, hessians = (np.array(x) for x in density.hessians(points))
    usable = np.isfinite(values) & np.isfinite(slopes).all(1) & np.isfinite(hessians).all((1, 2))
    lengths, converged = np.ones(len(points)), np.zeros(len(points), bool)
    near = np.zeros(len(points), int)
    live = np.flatnonzero(usable)
    moving = np.ones(density.size) if held is None else 1.0 - held
    uncoupled = np.maximum(np.outer(~bounded, ~bounded), np.eye(density.size))
    with np.errstate(all="ignore"):
        for iteration in range(iterations):
            if not len(live):
                break
            slope, curvature = slopes[live], -hessians[live]
            if held is not None:
                slope, curvature = slope * moving, curvature * np.outer(moving, moving) + np.diag(1 - moving)
            steps = _directions(slope, curvature, uncoupled if iteration < 10 else 1.0)
            gains = (steps * slope).sum(1)
            # Rounding can hold the gain just above the tolerance for ever.
            near[live] += gains < 1e-6
            converged[live] = done = (gains < tolerance) | (near[live] > 15)
            length = np.minimum(lengths[live], LONGEST_BOUNDED_STEP / np.abs(steps * bounded).max(1))
            done |= ~(length * gains > 1e-3 * min(tolerance, 1e-10))
            if held is None and converged.any():
                best = np.where(converged, values, -np.inf).argmax()
                repeats = ~done & (gains < 4) & (values[live] <= values[best])
                # A search whose next step lands on a mode that is already known has nothing more to tell.
                gaps = points[live] + steps - points[best]
                repeats &= np.abs((gaps @ hessians[best] * gaps).sum(1)) < 0.25
                usable[live[repeats]] = False
                done |= repeats
            if iteration > 30 and converged.any():
                done |= values[live] + 100 * length * gains < values[converged].max() - 20
            if done.any():
                live, steps, gains, length = live[~done], steps[~done], gains[~done], length[~done]
                if not len(live):
                    break
            trial = points[live] + length[:, None] * steps
            value, slope, hessian = density.hessians(trial)
            gained = value - values[live]
            noise = np.where(gains < 1e-4, 1e-7 + 1e-13 * np.abs(value), 0)
            better = (gained >= -noise) & np.isfinite(value + slope.sum(1) + hessian.sum((1, 2)))
            if better.all():
                points[live], values[live], slopes[live], hessians[live] = trial, value, slope, hessian
                lengths[live] = np.minimum(1, 8 * length)
                continue
            moved = live[better]
            points[moved], values[moved], slopes[moved], hessians[moved] = (
                x[better] for x in (trial, value, slope, hessian)
            )
            lengths[live] = np.minimum(
                1, length * np.where(better, 4, shortened(length * gains, np.where(gained < 0, gained, np.nan)))
            )
    return [
        Run(points[k], float(values[k]), slopes[k], -0.5 * hessians[k] - 0.5 * hessians[k].T, bool(converged[k]))
        for k in np.flatnonzero(usable)
    ]
