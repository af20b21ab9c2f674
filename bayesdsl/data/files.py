"""Data files to tables."""

from __future__ import annotations

import csv
import io
import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from bayesdsl.data.cells import NO_NUMBER, explain_text, typed_columns
from bayesdsl.data.layout import named_columns, require_distinct
from bayesdsl.errors import DataError, listing, suggest
from bayesdsl.textfile import read_text

if TYPE_CHECKING:
    import pandas as pd
    from duckdb import DuckDBPyConnection
    from numpy.typing import NDArray

__all__ = ["explain_text", "read_data"]

MAX_FILE_MB = 500
MAX_EXCEL_MB = 50
MAX_PARQUET_VALUES = 100_000_000

_EXCEL = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".ods", ".numbers", ".rds", ".rda", ".rdata", ".dta", ".sav", ".feather", ".gz", ".zip")
_FORMATS_HINT = "save the data as CSV, Parquet, Excel (.xlsx) or JSON"
_SIZE_HINT = "read the columns that you need with pandas or Polars, and pass that table as the data"
_SNIFFED_CHARACTERS = 100_000
_NAME_BESIDE_SEPARATOR = re.compile(r'[;\t] *"?[^\W\d]')
_COMMA_IN_VALUE = re.compile(r",(?= )|,(?=\d+ *[;\t])|([;\t] *-?\d+),")
_SPACED_ROW = re.compile(r"(\d +\S|\S +-?\d).*\n\Z")
_LONE_DECIMAL_COMMAS = re.compile(r"[^,;|\t\n]+\n(?:(?: *-?\d+,\d+ *|[^,;|\t\n]*)\n)*+")


def read_data(path: str | os.PathLike[str]) -> pd.DataFrame | dict[str, Any]:
    """Read a CSV (any usual separator), Parquet, Excel or JSON file.

    The result is a DataFrame, or a dict for JSON that holds scalars, matrices or lists of different lengths.
    """
    file = _checked_file(path)
    suffix = file.suffix.lower()
    if suffix == ".json":
        return _read_json(file)
    if suffix in (".parquet", ".pq"):
        return _frame(_read_parquet(file))
    if suffix in _EXCEL:
        return _frame(typed_columns(named_columns(enumerate(_excel_rows(file), 1), file)))
    text = read_text(file)
    return _frame(typed_columns(named_columns(_text_rows(text, file), file), text))


def _checked_file(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"read_data needs the path of a file, not {type(path).__name__}")
    if re.match(r"\w\w+://", str(path)):
        raise DataError(f"'{path}' is a web address", hint="download the file and give its path")
    file = Path(os.path.expanduser(path))
    if os.path.isdir(file):
        raise DataError(f"'{file}' is a folder", hint="give the path of a file in it")
    if not os.path.isfile(file):
        neighbours = next(os.walk(file.parent), ("", [], []))[2] if os.path.isdir(file.parent) else []
        raise DataError(f"there is no file '{file}'", hint=suggest(file.name, neighbours))
    if file.suffix.lower() in _OTHER_FORMATS:
        raise DataError(f"cannot read '{file}': {file.suffix} files are not supported", hint=_FORMATS_HINT)
    limit, size = MAX_EXCEL_MB if file.suffix.lower() in _EXCEL else MAX_FILE_MB, file.stat().st_size / 1e6
    if size > limit:
        raise DataError(
            f"'{file}' is {size:,.0f} MB, over the limit of {limit} MB",
            hint=_SIZE_HINT,
        )
    return file


def _frame(columns: dict[str, NDArray[Any]]) -> pd.DataFrame:
    import pandas as pd

    # Naming the dtype keeps pandas from choosing its own for text, which varies with what is installed.
    return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()})


