"""`GaussianBlock`: unknowns that are jointly Gaussian given the rest.

Its log density is t(shift) x - t(x) Q x / 2, plus a constant. Everything that is done with it needs only a factor of
the precision Q, which is as simple as the model allows.

| Unknowns                                                        | Factor   | Made in        |
| --------------------------------------------------------------- | -------- | -------------- |
| one effect for each group, or for each area of a map            | diagonal | `effect_forms` |
| a few correlated effects for each group                         | by group | `effect_forms` |
| a hidden sequence                                               | banded   | `smoothing`    |
| a process, or related species                                   | dense    | `conditioning` |
| processes under a normal outcome, taken on the side of the rows | dense    | `marginal`     |
| a process whose covariance has been diagonalised                | diagonal | `spectral`     |
| any in which the log density is a quadratic, alone or together  | sparse   | `quadratic`    |

Where the likelihood is Gaussian, so is the block, and it is integrated out. Elsewhere it is an approximation, and the
sampler moves its standard scores. That is a change of variables with its exact Jacobian, so a poor approximation costs
speed and nothing else.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from bayesdsl.compiler.transform.gaussian.factors import PrecisionFactor
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node


@dataclass(frozen=True)
class GaussianBlock:
    """A Gaussian, as a factor A of its precision and t(A) times its mean."""

    factor: PrecisionFactor
    whitened_mean: Node

    @classmethod
    def of(cls, factor: PrecisionFactor, shift: Node) -> GaussianBlock:
        """The one whose log density has this slope at 0."""
        return cls(factor, factor.whitened(shift))

    @property
    def mean(self) -> Node:
        return self.factor.coloured(self.whitened_mean)

    def at(self, scores: Node) -> Node:
        """The unknowns that have these standard scores. Standard normal scores give a draw."""
        return self.factor.coloured(self.whitened_mean + scores)

    @property
    def log_jacobian(self) -> list[Node]:
        """Arrays that sum to the log of the Jacobian of `at`."""
        return self.factor.log_jacobian

    def log_integral(self, log_density: Callable[[Node], Node]) -> Node:
        """The log of the integral of a density that is proportional to this one."""
        # Rounding in the mean can only lower this, where it could raise a difference of sums of squares.
        peak = log_density(self.mean)
        return sum(map(arrays.sum_over, self.log_jacobian), peak) + self.whitened_mean.size * math.log(2 * math.pi) / 2
