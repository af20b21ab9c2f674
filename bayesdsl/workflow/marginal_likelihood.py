"""evidence and bayes_factor: the probability of the data under a model, and the ratio of two."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.compiler.lower.program import Program
from bayesdsl.engines.integral import Integral
from bayesdsl.errors import BayesError, BayesWarning, listing, warn
from bayesdsl.fitting.automatic import integrate
from bayesdsl.fitting.prepare import Problem
from bayesdsl.posterior.fitted import Fitted, require_fit
from bayesdsl.posterior.pointwise import Observations, observations
from bayesdsl.workflow.comparability import refuse_different_data
from bayesdsl.workflow.outcome_summaries import summaries_in_priors
from bayesdsl.workflow.prior_mass import prior_mass

_FEWEST_DRAWS = 1000
# Of the log. Above this, the estimate of the error is itself unsteady.
_LARGEST_ERROR = 0.2


def evidence(fit: Fitted, *, n: int = 8000, seed: Seed = None) -> pd.Series:
    """The log of the marginal likelihood, `log_evidence`, and its Monte Carlo standard error, `mcse`.

    It samples the model afresh, with `n` draws, so the method of the fit does not matter. Every prior must be proper.
    """
    (found,) = _evidences({"": require_fit(fit, "evidence")}, n, seed)
    return pd.Series({"log_evidence": found.log, "mcse": found.error})


def bayes_factor(m1: Fitted, m0: Fitted, *, n: int = 8000, seed: Seed = None) -> pd.Series:
    """The `evidence` of `m1` over that of `m0`: `bayes_factor` and its `mcse`, and then the same for its log."""
    fits = {"m1": require_fit(m1, "bayes_factor"), "m0": require_fit(m0, "bayes_factor")}
    _refuse_different_data(m1.program, m0.program)
    first, second = _evidences(fits, n, seed)
    ratio = first / second
    with np.errstate(over="ignore"):
        factor = float(np.exp(ratio.log))
    error = factor * ratio.error if ratio.error else 0.0
    return pd.Series({"bayes_factor": factor, "mcse": error, "log_bayes_factor": ratio.log, "log_mcse": ratio.error})


def _evidences(fits: Mapping[str, Fitted], n: int, seed: Seed) -> list[Integral]:
    count, rng, found = whole(n, "n", _FEWEST_DRAWS), generator(seed), []
    # Every refusal comes before any sampling.
    masses = [prior_mass(fit.program) for fit in fits.values()]
    if not all(any(term.line.involves_data for term in fit.program.terms) for fit in fits.values()):
        raise BayesError("the model has no observed outcome, so it has no evidence")
    for (name, fit), (known, priors) in zip(fits.items(), masses, strict=True):
        result, doubts = integrate(Problem(fit.model, fit.program), rng, count)
        result /= Integral(known)
        for prior in priors:
            mass, more = integrate(Problem(fit.model, prior), rng, count)
            result, doubts = result / mass, doubts + more
        if not result.error <= _LARGEST_ERROR:
            doubts.append(BayesWarning(f"its log has a Monte Carlo error of {result.error:.2g}", hint="raise n="))
        for summary in summaries_in_priors(fit.program)[:1]:
            problem = f"a prior uses '{summary.span.text}', and so counts the outcome twice"
            doubts.append(BayesWarning(problem, summary.span, "write a number that was chosen without the outcome"))
        subject = f"the evidence of {name}" if name else "the evidence"
        for doubt in doubts:
            warn(BayesWarning(f"{subject} is unreliable: {doubt.problem}", doubt.span, doubt.hint))
        found.append(result)
    return found


def _columns(program: Program) -> list[Observations]:
    """All that is observed, by name. Outcomes that share a multivariate line come apart, as in a model without it."""
    found = []
    for own in observations(program).values():
        if 1 < len(own.terms[0].line.targets) == len(names := own.name.split(",")) == own.values.shape[1]:
            found += [replace(own, name=name, values=own.values[:, [k]]) for k, name in enumerate(names)]
        else:
            found.append(own)
    return sorted(found, key=lambda own: own.name)


def _refuse_different_data(first: Program, second: Program) -> None:
    columns = [_columns(program) for program in (first, second)]
    # A column that merge_missing( ) completes is described too, though it is no outcome.
    merged = [
        sorted({x.line.value.span.text for x in program.terms if x.line.involves_data and not x.outcome})
        for program in (first, second)
    ]
    if len(columns[0]) != len(columns[1]) or merged[0] != merged[1]:
        ours, theirs = (
            listing([*(x.name for x in own), *more]) or "nothing" for own, more in zip(columns, merged, strict=True)
        )
        raise BayesError(
            f"'m1' and 'm0' cannot be compared, because their data differ: one describes {ours}, the other {theirs}",
            hint="give both a line for each of the same columns, imputed predictors included",
        )
    refuse_different_data(dict(zip(("m1", "m0"), columns, strict=True)))
