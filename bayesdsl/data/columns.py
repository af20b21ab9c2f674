"""Whatever was passed as `data`, as named arrays of numbers or labels. A column is examined only when used."""

from __future__ import annotations

import functools
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from bayesdsl.errors import DataError

Label = int | str
_LARGEST_EXACT = 2**53


@dataclass(frozen=True, eq=False)
class Column:
    """A scalar, vector or matrix. NaN is missing."""

    values: np.ndarray
    # For text, `values` holds positions in this tuple.
    text: tuple[str, ...] | None = None
    # The order of a categorical whose categories are numbers.
    order: tuple[float, ...] | None = None
    boolean: bool = False
    # For a square matrix that came as a DataFrame with the same labels on both sides: those labels.
    names: tuple[str, ...] | None = None

    @functools.cached_property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    def labels(self) -> tuple[Label, ...]:
        """The labels present: sorted, or in a categorical's own order."""
        present = np.unique(self.values)
        whole = [int(value) for value in present[np.isfinite(present) & (present == np.round(present))]]
        if self.text is not None:
            return tuple(self.text[position] for position in whole)
        if self.order is not None:
            whole.sort(key={value: place for place, value in enumerate(self.order)}.__getitem__)
        return tuple(map(bool, whole)) if self.boolean and set(whole) <= {0, 1} else tuple(whole)

    def rows(self, chosen: np.ndarray) -> Column:
        return replace(self, values=self.values[chosen])

    def plain(self) -> np.ndarray:
        """The values as a user would write them."""
        if self.text is None:
            return self.values
        return np.array([*self.text, None], dtype=object)[np.where(self.missing, -1, self.values).astype(int)]


class Table(Mapping[str, Column]):
    def __init__(self, data: Any = None) -> None:
        self._raw = _by_name(data)
        self._is_mapping = isinstance(data, Mapping)
        self._columns: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = as_column(name, self._raw[name]())
        return self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._raw

    def __iter__(self) -> Iterator[str]:
        return iter(self._raw)

    def __len__(self) -> int:
        return len(self._raw)

    def keep_only(self, names: Iterable[str]) -> None:
        """Lets go of the user's table, so that a fit neither holds it in memory nor sees later changes to it."""
        self._columns = {name: self[name] for name in names}
        _refuse_shuffled_series({name: self._raw[name]() for name in self._columns} if self._is_mapping else {})
        self._raw = _by_name(self._columns)


def _by_name(data: Any) -> dict[str, Any]:
    """For each name, a function that fetches its values."""
    if isinstance(data, str | os.PathLike):
        from bayesdsl.data.files import read_data

        data = read_data(data)
    if data is None:
        return {}
    if _is_series(data) and all(isinstance(name, str) for name in data.index):
        # One row of a table.
        data = data.to_dict()
    if hasattr(data, "column_names"):
        return {name: functools.partial(lambda name: data[name].to_pandas(), name) for name in data.column_names}
    if isinstance(data, Mapping):
        names: Iterable[Any] = data.keys()
    elif hasattr(data, "columns") and hasattr(data, "shape"):
        names = data.columns
    elif isinstance(data, np.ndarray) and data.dtype.names:
        names = data.dtype.names
    else:
        hint = "pass a table, a dict such as {'y': [1, 2, 3]}, or the path of a file"
        raise DataError(f"the data must have named columns, but it is a {type(data).__name__}", hint=hint)
    fetchers: dict[str, Any] = {}
    for name in names:
        repeated = str(name) in fetchers
        fetchers[str(name)] = functools.partial(_refuse_repeat if repeated else data.__getitem__, name)
    return fetchers


def _refuse_shuffled_series(columns: Mapping[str, Any]) -> None:
    """Columns pair up by position, where pandas would pair them by index."""
    firsts: dict[int, tuple[str, Any]] = {}
    for name, column in columns.items():
        if _is_series(column):
            first, index = firsts.setdefault(len(column), (name, column.index))
            if not index.equals(column.index) and set(index) == set(column.index):
                problem = f"'{first}' and '{name}' have the same index in different orders"
                raise DataError(problem, hint="put them in one DataFrame to pair them by index, or pass .to_numpy()")


