"""Many short chains of Hamiltonian Monte Carlo, side by side in NumPy, so that nothing is compiled.

They move in coordinates that a `Curvature` has whitened. Each step follows the standard normal part of the density
exactly, as a rotation, with a kick in its middle by what remains (Shahbaba, Lan, Johnson and Neal 2014; Casas,
Sanz-Serna and Shaw 2022), so a posterior that is nearly Gaussian takes few steps. The steps may use 32-bit gradients:
any force keeps the map reversible and its volume, and the choice to accept uses the density in 64 bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.importance.survey import Survey
from bayesdsl.engines.mcmc.metric import Metric, spread_ratio
from bayesdsl.engines.mcmc.trace import Trace
from bayesdsl.engines.mcmc.warping import Warp, fitted_warp
from bayesdsl.engines.optimise.curvature import Curvature
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.engines.progress import Progress
from bayesdsl.threads import Crew

STATISTICS = ("lp", "energy", "energy_error", "step_size", "moved")
_GOLDEN = (math.sqrt(5) - 1) / 2


class Refusal(Exception):
    """Why these chains cannot be trusted with this posterior."""


@dataclass(frozen=True)
class _Frame:
    """The map from whitened coordinates to the density's own."""

    centre: Array
    curvature: Curvature
    warp: Warp | None

    @np.errstate(over="ignore")
    def astype(self, dtype: Any) -> _Frame:
        return _Frame(self.centre.astype(dtype), self.curvature.astype(dtype), self.warp and self.warp.astype(dtype))

    def place(self, points: Array) -> tuple[Array, Any, Any]:
        """The density's own points for whitened ones, with the two results of `Warp.apply` if there is a warp."""
        placed = self.curvature.colour(points)
        placed += self.centre
        stretch, pull = self.warp.apply(placed) if self.warp else (None, None)
        return placed, stretch, pull

    def force(self, slope_of: Callable[[Array], Array], points: Array) -> Array:
        """The whitened slope of the density, less that of a standard normal."""
        placed, stretch, pull = self.place(points)
        slopes = slope_of(placed)
        if self.warp:
            slopes = slopes if slopes.flags.writeable else slopes.copy()
            slopes[self.warp.coordinates] = slopes[self.warp.coordinates] * stretch + pull
        force = self.curvature.whiten_gradient(slopes)
        force += points
        return force


