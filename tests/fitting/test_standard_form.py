import numpy as np
import pytest
from multilevel_models import disagreement
from scipy import stats

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.compiler.transform.standard_form import in_standard_form
from bayesdsl.compiler.transform.standard_form.kernels import with_kernels_as_processes
from bayesdsl.fitting.problem import fitting_problem
from bayesdsl.graph.backends.plan import evaluate

_RNG, _G = np.random.default_rng(0), np.arange(48) % 8
DATA = {"y": _RNG.normal(_RNG.normal(size=8)[_G]), "x": _RNG.normal(size=48), "g": _G}


def programs(model, start=None):
    program = fitting_problem(model, DATA, start, None).program
    return program, in_standard_form(program)


def log_density(program, **values):
    return evaluate([natural_log_density(program)], {name: np.array([x]) for name, x in values.items()}, 1)[0][0]


@pytest.mark.parametrize(
    ("noise", "prior", "as_sd"),
    [
        ("1/sqrt(v)", "dgamma(2, 3)", lambda v: v**-0.5),
        ("sqrt(1/v)", "dexp(2)", lambda v: v**-0.5),
        ("3*sqrt(v)", "dinvgamma(2, 3)", lambda v: 3 * v**0.5),
        ("v^(-0.5)/2", "dhalfcauchy(0, 1)", lambda v: v**-0.5 / 2),
        ("exp(v)", "dnorm(1, 2)", np.exp),
        ("exp(v/2)", "dstudent(3, 0, 1)", lambda v: np.exp(v / 2)),
    ],
)
def test_noise_as_an_sd_has_the_same_density_with_its_jacobian(noise, prior, as_sd):
    written, standard = programs(f"y ~ dnorm(a, {noise}); a ~ dnorm(0, 1); v ~ {prior}", {"v": 0.7})
    slope = abs(as_sd(0.7 + 1e-6) - as_sd(0.7 - 1e-6)) / 2e-6
    assert log_density(standard, a=0.2, v=as_sd(0.7)) == pytest.approx(
        log_density(written, a=0.2, v=0.7) - np.log(slope)
    )
    assert standard.start["v"] == pytest.approx(as_sd(0.7))
    assert standard.named_draws({"a": np.zeros(1), "v": as_sd(np.array([0.7]))}, 1)["v"] == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("term", "scale"),
    [("z[g]/sqrt(v)", 0.7**-0.5), ("exp(v)*z[g]", np.exp(0.7)), ("z[g]*x*v", 0.7), ("sqrt(v)*x*z[g]", 0.7**0.5)],
)
def test_centred_scores_have_the_same_density_with_their_jacobian(term, scale):
    z = stats.norm.ppf(np.linspace(0.1, 0.9, 8))
    written, standard = programs(f"y ~ dnorm({term}, 1); z[g] ~ dstudent(5, 0, 2); v ~ dexp(1)", {"v": 0.7, "z": z})
    assert log_density(standard, z=scale * z, v=0.7) == pytest.approx(
        log_density(written, z=z, v=0.7) - 8 * np.log(scale)
    )
    np.testing.assert_allclose(standard.start["z"], scale * z)
    np.testing.assert_allclose(standard.named_draws({"z": scale * z[None], "v": np.array([0.7])}, 1)["z"][0], z)


@pytest.mark.parametrize(
    "model",
    [
        "y ~ dnorm(z[g]/v, 1); z[g] ~ dnorm(0, 1); v ~ dnorm(1, 1) T[-1, ]",
        "y ~ dnorm(z[g]*pmax(v, 0), 1); z[g] ~ dnorm(0, 1); v ~ dnorm(0, 1)",
        "y ~ dnorm(z[g]/v, 1); z[g] ~ dnorm(1, 1); v ~ dexp(1)",
        "y ~ dnorm((z[g] + x)/v, 1); z[g] ~ dnorm(0, 1); v ~ dexp(1)",
        "y ~ dnorm(0, sqrt(v)); v ~ dunif(0, 5)",
        "y ~ dnorm(a, sqrt(v)); a ~ dnorm(0, v); v ~ dexp(1)",
    ],
)
def test_other_forms_are_left_as_they_are(model):
    written, standard = programs(model)
    assert standard is written


def test_a_fit_reports_the_users_own_parameters():
    model = """y ~ dnorm(a + z[g]/sqrt(p), 1/sqrt(q)); z[g] ~ dnorm(0, 1); a ~ dnorm(0, 1); c(p, q) ~ dgamma(4, 4)
        gq> first <- z[1]/sqrt(p*q)"""
    fit = bd.fit(model, DATA, seed=1)
    with switches.disabled("reparameterise"):
        plain = bd.ulam(model, DATA, draws=3000, seed=1)
    assert fit.method == "collapsed" and disagreement(fit, plain)[0] < 4.5
    draws = bd.extract_samples(fit)
    np.testing.assert_allclose(draws["first"], draws["z[1]"] / np.sqrt(draws["p"] * draws["q"]))


_PLACES = np.linspace(0, 5, 40)
COUNTS = {"k": _RNG.poisson(3, 40), "site": np.arange(1, 41), "D": abs(_PLACES[:, None] - _PLACES)}
KERNEL = "cov_GPL2(D, eta, 0.8, 0.1)"
WRITTEN_OUT = {
    "u": f"vector[40]:u ~ multi_normal(0, {KERNEL})",
    "z": f"vector[40]:u <- cholesky_decompose({KERNEL}) %*% z; vector[40]:z ~ dnorm(0, 1)",
}


def written_out(outcome, process):
    return fitting_problem(f"k ~ {outcome}; eta ~ dexp(1); {process}", COUNTS, None, None).program


@pytest.mark.parametrize("name", WRITTEN_OUT)
def test_a_process_that_is_written_out_keeps_its_density_and_its_names(name):
    program = with_kernels_as_processes(written_out("dpois(exp(u[site]))", WRITTEN_OUT[name]), 100)
    assert [variable.key for variable in program.variables if variable.is_process] == [name]
    u, covariance = np.sin(_PLACES), 0.7 * np.exp(-0.8 * COUNTS["D"] ** 2) + 0.1 * np.eye(40)
    prior = stats.expon.logpdf(0.7) + stats.multivariate_normal.logpdf(u, cov=covariance)
    likelihood = stats.poisson.logpmf(COUNTS["k"], np.exp(u)).sum()
    assert log_density(program, eta=0.7, **{name: u}) == pytest.approx(prior + likelihood)
    reported = program.named_draws({name: u[None], "eta": np.array([0.7])}, 1)[name][0]
    np.testing.assert_allclose(reported, u if name == "u" else np.linalg.solve(np.linalg.cholesky(covariance), u))


@pytest.mark.parametrize(
    ("outcome", "process"),
    [
        ("dnorm(u[site], 1)", WRITTEN_OUT["u"]),
        ("dpois(exp(u[site]))", f"vector[40]:u ~ multi_normal(1, {KERNEL})"),
        ("dpois(exp(u[site] + z[site]))", WRITTEN_OUT["z"]),
    ],
)
def test_other_vectors_with_a_kernel_are_left_as_they_are(outcome, process):
    program = written_out(outcome, process)
    assert with_kernels_as_processes(program, 100) is program
