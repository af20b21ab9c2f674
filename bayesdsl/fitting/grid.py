"""grid: the posterior at every point of a grid.

A ridge, as uncentred predictors make, can be narrower than a step while each marginal looks smooth. The points across
it are doubled until it shows. The grid is refused if the user chose those `points`, or if it would grow too large.

Where the density is infinite at a bound, as under dbeta(0.5, 0.5), the end point gets the mass of that pole. A
posterior with about half its mass there is refused, or gets a warning if the user set its bounds.

`engines/grid.py` has the arithmetic.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl import limits, switches
from bayesdsl.arguments import one_of, whole
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.engines import tuning
from bayesdsl.engines.grid import LogDensity, Side, across_a_ridge, fit_box, marginal, weigh
from bayesdsl.errors import BayesError, BayesWarning, FitError, holding_warnings, listing
from bayesdsl.fitting.problem import Problem, fitting_problem
from bayesdsl.fitting.search.exploration import explore
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.model import ModelLike
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Lattice, flatten, unflatten

_INSTEAD = "use fit( ) instead"


def grid(
    model: ModelLike,
    data: Any = None,
    points: int | Mapping[str, int] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    *,
    start: Any = None,
    constraints: Any = None,
) -> Fit:
    """The posterior on a grid, with `points` along each parameter. `bounds` sets a parameter's ends by hand.

    A discrete parameter takes every whole number in its range.
    """
    return grid_problem(fitting_problem(model, data, start, constraints, impute=False), points, bounds)


def grid_problem(problem: Problem, points: Any = None, bounds: Any = None) -> Fit:
    """Does the work of `grid`, for a model that is already compiled."""
    program = problem.program
    size = program.size
    if size > max(tuning.GRID_POINTS):
        raise FitError(
            f"a grid over {size:,} parameters would need too many points; it can take {max(tuning.GRID_POINTS)}",
            hint=_INSTEAD,
        )
    for variable in program.variables:
        if variable.structure not in (None, "ordered"):
            raise FitError(
                f"'{variable.key}' is a {variable.structure}, which cannot be laid on a grid", variable.span, _INSTEAD
            )
    names = program.parameter_elements()
    given = _by_element(program, points, "points") if isinstance(points, Mapping) else dict.fromkeys(names, points)
    counts = [
        tuning.GRID_POINTS[size] if given.get(name) is None else whole(given[name], "points", 2) for name in names
    ]
    plan = Plan([natural_log_density(program)])
    sides = _ranges(program)
    _check_size([2 if side.whole else count for side, count in zip(sides, counts, strict=True)], plan)

    def log_density(rows: np.ndarray) -> np.ndarray:
        return plan.over_draws(program.variable_draws(unflatten(rows, program)), len(rows))[0]

    sides = fit_box(log_density, _first_box(problem, sides, _by_element(program, bounds, "bounds"), log_density))
    counts = [int(side.high - side.low) + 1 if side.whole else count for side, count in zip(sides, counts, strict=True)]
    _check_size(counts, plan)
    while True:
        axes = [side.axis(count) for side, count in zip(sides, counts, strict=True)]
        weights = weigh(log_density, sides, axes)
        if weights is None:
            hint = "check that the priors allow the data and are proper, or set bounds= by hand"
            raise FitError(
                f"the posterior of {listing(names)} is 0 on the whole grid, or infinite somewhere", hint=hint
            )
        if not (ridge := across_a_ridge(weights, sides)):
            break
        counts = [count * (2 if place in ridge else 1) for place, count in enumerate(counts)]
        if any(given.get(names[place]) for place in ridge) or math.prod(counts) > _most_points(plan) / 2:
            raise FitError(
                f"the posterior is a ridge too narrow for the grid: once the other parameters are fixed, one step "
                f"in {listing(names[place] for place in ridge)} crosses it",
                hint=f"centre the predictors, give more points, or {_INSTEAD}",
            )
    fit = Fit(problem.model, program, Lattice(axes, weights), "grid")
    for place, (name, side) in enumerate(zip(names, sides, strict=True)):
        fit.warnings += _check_side(fit, name, side, marginal(weights, place))
    return fit.announced()


def _by_element(program: Program, given: Any, what: str) -> dict[str, Any]:
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise BayesError(f"{what} must be a dict by parameter, such as {{'mu': (150, 160)}}")
    elements = program.parameter_elements()
    names = [one_of(name, f"a name in {what}", list(dict.fromkeys([*program.parameters, *elements]))) for name in given]
    return {
        element: given[name] for name in names for element in elements if name in (element, element.partition("[")[0])
    }


def _most_points(plan: Plan) -> int:
    return int(min(limits.GRID_POINTS, tuning.MOST_GRID_WORK / plan.work))


def _check_size(counts: list[int], plan: Plan) -> None:
    total = math.prod(counts)
    if total > (most := _most_points(plan)):
        problem = f"the grid would have {total:,} points, and for this model and data the limit is {most:,}"
        raise FitError(
            problem,
            hint=(
                f"ask for points={int(most ** (1 / len(counts)))} or fewer, which is along each parameter, or "
                f"{_INSTEAD}"
            ),
        )


def _ranges(program: Program) -> list[Side]:
    """Each element's range, as far as it is fixed."""
    facts = {}
    for variable in program.variables:
        distribution, shape = variable.distribution, variable.node.shape
        ends = zip(distribution.range(), (-math.inf, math.inf), strict=True)
        floors, ceilings = (
            np.broadcast_to(end.value if end is not None and end.known else far, shape).ravel() for end, far in ends
        )
        support = distribution.support
        for name, floor, ceiling in zip(variable.elements(), floors, ceilings, strict=True):
            floor, ceiling = (np.ceil(floor), np.floor(ceiling)) if support.whole else (floor, ceiling)
            facts[name] = Side(
                float(floor), float(ceiling), float(floor), float(ceiling), support.whole, not support.closed
            )
    return [facts[name] for name in program.parameter_elements()]


