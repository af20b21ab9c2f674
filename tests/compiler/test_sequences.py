"""Sequences: their densities, against the same sums taken one step at a time, and what is simulated from them."""

import numpy as np
import pandas as pd
import pytest
from compiling import density, fit_at
from numpy.testing import assert_allclose
from scipy import stats
from sequence_models import random_sequences

import bayesdsl as bd
from bayesdsl.compiler.describe import describe, describe_without_data
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.fitting.problem import read_problem
from bayesdsl.graph.backends.plan import Plan

normal = stats.norm.logpdf
Y = np.array([0.3, -1.2, 0.8, 1.9, 0.4, -0.5])
X = np.array([1.0, 0.5, -2, 0, 1.5, 3])
SERIES = {"y": Y, "x": X, "t": np.arange(1, 7)}
AR = "y[t] ~ dnorm(b*y[t - 1], s); b ~ dflat(); s ~ dflat()"
WALK = "y ~ dnorm(z[t], 1); z[min(t)] ~ dnorm(0, 2); z[t] ~ dnorm(b*z[t - 1], 0.5); b ~ dflat()"
GARCH = "y ~ dnorm(0, sqrt(h[t])); h[1] <- 1; h[t] <- 0.2 + a*y[t - 1]^2 + 0.5*h[t - 1]; a ~ dunif(0, 1)"


@pytest.mark.parametrize("seed", range(30))
def test_random_sequences_have_the_density_of_a_loop(seed):
    text, data, values, want = random_sequences(np.random.default_rng(seed))
    assert_allclose(density(text, data, **values), want)


@pytest.mark.parametrize(
    "lines, want",
    [
        ("y ~ dnorm(mu, 1); mu <- b*y[t - 1]", normal(Y[1:], 0.7 * Y[:-1]).sum()),
        ("y[t] ~ dnorm(mu[t], 1); mu[t] <- b*y[t - 2] + x", normal(Y[2:], 0.7 * Y[:-2] + X[2:]).sum()),
        ("y ~ dnorm(b*x[t - 1], 1)", normal(Y[1:], 0.7 * X[:-1]).sum()),
        ("y ~ dnorm(b*v[t - 1], 1); v <- (y - mean(y))^2", normal(Y[1:], 0.7 * (Y[:-1] - Y.mean()) ** 2).sum()),
        ("y[t] ~ dnorm(b*y[t - 1], 1); y[1] ~ dnorm(b, 3)", normal(Y[1:], 0.7 * Y[:-1]).sum() + normal(Y[0], 0.7, 3)),
        ("y[t] ~ dnorm(b*y[t - 1], 1); y[1] ~ dnorm(0, 3)", normal(Y[1:], 0.7 * Y[:-1]).sum() + normal(Y[0], 0, 3)),
        ("y ~ dnorm(b*sum(y[(t - 2):(t - 1)]), 1)", normal(Y[2:], 0.7 * (Y[:-2] + Y[1:-1])).sum()),
        ("y | t > 1 ~ dnorm(b*y[t - 1], 1)", normal(Y[1:], 0.7 * Y[:-1]).sum()),
        ("y ~ dnorm(m[t], 1); m[1] <- y[1]; m[t] <- m[t - 1] + b", normal(Y, Y[0] + 0.7 * np.arange(6)).sum()),
        ("y ~ dnorm(m[t], 1); m[0] <- 2; m[t] <- b*m[t - 1]", normal(Y, 2 * 0.7 ** np.arange(1, 7)).sum()),
        (
            "c(y, x) ~ multi_normal(c(b*x[t - 1], b*y[t - 1]), diag_matrix(c(1, 1)))",
            normal([Y[1:], X[1:]], [0.7 * X[:-1], 0.7 * Y[:-1]]).sum(),
        ),
    ],
)
def test_ways_to_look_back_in_any_order_of_rows(lines, want):
    data = {name: column[[3, 0, 5, 1, 4, 2]] for name, column in SERIES.items()}
    assert_allclose(density(f"{lines}; b ~ dflat()", data, b=0.7), want)


