"""Where the table lies among the rows of a text file or a worksheet, and what its columns are called."""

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
from bayesdsl.data.spelling import FIGURES, NO_NUMBER, QUOTED, are_numbers, is_number
from bayesdsl.errors import BayesWarning, DataError, counted, listing, warn

OPENING_ROWS = 100
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b.*")
_VALUES = ("NA", "NaN", "N/A", "TRUE", "FALSE")
_YEAR = re.compile(r"(1[5-9]|2[01])\d\d")


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


def find_header(opening: list[Row], path: Path) -> Row:
    """The row of names, below any titles."""
    if not any(any(row.cells) for row in opening):
        raise DataError(f"'{path}' is empty")
    (line, cells), *below = opening[_header_index(opening, path) :]
    names, body = [name.replace(QUOTED, "") for name in cells], [row.cells for row in below]
    if _is_data(names, body):
        problem = f"'{path}' has no header: line {line} holds values where the column names should be"
        raise DataError(problem, hint="add a first row that names the columns, or start each name with a letter")
    if not body:
        raise DataError(f"'{path}' has no rows of data under its column names")
    require_distinct(filter(None, names), path)
    return Row(line, names)


def _header_index(rows: list[Row], path: Path) -> int:
    """The first row that is not a title: one much emptier than the table, or a phrase above other names."""
    width = sorted(sum(map(bool, row.cells)) for row in rows)[len(rows) * 3 // 4]

    def is_sparse(row: Row) -> bool:
        return len(row.cells) < width or 2 * sum(map(bool, row.cells)) <= width or row.cells[0].startswith("# ")

    def has_numbers(row: Row) -> bool:
        return len(row.cells) > 1 and (all if is_sparse(row) else any)(map(is_number, row.cells))

    start = next((k for k, (row, under) in enumerate(pairwise(rows)) if not is_sparse(row) or has_numbers(under)), 0)
    line, cells = rows[start]
    for index, (title, row) in enumerate(pairwise(rows[start : start + 6]), start + 1):
        is_title = is_sparse(title) or any(" " in cell or FIGURES.fullmatch(cell) for cell in title.cells)
        named = _numbers_named(row, rows[index + 1 :]) if is_title or all(row.cells) else 0
        if named and is_title and (width == 1 or line + index - start < row.line == rows[index + 1].line - 1):
            return index
        if named > 1 or (named and (cells[0].count(" ") > 1 or any(map(FIGURES.fullmatch, cells)))):
            problem = f"both line {line} and line {row.line} of '{path}' could be the header"
            raise DataError(problem, hint="remove the title or the row of units, and keep one row of names")
        if not is_title:
            break
    return start


def _numbers_named(row: Row, below: list[Row]) -> int:
    """How many columns of numbers the row would name; none unless it is all distinct words."""
    names = [cell for cell in row.cells if cell]
    if len(set(names)) < len(names) or any(x in NO_NUMBER or is_number(x) or not re.search(r"\w", x) for x in names):
        return 0
    columns = zip(*(other.cells for other in below if len(other.cells) == len(row.cells)), strict=True)
    return sum(bool(name) and are_numbers(cells) for name, cells in zip(row.cells, columns, strict=False))


def _is_data(names: Sequence[str], body: list[Sequence[str]]) -> bool:
    """Whether the first row is like those below it. Years and the numbers of items may name columns."""
    numbers = [name for name in names if is_number(name)]
    if numbers and (len(numbers) == sum(map(bool, names)) or not all(map(str.isdecimal, numbers))):
        return True
    rows = [row for row in body if len(row) == len(names)]
    columns = [(name, cells) for name, cells in zip(names, zip(*rows, strict=True), strict=False) if name]
    words = {name: cells for name, cells in columns if not is_number(name) and name not in _VALUES}
    if not columns or any(are_numbers([cell for cell in cells if cell != name]) for name, cells in words.items()):
        return False
    recurring = [name in cells for name, cells in words.items()]
    if any(_DATE.fullmatch(name) and _DATE.fullmatch(cells[0]) for name, cells in words.items()):
        return True
    if not numbers or any(recurring):
        return len(words) < len(columns) or all(recurring)
    under = [cells for name, cells in columns if is_number(name)]
    if _steps(numbers) and all(re.search(r"\d[.,]\d", " ".join(cells)) for cells in under):
        return False
    return not _is_series(numbers) or 2 * sum(map(_is_series, zip(*under, strict=True))) >= len(rows)


def _steps(cells: Sequence[str]) -> set[int]:
    """The steps by which whole numbers rise; none if the cells are anything else."""
    are_whole = all(cell.isdecimal() and len(cell) < 10 for cell in cells)
    steps = {int(after) - int(before) for before, after in pairwise(cells) if are_whole}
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
    empty, due = 0, float("inf")
    for line, row in body:
        if len(names) == 1:
            empty, due = empty + int(max(line - due, 0)), line + 1 + row[0].count("\n")
        if len(row) != len(names) and (len(row) < named or any(row[len(names) :])):
            header = f"the header has {counted(named, 'name')} ({listing(names[:named])})"
            hint = "name every column, R's row names too, and put quotes around a value that holds the separator"
            hint = "write NA for a missing value, and remove any notes" if len(row) < named else hint
            raise DataError(f"line {line} of '{path}' has {counted(len(row), 'value')}, but {header}", hint=hint)
        cells += row if len(row) == len(names) else [*row, *[""] * len(names)][: len(names)]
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
    return next(name for n in range(len(names) + 1) if (name := f"column_{position + 1}" + "_" * n) not in names)
