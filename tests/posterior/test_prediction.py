import numpy as np
import pandas as pd
import pytest
from cases import GROUPS, KNOWN_NOISE, LINE, assert_draws_match, group_data, known_noise_posterior, line_data
from scipy import special, stats

import bayesdsl as bd
from bayesdsl.errors import holding_warnings

CHAIN = """
D ~ dnorm(1 + bM*M + bA*A, 0.1)
M ~ dnorm(bAM*A, 0.1)
c(bM, bA, bAM) ~ dnorm(0, 3)
"""


@pytest.fixture(scope="module")
def chain():
    rng = np.random.default_rng(0)
    a = rng.normal(size=2000)
    m = 2 * a + rng.normal(0, 0.1, 2000)
    return bd.quap(CHAIN, {"A": a, "M": m, "D": 1 + 3 * m - a + rng.normal(0, 0.1, 2000)})


def test_link_and_sim_match_the_closed_form():
    data = line_data()
    fit, (mean, covariance), row = bd.quap(KNOWN_NOISE, data), known_noise_posterior(data), np.array([1, 3])
    spread = np.sqrt(row @ covariance @ row)
    assert_draws_match(bd.link(fit, {"x": [3]}, n=20_000, seed=1)["mu"], stats.norm(row @ mean, spread), 20_000)
    assert_draws_match(
        bd.sim(fit, {"x": [3]}, n=20_000, seed=1)["y"], stats.norm(row @ mean, np.hypot(spread, 2)), 20_000
    )


def test_summaries_are_frozen_even_for_one_new_row(line_fit, people):
    post = bd.extract_samples(line_fit, 50, seed=1)
    expected = post["a[male]"] + post["b"] * (50 - people["weight"].mean())
    for new in ({"weight": 50, "sex": "male"}, pd.DataFrame({"weight": [50], "sex": ["male"]})):
        np.testing.assert_allclose(bd.link(line_fit, new, post=post)["mu"], expected[:, None])


def test_a_seed_makes_every_draw_reproducible(line_fit):
    for function in (bd.link, bd.sim, bd.extract_samples, bd.extract_prior):
        assert function(line_fit, seed=1) == function(line_fit, seed=np.random.default_rng(1))
        assert function(line_fit, seed=1) != function(line_fit, seed=2)


def test_later_changes_to_the_users_table_do_not_reach_the_fit():
    table = pd.DataFrame(line_data())
    fit = bd.quap(KNOWN_NOISE, table)
    before = bd.link(fit, seed=1)
    table["x"] *= 2
    assert bd.link(fit, seed=1) == before


def test_an_outcome_left_out_is_simulated_first_and_one_given_is_held(chain):
    for order in (["M", "D"], ["D", "M"]):
        draws = bd.sim(chain, {"A": [0, 1]}, vars=order, seed=1)
        np.testing.assert_allclose(draws["D"].mean(0), [1, 6], atol=0.05)
        assert np.corrcoef(draws["M"][:, 0], draws["D"][:, 0])[0, 1] > 0.9
    np.testing.assert_allclose(bd.sim(chain, {"A": [0, 1], "M": 0}, seed=1)["D"].mean(0), [1, 0], atol=0.1)


def test_contrast_is_the_total_effect_unless_the_mediator_is_set(chain):
    total = bd.contrast(chain, {"A": 1}, {"A": 0}, seed=1)
    assert (total["M"].mean(), total["D"].mean()) == pytest.approx((2, 5), abs=0.03)
    direct = bd.contrast(chain, {"A": 1, "M": 0}, {"A": 0, "M": 0}, seed=1)
    assert list(direct) == ["D"] and direct["D"].mean() == pytest.approx(chain.coef["bA"], abs=0.01)


def test_contrast_takes_labels_and_works_on_the_outcomes_scale():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=60), "arm": ["drug", "placebo"] * 30, "n": rng.integers(1, 9, 60), "y": [1, 0, 0] * 20}
    fit = bd.fit("y ~ dbinom(n, p); logit(p) <- a[arm] + b*x; a[arm] ~ dnorm(0, 1); b ~ dnorm(0, 1)", data, seed=1)
    post = bd.extract_samples(fit)
    drug, placebo = (data["n"] * special.expit(post["a"][:, [k]] + post["b"][:, None] * data["x"]) for k in (0, 1))
    np.testing.assert_allclose(bd.contrast(fit, {"arm": "drug"}, {"arm": "placebo"})["y"], (drug - placebo).mean(1))
    with pytest.raises(bd.BayesError, match="did you mean 'drug'"):
        bd.contrast(fit, {"arm": "Drug"}, {"arm": "placebo"})


