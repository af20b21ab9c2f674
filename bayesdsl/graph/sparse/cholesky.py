"""The Cholesky factor of a symmetric matrix, be it diagonal, block, banded, sparse or dense.

`dissection` finds stages of small dense blocks that do not touch. Each stage is factorised as one stack, and leaves
its Schur complement to the later ones. A dense border comes last. It is all written on graph nodes, so it has
gradients, and runs for many draws at once.

Blocks with the same entries, as in a balanced design or a stationary series, are factorised just once.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant
from bayesdsl.graph.op import Array
from bayesdsl.graph.sparse import dissection
from bayesdsl.graph.sparse.fingerprints import fingerprints, merged, merged_rows
from bayesdsl.graph.sparse.jacobian import MOST_ENTRIES, Intractable, weighted_sums


@dataclass(frozen=True)
class _Entries:
    """Those on and above the diagonal, by their keys in rising order. A key is row*size + column."""

    size: int
    keys: Array
    values: Node
    # Which of the values each entry has.
    places: Array

    @classmethod
    def of(cls, size: int, keys: Array, weights: Any, factors: Node) -> _Entries:
        """Each entry is its row of a sparse matrix times the factors."""
        rows = np.arange(len(keys)).repeat(np.diff(weights.indptr))
        firsts, places = merged(fingerprints(rows, [weights.indices, weights.data], len(keys)))
        return cls(size, keys, weighted_sums(weights[firsts], factors), places)

    def among(self, kept: Array) -> _Entries:
        return replace(self, keys=self.keys[kept], places=self.places[kept])

    def key(self, rows: Array, columns: Array) -> Array:
        return np.asarray(np.minimum(rows, columns) * self.size + np.maximum(rows, columns))

    def places_at(self, rows: Array, columns: Array) -> Array:
        """Which value each entry has, for rows and columns that broadcast; -1 if either is -1, or there is no entry."""
        if np.broadcast(rows, columns).size > MOST_ENTRIES:
            raise Intractable
        wanted = self.key(rows, columns)
        entries = np.minimum(np.searchsorted(self.keys, wanted), len(self.keys) - 1)
        return np.where(self.keys[entries] == wanted, self.places[entries], -1)

    def at(self, rows: Array, columns: Array) -> Node:
        return _picked(self.values, self.places_at(rows, columns))


def _picked(x: Node, places: Array) -> Node:
    """Rows of x, with zeros where the place is -1."""
    if places.size == x.shape[0] and np.array_equal(places.ravel(), np.arange(places.size)):
        return arrays.reshape(x, places.shape + x.shape[1:])
    if places.min(initial=0) < 0:
        x = arrays.concat([x, arrays.zeros(x.shape, 0, 1)], 0)
    return arrays.take(x, places % x.shape[0])


def _added_up(x: Node, places: Array, size: int) -> Node:
    """The reverse: each row of x is added to its place, and dropped if that is -1."""
    rows = arrays.reshape(x, (places.size, *x.shape[places.ndim :]))
    kept = np.flatnonzero(places >= 0)
    return arrays.scatter(_picked(rows, kept), constant(places.ravel()[kept]), size)


def _unstacked(lists: Array) -> Array:
    """A single block is a plain matrix."""
    return lists[0] if len(lists) == 1 else lists


class _Stage:
    """Some blocks of the matrix, and what is left of it once they are eliminated."""

    def __init__(self, matrix: _Entries, blocks: Array, present: Array) -> None:
        """`present` lists the rows that earlier stages have left, in order."""
        block_of = np.full(matrix.size + 1, -1)
        block_of[blocks] = np.arange(len(blocks))[:, None]
        block_of[-1] = -1
        rows, columns = np.divmod(matrix.keys, matrix.size)
        is_link = (block_of[rows] < 0) != (block_of[columns] < 0)
        outer = np.where(block_of[rows] < 0, rows, columns)[is_link]
        pairs = np.unique(np.maximum(block_of[rows], block_of[columns])[is_link] * matrix.size + outer)
        neighbours = dissection.padded_lists(pairs % matrix.size, pairs // matrix.size, len(blocks))
        places = matrix.places_at(blocks[..., None], np.hstack([blocks, neighbours])[:, None])
        firsts, kinds = merged_rows(places.reshape(len(blocks), -1))
        blocks, neighbours, places = map(_unstacked, (blocks, neighbours, places))
        self.rows, self.left = blocks[blocks >= 0], present[block_of[present] < 0]
        self._places, self._left_places = _places_in(present, blocks), _places_in(present, self.left)
        self._neighbours = _places_in(self.left, neighbours)

        def by_block(x: Node) -> Node:
            return _picked(x, kinds) if len(kinds) > 1 else x

        width, places = blocks.shape[-1], places[firsts] if len(kinds) > 1 else places
        square = _picked(matrix.values, places[..., :width])
        if (is_padding := places.diagonal(0, -2, -1) < 0).any():
            square = square + constant(is_padding[..., None] * np.eye(width))
        self._lower = by_block(lower := _cholesky(square))
        diagonals = (kinds[:, None] * width**2 + np.arange(width) * (width + 1)).reshape(blocks.shape)[blocks >= 0]
        self.pivots = _picked(arrays.reshape(lower, (lower.size,)), diagonals)

        self.rest, self._links = matrix.among((block_of[rows] < 0) & (block_of[columns] < 0)), None
        if neighbours.size:
            self._links = by_block(links := _solve(lower, _picked(matrix.values, places[..., width:])))
            self.rest = _complement(self.rest, neighbours, links, kinds)

    def forward(self, columns: Node) -> tuple[Node, Node]:
        """The blocks' part of the solution of L x = columns, and what remains of the columns for later stages."""
        solved, rest = _solve(self._lower, _picked(columns, self._places)), _picked(columns, self._left_places)
        if self._links is not None:
            explained = arrays.matmul(arrays.transpose(self._links), solved)
            rest = rest - _added_up(explained, self._neighbours, len(self.left))
        flat = arrays.reshape(solved, (self._places.size, columns.shape[1]))
        return _picked(flat, np.flatnonzero(self._places >= 0)), rest

    def backward(self, columns: Node, later: Node | None) -> Node:
        """The solution of t(L) x = columns in all the present rows, given that in the rows of later stages."""
        is_row = self._places >= 0
        columns = _picked(columns, np.where(is_row, is_row.cumsum().reshape(is_row.shape) - 1, -1))
        if self._links is not None and later is not None:
            columns = columns - arrays.matmul(self._links, _picked(later, self._neighbours))
        solved = arrays.reshape(_solve(self._lower, columns, True), (is_row.size, columns.shape[-1]))
        order = np.argsort(np.append(self._places, self._left_places))[np.count_nonzero(~is_row) :]
        return _picked(solved if later is None else arrays.concat([solved, later], 0), order)


