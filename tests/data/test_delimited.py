import csv
from pathlib import Path

import pytest
from frames import plain
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesdsl.data import delimited
from bayesdsl.errors import DataError, holding_warnings


@pytest.mark.parametrize("name", ["a.tsv", "a.txt", "a.csv"])
def test_commas_among_tabs(read, name):
    assert plain(read("y\ttags\n" + "0.5\ta,b,c\n" * 200, name)) == {"y": [0.5] * 200, "tags": ["a,b,c"] * 200}
    assert plain(read("y\tplace, land\n1\tDobe, BW\n", name)) == {"y": [1], "place, land": ["Dobe, BW"]}


def test_a_tsv_of_one_column(read):
    assert plain(read("tags\na,b\nc,d\n", "a.tsv")) == {"tags": ["a,b", "c,d"]}


@pytest.mark.parametrize("separator", " \t,;")
def test_write_table(read, separator):
    chosen = '"y"_"g"\n"3"_1.5_"a, b"\n"7"_2.5_NA\n'.replace("_", separator)
    assert plain(read(chosen, "a.txt")) == {"y": [1.5, 2.5], "g": ["a, b", None]}
    named = '"y"\n"red fox"_1.5\n"hare"_2.5\n'.replace("_", separator)
    assert plain(read(named, "a.txt")) == {"column_1": ["red fox", "hare"], "y": [1.5, 2.5]}


def test_a_long_cell_leaves_the_limit_of_the_csv_module_alone(read):
    limit = csv.field_size_limit()
    assert read(f"y,notes\n1,{'x' * 3_000_000}\n2,b\n")["notes"].str.len().tolist() == [3_000_000, 1]
    assert csv.field_size_limit() == limit


CELLS = ["1", "-2.5", "1,5", "1.250", "", " ", "NA", '"NA"', "a b", "é\xa0", '"a,;\n""b"', ' "c" ', '"', '5"', "Total"]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=2, max_size=2), max_size=5), st.sampled_from(",;\t "))
def test_arrow_and_the_csv_module_agree(rows, separator):
    def outcome():
        content = "\n".join(map(separator.join, [["x", "y"], *rows])).encode()
        try:
            with holding_warnings():
                return plain(delimited.read_delimited(content, Path("a.txt")))
        except DataError as error:
            return str(error)

    quick = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_regular_cells", lambda *_: None)
        assert outcome() == quick
