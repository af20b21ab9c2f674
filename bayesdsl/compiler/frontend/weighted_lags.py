"""Weighted sums and means of a window of lags, such as sum(b*y[(t - 1):(t - K)]), written out as a term for each."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from bayesdsl.compiler.frontend.calls import call_to
from bayesdsl.compiler.frontend.timeline import WIDEST_WINDOW, shift_of
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement


def with_weighted_lags(statements: Sequence[Statement], data: Collection[str]) -> Sequence[Statement]:
    sizes = {
        x.left.text: x.declaration.sizes[0]
        for x in statements
        if isinstance(x.left, Name) and x.declaration and len(x.declaration.sizes) == 1
    }
    rewrite = partial(_written_out, sizes, data)
    return [
        replace(x, right=tree.rewritten(x.right, rewrite)) if any(map(rewrite, tree.walk(x.right))) else x
        for x in statements
    ]


def _written_out(sizes: Mapping[str, Expression], data: Collection[str], node: Expression) -> Expression | None:
    match node:
        case Call(Name("mean"), (window,)) if lags := _lags(window, data):
            return Operation(("/",), (_total(lags), Number(float(len(lags)), node.span)), node.span)
        case Call(Name("sum"), (Operation(("*",) | (".*",), (one, other)),)) | Call(Name("dot_product"), (one, other)):
            for weights, window in ((one, other), (other, one)):
                if not (lags := _lags(window, data)):
                    continue
                if not isinstance(weights, Name) or _count(sizes.get(weights.text), data) != len(lags):
                    # Its size is left to be checked, or found, with all the others.
                    return Operation(("%*%",), (call_to("append_col", window.span, *lags), weights), node.span)
                own = (Index(weights, (Number(place + 1.0, node.span),), weights.span) for place in range(len(lags)))
                return _total([Operation(("*",), pair, window.span) for pair in zip(own, lags, strict=True)])
    return None


def _total(terms: Sequence[Expression]) -> Expression:
    return Operation(("+",) * (len(terms) - 1), tuple(terms), terms[0].span) if terms[1:] else terms[0]


def _lags(window: Expression, data: Collection[str]) -> list[Expression]:
    """Each lookup of a window such as y[(t - 1):(t - K)] or y[t:(t - 2)], in its order; none if it is not one."""
    match window:
        case Index(Name(), (*groups, Operation((":",), ends) as steps)):
            first, last = map(shift_of, ends)
        case _:
            return []
    if not (first and last and (first[1] or last[1])) or first[0] != last[0] or first[2] or last[2]:
        return []
    start, end = (_count(back, data) if back else 0 for _, back, _ in (first, last))
    if start is None or end is None or max(start, end) > WIDEST_WINDOW:
        return []
    time, way = Name(first[0], steps.span), 1 if start <= end else -1
    backs = (
        Operation(("-",), (time, Number(float(k), time.span)), time.span) if k else time
        for k in range(start, end + way, way)
    )
    return [replace(window, indexes=(*groups, back)) for back in backs]


def _count(size: Expression | None, data: Collection[str]) -> int | None:
    """None unless it is a whole number above 0. With no data to tell, one lag stands for them all."""
    if isinstance(size, Name) and not isinstance(data, Mapping):
        return 1
    value = size.value if isinstance(size, Number) else 0.0
    if isinstance(size, Name) and isinstance(data, Mapping) and size.text in data:
        values = getattr(data[size.text], "values", None)
        value = 1.0 if values is None else 0.0 if values.ndim else float(values)
    return int(value) if value > 0 and float(value).is_integer() else None
