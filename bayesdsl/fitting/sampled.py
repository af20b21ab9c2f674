"""ulam: NUTS, started and scaled from what the search for modes found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl.arguments import Seed, check_answer_size, generator, probability, whole
from bayesdsl.engines.density import Density
from bayesdsl.engines.lbfgs import diagonal_curvature
from bayesdsl.engines.metric import Metric
from bayesdsl.engines.threads import cores
from bayesdsl.errors import BayesError, BayesWarning
from bayesdsl.fitting.exploration import Exploration, explore
from bayesdsl.fitting.prepare import Problem, Recipe, fitting_problem
from bayesdsl.model import ModelLike
from bayesdsl.posterior.chain_checks import chain_warnings, mixing
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample

if TYPE_CHECKING:
    from bayesdsl.engines.chains import Sampler, Window

# The target acceptance rates that are tried in turn while draws diverge, unless the user sets one.
RISING_DELTAS = (0.85, 0.95, 0.99)
_RETUNING = 100


@dataclass(frozen=True)
class Schedule:
    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    deltas: tuple[float, ...] = RISING_DELTAS
    max_treedepth: int = 10
    cores: int | None = None
    # Chains that mix slowly may run up to this many times as long, and be thinned.
    most_thinning: int = 1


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

    Left alone, warm-up lasts until the metric settles, and `adapt_delta` rises from 0.85 if draws diverge.
    `iter` counts warm-up too, half of it unless `warmup` is given. `log_lik` changes nothing: the pointwise
    likelihood is always available. `control` is R's way to give `adapt_delta` and `max_treedepth`.
    `threads`, `refresh` and `cmdstan` concern Stan, and change nothing either.

    An earlier fit may stand for the model. It brings its data and constraints, unless others are given.
    """
    if isinstance(model, Fit):
        earlier = Recipe.of(model.model, model.program)
        model, data = earlier.model, earlier.columns if data is None else data
        constraints = earlier.settings.constraints if constraints is None else constraints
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
        deltas=RISING_DELTAS if adapt_delta is None else (probability(adapt_delta, "adapt_delta"),),
        max_treedepth=whole(max_treedepth, "max_treedepth", 1, 15),
        cores=None if cores is None else whole(cores, "cores"),
    )
    rng, problem = generator(seed), fitting_problem(model, data, start, constraints, prior_allowed=True)
    check_draws_fit_in_memory(problem, schedule.chains * max(schedule.draws, warmup or 0))
    return sample(problem, explore(problem, start_compiling), rng, schedule).announced()


def start_compiling(density: Density) -> None:
    from bayesdsl.engines import chains

    chains.start_compiling(density)


def check_draws_fit_in_memory(problem: Problem, draws: int) -> None:
    elements = problem.program.output_size
    check_answer_size(draws, elements, "or drop transpars> and gq> from large definitions; link( ) gives those later")


def sample(problem: Problem, found: Exploration, rng: np.random.Generator, schedule: Schedule) -> Fit:
    draws, thinning = schedule.draws, 1
    with _sampler(found, rng, schedule) as sampler:
        sampler.expect(draws)
        sampler.warm_up(schedule.warmup, schedule.deltas[0], bool(found.peaks))
        window, delta = _draw_until_smooth(sampler, schedule)
        settings = {"warmup": sampler.warmup, "adapt_delta": delta, "max_treedepth": schedule.max_treedepth}
        fit = _as_fit(problem, found, window, settings)
        while thinning < schedule.most_thinning and mixing(fit).can_improve_with_more_draws():
            sampler.expect(draws * thinning)
            later = sampler.run(draws * thinning)
            window, thinning = window.joined(later.thinned(thinning)).thinned(2), 2 * thinning
            fit = _as_fit(problem, found, window, settings)
    steps = [f"adapt_delta was raised to {delta} after divergences"] * (delta != schedule.deltas[0])
    fit.reason = "; ".join(steps + [f"the chains ran {thinning} times as long, and were thinned"] * (thinning > 1))
    fit.warnings += [*_unmixed_modes(found, window.positions), *chain_warnings(fit)]
    return fit


