"""One handler for each kind of expression. A kind that has none is passed as data, or refused."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from bayesdsl.compiler.export.expressions import definitions, equations, gaps, gaussians, laws, lookups, rows
from bayesdsl.compiler.export.expressions.arrays import ON_ARRAYS
from bayesdsl.compiler.export.expressions.domains import is_within
from bayesdsl.compiler.export.text.code import Code, NeedsLoop, number
from bayesdsl.compiler.export.text.indexes import At
from bayesdsl.compiler.export.text.operators import ELEMENTWISE
from bayesdsl.compiler.export.writer import Handler, Writer
from bayesdsl.compiler.ir import grouped, nodes
from bayesdsl.compiler.ir.expr import Expr, find
from bayesdsl.compiler.library.operators import IFELSE
from bayesdsl.distributions.family import POSITIVE

# Outside their domains these have no gradient, which spoils Stan's even if the value is never used.
_PARTIAL = {"sqrt", "^", "pow", "log", "log1p", "log1m", "log2", "log10", "logit", "lgamma", "asin", "acos", "/"}
# What is already a variable, or makes its own.
_VARIABLES = (nodes.Scan, nodes.Parts, nodes.Filled, nodes.Unknown)


def _may_fail(w: Writer, body: Expr) -> bool:
    """Whether some of a definition's rows may have no value."""
    bodies = [body, *(w.model.sites[name].body for name in w.model.reach([body], "definition"))]
    calls = (x for x in find(nodes.Apply, bodies) if x.dims and x.operator.name in _PARTIAL and w.known(x) is None)
    return any(not is_within(w, x.args[1 if x.operator.name == "/" else 0], POSITIVE) for x in calls)


def _ref(w: Writer, ref: nodes.Ref, at: At) -> Code | None:
    site, name = w.model.sites[ref.name], w.names.of_model[ref.name]
    if ref.is_text:
        return None
    if lookups.is_plain_column(w, ref):
        stored = lookups.column(w, ref, is_int=False)
        return stored.at(at) if stored else None
    if site.role == "parameter" and ref.name in w.changing and site.body not in w.stored:
        if w.state is None:
            raise NeedsLoop
        return w.state(ref.name, at)
    is_start = "[" in ref.name
    if site.body in w.stored or isinstance(site.body, _VARIABLES) or is_start or not w.can_store(ref):
        return w.written(site.body, at)
    if w.is_conditional and _may_fail(w, site.body):
        return w.written(site.body, at)
    return w.define(site.body, name).at(at)


def _is_ordinary(w: Writer, x: Expr) -> bool:
    """Whether Stan can compute with it as it is. Text and missing values follow rules of their own."""
    values = w.known(x)
    return not x.is_text and (values is None or bool(np.isfinite(values).all()))


def _apply(w: Writer, expr: nodes.Apply, at: At) -> Code | None:
    name = expr.operator.name
    if w.known(expr) is not None and not all(_is_ordinary(w, x) for x in (expr, *expr.args)):
        return None
    if name in ON_ARRAYS:
        return ON_ARRAYS[name](w, expr, at)
    if name not in ELEMENTWISE:
        return None
    with w.conditionally(expr.operator is IFELSE):
        return ELEMENTWISE[name](*(w.operand(x, expr.dims, at) for x in expr.args))


class ExpressionWriter(Writer):
    """A writer with the table of handlers, which themselves import `Writer`."""

    handlers: ClassVar[Mapping[type[Expr], Handler]] = {
        nodes.Number: lambda _, expr, at: number(expr.value),
        nodes.Ref: _ref,
        nodes.Apply: _apply,
        nodes.Gather: lookups.gather,
        nodes.Level: gaps.level,
        nodes.SameText: gaps.same_text,
        nodes.OnCells: rows.on_cells,
        nodes.GroupValue: rows.group_value,
        grouped.OfGroup: rows.of_group,
        nodes.Filled: gaps.filled,
        nodes.Unknown: gaussians.transformed,
        nodes.Parts: definitions.parts,
        nodes.Scan: definitions.sequence,
        nodes.Density: laws.density,
        nodes.State: equations.state,
    }
