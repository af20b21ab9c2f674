import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, stats

import bayesdsl as bd

RNG = np.random.default_rng(1)
X = RNG.uniform(0, 10, 80)
DATA = {"x": X, "y": RNG.normal(np.sin(X), 0.3), "g": RNG.choice(["a", "b", "c"], 80)}
MODEL = "y ~ dnorm(a + f, 0.3); f <- smooth(x, {}); a ~ dnorm(0, 1)"


def columns(data, k, at=None):
    """The line and each curve, as the rows of a matrix."""
    fit = bd.quap(MODEL.format(f"1, k = {k}"), data)
    unit = np.eye(k - 1)
    post = {"a": np.zeros(k - 1), "smooth_x_slope": unit[:, 0], "smooth_x_curves": unit[:, 1:]}
    return bd.link(fit, at, post=post)["f"]


def test_the_curves_are_centred_orthogonal_and_of_size_one():
    basis = columns(DATA, 8)
    products = basis @ basis.T / len(X)
    np.testing.assert_allclose(basis.mean(1), 0, atol=1e-10)
    np.testing.assert_allclose(basis[0], (X - X.mean()) / X.std())
    np.testing.assert_allclose(products, np.diag(np.diag(products)), atol=1e-10)
    assert np.trace(products[1:, 1:]) == pytest.approx(1)


def test_the_prior_is_the_penalty_on_a_natural_spline():
    knots, fine = np.quantile(X, np.linspace(0, 1, 8)), np.linspace(X.min(), X.max(), 20_001)
    spline = interpolate.CubicSpline(knots, columns(DATA, 8, {"x": knots})[1:], axis=1, bc_type="natural")
    np.testing.assert_allclose(columns(DATA, 8)[1:], spline(X), atol=1e-10)
    penalty = integrate.trapezoid(spline(fine, 2)[:, None] * spline(fine, 2), fine)
    np.testing.assert_allclose(penalty / penalty[0, 0], np.eye(6), atol=1e-5)
    with pytest.warns(bd.BayesWarning, match="outside the fitted range"):
        beyond = columns(DATA, 8, {"x": [knots[0] - 2, knots[-1] + 3]})[1:]
    np.testing.assert_allclose(beyond, spline(knots[[0, -1]]) + spline(knots[[0, -1]], 1) * [-2, 3], atol=1e-9)


def test_the_units_of_x_change_nothing():
    np.testing.assert_allclose(columns(DATA | {"x": 1.6e9 + 86400 * X}, 20), columns(DATA, 20), atol=1e-6)


def test_with_no_wiggliness_it_is_the_least_squares_line():
    y = RNG.normal(30 * (X - X.mean()), 0.3)
    fit = bd.quap(MODEL.format(0), {"x": X, "y": y})
    f = bd.link(fit, {"x": [2, 4, 9]}, seed=1)["f"]
    np.testing.assert_allclose((f[:, 1] - f[:, 0]) / 2, (f[:, 2] - f[:, 1]) / 5)
    assert (f[:, 1] - f[:, 0]).mean() / 2 == pytest.approx(stats.linregress(X, y).slope, abs=0.003)


def test_each_group_has_its_own_centred_curve(tmp_path):
    truth = np.where(DATA["g"] == "a", np.sin(X), -np.sin(X))
    model = (
        "y ~ dnorm(mu, 0.05); mu <- a[g] + f; f <- smooth(x, s[g], k = 9, by = g); a[g] ~ dnorm(0, 1); s[g] ~ dexp(1)"
    )
    bd.fit(model, DATA | {"y": RNG.normal(truth, 0.05)}, seed=1).save(tmp_path / "m.fit")
    fit = bd.load_fit(tmp_path / "m.fit")
    fitted = bd.link(fit, seed=1)
    np.testing.assert_allclose(pd.DataFrame(fitted["f"].T).groupby(DATA["g"]).mean(), 0, atol=1e-9)
    np.testing.assert_allclose(fitted["mu"].mean(0), truth, atol=0.15)
    some = bd.link(fit, {"x": X[:2], "g": DATA["g"][:2]}, seed=1)
    np.testing.assert_allclose(some["f"], fitted["f"][:, :2], atol=1e-10)
    with pytest.warns(bd.BayesWarning):
        mixed = bd.link(fit, {"x": X[:2], "g": [DATA["g"][0], "z"]}, new_groups="sample", seed=1)["f"]
    np.testing.assert_allclose(mixed[:, 0], fitted["f"][:, 0], atol=1e-10)
    assert mixed[:, 1].std() > 0.3


def test_two_smooths_of_one_column_have_their_own_coefficients_and_a_prior_can_be_given():
    model = """y ~ dnorm(smooth(x, s), exp(smooth(x, 1/2, k = 4))); s ~ dexp(0.01)
        smooth_x_2_slope ~ dunif(5, 6)"""
    prior = bd.extract_prior(model, DATA, n=4000, seed=1)
    assert (prior["smooth_x_curves"].shape, prior["smooth_x_2_curves"].shape) == ((4000, 18), (4000, 2))
    assert prior["smooth_x_2_slope"].min() > 5
    assert stats.kstest(prior["smooth_x_slope"], stats.t(3, scale=250).cdf).pvalue > 0.01
