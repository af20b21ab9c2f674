import numpy as np
import pytest
from compiling import outline_of

from bayesdsl.compiler.frontend.infer.row_use import find_row_use
from bayesdsl.compiler.library.schema import Schema
from bayesdsl.data.columns import Table

TABLE = Table({"y": [1, 2, 1], "z": [0, 1, 2], "X": np.eye(3)})


@pytest.mark.parametrize(
    ("lines", "per_row"),
    [
        ("y ~ dnorm(exp(v + 1), 1)", True),
        ("y ~ dnorm(m, 1); m <- 2*v[i]", True),
        ("y ~ dnorm(t, 1); vector[3]:t ~ dnorm(v, 1)", True),
        ("y ~ custom(normal_lpdf(y | v, 1))", True),
        ("c(y, z) ~ multi_normal(m, diag_matrix(c(1, 1))); m <- c(v, 0)", True),
        ("y ~ dcategorical(softmax(c(0, v)))", False),
        ("y ~ dnorm(X*v, 1)", False),
        ("y ~ dnorm(X %*% v + v[y] + sum(v), 1)", False),
        ("y ~ custom(normal_lpdf(X[i, ] | v, 1))", False),
        ("X ~ multi_normal(v, diag_matrix(c(1, 1, 1)))", False),
    ],
)
def test_a_declared_vector_has_rows_only_where_it_is_used_so(lines, per_row):
    assert ("v" in find_row_use(outline_of(f"{lines}; vector[3]:v ~ dnorm(0, 1)", TABLE), Schema(TABLE))) == per_row
