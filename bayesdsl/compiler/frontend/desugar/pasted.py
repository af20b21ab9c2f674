"""The pass before all others: forms from map2stan, ulam and Stan, rewritten as the ones that they stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.calls import is_distribution, match_arguments
from bayesdsl.compiler.library.functions import FUNCTIONS
from bayesdsl.data.date_spellings import read_dates
from bayesdsl.syntax.parser import parse_quoted
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement, Text, Truncation, Unary

# Text among the arguments of these is meant as text.
_KEEP_TEXT = {"c", "ifelse", *(name for name, function in FUNCTIONS.items() if function.takes_text)}


def with_pasted_forms(statements: Sequence[Statement]) -> list[Statement]:
    """Rewrites quoted expressions, positive_ordered, dmvnormNC and GPL2 in the language's own forms."""
    return [_statement(statement) for statement in statements]


def _statement(statement: Statement) -> Statement:
    statement, right = _as_ordered(statement), statement.right
    # Most lines have no quotes, and need no walk.
    right = _unquoted(right) if any(mark in right.span.text for mark in "\"'“”‘’") else right
    if statement.operator == "~" and isinstance(right, Call):
        right = _with_zero_mean(right)
    statement = replace(statement, report=None) if statement.report == "transdata" else statement
    return statement if right is statement.right else replace(statement, right=right)


def _as_ordered(statement: Statement) -> Statement:
    """Stan's positive_ordered is ordered, and cut at 0."""
    declaration, cut = statement.declaration, statement.truncation
    if not declaration or declaration.kind != "positive_ordered":
        return statement
    span = declaration.span
    lower: Expression = Number(0.0, span)
    if cut and cut.lower:
        lower = Call(Name("pmax", span), (cut.lower, lower), (None, None), cut.lower.span)
    cut = replace(cut or Truncation(None, None, span), lower=lower) if statement.operator == "~" else cut
    return replace(statement, declaration=replace(declaration, kind="ordered"), truncation=cut)


def _is_code(text: Text, call: Call) -> bool:
    """Whether an argument in quotes is an expression, as ulam takes one. No distribution takes a date."""
    return call.function.text not in _KEEP_TEXT and (is_distribution(call) or not read_dates([text.value]))


def _unquoted(node: Expression) -> Expression:
    match node:
        case Call():
            parts = (
                parse_quoted(x) if isinstance(x, Text) and _is_code(x, node) else _unquoted(x) for x in node.arguments
            )
            return replace(node, arguments=tuple(parts))
        case Operation():
            return replace(node, operands=tuple(map(_unquoted, node.operands)))
        case Unary():
            return replace(node, operand=_unquoted(node.operand))
        case Index():
            return replace(node, base=_unquoted(node.base))
    return node


def _with_zero_mean(call: Call) -> Call:
    def calling(function: str, *arguments: Expression) -> Call:
        return Call(Name(function, call.function.span), arguments, (None,) * len(arguments), call.span)

    zero = Number(0.0, call.span)
    if call.function.text == "dmvnormNC":
        return calling("dmvnorm2", zero, *match_arguments(call, ["sigma", "Rho"]).values())
    if call.function.text == "GPL2":
        given = match_arguments(call, ["D", "eta", "rho", "delta"])
        return calling("multi_normal", zero, calling("cov_GPL2", *given.values()))
    return call
