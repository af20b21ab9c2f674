import numpy as np
import pytest
from cases import GROUPS, KNOWN_NOISE, LINE, gaussian_posterior, group_data, known_noise_posterior, line_data
from scipy import optimize, special, stats

import bayesdsl as bd
from bayesdsl import switches


def test_a_gaussian_posterior_is_found_exactly():
    data = line_data()
    fit, (mean, covariance) = bd.quap(KNOWN_NOISE, data), known_noise_posterior(data)
    np.testing.assert_allclose(fit.coef, mean, rtol=1e-7)
    np.testing.assert_allclose(fit.vcov, covariance, rtol=1e-7)
    assert fit.log_likelihood == pytest.approx(stats.norm(mean[0] + mean[1] * data["x"], 2).logpdf(data["y"]).sum())


def test_the_scale_is_the_parameters_own_with_no_jacobian():
    table = bd.precis(bd.quap("W ~ dbinom(W + L, p); p ~ dunif(0, 1)", {"W": 6, "L": 3}))
    sd = np.sqrt(2 / 3 * 1 / 3 / 9)
    np.testing.assert_allclose(table.loc["p"][:2], [2 / 3, sd], rtol=1e-5)
    inside = stats.truncnorm(-2 / 3 / sd, 1 / 3 / sd, 2 / 3, sd)
    np.testing.assert_allclose(table.loc["p"][2:], inside.interval(0.89), atol=5e-4)


def test_flat_priors_give_maximum_likelihood():
    y = line_data()["y"]
    for fit in (
        bd.quap("y ~ dnorm(mu, s); mu ~ dflat(); s ~ dflat()", {"y": y}),
        bd.quap("y ~ dnorm(mu, s)", {"y": y}, start={"mu": 0, "s": 1}),
    ):
        np.testing.assert_allclose(fit.coef, [y.mean(), y.std()], rtol=1e-6)
        np.testing.assert_allclose(np.diag(fit.vcov), y.var() / len(y) * np.array([1, 0.5]), rtol=1e-5)


def test_the_answer_is_the_same_every_time(people):
    first, second = bd.quap(LINE, people), bd.quap(LINE, people)
    assert first.coef.equals(second.coef) and first.vcov.equals(second.vcov)


@pytest.mark.parametrize("unit", [1e5, 1e-4])
def test_the_units_of_a_predictor_do_not_matter(unit):
    rng = np.random.default_rng(2)
    x = rng.normal(2, 1, 200)
    y = rng.poisson(np.exp(0.4 * x))
    model = "y ~ dpois(rate); log(rate) <- a + b*x; a ~ dnorm(0, 10); b ~ dnorm(0, {})"
    plain, scaled = (
        bd.quap(model.format(1e6 * unit), {"x": x, "y": y}),
        bd.quap(model.format(1e6), {"x": x * unit, "y": y}),
    )
    np.testing.assert_allclose(bd.precis(scaled).to_numpy() * [[1], [unit]], bd.precis(plain), rtol=1e-4)


def test_predictions_are_right_when_units_differ_by_1e9():
    rng = np.random.default_rng(3)
    design = np.column_stack([np.ones(100), rng.normal(3e5, 1e5, 100), rng.normal(2e-4, 1e-4, 100)])
    data = {"y": design @ [1, 2e-5, -8e3] + rng.normal(size=100), "income": design[:, 1], "dose": design[:, 2]}
    fit = bd.quap(
        "y ~ dnorm(mu, 1); mu <- a + b*income + d*dose; a ~ dnorm(0, 10); b ~ dnorm(0, 1e-3); d ~ dnorm(0, 1e5)", data
    )
    covariance, row = gaussian_posterior(design, data["y"], 1, [10, 1e-3, 1e5])[1], np.array([1, 3e5, 2e-4])
    mu = bd.link(fit, {"income": 3e5, "dose": 2e-4}, n=20_000, seed=1)["mu"]
    assert mu.std() == pytest.approx(np.sqrt(row @ covariance @ row), rel=0.03)


def test_nearly_collinear_predictors():
    data = line_data()
    data["z"] = data["x"] + 1e-4 * np.random.default_rng(0).normal(size=40)
    fit = bd.quap("y ~ dnorm(b*x + d*z, 2); c(b, d) ~ dnorm(0, 1e4)", data)
    mean, covariance = gaussian_posterior(np.column_stack([data["x"], data["z"]]), data["y"], 2, 1e4)
    np.testing.assert_allclose(fit.coef, mean, rtol=1e-4)
    np.testing.assert_allclose(fit.vcov, covariance, rtol=1e-4)


