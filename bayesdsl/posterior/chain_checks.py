"""Trouble in a run of chains, as warnings that name the parameters and say what to try."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl.compiler.ir.dims import element_names
from bayesdsl.engines.mcmc.convergence import e_bfmi, rough_efficiency, statistics
from bayesdsl.errors import BayesWarning, counted, listing
from bayesdsl.posterior.representations import Sample

if TYPE_CHECKING:
    from bayesdsl.posterior.fitted import Fitted

LARGEST_RHAT = 1.01
LEAST_ESS_PER_CHAIN = 100
_LEAST_ENERGY_FRACTION = 0.3
# Arrays of up to this many elements are quicker to examine together.
_SMALL_ARRAY = 200
# The screen's estimate can be off by this factor.
_MARGIN = 2.5


@dataclass(frozen=True)
class Mixing:
    """The statistics of the elements, with those that mix worst first."""

    names: list[str]
    rhat: np.ndarray
    ess: np.ndarray
    least_ess: float

    def is_poor(self, margin: float = 1.25) -> bool:
        return bool(((self.ess < margin * self.least_ess) | (self.rhat > LARGEST_RHAT)).any())

    def can_improve_with_more_draws(self) -> bool:
        return self.is_poor() and not (self.rhat > 1.3).any()


def mixing(fit: Fitted, screened: bool = False) -> Mixing:
    """Computes R-hat and the effective sample size of every element that varies.

    With `screened`, and for a large definition, a quick estimate first rules out those that are sure to be sound.
    """
    sample = fit.posterior
    assert isinstance(sample, Sample)
    outputs, least = fit.program.outputs, LEAST_ESS_PER_CHAIN * sample.chains
    small = [name for name, value in outputs.items() if value.node.size <= _SMALL_ARRAY]
    names, parts = [], []
    for group in filter(None, (small, *([name] for name in outputs if name not in small))):
        names += [element for name in group for element in element_names(name, outputs[name].axes)]
        chains = sample.by_chain(group)
        if screened or (group is not small and group[0] not in fit.program.parameters):
            parts.append(np.full((3, chains.shape[2]), np.nan))
            doubtful = np.flatnonzero(rough_efficiency(chains) * sample.size < _MARGIN * least)
            parts[-1][:, doubtful] = statistics(chains[..., doubtful])
        else:
            parts.append(np.array(statistics(chains)))
    rhat, bulk, tail = np.hstack(parts)
    ess = np.fmin(bulk, tail) if sample.size >= 8 * sample.chains else np.zeros(len(names))
    order = np.argsort(ess, kind="stable")[: np.count_nonzero(~np.isnan(ess))]
    return Mixing([names[k] for k in order], rhat[order], ess[order], least)


def _energy_fractions(sample: Sample) -> list[float]:
    """A thinned run keeps those from before the thinning."""
    return list(sample.settings.get("e_bfmi") or e_bfmi(sample.statistics["energy"]).tolist())


def sampler_summary(sample: Sample) -> dict[str, Any]:
    """The sampler's settings, with its divergences, tree depths, step sizes and E-BFMI."""
    summary: dict[str, Any] = {name: value for name, value in sample.settings.items() if name != "n"}
    record = sample.statistics
    summary["divergences"] = int(np.sum(record.get("diverging", 0)))
    if "energy" in record:
        summary |= {
            "max_treedepth_hits": int(record["reached_max_treedepth"].sum()),
            "mean_tree_depth": float(record["tree_depth"].mean()),
            "step_size": record["step_size"][:, -1].tolist(),
            "e_bfmi": _energy_fractions(sample),
        }
    return summary


def _most_related(fit: Fitted, sample: Sample, signal: np.ndarray) -> list[str]:
    """The elements whose ranks go most closely with a statistic of each draw."""
    draws = fit.outputs.flatten(sample.draws)
    centred, strengths = signal.ravel() - signal.mean(), []
    for start in range(0, draws.shape[1], 256):
        ranks = draws[:, start : start + 256].argsort(0, kind="stable").argsort(0) / sample.size - 0.5
        related = np.maximum(np.abs(centred @ ranks), np.abs(centred @ np.abs(ranks)) * 1.5)
        strengths.append(np.where(np.ptp(draws[:, start : start + 256], 0) > 1e-12, related, -1))
    strength, names = np.concatenate(strengths), fit.outputs.free_elements()
    return [names[k] for k in np.argsort(-strength)[:3] if strength[k] >= min(0.8 * strength.max(), strength.max())]


def chain_warnings(fit: Fitted, mixed: Mixing) -> list[BayesWarning]:
    """Warns of divergences, a high R-hat, few effective draws, deep trees and a low E-BFMI."""
    sample = fit.posterior
    assert isinstance(sample, Sample)
    record, warnings = sample.statistics, []

    def add(problem: str, names: list[str], hint: str) -> None:
        warnings.append(BayesWarning(problem.replace("{}", listing(names)), fit.span_of(names[0]), hint))

    if divergences := int(record["diverging"].sum()):
        delta = sample.settings["adapt_delta"]
        hint = f"try adapt_delta={0.95 if delta < 0.95 else 0.99}, or " if delta < 0.99 else "try "
        problem = (
            f"{divergences:,} of {counted(sample.size, 'draw')} diverged, most often at unusual values of {{}}, so "
            "the estimates may be biased"
        )
        add(
            problem,
            _most_related(fit, sample, record["diverging"]),
            hint + "tighter priors, and a link for any argument that can leave its range",
        )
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
            [mixed.names[k] for k in apart[np.argsort(-mixed.rhat[apart])]],
            hint,
        )
    if len(few := np.flatnonzero(mixed.ess < mixed.least_ess)):
        problem = (
            f"there are too few effective draws of {{}}: {mixed.ess.min():.0f}, where {mixed.least_ess:.0f} are needed"
        )
        add(problem, [mixed.names[k] for k in few], "draw more, or use tighter priors")
    if (hits := record["reached_max_treedepth"].mean()) > 0.05:
        hint = f"try max_treedepth={min(15, int(sample.settings['max_treedepth']) + 2)}, or tighter priors"
        add(
            f"{hits:.0%} of the trajectories hit the depth limit, which slows the exploring of {{}}",
            mixed.names[:3] or _most_related(fit, sample, record["energy"]),
            hint,
        )
    if sample.size // sample.chains >= 50 and (fraction := min(_energy_fractions(sample))) < _LEAST_ENERGY_FRACTION:
        problem = (
            f"a chain's E-BFMI is {fraction:.2f}, below {_LEAST_ENERGY_FRACTION}, so it may have missed the tails of "
            f"{{}}"
        )
        add(problem, _most_related(fit, sample, record["energy"]), "use a prior with lighter tails")
    return warnings
