"""Excel workbooks."""

import io
import re
import warnings
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from openpyxl.reader.excel import ExcelReader

from bayesdsl.data.header import OPENING_ROWS, Row, cells_by_position, find_header, named_columns
from bayesdsl.data.totals import observations
from bayesdsl.errors import DataError, listing


def read_workbook(content: bytes, path: Path) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):  # They concern styles.
        values = _data_sheet(ExcelReader(io.BytesIO(content), read_only=True, data_only=True), path)
    width = max(map(len, values), default=0)
    texts = (tuple(map(_cell_text, row)) + ("",) * (width - len(row)) for row in values)
    rows = [Row(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]
    line, names = find_header(rows[:OPENING_ROWS], path)
    body = (row for row in rows if row.line > line)
    return observations(named_columns(names, cells_by_position(names, body, path)), path)


def _data_sheet(reader: ExcelReader, path: Path) -> list[tuple[Any, ...]]:
    """The values on the one visible sheet that has numbers of its own, and not only those of formulas."""
    reader.read()
    parts, sheets, with_numbers = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}, {}, []
    for sheet in (sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"):
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut off rows.
        rows, xml = list(sheet.values), reader.archive.read(parts[sheet.title])
        formulas = ElementTree.fromstring(xml).findall(".//{*}c[{*}f]") if re.search(rb"[<:]f[ >/]", xml) else []
        if formulas or any(value is not None for row in rows for value in row):
            sheets[sheet.title] = rows, formulas
        computed = sum(cell.get("t", "n") == "n" and bool(cell.findtext("{*}v")) for cell in formulas)
        if sum(type(value) in (int, float) for row in rows for value in row) > computed:
            with_numbers.append(sheet.title)
    if len(names := with_numbers or list(sheets)) > 1:
        hint = f"save one as a file of its own, or pass pandas.read_excel(path, sheet_name='{names[0]}') as the data"
        raise DataError(f"'{path}' has data on the sheets {listing(names)}", hint=hint)
    rows, formulas = sheets[names[0]] if names else ([], [])
    # A program that cannot compute stores nothing, or stores 0 and asks Excel to compute when the file is opened.
    is_pending = re.search(rb"fullCalcOnLoad=.(1|true)", reader.archive.read(reader.parser.workbook_part_name))
    for cell in formulas:
        if cell.findtext("{*}v") in ((None, "", "0") if is_pending else (None,) if cell.get("t") else (None, "")):
            problem = f"the formulas in '{path}' have no saved results, as in cell {cell.get('r')}"
            raise DataError(problem, hint="open it in Excel and save it")
    return rows


def _cell_text(value: Any) -> str:
    return "" if value is None else str(value).strip().removesuffix(" 00:00:00" * isinstance(value, datetime))
