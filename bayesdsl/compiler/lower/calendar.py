"""Where the rows of the data lie on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.timing import Clock, Grid
from bayesdsl.compiler.lower.values import Fault, Value
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import Label, as_label, match


def step_numbers(column: Column, levels: Sequence[Any] | None) -> np.ndarray:
    """Each value's number: itself, or its place among the levels. It is NaN for one that is no step."""
    if levels:
        places = match(column.distinct[0], levels)[column.distinct[1]]
        return np.where(places < 0, np.nan, places)
    values = np.asarray(column.values, float)
    return np.where(np.isfinite(values) & (values == np.round(values)) & (column.text is None), values, np.nan)


def step_labels(first: int, size: int, levels: Sequence[Any] | None) -> tuple[Label, ...]:
    return tuple(map(as_label, levels[first : first + size]) if levels else range(first, first + size))


@dataclass(frozen=True, eq=False)
class Calendar:
    """A grid, with the groups and the steps that it has in a fit or in a question."""

    clock: Clock
    grid: Grid
    dims: Dims
    cells: Dim

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.size // self.dims[-1].size, self.dims[-1].size

    @property
    def step_of_cell(self) -> np.ndarray:
        return np.arange(self.cells.size) % self.shape[1]

    def labels_of(self, cell: int) -> tuple[Label | None, Label]:
        group, step = divmod(int(cell), self.shape[1])
        return self.dims[0].names()[group] if self.clock.group else None, self.dims[-1].names()[step]

    def steps(self, time: Value) -> tuple[np.ndarray, tuple[Fault, ...]]:
        """Each row's step, counted from 0, and the rows that have none."""
        column = time.as_column()
        steps = step_numbers(column, self.grid.levels) - self.grid.first
        bad = ~((steps >= 0) & (steps < self.shape[1]))
        first = self.dims[-1].names()[0]
        fault = Fault(
            bad & ~column.missing,
            lambda rows: say.before_fitted(time.span, column.distinct[0][column.distinct[1].ravel()[rows[0]]], first),
        )
        return np.where(bad, 0, steps).astype(np.intp), (*time.faults, *[fault] * bool(fault.bad.any()))

    def cell_of_rows(self, time: Value, group: Value | None) -> np.ndarray:
        """-1 for a row that is not on the grid."""
        steps, faults = self.steps(time)
        if group is not None:
            labels, inverse = group.as_column().distinct
            steps = np.where(
                (places := match(labels, self.dims[0].names())[inverse]) < 0, -1, places * self.shape[1] + steps
            )
        return np.where(np.any([fault.bad for fault in faults], 0), -1, steps)

    def extent(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last step of each group among the cells. For a group with none, the first is the later."""
        groups, steps = np.divmod(cells[cells >= 0], self.shape[1])
        first, last = np.full(self.shape[0], self.shape[1]), np.full(self.shape[0], -1)
        np.minimum.at(first, groups, steps)
        np.maximum.at(last, groups, steps)
        return first, last