@pytest.mark.parametrize(
    "start, first", [("e[0] <- 0; m[t] <- b*e[t - 1]", 0), ("e[1] <- 0; m[t] <- b*e[t - 1] + 0*y[t - 1]", 1)]
)
def test_a_moving_average(start, first):
    errors = [0.0]
    for y in Y[first:]:
        errors.append(y - 0.7 * errors[-1])
    text = f"y ~ dnorm(m[t], 1); e[t] <- y[t] - m[t]; {start}; b ~ dflat()"
    assert_allclose(density(text, SERIES, b=0.7), normal(errors[1:]).sum())


@pytest.mark.parametrize(
    ("mean", "weights"),
    [
        ("sum(w*y[(t - 1):(t - 2)])", [0.5, 0.3]),
        ("sum(y[(t - 2):(t - 1)]*c(0.5, 0.3))", [0.3, 0.5]),
        ("dot_product(v, y[(t - 1):(t - K)]); v <- w/sum(w)", [0.625, 0.375]),
        ("mean(y[(t - 2):(t - 1)])", [0.5, 0.5]),
        ("sum(y[(t - 1):(t - 2)])", [1, 1]),
    ],
)
def test_a_window_of_lags_may_have_known_weights(mean, weights):
    text = f"y ~ dnorm(b*m, 1); b ~ dflat(); m <- {mean}"
    want = normal(Y[2:], 0.7 * (weights[0] * Y[1:-1] + weights[1] * Y[:-2])).sum()
    assert_allclose(density(text, SERIES | {"w": [0.5, 0.3], "K": 2}, b=0.7), want)


def test_a_renewal_equation_forecasts_from_its_own_values():
    text = "y ~ dnorm(I[t], 1e-9); I[1:2] <- 1; I[t] <- R*sum(w*I[(t - 1):(t - 2)]); R ~ dflat()"
    m = fit_at(text, {"y": Y[:3], "t": [1, 2, 3], "w": [0.75, 0.25]}, R=2)
    assert_allclose(bd.sim(m, {"t": [3, 4, 5]})["y"], [[2, 3.5, 6.25]])


@pytest.mark.parametrize("start", ["z[1:2] <- y[1:2]", "z[1:2] ~ dflat()"])
def test_a_definition_may_start_from_a_range_of_steps(start):
    z = list(Y[:2])
    for y in Y[2:]:
        z.append(0.7 * y + 0.3 * z[-2])
    text = f"y[t] | t > 2 ~ dnorm(z[t - 2], 1); z[t] <- g*y[t] + (1 - g)*z[t - 2]; g ~ dflat(); {start}"
    starts = {"z[1]": Y[0], "z[2]": Y[1]} if "~" in start else {}
    assert_allclose(density(text, SERIES, g=0.7, **starts), normal(Y[2:], z[:-2]).sum())


@pytest.mark.parametrize(
    "text",
    [
        "y ~ dnorm(b*sum(x[1:t]), 1)",
        "y ~ dnorm(v[t] + b*cumulative_sum(2*x), 1); v[1] <- 0; v[t] <- v[t - 1] + 1",
        "y ~ dnorm(C, 1); d(C)/d(t) <- -b*C; C[1] <- y[1]",
    ],
)
def test_what_goes_by_row_stands_only_where_the_rows_are_in_the_order_of_time(text):
    table = pd.DataFrame(SERIES | {"x": X})
    assert np.isfinite(density(text + "; b ~ dflat()", table, b=0.7))
    with pytest.raises(bd.DataError, match="by the order of the rows|by its place"):
        bd.compile_model(text + "; b ~ dflat()", table[::-1])


def test_a_hidden_sequence_may_start_from_a_known_value():
    text = "y ~ dnorm(z[t], 1); z[1] <- 2; z[t] ~ dnorm(z[t - 1], 0.5)"
    steps = np.arange(len(Y))
    prior = 0.25 * np.minimum.outer(steps, steps)
    gain = prior @ np.linalg.inv(prior + np.eye(len(Y)))
    m = bd.fit(text, SERIES, n=20_000, seed=1)
    z = bd.extract_samples(m)["z"]
    assert_allclose(z.mean(0), 2 + gain @ (Y - 2), atol=0.02)
    assert_allclose(np.cov(z.T), gain, atol=0.02)
    assert bd.sim(m, {"t": [len(Y) + 4]}, n=20_000, seed=1)["y"].var() == pytest.approx(gain[-1, -1] + 2, rel=0.05)


