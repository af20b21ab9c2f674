"""Vectors that sum to 0: their unconstrained form, and the normal distribution given that sum."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.distributions.continuous import NORMAL
from bayesdsl.distributions.family import POSITIVE_VECTOR, VECTOR, Domain, Family, Form
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, Shape, constant, literal

SUM_TO_ZERO = "sum_to_zero"


class SumsToZero(str):
    """The structure "sum_to_zero" of a last axis, whose elements fall into parts that each sum to 0.

    A reflection takes each part's last element to the direction of its sum. That keeps lengths, so it has no Jacobian,
    and it leaves every other element near its own free number, so what is known of an element holds for that number.
    """

    def __new__(cls, *_: object, **__: object) -> SumsToZero:
        return super().__new__(cls, SUM_TO_ZERO)

    def __init__(self, parts: np.ndarray, keeps_singles: bool = False) -> None:
        """`parts` numbers them from 0. With `keeps_singles`, an element that is a part by itself is left free."""
        self.parts, self.sizes = parts, np.bincount(parts)
        self._bound = self.sizes > keeps_singles
        self._last = (len(parts) - 1 - np.unique(parts[::-1], return_index=True)[1])[self._bound]
        self.free_places = np.setdiff1d(np.arange(len(parts)), self._last)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, bool]]:
        return SumsToZero, (self.parts, not self._bound.all())

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], len(self.free_places))

    def _sums(self, x: Node, parts: np.ndarray) -> Node:
        if len(self.sizes) == 1:
            return arrays.add_axis(arrays.sum_over(x, -1))
        return arrays.move_axis(arrays.scatter(arrays.move_axis(x, -1, 0), constant(parts), len(self.sizes)), 0, -1)

    def _for_each(self, x: Node, parts: np.ndarray) -> Node:
        return x if len(self.sizes) == 1 else arrays.take_last(x, parts)

    def free_elements(self, x: Node) -> Node:
        """All but the last of each part."""
        count = len(self.free_places)
        return arrays.part(x, 0, count) if len(self.sizes) == 1 else arrays.take_last(x, self.free_places)

    def constrain(self, free: Node) -> Node:
        parts, root = self.parts[self.free_places], np.sqrt(self.sizes)
        sums = self._sums(free, parts)
        others = free - self._for_each(sums * constant(self._bound / (self.sizes + root)), parts)
        joined = arrays.concat([others, sums * constant(-1 / root)])
        if len(self.sizes) == 1:
            return arrays.part(joined, 0, len(self.parts))
        sources = len(parts) + self.parts
        sources[self.free_places] = np.arange(len(parts))
        return arrays.take_last(joined, sources)

    def unconstrain(self, value: Node) -> Node:
        parts, others = self.parts[self.free_places], self.free_elements(value)
        shifts = self._sums(others, parts) * constant(self._bound / (1 + np.sqrt(self.sizes)))
        return maths.where(arrays.add_axis(self.holds(value)), others + self._for_each(shifts, parts), math.nan)

    def centred(self, x: Node) -> Node:
        return x - self._for_each(self._sums(x, self.parts) * constant(self._bound / self.sizes), self.parts)

    def holds(self, x: Node) -> Node:
        """Whether each vector sums to 0, but for rounding."""
        excess = arrays.sum_over(maths.absolute(self._sums(x, self.parts)) * constant(self._bound), -1)
        return excess <= 1e-6 * (1 + arrays.sum_over(maths.absolute(x), -1))


@dataclass(frozen=True, eq=False, kw_only=True)
class ZeroSumNormal(Family):
    """A Gaussian on the vectors that sum to 0. Its arguments are a mean and a scale."""

    zero_sum: SumsToZero
    # At a scale of 1, the precision of each element given the others.
    stiffness: np.ndarray


PARAMETERS = {"mean": VECTOR, "sd": POSITIVE_VECTOR}


def support_of(zero_sum: SumsToZero) -> Domain:
    return replace(VECTOR, description="numbers that sum to 0", structure=zero_sum)


def _log_density(x: Node, mean: Node, sd: Node) -> Node:
    """That of independent normals, over that of their sum at 0."""
    size = x.shape[-1]
    total, variance = (arrays.sum_over(arrays.broadcast(y, x.shape), -1) for y in (mean, maths.square(sd)))
    each = arrays.broadcast(NORMAL.log_density(x, mean, sd), x.shape)
    return arrays.sum_over(each, -1) - NORMAL.log_density(literal(0), total, maths.sqrt(variance)) - math.log(size) / 2


def _draw(rng: np.random.Generator, shape: Shape, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    free, variances = rng.normal(mean, sd, shape), np.broadcast_to(sd**2, shape)
    return np.asarray(free - variances * (free.sum(-1) / variances.sum(-1))[..., None])


def normal_given_sum(size: int) -> Form:
    """Independent normals, given that they sum to 0."""
    zero_sum = SumsToZero(np.zeros(size, int))

    def mean(centre: Node, sd: Node) -> Node:
        centre, variances = (
            arrays.broadcast(x, np.broadcast_shapes(x.shape, (size,))) for x in (centre, maths.square(sd))
        )
        return centre - variances * arrays.add_axis(arrays.sum_over(centre, -1) / arrays.sum_over(variances, -1))

    family = ZeroSumNormal(
        "dnorm", PARAMETERS, support_of(zero_sum), _log_density, _draw, mean, zero_sum=zero_sum, stiffness=np.ones(size)
    )
    return Form(family, PARAMETERS)
