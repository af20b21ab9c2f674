"""What the sampling engines learn before they start: the form to sample in, and the modes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl import switches
from bayesdsl.compiler.lower.lowered import Lowered, Options
from bayesdsl.compiler.lower.paths import paths_of
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.lower.reparameterise import (
    Evidence,
    is_hierarchical,
    score_products,
    score_units,
    standard_scores,
)
from bayesdsl.compiler.lower.solver_checks import check_solver, has_equations
from bayesdsl.distributions.continuous import UNIFORM
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.curvature import Curvature, Peak
from bayesdsl.engines.optimise.lbfgs import diagonal_curvature
from bayesdsl.engines.optimise.newton import Run, newton
from bayesdsl.engines.optimise.search import NEGLIGIBLE, Search, Starts, distinct
from bayesdsl.fitting.measuring import no_evidence
from bayesdsl.fitting.prepare import Problem
from bayesdsl.fitting.scanning import other_basins
from bayesdsl.fitting.searching import find_modes, lowered_density, no_start, search_from_prior
from bayesdsl.fitting.settling import Settled, Settler
from bayesdsl.fitting.starts import is_linear, prior_conflict
from bayesdsl.threads import serial_blas

# Up to this many parameters, a model that is not multilevel is described by its mode.
MOST_PLAIN = 100
# A wider Gaussian than this, on a log or logit scale, is a plateau or a funnel's neck and not a mode.
_WIDEST_BOUNDED = 5.0
_MORE_STARTS = 4
_FEW_PARAMETERS, _FEW_ROWS = 10, 1000
# Climbs that end within this many sds of each other, times the root of the size, have found one mode.
_SAME_MODE = 2.0
_FAR_ABOVE = 20


@dataclass(frozen=True)
class Exploration:
    lowered: Lowered
    density: Density
    bounded: Array
    # The modes that hold some of the mass, largest first; none if there is no usable mode.
    peaks: list[Peak]
    # Where to start from: the first mode, or else a point with only rough scales.
    origin: Peak
    # Whether a search got higher than the modes, on a spike that holds no mass.
    has_spike: bool = False
    # If there is no mode, but every good search ended at one cliff or corner: that place, with rough scales.
    corner: Peak | None = None

    def open_funnels(self) -> list[Variable]:
        """The vectors whose prior may narrow as other parameters move, and which are sampled as they are written."""
        return [
            variable
            for variable in self.lowered.places
            if variable.node.size > 1 and variable not in self.lowered.effects
            if variable.stepping or not variable.distribution.is_fixed
            if variable.distribution.family not in (MULTI_NORMAL, UNIFORM) or is_hierarchical(variable)
        ]


def why_multilevel(program: Program) -> str | None:
    if paths := paths_of(program):
        return f"'{paths[0].members[0].key}' is a hidden sequence"
    if effects := list(filter(is_hierarchical, program.variables)):
        return f"the model is multilevel: the prior of '{effects[0].key}' depends on other parameters"
    if scores := list(standard_scores(program)):
        return f"the model is multilevel: '{scores[0].key}' is scaled by other parameters"
    return None


def effects_of(program: Program) -> list[Variable]:
    """The variables that are reparameterised."""
    effects = [*filter(is_hierarchical, program.variables), *score_units(program), *score_products(program)]
    effects += [variable for path in paths_of(program) for variable in path.members]
    return effects if switches.enabled("reparameterise") else []


def blas_held_for(program: Program) -> contextlib.AbstractContextManager[None]:
    """Finding BLAS takes a quarter as long as the smallest fits, in which it would start no threads."""
    is_small = program.size <= _FEW_PARAMETERS and sum(term.value.size for term in program.terms) <= _FEW_ROWS
    return contextlib.nullcontext() if is_small else serial_blas()


def explore(problem: Problem) -> Exploration:
    with blas_held_for(problem.program):
        found = _explore(problem)
    if has_equations(problem.program):
        # Sampling a stiff system, only to refuse it afterwards, would take long.
        check_solver(problem.program, found.lowered.constrain((found.corner or found.origin).point[None]), False)
    return found


def _explore(problem: Problem) -> Exploration:
    if problem.program.size > MOST_PLAIN or why_multilevel(problem.program):
        return _explore_smoothed(problem)
    lowered, density = lowered_density(problem, Options())
    exact = lowered.size <= 12 or lowered.size * density.work < 3e4
    search = search_from_prior(lowered, density, 1e-4, exact)
    runs = find_modes(problem, lowered, search, 6)
    if not exact:
        points = np.array([run.point for run in runs if run.value > runs[0].value - 20][:3])
        runs = distinct(newton(density, points, search.starts.bounded, 1e-2, 12)) or runs
    return _concluded(lowered, density, search.starts, list(map(_as_peak, runs)), search.starts.centre)


def other_ways(problem: Problem, found: Exploration, reached: Array) -> Iterator[Exploration]:
    """For when warm-up fails: from the best point that it reached, then the plain forms, trusting no mode."""
    if effects := effects_of(problem.program):
        yield _explore_smoothed(problem, reached, found.lowered.options.evidence)
    for evidence in (no_evidence(problem.program, effects), {}) if effects else ({},) if found.peaks else ():
        lowered, density = lowered_density(problem, Options(evidence=evidence))
        search = search_from_prior(lowered, density, 1, False)
        if len(points := search.first_points(2)):
            yield Exploration(lowered, density, search.starts.bounded, [], _rough(density, search.starts, points[0]))


def _as_peak(run: Run) -> Peak:
    make = Curvature.of_matrix if run.curvature.ndim == 2 else Curvature.of_diagonal
    return Peak(run.point, run.value, make(run.curvature), run.converged)


def _rough(density: Density, starts: Starts, point: Array) -> Peak:
    diagonal = np.maximum(
        diagonal_curvature(density, point[None], starts.colours)[0], np.where(starts.bounded, 1, 1e-12)
    )
    return Peak(point, float(density.values(point[None])[0]), Curvature.of_diagonal(diagonal), False)


def _is_usable(peak: Peak, bounded: Array) -> bool:
    curvature = peak.curvature
    return peak.converged and curvature.is_definite and bool(np.all(curvature.diagonal[bounded] > _WIDEST_BOUNDED**-2))


def _concluded(lowered: Lowered, density: Density, starts: Starts, ends: list[Peak], fallback: Array) -> Exploration:
    """`ends` are where the searches ended, best first."""
    peaks = [end for end in ends if _is_usable(end, starts.bounded)]
    higher = [end for end in ends if peaks and end.value > max(peak.value for peak in peaks) + 1]
    if len(peaks) + len(higher) > 1:
        peaks.sort(key=lambda peak: -peak.log_mass)
        least = peaks[0].log_mass + np.log(NEGLIGIBLE)
        # A search that got higher without reaching a peak discredits the others, unless it only climbed a narrow spike.
        discredited = any(end.log_mass > least for end in higher)
        peaks = [] if discredited else [peak for peak in peaks if peak.log_mass > least]
    if peaks:
        return Exploration(lowered, density, starts.bounded, peaks, peaks[0], ends[0].value > peaks[0].value + 1)
    point = fallback if np.isfinite(density.values(fallback[None])[0]) else ends[0].point
    corner, rivals = (
        _rough(density, starts, ends[0].point),
        [end.point for end in ends if end.value > ends[0].value - 10],
    )
    is_alone = corner.distances(np.array(rivals)).max() < _SAME_MODE
    origin = _rough(density, starts, point)
    return Exploration(lowered, density, starts.bounded, [], origin, corner=corner if is_alone else None)


def _explore_smoothed(
    problem: Problem, start: Array | None = None, earlier: Mapping[str, Evidence] | None = None
) -> Exploration:
    settler = Settler(problem, effects_of(problem.program))
    evidence = dict(settler.lowered.options.evidence)
    search = search_from_prior(settler.lowered, settler.plain(evidence), 1e-2, exact=False)
    starts = search.starts
    first = settler.settle(starts, starts.centre if start is None else start, earlier)
    found = [first] if first else []
    if not (first and _is_usable(first.peak, starts.bounded)) or prior_conflict(
        settler.lowered, starts, first.peak.point
    ):
        found += filter(None, (settler.settle(starts, point) for point in _more_starts(search)))
    if first:
        basins = other_basins(settler.plain(first.evidence), starts, settler.scores, first.peak.point)
        found += filter(None, (settler.settle(starts, point, first.evidence) for point in basins))
    if not found:
        raise no_start(lowered_density(problem, Options(evidence=evidence))[0], starts)
    best = max(
        found, key=lambda own: own.peak.log_mass if _is_usable(own.peak, starts.bounded) else own.peak.value - 1e9
    )
    ends = [best.peak]
    if len(found) > 1 or not is_linear(problem.program):
        ends = _with_other_modes(problem, settler, search, best, [own.peak.point for own in found if own is not best])
    lowered, density = lowered_density(problem, Options(evidence=best.evidence))
    return _concluded(lowered, density, starts, ends, ends[0].point)


def _more_starts(search: Search) -> Array:
    """The likeliest of the prior's draws, and its middle with all the scales narrower, or one of the first wider."""
    centre, floored = search.starts.centre, search.starts.floored
    widened = centre + 4 * (np.flatnonzero(floored)[:_MORE_STARTS, None] == np.arange(len(centre)))
    points = np.vstack([search.first_points(3), centre - 6 * floored, widened])
    return np.asarray(points[(points != centre).any(1)])