def _first_box(problem: Problem, sides: list[Side], bounds: Mapping[str, Any], log_density: LogDensity) -> list[Side]:
    names = problem.program.parameter_elements()
    needed = any(
        name not in bounds and math.isinf(side.high - side.low) for name, side in zip(names, sides, strict=True)
    )
    points = _likely_points(problem, log_density) if needed or len(names) > max(1, len(bounds)) else None
    box = []
    for place, (name, side) in enumerate(zip(names, sides, strict=True)):
        if name in bounds:
            side = _given_side(name, side, bounds[name])
        elif points is not None:
            low, high = points[:, place].min(), points[:, place].max()
            margin = 0.1 * (high - low) or 1
            side = side.moved(low - margin, high + margin)
        elif math.isinf(side.high - side.low):
            raise FitError(f"no range was found for '{name}'", hint=f"give one, as in bounds={{'{name}': (0, 10)}}")
        box.append(side)
    return box


def _given_side(name: str, side: Side, ends: Any) -> Side:
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (math.isfinite(high - low) and max(low, side.floor) < min(high, side.ceiling)):
        raise BayesError(f"the bounds of '{name}' must be two numbers, the lower first, within its range; not {ends!r}")
    return replace(side.moved(low, high), fixed=True)


def _likely_points(problem: Problem, log_density: LogDensity) -> np.ndarray | None:
    """Points round the modes, or failing that the prior's draws that fit the data best."""
    program, rng = problem.program, np.random.default_rng(0)
    with contextlib.suppress(BayesError), switches.disabled("reparameterise"):
        explored = explore(problem)
        scores = 1.5 * rng.standard_normal((200, explored.lowered.size))
        near = [mode.point + mode.curvature.colour(scores.T).T for mode in explored.modes]
        if near:
            return flatten(explored.lowered.constrain(np.vstack(near)), program.parameters)
    with contextlib.suppress(BayesError), holding_warnings():
        nodes = [value.node for value in program.parameters.values()]
        draws = np.hstack([x.reshape(len(x), -1) for x in Simulation(nodes, program.variables).run({}, 5000, rng)])
        values = np.nan_to_num(log_density(draws), nan=-np.inf, neginf=-np.inf)
        best = np.argsort(-values)[:250]
        return draws[best[np.isfinite(values[best])]] if np.isfinite(values).any() else None
    return None


def _check_side(fit: Fit, name: str, side: Side, masses: np.ndarray) -> list[BayesWarning]:
    span = fit.span_of(name)
    shares = side.edge_shares(masses)
    problem = (
        f"the posterior of '{name}' has mass at the edge of the grid, at "
        f"{side.high if shares[1] > shares[0] else side.low:g}"
    )
    hint = (
        "widen its bounds, or leave them out" if side.fixed else f"its tails may be too heavy, or improper; {_INSTEAD}"
    )
    if max(shares) > (tuning.REFUSED_EDGE if side.fixed else 1e-4):
        raise FitError(problem, span, hint)
    coarse = not side.whole and len(masses) >= 30 and 1 / np.square(masses).sum() < 4
    if coarse:
        problem = (
            f"the grid is too coarse for '{name}': one of its {len(masses):,} values has {masses.max():.0%} of the mass"
        )
        hint = f"give more points or narrower bounds, or {_INSTEAD}"
    if coarse and (bound := side.axis(len(masses))[masses.argmax()]) in (side.floor, side.ceiling):
        problem = f"the posterior of '{name}' piles up at {bound:g}, with {masses.max():.0%} of its mass in half a step"
        hint = f"its density may be infinite there; put the prior on its log, or {_INSTEAD}"
    if coarse and not side.fixed:
        raise FitError(problem, span, hint)
    return [BayesWarning(problem, span, hint)] if coarse or max(shares) > tuning.WARNED_EDGE else []
