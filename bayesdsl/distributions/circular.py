"""The von Mises distribution, of angles from -pi to pi."""

import math

import numpy as np

from bayesdsl.distributions.family import POSITIVE, REAL, Domain, Family
from bayesdsl.graph.arrays import add_axis, sum_over
from bayesdsl.graph.maths import exp, log, minimum, sqrt, square, where
from bayesdsl.graph.node import Node, apply, constant, literal

ANGLE = Domain("an angle in radians", lower=-math.pi, upper=math.pi)
TURN = 2 * math.pi
_QUADRATURE_POINTS = 48


def wrapped(angle: Node, start: float = -math.pi) -> Node:
    """The same direction, within one turn from `start`."""
    return angle - TURN * apply("floor", (angle - start) / TURN)


def _log_height(angle: Node, kappa: Node) -> Node:
    """kappa (cos(angle) - 1), in a form that keeps its digits near 0."""
    return -2 * kappa * square(apply("sin", angle / 2))


def _area_beyond(angle: Node, kappa: Node) -> Node:
    """Under the height, from an angle of 0 or more to pi. The rule stops where the height is negligible."""
    half = (minimum(sqrt(square(angle) + 200 / kappa), math.pi) - angle) / 2
    places, weights = np.polynomial.legendre.leggauss(_QUADRATURE_POINTS)
    points = add_axis(angle) + add_axis(half) * constant(places + 1)
    return half * sum_over(exp(_log_height(points, add_axis(kappa))) * constant(weights), -1)


def _von_mises_tail(x: Node, upper: bool, mu: Node, kappa: Node) -> Node:
    x, mu = (-x, -mu) if upper else (x, mu)
    whole, start = 2 * _area_beyond(literal(0), kappa), wrapped(-math.pi - mu)
    # The arc begins at `start` from the mode. The area to each end is whole turns, and what the nearest mode lacks.
    turns, lacking = [], []
    for end in (start, start + x + math.pi):
        own = wrapped(end)
        turns.append(apply("floor", end / TURN))
        lacking.append(where(own < 0, 1, -1) * _area_beyond(where(own < 0, -own, own), kappa))
    return log(turns[1] - turns[0] + (lacking[1] - lacking[0]) / whole)


VON_MISES = Family(
    "dvonmises", {"mu": REAL, "kappa": POSITIVE}, ANGLE,
    log_density=lambda x, mu, kappa: _log_height(x - mu, kappa) - log(2 * _area_beyond(literal(0), kappa)),
    log_tail=_von_mises_tail,
    draw=lambda rng, shape, mu, kappa: (rng.vonmises(0, kappa, shape) + mu + math.pi) % TURN - math.pi,
    centre=lambda mu, kappa: wrapped(mu),
)  # fmt: skip
