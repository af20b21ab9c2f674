"""Shapes of the multilevel language, each fitted to data simulated from known values."""

import numpy as np
import pytest
from cases import assert_draws_match
from scipy import stats

import bayesdsl as bd


def assert_recovers(fit, truth):
    table = bd.precis(fit, depth=3)
    for name, value in truth.items():
        assert abs(table.loc[name, "mean"] - value) < 3.5 * table.loc[name, "sd"], name


def test_one_matrix_of_effects_indexed_by_giver_and_receiver():
    rng = np.random.default_rng(1)
    effects = rng.multivariate_normal([0, 0], [[0.5, -0.2], [-0.2, 0.3]], 20)
    giver, receiver = np.nonzero(1 - np.eye(20))
    gifts = rng.poisson(np.exp(1 + effects[giver, 0] + effects[receiver, 1]))
    model = """
        gifts ~ poisson(rate); log(rate) <- a + u[giver, 1] + u[receiver, 2]
        vector[2]:u[homes] ~ multi_normal(0, R, s); R ~ lkj_corr(2); s ~ exponential(1); a ~ normal(0, 2)
    """
    fit = bd.ulam(model, {"gifts": gifts, "giver": giver + 1, "receiver": receiver + 1, "homes": 20}, seed=1)
    assert_recovers(fit, {"a": 1, "s[1]": 0.5**0.5, "s[2]": 0.3**0.5, "R[1,2]": -0.52})
    post = bd.extract_samples(fit)
    assert np.corrcoef(post["u"].mean(0).ravel(), effects.ravel())[0, 1] > 0.9
    rate = bd.link(fit, {"giver": [3], "receiver": [9]})["rate"][:, 0]
    np.testing.assert_allclose(np.log(rate), post["a"] + post["u[3,1]"] + post["u[9,2]"], atol=1e-12)
    assert bd.extract_prior(fit, n=5, seed=1)["u"].shape == (5, 20, 2)


def test_a_whole_column_with_a_data_matrix_times_a_scalar():
    rng = np.random.default_rng(2)
    kinship, x = 0.7 ** np.abs(np.subtract.outer(*[np.arange(40)] * 2)), rng.normal(size=40)
    y = rng.multivariate_normal(2 * x, 0.5 * kinship)
    model = "y ~ multi_normal(mu, K); mu <- b*x; matrix[N, N]:K <- R*v; b ~ dflat(); v ~ dinvgamma(2, 1)"
    fit = bd.ulam(model, {"y": y, "x": x, "R": kinship, "N": 40}, seed=1)
    weighted = np.linalg.solve(kinship, x)
    slope = weighted @ y / (weighted @ x)
    squares = (y - slope * x) @ np.linalg.solve(kinship, y - slope * x)
    post = bd.extract_samples(fit)
    assert_draws_match(post["v"], stats.invgamma(2 + 39 / 2, scale=1 + squares / 2), 2000)
    residuals = bd.sim(fit, seed=1)["y"] - bd.link(fit)["mu"]
    assert np.corrcoef(residuals[:, 4], residuals[:, 5])[0, 1] == pytest.approx(0.7, abs=0.04)


def test_an_instrument():
    rng = np.random.default_rng(3)
    q, hidden = rng.normal(size=(2, 600))
    school = q + hidden + rng.normal(size=600)
    wage = 0.5 * school + hidden + rng.normal(size=600)
    model = """
        c(wage, school) ~ multi_normal(c(mw, ms), R, s); mw <- b*school; ms <- g*q
        c(b, g) ~ normal(0, 2); R ~ lkj_corr(1); s ~ exponential(1)
    """
    fit = bd.ulam(model, {"wage": wage, "school": school, "q": q}, seed=1)
    assert_recovers(fit, {"b": 0.5, "g": 1, "R[1,2]": 0.5})
    fake, coef = bd.sim(fit, {"q": [0, 10]}, seed=1), fit.coef
    np.testing.assert_allclose(fake["wage"].mean(0), [0, 10 * coef["b"] * coef["g"]], atol=0.15)
    assert np.corrcoef(fake["wage"][:, 0] - coef["b"] * fake["school"][:, 0], fake["school"][:, 0])[
        0, 1
    ] == pytest.approx(coef["R[1,2]"], abs=0.06)
    np.testing.assert_allclose(bd.contrast(fit, {"school": 1}, {"school": 0})["wage"], bd.extract_samples(fit)["b"])


