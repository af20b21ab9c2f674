"""Text whose values are separated by commas, semicolons, tabs, bars or spaces."""

import contextlib
import csv
import re
import threading
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from pathlib import Path
from statistics import multimode

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from bayesdsl.data.cell_types import Cells
from bayesdsl.data.header import OPENING_ROWS, Row, cells_by_position, find_header, named_columns
from bayesdsl.data.spelling import FIGURES, QUOTABLE, QUOTED, is_number
from bayesdsl.data.totals import observations
from bayesdsl.errors import DataError
from bayesdsl.textfile import decode

_LINE = re.compile(r".*\n")
_QUOTED_MARK = re.compile(rf'"(?<!"")({"|".join(QUOTABLE)})"(?!")')
_LONE_DECIMAL_COMMAS = re.compile(r"[^,;|\t\n]+\n(?:(?: *-?\d[\d.]*(?:,\d+)+(?:\.\d+)? *|[^,;|\t\n]*)\n)*+")
_TITLES = re.compile(r"\A(?:.+\n){1,5}\n+(?=.+\n.+\n)")
_SAMPLED_CHARACTERS = 100_000
_field_limit_lock = threading.Lock()


def read_delimited(content: bytes, path: Path) -> pd.DataFrame:
    text = decode(content, path)
    if QUOTED in text:
        raise DataError(f"'{path}' is not a text file", hint="save it as CSV in UTF-8")
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    text = _QUOTED_MARK.sub(rf'"\1{QUOTED}"', text if text.endswith("\n") else text + "\n")
    with _field_limit_lock, contextlib.ExitStack() as stack:
        # The csv module's limit on the length of a cell belongs to the whole process, so it is put back.
        stack.callback(csv.field_size_limit, csv.field_size_limit(2**31 - 1))
        separator = _separator(text, path)
        opening = list(islice(_rows(text, separator, path), OPENING_ROWS))
        line, names = _header_above_row_names(opening, separator, text) or find_header(opening, path)
        first = next(row.line for row in opening if row.line > line)
        columns = _regular_cells(text, first, separator, len(names)) if len(names) > 1 else None
        columns = columns or cells_by_position(names, (r for r in _rows(text, separator, path) if r.line > line), path)
    return observations(named_columns(names, columns), path, separator, text)


def _rows(text: str, separator: str, path: Path) -> Iterator[Row]:
    """The rows that are not blank, without spaces around their cells."""
    # Strict, or a quote left open would swallow the rows below it; but that forbids padding after a closing quote.
    padding = re.compile(rf'(?<=[^"]") +(?=[{separator}\n])')
    lines = (found[0].lstrip(" ") for found in _LINE.finditer(text))
    unpadded = (padding.sub("", line) if '" ' in line else line for line in lines)
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for written in reader:
            # A lone "" is how programs write the missing value of a one-column table.
            if any(cells := list(map(str.strip, written))) or written == [""]:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        problem = f"line {line} of '{path}' has a quote that is not closed where its value ends"
        raise DataError(problem, hint='close it, and write a quote inside a value twice ("")') from None


def _separator(text: str, path: Path) -> str:
    """The one that cuts the opening rows, header included, into equally many cells."""
    sample = text[: text.find("\n", _SAMPLED_CHARACTERS) + 1 or None].lstrip("\n")
    if declared := re.match(r'"?sep=([,;|\t])"?\n', sample):
        return declared[1]
    suffix, first_line = path.suffix.lower(), sample.partition("\n")[0]
    is_tsv = suffix in (".tsv", ".tab")
    # Ties go to the earlier: commas occur inside values more often than the others do.
    candidates = "\t;|" if _LONE_DECIMAL_COMMAS.fullmatch(sample) else "\t;|,"
    candidates += " " * (suffix in (".txt", ".dat") or '" "' in first_line)
    below_titles = _TITLES.sub("", sample)
    merits = {separator: _merit(below_titles, separator, path) for separator in candidates}
    if is_tsv and (merits["\t"] or not set(first_line) & set(",;|")):
        return "\t"
    # With one column any separator that does not occur will do; with a slip in the file, the header's finds it.
    fallback = next((separator for separator in candidates.strip(" ") if separator in first_line), "\t")
    return max(merits, key=merits.__getitem__) if any(merits.values()) else fallback


def _merit(sample: str, separator: str, path: Path) -> float:
    """Mostly the share of rows that the separator makes equally wide; 0 if it leaves them whole."""
    rows, misquoted = list[Sequence[str]](), False
    try:
        rows.extend(row.cells for row in islice(_rows(sample, separator, path), OPENING_ROWS))
    except DataError:
        misquoted = True
    width = max(multimode(map(len, rows)), default=0)
    agreeing = [row for row in rows if len(row) == width]
    # Labels hold spaces too, so spaces separate only where they set numbers, dates or quoted values apart.
    set_apart = '" "' in sample or any(FIGURES.fullmatch(cell) for row in agreeing for cell in row)
    if width < 2 or (separator == " " and not set_apart):
        return 0
    has_names = not any(FIGURES.match(cell) for cell in agreeing[0])
    return 1 + len(agreeing) / len(rows) + has_names / 4 - misquoted / 2 - (separator == " ") / 5


def _header_above_row_names(opening: list[Row], separator: str, text: str) -> Row | None:
    """R's write.table starts each row with its name, and gives that column no place in the header."""
    if len(opening) < 2 or any(len(row.cells) != len(opening[0].cells) + 1 for row in opening[1:]):
        return None
    (line, names), (firsts, *columns) = opening[0], zip(*(row.cells for row in opening[1:]), strict=True)
    # Other rows that are too long may as well lack their last name, or have been cut at a decimal comma.
    quoted = text.startswith(f'"{names[0]}"') and f'\n"{firsts[0]}"' in text
    numbered = firsts == tuple(map(str, range(1, len(opening)))) and not any(map(is_number, names))
    cut = separator == "," and all(re.search(r",-?\d+,\d+(,|$)", ",".join(row.cells)) for row in opening[1:])
    cut = cut and not any("." in cell for cells in columns for cell in cells)
    is_whole = len(set(firsts)) == len(firsts) and len(set(names)) == len(names) and any(columns[-1])
    is_r_table = is_whole and (quoted or (numbered and not cut))
    return Row(line, ["", *(name.replace(QUOTED, "") for name in names)]) if is_r_table else None


def _regular_cells(text: str, first_line: int, separator: str, width: int) -> list[Cells] | None:
    """The cells that `_rows` would give, read many times sooner by Arrow; None unless the file is regular."""
    start = next(islice(_LINE.finditer(text), first_line - 1, None)).start()
    # Arrow is lenient with quotes, and takes each space for a separator.
    well_quoted = rf'[^"]*+(?:(?<=[{separator}\n])(?:"[^"]*+")++(?=[{separator}\n])[^"]*+)*+'
    if '"' in text and not re.compile(well_quoted).fullmatch(text, start):
        return None
    if separator == " " and any(padding in text for padding in ("  ", " \n", "\n ")):
        return None
    names = [str(position) for position in range(width)]
    try:
        columns = arrow_csv.read_csv(
            pa.py_buffer(text.encode())[len(text[:start].encode()) :],
            arrow_csv.ReadOptions(column_names=names, use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ).columns
    except pa.ArrowInvalid:
        return None
    # One at a time, so that the table is never held twice.
    columns = [pc.utf8_trim_whitespace(columns.pop(0).combine_chunks()) for _ in names]
    filled = reduce(pc.or_, (pc.not_equal(cells, "") for cells in columns))
    return columns if pc.all(filled).as_py() else [cells.filter(filled) for cells in columns]
