import datetime
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from frames import plain
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesdsl as bd
from bayesdsl.data import columnar
from bayesdsl.data.files import read_data
from bayesdsl.data.spelling import explain_text
from bayesdsl.errors import BayesWarning, DataError
from bayesdsl.textfile import decode, read_text

CLEAN = "place,height,n\nZoë,151.5,3\nOld Town,NA,-4\nDobe,139.25,5\n"
TABLE = {"place": ["Zoë", "Old Town", "Dobe"], "height": [151.5, None, 139.25], "n": [3, -4, 5]}
ROWS = [list(TABLE), *map(list, zip(*TABLE.values(), strict=True))]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_is_table(frame):
    assert plain(frame) == TABLE
    assert list(frame.dtypes) == [object, np.float64, np.int64]


@pytest.fixture
def read_sheets(tmp_path):
    def read_sheets(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return read_data(tmp_path / "data.xlsx")

    return read_sheets


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "Field notes\n\n" + CLEAN,
    "padded title": "Field notes,,\n,,\n" + CLEAN,
    "title with a comma": "Heights, 1969\n" + CLEAN,
    "title with a comma above semicolons": "Heights, Dobe\n" + EUROPEAN,
    "wide title set apart": "Heights of adults, north, 1969\n,,\n" + CLEAN,
    "comments": "# source: a, b, c\n# more\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": 'place, height, n\n "Zoë" , "151.5", 3\n"Old Town" , NA, -4\n"Dobe", 139.25, "5" \n',
    "quoted decimal commas": 'place,height,n\nZoë,"151,5",3\nOld Town,,-4\nDobe,"139,25",5',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "write.csv": '"","place","height","n"\n"1","Zoë",151.5,3\n"2","Old Town",NA,-4\n"7","Dobe",139.25,5\n',
    "write.table": '"place";"height";"n"\n"1";"Zoë";151.5;3\n"2";"Old Town";NA;-4\n"3";"Dobe";139.25;5\n',
    "lookalike characters": CLEAN.replace("ë", "e\u0308").replace(" ", "\xa0").replace("-", "\u2212"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(read, form):
    assert_is_table(read(SAVED_AS[form]))


def test_spaces_separate_in_a_txt_file(read):
    assert_is_table(read('place height n\nZoë   151.5 3\n"Old Town" NA -4\nDobe 139.25 5\n', "data.txt"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("height\n151.5\n140\n", {"height": [151.5, 140]}),
        ("height\n151,5\n140,25\n", {"height": [151.5, 140.25]}),
        ("Field notes\n\nheight\n151.5\n140\n\n", {"height": [151.5, 140]}),
        ('body height\nNA\n""\n140\n', {"body height": [None, None, 140]}),
        ("common name\nfox\nred deer\n", {"common name": ["fox", "red deer"]}),
        ("a,b\n1,5\n2,5\n", {"a": [1, 2], "b": [5, 5]}),
        ("a;b\n1,5;2,5\n3,1;4,2\n", {"a": [1.5, 3.1], "b": [2.5, 4.2]}),
        ("w, kg;note\n1,5;x, y, z\n3,1;u, v\n", {"w, kg": [1.5, 3.1], "note": ["x, y, z", "u, v"]}),
        ("id,y\n96;434,1\n96;445,2\n", {"id": ["96;434", "96;445"], "y": [1, 2]}),
        ('id;y\n"96;434";1\n"a\n""b""";2\n', {"id": ["96;434", 'a\n"b"'], "y": [1, 2]}),
        ("a,A\n#1,'x\n#2,y'\n", {"a": ["#1", "#2"], "A": ["'x", "y'"]}),
        (",y\nfox,1\nhare,2\n", {"column_1": ["fox", "hare"], "y": [1, 2]}),
        ("a;b\n1,234;2,5\n5,678;3\n", {"a": [1.234, 5.678], "b": [2.5, 3]}),
        ("a;b\n1,234;2\n5,678;3\n", {"a": ["1,234", "5,678"], "b": [2, 3]}),
        ("a;b\n1.200;1.136,5\n3;2,5\n", {"a": [1200, 3], "b": [1136.5, 2.5]}),
        ("a;b\n1.200;36,5\n3;2,5\n", {"a": ["1.200", "3"], "b": [36.5, 2.5]}),
        ("country,2019,2020\nFR,5,6\nDE,7,8\n", {"country": ["FR", "DE"], "2019": [5, 7], "2020": [6, 8]}),
        ("who,1,2,3\nann,0,1,1\n", {"who": ["ann"], "1": [0], "2": [1], "3": [1]}),
        ("dose,10,50\nx,1.5,0.5\n", {"dose": ["x"], "10": [1.5], "50": [0.5]}),
        ("Notes, 1969\n\ng,y\na,1\n", {"g": ["a"], "y": [1]}),
        ("Notes, 1969\n\nw, kg;g\n1,5;a\n", {"w, kg": [1.5], "g": ["a"]}),
        ("Field notes\n\nbody mass\n1\n2\n", {"body mass": [1, 2]}),
        ("body mass,g\nunknown,a\n1,b\n", {"body mass": ["unknown", "1"], "g": ["a", "b"]}),
        ("g,y\n#REF!,1\nb,2\n", {"g": [None, "b"], "y": [1, 2]}),
        ("g,y\na,1\ng,y\nb,2\n", {"g": ["a", "b"], "y": [1, 2]}),
        ('g,y\n"NA",1\nNA,"NA"\n"b",3\n', {"g": ["NA", None, "b"], "y": [1, None, 3]}),
    ],
)
def test_layouts(read, text, expected):
    assert plain(read(text)) == expected


@pytest.mark.parametrize(
    ("cells", "expected", "dtype"),
    [
        ("TRUE false", [True, False], bool),
        ("TRUE NA", [1, None], float),
        ("1 n/a", [1, None], float),
        ("1e3 -Inf", [1000, -np.inf], float),
        ("T F", ["T", "F"], object),
        ("007 12", ["007", "12"], object),
        ("1_2 3_4", ["1_2", "3_4"], object),
        ("2024-01-02 01/02/2024", ["2024-01-02", "01/02/2024"], object),
        ("9007199254740993 1", [9007199254740993, 1], np.int64),
        ("9007199254740993 NA", ["9007199254740993", None], object),
        ("1E2 1E3 10E1", ["1E2", "1E3", "10E1"], object),
        ("1e2 100", ["1e2", "100"], object),
        ("1e2 2e2", [100, 200], float),
        ("1E2 1.5E3 1E+05", [100, 1500, 100_000], float),
        ("-9007199254740993 NA", ["-9007199254740993", None], object),
        ("0.30000000000000004 2.2250738585072014e-308", [0.1 + 0.2, sys.float_info.min], float),
        ("ab N/A NaN n/a NULL . cd", ["ab", None, None, None, None, None, "cd"], object),
        ('"null" null alt', ["null", None, "alt"], object),
        ("None NA low", ["None", None, "low"], object),
        ("EU NA", ["EU", "NA"], object),
        ('"EU" NA', ["EU", None], object),
        ('"Europe" "NA"', ["Europe", "NA"], object),
    ],
)
def test_column_types(read, cells, expected, dtype):
    frame = read("x,y\n" + "".join(f"{cell},1\n" for cell in cells.split()))
    assert (plain(frame)["x"], frame["x"].dtype) == (expected, dtype)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('pay,n\n"1,250.5",3\n980,4\n"1,012,500",5\n', [1250.5, 980, 1012500]),
        ('pay,n\n"1,250",3.5\n980,4\n', [1250, 980]),
        ('pay,n\n"1,00,000",3\n980,4\n', [100_000, 980]),
        ("pay;n\n1.012.500;3\n1.250;4\n", [1012500, 1250]),
        ("pay;n\n1\u202f250,5;3\n980;4\n", [1250.5, 980]),
        ("pay;n\n1'250.5;3\n980;4\n", [1250.5, 980]),
        ("pay,n\n1.250,3\n12.500,4\n", [1.25, 12.5]),
        ("pay;n\n1.250;3.5\n980;4\n", [1.25, 980]),
        ("pay;n\n2.404;37466414\n5.199;5000\n", [2.404, 5.199]),
        # These could be either, and so stay text.
        ("pay;n\n1.250;3\n12.500;4\n", ["1.250", "12.500"]),
        ("pay\tn\n1.250\t3\n980\t4\n", ["1.250", "980"]),
        ('pay,n\n"1,250","1,2"\n980,"3,4"\n', ["1,250", "980"]),
        ("pay;n\n1,250;3\n2.5;4\n", ["1,250", "2.5"]),
        ("pay\n1,250\n980\n", ["1,250", "980"]),
    ],
)
def test_thousands_separators(read, text, expected):
    assert read(text)["pay"].tolist() == expected


