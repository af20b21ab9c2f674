"""diagnose: what to distrust in a fit, and what to do about it."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, generator
from bayesdsl.compiler.ir.dims import element_names
from bayesdsl.compiler.lower.program import Program, Variable
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.gaussian.reparameterise import standard_scores
from bayesdsl.compiler.transform.rows.summation import Total
from bayesdsl.errors import BayesError, holding_warnings, listing
from bayesdsl.fitting.fit import fit_problem
from bayesdsl.fitting.problem import Problem
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.pointwise import observations, total_log_likelihood
from bayesdsl.posterior.predict.extraction import prior_draws
from bayesdsl.posterior.representations import Named, flatten
from bayesdsl.posterior.scores.criteria import influential_rows, psis_table
from bayesdsl.posterior.summaries import precis
from bayesdsl.workflow.power_scaling import sensitivities

_DRAWS = 4000
# quap is poor if it misplaces the mean or an end of the 89% interval by this many sds.
_POOR_APPROXIMATION = 0.5
# The data barely inform a parameter whose posterior keeps this share of its prior's spread.
_UNINFORMED = 0.9
# Twice the threshold of Kallioinen, Paananen, Bürkner and Vehtari (2023), which flags priors that move nothing visibly.
_SENSITIVE = 0.1
_MOST_ELEMENTS = 200


@dataclass(frozen=True)
class Finding:
    """One thing that `diagnose` found, with what to do about it."""

    # "chains", "approximation", "influence", "uninformed" or "sensitivity".
    kind: str
    problem: str
    advice: str
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join(f"{part[0].upper()}{part[1:]}." for part in (self.problem, self.advice) if part)


class Diagnosis(list[Finding]):
    """The findings, most serious first. It is empty if nothing was found."""

    def __repr__(self) -> str:
        lines = (
            textwrap.fill(str(x), 100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
            for x in self
        )
        return "\n".join(lines) or "No problems found."

    __str__ = __repr__

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))


def diagnose(fit: Fit, *, seed: Seed = 0) -> Diagnosis:
    """Checks the chains or the approximation, influential rows, and what the priors decide.

    The result is a list of findings, each with `kind`, `problem`, `advice` and `names`. The kinds are "chains",
    "approximation", "influence", "uninformed" and "sensitivity". The last raises the fixed priors to a power near 1,
    and examines at most 200 elements, those of the smallest parameters.
    """
    rng, program = generator(seed), require_fit(fit, "diagnose").program
    kind = "approximation" if fit.method in ("quap", "grid") else "chains"
    findings = Diagnosis(Finding(kind, warning.problem, warning.hint or "") for warning in fit.warnings)
    reference = fit
    with holding_warnings():
        if fit.method == "quap":
            reference = fit_problem(Problem(fit.model, program), rng, _DRAWS)
            findings += _approximation(fit, reference)
        draws = reference.draws(min(_DRAWS, reference.default_draws(_DRAWS)), rng)
        if program.likelihood and len(next(iter(draws.values()))) >= 100:
            findings += _influence(reference, draws)
            uninformed = list(_uninformed(program, draws, rng))
            findings += uninformed
            findings += _sensitivity(program, draws, [name for finding in uninformed for name in finding.names])
    return findings


def _approximation(fit: Fit, reference: Fit) -> Iterator[Finding]:
    ours, theirs = (
        precis(each, depth=3, pars=list(continuous(fit.program).parameters)).iloc[:, :4] for each in (fit, reference)
    )
    errors = (ours - theirs).abs().max(axis=1) / theirs["sd"].where(ours["sd"] > 1e-12 * ours["mean"].abs())
    poor = tuple(errors[errors > _POOR_APPROXIMATION].sort_values(ascending=False).index)
    if poor:
        ends = [" to ".join(f"{x:.4g}" for x in table.loc[poor[0]].iloc[2:]) for table in (ours, theirs)]
        problem = (
            f"the quadratic approximation is poor for {listing(poor)}: it gives '{poor[0]}' the 89% interval "
            f"{ends[0]}, where sampling gives {ends[1]}"
        )
        yield Finding("approximation", problem, "use fit( ) in place of quap( )", poor)
    elif reference.warnings:
        problem = (
            f"the quadratic approximation could not be confirmed, because in sampling {reference.warnings[0].problem}"
        )
        yield Finding("approximation", problem, "run fit( ), and follow its warnings")


def _influence(fit: Fit, draws: Named) -> Iterator[Finding]:
    count = len(next(iter(draws.values())))
    for name, outcome in observations(fit.program).items():
        # With a single observation, leaving it out leaves only the prior.
        if len(outcome.by_unit().rows) > 1 and (rows := influential_rows(psis_table(fit, [outcome], draws), count)):
            advice = (
                "check those rows for errors, or use a likelihood with heavier tails, such as dstudent or dgampois; "
                "if their groups have few rows this is expected, and kfold should replace psis"
            )
            yield Finding("influence", f"a few rows of '{name}' are influential: {rows}", advice, (name,))


def _top_level(program: Program) -> list[Variable]:
    """The variables with fixed priors, but for discrete vectors and standard scores, which may well stay vague."""
    scores = standard_scores(program)
    fixed = (v for v in program.variables if v.distribution.family.draw and v.distribution.is_fixed)
    return [v for v in fixed if v not in scores and not (v.distribution.support.whole and v.axes)]


def _elements(program: Program, names: Sequence[str]) -> list[str]:
    return [element for name in names for element in element_names(name, program.parameters[name].axes)]


def _uninformed(program: Program, draws: Named, rng: np.random.Generator) -> Iterator[Finding]:
    names = list(dict.fromkeys(name for variable in _top_level(program) for name in variable.names))
    with contextlib.suppress(BayesError):
        both = (prior_draws(program, _DRAWS, rng), draws) if names else ()
        prior, posterior = (
            (np.quantile(flatten(each, names), [0.1, 0.5, 0.9], axis=0) for each in both)
            if both
            else np.zeros((2, 3, 0))
        )
        width = prior[2] - prior[0]
        same = (
            (posterior[2] - posterior[0] > _UNINFORMED * width)
            & (np.abs(posterior[1] - prior[1]) < 0.2 * width)
            & (width > 1e-12)
        )
        if elements := tuple(element for element, alike in zip(_elements(program, names), same, strict=True) if alike):
            problem = f"the data barely inform {listing(elements)}: the posterior is nearly the prior"
            yield Finding(
                "uninformed",
                problem,
                (
                    "do not read the estimate as a finding; check that the prior is what you believe, or simplify "
                    "the model"
                ),
                elements,
            )


def _sensitivity(program: Program, draws: Named, known: Sequence[str]) -> Iterator[Finding]:
    """By power-scaling: how far each marginal moves when the prior, or the likelihood, counts a little more or less."""
    variables, total = _top_level(program), Total()
    for variable in variables:
        total.add(variable.distribution.log_density(variable.node), variable.batch_shape)
    count = len(next(iter(draws.values())))
    log_prior = evaluate([total.node()], program.variable_draws(draws), count)[0]
    names = sorted(
        {name for variable in variables for name in variable.names}, key=lambda name: (draws[name].size, name)
    )
    if not names or not np.ptp(log_prior) > 1e-9:
        return
    columns = dict(list(zip(_elements(program, names), flatten(draws, names).T, strict=True))[:_MOST_ELEMENTS])

    def moved(component: np.ndarray, elements: Sequence[str]) -> list[str]:
        distances = sensitivities(np.reshape([columns[name] for name in elements], (-1, count)), component)
        return [name for name, sensitivity in zip(elements, distances, strict=True) if sensitivity > _SENSITIVE]

    by_prior = moved(
        log_prior,
        [name for name, values in columns.items() if name not in known and np.ptp(values) > 1e-12 * abs(values[0])],
    )
    conflicted = tuple(moved(total_log_likelihood(program, draws), by_prior)) if by_prior else ()
    if conflicted:
        problem = f"the estimates of {listing(conflicted)} are sensitive to the priors, which pull against the data"
        yield Finding(
            "sensitivity",
            problem,
            "check the priors with extract_prior, and refit with wider ones to see what changes",
            conflicted,
        )
    if dominated := tuple(name for name in by_prior if name not in conflicted):
        problem = f"the estimates of {listing(dominated)} are sensitive to the priors, and hardly to the data"
        yield Finding(
            "sensitivity", problem, "make sure that the priors say what you believe, and report them", dominated
        )
