import numpy as np
import pytest
from scipy import stats

import bayesdsl as bd
from bayesdsl import switches

PRIORS = "; c(a, b) ~ dnorm(0, 1); u[g] ~ dnorm(0, 1); s ~ dexp(1)"


def rows(count):
    rng = np.random.default_rng(0)
    g = rng.permutation(count) % 10
    numbers = dict(zip("xzw", rng.normal(size=(3, count)), strict=True))
    return numbers | {"y": rng.lognormal(size=count), "g": g, "level": np.sin(g), "X": rng.normal(size=(count, 4))}


@pytest.mark.parametrize(
    "likelihood",
    [
        "y ~ dnorm(a + b*x - z/2 + sum(u), s)",
        "y ~ dnorm(a + X %*% v + exp(b)*x + sum(u), s); vector[4]:v ~ dnorm(0, 1)",
        "y ~ dlnorm(a + b*x + s*u[g], exp(w))",
        "y ~ dnorm(a + b*level + (v[g] + b)*x + u[g] + X %*% k, s); v[g] ~ dnorm(0, 1); vector[4]:k ~ dnorm(0, 1)",
        "y ~ dnorm(a + b*x, s*exp(u[g]))",
    ],
)
def test_gaussian_rows_cost_nothing_and_give_the_same_density(likelihood):
    few, many = (bd.compile_model(likelihood + PRIORS, rows(count)) for count in (500, 5000))
    x = np.random.default_rng(1).normal(size=many.size)
    with switches.disabled("cross_products"):
        plain = bd.compile_model(likelihood + PRIORS, rows(5000))
        wanted = np.append(*plain.value_and_grad(x))
    np.testing.assert_allclose(np.append(*many.value_and_grad(x)), wanted, rtol=1e-9)
    assert many._unconstrained[1].work == few._unconstrained[1].work < plain._unconstrained[1].work / 10


def test_nearly_collinear_predictors_and_a_far_outcome_lose_no_accuracy():
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2020, 300)
    y = rng.normal(1e7 + (year - 2005) ** 2, 0.1)
    model = bd.compile_model("y ~ dnorm(a + b*t + c*t^2, 0.1); c(a, b, c) ~ dflat()", {"y": y, "t": year})
    exact = stats.norm.logpdf(y, 1e7 + (year - 2005) ** 2, 0.1).sum()
    assert model.value_and_grad([1e7 + 2005**2, -4010, 1])[0] == pytest.approx(exact, abs=1e-3)
