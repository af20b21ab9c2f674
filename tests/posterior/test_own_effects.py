"""psis where each row has an effect of its own, against leave-one-out by closed forms and by quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesdsl as bd
from bayesdsl.errors import holding_warnings
from bayesdsl.posterior.pointwise import observations
from bayesdsl.posterior.scores.own_effects import integrated_blocks

ROWS = 12
IDS = np.arange(1, ROWS + 1)
RNG = np.random.default_rng(0)
SIZES = RNG.choice([10, 25, 35], ROWS)
SURVIVED = np.append(RNG.binomial(SIZES[:-1], special.expit(RNG.normal(1, 1.5, ROWS - 1))), SIZES[-1])
VALUES = RNG.normal(0, 2, ROWS)
COUNTS = RNG.poisson(np.exp(RNG.normal(3, 2, ROWS)))
DATA = {"id": IDS, "N": SIZES, "S": SURVIVED, "y": VALUES, "count": COUNTS, "x": RNG.normal(size=ROWS)}
SCORES = np.linspace(-9, 9, 6001)


def integrated(model, draws, data=DATA):
    """For each row that has one, the log likelihood without its effect, under the given draws of the parameters."""
    program = bd.compile_model(model, data)._program
    (outcome, *_), count = observations(program).values(), len(next(iter(draws.values())))
    blocks = integrated_blocks(program, outcome, program.variable_draws(draws), count)
    return {row: logs for rows, block in blocks for row, logs in zip(rows, block, strict=True)}


def near(values, spread):
    return values + spread * np.random.default_rng(1).normal(size=(40, *np.shape(values)))


def over_a_normal(log_likelihood, mean, sd):
    logs = log_likelihood(mean + sd * SCORES[:, None]) + stats.norm.logpdf(SCORES)[:, None]
    return special.logsumexp(logs, 0) + np.log(SCORES[1] - SCORES[0])


ODDS = special.logit((SURVIVED + 0.5) / (SIZES + 1))
RATES, SHARES = np.exp(near(np.log(COUNTS + 0.5), 0.05)), special.expit(near(ODDS, 0.3))
BINOMIAL = over_a_normal(lambda a: stats.binom.logpmf(SURVIVED, SIZES, special.expit(a)), 1, 1.5)
HEAVY = stats.t(2).ppf((np.arange(200_000) + 0.5) / 200_000)[:, None]


@pytest.mark.parametrize(
    ("model", "draws", "expected"),
    [
        ("S ~ dbinom(N, p); logit(p) <- a[id]; a[id] ~ dnorm(1, 1.5)", near(ODDS, 0.5), BINOMIAL),
        ("S ~ dbinom(N, p); logit(p) <- 1 + 1.5*a[id]; a[id] ~ dnorm(0, 1)", near(ODDS / 1.5, 0.5), BINOMIAL),
        ("S ~ binomial_logit(N, e[id]); e <- 1 + 1.5*a; vector[12]:a ~ dnorm(0, 1)", near(ODDS / 1.5, 0.5), BINOMIAL),
        ("S ~ dbinom(N, a[id]); a[id] ~ dbeta(0.7, 0.4)", SHARES, stats.betabinom.logpmf(SURVIVED, SIZES, 0.7, 0.4)),
        ("count ~ dpois(a[id]); a[id] ~ dgamma(0.5, 0.01)", RATES, stats.nbinom.logpmf(COUNTS, 0.5, 0.01 / 1.01)),
        ("y ~ dnorm(a[id], 0.001); a[id] ~ dnorm(x, 2)", near(VALUES, 1), stats.norm.logpdf(VALUES, DATA["x"], 2)),
        ("y ~ dcauchy(a[id], 0.2); a[id] ~ dcauchy(0, 1)", near(VALUES, 0.3), stats.cauchy.logpdf(VALUES, 0, 1.2)),
        (
            "y ~ dlaplace(a[id], 0.5); a[id] ~ dnorm(0, 2)",
            near(VALUES, 0.5),
            over_a_normal(lambda a: stats.laplace.logpdf(VALUES, a, 0.5), 0, 2),
        ),
        (
            "y ~ dnorm(a[id], 1); a[id] ~ dnorm(0, 2) T[0, ]",
            np.abs(near(VALUES, 0.5)),
            stats.skewnorm.logpdf(VALUES, 2, scale=5**0.5),
        ),
        (
            "S ~ binomial_logit(N, a[id]); a[id] ~ dstudent(2, 0, 1)",
            near(ODDS, 0.5),
            np.log(stats.binom.pmf(SURVIVED, SIZES, special.expit(HEAVY[50::100])).mean(0)),
        ),
    ],
)
def test_the_integral_for_each_family(model, draws, expected):
    found = integrated(model, {"a": draws})
    assert_allclose([found[row].mean() for row in range(ROWS)], expected, atol=0.01)
    assert max(logs.std() for logs in found.values()) < 0.02


def test_a_correlated_effect_is_integrated_given_the_others():
    covariance, a = 2 * np.exp(-np.abs(IDS[:, None] - IDS) / 3), near(VALUES, 0.5)
    model = "y ~ dnorm(a[id], 0.5); vector[12]:a ~ multi_normal(0, K)"
    found, precision = integrated(model, {"a": a}, DATA | {"K": covariance}), np.linalg.inv(covariance)
    law = stats.norm(a - a @ precision / np.diag(precision), np.sqrt(0.25 + 1 / np.diag(precision)))
    assert_allclose([found[row] for row in range(ROWS)], law.logpdf(VALUES).T, atol=1e-3)


def test_one_of_a_rows_two_effects_is_integrated_given_the_other():
    model = "y ~ dnorm(v[id, 1] + x*v[id, 2], 0.5); matrix[12, 2]:v ~ dnorm(0, 2)"
    v = near(np.zeros((ROWS, 2)), 1)
    law = stats.norm(v[..., 0], np.sqrt(0.25 + 4 * DATA["x"] ** 2))
    found = integrated(model, {"v": v})
    assert_allclose([found[row] for row in range(ROWS)], law.logpdf(VALUES).T, atol=1e-3)


@pytest.mark.parametrize(
    ("lines", "rows"),
    [
        ("y ~ dnorm(a[g], 1)", range(4, ROWS)),
        ("y ~ dnorm(a[id] - mean(a), 1)", []),
        ("y ~ dnorm(a[id] + a[1], 1)", []),
        ("y ~ dnorm(softmax(a), 1)", []),
        ("y ~ dnorm(a[id], 1); x ~ dnorm(a[id], 1)", []),
        ("y ~ dnorm(a[id], 1); x | id < 4 ~ dnorm(a[id], 1)", range(3, ROWS)),
        ("y | id > 9 ~ dnorm(a[id], 1); y | id <= 9 ~ dnorm(a[1], 1)", range(9, ROWS)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no line covers some rows")
def test_only_an_effect_that_nothing_else_uses_is_integrated(lines, rows):
    data = DATA | {"g": [1, 1, 2, 2, *IDS[4:]]}
    assert sorted(integrated(lines + "; vector[12]:a ~ dnorm(0, 1)", {"a": near(VALUES, 1)}, data)) == list(rows)


@pytest.mark.parametrize(
    "lines", ["logit(p) <- a[id]; a[id] ~ dnorm(m, s)", "logit(p) <- m + s*z[id]; z[id] ~ dnorm(0, 1)"]
)
def test_psis_of_a_multilevel_model_is_exact_leave_one_out(lines):
    fit = bd.fit(f"S ~ dbinom(N, p); {lines}; m ~ dnorm(0, 1.5); s ~ dlnorm(0.3, 0.3)", DATA, seed=1)
    m, s = (x.ravel() for x in np.meshgrid(np.linspace(-3, 5, 40), np.exp(np.linspace(-1, 1.6, 30))))
    a = np.linspace(-25, 25, 1001)
    rows = stats.norm.pdf(a, m[:, None], s[:, None]) @ stats.binom.pmf(SURVIVED, SIZES, special.expit(a)[:, None]) / 20
    weights = stats.norm.pdf(m, 0, 1.5) * stats.norm.pdf(np.log(s), 0.3, 0.3) * rows.prod(1)
    table = bd.psis(fit, pointwise=True)
    assert_allclose(table["psis"], 2 * np.log(weights @ (1 / rows) / weights.sum()), atol=0.15)
    assert table["k"].max() < 0.6
    assert not [finding for finding in bd.diagnose(fit) if finding.kind == "influence"]


def test_many_rows_with_effects_of_their_own():
    y = np.random.default_rng(2).normal(0, 2, 300)
    fit = bd.quap("y ~ dnorm(a[id], 0.5); a[id] ~ dnorm(m, 2); m ~ dnorm(0, 1)", {"y": y, "id": np.arange(300)})
    precision = 1 + 299 / 4.25
    exact = stats.norm.logpdf(y, (y.sum() - y) / 4.25 / precision, np.sqrt(4.25 + 1 / precision))
    table = bd.psis(fit, pointwise=True, seed=1)
    assert_allclose(table["psis"], -2 * exact, atol=0.06)
    assert table["psis"].sum() == pytest.approx(-2 * exact.sum(), abs=0.4)


def test_a_vague_effect_that_hardly_moves_its_likelihood():
    """Nearly every draw fits its row perfectly, so the plain weights look even."""
    with holding_warnings():
        fit = bd.fit("y ~ bernoulli_logit(a[id]); a[id] ~ dnorm(0, 30)", {"y": [0, 1, 1], "id": [1, 2, 3]}, seed=1)
    assert bd.psis(fit)["psis"] == pytest.approx(6 * np.log(2), abs=0.03)
