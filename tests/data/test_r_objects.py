"""files/make.R wrote some files. The rest are written here in R's ASCII form, as "R Internals" describes it."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata
from frames import plain

import bayesdsl as bd
from bayesdsl.data.files import read_data
from bayesdsl.errors import BayesWarning, DataError

FILES = Path(__file__).parent / "files"
LOGICAL, INTEGER, REAL, STRING, LIST = 10, 13, 14, 16, 19


def text(value):
    return [9, -1] if value is None else [262153, len(value), value]


def pairs(items):
    return [token for name, item in items.items() for token in [1026, 1, *text(name), *item]] + [254]


def vector(kind, values, **attributes):
    attributes = {name.strip("_").replace("_", "."): value for name, value in attributes.items()}
    flags = kind + 256 * ("class" in attributes) + 512 * bool(attributes)
    spell = {STRING: text, LIST: list}.get(kind, lambda value: ["NA" if value is None else value])
    body = [token for value in values for token in spell(value)]
    return [flags, len(values), *body, *(pairs(attributes) if attributes else [])]


def words(*values):
    return vector(STRING, values)


def frame(row_names=None, **columns):
    row_names = row_names or vector(INTEGER, [None, -2])
    kind = words("tbl_df", "tbl", "data.frame")
    return vector(LIST, list(columns.values()), names=words(*columns), row_names=row_names, class_=kind)


def rds(tokens, magic=""):
    return gzip.compress((magic + "\n".join(map(str, ["A", 2, 263168, 131840, *tokens, ""]))).encode())


def rda(**objects):
    return rds(pairs(objects), "RDA2\n")


def test_the_columns_of_a_data_frame(read):
    stored = frame(
        n=vector(INTEGER, [1, 2]),
        gap=vector(INTEGER, [1, None]),
        ok=vector(LOGICAL, [1, None]),
        g=words("NA", None),
        day=vector(REAL, [18322, None], class_=words("Date")),
        at=vector(REAL, [0, 90], class_=words("POSIXct", "POSIXt"), tzone=words("Europe/Paris")),
        scaled=vector(REAL, [-1.5, 1.5], dim=vector(INTEGER, [2, 1])),
        id=vector(REAL, np.array([2**53 + 1, 2**53]).view(float).tolist(), class_=words("integer64")),
    )
    assert (
        plain(read(rds(stored), "a.rds"))
        == plain(read(rda(d=stored), "a.RData"))
        == {
            "n": [1, 2],
            "gap": [1, None],
            "ok": [1, None],
            "g": ["NA", None],
            "day": ["2020-03-01", None],
            "at": ["1970-01-01 01:00:00", "1970-01-01 01:01:30"],
            "scaled": [-1.5, 1.5],
            "id": [2**53 + 1, 2**53],
        }
    )


@pytest.mark.parametrize("classes", [["factor"], ["ordered", "factor"]])
def test_a_factor_keeps_its_levels(read, classes):
    dose = vector(INTEGER, [3, None], levels=words("low", "mid", "high"), class_=words(*classes))
    found = read(rds(frame(dose=dose)), "a.rds")["dose"].cat
    assert (list(found.categories), list(found.codes)) == (["low", "mid", "high"], [2, -1])
    assert found.ordered == ("ordered" in classes)


def test_row_names_are_a_column_unless_they_are_numbers(read):
    y = vector(REAL, [1.5, 2.5])
    assert list(read(rds(frame(words("3", "7"), y=y)), "a.rds")) == ["y"]
    assert plain(read(rds(frame(words("fox", "hare"), y=y)), "a.rds"))["column_1"] == ["fox", "hare"]


def test_a_matrix_is_filled_by_column_and_keeps_its_labels(read):
    labels = vector(LIST, [words("a", "b"), words("a", "b")])
    matrix = read(rda(D=vector(REAL, [1, 2, 3, 4], dim=vector(INTEGER, [2, 2]), dimnames=labels)), "a.rda")
    assert matrix.to_dict("index") == {"a": {"a": 1, "b": 3}, "b": {"a": 2, "b": 4}}


def test_several_objects_and_a_named_list_are_dicts(read):
    objects = {"N": vector(INTEGER, [2]), "y": vector(REAL, [1.5, 2.5])}
    as_list = vector(LIST, list(objects.values()), names=words(*objects))
    for found in read(rda(**objects), "a.rda"), read(rds(as_list), "a.rds"):
        assert {name: values.tolist() for name, values in found.items()} == {"N": 2, "y": [1.5, 2.5]}


@pytest.mark.parametrize("compression", ["gzip", "bzip2", "xz", None])
def test_binary_files(tmp_path, compression):
    rdata.write_rds(
        tmp_path / "a.rds",
        pd.DataFrame({"y": [1.5], "g": pd.array(["Zoë"], "string[python]")}),
        compression=compression,
    )
    assert plain(read_data(tmp_path / "a.rds")) == {"y": [1.5], "g": ["Zoë"]}


@pytest.mark.parametrize("content", [b"", rds([254]), rds(frame(y=words("a", "b")))[:-20], pickle.dumps({"y": [1]})])
def test_anything_else_is_refused(read, content):
    with pytest.raises(DataError, match="R data|holds no data"):
        read(content, "a.rds")


def test_compact_vectors():
    assert plain(read_data(FILES / "compact.rds")) == {
        "down": [4, 3, 2, 1],
        "through_zero": [1, 0, -1, -2],
        "big": [3e9, 3e9 - 1, 3e9 - 2, 3e9 - 3],
        "sorted": [1, 2.5, 3, 4],
        "from_doubles": ["1e+05", "0.3", "0.333333333333333", None],
        "from_integers": ["100000", None, "-1", "0"],
        "from_range": ["100001", "100000", "99999", "99998"],
        "extremes": ["-Inf", "1e-04", "1234567890123456", "0.00012"],
        "wrapped_range": [4, 3, 2, 1],
        "levels": ["3", "1", None, "3"],
    }


def test_columns_of_every_class(monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")
    table = read_data(FILES / "columns.rds")
    assert [cell.tolist() for cell in table.pop("ragged")] == [[1, 2], [3, 4, 5], [6, 7]]
    assert plain(table) == {
        "local": ["2021-01-05 23:30:00", None, "1950-07-01"],
        "parts": ["2021-01-05 23:30:00", None, "1950-07-01"],
        "day": ["2021-01-05", None, "9999-12-31"],
        "wait": [1.5, None, 3],
        "id": ["9007199254740993", None, "-1"],
        "named": [1, 2, 3],
        "singles": [1.5, None, 3],
        "pair.1": [1, 2, 3],
        "pair.2": [4, 5, 6],
        "words.1": ["a", "b", None],
        "words.2": ["d", "e", "f"],
        "inner.p": [7, 8, 9],
        "inner.q": ["x", "y", "z"],
        "answer": [1, None, None],
        "code": ["a", None, None],
        "tagged": [1, None, 0],
        "with_na_level": ["a", None, "b"],
        "latin": ["Zoë", "", None],
    }


def test_a_list_column_of_uneven_lengths_cannot_be_used():
    with pytest.raises(DataError, match="rows of 'ragged' have different lengths"):
        bd.quap("ragged ~ dnorm(m, 1); m ~ dnorm(0, 1)", FILES / "columns.rds")


def test_a_data_table():
    assert plain(read_data(FILES / "data_table.rds")) == {"g": ["a", "b"], "y": [1, 2]}


def test_the_items_of_a_list_keep_their_names():
    items = read_data(FILES / "list.rds")
    assert (items["N"], items["word"]) == (3, "one") and np.ndim(items["N"]) == 0
    assert {name: items[name].to_dict() for name in ("u", "kind", "rank", "means")} == {
        "u": {"b": 2, "a": 1},
        "kind": {"b": "x", "a": "y"},
        "rank": {"b": "hi", "a": "lo"},
        "means": {"a": 1, "b": 4},
    }
    assert items["counts"].to_dict("index") == {"a": {"x": 1, "y": 0}, "b": {"x": 1, "y": 1}}
    assert plain(items["gaps"]) == {"p": [1, None], "q": [3, 4]}
    assert np.array(items["unnamed"]).tolist() == [[1, 2], [3, 4]]
    data = {"y": [0, 0, 0], "g": ["a", "b", "a"], "u": items["u"]}
    assert bd.link("y ~ dnorm(mu, 1); mu <- b*u[g]; b ~ dnorm(0, 1)", data, post={"b": 1}, n=1)["mu"].tolist() == [
        [1, 2, 1]
    ]


def test_sparse_matrices():
    items = read_data(FILES / "list.rds")
    assert items["general"].toarray().tolist() == [[0, 5, 0], [0, 0, 6], [0, 0, 0]]
    assert items["pattern"].toarray().tolist() == [[0, 1], [1, 0]]
    assert items["symmetric"].to_dict("index") == {"b": {"b": 2, "a": 7}, "a": {"b": 7, "a": 0}}


def test_functions_and_formulas_are_left_out():
    assert plain(read_data(FILES / "code.rda")) == {"y": [1, 2, 3]}


def test_what_is_not_understood_is_named():
    with pytest.warns(BayesWarning) as caught:
        items = read_data(FILES / "unread.rds")
    assert [str(warning.message).split("'")[1] for warning in caught] == ["span", "point", "store"]
    assert list(items) == ["d"] and plain(items["d"]) == {"y": [1, 2, 3]}


def test_names_must_differ(read):
    y = vector(REAL, [1, 2])
    with pytest.raises(DataError, match="lack names, or share them"):
        read(rds(vector(LIST, [y, y], names=words("y", "y"))), "a.rds")
    twice = vector(LIST, [y, y], names=words("y", "y"), row_names=words("a", "b"), class_=words("data.frame"))
    with pytest.raises(DataError, match="more than one column named 'y'"):
        read(rds(twice), "a.rds")