@pytest.mark.parametrize("cut", ["", "T[0, 3]"])
def test_a_discrete_chain_may_start_from_a_known_value(cut):
    text = f"y ~ dbinom(n[t], 0.5); n[1] <- 3; n[t] ~ dbinom(n[t - 1], p) {cut}; p ~ dunif(0, 1)"
    want = stats.binom.pmf(2, 3, 0.5) * stats.binom.pmf(range(4), 3, 0.7) @ stats.binom.pmf(1, range(4), 0.5)
    assert_allclose(density(text, {"y": [2, 1], "t": [1, 2]}, p=0.7), np.log(want))


def test_steps_with_no_row_have_a_state_and_a_categorical_gives_their_order():
    z, seasons = np.array([0.1, 0.4, -0.3, 0.9]), ["winter", "spring", "summer", "autumn"]
    want = normal([1, 2], z[[3, 0]]).sum() + normal(z[0], 0, 2) + normal(z[1:], 0.7 * z[:-1], 0.5).sum()
    for t in ([2003, 2000], pd.Categorical(["autumn", "winter"], seasons, ordered=True)):
        assert_allclose(density(WALK, {"y": [1.0, 2], "t": t}, b=0.7, z=z), want)


def test_each_group_is_conditioned_on_its_own_first_value():
    data = {"y": Y, "g": list("aaabbb"), "t": [1, 2, 3, 5, 6, 7]}
    text = "y[g, t] ~ dnorm(b*y[g, t - 1], 1); b ~ dflat()"
    assert_allclose(density(text, data, b=0.7), normal(Y[[1, 2, 4, 5]], 0.7 * Y[[0, 1, 3, 4]]).sum())
    assert "2 first values conditioned on" in next(describe(read_problem(text, data).program))[3]
    assert ("y", "outcome", "", "") in describe_without_data(bd.Model(text).statements)


def test_a_missing_value_is_imputed_and_looked_back_at():
    data = SERIES | {"y": np.where(np.isin(np.arange(6), [2, 3]), np.nan, Y)}
    assert_allclose(density(AR, data, b=0.7, s=1, y_impute=Y[2:4]), normal(Y[1:], 0.7 * Y[:-1]).sum())
    prior = bd.extract_prior("y[t] ~ dnorm(b + y[t - 1], 1); b ~ dnorm(1, 0.01)", data, n=4000, seed=1)["y_impute"]
    assert_allclose([prior.mean(0), prior.var(0)], [[2.3, 3.3], [2, 3]], rtol=0.08)


def test_a_lookup_with_arithmetic_is_no_sequence():
    data = {"y": Y, "k": [2, 3, 2, 3, 2, 2], "dose": [0.5, 4]}
    want = normal(Y, np.array([0.5, 8, 0.5, 8, 0.5, 0.5])).sum()
    assert_allclose(density("y ~ dnorm(a[k - 1]*dose[k - 1], 1); vector[2]:a ~ dflat()", data, a=[1, 2]), want)


@pytest.mark.parametrize("text", [AR, WALK, GARCH, GARCH.replace("0.5*h[t - 1]", "sqrt(h[t - 1])")])
def test_the_graph_does_not_grow_with_the_steps(text):
    programs = (read_problem(text, {"y": np.cos(np.arange(n)), "t": np.arange(1, n + 1)}).program for n in (100, 1000))
    assert len({len(Plan([natural_log_density(program)]).steps) for program in programs}) == 1


