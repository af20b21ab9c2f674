"""The `~` lines for data and for defined values."""

from __future__ import annotations

import math
from dataclasses import replace

from bayesdsl.compiler.frontend.infer.scope import Scope
from bayesdsl.compiler.frontend.infer.typer import FITTED, PLAIN, Context
from bayesdsl.compiler.frontend.outline import Tilde
from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import Expr, kind_of
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import Law, Level, Ref
from bayesdsl.compiler.library import laws, vectors
from bayesdsl.compiler.library.broadcasting import elementwise, from_cells, meet
from bayesdsl.compiler.library.categories import category_levels, numbered
from bayesdsl.compiler.library.operators import ANGLES, MULTIPLY
from bayesdsl.compiler.messages import of_modifiers, of_shapes, of_values
from bayesdsl.data.labels import as_label, is_reordering, same_labels
from bayesdsl.distributions.circular import ANGLE
from bayesdsl.distributions.family import Form
from bayesdsl.syntax.tree import Expression, Index

# A larger number is no category, and is refused as such later.
_MOST_CATEGORIES = 10_000


def law_of(scope: Scope, line: Tilde, value: Expr, context: Context) -> Law:
    """Types the right side of a `~` line, as the distribution of `value`."""
    assert line.form
    (lower, upper), cut = line.ends, line.statement.truncation
    law = Law(
        function=line.call.function.text, form=line.form, subject=value.span, span=line.call.span,
        cut=cut.span if cut else None, has_ends=(bool(lower), bool(upper)),
    )  # fmt: skip
    args = [scope.number(part, context) for part in (*line.arguments.values(), lower, upper) if part]
    if context.grid and value.dims[:1] != (context.grid,):
        args = [from_cells(scope, arg) for arg in args]
    return laws.applied(scope, law, value, args, exact=True)


def category_count(scope: Scope, form: Form, target: Expression, condition: Expression | None) -> int:
    """Counts an outcome's categories: its declared levels or, without any, the largest number in the line's rows."""
    value = scope.typed(target, FITTED)
    if levels := category_levels(scope, form, value):
        return max(2, len(levels))
    declared = scope.describe(value).order
    test = scope.number(condition, FITTED) if condition and scope.is_data(condition) else None
    if test and test.dims and len(value.dims) == len(test.dims) and scope.unify(value.dims[0], test.dims[0]):
        value = elementwise(scope, MULTIPLY, [value, scope.condition(test)], value.span)
    return int(max([2, *(x for x in (*scope.describe(value).numbers, *declared) if x < _MOST_CATEGORIES)]))


def target_value(scope: Scope, line: Tilde) -> tuple[tuple[Expr, ...], Expr]:
    """What the line describes: each target, and all of them as one value."""
    written = [Index(line.targets[0], line.indexes, line.statement.left.span)] if line.is_element() else line.targets
    targets = tuple(_target(scope, line.form, scope.typed(node, PLAIN)) for node in written)
    if len(targets) == 1:
        return targets, targets[0]
    return targets, vectors.join(scope, [replace(x, kind=kind_of(len(x.dims[1:]))) for x in targets], line.span)


def _target(scope: Scope, form: Form | None, target: Expr) -> Expr:
    target = numbered(scope, form, target) if form else target
    support = form.family.support if form else None
    if target.is_text and support and support.whole and len(labels := scope.describe(target).labels) <= 12:
        raise of_values.text_outcome(target.span, labels)
    target = scope.numeric(target)
    if support is not ANGLE or not target.is_data:
        return target
    # Angles from 0 to 2 pi are read as from -pi to pi, and simulated as they were given.
    angles = scope.describe(target).numbers
    is_wrapped = len(angles) and max(-angles[0], angles[-1]) > math.pi
    return elementwise(scope, ANGLES[bool(angles[0] >= 0)], [target], target.span) if is_wrapped else target


