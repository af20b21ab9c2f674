"""The pass for lines about some elements of a parameter, such as d[c("none", "placebo")] <- 0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.calls import is_distribution
from bayesdsl.compiler.frontend.timeline import StatementIndex, is_literal, lookups
from bayesdsl.compiler.messages import of_parameters as say
from bayesdsl.graph.node import ordered
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Statement, Text


def with_single_labels(statements: Sequence[Statement]) -> Sequence[Statement]:
    """A line for each label in a set of labels, since text makes no vector."""
    for statement in statements:
        _refuse_tie(statement, statements)
    return [line for statement in statements for line in _one_for_each_label(statement)]


def _listed(node: Expression | None) -> tuple[Expression, ...]:
    return node.arguments if isinstance(node, Call) and node.function.text == "c" else ()


def _one_for_each_label(statement: Statement) -> list[Statement]:
    left = statement.left
    if isinstance(left, Index):
        for place, index in enumerate(left.indexes):
            if not ((labels := _listed(index)) and all(isinstance(label, Text) for label in labels)):
                continue
            values = _listed(statement.right) or (statement.right,) * len(labels)
            # With a whole axis beside the labels, c( ) could run along either.
            is_in_doubt = _listed(statement.right) and not all(is_literal(x) for x in left.indexes if x is not index)
            if len(values) != len(labels) or is_in_doubt:
                raise say.values_for_labels(statement.right.span, len(labels))
            lines = (
                replace(
                    statement,
                    left=replace(left, indexes=(*left.indexes[:place], x, *left.indexes[place + 1 :])),
                    right=y,
                )
                for x, y in zip(labels, values, strict=True)
            )
            return [single for line in lines for single in _one_for_each_label(line)]
    return [statement]


def _refuse_tie(statement: Statement, statements: Sequence[Statement]) -> None:
    """Only the step of a sequence may be defined from another element, and that must be an earlier one."""
    match statement.left:
        case Index(Name(name), (own,)) if isinstance(own, Number | Text) and not is_distribution(statement.right):
            uses = [node for other, node in lookups(statement.right) if other == name]
        case _:
            return
    for use in uses:
        step = use.indexes[0]
        if isinstance(own, Number) and isinstance(step, Number) and step.value < own.value:
            continue
        line_index = StatementIndex([line for line in statements if line is not statement], (), None)
        if name not in ordered(line_index.uses(name), line_index.uses):
            raise say.element_from_another(statement.left.span, use.span)
