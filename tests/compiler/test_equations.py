import numpy as np
import pytest
from compiling import fit_at
from scipy import integrate, linalg, stats

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.cli import main

YEARS = np.array([7, 0, 2.5, 20, 7, 11])
HARES = """
hare ~ dlnorm(log(H), 0.2)
d(H)/d(year) <- (a - b*L)*H
d(L)/d(year) <- (e*H - g)*L
H[0] <- H0
L[0] ~ dlnorm(log(10), 1)
c(a, b, e, g, H0) ~ dflat()
"""
DOSES = """
level ~ dlnorm(log(seen[id]), 0.1)
seen[id] <- C[id]/2
flow[id] <- ka*G[id]
d(G[id])/d(hour) <- -flow[id]
d(C[id])/d(hour) <- flow[id] - ke[id]*C[id]
G[id, 0] <- dose
C[id, 0] <- 0
ke[id] ~ dlnorm(-1.5, 0.3)
ka ~ dlnorm(0, 0.5)
"""
SUBJECTS = {"id": ["b", "a", "b", "a", "c", "b"], "hour": [3, 1, 0.5, 8, 2, 30], "dose": [100, 50, 100, 50, 80, 100]}


def solved(rates, start, times, origin=0):
    found = integrate.solve_ivp(rates, (origin, max(times)), start, "DOP853", dense_output=True, rtol=1e-12, atol=1e-14)
    return found.sol(times)


def absorbed(dose, ka, ke, hour):
    return dose * ka / (ka - ke) * (np.exp(-ke * hour) - np.exp(-ka * hour))


def test_rows_in_any_order_and_with_repeats_have_scipys_solution():
    hare = np.array([20.0, 30, 60, 25, 22, 40])
    H, _ = solved(lambda t, z: [(0.55 - 0.028 * z[1]) * z[0], (0.024 * z[0] - 0.8) * z[1]], [33, 6], YEARS)
    expected = stats.lognorm.logpdf(hare, 0.2, scale=H).sum() + stats.lognorm.logpdf(6, 1, scale=10)
    values = {"a": 0.55, "b": 0.028, "e": 0.024, "g": 0.8, "H0": 33, "L[0]": 6}
    found = bd.compile_model(HARES, {"hare": hare, "year": YEARS}).log_density(values)
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.fixture(scope="module")
def doses():
    ke = np.array([0.2, 0.3, 0.2, 0.3, 0.25, 0.2])
    return bd.quap(
        DOSES, SUBJECTS | {"level": absorbed(np.array(SUBJECTS["dose"]), 1.2, ke, np.array(SUBJECTS["hour"])) / 2}
    )


def test_each_label_has_its_own_system_and_keeps_its_dose(doses):
    post = bd.extract_samples(doses, n=20, seed=1)
    hour, ka, ke = np.array([50, 0, 4]), post["ka"][:, None], post["ke"][:, [2, 0, 0]]
    new = {"id": ["c", "a", "a"], "hour": hour}
    np.testing.assert_allclose(
        bd.link(doses, new, post=post)["C"], absorbed(np.array([80, 50, 50]), ka, ke, hour), 1e-6
    )
    other = np.array([10, 20, 30])
    found = bd.link(doses, new | {"dose": other}, post=post)["C"]
    np.testing.assert_allclose(found, absorbed(other, ka, ke, hour), 1e-6)


def test_a_new_label_draws_its_own_rate(doses):
    post = {"ka": np.full(2000, 1.2), "ke": np.full((2000, 3), 0.2)}
    with pytest.warns(bd.BayesWarning):
        found = bd.link(doses, {"id": ["z"], "hour": [9], "dose": [10]}, post=post, new_groups="sample", seed=1)["C"]
    assert np.median(found) == pytest.approx(absorbed(10, 1.2, np.exp(-1.5), 9), rel=0.05)


def test_a_time_before_the_start_is_refused_only_where_it_is_needed(doses):
    with pytest.raises(bd.BayesError, match="-1 in row 2, which is before the start"):
        bd.link(doses, {"id": "a", "hour": [1, -1]})
    model = "y | t >= 0 ~ dnorm(u, 1); d(u)/d(t) <- -k*u; u[0] <- 1; k ~ dflat()"
    found = bd.compile_model(model, {"y": [np.nan, 0], "t": [-5, 1]}).log_density({"k": 2})
    assert found == pytest.approx(stats.norm.logpdf(np.exp(-2)))


