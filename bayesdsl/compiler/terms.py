"""The lines for data and for defined values, as terms of the log posterior."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.alignment import align, join_axes, mismatch
from bayesdsl.compiler.definitions import ModelScope
from bayesdsl.compiler.densities import Applied, apply_distribution, support_faults
from bayesdsl.compiler.lower.program import Term
from bayesdsl.compiler.matrices import combine
from bayesdsl.compiler.resolve import Line
from bayesdsl.compiler.scope import Scope
from bayesdsl.compiler.values import Axes, Value, by_row, shape_of
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.errors import ModelError, listing
from bayesdsl.graph.arrays import broadcast
from bayesdsl.graph.rows import select_rows
from bayesdsl.syntax.tree import Expression, Index, Name, Outcome, walk


class _CustomScope(Scope):
    outer: Scope

    def __init__(self, outer: Scope, outcome: Value) -> None:
        self.outer, self.outcome = outer, outcome

    def lookup(self, name: Name) -> Value:
        return self.outer.lookup(name)

    def is_data(self, expression: Expression) -> bool:
        return self.outer.is_data(expression) and not any(isinstance(node, Outcome) for node in walk(expression))


def target_value(scope: Scope, line: Line) -> Value:
    if line.is_element():
        return scope.number(Index(line.targets[0], line.indexes, line.statement.left.span))
    values = [scope.evaluate(target) for target in line.targets]
    for value in values:
        if (
            value.is_text
            and len(labels := value.as_column().labels()) <= 12
            and line.form
            and line.form.family.support.whole
        ):
            name = value.span.text
            hint = f'model one label, as in ({name} == "{labels[-1]}") ~ dbern(p), or number the categories from 1'
            raise ModelError(f"the outcome '{name}' is text, with the labels {listing(labels)}", value.span, hint)
    values = [scope.number(target) for target in line.targets] if any(value.is_text for value in values) else values
    if len(values) == 1:
        return values[0]
    return combine(scope, [replace(value, looped=bool(value.axes)) for value in values], line.span)


def outcome_name(scope: ModelScope, line: Line) -> str | None:
    """What the user calls the line's outcome; None if it is not data."""
    if not scope.outline.is_data(*line.targets):
        return None
    names = list(dict.fromkeys(line.target_names()))
    return ",".join(names) if len(names) == len(line.targets) else line.span.text


def rows_where(scope: ModelScope, line: Line, batch: Axes) -> np.ndarray | None:
    """Which rows meet the line's condition."""
    condition = line.statement.condition
    if condition is None:
        return None
    value = scope.number(condition).check()
    if not value.node.known:
        hint = "to mix over an unknown, write custom(log_mix(...))"
        raise ModelError(f"the condition '{condition.span.text}' must depend on known data only", condition.span, hint)
    if not batch:
        raise ModelError(
            f"this line treats '{line.span.text}' as one observation, so it cannot have a condition", condition.span
        )
    if value.axes and (len(value.axes) > 1 or join_axes(scope, batch[0], value.axes[0]) is None):
        raise mismatch(Value(value.node, batch, line.span), value, condition.span)
    return np.broadcast_to(value.node.value != 0, batch[0].size)


def on_rows(distribution: Distribution, batch_rank: int, length: int, rows: np.ndarray) -> Distribution:
    """The distribution for some of the rows."""
    ranks = [max(domain.rank, distribution.support.rank) for domain in distribution.form.parameters.values()] + [0, 0]
    pairs = zip(distribution.nodes(), ranks, strict=False)
    varying = [node for node, rank in pairs if node.ndim == batch_rank + rank and node.shape[0] == length]
    chosen = dict(zip(varying, select_rows(varying, rows), strict=True))
    return distribution.rewritten(lambda node: chosen.get(node, node))


def apply_line(scope: Scope, line: Line, value: Value) -> Applied:
    assert line.form
    applied = apply_distribution(scope, line.call, line.form, line.arguments, value, line.statement.truncation)
    if applied.wider:
        raise mismatch(value, applied.wider, line.call.span)
    return applied


def build_term(scope: ModelScope, line: Line) -> Term:
    value, outcome = target_value(scope, line), outcome_name(scope, line)
    observed = target_value(scope.fitted(), line) if outcome else value
    imputed = by_row(np.isnan(observed.node.value)) if outcome and not value.node.known else None
    distribution = custom = None
    if line.form is None:
        density = _CustomScope(scope, value).number(line.arguments["density"])
        parts, batch = [value, density], density.axes
        if len(value.axes) == 1 or not batch:
            batch = align(scope, [replace(value, axes=value.axes[:1]), density], line.call.span)[1]
        custom = broadcast(density.node, shape_of(batch))
    else:
        applied = apply_line(scope, line, value)
        distribution, parts, batch = applied.distribution, applied.parts, applied.batch
        if outcome:
            faults = support_faults(applied, observed, line.call.function.text)
            kept = (
                fault
                if imputed is None
                else replace(fault, bad=fault.bad & ~imputed if fault.bad.shape else fault.bad & ~imputed.any())
                for fault in faults
            )
            parts.append(replace(value, faults=tuple(kept)))
    needed = rows_where(scope, line, batch)
    for part in parts:
        part.check(needed)
    shape, node = shape_of(batch), value.node
    term = Term(line, outcome, node, distribution, custom, shape, None, shape[0] if shape else 1)
    if imputed is not None:
        term.scored = ~np.isnan(observed.node.value) if observed.node.shape == shape else ~imputed
    return term if needed is None else select_term_rows(term, np.flatnonzero(needed))


def select_term_rows(term: Term, rows: np.ndarray) -> Term:
    """The term for some of its rows."""
    count = term.shape[0]
    return replace(
        term,
        value=select_rows([term.value], rows)[0] if term.value.shape[:1] == (count,) else term.value,
        distribution=term.distribution and on_rows(term.distribution, len(term.shape), count, rows),
        custom=None if term.custom is None else select_rows([term.custom], rows)[0],
        shape=(len(rows), *term.shape[1:]),
        rows=rows if term.rows is None else term.rows[rows],
        scored=None if term.scored is None else term.scored[rows],
    )
