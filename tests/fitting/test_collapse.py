"""What `fit` integrates out: the density that is left, against SciPy, and the draws that are made afterwards."""

import numpy as np
import pytest
from cases import assert_draws_match
from multilevel_models import disagreement
from scipy import integrate, special, stats

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.compiler.transform.natural import natural_log_density
from bayesdsl.fitting.marginalise.collapse import collapse_of
from bayesdsl.fitting.problem import fitting_problem
from bayesdsl.graph.backends.plan import evaluate

RNG = np.random.default_rng(0)
G, H, STEPS = np.arange(60) % 12, RNG.integers(9, size=60), np.arange(60)
X, Y, WIDE = RNG.normal(size=60), RNG.normal(size=60), RNG.normal(size=(60, 80))
APART = np.abs(np.subtract.outer(*[np.sort(RNG.uniform(0, 9, 30))] * 2))
DATA = {"y": Y, "x": X, "g": G + 1, "h": H + 1, "t": STEPS + 1, "sp": STEPS % 30 + 1, "X": WIDE, "A": np.exp(-APART)}
# Each s and q has a standard exponential prior.
S, Q = 0.7, 0.4
SCALES = "; c(s, q) ~ dexp(1)"


def collapse(model, data):
    return collapse_of(fitting_problem(model, data, None, None).program)


def log_density_left(model, data, **values):
    rest = collapse(model, data).rest
    assert {v.key for v in rest.variables} == set(values)
    return evaluate([natural_log_density(rest)], {key: np.array([x]) for key, x in values.items()}, 1)[0][0]


def same(labels):
    return 1.0 * np.equal.outer(labels, labels)


WALK = np.minimum.outer(STEPS, STEPS)
# The text, and the covariance of the outcome's mean.
GAUSSIAN = {
    "groups": (
        "y ~ dnorm(a[g] + b*x, s); a[g] ~ dnorm(m, q); c(m, b) ~ dnorm(0, 2)",
        Q**2 * same(G) + 4 + 4 * np.outer(X, X),
    ),
    "scores": ("y ~ dnorm(q*z[g], s); z[g] ~ dnorm(0, 1)", Q**2 * same(G)),
    "crossed": ("y ~ dnorm(a[g] + b[h], s); a[g] ~ dnorm(0, q); b[h] ~ dnorm(0, 2*q)", Q**2 * (same(G) + 4 * same(H))),
    "walk": ("y ~ dnorm(u[t], s); u[1] ~ dnorm(0, 3); u[t] ~ dnorm(u[t - 1], q)", 9 + Q**2 * WALK),
    "ridge": ("y ~ dnorm(X %*% b, s); b ~ dnorm(0, q)", Q**2 * WIDE @ WIDE.T),
    "related species": (
        "y ~ dnorm(u[sp] + a, s); vector[sp]:u ~ multi_normal(0, q^2*A); a ~ dnorm(0, 1)",
        Q**2 * np.exp(-APART)[np.ix_(STEPS % 30, STEPS % 30)] + 1,
    ),
}


@pytest.mark.parametrize("name", GAUSSIAN)
@pytest.mark.parametrize("off", [(), ("merge_rows",)], ids=["merged", "unmerged"])
def test_a_gaussian_block_leaves_the_normal_density_of_the_outcome(name, off):
    model, covariance = GAUSSIAN[name]
    expected = stats.multivariate_normal(cov=covariance + S**2 * np.eye(60)).logpdf(Y) - S - Q
    with switches.disabled(*off):
        assert log_density_left(model + SCALES, DATA, s=S, q=Q) == pytest.approx(expected, abs=1e-8)


def test_missing_cells_of_a_multivariate_normal_leave_the_density_of_the_others():
    y = np.where(np.arange(30) % 3, Y[:30], np.nan)
    seen, data = ~np.isnan(y), {"y": y, "x": X[:30], "D": APART}
    model = "x ~ dnorm(y, 2); y ~ multi_normal(0, cov_GPL1(D, s, q, 0.1))" + SCALES
    prior = S * np.exp(-Q * APART) + 0.1 * np.eye(30)
    joint, kept = np.block([[prior, prior], [prior, prior + 4 * np.eye(30)]]), np.append(seen, [True] * 30)
    expected = stats.multivariate_normal(cov=joint[np.ix_(kept, kept)]).logpdf(np.append(y[seen], X[:30])) - S - Q
    assert log_density_left(model, data, s=S, q=Q) == pytest.approx(expected, abs=1e-8)


def test_a_hidden_walk_is_drawn_from_its_exact_conditional():
    model, covariance = GAUSSIAN["walk"]
    draws = bd.extract_samples(fit := bd.fit(model + SCALES, DATA, seed=1))
    assert fit.method == "collapsed"
    scores = []
    for s, q, u in zip(*(draws[name][:600] for name in "squ"), strict=True):
        precision = np.linalg.inv(9 + q**2 * WALK) + np.eye(60) / s**2
        scores.append(np.linalg.cholesky(precision).T @ (u - np.linalg.solve(precision, Y / s**2)))
    assert_draws_match(np.ravel(scores), stats.norm(), np.size(scores), (0.025, 0.5, 0.975))


COUNTS = {"g": G + 1, "x": X, "n": 3 + STEPS % 5, "k": RNG.integers(4, size=60), "w": RNG.exponential(size=60)}


