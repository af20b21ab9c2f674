"""The book's helpers for changing the scale of a variable."""

import functools
import sys
from typing import Any

import numpy as np

from bayesdsl.distributions.conversion import as_numbers, plain
from bayesdsl.errors import BayesError

# For each rescaling, here and in a model: the summary that is its origin, and the one that gives its unit.
RESCALINGS = {
    "standardize": ("mean", "sd"),
    "scale": ("mean", "sd"),
    "center": ("mean", None),
    "normalize": ("min", "max"),
}
_SUMMARIES: dict[str, Any] = {
    "mean": np.nanmean, "sd": functools.partial(np.nanstd, ddof=1), "min": np.nanmin, "max": np.nanmax,
}  # fmt: skip


def unit_of(name: str, origin: Any, end: Any) -> Any:
    return end - origin if RESCALINGS[name][1] == "max" else end


def _shaped_like(x: Any, values: np.ndarray) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, pandas.Series):
        return pandas.Series(values, x.index, name=x.name)
    if pandas and isinstance(x, pandas.DataFrame):
        return pandas.DataFrame(values, x.index, x.columns)
    return plain(np.asarray(values))


def _varying(function: str, x: Any) -> np.ndarray:
    values = np.atleast_1d(as_numbers(function, "x", x))
    if np.isinf(values).any():
        raise BayesError(f"{function}: x has an infinite value", hint="look for a log of 0 or a division by 0")
    if not np.all(np.fmin.reduce(values, initial=np.inf) < np.fmax.reduce(values, initial=-np.inf)):
        raise BayesError(f"{function} needs at least two different values{' in each column' * (values.ndim > 1)}")
    return values


def _rescaled(name: str, x: Any) -> Any:
    values = _varying(name, x)
    origin, end = (_SUMMARIES[str(summary)](values, 0) for summary in RESCALINGS[name])
    return _shaped_like(x, (values - origin) / unit_of(name, origin, end))


def standardize(x: Any) -> Any:
    """x less its mean, in standard deviations (n - 1). Missing values stay missing; a table goes by column."""
    return _rescaled("standardize", x)


def normalize(x: Any) -> Any:
    """x rescaled to run from 0 to 1. Missing values stay missing; a table goes by column."""
    return _rescaled("normalize", x)


def logit(x: Any) -> Any:
    """The log odds of a probability: infinite at 0 and 1, and NaN outside them."""
    from scipy import special

    return _shaped_like(x, special.logit(as_numbers("logit", "x", x)))


def inv_logit(x: Any) -> Any:
    """The probability with these log odds."""
    from scipy import special

    return _shaped_like(x, special.expit(as_numbers("inv_logit", "x", x)))
