"""Recursions that are solved in a quicker form, against a plain loop."""

import numpy as np
import pytest
from scipy import stats

import bayesdsl as bd
from bayesdsl.fitting.problem import read_problem
from bayesdsl.graph.node import ordered

STEPS, LAGS = 40, 20
RNG = np.random.default_rng(0)
Y, WEIGHTS = RNG.normal(1, 0.5, (2, STEPS)), RNG.dirichlet(np.ones(LAGS))
DATA = {"y": Y.ravel(), "g": np.repeat([1, 2], STEPS), "t": np.tile(np.arange(STEPS) + 1, 2), "w": WEIGHTS}

# The lines, the value at each step after the starts, how many starts there are, and whether a loop remains.
CASES = {
    "square": ("x[g, t] <- sqrt(a + b*x[g, t - 1]^2)", lambda a, b, x: np.sqrt(a + b * x[-1] ** 2), 1, False),
    "two squares": (
        "x[g, t] <- sqrt(a + b*x[g, t - 1]^2 + 0.1*x[g, t - 2]^2)",
        lambda a, b, x: np.sqrt(a + b * x[-1] ** 2 + 0.1 * x[-2] ** 2),
        2,
        False,
    ),
    "square and itself": (
        "x[g, t] <- sqrt(a + b*x[g, t - 1]^2 + 0.1*x[g, t - 1])",
        lambda a, b, x: np.sqrt(a + b * x[-1] ** 2 + 0.1 * x[-1]),
        1,
        True,
    ),
    "log": ("x[g, t] <- exp(a + b*log(x[g, t - 1]))", lambda a, b, x: np.exp(a + b * np.log(x[-1])), 1, False),
    "window": (
        f"x[g, t] <- a + tanh(b*sum(w*x[g, (t - 1):(t - {LAGS})]))",
        lambda a, b, x: a + np.tanh(b * WEIGHTS @ x[: -LAGS - 1 : -1]),
        LAGS,
        True,
    ),
    "window with unknown weights": (
        f"x[g, t] <- a + tanh(sum(b^(1:{LAGS})*x[g, (t - 1):(t - {LAGS})]))",
        lambda a, b, x: a + np.tanh(b ** np.arange(1, LAGS + 1) @ x[: -LAGS - 1 : -1]),
        LAGS,
        True,
    ),
    "window from the oldest, beside a lag": (
        f"x[g, t] <- a + tanh(b*sum(w*x[g, (t - {LAGS}):(t - 1)]))*x[g, t - 2]",
        lambda a, b, x: a + np.tanh(b * WEIGHTS @ x[-LAGS:]) * x[-2],
        LAGS,
        True,
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("reads_a_window", [False, True])
def test_the_density_and_its_slope_are_those_of_a_loop(name, reads_a_window):
    rule, step, starts, is_looped = CASES[name]
    # A square forgets the sign of its start, which the first row must still have.
    sign = -1 if name in ("square", "two squares") else 1
    first = LAGS if reads_a_window else 0
    mean = f"sum(w*x[g, (t - 1):(t - {LAGS})])" if reads_a_window else "x[g, t]"
    text = f"y | t > {first} ~ dnorm({mean}, 1); x[g, 1:{starts}] <- {sign}*a; {rule}; c(a, b) ~ dunif(0, 1)"

    def truth(a, b):
        x = [sign * a] * starts
        while len(x) < STEPS:
            x.append(step(a, b, np.array(x)))
        means = np.convolve(x, WEIGHTS, "valid")[:-1] if reads_a_window else x
        return stats.norm.logpdf(Y[:, first:], means).sum()

    compiled = bd.compile_model(text, DATA)

    def with_jacobian(point):
        a, b = (float(compiled.constrain(point)[key]) for key in "ab")
        return truth(a, b) + np.log(a * (1 - a) * b * (1 - b))

    assert compiled.log_density({"a": 0.3, "b": 0.6}) == pytest.approx(truth(0.3, 0.6))
    point = np.array([0.2, -0.4])
    slopes = [(with_jacobian(point + h) - with_jacobian(point - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(compiled.value_and_grad(point)[1], slopes, rtol=1e-5)
    nodes = ordered(read_problem(text, DATA).program.terms[0].nodes())
    assert [len(node.inputs) < LAGS for node in nodes if node.op == "loop"] == [True] * is_looped