def _is_series(data: Any) -> bool:
    return hasattr(data, "iloc") and data.ndim == 1


def _refuse_repeat(name: str) -> None:
    raise DataError(f"the data has more than one column named '{name}'", hint="rename or drop one")


def as_column(name: str, raw: Any) -> Column:
    if isinstance(raw, Column):
        return raw
    array, categories = _as_array(name, raw)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim > 2:
        raise DataError(f"'{name}' has {array.ndim} dimensions", hint="data may be a scalar, a column or a matrix")
    if array.dtype.kind == "c":
        raise DataError(f"'{name}' holds complex numbers")
    # Identifiers too long for a float would merge into one label.
    if array.dtype.kind in "iu" and array.size and np.abs(array).max() > _LARGEST_EXACT:
        array = array.astype(str)
    column = Column(array.astype(float), boolean=array.dtype == bool) if array.dtype.kind in "biuf" else None
    column = column or _from_objects(name, array, categories)
    if array.ndim == 2 and hasattr(raw, "index") and hasattr(raw, "columns"):
        rows, columns = (tuple(map(str, side)) for side in (raw.index, raw.columns))
        if rows != columns and set(rows) == set(columns):
            raise DataError(
                f"'{name}' has its rows and its columns in different orders", hint=f"use {name}[{name}.index]"
            )
        return replace(column, names=rows if rows == columns and type(raw.columns).__name__ != "RangeIndex" else None)
    if categories is not None and column.text is None:
        return replace(column, order=tuple(map(float, categories)))
    return column


def _as_array(name: str, raw: Any) -> tuple[np.ndarray, list[Any] | None]:
    """The values, and the categories if the column has its own order."""
    categories: Any = getattr(getattr(raw, "dtype", None), "categories", None)
    categories = categories.to_list() if hasattr(categories, "to_list") else None
    if isinstance(raw, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(raw), np.array(None), raw.data), None
    if isinstance(raw, Mapping | set | Iterator) or callable(raw):
        raise DataError(f"'{name}' is a {type(raw).__name__}", hint="give a number, a list or an array")
    try:
        array = np.asarray(raw)
    except ValueError:
        raise DataError(f"the rows of '{name}' have different lengths") from None
    if array.dtype == object and array.ndim == 1 and len(array) and isinstance(array[0], list | tuple | np.ndarray):
        return _as_array(name, list(array))
    # NumPy would turn the NaN in ["a", nan] into the text "nan".
    return (
        np.array(raw, dtype=object) if array.dtype.kind == "U" and isinstance(raw, list | tuple) else array
    ), categories


def _is_missing(item: Any) -> bool:
    if isinstance(item, str):
        return not item.strip()
    return item is None or type(item).__name__ in ("NAType", "NaTType") or bool(np.any(item != item))


def _from_objects(name: str, array: np.ndarray, categories: list[Any] | None) -> Column:
    if array.dtype.kind in "mM":
        array = np.where(np.isnat(array), "", array.astype(str))
    items = array.astype(str).ravel().tolist() if array.dtype.kind == "S" else array.ravel().tolist()
    try:
        present = [item for item in dict.fromkeys(items) if not _is_missing(item)]
    except TypeError:
        raise DataError(f"'{name}' holds things that are neither numbers nor text") from None
    if all(
        isinstance(x, numbers.Real | np.bool_ | Decimal) and not (isinstance(x, int) and abs(x) > _LARGEST_EXACT)
        for x in present
    ):
        text, codes = None, {item: float(item) for item in present}
    else:
        text = tuple(map(str, categories)) if categories is not None else tuple(sorted(set(map(str, present))))
        places = {label: float(place) for place, label in enumerate(text)}
        codes = {item: places[str(item)] for item in present}
    values = np.array([codes.get(item, np.nan) for item in items]).reshape(array.shape)
    return Column(values, text, boolean=bool(present) and all(isinstance(x, bool | np.bool_) for x in present))
