"""Looks for crashes and wrong answers in random models: python tests/fuzz.py --minutes 10 --seed 1

Anything but a result, a BayesError or a BayesWarning is a finding. `--case N` runs one case again, with its traceback.
The checks are also those of test_properties.py.
"""

import argparse
import collections
import contextlib
import os
import random
import re
import signal
import sys
import tempfile
import time
import traceback
import warnings
from dataclasses import replace

import numpy as np
from curve_models import random_curve_case
from discrete_cases import random_discrete_case
from model_generators import TABLE_OF_GROUPS, Row, damage_data, random_case

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.fitting.problem import read_problem
from bayesdsl.fitting.search.modes import lowered_density
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Sample

SECONDS_FOR_A_CASE = 40
MEMORY_BYTES = 12 * 1024**3
DRAWS = 50


@contextlib.contextmanager
def refusal_allowed():
    try:
        yield
    except bd.BayesError as error:
        assert error.message in str(error) or error.line


def assert_same(first, second, what, tolerance=1e-7):
    np.testing.assert_allclose(first, second, rtol=tolerance, atol=tolerance, err_msg=what)


def prior_as_fit(case):
    """Prior draws in the place of a posterior: prediction can then be tested with no fitting."""
    problem = read_problem(case.text, case.data)
    if not problem.program.variables:
        raise bd.BayesError("the model has no parameters")
    draws = {name: np.asarray(x, float) for name, x in bd.extract_prior(case.text, case.data, DRAWS, seed=1).items()}
    return Fit(problem.model, problem.program, Sample(draws, 1, {}, {}), "importance", "drawn from the prior")


def check_density(case, rng):
    """The gradient is the slope of the density, and the optimisations change neither."""
    compiled = bd.compile_model(case.text, case.data)
    numbers = np.random.default_rng(rng.getrandbits(32))
    point, direction = numbers.normal(0, 0.5, (2, compiled.size))
    value, slope = compiled.value_and_grad(point)
    values = compiled.constrain(point)
    natural = compiled.log_density(values)
    if not abs(value) < 1e6:
        return
    assert np.isfinite(natural), "the density is finite only on the unconstrained scale"
    assert np.isfinite(slope).all(), "the density is finite, but its gradient is not"
    with switches.disabled("fuse_links", "merge_rows"):
        plain = bd.compile_model(case.text, case.data)
        plain_value, plain_natural = plain.value_and_grad(point)[0], plain.log_density(values)
    # Without fused links a probability may round to 0 or 1.
    if np.isfinite(plain_value):
        assert_same([value, natural], [plain_value, plain_natural], "the optimisations change the density", 1e-4)
    steps = np.array([1e-4, 1e-6, 1e-8])
    ahead, behind = (compiled.value_and_grad(point + np.outer(sign * steps, direction))[0] for sign in (1, -1))
    if np.isfinite([ahead, behind]).all():
        close = np.isclose((ahead - behind) / (2 * steps), slope @ direction, rtol=1e-3, atol=1e-3)
        assert close.any(), "the gradient is not the slope"


def check_definitions(case, fit, data):
    """link agrees with the generator's own evaluator."""
    post = bd.extract_samples(fit)
    linked = bd.link(fit, data, post=post, vars=list(case.expected))
    draw, data = post.to_frame().iloc[0].to_dict(), data or case.data
    with np.errstate(all="ignore"):
        for name, expected in case.expected.items():
            cells = [
                {key: x if key in TABLE_OF_GROUPS else x[row] for key, x in data.items()}
                for row in range(len(data["real"]))
            ]
            wanted = np.array([expected(Row(row, case.data, draw)) for row in cells])
            assert_same(np.broadcast_to(linked[name][0], wanted.shape), wanted, "link gives the wrong value")


def check_prediction(case, fit, rng):
    rows = [rng.randrange(len(case.data["real"])) for _ in range(rng.choice([1, 2, 3, 5]))] if case.expected else None
    if rows and case.exchangeable:
        check_definitions(case, fit, None)
        check_definitions(case, fit, case.on_rows(rows))
    new = case.on_rows(slice(rng.choice([1, 2, 3, 5])))
    outcomes = ("real", "other", "positive", "share", "count", "binary", "category", "Y", "N")
    predictors = {name: x for name, x in new.items() if name not in outcomes}
    labels = {"g": "dog", "h": 3, "k": 4}
    unseen = {name: np.full(np.shape(x), labels[name]) if name in labels else x for name, x in predictors.items()}
    for data in (None, new, predictors, unseen, damage_data(rng, predictors, case.text)):
        for predict in (bd.link, bd.sim):
            with refusal_allowed():
                groups = "sample" if data is unseen else rng.choice(["error", "sample"])
                predict(fit, data, post=bd.extract_samples(fit), new_groups=groups, seed=1).to_frame()


