"""Importance sampling from heavy-tailed proposals at the modes, accepted only when its checks pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesdsl import switches
from bayesdsl.engines import tuning
from bayesdsl.engines.importance.covering import thin_ridges, with_ridges, with_thin_places_covered
from bayesdsl.engines.importance.pareto import smoothed
from bayesdsl.engines.importance.pool import Pool, effective_share
from bayesdsl.engines.importance.proposals import Proposal, StudentT, normalised
from bayesdsl.engines.importance.survey import Survey
from bayesdsl.engines.integral import Integral
from bayesdsl.graph.op import Array

_HEAVY_TAILS = "the posterior's tails are too heavy for importance sampling"


@dataclass(frozen=True)
class Target:
    """The log density of some of a posterior's coordinates, its arithmetic at each point, and roughly where it lies."""

    coordinates: Array
    # Takes points in rows. Gives their log densities, and the draws that they stand for, which may be longer.
    weigh: Callable[[Array], tuple[Array, Array]]
    work: float
    # For each mode: the mean and a factor of the covariance of its Gaussian, and its share of the mass.
    gaussians: list[tuple[Array, Array]]
    shares: Array
    # Lengthens the draws that were chosen, or gives None if that fails its check.
    completed: Callable[[Array], Array | None] = lambda draws: draws
    # What `weigh` leaves out of the log of the integral over the other coordinates.
    log_constant: float = 0.0


@dataclass(frozen=True)
class Accepted:
    """The draws of a run of importance sampling that passed its checks."""

    points: Array
    # What the checks found, in words.
    reason: str
    ess: float
    pareto_k: float
    # Each mode's share of the draws.
    shares: Array
    integral: Integral


@dataclass(frozen=True)
class Refused:
    """Why a run of importance sampling failed its checks."""

    reason: str
    # What the proposals showed all the same, if any was possible.
    survey: Survey | None = None


@dataclass(frozen=True)
class _Proposed:
    # In columns, in the proposal's coordinates.
    scores: Array
    log_ratios: Array
    draws: Array

    def joined(self, more: _Proposed) -> _Proposed:
        return _Proposed(
            np.hstack([self.scores, more.scores]),
            np.append(self.log_ratios, more.log_ratios),
            np.vstack([self.draws, more.draws]),
        )


def importance_sample(target: Target, chains: int, draws: int, rng: np.random.Generator) -> Accepted | Refused:
    """Draws from the target by Pareto-smoothed importance resampling, or says why it cannot.

    The draws of each "chain" come from proposals of its own, so that R-hat compares independent runs.
    """
    return _Sampler(target, rng).run(chains, draws)


def survey(target: Target, rng: np.random.Generator) -> Survey | None:
    """Fits a proposal by pilot runs alone, to guide the chains.

    None if the posterior is close enough to one Gaussian for chains to need no help.
    """
    return _Sampler(target, rng).survey()


