"""Parquet and Arrow files, whose columns have types of their own."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from bayesdsl.data.cell_types import as_frame, labels, whole_numbers
from bayesdsl.data.header import require_distinct
from bayesdsl.errors import DataError
from bayesdsl.textfile import SIZE_HINT

MAX_VALUES = 100_000_000
_TEXTS = pa.string(), pa.large_string(), pa.string_view()


def read_columnar(content: bytes, path: Path) -> pd.DataFrame:
    kind = "a Parquet" if path.suffix.lower() in (".parquet", ".pq") else "an Arrow (Feather 2)"
    buffer, batches, size = pa.py_buffer(content), [], 0
    try:
        if kind == "a Parquet":
            reader = parquet.ParquetFile(buffer)
            _check_size(reader.metadata.num_rows * reader.metadata.num_columns, path)
            return _frame(reader.read(use_threads=False), path)
        is_stream = not content.startswith(b"ARROW1")
        reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(buffer)
        for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
            _check_size(size := size + batch.num_rows * batch.num_columns, path)
            batch.validate(full=True)
            batches.append(batch)
        return _frame(pa.Table.from_batches(batches, reader.schema), path)
    except (pa.ArrowException, OSError, ValueError):
        raise DataError(f"'{path}' is not {kind} file, or is damaged") from None


def _check_size(values: int, path: Path) -> None:
    if values > MAX_VALUES:
        raise DataError(f"'{path}' holds {values:,} values, over the limit of {MAX_VALUES:,}", hint=SIZE_HINT)


def _frame(table: pa.Table, path: Path) -> pd.DataFrame:
    require_distinct(table.column_names, path)
    # pandas and R store levels that the user may have arranged; other programs only compress repeated text.
    arranged = bool({b"pandas", b"r"} & set(table.schema.metadata or ()))
    columns = {
        field.name: plain_values(column, arranged)
        for field, column in zip(table.schema, table.columns, strict=True)
        if not (field.name == "__index_level_0__" and pa.types.is_integer(field.type))  # pandas' row numbers
    }
    return as_frame(columns)


def plain_values(column: Any, arranged: bool = False) -> np.ndarray | pd.Categorical:
    """An Arrow column as numbers, booleans, a categorical, or else text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        if kind.value_type in _TEXTS:
            # Polars writes views and unsigned codes, which Arrow cannot always convert.
            column = column.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
        if kind.ordered or arranged:
            return column.to_pandas().array
        return plain_values(column.cast(column.type.value_type))
    if pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0):
        values = whole_numbers(column, max(abs(end or 0) for end in pc.min_max(column).as_py().values()))
        return labels(column.cast(pa.string())) if values is None else values
    if pa.types.is_boolean(kind) and not column.null_count:
        return np.array(column)
    if pa.types.is_decimal(kind):
        column = column.cast(pa.string())  # By way of text, 0.1 becomes the nearest float.
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return np.array(column.cast(pa.float64()))
    if pa.types.is_timestamp(kind):
        times = pc.replace_substring_regex(column.cast(pa.string()), r"\.0+($|[Z+-])", r"\1")
        return labels(pc.replace_substring_regex(times, " 00:00:00Z?$", ""))
    if kind in _TEXTS or pa.types.is_date(kind):
        return labels(column.cast(pa.large_string()), missing=())
    return np.array([None if value is None else str(value) for value in column.to_pylist()], dtype=object)
