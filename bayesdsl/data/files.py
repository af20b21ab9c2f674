"""Data files to tables: which reader serves which file."""

from __future__ import annotations

import importlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesdsl.errors import DataError, suggest
from bayesdsl.textfile import SIZE_HINT, read_bytes

if TYPE_CHECKING:
    import pandas as pd

# Each format's module, its most megabytes and its name. A file costs only the import of its own module.
_TEXT = "delimited", 500, "text"
_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm"), ("workbook", 50, "an Excel workbook")),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), ("json_tables", 500, "JSON")),
    **dict.fromkeys((".parquet", ".pq"), ("columnar", 500, "a Parquet file")),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), ("columnar", 500, "an Arrow (Feather 2) file")),
    **dict.fromkeys((".rds", ".rda", ".rdata"), ("r_objects", 50, "a file of plain R data")),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"), ("labelled", 500, "a Stata, SPSS or SAS table")),
}
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".por", ".sas7bcat", ".gz", ".zip", ".pkl", ".pickle")


def read_data(path: str | os.PathLike[str]) -> pd.DataFrame | dict[str, Any]:
    """Read a CSV (any usual separator), Excel, Parquet, Arrow, JSON, JSON Lines, R, Stata, SPSS or SAS file.

    The result is a DataFrame, or a dict for a JSON or R file that holds something other than one table.
    """
    file = _checked_file(path)
    return parse_data(read_bytes(file), file)


def parse_data(content: bytes, path: Path) -> pd.DataFrame | dict[str, Any]:
    """What `read_data` gives for a file of this name and content."""
    module, _, kind = _FORMATS.get(path.suffix.lower(), _TEXT)
    read = getattr(importlib.import_module(f"bayesdsl.data.{module}"), f"read_{module}")
    try:
        return read(content, path)
    except (DataError, Warning, MemoryError):
        raise
    except Exception as error:  # A damaged file fails in a library's decompressor or parser, each in its own way.
        raise DataError(f"'{path}' is not {kind}, or is damaged ({error})", hint="save the table alone again") from None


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
    if file.suffix.lower() in _UNSUPPORTED:
        hint = "save the data as CSV, Parquet, Excel (.xlsx) or JSON"
        raise DataError(f"cannot read '{file}': {file.suffix} files are not supported", hint=hint)
    limit, size = _FORMATS.get(file.suffix.lower(), _TEXT)[1], file.stat().st_size / 1e6
    if size > limit:
        raise DataError(f"'{file}' is {size:,.0f} MB, over the limit of {limit} MB", hint=SIZE_HINT)
    return file
