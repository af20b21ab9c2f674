"""Unusual models that once crashed or gave a wrong answer. Most were found by fuzz.py."""

import numpy as np
import pytest
from scipy import special, stats

import bayesdsl as bd
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import placeholder

DATA = {
    "y": np.array([0.3, -1.2, 0.8, 0.1]),
    "x": np.array([-1.0, 0.0, 0.5, 2.0]),
    "gappy": np.array([np.nan, 1.0, 2.0, np.nan]),
    "seen": np.array([False, True, True, False]),
    "category": np.array([1, 2, 2, 1]),
}


def assert_slope(model, data=DATA, at=0.3):
    compiled = bd.compile_model(model, data)
    point, steps = at + 0.1 * np.arange(compiled.size), 1e-6 * np.eye(compiled.size)
    value, slope = compiled.value_and_grad(point)
    ahead, behind = (compiled.value_and_grad(point + step)[0] for step in (steps, -steps))
    assert np.isfinite(value)
    np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize(
    "mean",
    [
        "ifelse(x > 0, log(s*x), 0)",
        "ifelse(x == 0, 1, s/x)",
        "ifelse(x > 0, s*sqrt(s*x), s)",
        "ifelse(x > 0, x^s, ifelse(x < 0, (-x)^s, 0))",
        "ifelse(s > 5, sqrt(s - 5), s)",
        "ifelse(seen, softmax(s*x, gappy, 0)[1], 0)",
        "ifelse(seen, append_col(s*x, gappy) %*% c(s, s), 0)",
    ],
)
def test_the_branch_not_taken_does_not_spoil_the_gradient(mean):
    assert_slope(f"y ~ dnorm({mean}, 1); s ~ dexp(1)")


def test_a_truncation_may_be_open_in_some_rows():
    model = "y ~ dnorm(a, s) & T[ifelse(seen, -Inf, 0), ifelse(x > 0, Inf, 1)]; a ~ dflat(); s ~ dflat()"
    lower, upper = np.where(DATA["seen"], -np.inf, 0), np.where(DATA["x"] > 0, np.inf, 1)
    expected = stats.truncnorm(lower, upper).logpdf(DATA["y"]).sum()
    assert bd.compile_model(model, DATA).log_density({"a": 0, "s": 1}) == pytest.approx(expected)
    assert_slope(model)


@pytest.mark.parametrize("cut", ["T[Inf, ]", "T[, -Inf]"])
def test_a_truncation_at_the_wrong_infinity_is_not_ignored(cut):
    with pytest.raises(bd.BayesError, match="the truncation leaves 'y' no values"):
        bd.compile_model(f"y ~ dnorm(a, 1) & {cut}; a ~ dnorm(0, 1)", DATA)


def test_an_ordered_outcome_may_have_only_two_categories():
    compiled = bd.compile_model("category ~ dordlogit(x, cut); cut ~ dnorm(0, 1)", DATA)
    first = special.expit(0.4 - DATA["x"])
    expected = np.log(np.where(DATA["category"] == 1, first, 1 - first)).sum() + stats.norm.logpdf(0.4)
    assert compiled.value_and_grad([0.4])[0] == pytest.approx(expected)


@pytest.mark.parametrize("expression", ["x == max(x)", "-x == min(-x)", "a*x == max(a*x)"])
def test_a_tied_extreme_is_exact(expression):
    data = {"x": [0.1, 0.1, 0.1, 0.0], "y": DATA["y"]}
    model = f"y ~ dnorm(a*top, 1); top <- {expression}; a ~ dnorm(0, 1)"
    assert bd.link(model, data, post={"a": 1}, n=1)["top"].tolist() == [[1, 1, 1, 0]]


def test_a_summary_of_joined_columns_must_say_which_is_meant():
    def summary(expression):
        return bd.link(f"y ~ dnorm(a*m, 1); m <- {expression}; a ~ dnorm(0, 1)", DATA, post={"a": 1}, n=1)["m"][0]

    with pytest.raises(bd.BayesError, match="over all rows or within each"):
        summary("mean(c(x, y))")
    assert summary("mean(append_row(x, y))") == pytest.approx(np.mean([DATA["x"], DATA["y"]]))
    assert summary("mean(c(x[i], y[i]))") == pytest.approx((DATA["x"] + DATA["y"]) / 2)


def test_a_custom_density_may_summarise_its_outcome():
    compiled = bd.compile_model("y ~ custom(normal_lpdf(!Y | a*max(!Y), 1)); a ~ dflat()", DATA)
    assert compiled.log_density({"a": 2}) == pytest.approx(stats.norm(1.6).logpdf(DATA["y"]).sum())


def test_a_covariance_as_large_as_the_table_does_not_follow_new_rows():
    data = {"Y": [[0.1, 0.4], [1.0, -0.3]], "x": [0, 1], "S": np.eye(2)}
    fit = bd.quap("Y ~ multi_normal(c(a*x, 0), S); a ~ dnorm(0, 1)", data)
    assert bd.sim(fit, {"x": [0, 1, 2]}, n=5, seed=1)["Y"].shape == (5, 3, 2)


def test_a_column_is_not_the_value_of_a_distribution_of_vectors():
    with pytest.raises(bd.ModelError, match="4 rows"):
        bd.compile_model("y ~ dnorm(sum(ddirichlet(x > 0, c(exp(a*x), 1, 2))), 1); a ~ dnorm(0, 1)", DATA)