class ShortChains:
    """Runs many chains of static HMC as the columns of one array.

    The chains are in a fixed number of groups, each with its own random numbers, whatever the number of cores.

    With a `survey`, each chain tries a jump to a draw of its proposal after every trajectory.
    """

    def __init__(
        self, density: Density, mode: Mode, count: int, groups: int, rng: np.random.Generator, survey: Survey | None
    ) -> None:
        self._survey = survey
        self.draw_type: type = float
        self.count, self.iterations, self.gradients, self.progress = count, 0, 0, Progress()
        self._centre, self._crew, curvature = mode.point[:, None], Crew(), mode.curvature
        self._warp: Warp | None = None
        self._curvature = curvature.as_dense() if density.size <= tuning.DENSE_METRIC_UP_TO else curvature
        self._groups = [slice(count * k // groups, count * (k + 1) // groups) for k in range(groups)]
        self._streams = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=(groups, 2))]
        self._value = density.column_values()
        self.points = rng.standard_normal((density.size, count))
        self._use(density, np.float64 if density.calls_lapack else np.float32)
        if not density.calls_lapack and not self._is_single_enough(density):
            self._use(density, np.float64)

    def _use(self, density: Density, dtype: Any) -> None:
        self._slope, self._dtype = density.column_slopes(dtype), dtype
        self._reframe()

    def _reframe(self) -> None:
        curvature = self._curvature.as_dense() if len(self._centre) <= tuning.DENSE_FRAME else self._curvature
        self._frame = _Frame(self._centre, curvature, self._warp)
        self._quick_frame = self._frame.astype(self._dtype)

    @np.errstate(all="ignore")
    def _is_single_enough(self, density: Density) -> bool:
        points = self.points[:, :4]
        exact = self._frame.force(density.column_slopes(np.float64), points)
        return bool(np.sort(np.square(self._force(points.astype(self._dtype)) - exact).sum(0))[2] < tuning.SINGLE_ERROR)

    def _evaluate(self, points: Array) -> tuple[Array, Array]:
        """The density's own points, and the density of the whitened ones."""
        placed, stretch, _ = self._frame.place(points.astype(float, copy=False))
        return placed, self._value(placed) + (0 if stretch is None else np.log(stretch).sum(0))

    def _force(self, points: Array) -> Array:
        return self._quick_frame.force(self._slope, points)

    def run(self, iterations: int, steps: int, length: float) -> Trace:
        """Warm-up, by trajectories of about this length in time. The positions that it gives are whitened."""
        trace = self._room(iterations, iterations, self._dtype)
        self._advance(trace, range(iterations), steps, length, 0)
        return trace

    def sample(self, kept: int, every: int, steps: int, length: float) -> Iterator[Trace]:
        """Keeps one draw in so many. It gives the run so far at intervals, so that a bad one can be dropped early."""
        trace, done = self._room(kept * every, kept, self.draw_type), 0
        for share in tuning.LOOKS:
            if (end := math.ceil(share * kept) * every) > done:
                self._advance(trace, range(done, end), steps, length, every)
                done = end
                statistics = {name: record[:, :end] for name, record in trace.statistics.items()}
                yield Trace(trace.positions[:, : end // every], statistics)

    def _room(self, iterations: int, kept: int, dtype: Any) -> Trace:
        statistics = {name: np.empty((self.count, iterations)) for name in STATISTICS}
        return Trace(np.empty((self.count, kept, len(self._centre)), dtype), statistics)

    def _advance(self, trace: Trace, iterations: range, steps: int, length: float, every: int) -> None:
        phases = (self.iterations + np.arange(len(iterations))) * _GOLDEN % 1
        sizes = (length / steps * (1 + tuning.JITTER * (2 * phases - 1))).tolist()

        @np.errstate(all="ignore")
        def advance(number: int) -> None:
            group, rng = self._groups[number], self._streams[number]
            state = np.empty((2, *self.points[:, group].shape), self._dtype)
            point, momentum = state
            point[:] = self.points[:, group]
            placed, value = self._evaluate(point)
            value[np.isnan(value)] = -np.inf
            for iteration, size in zip(iterations, sizes, strict=True):
                if self._crew.stopped.is_set():
                    return
                rng.standard_normal(dtype=self._dtype, out=momentum)
                energy = _kinetic(momentum) - value
                new_point, new_momentum = self._trajectory(state, steps, size)
                new_placed, new_value = self._evaluate(new_point)
                error = _kinetic(new_momentum) - new_value - energy
                error[~np.isfinite(error)] = np.inf
                moved = error < rng.standard_exponential(len(error))
                stayed = np.flatnonzero(~moved)
                for new, old in ((new_point, point), (new_placed, placed), (new_value, value)):
                    new[..., stayed] = old[..., stayed]
                point[:], placed, value = new_point, new_placed, new_value
                if self._survey:
                    self._jump(point, placed, value, rng)
                for record, now in zip(trace.statistics.values(), (value, energy, error, size, moved), strict=True):
                    record[group, iteration] = now
                if not every:
                    trace.positions[group, iteration] = point.T
                elif iteration % every == every - 1:
                    trace.positions[group, iteration // every] = placed.T
                self.progress.advance(len(moved))
            self.points[:, group] = point

        self.progress.expect(self.count * len(iterations))
        self._crew.map(advance, range(len(self._groups)))
        self.iterations += len(iterations)
        self.gradients += len(iterations) * steps * self.count

    def _jump(self, points: Array, placed: Array, values: Array, rng: np.random.Generator) -> None:
        """Tries a jump to a draw of the survey's proposal in each chain.

        It overwrites the whitened points, the density's own points, and their values.
        """
        assert self._survey
        rows = self._survey.draw(placed.T, rng)
        least_gains = self._survey.least_gains(placed.T, rows, rng)
        new_values = self._value(np.ascontiguousarray(rows.T))
        jumped = np.flatnonzero(np.isfinite(new_values) & (new_values - values > least_gains))
        placed[:, jumped], values[jumped] = rows[jumped].T, new_values[jumped]
        points[:, jumped] = self._frame.curvature.whiten(placed[:, jumped] - self._centre)

    def _trajectory(self, state: Array, steps: int, size: float) -> Array:
        """Integrates one trajectory of each chain.

        The state is the points, and then their momenta.
        """
        for step in range(steps):
            state = _rotated(state, size if step else size / 2)
            force = self._force(state[0])
            force *= size
            state[1] += force
        return _rotated(state, size / 2)

    def _slopes_at(self, points: Array) -> Array:
        """The whitened gradient at each of the points, in rows."""

        @np.errstate(all="ignore")
        def of_rows(rows: Array) -> Array:
            return np.asarray(self._force(np.ascontiguousarray(rows.T)).T - rows)

        width = self.count // len(self._groups)
        return np.vstack(self._crew.map(of_rows, np.split(points, range(width, len(points), width))))

    def unskew(self, points: Array) -> None:
        """Warps the shared coordinates in which these rows are skewed. It can be done once."""
        coordinates = self._curvature.pattern.shared[: tuning.DENSE_METRIC_UP_TO]
        draws = self._centre[coordinates] + (points @ self._curvature.loadings(coordinates).astype(points.dtype)).T
        # A warp has no exact inverse, which a jump would need.
        if not self._survey and (warp := fitted_warp(coordinates, draws)):
            placed = self._frame.place(self.points)[0]
            warp.undo(placed)
            self.points, self._warp = self._curvature.whiten(placed - self._centre), warp
            self._reframe()

    def refit(self, points: Array) -> Array:
        """Moves and stretches the whitened coordinates to suit these rows, and gives the rows in the new ones."""
        slopes = self._slopes_at(points)
        if not (finite := np.isfinite(slopes.sum(1))).all():
            if finite.mean() < 0.5:
                raise Refusal("the posterior's slope is often infinite")
            points, slopes = points[finite], slopes[finite]
        mean, mean_slope = points.mean(0, dtype=float), slopes.mean(0, dtype=float)
        points, slopes = points - mean.astype(points.dtype), slopes - mean_slope.astype(points.dtype)
        scales, first_shared = spread_ratio(points, slopes, np.ones(len(mean))), self._curvature.pattern.blocks.size
        mixing = scales[first_shared:]
        if 1 < len(mixing) <= tuning.DENSE_METRIC_UP_TO:
            metric = Metric.of(np.ones(len(mixing))).refitted(
                points[:, first_shared:].astype(float), slopes[:, first_shared:].astype(float)
            )
            mixing = metric.colour(np.eye(len(mixing))).T

        def converted(columns: Array) -> Array:
            result = columns / scales[:, None]
            if mixing.ndim == 2:
                result[first_shared:] = np.linalg.inv(mixing) @ columns[first_shared:]
            return result

        # For a Gaussian the slope says exactly how far the mean of the rows is from the true one.
        shift = (mean + np.clip(scales**2 * mean_slope, -scales, scales))[:, None]
        self._centre = self._centre + self._curvature.colour(shift)
        self._curvature, self.points = (
            self._curvature.stretched(scales[:first_shared], mixing),
            converted(self.points - shift),
        )
        self._reframe()
        return converted(points.T)[first_shared:].T


def _rotated(state: Array, angle: float) -> Array:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.reshape(np.array([[cos, sin], [-sin, cos]], state.dtype) @ state.reshape(2, -1), state.shape)


def _kinetic(momentum: Array) -> Array:
    return np.asarray(0.5 * np.einsum("ic,ic->c", momentum, momentum, dtype=float))