def _with_other_modes(
    problem: Problem, settler: Settler, search: Search, best: Settled, known: list[Array]
) -> list[Peak]:
    """Quick searches show where other modes may lie, and careful ones then go there."""
    assert settler.ascent
    ascent, density, peaks = settler.ascent, settler.density(best.evidence), [best.peak]
    spreads, near = ascent.spreads(best.peak.curvature.diagonal), _SAME_MODE * np.sqrt(len(best.peak.point))
    points = [np.where(settler.scores, 0, point) for point in known]
    smoothed = ascent.smoothed(density, best.peak.point, spreads)
    if not is_linear(problem.program):
        mirrored = settler.gauge.mirrored(best.peak.point, best.evidence)
        points += list(mirrored[smoothed.values(mirrored) > best.peak.value - 20 - len(spreads)])
        rough = replace(search, density=smoothed, starts=replace(search.starts, centre=best.peak.point))
        runs = rough.modes(int(np.clip(4e4 / smoothed.work, 3, 24)), hop=True)
        points += [run.point for run in runs if run.value > best.peak.value - 20][:_MORE_STARTS]

    def is_new(point: Array, value: float) -> bool:
        """A wide and low peak is near everything, but cannot stand for a point far above it."""
        return all(peak.distances(point[None])[0] > near or value > peak.value + _FAR_ABOVE for peak in peaks)

    heights = smoothed.values(np.array(points)) if points else np.zeros(0)
    for point, height in zip(points, heights, strict=True):
        peak = ascent.climb(density, point, spreads, 0.05) if is_new(point, height) else None
        if peak and is_new(peak.point, peak.value):
            peaks.append(peak)
    return sorted(peaks, key=lambda peak: -peak.value)