def test_a_vector_of_one_element_may_be_among_the_means_of_several_outcomes():
    model = "c(y, w) ~ multi_normal(c(x[i] + a*v, 5), S); a ~ dnorm(0, 1)"
    data = {"y": DATA["y"], "w": DATA["y"], "x": DATA["x"], "v": [2.0], "S": 1e-12 * np.eye(2)}
    np.testing.assert_allclose(bd.sim(model, data, post={"a": 1}, n=1)["y"][0], DATA["x"] + 2, atol=1e-4)


def test_a_huge_number_of_trials_can_be_simulated():
    draws = bd.extract_prior("k ~ dbinom(1e30, 0.5)", n=2, seed=1)
    assert draws["k"] == pytest.approx(5e29)


def test_a_count_that_overflows_is_reported():
    with pytest.warns(bd.BayesWarning, match="are NaN"):
        draws = bd.sim("category ~ poisson_log(a); a ~ dnorm(0, 1)", DATA, post={"a": 1000}, n=2)
    assert np.isnan(draws["category"]).all()


def test_scatter_takes_an_index_that_varies_by_draw():
    summed = arrays.scatter(placeholder("x", (3,)), placeholder("index", (3,)), 2)
    draws = {"x": np.array([[1.0, 2, 4], [8, 16, 32]]), "index": np.array([[0.0, 0, 1], [1, np.nan, 1]])}
    assert evaluate([summed], draws, 2)[0].tolist() == [[3, 4], [0, 40]]


def test_a_category_may_be_truncated_at_a_parameter():
    assert_slope("category ~ dordlogit(x, cut) & T[, 2 + s]; ordered[3]:cut ~ dnorm(0, 1); s ~ dexp(1)")


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize("use", ["v[k + 3]", "M[k + 1, k + 3]"])
def test_a_simulated_index_out_of_range_is_never_wrapped(use, count):
    data = {"v": [1, 2], "M": [[1, 2], [3, 4]]}
    with pytest.warns(bd.BayesWarning, match="are NaN"):
        draws = bd.extract_prior(f"k ~ dbern(0.9); y ~ dnorm({use}, 1)", data, n=count, seed=1)
    assert np.isnan(draws["y"]).all()


def test_a_simulated_column_may_be_taken_from_some_rows():
    matrix = np.arange(6).reshape(3, 2)
    draws = bd.extract_prior("k ~ dbern(0.5); gq> part <- M[2:3, k + 1]", {"M": matrix}, n=20, seed=1)
    assert draws["part"].tolist() == matrix[1:, draws["k"]].T.tolist()


def test_an_absurd_size_is_shown_briefly():
    with pytest.raises(bd.BayesError, match=r"would have 1e\+300 elements"):
        bd.compile_model("y ~ dnorm(sum(rep(a, 1e300)), 1); a ~ dnorm(0, 1)", DATA)


def test_a_vector_goes_with_the_columns_of_a_square_table():
    data, b = {"X": np.array([[1.0, 2], [3, 5]]), "y": [0, 1]}, np.array([0.5, -1])
    product = "y ~ dnorm(mu, 1); mu <- dot_product(X[i, ], b); vector[2]:b ~ dnorm(0, 1)"
    assert bd.link(product, data, post={"b": b[None]})["mu"][0] == pytest.approx(data["X"] @ b)
    means = bd.compile_model("X ~ multi_normal(b, diag_matrix(c(1, 1))); vector[2]:b ~ dflat()", data)
    assert means.log_density({"b": b}) == pytest.approx(stats.norm(b).logpdf(data["X"]).sum())


@pytest.mark.parametrize("log_theta", [-1000, 1000])
def test_an_argument_that_overflows_its_link_is_reported(log_theta):
    model = "category ~ dbetabinom(5, 0.4, theta); log(theta) <- a; a ~ dnorm(0, 1)"
    with pytest.warns(bd.BayesWarning, match="are NaN"):
        assert np.isnan(bd.sim(model, DATA, post={"a": log_theta}, n=2)["category"]).all()


@pytest.mark.parametrize("unused", ["ifelse(FALSE, log(-1), x)", "ifelse(x > 9, log(-1), x)", "pmax(log(0*x), x)"])
def test_a_bad_number_that_is_never_used_leaves_no_trace(unused):
    linked = bd.link(f"y ~ dnorm(mu, 1); mu <- a + {unused}; a ~ dnorm(0, 1)", DATA, post={"a": 0}, n=1)
    assert linked["mu"][0] == pytest.approx(DATA["x"])


@pytest.mark.parametrize("left", ["(-y)", "(save > 1)"])
def test_a_left_side_keeps_the_brackets_that_it_needs(left):
    text = f"a ~ dnorm(0, 1)\n{left} ~ dnorm(a, 1)"
    assert repr(bd.Model(text)) == text


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y ~ dnorm(a, 1); real:a[i] ~ dnorm(0, 1)", "'i' means the current row"),
        ("y ~ dnorm(a[1, 2], 1); corr_matrix[2]:a ~ dexp(1)", "elements may be negative"),
        ("y | x > 9 ~ dnorm(a, 2); y ~ dnorm(a, 1); a ~ dnorm(0, 1)", "'y' has two distributions"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(model, message):
    with pytest.raises(bd.BayesError, match=message):
        bd.sim(model, DATA, post={"a": 0})


def test_merged_rows_may_hold_an_impossible_outcome():
    compiled = bd.compile_model("y ~ dnorm(a*x, 1); a ~ dnorm(0, 1)", {"y": [1e300] + [0] * 99, "x": [0, 1] * 50})
    assert compiled.log_density({"a": 0}) == -np.inf