def test_a_hidden_state_is_forecast_from_its_last_value():
    m = fit_at(WALK, SERIES, 20_000, b=0.8, z=X)
    y = bd.sim(m, {"t": [9, 2, 7]}, seed=1)["y"]
    assert_allclose(y.mean(0), [3 * 0.8**3, 0.5, 2.4], atol=0.03)
    assert_allclose(np.cov(y.T)[[0, 1, 2, 0], [0, 1, 2, 2]], [1 + 0.25 * 2.0496, 1, 1.25, 0.25 * 0.64], atol=0.04)


def test_simulated_outcomes_are_fed_back_through_steps_that_were_not_asked_for():
    m = fit_at(AR, SERIES, 20_000, b=0.8, s=1)
    y = bd.sim(m, {"t": [9, 7]}, seed=1)["y"]
    assert_allclose(y.mean(0), [-0.5 * 0.8**3, -0.4], atol=0.03)
    assert_allclose(np.cov(y.T), [[2.0496, 0.64], [0.64, 1]], atol=0.05)


def test_outcomes_in_the_data_are_held_fixed():
    m = fit_at(AR, SERIES, b=0.8, s=1e-9)
    for data in (None, SERIES, {"t": SERIES["t"]}):
        assert_allclose(bd.sim(m, data, seed=1)["y"][0], [Y[0], *0.8 * Y[:-1]], atol=1e-6)
    assert_allclose(bd.sim(m, {"t": [7, 8, 9], "y": [5, None, None]}, seed=1)["y"][0], [-0.4, 4, 3.2], atol=1e-6)


def test_a_first_value_has_no_mean():
    m = fit_at("y ~ dnorm(mu, 1); mu <- b*y[t - 1]; b ~ dflat()", SERIES, b=2)
    for data in (None, SERIES):
        assert_allclose(bd.link(m, data)["mu"][0], [np.nan, *2 * Y[:-1]])


def test_a_recursion_goes_on_with_simulated_outcomes():
    m = fit_at(GARCH, SERIES, 20_000, a=0.3)
    h = bd.link(m, {"t": [9]}, seed=1)["h"].mean(0)
    assert_allclose(h[:6], bd.link(m)["h"][0])
    assert_allclose(h[6:], [h7 := 0.2 + 0.3 * 0.25 + 0.5 * h[5], h8 := 0.2 + 0.8 * h7, 0.2 + 0.8 * h8], rtol=0.02)


def test_transformed_joint_and_categorical_outcomes_are_fed_back():
    m = fit_at("log(y) ~ dnorm(b + log(y[t - 1]), 1e-9); b ~ dflat()", {"y": [1.0, 2], "t": [1, 2]}, b=np.log(3))
    assert_allclose(bd.sim(m, {"t": [3, 5]})["y"], [[6, 54]])
    joint = "c(y, x) ~ multi_normal(c(b*x[t - 1], y[t - 1]), diag_matrix(c(1e-18, 1e-18))); b ~ dflat()"
    drawn = bd.sim(fit_at(joint, SERIES, b=2), {"t": [7, 8]})
    assert_allclose([drawn["y"][0], drawn["x"][0]], [[6, -1], [-0.5, 6]], rtol=1e-6)
    chain = "sky[t] ~ dcategorical(P[sky[t - 1], ]); simplex[2]:P[sky] ~ ddirichlet(c(1, 1))"
    m = fit_at(chain, {"sky": ["sun", "rain", "sun"], "t": [1, 2, 3]}, P=[[0, 1], [1, 0]])
    assert bd.sim(m, {"t": [4, 5, 8]})["sky"].tolist() == [[1, 2, 1]]


def test_a_forecast_needs_its_predictors_at_every_step():
    m = fit_at("y[t] ~ dnorm(y[t - 1] + b*x, 1e-9); b ~ dflat()", SERIES, b=1)
    assert_allclose(bd.sim(m, {"t": [8, 7], "x": [10, 1]})["y"], [[10.5, 0.5]])
    assert_allclose(bd.sim(m, {"t": 7, "x": [10, 1]})["y"], [[9.5, 0.5]])
    with pytest.raises(bd.BayesError, match="'x' is needed where t = 7"):
        bd.sim(m, {"t": [8], "x": [1]})


