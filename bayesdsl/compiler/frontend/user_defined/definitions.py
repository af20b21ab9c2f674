"""Finds the lines that define functions, and refuses those that make no sense."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bayesdsl.compiler.frontend.calls import is_distribution, is_function
from bayesdsl.compiler.library.operators import INVERSE_LINKS
from bayesdsl.compiler.messages import of_functions as say
from bayesdsl.compiler.messages import of_names
from bayesdsl.graph.analysis.cycles import cycles
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import DENSITY_SUFFIXES, Call, Expression, Name, Statement

DENSITIES = ("_lpdf", "_lpmf")


class Formal(Name):
    """An argument in a distribution's formula. It is not equal to a name of the model that is spelt like it."""


@dataclass(frozen=True)
class Function:
    name: Name
    # Each with its default, if it has one.
    parameters: dict[str, Expression | None]
    statement: Statement

    def expressions(self) -> list[Expression]:
        """All that a call may evaluate: the body, the support and the defaults."""
        return [*self.statement.parts()[1:], *filter(None, self.parameters.values())]


def stem_of(name: str) -> str:
    """The distribution's name in one such as rayleigh_lpdf."""
    return name.rpartition("_")[0]


def defined_functions(statements: Sequence[Statement]) -> dict[str, Function]:
    """The functions that the lines define, by name. Each hides any built-in function that has its name."""
    functions: dict[str, Function] = {}
    heads = [(statement, head) for statement in statements if (head := _head(statement))]
    if not heads:
        return functions
    defining = {id(head) for _, head in heads}
    calls = _calls(*(part for statement in statements for part in statement.parts()))
    called = {call.function.text for call in calls if id(call) not in defining}
    for statement, head in heads:
        if _is_unknown_link(head, statement.right, called):
            continue
        if earlier := functions.get(head.function.text):
            raise of_names.defined_twice(head.function, earlier.name.span)
        functions[head.function.text] = _function(statement, head)
    _refuse_recursion(functions)
    return functions


def defines_densities(statements: Sequence[Statement]) -> bool:
    return any(name.endswith(DENSITIES) for name in defined_functions(statements))


def describe_functions(statements: Sequence[Statement]) -> Iterator[tuple[str, str, str, str]]:
    """Each one's name, role, size and range, for `bayesdsl check`."""
    for name, function in defined_functions(statements).items():
        head, cut, is_whole = show(function.statement.left), function.statement.truncation, name.endswith("_lpmf")
        if name.endswith(DENSITIES):
            lower = show(cut.lower) if cut and cut.lower else "0" if is_whole else "-Inf"
            upper = show(cut.upper) if cut and cut.upper else "Inf"
            support = f"whole numbers from {lower} to {upper}" if is_whole else f"({lower}, {upper})"
            yield head, "distribution", "", support
        else:
            yield head, "function", "", ""


def _calls(*roots: Expression) -> list[Call]:
    return [node for node in tree.walk(*roots) if isinstance(node, Call)]


def _head(statement: Statement) -> Call | None:
    """The left side, if the line may define a function."""
    if not isinstance(left := statement.left, Call) or left.function.text in (*INVERSE_LINKS, "c"):
        return None
    if statement.operator == "~" and left.function.text.endswith(DENSITIES) and not is_distribution(statement.right):
        raise say.density_with_tilde(left.function)
    return left if statement.operator == "<-" else None


def _is_unknown_link(head: Call, right: Expression, called: set[str]) -> bool:
    """Whether it is like `logt(p) <- a + b*x` or `sqrt(mu) <- a`. A function of one argument would use that."""
    name = head.function.text
    if head.keywords != (None,) or name.endswith(DENSITY_SUFFIXES):
        return False
    return head.arguments[0] not in tree.names(right) and (is_function(name) or name not in called)


def _function(statement: Statement, head: Call) -> Function:
    name, parameters = head.function, dict[str, Expression | None]()
    for keyword, argument in zip(head.keywords, head.arguments, strict=True):
        if not isinstance(parameter := keyword or argument, Name):
            raise say.argument_is_no_name(name, argument.span)
        if parameter.text in parameters:
            raise say.argument_twice(name, parameter)
        parameters[parameter.text] = argument if keyword else None
    if name.text.endswith(DENSITY_SUFFIXES) and head.keywords[:1] != (None,):
        raise say.density_without_value(name)
    cut = None if name.text.endswith(DENSITIES) else statement.truncation
    extra = statement.declaration or statement.condition or cut or next(iter(statement.modifiers), None)
    if extra or statement.report:
        raise say.more_than_a_formula(name, (extra or statement).span)
    as_values = {used.text for used in tree.names(statement.right)}
    for call in _calls(statement.right):
        if call.function.text in parameters and call.function.text not in as_values:
            raise say.function_as_argument(call.function)
    return Function(name, parameters, statement)


def _refuse_recursion(functions: Mapping[str, Function]) -> None:
    calls = {name: _calls(*function.expressions()) for name, function in functions.items()}
    for name, circle in cycles(list(functions), lambda name: [x.function.text for x in calls[name]]).items():
        raise say.recursion(name, next(call for call in calls[name] if call.function.text in circle))
