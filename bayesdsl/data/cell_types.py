"""Columns of written cells to numbers, booleans or labels."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesdsl.data.spelling import BOOLEANS, CELL_ERRORS, E_CODE, NO_LABEL, NO_NUMBER, ONE_GROUP, QUOTED, is_number

Cells = Any  # An Arrow array of strings, in which a missing number is null.

_NO_NUMBER = pa.array(sorted(NO_NUMBER))
_NUMBER_START = re.compile(r"[+\-\u2212]?([\d.,]|inf)", re.IGNORECASE)
# For each way to write thousands: the marks between the groups, the decimal mark, and a number so written.
_GROUPINGS = [
    (",", ".", r"[1-9](\d{0,2}(,\d{3})+|\d?(,\d\d)+,\d{3})"),
    (".", ",", r"[1-9]\d{0,2}(\.\d{3})+"),
    *((" '\u2019\xa0\u202f\u2009", decimal, "[1-9]\\d{0,2}([ '\u2019\xa0\u202f\u2009]\\d{3})+") for decimal in ".,"),
]


def typed_columns(columns: Mapping[str, Cells], separator: str = "", text: str = "") -> dict[str, np.ndarray]:
    """Each column as what all of its cells are. A text file's separator and quotes help to tell what they mean."""
    numeric = {name: _number_cells(cells) for name, cells in columns.items()}
    marks = _Marks([cells for cells in numeric.values() if cells is not None], separator)
    typed = {}
    for name, cells in columns.items():
        plain = None if numeric[name] is None else marks.plain(numeric[name])
        values = None if plain is None else _numbers(plain)
        typed[name] = _booleans_or_labels(cells, text) if values is None else values
    return typed


def labels(cells: Cells, missing: Collection[str] = NO_LABEL) -> np.ndarray:
    """Text as an array of objects, with None for what is missing. Equal labels share one string."""
    distinct = pc.unique(cells)
    # Spellings that look alike on screen must not become separate groups.
    names = [None if cell is None or cell in missing else normalize("NFC", cell) for cell in distinct.to_pylist()]
    names = [name and name.replace("\xa0", " ").replace(QUOTED, "") for name in names]
    return np.array(names, dtype=object)[np.asarray(pc.index_in(cells, distinct))]


def _all(cells: Cells, pattern: str) -> bool:
    # Most columns that fail do so at once, and are then not searched to the end.
    parts = cells[:100], cells[100:]
    return all(pc.all(pc.match_substring_regex(part, f"^({pattern})$"), min_count=0).as_py() for part in parts)


def _any(cells: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, f"^({pattern})$")).as_py())


def _holds(cells: Cells, characters: str) -> bool:
    """Whether a cell has one of the characters. Searching the bytes of all at once is many times quicker."""
    present = cells.drop_null()
    _, offsets, data = present.buffers()
    start, end = np.frombuffer(offsets, np.int32, len(present) + 1, 4 * present.offset)[[0, -1]]
    content = data[start:end].to_pybytes() if end > start else b""
    return any(code[:1] in content and code in content for code in map(str.encode, characters))


def _number_cells(cells: Cells) -> Cells | None:
    """The cells with nulls for missing numbers and ASCII minus signs; None if they are plainly not numbers."""
    if not all(cell in NO_NUMBER or _NUMBER_START.match(cell) for cell in cells[:20].to_pylist()):
        return None
    if pc.any(missing := pc.is_in(cells, _NO_NUMBER)).as_py():
        cells = pc.if_else(missing, None, cells)
    return pc.replace_substring(cells, "\u2212", "-") if _holds(cells, "\u2212") else cells


