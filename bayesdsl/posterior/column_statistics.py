"""The mean, sd, interval and text histogram of each column of draws."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

Array = np.ndarray
_BARS, _PLAIN_BARS = "▁▂▃▄▅▆▇█", "_.:-=+*#"
_BINS = 12
_BLOCK_ELEMENTS = 1 << 17


def _sorted_blocks(values: Array) -> Iterator[Array]:
    """Some columns at a time, as sorted rows. Sorting them in the cache is quicker than `numpy.quantile`."""
    width = max(8, _BLOCK_ELEMENTS // max(len(values), 1))
    for start in range(0, values.shape[1], width):
        block = np.array(values[:, start : start + width].T, float, order="C")
        block.sort()
        yield block


@np.errstate(all="ignore")
def _of_sorted(block: Array, tail: float) -> Array:
    if not (count := block.shape[1]):
        return np.full((4, len(block)), math.nan)
    mean, places = block.mean(1), np.array([tail, 1 - tail]) * (count - 1)
    gaps, below, above = (
        block - mean[:, None],
        block[:, np.floor(places).astype(int)],
        block[:, np.ceil(places).astype(int)],
    )
    ends = np.where(below == above, below, below + places % 1 * (above - below))
    ends[np.isnan(block[:, -1])] = math.nan
    return np.vstack([mean, np.sqrt(np.vecdot(gaps, gaps) / (count - 1)), ends.T])


def moments(values: Array, tail: float) -> Array:
    """For draws by columns, four rows: the mean, the sd, and the ends of the percentile interval."""
    return np.hstack([np.zeros((4, 0)), *(_of_sorted(block, tail) for block in _sorted_blocks(values))])


def described(values: Array, tail: float) -> list[list[Any]]:
    """For each column, the same of the values that are not missing, and their histogram."""
    try:
        bars = _BARS.encode(getattr(sys.stdout, "encoding", None) or "utf-8") and _BARS
    except (UnicodeEncodeError, LookupError):
        bars = _PLAIN_BARS
    rows = []
    for block in _sorted_blocks(values):
        for column, figures in zip(block, _of_sorted(block, tail).T, strict=True):
            if not np.isfinite(figures[0]):
                figures, column = _of_sorted(column[None, ~np.isnan(column)], tail)[:, 0], column[np.isfinite(column)]
            rows.append([*figures, _histogram(column, bars)])
    return rows


def _histogram(ranked: Array, bars: Any) -> str:
    """A few whole numbers get a bar each."""
    if not len(ranked):
        return ""
    low, span = ranked[0], ranked[-1] - ranked[0]
    if not span or (span < _BINS and low == math.floor(low) and np.array_equal(ranked, np.floor(ranked))):
        edges = low + np.arange(span + 1)
    else:
        edges = low + span * np.arange(_BINS) / _BINS
    starts = [*ranked.searchsorted(edges).tolist(), len(ranked)]
    counts = [stop - start for start, stop in zip(starts, starts[1:], strict=False)]
    scale = (len(bars) - 1) / max(counts)
    return "".join([bars[math.ceil(scale * count - 0.25)] for count in counts])
