"""Importance sampling from a heavy-tailed proposal at the mode, accepted only when its checks pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesdsl import switches
from bayesdsl.engines.importance.pareto import smoothed
from bayesdsl.engines.importance.proposals import Proposal
from bayesdsl.graph.op import Array

LARGEST_K = 0.5
LEAST_ESS = 1000
LEAST_SHARE = 0.4
_LEAST_DISTINCT = 0.95
_PILOT, _CAPPED = 1000, 10
# The most pilots, with more where a proposal takes little arithmetic, and the most full attempts.
_ROUNDS, _ROUNDS_IF_CHEAP, _CHEAP, _MOST_TRIES = 4, 7, 2e5, 3
_WIDER = 1.1
# With this share of its draws effective, a proposal is not worth refitting.
_GOOD_SHARE = 0.75
# Up to this many coordinates a mixture can be fitted, and so a much poorer pilot is worth going on from.
_FEW, _HOPELESS = 10, {True: 0.02, False: LEAST_SHARE / 2}
_LEAST_PROPOSALS = 5000
_HEAVY_TAILS = "the posterior's tails are too heavy for importance sampling"


@dataclass(frozen=True)
class Attempt:
    # None if the checks failed.
    points: Array | None
    # What the checks found, in words.
    reason: str
    ess: float = math.nan
    pareto_k: float = math.nan


@dataclass(frozen=True)
class Target:
    """A log density, its arithmetic at each point, and a Gaussian that is near it."""

    # Takes points in rows. Gives their log densities, and the draws that they stand for, which may be longer.
    weigh: Callable[[Array], tuple[Array, Array]]
    work: float
    centre: Array
    factor: Array
    # Lengthens the draws that were chosen, or gives None if that fails its check.
    completed: Callable[[Array], Array | None] = lambda draws: draws


@dataclass(frozen=True)
class _Proposed:
    # In columns, in the coordinates that make the target's Gaussian standard.
    scores: Array
    log_ratios: Array
    draws: Array

    @classmethod
    def at(cls, scores: Array, target: Target, proposal: Proposal) -> _Proposed:
        values, draws = target.weigh((target.centre[:, None] + target.factor @ scores).T)
        return cls(scores, values - proposal.log_density(scores), draws)

    def joined(self, more: _Proposed) -> _Proposed:
        scores, draws = np.hstack([self.scores, more.scores]), np.vstack([self.draws, more.draws])
        return _Proposed(scores, np.append(self.log_ratios, more.log_ratios), draws)


def _has_heavier_tails(target: Target, proposal: Proposal, log_ratios: Array) -> bool:
    """Pareto k judges only where the proposals went, so this looks far beyond them.

    It goes along each whitened axis, and along each coordinate, both alone and with the others following it.
    """
    spread = proposal.parts[-1].factor
    far = proposal.far_points(np.hstack([spread, np.linalg.inv(target.factor), spread @ (target.factor @ spread).T]))
    return bool(_Proposed.at(far, target, proposal).log_ratios.max() > np.sort(log_ratios)[-len(log_ratios) // 200] + 2)


def _normalised(log_ratios: Array) -> Array:
    weights = np.exp(log_ratios - log_ratios.max())
    return np.asarray(weights / weights.sum())


def _share(weights: Array) -> float:
    return float(1 / (weights @ weights) / len(weights))


def importance_sample(target: Target, chains: int, draws: int, rng: np.random.Generator) -> Attempt:
    """The draws of each "chain" come from proposals of its own, so that R-hat compares independent runs."""
    size = len(target.centre)
    is_flexible = size <= _FEW and switches.enabled("refit_proposal")
    most_rounds = 3 if not is_flexible else _ROUNDS_IF_CHEAP if target.work < _CHEAP else _ROUNDS
    proposal, earlier, tries = Proposal.around(np.zeros(size), np.eye(size)), 0.0, 0
    outcome = Attempt(None, "a pilot run showed that the posterior is far from Gaussian")
    for remaining in reversed(range(most_rounds)):
        proposed = _Proposed.at(proposal.draw(rng, _PILOT), target, proposal)
        if not np.isfinite(proposed.log_ratios.max()):
            break
        share = _share(_normalised(proposed.log_ratios))
        if share >= _GOOD_SHARE or LEAST_SHARE < share < 1.1 * earlier or (not remaining and share > LEAST_SHARE / 2):
            outcome, proposed = _attempt(target, proposal, proposed, chains, draws, rng)
            if outcome.points is not None or outcome.reason == _HEAVY_TAILS or (tries := tries + 1) == _MOST_TRIES:
                break
        # Uncapped, a few large weights would pull the refitted proposal onto themselves.
        ceiling = np.sort(log_ratios := proposed.log_ratios)[-_CAPPED]
        if not np.isfinite(ceiling + log_ratios.max()):
            break
        if _share(weights := _normalised(np.minimum(log_ratios, ceiling))) < _HOPELESS[is_flexible]:
            break
        # A failed attempt usually means a skewed tail, which a wider proposal covers.
        proposal, earlier = proposal.refitted(proposed.scores, weights, is_flexible).widened(_WIDER**tries), share
    return outcome


def _attempt(
    target: Target,
    proposal: Proposal,
    proposed: _Proposed,
    chains: int,
    draws: int,
    rng: np.random.Generator,
) -> tuple[Attempt, _Proposed]:
    """Adds proposals to those given until few of the draws would repeat, or a check fails. Gives them all back."""
    count = chains * draws
    wanted = max(_LEAST_PROPOSALS, int(1.2 * count))

    def failure(reason: str) -> tuple[Attempt, _Proposed]:
        return Attempt(None, reason), proposed

    while True:
        proposed = proposed.joined(_Proposed.at(proposal.draw(rng, wanted - len(proposed.draws)), target, proposal))
        if not np.isfinite((log_ratios := proposed.log_ratios).max()):
            return failure("the posterior density is unbounded")
        weights, k = smoothed(log_ratios)
        share = min(_share(weights), _share(_normalised(log_ratios)))
        if not k < LARGEST_K:
            return failure(f"importance sampling gave a Pareto k of {k:.2f}, above {LARGEST_K}")
        if share < LEAST_SHARE:
            return failure(f"only {share:.0%} of the importance proposals were effective")
        if np.minimum(count * weights, 1).sum() >= _LEAST_DISTINCT * count and share * wanted >= LEAST_ESS:
            break
        growth = 1.1
        while np.minimum(count * weights, growth).sum() < (_LEAST_DISTINCT + 0.005) * count:
            growth *= 1.1
        wanted = int(growth * wanted)
    if _has_heavier_tails(target, proposal, log_ratios):
        return failure(_HEAVY_TAILS)
    chosen = np.concatenate([own + chains * _resampled(weights[own::chains], draws, rng) for own in range(chains)])
    reason = f"Pareto k is {k:.2f}, and {share:.0%} of {wanted:,} proposals were effective"
    ess = _effective_draws(target.factor @ proposed.scores, chosen)
    if (points := target.completed(proposed.draws[chosen])) is None:
        return failure("the effects were not Gaussian throughout")
    return Attempt(points, reason, ess, k), proposed


def _resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling, which repeats no draw that it need not, in a random order."""
    totals = weights.cumsum()
    return rng.permutation(np.searchsorted(totals[:-1], (rng.random() + np.arange(count)) * (totals[-1] / count)))


def _effective_draws(columns: Array, chosen: Array) -> float:
    """What the resampled draws are worth: a repeat adds nothing, and costs most where it lies in a tail."""
    repeats, drawn = np.bincount(chosen)[chosen], columns.take(chosen, 1)
    squares = np.square(drawn - drawn.mean(1, keepdims=True)) + 1e-300
    return float(len(chosen) / max((squares @ repeats / squares.sum(1)).max(), repeats.mean()))
