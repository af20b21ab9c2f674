"""What the sampling engines learn before they start: the form to sample in, and the modes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl import switches
from bayesdsl.compiler.lower.reparameterise import Evidence, is_hierarchical, score_units
from bayesdsl.compiler.lower.unconstrained import Lowered, Options, lower
from bayesdsl.engines.density import Density
from bayesdsl.engines.modes import Search, distinct, is_peak, substantial
from bayesdsl.engines.newton import Run, newton
from bayesdsl.fitting.prepare import Problem
from bayesdsl.fitting.searching import find_modes, lowered_density, search_from_prior
from bayesdsl.graph.arrays import sum_over
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import inputs_under, literal, placeholder
from bayesdsl.graph.plan import Plan

# The Hessian is formed only up to this many coordinates.
_DENSE_HESSIAN = 400
_PROBES = 4
# A wider Gaussian than this, on a log or logit scale, is a plateau or a funnel's neck and not a mode.
_WIDEST_BOUNDED = 5.0


@dataclass(frozen=True)
class Exploration:
    lowered: Lowered
    search: Search
    # The modes that hold some of the mass, largest first; none if there is no usable mode.
    peaks: list[Run]
    # Where the best search ended, mode or not.
    best: Run

    @property
    def density(self) -> Density:
        return self.search.density


def explore(problem: Problem, on_density: Callable[[Density], object] = lambda _: None) -> Exploration:
    """`on_density` is called as soon as the density's structure is settled, which is when compiling can start."""
    effects = [*filter(is_hierarchical, problem.program.variables), *score_units(problem.program)]
    effects = effects if switches.enabled("reparameterise") else []
    evidence = {v.key: Evidence(np.zeros(v.node.shape), np.zeros(v.node.shape)) for v in effects}
    lowered, density = lowered_density(problem, Options(evidence=evidence))
    on_density(density)
    exact = lowered.size <= 12 or (lowered.size <= 100 and lowered.size * density.work < 3e4)
    search = search_from_prior(lowered, density, 1e-4, exact)
    if effects:
        lowered, search = _choose_forms(problem, lowered, search)
    runs = find_modes(problem, lowered, search, 3 if effects else 6)
    if not exact and lowered.size <= _DENSE_HESSIAN:
        points = np.array([run.point for run in runs if run.value > runs[0].value - 20][:3])
        runs = distinct(newton(search.density, points, search.starts.bounded, 1e-2, 12)) or runs
    peaks = substantial([run for run in runs if _is_usable(run, search)])
    # A search that got higher without reaching a peak discredits the others, unless it only climbed a narrow spike.
    higher = [run for run in runs if peaks and run.value > max(peak.value for peak in peaks) + 1]
    if any(run not in peaks for run in substantial([*peaks, *higher])):
        peaks = []
    return Exploration(lowered, search, peaks, runs[0])


def _is_usable(run: Run, search: Search) -> bool:
    diagonal = run.curvature if run.curvature.ndim == 1 else np.diag(run.curvature)
    return is_peak(run) and bool(np.all(diagonal[search.starts.bounded] > _WIDEST_BOUNDED**-2))


def _choose_forms(problem: Problem, lowered: Lowered, search: Search) -> tuple[Lowered, Search]:
    """Measures the data's evidence about each effect, moves to the mode under it, and measures again."""
    point = search.starts.centre
    scores = np.zeros(lowered.size, bool)
    for variable in lowered.effects:
        scores[lowered.places[variable]] = True
    for remaining in reversed(range(6)):
        earlier, evidence = lowered.options.evidence, _measure(lowered, point)
        lowered, density = lowered_density(problem, replace(lowered.options, evidence=evidence))
        point = np.where(scores, 0, point)
        search = replace(search, density=density, starts=replace(search.starts, centre=point))
        changes = (
            np.abs(e.precision - earlier[key].precision).sum() - 0.3 * e.precision.sum() for key, e in evidence.items()
        )
        if not remaining or (remaining < 5 and all(change <= 0 for change in changes)):
            break
        runs = replace(search, tolerance=0.05).climb(point[None])
        if not runs or not np.abs(runs[0].point - point)[search.starts.bounded].max(initial=0) < 15:
            break
        point = runs[0].point
    return lowered, search


def _measure(lowered: Lowered, point: np.ndarray) -> dict[str, Evidence]:
    """The slope and curvature in each effect of everything but its own prior."""
    nudged = lower(lowered.program, replace(lowered.options, nudged=True))
    present = {node.attr: node for node in inputs_under([nudged.log_density])}
    effects = list(nudged.effects)
    nudges = [present.get(v.key + "+", placeholder(v.key + "+", v.node.shape)) for v in effects]
    slopes = gradient(nudged.log_density, nudges)
    along = sum(
        (sum_over(slope * placeholder(v.key + "*", v.node.shape)) for v, slope in zip(effects, slopes, strict=True)),
        literal(0),
    )
    plan = Plan([*nudged.effects.values(), *slopes, *gradient(along, nudges)])
    fixed = {"x": point} | {node.attr: np.zeros(node.shape) for node in nudges}
    rng, evidence = np.random.default_rng(0), {}
    for place, variable in enumerate(effects):
        shape = variable.node.shape
        # Random signs average away the coupling between elements; the columns of a matrix are probed in turn.
        columns = (
            np.eye(shape[1])[:, None, None] if len(shape) == 2 and shape[1] <= 8 else np.ones((1, 1, *[1] * len(shape)))
        )
        probes = (columns * rng.choice([-1.0, 1.0], (_PROBES, *shape))).reshape(-1, *shape)
        others = {v.key + "*": np.zeros(v.node.shape) for v in effects if v is not variable}
        value, slope, products = plan.over_draws({variable.key + "*": probes}, len(probes), fixed | others)[
            place :: len(effects)
        ]
        with np.errstate(all="ignore"):
            precision = np.maximum(-(products * probes).sum(0) / _PROBES, 0)
            # Where the likelihood is nearly flat, its Gaussian summary would put the peak absurdly far away.
            reach = 10 * precision + 1e3 * np.sqrt(precision)
            shift = precision * value[0] + np.clip(slope[0], -reach, reach)
        usable = np.isfinite(precision + shift)
        evidence[variable.key] = Evidence(np.where(usable, precision, 0), np.where(usable, shift, 0))
    return evidence
