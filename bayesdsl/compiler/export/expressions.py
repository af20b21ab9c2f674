"""One handler for each kind of expression. A kind that has none is passed as data, or refused."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from bayesdsl.compiler.export import definitions, equations, gaussians, laws, lookups, rows
from bayesdsl.compiler.export.arrays import ON_ARRAYS
from bayesdsl.compiler.export.code import Code, number
from bayesdsl.compiler.export.indexes import At
from bayesdsl.compiler.export.operators import ELEMENTWISE
from bayesdsl.compiler.export.writer import Handler, Writer
from bayesdsl.compiler.ir import grouped, nodes
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.messages import of_stan as say


def _ref(w: Writer, ref: nodes.Ref, at: At) -> Code | None:
    site, name = w.model.sites[ref.name], w.names.of_model[ref.name]
    if ref.is_text:
        return None
    if lookups.is_plain_column(w, ref):
        stored = lookups.column(w, ref, is_int=False)
        return stored.at(at) if stored else None
    if site.role == "parameter" and ref.name in w.changing and site.body not in w.stored and w.state:
        return w.state(ref.name, at)
    if (
        site.body in w.stored
        or isinstance(site.body, nodes.Scan | nodes.Parts | nodes.Filled | nodes.Unknown)
        or not w.can_store(ref)
        or "[" in ref.name
    ):
        return w.written(site.body, at)
    return w.define(site.body, name).at(at)


def _is_ordinary(w: Writer, x: Expr) -> bool:
    """Whether Stan can compute with it as it is. Text and missing values follow rules of their own."""
    values = w.known(x)
    return not x.is_text and (values is None or not np.isnan(values).any())


def _apply(w: Writer, expr: nodes.Apply, at: At) -> Code | None:
    name = expr.operator.name
    if w.known(expr) is not None and not all(_is_ordinary(w, x) for x in expr.args):
        return None
    if name in ON_ARRAYS:
        return ON_ARRAYS[name](w, expr, at)
    if name in ELEMENTWISE:
        return ELEMENTWISE[name](*(w.operand(x, expr.dims, at) for x in expr.args))
    if w.known(expr) is None:
        raise say.no_translation(expr.span)
    return None


class ExpressionWriter(Writer):
    handlers: ClassVar[Mapping[type[Expr], Handler]] = {
        nodes.Number: lambda _, expr, at: number(expr.value),
        nodes.Ref: _ref,
        nodes.Apply: _apply,
        nodes.Gather: lookups.gather,
        nodes.Level: rows.level,
        nodes.SameText: rows.same_text,
        nodes.OnCells: rows.on_cells,
        nodes.GroupValue: rows.group_value,
        grouped.OfGroup: rows.of_group,
        nodes.Filled: rows.filled,
        nodes.Unknown: gaussians.transformed,
        nodes.Parts: definitions.parts,
        nodes.Scan: definitions.sequence,
        nodes.Density: laws.density,
        nodes.State: equations.state,
    }
