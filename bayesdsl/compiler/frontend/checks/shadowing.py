"""Telling a predictor whose line has no parameters from a column that hides a parameter of the same name."""

from __future__ import annotations

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Ref
from bayesdsl.compiler.library.matrices import PRODUCT
from bayesdsl.compiler.library.operators import MULTIPLY, NEGATE, applies


def describes_predictors(model: ModelIR, line: Line) -> bool:
    """Whether the line is about columns that are used, and only ever multiplied by a parameter."""
    users: dict[Expr, list[Expr]] = {}
    for expr in model.expressions:
        for arg in expr.args:
            users.setdefault(arg, []).append(expr)
    roots = {x for other in model.lines for x in other.right_side()} | {site.body for site in model.sites.values()}
    own = {line.value, *line.targets}

    def is_multiplied(expr: Expr) -> bool:
        products = [x for x in users.get(expr, ()) if applies(x, MULTIPLY, PRODUCT, NEGATE)]
        if expr in roots or len(products) < len(users.get(expr, ())):
            return False
        return all(not x.is_data or is_multiplied(x) for x in products)

    def is_predictor(name: str) -> bool:
        uses = [x for x in (*users, *roots) if isinstance(x, Ref) and x.name == name and x not in own]
        return model.sites[name].is_column and bool(uses) and all(map(is_multiplied, uses))

    return all(isinstance(x, Ref) and is_predictor(x.name) for x in line.targets)
