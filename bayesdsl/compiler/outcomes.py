"""Outcomes as variables to simulate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bayesdsl.compiler.alignment import elementwise
from bayesdsl.compiler.functions import INVERSE_LINKS
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.resolve import Line, Outline
from bayesdsl.compiler.summaries import REDUCTIONS
from bayesdsl.compiler.terms import apply_line, on_rows, rows_where, target_value
from bayesdsl.compiler.values import Value, shape_of
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.errors import ModelError
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, apply, as_node, constant, placeholder
from bayesdsl.syntax.tree import Call, Expression, Name, Number, Operation, Unary, children

if TYPE_CHECKING:
    from bayesdsl.compiler.prediction import Prediction

_INVERSES: dict[str, Callable[[Node], Node]] = INVERSE_LINKS | {
    "sqrt": maths.square,
    "log1p": maths.expm1,
    "log10": lambda x: apply("pow", 10, x),
    "log2": lambda x: apply("pow", 2, x),
}
_RESCALINGS = {"standardize": ("mean", "sd"), "scale": ("mean", "sd"), "center": ("mean",), "normalize": ("min", "max")}


@dataclass(frozen=True, eq=False)
class Simulated:
    value: Value
    # Its expectation given the parameters, where that has a formula; otherwise the simulated value.
    expected: Node
    # The rows that its lines cover, if they have conditions.
    rows: np.ndarray | None = None

    @property
    def average(self) -> Node:
        """The expectation, averaged over rows."""
        node = self.expected if self.rows is None else arrays.take(self.expected, self.rows)
        return arrays.sum_over(node, 0) / node.shape[0] if node.shape else node


Undo = Callable[[Node], Node]


def invert(scope: Prediction, target: Expression) -> tuple[str, Undo | None]:
    """The name under which an outcome is simulated, and how to undo its transformation, if it has one."""
    steps: list[Undo] = []
    inner: Expression | None = target
    while inner is not None and not isinstance(inner, Name):
        inner = _peel(scope, inner, steps)
    if inner is None:
        return target.span.text, None

    def undo(node: Node) -> Node:
        for step in steps:
            node = step(node)
        return node

    return inner.text, undo if steps else None


def _peel(scope: Prediction, node: Expression, steps: list[Undo]) -> Expression | None:
    """The operand that varies by row, after noting the step that recovers it."""
    fitted = scope.fitted()
    if isinstance(node, Unary) and node.operator == "-":
        steps.append(Node.__neg__)
        return node.operand
    if isinstance(node, Call) and len(node.arguments) == 1:
        function = node.function.text
        if function in _INVERSES:
            steps.append(_INVERSES[function])
        elif function in _RESCALINGS:
            calls = (replace(node, function=replace(node.function, text=name)) for name in _RESCALINGS[function])
            origin, *units = (fitted.number(call).node for call in calls)
            unit = units[0] - origin if function == "normalize" else units[0] if units else as_node(1)
            steps.append(lambda x: origin + unit * x)
        return node.arguments[0] if function in _INVERSES or function in _RESCALINGS else None
    if isinstance(node, Operation) and len(node.operands) == 2 and node.operators[0] in ("+", "-", "*", "/"):
        sign, (left, right) = node.operators[0], node.operands
        if sign in "+*" and isinstance(left, Number):
            left, right = right, left
        other = fitted.number(right).node
        undo = {"+": Node.__sub__, "-": Node.__add__, "*": Node.__truediv__, "/": Node.__mul__}[sign]
        steps.append(lambda x: undo(x, other))
        return None if other.shape else left
    return None


def _refuse_self_reference(scope: Prediction, name: str, line: Line, parts: Sequence[Expression]) -> None:
    outline = scope.outline
    sources = outline.reach(*line.targets) if len(line.targets) == 1 else {}
    columns = [text for text in sources if outline.is_column(text)]
    own = {name, *(columns if len(columns) == 1 else ())}
    if use := next((use for text, use in live_names(outline, parts).items() if text in own), None):
        problem = f"'{name}' cannot be simulated, because its own line uses it"
        raise ModelError(
            problem, use.span, "give what the line needs as a column of its own, such as the number of trials"
        )


def live_names(outline: Outline, expressions: Sequence[Expression]) -> dict[str, Name]:
    """The names that the expressions use, leaving out those inside frozen summaries such as mean(y)."""
    found: dict[str, Name] = {}
    pending = list(expressions)
    for node in pending:
        if isinstance(node, Name) and node.text not in found:
            found[node.text] = node
            if node.text in outline.definitions:
                pending.append(outline.definitions[node.text].statement.right)
        elif not (isinstance(node, Call) and node.function.text in REDUCTIONS and outline.is_data(node)):
            pending.extend(children(node))
    return found


def simulate_outcome(scope: Prediction, name: str, lines: Sequence[Line]) -> Simulated:
    for line in lines:
        if line.form is None or line.form.family.draw is None:
            hint = "a log density does not say how to draw from it; name the other outcomes with vars="
            raise ModelError(
                f"'{name}' has a {line.call.function.text} line, which cannot be simulated", line.call.span, hint
            )
    if len(lines) > 1 and not all(line.statement.condition for line in lines):
        problem = f"'{name}' has two distributions, here and on line {lines[0].span.line}"
        raise ModelError(problem, lines[1].span, "keep one, or give each a condition, as in y | x > 0 ~ ...")
    pieces = [_simulate_line(scope, name, line) for line in lines]
    if pieces[0][1] is None:
        return pieces[0][0]
    axes = pieces[0][0].value.axes
    covered = np.concatenate([rows for _, rows in pieces])
    # Rows that no line covers take the NaN at the end.
    source = np.full(axes[0].size, len(covered))
    source[covered] = np.arange(len(covered))
    gap = constant(np.full((1, *shape_of(axes[1:])), np.nan))
    value, expected = (
        arrays.take(arrays.concat([*nodes, gap], 0), source)
        for nodes in zip(*((piece.value.node, piece.expected) for piece, _ in pieces), strict=True)
    )
    return Simulated(Value(value, axes, lines[0].span), expected, covered)


def _simulate_line(scope: Prediction, name: str, line: Line) -> tuple[Simulated, np.ndarray | None]:
    place, undo = next(
        (place, undo) for place, (own, undo) in enumerate(invert(scope, t) for t in line.targets) if own == name
    )
    means = next(iter(line.arguments.values()))
    separate = (
        len(line.targets) > 1
        and line.form is not None
        and line.form.family is MULTI_NORMAL
        and not line.statement.condition
    )
    if (
        separate
        and isinstance(means, Call)
        and means.function.text == "c"
        and len(means.arguments) == len(line.targets)
    ):
        # The residuals are drawn together and each mean added in turn, so one outcome may predict another.
        keyword = next(iter(line.arguments))
        residuals = replace(line, arguments=line.arguments | {keyword: Number(0.0, means.span)})
        _refuse_self_reference(scope, name, line, [means.arguments[place], *residuals.arguments.values()])
        noise, _, rows = _variable(scope, residuals, line)
        noise = Value(arrays.pick(noise.node, place), noise.axes[:-1], line.targets[place].span)
        mean = scope.number(means.arguments[place]).check()
        value = elementwise(scope, Node.__add__, [noise, mean], noise.span)
        expected = arrays.broadcast(mean.node, value.node.shape)
    else:
        _refuse_self_reference(scope, name, line, line.right_side())
        value, expected, rows = _variable(scope, line, line)
        if len(line.targets) > 1:
            value, expected = (
                Value(arrays.pick(value.node, place), value.axes[:-1], value.span),
                arrays.pick(expected, place),
            )
    if undo:
        expected = undo(value.node)
        value = replace(value, node=expected)
    return Simulated(replace(value, looped=False), expected), rows


def _variable(scope: Prediction, line: Line, key: Line) -> tuple[Value, Node, np.ndarray | None]:
    """The line's draw and its mean, in the rows where the line holds, and those rows."""
    if key in scope.line_draws:
        return scope.line_draws[key]
    fitted = target_value(scope.fitted(), line)
    axes = tuple(map(scope.resize, fitted.axes))
    value = Value(placeholder("", shape_of(axes)), axes, line.span, fitted.looped)
    applied = apply_line(scope, line, value)
    needed = rows_where(scope, line, applied.batch)
    for part in applied.parts:
        part.check(needed)
    distribution, shape, rows = applied.distribution, shape_of(axes), None
    if needed is not None:
        rows = np.flatnonzero(needed)
        distribution, shape = on_rows(distribution, len(applied.batch), shape[0], rows), (len(rows), *shape[1:])
    if 0 in shape:
        node = expected = constant(np.zeros(shape))
    else:
        node = expected = placeholder(scope.key_for(f"line {len(scope.line_draws)} {line.span.start}"), shape)
        scope.variables.append(Variable(node, axes, distribution, line.span, (line.span.text,)))
        if distribution.family.mean and not distribution.is_cut:
            expected = arrays.broadcast(distribution.family.mean(*distribution.arguments), shape)
    scope.line_draws[key] = replace(value, node=node), expected, rows
    return scope.line_draws[key]
