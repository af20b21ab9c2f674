"""The constants that the log density leaves out of a prior, and the priors that have no such constant."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.lower.program import Program, Term, Variable
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.lower.variables import same_distribution
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.errors import BayesError, Span, listing
from bayesdsl.graph.analysis.dependence import DependenceSets, copied_elements
from bayesdsl.graph.node import inputs_under

_BOUNDED_TYPES = ("simplex", "corr_matrix", "cholesky_factor_corr")


def _refusal(problem: str, span: Span, hint: str) -> BayesError:
    return BayesError(f"{problem}, so the model has no evidence", span, hint)


def _is_flat(distribution: Distribution) -> bool:
    return distribution.family.flat and not distribution.family.is_uniform


def _is_normalised(distribution: Distribution, structure: str | None) -> bool:
    """Whether its density integrates to 1 over the values of this type."""
    loses_mass = distribution.is_cut and distribution.family.log_tail is None
    return not (_is_flat(distribution) or loses_mass) and structure in (None, distribution.support.structure)


def _fills_gaps(variable: Variable, terms: list[Term]) -> bool:
    """Whether each of its elements is one cell of a value with a distribution, as a missing value is."""
    if not _is_flat(variable.distribution) or variable.structure:
        return False
    if variable.distribution.support.whole:
        # On its way to its cell, a category's number may become a label and a number again.
        cells = [DependenceSets({variable.node: np.arange(variable.node.size)}).element_of(x.value) for x in terms]
    else:
        cells = [copied_elements(term.value, variable.node) for term in terms]
    elements = np.concatenate([x.ravel() for x in cells])
    return np.array_equal(np.sort(elements[elements >= 0]), np.arange(variable.node.size))


def _with_own_priors(program: Program) -> list[Variable]:
    """All but sequences and missing values, whose terms must be proper. Any other line about an unknown is refused."""
    rules, with_priors = set(program.rules), []
    for term in program.terms:
        if term.distribution is None and not term.line.involves_data:
            names = listing(v.names[0] for v in program.variables if v.node in inputs_under([term.value]))
            problem = f"the prior of {names or repr(term.line.value.span.text)} is custom( ) and may not integrate to 1"
            raise _refusal(problem, term.line.span, "give it a named distribution")
    for variable in program.variables:
        about = [x for x in program.terms if x not in rules and variable.node in inputs_under([x.value])]
        if about and not _fills_gaps(variable, about):
            problem = f"this line adds a density for '{variable.key}' that need not leave its prior a total of 1"
            raise _refusal(problem, about[0].line.span, "put only data or a parameter's own name on the left of ~")
        for rule in variable.terms:
            if not (rule.distribution and _is_normalised(rule.distribution, variable.structure)):
                raise _refusal(f"the prior of '{variable.key}' is improper", rule.line.span, "give it a proper one")
        if not (about or variable.stepping):
            with_priors.append(variable)
    return with_priors


def _ordered_together(variables: list[Variable]) -> Iterator[list[Variable]]:
    """Cutpoints that must exceed one another come as one list, and any other variable comes alone."""
    groups: dict[Variable, list[Variable]] = {}
    for variable in variables:
        first = variable
        while first.after:
            first = first.after
        groups.setdefault(first, []).append(variable)
    yield from groups.values()


def _known_log_mass(group: list[Variable]) -> float | None:
    """Of the K! orders of values that are drawn alike, each is as likely as any other."""
    first, prior = group[0], group[0].distribution
    is_ordered = first.structure == "ordered"
    if not _is_normalised(prior, None if is_ordered else first.structure):
        return None
    if len(group) == 1 and not is_ordered:
        return 0.0
    if prior.support.rank or prior.support.whole:
        return None
    if len(group) == 1:
        size = first.node.shape[-1]
        return None if any(x.shape for x in prior.nodes()) else -math.lgamma(size + 1) * (first.node.size // size)
    pairs = zip(group, group[1:], strict=False)
    is_alike = all(y.after is x and same_distribution(prior, y.distribution) for x, y in pairs)
    return -math.lgamma(len(group) + 1) * first.node.size if is_alike and not is_ordered else None


def _alone(program: Program, group: list[Variable]) -> Program:
    """A program of these variables' priors and nothing else."""
    copies: dict[Variable | None, Variable] = {}
    for variable in group:
        prior, name = variable.distribution, variable.key
        is_bounded = variable.structure in _BOUNDED_TYPES or all(end is not None for end in prior.range())
        if _is_flat(prior) and not is_bounded:
            hint = f"give it a proper prior, such as {variable.names[0]} ~ dnorm(0, 10)"
            raise _refusal(f"the prior of '{name}' is flat and improper", variable.span, hint)
        if not prior.is_fixed or prior.support.whole:
            problem = f"how much of the prior of '{name}' lies within its constraints is not known"
            raise _refusal(problem, variable.span, "give it a continuous prior whose arguments are numbers")
        axes = tuple(map(Dim, variable.node.shape))
        copies[variable] = replace(variable, names=(name,), axes=axes, positions=None, after=copies.get(variable.after))
    parameters = {x.key: Value(x.node, x.axes, x.span) for x in copies.values()}
    variables = list(copies.values())
    return replace(program, variables=variables, terms=[], parameters=parameters, definitions={}, reported=[], start={})


def prior_mass(program: Program) -> tuple[float, list[Program]]:
    """The integral of the prior as the log density has it: a log that is known, and programs still to integrate."""
    masses = [(_known_log_mass(group), group) for group in _ordered_together(_with_own_priors(program))]
    return sum(mass or 0 for mass, _ in masses), [_alone(program, group) for mass, group in masses if mass is None]
