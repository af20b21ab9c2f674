"""The rows of a generated model: four factors and a time."""

import itertools

import numpy as np

FACTORS = ("g", "h", "f", "k")


class Table:
    """One row for each step `t` of each series. A row is a dict, and holds a factor's level as a number from 0.

    The factors in `keys` tell the series apart; there are at least `least_keys` of them. With `early_ends` and
    `late_starts` the series have spans of their own. The other arguments say how the table is written.
    """

    def __init__(self, rng, least_keys=0, early_ends=False, late_starts=False, labels=(), defined=()):
        self.keys = FACTORS[: max(least_keys, rng.choice(3, p=[0.5, 0.4, 0.1]))]
        self.early_ends, self.late_starts, self.labels, self.defined = early_ends, late_starts, labels, defined
        self.sizes = {"g": int(rng.integers(3, 5)), "h": int(rng.integers(2, 4)), "f": 2, "k": int(rng.integers(2, 4))}
        if len(self.keys) == 2:
            self.sizes["g"], self.sizes["h"] = 3, 2
        origin = int(rng.choice([1, 1, 0, 1990]))
        length = int(rng.integers(5, 7) if self.keys else rng.integers(8, 11)) + early_ends + late_starts
        self.steps = range(origin, origin + length)
        self.rows = []
        for levels in self.levels(self.keys):
            # The first series has every step.
            first = origin + (levels[0] % 3 if late_starts else 0)
            last = self.steps[-1] - (2 * sum(levels) % 3 if early_ends else 0)
            series = dict(zip(self.keys, levels, strict=True), first=first, last=last)
            self.rows += [series | {"t": t} for t in range(first, last + 1)]
        for factor in FACTORS[len(self.keys) :]:
            self.add_column(factor, rng.permutation(np.arange(len(self.rows)) % self.sizes[factor]))
        self.add_column("row", range(len(self.rows)))

    def add_column(self, name, values):
        for row, value in zip(self.rows, values, strict=True):
            row[name] = value

    def levels(self, factors):
        """Every combination of these factors' levels."""
        return list(itertools.product(*(range(self.sizes[factor]) for factor in factors)))

    def rows_with(self, **cells):
        return [row for row in self.rows if all(row[name] == value for name, value in cells.items())]

    def at_step(self, row, t):
        """The row of the same series at the step `t`."""
        (found,) = self.rows_with(t=t, **{key: row[key] for key in self.keys})
        return found

    def spans(self, keys):
        """For each series of these keys, its levels and a row for each of its steps, in order."""
        for levels in self.levels(keys):
            by_step = {row["t"]: row for row in self.rows_with(**dict(zip(keys, levels, strict=True)))}
            yield levels, [by_step[t] for t in sorted(by_step)]


def cells(row, names):
    """The row's values in these columns."""
    return tuple(row[name] for name in names)
