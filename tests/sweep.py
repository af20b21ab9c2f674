"""Fits generated multilevel models, and reports those that go wrong: python tests/sweep.py --cases 0 300

A finding is an error, a fit that does not finish, a truth far outside a posterior that gave no warning or, with
`--against-nuts`, a posterior that differs from a long run of NUTS. Warnings are listed, and are not findings.
"""

import argparse
import collections
import signal
import sys
import time
import warnings

from multilevel_models import disagreement, random_multilevel

import bayesdsl as bd

SECONDS_FOR_A_CASE = 120
# In standard errors. A sweep makes about a hundred thousand comparisons.
FARTHEST = 5.5


def examine(case, options):
    """The fit, its seconds of CPU, and what is wrong with it."""
    started = time.process_time()
    fit = getattr(bd, options.engine)(case.text, case.data, seed=1)
    seconds, table = time.process_time() - started, bd.precis(fit)
    if fit.warnings:
        return fit, seconds, []
    gaps = {name: abs(table.loc[name, "mean"] - value) / table.loc[name, "sd"] for name, value in case.truth.items()}
    findings = [f"'{name}' is {gap:.1f} sds from the truth" for name, gap in gaps.items() if not gap < FARTHEST]
    if options.against_nuts and (fit.method != "nuts"):
        reference = bd.ulam(case.text, case.data, draws=3000, adapt_delta=0.95, seed=2)
        gap, name = disagreement(fit, reference)
        if gap > FARTHEST and not reference.warnings:
            findings.append(f"'{name}' is {gap:.1f} standard errors from NUTS")
    return fit, seconds, findings


def give_up(*_):
    raise TimeoutError(f"unfinished after {SECONDS_FOR_A_CASE} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs=2, default=(0, 300), metavar=("FIRST", "END"))
    parser.add_argument("--engine", choices=("fit", "ulam"), default="fit")
    parser.add_argument("--against-nuts", action="store_true")
    parser.add_argument("--all", action="store_true", help="list every case")
    options, tally = parser.parse_args(), collections.Counter()
    warnings.simplefilter("ignore", bd.BayesWarning)
    warnings.simplefilter("error", RuntimeWarning)
    signal.signal(signal.SIGALRM, give_up)
    for number in range(*options.cases):
        case = random_multilevel(number)
        signal.alarm(SECONDS_FOR_A_CASE)
        try:
            fit, seconds, findings = examine(case, options)
            tally[fit.method + " with a warning" * bool(fit.warnings)] += 1
            notes = [f"{fit.method} in {seconds:.2f} s", *fit.reason.split("; ")[1:]]
            notes += [warning.problem[:60] for warning in fit.warnings]
            is_notable = fit.warnings or options.all
        except Exception as error:
            findings, notes, is_notable = [f"{type(error).__name__}: {error}"], [], True
        signal.alarm(0)
        tally["findings"] += len(findings)
        if findings or is_notable:
            print(f"{'FINDING ' * bool(findings)}{number} ({case.title}): {'; '.join(findings + notes)}", flush=True)
    print(dict(tally))
    return int(tally["findings"] > 0)


if __name__ == "__main__":
    sys.exit(main())
