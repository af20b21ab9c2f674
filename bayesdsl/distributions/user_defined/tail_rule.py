"""The tails of a density that is only a formula, as graphs, so that every engine can run and differentiate them.

Of the two tails at a value, the one in which the density falls is integrated, and the other is 1 less that. The rule
starts at the value and finds its own scale, so a narrow or a distant density is no harder than any other. It is the
trapezoid rule in the log of the distance, with steps that grow at both ends (Takahasi and Mori's double exponential).
It can miss a second peak, and so it is held to `quadrature.py` at the posterior's draws.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from bayesdsl.distributions.distribution import JUST_ABOVE_ZERO
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.jax_ops import choose
from bayesdsl.graph.lazy import lax
from bayesdsl.graph.maths import exp, log, log1mexp, log1p, maximum, minimum, where
from bayesdsl.graph.node import Node, apply, constant
from bayesdsl.graph.op import define_elementwise

LogDensity = Callable[[Node], Node]
# Some values, on a last axis of their own, and the log of each one's weight.
Points = tuple[Node, Node]

# It stands for an infinite end.
FAR = 1e200
_STEP = 0.18
_T = _STEP * np.arange(-23, 41)
_LOG_DISTANCES = constant(_T - np.exp(-_T - 1) + np.exp(_T - 3))
_LOG_WEIGHTS = constant(np.log(_STEP * (1 + np.exp(-_T - 1) + np.exp(_T - 3))))
# The distances at which the density is first tried, to find where its mass lies.
_LADDER = constant(math.log(10) * np.arange(-16, 17))
# The first counts of a tail are summed one by one.
_COUNTS = constant(np.arange(48))
# A term that is this far below the largest adds nothing.
_NEGLIGIBLE = 60

# Far out, a formula may overflow.
define_elementwise(
    "finite or impossible",
    lambda x: np.where(np.isfinite(x), x, -np.inf),
    lambda x: choose(lax.is_finite(x), x, -math.inf),
    None,
)


def continuous_tails(
    log_density: LogDensity, x: Node, slope: Node, lower: Node, upper: Node, landmarks: Sequence[Node]
) -> tuple[Node, Node]:
    """The log probabilities below and above x. All but `log_density` have a last axis of length 1."""
    # The slope is taken in the log of the distance from each end, where a pole is a tail like any other.
    falls = slope + 1 / (x - lower) - 1 / (upper - x) <= 0
    sign = 2 * falls - 1
    start, end = sign * x, sign * where(falls, upper, lower)
    cuts = [minimum(maximum(sign * landmark, start), end) for landmark in landmarks]
    # This sorts them.
    for first, second in itertools.combinations(range(len(cuts)), 2):
        cuts[first], cuts[second] = minimum(cuts[first], cuts[second]), maximum(cuts[first], cuts[second])
    pieces = [_points(log_density, a, b, sign) for a, b in itertools.pairwise([start, *cuts, end])]
    return _both(falls, _log_sum([(log_density, points) for points in pieces], x))


def discrete_tails(log_mass: LogDensity, x: Node, lower: Node, upper: Node) -> tuple[Node, Node]:
    """The log probabilities of at most x, and of more. After the first terms, the sum is taken as an integral."""
    falls = apply("finite or impossible", log_mass(x + 1)) <= apply("finite or impossible", log_mass(x))
    sign, first = 2 * falls - 1, x + falls
    start, end = sign * first, sign * where(falls, upper, lower)

    def between_counts(at: Node) -> Node:
        below = maximum(minimum(apply("floor", at), upper - 1), lower)
        return (1 - (at - below)) * log_mass(below) + (at - below) * log_mass(below + 1)

    counts = first + sign * _COUNTS, where(start + _COUNTS <= end, 0, -math.inf)
    rest = _points(between_counts, minimum(start + _COUNTS.size, end + 1) - 0.5, end + 0.5, sign)
    return _both(falls, _log_sum([(log_mass, counts), (between_counts, rest)], x))


def _both(falls: Node, log_tail: Node) -> tuple[Node, Node]:
    other = log1mexp(minimum(log_tail, -JUST_ABOVE_ZERO))
    below, above = where(falls, other, log_tail), where(falls, log_tail, other)
    return arrays.sum_over(below, -1), arrays.sum_over(above, -1)


def _points(log_density: LogDensity, start: Node, end: Node, sign: Node) -> Points:
    """The rule for the values that run from sign*start to sign*end."""
    has_room = start < end
    length = where(has_room, end - start, 1)

    def at(log_distance: Node) -> Points:
        distance = exp(log_distance)
        ratio = distance / length
        # Measuring from the nearer end keeps the digits that a pole there needs.
        values = where(ratio < 1, start + distance / (1 + ratio), end - length / (1 + ratio))
        return sign * values, log_distance - 2 * log1p(ratio)

    ladder = _LADDER + minimum(log(length), 0)
    values, log_slopes = at(ladder)
    masses = apply("finite or impossible", log_density(values) + log_slopes)
    shares = exp(3 * (masses - _top(masses)))
    middle = arrays.sum_over(shares * ladder, -1) / maximum(arrays.sum_over(shares, -1), 1)
    # No gradient flows through a peak, and the integral does not depend on where the rule's middle is.
    values, log_slopes = at(arrays.peak(arrays.add_axis(middle), -1) + _LOG_DISTANCES)
    return values, where(has_room, log_slopes + _LOG_WEIGHTS, -math.inf)


def _top(terms: Node) -> Node:
    return maximum(arrays.peak(terms, -1), -FAR)


def _log_sum(parts: Sequence[tuple[LogDensity, Points]], safe: Node) -> Node:
    """The terms are found twice: where one adds nothing its slope may be NaN, so the second time it is at `safe`."""
    trials = [apply("finite or impossible", formula(values) + log_weights) for formula, (values, log_weights) in parts]
    top = _top(trials[0])
    for trial in trials[1:]:
        top = maximum(top, _top(trial))
    total: Node | float = 0
    for trial, (formula, (values, log_weights)) in zip(trials, parts, strict=True):
        counts = trial > top - _NEGLIGIBLE
        terms = where(counts, formula(where(counts, values, safe)) + log_weights, -math.inf)
        total = total + arrays.add_axis(arrays.sum_over(exp(terms - top), -1))
    return top + log(total)
