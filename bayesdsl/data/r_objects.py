"""R's .rds and .rda files. They are parsed as data, and nothing in them is run."""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil.tz import gettz
from rdata.parser import CharFlags, parse_data
from scipy import sparse

from bayesdsl.data.cell_types import as_frame
from bayesdsl.data.columnar import plain_values
from bayesdsl.data.header import are_row_numbers, require_distinct, spare_name
from bayesdsl.data.labelled import without_codes
from bayesdsl.errors import BayesWarning, DataError, warn

_NOT_DATA = ("NILVALUE", "CLO", "BUILTIN", "SPECIAL", "LANG", "SYM", "EXPR")
_ATTRIBUTES = re.compile(r"class|(row\.|[dD]im)?names|[dD]im|levels|tzone|na_values|na_range|[ipx]")
_S4_FLAG, _UTF8, _LATIN1 = 1 << 4, int(CharFlags.UTF8), int(CharFlags.LATIN1)


@np.errstate(invalid="ignore")  # R's NA is a signalling NaN.
def read_r_objects(content: bytes, path: Path) -> pd.DataFrame | dict[str, Any]:
    """A file's one table or matrix, or else its data by name."""
    with warnings.catch_warnings(action="ignore"):  # They concern the file's extension.
        parsed: Any = parse_data(content, expand_altrep=False)
    data: Any = _Reader(path, parsed.extra.encoding or "utf-8").items([(path.stem, parsed.object)])
    if isinstance(data.get(path.stem), list):
        raise DataError(f"the items of the list in '{path}' lack names, or share them", hint="give each its own name")
    # The file's name is a level of its own, and so in an .rda file is the name of the only object.
    for _ in range(2 if parsed.object.info.type.name == "LIST" else 1):
        if isinstance(data, dict) and len(data) == 1 and isinstance(stored := [*data.values()][0], pd.DataFrame | dict):
            data = stored
    if not len(data):
        raise DataError(f"'{path}' holds no data", hint="save a data frame, a matrix or a named list")
    return data


