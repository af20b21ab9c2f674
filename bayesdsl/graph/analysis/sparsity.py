"""The sparsity of a Hessian, read from the graph of the gradient.

A sum over many elements that many others then depend on, as in a vector that sums to 0, fills the whole Hessian. It
adds only 1 to the rank of what is filled. Such sums are set aside, and what remains when they are held is sparse.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.graph.analysis.dependence import flat_positions
from bayesdsl.graph.maths import where
from bayesdsl.graph.node import Node, constant, ordered
from bayesdsl.graph.op import OPS, Array
from bayesdsl.graph.substitution import Substitution

# One of SciPy's arrays of booleans.
Sparse = Any
# More elements than this are many.
_MANY = 32
# The most entries of any one matrix here.
_MOST_ENTRIES = 10_000_000


class _Dense(Exception):
    """Most elements depend on most others, or there is an operation whose pattern is not known."""


@dataclass(frozen=True)
class Sparsity:
    # Entry (i, j) is there if element i of the gradient depends on element j of the point, while the sums are held.
    entries: Sparse
    # The nodes that have such sums, each after its inputs, and which of their elements those are.
    sums: dict[Node, Array]

    @property
    def rank(self) -> int:
        """The highest rank that the rest of the Hessian can have."""
        return sum(int(is_held.sum()) for is_held in self.sums.values())


def sparsity(slope: Node, x: Node, elements: Array) -> Sparsity | None:
    """The pattern among these elements of x, in their order; or None if it is dense."""
    tracker = _Tracker(x, elements)
    try:
        return tracker.pattern_of(slope)
    except _Dense:
        return None


def with_sums_held(slope: Node, sums: dict[Node, Array], x: Node, copy: Node) -> Node:
    """The gradient with the sums taken of a copy of x, so that derivatives in x leave out what passes through them."""
    rewrite, of_copy = Substitution(), Substitution({x: copy})
    for node, is_held in sums.items():
        held = of_copy(node)
        rewrite.done[node] = (
            held if is_held.all() else where(constant(is_held.reshape(node.shape)), held, rewrite(node))
        )
    return rewrite(slope)


def _entries(rows: Array, columns: Array, shape: tuple[int, int]) -> Sparse:
    from scipy import sparse

    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _product(left: Sparse, right: Sparse) -> Sparse:
    if np.diff(right.indptr)[left.indices].sum() > _MOST_ENTRIES:
        raise _Dense
    return left @ right


class _Tracker:
    """For each node it keeps a matrix with a row for each element, which says what that element depends on.

    The first columns are the followed elements of x. Each sum over many of them gets a further column.
    """

    def __init__(self, x: Node, elements: Array) -> None:
        self._elements, self._used = elements, len(elements)
        self._width = 2 * len(elements) + 100 * _MANY
        self._depends = {x: _entries(elements, np.arange(len(elements)), (x.size, self._width))}
        # For each node with such sums: their positions in it, their columns, and what they depend on.
        self._sums: dict[Node, tuple[Array, slice, Sparse]] = {}

    def pattern_of(self, slope: Node) -> Sparsity:
        for node in ordered([slope]):
            is_reached = any(source in self._depends for source in node.inputs)
            if is_reached and not OPS[node.op].jumps and node.op != "peak" and (depends := self._follow(node)).nnz:
                self._depends[node] = depends
        if slope not in self._depends:
            raise _Dense
        entries, held = self._depends[slope][self._elements], {}
        for node, (positions, columns, sources) in reversed(self._sums.items()):
            readers = entries[:, columns]
            is_held = np.bincount(readers.indices, minlength=len(positions)) > _MANY
            entries = entries + _product(readers[:, ~is_held], sources[~is_held])
            if is_held.any():
                held[node] = np.isin(np.arange(node.size), positions[is_held])
        return Sparsity(entries[:, : len(self._elements)], dict(reversed(held.items())))

    def _follow(self, node: Node) -> Sparse:
        op, followed = OPS[node.op], [k for k, source in enumerate(node.inputs) if source in self._depends]
        if node.op in ("take", "scatter") and not node.inputs[1].known:
            raise _Dense
        if op.elementwise or op.copies:
            parts = [self._copied(node, position) for position in followed]
        else:
            parts = [_product(_summing(node, position), self._depends[node.inputs[position]]) for position in followed]
        depends = sum((part for part in parts[1:] if part is not parts[0]), parts[0])
        if depends.nnz > _MOST_ENTRIES:
            raise _Dense
        return depends if op.elementwise or op.copies else self._with_sums_named(node, depends)

    def _copied(self, node: Node, position: int) -> Sparse:
        source = node.inputs[position]
        depends = self._depends[source]
        if OPS[node.op].elementwise or node.op == "reshape":
            if source.size == node.size:
                return depends
            origins = np.broadcast_to(flat_positions(source), node.shape).ravel()
        else:
            blanks = [x.value if node.op == "take" and x.known else np.full(x.shape, -1) for x in node.inputs]
            blanks[position] = flat_positions(source)
            origins = OPS[node.op].numpy(node.attr, *(np.asarray(x, float)[..., None] for x in blanks)).ravel()
        copies = np.flatnonzero(origins >= 0)
        return _product(_entries(copies, origins[copies].astype(int), (node.size, source.size)), depends)

    def _with_sums_named(self, node: Node, depends: Sparse) -> Sparse:
        is_long = np.diff(depends.indptr) > _MANY
        if not is_long.any():
            return depends
        long, short = np.flatnonzero(is_long), np.flatnonzero(~is_long)
        columns = slice(self._used, self._used + len(long))
        if columns.stop > self._width:
            raise _Dense
        self._sums[node], self._used = (long, columns, depends[long]), columns.stop
        names = _entries(long, np.arange(columns.start, columns.stop), depends.shape)
        return _entries(short, short, (node.size, node.size)) @ depends + names


def _summing(node: Node, position: int) -> Sparse:
    """Entry (i, j) is there if element j of this input goes into element i of the node."""
    from scipy import sparse

    source = node.inputs[position]
    if node.size == 1 or node.op == "sum":
        targets = np.expand_dims(flat_positions(node), node.attr) if node.op == "sum" else np.zeros((), int)
        return _entries(
            np.broadcast_to(targets, source.shape).ravel(), np.arange(source.size), (node.size, source.size)
        )
    before, after = 1, math.prod(node.shape[1:])
    if node.op == "scatter":
        index = node.inputs[1].value.ravel().astype(int)
        rows = np.flatnonzero((index >= 0) & (index < node.shape[0]))
        matrix = _entries(index[rows], rows, (node.shape[0], len(index)))
    elif node.op == "linear":
        matrix = node.attr.matrix
    elif node.op == "matmul":
        other = node.inputs[1 - position]
        matrix = other.value if other.known else np.broadcast_to(True, other.shape)
        if not position:
            matrix, before, after = matrix.reshape(len(matrix), -1).T, node.shape[0], 1
    else:
        raise _Dense
    if before * matrix.size * after > _MOST_ENTRIES:
        raise _Dense
    summing = sparse.csr_array(matrix != 0)
    if before > 1:
        summing = sparse.kron(sparse.eye_array(before, dtype=bool), summing, "csr")
    return sparse.kron(summing, sparse.eye_array(after, dtype=bool), "csr") if after > 1 else summing
