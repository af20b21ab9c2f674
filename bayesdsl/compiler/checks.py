"""Models that compile, but are almost surely not what was meant."""

from __future__ import annotations

import re

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.compiler.resolve import Outline
from bayesdsl.errors import BayesWarning, ModelError, listing, nearest, warn
from bayesdsl.graph.node import inputs_under, ordered
from bayesdsl.syntax.tree import Name

_COEFFICIENT_PREFIX = r"(a|b|beta|β)[_.]?"


def _unused_columns(outline: Outline) -> list[str]:
    return [name for name in outline.data if name not in outline.mentioned]


def _unused_parameters(outline: Outline) -> list[Name]:
    return [outline.mention(name) for name in outline.parameters if name not in outline.used]


def refuse_misspelt_outcome(outline: Outline) -> None:
    for name in _unused_parameters(outline):
        closest = nearest(name.text, _unused_columns(outline), 0.8) if len(name.text) >= 3 else None
        if closest and not re.fullmatch(_COEFFICIENT_PREFIX + re.escape(closest), name.text, re.IGNORECASE):
            raise ModelError(f"the data has no column '{name.text}'", name.span, f"did you mean '{closest}'?")


def check_terms(program: Program) -> None:
    if (size := program.size) > limits.PARAMETERS:
        raise ModelError(f"the model has {size:,} parameters, and the limit is {limits.PARAMETERS:,}")
    covered: dict[str, list[Term]] = {}
    for term in program.terms:
        span, name = term.line.span, term.line.span.text
        if all(node.known for node in term.nodes()):
            what = "a column of the data" if program.scope.outline.is_column(name) else "computed from the data"
            hint = (
                f"if '{name}' is meant to be a parameter, rename it or the column; if an outcome, use a parameter here"
            )
            raise ModelError(f"'{name}' is {what}, and its line has no parameter in it", span, hint)
        for target in term.outcome.split(",") if term.outcome else [name] if term.distribution else []:
            for earlier in covered.setdefault(target, []):
                _refuse_overlap(target, earlier, term)
            covered[target].append(term)


def _refuse_overlap(name: str, earlier: Term, term: Term) -> None:
    problem = f"'{name}' has two distributions, here and on line {earlier.line.span.line}"
    if earlier.rows is None or term.rows is None:
        raise ModelError(problem, term.line.span, "keep one, or give each a condition, as in y | x > 0 ~ ...")
    if len(shared := np.intersect1d(earlier.rows, term.rows)):
        raise ModelError(f"{problem}, in row {shared[0] + 1:,}", term.line.span, "make the conditions exclusive")


def check_for_fitting(program: Program, prior_allowed: bool = False) -> None:
    """The checks that apply when the aim is a posterior. `prior_allowed` is for an engine that can sample a prior."""
    outline = program.scope.outline
    unused, columns = _unused_parameters(outline), _unused_columns(outline)
    has_likelihood = any(outline.involves_data(term.line) for term in program.terms)
    for name in unused:
        by_row = any(axis.rows for axis in program.parameters[name.text].axes)
        if by_row or not (has_likelihood or prior_allowed):
            closest = nearest(name.text, columns, 0.5)
            hint = f"did you mean '{closest}'?" if closest else f"its columns are {listing(outline.data)}"
            problem = f"the data has no column '{name.text}'" + (
                "" if has_likelihood else ", so the model has no likelihood"
            )
            raise ModelError(problem, name.span, hint if outline.data else "pass the data")
    if not program.variables:
        raise ModelError("the model has no parameters", hint="add a prior, such as mu ~ dnorm(0, 1)")
    if has_likelihood:
        _warn_of_unused_priors(program)
    elif prior_allowed:
        warn(
            BayesWarning(
                "the model has no likelihood, so these are draws from its prior", hint="no line describes data"
            )
        )
    else:
        raise ModelError("the model has no likelihood", hint="put a column of the data on the left of a '~'")


def _warn_of_unused_priors(program: Program) -> None:
    priors = {variable.node: variable.distribution.nodes() for variable in program.variables}
    roots = [node for term in program.terms for node in term.nodes()]
    roots += [program.definitions[name].node for name in program.reported]
    reached = set(ordered(roots, lambda node: priors.get(node, node.inputs)))
    for name, value in program.parameters.items():
        if not any(node in reached for node in inputs_under([value.node])):
            problem = f"'{name}' has a prior, but no outcome depends on it, so its estimate is only that prior"
            warn(BayesWarning(problem, value.span, "add it to the model, or remove this line"))
