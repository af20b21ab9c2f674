"""The skew normal and the exponentially modified normal."""

import math

import numpy as np

from bayesdsl.distributions.continuous import NORMAL
from bayesdsl.distributions.family import POSITIVE, REAL, Family
from bayesdsl.graph.arrays import add_axis, sum_over
from bayesdsl.graph.maths import absolute, exp, log, log1mexp, logaddexp, sqrt, square, where
from bayesdsl.graph.node import Node, apply, constant

_PEAK = 1 / math.sqrt(2 * math.pi)
# The trapezoid rule from 0 to infinity, after the change of variable exp(v - exp(-v)). It gives about ten digits.
_STEP = 0.16
_V = np.arange(-3.4, 9.5, _STEP)
_POINTS = np.exp(_V - np.exp(-_V))
_WEIGHTS = _STEP * _POINTS * (1 + np.exp(-_V))
_NEAR_CENTRE = 3e-3


def _log_phi(z: Node) -> Node:
    return apply("log_ndtr", z)


def _log_thin_tail(z: Node, a: Node) -> Node:
    """The tail beyond a distance z on the side that a shape a > 0 thins. It is 2 T(z, Inf) - 2 T(z, a) in Owen's T,
    and one integral from a to infinity, in which nothing cancels."""
    width = 1 / (1 / (1 + a) + z + square(z) * a)
    step = add_axis(width) * constant(_POINTS)
    heights = exp(-0.5 * add_axis(square(z)) * step * (2 * add_axis(a) + step)) / (1 + square(add_axis(a) + step))
    return log(width * sum_over(heights * constant(_WEIGHTS), -1) / math.pi) - 0.5 * square(z) * (1 + square(a))


def _skew_normal_tail(x: Node, upper: bool, location: Node, scale: Node, alpha: Node) -> Node:
    z, alpha = ((location - x) / scale, -alpha) if upper else ((x - location) / scale, alpha)
    size = where(alpha < 0, -alpha, alpha)
    # At the centre the integral has no slope, so a series takes over.
    central = absolute(z) * (1 + size) < _NEAR_CENTRE
    near, far = where(central, z, 0), where(central, 1, absolute(z))
    series = apply("atan2", 1, alpha) / math.pi + _PEAK * near * (1 + _PEAK * alpha * near - square(near) / 6)
    thin, both = _log_thin_tail(far, size), math.log(2) + _log_phi(-far)
    beyond = where(where(z < 0, alpha >= 0, alpha < 0), thin, both + log1mexp(thin - both))
    return where(central, log(series), where(z < 0, beyond, log1mexp(beyond)))


def _draw_skew_normal(
    rng: np.random.Generator, shape: tuple[int, ...], location: np.ndarray, scale: np.ndarray, alpha: np.ndarray
) -> np.ndarray:
    score = (alpha * np.abs(rng.standard_normal(shape)) + rng.standard_normal(shape)) / np.hypot(1, alpha)
    return np.asarray(location + scale * score)


def _log_delayed(x: Node, mu: Node, sigma: Node, rate: Node) -> Node:
    """The log probability that the normal part is below x, and the sum is above it."""
    return rate * (mu - x) + 0.5 * square(rate * sigma) + _log_phi((x - mu) / sigma - rate * sigma)


def _exgaussian_tail(x: Node, upper: bool, mu: Node, sigma: Node, rate: Node) -> Node:
    delayed, normal = _log_delayed(x, mu, sigma, rate), _log_phi((mu - x if upper else x - mu) / sigma)
    return logaddexp(normal, delayed) if upper else normal + log1mexp(delayed - normal)


SKEW_NORMAL = Family(
    "dskewnorm", {"location": REAL, "scale": POSITIVE, "alpha": REAL}, REAL,
    log_density=lambda x, location, scale, alpha: (
        NORMAL.log_density(x, location, scale) + _log_phi(alpha * (x - location) / scale) + math.log(2)
    ),
    log_tail=_skew_normal_tail,
    draw=_draw_skew_normal,
    mean=lambda location, scale, alpha: location + scale * (2 * _PEAK) * alpha / sqrt(1 + square(alpha)),
    scipy=lambda stats, location, scale, alpha: stats.skewnorm(alpha, location, scale),
)  # fmt: skip

EXGAUSSIAN = Family(
    "dexgaussian", {"mu": REAL, "sigma": POSITIVE, "rate": POSITIVE}, REAL,
    log_density=lambda x, mu, sigma, rate: log(rate) + _log_delayed(x, mu, sigma, rate),
    log_tail=_exgaussian_tail,
    draw=lambda rng, shape, mu, sigma, rate: rng.normal(mu, sigma, shape) + rng.standard_exponential(shape) / rate,
    mean=lambda mu, sigma, rate: mu + 1 / rate,
    scipy=lambda stats, mu, sigma, rate: stats.exponnorm(1 / (sigma * rate), mu, sigma),
)  # fmt: skip
