"""The posterior is where the mass is: the search finds every mode that matters, and each gets its share."""

from dataclasses import replace

import numpy as np
import pytest
from exact_models import random_case
from scipy import special
from shaped_posteriors import shaped_case
from sweep_ess import calibrate
from sweep_exact import disagreements, judge

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.fitting import fit as fit_module
from bayesdsl.fitting.search import marginal_search

# Each of these has its mass away from where a climb from the middle of the prior ends.
HIDDEN_MODES = [7, 16, 20, 115, 171, 429, 434, 542, 701]


@pytest.mark.parametrize("number", [*HIDDEN_MODES, 9, 225, 280, *range(44, 74)])
def test_a_generated_model_has_its_true_posterior(number):
    verdict = judge(random_case(number), seed=number)
    assert verdict.outcome == "right", verdict.notes


@pytest.mark.parametrize("number", [7, 171, 225])
def test_ulam_has_it_too(number):
    verdict = judge(random_case(number), seed=number, engine="ulam")
    assert verdict.outcome == "right", verdict.notes


def within_and_between(family="dnorm"):
    """The slope is 1 between the groups, and -1 within them, where the mass is."""
    rng, (g, h) = np.random.default_rng(0), np.divmod(np.arange(480), 8)
    centre = rng.normal(size=60)[g]
    x = centre + 0.1 * rng.normal(size=480)
    mean = 5 + centre - (x - centre)
    return {"y": rng.normal(mean, 0.05) if family == "dnorm" else rng.poisson(np.exp(mean + 2)), "x": x, "g": g, "h": h}


@pytest.mark.parametrize(
    "lines",
    [
        "y ~ dnorm(u[g] + b*x, s); u[g] ~ dnorm(a, t)",
        "y ~ dnorm(a + u[g] + v[h] + b*x, s); u[g] ~ dnorm(0, t); v[h] ~ dnorm(0, r); r ~ dlnorm(-3, 1)",
        "y ~ dstudent(8, a + t*z[g] + b*x, s); z[g] ~ dnorm(0, 1)",
        "y ~ dpois(exp(a + u[g] + b*x)); u[g] ~ dnorm(0, t)",
    ],
)
def test_the_slope_within_groups_is_found(lines):
    model = lines + "; c(a, b) ~ dnorm(0, 10); t ~ dexp(1)" + "; s ~ dexp(1)" * (", s)" in lines)
    fit = bd.fit(model, within_and_between("dpois" if "dpois" in lines else "dnorm"), seed=1)
    assert fit.coef["b"] == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("given", ["all", "the few"])
def test_the_users_start_is_climbed_from(given, monkeypatch):
    monkeypatch.setattr(marginal_search.MarginalSearch, "_pooled_and_unpooled", lambda *_: ())
    model, data = (
        "y ~ dnorm(u[g] + b*x, s); u[g] ~ dnorm(a, t); c(a, b) ~ dnorm(0, 10); c(s, t) ~ dexp(1)",
        within_and_between(),
    )
    start = {"a": 5, "b": -1, "s": 0.05, "t": 2}
    start |= {"u": (data["y"] + data["x"]).reshape(60, 8).mean(1)} if given == "all" else {}
    # With the effects integrated out in closed form, the search needs no help.
    with switches.disabled("closed_forms", "collapse"):
        assert bd.fit(model, data, seed=1).coef["b"] > 0.9
        assert bd.fit(model, data, seed=1, start=start).coef["b"] == pytest.approx(-1, abs=0.1)


def test_a_start_at_a_minor_mode_does_not_hide_the_main_one():
    model = "y ~ dnorm(u[g] + b*x, s); u[g] ~ dnorm(a, t); c(a, b) ~ dnorm(0, 10); c(s, t) ~ dexp(1)"
    fit = bd.fit(model, within_and_between(), seed=1, start={"a": 5, "b": 1, "s": 0.2, "t": 0.01})
    assert fit.coef["b"] == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("seed", range(24))
