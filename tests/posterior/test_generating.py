"""Whole data sets, from a model and chosen values."""

import pickle

import numpy as np
import pytest
from scipy import stats

import bayesdsl as bd

WORLD = "z ~ dnorm(0, 1); x ~ dbern(inv_logit(z)); y ~ dnorm(a + b*x + z, s)"
PRIORS = "; c(a, b) ~ dnorm(0, 5); s ~ dexp(1)"
TRUTH = {"a": 1, "b": 2, "s": 0.5}


@pytest.mark.parametrize("priors", ["", PRIORS])
@pytest.mark.parametrize(("data", "n"), [(None, 3000), ({"id": range(3000)}, 1)])
def test_root_variables_are_drawn_for_each_row(priors, data, n):
    fake = {name: x.ravel() for name, x in bd.sim(WORLD + priors, data, TRUTH, n, seed=1).items()}
    assert set(fake) == {"x", "y", "z"} and fake["x"].dtype.kind == "i"
    assert fake["z"].std() == pytest.approx(1, abs=0.05)
    assert dict(bd.quap(WORLD.partition(";")[2].partition(";")[2] + PRIORS, fake).coef) == pytest.approx(
        TRUTH, abs=0.05
    )


def test_beside_given_columns():
    model = "x ~ dnorm(m, 1); u ~ dnorm(0, 1); y ~ dnorm(e[g] + b*x + u, 0.001); e[g] ~ dnorm(0, 2)"
    g, truth = np.arange(400) % 4, {"m": 3, "b": 2}
    with pytest.raises(bd.BayesError, match="no values for 'u'.*vars="):
        bd.sim(model, {"g": g}, truth)
    fake = bd.sim(model, {"g": g}, truth, 2, vars=["y", "x", "u", "e"], seed=1)
    np.testing.assert_allclose(fake["y"], fake["e"][:, g] + 2 * fake["x"] + fake["u"], atol=0.01)
    assert [fake["x"][0].mean(), fake["x"][0].std(), fake["u"][0].std()] == pytest.approx([3, 1, 1], abs=0.15)


@pytest.mark.parametrize("data", [None, {"id": range(5)}])
def test_categories_and_correlated_roots(data):
    model = """
        g ~ dcategorical(c(0.5, 0.5)); c(u, v) ~ multi_normal(c(0, 9), diag_matrix(c(1, 1)))
        y ~ dnorm(a[g] + v, 0.001)
    """
    fake = bd.sim(model, data, {"a": [10, 20]}, 7, seed=1)
    assert fake["y"].shape == fake["u"].shape == (7, 5)[: 1 + bool(data)]
    np.testing.assert_allclose(fake["y"], 10 * fake["g"] + fake["v"], atol=0.01)


@pytest.mark.parametrize("forgotten", TRUTH)
def test_a_forgotten_parameter_is_no_variable(forgotten):
    with pytest.raises(bd.BayesError, match=f"no values for '{forgotten}'"):
        bd.sim(WORLD + PRIORS, post={name: x for name, x in TRUTH.items() if name != forgotten})


def test_a_single_value_sets_a_variable_in_every_row():
    fake = bd.sim(WORLD, {"z": [0, 1], "x": 1}, TRUTH | {"s": 1e-9}, 1)
    np.testing.assert_allclose(fake["y"], [[3, 4]])


def test_an_outcome_in_the_data_is_drawn_again():
    fake = bd.sim(WORLD, {"z": [0, 1], "x": [1, 0], "y": [7, 7]}, TRUTH | {"s": 1e-9}, 1)
    np.testing.assert_allclose(fake["y"], [[3, 2]])


SEPARATE = "y ~ dnorm(a + b*x, s); x ~ dnorm(0, 1); a ~ dnorm(0, 10); b ~ dnorm(0, 1); s ~ dexp(1)"


