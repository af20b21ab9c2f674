"""The sum of squares of a sparse linear predictor, as a quadratic form in its coefficients.

Crossed effects leave no rows to merge, but their cross-products take one pass where the rows take several.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.analysis.affine import affine_form, design
from bayesdsl.graph.node import Node, build, constant
from bayesdsl.graph.op import Array
from bayesdsl.graph.rewrite.linear_maps import LinearMap

# Each pair of a row's entries is multiplied, so a row must have few.
_FEWEST_ROWS, _WIDEST_ROW = 4000, 24
# The form is a difference of large numbers. Their size over the noise's variance may be this much, so that rounding
# changes the log density by less than 1e-6.
_MOST_CANCELLED = 1e9
_MOST_STEPS, _CONVERGED = 300, 1e-3


def as_quadratic_form(squares: Node) -> Node | None:
    """The sum of this vector, if it is known weights times squares and the form is quicker and as accurate."""
    weights: Any = 1.0
    if squares.op == "mul" and squares.inputs[0].known:
        weights, squares = squares.inputs[0].value, squares.inputs[1]
    if squares.op != "square" or squares.ndim != 1 or squares.size < _FEWEST_ROWS:
        return None
    sign, rows = float(np.sign(np.sum(weights))), squares.size
    offset, pieces = affine_form(squares.inputs[0], lambda node: True)
    if not np.all(sign * weights >= 0) or any(x.index is None for x in pieces) or all(x.is_dense for x in pieces):
        return None
    if sum(piece.weights.shape[1] for piece in pieces) > _WIDEST_ROW:
        return None
    from scipy import sparse

    roots = np.broadcast_to(np.sqrt(sign * weights), rows)
    coefficients, entries, index = design(pieces, rows, lambda source: arrays.reshape(source, (source.size,)))
    matrix, offset = LinearMap.of_rows(index, entries * roots[:, None], coefficients.size).matrix, offset * roots
    gram, pull, length = sparse.csr_array(matrix.T @ matrix), matrix.T @ offset, offset @ offset
    if gram.nnz + 8 * len(pull) > 2 * (index.size + 2 * rows) or not np.isfinite(length + gram.data.sum()):
        return None
    least = _least_squares(gram, pull, length)
    if not rows * length < _MOST_CANCELLED * least:
        return None
    upper = LinearMap(sparse.csr_array(2 * sparse.triu(gram, 1) + sparse.diags_array(gram.diagonal())))
    products = build("linear", (coefficients,), upper, coefficients.shape) + constant(2 * pull)
    # Very far out, rounding could otherwise take it below its least value.
    return sign * maths.maximum(arrays.sum_over(coefficients * products) + constant(length), constant(least / 2))


@np.errstate(all="ignore")
def _least_squares(gram: Any, pull: Array, length: float) -> float:
    """The least value of the form, by conjugate gradients; 0 if they do not find it."""
    scales, slope, direction, before = 1 / np.maximum(gram.diagonal(), 1e-300), pull, 0 * pull, 1.0
    for _ in range(_MOST_STEPS):
        if (gain := slope @ (scales * slope)) <= _CONVERGED**2 * length:
            return float(length)
        direction, before = scales * slope + gain / before * direction, gain
        step = gain / (direction @ (product := gram @ direction))
        slope, length = slope - step * product, length - step * gain
    return 0.0
