"""The functions and forms that come from R, Stan and map2stan, and the families of vectors and angles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesdsl as bd

X = np.array([-2.5, -0.5, 1.5, 2.5, 7.26])
DATA = {
    "y": np.zeros(5), "x": X, "gap": [1, np.nan, 3, np.nan, 5], "town": list("abcab"), "some": [1.5, 2.5],
    "size": pd.Categorical(list("SLMSL"), list("SML"), ordered=True), "M": np.arange(5.0)[:, None],
}  # fmt: skip


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("round(x)", [-2, 0, 2, 2, 7]),
        ("round(x, 1)", [-2.5, -0.5, 1.5, 2.5, 7.3]),
        ("floor(x) + ceiling(x)", [-5, -1, 3, 5, 15]),
        ("as.integer(x)", [-2, 0, 1, 2, 7]),
        ("as.integer(size)", [1, 3, 2, 1, 3]),
        ("as.vector(M)", range(5)),
        ("x %% 2", X % 2),
        ("2*x %/% -2 %% 3", 2 * (X // -2 % 3)),
        ("x %in% some", [0, 0, 1, 1, 0]),
        ("!floor(x) %in% 1:2", [1, 1, 0, 0, 1]),
        ("town %in% c('a', 'c')", [1, 0, 1, 1, 0]),
        ("ifelse(is.na(gap), 0, gap)", [1, 0, 3, 0, 5]),
        ("log_diff_exp(9, I(x))", np.log(np.exp(9) - np.exp(X))),
        ("pmax(x, 'sqrt(4)')", np.maximum(X, 2)),
        ("poly(x, 2, raw = TRUE) %*% c(1, 2)", X + 2 * X**2),
    ],
)
def test_values(text, expected):
    model = f"y ~ dnorm(mu, 1); mu <- a*v; transdata> v <- {text}; a ~ dnorm(0, 1)"
    assert_allclose(bd.link(model, DATA, {"a": 1}, 1)["mu"][0], expected)


def test_an_imputed_value_is_still_missing():
    fit = bd.fit("y ~ dnorm(a*gap + m, 1); m <- a*is.na(gap); gap ~ dnorm(0, 1); a ~ dnorm(1, 1)", DATA, seed=1)
    assert (bd.link(fit, n=1)["m"][0] != 0).tolist() == [False, True, False, True, False]


def test_poly_is_orthonormal_and_frozen(tmp_path):
    fit = bd.quap("y ~ dnorm(B %*% b, 1); B <- poly(x, 3); b ~ dnorm(0, 1)", DATA)
    q, r = np.linalg.qr(np.vander(X, 4, increasing=True))
    basis = (q * np.sign(np.diag(r)))[:, 1:]
    assert_allclose(bd.link(fit, n=1)["B"][0], basis, atol=1e-12)
    fit.save(tmp_path / "m.fit")
    assert_allclose(bd.link(bd.load_fit(tmp_path / "m.fit"), {"x": X[3:]}, n=1)["B"][0], basis[3:], atol=1e-12)


def test_a_process_and_pagels_covariance():
    distances, k = np.abs(X[:3, None] - X[:3]), [0.1, -0.2, 0.4]
    data, covariance = {"y": k, "g": [1, 2, 3], "D": distances}, 2 * np.exp(-0.3 * distances**2) + 0.1 * np.eye(3)
    process = bd.compile_model("y ~ dnorm(k[g], 1); k[g] ~ GPL2(D, e, 0.3, 0.1); e ~ dflat()", data)
    expected = stats.multivariate_normal.logpdf(k, cov=covariance) + 3 * stats.norm.logpdf(0)
    assert_allclose(process.log_density({"k": k, "e": 2}), expected)
    pagel = bd.compile_model("y ~ multi_normal(0, cov_Pagel(V, l)); l ~ dunif(0, 1)", {"y": k, "V": covariance})
    shrunk = 0.4 * covariance + 0.6 * np.diag(np.diag(covariance))
    assert_allclose(pagel.log_density({"l": 0.4}), stats.multivariate_normal.logpdf(k, cov=shrunk))


@pytest.mark.parametrize("mean", ["a*x", "-x*y0*a", "a*x + x*b"])
def test_a_complete_predictor_keeps_its_line(mean):
    model, data = f"y ~ dnorm({mean} + b, 1); c(a, b) ~ dnorm(0, 1)", {"y": X**2, "x": X, "y0": X + 1}
    assert bd.quap(model + "; x ~ dnorm(0, 1)", data).coef["a"] == pytest.approx(bd.quap(model, data).coef["a"])


@pytest.mark.parametrize("mean", ["a + x", "a + x*y0", "a*x + x", "a*(x + 1)", "a"])
def test_a_column_that_shadows_a_parameter_is_still_refused(mean):
    with pytest.raises(bd.ModelError, match="no parameter in it"):
        bd.quap(f"y ~ dnorm({mean}, 1); a ~ dnorm(0, 1); x ~ dnorm(0, 1)", {"y": X**2, "x": X, "y0": X + 1})


COUNTS = np.array([[1, 2, 3], [0, 4, 1], [7, 0, 2], [1, 1, 1]])
TABLE = {"Y": COUNTS, "u": COUNTS[:, 0], "v": COUNTS[:, 1], "w": COUNTS[:, 2], "n": COUNTS.sum(1), "x": X[:4]}


@pytest.mark.parametrize("line", ["Y ~ dmultinom(p)", "c(u, v, w) ~ dmultinom(p)", "Y ~ dmultinom(n, p)"])
def test_a_multinomial_keeps_its_totals(line):
    model = f"{line}; p <- softmax(0, a, b*x); c(a, b) ~ dflat()"
    shares = special.softmax(np.c_[np.zeros(4), np.full(4, 0.3), -0.5 * X[:4]], 1)
    expected = stats.multinomial.logpmf(COUNTS, COUNTS.sum(1), shares).sum()
    assert_allclose(bd.compile_model(model, TABLE).log_density({"a": 0.3, "b": -0.5}), expected)
    fit = bd.quap(model, TABLE)
    drawn = bd.sim(fit, post={"a": 0.3, "b": -0.5}, n=4000, seed=1)
    counts = drawn["Y"] if "Y" in drawn else np.stack([drawn[name] for name in "uvw"], -1)
    assert np.all(counts.sum(-1) == COUNTS.sum(1))
    assert_allclose(counts.mean(0), COUNTS.sum(1)[:, None] * shares, atol=0.1)
    if "n, p" in line:
        assert np.all(bd.sim(fit, {"x": [0, 1], "n": [2, 50]})["Y"].sum(-1) == [2, 50])
    else:
        with pytest.raises(bd.ModelError, match="totals are not known"):
            bd.sim(fit, {"x": [0, 1, 2, 3]})


def test_a_multinomial_sizes_its_simplex():
    fit = bd.fit("Y ~ dmultinom(p); p ~ ddirichlet(2)", TABLE, seed=1)
    assert_allclose(bd.extract_samples(fit)["p"].mean(0), stats.dirichlet.mean(2 + COUNTS.sum(0)), atol=0.01)


def test_a_multivariate_student():
    model = "c(u, v) ~ multi_student_t(nu, c(a*x, 0), quad_form_diag(R, s)); c(a, nu, s) ~ dflat()"
    model += "; corr_matrix[2]:R ~ dlkjcorr(1)"
    values = {"a": 0.3, "nu": 4, "s": [1, 2], "R": [[1, 0.5], [0.5, 1]]}
    expected = stats.multivariate_t.logpdf(COUNTS[:, :2] - np.outer(X[:4], [0.3, 0]), None, [[1, 1], [1, 4]], 4).sum()
    assert_allclose(bd.compile_model(model, TABLE).log_density(values), expected + np.log(0.5))


def test_angles_may_run_from_zero_to_two_pi():
    angles = np.random.default_rng(1).vonmises(-2, 4, 100) % (2 * np.pi)
    fit = bd.quap("y ~ dvonmises(mu, kappa); mu ~ dvonmises(0, 0.01); kappa ~ dexp(0.01)", {"y": angles})
    kappa, mu, _ = stats.vonmises.fit(angles, fscale=1)
    assert_allclose([fit.coef["mu"], fit.coef["kappa"]], [mu, kappa], rtol=0.01)
    assert_allclose(np.median(bd.sim(fit, seed=1)["y"]), mu + 2 * np.pi, atol=0.05)
