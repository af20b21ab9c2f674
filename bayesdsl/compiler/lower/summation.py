"""The sum of a density over its rows, with as little work left for each evaluation as the data allows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, Shape, constant, literal
from bayesdsl.graph.rows import row_sources, select_rows

# A known coefficient, and what it multiplies.
Summand = tuple[Node, Node]
_SAMPLED_ROWS = 4096


def _summands(density: Node) -> list[Summand]:
    found, pending = [], [(literal(1), density)]
    while pending:
        coefficient, node = pending.pop()
        op, inputs = node.op, node.inputs
        # A sum under a coefficient from the data is a linear predictor, which is best kept whole.
        if op in ("add", "sub") and coefficient.op == "literal":
            pending += [(coefficient if op == "add" else -coefficient, inputs[1]), (coefficient, inputs[0])]
        elif op in ("neg", "broadcast"):
            pending.append((-coefficient if op == "neg" else coefficient, inputs[0]))
        elif op == "mul" and (inputs[0].known or inputs[1].known):
            factor, rest = inputs if inputs[0].known else inputs[::-1]
            pending.append((coefficient * factor, rest))
        else:
            found.append((coefficient, node))
    return found


def _weighted_sum(coefficient: Node, node: Node, shape: Shape) -> Node:
    if node.known:
        coefficient, node = coefficient * node, literal(1)
    if not coefficient.shape:
        return coefficient * (math.prod(shape) // node.size) * arrays.sum_over(node)
    if node.size != math.prod(shape):
        sizes = (1,) * (len(shape) - node.ndim) + node.shape
        spread = tuple(axis for axis, size in enumerate(sizes) if size == 1)
        coefficient = constant(np.broadcast_to(coefficient.value, shape).sum(spread).reshape(node.shape))
    return arrays.sum_over(coefficient * node)


class Total:
    """Adds up densities. All that depends on data alone ends in one constant."""

    def __init__(self, merge_from: float = math.inf) -> None:
        self.merge_from = merge_from
        self._known: Node = constant(0)
        self._terms: list[Node] = []

    def add(self, density: Node, shape: Shape, weights: np.ndarray | None = None, merge: bool = False) -> None:
        """Adds the density, broadcast to `shape`, with a weight for each row. Only rows of data are worth merging."""
        if 0 in shape:
            return
        summands = _summands(density)
        if weights is not None:
            scale = constant(weights.reshape(-1, *[1] * (len(shape) - 1)) if shape else weights.sum())
            summands = [(coefficient * scale, node) for coefficient, node in summands]
        if merge and len(shape) == 1 and shape[0] >= self.merge_from:
            by_row = [(coefficient, node) for coefficient, node in summands if node.shape == shape and not node.known]
            if by_row and (merged := _merge_rows(by_row, shape[0])):
                summands = [(coefficient, node) for coefficient, node in summands if node.shape != shape or node.known]
                self._terms += [_weighted_sum(coefficient, node, coefficient.shape) for coefficient, node in merged]
        for coefficient, node in summands:
            term = _weighted_sum(coefficient, node, shape)
            if term.known:
                self._known = self._known + term
            else:
                self._terms.append(term)

    def node(self) -> Node:
        return sum(self._terms, self._known)


def _residual_parts(node: Node) -> tuple[Node, Node, Node] | None:
    """y, mu and sigma, if the node is ((y - mu)/sigma)^2 for data y."""
    ratio = node.inputs[0] if node.op == "square" else node
    if ratio is node or ratio.op != "div" or ratio.inputs[0].op != "sub":
        return None
    (y, mu), sigma = ratio.inputs[0].inputs, ratio.inputs[1]
    return (y, mu, sigma) if y.known and y.shape == node.shape else None


def _cells(columns: Sequence[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of equal rows, and each row's set."""
    cell, first = np.zeros(rows, dtype=np.int64), np.zeros(1, dtype=np.int64)
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        _, first, cell = np.unique(cell * len(values) + codes, return_index=True, return_inverse=True)
        if len(first) == rows:
            break
    return first, cell


@np.errstate(over="ignore", invalid="ignore")
def _merge_rows(summands: list[Summand], rows: int) -> list[Summand] | None:
    """One row for each set of rows with equal predictors, or None if that would not halve the work.

    An outcome that enters as a coefficient, as counts do, is summed; a normal outcome leaves its mean and its
    spread; any other is one of the columns that must be equal, which gives plain weights.
    """
    residuals = [_residual_parts(node) for _, node in summands]
    kept = [
        part for (_, node), parts in zip(summands, residuals, strict=True) for part in (parts[1:] if parts else [node])
    ]
    by_row = [node for node in kept if node.shape == (rows,)]
    sources = row_sources(by_row)
    if not all(source.known for source in sources):
        return None
    columns = [column for source in sources for column in source.value.reshape(rows, -1).T]
    if rows > _SAMPLED_ROWS:
        sample = np.random.default_rng(0).choice(rows, _SAMPLED_ROWS, replace=False)
        if len(_cells([column[sample] for column in columns], _SAMPLED_ROWS)[0]) > 0.99 * _SAMPLED_ROWS:
            return None
    first, cell = _cells(columns, rows)
    # Padding to one of a few lengths lets compiled code serve other data of the same kind.
    length = next(size for power in range(64) for size in (2 << power, 3 << power) if size >= len(first))
    if 2 * length > rows:
        return None
    chosen = dict(zip(by_row, select_rows(by_row, np.pad(first, (0, length - len(first)), mode="edge")), strict=True))

    def summed(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, np.broadcast_to(values, rows), length)

    merged: list[Summand] = []
    for (coefficient, node), parts in zip(summands, residuals, strict=True):
        weight = summed(coefficient.value)
        if parts is None:
            merged.append((constant(weight), chosen[node]))
            continue
        y, (mu, sigma) = parts[0].value, (chosen.get(part, part) for part in parts[1:])
        size = np.abs(coefficient.value)
        if np.ptp(np.sign(coefficient.value)) > 1:
            return None
        mean = summed(size * y) / np.where(weight == 0, 1, np.abs(weight))
        merged.append((constant(weight), maths.square((constant(mean) - mu) / sigma)))
        merged.append((constant(summed(coefficient.value * (y - mean[cell]) ** 2)), 1 / maths.square(sigma)))
    return merged
