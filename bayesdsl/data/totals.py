"""Rows that sum up a table or comment on it, and are not observations."""

import re
from collections.abc import Mapping
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bayesdsl.data.cell_types import Cells, as_frame, typed_columns
from bayesdsl.data.spelling import NO_NUMBER, are_numbers, is_number
from bayesdsl.errors import BayesWarning, DataError, counted, listing, warn

_TOTAL = r"(grand |sub-? ?)?totals?|sums?|totale|totaal|totalt|gesamt\w*|insgesamt|summe|somme|suma|soma|итого|合計"
_MEAN = r"means?|averages?|avg|mittelwert|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde"
_SUM_OR_MEAN: list[Any] = [np.sum, np.mean]  # A row of totals often has the mean where a sum would make no sense.
_STATISTICS: dict[str, list[Any]] = {  # What a row may hold, by its label.
    rf"^({_TOTAL}|{_MEAN}|overall|all)($|[ :(.])| ({_TOTAL}|average)$": _SUM_OR_MEAN,
    r"^median($|[ :(])": [np.median],
    r"^(s\.?d|st(d|andard)?\.? ?dev\w*|std)\W*$": [np.std, lambda x: np.std(x, ddof=1)],
    r"^(s\.?e\.?m?|st\w*\.? ?err\w*)\W*$": [lambda x: np.std(x, ddof=1) / len(x) ** 0.5],
    r"^(var|variance|range)\W*$": [np.var, lambda x: np.var(x, ddof=1), np.ptp],
    r"^min(imum)?\W*$": [np.min],
    r"^max(imum)?\W*$": [np.max],
    r"^(valid )?(n|count|obs(ervations)?|sample size|anzahl)\W*$": [len],
}
_MAY_BE_A_NAME = re.compile(r"(?i)|min|max|n|se|var|range|count")
_SOURCE = re.compile(r"(?i)((data )?sources?|(foot)?notes?|n\.?b\.?|quelle|fuente|fonte|bron)\s*:")
_NOTE = re.compile(rf"{_SOURCE.pattern}|[*#†©]|\(.*\)$|n ?= ?\d|(source|note)s?\b")
# Bounds on the chance that an observation agrees with the statistics by accident.
_DOUBTFUL, _UNLIKELY, _BEYOND_CHANCE = 0.02, 0.002, 0.0001
_MOST_CHECKED = 1000


def observations(columns: Mapping[str, Cells], path: Path, separator: str = "", text: str = "") -> pd.DataFrame:
    """The typed table. Notes and summary rows are left out, and a last row that may be either is refused."""
    columns = _without(columns, _notes(list(columns.values()), path), "note", path)
    typed = typed_columns(columns, separator, text)
    if len(next(iter(typed.values()), ())) > 2 and (rows := _summary_rows(columns, typed, path)):
        typed = typed_columns(_without(columns, rows, "summary row", path), separator, text)
    return as_frame(typed)


def _without(columns: Mapping[str, Cells], rows: dict[int, str], kind: str, path: Path) -> Mapping[str, Cells]:
    if not rows:
        return columns
    problem = f"left out {counted(len(rows), kind)} of '{path}' ({listing(x or 'no label' for x in rows.values())})"
    warn(BayesWarning(problem, hint="remove such rows from the file, and keep only observations"))
    return {name: cells.filter(~np.isin(np.arange(len(cells)), list(rows))) for name, cells in columns.items()}


def _refusal(path: Path, row: str, kind: str) -> DataError:
    hint = f"remove it if it is a {kind}, or move it up if it is an observation"
    return DataError(f"{row} at the end of '{path}' looks like a {kind}", hint=hint)


def _notes(columns: list[Cells], path: Path) -> dict[int, str]:
    """The closing rows of text, from the first that is marked as a note in a way that no label above is."""
    lines, size = dict[int, Any](), len(columns[0]) if columns else 0
    for row in islice(range(size - 1, 0, -1), _MOST_CHECKED):
        (text, cells), *others = [(cell, cells) for cells in columns if (cell := cells[row].as_py())] or [("", [])]
        is_alone = not others and (len(columns) > 1 or _NOTE.match(text))
        if not _SOURCE.match(text) and (not is_alone or text in NO_NUMBER or is_number(text)):
            break
        lines[row] = text, cells
    for row, (text, cells) in reversed(lines.items()):
        above = cells[max(row - _MOST_CHECKED, 0) : row].to_pylist()
        if _NOTE.match(text) and not any(map(_NOTE.match, above)):
            return {below: lines[below][0] for below in range(row, size)}
        if are_numbers(above) or (text.count(" ") > 1 + max(x.count(" ") for x in above) and not text.istitle()):
            raise _refusal(path, f"the row '{text}'", "note")
    return {}