def _draw_until_smooth(sampler: Sampler, schedule: Schedule) -> tuple[Window, float]:
    """Starts again with shorter steps as soon as a quarter of the draws has a divergence."""
    for delta in schedule.deltas:
        if delta != schedule.deltas[0]:
            sampler.expect(_RETUNING)
            sampler.tune_step(_RETUNING, delta)
        parts: list[Window] = []
        for quarter in range(4):
            parts.append(sampler.run((schedule.draws + quarter) // 4))
            if delta != schedule.deltas[-1] and parts[-1].statistics["diverging"].any():
                discarded = sum(part.positions.shape[1] for part in parts)
                sampler.warmup += discarded
                sampler.expect(discarded)
                break
        else:
            break
    return parts[0].joined(*parts[1:]), delta


def _sampler(found: Exploration, rng: np.random.Generator, schedule: Schedule) -> Sampler:
    from bayesdsl.engines.chains import Sampler

    starts, density = found.search.starts, found.density
    if found.peaks:
        metrics = [Metric.from_curvature(peak.curvature) for peak in found.peaks]
        centres = [peak.point for peak in found.peaks]
    else:
        centre = starts.centre if np.isfinite(density.values(starts.centre[None])[0]) else found.best.point
        scales = diagonal_curvature(density, centre[None], starts.colours)[0] ** -0.5
        metrics, centres = [Metric.of(np.minimum(scales, np.where(starts.bounded, 1, 1e6)))], [centre]
    points = [
        _scatter(found, centres[k % len(centres)], metrics[k % len(centres)], rng) for k in range(schedule.chains)
    ]
    return Sampler(density, np.array(points), metrics[0], rng, schedule.max_treedepth, schedule.cores or cores())


def _scatter(found: Exploration, centre: np.ndarray, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """A point twice as far out as a draw would be, or as far as the density stays reasonable."""
    offset = 2 * metric.colour(rng.standard_normal(len(centre)))
    offset = np.where(found.search.starts.bounded, np.clip(offset, -2, 2), offset)
    points = centre + np.array([1, 0.5, 0.25, 0.05, 1e-3, 0])[:, None] * offset
    values, slopes = found.density.gradients(points)
    reasonable = np.isfinite(slopes.sum(1)) & (values > values[-1] - 10 * len(centre) - 20)
    return np.asarray(points[reasonable.argmax() if reasonable.any() else -1])


def _as_fit(problem: Problem, found: Exploration, window: Window, settings: dict[str, float]) -> Fit:
    statistics = window.statistics | {"tree_depth": np.ceil(np.log2(window.statistics["n_steps"] + 1))}
    draws = found.lowered.constrain(window.positions.reshape(-1, found.lowered.size))
    return Fit(problem.model, problem.program, Sample(draws, len(window.positions), statistics, settings), "nuts")


def _unmixed_modes(found: Exploration, positions: np.ndarray) -> list[BayesWarning]:
    """R-hat cannot see a mode that no chain started in, nor tell why chains differ."""
    if len(found.peaks) < 2:
        return []
    metrics = [Metric.from_curvature(peak.curvature) for peak in found.peaks]
    pairs = zip(metrics, found.peaks, strict=True)
    nearest = np.argmin([np.square(metric.whiten(positions - peak.point)).sum(-1) for metric, peak in pairs], 0)
    # A minor mode is seldom visited, so it is enough that no chain stays in one and that some come and go.
    crossings = np.count_nonzero(np.diff(nearest), axis=1)
    commonest = np.bincount(nearest.ravel()).argmax()
    if crossings.sum() >= 2 * len(nearest) and all(np.any(chain == commonest) for chain in nearest):
        return []
    gap = np.abs(found.peaks[0].point - found.peaks[1].point) / metrics[0].scales
    name, variable = found.lowered.owner(int(gap.argmax()))
    problem = (
        f"the posterior has {len(found.peaks)} separate modes, with different values of '{name}', and the chains "
        "do not move between them, so their shares of the draws are arbitrary"
    )
    return [BayesWarning(problem, variable.span, "choose one mode with a prior or with constraints=")]
