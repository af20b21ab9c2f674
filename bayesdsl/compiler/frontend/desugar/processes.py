"""The pass that gives each gp( ) its own unknowns, with a line for their prior."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.calls import call_to, is_call_to, match_arguments
from bayesdsl.compiler.library.processes import ADDED, FACTOR, WRITTEN
from bayesdsl.compiler.messages import of_space as say
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Statement, Text


def _refuse_processes(*roots: Expression) -> None:
    if call := next((node for node in tree.walk(*roots) if is_call_to(node, "gp")), None):
        raise say.process_out_of_place(call.span)


def _as_matrix(x: Expression) -> Expression:
    """c(east, north) has a column for each coordinate, however long those are."""
    if isinstance(x, Call) and x.function.text == "c":
        return replace(x, function=Name("append_col", x.function.span)) if x.arguments[1:] else x
    return x


def _call(function: str, given: dict[str, Expression], like: Call) -> Call:
    keywords = tuple(Name(text, like.span) for text in given)
    return Call(Name(function, like.function.span), tuple(given.values()), keywords, like.span)


def with_processes(statements: Sequence[Statement]) -> Sequence[Statement]:
    """Gives each gp( ) a vector of its values at the knots, and adds the line for their prior."""
    nodes = [node for statement in statements for node in tree.walk(*statement.parts())]
    if not any(is_call_to(node, "gp") for node in nodes):
        return statements
    taken, added = {node.text for node in nodes if isinstance(node, Name)}, list[Statement]()

    def expanded(call: Expression) -> Expression | None:
        if not isinstance(call, Call) or call.function.text != "gp":
            return None
        given, span = match_arguments(call, WRITTEN, required=3), call.span
        _refuse_processes(*given.values())
        if "kernel" in given and not isinstance(given["kernel"], Text):
            raise say.kernel_without_quotes(given["kernel"].span)
        if not isinstance(by := given.get("by"), Name | None):
            raise say.process_by_no_name(by.span)
        words = [x.text for x in tree.names(given["x"], by)]
        plain = "_".join(["gp", *re.findall(r"\w+", " ".join(dict.fromkeys(words)))])
        stems = (plain if n == 1 else f"{plain}_{n}" for n in itertools.count(1))
        values = Name(next(name for stem in stems if (name := f"{stem}_values") not in taken), span)
        taken.add(values.text)
        given |= {"x": _as_matrix(given["x"]), ADDED[0]: Text(f"knots({show(given['x'])}) of {values.text}", span)}
        law = call_to("multi_normal_cholesky", span, 0, _call(FACTOR, given, call))
        added.append(Statement(Index(values, (by,), span) if by else values, "~", law, span))
        return _call("gp", given | {ADDED[1]: Index(values, (by, None), span) if by else values}, call)

    for statement in statements:
        _refuse_processes(*(part for part in statement.parts() if part is not statement.right))
    return [*(replace(statement, right=tree.rewritten(statement.right, expanded)) for statement in statements), *added]
