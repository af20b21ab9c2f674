"""Recurrences and banded factors, held to dense linear algebra and to JAX's own derivatives of it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesdsl.graph import arrays
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.loops.recurrences import Edge, band_factor, recurrence
from bayesdsl.graph.node import apply, constant, placeholder


def check(results, x, dense):
    """The value, the gradient and a Hessian's product, in both libraries."""
    rng = np.random.default_rng(0)
    points, along = rng.uniform(-1, 1, (3, *x.shape)), rng.normal(size=x.shape)
    total = arrays.sum_over(apply("sin", arrays.stack(results, 0)))
    slope = gradient(total, [x])[0]
    plan = Plan([total, slope, gradient(arrays.sum_over(slope * constant(along)), [x])[0]])

    def truth(point):
        return jnp.sin(dense(point)).sum()

    with jax.enable_x64():
        wanted = jax.jit(lambda at: [truth(at), *jax.jvp(jax.grad(truth), [at], [along])])(points[2])
        traced = jax.jit(lambda at: jax_ops.trace(plan, {"x": at}))(points[2])
    for found, in_jax, want in zip(plan.over_draws({"x": points}, 3), traced, wanted, strict=True):
        assert_allclose([found[2], in_jax], [want, want], atol=1e-10)


@pytest.mark.parametrize("shape", [(5,), (2, 4)])
def test_a_recurrence_of_two_states(shape):
    edges, x = [Edge(0, 1, 1), Edge(1, 0, 0), Edge(1, 1, 2)], placeholder("x", (5, *shape))
    rows = [arrays.pick(x, k, 0) for k in range(5)]

    def dense(x):
        states = [[0, 0], [0, 0]]
        for step in range(shape[-1]):
            states[0].append(x[0, ..., step] + x[2, ..., step] * states[1][-1])
            states[1].append(x[1, ..., step] + x[3, ..., step] * states[0][-1] + x[4, ..., step] * states[1][-2])
        return jnp.array([own[2:] for own in states])

    check(recurrence(rows[:2], dict(zip(edges, rows[2:], strict=True))), x, dense)


@pytest.mark.parametrize("width", [1, 2])
def test_a_banded_factor(width):
    x = placeholder("x", (width + 1, 6))
    inside = np.arange(6) >= np.arange(width + 1)[:, None]
    band = x * constant(inside) + constant(8 * (np.arange(width + 1)[:, None] == 0))

    def dense(x):
        lower = sum(jnp.diag(x[k, k:], -k) for k in range(1, width + 1))
        factor = jnp.linalg.cholesky(lower + lower.T + jnp.diag(x[0] + 8))
        return jnp.concatenate([jnp.diag(factor, -k) for k in range(width + 1)])

    check(band_factor([arrays.pick(band, k, 0) for k in range(width + 1)]), x, dense)
