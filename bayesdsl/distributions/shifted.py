"""A distribution of single numbers, moved along by one more argument."""

from __future__ import annotations

import functools

import numpy as np

from bayesdsl.distributions import sampling
from bayesdsl.distributions.circular import ANGLE
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import REAL, Bounds, Domain, Family, Form
from bayesdsl.graph.node import Node

_SHIFT = "the shift"


def can_be_shifted(family: Family) -> bool:
    """Whether it is of single numbers on a line, of which none has a special meaning."""
    has_vectors = any(domain.rank for domain in (family.support, *family.parameters.values()))
    is_special = family.support is ANGLE or family.categories or family.has_atom or family.in_sets
    return bool(family.draw and not has_vectors and not is_special)


@functools.lru_cache(256)
def shifted(base: Form) -> Form:
    """The form of the values plus a shift, which is its first argument."""
    family, whole = base.family, base.family.support.whole
    converted = Form(family, family.parameters, support=base.support)

    def plain(arguments: tuple[Node, ...]) -> Distribution:
        return Distribution(converted, arguments).cut(0 if base.half else None, None)

    def log_tail(x: Node, upper: bool, shift: Node, *arguments: Node) -> Node:
        if base.half:
            return plain(arguments).log_between(*((x - shift, None) if upper else (None, x - shift)))
        return plain(arguments).log_tail(x - shift, upper)

    def bounds(shift: Node, *arguments: Node) -> Bounds:
        lower, upper = (None if end is None else shift + end for end in plain(arguments).range())
        return lower, upper

    def draw(rng: np.random.Generator, shape: tuple[int, ...], shift: np.ndarray, *arguments: np.ndarray) -> np.ndarray:
        least = np.zeros(()) if base.half else None
        return np.asarray(shift + sampling.draw(family, rng, shape, list(map(np.asarray, arguments)), least))

    mean, relation = None if base.half else family.mean, family.relation
    moved = Family(
        f"shifted {family.name}", {_SHIFT: REAL, **family.parameters},
        Domain("a whole number", whole=True) if whole else REAL,
        lambda x, shift, *arguments: plain(arguments).log_density(x - shift), draw,
        mean=mean and (lambda shift, *arguments: shift + mean(*arguments)),
        variance=(lambda _, *arguments: family.variance_at(*arguments)) if family.has_variance and mean else None,
        log_tail=log_tail if family.log_tail else None, bounds=bounds, heavy_tailed=family.heavy_tailed,
        relation=relation and (lambda _, *arguments: relation[0](*arguments), relation[1]),
    )  # fmt: skip
    return Form(
        moved,
        {_SHIFT: REAL, **base.parameters},
        lambda shift, *written: (shift, *base.convert(*written)),
        compound=("shifted", (base,)),
    )