def density_is_that_of(lines, t, expected, data=None, **values):
    """Rows that equal the solution have the peak of a narrow normal."""
    priors = "".join(f"; {name} ~ dflat()" for name in values)
    model = f"y ~ dnorm(u, noise); {lines}{priors}"
    noise = 1e-5 * np.abs(expected) + 1e-12
    compiled = bd.compile_model(model, {"y": expected, "t": t, "noise": noise} | (data or {}))
    assert compiled.log_density(values) == pytest.approx(stats.norm.logpdf(0, 0, noise).sum(), abs=1e-3)


def test_the_running_time_through_a_definition_and_a_late_start():
    t = np.array([1990, 1993.5, 2001])
    (u,) = solved(lambda s, u: np.exp(0.1 * (s - t.mean())) - 0.3 * u**2, [2], t, 1990)
    lines = "d(u)/d(t) <- r - k*u^2; log(r) <- 0.1*(t - mean(t)); u[min(t)] <- 2"
    density_is_that_of(lines, t, u, k=0.3)


@pytest.mark.parametrize("rate", ["-k*S", "-k*abs(S)"], ids=["closed form", "solver"])
def test_a_state_at_another_time(rate):
    t = np.array([3, 1, 2.5])
    lines = f"u <- S[t - 1] - S; d(S)/d(t) <- {rate}; S[0] <- 9"
    density_is_that_of(lines, t, 9 * np.exp(-0.4 * t) * np.expm1(0.4), k=0.4)
    fit = bd.quap(f"y ~ dnorm(u, 1); {lines}; k ~ dexp(1)", {"t": t, "y": [1.2, 3, 1.6]})
    np.testing.assert_allclose(bd.link(fit, {"t": [0]}, vars=["S"])["S"], 9)
    with pytest.raises(bd.BayesError, match="before the start"):
        bd.link(fit, {"t": [0]}, vars=["u"])


def test_a_short_pulse_is_not_stepped_over():
    t = np.array([10, 60, 100.0])
    u = np.where(t > 50, 7 / 0.05 * -np.expm1(-0.05 * 0.01) * np.exp(-0.05 * (t - 50.01)), 0)
    lines = "d(u)/d(t) <- ifelse(t > at & t < at + 0.01, 7, 0) - k*u*(1 + 0*u); u[0] <- 0"
    density_is_that_of(lines, t, u, {"at": 50}, k=0.05)


def test_a_state_that_decays_keeps_its_relative_accuracy():
    t = np.array([1, 10, 25.0])
    density_is_that_of("d(u)/d(t) <- -k*abs(u); u[0] <- 1e9", t, 1e9 * np.exp(-t), k=1)


@pytest.mark.parametrize("k", [0.7, 2.0, 1e7])
def test_linear_systems_have_the_matrix_exponential(k):
    t = np.array([0, 0.1, 3, 12])
    rates = np.array([[-k, 0, 0, 0], [k, -2, 0.4, 0], [0, 1.5, -0.4, 3], [0, 0, 0, 0]])
    lines = "d(g)/d(t) <- -k*g; d(u)/d(t) <- k*g - 2*u + 0.4*p; d(p)/d(t) <- 1.5*u - 0.4*p + 3"
    u = np.array([linalg.expm(rates * s) @ [5, 1, 0, 1] for s in t])[:, 1]
    density_is_that_of(f"{lines}; g[0] <- 5; u[0] <- 1; p[0] <- 0", t, u, k=k)


@pytest.mark.parametrize("k", [0.3, 0.3001, 0.31, 0.0, -0.2, 4.0])
def test_closed_forms_agree_with_the_solver_where_rates_meet(k):
    model = """y ~ dnorm(u, 1); d(g)/d(t) <- -a*g; d(u)/d(t) <- (a*g + r)/2 - u*k; g[0] <- 5; u[0] <- r
        c(a, k, r) ~ dnorm(0, 5)"""
    data, point = {"y": [1, 2, 3, 2], "t": [0, 0.5, 3, 7]}, [0.3, k, 1.5]
    exact = bd.compile_model(model, data).value_and_grad(point)
    with switches.disabled("closed_forms"):
        stepped = bd.compile_model(model, data).value_and_grad(point)
    assert 0 < np.abs(np.hstack(exact) / np.hstack(stepped) - 1).max() < 1e-5