@pytest.mark.parametrize(
    "left",
    [
        "both ~ multi_normal(c(0, 0), R, s); matrix[80, 2]:both <- append_col(w, full)",
        "append_col(w, full) ~ multi_normal(0, R, s)",
    ],
)
def test_a_matrix_of_data_and_merged_values_on_the_left(left):
    rng = np.random.default_rng(4)
    w, x = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 80).T
    data = {"w": w, "x": np.where(np.arange(80) % 4, x, np.nan), "y": 2 * x + rng.normal(size=80)}
    model = f"""
        y ~ normal(mu, 1); mu <- b*full; full <- merge_missing(x, guess); {left}
        b ~ normal(0, 3); R ~ lkj_corr(1); s ~ exponential(1)
    """
    fit = bd.ulam(model, data, seed=1)
    assert_recovers(fit, {"b": 2, "R[1,2]": 0.9} | {f"guess[{k + 1}]": x[4 * k] for k in range(20)})
    prior = bd.extract_prior(fit, n=4000, seed=1)
    assert_draws_match(prior["guess[3]"] / prior["s[2]"], stats.norm(), 4000)
    np.testing.assert_allclose(bd.link(fit, {"x": [2.0]})["mu"][:, 0], 2 * bd.extract_samples(fit)["b"])


def test_a_discrete_missing_predictor_summed_out():
    rng = np.random.default_rng(5)
    cat, unseen = rng.binomial(1, 0.4, 150), rng.random(150) < 0.3
    data = {
        "notes": rng.poisson(np.exp(2.5 - 1.5 * cat)),
        "cat": np.where(unseen, np.nan, cat),
        "unseen": unseen,
        "N": 150,
    }
    model = """
        notes | unseen == 0 ~ poisson(rate); log(rate) <- a + b*cat
        notes | unseen == 1 ~ custom(log_sum_exp(present, absent))
        vector[N]:present <- log(k) + poisson_lpmf(notes[i] | exp(a + b))
        vector[N]:absent <- log(1 - k) + poisson_lpmf(notes[i] | exp(a))
        gq> vector[N]:chance <- exp(present)/(exp(present) + exp(absent))
        cat | unseen == 0 ~ bernoulli(k); k ~ beta(2, 2); c(a, b) ~ normal(0, 3)
    """
    fit = bd.ulam(model, data, seed=1)
    assert_recovers(fit, {"a": 2.5, "b": -1.5, "k": 0.4})
    post = bd.extract_samples(fit)
    a, b, k = (post[name][:, None] for name in "abk")
    present, absent = (
        k * stats.poisson(np.exp(a + b)).pmf(data["notes"]),
        (1 - k) * stats.poisson(np.exp(a)).pmf(data["notes"]),
    )
    np.testing.assert_allclose(post["chance"], present / (present + absent))
    np.testing.assert_array_equal(np.isnan(bd.link(fit, n=1)["rate"][0]), unseen)


def test_imputed_values_follow_their_conditional_distribution():
    data = {"x": [None, 1.0, None], "y": [4.0, 2.0, -2.0]}
    fit = bd.fit("y ~ dnorm(2*x, 1); x ~ dnorm(0, 1)", data, seed=1)
    assert list(fit.coef.index) == ["x_impute[1]", "x_impute[2]"]
    for draws, y in zip(bd.extract_samples(fit)["x_impute"].T, (4, -2), strict=True):
        assert_draws_match(draws, stats.norm(2 * y / 5, 5**-0.5), 3000)
    with pytest.raises(bd.DataError, match="'x' has 2 missing values"):
        bd.quap("y ~ dnorm(2*x, 1); x ~ dnorm(0, 1)", data)


def test_an_imputed_value_keeps_to_its_support():
    fit = bd.ulam("x ~ dgamma(2, r); r ~ dgamma(3, 1)", {"x": [None, 1.0, 2.0]}, seed=1)
    assert_draws_match(bd.extract_samples(fit)["x_impute[1]"], stats.betaprime(2, 7, scale=4), 1500)


def test_a_true_value_belongs_to_its_row_and_is_drawn_afresh_for_new_ones():
    rng = np.random.default_rng(6)
    data = {"seen": rng.normal(3, 1.1, 30), "se": np.full(30, 0.5), "N": 30}
    fit = bd.ulam("seen ~ dnorm(true, se); vector[N]:true ~ dnorm(m, s); m ~ dnorm(0, 5); s ~ dexp(1)", data, seed=1)
    post = bd.extract_samples(fit)
    assert np.corrcoef(bd.sim(fit, seed=1)["seen"].mean(0), data["seen"])[0, 1] > 0.99
    for rows in (4, 30):
        fake = bd.sim(fit, {"se": np.full(rows, 1e-6)}, seed=1)["seen"]
        assert fake.shape == (4000, rows)
        assert_draws_match((fake[:, 0] - post["m"]) / post["s"], stats.norm(), 4000)
