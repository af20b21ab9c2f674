"""glimmer: a regression formula, written out as a model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from bayesdsl.compiler.frontend.desugar.baselines import with_baselines
from bayesdsl.compiler.frontend.desugar.smooths import with_smooths
from bayesdsl.data.columns import Table
from bayesdsl.errors import listing
from bayesdsl.formulas import messages as say
from bayesdsl.formulas.draft import Draft, Written, defining_sum, section
from bayesdsl.formulas.families import Family, family_and_link
from bayesdsl.formulas.fixed import FixedPart
from bayesdsl.formulas.outcomes import Outcome, read_outcome
from bayesdsl.formulas.priors import Priors, priors_for
from bayesdsl.formulas.variables import Variables
from bayesdsl.formulas.varying import VaryingPart
from bayesdsl.model import Model
from bayesdsl.syntax import tree
from bayesdsl.syntax.parser import parse_formula, parse_model
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.terms import read_terms
from bayesdsl.syntax.tree import Statement
from bayesdsl.threads import serial_blas


def glimmer(
    formula: str, data: Any, family: str = "gaussian", link: str | None = None, *, center: bool = True
) -> Model:
    """The model of a formula such as "y ~ x*f + (1 + x | g)", written out to be read, edited and fitted.

    Factors get a reference level, predictors are centred, and each parameter gets a prior that is weak on the scale of
    `data`. Nothing in the formula is run. Centring makes the intercepts, with their sds and correlations, describe an
    average row. With `center=False` they describe a row whose predictors are 0, as in lme4.

    The families are these, each with its default link first:

    - gaussian, student: identity or log
    - lognormal: identity, for the outcome's log
    - bernoulli, binomial, beta: logit, probit or cloglog. Of two labels, the second is the success.
    - poisson, negbinomial, gamma: log
    - ordinal: logit or probit, for whole numbers or an ordered categorical
    - weibull, cox: log. A positive coefficient means a later event for weibull, and an earlier one for cox.

    Each prior lets its predictor move the outcome by about 2.5 of the outcome's sds, or by 2.5 on the scale of a link.
    A predictor of 0s and 1s is not centred, and nor is one whose centring would change the model, as in (1 + x || g).
    As in brms, `||` also separates a factor's levels.

    Text and booleans are factors, and a date is a number of days. A smooth may be written s(x, k = 10, by = f), and
    late entry Surv(entry, time, event). New data gives `trials` after cbind(won, lost), and `n` after
    cbind(won, n - won). If an interaction has a combination with no rows, you are warned, and only the priors speak
    for it.
    """
    with serial_blas():
        return Model(_write(parse_formula(formula), Table(data), *family_and_link(family, link), center))


def _write(formula: Statement, table: Table, family: Family, link: str, center: bool) -> str:
    right, draft = read_terms(formula.right), Draft(table, center)
    if family.baseline and not right.has_intercept:
        raise say.no_intercept_to_remove(formula.right.span, family.name, family.baseline)
    variables = Variables(table, draft, tree.names(*formula.parts()))
    outcome = read_outcome(formula, family, variables, draft)
    fixed = FixedPart(right, outcome, variables, draft)
    priors = priors_for(outcome, link, fixed.total_offset)
    if not any(effect.sets_the_level for effect in fixed.effects):
        priors = priors.without_intercept()
    varying = VaryingPart(outcome, fixed.effects, variables, draft)
    parts = [*fixed.write(priors), *(part for bar in right.bars for part in varying.write(bar, priors))]
    linear = [term for part in parts for term in part.terms]
    likelihood = _likelihood(outcome, link, linear, priors, fixed.intercept_scale, draft)
    definitions = [f"{name} <- {text}" for text, name in draft.definitions.items()]
    sections = [
        section(formula.span.text, likelihood.terms),
        section("Made from the data", [*definitions, *_centring_note(draft)]),
        *(section(part.heading, part.lines) for part in (*parts, likelihood)),
    ]
    if fixed.smooths or family.baseline:
        heading = "The curves' own parameters" if fixed.smooths else "The baseline hazard"
        sections.append(section(heading, _implied_priors("\n".join(sections), table, priors)))
    return "\n\n".join(filter(None, sections)) + "\n"


def _centring_note(draft: Draft) -> Iterator[str]:
    places = [f"{' '.join(text.split())} = {mean:.4g}" for text, mean in draft.means.items()]
    if places:
        yield f"# So the other effects are those at {listing(places, quote=False)}. For those at 0, use center=False."


def _likelihood(
    outcome: Outcome, link: str, linear: Sequence[str], priors: Priors, intercept_scale: float, draft: Draft
) -> Written:
    """The outcome's line with its linear model, and the priors of the family's other parameters."""
    family = outcome.family
    names = {role: draft.name(role) for role in (family.mean, *family.priors)}
    distribution = family.distribution.format(trials=outcome.trials_text, link=link, **names)
    mean = names[family.mean] if link == "identity" or family.baseline else f"{link}({names[family.mean]})"
    return Written(
        "The outcome's distribution",
        [" & ".join([f"{outcome.left} ~ {distribution}", *outcome.modifiers]), defining_sum(mean, linear)],
        [f"{names[role]} ~ {priors.of_family(prior, intercept_scale)}" for role, prior in family.priors.items()],
    )


def _implied_priors(text: str, table: Table, priors: Priors) -> Iterator[str]:
    """The lines that the compiler would add for smooth( ) and dcox( ), so that every prior can be seen and changed."""
    statements = parse_model(text)
    for line in with_baselines(with_smooths(statements), table)[len(statements) :]:
        name = show(line.left)
        yield f"{name} ~ {priors.coefficient(1) if name.endswith('_slope') else show(line.right)}"
