"""The factor of a `GaussianBlock`'s precision, whatever its pattern.

A large dense variable whose part of it is a weighted sum of two constant matrices, as in ridge regression or for
related species, is first rotated so that both are diagonal. That takes one eigendecomposition, and spares a dense
factor at every draw.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant
from bayesdsl.graph.op import Array
from bayesdsl.graph.sparse.cholesky import SparseCholesky
from bayesdsl.graph.sparse.jacobian import Intractable, Jacobian

# A variable is rotated from this length, if this share of its entries is filled and few other rows or factors remain.
_ROTATED_FROM, _DENSE_SHARE, _MOST_OTHERS, _MOST_FACTORS = 24, 0.1, 0.25, 50
# A matrix lies in the span of others if no more than this share of its squares is left over.
_IN_SPAN = 1e-22


class SparsePrecisionFactor:
    """The factor of a sparse precision Q, for variables with these sizes, the largest first."""

    def __init__(self, matrix: Jacobian, sizes: Sequence[int]) -> None:
        self._size, self._rotation = sum(sizes), _rotation(matrix, sizes)
        matrix = matrix if self._rotation is None else _rotated(matrix, self._rotation, self._size)
        if np.count_nonzero(matrix.rows == matrix.columns) < self._size:
            raise Intractable
        upper = np.flatnonzero(matrix.rows <= matrix.columns)
        rows, columns, weights = (x[upper] for x in (matrix.rows, matrix.columns, matrix.weights))
        self._factor = SparseCholesky(self._size, rows, columns, weights, matrix.factors)
        self.unexplained = self._factor.unexplained
        self.log_jacobian = [-arrays.sum_over(maths.log(self._factor.pivots))]
        if self._rotation is not None:
            self.log_jacobian.append(constant(np.linalg.slogdet(self._rotation)[1]))

    def whitened(self, vector: Node) -> Node:
        return self._factor.whitened(vector if self._rotation is None else _first_times(self._rotation.T, vector))

    def coloured(self, vector: Node) -> Node:
        solved = self._factor.coloured(vector)
        return solved if self._rotation is None else _first_times(self._rotation, solved)


def _first_times(matrix: Array, vector: Node) -> Node:
    first = arrays.matmul(constant(matrix), arrays.part(vector, 0, len(matrix)))
    return arrays.concat([first, arrays.part(vector, len(matrix), vector.size)])


def _rotation(matrix: Jacobian, sizes: Sequence[int]) -> Array | None:
    """V, such that the first variable's part of t(V) Q V is diagonal whatever the factors are; or None."""
    size = sizes[0]
    inside = np.flatnonzero((matrix.rows < size) & (matrix.columns < size))
    is_worthwhile = size >= _ROTATED_FROM and len(inside) >= _DENSE_SHARE * size**2
    if not is_worthwhile or sum(sizes[1:]) > _MOST_OTHERS * size or matrix.factors.size > _MOST_FACTORS:
        return None
    parts, basis = sparse.csc_array(matrix.weights[inside]), list[Array]()
    spanning = list[Array]()
    for place in np.flatnonzero(np.diff(parts.indptr)):
        part = np.zeros((size, size))
        part[matrix.rows[inside], matrix.columns[inside]] = parts[:, [place]].toarray()[:, 0]
        part = left = part / (np.linalg.norm(part) * (1 if np.trace(part) > 0 else -1))
        for unit in 2 * basis:
            left = left - np.vdot(unit, left) * unit
        if (squares := np.vdot(left, left)) > _IN_SPAN:
            basis.append(left / np.sqrt(squares))
            spanning.append(part)
        if len(basis) > 2:
            return None
    try:
        return np.asarray(linalg.eigh(spanning[0], sum(spanning), check_finite=False)[1])
    except linalg.LinAlgError:
        return None


def _rotated(matrix: Jacobian, rotation: Array, size: int) -> Jacobian:
    """The entries on and above the diagonal."""
    first, parts = len(rotation), sparse.csc_array(matrix.weights)
    beside_rows, beside_columns = np.meshgrid(np.arange(size), np.arange(first, size), indexing="ij")
    weights = []
    for place in range(parts.shape[1]):
        entries = parts.indices[span := slice(*parts.indptr[place : place + 2])]
        part = sparse.csr_array((parts.data[span], (matrix.rows[entries], matrix.columns[entries])), (size, size))
        square, beside = part[:first, :first], part[:, first:].toarray()
        square = square.toarray() if square.nnz > _DENSE_SHARE * first**2 else square
        beside[:first] = rotation.T @ beside[:first]
        weights.append(np.append(np.einsum("ij,ij->j", rotation, square @ rotation), beside))
    rows, columns = (np.append(np.arange(first), x) for x in (beside_rows, beside_columns))
    order = np.lexsort((columns, rows))
    return replace(
        matrix, rows=rows[order], columns=columns[order], weights=sparse.csr_array(np.transpose(weights)[order])
    )
