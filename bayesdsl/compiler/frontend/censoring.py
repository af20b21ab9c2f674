"""The pass that makes one censored line of the book's two: a plain line, and custom(x_lccdf(!Y | ...)) beside it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Apply, Density, Law
from bayesdsl.compiler.ir.printer import show_expression
from bayesdsl.compiler.library.operators import BINARY
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.data.columns import Column

_SIDES = {"_lccdf": "right", "_lcdf": "left"}


def merge_censored_lines(model: ModelIR, table: Mapping[str, Column]) -> ModelIR:
    """Joins each plain line and the custom( ) tails beside it into one censored line."""
    if all(line.law for line in model.lines) or model.time_grids:
        return model
    binder, lines = Binder(model, table).observed, {line: line for line in model.lines}
    for plain in model.lines:
        tails = dict(_tails_beside(model, plain))
        if not tails or not plain.outcome or _is_used(model, plain):
            continue
        tests = {side: line.condition for side, line in (("", plain), *tails.items()) if line.condition}
        counts = np.sum(np.broadcast_arrays(*(binder.value(test).node.value for test in tests.values())), 0)
        # Rows that are in two lines, or whose condition is missing, are refused later, in the user's own terms.
        if not np.all(counts <= 1):
            continue
        either = None if counts.all() else functools.reduce(_either, tests.values())
        lines[plain] = replace(plain, condition=either, modifiers={side: x for side, x in tests.items() if side})
        for tail in tails.values():
            del lines[tail]
    return replace(model, lines=tuple(lines.values()))


def _either(first: Expr, second: Expr) -> Expr:
    dims = first.dims or second.dims
    return Apply(operator=BINARY["|"], args=(first, second), dims=dims, span=first.span, is_data=True)


def _tails_beside(model: ModelIR, plain: Line) -> Iterator[tuple[str, Line]]:
    def written(*parts: Expr) -> list[str]:
        return list(map(show_expression, parts))

    law = plain.law
    if not law or not plain.condition or law.cut or plain.modifiers:
        return
    for other in model.lines:
        tail = other.density
        if isinstance(tail, Density) and tail.part in _SIDES and other.condition and not other.modifiers:
            value, its_law = tail.args
            is_same = isinstance(its_law, Law) and its_law.form is law.form
            is_same = is_same and written(other.value, value, *its_law.args) == written(*[plain.value] * 2, *law.args)
            # Stan's _lcdf of a count includes the count itself, which "below" does not.
            if is_same and (tail.part == "_lccdf" or not law.form.family.support.whole):
                yield _SIDES[tail.part], other


def _is_used(model: ModelIR, plain: Line) -> bool:
    """Whether anything but the outcome's own lines uses it."""
    sides = [part for line in model.lines if line.outcome != plain.outcome for part in line.right_side()]
    sides += [plain.density, *(model.sites[name].body for name in model.named("parameter"))]
    return not model.reach(plain.targets, "definition").keys().isdisjoint(model.reach(sides, "definition"))
