"""quap: the mode, and the curvature there, on the parameters' own scale."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.lower.lowered import Lowered, Options
from bayesdsl.compiler.lower.reparameterise import is_hierarchical
from bayesdsl.compiler.lower.summing.marginal import continuous
from bayesdsl.compiler.messages.of_discrete import nothing_continuous
from bayesdsl.engines.optimise.newton import Run, equilibrated
from bayesdsl.engines.optimise.search import Search, covariance_factor, distinct, is_peak, substantial
from bayesdsl.errors import BayesWarning, FitError, listing
from bayesdsl.fitting.prepare import Problem, fitting_problem
from bayesdsl.fitting.searching import find_modes, lowered_density, search_from_prior
from bayesdsl.graph import arrays
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import placeholder
from bayesdsl.graph.plan import Plan
from bayesdsl.model import ModelLike
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Gaussian

_SAMPLE_INSTEAD = "sample it with fit( ) or ulam( )"
# On a log or logit scale, this sd means that the mode is within a hundredth of an sd of the bound.
_ON_BOUND = 100.0


def quap(model: ModelLike, data: Any = None, *, start: Any = None, constraints: Any = None) -> Fit:
    """The quadratic approximation: a Gaussian at the posterior's mode. It gives the same answer every time."""
    return quap_problem(fitting_problem(model, data, start, constraints, impute=False))


def quap_problem(problem: Problem) -> Fit:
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
    lowered, density = lowered_density(problem, Options(jacobian=False, merge_from=2000))
    search = search_from_prior(lowered, density, 1e-10, exact=True)
    runs = find_modes(problem, lowered, search, 4)
    best = _best_run(lowered, search, runs)
    if not _is_interior(best, search):
        runs = distinct(runs + search.climb_locations_first(search.first_points(4) + search.starts.floored))
        best = _best_run(lowered, search, runs)
    if not _is_interior(best, search):
        raise _explain(lowered, search, best)
    factor = covariance_factor(best.curvature)
    _refuse_plateau(lowered, search, best, factor)
    others = [
        run for run in substantial([run for run in runs if run is best or _is_interior(run, search)]) if run is not best
    ]
    fit = Fit(problem.model, whole, _gaussian(lowered, best.point, factor), "quap")
    if others:
        name, variable = lowered.owner(
            int(np.argmax(np.abs(others[0].point - best.point) * np.diag(best.curvature) ** 0.5))
        )
        problem_text = (
            f"the posterior has more than one mode, with different values of '{name}', and quap describes only the "
            "highest"
        )
        fit.warnings.append(
            BayesWarning(problem_text, variable.span, "constrain it to one mode, or " + _SAMPLE_INSTEAD)
        )
    return fit.announced()


def _refuse_plateau(lowered: Lowered, search: Search, run: Run, factor: np.ndarray) -> None:
    """A search also stops where the density only levels off. Half an sd further on, a true peak has fallen."""
    scores = run.gradient @ factor
    if not (length := np.linalg.norm(scores)) > 0:
        return
    step = factor @ scores * (0.5 / length)
    if search.density.values(run.point[None] + step)[0] > run.value - 1e-7:
        name, variable = lowered.owner(int(np.argmax(np.abs(step) * np.sqrt(np.diag(run.curvature)))))
        problem = f"the posterior has no mode: it levels off as '{name}' grows, and the data set no limit on it"
        raise FitError(problem, variable.span, "give it a proper prior, such as dnorm(0, 1)")


def _at_bound(run: Run, search: Search) -> np.ndarray:
    return np.flatnonzero(search.starts.bounded & (np.abs(np.diag(run.curvature)) < _ON_BOUND**-2))


def _is_interior(run: Run, search: Search) -> bool:
    return is_peak(run) and not len(_at_bound(run, search))


