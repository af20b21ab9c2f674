"""Outcomes whose values are categories, and so are numbered by their levels."""

from __future__ import annotations

from bayesdsl.compiler.ir.dims import Levels
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Level
from bayesdsl.compiler.library.broadcasting import each
from bayesdsl.compiler.library.builder import Builder
from bayesdsl.compiler.messages import of_values
from bayesdsl.distributions.family import Form


def category_levels(b: Builder, form: Form, value: Expr) -> Levels | None:
    """An outcome's categories, unless its values are their numbers already."""
    if not form.family.categories or not value.is_data:
        return None
    column = b.describe(value)
    if column.is_text and form.family.categories == "ordered" and not column.is_ranked:
        raise of_values.text_without_order(value.span, column.texts)
    counts_from_one = column.order and not column.is_ranked and all(x >= 1 and x.is_integer() for x in column.order)
    return None if counts_from_one else column.levels


def numbered(b: Builder, form: Form, value: Expr) -> Expr:
    """The value as its distribution counts it."""
    levels = category_levels(b, form, value)
    return each(b, Level, [value], value.span, levels=levels) if levels else value
