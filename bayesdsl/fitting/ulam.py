"""ulam: NUTS, started and scaled from what the search for modes found."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bayesdsl.arguments import Seed, generator, probability, whole
from bayesdsl.engines import tuning
from bayesdsl.engines.progress import Progress
from bayesdsl.errors import BayesError
from bayesdsl.fitting.marginalise.processes import by_sampling, fit_with_processes
from bayesdsl.fitting.problem import Problem, check_draws_fit_in_memory, fitting_problem, from_earlier_fit
from bayesdsl.fitting.sampling.initialisation import Schedule
from bayesdsl.fitting.sampling.nuts import sample
from bayesdsl.fitting.search.exploration import explore, surveyed
from bayesdsl.model import ModelLike
from bayesdsl.posterior.fit import Fit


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
