"""The Cholesky factor of a symmetric matrix, be it diagonal, block, banded, sparse or dense.

`dissection` finds stages of small dense blocks that do not touch. Each stage is factorised as one stack, and leaves
its Schur complement to the later ones. A dense border comes last. It is all written on graph nodes, so it has
gradients, and runs for many draws at once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesdsl.graph import arrays, dissection, maths
from bayesdsl.graph.jacobian import MOST_ENTRIES, Intractable
from bayesdsl.graph.node import Node, constant
from bayesdsl.graph.op import Array


@dataclass(frozen=True)
class _Entries:
    """Those on and above the diagonal, by their keys in rising order. A key is row*size + column."""

    size: int
    keys: Array
    values: Node

    def key(self, rows: Array, columns: Array) -> Array:
        return np.asarray(np.minimum(rows, columns) * self.size + np.maximum(rows, columns))

    def at(self, rows: Array, columns: Array) -> Node:
        """They broadcast. Where either is -1, or the matrix has no entry, the value is 0."""
        if np.broadcast(rows, columns).size > MOST_ENTRIES:
            raise Intractable
        wanted = self.key(rows, columns)
        places = np.minimum(np.searchsorted(self.keys, wanted), len(self.keys) - 1)
        return _picked(self.values, np.where(self.keys[places] == wanted, places, -1))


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
        links = np.unique(np.maximum(block_of[rows], block_of[columns])[is_link] * matrix.size + outer)
        neighbours = dissection.padded_lists(links % matrix.size, links // matrix.size, len(blocks))
        blocks, neighbours = _unstacked(blocks), _unstacked(neighbours)
        self.rows, self.left = blocks[blocks >= 0], present[block_of[present] < 0]
        self._places, self._left_places = _places_in(present, blocks), _places_in(present, self.left)
        self._neighbours = _places_in(self.left, neighbours)

        square = matrix.at(blocks[..., None], blocks[..., None, :])
        if (is_padding := blocks < 0).any():
            square = square + constant(is_padding[..., None] * np.eye(blocks.shape[-1]))
        self._lower = _cholesky(square)
        diagonals = (np.arange(blocks.size).reshape(blocks.shape) * blocks.shape[-1] + np.arange(blocks.shape[-1]))[
            ~is_padding
        ]
        self.pivots = _picked(arrays.reshape(self._lower, (self._lower.size,)), diagonals)

        kept = np.flatnonzero((block_of[rows] < 0) & (block_of[columns] < 0))
        self.rest, self._links = _Entries(matrix.size, matrix.keys[kept], _picked(matrix.values, kept)), None
        if neighbours.size:
            self._links = _solve(self._lower, matrix.at(blocks[..., None], neighbours[..., None, :]))
            self.rest = _complement(self.rest, neighbours, self._links)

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


def _complement(rest: _Entries, neighbours: Array, links: Node) -> _Entries:
    """Each block takes the cross-products of its links from the entries among its neighbours, and fills in new ones."""
    if neighbours.size * neighbours.shape[-1] > MOST_ENTRIES:
        raise Intractable
    rows, columns = neighbours[..., None], neighbours[..., None, :]
    changed = np.where((rows >= 0) & (rows <= columns), rest.key(rows, columns), -1)
    keys = np.union1d(rest.keys, changed[changed >= 0])
    products = _added_up(arrays.matmul(arrays.transpose(links), links), _places_in(keys, changed), len(keys))
    earlier = np.full(len(keys), -1)
    earlier[np.searchsorted(keys, rest.keys)] = np.arange(len(rest.keys))
    return _Entries(rest.size, keys, _picked(rest.values, earlier) - products)


class SparseCholesky:
    """L with L t(L) a matrix whose rows are reordered. Its values are NaN if the matrix is not positive definite.

    The matrix is given by its entries on and above the diagonal, row by row. The diagonal must be among them.
    """

    def __init__(self, size: int, rows: Array, columns: Array, values: Node) -> None:
        matrix = _Entries(size, rows * size + columns, values)
        cells = np.append(rows, columns), np.append(columns, rows)
        pattern = sparse.csr_array((np.ones(2 * len(rows)), cells), (size, size))
        pattern.data[:] = 1
        is_border = dissection.border(pattern)
        self._inner, self._border = np.flatnonzero(~is_border), np.flatnonzero(is_border)
        kept = np.flatnonzero(~is_border[rows] & ~is_border[columns])
        rest, present = _Entries(size, matrix.keys[kept], _picked(values, kept)), self._inner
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