def test_the_prior_needs_no_fit_and_draws_an_absent_outcome():
    prior = bd.extract_prior("h ~ dnorm(mu, s); mu ~ dnorm(178, 20); s ~ dcauchy(0, 1)", n=20_000, seed=1)
    assert_draws_match(prior["s"], stats.halfcauchy(), 20_000)
    assert_draws_match((prior["h"] - prior["mu"]) / prior["s"], stats.norm(), 20_000)


def test_the_prior_of_a_fit_keeps_its_summaries_for_other_rows(line_fit, people):
    prior = bd.extract_prior(line_fit, {"weight": [90], "sex": ["male"]}, n=2000, seed=1)
    mu = prior["a[male]"] + prior["b"] * (90 - people["weight"].mean())
    assert_draws_match((prior["height"][:, 0] - mu) / prior["sigma"], stats.norm(), 2000)


def test_link_takes_the_priors_draws(line_fit, people):
    prior = bd.extract_prior(line_fit, n=300, seed=1)
    lines = bd.link(line_fit, {"weight": people["weight"].mean() + np.array([0, 1]), "sex": "male"}, post=prior)["mu"]
    np.testing.assert_allclose(np.diff(lines)[:, 0], prior["b"], atol=1e-10)


def test_sim_needs_no_fit_given_parameter_values():
    data = {"weight": np.tile([40, 50], 2), "sex": ["f", "f", "m", "m"]}
    fake = bd.sim(LINE, data, post={"a": {"f": 150, "m": 160}, "b": 1, "sigma": 0.01}, n=3, seed=1)
    np.testing.assert_allclose(fake["height"], [[145, 155, 155, 165]] * 3, atol=0.05)
    with pytest.raises(bd.BayesError, match="no values for 'sigma'"):
        bd.sim(LINE, data, post={"a": [150, 160], "b": 1})
    with pytest.raises(bd.BayesError, match="did you mean 'sigma'"):
        bd.sim(LINE, data, post={"a": [150, 160], "b": 1, "sigam": 1})


def test_sim_without_a_fit_draws_varying_effects_that_are_not_given():
    fake = bd.sim(GROUPS, {"g": [1, 1, 2], "se": 1e-3}, post={"centre": 5, "spread": 2}, n=5000, seed=1)
    assert_draws_match(fake["a"][:, 1], stats.norm(5, 2), 5000)
    np.testing.assert_allclose(fake["y"], fake["a"][:, [0, 0, 1]], atol=0.01)


@pytest.mark.parametrize(
    "model",
    [
        "m <- a[g]; a[g] ~ dnorm(centre, spread)",
        "m <- centre + z[g]*spread; z[g] ~ dnorm(0, 1)",
        "m <- a[g]; vector[g]:a <- centre + z*spread; vector[g]:z ~ dnorm(0, 1)",
        "m <- a[g]; c(a, b)[g] ~ multi_normal(c(centre, 0), R, c(spread, 1)); R ~ lkj_corr(2)",
        "m <- centre + v[g, 1]; matrix[g, 2]:v <- compose_noncentered(c(spread, 1), L, z); "
        "matrix[2, g]:z ~ dnorm(0, 1); L ~ lkj_corr_cholesky(2)",
    ],
)
def test_a_new_group_is_drawn_from_the_population(model):
    model = f"y ~ dnorm(m, se); {model}; centre ~ dnorm(0, 5); spread ~ dexp(0.5)"
    data = group_data(2)
    post = bd.extract_prior(model, data, n=8000, seed=1)
    with holding_warnings():
        fit = bd.ulam(model, data, draws=20, warmup=20, seed=1)
    new = {"g": [3, 77, 77, 78]}
    with pytest.raises(bd.BayesError, match="(?s)'77'.*new_groups"):
        bd.link(fit, new, post=post)
    m = bd.link(fit, new, post=post, new_groups="sample", seed=1)["m"]
    np.testing.assert_allclose(m[:, 0], bd.link(fit, post=post)["m"][:, 3])
    np.testing.assert_array_equal(m[:, 1], m[:, 2])
    scores = (m[:, [1, 3]] - post["centre"][:, None]) / post["spread"][:, None]
    assert_draws_match(scores[:, 0], stats.norm(), 8000)
    assert abs(np.corrcoef(scores.T)[0, 1]) < 0.05


def test_a_transformed_outcome_is_simulated_on_its_own_scale():
    y = np.random.default_rng(0).lognormal(2, 0.3, 3000)
    fit = bd.quap("log(y) ~ dnorm(m, s); m ~ dnorm(0, 5); s ~ dexp(1)", {"y": y})
    assert_draws_match(bd.sim(fit, n=5, seed=1)["y"].ravel(), stats.lognorm(0.3, scale=np.exp(2)), 2000)


