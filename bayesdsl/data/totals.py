"""Rows that sum up a table, and are not observations."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bayesdsl.data.cell_types import Cells, as_frame, typed_columns
from bayesdsl.errors import BayesWarning, DataError, counted, listing, warn

Statistic = Callable[[np.ndarray], Any]

_TOTAL = r"(grand |sub-? ?)?totals?|sums?|totale|totaal|totalt|gesamt\w*|insgesamt|summe|somme|suma|soma|итого|合計"
_MEAN = r"means?|averages?|avg|mittelwert|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde"
_SD = r"s\.?d\.?|st(d|andard)?\.? ?dev\w*|std"
# What a row may hold, by its label. A row of totals often has the mean where a sum would make no sense.
_STATISTICS: dict[str, list[Statistic]] = {
    rf"^({_TOTAL}|{_MEAN}|overall|all)($|[ :(.])| ({_TOTAL}|average)$": [np.sum, np.mean],
    r"^median($|[ :(])": [np.median],
    rf"^({_SD}):?$": [np.std, partial(np.std, ddof=1)],
    r"^min(imum)?\W*$": [np.min],
    r"^maximum\W*$": [np.max],
}
_SUMMARY = "(?i)" + "|".join(_STATISTICS)
_IN_SUMMARY = re.compile(rf"{_SUMMARY}|^(s\.?e\.?m?|st\w*\.? ?err\w*|var(iance)?|max|range|n|count)\W*$")
_ONLY_TOTAL = re.compile(rf"(?i)({_TOTAL})\W*(\(.*\))?")
_MOST_CHECKED = 1000


def table_without_totals(columns: Mapping[str, Cells], path: Path, separator: str = "", text: str = "") -> pd.DataFrame:
    """The typed table. Rows that are shown to sum it up are left out, and a last row that may do so is refused."""
    typed = typed_columns(columns, separator, text)
    if rows := _summary_rows(columns, typed, path):
        problem = f"left out {counted(len(rows), 'summary row')} of '{path}' ({listing(rows.values())})"
        warn(BayesWarning(problem, hint="remove such rows from the file, and keep only observations"))
        kept = np.ones(len(next(iter(typed.values()))), bool)
        kept[list(rows)] = False
        typed = typed_columns({name: cells.filter(kept) for name, cells in columns.items()}, separator, text)
    return as_frame(typed)


def _summary_rows(columns: Mapping[str, Cells], typed: Mapping[str, np.ndarray], path: Path) -> dict[int, str]:
    """Their positions and labels. A label alone proves nothing: Total is also a firm, and Average a rating."""
    if not columns or (last := len(first_column := next(iter(columns.values()))) - 1) < 2:
        return {}
    numbers = [values for values in typed.values() if values.dtype.kind in "if"]
    texts = [columns[name] for name, values in typed.items() if values.dtype == object]
    labelled = {row: label for cells in texts for row, label in _labelled_rows(cells).items()}
    closing = {row: labelled[row] for row in sorted(takewhile(labelled.__contains__, range(last, -1, -1)))}
    found = _subtotals(numbers, {row: labelled[row] for row in sorted(labelled.keys() - closing.keys())}, closing)
    observed = np.ones(last + 1, bool)
    observed[[*found, *closing, last]] = False
    for row, label in closing.items():
        named = (statistics for pattern, statistics in _STATISTICS.items() if re.search(pattern, label, re.IGNORECASE))
        statistics, last_group = next(named, []), slice(max(found, default=-1) + 1, min(closing))
        if any(_share(numbers, row, group, statistics) >= 0.5 for group in (observed, last_group)):
            return found | closing
    if total := next(filter(_ONLY_TOTAL.fullmatch, closing.values()), None):
        raise _refusal(path, f"the row '{total}'", "looks like a row of totals")
    unlabelled = any(pc.index(cells, "").as_py() == last for cells in (first_column, *texts))
    if unlabelled and last > 2 and _share(numbers, last, observed, [np.sum, np.mean], rounded=False) > 0.5:
        return found | {last: "the last, with no label"}
    if _sums_up_beyond_chance(numbers):
        raise _refusal(path, "the last row", "holds the totals or means of the rows above it")
    return found


def _subtotals(numbers: list[np.ndarray], labelled: dict[int, str], closing: dict[int, str]) -> dict[int, str]:
    """Of the labelled rows above the table's end, those that sum up their group or the whole table."""
    if not numbers:
        return {}
    others = np.ones(len(numbers[0]), bool)
    others[[*labelled, *closing]] = False
    found, previous = {}, -1
    for row, label in islice(labelled.items(), _MOST_CHECKED):
        groups: list[Any] = [slice(previous + 1, row), *([others] if len(labelled) < 10 else [])]
        statistics: list[Statistic] = [np.sum] if row else [np.sum, np.mean]
        if any(_share(numbers, row, group, statistics, rounded=False) >= 0.5 for group in groups):
            found[row] = label
        previous = row
    return found


