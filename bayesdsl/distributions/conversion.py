"""Numbers on their way into and out of the functions that users call on arrays."""

from typing import Any

import numpy as np

from bayesdsl.errors import BayesError


def as_numbers(function: str, name: str, value: Any) -> np.ndarray:
    """Floats, with NaN for a missing value."""
    try:
        array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
    except ValueError:
        raise BayesError(f"{function}: the rows of {name} must be numbers, and all of one length") from None
    if array.dtype.kind in "biuf":
        return np.asarray(array, float)
    return np.array([_as_number(function, name, item) for item in array.flat], float).reshape(array.shape)


def _as_number(function: str, name: str, item: Any) -> float:
    # pandas' missing value is known by name, so that pandas need not be imported.
    if item is None or type(item).__name__ == "NAType":
        return np.nan
    if isinstance(item, str | bytes):
        raise BayesError(f"{function}: {name} must be numbers, not text such as {str(item)[:30]!r}")
    if isinstance(item, complex | np.datetime64 | np.timedelta64) or not hasattr(item, "__float__"):
        raise BayesError(f"{function}: {name} must be numbers, not {type(item).__name__}")
    try:
        return float(item)
    except (TypeError, ValueError, OverflowError):
        raise BayesError(f"{function}: {name} holds a value that is not one number, or is too large") from None


def plain(values: np.ndarray) -> float | np.ndarray:
    return values if values.ndim else float(values)
