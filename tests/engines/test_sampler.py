import queue
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from cases import GROUPS, KNOWN_NOISE, assert_draws_match, group_data, line_data, moments, spread_posterior
from scipy import special, stats

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.engines import progress, tuning
from bayesdsl.engines.mcmc import chains
from bayesdsl.engines.mcmc.metric import Metric
from bayesdsl.fitting.problem import fitting_problem
from bayesdsl.fitting.search.exploration import explore


def sample_prior(model, data=None, **options):
    with pytest.warns(bd.BayesWarning, match="no likelihood"):
        return bd.ulam(model, data, **{"seed": 1, "draws": 5000} | options)


def draws_of(fit):
    return bd.extract_samples(fit)


def test_a_correlated_gaussian():
    covariance = np.array([[1, 9.5, 0], [9.5, 100, 0.02], [0, 0.02, 1e-3]])
    x = draws_of(sample_prior("x ~ multi_normal(c(1, -2, 3), S)", {"S": covariance}))["x"]
    scores = np.linalg.solve(np.linalg.cholesky(covariance), (x - [1, -2, 3]).T)
    np.testing.assert_allclose(np.cov(scores), np.eye(3), atol=0.05)
    for score in scores:
        assert_draws_match(score, stats.norm(), 10_000, (0.002, 0.025, 0.5, 0.975, 0.998))


def test_a_large_gaussian_with_a_low_rank_metric():
    scales = np.geomspace(1e-2, 1e2, 80)
    covariance = (0.9 + 0.1 * np.eye(80)) * np.outer(scales, scales)
    fit = sample_prior("x ~ multi_normal(0, S)", {"S": covariance}, draws=1000)
    scores = np.linalg.solve(np.linalg.cholesky(covariance), draws_of(fit)["x"].T)
    assert_draws_match(np.square(scores).sum(0), stats.chi2(80))
    assert fit.posterior.statistics["n_steps"].mean() < 20


def test_student_t_and_bounded_laws():
    model = "t ~ dstudent(4, 1, 2); b ~ dbeta(0.7, 3); g ~ dgamma(0.6, 2); h ~ dnorm(1, 2) T[, 0]; u ~ dunif(-2, 5)"
    draws = draws_of(sample_prior(model))
    laws = stats.t(4, 1, 2), stats.beta(0.7, 3), stats.gamma(0.6, scale=0.5), stats.truncnorm(-np.inf, -0.5, 1, 2)
    for name, law in zip("tbghu", (*laws, stats.uniform(-2, 7)), strict=True):
        assert_draws_match(draws[name], law, 4000, (0.005, 0.05, 0.5, 0.95, 0.995))
        assert draws[name].mean() == pytest.approx(law.mean(), abs=0.07 * law.std())


def test_dirichlet():
    p = draws_of(sample_prior("p ~ dirichlet(c(0.8, 2, 5))"))["p"]
    for share, alpha in zip(p.T, (0.8, 2, 5), strict=True):
        assert_draws_match(share, stats.beta(alpha, 7.8 - alpha), 5000)


@pytest.mark.parametrize(
    "model",
    ["corr_matrix[4]:R ~ lkj_corr(2)", "cholesky_factor_corr[4]:L ~ lkj_corr_cholesky(2); gq> R <- Chol_to_Corr(L)"],
)
def test_lkj(model):
    correlations = draws_of(sample_prior(model))["R"]
    for row, column in zip(*np.tril_indices(4, -1), strict=True):
        assert_draws_match(correlations[:, row, column], stats.beta(3, 3, -1, 2), 5000)


def test_ordered_normals():
    k = draws_of(sample_prior("ordered[4]:k ~ dnorm(0, 1)"))["k"]
    for place in range(4):
        assert_draws_match(special.ndtr(k[:, place]), stats.beta(place + 1, 4 - place), 5000)


def test_a_bound_that_depends_on_a_parameter_leaves_that_parameters_prior_alone():
    draws = draws_of(sample_prior("m ~ dnorm(0, 1); x ~ dnorm(m, 1) T[0, ]; u ~ dunif(m, m + x)"))
    assert_draws_match(draws["m"], stats.norm(), 4000)
    assert_draws_match((draws["u"] - draws["m"]) / draws["x"], stats.uniform(), 4000)


def test_the_funnel():
    fit = sample_prior("v ~ dnorm(0, 3); x ~ dnorm(0, exp(v))", adapt_delta=0.85)
    draws = draws_of(fit)
    assert fit.sampler["divergences"] == 0
    assert draws["v"].std() == pytest.approx(3, rel=0.03)
    assert_draws_match(draws["x"] / np.exp(draws["v"]), stats.norm(), 8000)


BY_HAND = GROUPS.replace("a[g], se", "centre + z[g]*spread, se").replace(
    "a[g] ~ dnorm(centre, spread)", "z[g] ~ dnorm(0, 1)"
)


