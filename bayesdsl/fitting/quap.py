"""quap: the mode, and the curvature there, on the parameters' own scale."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.frontend.checks.values import overstated_smooths
from bayesdsl.compiler.messages.of_discrete import nothing_continuous
from bayesdsl.compiler.messages.of_space import process_at_the_mode
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.gaussian.integration import Method
from bayesdsl.compiler.transform.gaussian.marginal import process_variables
from bayesdsl.compiler.transform.gaussian.reparameterise import is_hierarchical
from bayesdsl.compiler.transform.lowered import Lowered, Options
from bayesdsl.engines import tuning
from bayesdsl.engines.optimise.factors import SINGULAR, equilibrated
from bayesdsl.engines.optimise.mode import Mode, distinct, substantial
from bayesdsl.engines.optimise.search import Search
from bayesdsl.engines.progress import Progress
from bayesdsl.errors import BayesWarning, FitError, listing
from bayesdsl.fitting.checks.improper import blaming_densities
from bayesdsl.fitting.checks.joint_mode import misplaced_by_mode
from bayesdsl.fitting.marginalise.open_counts import summed_far_enough
from bayesdsl.fitting.marginalise.processes import fit_with_processes
from bayesdsl.fitting.problem import Problem, fitting_problem
from bayesdsl.fitting.search.modes import find_modes, lowered_density, no_start, prior_starts, unresolved_warnings
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import placeholder
from bayesdsl.model import ModelLike
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.outputs import Outputs
from bayesdsl.posterior.representations import Gaussian

_SAMPLE_INSTEAD = "sample it with fit( ) or ulam( )"


def quap(model: ModelLike, data: Any = None, *, start: Any = None, constraints: Any = None) -> Fit:
    """The quadratic approximation: a Gaussian at the posterior's mode. It gives the same answer every time."""
    return quap_problem(fitting_problem(model, data, start, constraints, impute=False), chooses_knots=True)


@summed_far_enough
def quap_problem(problem: Problem, chooses_knots: bool = False) -> Fit:
    """Does the work of `quap`, for a model that is already compiled."""
    with blaming_densities(problem), Progress("searching for the mode"):
        result = fit_with_processes(problem, _with_processes, chooses_knots, at_the_mode=True)
    return result.announced()


def _with_processes(problem: Problem, method: Method | None) -> Fit:
    """The mode is that of the other parameters with the processes integrated out. Those follow it along a line."""
    if method is None:
        for variable in (v for v in process_variables(problem.program) if not v.distribution.is_fixed):
            raise process_at_the_mode(variable.span)
        return _at_the_mode(problem)
    outputs, rest = Outputs.of(problem.program), replace(problem, program=method.program)
    none = Fit(problem.model, rest.program, Gaussian(np.zeros(0), np.zeros((0, 0))), "quap")
    fit = _at_the_mode(rest) if rest.program.variables else none
    assert isinstance(others := fit.posterior, Gaussian)
    # The mode; then a short step along each of its axes; then one sd in each of the processes' own.
    lengths = np.r_[np.full(len(others.mode), tuning.QUAP_STEP), np.ones(method.normals)]
    steps = np.vstack([0 * lengths, np.diag(lengths)])
    draws = fit.outputs.unflatten(others.mode + steps[:, : len(others.mode)] @ others.factor.T)
    draws |= method.blocks(rest.program.variable_draws(draws), steps[:, len(others.mode) :])
    flat = outputs.flatten(draws)
    triangle = np.asarray(np.linalg.qr((flat[1:] - flat[0]) / lengths[:, None], "r"))
    fit.posterior = Gaussian(flat[0], triangle.T)
    return fit


def _at_the_mode(problem: Problem) -> Fit:
    """With discrete unknowns, the mode is that of the others once those are summed out."""
    whole, problem = problem.program, replace(problem, program=continuous(problem.program))
    if not problem.program.variables:
        raise nothing_continuous(list(whole.parameters))
    size = problem.program.size
    if size > limits.QUAP_PARAMETERS:
        raise FitError(
            f"the model has {size:,} parameters, and quap's limit is {limits.QUAP_PARAMETERS:,}", hint=_SAMPLE_INSTEAD
        )
    # A mode is the same point on any scale, so it is sought on the unconstrained one, without the Jacobian.
    lowered, density = lowered_density(problem, Options(jacobian=False, merge_from=tuning.QUAP_MERGES_FROM))
    starts = prior_starts(lowered, density)
    search = Search(density, starts, tuning.QUAP_TOLERANCE, uses_newton=True)
    ends, lines = find_modes(problem, lowered.options, search, tuning.FEWEST_QUAP_STARTS)
    if not ends:
        raise no_start(lowered, starts)
    if not _is_interior(best := _best_end(search, ends), search):
        wider = starts.first_points(density, tuning.FEWEST_QUAP_STARTS) + starts.floored
        best = _best_end(search, ends := distinct(ends + search.locations_first(wider)))
    if not _is_interior(best, search):
        raise _explain(lowered, search, best)
    _refuse_plateau(lowered, search, best)
    fit = Fit(problem.model, whole, _gaussian(lowered, best.point, best.curvature.factor), "quap")
    fit.warnings += unresolved_warnings(lowered, lines)
    fit.warnings += overstated_smooths(whole) or misplaced_by_mode(lowered, density, best, starts.bounded)
    if others := [end for end in substantial([end for end in ends if _is_interior(end, search)]) if end is not best]:
        gaps = np.abs(others[0].point - best.point) * np.sqrt(best.curvature.diagonal)
        name, variable = lowered.owner(int(gaps.argmax()))
        text = (
            f"the posterior has more than one mode, with different values of '{name}', and quap describes only the "
            "highest"
        )
        fit.warnings.append(BayesWarning(text, variable.span, "constrain it to one mode, or " + _SAMPLE_INSTEAD))
    return fit