@dataclass
class _Reader:
    """Converts the tree that rdata parses. Its own converter drops names, and misreads R's compact vectors."""

    path: Path
    encoding: str

    def items(self, nodes: Iterable[tuple[str, Any]], rows: int | None = None) -> dict[str, Any]:
        """The objects that are data, by name. With `rows` they are the columns of a data frame."""
        items = {}
        for name, node in nodes:
            try:
                value = self._value(node, labelled=rows is None)
                if rows is not None and (len(value) != rows or getattr(value, "ndim", 1) > 2):
                    raise NotImplementedError("column of this shape")
                items[name] = _scalar(value) if rows is None else value
            except NotImplementedError as kind:
                problem = f"left out '{name}' of '{self.path}', since R's {kind} cannot be read"
                warn(BayesWarning(problem, hint="in R, convert it to a vector, a matrix or a data frame"))
        return {name: value for name, value in items.items() if value is not None}

    def _value(self, node: Any, labelled: bool = True) -> Any:
        """The object in the types that other files give, with its names unless it is a column. Code is None."""
        node = node.referenced_object or node
        if (kind := node.info.type.name) in _NOT_DATA or kind == "LIST":
            return self.items(self._pairs(node)) or None
        pairs = self._pairs(node.value[2] if kind == "ALTREP" else node.attributes)
        attributes = {name: self._value(item, False) for name, item in pairs if _ATTRIBUTES.fullmatch(name)}
        classes, names = list(attributes.get("class", ())), attributes.get("names", ())
        if kind == "S4" or (node.info.gp & _S4_FLAG and classes != ["Duration"]):
            return _sparse_matrix(classes[0], attributes)
        if not isinstance(elements := self._elements(node), list):
            return _vector(elements, classes, attributes, labelled)
        if "data.frame" in classes:
            return self._data_frame(names, elements, attributes["row.names"])
        if "POSIXlt" in classes:
            second, minute, hour, day, month, year = map(self._elements, elements[:6])
            days = ((12 * (year - 70) + month).astype("M8[M]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
            return _times(((days + day - 1) * 24 + hour) * 3600 + 60 * minute + second)
        if "vctrs_rcrd" in classes or "dim" in attributes:
            raise NotImplementedError(classes[0] if classes else "matrix of lists")
        has_names = labelled and len(set(names) - {"", None}) == len(elements)
        return self.items(zip(names, elements, strict=True)) if has_names else list(map(self._value, elements))

    def _elements(self, node: Any) -> Any:
        """Those of a vector as an array, and those of a list as they were parsed."""
        kind, stored = node.info.type.name, node.value
        if kind in ("LGL", "INT", "REAL", "VEC"):
            return stored if kind == "VEC" else plain_values(pa.array(stored))
        if kind in ("STR", "CPLX"):
            return plain_values(pa.array(map(self._text if kind == "STR" else str, stored), pa.large_string()))
        form = self._symbol(stored[0].value[0]) if kind == "ALTREP" else "environment or pointer"
        if form in ("compact_intseq", "compact_realseq"):
            length, start, step = map(int if form == "compact_intseq" else float, stored[1].value)
            return start + step * np.arange(length)
        if form == "deferred_string":
            numbers, (penalty,) = map(self._elements, stored[1].value)
            is_integer = numbers.dtype.kind == "i" or stored[1].value[0].info.type.name == "INT"
            return np.fromiter((_as_character(x, np.inf if is_integer else penalty) for x in numbers), object)
        if form.startswith(("wrap_", "arrow::")):
            return self._elements(stored[1].value[0] if form.startswith("wrap_") else stored[1])
        raise NotImplementedError(form)

    def _text(self, node: Any) -> str | None:
        encoding = "utf-8" if node.info.gp & _UTF8 else "cp1252" if node.info.gp & _LATIN1 else self.encoding
        return None if node.value is None else node.value.decode(encoding, "backslashreplace")

    def _symbol(self, node: Any) -> str:
        return str(self._text((node.referenced_object or node).value))

    def _pairs(self, node: Any) -> Iterator[tuple[str, Any]]:
        while node and node.info.type.name == "LIST":
            yield self._symbol(node.tag) if node.tag else "", node.value[0]
            node = node.value[1]

    def _data_frame(self, names: Any, nodes: list[Any], row_names: np.ndarray) -> pd.DataFrame:
        require_distinct(names, self.path)
        # R keeps the row names 1 to n as NA and -n.
        rows, columns = int(abs(row_names[1])) if row_names.dtype.kind == "f" else len(row_names), []
        for name, values in self.items(zip(names, nodes, strict=True), rows).items():
            if isinstance(values, pd.DataFrame):
                columns += [(f"{name}.{part}", values[part]) for part in values]
            else:
                values = np.fromiter(map(_scalar, values), object) if isinstance(values, list) else values
                parts = values.T if values.ndim == 2 else [values]  # scale() leaves a matrix of one column.
                columns += [(f"{name}.{n}" if len(parts) > 1 else name, part) for n, part in enumerate(parts, 1)]
        require_distinct(names := [name for name, _ in columns], self.path)
        if row_names.dtype == object and not are_row_numbers(pa.array(row_names, pa.string())):
            columns.insert(0, (spare_name(0, names), row_names))
        return as_frame(dict(columns))


def _scalar(item: Any) -> Any:
    """R has no scalars, and writes a vector of one element for each."""
    return np.asarray(item)[0] if getattr(item, "shape", None) == (1,) else item


def _vector(values: Any, classes: list[str], attributes: dict[str, Any], labelled: bool) -> Any:
    """The elements as their class means them, in their shape. Other classes give what R's `unclass` does."""
    if "factor" in classes:
        levels = pd.Categorical(x := attributes["levels"], pd.Series(x).dropna().unique(), "ordered" in classes)
        values = levels.take(np.nan_to_num(values).astype(int) - 1, allow_fill=True)
    elif "Date" in classes:
        values = _times(np.floor(values) * 86_400)
    elif "POSIXct" in classes:
        values = _times(values, attributes.get("tzone", [""])[0] or gettz())
    elif "integer64" in classes:
        # bit64 keeps a long whole number in the bits of a float, and its least value for NA.
        values = plain_values(pa.array(whole := values.view(np.int64), mask=whole == np.iinfo(np.int64).min))
    elif {"na_values", "na_range"} & attributes.keys():
        ranges = [(code, code) for code in attributes.get("na_values", ())]
        values = without_codes(values, [*ranges, attributes["na_range"]] if "na_range" in attributes else ranges)
    values = np.reshape(values, attributes["dim"], order="F") if len(attributes.get("dim", ())) > 1 else values
    sides = attributes.get("dimnames", [attributes.get("names")])
    if not labelled or values.ndim > 2 or all(side is None for side in sides[: values.ndim]):
        return values
    return pd.Series(values, sides[0], values.dtype) if values.ndim == 1 else pd.DataFrame(values, *sides)


def _times(seconds: np.ndarray, zone: Any = "UTC") -> Any:
    """The times since 1970 as text, by the zone's clock."""
    times = pd.DatetimeIndex(np.where(np.isfinite(seconds), np.round(seconds * 1e6), np.nan).astype("M8[us]"), tz="UTC")
    return plain_values(pa.array(times.tz_convert(zone).tz_localize(None)))


def _sparse_matrix(kind: str, slots: dict[str, Any]) -> Any:
    """A general or symmetric sparse matrix of the Matrix package. One with names is made dense, to keep them."""
    if not re.fullmatch("[dln][gs]CMatrix", kind):
        raise NotImplementedError(kind)
    entries = slots.get("x", np.ones(len(slots["i"]))).astype(float)
    matrix = sparse.csc_array((entries, slots["i"], slots["p"]), tuple(slots["Dim"]))
    matrix.check_format()
    rows, columns = slots["Dimnames"]
    if kind[1] == "s":  # Only one triangle is stored, and perhaps only one side's names.
        matrix = matrix + sparse.triu(matrix, 1).T + sparse.tril(matrix, -1).T
        rows = columns = rows if columns is None else columns
    return matrix if rows is None and columns is None else pd.DataFrame(matrix.toarray(), rows, columns)


def _as_character(number: float, penalty: float) -> str | None:
    """A number as R writes it: to 15 digits, with a power of ten if that saves more than `penalty` characters."""
    rounded = float(f"{number:.15g}") + 0.0
    fixed = np.format_float_positional(rounded, trim="-") if abs(number) < 1e15 else f"{number:.0f}"
    power = np.format_float_scientific(rounded, trim="-")
    return None if np.isnan(number) else (power if len(fixed) > len(power) + penalty else fixed).replace("inf", "Inf")