def _places_in(rows: Array, wanted: Array) -> Array:
    return np.where(wanted < 0, -1, np.searchsorted(rows, wanted))


def _cholesky(x: Node) -> Node:
    return maths.sqrt(x) if x.shape[-1] == 1 else arrays.cholesky(x)


def _solve(lower: Node, columns: Node, transposed: bool = False) -> Node:
    return columns / lower if lower.shape[-1] == 1 else arrays.solve(lower, columns, transposed)


def _complement(rest: _Entries, neighbours: Array, links: Node, kinds: Array) -> _Entries:
    """Each block takes the cross-products of its links from the entries among its neighbours, and fills in new ones."""
    if neighbours.size * neighbours.shape[-1] > MOST_ENTRIES:
        raise Intractable
    rows, columns = neighbours[..., None], neighbours[..., None, :]
    changed = np.where((rows >= 0) & (rows <= columns), rest.key(rows, columns), -1).reshape(len(kinds), -1)
    (blocks, cells), products = np.nonzero(changed >= 0), arrays.matmul(arrays.transpose(links), links)
    keys, entries = np.unique(np.append(rest.keys, changed[blocks, cells]), return_inverse=True)
    sources = np.append(rest.places, rest.values.size + kinds[blocks] * changed.shape[1] + cells)
    signs, factors = np.repeat([1.0, -1.0], [len(rest.keys), len(cells)]), arrays.end_to_end([rest.values, products])
    return _Entries.of(
        rest.size, keys, sparse.csr_array((signs, (entries, sources)), (len(keys), factors.size)), factors
    )


