"""The Jacobian of an affine graph, as a sparse matrix whose entries are graphs of the other inputs.

All that depends on data alone is multiplied out once. So the cross-products of a million rows become one constant, and
an evaluation only weights a few such constants, by factors like 1/sigma^2.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, Shape, build, constant, downstream
from bayesdsl.graph.op import OPS, Array
from bayesdsl.graph.sparse.fingerprints import fingerprints, merged

# The most entries of any matrix on the way.
MOST_ENTRIES = 5_000_000
# With this share of its entries filled, a dense product is the quicker.
_DENSE_SHARE = 0.1


class Intractable(Exception):
    """The Jacobian would have too many entries, or the graph has an operation that is not followed here."""


def _check(entries: float) -> None:
    if entries > MOST_ENTRIES:
        raise Intractable


@dataclass(frozen=True)
class Jacobian:
    """Entry (rows[k], columns[k]) is the sum over j of weights[k, j] times factors[j]."""

    rows: Array
    columns: Array
    weights: Any
    factors: Node

    def entries(self) -> Node:
        return weighted_sums(self.weights, self.factors)


def weighted_sums(weights: Any, factors: Node) -> Node:
    """A sparse matrix of constants times a vector."""
    if weights.nnz > _DENSE_SHARE * math.prod(weights.shape):
        return arrays.matmul(constant(weights.toarray()), factors)
    weights = sparse.coo_array(weights)
    terms = arrays.take(factors, weights.col) * constant(weights.data)
    return arrays.scatter(terms, constant(weights.row), weights.shape[0])


@dataclass(frozen=True)
class _Slopes:
    """A node, flattened, moves by `matrix` times a vector. Each element of that is a factor times an unknown."""

    matrix: Any
    unknowns: Array
    factors: Array

    def row_of_each_entry(self) -> Array:
        return np.arange(self.matrix.shape[0]).repeat(np.diff(self.matrix.indptr))

    def picked(self, rows: Array) -> _Slopes:
        """With zeros where the row is negative."""
        matrix = self.matrix
        if len(rows) == matrix.shape[0] and np.array_equal(rows, np.arange(len(rows))):
            return self
        counts = np.where(rows < 0, 0, np.diff(matrix.indptr)[rows])
        _check(counts.sum())
        starts = np.append(0, counts.cumsum())
        taken = np.arange(starts[-1]) + (matrix.indptr[rows] - starts[:-1]).repeat(counts)
        return replace(self, matrix=_csr(matrix.data[taken], matrix.indices[taken], starts, matrix.shape[1]))

    def spread(self, shape: Shape, to: Shape) -> _Slopes:
        return self if shape == to else self.picked(np.broadcast_to(_numbers(shape), to).ravel())

    def weighted(self, weights: Array) -> _Slopes:
        """With one weight, or one for each row."""
        matrix = self.matrix
        data = matrix.data * (weights.repeat(np.diff(matrix.indptr)) if weights.size > 1 else weights.item())
        return replace(self, matrix=_csr(data, matrix.indices, matrix.indptr, matrix.shape[1]))

    def summed(self, targets: Array, size: int) -> _Slopes:
        """Each row is added to the row that its target names."""
        count = len(targets)
        adding = sparse.csc_array((np.ones(count), targets, np.arange(count + 1)), (size, count))
        return replace(self, matrix=adding.tocsr() @ self.matrix)

    def multiplied(self, left: Array, columns: int) -> _Slopes:
        """`left` times the node, which is a matrix of so many columns."""
        (rows, width), filled = self.matrix.shape, self.matrix.nnz
        _check(len(left) * min(filled, columns * width))
        if columns > 1 or np.count_nonzero(left) < _DENSE_SHARE * left.size:
            return replace(
                self, matrix=sparse.kron(sparse.csr_array(left), sparse.eye_array(columns), "csr") @ self.matrix
            )
        right = self.matrix.toarray() if filled > _DENSE_SHARE * rows * width else self.matrix
        return replace(self, matrix=sparse.csr_array(left @ right))


def _csr(data: Array, indices: Array, starts: Array, width: int) -> Any:
    return sparse.csr_array((data, indices, starts), (len(starts) - 1, width))


def _numbers(shape: Shape, start: int = 0) -> Array:
    return np.arange(start, start + math.prod(shape)).reshape(shape)


def _distinct_pairs(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """The two members of each distinct pair, and which of those pairs each given one is."""
    span = int(second.max(initial=0)) + 1
    keys, places = np.unique(first.astype(np.int64) * span + second, return_inverse=True)
    return keys // span, keys % span, places


def _copied(node: Node, numbers: Sequence[Array]) -> Array:
    """What an operation that only copies makes of its inputs' numbers, flattened; -1 where it has no element."""
    if node.op == "take" and not node.inputs[1].known:
        raise Intractable
    given = [*numbers, node.inputs[1].value] if node.op == "take" else numbers
    result = OPS[node.op].numpy(node.attr, *(np.asarray(x)[..., None] for x in given))
    return np.nan_to_num(result, nan=-1).astype(np.intp).ravel()


