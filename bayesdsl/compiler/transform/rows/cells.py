"""The sets of rows in which some nodes are sure to be equal, whatever the parameters."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.graph.node import Node
from bayesdsl.graph.rewrite.rows import row_sources, select_rows

_SAMPLED_ROWS = 4096


def equal_rows(columns: Iterable[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of equal rows, and each row's set. The sets are in the rows' sorted order."""
    cell, first = np.zeros(rows, dtype=np.int64), np.zeros(1, dtype=np.int64)
    for column in (column for column in columns if np.any(column != column[:1])):
        values, codes = np.unique(column, return_inverse=True)
        _, first, cell = np.unique(cell * len(values) + codes, return_index=True, return_inverse=True)
        if len(first) == rows:
            break
    return first, cell


@dataclass(frozen=True)
class Cells:
    """The rows, grouped into cells within which some nodes are equal."""

    # A row of each cell. The last is repeated up to one of a few lengths, so that compiled code serves other data.
    first: np.ndarray
    of_row: np.ndarray

    @classmethod
    def of(cls, nodes: Sequence[Node], rows: int) -> Cells | None:
        """Groups the rows by the data under the nodes. None if there would be more than half as many cells as rows."""
        sources = row_sources(nodes)
        if not all(source.known for source in sources):
            return None
        columns = [column for source in sources for column in source.value.reshape(rows, -1).T]
        if rows > _SAMPLED_ROWS:
            sample = np.random.default_rng(0).choice(rows, _SAMPLED_ROWS, replace=False)
            if len(equal_rows([column[sample] for column in columns], _SAMPLED_ROWS)[0]) > 0.99 * _SAMPLED_ROWS:
                return None
        first, cell = equal_rows(columns, rows)
        length = next(size for power in range(64) for size in (2 << power, 3 << power) if size >= len(first))
        return cls(np.pad(first, (0, length - len(first)), mode="edge"), cell) if 2 * length <= rows else None

    def select(self, nodes: Sequence[Node]) -> list[Node]:
        """Each node with one row for each cell."""
        return select_rows(nodes, self.first)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_row, np.broadcast_to(values, len(self.of_row)), len(self.first))