@contextmanager
def _duckdb(content: bytes) -> Iterator[tuple[DuckDBPyConnection, str]]:
    """An offline DuckDB, and the content under a name that it cannot take for a pattern or an address."""
    import duckdb

    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with TemporaryDirectory() as folder, duckdb.connect(config=offline) as connection:
        copy = Path(folder, "data")
        copy.write_bytes(content)
        connection.execute("set enable_progress_bar = false")
        yield connection, str(copy)


def _separator(sample: str, path: Path) -> str:
    import duckdb

    if _LONE_DECIMAL_COMMAS.fullmatch(sample):
        # One column, unless it is a .txt file with spaces between its numbers, as R's write.table saves.
        return " " if path.suffix.lower() in (".txt", ".dat") and _SPACED_ROW.search(sample[-200:]) else ";"
    if _NAME_BESIDE_SEPARATOR.search(sample):
        sample = _COMMA_IN_VALUE.sub(r"\1", sample)  # DuckDB knows no decimal commas, and would split at them.
    # Only the separator is used, because DuckDB's reader drops the rows above a ragged one as if they were titles.
    try:
        with _duckdb(sample.encode()) as (connection, copy):
            query = "select Delimiter from sniff_csv(?, all_varchar = true, null_padding = true, ignore_errors = true)"
            return str(connection.execute(query, [copy]).fetchall()[0][0])
    except duckdb.Error:
        raise DataError(f"cannot tell what separates the columns of '{path}'", hint=_FORMATS_HINT) from None


