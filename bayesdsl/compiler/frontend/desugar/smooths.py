"""The pass that gives each smooth( ) its own coefficients, with lines for their priors."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.calls import call_to, is_call_to, is_distribution, match_arguments, match_form
from bayesdsl.compiler.library.smooths import ADDED, WRITTEN
from bayesdsl.compiler.messages import of_space as say
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.syntax import tree
from bayesdsl.syntax.printer import show
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement

# A slope is for one sd of x. Its prior has heavy tails, so that the data can overrule its scale.
_SLOPE_FREEDOM, _SLOPE_SCALE = 3, 2.5


def is_smooth(node: Expression) -> bool:
    return is_call_to(node, "smooth")


def with_smooths(statements: Sequence[Statement]) -> Sequence[Statement]:
    """Gives each smooth( ) its coefficients, and adds the lines for their priors."""
    if not any(is_smooth(node) for statement in statements for node in tree.walk(*statement.parts())):
        return statements
    priors = {name.text: statement for statement in statements for name in _described(statement.left)}
    added: list[Statement] = []
    stems: set[str] = set()

    def expanded(call: Expression) -> Expression | None:
        if not isinstance(call, Call) or not is_smooth(call):
            return None
        given, span = match_arguments(call, WRITTEN, required=2), call.span
        _refuse_smooths(*given.values())
        plain = "_".join(["smooth", *re.findall(r"\w+", show(given["x"]) + " " + show(given.get("by")))])
        stem = next(x for n in itertools.count(1) if (x := plain if n == 1 else f"{plain}_{n}") not in stems)
        stems.add(stem)
        slope, curves = Name(f"{stem}_slope", span), Name(f"{stem}_curves", span)
        scale = Operation(("*",), (Number(_SLOPE_SCALE, span), _scale_of(given["s"], priors)), span)
        laws = {slope: call_to("dstudent", span, _SLOPE_FREEDOM, 0, scale), curves: call_to("dnorm", span, 0, 1)}
        by = given.get("by")
        coefficients: list[Expression] = (
            [Index(slope, (by,), span), Index(curves, (by, None), span)] if by else [slope, curves]
        )
        # A curve that joins up has no slope.
        kept = slice(1 if "period" in given else 0, None)
        lines = list(laws.items())[kept]
        added.extend(Statement(name, "~", law, span) for name, law in lines if name.text not in priors)
        keywords = tuple(Name(text, span) for text in ADDED[kept])
        return replace(call, arguments=(*call.arguments, *coefficients[kept]), keywords=(*call.keywords, *keywords))

    for statement in statements:
        _refuse_smooths(*(part for part in statement.parts() if part is not statement.right))
    rewritten = [replace(statement, right=tree.rewritten(statement.right, expanded)) for statement in statements]
    return [*rewritten, *added]


def _refuse_smooths(*roots: Expression) -> None:
    if call := next(filter(is_smooth, tree.walk(*roots)), None):
        raise say.smooth_out_of_place(call.span)


def _described(left: Expression) -> list[Name]:
    if isinstance(left, Call) and left.function.text == "c":
        return [name for part in left.arguments for name in _described(part)]
    if isinstance(left, Index):
        return _described(left.base)
    return [left] if isinstance(left, Name) else []


def _scale_of(s: Expression, priors: dict[str, Statement]) -> Expression:
    """How large the linear model's values are, as far as the wiggliness or its prior shows; at least 1."""
    one, scale = Number(1, s.span), s
    line = next((priors.get(name.text) for name in _described(s)), None)
    if line and isinstance(law := line.right, Call) and is_distribution(law) and law.function.text in DISTRIBUTIONS:
        form, arguments = match_form(law, DISTRIBUTIONS[law.function.text])
        if (magnitude := form.family.magnitude) and len(arguments) == len(form.family.parameters):
            scale = list(arguments.values())[magnitude[0]]
            scale = scale if magnitude[1] > 0 else Operation(("/",), (one, scale), s.span)
    return one if tree.names(scale) else call_to("pmax", s.span, one, scale)
