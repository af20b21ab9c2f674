"""What some chains did over some iterations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdsl.graph.op import Array


@dataclass(frozen=True)
class Trace:
    """The positions and sampler statistics of some chains.

    Arrays are chains by iterations. The gradients are kept only while a metric is being fitted.
    """

    positions: Array
    statistics: dict[str, Array]
    gradients: Array | None = None

    def joined(self, *later: Trace) -> Trace:
        parts = (self, *later)
        statistics = {name: np.hstack([part.statistics[name] for part in parts]) for name in self.statistics}
        return Trace(np.hstack([part.positions for part in parts]), statistics)

    def thinned(self, every: int) -> Trace:
        """One draw in so many. It is marked as divergent for any of the iterations that it stands for."""
        statistics = {name: values[:, every - 1 :: every] for name, values in self.statistics.items()}
        statistics["diverging"] = self.statistics["diverging"].reshape(len(self.positions), -1, every).max(-1)
        return Trace(self.positions[:, every - 1 :: every], statistics)
