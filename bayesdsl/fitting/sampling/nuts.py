"""Running NUTS from warm-up to a `Fit`, for `ulam`, and for `fit` when no quicker method passes."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesdsl.engines.mcmc.convergence import e_bfmi
from bayesdsl.engines.mcmc.trace import Trace
from bayesdsl.engines.progress import Progress
from bayesdsl.fitting.checks.multimodality import unmixed_warnings
from bayesdsl.fitting.problem import Problem
from bayesdsl.fitting.sampling.initialisation import Schedule, begin_chains
from bayesdsl.fitting.search.weighing import Exploration
from bayesdsl.posterior.chain_checks import chain_warnings, mixing
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample
from bayesdsl.threads import serial_blas


@serial_blas()
def sample(
    problem: Problem, explored: Exploration, rng: np.random.Generator, schedule: Schedule
) -> tuple[Fit, Exploration, np.ndarray]:
    """Runs NUTS. Gives the fit, the form that was sampled in the end, and the chains' positions in that form."""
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
            unthinned = {"e_bfmi": e_bfmi(later.statistics["energy"]).tolist()}
            fit = as_fit(problem, start.explored, trace, settings | unthinned, "nuts")
            mixed = mixing(fit)
    reasons = []
    if start.explored is not explored:
        reasons.append("the first warm-up failed, and it started again another way")
    if thinning > 1:
        reasons.append(f"the chains ran {thinning} times as long, and were thinned")
    fit.reason = "; ".join(reasons)
    searched = start.explored if start.explored.modes else explored
    fit.warnings += searched.warnings + unmixed_warnings(
        searched, trace.positions if searched is start.explored else None
    )
    fit.warnings += chain_warnings(fit, mixed)
    return fit, start.explored, trace.positions


def as_fit(problem: Problem, explored: Exploration, trace: Trace, settings: dict[str, Any], method: str) -> Fit:
    """Makes a fit of a trace. Unless the method is NUTS, the draws are written over its positions."""
    statistics = {"tree_depth": np.ceil(np.log2(trace.statistics["n_steps"] + 1))} | trace.statistics
    # Only NUTS goes on to use its positions.
    draws = explored.lowered.constrain(trace.positions.reshape(-1, explored.lowered.size), overwrite=method != "nuts")
    return Fit(problem.model, problem.program, Sample(draws, len(trace.positions), statistics, settings), method)
