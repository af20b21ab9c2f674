"""NumPy and JAX give one value for every primitive, on awkward inputs too."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bayesdsl.graph import arrays
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import apply, placeholder
from bayesdsl.graph.op import OPS

AWKWARD = [np.nan, -np.inf, -1e100, -750, -3, -2.5, -1, -0.5, 0, 1e-100, 0.3, 1, 2, 7.5, 750, 1e100, np.inf]
INPUTS = dict.fromkeys(["add", "sub", "mul", "div", "pow", "atan2", "max", "min", "lt", "le", "eq"], 2)
INPUTS |= {"gammainc": 2, "gammaincc": 2, "betainc": 3, "where": 3}


def in_both(outputs, inputs):
    plan = Plan(outputs)
    with jax.enable_x64():
        traced = jax.jit(lambda x: jax_ops.trace(plan, x)).lower(inputs).compile({"xla_backend_optimization_level": 0})
        return [x[0] for x in plan.over_draws({}, 1, inputs)], [np.asarray(x) for x in traced(inputs)]


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.elementwise])
def test_elementwise(name):
    # JAX sums a series whose length grows with the shapes.
    values = [x for x in AWKWARD if abs(x) != 1e100] if "inc" in name else AWKWARD
    columns = np.array(list(itertools.product(values, repeat=INPUTS.get(name, 1)))).T
    node = apply(name, *(placeholder(place, x.shape) for place, x in enumerate(columns)))
    assert_allclose(*in_both([node], dict(enumerate(columns))), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        arrays.sum_over,
        arrays.cumsum,
        arrays.cholesky,
        lambda x: arrays.cumsum(arrays.reshape(x, (x.size,))),
        lambda x: arrays.cumsum(arrays.reshape(x, (x.size,)), backwards=True),
        lambda x: arrays.peak(x, 1),
        lambda x: arrays.matmul(x, x),
        lambda x: arrays.solve(x, arrays.transpose(x)),
        lambda x: arrays.solve(x, arrays.transpose(x), transposed=True),
    ],
)
@pytest.mark.parametrize("size", [3, 9])
def test_whole_arrays(function, size):
    x, matrices = placeholder("x", (size, size)), []
    for value, place in itertools.product([np.nan, np.inf, -np.inf, -3, 0.5], [(0, 0), (1, 1), (2, 1), (1, 2)]):
        matrices.append(np.eye(size) + 1)
        matrices[-1][place] = value
    plan = Plan([function(x)])
    with jax.enable_x64():
        traced = jax.jit(lambda x: jax_ops.trace(plan, {"x": x})[0])
        assert_allclose(plan.over_draws({"x": np.array(matrices)}, 20)[0], [traced(x) for x in matrices], atol=1e-12)


def test_an_index_that_names_no_element():
    x, index = placeholder("x", (3, 2)), placeholder("index", (5,))
    taken = arrays.take(x, index)
    inputs = {"x": np.arange(6.0).reshape(3, 2), "index": np.array([2, 3, -1, np.inf, 0])}
    for value, slope in in_both([taken, *gradient(taken, [x])], inputs):
        assert_allclose(value[:, 1], [5, np.nan, np.nan, np.nan, 1])
        assert_allclose(slope[:, 0], [1, 0, 1])


def test_the_gamma_functions_below_zero():
    x, at = placeholder("x", (4,)), np.array([-30.25, -2.5, -1e-3, 0.7])
    value = apply("lgamma", x)
    (slope,) = gradient(value, [x])
    expected = [special.gammaln(at), special.digamma(at), special.polygamma(1, at)]
    for got in in_both([value, slope, *gradient(slope, [x])], {"x": at}):
        assert_allclose(got, expected, rtol=1e-10)


@pytest.mark.parametrize("name", ["log", "log1p", "softplus", "logistic", "lgamma"])
def test_long_arrays_lose_no_digits(name):
    sizes = np.concatenate([np.logspace(-300, 300, 1201), np.linspace(0.01, 40, 2000), 1 + np.logspace(-15, 0, 100)])
    at = np.concatenate([sizes, -sizes, AWKWARD])
    plain, traced = in_both([apply(name, placeholder("x", at.shape))], {"x": at})
    assert_allclose(
        traced, plain, **{"rtol": 1e-13, "atol": 1e-12} if name == "lgamma" else {"rtol": 2e-15, "atol": 1e-300}
    )


@pytest.mark.parametrize("name", ["log", "log1p", "softplus", "logistic"])
def test_jax_can_differentiate_long_arrays(name):
    at = np.linspace(0, 3, 2000) + (name == "log") / 10
    x = placeholder("x", at.shape)
    plan, slope = Plan([apply(name, x)]), Plan(gradient(apply(name, x), [x]))
    with jax.enable_x64():
        by_jax = jax.jit(jax.grad(lambda x: jax_ops.trace(plan, {"x": x})[0].sum()))(at)
    assert_allclose(by_jax, slope.over_draws({}, 1, {"x": at})[0][0], rtol=1e-12)
