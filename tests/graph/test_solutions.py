import jax
import numpy as np
import pytest

import bayesdsl as bd
from bayesdsl.engines.density import Density
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.backends.jax_ops import trace
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import constant, placeholder
from bayesdsl.graph.ode.solutions import CAREFUL, Request, solution, with_control
from bayesdsl.graph.ode.systems import System

TIMES = np.array([[0, 0.5, 2, 6], [0, 1, 3, 3]])
WEIGHTS = constant([[0.5, 1, -2, 0.3], [1, 2, 1, 0]])
X = placeholder("x", (4,))
POINTS = np.array([[2, 0.5, 0.9, 10], [1, 1.2, 0.3, 4.0]])


def logistic_growth():
    """One start and one ceiling, and a rate for each system: solved, and in closed form."""
    start, rates, ceiling = arrays.pick(X, 0), arrays.part(X, 1, 3), arrays.pick(X, 3)
    n, r, k = (placeholder(place, ()) for place in range(3))
    node = solution(Request(System([r * n * (1 - n / k)]), bd.FitError("stiff")), TIMES, [start, rates, ceiling])
    exact = ceiling / (1 + (ceiling / start - 1) * maths.exp(-arrays.add_axis(rates) * constant(TIMES)))
    return [arrays.sum_over(WEIGHTS * maths.square(x)) for x in (arrays.reshape(node, TIMES.shape), exact)]


@pytest.mark.parametrize("insists", [True, False])
def test_value_gradient_and_hessian_are_those_of_the_closed_form(insists):
    solved, exact = logistic_growth()
    solved = solved if insists else with_control(solved, CAREFUL)
    for found, expected in zip(*(Density(x, 4).hessians(POINTS) for x in (solved, exact)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def test_jax_agrees():
    solved, exact = (Plan([x, *gradient(x, [X])]) for x in logistic_growth())
    with jax.enable_x64(True):
        found = jax.jit(lambda x: trace(solved, {"x": x}))(POINTS[0])
    for own, expected in zip(found, exact.over_draws({"x": POINTS[:1]}, 1), strict=True):
        np.testing.assert_allclose(own, expected[0], rtol=1e-6)
