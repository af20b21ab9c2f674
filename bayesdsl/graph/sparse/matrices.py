"""Sparse matrices on the graph: data that is never made dense, and the reading of a matrix as a sum of sparse terms.

A sparse matrix is a node that does not fold, so an expression of it stays an expression. Whoever can use its sparsity
asks for its `terms`, and anyone else may evaluate it as a dense matrix.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesdsl import limits
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays
from bayesdsl.graph.lazy import jax
from bayesdsl.graph.node import Node, literal, ordered
from bayesdsl.graph.op import Op, define

# One of SciPy's arrays.
Sparse = Any
_MOST_TERMS = 40


class _Entries:
    """The attribute of a sparse node, which compares by identity."""

    def __init__(self, matrix: Sparse) -> None:
        self.matrix = matrix

    def dense(self) -> np.ndarray:
        rows, columns = self.matrix.shape
        if rows * columns > limits.ARRAY_ELEMENTS:
            problem = f"a sparse matrix of {rows:,} by {columns:,} is too large to write out in full"
            raise BayesError(problem, hint="use it only in the Q of multi_normal_prec")
        return np.asarray(self.matrix.toarray())


define(
    Op(
        "sparse",
        numpy=lambda entries, _: entries.dense()[..., None],
        jax=lambda entries, _: jax.numpy.asarray(entries.dense()),
    )
)


def from_entries(matrix: Sparse | np.ndarray) -> Node:
    from scipy import sparse

    return Node("sparse", (literal(0),), _Entries(sparse.csr_array(matrix)), matrix.shape)


def identity(size: int) -> Node:
    from scipy import sparse

    return from_entries(sparse.eye_array(size))


def kronecker(a: Node, b: Node) -> Node:
    spread_a, spread_b = arrays.add_axis(arrays.add_axis(a), -3), arrays.add_axis(arrays.add_axis(b, -2), -4)
    product = spread_a * spread_b
    return arrays.reshape(product, (*product.shape[:-4], a.shape[-2] * b.shape[-2], a.shape[-1] * b.shape[-1]))


class Term(NamedTuple):
    """A known matrix times a scalar. If the matrix is diagonal, that may be a vector, with a factor for each row."""

    factor: Node
    matrix: Sparse


def known_entries(x: Node) -> Sparse | None:
    """The matrix, if it is made of sparse data and numbers alone."""
    parts = terms(x) if any(node.op == "sparse" for node in ordered([x])) else None
    return parts[0].matrix if parts and len(parts) == 1 and parts[0].factor.known else None


def terms(x: Node) -> list[Term] | None:
    """The matrix as a sum, with one term for all that is known; or None if it is no such sum."""
    parts = _terms(x) if x.ndim == 2 else None
    if parts is None or len(parts) > _MOST_TERMS:
        return None
    from scipy import sparse

    known = [
        sparse.csr_array(matrix * (factor.value[:, None] if factor.shape else float(factor.value)))
        for factor, matrix in parts
        if factor.known
    ]
    merged = [Term(literal(1), sum(known[1:], known[0]))] if known else []
    for factor, matrix in (term for term in parts if not term.factor.known):
        twin = next((k for k, other in enumerate(merged) if not factor.shape and _is_same(matrix, other)), None)
        if twin is None:
            merged.append(Term(factor, matrix))
        else:
            merged[twin] = Term(merged[twin].factor + factor, matrix)
    return merged


def _is_same(matrix: Sparse, term: Term) -> bool:
    return not term.factor.shape and not (matrix != term.matrix).nnz


def _terms(x: Node) -> list[Term] | None:
    from scipy import sparse

    if x.known or x.op == "sparse":
        return [Term(literal(1), sparse.csr_array(x.value) if x.known else x.attr.matrix)]
    first, last = x.inputs[:1] + x.inputs[-1:] or (x, x)
    if x.op in ("add", "sub") and first.shape == last.shape:
        left, right = terms(first), terms(last if x.op == "add" else -last)
        return left and right and left + right
    if x.op == "neg":
        return _scaled(first, literal(-1))
    if x.op in ("mul", "div") and last.ndim < 2:
        return _scaled(first, last if x.op == "mul" else 1 / last)
    if x.op == "mul" and first.ndim < 2:
        return _scaled(last, first)
    if x.op == "transpose":
        return (parts := terms(first)) and [Term(factor, matrix.T.tocsr()) for factor, matrix in parts]
    if x.op == "matmul":
        return _paired(first, last, lambda a, b: a @ b)
    if x.op == "reshape" and first.op == "mul" and first.ndim == 4:
        a, b = first.inputs
        if a.shape[1::2] == b.shape[::2] == (1, 1) and x.shape[0] == a.shape[0] * b.shape[1]:
            a, b = arrays.reshape(a, a.shape[::2]), arrays.reshape(b, b.shape[1::2])
            return _paired(a, b, lambda a, b: sparse.kron(a, b, format="csr"))
    return None


def _scaled(x: Node, scale: Node) -> list[Term] | None:
    parts = terms(x)
    if parts is None or (scale.shape and any(np.not_equal(*matrix.nonzero()).any() for _, matrix in parts)):
        return None
    return [Term(factor * scale, matrix) for factor, matrix in parts]


def _paired(a: Node, b: Node, product: Callable[[Sparse, Sparse], Sparse]) -> list[Term] | None:
    left, right = terms(a), terms(b)
    if left is None or right is None or any(factor.shape for factor, _ in left + right):
        return None
    return [Term(f * g, product(one, other)) for f, one in left for g, other in right]
