"""What the sampling engines learn before they start: the form to sample in, and the modes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesdsl import switches
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.compiler.transform.solver_checks import check_solver, has_equations
from bayesdsl.engines import tuning
from bayesdsl.engines.density import Array
from bayesdsl.engines.importance.sampling import survey
from bayesdsl.engines.importance.targets import standard_target, target_beside
from bayesdsl.engines.mcmc.transport import transport
from bayesdsl.engines.optimise.corners import Corners
from bayesdsl.engines.optimise.curvature import Curvature
from bayesdsl.engines.optimise.mode import Mode, distinct
from bayesdsl.engines.optimise.newton import newton
from bayesdsl.engines.optimise.search import Search
from bayesdsl.engines.progress import Progress
from bayesdsl.fitting.problem import Problem
from bayesdsl.fitting.search.effects import effects_of, why_not_plain
from bayesdsl.fitting.search.linearity import is_linear
from bayesdsl.fitting.search.marginal_climb import MarginalClimber, Start
from bayesdsl.fitting.search.marginal_search import MarginalSearch
from bayesdsl.fitting.search.modes import (
    find_modes,
    lowered_density,
    no_start,
    prior_starts,
    unresolved_warnings,
)
from bayesdsl.fitting.search.pseudo_data import no_pseudo_data
from bayesdsl.fitting.search.ridges import straightened
from bayesdsl.fitting.search.weighing import Exploration, rough_mode, weighed
from bayesdsl.graph.substitution import Substitution
from bayesdsl.threads import serial_blas


def blas_held_for(program: Program) -> contextlib.AbstractContextManager[None]:
    """Finding BLAS takes a quarter as long as the smallest fits, in which it would start no threads."""
    rows = sum(term.value.size for term in program.terms)
    is_small = program.size <= tuning.TINY_PARAMETERS and rows <= tuning.TINY_ROWS
    return contextlib.nullcontext() if is_small else serial_blas()


def explore(problem: Problem, earlier: Exploration | None = None, points: Array | None = None) -> Exploration:
    """Searches for the modes. After an `earlier` search, it starts from that one's modes and these points of it."""
    if earlier:
        assert points is not None
        points = np.vstack([*(mode.point for mode in earlier.modes), points])
    with blas_held_for(problem.program), Progress("searching for modes"):
        if why_not_plain(problem.program):
            pseudo_data = dict(earlier.lowered.options.pseudo_data) if earlier else {}
            explored = _explore_marginal(problem, [] if points is None else [Start(x, pseudo_data) for x in points])
        else:
            explored = _explore_plain(problem, points)
    if has_equations(problem.program):
        # Sampling a stiff system, only to refuse it afterwards, would take long.
        centre = (explored.corner or explored.origin).point
        check_solver(problem.program, explored.lowered.constrain(centre[None]), False)
    return explored


def surveyed(explored: Exploration, rng: np.random.Generator) -> Exploration:
    """Adds a proposal for chains to jump to, if there are several modes or long ridges and one can be fitted."""
    lowered, fitted = explored.lowered, explored.survey
    if explored.modes and not fitted and switches.enabled("jumps"):
        arguments = explored.density, explored.modes, lowered.scores
        if len(explored.modes) > 1 or not (lowered.scores.any() or is_linear(lowered.program)):
            target = target_beside(*arguments)
        else:
            # The effects' spread and the noise can trade off along a ridge.
            target = standard_target(*arguments, rng) if lowered.following.noise else None
        fitted = survey(target, rng) if target else None
    is_useful = fitted and switches.enabled("jumps") and fitted.efficiency > tuning.LEAST_JUMPING_SHARE
    return replace(explored, survey=fitted if is_useful else None)


def transported(explored: Exploration) -> Exploration:
    """Changes to coordinates whose whitening follows the scales, if the one mode has tied effects that need it.

    The result serves to sample and to constrain the draws. Its coordinates no longer have the `places` of the model.
    """
    applies = switches.enabled("transport") and not explored.survey
    if not (applies and (moved := transport(explored.density, explored.origin))):
        return explored
    rewrite = Substitution({explored.lowered.x: moved.point})
    lowered = replace(explored.lowered, values={v: rewrite(node) for v, node in explored.lowered.values.items()})
    return replace(explored, lowered=lowered, density=moved.density, modes=[moved.mode], origin=moved.mode)


