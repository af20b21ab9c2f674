"""Finding which of many collections hold the same items, so that what follows from them is computed once."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bayesdsl import switches
from bayesdsl.graph.op import Array

# Merging is worth its lookups if at most this share of the collections is left.
_MOST_LEFT = 0.7


def _scrambled(x: Array) -> Array:
    """SplitMix64's last step: every bit of the result depends on every bit of x."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


def fingerprints(owners: Array, columns: Iterable[Array | int], count: int) -> Array:
    """64 bits for each of `count` collections, whatever the order of its items. Those of two parts add up.

    Each item has an owner, and a number in each column. Two unlike collections agree by a chance of 1 in 10^19.
    """
    items, sums = np.zeros(len(owners), np.uint64), np.zeros(count, np.uint64)
    for column in columns:
        items = _scrambled(items + np.asarray(column, float).view(np.uint64) + np.uint64(0x9E3779B97F4A7C15))
    np.add.at(sums, owners, items)
    return sums


def merged(prints: Array) -> tuple[Array, Array]:
    """The first collection of each kind, and the kind of each. If few are alike, each is a kind of its own."""
    _, firsts, kinds = np.unique(prints, return_index=True, return_inverse=True)
    if len(firsts) <= _MOST_LEFT * len(prints) and switches.enabled("merge_rows"):
        return firsts, kinds
    return np.arange(len(prints)), np.arange(len(prints))


def merged_rows(table: Array) -> tuple[Array, Array]:
    """`merged`, for the rows of a table."""
    rows, columns = np.indices(table.shape).reshape(2, -1)
    return merged(fingerprints(rows, [columns, table.ravel()], len(table)))
