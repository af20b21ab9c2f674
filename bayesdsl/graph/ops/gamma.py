"""The log gamma function and its derivatives for x of 0 or more, on NumPy arrays or JAX tracers.

XLA's own versions take longer to compile than all the rest of a model. These shift x up by 8 and use Stirling's
series, which is then good to about 1e-13.
"""

import math
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
# Beyond this the shift by 8 changes nothing, and its product would overflow.
_LARGE = 1e30


def _series(y: Any, *coefficients: float) -> Any:
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = coefficient + y * total
    return total


def _pairs(x: Any) -> list[Any]:
    """The products (x + j)(x + 7 - j)."""
    first = x * (x + 7.0)
    return [first, first + 6.0, first + 10.0, first + 12.0]


def lgamma(x: Any, log: Function, minimum: Function) -> Any:
    z, (a, b, c, d) = x + 8.0, _pairs(minimum(x, _LARGE))
    tail = _series(1.0 / (z * z), 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360) / z
    return (z - 0.5) * (log(z) - 1.0) + 0.5 * (math.log(2 * math.pi) - 1) + tail - log(a * b * c * d)


def digamma(x: Any, log: Function, minimum: Function) -> Any:
    z, (a, b, c, d) = x + 8.0, _pairs(x := minimum(x, _LARGE))
    y = 1.0 / (z * z)
    tail = y * _series(y, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)
    return log(z) - 0.5 / z - tail - (2.0 * x + 7.0) * ((a + b) / (a * b) + (c + d) / (c * d))


def trigamma(x: Any, minimum: Function) -> Any:
    z, slope = x + 8.0, 2.0 * (x := minimum(x, _LARGE)) + 7.0
    y = 1.0 / (z * z)
    tail = _series(y, 1.0, 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730) / z
    return sum(((slope * slope / pair - 2.0) / pair for pair in _pairs(x)), tail + 0.5 * y)
