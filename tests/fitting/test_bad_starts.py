"""Models whose joint mode misleads, warm-ups that fail, and warnings that must not be lost."""

import dataclasses

import numpy as np
import pytest
from cases import GROUPS, assert_draws_match, group_data, moments, spread_posterior
from scipy import signal, stats

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.fitting import ulam
from bayesdsl.fitting.search import marginal_climb
from bayesdsl.posterior.chain_checks import chain_warnings, mixing


@pytest.mark.parametrize("engine", [bd.fit, bd.ulam])
@pytest.mark.parametrize(
    "lines",
    [
        "count ~ dpois(exp(a + b*x + e[id])); e[id] ~ dnorm(0, s)",
        "count ~ dpois(exp(a + b*x + s*e[id])); e[id] ~ dnorm(0, 1)",
        "count ~ dpois(exp(e[id])); e[id] ~ dnorm(a + b*x, s)",
    ],
)
def test_large_counts_with_an_effect_for_each_row(lines, engine):
    x, rng = np.linspace(-1.7, 1.7, 40), np.random.default_rng(1)
    data = {"x": x, "count": rng.poisson(np.exp(rng.normal(11 + x, 0.3))), "id": np.arange(40)}
    fit = engine(lines + "; c(a, b) ~ dnorm(0, 10); s ~ dexp(1)", data, seed=1)
    # With such counts, this is a regression of their logs.
    line = stats.linregress(x, np.log(data["count"]))
    np.testing.assert_allclose(fit.coef[["a", "b"]], [line.intercept, line.slope], atol=0.15 * line.stderr)


def test_an_item_response_model_with_pooled_scales_stays_out_of_its_neck():
    rng, (item, person) = np.random.default_rng(5), np.divmod(np.arange(2000), 100)
    ease = rng.normal(0, 2, 20)
    y = rng.logistic(size=2000) < rng.lognormal(0, 0.4, 20)[item] * (rng.normal(size=100)[person] - ease[item])
    model = """y ~ bernoulli_logit(a[item]*(skill[person] - b[item]))
        skill[person] ~ dnorm(0, s_skill); a[item] ~ dlnorm(0, s_a); b[item] ~ dnorm(m, s_b)
        m ~ dnorm(0, 5); c(s_skill, s_a, s_b) ~ dcauchy(0, 2)"""
    fit = bd.fit(model, {"y": y * 1, "item": item, "person": person}, seed=1)
    assert fit.posterior.statistics["n_steps"].mean() < 20 and fit.coef["s_skill"] == pytest.approx(1, abs=0.4)
    assert np.corrcoef(bd.extract_samples(fit)["b"].mean(0), ease)[0, 1] > 0.9


def test_pooled_intercepts_beside_a_predictor_that_is_not_centred():
    rng, g = np.random.default_rng(0), np.arange(90) % 30
    year = rng.uniform(1990, 2020, 90)
    data = {"y": rng.poisson(np.exp(1 + 0.03 * (year - 2005) + rng.normal(0, 0.2, 30)[g])), "g": g, "year": year}
    priors = "; u[g] ~ dnorm(a, s); a ~ dflat(); b ~ dnorm(0, 1); s ~ dexp(1)"
    raw, centred = (bd.fit(f"y ~ dpois(exp(u[g] + b*{x}))" + priors, data, seed=1) for x in ("year", "(year - 2005)"))
    assert raw.method == "hmc"
    np.testing.assert_allclose(raw.coef[["b", "s"]], centred.coef[["b", "s"]], rtol=0.08)


def test_a_warm_up_that_fails_starts_again_another_way(monkeypatch):
    def explore_badly(problem):
        """It leaves the effects non-centred, where the data pin them down."""
        with monkeypatch.context() as patch:
            patch.setattr(
                marginal_climb.EffectProbe, "measure", lambda self, density, pseudo_data, *_, **__: pseudo_data
            )
            return explore(problem)

    explore, data = ulam.explore, group_data(0.002)
    monkeypatch.setattr(ulam, "explore", explore_badly)
    fit, (mean, sd) = bd.ulam(GROUPS, data, seed=1), moments(*spread_posterior(data))
    assert "started again" in fit.reason and fit.coef["spread"] == pytest.approx(mean, abs=0.1 * sd)


@pytest.mark.parametrize("engine", [bd.fit, bd.ulam])
def test_the_neck_of_a_truncated_priors_funnel_is_reached(engine):
    data = group_data(2)
    model = GROUPS.replace("spread)", "spread) T[0, ]").replace("dnorm(0, 5)", "dnorm(100, 5)")
    spread, weights = spread_posterior(data)
    law = stats.rv_histogram((weights, np.append(spread - 0.0005, 25.0005)), density=False)
    draws = bd.extract_samples(engine(model, data | {"y": data["y"] + 100}, seed=1))
    assert_draws_match(draws["spread"], law, 1500, (0.01, 0.025, 0.5, 0.975))


@pytest.mark.filterwarnings("ignore::bayesdsl.errors.BayesWarning")
def test_a_funnel_that_was_left_as_written_is_sampled_to_its_neck():
    model = "y ~ dnorm(x[g], 1); x[g] ~ dweibull(exp(-v), 1); v ~ dnorm(-1, 0.7)"
    fit = bd.ulam(model, {"y": np.ones(8), "g": np.arange(8)}, seed=1, draws=10_000)
    v, exponentials = np.linspace(-5, 3, 401), stats.expon.ppf((np.arange(5000) + 0.5) / 5000)
    weights = stats.norm.pdf(1 - exponentials ** np.exp(v)[:, None]).mean(1) ** 8 * stats.norm(-1, 0.7).pdf(v)
    draws, (mean, sd) = bd.extract_samples(fit)["v"], moments(v, weights / weights.sum())
    assert (draws.mean(), draws.std()) == pytest.approx((mean, sd), abs=0.04)
    assert np.mean(draws < -2.5) == pytest.approx(weights[v < -2.49].sum() / weights.sum(), abs=0.012)


