"""A known matrix, dense or sparse, times a node: the primitive that a linear predictor becomes for NumPy."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from bayesdsl.graph.arrays import reshape
from bayesdsl.graph.lazy import jax
from bayesdsl.graph.node import Node, build, constant
from bayesdsl.graph.op import IN_FIRST, Array, Op, Traced, define

# Up to this many entries a dense product is as quick as a sparse one, and needs no import.
DENSE_UP_TO = 30_000


class LinearMap:
    """A known matrix, dense or sparse, as the attribute of a node.

    It compares by identity. `picks` is given if row i only copies element picks[i], which is quicker to do.
    """

    def __init__(self, matrix: Any, picks: Array | None = None) -> None:
        self.matrix, self.picks, self.is_dense = matrix, picks, isinstance(matrix, np.ndarray)

    @classmethod
    def of_rows(cls, index: Array, weights: Array, columns: int) -> LinearMap:
        """Row i has weights[i, k] in the column index[i, k]."""
        rows, width = index.shape
        picks = np.ascontiguousarray(index[:, 0]) if width == 1 and np.all(weights == 1) else None
        if rows * columns <= DENSE_UP_TO:
            cells = index + columns * np.arange(rows)[:, None]
            return cls(np.bincount(cells.ravel(), weights.ravel(), rows * columns).reshape(rows, columns), picks)
        from scipy import sparse

        starts = np.arange(0, index.size + 1, width, dtype=np.int32)
        return cls(sparse.csr_array((weights.ravel(), index.ravel().astype(np.int32), starts), (rows, columns)), picks)

    @functools.cached_property
    def transposed(self) -> LinearMap:
        other = LinearMap(self.matrix.T)
        other.__dict__["transposed"] = self
        return other

    @functools.cached_property
    def _single(self) -> Any:
        with np.errstate(over="ignore"):
            return self.matrix.astype(np.float32)

    def scaled(self, weights: Array) -> LinearMap:
        """The map of x times the weights."""
        if self.is_dense or weights.size == 1:
            return LinearMap(self.matrix * (weights if self.is_dense else weights.item()))
        matrix = self.matrix.copy()
        matrix.data *= weights[matrix.indices] if matrix.format == "csr" else weights.repeat(np.diff(matrix.indptr))
        return LinearMap(matrix)

    def times(self, x: Array) -> Array:
        if self.picks is not None:
            return x.take(self.picks, 0)
        matrix = self._single if x.dtype == np.float32 else self.matrix
        if self.is_dense and x.ndim == 2 and len(x) == 1:
            # Unlike `@`, this hands a matrix of one column to BLAS.
            return np.asarray(np.dot(matrix, x))
        product: Array = matrix @ x if x.ndim == 2 else (matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
        return product


def mapped(matrix: LinearMap, x: Node) -> Node:
    """The product. Known weights and offsets of a vector go into the matrix, and a scalar factor comes after it."""
    rows = matrix.matrix.shape[0]
    if x.ndim == 1 and x.size > 1 and rows <= x.size:
        if x.op == "neg":
            return -mapped(matrix, x.inputs[0])
        for one, rest in (x.inputs, x.inputs[::-1]) if x.op in ("mul", "add", "sub") else ():
            if rest.shape != x.shape or rest.known:
                continue
            if x.op == "mul" and one.known and np.isfinite(one.value).all():
                return mapped(matrix.scaled(one.value), rest)
            if x.op == "mul" and one.size == 1:
                return one * mapped(matrix, rest)
            if x.op != "mul" and one.known and np.isfinite(one.value).all():
                parts = {one: mapped(matrix, constant(np.broadcast_to(one.value, x.shape))), rest: mapped(matrix, rest)}
                return build(x.op, tuple(parts[source] for source in x.inputs), None, (rows,))
    return build("linear", (x,), matrix, (rows, *x.shape[1:]))


def picked_rows(x: Node, positions: Array) -> Node:
    """`take`, for known positions."""
    index = positions.astype(np.intp).reshape(-1, 1)
    rows = build("linear", (x,), LinearMap.of_rows(index, np.ones(index.shape), x.shape[0]), (len(index), *x.shape[1:]))
    return reshape(rows, positions.shape + x.shape[1:])


def summed_rows(x: Node, positions: Array, size: int) -> Node:
    """`scatter`, for known positions."""
    index = positions.astype(np.intp)[:, None]
    return mapped(LinearMap.of_rows(index, np.ones(index.shape), size).transposed, x)


def _traced(matrix: LinearMap, x: Traced) -> Traced:
    return jax.numpy.tensordot(matrix.matrix if matrix.is_dense else matrix.matrix.toarray(), x, 1)


def _work(matrix: LinearMap, shape: tuple[int, ...], _: tuple[int, ...]) -> int:
    rows, columns = matrix.matrix.shape
    each = rows + columns + rows * columns // 8 if matrix.is_dense else rows + matrix.matrix.nnz
    return int(each * math.prod(shape[1:]))


define(
    Op(
        "linear",
        numpy=LinearMap.times,
        jax=_traced,
        gradient=[lambda g, node, _: mapped(node.attr.transposed, g)],
        linear=IN_FIRST,
        work=_work,
    )
)