def _copied_inputs(node: Node) -> tuple[Node, ...]:
    return node.inputs[:1] if node.op == "take" else node.inputs


def _source_of(node: Node) -> tuple[Node, Array]:
    """The smallest node of which this one's elements are copies, and their places in it."""
    if node.inputs and OPS[node.op].copies and node.op != "concat" and all(x.known for x in node.inputs[1:]):
        source, places = _source_of(node.inputs[0])
        if (places := _copied(node, [places])).min(initial=0) >= 0:
            return source, places.reshape(node.shape)
    return node, _numbers(node.shape)


class _Factors:
    """Numbers the elements of the graphs by which slopes are multiplied. Number 0 is 1."""

    def __init__(self) -> None:
        self._vectors, self._starts = [constant([1.0])], [0, 1]

    def added(self, node: Node) -> Array:
        self._vectors.append(arrays.reshape(node, (node.size,)))
        self._starts.append(self._starts[-1] + node.size)
        return np.arange(*self._starts[-2:])

    def vector(self, numbers: Array) -> Node:
        homes = np.searchsorted(self._starts, numbers, "right") - 1
        used, which = np.unique(homes, return_inverse=True)
        parts = [self._vectors[home] for home in used]
        starts = np.cumsum([0, *(part.size for part in parts)])
        return _taken(arrays.concat(parts), starts[which] + numbers - np.take(self._starts, homes))


def _taken(vector: Node, places: Array) -> Node:
    return vector if np.array_equal(places, np.arange(vector.size)) else arrays.take(vector, places)


