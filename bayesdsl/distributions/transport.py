"""A value moved from one distribution to another with its own noise: it keeps its standard score, or its quantile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.distributions import sampling
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import REAL, Domain, Family, Form
from bayesdsl.errors import BayesError
from bayesdsl.graph.node import Node, constant

Array = np.ndarray
_NEAREST_END = 1e-15


@dataclass(frozen=True)
class _Law:
    """A distribution's arguments and the ends of its cut, as arrays."""

    arguments: Sequence[Array]
    lower: Array | None
    upper: Array | None


@dataclass(frozen=True, eq=False)
class Transported(Family):
    # Whether every element has a value to be moved, so that a draw has no noise.
    is_settled: bool = True


def is_settled(distribution: Distribution | None) -> bool:
    return bool(distribution and isinstance(distribution.family, Transported) and distribution.family.is_settled)


def can_be_transported(distribution: Distribution) -> bool:
    family = distribution.family
    return family.is_multi_normal or bool(not family.support.rank and (family.scipy or _by_score(distribution)))


def transported(value: Node, before: Distribution, after: Distribution, has_value: Array) -> Distribution:
    """What `value`, a draw of `before`, would have been under `after`. Without `has_value`, it is a fresh draw."""
    family, rank = after.family, after.family.support.rank
    move = _whitened if family.is_multi_normal else _rescaled if _by_score(before) and _by_score(after) else _ranked
    nodes = [value, constant(has_value), *_nodes(before), *_nodes(after)]
    ranks = [rank, rank, *_ranks(before), *_ranks(after)]

    def draw(rng: np.random.Generator, shape: tuple[int, ...], x: Array, is_moved: Array, *rest: Array) -> Array:
        count = len(_nodes(before))
        old, new = _law(before, rest[:count]), _law(after, rest[count:])
        moved = move(family, x, old, new)
        if has_value.all():
            return moved
        return np.where(is_moved, moved, sampling.draw(family, rng, shape, new.arguments, new.lower, new.upper))

    parameters = {str(place): Domain("a number", rank=own) for place, own in enumerate(ranks)}
    support = Domain(family.support.description, rank=rank)
    own = Transported(family.name, parameters, support, _no_density, draw, is_settled=bool(has_value.all()))
    return Distribution(Form(own, parameters), tuple(nodes))


def _no_density(*_: Node) -> Node:
    raise BayesError("new outcomes cannot inform an effect that the question also moves", hint="leave them out")


# The distribution of a value that is known.
CERTAIN = Form(Transported("<-", {"value": REAL}, REAL, _no_density, lambda rng, shape, x: x), {"value": REAL})


def _by_score(distribution: Distribution) -> bool:
    return distribution.family.linked_location_scale is not None and not distribution.is_cut


def _nodes(distribution: Distribution) -> list[Node]:
    return [*distribution.arguments, *(end for end in (distribution.lower, distribution.upper) if end is not None)]


def _ranks(distribution: Distribution) -> list[int]:
    ranks = [domain.rank for domain in distribution.family.parameters.values()]
    return ranks + [0] * (len(_nodes(distribution)) - len(ranks))


def _law(distribution: Distribution, arrays: Sequence[Array]) -> _Law:
    count = len(distribution.arguments)
    ends = iter(arrays[count:])
    lower, upper = (None if end is None else next(ends) for end in (distribution.lower, distribution.upper))
    return _Law(arrays[:count], lower, upper)


def _rescaled(family: Family, x: Array, old: _Law, new: _Law) -> Array:
    assert family.linked_location_scale
    location, scale = family.linked_location_scale
    there, back = (np.log, np.exp) if family.of_log else (np.asarray, np.asarray)
    score = (there(x) - old.arguments[location]) / old.arguments[scale]
    return np.asarray(back(new.arguments[location] + new.arguments[scale] * score))


def _whitened(_: Family, x: Array, old: _Law, new: _Law) -> Array:
    (mean, factor, scales), (new_mean, new_factor, new_scales) = old.arguments, new.arguments
    departure = ((x - mean) / scales)[..., None]
    if not np.array_equal(factor, new_factor):
        departure = new_factor @ np.linalg.solve(factor, departure)
    return np.asarray(new_mean + new_scales * departure[..., 0])


def _ranked(family: Family, x: Array, old: _Law, new: _Law) -> Array:
    share, below, kept = _shares(family, old)
    return quantile(family, new.arguments, new.lower, new.upper)((share.cdf(x) - below) / kept)


def _shares(family: Family, law: _Law) -> tuple[Any, Array, Array]:
    """SciPy's distribution, with the mass below the cut and within it."""
    from scipy import stats

    assert family.scipy
    frozen = family.scipy(stats, *law.arguments)
    below = np.zeros(()) if law.lower is None else frozen.cdf(law.lower)
    return frozen, below, (1 if law.upper is None else frozen.cdf(law.upper)) - below


def quantile(
    family: Family, arguments: Sequence[Array], lower: Array | None, upper: Array | None
) -> Callable[[Any], Array]:
    """The quantile function of a continuous distribution that is cut at these ends."""
    frozen, below, kept = _shares(family, _Law(arguments, lower, upper))

    def at(share: Any) -> Array:
        found = frozen.ppf(np.clip(below + share * kept, _NEAREST_END**20, 1 - _NEAREST_END))
        return np.asarray(np.clip(found, -np.inf if lower is None else lower, np.inf if upper is None else upper))

    return at