def test_what_cannot_be_simulated_says_so():
    with pytest.raises(bd.ModelError, match="'W' cannot be simulated, because its own line uses it"):
        bd.sim(bd.quap("W ~ dbinom(W + L, p); p ~ dunif(0, 1)", {"W": 6, "L": 3}))
    with pytest.raises(bd.ModelError, match="'y' has a custom line"):
        bd.sim(bd.quap("y ~ custom(normal_lpdf(y | m, 1)); m ~ dnorm(0, 1)", {"y": [1, 2]}))
    with pytest.raises(bd.ModelError, match="'m' has a flat prior"):
        bd.extract_prior("m ~ dflat()")


def test_an_argument_out_of_range_gives_nan_and_a_warning():
    with pytest.warns(bd.BayesWarning, match="values of 'y' are NaN"):
        prior = bd.extract_prior("y ~ dpois(a + 1); a ~ dnorm(0, 1)", seed=1)
    np.testing.assert_array_equal(np.isnan(prior["y"]), prior["a"] < -1)


def test_an_answer_too_large_for_memory_is_refused(line_fit):
    with pytest.raises(bd.BayesError, match="GB.*draws at most, with n="):
        bd.link(line_fit, {"weight": np.zeros(100_000), "sex": "male"}, n=1_000_000)


def test_draws_by_element_frame_and_expression(line_fit, people):
    draws = bd.extract_samples(line_fit, 100, seed=1)
    assert list(draws.to_frame()) == ["a[female]", "a[male]", "b", "sigma"]
    np.testing.assert_array_equal(draws["a[male]"], draws["a"][:, 1])
    np.testing.assert_allclose(draws.eval('a["male"] - a["female"]'), np.diff(draws["a"])[:, 0])
    more = draws.assign(b0="a - b*mean(weight)", tall='b0["male"] > 120')
    np.testing.assert_allclose(more["b0[female]"], draws["a[female]"] - draws["b"] * people["weight"].mean())
    np.testing.assert_array_equal(more["tall"], more["b0[male]"] > 120)
    assert "b0" not in draws
    with pytest.raises(KeyError, match="did you mean 'sigma'"):
        draws["sigam"]
    with pytest.raises(bd.ModelError, match="did you mean 'sigma'"):
        draws.eval("sigam^2")


def test_a_summary_of_simulated_outcomes_is_taken_in_each_draw(line_fit):
    fake = bd.sim(line_fit, n=20, seed=1)
    np.testing.assert_allclose(fake.eval("sd(height)"), fake["height"].std(1, ddof=1))


def test_labels_in_post_are_matched_in_any_order(line_fit):
    for a in (pd.Series({"male": 5, "female": -5}), pd.DataFrame({"a[male]": [5], "a[female]": [-5]})):
        assert bd.link(line_fit, {"sex": "male", "weight": 0}, post={"a": a, "b": 0}, n=1)["mu"] == 5


def test_an_element_can_be_written_as_it_is_printed(line_fit):
    assert bd.prob(line_fit, "a[male] > a[female]") == bd.prob(line_fit, 'a["male"] > a["female"]') > 0.99


def test_one_row_of_a_table(line_fit, people):
    table = pd.DataFrame(people)
    assert bd.link(line_fit, table.iloc[5], seed=1) == bd.link(line_fit, table.iloc[[5]], seed=1)


def test_new_data_that_will_not_do_what_was_meant(line_fit, people):
    with pytest.warns(bd.BayesWarning, match="'b' is a parameter"):
        bd.link(line_fit, {"sex": "male", "weight": 50, "b": 0})
    with pytest.warns(bd.BayesWarning, match="(?s)'a' is not a varying effect.*did you mean 'male'"):
        bd.link(line_fit, {"sex": "Male", "weight": 50}, new_groups="sample")
    fit = bd.quap('height ~ dnorm(mu, 5); mu <- a + b*(sex == "male"); c(a, b) ~ dnorm(0, 200)', people)
    with pytest.raises(bd.ModelError, match="'Male', which was not fitted"):
        bd.link(fit, {"sex": ["female", "Male"]})


def test_a_group_level_predictor_acts_through_contrast_and_new_groups():
    data = {"y": [0, 1, 4, 5], "g": [1, 1, 2, 2], "u": [0, 0, 1, 1]}
    fit = bd.fit("y ~ dnorm(m, 1); m <- a[g]; a[g] ~ dnorm(b*u, 0.01); b ~ dnorm(0, 9)", data, seed=1)
    with pytest.warns(bd.BayesWarning, match="changes 'u' for a fitted 'g'"):
        bd.link(fit, {"g": 1, "u": 1})
    b = bd.extract_samples(fit)["b"]
    np.testing.assert_allclose(bd.contrast(fit, {"u": 1}, {"u": 0})["y"], b)
    np.testing.assert_allclose(bd.link(fit, {"g": 9, "u": 2}, new_groups="sample", seed=1)["m"][:, 0], 2 * b, atol=0.06)
