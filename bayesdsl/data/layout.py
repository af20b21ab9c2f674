"""Where the table lies among the rows of a text file or a worksheet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from bayesdsl.data.cells import NO_NUMBER, is_number
from bayesdsl.errors import BayesWarning, DataError, counted, listing, warn

Row = tuple[str, ...]
_OPENING_ROWS = 100
_TOTALS = ("total", "totals", "grand total", "sum")


def named_columns(numbered_rows: Iterable[tuple[int, Sequence[str]]], path: Path) -> dict[str, list[str]]:
    """The cells under each name, without titles, blank rows, padding and row numbers."""
    lines, rows = [], []
    for line, cells in numbered_rows:
        row = tuple(map(str.strip, cells))
        # A lone "" is how programs write the missing value of a one-column table.
        if any(row) or cells == [""]:
            lines.append(line)
            rows.append(row)
    if not any(map(any, rows)):
        raise DataError(f"'{path}' is empty")
    start = _header_index(rows[:_OPENING_ROWS])
    header, body, lines = rows[start], rows[start + 1 :], lines[start:]
    numbers = [name for name in header if is_number(name)]
    if numbers and (len(numbers) == _filled(header) or not all(map(str.isdigit, numbers))):
        raise DataError(
            f"line {lines[0]} of '{path}' holds numbers where the column names should be",
            hint="add a first row that names the columns",
        )
    if not body:
        raise DataError(f"'{path}' has no rows of data under its column names")
    # R's write.table numbers the rows and gives that column no place in the header.
    if all(len(row) == len(header) + 1 and row[0] == str(n) for n, row in enumerate(body, 1)) and any(
        row[-1] for row in body
    ):
        header = ("", *header)
    _check_widths(header, body, lines[1:], path)
    require_distinct(filter(None, header), path)

    columns = {}
    for position, name in enumerate(header):
        cells = [row[position] if position < len(row) else "" for row in body]
        if name or (any(cells) and not (position == 0 and _are_row_numbers(cells))):
            columns[name or _spare_name(position, header)] = cells
    if len(header) == 1 and (empty := lines[-1] - lines[1] + 1 - len(body)):
        problem = f"skipped {counted(empty, 'empty line')} among the values of '{path}'"
        warn(BayesWarning(problem, hint="write NA for a missing value"))
    last_cells = ((cells[-1], cells) for cells in columns.values())
    if any(cell.casefold().rstrip(":") in _TOTALS and column.count(cell) == 1 for cell, column in last_cells):
        problem = f"line {lines[-1]} of '{path}' looks like a row of totals, and is read as data"
        warn(BayesWarning(problem, hint="remove it if it is not an observation"))
    return columns


def require_distinct(names: Iterable[str], path: Path) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"'{path}' has more than one column named {listing(repeated)}", hint="give each its own name")


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _header_index(rows: list[Row]) -> int:
    """The first row that is not a title: one much emptier than the table, and not directly above the numbers."""
    width = sorted(map(_filled, rows))[len(rows) * 3 // 4]
    if all(_filled(row) <= 1 for row in rows):
        # With one column a title is as wide as the table; it shows as a phrase above the name above a number.
        cells = ["".join(row) for row in rows]
        index = next((index for index, cell in enumerate(cells) if cell and " " not in cell), 0)
        name, *below = cells[index:]
        is_name = name not in NO_NUMBER and not is_number(name)
        return index if is_name and below and all(cell in NO_NUMBER or is_number(cell) for cell in below) else 0

    def is_sparse(row: Row) -> bool:
        return len(row) < width or 2 * _filled(row) <= width or row[0].startswith("# ")

    def is_data(row: Row) -> bool:
        return len(row) > 1 and (all if is_sparse(row) else any)(map(is_number, row))

    for index, (row, next_row) in enumerate(pairwise(rows)):
        if not is_sparse(row) or is_data(next_row):
            return index
    return 0


def _check_widths(header: Row, body: list[Row], lines: list[int], path: Path) -> None:
    """Refuse a row whose values cannot be matched to the names; trailing separators do no harm."""
    if set(map(len, body)) == {len(header)}:
        return
    named = max((position for position, name in enumerate(header, 1) if name), default=0)
    for line, row in zip(lines, body, strict=True):
        if len(row) < named or any(row[len(header) :]):
            hint = (
                "write NA for a missing value, and remove any notes"
                if len(row) < named
                else "name every column, and put quotes around a value that contains the separator"
            )
            raise DataError(
                f"line {line} of '{path}' has {counted(len(row), 'value')}, "
                f"but the header has {counted(named, 'name')} ({listing(header[:named])})",
                hint=hint,
            )


def _are_row_numbers(cells: list[str]) -> bool:
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)


def _spare_name(position: int, header: Row) -> str:
    name = f"column_{position + 1}"
    while name in header:
        name += "_"
    return name