class SparseCholesky:
    """L with L t(L) a matrix whose rows are reordered. Its values are NaN if the matrix is not positive definite.

    The matrix is given by its entries on and above the diagonal, row by row, each as its row of sparse `weights` times
    the `factors`. The diagonal must be among them.
    """

    def __init__(self, size: int, rows: Array, columns: Array, weights: Any, factors: Node) -> None:
        matrix = _Entries.of(size, rows * size + columns, weights, factors)
        cells = np.append(rows, columns), np.append(columns, rows)
        pattern = sparse.csr_array((np.ones(2 * len(rows)), cells), (size, size))
        pattern.data[:] = 1
        is_border = dissection.border(pattern)
        self._inner, self._border = np.flatnonzero(~is_border), np.flatnonzero(is_border)
        rest, present = matrix.among(~is_border[rows] & ~is_border[columns]), self._inner
        self._stages: list[_Stage] = []
        for blocks in dissection.stages(pattern[self._inner][:, self._inner]):
            self._stages.append(stage := _Stage(rest, np.where(blocks < 0, -1, self._inner[blocks]), present))
            rest, present = stage.rest, stage.left
        pivots = [stage.pivots for stage in self._stages]
        if len(self._border):
            corner = matrix.at(self._border[:, None], self._border)
            if self._stages:
                self._links = self._forward(matrix.at(self._inner[:, None], self._border))
                corner = corner - arrays.matmul(arrays.transpose(self._links), self._links)
            self._corner = _cholesky(corner)
            pivots.append(arrays.diagonal(self._corner))
        order = np.concatenate([*(stage.rows for stage in self._stages), self._border])
        # The factor's diagonal, and the share of each of the matrix's that the earlier rows left unexplained.
        self.pivots = arrays.concat(pivots)
        self.unexplained = maths.square(self.pivots) / matrix.at(order, order)

    def _forward(self, columns: Node) -> Node:
        parts = []
        for stage in self._stages:
            solved, columns = stage.forward(columns)
            parts.append(solved)
        return arrays.concat(parts, 0)

    def whitened(self, vector: Node) -> Node:
        """The x with L x = vector."""
        column, parts = arrays.add_axis(vector), []
        if self._stages:
            parts.append(self._forward(_picked(column, self._inner)))
        if len(self._border):
            rest = _picked(column, self._border)
            rest = rest - arrays.matmul(arrays.transpose(self._links), parts[0]) if parts else rest
            parts.append(_solve(self._corner, rest))
        return arrays.reshape(arrays.concat(parts, 0), vector.shape)

    def coloured(self, vector: Node) -> Node:
        """The x with t(L) x = vector. For a standard normal vector, its precision is the matrix."""
        column, end, parts = arrays.add_axis(vector), len(self._inner), []
        if len(self._border):
            parts.append(_solve(self._corner, arrays.part(column, end, vector.size, 0), True))
        if self._stages:
            column, solved = arrays.part(column, 0, end, 0), None
            column = column - arrays.matmul(self._links, parts[0]) if parts else column
            for stage in reversed(self._stages):
                solved = stage.backward(arrays.part(column, end - len(stage.rows), end, 0), solved)
                end -= len(stage.rows)
            assert solved is not None
            parts.append(solved)
        order = np.argsort(np.append(self._border, self._inner))
        return arrays.reshape(_picked(arrays.concat(parts, 0), order), vector.shape)
