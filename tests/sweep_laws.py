"""Holds generated models to the laws of the log density: python tests/sweep_laws.py --minutes 10 --seed 0

A finding is a wrong answer, or any exception but a BayesError. Refusals are counted apart, and listed by their message.
`--seed S` starts at round S of the cases. A round has each feature alone and every pair, and an odd round adds one
more feature to each. `--case N` runs one case again, and shows its data, its values and any traceback. With
`--questions` the laws are those of the questions about a fit. With `--stan` the law is that of the export to Stan.
"""

import argparse
import collections
import itertools
import re
import sys
import time
import traceback

from laws import checks, questions, stan
from laws.cases import NAMES, ROUND, features_of
from laws.checks import VERDICTS, worst


def heading(seed):
    return f"\n== case {seed}: {' + '.join(features_of(seed))}"


def show_case(seed, check):
    """Prints each variant's verdict and the gravest in full, and returns whether all are right."""
    results = check(seed)
    print(heading(seed))
    for result in results:
        print(str(result).splitlines()[0])
    shown = worst(results)
    print(f"\n{shown}\n\ndata = {shown.written.data}\n\nvalues = {shown.written.values}")
    if isinstance(shown.got, Exception):
        traceback.print_exception(shown.got, file=sys.stdout)
    return shown.verdict == "right"


def print_counts(title, counts):
    print(f"\n{title:42}" + "".join(f"{verdict:>9}" for verdict in VERDICTS))
    for name, count in counts.items():
        print(f"{name:42}" + "".join(f"{count[verdict]:9}" for verdict in VERDICTS))


def sweep(seeds, minutes, check):
    """Prints the findings, the refusals and the counts, and returns whether there was no finding."""
    by_feature, by_variant = collections.defaultdict(collections.Counter), collections.defaultdict(collections.Counter)
    refusals, total, deadline = collections.defaultdict(list), collections.Counter(), time.monotonic() + 60 * minutes
    for seed in seeds:
        results = check(seed)
        gravest = worst(results)
        total[gravest.verdict] += 1
        for name in features_of(seed):
            by_feature[name][gravest.verdict] += 1
        for result in results:
            by_variant[result.variant][result.verdict] += 1
        if gravest.verdict == "refused":
            refusals[re.sub(r"'[^']*'|\d+", "_", gravest.got.message)].append((seed, gravest))
        elif gravest.verdict != "right":
            print(f"{heading(seed)}\n{gravest}", flush=True)
        if time.monotonic() > deadline:
            break
    for cases in sorted(refusals.values(), key=len, reverse=True):
        seed, result = cases[0]
        print(f"{heading(seed)}\n{len(cases)} refused like this ({result.variant}): {result.got.message}")
    print_counts("Cases, by feature", dict(sorted(by_feature.items())) | {"all": total})
    print_counts("Variants", by_variant)
    return not total["wrong"] + total["crashed"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", type=int, nargs="+")
    parser.add_argument("--only", nargs="+", choices=NAMES, metavar="FEATURE", help="cases with one of these features")
    parser.add_argument("--without", nargs="+", choices=NAMES, metavar="FEATURE", default=(), help="cases with none")
    parser.add_argument("--questions", action="store_true", help="the laws of the questions about a fit")
    parser.add_argument("--stan", action="store_true", help="compare with the log density of the Stan program")
    options = parser.parse_args()
    check = (questions if options.questions else stan if options.stan else checks).check
    if options.case:
        return int(sum(not show_case(seed, check) for seed in options.case) > 0)
    wanted, unwanted = set(options.only or NAMES), set(options.without)
    if not wanted - unwanted:
        parser.error("no feature is left")
    seeds = itertools.count(options.seed * len(ROUND))
    seeds = (seed for seed in seeds if wanted & set(features_of(seed)) and not unwanted & set(features_of(seed)))
    return int(not sweep(seeds, options.minutes, check))


if __name__ == "__main__":
    sys.exit(main())
