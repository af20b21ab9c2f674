"""Telling a regression formula, which is for glimmer, from a model."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bayesdsl.compiler.frontend.calls import is_distribution, is_function
from bayesdsl.compiler.messages import of_formulas
from bayesdsl.errors import nearest
from bayesdsl.syntax import tree
from bayesdsl.syntax.terms import SPECIALS, is_bar
from bayesdsl.syntax.tree import Call, Statement


def refuse_formula(statements: Sequence[Statement], data: Collection[str]) -> None:
    """Raises an error if the text is a regression formula.

    One line with a `~` and no distribution cannot be fitted. It is a formula unless it names coefficients.
    """
    line, *others = statements
    nodes = tree.walk(line.right)
    if others or line.operator != "~" or any(map(is_distribution, nodes)):
        return
    if isinstance(line.right, Call) and not (is_function(name := line.right.function.text) or name in SPECIALS):
        return
    are_columns = all(x.text in data or x.text == "." or nearest(x.text, data) for x in tree.names(line.right))
    if are_columns or any(map(is_bar, nodes)):
        raise of_formulas.formula_for_model(line.span)
