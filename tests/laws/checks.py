"""Holds the compiler to the laws of the log density.

1. Every spelling gives the generator's answer. The order of rows, labels and lines, the kind of container, and the
   length of an unrelated column change nothing.
2. A whole weight is that many rows.
3. Adding a definition or a lag that nothing uses changes nothing.
"""

import math
import warnings
from dataclasses import dataclass

import bayesdsl as bd
from laws.cases import build
from laws.variants import variants

# A differential equation's solver is the least exact part.
TOLERANCE = 1e-6
VERDICTS = ("right", "refused", "wrong", "crashed")


@dataclass(frozen=True)
class Result:
    variant: str
    written: object
    wanted: float
    # The compiler's log density, or the exception that it raised.
    got: object

    @property
    def verdict(self):
        if isinstance(self.got, Exception):
            return "refused" if isinstance(self.got, bd.BayesError) else "crashed"
        return "right" if math.isfinite(self.got) and abs(self.got - self.wanted) < TOLERANCE else "wrong"

    def __str__(self):
        got = self.got
        if isinstance(got, Exception):
            got = f"{type(got).__name__}: {getattr(got, 'message', got)}"
        return f"{self.verdict} ({self.variant}): wanted {self.wanted}, got {got}\n{self.written.text}"


def log_density(written):
    """The compiler's answer, or its exception. A warning from NumPy counts as an exception."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", RuntimeWarning)
        try:
            return float(bd.compile_model(written.text, written.data).log_density(written.values))
        except Exception as error:
            return error


def check(seed, names=None):
    """A `Result` for each variant of a case. Where the truth is not known, the first answer stands in for it."""
    model, results = build(seed, names=names), []
    wanted = model.log_density() if model.exact else None
    for variant, written in variants(seed, names):
        got = log_density(written)
        if wanted is None and not isinstance(got, Exception):
            wanted = got
        results.append(Result(variant, written, wanted, got))
    return results


def worst(results):
    """The first of the results with the gravest verdict."""
    return max(results, key=lambda result: VERDICTS.index(result.verdict))