class _Derivation:
    """Forward differentiation, with one rule for each kind of linear operation."""

    def __init__(self, sources: Sequence[Node]) -> None:
        self._factors, self.slopes, start = _Factors(), dict[Node, _Slopes](), 0
        for source in sources:
            size, unknowns = source.size, np.arange(start, start + source.size)
            start += size
            identity = _csr(np.ones(size), np.arange(size), np.arange(size + 1), size)
            self.slopes[source] = _Slopes(identity, unknowns, np.zeros(size, int))

    def follow(self, node: Node) -> _Slopes:
        op, inputs, slopes = node.op, node.inputs, self.slopes
        if OPS[op].copies:
            return self._copy(node)
        if OPS[op].elementwise:
            moving = [(k, slopes[x].spread(x.shape, node.shape)) for k, x in enumerate(inputs) if x in slopes]
            return _total([self._elementwise(node, position, x) for position, x in moving])
        if op == "sum":
            kept = tuple(1 if axis in node.attr else size for axis, size in enumerate(inputs[0].shape))
            return slopes[inputs[0]].summed(np.broadcast_to(_numbers(kept), inputs[0].shape).ravel(), node.size)
        if op == "scatter" and inputs[1].known:
            return slopes[inputs[0]].summed(_numbers(node.shape)[inputs[1].value.astype(np.intp)].ravel(), node.size)
        if op == "cumsum" and node.ndim == 1:
            _check(node.size**2)
            return slopes[inputs[0]].multiplied(np.tri(node.size).T if node.attr[1] else np.tri(node.size), 1)
        if op in ("matmul", "solve") and inputs[1] in slopes:
            left, x = inputs
            return self._from_the_left(op, node.attr if op == "solve" else None, left, x, slopes[x], node.shape[0])
        if op == "matmul":
            # The product is the transpose of that of the transposes.
            x, right = inputs[0], arrays.reshape(inputs[1], (inputs[1].shape[0], -(-node.size // node.shape[0])))
            turned = slopes[x].picked(_numbers(x.shape).T.ravel())
            product = self._from_the_left(
                op, None, arrays.transpose(right), arrays.transpose(x), turned, right.shape[1]
            )
            return product.picked(_numbers((right.shape[1], x.shape[0])).T.ravel())
        raise Intractable

    def _copy(self, node: Node) -> _Slopes:
        inputs = _copied_inputs(node)
        parts = []
        for moving in dict.fromkeys(x for x in inputs if x in self.slopes):
            numbers = [_numbers(x.shape) if x is moving else np.full(x.shape, -1) for x in inputs]
            parts.append(self.slopes[moving].picked(_copied(node, numbers)))
        return _total(parts)

    def _elementwise(self, node: Node, position: int, slopes: _Slopes) -> _Slopes:
        if node.op == "add" or (node.op == "sub" and not position):
            return slopes
        if node.op in ("neg", "sub"):
            return slopes.weighted(np.array(-1.0))
        if node.op in ("mul", "div"):
            return self._scaled(slopes, node.inputs[1 - position], node.shape, node.op == "div")
        if node.op == "where":
            chosen = (1.0, 0.0) if position == 1 else (0.0, 1.0)
            return self._scaled(slopes, maths.where(node.inputs[0], *chosen), node.shape, False)
        raise Intractable

    def _scaled(self, slopes: _Slopes, by: Node, shape: Shape, divides: bool) -> _Slopes:
        if by.known:
            weights = np.asarray((1 / by if divides else by).value)
            return slopes.weighted(np.broadcast_to(weights, shape).ravel() if by.size > 1 else weights)
        source, places = _source_of(by)
        source, matrix = arrays.reshape(source, (source.size,)), slopes.matrix
        if source.size == 1:
            columns, chosen = np.arange(matrix.shape[1]), np.zeros(matrix.shape[1], int)
        else:
            # A column becomes several if its rows are scaled differently.
            of_entries = np.broadcast_to(places, shape).ravel()[slopes.row_of_each_entry()]
            columns, chosen, indices = _distinct_pairs(matrix.indices, of_entries)
            matrix = _csr(matrix.data, indices, matrix.indptr, len(columns))
        if not len(columns):
            return _Slopes(matrix, columns, columns)
        earlier, chosen, which = _distinct_pairs(slopes.factors[columns], chosen)
        left, right = self._factors.vector(earlier), _taken(source, chosen) if source.size > 1 else source
        numbers = self._factors.added(left / right if divides else left * right)
        return _Slopes(matrix, slopes.unknowns[columns], numbers[which])

    def _from_the_left(self, op: str, attr: Any, left: Node, x: Node, slopes: _Slopes, rows: int) -> _Slopes:
        """For a matrix that multiplies x, or for a triangular one that divides it."""
        length, count = x.shape[0], x.size // x.shape[0]
        if left.known:
            matrix = left if op == "matmul" else arrays.solve(left, constant(np.eye(length)), attr)
            return slopes.multiplied(matrix.value, count)
        # It is applied to the slopes themselves, with a column for each unknown that a column of x uses.
        down, across = np.divmod(slopes.row_of_each_entry(), count)
        across, unknowns, which = _distinct_pairs(across, slopes.unknowns[slopes.matrix.indices])
        _check(max(rows, length) * (width := len(across)))
        # Columns that are alike, as when many vectors share one covariance matrix, are taken once.
        firsts, kinds = merged(
            fingerprints(which, [down, slopes.factors[slopes.matrix.indices], slopes.matrix.data], width)
        )
        weights, factors = self._by_cell(slopes, down * width + which, length * width)
        dense = weighted_sums(weights[_numbers((length, width))[:, firsts].ravel()], factors)
        product = build(op, (left, arrays.reshape(dense, (length, len(firsts)))), attr, (rows, len(firsts)))
        numbers = self._factors.added(product).reshape(product.shape)[:, kinds].ravel()
        cells = (np.arange(rows)[:, None] * count + across).ravel(), np.arange(rows * width)
        matrix = sparse.csr_array((np.ones(rows * width), cells), (rows * count, rows * width))
        return _Slopes(matrix, np.tile(unknowns, rows), numbers)

    def _by_cell(self, slopes: _Slopes, cells: Array, count: int) -> tuple[Any, Node]:
        """The weights and the factors, with each of the matrix's entries added to the cell that is named for it."""
        used, which = np.unique(slopes.factors, return_inverse=True)
        weights = sparse.csr_array((slopes.matrix.data, (cells, which[slopes.matrix.indices])), (count, len(used)))
        is_used = np.bincount(weights.indices, minlength=len(used)) > 0
        is_used[0] |= not is_used.any()
        return weights[:, is_used], self._factors.vector(used[is_used])

    def jacobian(self, slopes: _Slopes) -> Jacobian:
        slopes = replace(slopes, matrix=slopes.matrix.copy())
        slopes.matrix.eliminate_zeros()
        rows, columns, cells = _distinct_pairs(slopes.row_of_each_entry(), slopes.unknowns[slopes.matrix.indices])
        return Jacobian(rows, columns, *self._by_cell(slopes, cells, len(rows)))


def _total(parts: Sequence[_Slopes]) -> _Slopes:
    if len(parts) == 1:
        return parts[0]
    _check(sum(part.matrix.nnz for part in parts) / 2)
    factors, unknowns, places = _distinct_pairs(
        *map(np.concatenate, zip(*((x.factors, x.unknowns) for x in parts), strict=True))
    )
    columns = np.split(places, np.cumsum([len(part.factors) for part in parts]))
    first, *others = (
        _csr(part.matrix.data, new[part.matrix.indices], part.matrix.indptr, len(factors))
        for part, new in zip(parts, columns, strict=False)
    )
    return _Slopes(sum(others, first), unknowns, factors)


def jacobian(vector: Node, sources: Sequence[Node]) -> Jacobian:
    """The Jacobian of a vector that is affine in the sources. Their elements, end to end, are its columns."""
    derivation, moving = _Derivation(sources), downstream([vector], set(sources))
    if vector not in moving:
        raise Intractable
    last_use = {source: node for node in moving for source in node.inputs}
    for node in (node for node in moving if node not in derivation.slopes):
        derivation.slopes[node] = derivation.follow(node)
        for source in {source for source in node.inputs if last_use[source] is node and source.inputs}:
            derivation.slopes.pop(source, None)
    return derivation.jacobian(derivation.slopes[vector])
