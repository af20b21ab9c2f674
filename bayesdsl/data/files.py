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

    Text may be in UTF-8, UTF-16 with a byte-order mark, or Windows-1252. Spaces separate values only in .txt and .dat
    files, or between quoted values. A workbook must have one visible sheet of numbers, with its formulas computed.

    In text and workbooks:

    - The missing values are an empty cell, NA, N/A, n/a, n.a., #N/A, <NA>, NaN, NULL, null and a point, and among
      numbers None. A spreadsheet's error, such as #REF!, is missing among labels, and makes a column of numbers text.
    - T and F are text. So are codes such as 007 and 1E2, and whole numbers too long for a float if int64 cannot hold
      them.
    - Thousands are read where they can be nothing else, as in 1,250.5, 1.012.500, 1 250 and 1'250.
    - An empty line among the values of a one-column file is skipped with a warning, so write NA for a missing value.
    - A matrix that was saved with its row names is `read_data(path).set_index("column_1")`.

    Dates, periods and nested values of typed files become text, which a model can read as dates. An index of pandas
    becomes a column, unless it is unnamed whole numbers. Parquet does not keep the order of categories that are
    numbers, whereas Feather does.

    From R, a vector of one element in a list is a scalar, and a named vector is a Series. A matrix in the column `m`
    becomes the columns m.1, m.2 and so on. A sparse matrix is SciPy's, or a DataFrame if it has names. A difftime is
    its number, and a time with no zone is shown in this computer's zone. Functions and formulas are left out, and so,
    with a warning, are environments and other S4 objects. A fitted model such as a glm is refused.

    The labels of a SAS file are read from NAME.sas7bcat or formats.sas7bcat, if that lies beside it.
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
