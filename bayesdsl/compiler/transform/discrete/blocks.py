"""How some discrete elements fall into blocks, which no table joins, and the cheapest way to sum over each.

A block is summed over all its combinations at once, or as a chain: in steps, of which only successive ones meet.
A step may hold several elements, as it does where a chain looks two steps back, or two chains drive each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesdsl.compiler.transform.discrete.states import States
from bayesdsl.graph.analysis.dependence import NOTHING

Array = np.ndarray
_LARGEST_LOG = 100


def _links(scopes: Sequence[Array], size: int) -> Any:
    """A sparse matrix of the elements that share a row, or None if none do."""
    pairs = np.concatenate(
        [np.zeros((0, 2), int), *(x[:, [j, k]] for x in scopes for k in range(x.shape[1]) for j in range(k))]
    )
    if not len(pairs := pairs[(pairs != NOTHING).all(1)]):
        return None
    from scipy.sparse import coo_array

    return coo_array((np.ones(len(pairs), bool), tuple(pairs.T.astype(np.int32))), (size, size)).tocsr()


def connected(scopes: Sequence[Array], size: int) -> Array:
    """A number for each element, which is shared by those that some rows link."""
    if (links := _links(scopes, size)) is None:
        return np.arange(size)
    from scipy.sparse import csgraph

    return np.asarray(csgraph.connected_components(links, directed=False)[1], int)


def _distances(scopes: Sequence[Array], size: int, starts: Array) -> Array:
    """The fewest rows that lead to each element from one of the starts."""
    from scipy.sparse import csgraph

    return np.asarray(csgraph.dijkstra(_links(scopes, size), False, starts, unweighted=True, min_only=True))


def _ranks(groups: Array) -> Array:
    """How many earlier items are in the same group."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


class Blocks:
    """Divides the elements that are `mine` into blocks to sum over, given the scopes of all the tables."""

    def __init__(self, mine: Array, scopes: Sequence[Array], states: States) -> None:
        size, self.elements, self.counts = len(mine), np.flatnonzero(mine), states.count
        elements, inner = self.elements, [np.where(mine[scope], scope, NOTHING) for scope in scopes]
        # For each element: its block, its step, and its place in that step. The extra place is for NOTHING.
        self.block, self.step, self.slot = np.full((3, size + 1), NOTHING)
        _, firsts, block_of = np.unique(connected(inner, size)[elements], return_index=True, return_inverse=True)
        self.block[elements], self.count = block_of, len(firsts)
        # The block of each row of each table.
        self.of_rows = [self.block[scope.max(1, initial=NOTHING)] for scope in inner]
        pairs = [
            (blocks[:, None] * size + scope)[(blocks != NOTHING)[:, None] & ~mine[scope]]
            for blocks, scope in zip(self.of_rows, scopes, strict=True)
        ]
        blocks, others = self._near = np.divmod(np.unique(np.concatenate([elements[:0], *pairs])), size)
        around = np.bincount(blocks, np.log(self.counts[others]), self.count)
        self.is_tied, self.is_chain = len(firsts) < len(elements), False
        logs = self._lay_out(np.zeros(len(elements), int))
        if np.bincount(block_of).max() > 2:
            steps = _distances(inner, size, elements[firsts])[elements].astype(int)
            in_steps = 2 * self._lay_out(steps) + np.log(steps.max() + 1)
            self.is_chain = bool(in_steps < logs)
            logs = in_steps if self.is_chain else self._lay_out(0 * steps)
        if not self.is_chain:
            logs = np.bincount(block_of, np.log(self.counts[elements]))
        # The terms in the sums, and the elements in the longest.
        self.cost = float(np.exp(np.minimum(logs + around, _LARGEST_LOG)).sum())
        worst = np.argmax(around + np.bincount(block_of, np.log(self.counts[elements])))
        self.widest = np.r_[elements[block_of == worst], others[blocks == worst]]

    def _lay_out(self, steps: Array) -> Any:
        """Each place in a step is for elements with one number of states. It gives the log of a step's combinations."""
        elements = self.elements
        sizes, kind = np.unique(self.counts[elements], return_inverse=True)
        ranks = _ranks((self.block[elements] * (steps.max() + 1) + steps) * len(sizes) + kind)
        widths = np.array([ranks[kind == place].max() + 1 for place in range(len(sizes))])
        self.step[elements], self.slot[elements] = steps, (widths.cumsum() - widths)[kind] + ranks
        self.sizes = sizes.repeat(widths)
        return np.log(self.sizes).sum()

    def members(self) -> Array:
        """The elements by blocks, steps and places, with NOTHING in the gaps."""
        elements = self.elements
        members = np.full((self.count, self.step.max() + 1, len(self.sizes)), NOTHING)
        members[self.block[elements], self.step[elements], self.slot[elements]] = elements
        return members

    def neighbours(self) -> Array:
        """For each block, the other elements that share a row with it, in rising order and then NOTHING."""
        blocks, others = self._near
        ranks = _ranks(blocks)
        neighbours = np.full((self.count, ranks.max(initial=-1) + 1), NOTHING)
        neighbours[blocks, ranks] = others
        return neighbours
