"""Cells as each program writes them, put into a workbook of openpyxl's."""

import io
import re
import zipfile

import openpyxl
import pytest
from frames import plain

from bayesdsl.errors import DataError

EXCEL_NUMBER, EXCEL_BLANK = '<c r="B{}"><f>A2*2</f><v>4</v></c>', '<c r="B{}" t="str"><f>""</f><v></v></c>'
ZERO = '<c r="B{}"><f>A2*0</f><v>0</v></c>'


def workbook(*cells, recalculate=False):
    book, saved, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [["x", "y"], [2, 0], [3, 0]]:
        book.active.append(row)
    book.create_sheet("summary").append(["total", "=SUM(Sheet!A2:A3)"])
    book.calculation.fullCalcOnLoad = recalculate or None
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(edited, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            for row, cell in enumerate(cells if name.endswith("sheet1.xml") else (), 2):
                xml = re.sub(f'<c r="B{row}".*?</c>', cell.format(row), xml)
            target.writestr(name, xml)
    return edited.getvalue()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (workbook(EXCEL_NUMBER, EXCEL_BLANK), [4, None]),
        (workbook(EXCEL_BLANK, EXCEL_BLANK), [None, None]),
        (workbook(ZERO, ZERO), [0, 0]),
        (workbook(EXCEL_NUMBER, recalculate=True), [4, 0]),
        (workbook(EXCEL_NUMBER, '<c r="B{}" t="e"><f>1/0</f><v>#DIV/0!</v></c>'), ["4", "#DIV/0!"]),
    ],
    ids=["some blank", "all blank", "true zeros", "results supplied", "an error"],
)
def test_saved_results_are_read(read, content, expected):
    assert plain(read(content, "a.xlsx")) == {"x": [2, 3], "y": expected}


@pytest.mark.parametrize(
    "content",
    [
        workbook(EXCEL_NUMBER, ZERO, recalculate=True),
        workbook(EXCEL_NUMBER, '<c r="B{}"><f>A3*2</f><v/></c>'),
        workbook(EXCEL_NUMBER, '<c r="B{}" t="str"><f>A3*2</f></c>'),
    ],
    ids=["XlsxWriter", "openpyxl", "openxlsx"],
)
def test_one_formula_that_was_never_computed_is_refused(read, content):
    with pytest.raises(DataError, match="formulas .* no saved results, as in cell B3"):
        read(content, "a.xlsx")
