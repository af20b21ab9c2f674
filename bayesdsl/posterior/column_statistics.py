"""The mean, sd, interval and text histogram of each column of draws."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.posterior.intervals import HPDI

Array = np.ndarray
_BARS, _PLAIN_BARS = "▁▂▃▄▅▆▇█", "_.:-=+*#"
_BINS = 12
_BLOCK_ELEMENTS = 1 << 17


@dataclass(frozen=True)
class SummaryOptions:
    """Which centre and which interval. The interval leaves out twice `tail` of the mass."""

    tail: float
    is_narrowest: bool = False
    is_median: bool = False

    @property
    def columns(self) -> list[str]:
        ends = [f"{round(100 * share, 8):g}%" for share in (self.tail, 1 - self.tail)]
        if self.is_narrowest:
            ends = [f"{round(100 * (1 - 2 * self.tail), 8):g}% {side}" for side in ("lower", "upper")]
        return ["median" if self.is_median else "mean", "sd", *ends]


def _sorted_blocks(values: Array) -> Iterator[Array]:
    """Some columns at a time, as sorted rows. Sorting them in the cache is quicker than `numpy.quantile`."""
    width = max(8, _BLOCK_ELEMENTS // max(len(values), 1))
    for start in range(0, values.shape[1], width):
        block = np.array(values[:, start : start + width].T, float, order="C")
        block.sort()
        yield block


@np.errstate(all="ignore")
def _of_sorted(block: Array, wanted: SummaryOptions) -> Array:
    if not (count := block.shape[1]):
        return np.full((4, len(block)), math.nan)
    mean, places = block.mean(1), np.array([0.5, wanted.tail, 1 - wanted.tail]) * (count - 1)
    gaps, below, above = (
        block - mean[:, None],
        block[:, np.floor(places).astype(int)],
        block[:, np.ceil(places).astype(int)],
    )
    ends = np.where(below == above, below, below + places % 1 * (above - below))
    ends[np.isnan(block[:, -1])] = math.nan
    median, *interval = ends.T
    if wanted.is_narrowest:
        interval = list(HPDI(block.T, 1 - 2 * wanted.tail))
    return np.vstack([median if wanted.is_median else mean, np.sqrt(np.vecdot(gaps, gaps) / (count - 1)), *interval])


def moments(values: Array, wanted: SummaryOptions) -> Array:
    """For draws by columns, four rows: the centre, the sd, and the ends of the interval."""
    return np.hstack([np.zeros((4, 0)), *(_of_sorted(block, wanted) for block in _sorted_blocks(values))])


def described(values: Array, wanted: SummaryOptions) -> list[list[Any]]:
    """For each column, the same of the values that are not missing, and their histogram."""
    try:
        _BARS.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
        bars = _BARS
    except (UnicodeEncodeError, LookupError):
        bars = _PLAIN_BARS
    rows = []
    for block in _sorted_blocks(values):
        for column, figures in zip(block, _of_sorted(block, wanted).T, strict=True):
            if not np.isfinite(figures[:2]).all():
                figures, column = _of_sorted(column[None, ~np.isnan(column)], wanted)[:, 0], column[np.isfinite(column)]
            rows.append([*figures, _histogram(column, bars)])
    return rows


def _histogram(ranked: Array, bars: str) -> str:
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
