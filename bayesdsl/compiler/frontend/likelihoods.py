"""The `~` lines for data and for defined values."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.frontend.expressions import FITTED, PLAIN, Context, Typer
from bayesdsl.compiler.frontend.modifiers import as_angle, with_modifiers
from bayesdsl.compiler.frontend.outline import Outline, Tilde
from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import LEVEL, SITE, Expr, Law
from bayesdsl.compiler.ir.sites import Line
from bayesdsl.compiler.library import laws, vectors
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.library.categories import category_levels, is_ordered, numbered
from bayesdsl.compiler.messages import of_shapes, of_values
from bayesdsl.data.labels import as_label, is_reordering, same_labels
from bayesdsl.distributions.circular import ANGLE
from bayesdsl.distributions.family import CATEGORY, Form
from bayesdsl.syntax.tree import Expression, Index

# A larger number is no category, and is refused as such later.
_MOST_CATEGORIES = 10_000


def law_of(typer: Typer, line: Tilde, value: Expr, context: Context) -> Expr:
    assert line.form
    lower, upper = line.ends
    cut = line.statement.truncation
    law = Law(line.call.function.text, line.form, value.span, cut.span if cut else None, (bool(lower), bool(upper)))
    args = [typer.number(part, context) for part in (*line.arguments.values(), lower, upper) if part]
    return laws.applied(typer.builder, law, value, args, line.call.span, exact=True)[0]


def category_count(typer: Typer, form: Form, target: Expression, condition: Expression | None) -> int:
    """The declared levels or, without any, the largest number in the rows of the line."""
    b, value = typer.builder, typer.typed(target, FITTED)
    test = typer.number(condition, FITTED) if condition and typer.is_data(condition) and b.edition > 1 else None
    if test and not (test.dims and len(value.dims) == len(test.dims) and b.unify(value.dims[0], test.dims[0])):
        test = None
    column = b.evaluate(value, False)
    if levels := category_levels(b, form, value, column):
        return max(2, len(levels))
    values = column.values[b.evaluate(test, False).values == 1] if test else column.values
    values = np.append(values, (column.order or ()) if b.edition > 1 else ())
    return int(np.max(values, initial=2, where=np.isfinite(values) & (values < _MOST_CATEGORIES)))


def target_value(typer: Typer, line: Tilde) -> tuple[tuple[Expr, ...], Expr]:
    """What the line describes: each target, and all of them as one value."""
    b, form = typer.builder, line.form
    written = [Index(line.targets[0], line.indexes, line.statement.left.span)] if line.is_element() else line.targets
    targets = []
    for target in (typer.typed(node, PLAIN) for node in written):
        target = numbered(b, form, target) if form else target
        if (
            target.is_text
            and form
            and form.family.support.whole
            and len(labels := b.evaluate(target, False).labels()) <= 12
        ):
            raise of_values.text_outcome(target.span, labels)
        is_angle = form and form.family.support is ANGLE
        targets.append(as_angle(b, b.number(target)) if is_angle else b.number(target))
    if len(targets) == 1:
        return (targets[0],), targets[0]
    return tuple(targets), vectors.combine(b, [replace(x, looped=bool(x.dims)) for x in targets], line.span)


def typed_line(outline: Outline, typer: Typer, line: Tilde) -> Line:
    b, (targets, value) = typer.builder, target_value(typer, line)
    involves_data = outline.involves_data(line)
    if (
        involves_data
        and value.dims
        and b.find(value.dims[0]).kind == "rows"
        and not any(x in outline.parameters for x in line.target_names())
    ):
        b.noting(value.dims[0], "observed", "per row")
        if b.edition == 1:
            # Outcomes that were equally long were then one table.
            b.unify(b.outcome_rows.setdefault(value.dims[0].size, value.dims[0]), value.dims[0])
    if line.form is None:
        if value.dims:
            b.noting(value.dims[0], "terms")
        density = typer.number(line.arguments["density"], Context(outcome=value))
        batch = density.dims
        if len(value.dims) == 1 or not batch:
            batch = b.line_up([replace(value, dims=value.dims[:1]), density], line.call.span).dims
    else:
        density = law_of(typer, line, value, PLAIN)
        batch = laws.batch_of(density)
        _check_categories(b, line.form, value, density)
        if len(targets) > 1 and all(x.op is SITE for x in targets):
            b.orders.append((value.dims[-1], tuple(x.attr for x in targets)))
    names = list(dict.fromkeys(line.target_names()))
    outcome = ",".join(names) if len(names) == len(line.targets) else line.span.text
    is_data = outline.is_data(*line.targets)
    condition = _condition(typer, line, replace(value, dims=batch, span=line.span), batch)
    typed = Line(
        line.span,
        targets,
        value,
        density,
        condition,
        batch,
        outcome if is_data else None,
        involves_data,
        line.call.span,
    )
    return with_modifiers(typer, line, typed)


def _check_categories(b: Builder, form: Form, value: Expr, law: Expr) -> None:
    if form.family.support is not CATEGORY:
        return
    vector = law.args[len(form.parameters) - 1]
    count = vector.dims[-1].size + is_ordered(form)
    if value.op is LEVEL and count != max(2, len(value.attr)):
        raise of_shapes.wrong_category_count(value.span, value.attr, vector.span, count)
    choices = b.find(vector.dims[-1])
    if value.op is LEVEL and not is_ordered(form):
        levels = tuple(map(as_label, value.attr))
        b.orders.append((choices, levels))
        if choices.labels and is_reordering(choices.labels, levels) and not same_labels(choices.labels, levels):
            raise of_shapes.categories_in_another_order(vector.span, choices.labels, levels)
    if b.edition > 1 and value.dims and b.same(choices, value.dims[0]) and "pinned" in b.traits(choices):
        raise of_shapes.categories_across_rows(vector.span)
    rows = value.dims[0].size if value.dims else 0
    too_many = b.edition > 1 and len(vector.dims) == 1 and 20 < rows < count and value.is_data
    # Vectors as long as the rows were joined end to end, and the data use hardly any of those categories.
    if too_many and np.nanmax(b.evaluate(value, False).values) <= count // rows + count % rows:
        raise of_shapes.rows_as_categories(vector.span, count)


def _condition(typer: Typer, line: Tilde, subject: Expr, batch: Dims) -> Expr | None:
    if line.statement.condition is None:
        return None
    b, test = typer.builder, typer.number(line.statement.condition, PLAIN)
    if not test.is_data:
        raise of_values.condition_on_unknown(test.span)
    if not batch:
        raise of_shapes.condition_on_one_observation(line.span, test.span)
    if test.dims and (len(test.dims) > 1 or not b.unify(batch[0], test.dims[0])):
        raise b.mismatch(subject, test, test.span)
    return typer.binary(test)
