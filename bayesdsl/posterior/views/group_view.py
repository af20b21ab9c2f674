"""What a picture must know of an outcome that has a summary by group among its predictors."""

from __future__ import annotations

from collections.abc import Iterable

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.grouped import OfGroup
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.expressions.by_group import first_new_group
from bayesdsl.errors import BayesError


def group_indexes(expressions: Iterable[Expr]) -> list[Expr]:
    """What follows `by =` in these expressions."""
    return [index for x in expressions if isinstance(x, OfGroup) for index in x.args[1:]]


def mix_rows(expressions: Iterable[Expr]) -> bool:
    """Whether one of them changes with the other rows that are asked for, as the probability of an option does."""
    return any(isinstance(x, OfGroup) and not x.args[0].is_frozen for x in expressions)


def refuse_new_groups(binder: Binding, expressions: Iterable[Expr]) -> None:
    """Refuses a picture whose own points would be taken for the rows of a new group, and be summarised."""
    for x in expressions:
        if isinstance(x, OfGroup) and x.args[0].is_frozen and (group := first_new_group(binder, x)):
            problem = f"no fitted row is in the group where {group}, so '{x.span.text}' has no value to draw with"
            raise BayesError(problem, x.span, "choose a fitted group with at=")
