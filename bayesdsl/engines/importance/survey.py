"""What the pilot runs of importance sampling learned, for the search and for the chains that come after them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdsl.engines.importance.proposals import Proposal
from bayesdsl.graph.op import Array


@dataclass(frozen=True)
class Survey:
    """A proposal that has been fitted to some of a posterior's coordinates. Points here are rows, and have them all."""

    coordinates: Array
    # These coordinates are the centre plus the factor times the proposal's own.
    centre: Array
    factor: Array
    proposal: Proposal
    # The share of its draws that would be effective, and in columns the few points that it covers worst.
    efficiency: float
    heaviest: Array

    def _placed(self, points: Array, scores: Array) -> Array:
        placed = points.astype(float)
        placed[:, self.coordinates] = self.centre + scores.T @ self.factor.T
        return placed

    def seeds(self, base: Array) -> Array:
        """The heaviest points, with the other coordinates as they are at the base."""
        return self._placed(np.tile(base, (self.heaviest.shape[1], 1)), self.heaviest)

    def jumps(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """A move for each point, and the gain in log density above which the Metropolis-Hastings rule accepts it.

        Chains that make such moves reach every mode and ridge that the proposal covers, as often as they should.
        """
        present = np.linalg.solve(self.factor, (points[:, self.coordinates] - self.centre).T)
        proposed = self.proposal.draw(rng, len(points))
        there, here = self.proposal.log_density(np.hstack([proposed, present])).reshape(2, -1)
        return self._placed(points, proposed), there - here - rng.standard_exponential(len(points))
