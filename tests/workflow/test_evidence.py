"""evidence against closed forms and quadrature."""

import functools
import math

import numpy as np
import pytest
from scipy import special, stats

import bayesdsl as bd
from bayesdsl.fitting import fit as fit_module

RNG = np.random.default_rng(5)
Y, X = RNG.normal(0.4, 1, 20), RNG.normal(size=20)
G, H = np.repeat(np.arange(10), 4), np.tile(np.arange(4), 10)
Z = RNG.normal(RNG.normal(0, 0.8, 10)[G])
COUNTS = RNG.poisson(np.exp(RNG.normal(1, 0.6, 10))[G])
K = np.repeat([1, 2, 3], [7, 5, 8])
SAME = 1.0 * (G[:, None] == G)
norm = stats.norm.logpdf


def quadrature(log_density, *ranges, points=400):
    """By Gauss-Legendre. The function is given one axis for each range, and one more for the rows."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    axes = np.meshgrid(*(low + (high - low) * (nodes + 1) / 2 for low, high in ranges), indexing="ij")
    volume = functools.reduce(np.multiply.outer, [weights * (high - low) / 2 for low, high in ranges])
    return special.logsumexp(log_density(*(x[..., None] for x in axes))[..., 0], b=volume)


def rows(logs):
    return logs.sum(-1, keepdims=True)


def gaussian(y, covariance):
    return stats.multivariate_normal(cov=covariance).logpdf(y)


def over_scale(y, covariance, prior=stats.expon.logpdf, top=12):
    return quadrature(np.vectorize(lambda s: gaussian(y, covariance(s)) + prior(s)), (0, top), points=100)


def two_scales(y, structure, fixed=0):
    """With Exponential(1) priors on the scale of the structure and on that of the noise."""

    def at(tau, s):
        return gaussian(y, fixed + tau**2 * structure + s**2 * np.eye(len(y))) - tau - s

    return quadrature(np.vectorize(at), (0, 5), (0.3, 2.5), points=36)


def cutpoints(first, second):
    def at(low, gap):
        cumulative = special.expit(np.concatenate([low, low + gap], -1))
        chances = np.diff(cumulative, prepend=0, append=1)
        return rows(np.log(chances) * [7, 5, 8]) + norm(low, *first) + norm(low + gap, *second)

    in_order = stats.norm.logcdf((second[0] - first[0]) / math.hypot(first[1], second[1]))
    return quadrature(at, (-5, 4), (0, 6), points=100) - in_order


def poisson_groups():
    z, weights = np.polynomial.hermite_e.hermegauss(150)

    def at(tau):
        each = stats.poisson.logpmf(COUNTS[:, None], np.exp(1 + tau * z)).reshape(10, 4, -1).sum(1)
        return special.logsumexp(each, 1, weights / weights.sum()).sum() - tau

    return quadrature(np.vectorize(at), (0, 2.5), points=80)


def correlated(r):
    return rows(norm(X) + norm(Y, r * X, np.sqrt(1 - r**2))) + stats.beta.logpdf((r + 1) / 2, 2, 2) - math.log(2)


def varying_slopes(r):
    design = np.column_stack([np.ones(40), H - 1.5])
    return gaussian(Z, np.eye(40) + SAME * (design @ [[1, r], [r, 1]] @ design.T)) + math.log(0.75 * (1 - r**2))


def ring():
    adjacency = np.roll(np.eye(10), 1, 0) + np.roll(np.eye(10), -1, 0)
    covariance = np.linalg.pinv(2 * np.eye(10) - adjacency)
    return adjacency, (covariance / covariance[0, 0])[np.ix_(G, G)]


GAPPY = np.where(np.arange(20) < 3, np.nan, X)
BINARY = np.where(np.arange(20) < 3, np.nan, X > 0)
APART = np.r_[Y[:10] - 2, Y[10:] + 2]
SEEN = np.array([0, 0, 0, 2, 1, 3, 0, 1])
STEPS = np.arange(1, 21)
GROUPED = {"y": Z, "g": G + 1}
MULTILEVEL = "y ~ dnorm(m + a[g], s); a[g] ~ dnorm(0, tau); m ~ dnorm(0, 1); c(s, tau) ~ dexp(1)"
POISSON = "y ~ dpois(exp(a[g])); a[g] ~ dnorm(1, tau); tau ~ dexp(1)"
MIRRORED = "y ~ dnorm(b^2, 1); b ~ dnorm(0.3, 1)"

# For each: the model, its data, and the true log evidence.
CASES = {
    "normal mean": ("y ~ dnorm(m, 1); m ~ dnorm(0, 2)", {"y": Y}, lambda: gaussian(Y, np.eye(20) + 4)),
    "regression": (
        "y ~ dnorm(a + b*x, s); c(a, b) ~ dnorm(0, 1); s ~ dexp(1)", {"y": Y, "x": X},
        lambda: over_scale(Y, lambda s: s**2 * np.eye(20) + 1 + np.outer(X, X)),
    ),
    "binomial": ("y ~ dbinom(9, p); p ~ dbeta(2, 3)", {"y": [6]}, lambda: stats.betabinom.logpmf(6, 9, 2, 3)),
    "merged rows": (
        "y ~ dbern(p); p ~ dunif(0, 1)", {"y": np.arange(3000) % 3 == 0}, lambda: special.betaln(1001, 2001),
    ),
    "weights": (
        "y ~ dbern(p) & weights(w); p ~ dunif(0, 1)", {"y": [0, 1], "w": [7, 4]}, lambda: special.betaln(8, 5),
    ),
    "half-Cauchy by use": (
        "y ~ dnorm(0, s); s ~ dcauchy(0, 1)", {"y": Y},
        lambda: over_scale(Y, lambda s: s**2 * np.eye(20), stats.halfcauchy.logpdf),
    ),
    "precision": (
        "y ~ dnorm(0, 1/sqrt(p)); p ~ dgamma(2, 2)", {"y": Y},
        lambda: stats.multivariate_t(np.zeros(20), df=4).logpdf(Y),
    ),
    "truncated prior": (
        "y ~ dnorm(m, 1); m ~ dnorm(0, 1) T[0.5, ]", {"y": Y},
        lambda: quadrature(lambda m: rows(norm(Y, m)) + norm(m), (0.5, 4)) - stats.norm.logsf(0.5),
    ),
    "bounded flat prior": (
        "y ~ dnorm(m, 1); m ~ dflat() T[-3, 4]", {"y": Y},
        lambda: quadrature(lambda m: rows(norm(Y, m)), (-3, 4)) - math.log(7),
    ),
    "censored": (
        "y ~ dnorm(m, 1) & censored(right = y >= 1); m ~ dnorm(0, 1)", {"y": np.minimum(Y, 1)},
        lambda: quadrature(lambda m: rows(np.where(Y < 1, norm(Y, m), stats.norm.logsf(1, m))) + norm(m), (-4, 4)),
    ),
    "lognormal": (
        "y ~ dlnorm(m, 1); m ~ dnorm(0, 2)", {"y": np.exp(Y)}, lambda: gaussian(Y, np.eye(20) + 4) - Y.sum(),
    ),
    "cutpoints": ("k ~ dordlogit(0, cut); cut ~ dnorm(0, 1.5)", {"k": K}, lambda: cutpoints((0, 1.5), (0, 1.5))),
    "named cutpoints": (
        "k ~ dordlogit(0, c(u, v)); c(u, v) ~ dnorm(0, 1.5)", {"k": K}, lambda: cutpoints((0, 1.5), (0, 1.5)),
    ),
    "unlike cutpoints": (
        "k ~ dordlogit(0, c(u, v)); u ~ dnorm(0.5, 1); v ~ dnorm(0, 2)", {"k": K}, lambda: cutpoints((0.5, 1), (0, 2)),
    ),
    "simplex": (
        "k ~ dcategorical(p); p ~ ddirichlet(c(2, 1, 3))", {"k": K},
        lambda: special.gammaln([9, 6, 11, 6]).sum() - special.gammaln([2, 1, 3, 26]).sum(),
    ),
    "correlation": (
        "c(x, y) ~ multi_normal(c(0, 0), R, c(1, 1)); R ~ dlkjcorr(2)", {"x": X, "y": Y},
        lambda: quadrature(correlated, (-1, 1)),
    ),
    "bounded multivariate prior": (
        "y ~ dnorm(0, m[g]); m[g] ~ multi_normal(c(0, 0), S)",
        {"y": np.r_[Y, Y], "g": [1] * 20 + [2] * 20, "S": np.eye(2)},
        lambda: 2 * quadrature(lambda m: rows(norm(Y, 0, m)) + stats.halfnorm.logpdf(m), (0, 4)),
    ),
    "two modes": (
        MIRRORED, {"y": Y + 2}, lambda: quadrature(lambda b: rows(norm(Y + 2, b**2)) + norm(b, 0.3), (-3, 3)),
    ),
    "mixture": (
        "y ~ dnorm(m[z + 1], 1); z[i] ~ dbern(0.5); vector[2]: m ~ dnorm(0, 3)", {"y": APART},
        lambda: quadrature(
            lambda a, b: rows(np.logaddexp(norm(APART, a), norm(APART, b)) - math.log(2))
            + norm(a, 0, 3) + norm(b, 0, 3),
            (-5, 5), (-5, 5), points=150,
        ),
    ),
    "multilevel": (MULTILEVEL, GROUPED, lambda: two_scales(Z, SAME, 1)),
    "non-centred": (
        "y ~ dnorm(z[g]*tau, 1); z[g] ~ dnorm(0, 1); tau ~ dnorm(0, 1)", GROUPED,
        lambda: over_scale(Z, lambda tau: np.eye(40) + tau**2 * SAME, stats.halfnorm.logpdf, 6),
    ),
    "crossed": (
        "y ~ dnorm(a[g] + b[h], s); a[g] ~ dnorm(0, tau); b[h] ~ dnorm(0, 1); c(s, tau) ~ dexp(1)",
        GROUPED | {"h": H + 1}, lambda: two_scales(Z, SAME, 1.0 * (H[:, None] == H)),
    ),
    "varying slopes": (
        "y ~ dnorm(a[g] + b[g]*x, 1); c(a, b)[g] ~ multi_normal(c(0, 0), R, c(1, 1)); R ~ dlkjcorr(2)",
        GROUPED | {"x": H - 1.5}, lambda: quadrature(np.vectorize(varying_slopes), (-1, 1), points=60),
    ),
    "multilevel counts": (POISSON, {"y": COUNTS, "g": G + 1}, poisson_groups),
    "multilevel chances": (
        "y ~ dbinom(3, p[i]); p[i] ~ dbeta(a, 2); a ~ dexp(1)", {"y": SEEN},
        lambda: quadrature(lambda a: rows(stats.betabinom.logpmf(SEEN, 3, a, 2)) - a, (0, 20)),
    ),
    "sum to zero": (
        "y ~ dnorm(a[g], 1); sum_to_zero[g]: a ~ dnorm(0, tau); tau ~ dexp(1)", GROUPED,
        lambda: over_scale(Z, lambda tau: np.eye(40) + tau**2 * (SAME - 0.1)),
    ),
    "map": (
        "y ~ dnorm(a[g], 1); a[g] ~ dicar(A, tau); tau ~ dexp(1)", GROUPED | {"A": ring()[0]},
        lambda: over_scale(Z, lambda tau: np.eye(40) + tau**2 * ring()[1]),
    ),
    "random walk": (
        "y ~ dnorm(l[t], 1); l[t] ~ dnorm(l[t - 1], q); l[1] ~ dnorm(0, 2); q ~ dexp(1)", {"y": APART, "t": STEPS},
        lambda: over_scale(APART, lambda q: np.eye(20) + 4 + q**2 * (np.minimum.outer(STEPS, STEPS) - 1)),
    ),
    "imputed predictor": (
        "y ~ dnorm(b*x, 1); x ~ dnorm(0, 1); b ~ dnorm(0, 1)", {"y": Y, "x": GAPPY},
        lambda: norm(X[3:]).sum() + quadrature(
            lambda b: rows(norm(Y[3:], b * X[3:])) + rows(norm(Y[:3], 0, np.hypot(1, b))) + norm(b), (-4, 4)
        ),
    ),
    "imputed choice": (
        "y ~ dnorm(b*x, 1); x ~ dbern(0.5); b ~ dnorm(0, 1)", {"y": Y, "x": BINARY},
        lambda: -20 * math.log(2) + quadrature(
            lambda b: rows(norm(Y[3:], b * BINARY[3:])) + rows(np.logaddexp(norm(Y[:3]), norm(Y[:3], b))) + norm(b),
            (-4, 4),
        ),
    ),
    "occupancy": (
        "y ~ dbinom(3, z*p); z[i] ~ dbern(psi); c(p, psi) ~ dunif(0, 1)", {"y": SEEN},
        lambda: quadrature(
            lambda p, psi: rows(np.log(psi * stats.binom.pmf(SEEN, 3, p) + (1 - psi) * (SEEN == 0))),
            (0, 1), (0, 1), points=40,
        ),
    ),
    "change point": (
        "y ~ dnorm(m*(t > k), 1); k ~ discrete_range(1, 19); m ~ dnorm(0, 1)", {"y": Y, "t": STEPS},
        lambda: special.logsumexp([gaussian(Y, np.eye(20) + np.outer(k < STEPS, k < STEPS)) for k in range(1, 20)])
        - math.log(19),
    ),
    "only discrete": (
        "y ~ dbinom(n, 0.3); n ~ discrete_range(1, 12)", {"y": SEEN},
        lambda: special.logsumexp([stats.binom.logpmf(SEEN, n, 0.3).sum() for n in range(1, 13)]) - math.log(12),
    ),
}  # fmt: skip


def assert_near(found, truth, largest_error=0.03):
    assert found["mcse"] < largest_error
    assert found["log_evidence"] == pytest.approx(truth, abs=3 * found["mcse"] + 1e-6)


@pytest.mark.filterwarnings("ignore:.*separate modes.*equally well")
@pytest.mark.parametrize("name", CASES)
def test_evidence_is_within_its_error_of_the_truth(name):
    model, data, truth = CASES[name]
    assert_near(bd.evidence(bd.fit(model, data, seed=1), seed=1), truth())


@pytest.mark.parametrize("fitter", [bd.quap, bd.grid])
def test_constraints_renormalise_a_prior_whatever_the_method(fitter):
    fit = fitter("y ~ dnorm(m, 1); m ~ dnorm(0, 1)", {"y": Y}, constraints={"m": (-0.5, 2)})
    truth = quadrature(lambda m: rows(norm(Y, m)) + stats.truncnorm.logpdf(m, -0.5, 2), (-0.5, 2))
    assert_near(bd.evidence(fit, seed=1), truth)


def test_nuts_bridges_two_modes(monkeypatch):
    model, data, truth = CASES["two modes"]
    fit = bd.fit(model, data, seed=1)
    monkeypatch.setattr(fit_module, "_METHODS", ())
    assert_near(bd.evidence(fit, seed=1), truth())


def test_the_stated_error_is_the_spread_between_seeds():
    model, data, truth = CASES["multilevel counts"]
    fit = bd.fit(model, data, seed=1)
    found = np.array([bd.evidence(fit, n=2000, seed=seed) for seed in range(12)])
    assert 0.5 < math.sqrt(np.mean(np.square((found[:, 0] - truth()) / found[:, 1]))) < 1.6


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("m ~ dflat()", "'m' is flat"),
        ("m ~ dflat() T[0, ]", "'m' is flat"),
        ("m ~ custom(-m^2)", "'m' is custom"),
        ("m <- a - b; c(a, b) ~ dnorm(0, 1); m ~ dnorm(0, 1)", "density for 'a'"),
        ("m <- l[t]; l[t] ~ dnorm(l[t - 1], 1); l[1] ~ dflat()", "'l' is improper"),
    ],
)
def test_a_prior_that_is_not_known_to_be_proper_is_refused(lines, said):
    fit = bd.quap(f"y ~ dnorm(m, 1); {lines}", {"y": Y, "t": STEPS})
    with pytest.raises(bd.BayesError, match=said):
        bd.evidence(fit)


def test_a_prior_that_uses_the_outcome_is_warned_of():
    with pytest.warns(bd.BayesWarning, match=r"mean\(y\).*twice"):
        bd.evidence(bd.quap("y ~ dnorm(m, 1); m ~ dnorm(mean(y), 1)", {"y": Y}), seed=1)


@pytest.mark.parametrize("lines", ["log(y) ~ dnorm(m, 1)", "z <- log(y); z ~ dnorm(m, 1)"])
def test_a_transformed_outcome_has_its_own_evidence_and_says_so(lines):
    with pytest.warns(bd.BayesWarning, match="not for the data on its own scale"):
        found = bd.evidence(bd.quap(f"{lines}; m ~ dnorm(0, 2)", {"y": np.exp(Y)}), seed=1)
    assert_near(found, CASES["normal mean"][2]())


def test_a_prior_that_reaches_invalid_arguments_is_warned_of():
    with pytest.warns(bd.BayesWarning, match=r"about [45]\d% of the prior"):
        bd.evidence(bd.quap("y ~ dnorm(0, 2*s); s ~ dcauchy(0, 1)", {"y": Y}), seed=1)


@pytest.mark.parametrize(
    "prior",
    [
        "corr_matrix[4]: u ~ dlkjcorr(1.5)",
        "cholesky_factor_corr[3]: u ~ lkj_corr_cholesky(2)",
        "simplex[3]: u ~ dbeta(2, 2)",
        "sum_to_zero[4]: u ~ dstudent(4, 0, 1)",
        "ordered[3]: u ~ dnorm(v, 1); v ~ dnorm(0, 1)",
        "ordered[3]: u ~ dnorm(c(1, 0, -1), 1)",
        "u ~ dunif(0, v); v ~ dexp(1)",
    ],
)
@pytest.mark.filterwarnings("ignore:.*no outcome depends on it")
def test_a_prior_that_the_data_never_meet_changes_nothing(prior):
    model, data, truth = CASES["normal mean"]
    assert_near(bd.evidence(bd.fit(f"{model}; {prior}", data, seed=1), seed=1), truth())


def test_more_than_two_mirrored_modes_are_warned_of():
    model = "y ~ dnorm(m[z], 1); z[i] ~ dcategorical(c(1, 1, 1)/3); {}[3]: m ~ dnorm(0, 4)"
    data = {"y": np.r_[Y - 4, X, Y + 4]}
    in_order = bd.evidence(bd.quap(model.format("ordered"), data), seed=1)
    with pytest.warns(bd.BayesWarning, match="more than one mode"):
        fit = bd.quap(model.format("vector"), data)
    with pytest.warns(bd.BayesWarning, match="may have missed others"):
        assert bd.evidence(fit, seed=1)["log_evidence"] == pytest.approx(in_order["log_evidence"], abs=0.02)


def test_the_bayes_factor_of_a_correlation():
    data = {"x": X, "y": Y}
    apart = bd.quap("y ~ dnorm(m, 1); x ~ dnorm(u, 1); c(m, u) ~ dnorm(0, 2)", data)
    found = bd.bayes_factor(bd.quap(CASES["correlation"][0], data), apart, seed=1)
    truth = CASES["correlation"][2]() - CASES["normal mean"][2]() - gaussian(X, np.eye(20) + 4)
    assert found["bayes_factor"] == pytest.approx(math.exp(truth), abs=3 * found["mcse"])
    assert found["log_bayes_factor"] == pytest.approx(truth, abs=3 * found["log_mcse"])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("log(y) ~ dnorm(m, 1)", "values of"),
        ("x ~ dnorm(m, 1)", "values of"),
        ("y | x > 2 ~ dnorm(m, 1)", "they score"),
        ("y ~ dpois(exp(m))", "a probability"),
        ("y ~ dnorm(m, 1) & weights(x)", "weight 'y' differently"),
        ("y ~ dnorm(m, 1); x ~ dnorm(m, 1)", "data differ"),
    ],
)
@pytest.mark.filterwarnings("ignore::bayesdsl.BayesWarning")
def test_a_bayes_factor_needs_the_same_data(line, said):
    data = {"y": [1, 4, 2, 3], "x": [2, 3, 3, 5]}
    plain, other = (bd.quap(f"{own}; m ~ dnorm(0, 1)", data) for own in ("y ~ dnorm(m, 1)", line))
    with pytest.raises(bd.BayesError, match=said):
        bd.bayes_factor(plain, other)
