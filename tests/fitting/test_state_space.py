"""Hidden sequences: the change of variables, and posteriors against exact marginal likelihoods."""

import numpy as np
import pytest
from multilevel_models import disagreement
from numpy.testing import assert_allclose
from scipy import stats

import bayesdsl as bd
from bayesdsl.compiler.transform.gaussian.paths import paths_of
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.compiler.transform.unconstrained import lower
from bayesdsl.fitting.problem import read_problem
from bayesdsl.fitting.search.effects import effects_of
from bayesdsl.fitting.search.exploration import explore
from bayesdsl.fitting.search.pseudo_data import no_pseudo_data
from bayesdsl.graph.backends.plan import Plan

START = "x[1] ~ dnorm(0, 2); c(a, b) ~ dnorm(0, 1); q ~ dexp(1)"
# Each with the level that is reparameterised with it.
LINEAR = {
    "y ~ dnorm(a + x[t], 0.5); x[t] ~ dnorm(b*x[t - 1], q)": "a",
    "y ~ dnorm(x[t], 0.5); x[t] ~ dnorm(a + b*(x[t - 1] - a), q)": "a",
    "y ~ dnorm(x[t], 0.5); x[2] ~ dnorm(x[1], 1); x[t] ~ dnorm(m[t], q);"
    "m[1:2] <- 0; m[t] <- a*x[t - 1] + b*x[t - 2]": None,
    "y ~ dnorm(x[t], 0.5); x[t] ~ dnorm(x[t - 1] + v[t - 1], q);"
    "v[1] ~ dnorm(0, 1); v[t] ~ dnorm(a + b*v[t - 1], 1)": "a",
}
OTHERS = [
    "y ~ dnorm(x[t], 0.5); x[t] ~ dstudent(4, a + b*sin(x[t - 1]), q*exp(v[t]));"
    "v[1] ~ dunif(-9, 9); v[t] ~ dnorm(v[t - 1], 1)",
    "y ~ dnorm(x[t] + n[t], 1); x[t] ~ dnorm(a*x[t - 1], 1); n[1] ~ dexp(1); n[t] ~ dlnorm(b*log(n[t - 1]), q)",
    "y ~ dnorm(x[t] + p[t], 1); x[t] ~ dnorm(a + b*x[t - 1], q); p[1] ~ dbeta(2, 2); p[t] ~ dbeta(1 + p[t - 1], 2)",
]
DATA = {"y": [0.3, -1.2, 0.8, 1.9, 0.4], "t": [1, 2, 3, 5, 6]}


@pytest.mark.parametrize("text", [*LINEAR, *OTHERS])
def test_the_change_of_variables_has_its_exact_jacobian(text):
    program, rng = read_problem(f"{text}; {START}", DATA).program, np.random.default_rng(1)
    pseudo_data = no_pseudo_data(program, effects_of(program))
    assert pseudo_data.keys() == program.ir.sequences.keys() - {"m"}
    pseudo_data = {
        key: type(own)(*(rng.random(x.shape) for x in vars(own).values())) for key, own in pseudo_data.items()
    }
    lowered = lower(program, Options(pseudo_data=pseudo_data))
    point = rng.normal(0, 0.5, lowered.size)
    values = lowered.constrain(point + 1e-6 * np.vstack([0 * point, np.eye(len(point)), -np.eye(len(point))]))
    _, *moved = np.column_stack(list(values.values()))
    jacobian = np.subtract(*np.split(np.array(moved), 2)) / 2e-6
    natural = Plan([natural_log_density(program)]).over_draws({name: x[:1] for name, x in values.items()}, 1)[0]
    found = Plan([lowered.log_density]).over_draws({"x": point[None]}, 1)[0]
    assert_allclose(found, natural + np.linalg.slogdet(jacobian)[1], atol=1e-6)


@pytest.mark.parametrize("text, level", LINEAR.items())
def test_a_linear_normal_path_has_independent_scores_whatever_its_scale(text, level):
    problem = read_problem(f"{text}; {START}", DATA)
    (path,), found = paths_of(problem.program), explore(problem)
    assert (path.level and path.level.key) == level
    places = {variable.key: np.r_[place] for variable, place in found.lowered.places.items()}
    scores = np.concatenate([places[variable.key] for variable in (*path.members, path.level) if variable])
    for log_scale in (-6, 2):
        point = np.full(found.lowered.size, 0.3)
        point[places["q"]] = log_scale
        _, slopes, hessians = found.density.hessians(point[None])
        assert_allclose(hessians[0][np.ix_(scores, scores)], -np.eye(len(scores)), atol=1e-5)
        assert_allclose(slopes[0, scores], -0.3, atol=1e-5)


def test_a_local_level_with_gaps_against_its_marginal_likelihood():
    rng = np.random.default_rng(2)
    t = np.sort(rng.choice(np.arange(1, 61), 45, replace=False))
    y = 500 + np.cumsum(rng.normal(0, 1, 60))[t - 1] + rng.normal(0, 10, 45)
    text = "y ~ dnorm(x[t], 10); x[min(t)] ~ dnorm(450, 100); x[t] ~ dnorm(x[t - 1], q); q ~ dexp(0.2)"
    m, scales = bd.fit(text, {"y": y, "t": t}, seed=1), np.arange(0.01, 15, 0.02)
    walks = [100**2 + q**2 * (np.minimum.outer(t, t) - t[0]) for q in scales]
    logs = np.array([stats.multivariate_normal.logpdf(y - 450, cov=x + 100 * np.eye(45)) for x in walks]) - 0.2 * scales
    weights = np.exp(logs - logs.max())
    last = [450 + x[-1] @ np.linalg.solve(x + 100 * np.eye(45), y - 450) for x in walks]
    draws = bd.extract_samples(m)
    assert not m.warnings
    assert_allclose(draws["q"].mean(), np.average(scales, weights=weights), rtol=0.06)
    assert_allclose((draws["q"] < 0.2).mean(), np.average(scales < 0.2, weights=weights), atol=0.03)
    assert_allclose(draws["x"][:, -1].mean(), np.average(last, weights=weights), atol=0.2)


def test_a_linear_path_needs_no_chains_and_agrees_with_a_long_run_of_nuts():
    rng, t = np.random.default_rng(3), np.arange(1, 41)
    model = """y ~ dnorm(a + x[t], s); x[1] ~ dnorm(0, 1); x[t] ~ dnorm(rho*x[t - 1], q)
        a ~ dnorm(0, 1); rho ~ dbeta(4, 2); c(s, q) ~ dlnorm(-0.5, 0.3)"""
    data = {"y": rng.normal(np.sin(t / 3), 0.6), "t": t}
    fit = bd.fit(model, data, n=20_000, seed=1)
    assert fit.method == "collapsed"
    assert disagreement(fit, bd.ulam(model, data, draws=5000, seed=1))[0] < 4.5
