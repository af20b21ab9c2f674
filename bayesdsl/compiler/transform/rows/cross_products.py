"""A Gaussian's sum of squares from the cross-products of its predictors, at a cost that the rows do not change.

The products are kept as their triangular root, the R of a QR decomposition, which loses no accuracy to predictors
that are nearly collinear. Rows that read different elements of a parameter are in different cells, each with its root.
"""

from __future__ import annotations

import numpy as np

from bayesdsl.compiler.transform.rows.cells import Cells
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.analysis.affine import AffinePiece, affine_form
from bayesdsl.graph.node import Node, constant, literal

_ARITHMETIC = ("add", "sub", "neg", "mul", "div", "broadcast", "matmul")
_MOST_COLUMNS_BY_CELL = 24
# A column that the earlier ones explain to within this share of its length adds no row to the root.
_EXPLAINED = 1e-13


@np.errstate(all="ignore")
def sum_of_squares(y: Node, mu: Node, sigma: Node, weights: np.ndarray) -> Node | None:
    """The sum of the weights times ((y - mu)/sigma)^2, or None if it would not halve the work."""
    rows, roots = y.size, np.sqrt(weights)
    if sigma.known:
        roots, sigma = roots / sigma.value, literal(1)
    offset, pieces = affine_form(mu, lambda node: node.op in _ARITHMETIC, picks=False)
    width = sum(piece.weights.shape[1] for piece in pieces)
    if not pieces or 2 * width > rows:
        return None
    columns = np.empty((width + 1, rows))
    columns[:-1] = np.vstack([np.broadcast_to(x.weights, (rows, x.weights.shape[1])).T for x in pieces])
    columns[-1] = y.value - offset
    columns *= roots
    if not np.isfinite(columns).all():
        return None
    varying = [node for node in (sigma, *(piece.source for piece in pieces if not piece.is_dense)) if node.size > 1]
    if not varying:
        root = np.asarray(np.linalg.qr(columns.T, "r"))
        coefficients = arrays.concat([arrays.reshape(piece.source, (piece.source.size,)) for piece in pieces])
        residuals = constant(root[:, -1]) - arrays.matmul(constant(root[:, :-1]), coefficients)
        return arrays.sum_over(maths.square(residuals)) / maths.square(arrays.reshape(sigma, ()))
    if width > _MOST_COLUMNS_BY_CELL or (cells := Cells.of(varying, rows)) is None:
        return None
    root, unexplained = _roots_by_cell(columns, cells)
    if 2 * root[:, 0].size > rows:
        return None
    chosen = dict(zip(varying, cells.select(varying), strict=True))
    coefficients_by_cell = [own for piece in pieces for own in _coefficients(piece, chosen)]
    squares = constant(unexplained)
    for row in root:
        terms = (constant(own) * x for own, x in zip(row[:-1], coefficients_by_cell, strict=True) if own.any())
        squares += maths.square(constant(row[-1]) - sum(terms, literal(0)))
    if sigma in chosen:
        return arrays.sum_over(squares / maths.square(chosen[sigma]))
    return arrays.sum_over(squares) / maths.square(arrays.reshape(sigma, ()))


def _coefficients(piece: AffinePiece, chosen: dict[Node, Node]) -> list[Node]:
    if not piece.is_dense:
        return [chosen[piece.source]]
    flat = arrays.reshape(piece.source, (piece.source.size,))
    return arrays.unstack(flat)


def _roots_by_cell(columns: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """By modified Gram-Schmidt: rows by columns by cells, and the last column's squares that no other explains."""
    lengths, root = [np.sqrt(cells.sums(column**2)) for column in columns], []
    for place, column in enumerate(columns[:-1]):
        length = np.sqrt(cells.sums(column**2))
        length[length <= _EXPLAINED * lengths[place]] = 0
        if not length.any():
            continue
        unit, row = column / np.where(length, length, np.inf)[cells.of_row], np.zeros((len(columns), len(length)))
        row[place] = length
        for later in range(place + 1, len(columns)):
            row[later] = cells.sums(unit * columns[later])
            columns[later] -= unit * row[later][cells.of_row]
        root.append(row)
    return np.reshape(root, (-1, len(columns), len(cells.first))), cells.sums(columns[-1] ** 2)