@pytest.mark.parametrize("model", [GROUPS, BY_HAND], ids=["centred", "non-centred"])
@pytest.mark.parametrize("se", [0.05, 2, 20])
def test_varying_effects_mix_well_however_much_the_data_say(se, model):
    data = group_data(se)
    fit = bd.ulam(model, data, seed=1)
    table, (mean, sd) = bd.precis(fit), moments(*spread_posterior(data))
    assert table["ess_bulk"].min() > 1500
    np.testing.assert_allclose(table.loc["spread", ["mean", "sd"]], [mean, sd], atol=0.12 * sd)


@pytest.mark.parametrize(
    "prior",
    [
        "a[g] ~ dstudent(5, 1, s)",
        "a[g] ~ dlnorm(0, s)",
        "a[g] ~ dnorm(1, s) T[0, ]",
        "a[g] ~ dlogis(1, s) T[, 3]",
        "a[g] ~ dnorm(2, s) T[0.5, 4]",
        "a[g] ~ dgamma(3, 2*s)",
        "a[g] ~ dbeta(4*s, 2)",
        "c(a, b)[g] ~ multi_normal(c(1, 0), R, c(s, 1)); R ~ lkj_corr(2)",
        "vector[6]:a ~ multi_normal(1, cov_GPL2(D, s, 0.5, 0.1))",
    ],
)
@pytest.mark.filterwarnings("ignore:(?s).*may form a funnel")
def test_reparameterising_leaves_the_posterior_unchanged(prior):
    data = {"g": np.arange(1, 7), "y": [0.5, 1, 2.5, 3, 1.5, 0.3], "D": np.abs(np.subtract.outer(*[np.arange(6)] * 2))}
    model = f"y ~ dnorm(a[g], 0.3); {prior}; s ~ dlnorm(0, 0.4)"
    tuned = bd.precis(bd.ulam(model, data, seed=1, draws=2500))
    with switches.disabled("reparameterise"):
        plain = bd.precis(bd.ulam(model, data, seed=2, draws=2500))
    error = np.hypot(*(table["sd"] / np.sqrt(table["ess_bulk"]) for table in (tuned, plain)))
    assert ((tuned["mean"] - plain["mean"]).abs() < 4.5 * error).all()
    np.testing.assert_allclose(tuned["sd"], plain["sd"], rtol=0.1)


@pytest.mark.filterwarnings("ignore:the model has no likelihood")
def test_the_kernel_behaves_as_blackjaxs_does():
    import blackjax
    import jax

    model, step, count = "a ~ dnorm(0, 1); b ~ dnorm(0, 6); g ~ dgamma(3, 1); t ~ dstudent(6, 0, 2)", 0.45, 12_000
    density = explore(fitting_problem(model, None, None, None, prior_allowed=True)).density
    sampler = chains.Sampler(density, np.ones((1, 4)), Metric.of(np.ones(4)), np.random.default_rng(0), 10, 1)
    sampler.chains[0].log_step = np.log(step)
    ours = sampler.run(count)
    with jax.enable_x64(True):
        kernel = blackjax.nuts(bd.compile_model(model).unconstrained_log_density, step, np.ones(4))

        def advance(state, key):
            state, info = kernel.step(key, state)
            return state, (state.position, info.num_integration_steps, info.acceptance_rate)

        keys = jax.random.split(jax.random.key(0), count)
        positions, steps, accepted = map(np.asarray, jax.lax.scan(advance, kernel.init(jax.numpy.ones(4)), keys)[1])
    np.testing.assert_allclose(ours.positions[0].std(0), positions.std(0), rtol=0.08)
    assert ours.statistics["acceptance_rate"].mean() == pytest.approx(accepted.mean(), abs=0.01)
    # The U-turn rules differ a little: BlackJAX counts a span's end points by half, and has no checks across halves.
    assert ours.statistics["n_steps"].mean() == pytest.approx(steps.mean(), rel=0.1)


def test_the_draws_depend_on_the_seed_and_not_on_the_cores_or_the_slicing(monkeypatch):
    data = group_data(2)
    one = draws_of(bd.ulam(GROUPS, data, seed=5, cores=1))
    assert draws_of(bd.ulam(GROUPS, data, seed=6, cores=1)) != one
    monkeypatch.setattr(tuning, "SLICE_WORK", 1e5)
    assert draws_of(bd.ulam(GROUPS, data, seed=np.random.default_rng(5), cores=3)) == one


def test_the_books_arguments():
    fit = bd.ulam(KNOWN_NOISE, line_data(), chains=2, iter=1200, log_lik=True, control={"adapt_delta": 0.9}, seed=1)
    assert (draws_of(fit).size, fit.sampler["warmup"], fit.method) == (1200, 600, "nuts")
    assert list(bd.precis(fit).columns) == ["mean", "sd", "5.5%", "94.5%", "rhat", "ess_bulk"]
    assert fit.sampler["adapt_delta"] == 0.9


