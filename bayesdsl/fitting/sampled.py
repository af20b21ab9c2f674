"""ulam: NUTS, started and scaled from what the search for modes found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl.arguments import Seed, check_answer_size, generator, probability, whole
from bayesdsl.engines import density as densities
from bayesdsl.engines.lbfgs import diagonal_curvature
from bayesdsl.engines.metric import Metric
from bayesdsl.errors import BayesError, BayesWarning, warn
from bayesdsl.fitting.exploration import Exploration, explore
from bayesdsl.fitting.prepare import Problem, fitting_problem
from bayesdsl.model import ModelLike
from bayesdsl.posterior.chain_checks import chain_warnings
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample

if TYPE_CHECKING:
    from bayesdsl.engines.chains import Sampler, Window

ADAPT_DELTA = 0.85


@dataclass(frozen=True)
class Schedule:
    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    adapt_delta: float = ADAPT_DELTA
    max_treedepth: int = 10
    cores: int | None = None


def ulam(
    model: ModelLike, data: Any = None, *, chains: int = 4, draws: int | None = None, warmup: int | None = None,
    adapt_delta: float = ADAPT_DELTA, max_treedepth: int = 10, cores: int | None = None, seed: Seed = None,
    start: Any = None, constraints: Any = None, iter: int | None = None, log_lik: bool = True,
) -> Fit:  # fmt: skip
    """Samples the posterior with NUTS, making `draws` (by default 1,000) in each chain.

    `iter` counts warm-up too, half of it unless `warmup` is given. `log_lik` changes nothing: the pointwise
    likelihood is always available.
    """
    warmup = None if warmup is None else whole(warmup, "warmup", 0)
    if iter is not None:
        if draws is not None:
            raise BayesError("give iter or draws, not both", hint="iter counts the warm-up too")
        warmup = whole(iter, "iter", 2) // 2 if warmup is None else warmup
        draws = whole(iter, "iter", warmup + 1) - warmup
    schedule = Schedule(
        whole(chains, "chains", 1, 1000), 1000 if draws is None else whole(draws, "draws"), warmup,
        probability(adapt_delta, "adapt_delta"), whole(max_treedepth, "max_treedepth", 1, 15),
        None if cores is None else whole(cores, "cores"),
    )  # fmt: skip
    rng = generator(seed)
    return ulam_problem(fitting_problem(model, data, start, constraints, prior_allowed=True), rng, schedule)


def check_draws_fit_in_memory(problem: Problem, draws: int) -> None:
    elements = sum(value.node.size for value in problem.program.outputs.values())
    check_answer_size(draws, elements, "or drop transpars> and gq> from large definitions; link( ) gives those later")


def ulam_problem(problem: Problem, rng: np.random.Generator, schedule: Schedule) -> Fit:
    from bayesdsl.engines.chains import start_compiling

    check_draws_fit_in_memory(problem, schedule.chains * schedule.draws)
    found = explore(problem, start_compiling)
    with make_sampler(found, rng, schedule) as sampler:
        sampler.expect(schedule.draws)
        sampler.warm_up(schedule.warmup, schedule.adapt_delta, bool(found.peaks))
        window = sampler.run(schedule.draws)
    fit = sampled_fit(problem, found, window, schedule, sampler.warmup)
    for warning in fit.warnings:
        warn(warning)
    return fit


def make_sampler(found: Exploration, rng: np.random.Generator, schedule: Schedule) -> Sampler:
    from bayesdsl.engines.chains import Sampler

    starts, density = found.search.starts, found.density
    if found.peaks:
        metrics = [Metric.from_curvature(peak.curvature) for peak in found.peaks]
        centres = [peak.point for peak in found.peaks]
    else:
        centre = starts.centre if np.isfinite(density.values(starts.centre[None])[0]) else found.best.point
        scales = diagonal_curvature(density, centre[None], starts.colours)[0] ** -0.5
        metrics, centres = [Metric.of(np.where(starts.bounded, np.minimum(scales, 1), np.minimum(scales, 1e6)))], [centre]
    points = [_scatter(found, centres[k % len(centres)], metrics[k % len(centres)], rng) for k in range(schedule.chains)]
    return Sampler(density, np.array(points), metrics[0], rng, schedule.max_treedepth, schedule.cores or densities.cores())


def _scatter(found: Exploration, centre: np.ndarray, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """A point twice as far out as a draw would be, or as far as the density stays reasonable."""
    offset = 2 * metric.colour(rng.standard_normal(len(centre)))
    points = centre + np.array([1, 0.5, 0.25, 0.05, 1e-3, 0])[:, None] * np.where(found.search.starts.bounded, np.clip(offset, -2, 2), offset)
    values, slopes = found.density.gradients(points)
    reasonable = np.isfinite(slopes.sum(1)) & (values > values[-1] - 10 * len(centre) - 20)
    return np.asarray(points[reasonable.argmax() if reasonable.any() else -1])


def sampled_fit(problem: Problem, found: Exploration, window: Window, schedule: Schedule, warmup: int) -> Fit:
    positions, statistics = window.positions, dict(window.statistics)
    statistics["tree_depth"] = np.ceil(np.log2(statistics["n_steps"] + 1))
    draws = found.lowered.constrain(positions.reshape(-1, found.lowered.size))
    settings = {"warmup": warmup, "adapt_delta": schedule.adapt_delta, "max_treedepth": schedule.max_treedepth}
    fit = Fit(problem.model, problem.program, Sample(draws, schedule.chains, statistics, settings), "nuts")
    fit.warnings += chain_warnings(fit)
    if len(found.peaks) > 1 and (warning := _unmixed_modes(found, positions)):
        fit.warnings.insert(0, warning)
    return fit


def _unmixed_modes(found: Exploration, positions: np.ndarray) -> BayesWarning | None:
    """R-hat cannot see a mode that no chain started in, nor tell why chains differ."""
    distances = [np.square(Metric.from_curvature(peak.curvature).whiten(positions - peak.point)).sum(-1) for peak in found.peaks]
    nearest = np.argmin(distances, 0)
    crossings = np.count_nonzero(np.diff(nearest), axis=1)
    if crossings.min() >= 5:
        return None
    first, second = found.peaks[:2]
    gap = np.abs(first.point - second.point) / Metric.from_curvature(first.curvature).scales
    name, variable = found.lowered.owner(int(gap.argmax()))
    problem = f"the posterior has {len(found.peaks)} separate modes, with different values of '{name}', and the chains do not move between them, so their shares of the draws are arbitrary"
    return BayesWarning(problem, variable.span, "choose one mode with a prior or with constraints=")
