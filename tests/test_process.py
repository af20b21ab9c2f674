"""bayesdsl as a guest in the user's process: imports, global settings, threads, compilations and memory."""

import functools
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from cases import GROUPS, KNOWN_NOISE, group_data, known_noise_posterior, line_data
from scipy import stats

import bayesdsl as bd
from bayesdsl.engines import structures
from bayesdsl.graph.backends import xla


def run(script):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_and_a_syntax_error_load_nothing_heavy():
    script = """
        import sys, bayesdsl as bd
        try:
            bd.Model("y ~ dnorm(0, 1")
        except bd.ParseError:
            print([name for name in ("jax", "numpy", "pandas", "scipy") if name in sys.modules])
        try:
            bd.quap("y ~ dnorm(0, 1", {"y": [1]})
        except bd.ParseError:
            print("jax" in sys.modules)
    """
    assert run(script).split() == ["[]", "False"]


def test_every_public_name_can_be_imported():
    assert all(getattr(bd, name).__name__ == name for name in bd.__all__)


def test_global_settings_are_left_alone_and_nothing_is_printed():
    script = """
        import os, jax, matplotlib, numpy as np, bayesdsl as bd
        jax.config.update("jax_debug_nans", True)
        jax.config.update("jax_numpy_rank_promotion", "raise")
        def settings():
            return dict(jax.config.values), os.environ.get("XLA_FLAGS"), np.geterr(), repr(np.random.get_state())
        before = settings()
        model, data = "y ~ dgamma(k, r); k ~ dexp(1); r ~ dexp(1)", {"y": [1, 2, 4, 3, 2]}
        bd.quap(model, data), bd.fit(model, data, seed=1), bd.ulam(model, data, seed=1)
        print(settings() == before, jax.numpy.ones(1).dtype)
    """
    assert run(script) == "True float32"


@pytest.fixture
def compilations(monkeypatch):
    calls, compile_lowered = [], jax.stages.Lowered.compile
    monkeypatch.setattr(structures, "_structures", type(structures._structures)())
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *given: (compile_lowered(*given), calls.append(1))[0])
    return calls


def test_small_work_imports_neither_jax_nor_scipy_stats():
    script = """
        import sys, bayesdsl as bd
        x = bd.standardize(bd.rnorm(50, seed=1))
        model = "y ~ dpois(exp(a + b*x)); c(a, b) ~ dnorm(0, 1)"
        data = {"x": x, "y": bd.rpois(50, 3, seed=2)}
        fits = {"quap": bd.quap(model, data), "fit": bd.fit(model, data, seed=1), "grid": bd.grid(model, data)}
        for fit in fits.values():
            repr(fit), bd.sim(fit), bd.extract_prior(fit), bd.waic(fit), bd.diagnose(fit), bd.kfold(fit, 2)
        bd.compare(fits)
        print([name for name in ("jax", "scipy.stats", "arviz_stats") if name in sys.modules])
    """
    assert run(script) == "[]"


@pytest.mark.parametrize("rows", [40, 3000])
def test_new_numbers_need_no_new_compilation(rows, compilations):
    engine = functools.partial(bd.ulam, seed=1)

    def data(seed):
        return line_data(rows, seed) | {"x": np.random.default_rng(seed).integers(5, size=rows)}

    engine(KNOWN_NOISE, data(1))
    assert len(compilations) == 1
    assert engine(KNOWN_NOISE.replace("(0, 10)", "(3, 0.001)"), data(1)).coef["b"] == pytest.approx(3, abs=0.05)
    assert engine(KNOWN_NOISE, data(2)).coef["b"] == pytest.approx(known_noise_posterior(data(2))[0][1], abs=0.03)
    assert len(compilations) == 1


def test_a_multilevel_model_is_compiled_once(compilations):
    bd.ulam(GROUPS, group_data(1, groups=200), seed=1)
    assert len(compilations) == 1


def test_calibration_and_kfold_of_quap_compile_nothing(compilations):
    bd.calibrate("y ~ dpois(exp(a)); a ~ dnorm(2, 1)", {"y": np.ones(3000)}, bd.quap, n=8, seed=1)
    bd.kfold(bd.quap(KNOWN_NOISE, line_data()), seed=1)
    assert not compilations