@pytest.mark.parametrize(
    "cutpoints", ["dordlogit(0, k); k ~ dflat()", "dordlogit(0, c(u, v, w)); c(u, v, w) ~ dflat()"]
)
def test_cutpoints_are_the_cumulative_log_odds(cutpoints):
    fit = bd.quap(f"y ~ {cutpoints}", {"y": np.repeat([1, 2, 3, 4], [10, 1, 25, 14])})
    shares = np.array([10, 11, 36]) / 50
    np.testing.assert_allclose(fit.coef, special.logit(shares), rtol=1e-5)
    np.testing.assert_allclose(np.diag(fit.vcov), 1 / (50 * shares * (1 - shares)), rtol=1e-4)
    assert (np.diff(bd.extract_samples(fit, seed=1).to_frame()) > 0).all()


def test_it_finds_the_best_of_many_local_modes():
    x = np.linspace(0, 20, 80)
    data = {"x": x, "y": 2 * np.sin(3.7 * x) + np.random.default_rng(1).normal(0, 0.3, 80)}
    fit = bd.quap("y ~ dnorm(a*sin(w*x), s); a ~ dexp(0.5); w ~ dunif(0, 6); s ~ dexp(1)", data)
    assert fit.coef["w"] == pytest.approx(3.7, abs=0.01)


def test_it_leaves_the_priors_mode_for_a_better_one():
    def minus_log_density(m):
        return -stats.norm(m, 1).logpdf(9) - stats.cauchy(0, 0.05).logpdf(m)

    best = optimize.minimize_scalar(minus_log_density, bounds=(5, 12), method="bounded")
    assert bd.quap("y ~ dnorm(m, 1); m ~ dcauchy(0, 0.05)", {"y": 9}).coef["m"] == pytest.approx(best.x, abs=1e-4)


def test_two_equal_modes_give_a_warning():
    with pytest.warns(bd.BayesWarning, match="more than one mode.*'b'"):
        fit = bd.quap("y ~ dnorm(b^2*x, 2); b ~ dnorm(0, 3)", line_data())
    assert abs(fit.coef["b"]) > 1


def test_a_multilevel_model_with_a_mode_is_fitted():
    data = group_data(0.2, groups=20)
    fit = bd.quap(GROUPS, data)
    assert fit.coef["spread"] == pytest.approx(data["y"].std(), rel=0.1)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ("y ~ dbinom(9, p); p ~ dunif(0, 1)", {"y": 0}, "mode of 'p' is at the edge of its range, 0"),
        ("y ~ dnorm(0, s); s ~ dunif(0, 1)", {"y": [-5, 5, 4]}, "mode of 's' is at the edge of its range, 1"),
        (GROUPS, group_data(10), "'spread' collapses"),
        ("y ~ dnorm(m, s); m ~ dnorm(0, 5); s ~ dexp(1)", {"y": [2, 2, 2]}, "'s' collapses"),
        ("y ~ dnorm(a + b, 1); c(a, b) ~ dflat()", {"y": [1, 2]}, "not positive definite.*'[ab]' and '[ab]'"),
        ("y ~ dnorm(m + 0*k, 1); m ~ dlaplace(0, 0.1); k ~ dnorm(0, 1)", {"y": [0.3]}, "did not converge in 'm'"),
        ("y ~ dbern(inv_logit(b*x)); b ~ dflat()", {"y": [0, 0, 1, 1], "x": [-2, -1, 1, 2]}, "'b'"),
        ("y ~ dunif(0, top); top ~ dexp(0.1)", {"y": [1, 2, 3]}, "'top'"),
        ("y ~ dpois(-1 - a^2); a ~ dnorm(0, 1)", {"y": [1, 2]}, "no starting values.*'y' is possible"),
    ],
)
def test_a_posterior_with_no_gaussian_peak_is_refused(model, data, message):
    with pytest.raises(bd.FitError, match=message):
        bd.quap(model, data)


def test_draws_stay_in_range():
    fit = bd.quap("y ~ dbinom(10, p); p ~ dunif(0, 1)", {"y": 1})
    sd = np.sqrt(0.09 / 10)
    draws, law = bd.extract_samples(fit, 40_000, seed=1)["p"], stats.truncnorm(-0.1 / sd, 0.9 / sd, 0.1, sd)
    assert draws.min() > 0 and stats.kstest(draws, law.cdf).pvalue > 0.001


def test_draws_of_a_simplex_and_a_correlation_keep_their_structure():
    rng = np.random.default_rng(1)
    data = {"k": [1, 1, 2, 3, 3, 3], "u": (u := rng.normal(size=8)), "v": u + rng.normal(size=8)}
    model = "k ~ dcategorical(p); p ~ dirichlet(c(2, 2, 2)); c(u, v) ~ multi_normal(0, R, c(1, 1.4)); R ~ lkj_corr(2)"
    fit = bd.quap(model, data)
    np.testing.assert_allclose(fit.coef[:3], np.array([3, 2, 4]) / 9, rtol=1e-5)
    draws = bd.extract_samples(fit, seed=1)
    np.testing.assert_allclose(draws["p"].sum(1), 1)
    assert draws["p"].min() > 0 and np.linalg.eigvalsh(draws["R"]).min() > 0