@pytest.mark.parametrize("screened", [False, True])
def test_the_warnings_give_the_worst_of_all_the_elements(screened):
    with switches.disabled("collapse"):
        fit = bd.fit(GROUPS, group_data(2, groups=300), seed=1)
    noise = np.random.default_rng(0).normal(size=(300, 4000))
    slow = [signal.lfilter([1], [1, -memory], x) for memory, x in zip(np.linspace(0.93, 0.98, 300), noise, strict=True)]
    fit.posterior = dataclasses.replace(fit.posterior, draws=fit.posterior.draws | {"a": np.transpose(slow)})
    rhat, ess = (warning.problem for warning in chain_warnings(fit, mixing(fit, screened)))
    table = fit.convergence
    assert f"about '{table['rhat'].idxmax()}'" in rhat and f"{table['rhat'].max():.3f}" in rhat
    assert f": {table[['ess_bulk', 'ess_tail']].min(axis=None):.0f}," in ess


def test_the_energy_fraction_is_that_from_before_thinning():
    model = "y ~ dnorm(x[g], 100); x[g] ~ dnorm(0, exp(v)); v ~ dnorm(0, 0.6)"
    with pytest.warns(bd.BayesWarning) as caught, switches.disabled("reparameterise", "collapse", "short_chains"):
        fit = bd.fit(model, {"y": np.zeros(60), "g": np.arange(60)}, seed=1)
    energy = fit.posterior.statistics["energy"]
    assert "thinned" in fit.reason and any("E-BFMI" in warning.message.message for warning in caught)
    assert np.mean(fit.sampler["e_bfmi"]) < 0.6 * np.square(np.diff(energy)).mean() / energy.var()


@pytest.mark.parametrize("kind", ["far from the prior mean", "precise groups that agree"])
def test_a_mode_at_a_much_wider_scale_is_found(kind):
    rng, se = np.random.default_rng(1), np.repeat([0.02, 10], [50, 10])
    y, se = (
        (rng.normal(300, 1, 60), np.ones(60))
        if kind.startswith("far")
        else (rng.normal(0, np.repeat([0.05, 130], [50, 10])), se)
    )
    model = "y ~ dnorm(a[g], se); a[g] ~ dnorm(m, tau); m ~ dnorm(0, 10); tau ~ dcauchy(0, 5)"
    tau = np.geomspace(1e-4, 3000, 5000)
    w = 1 / (tau[:, None] ** 2 + se**2)
    logs = 0.5 * (np.log(w).sum(1) - w @ y**2 + (w @ y) ** 2 / (w.sum(1) + 0.01) - np.log(w.sum(1) + 0.01))
    logs += np.log(tau / (1 + tau**2 / 25))
    want = np.average(tau, weights=np.exp(logs - logs.max()))
    assert bd.fit(model, {"y": y, "se": se, "g": np.arange(60)}, seed=1).coef["tau"] == pytest.approx(want, rel=0.02)


def test_a_scale_with_no_sign_is_positive_or_has_both_modes():
    rng, g = np.random.default_rng(3), np.repeat(np.arange(60), 3)
    data = {"y": rng.normal(rng.normal(size=60)[g]), "g": g, "w": 1.0}
    model = "y ~ dnorm(m + z[g]*tau, s); z[g] ~ dnorm(0, 1); m ~ dnorm(0, 10); c(tau, s) ~ dcauchy(0, 5); "
    assert bd.extract_samples(bd.fit(model + "gq> v <- tau^2", data, seed=1))["tau"].min() > 0
    with pytest.warns(bd.BayesWarning) as caught:
        fit = bd.fit(model + "w ~ dnorm(tau^2, 100)", data, seed=1)
    assert "separate modes" in caught[0].message.message
    assert np.mean(bd.extract_samples(fit)["tau"] > 0) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("engine", [bd.fit, bd.ulam])
@pytest.mark.parametrize(("bound", "low", "high"), [("T[0, ]", 0, np.inf), ("T[, 1]", -np.inf, 1), ("T[0, 9]", 0, 9)])
def test_twin_predictors_mix_though_one_slope_is_bounded(engine, bound, low, high):
    rng = np.random.default_rng(3)
    x = rng.normal(4.5, 0.9, 100)
    X, y = np.column_stack([np.ones(100), rng.normal(x, 0.02), rng.normal(x, 0.02)]), rng.normal(1 + 2 * x, 0.6)
    model = f"y ~ dnorm(a + b1*x1 + b2*x2, 0.6); c(a, b1) ~ dnorm(0, 10); b2 ~ dnorm(0, 10) {bound}"
    fit = engine(model, {"y": y, "x1": X[:, 1], "x2": X[:, 2]}, seed=1)
    covariance = np.linalg.inv(X.T @ X / 0.36 + np.eye(3) / 100)
    mean, sd = (covariance @ X.T @ y / 0.36)[2], np.sqrt(covariance[2, 2])
    assert fit.convergence["ess_bulk"].min() > 800
    assert_draws_match(
        bd.extract_samples(fit)["b2"], stats.truncnorm((low - mean) / sd, (high - mean) / sd, mean, sd), 800
    )
