"""A problem's density, and the search for its modes, which every way of fitting starts from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.transform.discrete.marginal import SummedTerm
from bayesdsl.compiler.transform.lowered import Lowered, Options
from bayesdsl.compiler.transform.solver_checks import check_solver
from bayesdsl.compiler.transform.unconstrained import lower
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.mode import Mode, distinct
from bayesdsl.engines.optimise.scan import ScanLine
from bayesdsl.engines.optimise.search import Search
from bayesdsl.engines.optimise.starts import Starts
from bayesdsl.errors import BayesWarning, FitError, ModelError
from bayesdsl.fitting.problem import Problem
from bayesdsl.fitting.search.linearity import is_linear
from bayesdsl.fitting.search.starts import starting_points
from bayesdsl.graph.backends.plan import evaluate


def lowered_density(problem: Problem, options: Options) -> tuple[Lowered, Density]:
    """Lowers a problem to a log density of one flat vector, and wraps that for the engines."""
    lowered = lower(problem.program, options)
    if not lowered.size:
        raise ModelError("the model's parameters have nothing free to vary")
    return lowered, Density(lowered.log_density, lowered.x.size)


def prior_starts(lowered: Lowered, density: Density) -> Starts:
    """Starting points from the prior. They are seeded, so that a search gives the same answer every time."""
    return starting_points(lowered, tuning.prior_draws(is_linear(lowered.program), density.work, lowered.size))


def find_modes(
    problem: Problem,
    options: Options,
    search: Search,
    fewest: int,
    view: Callable[[Density], Density] = lambda density: density,
) -> tuple[list[Mode], list[ScanLine]]:
    """Searches for the modes. Gives the ends of the climbs, highest first, and the scans through the highest.

    A model with many rows has the same search as a small one, on a sample of its rows, and its best ends are then
    climbed from on all of them. The search's density is the `view` of the problem's, lowered with the `options`.
    """
    linear = is_linear(problem.program)

    def count(search: Search) -> int:
        return tuning.start_count(linear, fewest, search.density.work, search.density.size, search.uses_newton)

    def on_rows(rows: int) -> Search:
        if search.density.size >= tuning.MOST_PLAIN or search.density.work < tuning.WORK_OF_A_ROW * rows:
            return search
        if not any(term.length > 2 * rows for term in problem.program.terms):
            return search
        sample = view(lowered_density(problem, replace(options, most_rows=rows))[1])
        is_cheaper = 2 * sample.work < search.density.work
        return replace(search, density=sample, tolerance=tuning.ROUGH_TOLERANCE) if is_cheaper else search

    def carried(ends: list[Mode], earlier: Search, later: Search) -> list[Mode]:
        if later is earlier:
            return ends
        points = [end.point for end in ends[: tuning.MOST_CARRIED]]
        if problem.program.start:
            points.append(search.starts.centre)
        return later.climb(np.array(points)) or later.from_prior(count(later))

    with search.density.blas_held():
        rough = on_rows(tuning.LINEAR_SEARCH_ROWS if linear else tuning.SEARCH_ROWS)
        ends = rough.from_prior(count(rough))
        lines: list[ScanLine] = []
        if not linear or len(ends) > 1:
            closer = on_rows(tuning.SCANNED_ROWS)
            ends, lines = closer.extended(carried(ends, rough, closer), count(closer))
            rough = closer
        ends = distinct(ends + rough.at_other_scales(ends[0])) if ends else []
        return carried(ends, rough, search), lines


def is_usable(end: Mode, bounded: Array) -> bool:
    """Whether it is a peak, and not a plateau or a funnel's neck on a log or logit scale."""
    return end.is_peak and bool(np.all(end.curvature.diagonal[bounded] > tuning.WIDEST_BOUNDED**-2))


def unresolved_warnings(
    lowered: Lowered, lines: list[ScanLine], coordinates: Array | None = None
) -> list[BayesWarning]:
    """Warns if a scan had too many peaks to resolve. Scans of a slice need its `coordinates`."""
    unresolved = [line.coordinate for line in lines if not line.is_resolved]
    if not unresolved:
        return []
    name, variable = lowered.owner(int(unresolved[0] if coordinates is None else coordinates[unresolved[0]]))
    problem = (
        f"the posterior has too many peaks along '{name}' to look at them all, so a higher one may have been missed"
    )
    return [BayesWarning(problem, variable.span, "give it a narrower prior")]


def no_start(lowered: Lowered, starts: Starts) -> FitError:
    """Names the first line that is impossible at the middle of the prior."""
    program = lowered.program
    check_solver(program, middle := lowered.constrain(starts.centre[None]), False)
    draws = program.variable_draws(middle)
    densities = [(v.span, v.distribution.log_density(v.node)) for v in program.variables]
    densities += [(term.line.span, term.pointwise()) for term in program.terms]
    hint = "an argument may be out of range, such as a negative scale or rate; use a link, or give start="
    log_densities = evaluate([node for _, node in densities], draws, 1)
    for part, (span, _), values in zip([*program.variables, *program.terms], densities, log_densities, strict=True):
        if (bad := ~np.isfinite(values[0])).any():
            if isinstance(part, SummedTerm):
                return part.summing.impossibility(draws, span)
            where = f", as in row {np.argwhere(bad)[0][0] + 1:,}" if bad.ndim else ""
            return FitError(f"no starting values were found under which '{span.text}' is possible{where}", span, hint)
    return FitError("no starting values were found at which the posterior has a finite slope", hint=hint)
