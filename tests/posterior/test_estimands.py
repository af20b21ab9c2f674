"""Estimands against the same arithmetic done by hand on the draws."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from compiling import fit_at
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesdsl as bd
from bayesdsl.workflow.stacking import stacking_weights

ON, OFF = {"x": 1}, {"x": 0}
LOGIT = (
    "y ~ dbern(p); logit(p) <- a[g] + b*x + d*z; a[g] ~ dnorm(a0, exp(t)); c(a0, b, d) ~ dnorm(0, 2); t ~ dnorm(0, 0.1)"
)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    z, town = rng.normal(size=240), np.arange(240) % 8
    x, high = rng.integers(0, 2, 240), rng.normal(size=8)[town]
    effects, m = rng.normal(size=8)[town], rng.normal(x + z)
    columns = {"x": x, "z": z, "g": np.array(list("abcdefgh"))[town], "high": high, "m": m, "region": town // 2}
    columns |= {"y": (rng.logistic(size=240) < x + z + effects) * 1, "w": rng.normal(2 * high + effects + m)}
    return pd.DataFrame(columns | {"k": rng.poisson(np.exp(0.3 * m)), "sex": np.where(z > 0, "m", "f")})


def fitted(model, data):
    """A fit whose draws are the same in every call, and those draws."""
    fit = bd.quap(model, data)
    return fit, bd.extract_samples(fit, 400, seed=1)


SAME = {"n": 400, "seed": 1}


@pytest.fixture(scope="module")
def logit(rows):
    return fitted(LOGIT, rows)


def chance(p, x, z, a):
    return special.expit(a + p["b"][:, None] * np.asarray(x) + p["d"][:, None] * np.asarray(z))


def of_groups(p, labels):
    return np.column_stack([p[f"a[{label}]"] for label in labels])


def test_a_census_is_weighted_within_each_stratum(logit):
    (fit, p), rng = logit, np.random.default_rng(1)
    census = pd.DataFrame({"g": rng.choice(list("abc"), 60), "z": rng.integers(0, 2, 60), "people": rng.random(60)})
    census = census.assign(sex=rng.choice(["m", "f"], 60), y=7).sample(frac=1, random_state=1)
    found = bd.contrast(fit, ON, OFF, data=census, weights="people", by=["sex", "z"], scale="ratio", **SAME)
    assert found.elements("y") == ["y[f,0]", "y[f,1]", "y[m,0]", "y[m,1]"]
    own = census.query("sex == 'm' and z == 0")
    first, second = (chance(p, x, own.z, of_groups(p, own.g)) @ own.people.to_numpy() for x in (1, 0))
    assert_allclose(found["y[m,0]"], first / second)
    shuffled = {"g": census.g, "z": census.z, "people": census.people.sort_index()}
    expected = bd.contrast(fit, ON, OFF, data=census, weights="people", **SAME)["y"]
    assert_allclose(bd.contrast(fit, ON, OFF, data=shuffled, weights="people", **SAME)["y"], expected)
    assert_allclose(bd.contrast(fit, ON, OFF, data=census, weights=census.people.sort_index(), **SAME)["y"], expected)


def test_by_the_exposure_is_the_effect_on_the_treated(logit, rows):
    (fit, p), own = logit, rows[rows.x == 1]
    expected = (chance(p, 1, own.z, of_groups(p, own.g)) - chance(p, 0, own.z, of_groups(p, own.g))).mean(1)
    assert_allclose(bd.contrast(fit, ON, OFF, by="x", **SAME)["y[1]"], expected)


def test_a_shift_keeps_the_fitted_summaries_and_a_slope_is_the_derivative(logit, rows):
    (fit, p), new = logit, rows[:5]
    before, after = (chance(p, new.x, new.z + step, of_groups(p, new.g)) for step in (0, rows.z.std()))
    assert_allclose(bd.contrast(fit, {"z": "z + sd(z)"}, {"z": "z"}, data=new, **SAME)["y"], (after - before).mean(1))
    assert_allclose(bd.slopes(fit, "z", data=new, **SAME)["y"], p["d"] * (before * (1 - before)).mean(1), 1e-6)


def test_a_mediator_in_the_data_follows_and_a_modelled_confounder_stays(rows):
    model = "z ~ dnorm(e, 1); m ~ dnorm(b*x + z, 1); k ~ dpois(exp(c*m)); c(b, c, e) ~ dnorm(0, 1)"
    (fit, p), new = fitted(model, rows), rows[:4]
    b, c = p["b"][:, None], p["c"][:, None]
    first, second = (np.exp(c * (b * x + new.z.to_numpy()) + c**2 / 2).mean(1) for x in (1, 0))
    assert_allclose(bd.contrast(fit, ON, OFF, data=new, **SAME)["k"], first - second, 1e-6)
    assert_allclose(bd.contrast(fit, ON | {"m": "m"}, OFF | {"m": "m"}, data=new, **SAME)["k"], 0)


def test_a_slope_through_a_simulated_count(rows):
    fit = bd.quap("k ~ dpois(exp(b*z)); w ~ dnorm(c*k^2, 3); c(b, c) ~ dnorm(0, 1)", rows)
    p = bd.extract_samples(fit, 40, seed=1)
    rate = np.exp(p["b"][:, None] * rows.z.to_numpy())
    expected = p["c"] * p["b"] * (rate + 2 * rate**2).mean(1)
    assert bd.slopes(fit, "z", 40, seed=1)["w"].mean() == pytest.approx(expected.mean(), rel=0.03)


def test_a_step_has_no_slope_but_a_hinge_has(rows):
    data = rows.assign(z=rows.z.round())
    with pytest.raises(bd.BayesError, match="jumps"):
        bd.slopes(bd.quap("w ~ dnorm(a*z + b*(z >= 1), 3); c(a, b) ~ dnorm(0, 5)", data), "z")
    fit, p = fitted("w ~ dnorm(b*(z > 0.5)*(z - 0.5), 3); b ~ dnorm(0, 5)", data)
    assert_allclose(bd.slopes(fit, "z", **SAME)["w"], p["b"] * (data.z > 0.5).mean(), 1e-6)


@pytest.mark.parametrize(
    "effects",
    [
        "mu <- a[g] + b*x; a[g] ~ dnorm(a0, exp(t))",
        "mu <- a0 + exp(t)*u[g] + b*x; u[g] ~ dnorm(0, 1)",
        "mu <- a[g] + b*x; a <- a0 + exp(t)*u; u[g] ~ dnorm(0, 1)",
        "mu <- a[g] + e[g]*x; c(a, e)[g] ~ multi_normal(c(a0, b), diag_matrix(c(exp(2*t), 1e-4)))",
        "mu <- a[g] + b*x; a[g] ~ dnorm(r[region], 0.01); r[region] ~ dnorm(a0, exp(t))",
    ],
)
def test_the_average_group_and_a_new_one(rows, effects):
    fit, p = fitted(f"w ~ dnorm(mu, 2); {effects}; c(a0, b) ~ dnorm(0, 2); t ~ dnorm(0, 0.1)", rows)
    mean = p["a0"][:, None] + p["b"][:, None] * [0, 1]
    for new in ({"x": [0, 1]}, {"x": [0, 1], "g": ["a", "unseen"], "region": 0}):
        assert_allclose(bd.link(fit, new, p, groups="average")["mu"], mean, atol=1e-12)
    assert_allclose(bd.link(fit, post=p, groups="average")["mu"][:, 0], mean[:, rows.x[0]])
    scores = (bd.link(fit, {"x": [0, 1]}, p, groups="new", seed=1)["mu"] - mean) / np.exp(p["t"])[:, None]
    assert stats.kstest(scores[:, 0], "norm").pvalue > 0.001 and np.corrcoef(scores.T)[0, 1] > 0.99
    apart = bd.link(fit, {"x": 0, "g": ["a", "unseen"], "region": [0, 9]}, p, groups="new", seed=1)["mu"] - mean[:, :1]
    assert abs(np.corrcoef(apart.T)[0, 1]) < 0.2


def test_a_contrast_in_a_new_group_varies_as_groups_do(logit):
    fit, p = logit
    a = p["a0"][:, None] + np.exp(p["t"])[:, None] * np.random.default_rng(0).normal(size=(400, 50))
    expected = chance(p, 1, 2, a) - chance(p, 0, 2, a)
    for options in ({"data": {"z": 2}, "groups": "new"}, {"data": {"z": 2, "g": "unseen"}, "new_groups": "sample"}):
        assert stats.ks_2samp(bd.contrast(fit, ON, OFF, **options, **SAME)["y"], expected.ravel()).pvalue > 0.001
    average = chance(p, 1, 2, p["a0"][:, None]) - chance(p, 0, 2, p["a0"][:, None])
    assert_allclose(bd.contrast(fit, ON, OFF, data={"z": 2}, groups="average", **SAME)["y"], average[:, 0])
    assert bd.contrast(fit, {"g": "a"}, {"g": "b"}, groups="average", **SAME)["y"].std() > 0


@pytest.mark.parametrize(
    "effects", ["a[g] ~ dnorm(c*high, exp(t))", "a[g] <- c*high + exp(t)*u[g]; u[g] ~ dnorm(0, 1)"]
)
def test_a_group_level_predictor(rows, effects):
    fit, p = fitted(f"w ~ dnorm(mu, 2); mu <- a[g]; {effects}; c ~ dnorm(0, 2); t ~ dnorm(0, 0.1)", rows)
    assert_allclose(bd.link(fit, {"high": [1, 3, 1]}, p, groups="average")["mu"], p["c"][:, None] * [1, 3, 1])
    for data in (None, rows[3:6]):
        assert_allclose(bd.contrast(fit, {"high": "high + 2"}, {"high": "high"}, data=data, **SAME)["w"], 2 * p["c"])
        assert_allclose(bd.slopes(fit, "high", data=data, groups="average", **SAME)["w"], p["c"], 1e-6)
    assert_allclose(bd.contrast(fit, {"high": 1}, {"high": 0}, data={"x": [1]}, groups="new", **SAME)["w"], p["c"])
    with pytest.raises(bd.BayesError, match="'high'"):
        bd.link(fit, {"x": [1]}, groups="average")


def test_a_latent_variable_is_set_shifted_and_measured(rows):
    model = "z ~ dnorm(u, 1); u ~ dnorm(0, 1); w ~ dnorm(b*u*x, 3); b ~ dnorm(0, 2)"
    fit, p = fitted(model.replace("u ~", "vector[30]:u ~"), rows[:30])
    share = rows.x[:30].mean()
    assert_allclose(bd.contrast(fit, {"u": 1}, {"u": 0}, **SAME)["w"], p["b"] * share)
    assert_allclose(bd.contrast(fit, {"u": "u + 2"}, {"u": "u"}, **SAME)["w"], 2 * p["b"] * share)
    assert_allclose(bd.slopes(fit, "u", **SAME)["w"], p["b"] * share, 1e-6)
    # Given z = 4, u has the mean 2.
    found = bd.contrast(fit, ON, OFF, data={"z": np.full(500, 4)}, vars="w", **SAME)["w"]
    assert np.mean(found / p["b"]) == pytest.approx(2, abs=0.01)


def test_a_groups_latent_variable_is_set(logit, rows):
    fit, p = logit
    expected = (chance(p, rows.x, rows.z, 1) - chance(p, rows.x, rows.z, 0)).mean(1)
    for data in (None, rows):
        assert_allclose(bd.contrast(fit, {"a": 1}, {"a": 0}, data=data, **SAME)["y"], expected)


def test_a_numbered_group_against_a_named_new_one(rows):
    fit, p = fitted("w ~ dnorm(a[region], 2); a[region] ~ dnorm(a0, 0.001); a0 ~ dnorm(0, 1)", rows)
    found = bd.contrast(fit, {"region": "new"}, {"region": 1}, new_groups="sample", **SAME)["w"]
    assert (found - p["a0"] + p["a[1]"]).std() == pytest.approx(0.001, rel=0.15)


def test_trials_as_weights():
    data = {"k": [10, 50, 1, 9], "n": [100, 100, 10, 10], "x": [0, 1, 0, 1], "z": [0, 0, 1, 1]}
    fit, p = fitted("k ~ dbinom(n, inv_logit(b*x + d*z)); c(b, d) ~ dnorm(0, 2)", data)
    census, sides = {"z": [0, 1], "n": [1, 3]}, (ON | {"n": 1}, OFF | {"n": 1})
    expected = (chance(p, 1, [0, 1], 0) - chance(p, 0, [0, 1], 0)) @ [0.25, 0.75]
    for weights in (None, "n"):
        assert_allclose(bd.contrast(fit, *sides, data=census, weights=weights, **SAME)["k"], expected)
    with pytest.warns(bd.BayesWarning, match="counts twice"):
        bd.contrast(fit, ON, OFF, data=census, weights="n")


def test_a_census_needs_no_array_of_draws_by_rows(logit):
    census = {"z": np.linspace(-1, 1, 100_000), "g": "a"}
    tracemalloc.start()
    bd.contrast(logit[0], ON, OFF, 100, data=census)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100 * 100_000 / 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "sex"}, "pass the table as data="),
        ({"weights": "z"}, "0 or more"),
        ({"weights": [1, 2]}, "one value for each row"),
        ({"scale": "ratios"}, "'ratio'"),
        ({"groups": "mean"}, "groups cannot be"),
        ({"data": {"z": [0, 1], "g": "a", "n": [1, None]}, "weights": "n"}, "missing in row 2"),
        ({"data": {"z": [0, 1]}}, "no column 'g'"),
        ({"first": {"x": "yes"}}, "the model has no 'yes'"),
        ({"first": {"x": "log(x)"}}, "log"),
    ],
)
def test_slips(logit, options, words):
    with pytest.raises(bd.BayesError, match=words):
        bd.contrast(logit[0], **{"first": ON, "second": OFF} | options)


def test_what_has_no_meaning_is_refused(logit, rows):
    plain = bd.quap("w ~ dnorm(a[g] + b*x, 3); a[g] ~ dnorm(0, 1); b ~ dnorm(0, 1)", rows)
    for words, call in {
        "no varying effects": lambda: bd.link(plain, groups="average"),
        "holds labels": lambda: bd.slopes(logit[0], "g"),
        "positive or negative": lambda: bd.contrast(plain, ON, OFF, by="g", scale="ratio"),
    }.items():
        with pytest.raises(bd.BayesError, match=words):
            call()


@pytest.mark.parametrize(
    ("line", "moments", "within"),
    [
        ("y ~ dbern(inv_logit(b*z))", lambda e: (special.expit(e), special.expit(e) * special.expit(-e)), 1e-9),
        ("k ~ dpois(exp(b*z))", lambda e: (np.exp(e), np.exp(e)), 1e-9),
        ("k ~ dzipois(0.2, exp(b*z))", lambda e: (0.8 * np.exp(e), 0.8 * np.exp(e) * (1 + 0.2 * np.exp(e))), 0.01),
        ("log(v) ~ dnorm(b*z, 0.5)", lambda e: (np.exp(e + 0.125), np.exp(2 * e + 0.25) * np.expm1(0.25)), 1e-6),
        ("v ~ dnorm(b*z, 1) T[0,]", lambda e: stats.truncnorm(-e, np.inf, e).stats(), 0.03),
    ],
)
def test_r2(rows, line, moments, within):
    fit = bd.quap(f"{line}; b ~ dnorm(0, 1)", rows.assign(v=np.exp(rows.m / 3)))
    mean, variance = moments(bd.extract_samples(fit, 20, seed=1)["b"][:, None] * rows.z.to_numpy())
    (found,) = bd.r2(fit, 20, seed=1).values()
    assert_allclose(found, mean.var(1) / (mean.var(1) + variance.mean(1)), atol=within)


def test_stacking_finds_the_shares_of_a_mixture():
    logs = np.repeat([[0, -50.0, -9], [-50, 0, -9]], [30, 70], 0)
    assert_allclose(stacking_weights(logs), [0.3, 0.7, 0], atol=1e-6)


def test_an_ensemble_mixes_its_models_predictions():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    data = {"x": x, "y": rng.normal(2 * x * (np.arange(300) % 2))}
    flat = bd.quap("y ~ dnorm(mu, 1); mu <- a; a ~ dnorm(0, 0.001)", data)
    both = bd.ensemble(flat=flat, line=bd.quap("y ~ dnorm(mu, 1); mu <- b*x; b ~ dnorm(2, 0.001)", data))
    assert both.weights["line"] == pytest.approx(0.5, abs=0.1)
    for draws in (bd.link(both, {"x": [1, 5]})["mu"][:, 0], bd.contrast(both, ON, OFF)["y"], bd.slopes(both, "x")["y"]):
        assert draws.mean() == pytest.approx(2 * both.weights["line"], abs=0.01)
        assert 0.3 < (draws[:100] > 1).mean() < 0.7


def test_a_group_left_out_is_scored_as_a_new_one(rows):
    fit = bd.quap("w ~ dnorm(a[g], 2); a[g] ~ dnorm(0, 3)", rows)
    table = bd.kfold(fit, group="g", pointwise=True, n=20_000, seed=1)
    assert_allclose(table["kfold"], -2 * stats.norm(0, np.hypot(2, 3)).logpdf(rows.w), atol=0.1)
    assert list(table.index.get_level_values("group")) == list(rows.g)
    sums = table["kfold"].groupby(level="group").sum()
    assert bd.kfold(fit, group=rows.g, n=20_000, seed=1)["se"] == pytest.approx(np.sqrt(8) * sums.std())


def test_a_definition_is_averaged_as_an_outcome_is():
    text = "y ~ dexp(r); log(r) <- b*x + z; alive <- exp(-2*r); z ~ dnorm(c, 1); c(b, c) ~ dnorm(0, 1)"
    rows = pd.DataFrame({"y": [1.0, 2, 0.5], "x": [0, 1, 1], "z": [-1.0, 0, 1], "w": [1, 2, 5]})
    fit = bd.quap(text, rows)
    b = bd.extract_samples(fit, 50, seed=1)["b"][:, None]
    gain = np.exp(-2 * np.exp(b + rows.z.to_numpy())) - np.exp(-2 * np.exp(rows.z.to_numpy()))
    found = bd.contrast(fit, ON, OFF, 50, vars="alive", data=rows, weights="w", seed=1)
    assert_allclose(found["alive"], np.average(gain, 1, rows.w))
    with pytest.raises(bd.BayesError, match="'alive' is a definition"):
        bd.contrast(fit, ON, OFF, vars="alive", dag="{x z} -> y")


def test_a_definition_follows_a_mediator():
    text = "y ~ dnorm(mu, 1); mu <- a + z; square <- z^2; z ~ dnorm(b*x, 1); c(a, b) ~ dnorm(0, 1)"
    fit = bd.quap(text, {"y": [1.0, 2, 3], "x": [0, 1, 1], "z": [0.0, 3, 2]})
    b, found = bd.extract_samples(fit, 200, seed=1)["b"], bd.contrast(fit, ON, OFF, 200, vars=["mu", "square"], seed=1)
    assert_allclose(found["mu"], b)
    assert np.std(found["square"] - b**2) < 0.2 * np.std(b**2)


def test_a_ratio_is_not_refused_for_a_predictor_that_it_leaves_alone():
    text = "y ~ dpois(exp(b*x + z)); z ~ dnorm(c, 1); c(b, c) ~ dnorm(0, 1)"
    fit = bd.quap(text, {"y": [1, 2, 3], "x": [0, 1, 1], "z": [-1.0, 0, 1]})
    found = bd.contrast(fit, ON, OFF, 50, scale="ratio", seed=1)
    assert_allclose(found["y"], np.exp(bd.extract_samples(fit, 50, seed=1)["b"]))
    assert_allclose(found["z"], 1)


def test_the_discrete_unknown_of_a_new_site_is_averaged_over():
    text = "y ~ dbern(0.5*z[site]); z[site] ~ dbern(inv_logit(b*u)); b ~ dflat()"
    fit = fit_at(text, {"y": [1, 0], "site": [1, 2], "u": [0.5, -1]}, 20, b=2, z=[1, 0])
    new = {"data": {"site": [9], "u": [0]}, "new_groups": "sample", "seed": 1}
    assert_allclose(bd.slopes(fit, "u", **new)["y"], 0.25, 1e-5)
    assert_allclose(bd.contrast(fit, {"u": 1}, {"u": 0}, **new)["y"], 0.5 * (1 / (1 + np.exp(-2)) - 0.5))


def test_a_latent_value_of_new_rows_is_not_moved_while_its_measurement_is_ignored():
    text = "y ~ dpois(exp(b*true)); seen ~ dnorm(true, 0.3); vector[length(y)]:true ~ dnorm(0, 1); b ~ dflat()"
    fit = fit_at(text, {"y": [1, 0], "seen": [0.5, -1]}, 2, b=1, true=[0.5, -1])
    with pytest.raises(bd.BayesError, match="cannot both tell its value and follow it"):
        bd.slopes(fit, "true", data={"seen": [2.0]})


def test_the_average_group_keeps_its_smooth():
    x, g = np.tile(np.linspace(0, 6, 30), 2), np.repeat([1, 2], 30)
    text = "y ~ dnorm(a[g] + smooth(x, 1, k = 6, by = g), 0.1); a[g] ~ dnorm(0, s); s ~ dexp(1)"
    fit = bd.fit(text, {"y": 2 * np.sin(x) + g, "x": x, "g": g}, seed=1)
    assert bd.contrast(fit, {"x": 1.57}, {"x": 4.71}, groups="average")["y"].mean() == pytest.approx(4, abs=0.2)