def check_compiled(case, rng):
    """XLA's gradient and Hessian are NumPy's."""
    # XLA treats long arrays differently.
    long = case.exchangeable and rng.random() < 0.3
    problem = read_problem(case.text, case.on_rows(np.arange(6000) % case.data["N"]) if long else case.data)
    density = lowered_density(replace(problem, program=continuous(problem.program)), Options(merge_from=np.inf))[1]
    points = np.random.default_rng(rng.getrandbits(32)).normal(0, 0.5, (2, density.size))
    wanted, found = density.hessians(points), density._traceable.curvatures(points, np.eye(density.size))
    if np.abs(wanted[0]).max() < 1e5:
        assert np.isfinite(wanted[2]).all(), "the density is finite, but its Hessian is not"
        for first, second in zip(found, wanted, strict=True):
            assert_same(first, second, "XLA and NumPy disagree", 1e-4)


def check_fit(case, method):
    fit = {
        "quap": lambda: bd.quap(case.text, case.data),
        "fit": lambda: bd.fit(case.text, case.data, n=200, seed=1),
        "ulam": lambda: bd.ulam(case.text, case.data, chains=1, draws=DRAWS, warmup=40, max_treedepth=5, seed=1),
    }[method]()
    assert np.isfinite(fit.coef).all(), "an estimate is not finite"
    for use in (bd.precis, lambda fit: bd.waic(fit, n=DRAWS), lambda fit: bd.sim(fit, n=5)):
        with refusal_allowed():
            use(fit)


def any_case(rng):
    share = rng.random()
    return (random_curve_case if share < 0.03 else random_discrete_case if share < 0.06 else random_case)(rng)


def run_case(seed, fit_share):
    """Returns how far the case got."""
    rng = random.Random(seed)
    case, reached = any_case(rng), []
    with refusal_allowed():
        check_density(case, rng)
        reached.append("compiled")
    with refusal_allowed():
        fit = prior_as_fit(case)
        reached.append("drawn from the prior")
        check_prediction(case, fit, rng)
        if np.isfinite(bd.extract_samples(fit).to_frame()).all(axis=None):
            # Unlike a posterior, a prior can put the log likelihood so low that its square overflows.
            with np.errstate(over="ignore", invalid="ignore"):
                bd.waic(fit, outcome=[term.outcome for term in fit.program.likelihood][:1])
    if "compiled" in reached and rng.random() < fit_share:
        method = rng.choice(["XLA", "XLA", "quap", "quap", "ulam", "ulam", "fit"])
        reached.append(f"given to {method}")
        with refusal_allowed():
            check_compiled(case, rng) if method == "XLA" else check_fit(case, method)
    return reached


@contextlib.contextmanager
def no_output():
    """XLA writes to the file descriptors themselves."""
    with tempfile.TemporaryFile() as file:
        sys.stdout.flush()
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
            yield
        finally:
            sys.stdout.flush()
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)
        file.seek(0)
        noise = file.read().decode(errors="replace")
    assert not noise, f"something was printed: {noise[:1500]}"


def kind_of(error):
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if "bayesdsl" in frame.filename] or frames
    place = " < ".join(f"{os.path.basename(frame.filename)}:{frame.name}" for frame in own[:-4:-1])
    words = " ".join(re.sub(r"[\d.]+", "", str(error)).split()[:14]) if isinstance(error, AssertionError) else ""
    return f"{type(error).__name__} {words} at {place}"


def time_out(*_):
    raise TimeoutError(f"no answer in {SECONDS_FOR_A_CASE} s")


def main():
    import resource

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fit-share", type=float, default=0.03, help="the share of valid models that are also fitted")
    parser.add_argument("--case", type=int, nargs="+")
    options = parser.parse_args()
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("ignore", bd.BayesWarning)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))
    signal.signal(signal.SIGALRM, time_out)
    deadline, counts, findings = time.monotonic() + 60 * options.minutes, collections.Counter(), collections.Counter()
    for seed in options.case or range(options.seed * 10**6, sys.maxsize):
        if time.monotonic() > deadline:
            break
        counts["tried"] += 1
        try:
            signal.alarm(SECONDS_FOR_A_CASE)
            with no_output():
                counts.update(run_case(seed, options.fit_share))
        except Exception as error:
            findings[kind := kind_of(error)] += 1
            if options.case or findings[kind] == 1:
                detail = traceback.format_exc(-6) if options.case else str(error)[:400]
                print(f"\n== case {seed}: {kind}\n{detail}\n{any_case(random.Random(seed)).text}", flush=True)
        finally:
            signal.alarm(0)
    print("\n" + ", ".join(f"{count:,} {what}" for what, count in counts.items()))
    for kind, count in findings.most_common():
        print(f"{count:5} {kind}")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
