"""What a question keeps of each fitted unit, which effects groups= reaches, and what new outcomes say of a state."""

import numpy as np
import pandas as pd
import pytest
from compiling import fit_at
from numpy.testing import assert_allclose
from scipy import stats

import bayesdsl as bd

TOWNS = pd.DataFrame({"g": list("aabbcc"), "region": list("nnnnss"), "u": [0, 0, 1, 1, 2, 2], "x": range(6), "y": 1.0})
U, A = np.arange(3), np.array([0.5, 2, 3])


def quantile_moved(law):
    return law(U + 1).ppf(law(U).cdf(A))


@pytest.mark.parametrize(
    ("prior", "moved"),
    [
        ("dnorm(b*u, exp(u))", U + 1 + np.e * (A - U)),
        ("dlnorm(b*u, 1)", np.e * A),
        ("dgamma(1 + b*u, 1)", quantile_moved(lambda u: stats.gamma(1 + u))),
        ("dnorm(b*u, 1) T[0, ]", quantile_moved(lambda u: stats.truncnorm(-u, np.inf, u))),
    ],
)
def test_an_effect_follows_its_predictor_with_its_own_noise(prior, moved):
    fit = fit_at(f"y ~ dnorm(a[g], 1); a[g] ~ {prior}; b ~ dflat()", TOWNS, a=A, b=1)
    assert_allclose(bd.means(fit, {"u": "u + 1"}, by="g")["y"][0], moved)
    assert_allclose(bd.means(fit, {"u": "u"}, by="g")["y"][0], A)


def test_correlated_effects_keep_their_departures_and_a_new_group_is_drawn():
    model = (
        "y ~ dnorm(a[g] + k[g]*x, 1); c(a, k)[g] ~ multi_normal(c(b*u, 2*b*u), R, 0.001); b ~ dflat(); R ~ lkj_corr(1)"
    )
    fit = fit_at(model, TOWNS, a=A, k=-A, b=1, R=np.eye(2))
    rows = {"g": ["b", "d"], "u": [1, 5], "x": 1}
    found = bd.means(fit, {"u": "u + 1"}, data=rows, by="g", new_groups="sample", seed=1)["y"][0]
    assert_allclose(found, [3, 18], atol=0.01)


def test_a_hidden_state_keeps_its_innovations():
    rows, path = {"t": [1, 2, 3, 4], "x": [0, 1, 0, 1], "y": np.ones(4)}, np.array([1, 3, 2, 0.5])
    model = "y ~ dpois(exp(z[t])); z[1] ~ dnorm(0, 1); z[t] ~ dnorm(0.5*z[t - 1] + b*x, 1); b ~ dflat()"
    without = path - 2 * np.array([0, 1, 0.5, 1.25])
    assert_allclose(bd.means(fit_at(model, rows, z=path, b=2), {"x": 0}, by="t")["y"][0], np.exp(without))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("y ~ dnorm(b*x + 0.5*(y[t - 1] - b*x[t - 1]), 1)", "first values of 'y' have no line"),
        ("y ~ dnorm(b*u, 1); centred <- u - mean(u); centred ~ dnorm(b*x, 1)", "this uses 'u'"),
    ],
)
def test_an_effect_that_the_model_does_not_give_is_refused(model, words):
    with pytest.raises(bd.ModelError, match=words):
        bd.contrast(fit_at(model + "; b ~ dflat()", TOWNS.assign(t=range(6)), b=1), {"x": 1}, {"x": 0})


@pytest.mark.parametrize(
    "spelling",
    ["mu <- a[g]; a[g] ~ dnorm(r[region], s)", "mu <- r[region] + s*a[g]; a[g] ~ dnorm(0, 1)"],
)
def test_one_grouping_is_averaged_and_the_other_keeps_its_departures(spelling):
    departures, regions = np.array([0.1, -0.2, 0.3]), np.array([4, 4, -1])
    a = departures + regions * ("r[region], s" in spelling)
    fit = fit_at(f"y ~ dnorm(mu, 1); {spelling}; r[region] ~ dnorm(2*s, s); s ~ dexp(1)", TOWNS, a=a, r=[4, -1], s=1)
    assert_allclose(bd.link(fit, groups={"region": "average"})["mu"][0, ::2], 2 + departures)
    assert_allclose(bd.link(fit, groups={"g": "average"})["mu"][0, ::2], regions)
    assert_allclose(bd.link(fit, groups="average")["mu"], 2)


@pytest.mark.parametrize(
    "effect",
    [
        "mu <- 5 + s*a[g]; vector[g]:a ~ multi_normal(0, C)",
        "mu <- 5 + a[g]; a[g] ~ dicar(W, s)",
        "mu <- 5 + a[g]; sum_to_zero[g]:a ~ dnorm(0, s)",
        "mu <- 5 + s*(0.5*a[g] + x - x); a[g] ~ dicar(W, 1)",
    ],
)
def test_the_average_group_has_no_structured_effect(effect):
    data = {"g": [1, 2, 3], "x": [0, 1, 2], "y": [1, 2, 3], "C": np.eye(3) + 0.5, "W": 1 - np.eye(3)}
    fit = fit_at(f"y ~ dnorm(mu, 1); {effect}; s ~ dexp(1)", data, a=[-1, 0.25, 0.75], s=2)
    assert_allclose(bd.link(fit, groups="average")["mu"], 5)
    assert_allclose(bd.link(fit, {"x": [0]}, groups="average")["mu"], 5)