def test_outcomes_far_from_a_prior_mean_are_fitted_or_put_down_to_noise_as_the_mass_says(seed):
    rng = np.random.default_rng(seed)
    rows, unit, gap = rng.choice([20, 100, 1000]), 10.0 ** rng.integers(-3, 6), 10 ** rng.uniform(1, 4)
    y, top = unit * rng.normal(gap, 1, rows), 10 * unit * gap
    width = unit * gap / np.sqrt(2 * rows * np.log(gap) * rng.uniform(0.3, 3))
    sd = np.geomspace(unit / 100, top, 20_000)
    noise, log_prior = [
        (f"s); s ~ dunif(0, {top})", np.log(sd)),
        (f"s); s ~ dcauchy(0, {top / 10})", np.log(sd / (1 + (10 * sd / top) ** 2))),
        ("1/sqrt(s)); s ~ dgamma(0.001, 0.001)", -0.002 * np.log(sd) - 0.001 / sd**2),
    ][seed % 3]
    variance = sd**2 / rows + width**2
    logs = -(rows - 1) * np.log(sd) - rows * y.var() / (2 * sd**2) - (np.log(variance) + y.mean() ** 2 / variance) / 2
    wide = special.softmax(logs + log_prior) @ (sd > unit * np.sqrt(gap))
    draws = bd.extract_samples(bd.fit(f"m ~ dnorm(0, {width}); y ~ dnorm(m, {noise}", {"y": y}, seed=1))["s"]
    assert np.mean(draws ** (-0.5 if seed % 3 == 2 else 1) > unit * np.sqrt(gap)) == pytest.approx(wide, abs=0.04)


def rhythm(rows, days, groups=1):
    """It has a period of 7.3, and a harmonic."""
    rng = np.random.default_rng(1)
    t, g = rng.uniform(0, days, rows), rng.integers(groups, size=rows)
    y = np.sin(2 * np.pi * t / 7.3 + 1) + 0.5 * np.sin(4 * np.pi * t / 7.3) + rng.normal(0, 2, groups)[g]
    return {"y": rng.normal(y, 0.7), "t": t, "g": g}


WAVE = "y ~ dnorm({} + a*sin(2*pi*t/P) + b*cos(2*pi*t/P), s); c(a, b) ~ dnorm(0, 2); m ~ dnorm(0, 5); s ~ dexp(1); "


@pytest.mark.parametrize(("rows", "days", "longest"), [(200, 400, 50), (400, 3650, 400), (3000, 400, 50)])
@pytest.mark.parametrize("fitter", [bd.quap, lambda *given: bd.fit(*given, seed=1)], ids=["quap", "fit"])
def test_a_period_is_found_among_hundreds_of_peaks(fitter, rows, days, longest):
    fit = fitter(WAVE.format("m") + f"P ~ dunif(2, {longest})", rhythm(rows, days))
    assert fit.coef["P"] == pytest.approx(7.3, abs=0.02)


def test_so_is_that_of_a_multilevel_model():
    model = WAVE.format("u[g]") + "P ~ dunif(2, 50); u[g] ~ dnorm(m, tau); tau ~ dexp(1)"
    assert bd.fit(model, rhythm(1500, 400, 30), seed=1).coef["P"] == pytest.approx(7.3, abs=0.02)


def test_more_peaks_than_can_be_looked_at_get_a_warning():
    with pytest.warns(bd.BayesWarning, match="too many peaks along 'P'"):
        bd.fit(WAVE.format("m") + "P ~ dexp(0.3)", rhythm(300, 400), seed=1)


@pytest.mark.parametrize("name", ["absorption_80_20", "absorption_97_3", "period_aliased"])
@pytest.mark.parametrize("fitter", [bd.fit, bd.ulam])
def test_each_of_two_modes_gets_its_share(fitter, name):
    case = shaped_case(name)
    assert disagreements(fitter(case.text, case.data, seed=1), case.truth) == []


