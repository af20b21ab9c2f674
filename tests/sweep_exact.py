"""Fits generated models, and judges each fit against its true posterior: python tests/sweep_exact.py --cases 0 500

A finding is a fit that is wrong and gave no warning, a crash, or a fit that does not finish. Warnings and refusals are
listed, and are not findings.
"""

import argparse
import ast
import collections
import hashlib
import os
import signal
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from exact_models import random_case
from exact_quadrature import Marginal

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.errors import BayesError

SECONDS_FOR_A_CASE = 180
# In standard errors. A sweep makes about ten thousand comparisons.
FARTHEST = 5.0
# The error in a probability that may be the quadrature's.
ALLOWANCE = 0.002
ESS_FOR_LEVEL = {0.025: "ess_tail", 0.25: "ess_bulk", 0.5: "ess_bulk", 0.75: "ess_bulk", 0.975: "ess_tail"}
SWITCHED_OFF = {None: (), "hmc": ("importance", "collapse"), "nuts": ("importance", "collapse", "short_chains")}


@dataclass(frozen=True)
class Verdict:
    """`outcome` is right, wrong, warned but right, warned and wrong, or refused."""

    outcome: str
    method: str
    seconds: float
    notes: list[str]


def draws_of(fit, name):
    """The draws of a scalar, or of an element such as level[1] of a vector that is labelled from 1."""
    variable, _, label = name.rstrip("]").partition("[")
    draws = np.asarray(bd.extract_samples(fit)[variable])
    return draws[:, int(label) - 1] if label else draws


def disagreements(fit, truth):
    """A sentence for each parameter whose share of draws below a true quantile is too far out for its reported ESS."""
    sentences = []
    for name, marginal in truth.items():
        draws, gaps = draws_of(fit, name), []
        for level, column in ESS_FOR_LEVEL.items():
            # Antithetic chains have a bulk ESS above their length, which holds for means and not for quantiles.
            ess = min(fit.convergence.loc[name, column], len(draws))
            share = np.mean(draws < marginal.quantile(level))
            gaps.append(((abs(share - level) - ALLOWANCE) / np.sqrt(level * (1 - level) / ess), share, level))
        gap, share, level = max(gaps, key=lambda entry: np.nan_to_num(entry[0], nan=np.inf))
        if not gap < FARTHEST:
            sentences.append(
                f"'{name}' has {share:.1%} below its {level:.1%} point "
                f"({gap:.1f} standard errors; median {np.median(draws):.3g} for {marginal.quantile(0.5):.3g})"
            )
    return sentences


def quiet_fit(case, seed, engine="fit", method=None):
    """The fit by `fit` or `ulam`, with its warnings recorded and not raised. `method` switches off cheaper ones."""
    with warnings.catch_warnings(), switches.disabled(*SWITCHED_OFF[method]):
        warnings.simplefilter("ignore", bd.BayesWarning)
        return getattr(bd, engine)(case.text, case.data, seed=seed)


def judge(case, seed, engine="fit", method=None, cache=None):
    """Fits the case, and gives the Verdict on that fit. `cache` is a folder for truths."""
    truth, started = cached_truth(case, cache), time.perf_counter()
    try:
        fit = quiet_fit(case, seed, engine, method)
    except BayesError as error:
        return Verdict("refused", "none", time.perf_counter() - started, [error.problem])
    seconds, errors = time.perf_counter() - started, disagreements(fit, truth)
    outcomes = ("warned but right", "warned and wrong") if fit.warnings else ("right", "wrong")
    notes = errors + [warning.problem[:80] for warning in fit.warnings]
    return Verdict(outcomes[bool(errors)], fit.method, seconds, notes)


def cached_truth(case, folder):
    """The case's truth, kept in the folder under a hash of its model, its data and the code that works it out."""
    if folder is None:
        return case.truth
    digest = hashlib.sha256(case.text.encode())
    for column in case.data.values():
        digest.update(np.asarray(column).tobytes())
    for source in sorted(Path(__file__).parent.glob("exact_*.py")):
        digest.update(ast.dump(ast.parse(source.read_text())).encode())
    path = Path(folder) / f"{digest.hexdigest()[:24]}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renaming keeps a sweep that runs beside this one from reading half a file.
        partial = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(partial, **{name: np.r_[each.mean, each.sd, each.quantiles] for name, each in case.truth.items()})
        partial.replace(path)
    with np.load(path, allow_pickle=False) as rows:
        return {name: Marginal(row[0], row[1], row[2:]) for name, row in rows.items()}


def give_up(*_):
    raise TimeoutError(f"unfinished after {SECONDS_FOR_A_CASE} s")


def print_tally(verdicts):
    for method in [*sorted({verdict.method for verdict in verdicts}), "all"]:
        chosen = [verdict for verdict in verdicts if method in (verdict.method, "all")]
        counts = collections.Counter(verdict.outcome for verdict in chosen)
        listed = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
        print(f"{method}: {listed}; {sum(verdict.seconds for verdict in chosen):.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs=2, default=(0, 500), metavar=("FIRST", "END"))
    parser.add_argument("--only", type=int, nargs="+", metavar="N", help="these cases, in place of a range")
    parser.add_argument("--engine", choices=("fit", "ulam"), default="fit")
    parser.add_argument("--method", choices=("hmc", "nuts"), help="switch off the methods that fit tries before it")
    parser.add_argument("--cache", metavar="DIR", help="keep the truths in this folder")
    parser.add_argument("--all", action="store_true", help="list every case")
    options, verdicts, findings = parser.parse_args(), [], []
    warnings.simplefilter("error", RuntimeWarning)
    signal.signal(signal.SIGALRM, give_up)
    for number in options.only or range(*options.cases):
        case, started = random_case(number), time.perf_counter()
        signal.alarm(SECONDS_FOR_A_CASE)
        try:
            verdict = judge(case, number, options.engine, options.method, options.cache)
        except Exception as error:
            verdict = Verdict("crashed", "none", time.perf_counter() - started, [f"{type(error).__name__}: {error}"])
        signal.alarm(0)
        verdicts.append(verdict)
        is_finding = verdict.outcome in ("wrong", "crashed")
        findings += [number] * is_finding
        if verdict.outcome != "right" or options.all:
            notes = "; ".join([f"{verdict.outcome}, {verdict.method} in {verdict.seconds:.2f} s", *verdict.notes])
            print(f"{'FINDING ' * is_finding}{number} ({case.title}): {notes}", flush=True)
    print_tally(verdicts)
    print("findings:", *findings or ["none"])
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
