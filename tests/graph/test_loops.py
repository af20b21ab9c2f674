"""Loops, held to the same arithmetic written out step by step."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesdsl.graph import arrays
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.loops.scan import fold, scan
from bayesdsl.graph.node import apply, constant, placeholder


def written_out(body, starts, sequences, steps, backwards=False):
    states, kept = list(starts), []
    for step in range(steps)[:: -1 if backwards else 1]:
        kept.insert(0 if backwards else step, body(states, [arrays.pick(x, step, 0) for x in sequences]))
        states = kept[0 if backwards else -1][: len(starts)]
    return [arrays.stack(column, 0) for column in zip(*kept, strict=True)]


def last_written_out(body, starts, sequences, steps, backwards=False):
    every = written_out(body, starts, sequences, steps, backwards)
    return [arrays.pick(x, 0 if backwards else steps - 1, 0) for x in every[: len(starts)]] + every[len(starts) :]


def coupled(loop, x, backwards, steps=4):
    a, b, matrix = arrays.pick(x, 0), arrays.part(x, 1, 3), arrays.reshape(arrays.part(x, 3, 7), (2, 2))
    data = constant(np.linspace(-1, 1, 2 * steps).reshape(steps, 2))

    def body(states, rows):
        u, v = states
        mixed = apply("tanh", arrays.matmul(matrix * a, v) + rows[0])
        return [apply("sin", u * a + arrays.sum_over(v)), mixed * u + rows[1], mixed * constant([2, 3])]

    results = loop(body, [a, b], [data * b, data], steps, backwards)
    return sum(arrays.sum_over(apply("cos", result)) for result in results)


def nested(loop, x, backwards):
    def outer(states, rows):
        inner = loop(lambda s, _: [apply("tanh", s[0] * rows[0] + arrays.pick(x, 6))], states, [], 2)
        return [arrays.sum_over(inner[0])]

    return arrays.sum_over(loop(outer, [arrays.pick(x, 5)], [arrays.part(x, 0, 3)], 3, backwards)[0])


def with_two_derivatives(total, x):
    slope = gradient(total, [x])[0]
    return Plan([total, slope, gradient(arrays.sum_over(slope * constant(np.arange(7.0))), [x])[0]])


@pytest.mark.parametrize("model, backwards", [(coupled, False), (coupled, True), (nested, False)])
@pytest.mark.parametrize("loop, plain", [(scan, written_out), (fold, last_written_out)])
def test_values_and_derivatives_in_both_libraries(model, backwards, loop, plain):
    x, points = placeholder("x", (7,)), np.random.default_rng(1).normal(size=(9, 7))
    plan = with_two_derivatives(model(loop, x, backwards), x)
    wanted = with_two_derivatives(model(plain, x, backwards), x).over_draws({"x": points}, 9)
    with jax.enable_x64():
        traced = jax.jit(lambda point: jax_ops.trace(plan, {"x": point}, True))(points[0])
    for found, in_jax, want in zip(plan.over_draws({"x": points}, 9), traced, wanted, strict=True):
        assert_allclose(found, want, atol=1e-10)
        assert_allclose(in_jax, want[0], atol=1e-10)


def test_the_graph_does_not_grow_with_the_steps_and_is_its_own_key():
    x = placeholder("x", (7,))
    short, long, again = (with_two_derivatives(coupled(scan, x, False, steps), x) for steps in (10, 1000, 1000))
    assert len(short.steps) == len(long.steps)
    assert long.key == again.key != short.key
    assert hash(long.key) == hash(again.key)


def test_a_loop_on_data_is_done_at_once():
    assert_allclose(scan(lambda s, r: [2 * s[0] + r[0]], [1], [constant([1, 0, 1])], 3)[0].value, [3, 6, 13])
