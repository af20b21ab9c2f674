"""The solver passes over no pulse. Each is an inflow to a store that leaks, so the truth is one integral."""

import numpy as np
import pytest
from scipy import stats

import bayesdsl as bd

K, AT = 0.01, 100.37
MODEL = "y ~ dnorm(u, 1); d(u)/d(t) <- {} - k*u; u[0] <- 0; c(k, t0) ~ dflat()"


def box(start, stop):
    return (np.exp(K * (stop - 168)) - np.exp(K * (start - 168))) / K


def gaussian(sd):
    return sd * np.sqrt(2 * np.pi) * np.exp(K * (AT - 168) + (K * sd) ** 2 / 2)


def triangle(half):
    return half * (np.sinh(K * half / 2) / (K * half / 2)) ** 2 * np.exp(K * (AT - 168))


def solution(inflow, times, more="", **data):
    model = MODEL.format(inflow) + more
    return bd.link(model, {"t": times} | data, post={"k": K, "t0": AT}, n=1, vars="u")["u"][0]


DAYS, CRESTS, REACH = np.arange(0, 168, 24), np.arange(np.pi / 2, 168, 2 * np.pi), np.arccos(0.999)
# The inflow, and the store at 168.
PULSES = {
    "box": ("ifelse(abs(t - 100) < 0.001, 1, 0)", box(99.999, 100.001)),
    "periodic box": ("(t %% 24 >= 0 & t %% 24 < 0.01)", box(DAYS, DAYS + 0.01).sum()),
    "floor": ("(floor(100*t) == 10000)", box(100, 100.01)),
    "crests": ("(sin(t) > 0.999)", box(CRESTS - REACH, CRESTS + REACH).sum()),
    "gaussian": ("exp(-0.5*((t - t0)/0.001)^2)", gaussian(0.001)),
    "gaussian by a product": ("exp(-(t - t0)*(t - t0)/0.02)", gaussian(0.1)),
    "density": ("dnorm(t, t0, 1e-5)", gaussian(1e-5) / (1e-5 * np.sqrt(2 * np.pi))),
    "triangle": ("pmax(0, 1 - abs(t - t0)/0.01)", triangle(0.01)),
    "triangle of ramps": ("pmax(0, t - t0 + 1) - 2*pmax(0, t - t0) + pmax(0, t - t0 - 1)", triangle(1)),
    "triangle with a state": ("pmax(0*u, pmin(t - t0 + 1, t0 + 1 - t))", triangle(1)),
    "two sigmoids": ("inv_logit((t - t0)/1e-3) - inv_logit((t - t0 - 0.1)/1e-3)", box(AT, AT + 0.1)),
    "sigmoids by hand": ("1/(1 + exp(-(t - t0)/1e-3))/(1 + exp((t - t0 - 0.1)/1e-3))", box(AT, AT + 0.1)),
    "a high power": ("cos((t - t0)/1e4)^1e10", gaussian(0.1)),
    "beside no corner": ("pmax(0, (k - 0.01)*t - 1) + pmax(0, 1 - abs(t - t0))", triangle(1)),
    "on a trend": ("1e-4 + pmax(0, 1 - abs(t - t0))", 1e-4 * box(0, 168) + triangle(1)),
}


@pytest.mark.parametrize("last", [168, 8760])
@pytest.mark.parametrize("name", PULSES)
def test_a_pulse_is_found_whichever_times_are_asked_for(name, last):
    inflow, expected = PULSES[name]
    assert solution(inflow, [168, last])[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["box", "gaussian", "triangle", "two sigmoids"])
def test_a_very_late_last_time_changes_nothing(name):
    inflow, expected = PULSES[name]
    assert solution(inflow, [168, 1e8])[0] == pytest.approx(expected, rel=1e-5)


def test_a_pulse_with_heavy_tails():
    model = "y ~ dnorm(u, 1); d(u)/d(t) <- 1/(1 + ((t - t0)/1e-6)^2); u[0] <- 0; t0 ~ dflat()"
    found = bd.link(model, {"t": [1000]}, post={"t0": [30, 471.3]}, vars="u")["u"]
    np.testing.assert_allclose(found, np.pi * 1e-6, 1e-5)


def test_a_definition_hides_nothing_and_each_label_has_its_own_pulse():
    model = """y ~ dnorm(u[g], 1); d(u[g])/d(t) <- flow - k*u[g]; u[g, 1900] <- 0; k ~ dflat()
        flow <- (abs(since) < 0.001) + exp(-0.5*(since/0.01)^2); since <- t - 1900 - given"""
    found = bd.link(model, {"g": ["a", "b"], "t": [2068, 2068], "given": [AT, AT - 50]}, post={"k": K}, n=1, vars="u")
    expected = (box(AT - 0.001, AT + 0.001) + gaussian(0.01)) * np.exp([0, -50 * K])
    np.testing.assert_allclose(found["u"][0], expected, 1e-5)


def test_the_stiff_solver_finds_it_too():
    model = """y ~ dnorm(u, 1); d(v)/d(t) <- 1e6*(exp(-0.5*((t - t0)/0.1)^2) + (abs(t - 50) < 0.1) + 1 - v)
        d(u)/d(t) <- v - 1 - k*u; u[0] <- 0; v[0] <- 0; c(k, t0) ~ dflat()"""
    found = bd.link(model, {"t": [168]}, post={"k": K, "t0": AT}, n=1, vars="u")["u"]
    assert found[0, 0] == pytest.approx(gaussian(0.1) + box(49.9, 50.1), rel=1e-4)


@pytest.mark.parametrize("name", ["gaussian by a product", "triangle of ramps"])
def test_the_compiled_solver_has_the_pulse_and_its_slope(name):
    inflow, store = PULSES[name]
    value, slopes = bd.compile_model(MODEL.format(inflow), {"t": [168, 720], "y": [2, 0]}).value_and_grad([K, AT])
    stores = store * np.exp([0, -552 * K])
    assert value == pytest.approx(stats.norm.logpdf([2, 0], stores).sum(), abs=1e-5)
    assert slopes[1] == pytest.approx(K * stores @ ([2, 0] - stores), rel=1e-3)


@pytest.mark.parametrize(
    "inflow",
    [
        "ifelse(t %% 12 == 0, 100, 0)",
        "ifelse(t %% 12 != 0, 0, 100)",
        "ifelse(t %% 12, 0, 100)",
        "(t %% 12 <= 0)",
        "(t == floor(t))",
        "(sin(t) == 0.5)",
        "(t >= 12 & t <= 12)",
        "(abs(t - 12) < 1e-15)",
    ],
)
def test_a_condition_that_holds_only_at_instants_is_refused(inflow):
    with pytest.raises(bd.BayesError, match="instant"):
        solution(inflow, [4, 40])


@pytest.mark.parametrize(
    ("inflow", "words"), [("(t %% 1e-4 < 5e-5)", "too many"), ("exp(-((t - 100)/1e-18)^2)", "too quickly")]
)
def test_what_cannot_be_followed_is_refused(inflow, words):
    with pytest.raises(bd.BayesError, match=words):
        solution(inflow, [168])
