"""Which of the names that were given no value are variables to simulate, and which are forgotten parameters.

The text does not say whether `x ~ dnorm(0, 1)` is a coefficient's prior or a variable's distribution. So a name is
taken for a variable only if the way that it is used shows that, or if the user asks for it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Number, Ref
from bayesdsl.compiler.library.operators import ADD, LONG_SUM, MULTIPLY, SUBTRACT, applies
from bayesdsl.compiler.query.substitutes import downstream
from bayesdsl.syntax import tree


def variables_among_left_out(
    model: ModelIR,
    statements: Sequence[tree.Statement],
    given: set[str],
    valued: set[str],
    asked: Collection[str],
    uses_rows: bool,
) -> set[str]:
    """Finds the names with no value that are variables to simulate.

    `given` are the parameters that have values; `valued` are those, and the chosen values that have no prior.
    """
    parameters = model.named("parameter")
    left_out = {name for name in parameters if name not in given and not model.sites[name].dims}
    effects = [name for name in parameters if name in given or any(x.column for x in model.sites[name].dims)]
    forgotten = set(model.reach([model.sites[name].body for name in effects], "definition", "parameter"))
    forgotten |= {x for x in left_out if not model.is_whole(x) and any(u.limits for u in model.unknowns(x))}
    for statement in statements:
        targets = {name.text for name in tree.names(statement.left)}
        forgotten |= targets if targets & given else set()
    variables, uses = left_out - forgotten, _Uses(model, valued, left_out)
    if uses_rows:
        # Beside real columns, a left-out name is more likely a coefficient, unless it has one.
        variables = {x for x in variables if model.is_whole(x) or uses.has_coefficient(x)}
    elif valued:
        variables = {x for x in variables if model.is_whole(x) or uses.is_like_a_variable(x)}
    variables |= left_out & {*asked}
    return variables | (left_out & downstream(model, variables)) - forgotten


class _Uses:
    """How a model uses the names that were left out."""

    def __init__(self, model: ModelIR, valued: set[str], left_out: set[str]) -> None:
        self.model, self.valued, self.left_out = model, valued, left_out
        products = [x.args for x in model.expressions if applies(x, MULTIPLY)]
        self._factors = [(self._names(x), other) for args in products for x, other in (args, args[::-1])]
        self._parents = {name: self._names(model.sites[name].body) for name in model.named("parameter")}

    def _names(self, expr: Expr) -> set[str]:
        return {x for x in self.model.reach([expr], "definition") if self.model.sites[x].role != "definition"}

    def _multipliers(self, name: str) -> list[Expr]:
        """What multiplies an expression of this name alone."""
        return [other for names, other in self._factors if names == {name}]

    def has_coefficient(self, name: str) -> bool:
        return any(self._names(other) & self.valued for other in self._multipliers(name))

    def is_like_a_variable(self, name: str) -> bool:
        readers = [x for x, parents in self._parents.items() if name in parents]
        if not readers or self._parents[name] or self.has_coefficient(name):
            return True
        multipliers = self._multipliers(name)
        if any(isinstance(other, Number) for other in multipliers):
            return True
        if any(self._names(other) & self.left_out - {name} for other in multipliers):
            return False
        is_correlated = any(len(x.names) > 1 for x in self.model.unknowns(name))
        is_common_cause = any(x in self._parents[other] for x in readers for other in readers)
        is_in_a_plain_line = any(not self._parents[x] & self.valued for x in readers)
        return is_correlated or is_common_cause or is_in_a_plain_line or self._is_beside_an_intercept(name)

    def _is_beside_an_intercept(self, name: str) -> bool:
        sums = (self._terms(x) for x in self.model.expressions if applies(x, ADD, SUBTRACT, LONG_SUM))
        return any(
            any(self._names(x) == {name} for x in terms) and any(map(self._is_intercept, terms)) for terms in sums
        )

    def _terms(self, expr: Expr) -> list[Expr]:
        expr = self.model.behind(expr)
        is_sum = applies(expr, ADD, SUBTRACT, LONG_SUM)
        return [term for arg in expr.args for term in self._terms(arg)] if is_sum else [expr]

    def _is_intercept(self, term: Expr) -> bool:
        """An effect such as e[g] is none, since a grand mean often stands beside it."""
        return isinstance(term, Ref) and term.name in self.valued
