"""Names from R and Stan keep their meaning."""

import numpy as np
import pytest
from compiling import density
from scipy import stats

import bayesdsl as bd

V, W, M = np.array([1.0, 2, 3]), np.array([0.5, -1, 2]), np.arange(6.0).reshape(3, 2)
norm = stats.norm.logpdf


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("v %*% t(w)", np.outer(V, W)),
        ("v*t(w)", np.outer(V, W)),
        ("v*(2*u)", np.outer(V, 2 * W)),
        ("t(v) %*% w", V @ W),
        ("u*v", V @ W),
        ("v %*% w", V @ W),
        ("t(u)*v", V * W),
        ("t(v) .* u", V * W),
        ("u*M", W @ M),
        ("t(v) %*% M %*% c(1, 1)", (V @ M).sum()),
        ("append_row(t(v), u)", [V, W]),
        ("append_row(t(M), u)", [*M.T, W]),
        ("append_col(t(v), u)", [*V, *W]),
        ("rep_matrix(u, 2)", [W, W]),
        ("rep_matrix(w, 2)", np.transpose([W, W])),
        ("normal_lpdf(v | w, 1)", norm(V, W).sum()),
        ("normal_lccdf(v | 0, 1)", stats.norm.logsf(V).sum()),
        ("dnorm(v, w, 1)", stats.norm.pdf(V, W)),
        ("scale(v, scale = FALSE)", V - 2),
    ],
)
@pytest.mark.parametrize("rows", [3, 4])
def test_value(expression, expected, rows):
    text = f"""y ~ dnorm(v[1], 1); m <- {expression}
    vector[3]:c(v, w) ~ dflat(); row_vector[3]:u ~ dflat(); matrix[3, 2]:M ~ dflat()"""
    found = bd.link(text, {"y": np.zeros(rows)}, post={"v": V, "w": W, "u": W, "M": M}, n=1)["m"][0]
    np.testing.assert_allclose(found, expected, strict=np.ndim(expected) > 0 and isinstance(expected, np.ndarray))


@pytest.mark.parametrize("value", ["Z", "Z[i, ]"])
def test_a_stan_density_keeps_only_the_rows(value):
    found = density(f"y ~ custom(log_sum_exp(a, normal_lpdf({value} | 0, 1))); a ~ dflat()", {"y": V, "Z": M}, a=-9)
    assert found == pytest.approx(np.logaddexp(-9, norm(M).sum(1)).sum())


@pytest.mark.parametrize("lines", ["v ~ custom(normal_lpdf(v | 0, 1))", "v ~ custom(l); l <- normal_lpdf(v | 0, 1)"])
def test_a_custom_prior_counts_each_element_once(lines):
    found = density(f"y ~ dnorm(sum(v), 1); vector[3]:{lines}", {"y": [6]}, v=V)
    assert found == pytest.approx(norm([0, *V]).sum())


def test_an_element_for_each_row_is_a_column_though_the_vector_lies_across():
    text, data = "y ~ dnorm(u[k]*x, 1); row_vector[3]:u ~ dflat()", {"y": [0, 0], "k": [3, 1], "x": [2, 5]}
    assert density(text, data, u=W) == pytest.approx(norm([4, 2.5]).sum())