def test_a_new_group_starts_from_the_start():
    text = "y ~ dnorm(z[g, t], 1e-9); z[g, 1] ~ dnorm(5, 1e-9); z[g, t] ~ dnorm(z[g, t - 1] + d*x, 1e-9); d ~ dflat()"
    m = fit_at(text, {"y": Y[:4], "g": list("aabb"), "x": [1, 1, 2, 2], "t": [1, 2, 1, 2]}, d=1, z=[[0, 1], [2, 3]])
    y = bd.sim(m, {"g": ["b", "c", "c"], "x": [2, 3, 3], "t": [4, 2, 3]}, new_groups="sample")["y"]
    assert_allclose(y, [[7, 8, 11]])


@pytest.mark.parametrize(
    "data, words",
    [
        ({"t": [0]}, "not a step from 1 on"),
        ({"t": [7.5]}, "not a step"),
        ({"t": [10**9]}, "limit"),
        ({"t": range(7, 200), "y": 1}, "cannot update"),
    ],
)
def test_questions_that_are_refused(data, words):
    with pytest.raises(bd.BayesError, match=words):
        bd.link(fit_at(WALK.replace("dnorm(z[t], 1)", "dnorm(mu, 1); mu <- z[t]"), SERIES, b=1, z=X), data)


@pytest.mark.parametrize("steps", [range(7, 9), range(7, 40), range(4, 40), [39]])
def test_a_forecast_feeds_back_through_a_recursion(steps):
    text = "y ~ dnorm(m[t], 1e-12); m[t] <- 0.3 + b*sin(y[t - 1]) + 0.5*e[t - 1]; e[t] <- y[t] - 0.8*m[t]; e[1] <- 0"
    m, e, y = {}, {1: 0}, dict(enumerate(Y, 1))
    for t in range(2, 40):
        m[t] = 0.3 + 2 * np.sin(y[t - 1]) + 0.5 * e[t - 1]
        e[t] = y.setdefault(t, m[t]) - 0.8 * m[t]
    found = bd.sim(fit_at(text + "; b ~ dflat()", SERIES, b=2), {"t": steps})["y"]
    assert_allclose(found[0], [m[t] for t in steps], atol=1e-6)


def test_the_prior_of_coupled_sequences():
    text = "z[1] ~ dnorm(0, 1); v[1] ~ dnorm(1, 1); z[t] ~ dnorm(m[t], 1); m[1] <- 0"
    text += "; m[t] <- z[t - 1] + v[t]; v[t] ~ dnorm(-z[t - 1], 1)"
    z = bd.extract_prior(text, {"t": [1, 4]}, n=20_000, seed=1)["z"]
    assert_allclose(np.cov(z.T), np.diag([1, 2, 2, 2]), atol=0.07)


def test_an_outcome_that_is_not_in_the_data_is_simulated_from_its_start():
    y = bd.sim(GARCH, {"t": [1, 2, 3]}, post={"a": 0.4}, n=40_000, seed=1)["y"]
    assert_allclose(y.var(0), [1, 1.1, 1.19], rtol=0.04)


def test_a_contrast_between_steps_keeps_the_fitted_states():
    m = fit_at(WALK, SERIES, 4, b=np.array([0.2, 0.4, 0.6, 0.8]), z=X)
    assert_allclose(bd.contrast(m, {"t": 6}, {"t": 3}, seed=1)["y"], X[5] - X[2])
    assert_allclose(bd.contrast(m, {"t": 8}, {"t": 3}, seed=1)["y"], X[5] * np.array([0.2, 0.4, 0.6, 0.8]) ** 2 - X[2])


def test_a_contrast_between_groups_keeps_their_fitted_states():
    text = "y ~ dnorm(z[g, t], 1); z[g, 1] ~ dnorm(0, 2); z[g, t] ~ dnorm(z[g, t - 1], 0.5)"
    m = fit_at(text, {"y": Y, "g": list("aaabbb"), "t": [1, 2, 3] * 2}, 2, z=X.reshape(2, 3))
    assert_allclose(bd.contrast(m, {"g": "b"}, {"g": "a"}, seed=1)["y"], X[3:].mean() - X[:3].mean())


