"""What bayesdsl is timed on."""

import statistics
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from formula_models import MODELS, simulate
from lazy_modules import JAX_INTERNALS

import bayesdsl as bd
from bayesdsl.compiler.transform.discrete.marginal import continuous

REFITS = 15
# They are reported with the result.
warnings.simplefilter("ignore", bd.BayesWarning)


def lazy_imports(task):
    package = Path(bd.__file__).parent
    paths = [path.relative_to(package.parent).with_suffix("") for path in sorted(package.rglob("[!_]*.py"))]
    ours = [".".join(path.parts) for path in paths if "plots" not in path.parts]
    others = ["scipy.special", "scipy.linalg", "scipy.sparse.csgraph", "threadpoolctl", "pandas", "platformdirs"]
    return [*ours, *JAX_INTERNALS, *others]


def seconds_of(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def quap(trial, model, **options):
    from jax import monitoring

    events = []
    monitoring.register_event_duration_secs_listener(lambda event, seconds, **details: events.append(event))
    text, data = trial.problem(model, **options)
    with trial.timed():
        fitted = bd.quap(text, data)
    result = {"compilations": sum("compile" in event for event in events)}
    changed = [{name: column * (1 + step / 100) for name, column in data.items()} for step in range(REFITS)]
    if model == "height":
        result["refit_seconds"] = statistics.median(seconds_of(bd.quap, text, other) for other in changed)
    return result | {"mode": fitted.coef.to_dict(), "sd": bd.precis(fitted)["sd"].to_dict()}


def ulam(trial, model):
    return sampled_by(bd.ulam, trial, model)


def fit(trial, model):
    return sampled_by(bd.fit, trial, model)


def sampled_by(fitter, trial, model):
    text, data = trial.problem(model)
    with trial.timed():
        fitted = fitter(text, data, seed=trial.seed)
    return sampled(fitted)


def formula(trial, model):
    (text, family), data = MODELS[model], simulate(trial.data_seed)
    with trial.timed():
        began = time.perf_counter()
        written = bd.glimmer(text, data, family)
        writing = time.perf_counter() - began
        fitted = bd.fit(written, data, seed=trial.seed)
    return sampled(fitted) | {"writing": writing}


def sampled(fitted):
    # Effective draws are counted over the continuous parameters, as the peers' are.
    sample, names = fitted.posterior, continuous(fitted.program).outputs
    draws = {name: sample.draws[name].reshape(sample.chains, -1, *sample.draws[name].shape[1:]) for name in names}
    divergences = int(np.sum(sample.statistics.get("diverging", 0)))
    return details(fitted) | {"draws": draws, "divergences": divergences, "claimed_ess": least_ess(fitted)}


def least_ess(fitted):
    return float(bd.precis(fitted, depth=3, pars=list(continuous(fitted.program).outputs))["ess_bulk"].min())


def details(fitted):
    return {"method": fitted.method, "warnings": [warning.problem for warning in fitted.warnings]}


def fit_alone(trial, model, **options):
    text, data = trial.problem(model, **options)
    with trial.timed():
        fitted = bd.fit(text, data, seed=trial.seed)
    return details(fitted) | {"ess": least_ess(fitted)}


def after_a_fit(trial, model, column):
    """The first call of each function, and what NumPy takes to draw and exponentiate an array of draws by rows."""
    text, data = trial.problem(model)
    with trial.timed():
        fitted = bd.fit(text, data, seed=trial.seed)
    shape, rng = (4000, len(data["y"])), np.random.default_rng(0)
    seconds = {"numpy": min(seconds_of(lambda: np.exp(rng.standard_normal(shape))) for _ in range(3))}
    seconds |= {name: seconds_of(getattr(bd, name), fitted) for name in ("precis", "sim", "waic", "psis", "diagnose")}
    return {"calls": seconds | {"contrast": seconds_of(bd.contrast, fitted, {column: 1}, {column: 0})}}


def questions(trial, steps):
    """Forecasts of each length from three models of time, and a contrast that moves a hidden state."""
    rng = np.random.default_rng(0)
    data = {"t": np.arange(1, 101), "x": rng.integers(2, size=100), "y": rng.normal(size=100).cumsum()}
    level = "y ~ dnorm(z[t], s); z[t] ~ dnorm(z[t - 1]{}, q); z[1] ~ dnorm(0, 5); c(s, q) ~ dlnorm(-1, 0.3)"
    models = {
        "local level": level.format(""),
        "GARCH": "y ~ dnorm(0, sqrt(h[t])); h[1] <- 1; h[t] <- 1 + a*y[t - 1]^2 + b*h[t - 1]; c(a, b) ~ dunif(0, 0.5)",
        "moving average": "y ~ dnorm(m[t], 1); m[t] <- b*e[t - 1]; e[t] <- y[t] - m[t]; m[1] <- 0; b ~ dunif(-1, 1)",
    }
    with trial.timed():
        fits = {name: bd.fit(text, data, seed=trial.seed) for name, text in models.items()}
        driven = bd.fit(level.format(" + b*x") + "; b ~ dnorm(0, 1)", data, seed=trial.seed)

    def forecast(fitted, count):
        return min(seconds_of(bd.sim, fitted, {"t": 101 + np.arange(count)}) for _ in range(2))

    forecasts = {name: [forecast(fitted, count) for count in steps] for name, fitted in fits.items()}
    return {"forecasts": forecasts, "contrast": seconds_of(bd.contrast, driven, {"x": 1}, {"x": 0})}


def growth(trial, model, sizes):
    """At each size: the least seconds to compile and for one gradient, and the peak of memory over both."""

    def compiled(problem):
        """The gradient is derived at its first use."""
        found = bd.compile_model(*problem)
        found.value_and_grad(np.zeros(found.size))
        return found

    def figures(problem):
        ready = compiled(problem)
        point = np.random.default_rng(0).normal(0, 0.1, ready.size)
        gradient = min(seconds_of(ready.value_and_grad, point) for _ in range(20))
        compiling = min(seconds_of(compiled, problem) for _ in range(3))
        tracemalloc.start()
        compiled(problem)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return [1e3 * compiling, 1e3 * gradient, peak / 1e6]

    problems = [trial.problem(model, **size) for size in sizes]
    with trial.timed():
        return {"figures": [figures(problem) for problem in problems]}


def read_data(trial):
    import pandas as pd

    table = pd.DataFrame(trial.problem("grouped_logistic", rows=1_000_000)[1]).round(4)
    table["group"] = "group " + table["group"].astype(str)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "rows.csv", index=False)
        with trial.timed():
            bd.read_data(path)
        return {"pandas_seconds": seconds_of(pd.read_csv, path)}
