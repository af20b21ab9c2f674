"""The files are written here in R's ASCII serialisation, as "R Internals" describes it."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
import rdata
from frames import plain

from bayesdsl.data.files import read_data
from bayesdsl.errors import DataError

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
        assert {name: values.tolist() for name, values in found.items()} == {"N": [2], "y": [1.5, 2.5]}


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
