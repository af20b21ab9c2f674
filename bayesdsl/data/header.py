"""Where the table lies among the rows of a text file or a worksheet, and what its columns are called."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bayesdsl.data.cell_types import Cells
from bayesdsl.data.spelling import NO_NUMBER, QUOTED, is_number
from bayesdsl.errors import BayesWarning, DataError, counted, listing, warn

OPENING_ROWS = 100
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b.*")
_VALUES = ("NA", "NaN", "N/A", "TRUE", "FALSE")
_YEAR = re.compile(r"(1[5-9]|2[01])\d\d")


class Row(NamedTuple):
    line: int
    cells: Sequence[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def find_header(opening: list[Row], path: Path) -> Row:
    """The row of names, below any titles."""
    if not any(row.filled for row in opening):
        raise DataError(f"'{path}' is empty")
    start = _header_index(opening)
    (line, names), body = opening[start], [row.cells for row in opening[start + 1 :]]
    names = [name.replace(QUOTED, "") for name in names]
    if _is_data(names, body):
        raise DataError(
            f"'{path}' has no header: line {line} holds values where the column names should be",
            hint="add a first row that names the columns, or start each name with a letter",
        )
    if not body:
        raise DataError(f"'{path}' has no rows of data under its column names")
    require_distinct(filter(None, names), path)
    return Row(line, names)


def _header_index(rows: list[Row]) -> int:
    """The first row that is not a title: one much emptier than the table, and not directly above the numbers."""
    if len(rows) > 2 and _is_title_set_apart(rows[0], rows[1], rows[2:]):
        return 1
    width = sorted(row.filled for row in rows)[len(rows) * 3 // 4]
    if all(row.filled <= 1 for row in rows):
        # With one column a title is as wide as the table; it shows as a phrase above the name above a number.
        cells = ["".join(row.cells) for row in rows]
        index = next((index for index, cell in enumerate(cells) if cell and " " not in cell), 0)
        name, *below = cells[index:]
        return index if name not in NO_NUMBER and not is_number(name) and _are_numbers(below) else 0

    def is_sparse(row: Row) -> bool:
        return len(row.cells) < width or 2 * row.filled <= width or row.cells[0].startswith("# ")

    def has_numbers(row: Row) -> bool:
        return len(row.cells) > 1 and (all if is_sparse(row) else any)(map(is_number, row.cells))

    for index, (row, next_row) in enumerate(pairwise(rows)):
        if not is_sparse(row) or has_numbers(next_row):
            return index
    return 0


def _is_title_set_apart(first: Row, second: Row, below: list[Row]) -> bool:
    """A title as wide as the table shows by the blank line under it, and by names above numbers after that."""
    if second.line == first.line + 1 or any(is_number(cell) or cell in NO_NUMBER for cell in second.cells):
        return False
    columns = zip(*(row.cells for row in below), strict=False)
    is_phrase = any(" " in cell or is_number(cell) for cell in first.cells)
    as_wide = len(first.cells) == len(second.cells) == len(below[0].cells)
    return is_phrase and as_wide and below[0].line == second.line + 1 and any(map(_are_numbers, columns))


def _are_numbers(cells: Sequence[str]) -> bool:
    return any(map(is_number, cells)) and all(cell in NO_NUMBER or is_number(cell) for cell in cells)


def _is_data(names: Sequence[str], body: list[Sequence[str]]) -> bool:
    """Whether the first row is like those below it. Years and the numbers of items may name columns."""
    numbers = [name for name in names if is_number(name)]
    if numbers and (len(numbers) == sum(map(bool, names)) or not all(map(str.isdecimal, numbers))):
        return True
    rows = [row for row in body if len(row) == len(names)]
    columns = [(name, cells) for name, cells in zip(names, zip(*rows, strict=True), strict=False) if name]
    words = [(name, cells) for name, cells in columns if not is_number(name) and name not in _VALUES]
    if not columns or any(_are_numbers([cell for cell in cells if cell != name]) for name, cells in words):
        return False
    if any(_DATE.fullmatch(name) and _DATE.fullmatch(cells[0]) for name, cells in words):
        return True
    if not numbers:
        return len(words) < len(columns) or all(name in cells for name, cells in words)
    if any(name in cells for name, cells in words):
        return True
    under = [cells for name, cells in columns if is_number(name)]
    if _steps(numbers) and all(re.search(r"\d[.,]\d", " ".join(cells)) for cells in under):
        return False
    return not _is_series(numbers) or 2 * sum(map(_is_series, zip(*under, strict=True))) >= len(rows)


def _steps(cells: Sequence[str]) -> set[int]:
    """The steps by which whole numbers rise; none if the cells are anything else."""
    if not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return set()
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    return steps if min(steps, default=0) > 0 else set()


def _is_series(cells: Sequence[str]) -> bool:
    """Years, or three or more whole numbers that rise in even steps."""
    return all(map(_YEAR.fullmatch, cells)) or (len(cells) > 2 and len(_steps(cells)) == 1)


def require_distinct(names: Iterable[str], path: Path) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"'{path}' has more than one column named {listing(repeated)}", hint="give each its own name")


def cells_by_position(names: Sequence[str], body: Iterable[Row], path: Path) -> list[Cells]:
    """Refuses a row whose values cannot be matched to the names; trailing separators do no harm."""
    named = max((position for position, name in enumerate(names, 1) if name), default=0)
    cells: list[str] = []
    empty, due = 0, math.inf
    for line, row in body:
        if len(names) == 1:
            empty, due = empty + int(max(line - due, 0)), line + 1 + row[0].count("\n")
        if len(row) != len(names):
            if len(row) < named or any(row[len(names) :]):
                raise DataError(
                    f"line {line} of '{path}' has {counted(len(row), 'value')}, "
                    f"but the header has {counted(named, 'name')} ({listing(names[:named])})",
                    hint="write NA for a missing value, and remove any notes"
                    if len(row) < named
                    else "name every column, R's row names too, and put quotes around a value that holds the separator",
                )
            row = [*row, *[""] * len(names)][: len(names)]
        cells += row
    if empty:  # In a table of one column, they may stand for missing values.
        problem = f"skipped {counted(empty, 'empty line')} among the values of '{path}'"
        warn(BayesWarning(problem, hint="write NA for a missing value"))
    return [pa.array(cells[position :: len(names)], pa.string()) for position in range(len(names))]


def named_columns(names: Sequence[str], columns: list[Cells]) -> dict[str, Cells]:
    """The cells under each name, without row numbers, empty columns, or the header again where files were joined."""
    if len(names) > 1 and pc.any(pc.equal(columns[-1], names[-1])).as_py():
        is_data = reduce(pc.or_, map(pc.not_equal, columns, names))
        columns = [cells.filter(is_data) for cells in columns]
    return {
        name or spare_name(position, names): cells
        for position, (name, cells) in enumerate(zip(names, columns, strict=True))
        if name or (pc.any(pc.not_equal(cells, "")).as_py() and not (position == 0 and are_row_numbers(cells)))
    }


def are_row_numbers(cells: Cells) -> bool:
    return pc.all(pc.ascii_is_decimal(cells)).as_py() and pc.count_distinct(cells).as_py() == len(cells)


def spare_name(position: int, names: Sequence[str]) -> str:
    name = f"column_{position + 1}"
    while name in names:
        name += "_"
    return name
