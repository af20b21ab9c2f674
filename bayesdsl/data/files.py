"""Data files to tables: which reader serves which file."""

from __future__ import annotations

import importlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesdsl.data.spelling import explain_text
from bayesdsl.errors import DataError, suggest
from bayesdsl.textfile import SIZE_HINT, read_bytes

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["explain_text", "parse_data", "read_data"]

# Each format's module and its most megabytes. They are imported on use, so a file costs only its own libraries.
_TEXT = "delimited", 500
_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm"), ("workbook", 50)),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), ("json_tables", 500)),
    **dict.fromkeys((".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc"), ("columnar", 500)),
    **dict.fromkeys((".rds", ".rda", ".rdata"), ("r_objects", 50)),
}
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".dta", ".sav", ".gz", ".zip", ".pkl", ".pickle")


def read_data(path: str | os.PathLike[str]) -> pd.DataFrame | dict[str, Any]:
    """Read a CSV (any usual separator), Excel, Parquet, Arrow, JSON, JSON Lines or R file.

    The result is a DataFrame, or a dict for a JSON or R file that holds something other than one table.
    """
    file = _checked_file(path)
    return parse_data(read_bytes(file), file)


def parse_data(content: bytes, path: Path) -> pd.DataFrame | dict[str, Any]:
    """What `read_data` gives for a file of this name and content."""
    module, _ = _FORMATS.get(path.suffix.lower(), _TEXT)
    return getattr(importlib.import_module(f"bayesdsl.data.{module}"), f"read_{module}")(content, path)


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
