"""A density in the whitened coordinates of a sparse curvature, as a graph, so that NUTS compiles it like any other."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.engines.density import Array, Density
from bayesdsl.engines.optimise.factors import BlockFactor, SparseFactor
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, inputs_under, literal, placeholder
from bayesdsl.graph.rewrite.linear_maps import LinearMap, mapped
from bayesdsl.graph.substitution import Substitution


def is_worth_whitening(density: Density, mode: Mode) -> bool:
    """Whether the products with the factor cost no more than about one gradient."""
    curvature = mode.curvature
    is_exact = not curvature.pattern.is_diagonal and isinstance(curvature.coupling, np.ndarray)
    return is_exact and curvature.entries <= 8 * density.work


def whitened(density: Density, mode: Mode) -> Density:
    """The density of w, where x is the mode's point plus `curvature.colour(w)`."""
    curvature, w = mode.curvature, placeholder("x", (density.size,))
    blocks, shared, local = curvature.pattern.blocks, curvature.pattern.shared, curvature.local
    inner, pieces = arrays.part(w, 0, blocks.size), []
    if len(shared):
        pieces.append(arrays.matmul(constant(curvature.factor), arrays.part(w, blocks.size, density.size)))
        inner = inner - arrays.matmul(constant(curvature.coupling), pieces[0]) if blocks.size else inner
    pieces += _by_blocks(local, inner) if isinstance(local, BlockFactor) else [by_rounds(local, inner)[0]]
    x = constant(mode.point) + arrays.take(arrays.concat(pieces), np.argsort(np.append(shared, blocks)))
    return Density(Substitution(dict.fromkeys(inputs_under([density.node]), x))(density.node), density.size)


def _by_blocks(factor: BlockFactor, w: Node) -> list[Node]:
    """`factor.colour(w)`, in pieces."""
    width, _, groups = factor.roots.shape
    parts = [arrays.part(w, k * groups, (k + 1) * groups) for k in range(width)]
    return [
        sum((constant(root) * x for root, x in zip(roots, parts, strict=True)), literal(0)) for roots in factor.roots
    ]


@dataclass(frozen=True)
class Change:
    """A factor changes by the difference between these two for each unit of the distance."""

    distance: Node
    before: SparseFactor
    after: SparseFactor

    @property
    def rates(self) -> Array:
        """How the log of the factor's diagonal changes."""
        return np.asarray(np.log(self.after.diagonal / self.before.diagonal))


def _links_to_later(number: int, factor: SparseFactor) -> Any:
    return factor.rounds[number].later


def by_rounds(
    factor: SparseFactor, w: Node, changes: Sequence[Change] = (), in_numpy: bool = False
) -> tuple[Node, Node]:
    """`factor.colour(w)` and the log of its determinant. With changes, the factor must be triangular.

    The products are sparse ones of SciPy if it is to run `in_numpy`, and otherwise lookups, which JAX can compile.
    """
    from scipy import sparse

    def times(matrix: Any, x: Node) -> Node:
        if in_numpy:
            return mapped(LinearMap(matrix), x)
        if isinstance(matrix, np.ndarray):
            return arrays.matmul(constant(matrix), x)
        entries = matrix.tocoo()
        return arrays.scatter(
            constant(entries.data) * arrays.take(x, entries.col), constant(entries.row), len(matrix.indptr) - 1
        )

    def changed(part: Callable[[SparseFactor], Any], x: Node) -> Node:
        matrix = part(factor)
        if not changes:
            return times(matrix, x)
        # One product for all is quicker than one for each.
        stacked = [matrix, *(part(change.after) - part(change.before) for change in changes)]
        products = times(np.vstack(stacked) if isinstance(matrix, np.ndarray) else sparse.vstack(stacked, "csr"), x)
        return arrays.sum_over(weights * arrays.reshape(products, (len(stacked), matrix.shape[0])), 0)

    w, log_determinant = constant(factor.scales[:, 0]) * w, constant(factor.log_determinant())
    if factor.axes.size:
        w += times(factor.axes * (factor.stretches.T - 1), times(factor.axes.T, w))
    if changes:
        distances = arrays.stack([change.distance for change in changes])
        weights = arrays.add_axis(arrays.concat([constant([1.0]), distances]))
        rates = np.column_stack([change.rates for change in changes])
        w *= maths.exp(times(rates, distances))
        log_determinant += arrays.sum_over(constant(rates.sum(0)) * distances)
    w, later = constant(factor.diagonal) * w, []
    if len(factor.last):
        diagonal = slice(factor.first_dense, None)
        later = [changed(lambda x: x.last / x.diagonal[diagonal], arrays.part(w, factor.first_dense, w.size))]
    for number, step in reversed(list(enumerate(factor.rounds))):
        x = arrays.part(w, step.span.start, step.span.stop)
        if step.later.nnz:
            x -= changed(functools.partial(_links_to_later, number), later[0])
        later = [arrays.concat([x, *later])]
    return later[0], log_determinant
