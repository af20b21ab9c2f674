"""Which missing values become parameters, and their range."""

from __future__ import annotations

import math

from bayesdsl.compiler.frontend.expressions import FITTED, Typer
from bayesdsl.compiler.frontend.outline import Outline, Tilde
from bayesdsl.compiler.ir.expr import Limits, Unknown
from bayesdsl.compiler.messages import of_modifiers
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import CATEGORY
from bayesdsl.graph.node import Node, constant, placeholder
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Expression, Name


def imputing_line(outline: Outline, column: str, is_text: bool) -> Tilde | None:
    for line in outline.lines:
        own = any(isinstance(target, Name) and target.text == column for target in line.targets)
        if own and line.form and not line.statement.condition:
            if line.form.family.has_atom:
                raise of_modifiers.atom_as_unknown(column, line.call, is_column=True)
            support = line.form.family.support
            if support is CATEGORY or not (is_text or (support.whole and support.rank)):
                return line
    return None


def merged_columns(outline: Outline) -> set[str]:
    merged = (call.arguments[0] for call in outline.calls if call.function.text == "merge_missing")
    return {name.text for name in tree.names(*merged)}


def imputed_unknown(typer: Typer, key: str, line: Tilde) -> Unknown:
    """A discrete one gets its range from its line, row by row, when it is summed out."""
    assert line.form
    whole = line.form.family.support.whole
    return Unknown((key,), limits=() if whole else _imputed_limits(typer, line), whole=whole)


def _imputed_limits(typer: Typer, line: Tilde) -> tuple[Limits, ...]:
    """The fixed part of the line's range. The density itself excludes the rest."""
    form = line.form
    assert form

    def as_node(part: Expression) -> Node:
        value = typer.number(part, FITTED) if typer.is_data(part) else None
        return (
            constant(typer.builder.evaluate(value, False).values) if value and not value.dims else placeholder("", ())
        )

    def fixed(end: Node | None) -> float | None:
        return float(end.value) if end is not None and end.known and math.isfinite(end.value) else None

    ranges: list[Limits] = [(0.0 if form.half else form.family.support.lower, form.family.support.upper)]
    if form.family.bounds:
        lower, upper = Distribution(form, tuple(map(as_node, line.arguments.values()))).natural_range()
        ranges.append((fixed(lower), fixed(upper)))
    lower, upper = (as_node(end) if end else None for end in line.ends)
    return (*ranges, (fixed(lower), fixed(upper)))