@pytest.mark.parametrize(
    ("model", "post", "forgotten"),
    [
        (SEPARATE, {"b": 1, "s": 1}, "a"),
        (SEPARATE, {"a": 1, "s": 1}, "b"),
        ("y ~ dpois(exp(a + b*x)); x ~ dnorm(0, 1); a ~ dnorm(0, 1)", {"b": 1}, "a"),
        ("y ~ dnorm(b*(x - c), 1); x ~ dnorm(0, 1); c ~ dnorm(0, 9)", {"b": 1}, "c"),
        ("y ~ dnorm(a + e[g], 1); g ~ dcategorical(c(0.5, 0.5)); a ~ dnorm(0, 9)", {"e": [-1, 1]}, "a"),
        ("y ~ dnorm(mu, s); mu ~ dnorm(0, 10)", {"s": 1}, "mu"),
        ("y ~ dnorm(a + b*x + c*x^2, 1); x ~ dnorm(0, 1); c ~ dnorm(0, 1)", {"a": 1, "b": 1}, "c"),
        ("y ~ dnorm(v*x/(k + x), 1); x ~ dexp(1); k ~ dlnorm(0, 1)", {"v": 1}, "k"),
        ("y ~ dnorm(a*x + b*exp(-k*x), 1); x ~ dexp(1); k ~ dnorm(0, 1)", {"a": 1, "b": 1}, "k"),
    ],
)
def test_a_forgotten_parameter_with_a_line_of_its_own(model, post, forgotten):
    for data in (None, {"id": range(5)}):
        with pytest.raises(bd.BayesError, match=f"no values for .*'{forgotten}'"):
            bd.sim(model, data, post, 3)


@pytest.mark.parametrize(
    ("model", "post", "variance"),
    [
        (SEPARATE, {"a": 0, "b": 2, "s": 1}, 5),
        ("x ~ dnorm(0, 1); y ~ dnorm(a + x, s)", {"a": 1, "s": 1}, 2),
        ("x ~ dnorm(0, 1); y ~ dnorm(2*x, s)", {"s": 1}, 5),
        ("x ~ dnorm(0, 1); z ~ dnorm(0, 1); y ~ dnorm(b*x*z, 1)", {"b": 1}, 2),
        ("z ~ dnorm(0, 1); x ~ dnorm(z, s); y ~ dnorm(b*x + z, s)", {"b": 1, "s": 1}, 6),
        ("z ~ dnorm(0, 1); x ~ dnorm(z, 1); y ~ dnorm(b*x, 1)", {"b": 1}, 3),
    ],
)
def test_names_that_are_used_as_variables_are_drawn(model, post, variance):
    assert bd.sim(model, post=post, n=20_000, seed=1)["y"].var() == pytest.approx(variance, rel=0.06)


def test_a_series_comes_in_the_order_of_the_rows():
    t = np.array([3, 1, 4, 2])
    model = "y[t] ~ dnorm(x + phi*y[t - 1], 1e-9); y[1] ~ dnorm(x, 1e-9)"
    fake = bd.sim(model, {"t": t, "x": 10.0**t}, {"phi": 1}, 2)
    np.testing.assert_allclose(fake["y"], [[1110, 10, 11110, 110]] * 2)
    unlagged = bd.sim("y[t] ~ dnorm(b*x, 1e-9)", {"t": t, "x": 10.0**t}, {"b": 1}, 1)
    np.testing.assert_allclose(unlagged["y"], [10.0**t])
    hidden = "y ~ dnorm(level[t], 1e-9); level[t] ~ dnorm(level[t - 1], q); level[1] ~ dnorm(0, 1)"
    fake = bd.sim(hidden, {"t": t}, {"q": 1}, 2, seed=1)
    np.testing.assert_allclose(fake["y"], fake["level"], atol=1e-6)