def by_quadrature(likelihood, prior):
    """The log of each group's integral, summed."""
    return sum(
        np.log(
            integrate.quad(lambda v, g=g: likelihood(v)[g == G].prod() * prior.pdf(v), *prior.support(), epsabs=0)[0]
        )
        for g in range(12)
    )


BETA, GAMMA = stats.beta(3 * S, 3 * Q), stats.gamma(3 * S, scale=1 / Q)
PAIRS = {
    "k ~ dbinom(n, p[g]); p[g] ~ dbeta(3*s, 3*q)": (lambda p: stats.binom.pmf(COUNTS["k"], COUNTS["n"], p), BETA),
    "k ~ dgeom(p[g]); p[g] ~ dbeta(3*s, 3*q)": (lambda p: p * (1 - p) ** COUNTS["k"], BETA),
    "k ~ dpois(n*p[g]*exp(q*x)/2); p[g] ~ dgamma(3*s, q)": (
        lambda p: stats.poisson.pmf(COUNTS["k"], COUNTS["n"] * p * np.exp(Q * X) / 2),
        GAMMA,
    ),
    "w ~ dexp(p[g]*exp(x)); k ~ dpois(p[g]); p[g] ~ dgamma(3*s, q)": (
        lambda p: p * np.exp(X - p * np.exp(X) * COUNTS["w"]) * stats.poisson.pmf(COUNTS["k"], p),
        GAMMA,
    ),
}


@pytest.mark.parametrize("model", PAIRS)
def test_a_conjugate_pair_leaves_its_integral(model):
    expected = by_quadrature(*PAIRS[model]) - S - Q
    assert log_density_left(model + SCALES, COUNTS, s=S, q=Q) == pytest.approx(expected, abs=1e-6)


def test_a_dirichlet_leaves_the_probability_of_the_categories():
    model = "k ~ dcategorical(p[g, ]); simplex[4]:p[g] ~ ddirichlet(c(s, q, 1, 2))" + SCALES
    counts = np.array([np.bincount(COUNTS["k"][g == G], minlength=4) for g in range(12)])
    orders = special.gammaln(6) - special.gammaln(counts + 1).sum(1)
    expected = (stats.dirichlet_multinomial.logpmf(counts, [S, Q, 1, 2], 5) - orders).sum() - S - Q
    assert log_density_left(model, COUNTS | {"k": COUNTS["k"] + 1}, s=S, q=Q) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    "line",
    [
        "k ~ dbinom(n, p[g]/2); p[g] ~ dbeta(s, q)",
        "k ~ dbinom(n, p[g]) T[, 3]; p[g] ~ dbeta(s, q)",
        "k ~ dbinom(n, p[g]) & weights(w); p[g] ~ dbeta(s, q)",
        "k ~ dbinom(n, p[g]); p[g] ~ dbeta(s, q) T[0.1, ]",
        "k ~ dpois(p[g] + 1); p[g] ~ dgamma(s, q)",
        "k ~ dpois(p[g]*p[1]); p[g] ~ dgamma(s, q)",
        "k ~ dpois(1/p[g]); p[g] ~ dgamma(s, q)",
        "k ~ dpois(p[g]); p[g] ~ dbeta(s, q)",
        "k ~ dpois(p[g]); x ~ dnorm(p[g], 1); p[g] ~ dgamma(s, q)",
        "w ~ dexp(p[g]) & censored(right = k == 0); p[g] ~ dgamma(s, q)",
    ],
)
def test_a_pair_that_is_not_conjugate_is_left_alone(line):
    assert collapse(line + SCALES, COUNTS) is None


TESTS = {"y": RNG.binomial(1, special.expit(X)), "t1": RNG.normal(X, 0.3), "t2": RNG.normal(X, 0.5), "N": 60}
WHOLE_FITS = {
    "'p' was integrated out": [
        ("k ~ dbinom(n, p[g]); p[g] ~ dbeta2(m, th); m ~ dbeta(9, 9); th ~ dlnorm(3, 0.2)", COUNTS),
        ("k ~ dpois(p[g]*exp(b*x)); p[g] ~ dgamma(s, s); s ~ dlnorm(2, 0.3); b ~ dnorm(0, 1)", COUNTS),
        ("n ~ dcategorical(p[g, ]); simplex[7]:p[g] ~ ddirichlet(s); s ~ dlnorm(1, 0.2)", COUNTS),
    ],
    "given their measurements": [
        (
            """y ~ dbern(inv_logit(b*u)); t1 ~ dnorm(u, s); t2 ~ dnorm(u, q); vector[N]:u ~ dnorm(m, 1)
            c(m, b) ~ dnorm(0, 1); c(s, q) ~ dlnorm(-1, 0.2)""",
            TESTS,
        )
    ],
}


@pytest.mark.parametrize(
    ("reason", "model", "data"), [(key, *case) for key, cases in WHOLE_FITS.items() for case in cases]
)
def test_the_posterior_is_the_same_with_nothing_integrated_out(reason, model, data):
    fit = bd.fit(model, data, seed=1)
    with switches.disabled("collapse"):
        plain = bd.fit(model, data, seed=1)
    assert reason in fit.reason and reason not in plain.reason
    assert disagreement(fit, plain)[0] < 4.5
