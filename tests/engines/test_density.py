import subprocess
import sys

import numpy as np
import pytest
import threadpoolctl

import bayesdsl as bd
from bayesdsl import switches, threads
from bayesdsl.engines.density import Density
from bayesdsl.engines.optimise import newton
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.jax_ops import trace
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.node import placeholder
from bayesdsl.graph.rewrite import fusion, linear_maps

PRIORS = "; u[g] ~ dnorm(0, s); v[h] ~ dnorm(0, 1); c(a, b) ~ dnorm(0, 1); s ~ dexp(1)"
LIKELIHOODS = [
    "k ~ dpois(exp(a + b*x - u[g] + x*v[h]/3 + z))",
    "k ~ dbinom(9, inv_logit(exp(v[h])*(u[g] - a) + b*x))",
    "z ~ dstudent(4, a + X %*% w + u[g] - b*x*v[h], s); vector[3]:w ~ dnorm(0, 1)",
    "r ~ dordlogit(a*x + b*z + u[g] + v[h], cuts); cuts ~ dnorm(0, 2)",
    "z ~ dnorm(M[g, 1] + M[g, 2]*x + u[g]*v[h] + a, exp(b*x)); matrix[40, 2]:M ~ dnorm(0, 1)",
]


def rows(count):
    rng = np.random.default_rng(0)
    counts = {name: 1 + rng.permutation(count) % size for name, size in (("g", 40), ("h", 7), ("k", 6), ("r", 4))}
    return counts | {"x": rng.normal(size=count), "z": rng.normal(size=count), "X": rng.normal(size=(count, 3))}


@pytest.mark.parametrize("count", [60, 3000])
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_fused_predictors_and_blocks_of_rows_change_no_derivative(likelihood, count, monkeypatch):
    monkeypatch.setattr(fusion, "_BLOCK_ROWS", 700)
    quick = bd.compile_model(likelihood + PRIORS, rows(count))._unconstrained[1]
    points, directions = 0.3 * np.random.default_rng(1).normal(size=(2, 20, quick.size))
    inputs = {"x": points.repeat(20, 0), "v": np.tile(directions, (20, 1))}
    values, slopes, products = quick.structure.curvature.over_draws(inputs, 400, dict(enumerate(quick.constants)))
    wanted = values[::20], slopes[::20], products.reshape(20, 20, -1)
    for found, want in zip(quick.curvatures(points, directions), wanted, strict=True):
        np.testing.assert_allclose(found, want, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(quick.values(points), wanted[0], rtol=1e-12)
    single = quick.column_slopes(np.float32)(points.T.astype(np.float32))
    assert single.dtype == np.float32
    np.testing.assert_allclose(single.T, wanted[1], atol=1e-4 * np.abs(wanted[1]).max())
    with switches.disabled("fuse_predictors"):
        plain = bd.compile_model(likelihood + PRIORS, rows(count))._unconstrained[1]
        np.testing.assert_allclose(plain.values(points), wanted[0], rtol=1e-12)
    steps = [[step.op for step in density._evaluators.value.plan.steps] for density in (quick, plain)]
    assert "linear" in steps[0] and "take" not in steps[0] and "linear" not in steps[1]


@pytest.mark.parametrize("noise", ["s", "se"])
@pytest.mark.parametrize(("level", "spread", "is_used"), [(0, 1, 1), (170, 1, 1), (1e6, 1, 0), (0, 1e-6, 0)])
def test_crossed_effects_become_a_quadratic_form_only_where_it_is_accurate(noise, level, spread, is_used):
    rng = np.random.default_rng(0)
    g, h, x, se = rng.integers(300, size=6000), rng.integers(90, size=6000), *rng.uniform(0.5, 2, (2, 6000))
    truth = {"a": level, "b": 0.5, "u": rng.normal(size=300), "v": rng.normal(size=90), "s": spread}
    mean, sd = level + 0.5 * x + truth["u"][g] - x * truth["v"][h], spread * (se if noise == "se" else 1)
    data = {"y": rng.normal(mean, sd), "x": x, "g": g, "h": h, "se": sd * np.ones(6000)}
    model = bd.compile_model(f"y ~ dnorm(a + b*x + u[g] - x*v[h], {noise})" + PRIORS.replace("0, s", "0, 1 + s"), data)
    quick, point = model._unconstrained[1], model.unconstrain(truth)
    points = point + 0.01 * spread * rng.normal(size=(5, len(point)))
    with switches.disabled("fuse_predictors"):
        wanted = Density(quick.node, quick.size).gradients(points)
    values, slopes = quick.gradients(points)
    np.testing.assert_allclose(values, wanted[0], rtol=1e-10)
    np.testing.assert_allclose(slopes, wanted[1], atol=1e-6 * np.abs(wanted[1]).max())
    assert (quick._evaluators.value.plan.widest < 6000) == is_used


def test_draws_may_overwrite_their_points():
    x = placeholder("x", (900,))
    plan = Plan([arrays.part(x, 600, 900), arrays.part(x, 0, 600) * 2, x])
    for count in (1, 5000):
        points = np.random.default_rng(0).normal(size=(count, 900))
        wanted = [points[:, 600:].copy(), 2 * points[:, :600], points.copy()]
        found = plan.over_draws({"x": points}, count, out=plan.outputs_within(points))
        assert all(map(np.array_equal, found, wanted)) and np.shares_memory(found[1], points)


@pytest.mark.parametrize("count", [10, 5000])
def test_a_linear_map_is_the_same_in_jax(count):
    import jax

    rng = np.random.default_rng(0)
    index, weights, x = rng.integers(20, size=(count, 2)), rng.normal(size=(count, 2)), rng.normal(size=20)
    plan = Plan([linear_maps.mapped(linear_maps.LinearMap.of_rows(index, weights, 20), placeholder("x", (20,)))])
    with jax.enable_x64(True):
        for found in (trace(plan, {"x": x})[0], plan.over_draws({"x": x[None]}, 1)[0][0]):
            np.testing.assert_allclose(found, (weights * x[index]).sum(1), atol=1e-12)


def test_a_large_covariance_hangs_with_no_number_of_threads():
    script = """
import warnings, numpy as np, bayesdsl as bd
from concurrent.futures import ThreadPoolExecutor
from bayesdsl import threads
from bayesdsl.engines import density
warnings.simplefilter("ignore")
density._WORTH_COMPILING = 0
t = np.linspace(0, 10, 150)
model = "y ~ multi_normal(0, cov_GPL1(D, height, 1, 0.1)); height ~ dexp(1)"
data = {"y": np.sin(t), "D": abs(t[:, None] - t)}
target = bd.compile_model(model, data)._unconstrained[1]
for count in (1, 2, 9):
    threads.cores = lambda: count
    target.values(np.zeros((300, 1)))
    bd.ulam(model, data, chains=count, cores=count, draws=5, warmup=5)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda _: bd.quap(model, data), range(count)))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_the_search_holds_blas_to_one_thread_and_then_lets_go(monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    seen, directions = set(), newton._directions
    monkeypatch.setattr(newton, "_directions", lambda *given: (seen.update(blas_threads()), directions(*given))[1])
    threads.load_lapack()
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = blas_threads()
        bd.quap("y ~ dnorm(m, s); m ~ dnorm(0, 1); s ~ dexp(1)", {"y": [1, 2, 4]})
        assert seen == before, "a model too small for BLAS to start threads leaves it alone"
        seen.clear()
        bd.quap("y ~ dnorm(m, 1); vector[30]:m ~ dnorm(0, 1)", {"y": np.arange(30)})
        assert seen == {1} and blas_threads() == before
