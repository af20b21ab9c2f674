"""Every point that importance sampling has proposed, whichever proposal it came from.

Together they are one weighted sample from the mixture of those proposals (Owen and Zhou 2000). So what one run found
is not forgotten when a later run happens to miss it: it shapes each later proposal, and judges each later run.
"""

from __future__ import annotations

import math

import numpy as np

from bayesdsl.engines import tuning
from bayesdsl.engines.importance.proposals import Proposal, StudentT, normalised
from bayesdsl.graph.op import Array


def effective_share(weights: Array) -> float:
    """Kish's effective sample size of normalised weights, over their number."""
    return float(1 / (weights @ weights) / len(weights))


class Pool:
    """The points proposed so far, with the posterior's log density at each.

    Points are columns, in the proposals' coordinates.
    """

    def __init__(self, size: int) -> None:
        self.points, self.values = np.empty((size, 0)), np.empty(0)
        self._sources: list[tuple[Proposal, int]] = []
        # For the points so far: the log of the mixture of so many of the sources. Most runs never need it.
        self._log_mixture, self._counted = np.empty(0), 0

    def add(self, proposal: Proposal, points: Array, values: Array) -> None:
        """Points that were drawn from the proposal, with the posterior's log density at each."""
        self.points, self.values = np.hstack([self.points, points]), np.append(self.values, values)
        self._sources.append((proposal, len(values)))

    @property
    def is_usable(self) -> bool:
        """Whether enough of the points are possible, and none has an infinite density."""
        return bool(np.isfinite(self.values).sum() >= tuning.CAPPED_WEIGHTS and self.values.max() < np.inf)

    def has_other_sources(self, proposal: Proposal) -> bool:
        return any(source is not proposal for source, _ in self._sources)

    def _mixture(self) -> Array:
        """The log of how many points the sources together put near each point."""
        known = len(self._log_mixture)
        self._log_mixture = np.append(self._log_mixture, np.full(len(self.values) - known, -np.inf))
        if known < len(self.values):
            for number, (source, count) in enumerate(self._sources):
                new = slice(known if number < self._counted else 0, None)
                logs = source.log_density(self.points[:, new]) + math.log(count)
                self._log_mixture[new] = np.logaddexp(self._log_mixture[new], logs)
        self._counted = len(self._sources)
        return self._log_mixture

    def log_weights(self) -> Array:
        return np.asarray(self.values - self._mixture())

    def weights(self) -> Array:
        return normalised(self.log_weights())

    def capped_weights(self) -> Array:
        """The weights, with the largest few cut down to the same size.

        A few large weights would pull a refitted proposal onto themselves.
        """
        log_weights = self.log_weights()
        ceiling = np.partition(log_weights, -tuning.CAPPED_WEIGHTS)[-tuning.CAPPED_WEIGHTS]
        return normalised(np.minimum(log_weights, ceiling))

    def coverage(self, proposal: Proposal | StudentT) -> Array:
        """How much of the proposal's mass each point stands for, as its weight is how much of the posterior's."""
        return np.asarray(np.exp(proposal.log_density(self.points) - self._mixture()))

    def shortfalls(self, proposal: Proposal) -> Array:
        """What each point adds to the mean square of the proposal's weights, whose inverse is their effective share."""
        return np.asarray(np.square(self.weights()) / np.maximum(self.coverage(proposal), 1e-300))