@pytest.mark.parametrize(("line", "own"), [('a["a"] <- 0', 0), ('a["a"] ~ dnorm(9, 1)', 0.5)])
def test_a_label_with_a_line_of_its_own_is_no_member_of_the_population(line, own):
    fit = fit_at(f"y ~ dnorm(mu, 1); mu <- a[g]; a[g] ~ dnorm(m, 1); {line}; m ~ dflat()", TOWNS, a=[own, 2, 3], m=7)
    assert_allclose(bd.link(fit, {"g": ["a", "b"]}, groups="average")["mu"], [[own, 7]])
    assert_allclose(bd.link(fit, {"x": [0]}, groups="average")["mu"], 7)


@pytest.mark.parametrize("lines", ["mu <- a[g]; a[g] ~ dnorm(b*U[g], 1)", "mu <- a[g] + b*U[g]; a[g] ~ dnorm(0, b)"])
def test_the_average_group_keeps_its_own_entry_of_a_table(lines):
    fit = fit_at(f"y ~ dnorm(mu, 1); {lines}; b ~ dexp(1)", {**TOWNS, "U": pd.Series([5, 6, 7], list("abc"))}, a=A, b=2)
    assert_allclose(bd.link(fit, {"g": ["c", "b"]}, groups="average")["mu"], [[14, 12]])
    with pytest.raises(bd.BayesError, match="'g'"):
        bd.link(fit, {"x": [0]}, groups="average")


def test_a_score_over_the_root_of_a_precision_varies():
    fit = fit_at("y ~ dnorm(mu, 1); mu <- 5 + a[g]/sqrt(p); a[g] ~ dnorm(0, 1); p ~ dexp(1)", TOWNS, a=A, p=4)
    assert_allclose(bd.link(fit, groups="average")["mu"], 5)


def test_two_indexes_of_one_effect_take_one_choice():
    fit = fit_at("y ~ dnorm(a[g] - a[h], 1); a[g] ~ dnorm(0, s); s ~ dexp(1)", TOWNS.assign(h=list("bccaab")), a=A, s=1)
    assert_allclose(bd.means(fit, groups={"g": "average", "h": "average"})["y"], 0)
    with pytest.raises(bd.ModelError, match="look up the same effects"):
        bd.means(fit, groups={"g": "average"})


def test_a_nested_group_follows_a_predictor_above_it_and_keeps_its_effect_when_it_is_set():
    model = "y ~ dnorm(a[g], 1); a[g] ~ dnorm(r[region], 1); r[region] ~ dnorm(b*v, 1); b ~ dflat()"
    fit = fit_at(model, TOWNS.assign(v=[0, 0, 0, 0, 1, 1]), a=A, r=[4, -1], b=2)
    assert_allclose(bd.contrast(fit, {"v": 1}, {"v": 0}, data={"g": ["a", "c"]})["y"], 2)
    assert_allclose(bd.means(fit, {"g": "c"}, groups="average")["y"], A[2])
    with pytest.raises(bd.BayesError, match="'region'"):
        bd.means(fit, {"v": [1, 0]}, data={"g": ["a", "c"]})


def test_a_discrete_unknown_is_averaged_over_for_the_average_group():
    fit = fit_at("y ~ dnorm(4*z[g], 1); z[g] ~ dbern(p); p ~ dbeta(1, 1)", TOWNS, 2, z=1, p=[0.25, 0.5])
    assert_allclose(bd.means(fit, groups="average")["y"], [1, 2])


def test_link_gives_an_effect_for_the_labels_of_the_new_rows():
    fit = fit_at("y ~ dnorm(a[g], 1); a[g] ~ dnorm(m, 1e-9); m ~ dflat()", TOWNS, a=A, m=7)
    found = bd.link(fit, {"g": ["new", "b", "b"]}, vars="a", new_groups="sample")
    assert dict(found.to_frame().iloc[0]) == pytest.approx({"a[b]": 2, "a[new]": 7})
    with pytest.raises(bd.BayesError, match="'new'"):
        bd.link(fit, {"g": ["new"]}, vars="a")


def test_new_outcomes_update_the_fitted_state_too_as_a_kalman_filter_does():
    y, q = np.array([0.2, -0.4, 0.1, 0.3, 1.5, 1.2]), 0.3
    model = f"y ~ dnorm(mu, 1); mu <- z[t]; z[1] ~ dnorm(0, 1); z[t] ~ dnorm(z[t - 1], {q})"
    fit, mean, variance = bd.quap(model, {"t": [1, 2, 3, 4], "y": y[:4]}), 0, 1
    for value in y:
        gain = variance / (variance + 1)
        mean, variance = mean + gain * (value - mean), (1 - gain) * variance + q**2
    rows = {"t": [5, 6, 7], "y": [*y[4:], np.nan]}
    mu, drawn = (ask(fit, rows, n=20_000, seed=1) for ask in (bd.link, bd.sim))
    assert (mu["mu"][:, 2].mean(), mu["mu"][:, 2].var()) == pytest.approx((mean, variance), abs=0.025)
    assert (drawn["y"][:, 2].mean(), drawn["y"][:, 2].var()) == pytest.approx((mean, variance + 1), abs=0.05)
    # A row that has its outcome is still a forecast.
    assert drawn["y"][:, 0].mean() == pytest.approx(fit.coef["z[4]"], abs=0.04)
    with pytest.raises(bd.BayesError, match="would be informed by them"):
        bd.means(fit, data=rows)
    with pytest.raises(bd.BayesError, match="too few of the fit's draws agree"):
        bd.link(fit, {"t": [5, 6], "y": [40, 40]}, seed=1)