def test_a_large_table_is_searched_on_a_sample_and_finished_on_every_row():
    data = line_data(100_000)
    fit, (mean, covariance) = bd.quap(KNOWN_NOISE, data), known_noise_posterior(data)
    np.testing.assert_allclose(fit.coef, mean, rtol=1e-7)
    np.testing.assert_allclose(fit.vcov, covariance, rtol=1e-7)


def test_a_spline_basis_compiles_quietly(capfd):
    rng = np.random.default_rng(0)
    basis, y = rng.random((830, 17)), rng.normal(size=830)
    fit = bd.quap("y ~ dnorm(a + B %*% w, s); c(a, w) ~ dflat(); s ~ dflat()", {"B": basis, "y": y})
    np.testing.assert_allclose(fit.coef[:18], np.linalg.lstsq(np.column_stack([np.ones(830), basis]), y)[0], atol=1e-6)
    assert capfd.readouterr() == ("", "")


def test_500_terms():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(600, 500))
    data = {f"x{k}": design[:, k] for k in range(500)} | {"y": design[:, 0] + rng.normal(size=600)}
    terms, priors = " + ".join(f"b{k}*x{k}" for k in range(500)), "\n".join(f"b{k} ~ dnorm(0, 1)" for k in range(500))
    fit = bd.quap(f"y ~ dnorm(mu, 1)\nmu <- {terms}\n{priors}", data)
    np.testing.assert_allclose(fit.coef, gaussian_posterior(design, data["y"], 1, 1)[0], atol=1e-6)


@pytest.mark.parametrize("optimisation", ["fuse_links", "merge_rows", "compiler_options"])
def test_an_optimisation_leaves_the_answer_unchanged(optimisation):
    rng = np.random.default_rng(4)
    g = rng.integers(4, size=2500)
    data = {"g": g, "y": rng.normal(g), "k": rng.binomial(3, 0.2 + 0.1 * g)}
    model = "y ~ dnorm(a[g], s); k ~ dbinom(3, p); logit(p) <- b[g]; c(a, b)[g] ~ dnorm(0, 3); s ~ dexp(1)"
    tuned = bd.quap(model, data)
    with switches.disabled(optimisation):
        plain = bd.quap(model, data)
    np.testing.assert_allclose(bd.precis(tuned), bd.precis(plain), atol=1e-6)
    assert tuned.log_likelihood == pytest.approx(plain.log_likelihood)


@pytest.mark.parametrize("prob", [0.5, 0.89, 0.9999])
@pytest.mark.parametrize("wins", [1, 19])
def test_the_interval_is_that_of_the_gaussian_inside_the_range(wins, prob):
    row, mode, sd = (
        bd.precis(bd.quap("w ~ dbinom(20, p); p ~ dunif(0, 1)", {"w": wins}), prob).loc["p"],
        wins / 20,
        0.0487,
    )
    law = stats.truncnorm(-mode / sd, (1 - mode) / sd, mode, sd)
    np.testing.assert_allclose(row, [mode, sd, *law.interval(prob)], atol=0.001 if prob < 0.9 else 0.01)
    assert 0 <= row.iloc[2] < row.iloc[3] <= 1


def test_a_bound_moves_the_interval_of_a_correlated_parameter_too():
    fit = bd.quap("y ~ dnorm(a + b, 0.1); a ~ dnorm(0, 1); b ~ dnorm(0.3, 1) T[0, ]", {"y": 0.3})
    draws = bd.extract_samples(fit, n=200_000, seed=1)
    np.testing.assert_allclose(bd.precis(fit).iloc[:, 2:], [bd.PI(draws[name]) for name in "ab"], atol=0.02)


def groups_of(count, rows):
    rng, g = np.random.default_rng(0), np.arange(count).repeat(rows)
    return {"g": g + 1, "y": rng.normal(rng.normal(size=count)[g])}


@pytest.mark.parametrize(
    ("lines", "side"),
    [("y ~ dnorm(a[g], 1); a[g] ~ dnorm(0, t)", "low"), ("y ~ dnorm(t*a[g], 1); a[g] ~ dnorm(0, 1)", "high")],
)
def test_a_joint_mode_that_is_far_from_the_mass_gets_a_warning(lines, side):
    with pytest.warns(bd.BayesWarning, match=f"quap puts 't' much too {side}"):
        fit = bd.quap(lines + "; t ~ dexp(1)", groups_of(150, 4))
    assert (fit.coef["t"] < 0.95) if side == "low" else (fit.coef["t"] > 2)


def test_groups_that_their_data_pin_down_get_no_warning():
    assert not bd.quap("y ~ dnorm(a[g], 1); a[g] ~ dnorm(0, t); t ~ dexp(1)", groups_of(30, 100)).warnings
