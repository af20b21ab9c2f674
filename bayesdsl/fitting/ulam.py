"""ulam: NUTS, started and scaled from what the search for modes found."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, check_answer_size, generator, probability, whole
from bayesdsl.engines import tuning
from bayesdsl.engines.mcmc.convergence import energy_fraction
from bayesdsl.engines.mcmc.trace import Trace
from bayesdsl.engines.progress import Progress
from bayesdsl.errors import BayesError
from bayesdsl.fitting.checks.multimodality import unmixed_warnings
from bayesdsl.fitting.marginalise.processes import by_sampling, fit_with_processes
from bayesdsl.fitting.problem import Problem, Recipe, fitting_problem
from bayesdsl.fitting.sampling.initialisation import Schedule, begin_chains
from bayesdsl.fitting.search.exploration import explore, surveyed
from bayesdsl.fitting.search.weighing import Exploration
from bayesdsl.model import ModelLike
from bayesdsl.posterior.chain_checks import chain_warnings, mixing
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample
from bayesdsl.threads import serial_blas


def ulam(
    model: ModelLike | Fit,
    data: Any = None,
    *,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    adapt_delta: float | None = None,
    max_treedepth: int = 10,
    cores: int | None = None,
    seed: Seed = None,
    start: Any = None,
    constraints: Any = None,
    iter: int | None = None,
    log_lik: bool = True,
    control: Mapping[str, Any] | None = None,
    threads: int | None = None,
    refresh: int | None = None,
    cmdstan: bool | None = None,
) -> Fit:
    """Samples the posterior with NUTS, making `draws` (by default 1,000) in each chain.

    Left alone, warm-up lasts until the metric settles, and `adapt_delta` is 0.85.
    `iter` counts warm-up too, half of it unless `warmup` is given. `log_lik` changes nothing: the pointwise
    likelihood is always available. `control` is R's way to give `adapt_delta` and `max_treedepth`.
    `threads`, `refresh` and `cmdstan` concern Stan, and change nothing either.

    An earlier fit may stand for the model. It brings its data and constraints, unless others are given.
    """
    model, data, constraints = from_earlier_fit(model, data, constraints)
    if control is not None:
        if not isinstance(control, Mapping) or set(control) - {"adapt_delta", "max_treedepth"}:
            raise BayesError("control takes only adapt_delta and max_treedepth", hint="pass them as arguments of ulam")
        adapt_delta, max_treedepth = (
            control.get("adapt_delta", adapt_delta),
            control.get("max_treedepth", max_treedepth),
        )
    warmup = None if warmup is None else whole(warmup, "warmup", 0)
    if iter is not None:
        if draws is not None:
            raise BayesError("give iter or draws, not both", hint="iter counts the warm-up too")
        warmup = whole(iter, "iter", 2) // 2 if warmup is None else warmup
        draws = whole(iter, "iter", warmup + 1) - warmup
    schedule = Schedule(
        chains=whole(chains, "chains", 1, 1000),
        draws=1000 if draws is None else whole(draws, "draws"),
        warmup=warmup,
        adapt_delta=tuning.ADAPT_DELTA if adapt_delta is None else probability(adapt_delta, "adapt_delta"),
        max_treedepth=whole(max_treedepth, "max_treedepth", 1, 15),
        cores=None if cores is None else whole(cores, "cores"),
    )
    rng, problem = generator(seed), fitting_problem(model, data, start, constraints, prior_allowed=True)
    check_draws_fit_in_memory(problem, schedule.chains * max(schedule.draws, warmup or 0))

    def by_nuts(rest: Problem) -> Fit:
        return sample(rest, surveyed(explore(rest), rng), rng, schedule)[0]

    with Progress("fitting"):
        fit = fit_with_processes(problem, by_sampling(by_nuts, rng, schedule.chains, schedule.draws), True)
    return fit.announced()


def from_earlier_fit(model: ModelLike | Fit, data: Any, constraints: Any) -> tuple[ModelLike, Any, Any]:
    """The model, data and constraints. A fit in the model's place supplies those that are not given."""
    if not isinstance(model, Fit):
        return model, data, constraints
    earlier = Recipe.of(model.model, model.program)
    data = earlier.columns if data is None else data
    return earlier.model, data, earlier.settings.constraints if constraints is None else constraints


def check_draws_fit_in_memory(problem: Problem, draws: int) -> None:
    elements = problem.program.output_size
    check_answer_size(draws, elements, "or drop transpars> and gq> from large definitions; link( ) gives those later")


@serial_blas()
def sample(
    problem: Problem, explored: Exploration, rng: np.random.Generator, schedule: Schedule
) -> tuple[Fit, Exploration, np.ndarray]:
    """The fit; and the form that was sampled in the end, with the chains' positions in it."""
    with Progress("NUTS") as progress:
        start = begin_chains(problem, explored, rng, schedule, progress)
        sampler, draws, thinning = start.warm_up.sampler, schedule.draws, 1
        sampler.expect(draws)
        start.warm_up.finish()
        trace, delta = sampler.run(draws), schedule.adapt_delta
        settings = {"warmup": sampler.warmup, "adapt_delta": delta, "max_treedepth": schedule.max_treedepth}
        fit = as_fit(problem, start.explored, start.in_own_coordinates(trace), settings, "nuts")
        mixed = mixing(fit)
        while thinning < schedule.most_thinning and mixed.can_improve_with_more_draws():
            sampler.expect(draws * thinning)
            later = start.in_own_coordinates(sampler.run(draws * thinning))
            trace, thinning = trace.joined(later.thinned(thinning)).thinned(2), 2 * thinning
            # Thinning hides how slowly the energy moves.
            unthinned = {"e_bfmi": energy_fraction(later.statistics["energy"]).tolist()}
            fit = as_fit(problem, start.explored, trace, settings | unthinned, "nuts")
            mixed = mixing(fit)
    steps = ["the first warm-up failed, and it started again another way"] * (start.explored is not explored)
    fit.reason = "; ".join(steps + [f"the chains ran {thinning} times as long, and were thinned"] * (thinning > 1))
    searched = start.explored if start.explored.modes else explored
    fit.warnings += searched.warnings + unmixed_warnings(
        searched, trace.positions if searched is start.explored else None
    )
    fit.warnings += chain_warnings(fit, mixed)
    return fit, start.explored, trace.positions


def as_fit(problem: Problem, explored: Exploration, trace: Trace, settings: dict[str, Any], method: str) -> Fit:
    statistics = {"tree_depth": np.ceil(np.log2(trace.statistics["n_steps"] + 1))} | trace.statistics
    # Only NUTS goes on to use its positions.
    draws = explored.lowered.constrain(trace.positions.reshape(-1, explored.lowered.size), overwrite=method != "nuts")
    return Fit(problem.model, problem.program, Sample(draws, len(trace.positions), statistics, settings), method)
