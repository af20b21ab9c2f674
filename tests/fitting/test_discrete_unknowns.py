"""Fits with discrete unknowns, as users meet them."""

import numpy as np
import pytest
from scipy import special, stats

import bayesdsl as bd
from bayesdsl.graph.backends.plan import Plan

OCCUPANCY = "seen ~ dbern(z[site]*p); z[site] ~ dbern(psi); c(p, psi) ~ dbeta(2, 2)"
CHAIN = """y ~ dnorm(mu, 1); mu <- 3*z[t]; z[1] ~ dbern(0.5); z[t] ~ dbern(ifelse(z[t - 1], stay, 1 - stay))
stay ~ dbeta(4, 2)"""


def survey(sites):
    rng, site = np.random.default_rng(1), np.repeat(np.arange(sites), 3)
    return {"seen": rng.binomial(1, 0.5 * rng.binomial(1, 0.6, sites)[site]), "site": site + 1}


def series(steps):
    return {"y": np.random.default_rng(2).normal(3.0 * (np.arange(steps) // 6 % 2)), "t": np.arange(steps) + 1}


@pytest.fixture(scope="module")
def occupancy():
    return bd.fit(OCCUPANCY, survey(40), seed=1)


@pytest.mark.parametrize("engine, within", [(bd.fit, 0.015), (bd.ulam, 0.02), (bd.quap, 0.04)])
def test_occupancy_agrees_with_quadrature(engine, within, tmp_path):
    data, (p, psi) = survey(40), np.meshgrid(*[np.linspace(0.002, 0.998, 250)] * 2)
    counts = data["seen"].reshape(-1, 3).sum(1)
    present = psi * p ** counts[:, None, None] * (1 - p) ** (3 - counts[:, None, None])
    either = present + (counts == 0)[:, None, None] * (1 - psi)
    weights = special.softmax(np.log(either).sum(0) + np.log(p * (1 - p) * psi * (1 - psi)))
    fit = engine(OCCUPANCY, data, **({} if engine is bd.quap else {"seed": 1}))
    table = bd.precis(fit, depth=2)["mean"]
    np.testing.assert_allclose(table[["p", "psi"]], [(weights * p).sum(), (weights * psi).sum()], atol=within)
    np.testing.assert_allclose(table.filter(like="z["), (weights * present / either).sum((1, 2)), atol=2 * within)
    fit.save(tmp_path / "fit")
    assert bd.load_fit(tmp_path / "fit").coef.equals(fit.coef)


def test_scores_say_that_they_leave_out_sites(occupancy):
    table, folds = bd.psis(occupancy, pointwise=True), bd.kfold(occupancy, 4, seed=1)
    assert (table.index.name, list(table.index)) == ("site", list(range(1, 41)))
    assert "one site" in folds.name and folds["kfold"] == pytest.approx(table["psis"].sum(), abs=4)
    with pytest.raises(bd.BayesError, match="leaves out one site at a time"):
        bd.compare(sites=occupancy, rows=bd.quap("seen ~ dbern(p); p ~ dbeta(2, 2)", survey(40)))


@pytest.mark.filterwarnings("ignore::bayesdsl.errors.BayesWarning")
def test_the_visits_to_a_new_site_inform_its_state(occupancy):
    new, draws = {"site": [41, 41, 42, 42], "seen": [0, 1, 0, 0]}, bd.extract_samples(occupancy)
    z = bd.sim(occupancy, new, vars="z", new_groups="sample", seed=1)["z"].mean(0)
    missed = draws["psi"] * (1 - draws["p"]) ** 2
    np.testing.assert_allclose(z[-2:], [1, (missed / (missed + 1 - draws["psi"])).mean()], atol=0.025)


def test_later_outcomes_inform_later_states():
    fit = bd.fit(CHAIN, series(30), seed=1)
    draws = bd.extract_samples(fit)
    prior = np.where(draws["z[30]"], draws["stay"], 1 - draws["stay"])
    informed = special.expit(special.logit(prior) + stats.norm.logpdf(2.4, 3) - stats.norm.logpdf(2.4))
    for new, expected in (({"t": [31]}, prior), ({"t": [31], "y": [2.4]}, informed)):
        assert bd.link(fit, new, seed=1)["mu"].mean() / 3 == pytest.approx(expected.mean(), abs=0.025)


def test_a_model_with_nothing_continuous_is_drawn_exactly():
    y, sizes = [4, 7, 5], np.arange(101)
    weights = special.softmax(stats.poisson(20).logpmf(sizes) + stats.binom(sizes[:, None], 0.3).logpmf(y).sum(1))
    fit = bd.fit("y ~ dbinom(N, 0.3); N ~ dpois(20) T[0, 100]", {"y": y}, seed=1)
    assert fit.method == "exact" and fit.coef["N"] == pytest.approx(weights @ sizes, abs=0.2)
    with pytest.raises(bd.FitError, match="impossible under every value of 'N'"):
        bd.fit("y ~ dbinom(N, 0.3); N ~ dpois(20) T[0, 6]", {"y": y})


def test_a_missing_count_is_drawn_or_summed_out():
    data = {"y": [3, np.nan, 5, 4], "x": [0.0, 1, 2, 3]}
    fit = bd.fit("y ~ dpois(rate); rate ~ dgamma(2, 1)", data, seed=1)
    drawn, truth = bd.extract_samples(fit)["y_impute[1]"], stats.nbinom(14, 4 / 5)
    assert (drawn.mean(), drawn.std()) == pytest.approx((truth.mean(), truth.std()), abs=0.12)
    used, counts = bd.fit("y ~ dpois(rate); x ~ dnorm(y, 1); rate ~ dgamma(2, 1)", data, seed=1), np.arange(40)
    weights = special.softmax(truth.logpmf(counts) + stats.norm.logpdf(1, counts))
    assert used.coef["y_impute[1]"] == pytest.approx(weights @ counts, abs=0.06)


def test_the_density_takes_no_value_for_them():
    with pytest.raises(bd.BayesError, match="'z' summed out"):
        bd.compile_model(OCCUPANCY, survey(2)).log_density({"p": 0.5, "psi": 0.5, "z": [1, 1]})


def test_two_large_crossed_sets_are_refused():
    g, h = np.divmod(np.arange(900), 30)
    with pytest.raises(bd.ModelError, match="'z' and 'w' cannot be summed out"):
        bd.fit("y ~ dnorm(z[g] + w[h], 1); z[g] ~ dbern(0.5); w[h] ~ dbern(0.5)", {"y": 0.0 * g, "g": g, "h": h})


@pytest.mark.parametrize("model, make", [(OCCUPANCY, survey), (CHAIN, series)], ids=["sites", "steps"])
def test_the_graph_does_not_grow_with_the_data(model, make):
    small, large = (Plan([bd.compile_model(model, make(size))._unconstrained[0].log_density]) for size in (500, 5000))
    assert len(large.steps) == len(small.steps) and large.work < 10.1 * small.work


@pytest.mark.filterwarnings("ignore::bayesdsl.errors.BayesWarning")
@pytest.mark.parametrize("model, data", [(OCCUPANCY, survey(8)), (CHAIN, series(8))], ids=["sites", "steps"])
def test_ranks_are_uniform_for_the_discrete_unknowns_too(model, data):
    table = bd.calibrate(model, data, n=80, seed=1).coverage
    assert "z[8]" in table.index and table["p_uniform"].min() > 0.01 / len(table)


@pytest.mark.parametrize("sites", [10, 200])
def test_counts_that_rule_out_some_values_at_sites_with_unequal_visits(sites):
    site, counts = np.repeat(np.arange(sites), 1 + np.arange(sites) % 3), np.arange(13)
    y = np.random.default_rng(0).binomial(4, 0.6, len(site))
    model = bd.compile_model(
        "y ~ dbinom(N[site], p); N[site] ~ discrete_range(0, 12); p ~ dunif(0, 1)", {"y": y, "site": site}
    )
    want = sum(np.log(stats.binom.pmf(y[site == k, None], counts, 0.5).prod(0).mean()) for k in range(sites))
    assert model.value_and_grad(np.zeros(1))[0] == pytest.approx(want + np.log(0.25))


@pytest.mark.parametrize(("engine", "p"), [(bd.fit, "p"), (bd.quap, "p"), (bd.fit, "0.5")])
def test_data_beyond_an_unknowns_bound_name_the_unknown_and_the_bound(engine, p):
    model = f"y ~ dbinom(N[site], {p}); N[site] ~ dpois(30) T[0, 50]" + "; p ~ dbeta(2, 2)" * (p == "p")
    with pytest.raises(bd.BayesError, match=r"every value of 'N' \(from 0 to 50\), as in row 3"):
        engine(model, {"y": [20, 31, 57, 44], "site": [1, 1, 2, 2]})
