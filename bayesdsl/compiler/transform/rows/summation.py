"""The sum of a density over its rows, with as little work left for each evaluation as the data allows."""

from __future__ import annotations

import math

import numpy as np

from bayesdsl import switches
from bayesdsl.compiler.transform.rows.cells import Cells
from bayesdsl.compiler.transform.rows.cross_products import sum_of_squares
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, Shape, constant, literal

# A known coefficient, and what it multiplies.
Summand = tuple[Node, Node]


def _summands(density: Node) -> list[Summand]:
    """Splits a density into a sum of known coefficients times other nodes."""
    summands, pending = [], [(literal(1), density)]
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
            summands.append((coefficient, node))
    return summands


def _weighted_sum(coefficient: Node, node: Node, shape: Shape) -> Node:
    if node.known:
        coefficient, node = coefficient * node, literal(1)
    if (parts := _residual_parts(node)) and not parts[2].shape and node.size > 1:
        # One division after the sum, and not one in each row.
        return _weighted_sum(coefficient, maths.square(parts[0] - parts[1]), shape) / maths.square(parts[2])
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
            summands = [summand for summand in summands if not self._add_as_cross_products(*summand, shape[0])]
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

    def _add_as_cross_products(self, coefficient: Node, node: Node, rows: int) -> bool:
        """Adds a summand as a sum of squares if it is one and that saves work, and says whether it did."""
        parts = _residual_parts(node) if node.shape == (rows,) and switches.enabled("cross_products") else None
        if parts is None or not np.all(coefficient.value <= 0):
            return False
        if (squares := sum_of_squares(*parts, np.broadcast_to(-coefficient.value, rows))) is not None:
            self._terms.append(-squares)
        return squares is not None

    def node(self) -> Node:
        return sum(self._terms, self._known)


def _residual_parts(node: Node) -> tuple[Node, Node, Node] | None:
    """y, mu and sigma, if the node is ((y - mu)/sigma)^2 for data y."""
    ratio = node.inputs[0] if node.op == "square" else node
    if ratio is node or ratio.op != "div" or ratio.inputs[0].op != "sub":
        return None
    (y, mu), sigma = ratio.inputs[0].inputs, ratio.inputs[1]
    return (y, mu, sigma) if y.known and y.shape == node.shape else None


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
    if (cells := Cells.of(by_row, rows)) is None:
        return None
    chosen, summed, cell = dict(zip(by_row, cells.select(by_row), strict=True)), cells.sums, cells.of_row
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
