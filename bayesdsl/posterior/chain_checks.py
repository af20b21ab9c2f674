"""Trouble in a run of NUTS, as warnings that name the parameters and say what to try."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl.engines.convergence import energy_fraction, rough_efficiency, statistic
from bayesdsl.errors import BayesWarning, counted, listing
from bayesdsl.posterior.representations import Sample

if TYPE_CHECKING:
    from bayesdsl.posterior.fit import Fit

LARGEST_RHAT = 1.01
LEAST_ESS_PER_CHAIN = 100
_LEAST_ENERGY_FRACTION = 0.3
_MOST_EXAMINED = 40


@dataclass(frozen=True)
class Mixing:
    """The statistics of the elements that mix worst."""

    names: list[str]
    rhat: np.ndarray
    ess: np.ndarray
    least_ess: float

    def can_improve_with_more_draws(self) -> bool:
        poor = (self.ess < 1.25 * self.least_ess) | (self.rhat > LARGEST_RHAT)
        return bool(poor.any() and not (self.rhat > 1.3).any())


def mixing(fit: Fit) -> Mixing:
    sample = fit.posterior
    assert isinstance(sample, Sample)
    if "mixing" not in sample.cache:
        chains, least = sample.by_chain(fit.program.parameters), LEAST_ESS_PER_CHAIN * sample.chains
        efficiency = rough_efficiency(chains)
        doubtful = np.argsort(efficiency)[:_MOST_EXAMINED]
        doubtful = doubtful[efficiency[doubtful] * sample.size < 2.5 * least]
        chains, names = chains[..., doubtful], fit.program.parameter_elements()
        rhat, bulk, tail = (
            statistic(chains, kind) if len(doubtful) else np.empty(0) for kind in ("rhat", "bulk", "tail")
        )
        sample.cache["mixing"] = Mixing(
            [names[k] for k in doubtful], rhat, np.nan_to_num(np.minimum(bulk, tail)), least
        )
    result: Mixing = sample.cache["mixing"]
    return result


def sampler_summary(sample: Sample) -> dict[str, Any]:
    summary: dict[str, Any] = {name: value for name, value in sample.settings.items() if name != "n"}
    if statistics := sample.statistics:
        summary |= {
            "divergences": int(statistics["diverging"].sum()),
            "max_treedepth_hits": int(statistics["reached_max_treedepth"].sum()),
            "mean_tree_depth": float(statistics["tree_depth"].mean()),
            "step_size": statistics["step_size"][:, -1].tolist(),
            "e_bfmi": energy_fraction(statistics["energy"]).tolist(),
        }
    return summary


def _most_related(fit: Fit, sample: Sample, signal: np.ndarray) -> list[str]:
    """The elements whose ranks go most closely with a statistic of each draw."""
    draws = sample.by_chain(fit.program.parameters).reshape(sample.size, -1)
    centred, strengths = signal.ravel() - signal.mean(), []
    for start in range(0, draws.shape[1], 256):
        ranks = draws[:, start : start + 256].argsort(0, kind="stable").argsort(0) / sample.size - 0.5
        related = np.maximum(np.abs(centred @ ranks), np.abs(centred @ np.abs(ranks)) * 1.5)
        strengths.append(np.where(np.ptp(draws[:, start : start + 256], 0) > 1e-12, related, -1))
    strength, names = np.concatenate(strengths), fit.program.parameter_elements()
    return [names[k] for k in np.argsort(-strength)[:3] if strength[k] >= min(0.8 * strength.max(), strength.max())]


def chain_warnings(fit: Fit) -> list[BayesWarning]:
    sample = fit.posterior
    assert isinstance(sample, Sample)
    statistics, found = sample.statistics, []

    def add(problem: str, names: list[str], hint: str) -> None:
        found.append(BayesWarning(problem.replace("{}", listing(names)), fit.span_of(names[0]), hint))

    if divergences := int(statistics["diverging"].sum()):
        delta = sample.settings["adapt_delta"]
        hint = f"try adapt_delta={0.95 if delta < 0.95 else 0.99}, or " if delta < 0.99 else "try "
        problem = (
            f"{divergences:,} of {counted(sample.size, 'draw')} diverged, most often at unusual values of {{}}, so "
            "the estimates may be biased"
        )
        add(
            problem,
            _most_related(fit, sample, statistics["diverging"]),
            hint + "tighter priors, and a link for any argument that can leave its range",
        )
    mixed = mixing(fit)
    if len(apart := np.flatnonzero(mixed.rhat > LARGEST_RHAT)):
        worst = np.nanmax(mixed.rhat)
        hint = (
            "draw more"
            if worst < 1.1
            else (
                "do not use these draws; look at traceplot(fit) for separate modes or parameters that only their "
                "sum identifies"
            )
        )
        add(
            f"the chains disagree about {{}}: R-hat is up to {worst:.3f}, and should be below {LARGEST_RHAT}",
            [mixed.names[k] for k in apart],
            hint,
        )
    if len(few := np.flatnonzero(mixed.ess < mixed.least_ess)):
        problem = (
            f"there are too few effective draws of {{}}: {mixed.ess.min():.0f}, where {mixed.least_ess:.0f} are needed"
        )
        add(problem, [mixed.names[k] for k in few], "draw more, or use tighter priors")
    if (hits := statistics["reached_max_treedepth"].mean()) > 0.05:
        hint = f"try max_treedepth={min(15, int(sample.settings['max_treedepth']) + 2)}, or tighter priors"
        add(
            f"{hits:.0%} of the trajectories hit the depth limit, which slows the exploring of {{}}",
            mixed.names[:3] or _most_related(fit, sample, statistics["energy"]),
            hint,
        )
    if (
        sample.size // sample.chains >= 50
        and (fraction := energy_fraction(statistics["energy"]).min()) < _LEAST_ENERGY_FRACTION
    ):
        problem = (
            f"a chain's E-BFMI is {fraction:.2f}, below {_LEAST_ENERGY_FRACTION}, so it may have missed the tails of "
            f"{{}}"
        )
        add(problem, _most_related(fit, sample, statistics["energy"]), "use a prior with lighter tails")
    return found