def _refusal(path: Path, row: str, reason: str) -> DataError:
    hint = "remove it if it is a summary row of totals, or move it up if it is an observation"
    return DataError(f"{row} of '{path}' {reason}", hint=hint)


def _labelled_rows(cells: Cells) -> dict[int, str]:
    """The rows named as summaries. A label that recurs is a category, unless it says Subtotal."""
    counts = pc.value_counts(cells).flatten()
    single = pc.or_(pc.equal(counts[1], 1), pc.starts_with(counts[0], "sub", ignore_case=True))
    names = counts[0].filter(pc.and_(single, pc.match_substring_regex(counts[0], _SUMMARY)))
    if not len(names):
        return {}
    rows = {int(row): cells[row].as_py() for row in np.flatnonzero(pc.is_in(cells, names))}
    # N, SE and the like count only in a closing block with one of those; Max at its top is somebody's name.
    top = len(cells)
    while top > max(len(cells) - 12, 2) and _IN_SUMMARY.search(cells[top - 1].as_py()):
        top -= 1
    block = {row: cells[row].as_py() for row in range(top, len(cells))}
    if block.get(top) == "Max":
        del block[top]
    return rows | block if rows.keys() & block.keys() else rows


def _share(
    numbers: list[np.ndarray], row: int, others: Any, statistics: list[Statistic], rounded: bool = True
) -> float:
    """The share of the row's numbers that are one of these statistics of the others in their column."""
    agree = []
    for column in numbers:
        value, rest = float(column[row]), column[others].astype(float)
        rest = rest[np.isfinite(rest)]
        if np.isfinite(value) and len(rest) > 1 and not (rest == value).all():
            decimals = len(np.format_float_positional(value).partition(".")[2])
            slack = 0.51 * 10.0**-decimals * (rounded or decimals > 0) + 1e-9 * abs(value)
            with np.errstate(all="ignore"):
                agree.append(any(abs(value - statistic(rest)) <= slack for statistic in statistics))
    return float(np.mean(agree)) if agree else 0.0


def _sums_up_beyond_chance(numbers: list[np.ndarray]) -> bool:
    """Whether the last row sums up the rest, whatever its label. 1, 2 and 3 make 6 too often for that to tell."""
    evidence = []
    for column in numbers:
        value, rest = float(column[-1]), column[:-1].astype(float)
        rest = rest[np.isfinite(rest)]
        with np.errstate(all="ignore"):
            if len(rest) < 2 or not np.isfinite(value):
                continue
            if np.isclose(value, rest.sum(), rtol=1e-9, atol=0) and value > np.abs(rest).max():
                evidence.append(np.count_nonzero(rest) + 3 * (rest % 1).any())
            elif np.isclose(value, rest.mean(), rtol=1e-9, atol=0):
                # A mean gives itself away by having more decimals than any observation.
                decimals = len(np.format_float_positional(value).partition(".")[2])
                evidence.append(len(rest) if decimals and (rest.round(decimals - 1) == rest).all() else 0)
    return 2 * len(evidence) > len(numbers) and bool(sum(evidence) >= 6)
