"""Expressions to values."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from bayesdsl.compiler import functions, indexing, matrices
from bayesdsl.compiler.alignment import align, elementwise
from bayesdsl.compiler.scope import Scope, at
from bayesdsl.compiler.values import Axis, Value, check_size, derive
from bayesdsl.data.columns import Column
from bayesdsl.errors import ModelError, Span, listing, suggest
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant
from bayesdsl.syntax.tree import Call, Expression, Index, Name, Number, Operation, Outcome, Text, Unary

# A sum with this many terms of the form b*x becomes one matrix product.
_PRODUCT_TERMS = 6


def _truth(x: Node) -> Node:
    return 1 - maths.equal(x, 0)


def _subtract(a: Node, b: Node) -> Node:
    is_one = a.known and not a.shape and a.value == 1
    return maths.complement(b) if is_one and b.op in ("logistic", "ndtr") else a - b


def _logical(decisive: float) -> Callable[[Node, Node], Node]:
    """As in R, one decisive operand settles the result even if the other is missing."""

    def combine(a: Node, b: Node) -> Node:
        a, b = _truth(a), _truth(b)
        result = maths.maximum(a, b) if decisive else a * b
        if not result.known:
            return result
        return constant(np.where((a.value == decisive) | (b.value == decisive), decisive, result.value))

    return combine


_OPERATORS: dict[str, Callable[[Node, Node], Node]] = {
    "+": operator.add, "-": _subtract, "*": operator.mul, ".*": operator.mul, "/": operator.truediv,
    "./": operator.truediv, "^": maths.power, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge, "==": maths.equal, "!=": lambda a, b: 1 - maths.equal(a, b), "&": _logical(0), "|": _logical(1),
}  # fmt: skip
_UNARY: dict[str, Callable[[Node], Node]] = {"-": operator.neg, "+": lambda x: x, "!": lambda x: maths.equal(x, 0)}


def evaluate(scope: Scope, expression: Expression) -> Value:
    span = expression.span
    match expression:
        case Name():
            return scope.lookup(expression)
        case Number():
            return Value(constant(expression.value), (), span)
        case Text():
            return Value(constant(0), (), span, column=Column(np.array(0.0), (expression.value,)))
        case Unary():
            operands = [scope.number(expression.operand)]
            _check_truth_values(scope, expression.operator, operands)
            return elementwise(scope, _UNARY[expression.operator], operands, span)
        case Call():
            return functions.call(scope, expression)
        case Index():
            return indexing.index(scope, expression)
        case Outcome():
            if scope.outcome is None:
                raise ModelError("'!Y' means the outcome only inside custom( )", span)
            return at(scope.outcome, span)
    return _operation(scope, expression)


def _operation(scope: Scope, node: Operation) -> Value:
    sign = node.operators[0]
    if sign == "%*%":
        return matrices.product_chain(scope, node)
    if sign == ":":
        return _range(scope, node)
    if sign in ("==", "!="):
        sides = [scope.evaluate(operand) for operand in node.operands]
        if any(side.is_text for side in sides):
            _check_label_occurs(scope, *node.operands)
            _check_label_occurs(scope, *node.operands[::-1])
            sides = _as_shared_codes(sides[0], sides[1], node.span)
        return elementwise(scope, _OPERATORS[sign], sides, node.span)
    result, *rest = values = [scope.number(operand) for operand in node.operands]
    _check_truth_values(scope, sign, values)
    if sign in "+-" and len(values) >= _PRODUCT_TERMS and not any(value.looped for value in values):
        return _long_sum(scope, node, values)
    for place, (sign, value) in enumerate(zip(node.operators, rest, strict=True), 1):
        span = node.span if place == len(rest) else node.operands[0].span.to(value.span)
        if sign == "*" and matrices.is_stan_product(result, value, span):
            result = matrices.product(scope, result, value, span)
        else:
            result = elementwise(scope, _OPERATORS[sign], [result, value], span)
    return result


def _check_truth_values(scope: Scope, sign: str, operands: list[Value]) -> None:
    """A continuous value is true everywhere but at exactly 0, where the density would have a false spike."""
    for value in operands if sign in ("&", "|", "!") else ():
        if scope.varies_smoothly(value.node):
            problem = f"'{value.span.text}' depends on a continuous parameter, so it is not true or false"
            raise ModelError(problem, value.span, f"compare it with something, as in ({value.span.text} > 0)")


def _long_sum(scope: Scope, node: Operation, values: list[Value]) -> Value:
    terms, axes, _ = align(scope, values, node.span)
    others, slopes, columns = [], [], []
    for sign, term in zip(("+", *node.operators), terms, strict=True):
        slope, column = sorted(term.inputs, key=lambda x: x.ndim) if term.op == "mul" else (term, term)
        if not slope.shape and column.ndim == 1 and column.known:
            slopes.append(slope)
            columns.append(column if sign == "+" else -column)
        else:
            others.append(term if sign == "+" else -term)
    if len(slopes) >= _PRODUCT_TERMS:
        others.append(arrays.matmul(arrays.stack(columns), arrays.stack(slopes)))
    else:
        others.extend(map(operator.mul, slopes, columns))
    return derive(functools.reduce(operator.add, others), axes, node.span, values)


def _range(scope: Scope, node: Operation) -> Value:
    if len(node.operands) > 2:
        raise ModelError(f"'{node.span.text}' is not a range", node.span, "a range has one colon, as in 1:4")
    first, last = (scope.whole_number(end, "the end of a range", least=0) for end in node.operands)
    check_size((abs(last - first) + 1,), node.span)
    step = 1 if last >= first else -1
    return Value(constant(np.arange(first, last + step, step)), (Axis(abs(last - first) + 1),), node.span)


def _check_label_occurs(scope: Scope, column: Expression, label: Expression) -> None:
    """A misspelt label would otherwise give a test that is quietly false in every row."""
    if isinstance(label, Text) and scope.is_data(column):
        labels = scope.fitted().evaluate(column).as_column().text
        if labels is not None and label.value not in labels:
            hint = suggest(label.value, labels, f"its labels are {listing(labels)}")
            raise ModelError(f"'{column.span.text}' is never '{label.value}'", label.span, hint)
        present = scope.evaluate(column).as_column().labels() if labels is not None else ()
        if labels and (unseen := [str(other) for other in present if other not in labels]):
            hint = suggest(unseen[0], labels, f"its labels were {listing(labels)}")
            raise ModelError(
                f"'{column.span.text}' has the label '{unseen[0]}', which was not fitted", column.span, hint
            )


def _as_shared_codes(left: Value, right: Value, span: Span) -> list[Value]:
    """Two texts as numbers that are equal where the texts are."""
    first, second = (side.as_column().text if side.is_text else None for side in (left, right))
    if first is None or second is None:
        text, number = (right, left) if first is None else (left, right)
        problem = f"{text.span.text} is text, but is compared with {number.span.text}, which is a number"
        raise ModelError(problem, span, 'labels go in quotes and numbers do not: sex == "male", but male == 1')
    codes = {label: float(place) for place, label in enumerate(dict.fromkeys(first + second))}
    recoded = []
    for labels, side in ((first, left), (second, right)):
        table = np.array([*(codes[label] for label in labels), np.nan])
        node = constant(table[np.nan_to_num(side.node.value, nan=-1).astype(int)])
        recoded.append(derive(node, side.axes, side.span, [side], side.looped))
    return recoded
