"""Censoring, weights and compound distributions, from the text to the density, the scores and simulation."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdsl as bd
from bayesdsl.distributions.continuous import NORMAL

NA = np.nan
DATA = {
    "y": [1.0, 2, 3, 4, 2, 0], "right": [0, 1, 0, 0, 0, 1], "left": [0, 0, 1, 0, 0, 0], "top": [1, NA, NA, 6, 2, NA],
    "w": [2, 0.5, 1, 3, 0, 1],
}  # fmt: skip
ALL = "censored(right = right, left = left == 1, upper = top)"


def density(model, data=DATA, **values):
    return bd.compile_model(f"{model}; a ~ dflat()", data).log_density({"a": 1.5, **values})


def by_hand(truth):
    if hasattr(truth, "pmf"):
        return np.log([truth.pmf(1), truth.sf(2), truth.cdf(2), truth.pmf([4, 5, 6]).sum(), truth.pmf(2), truth.sf(0)])
    return np.log([truth.pdf(1), truth.sf(2), truth.cdf(3), truth.cdf(6) - truth.cdf(4), truth.pdf(2), truth.sf(0)])


@pytest.mark.parametrize(
    ("law", "truth"),
    [
        ("dweibull(a, 3)", stats.weibull_min(1.5, scale=3)),
        ("dgamma2(a, 2)", stats.gamma(0.75, scale=2)),
        ("dlnorm(a, 2)", stats.lognorm(2, scale=np.exp(1.5))),
        ("dnorm(a, 2) T[0.5, 5]", stats.truncnorm(-0.5, 1.75, 1.5, 2)),
        ("dhalfnorm(a, 2)", stats.truncnorm(-0.75, np.inf, 1.5, 2)),
        ("dpois(a)", stats.poisson(1.5)),
        ("mixture(0.3, dexp(a), dexp(a))", stats.expon(scale=1 / 1.5)),
    ],
)
def test_censored_and_weighted_densities(law, truth):
    assert_allclose(density(f"y ~ {law} & {ALL}"), by_hand(truth).sum(), rtol=1e-10)
    assert_allclose(density(f"y ~ {law} & weights(w) & {ALL}"), by_hand(truth) @ DATA["w"], rtol=1e-10)


def test_the_zero_of_a_hurdle_is_inside_an_interval_but_not_above_itself():
    data = {"y": [0, 0, 0, 1], "right": [0, 1, 0, 0], "left": [0, 0, 0, 1], "top": [0, NA, 2, NA]}
    chances = [0.3, 0.7, *(0.3 + 0.7 * stats.expon.cdf([2, 1], scale=1 / 1.5))]
    assert_allclose(density(f"y ~ hurdle(0.3, dexp(a)) & {ALL}", data), np.log(chances).sum())


@pytest.mark.parametrize(
    "line",
    [
        "y ~ dnorm(a*x, s)",
        "n ~ dpois(exp(a*x + s))",
        "y ~ custom(normal_lpdf(y | a*x, s))",
        "y | x > 0 ~ dnorm(a, s)",
        "c(y, z) ~ multi_normal(c(a*x, 0), diag_matrix(c(s, 1)))",
    ],
)
@pytest.mark.filterwarnings("ignore:.*no line")
def test_whole_weights_repeat_rows(line):
    rng, priors = np.random.default_rng(1), "; a ~ dnorm(0, 1); s ~ dexp(1)"
    data = {"x": rng.integers(3, size=300), "y": rng.normal(size=300), "z": rng.normal(size=300)}
    data["n"], w = rng.poisson(2, 300), rng.integers(4, size=300)
    weighted = bd.quap(f"{line} & weights(w){priors}", data | {"w": w})
    repeated = bd.quap(line + priors, {name: np.repeat(x, w) for name, x in data.items()})
    assert_allclose(*(bd.precis(fit).iloc[:, :2] for fit in (weighted, repeated)), rtol=1e-4)


def tobit(rows=120):
    rng = np.random.default_rng(2)
    g = rng.integers(6, size=rows)
    y = rng.normal(rng.normal(size=6)[g], 1)
    return {"y": np.minimum(y, 0.5), "g": g + 1, "w": rng.uniform(0.5, 2, rows)}


@pytest.mark.parametrize("modifier", ["censored(right = y >= 0.5)", "weights(w)"])
def test_no_engine_takes_a_modified_normal_for_a_plain_one(modifier):
    model = f"y ~ dnorm(a[g], s) & {modifier}; a[g] ~ dnorm(0, 1); s ~ dexp(1)"
    terms = bd.quap(model, tobit()).program.terms
    assert all(x.distribution.family is not NORMAL and not x.distribution.family.location_scale for x in terms)


def test_scores_use_each_rows_own_likelihood():
    data = tobit()
    fit = bd.quap("y ~ dnorm(a, 1) & censored(right = y >= 0.5) & weights(w); a ~ dnorm(0, 1)", data)
    a, y = bd.extract_samples(fit, 20_000, seed=1)["a"][:, None], data["y"]
    rows, copies = np.where(y >= 0.5, stats.norm.logsf(y, a), stats.norm.logpdf(y, a)), np.maximum(data["w"], 1)
    lppd = copies * np.log(np.exp(data["w"] / copies * rows).mean(0))
    assert_allclose(bd.waic(fit, n=20_000, pointwise=True, seed=2)["lppd"], lppd, atol=0.02)
    assert_allclose(bd.kfold(fit, 4, seed=1)["kfold"], bd.psis(fit, seed=1).iloc[0], atol=4)


@pytest.mark.parametrize(
    ("other", "refusal"),
    [
        ("dlogis(a, 1) & censored(right = y >= 0.5)", None),
        ("dnorm(a, 1)", "differently"),
        ("dnorm(a, 1) & censored(right = y >= 0.5) & weights(w)", "differently"),
        ("hurdle(0.1, dnorm(a, 1)) & censored(right = y >= 0.5)", "a probability"),
    ],
)
def test_only_like_records_are_compared(other, refusal):
    data = tobit()
    data["y"][0] = 0
    laws = {"first": "dnorm(a, 1) & censored(right = y >= 0.5)", "second": other}
    fits = {name: bd.quap(f"y ~ {law}; a ~ dnorm(0, 1)", data) for name, law in laws.items()}
    with pytest.raises(bd.BayesError, match=refusal) if refusal else contextlib.nullcontext():
        assert len(bd.compare(**fits)) == 2


def test_a_missing_outcome_adds_nothing_whatever_its_weight():
    model = "y ~ dlnorm(a, 1) & censored(right = over) & weights(w); a ~ dnorm(0, 1)"
    data = {"y": [1, 2, NA, NA], "over": [0, 1, NA, 0], "w": [2, 1, 5, NA]}
    got = bd.compile_model(model, data).log_density({"a": 0, "y_impute": [3, 4]})
    truth = stats.lognorm(1)
    assert_allclose(got, stats.norm.logpdf(0) + truth.logpdf([1, 1, 3, 4]).sum() + truth.logsf(2))
    assert_allclose(np.log(bd.extract_prior(model, data, 4000, seed=1)["y_impute"]).var(), 2, rtol=0.08)


@pytest.mark.parametrize("modifier", ["censored(right = over)", "weights(w)"])
def test_a_missing_count_changes_nothing(modifier):
    model = f"y ~ dpois(m) & {modifier}; m ~ dexp(1)"
    data = {"y": [1, 2, NA], "over": [0, 1, 0], "w": [2, 1, 5]}
    seen = {name: x[:2] for name, x in data.items()}
    assert_allclose(*(bd.compile_model(model, own).log_density({"m": 2}) for own in (data, seen)))


LIVES = np.random.default_rng(3).exponential(10, 200)
FOLLOWED = {"days": np.minimum(LIVES, 8), "gone": (LIVES < 8) * 1, "x": np.arange(200) % 2}
IDIOM = (
    "days | gone == 1 ~ dexp(r); days | gone == 0 ~ custom(exponential_lccdf(!Y | {})); r <- 1/m + 0*x; m ~ dexp(0.1)"
)


@pytest.mark.parametrize(
    "model", [IDIOM.format("r"), "days ~ dexp(r) & censored(right = !gone); r <- 1/m + 0*x; m ~ dexp(0.1)"]
)
def test_simulation_is_uncensored_and_needs_no_marks(model):
    fit = bd.quap(model, FOLLOWED)
    assert_allclose(fit.coef["m"], FOLLOWED["days"].sum() / FOLLOWED["gone"].sum(), rtol=0.02)
    assert_allclose(bd.sim(fit, {"x": [0, 1]}, n=10_000, seed=1)["days"].mean(), fit.coef["m"], rtol=0.03)


def test_a_model_is_simulated_before_there_is_an_outcome():
    drawn = bd.sim("y ~ dexp(r*x) & censored(right = lost); r ~ dexp(1)", {"x": [1, 4]}, {"r": 1}, 4000, seed=1)
    assert_allclose(drawn["y"].mean(0), [1, 0.25], rtol=0.06)


def test_a_custom_line_stops_only_its_own_rows():
    fit = bd.quap(IDIOM.format("2*r"), FOLLOWED)
    with pytest.warns(bd.BayesWarning, match="NaN in 1 row"):
        assert np.isnan(bd.sim(fit, {"gone": [1, 0], "x": 0})["days"]).mean(0).tolist() == [0, 1]
    assert np.isfinite(bd.sim(fit, {"gone": 1, "x": 0})["days"]).all()
    with pytest.raises(bd.ModelError, match="custom line"):
        bd.sim(fit, {"gone": 0, "x": 0})


def test_a_censored_measurement_in_a_new_row_informs_its_true_value():
    model = (
        "y ~ dnorm(u, 1) & censored(right = over); z ~ dnorm(u + a, 0.1); vector[4]:u ~ dnorm(0, 1); a ~ dnorm(0, 1)"
    )
    fit = bd.quap(model, {"y": [0, 1, -1, 0], "over": [0, 1, 0, 0], "z": [0, 1, -1, 0]})
    u = bd.sim(fit, {"y": [1, 1], "over": [0, 1]}, n=4000, vars="u", seed=1)["u"]
    assert_allclose(u.mean(0), [0.5, stats.truncnorm.mean(0.5**0.5, np.inf, 0, 2**0.5) / 2], atol=0.05)


@pytest.mark.parametrize("weights", ["p ~ ddirichlet(1)", "p <- q; simplex[2]:q ~ ddirichlet(1)"])
def test_a_mixture_of_two_may_have_a_simplex(weights):
    one, two = (f"y ~ mixture({p}, dnorm(a, 1), dnorm(0, 2))" for p in ("0.3", "p"))
    assert_allclose(density(f"{two}; {weights}", **{"q" if "q" in weights else "p": [0.3, 0.7]}), density(one))


def test_the_parts_of_a_compound_bound_their_parameters_and_have_a_mean():
    data = {"y": np.random.default_rng(4).poisson(3, 200) * (np.arange(200) % 4 > 0), "x": np.arange(200) % 2}
    fit = bd.fit("y ~ hurdle(p, dpois(m*(1 + x))); c(p, m) ~ dnorm(0, 3)", data, seed=1)
    post = bd.extract_samples(fit)
    means = [(1 - post["p"]) * k * post["m"] / -np.expm1(-k * post["m"]) for k in (1, 2)]
    assert post["p"].min() > 0
    assert_allclose(bd.contrast(fit, {"x": 1}, {"x": 0}).to_frame().mean(), np.mean(means[1] - means[0]), rtol=0.01)


def test_modifiers_are_printed_and_typeset():
    model = bd.Model("y ~ hurdle(p, dexp(a %% 2))\n & weights(w) T[1, ] & censored(right = g %in% c(1, 2))")
    assert repr(model) == "y ~ hurdle(p, dexp(a %% 2)) & T[1, ] & weights(w) & censored(right = g %in% c(1, 2))"
    assert "%" not in model._repr_latex_() and "censored" in model._repr_latex_()
