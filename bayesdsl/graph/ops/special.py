"""Elementwise primitives: the special functions of the normal, gamma and beta families."""

import math
from typing import Any

from bayesdsl.graph.lazy import jax_special, lax, scipy_special
from bayesdsl.graph.maths import exp, lgamma, log, log1p, log_beta, square
from bayesdsl.graph.node import Node, apply
from bayesdsl.graph.op import Rule, between, define_elementwise
from bayesdsl.graph.ops import gamma


def _define(name: str, *rules: Rule, **facts: Any) -> None:
    """A function that SciPy and JAX both have under this name."""
    define_elementwise(
        name, lambda *x: getattr(scipy_special, name)(*x), lambda *x: getattr(jax_special, name)(*x), *rules, **facts
    )


def _log_phi(x: Node) -> Node:
    return -0.5 * square(x) - 0.5 * math.log(2 * math.pi)


def _by_difference(position: int) -> Rule:
    """The shape arguments of the gamma and beta distribution functions have no derivative in closed form."""

    def rule(g: Node, out: Node, *inputs: Node) -> Node:
        # The function changes over a distance of about sqrt(shape), or of shape itself when that is small.
        step = 2e-3 * inputs[position] / apply("sqrt", 1 + inputs[position])

        def moved(steps: int) -> Node:
            return apply(out.op, *inputs[:position], inputs[position] + steps * step, *inputs[position + 1 :])

        return g * (8 * (moved(1) - moved(-1)) - (moved(2) - moved(-2))) / (12 * step)

    return rule


def _gamma_density(a: Node, x: Node) -> Node:
    return exp((a - 1) * log(x) - x - lgamma(a))


define_elementwise(
    "lgamma",
    lambda x: scipy_special.gammaln(x),
    lambda x: gamma.lgamma(x, lax.log),
    lambda g, _, x: g * apply("digamma", x),
)
define_elementwise(
    "digamma",
    lambda x: scipy_special.digamma(x),
    lambda x: gamma.digamma(x, lax.log),
    lambda g, _, x: g * apply("trigamma", x),
)
define_elementwise("trigamma", gamma.trigamma, gamma.trigamma)
_define("ndtr", lambda g, _, x: g * exp(_log_phi(x)), total=True, limits=between(0.0, 1.0))
define_elementwise(
    "log_ndtr",
    lambda x: scipy_special.log_ndtr(x),
    lambda x: jax_special.log_ndtr(x, series_order=8),
    lambda g, out, x: g * exp(_log_phi(x) - out),
)
_define("ndtri", lambda g, out, _: g * exp(-_log_phi(out)))
_define("gammainc", _by_difference(0), lambda g, _, a, x: g * _gamma_density(a, x))
_define("gammaincc", _by_difference(0), lambda g, _, a, x: -g * _gamma_density(a, x))
_define(
    "betainc",
    _by_difference(0),
    _by_difference(1),
    lambda g, _, a, b, x: g * exp((a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b)),
)