def test_a_panel_comes_as_a_column_and_its_hidden_state_by_steps():
    rows = {"g": ["b", "a", "b", "a", "a"], "t": [2, 3, 1, 1, 2], "x": [1.0, 2, 4, 8, 16]}
    model = "y[g, t] ~ dnorm(x + phi*y[g, t - 1], 1e-9); y[g, 1] ~ dnorm(x, 1e-9)"
    np.testing.assert_allclose(bd.sim(model, rows, {"phi": 1}, 1)["y"], [[5, 26, 4, 8, 24]])
    hidden = "y ~ dnorm(level[g, t], 1e-9); level[g, t] ~ dnorm(level[g, t - 1], q); level[g, 1] ~ dnorm(0, 1)"
    fake = bd.sim(hidden, rows, {"q": 1}, 3, seed=1)
    np.testing.assert_allclose(fake["y"][:, 0], fake["level[b,2]"], atol=1e-6)


@pytest.mark.parametrize(("cut", "sign"), [("T[limit, ]", 1), ("T[, limit]", -1)])
@pytest.mark.parametrize("centre", ["m", "0"])
def test_a_column_in_a_truncation_gives_the_rows(cut, sign, centre):
    limit, post = np.array([-1.0, 0, 2]), {"m": 0} if centre == "m" else {}
    fake = bd.sim(f"y ~ dnorm({centre}, 1) {cut}", {"limit": limit}, post, 20_000, seed=1)["y"]
    np.testing.assert_allclose(fake.mean(0), sign * stats.norm.pdf(limit) / stats.norm.sf(sign * limit), atol=0.03)


@pytest.fixture(scope="module")
def curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 60)
    return {"x": x, "y": rng.normal(np.sin(x), 0.3), "g": np.where(x + rng.normal(size=60) > 5, "late", "early")}


@pytest.mark.parametrize(
    "term",
    [
        "b*(x - mean(x))", "b*standardize(x)", "b*normalize(log(x))", "poly(x, 3) %*% w", "bs(x, 5) %*% w",
        "smooth(x, 1)", "smooth(x, 1, k = 6)", "smooth(x, 1, k = 5, by = g)",
    ],
)  # fmt: skip
def test_a_model_with_draws_keeps_their_summaries(curve, term):
    model = f"y ~ dnorm(mu, 0.3); mu <- a + {term}; a ~ dnorm(mean(y), 1)"
    model += "; w ~ dnorm(0, 1)" * ("%*%" in term) + "; b ~ dnorm(0, 1)" * term.startswith("b*")
    fit, rows = bd.quap(model, curve), [curve["x"].argmin(), 5, curve["x"].argmax()]
    new = {name: curve[name][rows] for name in ("x", "g")}
    for post in (bd.extract_samples(fit, 400, seed=1), bd.extract_prior(model, curve, 400, seed=1)):
        right = bd.link(fit, post=post)["mu"][:, rows]
        for kept in (post, pickle.loads(pickle.dumps(post.assign(twice="2*a")))):
            np.testing.assert_allclose(bd.link(model, new, kept)["mu"], right, atol=1e-9)
        assert (bd.sim(model, new, post, seed=1)["y"] - right).std() == pytest.approx(0.3, rel=0.1)


def test_a_smooths_coefficients_without_their_basis_are_warned_of(curve):
    model = "y ~ dnorm(mu, 0.3); mu <- smooth(x, 1, k = 4)"
    post = bd.extract_prior(model, curve, 5)
    for bare in (dict(post), post.to_frame()):
        with pytest.warns(bd.BayesWarning, match="not its basis"):
            bd.link(model, {"x": np.arange(9)}, bare)


def test_a_simulated_predictor_is_standardized_as_the_fitted_one_was(curve):
    model = "y ~ dnorm(b*standardize(x), 0.3); x ~ dnorm(m, 2); c(b, m) ~ dnorm(0, 9)"
    post = bd.extract_samples(bd.quap(model, curve), 500, seed=1)
    fake = bd.sim(model, post=post, seed=1)
    scores = (fake["x"] - curve["x"].mean()) / curve["x"].std(ddof=1)
    assert (fake["y"] - post["b"] * scores).std() == pytest.approx(0.3, rel=0.1)
