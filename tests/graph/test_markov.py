"""The forward algorithm against a plain loop, and its derivatives against JAX's."""

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

from bayesdsl.graph import arrays
from bayesdsl.graph.backends import xla
from bayesdsl.graph.backends.jax_ops import trace
from bayesdsl.graph.backends.plan import Plan, evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import constant, placeholder
from bayesdsl.graph.ops.markov import forward


@pytest.mark.parametrize("shape", [(2, 2, 1, 301, 1), (3, 3, 2, 5, 4)])
def test_totals_and_two_derivatives(shape):
    rng, logs = np.random.default_rng(0), placeholder("x", shape)
    (x, v), weights = rng.normal(size=(2, *shape)), rng.normal(size=shape[1:])
    total = arrays.sum_over(forward(logs) * constant(weights))
    (slope,) = gradient(total, [logs])
    nodes = [forward(logs), slope, gradient(arrays.sum_over(slope * constant(v)), [logs])[0]]
    state, expected = np.zeros_like(x[0, :, :, 0]), []
    for step in np.moveaxis(x, 3, 0):
        expected.append(state := logsumexp(state[:, None] + step, 0))
    with xla.precise():
        derivatives = jax.jit(lambda x: jax.jvp(jax.grad(lambda x: trace(Plan([total]), {"x": x})[0]), (x,), (v,)))(x)
        traced = jax.jit(lambda x: trace(Plan(nodes), {"x": x}))(x)
    found = evaluate(nodes, {"x": np.stack([x, x])}, 2)
    for ours, in_jax, truth in zip(found, traced, [np.stack(expected, 2), *derivatives], strict=True):
        np.testing.assert_allclose(ours[1], truth, atol=1e-9)
        np.testing.assert_allclose(in_jax, truth, atol=1e-9)


def test_a_path_is_kept_however_unlikely_it_is_on_the_way():
    logs = np.where(np.eye(2), 0, -np.inf)[:, :, None, None, None].repeat(40, 3)
    logs[0, 0, 0, :20], logs[1, 1, 0, 20:] = -500, -900
    assert forward(constant(logs)).value[:, 0, -1, 0] == pytest.approx([-10_000, -18_000])