def test_an_empty_line_in_one_column_is_skipped_with_a_warning(read):
    with pytest.warns(BayesWarning, match="1 empty line"):
        assert plain(read("x\n1\n\n2\n")) == {"x": [1, 2]}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "a,b\n1,2\n3\n4,5\n", "line 3 .* 1 value, but the header has 2"),
        ("a.csv", "a,b\n1,2\n3,4,5\n6,7,8\n", "line 3 .* 3 values"),
        ("a.csv", "height,age\n151,7,63\n139,2,41\n", "line 2 .* 3 values"),
        ("a.csv", "a,b\n" + "1,2\n" * 30_000 + "1,2,3\n", "line 30002 "),
        ("a.csv", 'a,b\n1,"x\n2,y\n', "line 2 .* quote"),
        ("a.csv", "a,b,a\n1,2,3\n", "more than one column named 'a'"),
        ("a.csv", "Heights of adults, north, 1969\n" + CLEAN, "line 1 and line 2 .* could be the header"),
        ("a.csv", "Heights,North,Spring\n" + CLEAN, "remove the title"),
        ("a.csv", "Survey,2024-01-05,Smith\n" + CLEAN, "remove the title"),
        ("a.csv", "Field notes, north, spring\nby Ann\n" + CLEAN, "line 1 and line 3"),
        ("a.csv", "body height,body mass\ncm,kg\n151,47\n", "row of units"),
        ("a.csv", "1,2\n3,4\n", "column names"),
        ("a.csv", "a,1\nb,2\nc,3\n", "no header: line 1"),
        ("a.csv", "a,1,2,3\nb,4,5,6\n", "no header"),
        ("a.csv", "bob,1990\nann,1985\n", "no header"),
        ("a.csv", "a,NA\nb,2\n", "no header"),
        ("a.csv", "m,yes\nf,no\nm,yes\n", "no header"),
        ("a.csv", "2024-01-02,a\n2024-01-03,b\n", "no header"),
        ("a.csv", "id,y\n1,2,5\n2,3,5\n", "line 2 .* 3 values"),
        ("a.txt", "town y\nOld Town 1\nNew York 2\n", "line 2 .* 3 values"),
        ("a.tsv", "y\tg\nr1\t1.5\ta\nr2\t2.5\tb\n", "row names"),
        ("a.jsonl", '{"a": 1}\n{"a": }\n', "not valid JSON.* line 2"),
        ("a.feather", CLEAN, "not an Arrow"),
        ("a.rds", CLEAN, "R data"),
        ("a.pkl", "x", "not supported"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "", "empty"),
        ("a.csv", b"PK\x03\x04\0\0\x81", "not a text file"),
        ("a.xls", "x", "not supported"),
        ("a.xlsx", CLEAN, "Excel workbook"),
        ("a.parquet", CLEAN, "not a Parquet file"),
        ("a.json", '{"a": [1,]}', "not valid JSON.* line 1"),
        ("a.json", '{"a": 1, "a": 2}', "named 'a'"),
        ("a.json", "[1, 2]", "no named data"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_errors_name_the_cause(read, name, content, cause):
    with pytest.raises(DataError, match=cause):
        read(content, name)


def test_bad_paths(tmp_path):
    (tmp_path / "heights.csv").write_text("x\n1\n")
    for path, cause in [
        (tmp_path / "height.csv", "did you mean 'heights.csv'"),
        (tmp_path / "*.csv", "no file"),
        (tmp_path, "folder"),
        ("http://127.0.0.1/a.csv", "web address"),
        (3, "not int"),
    ]:
        with pytest.raises(DataError, match=cause):
            read_data(path)


def test_size_limits(tmp_path, monkeypatch):
    with open(tmp_path / "big.csv", "wb") as file:
        file.truncate(501_000_000)
    with pytest.raises(DataError, match="501 MB, over the limit of 500 MB"):
        read_data(tmp_path / "big.csv")
    monkeypatch.setattr(columnar, "MAX_VALUES", 8)
    pq.write_table(pa.table(TABLE), tmp_path / "a.parquet")
    with pytest.raises(DataError, match="9 values"):
        read_data(tmp_path / "a.parquet")


def test_excel(read_sheets):
    assert_is_table(read_sheets(data=ROWS))
    assert_is_table(read_sheets(notes=[["About"]], data=[["Field notes"], [], *ROWS[:2], [], *ROWS[2:]]))
    assert_is_table(read_sheets(data=[[], *([None, *row] for row in ROWS)]))
    frame = read_sheets(data=[["day", "id", "ok"], [datetime.date(2024, 1, 2), "007", True]])
    assert plain(frame) == {"day": ["2024-01-02"], "id": ["007"], "ok": [True]}


def test_a_text_column_in_a_workbook_leaves_its_numbers_alone(read_sheets):
    assert read_sheets(data=[["y", "codes"], [1.234, "1,2"], [5.678, "3,4"]])["y"].tolist() == [1.234, 5.678]


def test_a_workbook_with_totals(read_sheets):
    with pytest.warns(BayesWarning, match="1 summary row"):
        assert_is_table(read_sheets(data=[*ROWS, [], ["Total", 290.75, 4]]))


def test_excel_errors(read_sheets):
    with pytest.raises(DataError, match="sheets 'first' and 'second'"):
        read_sheets(first=ROWS, second=ROWS)
    with pytest.raises(DataError, match="formulas"):
        read_sheets(data=[["a", "b"], [1, "=A2*2"]])
    with pytest.raises(DataError, match="empty"):
        read_sheets()


def test_parquet_is_read_by_its_literal_name(tmp_path):
    pq.write_table(pa.table({"other": [1]}), tmp_path / "a1.parquet")
    pd.DataFrame(TABLE, index=[5, 2, 9]).to_parquet(tmp_path / "a[1].parquet")
    assert_is_table(read_data(tmp_path / "a[1].parquet"))


def test_parquet_types(tmp_path):
    columns = {
        "nested": [[1], [2, 3]],
        "a": pa.array([1, None], pa.int8()),
        "A": [True, False],
        "day": [datetime.date(2024, 1, 2), None],
        "group": pa.array(["007", "NA"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    frame = read_data(tmp_path / "a.parquet")
    assert list(frame.dtypes) == [object, float, bool, object, object]
    assert plain(frame.drop(columns="nested")) == {
        "a": [1, None],
        "A": [True, False],
        "day": ["2024-01-02", None],
        "group": ["007", "NA"],
    }


def test_json_tables(read):
    assert_is_table(read(json.dumps(TABLE), "a.json"))
    assert_is_table(read(json.dumps(TABLE).replace("null", '"NA"'), "a.json"))
    for orient in ("records", "columns"):
        assert_is_table(read(pd.DataFrame(TABLE).to_json(orient=orient), "a.json"))


@pytest.mark.parametrize("name", ["a.jsonl", "a.ndjson", "a.json"])
def test_json_lines(read, name):
    lines = pd.DataFrame(TABLE).to_json(orient="records", lines=True)
    assert_is_table(read(lines, name))
    assert_is_table(read(lines.replace('"height":null,', "").replace("\n", "\r\n\r\n"), name))


def test_the_numbers_that_jsonlite_quotes(read):
    assert plain(read('{"y": [2, "Inf", "-Inf", "NA", "NaN"]}', "a.json")) == {"y": [2, np.inf, -np.inf, None, None]}


def test_a_matrix_with_a_column_of_row_names_gets_the_fix(read):
    data = {"area": ["a", "b"], "y": [1, 2], "A": read(",a,b\na,0,1\nb,1,0\n")}
    with pytest.raises(bd.ModelError, match=r"A.set_index\('column_1'\)"):
        bd.quap("y ~ dpois(exp(u[area])); u[area] ~ dicar(A, 1)", data)


def test_one_json_line_is_a_table(read):
    assert plain(read('{"y": 1, "g": "N/A"}', "a.jsonl")) == {"y": [1], "g": [None]}


@pytest.mark.parametrize("data", [{"W": 6, "L": 3}, {"x": [1, 2], "y": [1]}, {"x": [1, None], "D": [[0, 1], [1, 0]]}])
def test_json_with_mixed_shapes_is_a_dict(read, data):
    assert read(json.dumps(data), "a.json") == data


@pytest.mark.parametrize(
    ("values", "hint"),
    [
        (["47,8", "36"], "decimal comma: write every number with a point, as in 47.8"),
        (["1,234", "5"], "1.234 (a decimal comma) or 1234 (a thousands separator)"),
        (["1,234.5"], "thousands separators"),
        (["1", None, "about 3"], "row 3 holds 'about 3'"),
        (["12%", "7%"], "unit"),
        (["007", "12"], "leading zero"),
        (["1E2", "10E1"], "identifier: if it is a number, write 1e+2"),
        (["cm", "1", "2"], "row of units"),
        (["T", "F"], "TRUE and FALSE"),
        (["1", "2"], "stored as text"),
    ],
)
def test_explain_text(values, hint):
    assert hint in explain_text(values)


def test_labels_need_no_explanation():
    assert explain_text(["low", "high", "A1"]) is None
    assert explain_text([]) is None


@pytest.mark.parametrize(
    ("text", "encoding"), [("μ <- a\nσ ~ dexp(1)", "utf-8"), ("ÉÈÀÇ – 5 €", "cp1252"), ("σ", "utf-16"), ("", "utf-8")]
)
def test_short_texts_are_decoded(tmp_path, text, encoding):
    (tmp_path / "a.model").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.model") == text


@settings(derandomize=True, deadline=None)
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_unicode_is_decoded(text, encoding):
    assert decode(text.encode(encoding), Path("a.csv")) == text


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, bayesdsl.data.datasets; assert not {'numpy', 'pandas', 'pyarrow', 'requests'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