def test_an_option_that_xla_rejects_does_no_harm(compilations, monkeypatch):
    monkeypatch.setitem(xla._OPTIONS, "xla_option_of_another_version", True)
    data = line_data()
    np.testing.assert_allclose(bd.ulam(KNOWN_NOISE, data, seed=1).coef, known_noise_posterior(data)[0], atol=0.05)
    assert compilations


def test_fits_from_several_threads_are_right(compilations):
    def task(number):
        data = line_data(30 + number % 2, seed=number)
        fit = (
            bd.quap(KNOWN_NOISE, data)
            if number % 3 == 0
            else (bd.fit, bd.ulam)[number % 3 - 1](KNOWN_NOISE, data, seed=number)
        )
        return fit.coef, known_noise_posterior(data)[0]

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(task, range(18)))
    for number, (found, exact) in enumerate(results):
        assert found.equals(task(number)[0])
        np.testing.assert_allclose(found, exact, atol=0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_500_models_do_not_grow_memory_without_bound():
    script = """
        import gc, numpy as np, bayesdsl as bd
        for number in range(500):
            bd.quap("y ~ dnorm(m, 1); m ~ dnorm(0, 1)", {"y": np.arange(number + 2.0)})
            if number in (199, 499):
                gc.collect()
                print(int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6)
    """
    early, late = map(float, run(script).split())
    # Each compiled model that was kept would add about 1 MB.
    assert late - early < 60


def test_the_compiled_log_posterior():
    data = {"y": np.array([1.0, 3.0])}
    compiled = bd.compile_model("y ~ dnorm(m, s); m ~ dnorm(0, 2); s ~ dcauchy(0, 1)", data)
    natural = stats.norm(1, 2).logpdf(data["y"]).sum() + stats.norm(0, 2).logpdf(1) + stats.halfcauchy.logpdf(2)
    assert compiled.size == 2 and compiled.log_density({"m": 1, "s": 2}) == pytest.approx(natural)
    assert compiled.log_density({"m": 1, "s": -2}) == -np.inf
    x = compiled.unconstrain({"m": 1, "s": 2})
    value, slope = compiled.value_and_grad(x)
    assert compiled.constrain(x) == pytest.approx({"m": 1, "s": 2}) and value == pytest.approx(natural + np.log(2))
    with pytest.raises(bd.BayesError, match="64-bit"):
        compiled.unconstrained_log_density(x)
    with jax.enable_x64(True):
        traced = jax.jit(jax.value_and_grad(compiled.unconstrained_log_density))(x)
        curvature = jax.hessian(compiled.unconstrained_log_density)(x)
    np.testing.assert_allclose(np.append(*traced), np.append(value, slope))
    assert curvature[0, 0] == pytest.approx(-0.75)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_inputs_past_the_limits_are_refused_under_a_memory_cap():
    script = """
        import os, resource
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import bayesdsl as bd
        bd.quap, bd.grid, bd.fit
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        rest = "; y ~ dnorm(m, 1); a ~ dnorm(0, 1)"
        for call in (
            lambda: bd.Model("m <- a" + " + a" * 10**6),
            lambda: bd.Model("m <- " + "(" * 10**4 + "a" + ")" * 10**4),
            lambda: bd.Model("m <- " + "-" * 10**5 + "a"),
            lambda: bd.Model("m <- a" + "^a" * 10**4),
            lambda: bd.fit("vector[1e12]:v ~ dnorm(0, 1); m <- a + sum(v)" + rest, {"y": 1}),
            lambda: bd.fit("matrix[1e4, 1e4]:v ~ dnorm(0, 1); m <- a + sum(v)" + rest, {"y": 1}),
            lambda: bd.fit("m <- a + sum(1:1e11)" + rest, {"y": 1}),
            lambda: bd.quap("vector[5e4]:v ~ dnorm(0, 1); m <- a + sum(v)" + rest, {"y": 1}),
            lambda: bd.grid("m <- a" + rest, {"y": 1}, points=10**10),
            lambda: bd.fit("m <- a" + rest, {"y": 1}, n=10**11),
        ):
            try:
                call()
            except bd.BayesError as error:
                print("limit" in error.message or "nested more than" in error.message)
    """
    assert run(script).split() == ["True"] * 10
