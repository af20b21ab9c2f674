"""Elementwise functions. They cancel a link against its inverse, which is quicker and keeps the tails accurate."""

import functools
import math

import numpy as np

from bayesdsl import switches
from bayesdsl.graph.arrays import concat, cumsum, peak, reshape, sum_over, take
from bayesdsl.graph.node import Node, Operand, apply, as_node, constant
from bayesdsl.graph.op import OPS, UNLIMITED, Limits

# Ends the name of a primitive that is quicker than its namesake, because it is NaN below 0.
NONNEGATIVE_ONLY = " from 0"

exp = functools.partial(apply, "exp")
expm1 = functools.partial(apply, "expm1")
log1p = functools.partial(apply, "log1p")
sqrt = functools.partial(apply, "sqrt")
square = functools.partial(apply, "square")
absolute = functools.partial(apply, "abs")
logistic = functools.partial(apply, "logistic")
softplus = functools.partial(apply, "softplus")
maximum = functools.partial(apply, "max")
minimum = functools.partial(apply, "min")
equal = functools.partial(apply, "eq")
where = functools.partial(apply, "where")
# A rising factorial is a running sum of logs up to so many factors, if that is quicker than an lgamma for each count.
_MOST_FACTORS, _LOGS_FOR_AN_LGAMMA = 128, 4


def _fused_log(x: Node) -> Node | None:
    if not switches.enabled("fuse_links"):
        return None
    if x.op == "exp":
        return x.inputs[0]
    if x.op == "logistic":
        return log_logistic(x.inputs[0])
    if x.op == "ndtr":
        return apply("log_ndtr", x.inputs[0])
    return None


def _fused_complement(p: Node) -> Node | None:
    if not switches.enabled("fuse_links"):
        return None
    if p.op in ("logistic", "ndtr"):
        return apply(p.op, -p.inputs[0])
    if p.op == "neg" and p.inputs[0].op == "expm1":
        return exp(p.inputs[0].inputs[0])
    return None


def log_odds_of(p: Node) -> Node | None:
    """x, if p is inv_logit(x)."""
    return p.inputs[0] if p.op == "logistic" and switches.enabled("fuse_links") else None


def log(x: Operand) -> Node:
    fused = _fused_log(as_node(x))
    return apply("log", x) if fused is None else fused


def complement(p: Node) -> Node:
    """1 - p."""
    fused = _fused_complement(p)
    return 1 - p if fused is None else fused


def log1m(p: Node) -> Node:
    """log(1 - p)."""
    fused = _fused_complement(p)
    return log1p(-p) if fused is None else log(fused)


def log_logistic(x: Node) -> Node:
    return -softplus(-x)


def logit(p: Node) -> Node:
    fused = log_odds_of(p)
    return log(p) - log1m(p) if fused is None else fused


def log_or_impossible(y: Node, at_zero: Operand = -math.inf) -> Node:
    """log(y) with a slope of 0 where y is 0, so that exp( ) or a mixture of it has a gradient there."""
    zero = equal(y, 0)
    return where(zero, at_zero, log(where(zero, 1, y)))


def _zero_times(x: Node) -> Node:
    """What stands for log(0) in x log(0)."""
    return where(equal(x, 0), 0, -math.inf)


def xlogy(x: Node, y: Node) -> Node:
    """x log(y), which is 0 where both are 0."""
    fused = _fused_log(y)
    if fused is not None:
        return x * fused
    return x * (log(y) if value_range(y)[0] > 0 else log_or_impossible(y, _zero_times(x)))


def xlog1m(x: Node, p: Node) -> Node:
    """x log(1 - p), which is 0 where x is 0 and p is 1."""
    if _fused_complement(p) is not None or value_range(p)[1] < 1:
        return x * log1m(p)
    certain = equal(p, 1)
    return x * where(certain, _zero_times(x), log1p(-where(certain, 0, p)))


def log1mexp(x: Node) -> Node:
    """log(1 - exp(x)), for x below 0."""
    return log(-expm1(x))


def logaddexp(a: Node, b: Node) -> Node:
    # `maximum` and `minimum` would be taken for corners, and this function has none.
    first = a > b
    high, low = where(first, a, b), where(first, b, a)
    return high + log1p(exp(low - maximum(high, -1e308)))


def logsumexp(x: Node, axis: int = -1) -> Node:
    """The log of the sum of the exponentials along an axis, which is kept."""
    top = peak(x, axis)
    return top + log(reshape(sum_over(exp(x - top), axis), top.shape))


def softmax(x: Node) -> Node:
    return exp(x - logsumexp(x))


def is_softmax(p: Node) -> bool:
    """Whether p is `softmax` of something, and so is sure to sum to 1 along its last axis."""
    if p.op != "exp" or p.inputs[0].op != "sub":
        return False
    x, total = p.inputs[0].inputs
    if total.op != "add" or (top := total.inputs[0]).op != "peak" or top.inputs != (x,) or top.attr != x.ndim - 1:
        return False
    # Only `logsumexp` makes a peak.
    return total.inputs[1].op == "log"


def lgamma(x: Node) -> Node:
    return apply("lgamma" + NONNEGATIVE_ONLY if value_range(x)[0] >= 0 else "lgamma", x)


def log_beta(a: Node, b: Node) -> Node:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def log_rising(a: Node, k: Node) -> Node:
    """lgamma(a + k) - lgamma(a), which for a large a would cancel to noise if it were computed that way."""
    if k.known and k.ndim == 1 and not (a.shape or a.known):
        counts, places = np.unique(k.value, return_inverse=True)
        # Counts repeat. Padding them to a power of 2 lets compiled code serve other data of the same kind.
        length = 1 << (len(counts) - 1).bit_length()
        if np.isin(counts, range(_MOST_FACTORS)).all() and counts[-1] <= _LOGS_FOR_AN_LGAMMA * length:
            logs = log(a + constant(np.arange((2 << int(counts[-1] // 2).bit_length()) - 1)))
            return take(concat([constant([0.0]), cumsum(logs)]), k)
        if 4 * length <= k.size:
            return take(log_rising(a, constant(np.pad(counts, (0, length - len(counts)), "edge"))), places)
    return where(a < 1e6, lgamma(a + k) - lgamma(a), (a + k - 0.5) * log1p(k / a) + k * (log(a) - 1))


def log_choose(n: Node, k: Node) -> Node:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def power(base: Node, exponent: Node) -> Node:
    # Small whole powers become products: they are quicker, and differentiable at 0.
    if not base.known and exponent.known and not exponent.shape and float(exponent.value) in (1, 2, 3, 4):
        squared = square(base)
        return {1: base, 2: squared, 3: squared * base, 4: square(squared)}[int(exponent.value)]
    return apply("pow", base, exponent)


def value_range(x: Node, depth: int = 8) -> Limits:
    """Limits that x is sure to lie within, whatever its inputs. They show which checks can be left out."""
    if x.known and not x.shape:
        return float(x.value), float(x.value)
    if x.known:
        return (float(np.min(x.value)), float(np.max(x.value))) if x.size else UNLIMITED
    if not x.inputs or depth < 0:
        return UNLIMITED
    return OPS[x.op].limits(x, lambda source: value_range(source, depth - 1))
