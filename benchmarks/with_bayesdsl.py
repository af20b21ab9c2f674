"""What bayesdsl is timed on."""

import contextlib
import statistics
import sys
import time
from pathlib import Path
from unittest import mock

import problems
from effective_draws import efficiency
from lazy_modules import JAX_INTERNALS

import bayesdsl as bd

REFITS = 15
COMPILATION_EVENT = "/jax/core/compile/backend_compile_duration"


def lazy_imports(task):
    package = Path(bd.__file__).parent
    paths = [path.relative_to(package.parent).with_suffix("") for path in sorted(package.rglob("[!_]*.py"))]
    ours = [".".join(path.parts) for path in paths if "plots" not in path.parts]
    others = ["scipy.special", "scipy.linalg", "threadpoolctl", "pandas", "platformdirs"]
    # quap never loads arviz-stats, which would only add to its peak memory.
    return [*ours, *JAX_INTERNALS, *others, *(["arviz_stats.base"] if task != "quap" else [])]


def seconds_of(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def quap(trial, model, **size):
    text, data = problems.load(trial.shared, model, **size)
    with trial.timed():
        fitted = bd.quap(text, data)
    return {"mode": fitted.coef.to_dict(), "sd": bd.precis(fitted)["sd"].to_dict()}


def refit(trial):
    from jax import monitoring

    events = []
    monitoring.register_event_duration_secs_listener(lambda event, seconds, **details: events.append(event))
    text, data = problems.height(trial.shared)
    with trial.timed():
        bd.quap(text, data)
    result = {"first_compilations": events.count(COMPILATION_EVENT)}
    steps = range(1, REFITS + 1)
    changes = {
        "prior": [problems.height(trial.shared, prior_mean=178 - step) for step in steps],
        "data": [(text, {name: column * (1 + step / 100) for name, column in data.items()}) for step in steps],
    }
    for change, variants in changes.items():
        events.clear()
        result[f"{change}_seconds"] = statistics.median(seconds_of(bd.quap, *variant) for variant in variants)
        result[f"{change}_compilations"] = events.count(COMPILATION_EVENT)
    return result


def syntax_error(trial):
    with trial.timed(), contextlib.suppress(bd.ParseError):
        bd.Model("height ~ dnorm(mu, sigma")
        raise AssertionError("the unclosed bracket was accepted")
    return {"loaded_jax": "jax" in sys.modules}


def after_quap(trial):
    """The first call of each function, with its default number of draws."""
    text, data = problems.height(trial.shared)
    with trial.timed():
        fitted = bd.quap(text, data)
    return {name: seconds_of(getattr(bd, name), fitted) for name in ("link", "sim", "extract_prior", "precis")}


def ulam(trial, model):
    return sampled_by(bd.ulam, trial, model)


def fit(trial, model):
    return sampled_by(bd.fit, trial, model)


def sampled_by(fitter, trial, model):
    text, data = problems.load(trial.shared, model)
    with trial.timed():
        fitted = fitter(text, data, seed=trial.seed)
    sample = fitted.posterior
    draws = {name: values.reshape(sample.chains, -1, *values.shape[1:]) for name, values in sample.draws.items()}
    details = {"method": fitted.method, "parameters": list(draws)}
    if fitted.method == "importance":
        return details | efficiency(trial, draws, 0, float(bd.precis(fitted, depth=3)["ess_bulk"].min()))
    return details | efficiency(trial, draws, sample.statistics["diverging"].sum())


@contextlib.contextmanager
def sampling_totals():
    """Adds up the time and leapfrog steps after warm-up, by when the search for modes and compilation are over."""
    from bayesdsl.engines.chains import Sampler

    totals, run = {"wall": 0, "cpu": 0, "steps": 0}, Sampler.run

    def timed_run(sampler, iterations, target=None, *rest):
        wall, cpu = time.perf_counter(), time.process_time()
        window = run(sampler, iterations, target, *rest)
        if target is None:
            totals["wall"] += time.perf_counter() - wall
            totals["cpu"] += time.process_time() - cpu
            totals["steps"] += int(window.statistics["n_steps"].sum())
        return window

    with mock.patch.object(Sampler, "run", timed_run):
        yield totals


def gradients(trial, model, iterations, **size):
    text, data = problems.load(trial.shared, model, **size)
    with sampling_totals() as totals, trial.timed():
        bd.ulam(text, data, warmup=iterations, draws=iterations, adapt_delta=0.8, seed=trial.seed)
    return {
        "steps": totals["steps"],
        "microseconds": 1e6 * totals["wall"] / totals["steps"],
        "sampling_busy_cores": totals["cpu"] / totals["wall"],
    }
