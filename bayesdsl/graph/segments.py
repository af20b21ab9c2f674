"""Reductions over the rows of each group.

The groups are laid side by side in a few matrices. That takes only primitives that show which rows each result depends
on, and that the largest value and the log of a sum are already made of.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant

Array = np.ndarray


class Segments:
    """A division of rows into groups, and reductions over each group.

    `of_row` numbers each row's group from 0. Only the rows that are `kept` count, so a group may be empty.
    """

    def __init__(self, of_row: Array, kept: Array | None = None) -> None:
        self.of_row = of_row
        rows = np.arange(len(of_row)) if kept is None else np.flatnonzero(kept)
        self.sizes = np.bincount(of_row[rows], minlength=of_row.max() + 1)
        self._rows = rows[np.argsort(of_row[rows], kind="stable")] if len(rows) else np.zeros(1, int)

    @classmethod
    def of(cls, columns: Sequence[Array], kept: Array | None = None) -> Segments:
        """A group for each combination of the columns' values."""
        of_row = np.zeros((), int)
        for column in columns:
            values, codes = np.unique(column, return_inverse=True)
            of_row = np.unique(of_row * len(values) + codes, return_inverse=True)[1]
        return cls(of_row, kept)

    @functools.cached_property
    def first(self) -> Array:
        """The first row of each group, kept or not."""
        return np.unique(self.of_row, return_index=True)[1]

    def any(self, chosen: Array) -> Array:
        """For each group, whether it has one of the chosen rows."""
        return np.bincount(self.of_row[chosen], minlength=len(self.sizes)) > 0

    def differ_in(self, values: Array) -> Array:
        """For each group, whether its rows have different values, which are numbers or arrays."""
        return self.any((values != values[self.first][self.of_row]).reshape(len(values), -1).any(1))

    def on_rows(self, x: Node) -> Node:
        """Each group's value in each of its rows."""
        return arrays.take(x, self.of_row)

    def reduced(self, x: Node, reduce: Callable[[Node], Node], neutral: float) -> Node:
        """A value for each group. `reduce` is given matrices with a group in each column, filled up with `neutral`."""
        starts, parts = self.sizes.cumsum() - self.sizes, []
        # The sizes in one matrix differ by less than a factor of 2.
        classes = np.ceil(np.log2(np.maximum(self.sizes, 1)))
        for alike in (classes == kind for kind in np.unique(classes)):
            places = np.arange(max(self.sizes[alike].max(), 1))[:, None]
            exists = places < self.sizes[alike]
            matrix = arrays.take(x, self._rows.take(starts[alike] + places * exists, mode="clip"))
            parts.append(reduce(matrix if exists.all() else maths.where(constant(exists), matrix, neutral)))
        if len(parts) == 1:
            return parts[0]
        return arrays.take(arrays.concat(parts), np.argsort(np.argsort(classes, kind="stable")))
