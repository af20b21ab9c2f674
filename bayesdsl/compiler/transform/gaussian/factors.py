"""Factors of a `GaussianBlock`'s precision, for each regular structure. `sparse_factor` has the general one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.loops.recurrences import Edge, band_factor, recurrence, shifted
from bayesdsl.graph.node import Node, literal

# A small matrix for each group, as its rows. Each entry is a vector over the groups.
GroupMatrix = Sequence[Sequence[Node]]


class PrecisionFactor(Protocol):
    """A square matrix A, such that A t(A) is the precision."""

    # Arrays that sum to minus the log of A's determinant.
    log_jacobian: list[Node]

    def whitened(self, vector: Node) -> Node:
        """The x with A x = vector."""

    def coloured(self, vector: Node) -> Node:
        """The x with t(A) x = vector."""


class DiagonalFactor:
    """The factor for unknowns that are independent, with these precisions."""

    def __init__(self, precisions: Node) -> None:
        self.log_jacobian = [-0.5 * maths.log(precisions)]
        self._sds = maths.exp(self.log_jacobian[0])

    def whitened(self, vector: Node) -> Node:
        return self._sds * vector

    coloured = whitened


def dot(first: Iterable[Node], second: Iterable[Node]) -> Node:
    """The sum of the products, as far as the shorter goes."""
    pairs = zip(first, second, strict=False)
    return sum((a * b for a, b in pairs if not (a.is_literal(0) or b.is_literal(0))), literal(0))


class GroupFactor:
    """The factor for a few unknowns in each group, whose precision is the identity plus a gain.

    A vector has a row for each unknown.

    All the groups are factorised at once, entry by entry. Only the gain's lower triangle is read.
    """

    def __init__(self, gain: GroupMatrix) -> None:
        # The rows of the Cholesky factor left of its diagonal, and the diagonal's reciprocals.
        self._rows, self._sds, self.log_jacobian = list[list[Node]](), list[Node](), list[Node]()
        for i, entries in enumerate(gain):
            self._rows.append(row := list[Node]())
            for j in range(i):
                row.append((entries[j] - dot(row, self._rows[j])) * self._sds[j])
            # The difference is never negative, but for rounding.
            left = maths.absolute(entries[i] - dot(row, row)) if row else entries[i]
            self.log_jacobian.append(-0.5 * maths.log(1 + left))
            self._sds.append(maths.exp(self.log_jacobian[i]))

    def whitened(self, vector: Node) -> Node:
        solved: list[Node] = []
        for given, row, sd in zip(arrays.unstack(vector), self._rows, self._sds, strict=True):
            solved.append((given - dot(row, solved)) * sd)
        return arrays.stack(solved, 0)

    def coloured(self, vector: Node) -> Node:
        solved: list[Node] = []
        for i, given in reversed(list(enumerate(arrays.unstack(vector)))):
            solved.insert(0, (given - dot((row[i] for row in self._rows[i + 1 :]), solved)) * self._sds[i])
        return arrays.stack(solved, 0)


class BandedFactor:
    """The factor of a banded precision, such as a sequence has.

    Element i of diagonal k is the precision's entry in row i and column i - k.
    """

    def __init__(self, diagonals: Sequence[Node]) -> None:
        lead, *rest = band_factor(diagonals) if diagonals[1:] else [maths.sqrt(diagonals[0])]
        self._sds, self._edges = 1 / lead, {Edge(0, 0, k): x for k, x in enumerate(rest, 1)}
        self.log_jacobian = [-maths.log(lead)]

    def whitened(self, vector: Node) -> Node:
        return recurrence([vector * self._sds], {edge: -x * self._sds for edge, x in self._edges.items()})[0]

    def coloured(self, vector: Node) -> Node:
        slopes = {edge: -shifted(x, -edge.back) * self._sds for edge, x in self._edges.items()}
        return recurrence([vector * self._sds], slopes, backwards=True)[0]


class DenseFactor:
    """The Cholesky factor of any positive definite matrix."""

    def __init__(self, matrix: Node) -> None:
        self._lower = arrays.cholesky(matrix)
        self.log_jacobian = [-maths.log(arrays.diagonal(self._lower))]

    def whitened(self, vector: Node) -> Node:
        return arrays.reshape(arrays.solve(self._lower, arrays.add_axis(vector)), vector.shape)

    def coloured(self, vector: Node) -> Node:
        return arrays.reshape(arrays.solve(self._lower, arrays.add_axis(vector), True), vector.shape)
