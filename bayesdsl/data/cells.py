"""Columns of written cells to numbers, booleans or labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

NO_NUMBER = frozenset({"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "."})
_BOOLEANS = {"TRUE": "1", "True": "1", "true": "1", "FALSE": "0", "False": "0", "false": "0"}
_NUMBER = re.compile(r"[+\-\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[+\-\u2212]?(\d+|\d*,\d+|\d{1,3}([.\s]\d{3})+,\d+)([eE][+-]?\d+)?|-?[Ii]nf")
_COMMA_TO_POINT = str.maketrans(",", ".", ". \xa0\u202f")
_ONE_GROUP = re.compile(r"[+\-\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+\-\u2212]?\d{1,3}([.,'\u2019\s]\d{2,3})*[.,'\u2019\s]\d{3}([.,]\d+)?")
_LEADING_ZERO = re.compile(r"\n[+-]?0\d")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def typed_columns(columns: dict[str, list[str]], written: str = "") -> dict[str, NDArray[Any]]:
    """Each column as what all of its cells are. `written` is the file's text, whose quotes tell NA from "NA"."""
    comma_columns = {name for name, cells in columns.items() if _has_decimal_commas(cells)}
    # A file has one decimal mark, so a single 47,8 settles what 1,234 means in every column.
    comma_is_decimal = any(not _may_be_thousands(columns[name], ",") for name in comma_columns)
    typed = {}
    for name, cells in columns.items():
        if comma_is_decimal and name in comma_columns:
            values = _numbers([cell.translate(_COMMA_TO_POINT) for cell in cells])
        elif comma_is_decimal and _may_be_thousands(cells, "."):
            values = None
        else:
            values = _numbers(cells)
        typed[name] = _booleans_or_labels(cells, written) if values is None else values
    return typed


def _has_decimal_commas(cells: Sequence[str]) -> bool:
    return "," in "".join(cells) and all(cell in NO_NUMBER or _DECIMAL_COMMA.fullmatch(cell) for cell in cells)


def _may_be_thousands(cells: Iterable[str], mark: str) -> bool:
    marked = [cell for cell in cells if mark in cell and cell not in NO_NUMBER]
    return bool(marked) and all(map(_ONE_GROUP.fullmatch, marked))


def _numbers(cells: list[str]) -> NDArray[Any] | None:
    """The cells as int64 or float64, or None if they are not all numbers."""
    import numpy as np

    joined = "\n" + "\n".join(cells)
    # Python would read the labels 007 and 1_2 as numbers.
    if "_" in joined or _LEADING_ZERO.search(joined):
        return None
    if "\u2212" in joined:
        cells = [cell.replace("\u2212", "-") for cell in cells]
    try:
        return np.fromiter(map(int, cells), np.int64, len(cells))
    except (ValueError, OverflowError):
        pass
    try:
        values = np.array([np.nan if cell in NO_NUMBER else float(cell) for cell in cells])
    except ValueError:
        return None
    # Long whole numbers are identifiers, and rounding them would merge groups.
    rounded = (np.abs(values) >= 2**53).any() and all(cell.isdigit() or cell in NO_NUMBER for cell in cells)
    return None if rounded else values


def _booleans_or_labels(cells: list[str], written: str) -> NDArray[Any]:
    import numpy as np

    distinct = set(cells)
    if distinct <= _BOOLEANS.keys():
        return np.array([_BOOLEANS[cell] == "1" for cell in cells])
    if distinct - NO_NUMBER <= _BOOLEANS.keys():
        return np.array([float(_BOOLEANS.get(cell, "nan")) for cell in cells])
    missing = {""} if "NA" in distinct and _na_is_label(distinct - {"", "NA"}, written) else {"", "NA", "#N/A"}
    # Spellings that look alike on screen must not become separate groups.
    labels = {cell: unicodedata.normalize("NFC", cell).replace("\xa0", " ") for cell in distinct - missing}
    return np.array(list(map(labels.get, cells)), dtype=object)


def _na_is_label(others: set[str], written: str) -> bool:
    """Whether NA is Namibia or North America, and not R's missing value."""
    if '"NA"' in written:
        return True
    shortest = min(sorted(others), key=len)
    are_codes = len(shortest) == 2 and all(label.isalpha() and label.isupper() for label in others)
    # R quotes every label, and leaves a missing one bare.
    return are_codes and f'"{shortest}"' not in written


def explain_text(values: Sequence[str]) -> str | None:
    """Why a column that looks like numbers is text, and the fix; None if it holds ordinary labels."""
    rows = [(row, value.strip()) for row, value in enumerate(values, 1) if isinstance(value, str)]
    rows = [(row, cell) for row, cell in rows if cell not in NO_NUMBER]
    cells = [cell for _, cell in rows]
    if not cells:
        return None
    if set(cells) <= {"T", "F"}:
        return "T and F are read as labels: write TRUE and FALSE, or 1 and 0"
    if strays := [(row, cell) for row, cell in rows if not (is_number(cell) or _GROUPED.fullmatch(cell))]:
        row, cell = strays[0]
        if 2 * len(strays) <= len(cells):
            return f"row {row} holds '{cell}', which is not a number: correct it, or write NA if it is missing"
        if all(is_number(re.sub(r"^[$€£¥]\s*|\s*([%$€£¥]|[^\W\d]+)$", "", cell)) for _, cell in strays):
            return f"'{cell}' has a unit or sign attached: write the number alone"
        return None
    for mark in ",.":
        if _may_be_thousands(cells, mark):
            cell = next(cell for cell in cells if mark in cell)
            return (
                f"'{cell}' could be {cell.replace(mark, '.')} (a decimal {'comma' if mark == ',' else 'point'}) or "
                f"{cell.replace(mark, '')} (a thousands separator): write decimal points and no thousands separators"
            )
    if grouped := next((cell for cell in cells if not is_number(cell)), None):
        return f"'{grouped}' has thousands separators: write the numbers without them"
    if comma := next((cell for cell in cells if "," in cell), None):
        return f"'{comma}' has a decimal comma: write every number with a point, as in {comma.replace(',', '.')}"
    if padded := next((cell for cell in cells if _LEADING_ZERO.match("\n" + cell)), None):
        return f"'{padded}' has a leading zero, which makes it a label: write the numbers without"
    return f"its numbers, such as '{cells[0]}', are stored as text: convert them to numbers"
