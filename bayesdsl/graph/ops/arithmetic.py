"""Elementwise primitives: arithmetic, the elementary functions, comparison and choice."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesdsl.graph.backends.jax_ops import choose, from_lax
from bayesdsl.graph.lazy import lax
from bayesdsl.graph.maths import equal, exp, log, logistic, square, where
from bayesdsl.graph.node import Node, apply
from bayesdsl.graph.op import (
    IN_ALL,
    IN_EITHER,
    IN_FIRST,
    OPS,
    UNLIMITED,
    Array,
    GradientRule,
    Limits,
    Op,
    Traced,
    between,
    define,
    define_elementwise,
)
from bayesdsl.graph.ops import logarithms

LimitsOf = Callable[[Node], Limits]
_UNIT = between(0.0, 1.0)
_NONNEGATIVE = between(0.0, math.inf)


def _define(name: str, numpy: Callable[..., Array], *rules: GradientRule | None, **facts: Any) -> None:
    """A primitive that `lax` has under the same name."""
    define_elementwise(name, numpy, from_lax(name), *rules, **facts)


def _sum_limits(node: Node, limits_of: LimitsOf) -> Limits:
    (low, high), (other_low, other_high) = map(limits_of, node.inputs)
    return low + other_low, high + other_high


def _product_limits(node: Node, limits_of: LimitsOf) -> Limits:
    lows, highs = zip(*map(limits_of, node.inputs), strict=True)
    if not (lows[0] >= 0 and lows[1] >= 0):
        return UNLIMITED
    return 0.0, highs[0] * highs[1] if node.op == "mul" and min(highs) > 0 else math.inf


def _extreme_limits(node: Node, limits_of: LimitsOf) -> Limits:
    lows, highs = zip(*map(limits_of, node.inputs), strict=True)
    return (max(lows), max(highs)) if node.op == "max" else (min(lows), min(highs))


def _negative_limits(node: Node, limits_of: LimitsOf) -> Limits:
    """-expm1(-x) is the inverse of the complementary log-log link."""
    x = node.inputs[0]
    is_link = x.op == "expm1" and x.inputs[0].op == "neg" and limits_of(x.inputs[0].inputs[0])[0] >= 0
    return (0.0, 1.0) if is_link else UNLIMITED


_define("add", np.add, lambda g, *_: g, lambda g, *_: g, total=True, limits=_sum_limits, linear=IN_ALL)
_define("sub", np.subtract, lambda g, *_: g, lambda g, *_: -g, total=True, linear=IN_ALL)
_define(
    "mul",
    np.multiply,
    lambda g, _, a, b: g * b,
    lambda g, _, a, b: g * a,
    total=True,
    limits=_product_limits,
    linear=IN_EITHER,
)
_define(
    "div",
    np.divide,
    lambda g, _, a, b: g / b,
    lambda g, out, a, b: -(g / b) * out,
    limits=_product_limits,
    linear=IN_FIRST,
)
_define("neg", np.negative, lambda g, *_: -g, total=True, limits=_negative_limits, linear=IN_FIRST)
_define(
    "pow",
    np.power,
    # A base of 0 usually comes from a 0 in the data, where the true derivatives vanish.
    lambda g, _, a, b: g * b * where(equal(a, 0), equal(b, 1), apply("pow", where(equal(a, 0), 1, a), b - 1)),
    lambda g, out, a, b: g * out * log(where(equal(a, 0), 1, a)),
    limits=lambda node, limits_of: (0.0, math.inf) if limits_of(node.inputs[0])[0] >= 0 else UNLIMITED,
)
_define("square", np.square, lambda g, _, x: 2 * g * x, total=True, limits=_NONNEGATIVE)
_define(
    "sqrt",
    np.sqrt,
    lambda g, out, x: where(equal(x, 0), 0, 0.5 * g) / where(equal(x, 0), 1, out),
    limits=_NONNEGATIVE,
)
_define("abs", np.abs, lambda g, _, x: g * apply("sign", x), total=True, limits=_NONNEGATIVE)
_define("sign", np.sign, jumps=True)
_define("floor", np.floor, jumps=True)
_define(
    "max",
    np.maximum,
    lambda g, _, a, b: where(a < b, 0, g),
    lambda g, _, a, b: where(a < b, g, 0),
    total=True,
    limits=_extreme_limits,
)
_define(
    "min",
    np.minimum,
    lambda g, _, a, b: where(b < a, 0, g),
    lambda g, _, a, b: where(b < a, g, 0),
    total=True,
    limits=_extreme_limits,
)

_define("exp", np.exp, lambda g, out, _: g * out, limits=_NONNEGATIVE)
_define("expm1", np.expm1, lambda g, _, x: g * exp(x))
define_elementwise("log", np.log, logarithms.log, lambda g, _, x: g / x, rebuild=lambda _, x: log(x))
define_elementwise("log1p", np.log1p, logarithms.log1p, lambda g, _, x: g / (1 + x))
_define("sin", np.sin, lambda g, _, x: g * apply("cos", x), total=True)
_define("cos", np.cos, lambda g, _, x: -g * apply("sin", x), total=True)
_define("tan", np.tan, lambda g, out, _: g * (1 + square(out)))
_define("tanh", np.tanh, lambda g, out, _: g * (1 - square(out)), total=True)
_define("atan2", np.arctan2, lambda g, _, y, x: g * x / (x * x + y * y), lambda g, _, y, x: -g * y / (x * x + y * y))


def _logistic(x: Array) -> Array:
    result = np.asarray(np.negative(x))
    np.exp(result, out=result)
    result += 1
    return np.divide(1, result, out=result)


def _softplus(x: Array) -> Array:
    # Even in 32 bits, exp overflows only beyond this.
    if not x.max(initial=0) < 80:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return np.log1p(result := np.asarray(np.exp(x)), out=result)


def _lesser_odds(x: Traced) -> Traced:
    """exp(-|x|). A logistic likelihood and its slope both start from it, and XLA then computes it once."""
    return lax.exp(choose(lax.gt(x, 0.0), lax.neg(x), x))


define_elementwise(
    "logistic",
    _logistic,
    lambda x: lax.div(choose(lax.gt(x, 0.0), 1.0, odds := _lesser_odds(x)), lax.add(1.0, odds)),
    lambda g, out, _: g * (out * (1 - out)),
    total=True,
    limits=_UNIT,
)
define_elementwise(
    "softplus",
    _softplus,
    lambda x: lax.add(choose(lax.gt(x, 0.0), x, 0.0), logarithms.log1p_of_share(_lesser_odds(x))),
    lambda g, _, x: g * logistic(x),
    total=True,
    limits=_NONNEGATIVE,
)


def _total_softplus(_: None, x: Array) -> Array:
    """A log of a product is quicker than a sum of logs. Eight factors cannot overflow."""
    if not x.max(initial=0) < 80 or x.dtype != np.float64:
        return np.asarray(_softplus(x).sum(0))
    factors = np.exp(x)
    factors += 1
    for _halving in range(3):
        half, rest = len(factors) // 2, (len(factors) + 1) // 2
        factors[:half] *= factors[rest:]
        factors = factors[:rest]
    return np.asarray(np.ones(len(factors)) @ np.log(factors))


define(
    Op(
        "total softplus",
        numpy=_total_softplus,
        jax=lambda _, x: lax.reduce_sum(OPS["softplus"].jax(x), (0,)),
        gradient=[lambda g, _, x: g * logistic(x)],
        work=lambda _, shape, rows: 2 * rows[0],
    )
)


def _define_comparison(name: str, compare: np.ufunc, opposite: Callable[[Traced, Traced], Traced]) -> None:
    """As in R, comparing a missing value gives a missing value, not "false"."""
    define_elementwise(
        name,
        lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b)),
        lambda a, b: choose(getattr(lax, name)(a, b), 1.0, choose(opposite(a, b), 0.0, math.nan)),
        total=True,
        limits=_UNIT,
        jumps=True,
    )


_define_comparison("lt", np.less, from_lax("ge"))
_define_comparison("le", np.less_equal, from_lax("gt"))
_define_comparison("eq", np.equal, lambda a, b: lax.bitwise_or(lax.lt(a, b), lax.gt(a, b)))
define_elementwise(
    "where",
    lambda test, yes, no: np.where(test == 0, no, np.where(np.isnan(test), np.nan, yes)),
    lambda test, yes, no: choose(lax.eq(test, 0.0), no, choose(lax.eq(test, test), yes, math.nan)),
    None,
    lambda g, _, test, a, b: where(test, g, 0),
    lambda g, _, test, a, b: where(test, 0, g),
    total=True,
    linear=[(1, 2)],
)
