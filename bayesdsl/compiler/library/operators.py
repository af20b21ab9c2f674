"""Arithmetic, comparison and logic."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from bayesdsl.compiler.ir.expr import Operator
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.branching import branch
from bayesdsl.graph.node import Node, apply, constant

# A sum with this many terms of the form b*x becomes one matrix product.
PRODUCT_TERMS = 6


def _subtract(a: Node, b: Node) -> Node:
    is_one = a.known and not a.shape and a.value == 1
    return maths.complement(b) if is_one and b.op in ("logistic", "ndtr") else a - b


def _logical(decisive: float) -> Callable[[Node, Node], Node]:
    """As in R, one decisive operand settles the result even if the other is missing."""

    def combine(a: Node, b: Node) -> Node:
        result = maths.maximum(a, b) if decisive else a * b
        if not result.known:
            return result
        return constant(np.where((a.value == decisive) | (b.value == decisive), decisive, result.value))

    return combine


ADD = Operator("+", operator.add, inverse=operator.sub, commutes=True)
SUBTRACT = Operator("-", _subtract, inverse=operator.add)
MULTIPLY = Operator("*", operator.mul, inverse=operator.truediv, commutes=True)
DIVIDE = Operator("/", operator.truediv, inverse=operator.mul)
IFELSE = Operator("ifelse", branch)

_OTHERS: dict[str, Callable[[Node, Node], Node]] = {
    "^": maths.power, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": maths.equal,
    "!=": lambda a, b: 1 - maths.equal(a, b), "&": _logical(0), "|": _logical(1),
    "%%": lambda a, b: a - b * apply("floor", a / b), "%/%": lambda a, b: apply("floor", a / b),
}  # fmt: skip
BINARY = {"+": ADD, "-": SUBTRACT, "*": MULTIPLY, ".*": MULTIPLY, "/": DIVIDE, "./": DIVIDE}
BINARY |= {sign: Operator(sign, code) for sign, code in _OTHERS.items()}
UNARY = {
    "-": Operator("negate", operator.neg, inverse=operator.neg),
    "+": Operator("plus", lambda x: x),
    "!": Operator("!", lambda x: 1 - x),
}

_NORMAL_CDF = functools.partial(apply, "ndtr")
# What each link on the left of a definition does to its right side.
INVERSE_LINKS = {
    "log": Operator("exp", maths.exp, inverse=maths.log, link="positive"),
    "logit": Operator("inv_logit", maths.logistic, link="probability"),
    "probit": Operator("pnorm", _NORMAL_CDF, link="probability"),
    "cloglog": Operator("inv_cloglog", lambda x: -maths.expm1(-maths.exp(x)), link="probability"),
    "exp": Operator("log", maths.log),
}


def long_sum(signs: Sequence[str]) -> Operator:
    def code(*terms: Node) -> Node:
        others, slopes, columns = [], [], []
        for sign, term in zip(("+", *signs), terms, strict=True):
            slope, column = sorted(term.inputs, key=lambda x: x.ndim) if term.op == "mul" else (term, term)
            if not slope.shape and column.ndim == 1 and column.known:
                slopes.append(slope)
                columns.append(column if sign == "+" else -column)
            else:
                others.append(term if sign == "+" else -term)
        if len(slopes) >= PRODUCT_TERMS:
            others.append(arrays.matmul(arrays.stack(columns), arrays.stack(slopes)))
        else:
            others.extend(map(operator.mul, slopes, columns))
        return functools.reduce(operator.add, others)

    return Operator("sum of terms", code)
