"""An observed value in a new row informs what it depends on."""

import numpy as np
import pytest
from cases import assert_draws_match
from compiling import fit_at
from scipy import special, stats

import bayesdsl as bd

COUNT = 3000
DATA = {"y": [1, 1], "seen": [1, 1], "other": [1, 1], "g": [1, 2]}


def by_quadrature(log_density, low, high):
    edges = np.linspace(low, high, 40_001)
    logs = log_density((edges[1:] + edges[:-1]) / 2)
    return stats.rv_histogram((np.exp(logs - logs.max()), edges), density=False)


def true_value(lines, new, **values):
    fit = fit_at(f"y ~ dnorm(mu, 1); mu <- t; {lines}", DATA, COUNT, **{"t": 1} | values)
    return bd.link(fit, new, seed=1, new_groups="sample")["mu"]


@pytest.mark.parametrize("error", [1e-4, 0.5, 30])
def test_a_normal_measurement_and_a_missing_one(error):
    t = true_value(f"seen ~ dnorm(t, {error}); vector[2]:t ~ dnorm(1, 2)", {"seen": [9, np.nan, -3]})
    share = 4 / (4 + error**2)
    for draws, seen in zip(t.T[::2], (9, -3), strict=True):
        assert_draws_match(draws, stats.norm(1 + share * (seen - 1), error * share**0.5), COUNT)
    assert_draws_match(t[:, 1], stats.norm(1, 2), COUNT)


@pytest.mark.parametrize(
    ("lines", "seen", "law"),
    [
        ("seen ~ dpois(t); vector[2]:t ~ dgamma(2, 1)", 0, stats.gamma(2, scale=0.5)),
        ("seen ~ dpois(t); vector[2]:t ~ dgamma(2, 1)", 500, stats.gamma(502, scale=0.5)),
        ("seen ~ dbinom(10, t); vector[2]:t ~ dbeta(0.5, 0.5)", 10, stats.beta(10.5, 0.5)),
        ("seen ~ dunif(t - 1, t + 1); vector[2]:t ~ dnorm(0, 2)", 1, stats.truncnorm(0, 1, 0, 2)),
        (
            "seen ~ dstudent(2, t, 0.3); vector[2]:t ~ dnorm(0, 1)",
            4,
            by_quadrature(lambda t: stats.t.logpdf(4, 2, t, 0.3) - t * t / 2, -8, 8),
        ),
        (
            "seen ~ dnorm(t^2, 0.3); vector[2]:t ~ dnorm(0.5, 1)",
            2,
            by_quadrature(lambda t: stats.norm.logpdf(2, t * t, 0.3) - (t - 0.5) ** 2 / 2, -4, 4),
        ),
    ],
)
def test_any_other_measurement(lines, seen, law):
    assert_draws_match(true_value(lines, {"seen": [seen]})[:, 0], law, COUNT)


def test_two_true_values_that_are_measured_together():
    t = true_value(
        "seen ~ dnorm(t + w, 0.01); vector[2]:t ~ dnorm(0, 1); vector[2]:w ~ dnorm(0, 1)", {"seen": [3]}, w=0
    )
    assert_draws_match(t[:, 0], stats.norm(1.5, 0.5**0.5), COUNT)


def test_a_rare_cause_that_is_left_out_is_inferred_from_its_effect():
    fit = fit_at("seen ~ dbern(p); y ~ dnorm(4*seen, s); c(p, s) ~ dunif(0, 1)", DATA, COUNT, p=0.001, s=1)
    chance = special.expit(special.logit(0.001) + stats.norm.logpdf(4, 4) - stats.norm.logpdf(4))
    assert bd.sim(fit, {"y": [4]}, vars="seen", seed=1)["seen"].mean() == pytest.approx(chance, abs=0.03)


def test_an_outcome_never_informs_its_own_prediction():
    fit = fit_at("y ~ dnorm(t, 1); seen ~ dnorm(t, 1); vector[2]:t ~ dnorm(0, 1)", DATA, COUNT, t=0)
    fake = bd.sim(fit, {"y": [40], "seen": [2]}, seed=1)
    assert_draws_match(fake["y"][:, 0], stats.norm(1, 1.5**0.5), COUNT)
    assert_draws_match(fake["seen"][:, 0], stats.norm(20, 1.5**0.5), COUNT)


def test_a_new_group_is_informed_by_a_measurement_but_not_by_the_outcome_alone():
    lines = "y ~ dnorm(mu, 1); mu <- a[g]; a[g] ~ dnorm(0, s); s ~ dexp(1)"
    fit = fit_at(f"{lines}; seen ~ dnorm(a[g], 1)", DATA, COUNT, a=[7, 8], s=1)
    mu = bd.link(fit, {"g": [3, 1, 3], "seen": [2, 0, 4]}, new_groups="sample", seed=1)["mu"]
    assert_draws_match(mu[:, 0], stats.norm(2, 3**-0.5), COUNT)
    assert (mu[:, 1] == 7).all()
    mu = bd.link(fit_at(lines, DATA, COUNT, a=0, s=1), {"g": 3, "y": [9]}, new_groups="sample", seed=1)["mu"]
    assert_draws_match(mu[:, 0], stats.norm(), COUNT)


S = np.array([[1, 0.6, 0.3], [0.6, 4, -1], [0.3, -1, 2]])


@pytest.mark.parametrize("mean", ["c(a, 1, 2)", "m", "a + c(0, 1, 2)"])
def test_the_observed_parts_of_a_multivariate_outcome_inform_the_rest(mean):
    fit = fit_at(
        f"c(y, seen, other) ~ multi_normal({mean}, S); m <- c(a, 1, 2); a ~ dflat()", DATA | {"S": S}, COUNT, a=0
    )
    y = bd.sim(fit, {"seen": [3, 3, np.nan], "other": [0, np.nan, np.nan]}, vars="y", seed=1)["y"]
    for draws, known in zip(y.T, ([1, 2], [1], []), strict=True):
        slopes = np.linalg.solve(S[np.ix_(known, known)], S[known, 0])
        assert_draws_match(
            draws, stats.norm(slopes @ np.array([0, 2, -2])[known], (1 - slopes @ S[known, 0]) ** 0.5), COUNT
        )


def test_a_part_of_a_multivariate_outcome_informs_a_true_value():
    lines = "c(seen, other) ~ multi_normal(c(t, 0), S); vector[2]:t ~ dnorm(0, 1)"
    fit = fit_at(f"y ~ dnorm(mu, 1); mu <- t; {lines}", DATA | {"S": S[:2, :2]}, COUNT, t=0)
    t = bd.link(fit, {"seen": [2, 2], "other": [np.nan, 4]}, seed=1)["mu"]
    assert_draws_match(t[:, 0], stats.norm(1, 0.5**0.5), COUNT)
    assert_draws_match(t[:, 1], stats.norm(1.4 / 1.91, (0.91 / 1.91) ** 0.5), COUNT)
