"""ulam: NUTS, started and scaled from what the search for modes found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl import switches
from bayesdsl.arguments import Seed, check_answer_size, generator, probability, whole
from bayesdsl.engines.convergence import energy_fraction
from bayesdsl.engines.curvature import Peak
from bayesdsl.engines.metric import DENSE_UP_TO, Metric
from bayesdsl.engines.progress import Progress
from bayesdsl.engines.threads import cores, serial_blas
from bayesdsl.engines.whitening import is_worth_whitening, whitened
from bayesdsl.engines.window import Window
from bayesdsl.errors import BayesError, BayesWarning, counted
from bayesdsl.fitting.completion import with_discrete_draws
from bayesdsl.fitting.exploration import Exploration, explore, other_ways
from bayesdsl.fitting.prepare import Problem, Recipe, fitting_problem
from bayesdsl.model import ModelLike
from bayesdsl.posterior.chain_checks import chain_warnings, mixing
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample

if TYPE_CHECKING:
    from bayesdsl.engines.adaptation import WarmUp
    from bayesdsl.engines.chains import Sampler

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
    return with_discrete_draws(
        problem, lambda summed: sample(summed, explore(summed), rng, schedule), rng, schedule.chains, schedule.draws
    ).announced()


def check_draws_fit_in_memory(problem: Problem, draws: int) -> None:
    elements = problem.program.output_size
    check_answer_size(draws, elements, "or drop transpars> and gq> from large definitions; link( ) gives those later")


@dataclass(frozen=True)
class _Start:
    """Chains that have begun to warm up."""

    found: Exploration
    warm_up: WarmUp
    trouble: float
    # The peak whose whitened coordinates they move in, if not the density's own.
    frame: Peak | None

    def best_point(self) -> np.ndarray:
        point = max(self.warm_up.sampler.chains, key=lambda chain: chain.log_density).position
        return self.in_own_coordinates(Window(point[None, None].copy(), None, {})).positions[0, 0]

    def in_own_coordinates(self, window: Window) -> Window:
        """It overwrites the positions, which are most of the memory that a large model takes."""
        if self.frame is not None:
            for chain in window.positions:
                chain[:] = self.frame.point + self.frame.curvature.colour(chain.T).T
        return window


@serial_blas()
def sample(problem: Problem, found: Exploration, rng: np.random.Generator, schedule: Schedule) -> Fit:
    from bayesdsl.engines.adaptation import FAILED

    with Progress() as progress:
        start = first = _begin(found, rng, schedule, progress)
        for other in other_ways(problem, found, first.best_point()) if first.trouble >= FAILED else ():
            start = min(start, _begin(other, rng, schedule, progress), key=lambda own: own.trouble)
            if start.trouble < FAILED / 2:
                break
        # Another way must do clearly better than the first, which had the most care.
        start = start if start.trouble < first.trouble / 2 else first
        sampler, draws, thinning = start.warm_up.sampler, schedule.draws, 1
        sampler.expect(draws)
        start.warm_up.finish()
        window, delta, discarded = _draw_until_smooth(sampler, schedule)
        settings = {"warmup": sampler.warmup, "adapt_delta": delta, "max_treedepth": schedule.max_treedepth}
        fit = as_fit(problem, start.found, start.in_own_coordinates(window), settings, "nuts")
        mixed = mixing(fit)
        while thinning < schedule.most_thinning and mixed.can_improve_with_more_draws():
            sampler.expect(draws * thinning)
            later = start.in_own_coordinates(sampler.run(draws * thinning))
            window, thinning = window.joined(later.thinned(thinning)).thinned(2), 2 * thinning
            # Thinning hides how slowly the energy moves.
            unthinned = {"e_bfmi": energy_fraction(later.statistics["energy"]).tolist()}
            fit = as_fit(problem, start.found, window, settings | unthinned, "nuts")
            mixed = mixing(fit)
    with_modes = start.found if start.found.peaks else found
    steps = ["the first warm-up failed, and it started again another way"] * (start is not first)
    steps += [f"adapt_delta was raised to {delta} after divergences"] * (delta != schedule.deltas[0])
    fit.reason = "; ".join(steps + [f"the chains ran {thinning} times as long, and were thinned"] * (thinning > 1))
    fit.warnings += [
        *_unmixed_modes(with_modes, window.positions if with_modes is start.found else None),
        *chain_warnings(fit, mixed),
    ]
    if discarded and not window.statistics["diverging"].any():
        fit.warnings += _hidden_funnel(start.found, discarded)
    return fit


def _draw_until_smooth(sampler: Sampler, schedule: Schedule) -> tuple[Window, float, int]:
    """Starts again with shorter steps as soon as a quarter of the draws has a divergence, and counts those."""
    from bayesdsl.engines.adaptation import tune_step

    divergences = 0
    for delta in schedule.deltas:
        if delta != schedule.deltas[0]:
            sampler.expect(_RETUNING)
            tune_step(sampler, _RETUNING, delta)
        parts: list[Window] = []
        for quarter in range(4):
            parts.append(sampler.run((schedule.draws + quarter) // 4))
            if delta != schedule.deltas[-1] and parts[-1].statistics["diverging"].any():
                discarded = sum(part.positions.shape[1] for part in parts)
                divergences += int(parts[-1].statistics["diverging"].sum())
                sampler.warmup += discarded
                sampler.expect(discarded)
                break
        else:
            break
    return parts[0].joined(*parts[1:]), delta, divergences


def _begin(found: Exploration, rng: np.random.Generator, schedule: Schedule, progress: Progress) -> _Start:
    from bayesdsl.engines.adaptation import WarmUp
    from bayesdsl.engines.chains import Sampler

    density, origin, frame = found.density, found.origin, None
    centres = found.peaks or [origin]
    points = np.array([_scatter(found, centres[k % len(centres)], rng) for k in range(schedule.chains)])
    if density.size > DENSE_UP_TO and switches.enabled("sparse_metric") and is_worth_whitening(density, origin):
        density, frame, metric = whitened(density, origin), origin, Metric.of(np.ones(density.size))
        points = origin.curvature.whiten((points - origin.point).T).T
    else:
        metric = Metric.from_curvature(origin.curvature)
    sampler = Sampler(density, points, metric, rng, schedule.max_treedepth, schedule.cores or cores())
    sampler.progress = progress
    warm_up = WarmUp(sampler, schedule.warmup, schedule.deltas[0], [peak.value for peak in found.peaks])
    return _Start(found, warm_up, warm_up.begin(), frame)


def _scatter(found: Exploration, centre: Peak, rng: np.random.Generator) -> np.ndarray:
    """A point twice as far out as a draw would be, or as far as the density stays reasonable."""
    offset = 2 * centre.curvature.draw(rng, 1)[:, 0]
    offset = np.where(found.bounded, np.clip(offset, -2, 2), offset)
    points = centre.point + np.array([1, 0.5, 0.25, 0.05, 1e-3, 0])[:, None] * offset
    values, slopes = found.density.gradients(points)
    reasonable = np.isfinite(slopes).all(1) & (values > values[-1] - 10 * len(offset) - 20)
    return np.asarray(points[reasonable.argmax() if reasonable.any() else -1])


def as_fit(problem: Problem, found: Exploration, window: Window, settings: dict[str, Any], method: str) -> Fit:
    statistics = window.statistics | {"tree_depth": np.ceil(np.log2(window.statistics["n_steps"] + 1))}
    draws = found.lowered.constrain(window.positions.reshape(-1, found.lowered.size))
    return Fit(problem.model, problem.program, Sample(draws, len(window.positions), statistics, settings), method)


def _hidden_funnel(found: Exploration, divergences: int) -> list[BayesWarning]:
    """Shorter steps end the divergences in a funnel's neck long before they reach all of it."""
    problem = (
        f"{counted(divergences, 'draw')} diverged before adapt_delta was raised, and the prior of '{{}}' may form a "
        "funnel whose neck the chains do not reach, so the estimates may be biased"
    )
    hint = "write it in a non-centred form, or give its spread a prior that keeps away from 0"
    return [BayesWarning(problem.format(v.key), v.span, hint) for v in found.open_funnels()[:1]]


def _unmixed_modes(found: Exploration, positions: np.ndarray | None) -> list[BayesWarning]:
    """R-hat cannot see a mode that no chain started in, nor tell why chains differ."""
    if len(found.peaks) < 2:
        return []
    if positions is not None:
        nearest = np.argmin([[peak.distances(chain) for chain in positions] for peak in found.peaks], 0)
        # A minor mode is seldom visited, so it is enough that no chain stays in one and that some come and go.
        crossings = np.count_nonzero(np.diff(nearest), axis=1)
        commonest = np.bincount(nearest.ravel()).argmax()
        if crossings.sum() >= 2 * len(nearest) and all(np.any(chain == commonest) for chain in nearest):
            return []
    gap = np.abs(found.peaks[0].point - found.peaks[1].point) * np.sqrt(found.peaks[0].curvature.diagonal)
    name, variable = found.lowered.owner(int(gap.argmax()))
    problem = (
        f"the posterior has {len(found.peaks)} separate modes, with different values of '{name}', and the chains "
        "do not move between them, so their shares of the draws are arbitrary"
    )
    return [BayesWarning(problem, variable.span, "choose one mode with a prior or with constraints=")]
