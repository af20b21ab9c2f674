"""The logs of probabilities too small for a float, from the same formulas that models use."""

import functools
from collections.abc import Callable

import numpy as np

from bayesdsl.graph.lazy import scipy_special as special
from bayesdsl.graph.node import Node, constant, ordered, placeholder
from bayesdsl.graph.substitution import Substitution

Array = np.ndarray

# Below this a float starts to lose digits, in itself or in the steps that led to it.
SMALLEST = 1e-290
# That far out, each continued fraction settles within a third of these terms.
_TERMS = 60


def _lower_fraction(a: Array, x: Array, b: Array | None = None) -> Array:
    """The continued fraction of the incomplete beta function or, with no b, of its limit, the incomplete gamma."""
    value = np.ones_like(x)
    for m in range(_TERMS // 2, -1, -1):
        value = 1 - (a + m) / (a + 2 * m) * x * (1 if b is None else a + b + m) / (a + 2 * m + 1) / value
        if m:
            value = 1 + m / (a + 2 * m - 1) * x * (1 if b is None else b - m) / (a + 2 * m) / value
    return value


def _log_gammainc(log_x: Array, a: Array, x: Array) -> Array:
    return a * log_x - x - special.gammaln(a + 1) - np.log(_lower_fraction(a, x))


def _log_gammaincc(log_x: Array, a: Array, x: Array) -> Array:
    value = x + 2 * _TERMS + 1 - a
    for m in range(_TERMS, 0, -1):
        value = x + 2 * m - 1 - a - m * (m - a) / value
    return a * log_x - x - special.gammaln(a) - np.log(value)


def _log_betainc(log_x: Array, a: Array, b: Array, x: Array) -> Array:
    return a * log_x + b * np.log1p(-x) - np.log(a) - special.betaln(a, b) - np.log(_lower_fraction(a, x, b))


_INCOMPLETE: dict[str, Callable[..., Array]] = {
    "gammainc": _log_gammainc,
    "gammaincc": _log_gammaincc,
    "betainc": _log_betainc,
}


def _log_size(fold: Substitution, node: Node) -> Array:
    """log |node|, rebuilt from the node's inputs where its own value has underflowed or overflowed."""
    size = np.abs(fold(node).value)
    plain, lost = np.log(size), (size < SMALLEST) | (size == np.inf)
    if not np.any(lost):
        return plain
    log_of, inputs = functools.partial(_log_size, fold), node.inputs
    match node.op:
        case "mul":
            rebuilt = log_of(inputs[0]) + log_of(inputs[1])
        case "div":
            rebuilt = log_of(inputs[0]) - log_of(inputs[1])
        case "square":
            rebuilt = 2 * log_of(inputs[0])
        case "add":
            rebuilt = np.where(size == np.inf, np.logaddexp(*map(log_of, inputs)), plain)
        case "exp":
            rebuilt = fold(inputs[0]).value
        case "neg":
            rebuilt = log_of(inputs[0])
        case "expm1":
            rebuilt = np.where(size < 1, log_of(inputs[0]), fold(inputs[0]).value)
        case "where":
            rebuilt = np.where(fold(inputs[0]).value, log_of(inputs[1]), log_of(inputs[2]))
        case op if op in _INCOMPLETE:
            rebuilt = _INCOMPLETE[op](log_of(inputs[-1]), *(fold(source).value for source in inputs))
        case _:
            return plain
    return np.where(lost & ~np.isnan(rebuilt), rebuilt, plain)


def evaluate_in_logs(formula: Callable[[Node], Node], x: Array) -> Array:
    """The formula at x, with each log in it taken before its argument can underflow or overflow."""
    variable = placeholder("x", x.shape)
    root, fold = formula(variable), Substitution({variable: constant(x)})
    with np.errstate(all="ignore"):
        for node in ordered([root]):
            if node.op == "log":
                argument = node.inputs[0]
                fold.done[node] = constant(np.where(fold(argument).value < 0, np.nan, _log_size(fold, argument)))
            elif node.op == "log1p" and np.any(overflowed := fold(node).value == np.inf):
                fold.done[node] = constant(np.where(overflowed, _log_size(fold, node.inputs[0]), fold(node).value))
    return np.array(np.broadcast_to(fold(root).value, x.shape))
