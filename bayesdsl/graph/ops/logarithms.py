"""Logarithms in plain arithmetic, for JAX.

On a CPU, XLA calls the C library for each log, which stops the whole loop round it from being vectorised. These are
three times quicker, and within a few units in the last place.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from bayesdsl.graph.backends.jax_ops import choose
from bayesdsl.graph.lazy import jax, lax
from bayesdsl.graph.op import Traced

# On fewer elements, the time saved would not repay the longer compilation.
_WORTHWHILE = 1000
_ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.int64)


def _twice_atanh(s: Traced, terms: int) -> Traced:
    """log((1 + s)/(1 - s)), by its series."""
    square, total = lax.mul(s, s), 2 / (2 * terms - 1)
    for power in range(2 * terms - 3, 0, -2):
        total = lax.add(2 / power, lax.mul(square, total))
    return lax.mul(s, total)


def log1p_of_share(x: Traced) -> Traced:
    """For x between 0 and 1."""
    return _twice_atanh(lax.div(x, lax.add(2.0, x)), 15)


def _from_bits(x: Traced) -> Traced:
    """x is a power of 2 times a number near 1."""
    bits = lax.bitcast_convert_type(x, np.int64)
    power = (bits - _ROOT_HALF) >> 52
    rest = lax.bitcast_convert_type(bits - (power << 52), np.float64)
    value = power.astype(np.float64) * math.log(2) + _twice_atanh((rest - 1) / (rest + 1), 10)
    return choose(x > 0, choose(x < math.inf, value, x), choose(x == 0, -math.inf, math.nan))


@functools.cache
def _differentiable() -> Callable[[Traced], Traced]:
    """Users may differentiate a traced density with JAX, which cannot see through the bits."""
    function = jax.custom_jvp(_from_bits)
    function.defjvps(lambda tangent, _, x: tangent / x)
    return function


def _is_worthwhile(x: Traced) -> bool:
    return np.size(x) >= _WORTHWHILE and jax.default_backend() == "cpu"


def log(x: Traced) -> Traced:
    return _differentiable()(x) if _is_worthwhile(x) else lax.log(x)


def log1p(x: Traced) -> Traced:
    if not _is_worthwhile(x):
        return lax.log1p(x)
    # Adding 1 to a small x would round it, so the series takes x itself.
    return choose(lax.abs(x) < 0.25, _twice_atanh(x / (2 + x), 10), log(1 + x))
