"""The `GaussianBlock` of a prior's standard scores, given some pseudo-data.

The prior is x = mu + R s, for standard normal s. The pseudo-data are exp(t(shift) x - t(x) P x / 2), for a precision P.
Then s has the precision I + t(R) P R and the shift t(R) (shift - P mu). Neither divides by R, so a scale may be near 0.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.transform.gaussian.block import GaussianBlock
from bayesdsl.compiler.transform.gaussian.factors import DenseFactor, DiagonalFactor, GroupFactor, GroupMatrix, dot
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant


def one_by_one(mu: Node, sigma: Node, precision: Node, shift: Node) -> GaussianBlock:
    """The block of an effect whose elements are independent."""
    return GaussianBlock.of(DiagonalFactor(1 + precision * maths.square(sigma)), sigma * (shift - precision * mu))


def by_group(mu: Sequence[Node], root: GroupMatrix, precision: GroupMatrix, shift: Sequence[Node]) -> GaussianBlock:
    """The block of an effect that has a few correlated elements in each group."""
    columns = list(zip(*root, strict=True))
    pulls = [given - dot(row, mu) for given, row in zip(shift, precision, strict=True)]
    weighted = [[dot(row, column) for row in precision] for column in columns]
    gain = [[dot(column, other) for other in weighted[: i + 1]] for i, column in enumerate(columns)]
    return GaussianBlock.of(GroupFactor(gain), arrays.stack([dot(column, pulls) for column in columns], 0))


def all_together(gain: Node, shift: Node) -> GaussianBlock:
    """The block of one correlated vector, from t(R) P R and the scores' shift."""
    return GaussianBlock.of(DenseFactor(constant(np.eye(shift.size)) + gain), shift)
