"""Axes meet by what they are, and a step is found by its time, whatever the lengths and the order of the rows."""

import numpy as np
import pandas as pd
import pytest
from compiling import fit_at
from scipy import stats

import bayesdsl as bd

PANEL = pd.DataFrame(
    {
        "g": list("aaaabbb"),
        "t": [1, 2, 3, 4, 3, 4, 5],
        "first": [1] * 4 + [3] * 3,
        "x": 10.0 ** np.arange(7),
        "y": np.linspace(0, 1, 7),
    }
).iloc[[6, 2, 0, 4, 3, 1, 5]]


@pytest.mark.parametrize(
    ("condition", "term", "expected"),
    [
        ("t > first", "x[g, t - 1] - x[g, first]", {("a", 4): 99, ("b", 5): 90_000}),
        ("t == first + 1", "sum(x[g, (t - 1):(t + 1)])", {("a", 2): 111, ("b", 4): 1_110_000}),
        ("t == first", "sum(x[g, (t + 1):(t + 2)])", {("a", 1): 110, ("b", 3): 1_100_000}),
        ('g == "a" & t > 1', "x[g, t %/% 2]", {("a", 3): 1, ("a", 4): 10}),
        ('g == "a" & t < 3', "x[g, 2*t - 1]", {("a", 1): 1, ("a", 2): 100}),
    ],
)
def test_a_subscript_made_from_the_time_goes_by_the_time(condition, term, expected):
    mu = bd.link(fit_at(f"y | {condition} ~ dnorm(mu, 1); mu <- b*({term}); b ~ dnorm(0, 1)", PANEL, b=1))["mu"][0]
    found = dict(zip(zip(PANEL.g, PANEL.t, strict=True), mu, strict=True))
    assert {cell: found[cell] for cell in expected} == expected


@pytest.mark.parametrize("ends", [{"J": 1, "K": 1}, {"J": 1, "K": 2}])
def test_a_fit_keeps_the_ends_of_a_window(ends, tmp_path):
    fit = bd.quap("y ~ dnorm(mu, 1); mu <- b*sum(x[g, (t - J):(t - K)]); b ~ dnorm(0, 1)", {**PANEL, **ends})
    fit.save(tmp_path / "window.fit")
    assert bd.link(bd.load_fit(tmp_path / "window.fit"), seed=1) == bd.link(fit, seed=1)


def test_a_group_may_start_some_steps_before_its_rows():
    model = "y ~ dnorm(h[g, t], 1); h[g, first] <- 0; h[g, t] ~ dnorm(h[g, t - 1] + 1, 1e-6)"
    h = bd.extract_prior(model, PANEL.assign(first=PANEL["first"] - 2), n=1)
    assert (h["h[a,1]"][0], h["h[b,5]"][0]) == pytest.approx((2, 4), abs=1e-4)


def test_a_vectors_axis_is_not_that_of_as_many_groups():
    values, noise = np.random.default_rng(0).normal(size=(6, 2)), np.array([[1, 0.3], [0.3, 2]])
    data = {"g": list("aaabbb"), "t": [1, 2, 3] * 2, "Y": values, "Q": noise}
    model, matrix = "Y[g, t] ~ multi_normal(F %*% Y[g, t - 1], Q); matrix[2, 2]:F ~ dflat()", np.array([[1, 2], [3, 4]])
    fit = fit_at(model, data, F=matrix)
    assert list(fit.coef.index) == ["F[1,1]", "F[1,2]", "F[2,1]", "F[2,2]"]
    expected = sum(stats.multivariate_normal(matrix @ values[k - 1], noise).logpdf(values[k]) for k in (1, 2, 4, 5))
    assert bd.compile_model(model, data).log_density({"F": matrix}) == pytest.approx(expected)


@pytest.mark.parametrize("raters", [3, 4])
def test_a_matrix_of_priors_runs_along_the_classes_of_each_rater(raters):
    data, model = {"rater": range(1, raters + 1), "K": 3, "A": 8 * np.eye(3) + 1}, "simplex[K]:theta[rater, K] ~ "
    theta = bd.extract_prior(model + "ddirichlet(A)", data, n=2000, seed=1)["theta"]
    np.testing.assert_allclose(theta.mean(0), np.broadcast_to(data["A"] / 11, (raters, 3, 3)), atol=0.015)
    with pytest.raises(bd.ModelError, match="'K' is an axis on the left"):
        bd.extract_prior(model + "ddirichlet(A[K, ])", data)


GROUP_PREDICTOR = "y ~ dnorm(a[g], 1); a[g] ~ dnorm(b*u, 1); u ~ dnorm(m, 1); b ~ dnorm(0, 1); m ~ dnorm(0, 100)"


@pytest.mark.parametrize("last", [3, np.nan])
def test_a_groups_predictor_counts_once_and_is_drawn_once(last):
    rows = pd.DataFrame({"g": np.repeat(list("abcd"), 10), "u": np.repeat([1, -1, 0, last], 10), "y": 0.0})
    fit = bd.fit(GROUP_PREDICTOR.replace("b ~ dnorm(0, 1)", "b ~ dnorm(0, 1e-4)"), rows, seed=1)
    observed = rows.u[::10].dropna()
    m = bd.extract_samples(fit)["m"]
    assert (m.mean(), m.std()) == pytest.approx((observed.mean(), len(observed) ** -0.5), abs=0.04)
    for drawn in (bd.sim(fit)["u"][:, :10], bd.sim(fit, {"g": ["e", "e"]}, new_groups="sample")["u"]):
        assert np.ptp(drawn, axis=1).max() == 0 < drawn.std()


def test_the_line_of_a_groups_predictor_uses_only_what_the_group_shares():
    rows = PANEL.assign(u=PANEL["first"])
    with pytest.raises(bd.ModelError, match="one value for each 'g', but its line uses 'x'"):
        bd.compile_model(GROUP_PREDICTOR.replace("dnorm(m, 1)", "dnorm(m*x, 1)"), rows)


def test_a_gap_in_the_predictor_of_one_of_two_indexes_is_imputed_as_the_hint_says():
    rows = pd.DataFrame({"sp": np.repeat(["jay", "owl"], 6), "site": np.tile([1, 1, 2, 2, 3, 3], 2), "y": 1.0})
    rows["cover"] = rows.site.map({1: 0.5, 3: -1})
    model = "y ~ dnorm(a[sp, site], 1); a[sp, site] ~ dnorm(b*{}, 1); b ~ dnorm(0, 1); cover ~ dnorm(0, 1)"
    with pytest.raises(bd.DataError, match=r"define cover_of\[site\] <- cover"):
        bd.fit(model.format("cover"), rows)
    fit = bd.fit(model.format("cover_of[site]") + "; cover_of[site] <- cover", rows, n=500, seed=1)
    assert [name for name in fit.coef.index if "impute" in name] == ["cover_impute[1]"]


def test_a_coefficient_of_a_labelled_matrix_may_have_a_prior_of_its_own():
    data = {"y": PANEL.y, "X": PANEL[["t", "first"]]}
    prior = bd.extract_prior('y ~ dnorm(X %*% b, 1); b ~ dnorm(0, 2); b["t"] ~ dnorm(5, 0.1)', data, n=2000, seed=1)
    np.testing.assert_allclose([prior["b"].mean(0), prior["b"].std(0)], [[5, 0], [0.1, 2]], atol=0.1)
