"""Excel workbooks."""

from __future__ import annotations

import io
import warnings
from datetime import datetime
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd

from bayesdsl.data.header import OPENING_ROWS, Row, cells_by_position, find_header, named_columns
from bayesdsl.data.totals import table_without_totals
from bayesdsl.errors import DataError, listing


def read_workbook(content: bytes, path: Path) -> pd.DataFrame:
    rows = [Row(line, cells) for line, cells in enumerate(_data_sheet(content, path), 1) if any(cells)]
    line, names = find_header(rows[:OPENING_ROWS], path)
    body = (row for row in rows if row.line > line)
    return table_without_totals(named_columns(names, cells_by_position(names, body, path)), path)


def _data_sheet(content: bytes, path: Path) -> list[tuple[str, ...]]:
    """The cells of the one sheet that holds the data, as a CSV file would have them."""
    sheets = _worksheets(content, path, computed=False)
    with_numbers = [name for name, rows in sheets.items() if any(type(v) in (int, float) for row in rows for v in row)]
    names = with_numbers or list(sheets)
    if len(names) > 1:
        raise DataError(
            f"'{path}' has data on the sheets {listing(names)}",
            hint=f"save one as a file of its own, or pass pandas.read_excel(path, sheet_name='{names[0]}') as the data",
        )
    rows = sheets[names[0]] if names else []
    if formulas := [(r, c) for r, row in enumerate(rows) for c, value in enumerate(row) if _is_formula(value)]:
        rows = _worksheets(content, path, computed=True).get(names[0], [])
        if not rows or all(rows[r][c] is None for r, c in formulas):
            raise DataError(f"the formulas in '{path}' have no saved results", hint="open it in Excel and save it")
    width = max(map(len, rows), default=0)
    return [tuple(map(_cell_text, row)) + ("",) * (width - len(row)) for row in rows]


def _worksheets(content: bytes, path: Path, computed: bool) -> dict[str, list[tuple[Any, ...]]]:
    """The rows of each visible sheet that is not empty."""
    sheets = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles.
            for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut off rows.
                    sheets[sheet.title] = list(sheet.values)
    except Exception as error:  # A damaged workbook fails in the zip, XML or cell reader, each in its own way.
        raise DataError(f"cannot read '{path}' as an Excel workbook: {error}", hint="save it as .xlsx or CSV") from None
    return {name: rows for name, rows in sheets.items() if any(value is not None for row in rows for value in row)}


def _is_formula(value: Any) -> bool:
    return value.startswith("=") if isinstance(value, str) else type(value).__name__.endswith("Formula")


def _cell_text(value: Any) -> str:
    return "" if value is None else str(value).strip().removesuffix(" 00:00:00" * isinstance(value, datetime))