class _Sampler:
    """The state of one call of importance sampling: its target, and all that it has proposed."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self._target, self._rng = target, rng
        self._ridges: list[StudentT] = []
        self._centre, self._factor = target.gaussians[0]
        self._pool = Pool(len(self._centre))
        self._is_mixture = len(self._centre) <= tuning.MOST_FOR_A_MIXTURE and switches.enabled("refit_proposal")

    def run(self, chains: int, draws: int) -> Accepted | Refused:
        """Pilot runs refit the proposal until it is good or stops improving. A full run is then attempted."""
        proposal, earlier, attempts = self._first_proposal(), 0.0, 0
        reason = "a pilot run showed that the posterior is far from Gaussian"
        remaining = tuning.most_pilots(self._is_mixture, self._target.work)
        while True:
            proposed, remaining = self._proposed(proposal, tuning.PILOT_SIZE), remaining - 1
            if not self._pool.is_usable:
                break
            share, least = self._pilot_share(proposal, proposed), tuning.LEAST_EFFECTIVE_SHARE
            if share >= tuning.GOOD_SHARE or least < share < 1.1 * earlier or (not remaining and share > least / 2):
                if isinstance(outcome := self._attempt(proposal, proposed, chains, draws), Accepted):
                    return outcome
                reason, attempts = outcome.reason, attempts + 1
                # A run that nearly passed shows a mixture just where it is thin, and any other method would cost more.
                remaining = max(remaining, int(self._is_mixture and share > least))
            if reason == _HEAVY_TAILS or attempts == tuning.MOST_ATTEMPTS or not (remaining and self._pool.is_usable):
                break
            if (refitted := self._refitted(proposal)) is None:
                break
            proposal, earlier = refitted, share
        return Refused(reason, self._survey(proposal))

    def survey(self) -> Survey | None:
        proposal = self._first_proposal()
        for pilot in range(tuning.SURVEY_PILOTS):
            proposed = self._proposed(proposal, tuning.PILOT_SIZE)
            if not self._pool.is_usable:
                return None
            share = self._pilot_share(proposal, proposed)
            if not pilot and len(proposal.guards) == 1 and (share > tuning.NEEDS_NO_JUMPS or not self._ridges):
                return None
            proposal = self._refitted(proposal) or proposal
        return self._survey(proposal)

    def _first_proposal(self) -> Proposal:
        size = len(self._centre)
        proposals = [Proposal.around(np.zeros(size), np.eye(size))]
        for centre, factor in self._target.gaussians[1:]:
            whitened = np.linalg.solve(self._factor, np.column_stack([centre - self._centre, factor]))
            proposals.append(Proposal.around(whitened[:, 0], whitened[:, 1:]))
        return Proposal.joined(proposals, self._target.shares)

    def _placed(self, scores: Array) -> Array:
        """In rows, in the target's own coordinates."""
        return np.asarray((self._centre[:, None] + self._factor @ scores).T)

    def _log_density(self, scores: Array) -> Array:
        return self._target.weigh(self._placed(scores))[0]

    def _proposed(self, proposal: Proposal, count: int) -> _Proposed:
        scores = proposal.draw(self._rng, count)
        values, draws = self._target.weigh(self._placed(scores))
        self._pool.add(proposal, scores, values)
        return _Proposed(scores, values - proposal.log_density(scores), draws)

    def _pilot_share(self, proposal: Proposal, pilot: _Proposed) -> float:
        """The share of proposals that would be effective, by the pilot run or by all the points so far if less."""
        share = effective_share(normalised(pilot.log_ratios))
        is_first = not self._pool.has_other_sources(proposal)
        if is_first and share < tuning.NEARLY_GAUSSIAN and switches.enabled("refit_proposal"):
            self._ridges = thin_ridges(self._pool, proposal, self._log_density, self._factor, self._target.work)
            if count := len(self._ridges):
                self._proposed(
                    Proposal(tuple(x.with_share(1 / count) for x in self._ridges), ()), tuning.SCOUTS * count
                )
        if self._pool.has_other_sources(proposal) and self._pool.is_usable:
            return min(share, 1 / self._pool.shortfalls(proposal).sum())
        return share

    def _refitted(self, proposal: Proposal) -> Proposal | None:
        """The proposal refitted to the pool, or None if the weights are too uneven to learn from."""
        weights = self._pool.capped_weights()
        if effective_share(weights) < (tuning.HOPELESS_FOR_A_MIXTURE if self._is_mixture else tuning.HOPELESS_SHARE):
            return None
        proposal = proposal.refitted(self._pool.points, weights, self._is_mixture)
        if self._is_mixture:
            return with_thin_places_covered(self._pool, proposal)
        return with_ridges(self._pool, proposal, self._ridges)

    def _survey(self, proposal: Proposal) -> Survey | None:
        if not self._pool.is_usable:
            return None
        shortfalls = self._pool.shortfalls(proposal)
        heaviest = self._pool.points[:, np.argsort(-shortfalls)[: tuning.MOST_CARRIED]]
        return Survey(self._target.coordinates, self._centre, self._factor, proposal, 1 / shortfalls.sum(), heaviest)

    def _attempt(self, proposal: Proposal, proposed: _Proposed, chains: int, draws: int) -> Accepted | Refused:
        """Adds proposals to those given until few of the draws would repeat, or a check fails."""
        count = chains * draws
        wanted = max(tuning.LEAST_PROPOSALS, int(1.2 * count))
        while True:
            proposed = proposed.joined(self._proposed(proposal, wanted - len(proposed.draws)))
            if not np.isfinite((log_ratios := proposed.log_ratios).max()):
                return Refused("the posterior density is unbounded")
            weights, k = smoothed(log_ratios)
            share = min(effective_share(weights), effective_share(normalised(log_ratios)))
            if fault := self._fault(proposal, log_ratios, k, share):
                return Refused(fault)
            is_varied = np.minimum(count * weights, 1).sum() >= tuning.LEAST_DISTINCT * count
            if is_varied and share * wanted >= tuning.LEAST_EFFECTIVE:
                break
            growth = 1.1
            while np.minimum(count * weights, growth).sum() < (tuning.LEAST_DISTINCT + 0.005) * count:
                growth *= 1.1
            wanted = int(growth * wanted)
        if self._has_heavier_tails(proposal, log_ratios):
            return Refused(_HEAVY_TAILS)
        chosen = np.concatenate(
            [chain + chains * _systematic(weights[chain::chains], draws, self._rng) for chain in range(chains)]
        )
        if (points := self._target.completed(proposed.draws[chosen])) is None:
            return Refused("the effects were not Gaussian throughout")
        reason = f"Pareto k is {k:.2f}, and {share:.0%} of {wanted:,} proposals were effective"
        shares = np.bincount(proposal.nearest_modes(proposed.scores), weights, len(proposal.guards))
        # A proposal's density is in whitened coordinates, and lacks a power of pi.
        log_constant = np.linalg.slogdet(self._factor)[1] + len(self._centre) / 2 * math.log(math.pi)
        integral = Integral.of_ratios(log_ratios, log_constant + self._target.log_constant)
        return Accepted(points, reason, _effective_draws(self._factor @ proposed.scores, chosen), k, shares, integral)

    def _fault(self, proposal: Proposal, log_ratios: Array, k: float, share: float) -> str | None:
        """Why the run fails its checks, in words; or None if it passes."""
        if not k < tuning.LARGEST_PARETO_K:
            return f"importance sampling gave a Pareto k of {k:.2f}, above {tuning.LARGEST_PARETO_K}"
        if share < tuning.LEAST_EFFECTIVE_SHARE:
            return f"only {share:.0%} of the importance proposals were effective"
        # A run can pass by missing what made an earlier one fail.
        if self._pool.has_other_sources(proposal):
            is_unreached = self._pool.values - proposal.log_density(self._pool.points) > log_ratios.max() + 1
            unreached = self._pool.weights() @ is_unreached
            if unreached > tuning.MOST_UNREACHED:
                return f"importance sampling missed {unreached:.1%} of the mass, which its pilot runs had found"
        return None

    def _has_heavier_tails(self, proposal: Proposal, log_ratios: Array) -> bool:
        """Whether the posterior's tails are heavier than the proposal's.

        Pareto k judges only where the proposals went, so this looks far beyond them.
        """
        far = proposal.far_points(self._factor)
        far_ratios = self._log_density(far) - proposal.log_density(far)
        return bool(far_ratios.max() > np.sort(log_ratios)[-len(log_ratios) // 200] + 2)


def _systematic(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling, which repeats no draw that it need not, in a random order."""
    totals = weights.cumsum()
    return rng.permutation(np.searchsorted(totals[:-1], (rng.random() + np.arange(count)) * (totals[-1] / count)))


def _effective_draws(columns: Array, chosen: Array) -> float:
    """What the resampled draws are worth: a repeat adds nothing, and costs most where it lies in a tail."""
    repeats, drawn = np.bincount(chosen)[chosen], columns.take(chosen, 1)
    squares = np.square(drawn - drawn.mean(1, keepdims=True)) + 1e-300
    return float(len(chosen) / max((squares @ repeats / squares.sum(1)).max(), repeats.mean()))
