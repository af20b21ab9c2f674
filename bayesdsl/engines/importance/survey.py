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

    def draw(self, points: Array, rng: np.random.Generator) -> Array:
        """The points, each with these coordinates drawn from the proposal."""
        return self._placed(points, self.proposal.draw(rng, len(points)))

    def least_gains(self, points: Array, proposed: Array, rng: np.random.Generator) -> Array:
        """The gain in log density above which the Metropolis-Hastings rule accepts each jump.

        Chains that make such jumps reach every mode and ridge that the proposal covers, as often as they should.
        """
        scores = np.linalg.solve(self.factor, (np.vstack([proposed, points])[:, self.coordinates] - self.centre).T)
        there, here = self.proposal.log_density(scores).reshape(2, -1)
        return np.asarray(there - here - rng.standard_exponential(len(points)))
