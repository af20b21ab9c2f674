"""R's .rds and .rda files. They are parsed as data, and nothing in them is run."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import rdata
import xarray

from bayesdsl.data.cell_types import as_frame
from bayesdsl.data.columnar import plain_values
from bayesdsl.data.header import are_row_numbers, spare_name
from bayesdsl.errors import DataError

Attributes = Mapping[str, Any]


def read_r_objects(content: bytes, path: Path) -> pd.DataFrame | dict[str, Any]:
    """A file's one table or matrix, or else its data by name."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They name classes, such as a tibble's, that need no code.
            parsed = rdata.parser.parse_file(io.BytesIO(content))
            encoding = parsed.extra.encoding or "utf-8"
            stored = _plain(rdata.conversion.convert(parsed, _CLASSES, default_encoding=encoding))
    except Exception as error:  # A damaged file fails in the decompressor or the parser, each in its own way.
        hint = "in R, save the table alone with saveRDS or write.csv"
        raise DataError(f"cannot read '{path}' as a file of R data: {error}", hint=hint) from None
    if path.suffix.lower() != ".rds" and isinstance(stored, dict) and len(stored) == 1:
        (only,) = stored.values()
        stored = only if isinstance(only, pd.DataFrame | dict) else stored
    if isinstance(stored, np.ndarray | pd.Categorical):
        return {path.stem: stored}
    if not isinstance(stored, pd.DataFrame | dict) or not len(stored):
        raise DataError(f"'{path}' holds no data", hint="save a data frame, a matrix or a named list")
    return stored


def _plain(value: Any) -> Any:
    """An R object in the types that other files give; None for a function or anything else that is not data."""
    if isinstance(value, dict):
        return {str(name): plain for name, item in value.items() if (plain := _plain(item)) is not None}
    if isinstance(value, xarray.DataArray):
        if value.ndim == 2:
            sides = (value[side].data if side in value.coords else None for side in value.dims)
            return pd.DataFrame(_plain(value.data), *sides)
        return _plain(value.data)
    if isinstance(value, np.ndarray):
        value = value.astype(str) if value.dtype.kind == "c" else value
        return plain_values(pa.array(value.ravel())).reshape(value.shape)
    return value if isinstance(value, pd.DataFrame | pd.Categorical) else None


def _data_frame(stored: Mapping[str, Any], attributes: Attributes) -> pd.DataFrame:
    if len(stored) < len(attributes["names"]):
        raise ValueError("two of its columns have the same name")
    columns = {}
    for name, column in stored.items():
        values = _plain(column)
        if values is None or isinstance(values, dict):
            columns[str(name)] = np.array([str(item) for item in column], dtype=object)
        elif values.ndim == 1:
            columns[str(name)] = values
        else:
            # A matrix in a column. scale() leaves one that is a single column wide.
            parts = np.asarray(values).T
            columns |= {f"{name}.{n}" if len(parts) > 1 else str(name): part for n, part in enumerate(parts, 1)}
    row_names = attributes["row.names"]
    if row_names.dtype.kind == "U" and not are_row_numbers(pa.array(row_names)):
        columns = {spare_name(0, list(columns)): _plain(row_names)} | columns
    return as_frame(columns)


def _factor(codes: Any, attributes: Attributes) -> pd.Categorical:
    levels = attributes["levels"].tolist()
    named = [level for level in levels if level is not None]
    places = np.array([-1, *pd.Index(named, dtype=object).get_indexer(levels)])
    codes = np.nan_to_num(_plain(codes)).astype(int)
    return pd.Categorical.from_codes(places[codes], named, ordered="ordered" in attributes["class"])


def _times(seconds: Any, zone: str = "") -> np.ndarray:
    times = pd.to_datetime(_plain(seconds), unit="s", utc=True).tz_convert(zone or "UTC").tz_localize(None)
    return plain_values(pa.array(times))


def _integer64(bits: np.ndarray, _: Attributes) -> np.ndarray:
    """bit64 keeps a long whole number in the bits of a float, and its least value for NA."""
    values = bits.view(np.int64)
    return plain_values(pa.array(values, mask=values == np.iinfo(np.int64).min))


_CLASSES: dict[str | bytes, Any] = {
    "data.frame": _data_frame,
    "factor": _factor,
    "Date": lambda days, _: _times(_plain(days) * 86_400),
    "POSIXct": lambda seconds, attributes: _times(seconds, str(attributes.get("tzone", [""])[0])),
    "integer64": _integer64,
}