def test_rhat_and_ess_are_arvizs():
    import arviz

    fit = bd.ulam(KNOWN_NOISE, line_data(), seed=1)
    b, row = draws_of(fit)["b"].reshape(4, -1), bd.precis(fit).loc["b"]
    assert (row["rhat"], row["ess_bulk"]) == pytest.approx((float(arviz.rhat(b)), float(arviz.ess(b))), rel=0.01)
    tail = float(arviz.ess(b, method="tail", prob=(0.05, 0.95)))
    assert fit.convergence.loc["b"].tolist() == pytest.approx([row["rhat"], row["ess_bulk"], tail], rel=0.01)


@pytest.mark.parametrize("count", [1, 4])
def test_separate_modes_give_a_warning(count):
    with pytest.warns(bd.BayesWarning) as caught, switches.disabled("jumps"):
        bd.ulam("y ~ dnorm(b^2*x, 1); b ~ dnorm(0, 3)", line_data(), seed=1, chains=count)
    messages = [warning.message.message for warning in caught]
    assert "separate modes, with different values of 'b'" in messages[0]
    assert count == 1 or any("disagree about 'b'" in message for message in messages)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adapt_delta": 0.3}, r"diverged, most often at unusual values of .*try adapt_delta=0.95"),
        ({"draws": 40}, "too few effective draws of"),
        ({"max_treedepth": 1}, "depth limit.*max_treedepth=3"),
    ],
)
def test_trouble_is_named(options, message):
    with pytest.warns(bd.BayesWarning) as caught, switches.disabled("reparameterise", "adaptive_steps"):
        fit = bd.ulam(GROUPS, group_data(20), seed=1, **options)
    assert any(re.search(message, warning.message.message) for warning in caught)
    assert "Warning:" in repr(fit)


def test_a_low_energy_fraction_is_reported():
    with pytest.warns(bd.BayesWarning) as caught, switches.disabled("reparameterise"):
        bd.ulam("v ~ dnorm(0, 1); vector[60]:x ~ dnorm(0, exp(v))", seed=1, adapt_delta=0.85)
    assert any("E-BFMI" in warning.message.message and "'v'" in warning.message.message for warning in caught)


def test_smaller_steps_take_the_place_of_divergences():
    model, data = "y ~ dnorm(b - a^2, 0.4); a ~ dnorm(0, 1); b ~ dnorm(0, 10)", {"y": 0}
    with pytest.warns(bd.BayesWarning) as caught, switches.disabled("adaptive_steps"):
        fixed = bd.ulam(model, data, seed=1, adapt_delta=0.6, draws=4000)
    assert "diverged" in caught[0].message.message
    adaptive = bd.ulam(model, data, seed=1, adapt_delta=0.6, draws=4000)
    assert (
        adaptive.sampler["adapt_delta"] == 0.6 and adaptive.sampler["divergences"] == 0 < fixed.sampler["divergences"]
    )
    # With b integrated out, the density of a is known but for a constant.
    a = np.linspace(-6, 6, 2001)
    weights = np.exp(-(a**2) / 2 - a**4 / (2 * (10**2 + 0.4**2)))
    assert np.std(bd.extract_samples(adaptive)["a"]) == pytest.approx(np.sqrt(weights @ a**2 / weights.sum()), rel=0.05)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("warmup", [0, 2])
def test_a_warm_up_too_short_for_a_window_raises_no_numpy_warning(warmup):
    fit = bd.ulam("y ~ dnorm(a, 1); a ~ dnorm(0, 1)", {"y": [1.0, 2.0]}, warmup=warmup, seed=1)
    assert bd.precis(fit).loc["a", "mean"] == pytest.approx(1, abs=0.06)


def test_the_progress_bar_shows_to_a_person_and_stays_out_of_logs(capsys, monkeypatch):
    bd.ulam(KNOWN_NOISE, line_data(), seed=1)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress, "_INTERVAL", 0.001)
    drawn, show, leave = queue.SimpleQueue(), progress._Terminal.show, progress.Progress.__exit__

    def leave_once_drawn(stage, *reasons):
        while stage.name not in drawn.get(timeout=60):
            pass
        leave(stage, *reasons)

    monkeypatch.setattr(progress._Terminal, "show", lambda line, text: (show(line, text), drawn.put(text)))
    monkeypatch.setattr(progress.Progress, "__exit__", leave_once_drawn)
    bd.ulam(GROUPS, group_data(20), seed=1, draws=5000)
    shown = capsys.readouterr().err
    assert "searching for modes" in shown and re.search(r"NUTS.*\d+/\d+ draws", shown)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_run_that_would_take_hours():
    script = """
import signal, numpy as np, bayesdsl as bd
from bayesdsl.engines.mcmc import adaptation
signal.signal(signal.SIGINT, signal.default_int_handler)
tune = adaptation.tune_step
adaptation.tune_step = lambda *arguments: (tune(*arguments), print("sampling", flush=True))
x = np.random.default_rng(0).normal(size=20_000)
bd.ulam("y ~ dstudent(4, b*x, 1); b ~ dnorm(0, 1)", {"x": x, "y": x[::-1]}, draws=5_000_000, warmup=20)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().strip() == b"sampling"
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