class _Marks:
    """What points and commas mean in the numbers of one file."""

    def __init__(self, columns: list[Cells], separator: str) -> None:
        self._columns, self._separator = columns, separator

    def plain(self, cells: Cells) -> Cells | None:
        """The cells with decimal points and no thousands separators; None where they could mean two things."""
        for mark in (mark for mark in ",." if _is_one_group(cells, mark)):
            if self._is_decimal(cells, mark):
                return pc.replace_substring(cells, mark, ".")
            is_grouping = mark in self._groupings or (mark == self._separator and "." in self._decimals)
            return pc.replace_substring(cells, mark, "") if is_grouping and mark not in self._decimals else None
        if _holds(cells, ",") and _all(cells, r"[+-]?((\d+|\d*,\d+)([eE][+-]?\d+)?|[Ii]nf)"):
            return pc.replace_substring(cells, ",", ".")
        for between, decimal, grouped in _GROUPINGS:
            if _holds(cells, between) and _all(cells, rf"[+-]?({grouped}|\d+)([{decimal}]\d+)?"):
                # 1,250 above 2.5 may be the work of two typists, one with decimal commas.
                if between in ",." and between != self._separator and between not in self._groupings:
                    return None
                return pc.replace_substring(pc.replace_substring_regex(cells, f"[{between}]", ""), decimal, ".")
        return cells

    def _is_decimal(self, cells: Cells, mark: str) -> bool:
        """Whether the file shows that the mark in a column of values like 1,250 or 1.250 is a decimal one."""
        bare, ends_in_zero = _any(cells, r"[+-]?[1-9]\d{0,2}"), _any(cells, r".*[.,]\d\d0")
        if mark == ",":
            # Outside the files of decimal-comma countries, the 1,2 in another column may as well be a list.
            return "," in self._decimals and (self._separator == ";" or not (bare or ends_in_zero))
        # A worksheet's own numbers always have points, and never end in a zero after one.
        if (self._separator or ends_in_zero) and "," in self._decimals:
            return False
        # What writes 980 without decimals writes 1.25, and not 1.250.
        is_usual = self._separator != ";" and not (bare and ends_in_zero)
        if is_usual or "." in self._decimals or _any(cells, r"[+-]?\d{4,}"):
            return True
        # A file that writes millions without separators has none in its thousands; codes of one length say nothing.
        return not bare and any(_all(c, r"\d+") and _any(c, r"\d{7,}") and _any(c, r"\d{1,6}") for c in self._columns)

    @cached_property
    def _decimals(self) -> set[str]:
        """The marks that some column has where they can only be decimal ones, as in 47,8."""
        number = r"[+-]?(\d+|\d*[M]\d+|\d{1,3}([^\dM]\d{3})+[M]\d+)([eE][+-]?\d+)?|-?[Ii]nf"
        marked = ((mark, cells) for mark in ",." for cells in self._columns if _holds(cells, mark))
        return {m for m, cells in marked if not _is_one_group(cells, m) and _all(cells, number.replace("M", m))}

    @cached_property
    def _groupings(self) -> set[str]:
        """The marks that some column has where they can only separate thousands, as in 1,250.5 or 1,012,500."""
        number = r"[+-]?[1-9]\d{0,2}([M]\d{2,3})*([M]\d{2,3}[M]\d{3}|[M]\d{3}[^\dM]\d+)"
        return {m for m in ",." if any(_holds(c, m) and _any(c, number.replace("M", m)) for c in self._columns)}


def _is_one_group(cells: Cells, mark: str) -> bool:
    """Whether the mark occurs, and only where it could be either a decimal mark or a thousands separator."""
    return _holds(cells, mark) and _all(cells, rf"[+-]?\d+|{ONE_GROUP.format(mark)}")


def _numbers(cells: Cells) -> np.ndarray | None:
    """The cells as int64 or float64, or None if they are not all numbers."""
    try:
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    unsigned = pc.ascii_ltrim(cells, "+-")
    # The labels 007 and 01.5 lie between these two, and 0 and 0.5 do not.
    if pc.any(pc.and_(pc.greater_equal(unsigned, "00"), pc.less(unsigned, "0:"))).as_py():
        return None
    if pc.all(pc.ascii_is_decimal(unsigned)).as_py():
        return whole_numbers(pc.ascii_ltrim(cells, "+"), np.nanmax(np.abs(values)))
    # Cells such as 1E2 name things: a program that writes a power of ten gives it a sign or a point.
    if not _all(cells, rf"\d+|(?i:{E_CODE})"):
        return values
    merged = len(np.unique(values[np.isfinite(values)])) < pc.count_distinct(cells).as_py()
    return None if merged or _holds(cells, "E") else values


def whole_numbers(column: Any, largest: float) -> np.ndarray | None:
    """None if they would be rounded: long whole numbers are identifiers, and that would merge groups."""
    return np.array(column.cast(pa.int64())) if largest < (2**53 if column.null_count else 2**63) else None


def _booleans_or_labels(cells: Cells, text: str) -> np.ndarray:
    distinct = set(pc.unique(cells).to_pylist())
    if all(cell in BOOLEANS or cell in NO_NUMBER for cell in distinct):
        true = np.asarray(pc.starts_with(cells, "t", ignore_case=True))
        return true if distinct <= BOOLEANS else np.where(pc.is_in(cells, _NO_NUMBER), np.nan, true)
    # Among numbers a spreadsheet's error is kept, so that a model's message can show it. Among labels it is no group.
    missing = NO_LABEL | CELL_ERRORS if distinct & CELL_ERRORS and not any(map(is_number, distinct)) else NO_LABEL
    # Among codes, NA is Namibia or North America, unless R wrote the file: it quotes all but a missing label.
    if "NA" in distinct and all(label.isalpha() and label.isupper() for label in distinct - NO_LABEL):
        shortest = min(distinct - NO_LABEL, key=lambda label: (len(label), label))
        missing = missing - {"NA"} if len(shortest) == 2 and f'"{shortest}"' not in text else missing
    return labels(cells, missing)


def as_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    # Naming the dtype keeps pandas from choosing its own for text, which varies with its version.
    return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()}, copy=False)
