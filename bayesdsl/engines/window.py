"""What some chains did over some iterations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdsl.graph.op import Array


@dataclass(frozen=True)
class Window:
    """Arrays are chains by iterations."""

    positions: Array
    gradients: Array | None
    statistics: dict[str, Array]

    def joined(self, *later: Window) -> Window:
        parts = (self, *later)
        statistics = {name: np.hstack([part.statistics[name] for part in parts]) for name in self.statistics}
        return Window(np.hstack([part.positions for part in parts]), None, statistics)

    def thinned(self, every: int) -> Window:
        """A draw is marked as divergent for any of the iterations that it stands for."""
        statistics = {name: values[:, every - 1 :: every] for name, values in self.statistics.items()}
        statistics["diverging"] = self.statistics["diverging"].reshape(len(self.positions), -1, every).max(-1)
        return Window(self.positions[:, every - 1 :: every], None, statistics)
