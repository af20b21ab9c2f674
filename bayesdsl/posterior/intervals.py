"""Intervals of draws."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl.arguments import probability
from bayesdsl.errors import BayesError, listing
from bayesdsl.posterior.draws import Draws

if TYPE_CHECKING:
    import pandas as pd


def _array(x: Any) -> np.ndarray:
    if isinstance(x, Mapping):
        if len(x) != 1:
            raise BayesError(
                f"these draws have several names, {listing(x)}",
                hint=f"choose one, as in draws['{next(iter(x), 'mu')}']",
            )
        x = next(iter(x.values()))
    try:
        array = np.asarray(x, dtype=float)
    except (TypeError, ValueError):
        hint = "pass an array with the draws first, such as extract_samples(fit)['a']"
        raise BayesError(f"an interval needs draws, not a {type(x).__name__}", hint=hint) from None
    if not array.ndim or not array.size:
        raise BayesError("an interval needs an array of draws, with the draws first")
    return array


def PI(x: Any, prob: float = 0.89) -> np.ndarray:
    """The percentile interval along the first axis, with equal mass in each tail. Its shape is (2, ...)."""
    tail = (1 - probability(prob)) / 2
    with np.errstate(invalid="ignore"):
        return np.asarray(np.quantile(_array(x), [tail, 1 - tail], axis=0))


def HPDI(x: Any, prob: float = 0.89) -> np.ndarray:
    """The narrowest interval that holds `prob` of the draws, along the first axis. Its shape is (2, ...)."""
    ranked = np.sort(_array(x), axis=0)
    count = len(ranked)
    gap = min(max(1, round(count * probability(prob))), count - 1)
    with np.errstate(invalid="ignore"):
        first = np.nan_to_num(ranked[gap:] - ranked[: count - gap], nan=np.inf).argmin(0)[None]
    ends = np.concatenate([np.take_along_axis(ranked, first + offset, 0) for offset in (0, gap)])
    return np.where(np.isnan(ranked[-1]), np.nan, ends)


def _labels(x: Any) -> Any:
    """What the columns are called: in a table, or on the axes of `Draws`. New rows have the index of their table."""
    import pandas as pd

    if not isinstance(x, Draws):
        return getattr(x, "columns", None)
    (axes,) = x.axes.values()
    levels = [pd.Index(dim.own_names or dim.keys or range(dim.size), name=dim.column) for dim in axes]
    if not any(dim.own_names or dim.keys for dim in axes):
        return None
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)


def _with_mean(x: Any, prob: float, interval: Callable[[Any, float], np.ndarray]) -> pd.DataFrame:
    import pandas as pd

    array = _array(x)
    columns = array.reshape(len(array), -1)
    lower, upper = interval(columns, prob)
    return pd.DataFrame({"mean": columns.mean(0), "lower": lower, "upper": upper}, _labels(x))


def mean_hdi(x: Any, prob: float = 0.89) -> pd.DataFrame:
    """The mean and the narrowest interval of each column of draws."""
    return _with_mean(x, prob, HPDI)


def mean_pi(x: Any, prob: float = 0.89) -> pd.DataFrame:
    """The mean and the percentile interval of each column of draws.

    Given `Draws` with one name, the rows keep their labels. So `new.join(mean_pi(sim(fit, new)))` sets the predictions
    beside the new rows.
    """
    return _with_mean(x, prob, PI)
