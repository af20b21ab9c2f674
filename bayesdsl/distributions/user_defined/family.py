"""The table entry for a distribution that the model defines."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from bayesdsl.distributions.family import COUNT, Domain, Family
from bayesdsl.distributions.user_defined import integration, tail_rule
from bayesdsl.distributions.user_defined.density import Density, ImproperError
from bayesdsl.distributions.user_defined.quadrature import MOST_COUNT
from bayesdsl.distributions.user_defined.uses import Use, note
from bayesdsl.errors import ModelError
from bayesdsl.graph import arrays
from bayesdsl.graph.branching import branch
from bayesdsl.graph.maths import absolute, equal, log1mexp, maximum, minimum, where
from bayesdsl.graph.node import Node, build, constant, literal
from bayesdsl.graph.op import Op, aligned_rows, define

# Each cut adds a piece to every tail's integral. A tail that needs more fails its check after the fit.
_MOST_CUTS = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class UserFamily(Family):
    density: Density


def family_of(density: Density, parameters: Mapping[str, Domain]) -> Family:
    has_fixed_ends = all(end.root.known for end in density.ends)
    return UserFamily(
        density.name,
        parameters,
        _support(density),
        log_density=functools.partial(_log_density, density),
        draw=functools.partial(integration.draw, density),
        mean=functools.partial(_mean, density),
        variance=functools.partial(integration.variances, density),
        log_tail=functools.partial(log_tail, density),
        bounds=None if has_fixed_ends else functools.partial(_bounds, density),
        density=density,
    )


def _support(density: Density) -> Domain:
    lower, upper = (end.number if math.isfinite(end.number) else None for end in density.ends)
    if (lower, upper, density.whole) == (0, None, True):
        return COUNT
    ends = [f"{word} {end:g}" for word, end in (("at least", lower), ("at most", upper)) if end is not None]
    description = ", ".join(filter(None, ["a whole number" * density.whole, " and ".join(ends)]))
    return Domain(description or "a finite number", lower, upper, whole=density.whole)


def _bounds(density: Density, *arguments: Node) -> tuple[Node | None, Node | None]:
    lower, upper = (None if math.isinf(end.number) else end(literal(0), *arguments) for end in density.ends)
    return lower, upper


def _log_density(density: Density, x: Node, *arguments: Node) -> Node:
    note(Use(density, x, arguments))
    value, (lower, upper) = density.log_density(x, *arguments), _bounds(density, *arguments)
    # Beyond an end that moves, the formula is still computed, and its slope there may be NaN.
    if lower is not None and not lower.known:
        value = branch(x >= lower, value, literal(-math.inf))
    if upper is not None and not upper.known:
        value = branch(x <= upper, value, literal(-math.inf))
    for line in density.unstated_ends:
        value = branch(line(x, *arguments) >= 0, value, literal(-math.inf))
    return arrays.broadcast(value, np.broadcast_shapes(value.shape, x.shape))


def log_tail(density: Density, x: Node, upper: bool, *arguments: Node) -> Node:
    """The log probability of at most x, or of more: by the model's formula for either, and otherwise by integration."""
    note(Use(density, x, arguments, upper))
    low, high = _ends(density, arguments)
    if density.whole or not density.unstated_ends:
        return _log_tail_within(density, x, upper, arguments, low, high)
    # Beyond an end the tail is replaced, but its derivative must still be finite.
    step = minimum((high - low) / 2, 1)
    inner = where(absolute(low) < absolute(high), low + step, high - step)
    tail = _log_tail_within(density, where((x <= low) + (x >= high), inner, x), upper, arguments, low, high)
    before, after = (0, -math.inf) if upper else (-math.inf, 0)
    return where(x <= low, before, where(x >= high, after, tail))


def _ends(density: Density, arguments: Sequence[Node]) -> tuple[Node, Node]:
    """The finite ends between which a tail is integrated."""
    far, zero = MOST_COUNT if density.whole else tail_rule.FAR, literal(0)
    low, high = (maximum(minimum(end(zero, *arguments), far), -far) for end in density.ends)
    for line in () if density.whole else density.unstated_ends:
        slope = line.slope(zero, *arguments)
        end = -line(zero, *arguments) / where(equal(slope, 0), 1, slope)
        low, high = where(slope > 0, maximum(low, end), low), where(slope < 0, minimum(high, end), high)
    return low, high


def _log_tail_within(density: Density, x: Node, upper: bool, arguments: Sequence[Node], low: Node, high: Node) -> Node:
    wanted, other = (density.above, density.below) if upper else (density.below, density.above)
    if wanted:
        return wanted(x, *arguments)
    if other:
        return log1mexp(other(x, *arguments))
    x, formula = arrays.add_axis(x), density.log_density
    low, high, *each = (arrays.add_axis(node) if node.shape else node for node in (low, high, *arguments))

    def log_density(at: Node) -> Node:
        return formula(at, *each)

    if density.whole:
        return tail_rule.discrete_tails(log_density, x, low, high)[upper]
    least, most = (end.number for end in density.ends)
    cuts = [cut(x, *each) for cut in formula.landmarks if not (cut.number <= least or cut.number >= most)]
    return tail_rule.continuous_tails(log_density, x, formula.slope(x, *each), low, high, cuts[:_MOST_CUTS])[upper]


def _mean(density: Density, *arguments: Node) -> Node:
    shape = np.broadcast_shapes(*(x.shape for x in arguments))
    try:
        return build("integrated mean", tuple(arrays.broadcast(x, shape) for x in arguments), density, shape)
    except ImproperError:
        # With known arguments it is wanted only as a typical value, at which to start a search.
        return constant(np.full(shape, np.nan))


def _not_in_a_sampler(density: Density, *_: object) -> NoReturn:
    raise ModelError(f"the mean of '{density.name}' cannot be used while sampling", density.span)


define(
    Op(
        "integrated mean",
        numpy=integration.means,
        jax=_not_in_a_sampler,
        rows=aligned_rows,
        mixes=lambda node: [()] * len(node.inputs),
    )
)