def typed_line(scope: Scope, line: Tilde) -> Line:
    """Types a `~` line that is no prior, with its condition and its modifiers."""
    outline, (targets, value) = scope.outline, target_value(scope, line)
    involves_data, names = outline.involves_data(line), list(dict.fromkeys(line.target_names()))
    has_rows = value.dims and scope.find(value.dims[0]).kind == "rows"
    if involves_data and has_rows and not any(name in outline.parameters for name in names):
        scope.noting(value.dims[0], "observed", "per row")
    if line.form is None:
        if value.dims:
            scope.noting(value.dims[0], "terms")
        density = scope.number(line.arguments["density"], Context(outcome=value))
        batch = density.dims
        if len(value.dims) == 1 or not batch:
            rows = replace(value, dims=value.dims[:1], kind=kind_of(len(value.dims[:1])))
            batch = meet(scope, [rows, density], line.call.span).dims
    else:
        density = law = law_of(scope, line, value, PLAIN)
        batch = law.terms
        _check_categories(scope, value, law)
        if len(targets) > 1 and len(plain := [x.name for x in targets if isinstance(x, Ref)]) == len(targets):
            scope.orders.append((value.dims[-1], tuple(plain)))
    outcome = ",".join(names) if len(names) == len(line.targets) else line.span.text
    condition = _condition(scope, line, _terms(value, batch, line), batch)
    typed = Line(
        line.span, targets, value, density, condition, batch, outcome if outline.is_data(*line.targets) else None,
        involves_data, line.call.span, is_restricted=condition is not None,
    )  # fmt: skip
    return _with_modifiers(scope, line, typed) if line.statement.modifiers else typed


def _terms(value: Expr, batch: Dims, line: Tilde) -> Expr:
    """A stand-in for the terms of a line, in a message."""
    return replace(value, dims=batch, kind=kind_of(len(batch)), span=line.span)


def _check_categories(scope: Scope, value: Expr, law: Law) -> None:
    form = law.form
    if not form.family.categories:
        return
    vector = law.args[len(form.parameters) - 1]
    is_ordered = form.family.categories == "ordered"
    count, choices = vector.dims[-1].size + is_ordered, scope.find(vector.dims[-1])
    if isinstance(value, Level) and count != max(2, len(value.levels)):
        raise of_shapes.wrong_category_count(value.span, value.levels, vector.span, count)
    if isinstance(value, Level) and not is_ordered:
        levels = tuple(map(as_label, value.levels))
        scope.orders.append((choices, levels))
        if choices.labels and is_reordering(choices.labels, levels) and not same_labels(choices.labels, levels):
            raise of_shapes.categories_in_another_order(vector.span, choices.labels, levels)
    if value.dims and scope.same(choices, value.dims[0]) and "pinned" in scope.traits(choices):
        raise of_shapes.categories_across_rows(vector.span)
    rows = value.dims[0].size if value.dims else 0
    too_many = len(vector.dims) == 1 and 20 < rows < count and value.is_data
    # Vectors as long as the rows were joined end to end, and the data use hardly any of those categories.
    if too_many and scope.describe(value).numbers.max(initial=0) <= count // rows + count % rows:
        raise of_shapes.rows_as_categories(vector.span, count)


def _condition(scope: Scope, line: Tilde, subject: Expr, batch: Dims) -> Expr | None:
    if line.statement.condition is None:
        return None
    test = scope.number(line.statement.condition, PLAIN)
    if not test.is_data:
        raise of_values.condition_on_unknown(test.span)
    if not batch:
        raise of_shapes.condition_on_one_observation(line.span, test.span)
    if test.dims and (len(test.dims) > 1 or not scope.unify(batch[0], test.dims[0])):
        raise scope.mismatch(subject, test, test.span)
    return scope.condition(test)


def _with_modifiers(scope: Scope, written: Tilde, line: Line) -> Line:
    modifiers = {}
    for name, node in written.modifiers.items():
        modifiers[name] = x = scope.number(node, PLAIN)
        _check_modifier(name, written, line, x)
        if not x.is_data:
            raise of_modifiers.modifier_of_unknown(name, x.span)
        rows = line.batch[: len(x.dims)]
        if len(rows) < len(x.dims) or not all(map(scope.unify, rows, x.dims)):
            raise scope.mismatch(_terms(line.value, line.batch, written), x, x.span)
    return replace(line, modifiers=modifiers)


def _check_modifier(name: str, written: Tilde, line: Line, argument: Expr) -> None:
    support, is_level = written.form.family.support if written.form else None, isinstance(line.value, Level)
    if not line.outcome:
        raise of_modifiers.modifier_on_a_prior(written.statement.modifiers[0], line.span)
    if name == "weights":
        if support and support.rank and not line.batch:
            raise of_modifiers.weights_on_one_observation(line.span, argument.span)
    elif not (written.form and written.form.family.log_tail) or support is ANGLE:
        raise of_modifiers.cannot_be_censored(written.call, argument.span)
    elif name == "upper" and (is_level or (not isinstance(line.value, Ref) and isinstance(argument, Ref))):
        raise of_modifiers.upper_on_another_scale(line.span, argument.span, is_level)
