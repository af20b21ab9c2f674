"""The book's helpers for changing the scale of a variable."""

import sys
from typing import Any

import numpy as np

from bayesdsl.distributions.conversion import as_numbers, plain
from bayesdsl.errors import BayesError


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


def standardize(x: Any) -> Any:
    """x less its mean, in standard deviations (n - 1). Missing values stay missing; a table goes by column."""
    values = _varying("standardize", x)
    return _shaped_like(x, (values - np.nanmean(values, 0)) / np.nanstd(values, 0, ddof=1))


def normalize(x: Any) -> Any:
    """x rescaled to run from 0 to 1. Missing values stay missing; a table goes by column."""
    values = _varying("normalize", x)
    above_least = values - np.nanmin(values, 0)
    return _shaped_like(x, above_least / np.nanmax(above_least, 0))


def logit(x: Any) -> Any:
    """The log odds of a probability: infinite at 0 and 1, and NaN outside them."""
    from scipy import special

    return _shaped_like(x, special.logit(as_numbers("logit", "x", x)))


def inv_logit(x: Any) -> Any:
    """The probability with these log odds."""
    from scipy import special

    return _shaped_like(x, special.expit(as_numbers("inv_logit", "x", x)))
