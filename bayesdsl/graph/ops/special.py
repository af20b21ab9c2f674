"""Elementwise primitives: the special functions of the normal, gamma and beta families."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesdsl.graph.backends.jax_ops import choose
from bayesdsl.graph.lazy import jax, jax_special, lax, scipy_special
from bayesdsl.graph.maths import NONNEGATIVE_ONLY, exp, lgamma, log, log1p, log_beta, square
from bayesdsl.graph.node import Node, apply
from bayesdsl.graph.op import Array, GradientRule, Traced, between, define_elementwise
from bayesdsl.graph.ops import gamma, logarithms

_LONG_ARRAY = 4000


def _define(name: str, *rules: GradientRule, **facts: Any) -> None:
    """A function that SciPy and JAX both have under this name."""
    define_elementwise(
        name, lambda *x: getattr(scipy_special, name)(*x), lambda *x: getattr(jax_special, name)(*x), *rules, **facts
    )


def _log_phi(x: Node) -> Node:
    return -0.5 * square(x) - 0.5 * math.log(2 * math.pi)


def _by_difference(position: int) -> GradientRule:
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


def _reflected(x: Any, series: Callable[[Any], Any], mirror: Callable[..., Any], at_pole: float, xp: Any) -> Any:
    """A function of any x, from its series for 1 - x where x is negative."""
    value = series(xp.where(x < 0, 1 - x, xp.abs(x)))
    mirrored = xp.where(x == xp.floor(x), at_pole, mirror(value, math.pi * (x - xp.round(x)), xp))
    return xp.where(x < 0, xp.where(x == -math.inf, math.nan, mirrored), value)


def _define_gamma(
    name: str,
    derivative: str | None,
    numpy: Callable[[Array], Array],
    traced: Callable[[Traced], Traced],
    mirror: Callable[..., Any],
    at_pole: float,
) -> None:
    """Two primitives: one for any x, and one, much quicker to compile, that is NaN below 0."""

    def rules(suffix: str) -> list[GradientRule]:
        return [lambda g, _, x: g * apply(derivative + suffix, x)] if derivative else []

    define_elementwise(
        name,
        lambda x: _reflected(x, numpy, mirror, at_pole, np),
        lambda x: _reflected(x, traced, mirror, at_pole, jax.numpy),
        *rules(""),
    )
    define_elementwise(
        name + NONNEGATIVE_ONLY,
        lambda x: np.where(x < 0, math.nan, numpy(x)),
        lambda x: choose(lax.lt(x, 0.0), math.nan, traced(x)),
        *rules(NONNEGATIVE_ONLY),
    )


def _digamma(x: Array) -> Array:
    """The series takes a whole array at a time, and so in 32 bits is several times as quick as SciPy for a long one."""
    if x.dtype == np.float32 and x.size > _LONG_ARRAY:
        return np.asarray(gamma.digamma(x, np.log, np.minimum))
    return np.asarray(scipy_special.digamma(x))


_define_gamma(
    "lgamma",
    "digamma",
    lambda x: scipy_special.gammaln(x),
    lambda x: gamma.lgamma(x, logarithms.log, lax.min),
    lambda value, angle, xp: xp.log(math.pi / xp.abs(xp.sin(angle))) - value,
    math.inf,
)
_define_gamma(
    "digamma",
    "trigamma",
    _digamma,
    lambda x: gamma.digamma(x, logarithms.log, lax.min),
    lambda value, angle, xp: value - math.pi / xp.tan(angle),
    math.nan,
)
_define_gamma(
    "trigamma",
    None,
    lambda x: gamma.trigamma(x, np.minimum),
    lambda x: gamma.trigamma(x, lax.min),
    lambda value, angle, xp: (math.pi / xp.sin(angle)) ** 2 - value,
    math.inf,
)
_define("ndtr", lambda g, _, x: g * exp(_log_phi(x)), total=True, limits=between(0.0, 1.0))
define_elementwise(
    "log_ndtr",
    lambda x: scipy_special.log_ndtr(x),
    lambda x: jax_special.log_ndtr(x, series_order=8),
    lambda g, out, x: g * exp(_log_phi(x) - out),
)
_define("ndtri", lambda g, out, _: g * exp(-_log_phi(out)))


def _define_incomplete(name: str, rising: bool, end: float, *rules: GradientRule) -> None:
    """A tail of a distribution between 0 and `end`. SciPy and JAX differ at the ends, and for shapes out of range."""

    def tail(library: Any, xp: Any, *inputs: Any) -> Any:
        *shapes, x = inputs
        valid = (x >= 0) & (x <= end)
        for shape in shapes:
            valid = valid & (shape > 0) & (shape < math.inf)
        inside = valid & (x > 0) & (x < end)
        value = getattr(library, name)(*(xp.where(inside, each, 0.5) for each in inputs))
        return xp.where(inside, value, xp.where(valid, 1.0 * ((x > 0) == rising), math.nan))

    define_elementwise(
        name, lambda *x: tail(scipy_special, np, *x), lambda *x: tail(jax_special, jax.numpy, *x), *rules
    )


_define_incomplete("gammainc", True, math.inf, _by_difference(0), lambda g, _, a, x: g * _gamma_density(a, x))
_define_incomplete("gammaincc", False, math.inf, _by_difference(0), lambda g, _, a, x: -g * _gamma_density(a, x))
_define_incomplete(
    "betainc",
    True,
    1.0,
    _by_difference(0),
    _by_difference(1),
    lambda g, _, a, b, x: g * exp((a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b)),
)
