"""The methods that `fit` chooses between: each is right, honest about its draws, and gives way when it should."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases import GROUPS, KNOWN_NOISE, assert_draws_match, group_data, line_data, spread_posterior
from multilevel_models import disagreement, random_multilevel
from scipy import special, stats

import bayesdsl as bd
from bayesdsl import switches, threads
from bayesdsl.engines import density, tuning
from bayesdsl.engines.importance.sampling import importance_sample
from bayesdsl.engines.importance.targets import standard_target
from bayesdsl.engines.optimise.curvature import Curvature
from bayesdsl.engines.optimise.mode import Mode
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import placeholder

TAILS = (0.005, 0.025, 0.25, 0.5, 0.75, 0.975, 0.995)
SWITCHED_OFF = {"collapsed": (), "hmc": ("collapse",), "nuts": ("collapse", "short_chains")}


def fit_by(method, model, data, **options):
    with switches.disabled(*SWITCHED_OFF.get(method, ())):
        fit = bd.fit(model, data, **{"seed": 1} | options)
    assert fit.method == method, fit.reason
    return fit


def law_of(values, weights):
    return stats.rv_histogram((weights, np.append(values, 2 * values[-1] - values[-2])), density=False)


def least_ess(fit, name):
    return fit.convergence.loc[name, ["ess_bulk", "ess_tail"]].min()


@pytest.mark.parametrize("se", [0.05, 2, 20])
@pytest.mark.parametrize("method", ["collapsed", "hmc"])
def test_a_scale_and_its_effects_have_their_exact_posterior(method, se):
    data = group_data(se)
    fit = fit_by(method, GROUPS, data, n=40_000)
    draws = bd.extract_samples(fit)
    assert_draws_match(draws["spread"], law_of(*spread_posterior(data)), least_ess(fit, "spread"), TAILS)
    precision = 1 / se**2 + 1 / draws["spread"] ** 2
    mean = (data["y"][0] / se**2 + draws["centre"] / draws["spread"] ** 2) / precision
    assert_draws_match((draws["a"][:, 0] - mean) * np.sqrt(precision), stats.norm(), 15_000, TAILS)


def test_correlated_slopes_and_fixed_effects_are_integrated_out():
    rng, g = np.random.default_rng(0), np.arange(120) % 6
    x, z = rng.normal(size=(2, 120))
    data = {"y": rng.normal(rng.normal(size=6)[g] + rng.normal(size=6)[g] * x + z), "x": x, "z": z, "g": g}
    model = """y ~ dnorm(u[g] + v[g]*x + b*z, 1); c(u, v)[g] ~ multi_normal(0, R, s)
        R ~ lkj_corr(4); s ~ dlnorm(0, 0.4); b ~ dnorm(0, 1)"""
    assert disagreement(fit_by("collapsed", model, data), bd.ulam(model, data, draws=4000, seed=1))[0] < 4.5


def test_many_nested_effects_are_drawn_after_the_rest():
    rng, g = np.random.default_rng(0), np.arange(1500) % 300
    x = rng.normal(2, 1, 1500)
    data = {"y": rng.normal(rng.normal(0, 0.5, 300)[g] + x), "x": x, "g": g}
    model = "y ~ dnorm(a + b*x + u[g], noise); u[g] ~ dnorm(0, s); c(a, b) ~ dnorm(0, 2); c(s, noise) ~ dexp(1)"
    assert disagreement(fit_by("collapsed", model, data, n=10_000), bd.ulam(model, data, draws=3000, seed=1))[0] < 4.8


def test_scores_that_are_standard_only_near_the_mode_are_found_out():
    x = placeholder("x", (2,))
    rest, score = arrays.pick(x, 0), arrays.pick(x, 1)
    bent = density.Density(-0.5 * rest * rest - 0.5 * score * score * maths.where(rest > 3, 2, 1), 2)
    mode = Mode(np.zeros(2), 0, Curvature.of_matrix(np.eye(2)), True)
    target = standard_target(bent, [mode], np.array([False, True]), rng := np.random.default_rng(0))
    assert importance_sample(target, 4, 1000, rng).reason == "the effects were not Gaussian throughout"


@pytest.mark.parametrize("effect", ["z[g]*s[side]", "s[side]*z[g]"])
def test_scores_with_a_scale_for_each_group_mix_as_the_plain_form_does(effect):
    rng, g = np.random.default_rng(0), np.arange(1200) % 30
    data = {"y": rng.poisson(np.exp(4 + rng.normal(0, np.tile([0.2, 1], 15))[g])), "g": g, "side": g % 2}
    priors = "; s[side] ~ dexp(1); a ~ dnorm(0, 3)"
    by_hand = fit_by("hmc", f"y ~ dpois(exp(a + {effect})); z[g] ~ dnorm(0, 1)" + priors, data)
    plain = bd.ulam("y ~ dpois(exp(a + u[g])); u[g] ~ dnorm(0, s[side])" + priors, data, seed=1)
    ours, theirs = (bd.precis(fit, depth=2, pars=["a", "s"]) for fit in (by_hand, plain))
    assert ours["ess_bulk"].min() > 2000 and np.abs((ours["mean"] - theirs["mean"]) / theirs["sd"]).max() < 0.12


def test_effects_that_are_not_gaussian_are_not_integrated_out():
    assert bd.fit(GROUPS.replace("dnorm(centre", "dstudent(7, centre"), group_data(1), seed=1).method == "hmc"


@pytest.mark.parametrize("number", [5, 10, 11, 19, 22, 53])
def test_short_chains_agree_with_a_long_run_of_nuts(number):
    case = random_multilevel(number)
    reference = bd.ulam(case.text, case.data, draws=1500, adapt_delta=0.95, seed=2)
    assert disagreement(fit_by("hmc", case.text, case.data), reference)[0] < 5


@pytest.mark.parametrize("method", ["collapsed", "hmc"])
def test_the_effective_sample_size_agrees_with_the_spread_over_seeds(method):
    data = group_data(2)
    law, scores = law_of(*spread_posterior(data)), []
    for seed in range(60):
        fit = fit_by(method, GROUPS, data, seed=seed)
        ranks = special.ndtri(law.cdf(bd.extract_samples(fit)["spread"]).clip(1e-5, 1 - 1e-5))
        scores.append(ranks.mean() * np.sqrt(bd.precis(fit).loc["spread", "ess_bulk"]))
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_a_refitted_proposal_serves_a_skewed_posterior_that_one_student_t_does_not():
    model, data = "y ~ dnorm(b - 0.3*a^2, 0.5); a ~ dnorm(0, 1); b ~ dnorm(0, 1000)", {"y": 0.0}
    fit = fit_by("importance", model, data, n=20_000)
    draws = bd.extract_samples(fit)
    assert_draws_match(draws["a"], stats.norm(), 15_000, TAILS)
    assert_draws_match(draws["b"] - 0.3 * draws["a"] ** 2, stats.norm(0, 0.5), 15_000, TAILS)
    with switches.disabled("refit_proposal"):
        assert bd.fit(model, data, seed=1).method != "importance"


def test_a_cliff_is_no_obstacle():
    fit = fit_by("importance", "y ~ dunif(0, t); t ~ dunif(0, 30)", {"y": [1, 2, 3, 9]})
    assert_draws_match(bd.extract_samples(fit)["t"], stats.truncpareto(3, 30 / 9, scale=9), 3000)


def test_a_gaussian_process_with_its_outcome_integrated_out():
    t, heights = np.linspace(0, 10, 60), np.linspace(0.01, 8, 800)
    distances = np.abs(t[:, None] - t)
    covariances = heights[:, None, None] * np.exp(-distances) + 0.1 * np.eye(60)
    y = np.random.default_rng(0).multivariate_normal(0 * t, covariances[100])
    logs = -0.5 * np.linalg.slogdet(covariances)[1] - 0.5 * np.linalg.solve(covariances, y) @ y - heights
    model = "y ~ multi_normal(0, cov_GPL1(D, height, 1, 0.1)); height ~ dexp(1)"
    draws = bd.extract_samples(fit_by("importance", model, {"y": y, "D": distances}))
    assert_draws_match(draws["height"], law_of(heights - 0.005, np.exp(logs - logs.max())), 3000)


_V, _B = np.linspace(-12, 12, 20_000), np.linspace(-60, 400, 20_000)
_MANY = {"y": [1.0, -1, 2, 0, 1, 3], "g": np.arange(6)}
_EFFECTS = "; y ~ dnorm(u[g], 1); u[g] ~ dnorm(0, s); s ~ dexp(1)"
TRAPS = {
    "a funnel that is not reparameterised": (
        "vector[9]:x ~ dweibull(exp(-v), 1); v ~ dnorm(-1, 1)" + _EFFECTS, _MANY, "v", stats.norm(-1),
    ),
    "a funnel in a likelihood": (
        "w ~ dnorm(x, exp(v)); vector[6]:x ~ dnorm(0, 1); v ~ dnorm(0, 2)", {"w": np.zeros(6)}, "v",
        law_of(_V, np.exp(-3 * np.log1p(np.exp(2 * _V)) - _V**2 / 8)),
    ),
    "heavy tails": ("m ~ dcauchy(0, 1)" + _EFFECTS, _MANY, "m", stats.cauchy()),
    "heavy tails in the effects": (
        "vector[60]:m ~ dcauchy(0, 1)" + _EFFECTS, _MANY, "m[7]", stats.cauchy(),
    ),
    "separation": (
        "k ~ bernoulli_logit(b*x); b ~ dnorm(0, 50)" + _EFFECTS,
        _MANY | {"k": [0, 0, 0, 1, 1, 1], "x": [-1] * 3 + [1] * 3},
        "b", law_of(_B, special.expit(_B) ** 6 * stats.norm(0, 50).pdf(_B)),
    ),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::bayesdsl.errors.BayesWarning")
@pytest.mark.parametrize("trap", TRAPS)
def test_a_multilevel_trap_ends_right_or_in_nuts(trap, monkeypatch):
    class FellBack(Exception):
        pass

    def fall_back(*_):
        raise FellBack

    monkeypatch.setattr("bayesdsl.fitting.fit.sample", fall_back)
    model, data, name, law = TRAPS[trap]
    for seed in range(6):
        try:
            fit = bd.fit(model, data, seed=seed)
        except FellBack:
            continue
        assert_draws_match(bd.extract_samples(fit)[name], law, least_ess(fit, name), (0.01, 0.025, 0.5, 0.975, 0.99))


def test_the_mirrored_modes_of_a_factor_are_left_to_nuts_and_named():
    rng, (item, person) = np.random.default_rng(0), np.divmod(np.arange(240), 40)
    data = {"y": rng.normal(rng.normal(size=40)[person], 0.3), "item": item, "person": person}
    model = "y ~ dnorm(load[item]*f[person], s); f[person] ~ dnorm(0, 1); load[item] ~ dnorm(0, 1); s ~ dexp(1)"
    with pytest.warns(bd.BayesWarning) as caught:
        fit = bd.fit(model, data, seed=1)
    assert fit.method == "nuts" and "separate modes" in caught[0].message.message


@pytest.mark.parametrize("method", ["importance", "collapsed", "hmc"])
def test_what_the_docs_show_for_chains_works_whichever_method_ran(method, tmp_path):
    model, data = (KNOWN_NOISE, line_data()) if method == "importance" else (GROUPS, group_data(2))
    fit = fit_by(method, model, data)
    table = bd.precis(fit, depth=2)
    assert table["rhat"].max() < 1.01 and table["ess_bulk"].min() > 1000
    np.testing.assert_allclose(fit.convergence[["rhat", "ess_bulk"]], table[["rhat", "ess_bulk"]])
    assert fit.sampler["divergences"] == 0 and (method != "hmc" or min(fit.sampler["e_bfmi"]) > 0.5)
    assert dict(fit.to_datatree()["posterior"].sizes).items() >= {"chain": 4, "draw": 1000}.items()
    assert "chains" not in [finding.kind for finding in bd.diagnose(fit)]
    for plot in (bd.traceplot, bd.trankplot):
        figure = plot(fit)
        assert sum(artist.get_gid() == "chain" for artist in figure.axes[0].get_children()) == 4
        plt.close(figure)
    fit.save(tmp_path / "m.fit")
    loaded = bd.load_fit(tmp_path / "m.fit")
    assert (loaded.method, loaded.sampler) == (method, fit.sampler) and bd.precis(loaded, depth=2).equals(table)


def test_the_draws_of_short_chains_do_not_depend_on_the_cores(monkeypatch):
    case, found = random_multilevel(12), []
    monkeypatch.setattr(density.Density, "suits_threads", lambda *_: True)
    monkeypatch.setattr(tuning, "THREADED_CALL", 0)
    for count in (1, 5):
        monkeypatch.setattr(threads, "cores", lambda count=count: count)
        found.append(bd.extract_samples(fit_by("hmc", case.text, case.data, n=1000)))
    assert found[0] == found[1]


def test_an_outcome_too_far_from_0_for_32_bits_is_sampled_in_64():
    data = group_data(2)
    far = GROUPS.replace("dnorm(0, 5)", "dnorm(1e9, 5)"), data | {"y": data["y"] + 1e9}
    assert_draws_match(bd.extract_samples(fit_by("hmc", *far))["spread"], law_of(*spread_posterior(data)), 1500)


@pytest.mark.parametrize("off", ["sparse_metric", "fuse_predictors", "cross_products"])
def test_switching_an_optimisation_off_leaves_the_posterior_unchanged(off):
    rng, g = np.random.default_rng(0), np.arange(600) % 60
    data = {"x": (x := rng.normal(3, 1, 600)), "y": rng.normal(rng.normal(size=60)[g] + x), "g": g}
    model = "y ~ dnorm(a + b*x + u[g], noise); u[g] ~ dnorm(0, s); c(a, b) ~ dnorm(0, 2); c(s, noise) ~ dexp(1)"
    with switches.disabled(off), warnings.catch_warnings():
        warnings.simplefilter("ignore", bd.BayesWarning)
        plain = bd.ulam(model, data, seed=2, draws=4000) if off == "sparse_metric" else bd.fit(model, data, seed=2)
    assert disagreement(bd.ulam(model, data, seed=1), plain)[0] < 4.5


@pytest.mark.filterwarnings("ignore::bayesdsl.errors.BayesWarning")
@pytest.mark.parametrize(
    ("method", "law", "rows"), [("hmc", "dbinom(8, inv_logit(a[g]))", (5, 5)), ("collapsed", "dnorm(a[g], 1)", (18, 6))]
)
def test_the_calibration_ranks_are_uniform(method, law, rows):
    methods, (count, groups) = [], rows

    def fitter(model, data, seed):
        methods.append((fit := bd.fit(model, data, n=1000, seed=seed)).method)
        return fit

    model = f"y ~ {law}; a[g] ~ dnorm(m, s); m ~ dnorm(0, 1); s ~ dhalfnorm(0, 1)"
    result = bd.calibrate(model, {"g": np.arange(count) % groups, "y": np.zeros(count)}, fitter, n=200, seed=1)
    assert result.coverage["p_uniform"].min() > 0.001 and methods.count(method) > 0.9 * len(methods) > 0