STIFF = "y ~ dnorm(u, 0.1); d(u)/d(t) <- -k*(u - cos(t)); u[0] <- 0; k ~ dlnorm(13, 0.1)"


def test_a_stiff_system_is_solved_for_an_answer_and_refused_for_a_fit():
    t, k = np.array([1.0, 2, 5]), 1e5
    density_is_that_of("d(u)/d(t) <- -k*(u - cos(t)); u[0] <- 0", t, k * (k * np.cos(t) + np.sin(t)) / (k**2 + 1), k=k)
    for engine in (bd.fit, bd.quap):
        with pytest.raises(bd.BayesError, match="too stiff"):
            engine(STIFF, {"y": np.cos(t), "t": t})


def test_a_fit_is_refused_if_the_solvers_error_would_show():
    model = "y ~ dnorm(u, 2e-8); d(u)/d(t) <- k*v; d(v)/d(t) <- -k*u; u[0] <- 1; v[0] <- 0; k ~ dnorm(1, 0.01)"
    t = np.array([3, 9.0, 20])
    with pytest.raises(bd.BayesError, match="solver's error"):
        bd.fit(model, {"t": t, "y": np.cos(t)}, seed=1)


def test_a_solution_that_goes_to_infinity_is_impossible():
    model = "y ~ dnorm(u, 1); d(u)/d(t) <- k*u^2; u[0] <- 1; k ~ dflat()"
    found = bd.compile_model(model, {"y": [2], "t": [1]}).log_density({"k": np.r_[0.5, 2:300]})
    np.testing.assert_allclose(found, [stats.norm.logpdf(0), *[-np.inf] * 298])


def test_the_posterior_is_that_of_the_closed_form(tmp_path):
    t = np.arange(1.0, 13)
    data = {"t": t, "y": np.random.default_rng(1).lognormal(np.log(50 / (1 + 24 * np.exp(-0.6 * t))), 0.15)}
    priors = "y ~ dlnorm(log(N), 0.15); r ~ dlnorm(-1, 0.5); K ~ dlnorm(4, 0.5)"
    equation = f"{priors}; d(N)/d(t) <- r*N*(1 - N/K); N[0] ~ dlnorm(0, 1)"
    formula = f"{priors}; N <- K/(1 + (K/N0 - 1)*exp(-r*t)); N0 ~ dlnorm(0, 1)"
    ours, exact = bd.quap(equation, data), bd.quap(formula, data)
    np.testing.assert_allclose(ours.coef, exact.coef, rtol=1e-5)
    np.testing.assert_allclose(ours.vcov, exact.vcov, rtol=1e-4)
    bd.fit(equation, data, seed=1).save(tmp_path / "m.fit")
    ours, exact = bd.precis(bd.load_fit(tmp_path / "m.fit")), bd.precis(bd.fit(formula, data, seed=2))
    assert list(ours.index) == ["r", "K", "N[0]"]
    np.testing.assert_allclose((ours["mean"].values - exact["mean"].values) / exact["sd"].values, 0, atol=0.1)


def test_it_is_checked_without_data_and_typeset(tmp_path, capsys):
    (tmp_path / "m.model").write_text(HARES)
    assert main(["check", str(tmp_path / "m.model")]) == 0
    roles = {line.split()[0]: line.split()[1] for line in capsys.readouterr().out.splitlines() if line[:1].isalpha()}
    assert (roles["year"], roles["H"], roles["L[0]"]) == ("data", "definition", "parameter")
    assert r"\frac{\mathrm{d}H}{\mathrm{d}\text{year}}" in bd.Model(HARES)._repr_latex_()


def test_the_average_subject_needs_no_label():
    text = "y ~ dnorm(X[id], 1e-9); d(X[id])/d(h) <- -k[id]*X[id]; X[id, 0] <- 1; k[id] ~ dnorm(m, 0.2); m ~ dflat()"
    fit = fit_at(text, {"y": [1, 1], "id": ["a", "b"], "h": [1, 2]}, m=0.3, k=[0.1, 0.9])
    np.testing.assert_allclose(bd.sim(fit, {"h": [2]}, groups="average")["y"], np.exp(-0.6), 1e-5)
