"""A problem's density, and the search for its modes, which every way of fitting starts from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.lower.lowered import Lowered, Options
from bayesdsl.compiler.lower.solver_checks import check_solver
from bayesdsl.compiler.lower.unconstrained import lower
from bayesdsl.engines.density import Density
from bayesdsl.engines.optimise.newton import Run
from bayesdsl.engines.optimise.search import Search, Starts, distinct
from bayesdsl.errors import FitError, ModelError
from bayesdsl.fitting.prepare import Problem
from bayesdsl.fitting.starts import is_linear, starting_points
from bayesdsl.graph.plan import evaluate

# With more rows than this in a term, the search for modes runs on a sample of them.
_SEARCH_ROWS = 4000


def lowered_density(problem: Problem, options: Options) -> tuple[Lowered, Density]:
    lowered = lower(problem.program, options)
    if not lowered.size:
        raise ModelError("the model's parameters have nothing free to vary")
    return lowered, Density(lowered.log_density, lowered.x.size)


def search_from_prior(lowered: Lowered, density: Density, tolerance: float, exact: bool) -> Search:
    """The search is seeded, so that it gives the same answer every time."""
    draws = 16 if is_linear(lowered.program) else int(np.clip(3e7 / (density.work + 20 * lowered.size), 32, 1024))
    return Search(density, starting_points(lowered, draws), tolerance, exact)


def find_modes(problem: Problem, lowered: Lowered, search: Search, count: int) -> list[Run]:
    """Where about `count` searches end, best first; a model that is not linear gets more."""
    program, linear = problem.program, is_linear(problem.program)
    rough = search
    if (
        search.density.work > 40 * _SEARCH_ROWS
        and lowered.size < 100
        and any(term.length > 2 * _SEARCH_ROWS for term in program.terms)
    ):
        rough = replace(
            search,
            density=lowered_density(problem, replace(lowered.options, most_rows=_SEARCH_ROWS))[1],
            tolerance=1e-3,
        )
    cost = rough.density.work * (lowered.size if search.exact else 10)
    count = int(np.clip(2e8 / cost, 2, count) if linear else np.clip(4e5 / cost, count, 24))
    with search.density.blas_held():
        runs = rough.modes(count, hop=not linear)
        if rough is not search:
            runs = distinct(search.climb(np.array([run.point for run in runs[:4]]))) if runs else []
            runs = runs or search.modes(count, hop=False)
    if not runs:
        raise no_start(lowered, search.starts)
    return runs


def no_start(lowered: Lowered, starts: Starts) -> FitError:
    """Names the first line that is impossible at the middle of the prior."""
    program = lowered.program
    check_solver(program, middle := lowered.constrain(starts.centre[None]), False)
    draws = program.variable_draws(middle)
    densities = [(v.span, v.distribution.log_density(v.node)) for v in program.variables]
    densities += [(term.line.span, term.pointwise()) for term in program.terms]
    hint = "an argument may be out of range, such as a negative scale or rate; use a link, or give start="
    for (span, _), values in zip(densities, evaluate([node for _, node in densities], draws, 1), strict=True):
        if (bad := ~np.isfinite(values[0])).any():
            where = f", as in row {np.argwhere(bad)[0][0] + 1:,}" if bad.ndim else ""
            return FitError(f"no starting values were found under which '{span.text}' is possible{where}", span, hint)
    return FitError("no starting values were found at which the posterior has a finite slope", hint=hint)
