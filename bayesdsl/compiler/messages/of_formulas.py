"""Terms of lme4's formulas, such as (1 + x|g), and how the same model is written here."""

from __future__ import annotations

import itertools

from bayesdsl.errors import ModelError, Span
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Expression, Number, Operation, Unary


def _signed_terms(node: Expression) -> list[tuple[str, Expression]]:
    if isinstance(node, Operation) and node.operators[0] in "+-":
        first, *rest = node.operands
        return [*_signed_terms(first), *zip(node.operators, rest, strict=True)]
    return [(node.operator, node.operand)] if isinstance(node, Unary) and node.operator == "-" else [("+", node)]


def _slopes(term: Expression) -> list[str]:
    """In a formula x:z is the product, and x*z brings x and z as well."""
    if not isinstance(term, Operation) or not set(term.operators) <= {"*", ":"}:
        return [term.span.text]
    factors = [part.span.text.replace(":", "*") for part in term.operands]
    sizes = range(1 if term.operators[0] == "*" else len(factors), len(factors) + 1)
    return ["*".join(chosen) for size in sizes for chosen in itertools.combinations(factors, size)]


def _effects(terms: Expression, group: str, correlated: bool) -> str:
    parts = _signed_terms(terms)
    has_intercept = not any(isinstance(x, Number) and (x.value == 0) == (sign == "+") for sign, x in parts)
    slopes = [slope for sign, x in parts if sign == "+" and not isinstance(x, Number) for slope in _slopes(x)]
    factors = {"u": ""} if has_intercept or not slopes else {}
    factors |= {f"v{place}": f"*{slope}" for place, slope in enumerate(dict.fromkeys(slopes), 1)}
    written = " + ".join(f"{name}[{group}]{factor}" for name, factor in factors.items())
    if len(factors) == 1:
        return f"{written}, with {next(iter(factors))}[{group}] ~ dnorm(0, tau) and a prior for tau"
    if correlated:
        return (
            f"{written}, with c({', '.join(factors)})[{group}] ~ multi_normal(0, Rho, tau) and priors for Rho and tau"
        )
    priors = ", ".join(f"{name}[{group}] ~ dnorm(0, tau_{name})" for name in factors)
    return f"{written}, with {priors} and a prior for each tau"


def bar_term(span: Span, terms: Expression, group: Expression) -> ModelError:
    columns, correlated = [name.text for name in tree.names(group)], "||" not in span.text
    hint = "write " + _effects(terms, "_".join(columns), correlated)
    if isinstance(group, Operation):
        hint = f"add a column {'_'.join(columns)} that names each combination of {' and '.join(columns)}; {hint}"
        outer = ["_".join(columns[:count]) for count in range(1, len(columns))] if "/" in group.operators else []
        hint += "".join(f"; add the same effects, under other names, by {name}" for name in outer)
    return ModelError(f"'{span.text}' is a term of lme4's formulas, and here '|' means 'or'", span, hint)