def _text_rows(text: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, with the line on which it starts."""
    if "\0" in text:
        raise DataError(f"'{path}' is not a text file", hint=_FORMATS_HINT)
    lines = io.StringIO(text, newline=None)
    sample = "".join(lines.readlines(_SNIFFED_CHARACTERS)).strip("\n") + "\n"
    lines.seek(0)
    separator = _separator(sample, path)
    # Strict, or a quote left open would swallow the rows below it; but that forbids padding after a closing quote.
    padding = re.compile(rf'(?<=[^"]") +(?=[{separator}\n]|$)')
    unpadded = (padding.sub("", line) if '" ' in line else line.lstrip(" ") for line in lines)
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"line {line} of '{path}' has a quote that is not closed where its value ends",
            hint='close it, and write a quote inside a value twice ("")',
        ) from None


def _excel_rows(path: Path) -> list[tuple[str, ...]]:
    """The cells of the one sheet that holds the data, as a CSV file would have them."""
    sheets = _worksheets(path, computed=False)
    with_numbers = [name for name, rows in sheets.items() if any(type(v) in (int, float) for row in rows for v in row)]
    names = with_numbers or list(sheets)
    if len(names) > 1:
        raise DataError(
            f"'{path}' has data on the sheets {listing(names)}",
            hint=f"save one as a file of its own, or pass pandas.read_excel(path, sheet_name='{names[0]}') as the data",
        )
    rows = sheets[names[0]] if names else []
    if formulas := [(r, c) for r, row in enumerate(rows) for c, value in enumerate(row) if _is_formula(value)]:
        rows = _worksheets(path, computed=True).get(names[0], [])
        if not rows or all(rows[r][c] is None for r, c in formulas):
            raise DataError(f"the formulas in '{path}' have no saved results", hint="open it in Excel and save it")
    width = max(map(len, rows), default=0)
    return [tuple(map(_cell_text, row)) + ("",) * (width - len(row)) for row in rows]


def _worksheets(path: Path, computed: bool) -> dict[str, list[tuple[Any, ...]]]:
    """The rows of each visible sheet that is not empty."""
    import openpyxl

    sheets = {}
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # They concern styles.
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=computed).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut off rows.
                    sheets[sheet.title] = list(sheet.values)
    except Exception as error:  # A damaged workbook fails in the zip, XML or cell reader, each in its own way.
        raise DataError(f"cannot read '{path}' as an Excel workbook: {error}", hint=_FORMATS_HINT) from None
    return {name: rows for name, rows in sheets.items() if any(value is not None for row in rows for value in row)}


def _is_formula(value: Any) -> bool:
    return value.startswith("=") if isinstance(value, str) else type(value).__name__.endswith("Formula")


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _read_parquet(path: Path) -> dict[str, NDArray[Any]]:
    import duckdb

    try:
        with _duckdb(path.read_bytes()) as (connection, copy):
            table = connection.read_parquet(copy)
            if (size := len(table) * len(table.columns)) > MAX_PARQUET_VALUES:
                raise DataError(
                    f"'{path}' holds {size:,} values, over the limit of {MAX_PARQUET_VALUES:,}",
                    hint=_SIZE_HINT,
                )
            casts = [f"#{n}::{_plain_type(str(kind))} as c{n}" for n, kind in enumerate(table.types, 1)]
            arrays = table.project(", ".join(casts)).fetchnumpy().values()
            schema = connection.execute("select name, num_children from parquet_schema(?)", [copy]).fetchall()
    except OSError as error:
        raise DataError(f"cannot read '{path}': {error.strerror}") from None
    except duckdb.Error:
        raise DataError(f"'{path}' is not a Parquet file, or is damaged", hint=_FORMATS_HINT) from None
    # Names come from the schema because DuckDB ignores case, and would rename one of the columns 'a' and 'A'.
    names, nested = [], 0
    for name, children in schema[1:]:
        if not nested:
            names.append(name)
        nested = max(nested - 1, 0) + (children or 0)
    require_distinct(names, path)
    columns = dict(zip(names, map(_unmasked, arrays), strict=True))
    if "__index_level_0__" in columns and columns["__index_level_0__"].dtype.kind == "i":
        del columns["__index_level_0__"]  # The row numbers that pandas saves.
    return columns


def _plain_type(kind: str) -> str:
    if re.fullmatch(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)", kind):
        return "BIGINT"
    if re.fullmatch(r"FLOAT|DOUBLE|DECIMAL\(.*\)", kind):
        return "DOUBLE"
    return "BOOLEAN" if kind == "BOOLEAN" else "VARCHAR"


def _unmasked(values: Any) -> NDArray[Any]:
    import numpy as np

    missing, present = np.ma.getmaskarray(values), np.ma.getdata(values)
    return np.where(missing, None if present.dtype == object else np.nan, present) if missing.any() else present  # type: ignore[arg-type]


def _read_json(path: Path) -> pd.DataFrame | dict[str, Any]:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            require_distinct((name for name, _ in pairs), path)
        return members

    try:
        content = json.loads(read_text(path), object_pairs_hook=distinct)
    except (ValueError, RecursionError) as error:
        raise DataError(f"'{path}' is not valid JSON: {error}") from None
    if isinstance(content, list) and content and all(isinstance(record, dict) for record in content):
        names = dict.fromkeys(name for record in content for name in record)
        content = {name: [record.get(name) for record in content] for name in names}
    if not isinstance(content, dict) or not content:
        raise DataError(f"'{path}' holds no named data", hint='write {"x": [1, 2]} or [{"x": 1}, {"x": 2}]')
    values = list(content.values())
    # DataFrame.to_json writes each column as an object whose keys are the row numbers.
    if all(isinstance(v, dict) and list(v) == list(values[0]) and all(map(str.isdigit, v)) for v in values):
        content = {name: list(column.values()) for name, column in content.items()}
        values = list(content.values())
    if all(isinstance(v, list) and len(v) == len(values[0]) and not {list, dict} & set(map(type, v)) for v in values):
        return _frame({name: _json_column(column) for name, column in content.items()})
    return content


def _json_column(values: list[Any]) -> NDArray[Any]:
    import numpy as np

    # Quoted values are labels, except that R's jsonlite writes a missing number as "NA".
    if any(isinstance(value, str) and value not in NO_NUMBER for value in values):
        return np.array([None if value is None else str(value).strip() for value in values], dtype=object)
    return typed_columns({"": list(map(_cell_text, values))})[""]
