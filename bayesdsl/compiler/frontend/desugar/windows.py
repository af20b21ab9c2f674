"""A window of lags, such as y[(t - 1):(t - K)], written out as a vector of those lags in each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bayesdsl import limits
from bayesdsl.compiler.frontend.timeline import shift_of
from bayesdsl.compiler.library.schema import Schema
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Statement


@dataclass(frozen=True, slots=True)
class Window(Call):
    """Its arguments are the lags, in the order of the window."""


def with_windows(statements: Sequence[Statement], schema: Schema | None) -> list[Statement]:
    """Writes out each range of lags as a `Window`."""

    def written_out(node: Expression) -> Expression | None:
        return _window(node, schema) if isinstance(node, Index) else None

    return [
        replace(statement, right=tree.rewritten(statement.right, written_out))
        if any(map(written_out, tree.walk(statement.right)))
        else statement
        for statement in statements
    ]


def _window(node: Index, schema: Schema | None) -> Window | None:
    *groups, steps = node.indexes
    if not isinstance(steps, Operation) or steps.operators != (":",):
        return None
    first, last = map(shift_of, steps.operands)
    if not (first and last and (first.amount or last.amount)) or first.name != last.name:
        return None
    start, end = (_steps_back(shift.amount, schema) for shift in (first, last))
    is_column = schema is None or first.name not in schema or bool(schema[first.name].shape)
    if start is None or end is None or not is_column:
        return None
    start, end = -start if first.is_later else start, -end if last.is_later else end
    time, way = Name(first.name, steps.span), 1 if start <= end else -1
    backs: list[Expression] = [
        Operation(("-" if back > 0 else "+",), (time, Number(float(abs(back)), time.span)), time.span) if back else time
        for back in range(start, end + way, way)
    ]
    # The ends stay as they are written, so that the fit keeps the numbers in the data that they name.
    backs[0], backs[-1] = steps.operands
    if len(backs) == 1 and first.amount and last.amount:
        both = Call(Name("pmax", time.span), (first.amount, last.amount), (None, None), time.span)
        backs[0] = Operation(("+" if last.is_later else "-",), (time, both), time.span)
    lags = tuple(replace(node, indexes=(*groups, back)) for back in backs)
    return Window(Name("c", node.span), lags, (None,) * len(lags), node.span)


def _steps_back(amount: Expression | None, schema: Schema | None) -> int | None:
    """None unless it is a whole number within the limit. With no data to tell, one lag stands for them all."""
    match amount:
        case None:
            return 0
        case Number(value):
            pass
        case Name(text) if schema is None:
            return 1
        case Name(text) if schema and text in schema and not schema[text].shape and not schema[text].gaps:
            value = float(schema[text].numbers[0])
        case _:
            return None
    return int(value) if 0 <= value <= limits.WINDOW and float(value).is_integer() else None