def _summary_rows(columns: Mapping[str, Cells], typed: Mapping[str, np.ndarray], path: Path) -> dict[int, str]:
    """Their positions and labels. A label alone proves nothing: Total is also a firm, and Max a person."""
    numbers = [values for values in typed.values() if values.dtype.kind in "if"]
    texts = [columns[name] for name, values in typed.items() if values.dtype == object]
    size, summaries = len(first := next(iter(columns.values()))), dict[int, str]()
    blanks = [(pc.index(cells, "").as_py(), cells) for cells in (first, *texts)]
    # A blank counts as a label if only the last few rows have one.
    labels = {r: "" for top, x in blanks if top > max(size - 4, 2) for r in range(top, size) if not x[r].as_py()}
    labels |= {row: label for cells in texts for row, label in _labelled_rows(cells).items()}
    closing = list(takewhile(labels.__contains__, range(size - 1, 1, -1)))
    rows = sorted(row for row in labels if row in closing or not _MAY_BE_A_NAME.fullmatch(labels[row]))
    for place, row in list(enumerate(rows))[-_MOST_CHECKED:]:
        groups: list[Any] = [slice(rows[place - 1] + 1 if place else 0, row)]
        groups += [np.delete(np.arange(size), [*summaries, *rows[place:]])] if row in closing or len(rows) < 10 else []
        chance = min(_chance(numbers, row, group, labels[row], row in closing) for group in groups)
        in_block = (row - 1 in closing and row - 1 in summaries) or (chance < 1 and labels[row] and row + 1 in closing)
        if chance < (_UNLIKELY if labels[row] else _DOUBTFUL) or in_block:
            summaries[row] = labels[row]
        elif row in closing and (chance < _DOUBTFUL or re.fullmatch(rf"(?i)({_TOTAL})\W*(\(.*\))?", labels[row])):
            raise _refusal(path, f"the row '{labels[row] or 'no label'}'", "summary row")
    # Whatever its label, a row near the end that sums up those above shows that the table has ended.
    suspects = {size - 1, size - 1 - len(closing), *(row for row in rows if row > size - 10)} - summaries.keys()
    if any(_chance(numbers, row, slice(row), "", at_end=True) < _BEYOND_CHANCE for row in suspects):
        raise _refusal(path, "a row of totals or means", "summary row")
    return summaries | {x: labels[x] for x in closing if size - 1 in summaries and labels[x] not in ("", "Max", "Min")}


def _labelled_rows(cells: Cells) -> dict[int, str]:
    """The rows named as summaries. A label that recurs is a category, unless it says Subtotal."""
    names, counts = pc.value_counts(cells).flatten()
    single = pc.or_(pc.equal(counts, 1), pc.starts_with(names, "sub", ignore_case=True))
    names = names.filter(pc.and_(single, pc.match_substring_regex(names, "|".join(_STATISTICS), ignore_case=True)))
    return {int(row): cells[row].as_py() for row in np.flatnonzero(pc.is_in(cells, names))} if len(names) else {}


@np.errstate(all="ignore")
def _chance(numbers: list[np.ndarray], row: int, others: Any, label: str, at_end: bool) -> float:
    """How likely an observation is to agree so well with the statistics of the others that its label names.

    It is 1 if the row does not agree with them, and 0 if it does and its label cannot be a name.
    """
    named = (statistics for pattern, statistics in _STATISTICS.items() if re.search(pattern, label, re.IGNORECASE))
    statistics, chances = next(named, _SUM_OR_MEAN) if at_end or not row else _SUM_OR_MEAN[:1], []
    for value, rest in ((float(column[row]), column[others].astype(float)) for column in numbers):
        if np.isfinite(value) and len(rest := rest[np.isfinite(rest)]) > 1 and not (rest == value).all():
            step = 10.0 ** -(decimals := len(np.format_float_positional(value).partition(".")[2]))
            slack = 0.51 * step * (at_end or decimals > 0) + 1e-9 * abs(value)
            chances.append(10.0)  # A number that does not agree counts against the rest.
            if any(abs(value - statistic(rest)) <= slack for statistic in statistics):
                # The share of ties, or else the chance under a Laplace law, less if the others have fewer decimals.
                spread, ties = max(rest.std(ddof=1), step), (np.sum(rest == value) - 1) / len(rest)
                step /= 10 if decimals and (rest.round(decimals - 1) == rest).all() else 1
                chances[-1] = max(ties, step / (2 * spread) * np.exp(-abs(value - rest.mean()) / spread))
    margin = sum(1 if chance < 1 else -1 for chance in chances)
    if _MAY_BE_A_NAME.fullmatch(label):
        return min(float(np.prod(chances)), 1) if margin > 0 else 1
    return 0 if chances and margin >= 0 else 1
