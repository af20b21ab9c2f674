"""The `~` lines for data and for defined values."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.frontend.expressions import FITTED, PLAIN, Context, Typer
from bayesdsl.compiler.frontend.modifiers import as_angle, with_modifiers
from bayesdsl.compiler.frontend.outline import Outline, Tilde
from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import LEVEL, Expr, Law
from bayesdsl.compiler.ir.sites import Line
from bayesdsl.compiler.library import laws, vectors
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.messages import of_shapes, of_values
from bayesdsl.data.columns import Column
from bayesdsl.distributions.circular import ANGLE
from bayesdsl.distributions.family import CATEGORY, Form
from bayesdsl.syntax.tree import Expression, Index

# A larger number is no category, and is refused as such later.
_MOST_CATEGORIES = 10_000
_TESTS = ("<", "<=", ">", ">=", "==", "!=", "&", "|", "!")


def law_of(typer: Typer, line: Tilde, value: Expr, context: Context) -> Expr:
    assert line.form
    lower, upper = line.ends
    cut = line.statement.truncation
    law = Law(line.call.function.text, line.form, value.span, cut.span if cut else None, (bool(lower), bool(upper)))
    args = [typer.number(part, context) for part in (*line.arguments.values(), lower, upper) if part]
    return laws.applied(typer.builder, law, value, args, line.call.span, exact=True)[0]


def _is_ordered(form: Form) -> bool:
    return any(domain.structure == "ordered" for domain in form.parameters.values())


def category_levels(b: Builder, form: Form, value: Expr, column: Column) -> tuple[str, ...] | tuple[float, ...] | None:
    """An outcome's categories, unless its values are their numbers already."""
    if form.family.support is not CATEGORY:
        return None
    if column.text and _is_ordered(form) and not column.ranked:
        raise of_values.text_without_order(value.span, column.text)
    counts_from_one = column.order and not column.ranked and all(x >= 1 and x.is_integer() for x in column.order)
    return None if counts_from_one or b.edition == 1 else column.levels()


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
        if form and form.family.support is CATEGORY and target.is_data:
            levels = category_levels(b, form, target, b.evaluate(target, False))
            target = b.elementwise(LEVEL, [target], target.span, levels) if levels else target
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
    count = vector.dims[-1].size + _is_ordered(form)
    if value.op is LEVEL and count != max(2, len(value.attr)):
        raise of_shapes.wrong_category_count(value.span, value.attr, vector.span, count)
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
    if b.edition > 1 and test.op.name not in _TESTS:
        values = b.evaluate(test, False).values
        if len(others := values[(values != 0) & (values != 1) & ~np.isnan(values)]):
            raise of_values.condition_not_binary(test.span, float(others.ravel()[0]))
    return test