def test_chains_that_cannot_move_between_modes_say_what_the_shares_should_be():
    case = shaped_case("absorption_97_3")
    with pytest.warns(bd.BayesWarning, match=r"2 separate modes.*about 9[678]% and [234]%"), switches.disabled("jumps"):
        bd.ulam(case.text, case.data, seed=1)


@pytest.mark.parametrize("loadings", ["l[item] ~ dnorm(0, 1)", "l[item] ~ dnorm(0, t); t ~ dlnorm(0, 0.5)"])
def test_the_mirror_image_of_a_factor_with_mixed_loadings_is_named(loadings):
    rng, (person, item) = np.random.default_rng(1), np.divmod(np.arange(300), 5)
    y = rng.normal(np.array([0.6, 1, -1, -1, 1])[item] * rng.normal(size=60)[person], 0.5)
    model = f"y ~ dnorm(l[item]*f[person], s); f[person] ~ dnorm(0, 1); s ~ dexp(1); {loadings}"
    with pytest.warns(bd.BayesWarning) as caught:
        bd.fit(model, {"y": y, "person": person, "item": item}, seed=1)
    assert "2 separate modes" in caught[0].message.message


def test_the_heaviest_proposals_of_a_refused_run_lead_to_a_mode_that_the_search_missed(monkeypatch):
    def explore_badly(problem, *earlier):
        explored = explore(problem, *earlier)
        return explored if earlier else replace(explored, modes=explored.modes[:1])

    explore = fit_module.explore
    monkeypatch.setattr(fit_module, "explore", explore_badly)
    b = np.linspace(-3, 3, 60_000)
    mass = special.softmax(-((b**2 - 4) ** 2) / 2 - (b - 1) ** 2 / 18)
    with switches.disabled("refit_proposal"):
        fits = [bd.fit("y ~ dnorm(b^2, 1); b ~ dnorm(1, 3)", {"y": 4}, n=40_000, seed=seed) for seed in range(3)]
    for fit in fits:
        assert np.mean(bd.extract_samples(fit)["b"] > 0) == pytest.approx(mass[b > 0].sum(), abs=0.015)


@pytest.mark.parametrize(
    ("name", "method", "seeds"),
    [("skew_normal_shoulder", "default", 20), ("skew_normal_weak", "hmc", 12), ("skew_normal_shoulder", "ulam", 8)],
)
def test_the_errors_on_a_shoulder_are_what_the_ess_says(name, method, seeds):
    calibrations = calibrate(name, seeds, method)
    assert all(calibration.passes for calibration in calibrations)
    assert sum(calibration.warned for calibration in calibrations) <= seeds // 8


@pytest.mark.parametrize("seed", range(3))
def test_an_outlying_group_is_not_taken_for_outlying_rows(seed):
    g = np.repeat(np.arange(12), 4)
    y = 8 * (g == 0) + 0.3 * np.random.default_rng(seed).standard_t(3, 48)
    model = "y ~ dstudent(3, a[g], s); a[g] ~ dnorm(m, t); m ~ dnorm(0, 5); c(s, t) ~ dexp(1)"
    assert bd.fit(model, {"y": y, "g": g}, seed=1).coef["a[0]"] == pytest.approx(8, abs=0.6)


@pytest.mark.parametrize("by", ["a scan of each group", "the user's start"])
def test_a_frequency_for_each_group_is_found(by, monkeypatch):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(8), 30)
    t, w = rng.uniform(0, 40, 240), rng.normal(2, 0.4, 8)
    model = "y ~ dnorm(sin(w[g]*t), s); w[g] ~ dnorm(m, tau); m ~ dnorm(2, 1); c(tau, s) ~ dexp(1)"
    if start := {"w": w} if by == "the user's start" else None:
        monkeypatch.setattr(marginal_search, "at_other_peaks", lambda *_: ())
    fit = bd.fit(model, {"y": rng.normal(np.sin(w[g] * t), 0.3), "t": t, "g": g}, seed=1, start=start)
    np.testing.assert_allclose(bd.extract_samples(fit)["w"].mean(0), w, atol=0.02)
