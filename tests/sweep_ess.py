"""Checks that errors over seeds are as small as the reported ESS says: python tests/sweep_ess.py --seeds 20

For each model, and each method that ran, it prints the root mean square over the unwarned fits of the error divided by
the standard error that the ESS implies, for the worst parameter. That is near 1 if the ESS is honest.
"""

import argparse
import collections
import sys
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats
from shaped_posteriors import CASES, shaped_case
from sweep_exact import draws_of, quiet_fit

from bayesdsl.errors import BayesError

TAILS = (0.05, 0.95)
# An honest ESS passes the limit by chance this rarely. With 20 fits, the limit is then 1.7.
FALSE_ALARM_RATE, LEAST_LIMIT = 2e-5, 1.5


@dataclass(frozen=True)
class Calibration:
    """One method's fits of one model. `errors` maps a statistic to its worst root mean square and that parameter."""

    method: str
    unwarned: int
    warned: int
    errors: dict[str, tuple[float, str]]

    @property
    def limit(self):
        return max(np.sqrt(stats.chi2.isf(FALSE_ALARM_RATE, self.unwarned) / self.unwarned), LEAST_LIMIT)

    @property
    def passes(self):
        return all(size <= self.limit for size, _ in self.errors.values())

    def __str__(self):
        sizes = [f"{statistic} {size:.2f} ({name})" for statistic, (size, name) in self.errors.items()]
        limit = f"; {', '.join(sizes)}; limit {self.limit:.2f}" if sizes else ""
        return f"{self.method}: {self.unwarned} unwarned, {self.warned} warned{limit}"


def standardised_errors(fit, truth):
    """{statistic: {parameter: error over its standard error}}, for the mean and each tail."""
    errors = collections.defaultdict(dict)
    for name, marginal in truth.items():
        draws, ess = draws_of(fit, name), fit.convergence.loc[name]
        errors["mean"][name] = (draws.mean() - marginal.mean) / marginal.sd * np.sqrt(ess["ess_bulk"])
        for level in TAILS:
            # The share below the true quantile has a standard error that needs no estimate of the density there.
            share = np.mean(draws < marginal.quantile(level))
            errors[f"{level:.0%}"][name] = (share - level) * np.sqrt(ess["ess_tail"] / (level * (1 - level)))
    return errors


def _worst_root_mean_square(errors_by_fit):
    sizes = {name: np.sqrt(np.mean([errors[name] ** 2 for errors in errors_by_fit])) for name in errors_by_fit[0]}
    return max((np.nan_to_num(size, nan=np.inf), name) for name, size in sizes.items())


def calibrate(name, seeds=20, method="default"):
    """A Calibration for each method that ran on the named model. A refusal counts as a warned fit by method 'none'."""
    case, unwarned, warned = shaped_case(name), collections.defaultdict(list), collections.Counter()
    engine, forced = "ulam" if method == "ulam" else "fit", method if method in ("hmc", "nuts") else None
    for seed in range(1, seeds + 1):
        try:
            fit = quiet_fit(case, seed, engine, forced)
        except BayesError:
            warned["none"] += 1
            continue
        if fit.warnings:
            warned[fit.method] += 1
        else:
            unwarned[fit.method].append(standardised_errors(fit, case.truth))
    calibrations = []
    for ran in sorted({*unwarned, *warned}):
        fits = unwarned[ran]
        errors = {key: _worst_root_mean_square([each[key] for each in fits]) for key in (fits[0] if fits else ())}
        calibrations.append(Calibration(ran, len(fits), warned[ran], errors))
    return calibrations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--method", choices=("default", "hmc", "nuts", "ulam"), default="default")
    options, findings = parser.parse_args(), 0
    warnings.simplefilter("error", RuntimeWarning)
    for name in options.only:
        for calibration in calibrate(name, options.seeds, options.method):
            findings += not calibration.passes
            print(f"{'FINDING ' * (not calibration.passes)}{name}, {calibration}", flush=True)
    print(f"{findings} findings")
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