def _refuse_plateau(lowered: Lowered, search: Search, end: Mode) -> None:
    """A search also stops where the density only levels off. Half an sd further on, a true peak has fallen."""
    factor = end.curvature.factor
    # The search has derived the curvatures already, and they come with the slope.
    scores = search.density.curvatures(end.point[None], factor[:, :1].T)[1][0] @ factor
    if not (length := np.linalg.norm(scores)) > 0:
        return
    step = factor @ scores * (0.5 / length)
    if search.density.values(end.point[None] + step)[0] > end.value - 1e-7:
        name, variable = lowered.owner(int(np.argmax(np.abs(step) * np.sqrt(end.curvature.diagonal))))
        problem = f"the posterior has no mode: it levels off as '{name}' grows, and the data set no limit on it"
        raise FitError(problem, variable.span, "give it a proper prior, such as dnorm(0, 1)")


def _at_bound(end: Mode, search: Search) -> np.ndarray:
    return np.flatnonzero(search.starts.bounded & (np.abs(end.curvature.diagonal) < tuning.ON_BOUND**-2))


def _is_interior(end: Mode, search: Search) -> bool:
    return end.is_peak and not len(_at_bound(end, search))


def _best_end(search: Search, ends: list[Mode]) -> Mode:
    """The highest, but for a multilevel model, whose density always has a spike of no mass where a scale is 0."""
    peak = ends[0] if len(ends) == 1 else next((end for end in ends if _is_interior(end, search)), ends[0])
    floored = search.starts.floored
    return next(
        end for end in ends if end is peak or end.converged or not np.any(end.point[floored] < peak.point[floored] - 3)
    )


def _explain(lowered: Lowered, search: Search, end: Mode) -> FitError:
    starts = search.starts
    _, (slope,), (hessian,) = search.density.hessians(end.point[None])
    fallen = np.where(starts.floored, starts.centre - end.point, 0)
    pressing = np.where((fallen > 6) & (slope < -0.3), fallen, 0)
    if not end.converged and pressing.any():
        name, variable = lowered.owner(int(pressing.argmax()))
        multilevel = any(is_hierarchical(v) or v.stepping for v in lowered.program.variables)
        problem = f"the posterior has no mode: its density grows without limit as '{name}' collapses to its lower bound"
        cause = (
            "that is usual for the scale of varying effects"
            if multilevel
            else "the model may fit the data exactly, or the prior peak there"
        )
        return FitError(problem, variable.span, f"{cause}; {_SAMPLE_INSTEAD}")
    pinned = np.flatnonzero(starts.bounded & (np.abs(end.point - starts.centre) > 20))
    if len(bound := _at_bound(end, search) if end.converged else pinned):
        name, variable = lowered.owner(int(bound[0]))
        (values,) = Plan([lowered.free_values()]).over_draws({"x": end.point[None]}, 1)[0]
        elements = lowered.program.parameter_elements()
        value = f", {round(values[elements.index(name)], 6) + 0:g}," if name in elements else ","
        problem = f"the mode of '{name}' is at the edge of its range{value} where a Gaussian cannot describe it"
        return FitError(problem, variable.span, f"widen its prior if that is the cause, or {_SAMPLE_INSTEAD}")
    scales, values, vectors = equilibrated(-(hessian + hessian.T) / 2)
    flat = values[0] <= SINGULAR and (end.converged or values[0] > -1e-9)
    weights = np.abs(vectors[:, 0] if flat else slope * scales)
    if not flat and not end.converged:
        weights = np.abs(scales * _corner_jumps(search, end, scales)) + 1e-3 * weights
    owners = [lowered.owner(int(k)) for k in np.argsort(-weights) if weights[k] >= 0.3 * weights.max()]
    names = listing(dict.fromkeys(name for name, _ in owners))
    if flat or end.converged:
        problem = f"the Hessian is not positive definite: the data and priors do not pin down {names}"
        return FitError(
            problem, owners[0][1].span, "use a more informative prior, centre the predictors, or drop a redundant term"
        )
    hint = (
        "the posterior may have a corner or a cliff there, as dlaplace, abs and dunif can make; give start=, or "
        f"{_SAMPLE_INSTEAD}"
    )
    return FitError(f"the search for the mode did not converge in {names}", owners[0][1].span, hint)


def _corner_jumps(search: Search, end: Mode, scales: np.ndarray) -> np.ndarray:
    """How much each coordinate's slope jumps, or whether the density ends, within a tiny step."""
    steps = np.diag(1e-5 * scales)
    (above, ahead), (below, behind) = (search.density.gradients(end.point + sign * steps) for sign in (1, -1))
    return np.where(np.isfinite(above + below), np.nan_to_num(np.diag(ahead) - np.diag(behind)), 1 / scales)


def _gaussian(lowered: Lowered, point: np.ndarray, factor: np.ndarray) -> Gaussian:
    """The slope is 0 at the mode, so the Jacobian alone carries the curvature to the parameters' own scale."""
    values = lowered.free_values()
    weights = placeholder("w", values.shape)
    plan = Plan([values, gradient(arrays.sum_over(values * weights), [lowered.x])[0]])
    mode, jacobian = plan.run({"x": point[:, None], "w": np.eye(values.size)})
    return Gaussian(mode[:, 0], jacobian.T @ factor)
