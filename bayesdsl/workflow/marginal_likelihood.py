"""evidence and bayes_factor: the probability of the data under a model, and the ratio of two."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, whole
from bayesdsl.compiler.lower.program import Program
from bayesdsl.engines.integral import Integral
from bayesdsl.errors import BayesError, BayesWarning, holding_warnings, listing, warn
from bayesdsl.fitting.fit import integrate
from bayesdsl.fitting.problem import Problem
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.posterior.fitted import Fitted, require_fit
from bayesdsl.posterior.pointwise import Observations, observations
from bayesdsl.posterior.predict.extraction import extract_prior
from bayesdsl.workflow.comparability import refuse_different_data
from bayesdsl.workflow.outcome_summaries import described_columns, summaries_in_priors
from bayesdsl.workflow.prior_mass import prior_mass

_FEWEST_DRAWS = 1000
# Of the log. Above this, the estimate of the error is itself unsteady.
_LARGEST_ERROR = 0.2
# How many draws of the prior are checked for invalid arguments, and the share of them that may have some.
_PRIOR_DRAWS, _MOST_INVALID = 1000, 0.01


def evidence(fit: Fitted, *, n: int = 8000, seed: Seed = None) -> pd.Series:
    """The log of the marginal likelihood, `log_evidence`, and its Monte Carlo standard error, `mcse`.

    It samples the model afresh, with `n` draws, so the method of the fit does not matter. Every prior must be proper.

    It is the evidence for all the data that the model describes, as written on the left of `~`. So `log(y) ~ dnorm(mu,
    s)` gives the evidence for log(y), with a warning. Each prior is normalised within its range, whatever set that
    range, and the `bounds` of a grid are ignored. A `custom` likelihood is taken as written, so it must keep its
    constants. A part of the prior that gives a distribution an invalid argument counts with a likelihood of 0.

    It warns if `mcse` is large, if a prior uses a summary of the outcome, or if more than two modes mirror one another.
    To avoid the last, give a mixture `ordered` means.
    """
    (integral,) = _evidences({"": require_fit(fit, "evidence")}, n, seed)
    _warn_of_transformed_outcomes(fit.program)
    return pd.Series({"log_evidence": integral.log, "mcse": integral.error})


def bayes_factor(m1: Fitted, m0: Fitted, *, n: int = 8000, seed: Seed = None) -> pd.Series:
    """The `evidence` of `m1` over that of `m0`: `bayes_factor` and its `mcse`, and then the same for its log.

    It refuses the fits that `compare` does, and fits that describe different columns, as when only one imputes a
    predictor.
    """
    fits = {"m1": require_fit(m1, "bayes_factor"), "m0": require_fit(m0, "bayes_factor")}
    _refuse_different_data(m1.program, m0.program)
    first, second = _evidences(fits, n, seed)
    ratio = first / second
    with np.errstate(over="ignore"):
        factor = float(np.exp(ratio.log))
    error = factor * ratio.error if ratio.error else 0.0
    return pd.Series({"bayes_factor": factor, "mcse": error, "log_bayes_factor": ratio.log, "log_mcse": ratio.error})


def _evidences(fits: Mapping[str, Fitted], n: int, seed: Seed) -> list[Integral]:
    count, rng, integrals = whole(n, "n", _FEWEST_DRAWS), generator(seed), []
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
        doubts += _invalid_arguments(fit, rng)
        subject = f"the evidence of {name}" if name else "the evidence"
        for doubt in doubts:
            warn(BayesWarning(f"{subject} is unreliable: {doubt.problem}", doubt.span, doubt.hint))
        integrals.append(result)
    return integrals


def _invalid_arguments(fit: Fitted, rng: np.random.Generator) -> list[BayesWarning]:
    """In dnorm(0, 2*s) nothing bounds s, so its prior is not cut, and what lies below 0 gives no data any chance."""
    program = fit.program
    laws = [(x.distribution, x.span) for x in program.variables]
    laws += [(x.distribution, x.line.span) for x in program.terms if x.distribution]
    tests = [(arrays.sum_over(1 - test), span) for law, span in laws for test in law.validity() if not test.known]
    if not tests:
        return []
    try:
        with holding_warnings():
            draws = program.variable_draws(extract_prior(fit, n=_PRIOR_DRAWS, seed=rng))
    except BayesError:
        # Some proper priors cannot be simulated.
        return []
    # A draw of a vector that falls outside its bounds is NaN, and no part of the prior.
    kept = np.ones(_PRIOR_DRAWS, bool)
    for variable in (x for x in program.variables if x.distribution.is_cut and x.distribution.support.rank):
        kept &= ~np.isnan(draws[variable.key].reshape(_PRIOR_DRAWS, -1)).any(1)
    for failures, (_, span) in zip(evaluate([test for test, _ in tests], draws, _PRIOR_DRAWS), tests, strict=True):
        if (share := np.sum(failures[kept] != 0) / max(kept.sum(), 1)) > _MOST_INVALID:
            problem = (
                f"about {share:.0%} of the prior gives this line an invalid argument, and counts against the model"
            )
            return [BayesWarning(problem, span, "use a link, or priors that keep the arguments in range")]
    return []


def _columns(program: Program) -> list[Observations]:
    """All that is observed, by name. Outcomes that share a multivariate line come apart, as in a model without it."""
    columns = []
    for outcome in observations(program).values():
        if 1 < len(outcome.terms[0].line.targets) == len(names := outcome.name.split(",")) == outcome.values.shape[1]:
            columns += [replace(outcome, name=name, values=outcome.values[:, [k]]) for k, name in enumerate(names)]
        else:
            columns.append(outcome)
    return sorted(columns, key=lambda outcome: outcome.name)


def _warn_of_transformed_outcomes(program: Program) -> None:
    """A Bayes factor needs no such warning, since both its models have the same Jacobian or are refused."""
    for own in _columns(program):
        line = own.terms[0].line
        columns = (program.table[name].values for name in described_columns(program.ir, line))
        if np.any(own.counted() == 0) and not any(np.isin(own.values, values).all() for values in columns):
            problem = f"this is the evidence for '{line.value.span.text}', and not for the data on its own scale"
            hint = "compare it only with models on this scale; in place of log(y) ~ dnorm, write y ~ dlnorm"
            warn(BayesWarning(problem, line.value.span, hint))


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
