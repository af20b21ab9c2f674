"""JSON and JSON Lines."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesdsl.data.cell_types import as_frame, labels, typed_columns
from bayesdsl.data.header import require_distinct
from bayesdsl.data.spelling import NO_LABEL, NO_NUMBER, QUOTABLE
from bayesdsl.errors import DataError
from bayesdsl.textfile import decode

_NOT_BLANK = re.compile(r"\S")
_QUOTED_NUMBERS = NO_NUMBER | {"Inf", "-Inf"}


def read_json_tables(content: bytes, path: Path) -> pd.DataFrame | dict[str, Any]:
    values = _values(decode(content, path), path)
    is_one_value = len(values) == 1 and (path.suffix.lower() == ".json" or isinstance(values[0], list))
    data = values[0] if is_one_value else values
    if isinstance(data, list) and all(isinstance(record, dict) for record in data):
        names = dict.fromkeys(name for record in data for name in record)
        data = {name: [record.get(name) for record in data] for name in names}
    if not isinstance(data, dict) or not data:
        raise DataError(f"'{path}' holds no named data", hint='write {"x": [1, 2]} or [{"x": 1}, {"x": 2}]')
    columns = list(data.values())
    # DataFrame.to_json writes each column as an object whose keys are the row numbers.
    if all(isinstance(c, dict) and list(c) == list(columns[0]) and all(map(str.isdigit, c)) for c in columns):
        columns = [list(column.values()) for column in columns]
    if all(isinstance(c, list) and len(c) == len(columns[0]) and not {list, dict} & set(map(type, c)) for c in columns):
        return as_frame(dict(zip(data, map(_column, columns), strict=True)))
    return dict(zip(data, columns, strict=True))


def _values(text: str, path: Path) -> list[Any]:
    """The one value of a JSON file, or the many of JSON Lines."""

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            require_distinct((name for name, _ in pairs), path)
        return members

    decoder, values, end = json.JSONDecoder(object_pairs_hook=distinct), [], 0
    try:
        while found := _NOT_BLANK.search(text, end):
            value, end = decoder.raw_decode(text, found.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise DataError(f"'{path}' is not valid JSON: {error}") from None
    return values


def _column(values: list[Any]) -> np.ndarray:
    cells = pa.array([b"" if v is None else str(v).strip().encode(errors="replace") for v in values], pa.string())
    # Quoted values are labels, except that R's jsonlite quotes the numbers NA and Inf.
    if any(isinstance(value, str) and value not in _QUOTED_NUMBERS for value in values):
        return labels(cells, NO_LABEL.difference(QUOTABLE))
    return typed_columns({"": cells})[""]