def other_ways(problem: Problem, explored: Exploration, reached: Array) -> Iterator[Exploration]:
    """Other starts for when warm-up fails: a search from the best point that it reached, then the plain forms."""
    effects = effects_of(problem.program)
    yield explore(problem, replace(explored, modes=[]) if effects else explored, reached[None])
    # Empty pseudo-data give the non-centred form, and none at all leave the model as it is written.
    forms = [no_pseudo_data(problem.program, effects)] if effects else []
    if effects or explored.modes:
        forms.append({})
    for pseudo_data in forms:
        lowered, density = lowered_density(problem, Options(pseudo_data=pseudo_data))
        starts = prior_starts(lowered, density)
        if len(points := starts.first_points(density, 2)):
            yield Exploration(lowered, density, starts.bounded, [], rough_mode(density, starts, points[0]))


def _unsearched(problem: Problem, climber: MarginalClimber) -> Exploration | None:
    """Chains then start widely apart round the prior's middle, as Stan's do. None if that place is impossible."""
    starts, (lowered, density) = climber.starts, lowered_density(problem, Options(pseudo_data=climber.no_pseudo_data))
    sds = np.clip(np.median(np.abs(starts.scattered - starts.middle), 0), 1e-100, 1)
    origin = Mode(starts.centre, float(density.values(starts.centre[None])[0]), Curvature.of_diagonal(sds**-2), False)
    if not np.isfinite(origin.value):
        return None
    return Exploration(lowered, density, starts.bounded, [], origin, is_cut_short=True)


def _explore_plain(problem: Problem, points: Array | None) -> Exploration:
    lowered, density = lowered_density(problem, Options())
    starts = prior_starts(lowered, density)
    search = Search(density, starts, tuning.SAMPLING_TOLERANCE, tuning.hessian_is_cheap(lowered.size, density.work))
    if points is None:
        ends, lines = find_modes(problem, lowered.options, search, tuning.FEWEST_STARTS)
    else:
        ends, lines = search.extended(search.climb(points), tuning.FEWEST_STARTS)
    if not ends:
        raise no_start(lowered, starts)
    if not search.uses_newton:
        rivals = np.array([end.point for end in ends if end.value > ends[0].value - tuning.FAR_BELOW])
        polished = newton(density, rivals[: tuning.MOST_CARRIED], starts.bounded, *tuning.POLISH)
        ends = distinct(polished) or ends
    explored = weighed(lowered, density, starts, ends, starts.centre)
    may_round = switches.enabled("round_corners") and lowered.size > tuning.MOST_FOR_A_MIXTURE
    if not explored.modes and may_round and Corners(density):
        highest = [end for end in ends[: tuning.MOST_CARRIED] if end.value > ends[0].value - tuning.FAR_BELOW]
        rounded = _explore_marginal(problem, [Start(end.point, {}) for end in highest])
        explored = rounded if rounded.modes else explored
    else:
        explored = straightened(explored)
    return replace(explored, warnings=unresolved_warnings(lowered, lines))


def _explore_marginal(problem: Problem, first: list[Start]) -> Exploration:
    search = MarginalSearch(problem, effects_of(problem.program))
    if not (search.is_affordable or first) and (unsearched := _unsearched(problem, search.climber)):
        return unsearched
    search.run(first)
    starts = search.climber.starts
    if not search.ends:
        raise no_start(lowered_density(problem, Options(pseudo_data=search.climber.no_pseudo_data))[0], starts)
    best, *others = search.ends
    least = best.mode.least_log_mass(starts.bounded) + np.log(tuning.NEGLIGIBLE_SHARE)
    ends = [best.mode, *(search.in_best_form(end) for end in others if end.mode.log_mass > least)]
    lowered, density = lowered_density(problem, Options(pseudo_data=best.pseudo_data))
    explored = weighed(lowered, density, starts, ends, best.mode.point)
    if not (explored.modes or explored.rivals):
        rivals = [rough_mode(density, starts, end.point) for end in ends if end.least_log_mass(starts.bounded) > least]
        explored = replace(explored, rivals=rivals)
    return replace(explored, warnings=search.warnings, is_cut_short=search.is_cut_short)
