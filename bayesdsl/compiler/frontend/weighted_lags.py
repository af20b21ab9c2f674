"""sum(b*y[(t - K):(t - 1)]), an autoregression of any order, written out as one term for each lag."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.timeline import WIDEST_WINDOW, shift_of
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement


def with_weighted_lags(statements: Sequence[Statement], data: Collection[str]) -> Sequence[Statement]:
    sizes = {
        x.left.text: x.declaration.sizes[0]
        for x in statements
        if isinstance(x.left, Name) and x.declaration and len(x.declaration.sizes) == 1
    }

    def rewrite(node: Expression) -> Expression | None:
        match node:
            case Call(Name("sum"), (Operation(("*",) | (".*",), factors),)) | Call(Name("dot_product"), factors):
                for pair in (factors, factors[::-1]):
                    match pair:
                        case (Name(name) as weights, Index(Name()) as window) if name in sizes:
                            return _written_out(weights, sizes[name], window, data)
        return None

    return [
        replace(x, right=tree.rewritten(x.right, rewrite)) if sizes and any(map(rewrite, tree.walk(x.right))) else x
        for x in statements
    ]


def _written_out(weights: Name, size: Expression, window: Index, data: Collection[str]) -> Expression | None:
    """None unless the window runs between one step back and as many as there are weights."""
    *groups, steps = window.indexes
    if not isinstance(steps, Operation) or steps.operators != (":",):
        return None
    span, count = window.span, _count(size, data)
    first, last = map(shift_of, steps.operands)
    if not (first and last and 0 < count <= WIDEST_WINDOW) or first[0] != last[0] or first[2] or last[2]:
        return None
    lags, one = range(1, count + 1), Number(1.0, span)
    if (first[1], last[1]) not in ((one, size), (size, one)):
        return None
    terms: list[Expression] = []
    for place, lag in enumerate(lags if first[1] == one else lags[::-1], 1):
        step = Operation(("-",), (Name(first[0], steps.span), Number(float(lag), span)), span)
        factors = Index(weights, (Number(float(place), span),), weights.span), replace(window, indexes=(*groups, step))
        terms.append(Operation(("*",), factors, span))
    return Operation(("+",) * (count - 1), tuple(terms), span) if count > 1 else terms[0]


def _count(size: Expression, data: Collection[str]) -> int:
    """0 if it is no whole number. With no data to tell, one lag stands for them all."""
    if isinstance(size, Name) and not isinstance(data, Mapping):
        return 1
    value = size.value if isinstance(size, Number) else 0.0
    if isinstance(size, Name) and isinstance(data, Mapping) and size.text in data:
        values = getattr(data[size.text], "values", None)
        value = 1.0 if values is None else 0.0 if values.ndim else float(values)
    return int(value) if float(value).is_integer() else 0