def _best_run(lowered: Lowered, search: Search, runs: list[Run]) -> Run:
    """The highest, but for a multilevel model, whose density always has a spike of no mass where a scale is 0."""
    peak = runs[0] if len(runs) == 1 else next((run for run in runs if _is_interior(run, search)), runs[0])
    floored = search.starts.floored
    return next(
        run for run in runs if run is peak or run.converged or not np.any(run.point[floored] < peak.point[floored] - 3)
    )


def _explain(lowered: Lowered, search: Search, run: Run) -> FitError:
    starts = search.starts
    fallen = np.where(starts.floored, starts.centre - run.point, 0)
    pressing = np.where((fallen > 6) & (run.gradient < -0.3), fallen, 0)
    if not run.converged and pressing.any():
        name, variable = lowered.owner(int(pressing.argmax()))
        multilevel = any(is_hierarchical(v) or v.stepping for v in lowered.program.variables)
        problem = f"the posterior has no mode: its density grows without limit as '{name}' collapses to its lower bound"
        cause = (
            "that is usual for the scale of varying effects"
            if multilevel
            else "the model may fit the data exactly, or the prior peak there"
        )
        return FitError(problem, variable.span, f"{cause}; {_SAMPLE_INSTEAD}")
    pinned = np.flatnonzero(starts.bounded & (np.abs(run.point - starts.centre) > 20))
    if len(bound := _at_bound(run, search) if run.converged else pinned):
        name, variable = lowered.owner(int(bound[0]))
        values = np.concatenate([x.ravel() for x in lowered.constrain(run.point[None]).values()])
        elements = lowered.program.parameter_elements()
        value = f", {round(values[elements.index(name)], 6) + 0:g}," if name in elements else ","
        problem = f"the mode of '{name}' is at the edge of its range{value} where a Gaussian cannot describe it"
        return FitError(problem, variable.span, f"widen its prior if that is the cause, or {_SAMPLE_INSTEAD}")
    scales, values, vectors = equilibrated(run.curvature)
    flat = values[0] <= 1e-13 and (run.converged or values[0] > -1e-9)
    weights = np.abs(vectors[:, 0] if flat else run.gradient * scales)
    if not flat and not run.converged:
        weights = np.abs(scales * _corner_jumps(search, run, scales)) + 1e-3 * weights
    owners = [lowered.owner(int(k)) for k in np.argsort(-weights) if weights[k] >= 0.3 * weights.max()]
    names = listing(dict.fromkeys(name for name, _ in owners))
    if flat or run.converged:
        problem = f"the Hessian is not positive definite: the data and priors do not pin down {names}"
        return FitError(
            problem, owners[0][1].span, "use a more informative prior, centre the predictors, or drop a redundant term"
        )
    hint = (
        "the posterior may have a corner or a cliff there, as dlaplace, abs and dunif can make; give start=, or "
        f"{_SAMPLE_INSTEAD}"
    )
    return FitError(f"the search for the mode did not converge in {names}", owners[0][1].span, hint)


def _corner_jumps(search: Search, run: Run, scales: np.ndarray) -> np.ndarray:
    """How much each coordinate's slope jumps, or whether the density ends, within a tiny step."""
    steps = np.diag(1e-5 * scales)
    (above, ahead), (below, behind) = (search.density.gradients(run.point + sign * steps) for sign in (1, -1))
    return np.where(np.isfinite(above + below), np.nan_to_num(np.diag(ahead) - np.diag(behind)), 1 / scales)


def _gaussian(lowered: Lowered, point: np.ndarray, factor: np.ndarray) -> Gaussian:
    """The slope is 0 at the mode, so the Jacobian alone carries the curvature to the parameters' own scale."""
    values = arrays.concat([arrays.reshape(node, (node.size,)) for node in lowered.parameter_nodes()])
    weights = placeholder("w", values.shape)
    plan = Plan([values, gradient(arrays.sum_over(values * weights), [lowered.x])[0]])
    mode, jacobian = plan.run({"x": point[:, None], "w": np.eye(values.size)})
    return Gaussian(mode[:, 0], jacobian.T @ factor)
