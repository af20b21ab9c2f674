"""Outcomes whose values are categories, and so are numbered by their levels."""

from __future__ import annotations

from bayesdsl.compiler.ir.expr import LEVEL, Expr
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.messages import of_values
from bayesdsl.data.columns import Column
from bayesdsl.distributions.family import CATEGORY, Form


def is_ordered(form: Form) -> bool:
    return any(domain.structure == "ordered" for domain in form.parameters.values())


def category_levels(b: Builder, form: Form, value: Expr, column: Column) -> tuple[str, ...] | tuple[float, ...] | None:
    """An outcome's categories, unless its values are their numbers already."""
    if form.family.support is not CATEGORY:
        return None
    if column.text and is_ordered(form) and not column.ranked:
        raise of_values.text_without_order(value.span, column.text)
    counts_from_one = column.order and not column.ranked and all(x >= 1 and x.is_integer() for x in column.order)
    return None if counts_from_one or b.edition == 1 else column.levels()


def numbered(b: Builder, form: Form, value: Expr) -> Expr:
    """The value as its distribution counts it."""
    if form.family.support is not CATEGORY or not value.is_data:
        return value
    levels = category_levels(b, form, value, b.evaluate(value, False))
    return b.elementwise(LEVEL, [value], value.span, levels) if levels else value
