"""The sparse factor and the sparse Jacobian, against NumPy's dense algebra."""

import numpy as np
import pytest
from scipy import sparse

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import constant, placeholder
from bayesdsl.graph.sparse.cholesky import SparseCholesky
from bayesdsl.graph.sparse.jacobian import jacobian

PLACES = np.arange(64)
GAPS = np.abs(PLACES[:, None] - PLACES)
PATTERNS = {
    "diagonal": GAPS == 0,
    "blocks": np.equal.outer(*[np.sqrt(PLACES).astype(int)] * 2),
    "band": GAPS <= 3,
    "arrow": (GAPS <= 1) | (np.minimum.outer(PLACES, PLACES) < 2),
    "lattice": (GAPS % 8 == 0) & (GAPS <= 8) | (GAPS == 1) & np.equal.outer(PLACES // 8, PLACES // 8),
    "scattered": np.outer(PLACES, PLACES) % 23 == 1,
    "dense": GAPS >= 0,
}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_matrix_whose_entries_repeat_has_the_same_factor(name):
    """The diagonal is a or b, and every other entry is c, so many blocks are alike and a few are not."""
    filled, (a, b, c) = PATTERNS[name] | (GAPS == 0), (70.0, 90.0, -1.0)
    which = np.where(GAPS > 0, 2, PLACES % 21 == 20)
    matrix, (rows, columns) = filled * np.array([a, b, c])[which], np.nonzero(np.triu(filled))
    weights, abc = sparse.csr_array(np.eye(3)[which[rows, columns]]), placeholder("abc", (3,))
    factor = SparseCholesky(64, rows, columns, weights, abc)
    log_determinant = 2 * arrays.sum_over(maths.log(factor.pivots))
    roots = [log_determinant, factor.coloured(factor.whitened(constant(PLACES))), *gradient(log_determinant, [abc])]
    logs, solutions, slopes = evaluate(roots, {"abc": np.array([[a, b, c]])}, 1)
    np.testing.assert_allclose(logs[0], np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(solutions[0], np.linalg.solve(matrix, PLACES))
    np.testing.assert_allclose(slopes[0], np.bincount(which[filled], np.linalg.inv(matrix)[filled], 3), atol=1e-12)


@pytest.mark.parametrize("name", PATTERNS)
def test_the_factor_gives_determinants_solutions_and_their_slopes(name):
    rng, filled = np.random.default_rng(0), PATTERNS[name] | (GAPS == 0)
    matrix = np.triu(rng.normal(size=filled.shape) * filled, 1)
    matrix += matrix.T + np.diag(np.abs(matrix + matrix.T).sum(1) + 1)
    (rows, columns), vector = np.nonzero(np.triu(filled)), rng.normal(size=64)
    values = placeholder("values", rows.shape)
    factor = SparseCholesky(64, rows, columns, sparse.eye_array(len(rows), format="csr"), values)
    log_determinant = 2 * arrays.sum_over(maths.log(factor.pivots))
    roots = [log_determinant, factor.coloured(factor.whitened(constant(vector))), *gradient(log_determinant, [values])]
    logs, solutions, slopes = evaluate(roots, {"values": np.outer([1, 2], matrix[rows, columns])}, 2)
    np.testing.assert_allclose(logs, np.linalg.slogdet(matrix)[1] + np.array([0, 64 * np.log(2)]))
    np.testing.assert_allclose(solutions, np.outer([1, 0.5], np.linalg.solve(matrix, vector)), atol=1e-12)
    np.testing.assert_allclose(slopes[0], (np.linalg.inv(matrix) * (1 + (GAPS > 0)))[rows, columns], atol=1e-12)


def test_a_matrix_that_is_not_positive_definite_has_no_factor():
    weights, values = sparse.eye_array(3, format="csr"), placeholder("values", (3,))
    factor = SparseCholesky(2, np.array([0, 0, 1]), np.array([0, 1, 1]), weights, values)
    assert np.isnan(evaluate([factor.pivots], {"values": np.array([[1.0, 2, 1]])}, 1)[0]).any()


def test_the_jacobian_of_an_affine_graph_follows_its_other_inputs():
    rng = np.random.default_rng(0)
    design, index, scales = rng.normal(size=(7, 3)), rng.integers(4, size=7), rng.uniform(1, 2, 7)
    u, b, s = placeholder("u", (4,)), placeholder("b", (3,)), placeholder("s", (7,))
    vector = (arrays.take(u, index) - arrays.matmul(constant(design), b)) / s + arrays.sum_over(u) * s + 5
    found, dense = jacobian(vector, [u, b]), np.zeros((7, 7))
    dense[found.rows, found.columns] = evaluate([found.entries()], {"s": scales[None]}, 1)[0][0]
    expected = np.hstack([np.eye(4)[index] / scales[:, None] + scales[:, None], -design / scales[:, None]])
    np.testing.assert_allclose(dense, expected)
