"""The log determinant of a sparse matrix and two of its derivatives, against the dense inverse."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bayesdsl.graph.arrays import sum_over
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import placeholder
from bayesdsl.graph.sparse import banded


@pytest.mark.parametrize(("size", "share"), [(5, 0.5), (64, 0.02), (70, 0.02), (150, 0.03)])
def test_the_value_and_two_derivatives(size, share):
    rng = np.random.default_rng(1)
    lower = np.tril(rng.normal(size=(size, size)) * (rng.random((size, size)) < share), -1)
    matrix = lower + lower.T
    matrix += (0.01 - np.linalg.eigvalsh(matrix)[0]) * np.eye(size)
    pattern = banded.BandPattern(sparse.csr_array(abs(matrix)))
    cells, change = (pattern.rows, pattern.columns), np.zeros((size, size))
    change[cells] = change.T[cells] = rng.normal(size=len(pattern.rows))
    inverse, counts = np.linalg.inv(matrix), 2 - np.eye(size)
    wanted = [np.linalg.slogdet(matrix)[1], (counts * inverse)[cells], -(counts * (inverse @ change @ inverse))[cells]]

    values, direction = (placeholder(name, pattern.rows.shape) for name in "xv")
    (slopes,) = gradient(value := banded.log_determinant(pattern, values), [values])
    plan = Plan([value, slopes, *gradient(sum_over(slopes * direction), [values])])
    # One point serves every direction, as in a Hessian.
    in_numpy = plan.over_draws({"v": np.outer([0, 1], change[cells])}, 2, {"x": matrix[cells]})
    assert not in_numpy[2][0].any()
    with jax.enable_x64():
        in_jax = jax.jit(lambda given: jax_ops.trace(plan, given))({"x": matrix[cells], "v": change[cells]})
    for got in ([x[1] for x in in_numpy], in_jax):
        for ours, truth in zip(got, wanted, strict=True):
            assert_allclose(ours, truth, rtol=1e-7, atol=1e-8)