def test_a_contrast_carries_over_to_later_steps():
    m = fit_at("y[t] ~ dnorm(0.5*y[t - 1] + b*x, 1); b ~ dflat()", SERIES, 4, b=[1, 2, 3, 4])
    want = np.arange(1, 5) * np.mean([2 - 0.5**k for k in range(5)])
    assert_allclose(bd.contrast(m, {"x": "x + 1"}, {"x": "x"}, seed=1)["y"], want, rtol=1e-4)


@pytest.mark.parametrize("step", [4, 6, 7])
def test_a_contrast_on_new_rows_keeps_the_states_before_them(step):
    text = "y ~ dpois(exp(z[t])); z[1] ~ dnorm(0, 1); z[t] ~ dnorm(z[t - 1] + b*x, 1e-9); b ~ dflat()"
    m = fit_at(text, {"y": np.ones(6), "t": range(1, 7), "x": np.zeros(6)}, 2, b=0.5, z=X)
    # A fitted step keeps its own innovation.
    rows, before = {"t": [step], "x": 0}, np.exp(X[min(step, 6) - 1])
    assert_allclose(bd.contrast(m, {"x": 1}, {"x": 0}, data=rows, seed=1)["y"], before * np.expm1(0.5), 1e-6)
    assert_allclose(bd.slopes(m, "x", data=rows, seed=1)["y"], before * 0.5, 1e-3)


def test_new_outcomes_bear_on_the_steps_after_a_short_series():
    data = {"g": list("aaaabb"), "t": [1, 2, 3, 4, 1, 2], "y": np.ones(6)}
    rest = "y ~ dnorm(mu, 1); mu <- b*z[g, t]; b ~ dflat(); "
    chain = rest + "z[g, 1] ~ dbern(0.5); z[g, t] ~ dbern(0.2 + 0.7*z[g, t - 1])"
    m, odds = fit_at(chain, data, 20_000, b=1, z=np.ones((2, 4))), 9 * np.exp(-1.5)
    for g, t in (("a", 5), ("b", 3)):
        new = {"g": [g], "t": [t], "y": [-1]}
        assert bd.link(m, new, seed=1)["mu"].mean() == pytest.approx(odds / (1 + odds), abs=0.015)
    walk = fit_at(rest + "z[g, 1] ~ dnorm(0, 1); z[g, t] ~ dnorm(z[g, t - 1], 1)", data, b=1, z=np.ones((2, 4)))
    assert_allclose(bd.link(walk, data)["mu"], 1)
    informed = bd.link(walk, new, n=20_000, seed=1)["mu"]
    assert (informed.mean(), informed.var()) == pytest.approx((0, 0.5), abs=0.02)


@pytest.mark.parametrize("steps", [[1, 2, 3, 4, 5, 6], [4, 5, 6], [5, 6, 7, 8]])
def test_an_effect_carries_over_through_the_fitted_steps_of_an_outcome(steps):
    m = fit_at("y ~ dnorm(0.5*y[t - 1] + b*x, 1); b ~ dflat()", SERIES | {"x": X}, 2, b=1)
    effects = np.cumsum(0.5 ** np.arange(len([t for t in steps if t > 1])))
    rows = {"t": steps} | ({"y": Y} if 1 in steps else {})
    assert_allclose(bd.contrast(m, {"x": 1}, {"x": 0}, data=rows, seed=1)["y"], effects.mean())


def test_a_contrast_keeps_a_fitted_start_that_it_does_not_reach():
    text = "y ~ dpois(exp(z[t])); z[1] ~ dnorm(0, 1); z[t] ~ dnorm(z[t - 1] + b*x, 1e-9); b ~ dflat()"
    m = fit_at(text, {"y": np.ones(3), "t": [1, 2, 3], "x": np.zeros(3)}, 2, b=0.5, z=[3, 0, 0])
    assert_allclose(bd.contrast(m, {"x": 1}, {"x": 0}, seed=1)["y"], np.expm1([0, 0.5, 1]).mean(), 1e-6)
