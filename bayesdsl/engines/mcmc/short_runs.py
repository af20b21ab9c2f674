"""Warming up many short chains, running them, and the checks that they must pass."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.budget import Budget
from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.importance.survey import Survey
from bayesdsl.engines.mcmc.convergence import e_bfmi
from bayesdsl.engines.mcmc.short_chains import Refusal, ShortChains
from bayesdsl.engines.mcmc.trace import Trace
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.engines.progress import Progress


def _layout(density: Density, draws: int) -> tuple[int, int]:
    """The numbers of chains and groups. More chains share the cost of each call, but each must warm up."""
    if density.batch_size == 1:
        return 16, 2
    best = math.sqrt(
        draws * tuning.CALL_WORK * density.calls / (sum(length for length, _ in tuning.SHORT_WARM_UP) * density.work)
    )
    count = int(np.clip(2 ** round(math.log2(best)), 32, 256))
    is_threaded = density.suits_threads(count // 2) and density.work * count > tuning.THREADED_CALL * density.calls
    return count, 2 if is_threaded else 1


def short_runs(
    density: Density,
    mode: Mode,
    rng: np.random.Generator,
    chains: int,
    draws: int,
    progress: Progress,
    patient: bool,
    survey: Survey | None,
    draw_type: type = float,
) -> Iterator[tuple[Trace, dict[str, Any]]]:
    """Runs that pass the checks here, each with its settings, and with the short chains end to end as a few long ones.

    Each run is thinned twice as much as the last, for a caller who is not content.
    Only if `patient` does a divergence lead to shorter steps, and not to a refusal.
    """
    short = ShortChains(density, mode, *_layout(density, chains * draws), rng, survey)
    short.draw_type = draw_type
    short.progress = progress
    target = tuning.SHORT_ACCEPTANCE if density.work < tuning.DEAR_GRADIENT else tuning.SHORT_ACCEPTANCE_IF_DEAR
    if mode.has_corners:
        target = tuning.SHORT_ACCEPTANCE_AT_CORNERS
    steps, length = _warm_up(short, target, rng)
    each, every, fault, wasted = -(-draws * chains // short.count), 1, "they mix slowly", 0
    for _ in range(tuning.MOST_RUNS):
        if steps * every > tuning.MOST_STEPS:
            break
        before = short.gradients
        warmup, trace, steps = _whole_run(short, each, every, steps, length, target)
        if _has_heavy_tails(density, trace):
            raise Refusal("the posterior's tails are heavy")
        if _is_rough(trace):
            wasted += (short.gradients - before) * tuning.GRADIENT_WORK * density.work
            allowed = tuning.share_of_nuts(tuning.ROUGH_RUNS_SHARE, density.size, density.work, steps)
            fault, steps = "their steps are too long for part of the posterior", math.ceil(1.5 * steps)
            if not patient or Budget(allowed, wasted).is_spent:
                break
        elif _has_drifted(trace, mode):
            fault, every = "they had not settled", 2 * every
        else:
            yield _joined(trace, chains, draws, steps, {"warmup": warmup, "adapt_delta": target, "thinning": every})
            fault, every = "they mix slowly", 2 * every
    raise Refusal(fault)


def _whole_run(
    short: ShortChains, kept: int, every: int, steps: int, length: float, target: float
) -> tuple[int, Trace, int]:
    """The iterations before it, the run, and its steps. One that begins badly begins again with more steps.

    A divergence ends it early, since nothing that followed could make it pass.
    """
    for starts_left in reversed(range(tuning.MOST_FALSE_STARTS + 1)):
        warmup = short.iterations
        for trace in short.sample(kept, every, steps, length):
            if trace.positions.shape[1] == kept:
                return warmup, trace, steps
            if starts_left and _begins_badly(trace, target):
                break
            if trace.statistics["energy_error"].max() > tuning.DIVERGENCE:
                return warmup, trace, steps
        steps = math.ceil(1.3 * steps)
    raise AssertionError("the last start runs to its end")


def _begins_badly(trace: Trace, target: float) -> bool:
    errors = trace.statistics["energy_error"]
    too_many = np.count_nonzero(errors > tuning.LARGE_ERROR) > 1 + 0.6 * tuning.MOST_LARGE_ERRORS * errors.size
    return bool(too_many or 1 - _acceptance(trace).mean() > 2 * (1 - target) - 0.04)


def _acceptance(trace: Trace) -> Array:
    return np.asarray(np.exp(-np.maximum(trace.statistics["energy_error"], 0)))


def _warm_up(short: ShortChains, target: float, rng: np.random.Generator) -> tuple[int, float]:
    """Adapts the chains, and gives the number of steps in a trajectory and its length in time."""
    steps, length, stages = tuning.FIRST_STEPS, tuning.TURN, list(tuning.SHORT_WARM_UP)
    while stages:
        iterations, then = stages[0]
        trace = short.run(iterations, steps, length)
        # The first draws are from a Gaussian, some of which may lie where the density has all but ended.
        sound = np.asarray(trace.statistics["moved"].any(1))
        if sound.mean() < 0.5:
            if (steps := 2 * steps) > tuning.MOST_STEPS:
                raise Refusal("few of their moves were accepted")
            short.points[:, ~sound] *= 0.8
            continue
        short.points[:, ~sound] = short.points[:, rng.choice(np.flatnonzero(sound), np.count_nonzero(~sound))]
        del stages[0]
        rejected = 1 - _acceptance(trace)[sound, iterations // 2 :].mean()
        # The share that is rejected goes as the square of the step.
        size = length / steps * np.clip(math.sqrt((1 - target) / max(rejected, 1e-6)), 0.5, 2)
        is_large = trace.statistics["energy_error"][sound, iterations // 2 :] > tuning.LARGE_ERROR
        # One such error may be a chain's last step on its way in.
        if len(stages) < 2 and (large := (is_large.sum() - 1) / is_large.size) > tuning.MOST_LARGE_ERRORS / 4:
            size = min(size, length / steps * (0.8 if large < 4 * tuning.MOST_LARGE_ERRORS else 0.6))
        moved = np.logical_or.accumulate(trace.statistics["moved"], 1) & sound[:, None]
        if then == "unskew":
            short.unskew(trace.positions[:, 1:][moved[:, 1:]])
        elif then == "refit":
            shared = short.refit(trace.positions[moved])
            # A coordinate with long tails is wider than its slopes say, and takes longer to cross.
            widest = shared.std(0).max(initial=0) / (1 + 2 / math.sqrt(len(shared)))
            length = tuning.TURN * float(np.clip(widest, 1, tuning.LONGEST_TURN))
        if (steps := math.ceil(length / size - 0.1)) > tuning.MOST_STEPS:
            raise Refusal("they need very short steps")
    return steps, length


def _is_rough(trace: Trace) -> bool:
    """Whether a chain is stuck, or the errors in the energy are too often large."""
    errors, moved = trace.statistics["energy_error"], trace.statistics["moved"]
    moves = np.cumsum(moved, 1)
    is_stuck = (moves[:, tuning.LONGEST_STAY :] == moves[:, : -tuning.LONGEST_STAY]).any() or not moves[:, -1].all()
    return bool(
        is_stuck or errors.max() > tuning.DIVERGENCE or np.mean(errors > tuning.LARGE_ERROR) > tuning.MOST_LARGE_ERRORS
    )


@np.errstate(all="ignore")
def _has_heavy_tails(density: Density, trace: Trace) -> bool:
    """Whether the density falls slowly far beyond the draws, where short chains would never get.

    Only the coordinates with the most extreme draws are probed.
    """
    draws = trace.positions[:, -max(1, 500 // len(trace.positions)) :].reshape(-1, density.size)
    offsets = draws - draws.mean(0, dtype=float).astype(draws.dtype)
    sds = np.sqrt(np.einsum("ij,ij->j", offsets, offsets) / len(draws))
    probed = np.argsort(-np.abs(offsets).max(0) / sds)[: tuning.PROBED_TAILS]
    alone = (probed[:, None] == np.arange(density.size)) * sds
    followed = (offsets[:, probed] / sds[probed]).T @ offsets / len(draws)
    far = draws[-1] + tuning.FAR_TAIL[:, None, None] * np.vstack([alone, -alone, followed, -followed])
    highest = density.values(far.reshape(-1, density.size)).reshape(len(far), -1).max(1)
    return not np.all(highest < trace.statistics["lp"][-1, -1] - tuning.LEAST_FALL)


def _has_drifted(trace: Trace, mode: Mode) -> bool:
    """Whether the chains, which are independent, have all moved one way. R-hat cannot see a fault that they share."""
    shared = trace.positions[..., mode.curvature.pattern.shared[:100]].astype(float)
    shared = shared - shared.mean((0, 1))
    changes = []
    for series in (trace.statistics["lp"][..., None], shared, np.abs(shared)):
        third = max(1, series.shape[1] // 3)
        changes.append(series[:, :third].mean(1) - series[:, third:].mean(1))
    change = np.hstack(changes)
    # The allowance is for the heavier tails of a t statistic from few chains.
    limit = tuning.MOST_DRIFT * (1 + 8 / len(change)) / math.sqrt(len(change))
    return bool((np.abs(change.mean(0)) > limit * change.std(0)).any())


def _joined(
    trace: Trace, chains: int, draws: int, steps: int, settings: dict[str, Any]
) -> tuple[Trace, dict[str, Any]]:
    """Puts the short chains end to end as a few long ones, with the statistics that NUTS would report.

    R-hat between such chains is the nested R-hat of Margossian and others (2023), near enough.
    """
    every, record = settings["thinning"], trace.statistics
    acceptance = _acceptance(trace)
    statistics = {name: record[name] for name in ("lp", "energy", "step_size")} | {"acceptance_rate": acceptance}
    statistics = {name: _end_to_end(x[:, every - 1 :: every], chains, draws) for name, x in statistics.items()}
    statistics |= {name: np.zeros((chains, draws)) for name in ("diverging", "reached_max_treedepth")}
    statistics["n_steps"] = np.full((chains, draws), float(steps))
    settings |= {
        "short_chains": len(acceptance),
        "max_treedepth": tuning.MOST_STEPS.bit_length(),
        "e_bfmi": e_bfmi(record["energy"].reshape(chains, -1)).tolist(),
    }
    return Trace(_end_to_end(trace.positions, chains, draws), statistics), settings


def _end_to_end(short: Array, chains: int, draws: int) -> Array:
    return short.reshape(-1, *short.shape[2:])[: chains * draws].reshape(chains, draws, *short.shape[2:])
