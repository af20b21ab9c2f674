import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayesdsl.data.alignment import line_up
from bayesdsl.data.columns import Table
from bayesdsl.data.labels import label_key, label_text, match
from bayesdsl.errors import DataError

DAY = pd.Timestamp("2020-03-01")


@pytest.mark.parametrize(
    "spellings",
    [
        (3, 3.0, "3", np.int8(3), np.float64(3)),
        (True, 1, np.True_),
        (DAY, DAY.date(), DAY.to_pydatetime(), np.datetime64(DAY, "ns"), "2020-03-01", "2020-03-01T00:00:00.000"),
        (datetime.datetime(2020, 3, 1, 9, 30), np.datetime64("2020-03-01T09:30"), "2020-03-01 09:30:00"),
    ],
)
def test_one_label_however_it_is_given(spellings):
    assert len(set(map(label_key, spellings))) == 1


def test_different_labels_stay_apart():
    assert len(set(map(label_key, ["a", "A", "01", 1, 1.5, DAY, DAY + pd.Timedelta("1s"), 2**60, 2**60 + 1]))) == 9


@pytest.mark.parametrize("kind", [list, np.array])
def test_match_gives_positions(kind):
    assert match(kind([7, 1, 99, 3]), kind([3, 7, 5])).tolist() == [1, -1, -1, 0]


@pytest.mark.parametrize(
    "column",
    [pd.Series([DAY]), pd.Categorical([DAY]), [DAY.date()], pl.Series([DAY.date()]), pd.Series([DAY], dtype="M8[ns]")],
)
def test_a_date_prints_as_its_day(column):
    assert Table({"day": column})["day"].labels() == (label_text(DAY),) == ("2020-03-01",)


@pytest.mark.parametrize(
    "table",
    [
        lambda x: pd.DataFrame({"id": pd.array(x, "Int64")}),
        lambda x: pl.DataFrame({"id": x}),
        lambda x: pa.table({"id": x}),
    ],
)
def test_long_identifiers_stay_apart_beside_a_missing_one(table):
    assert Table(table([2**53 + 1, 2**53, None]))["id"].labels() == (str(2**53), str(2**53 + 1))


def lined_up(**data):
    columns = dict(Table(data))
    line_up(columns, [(name, 0) for name in columns])
    return [column.values.tolist() for column in columns.values()]


def test_labels_pair_up_and_the_rest_goes_by_position():
    named = pd.Series([1, 2, 3], list("abc"))
    assert lined_up(x=named, y=named[::-1] * 10) == [[1, 2, 3], [10, 20, 30]]
    assert lined_up(x=named[::-1], y=pd.Series([4, 5, 6]), z=[7, 8, 9]) == [[3, 2, 1], [4, 5, 6], [7, 8, 9]]
    assert lined_up(x=pd.Series([1, 2, 3])[::-1], y=pd.Series([4, 5, 6])) == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"y": pd.Series([1, 2, 3], list("abd"))}, "'y' cannot be matched with 'x': it lacks 'c'"),
        ({"y": pd.Series([1, 2, 3], list("cba")), "z": [1, 2, 3]}, "different orders, and 'z' has none"),
    ],
)
def test_what_cannot_be_paired_is_refused(other, message):
    with pytest.raises(DataError, match=message):
        lined_up(x=pd.Series([1, 2, 3], list("abc")), **other)


def test_repeated_labels_pair_up_only_as_they_stand():
    x = pd.Series([1, 2, 3], [0, 1, 0])
    assert lined_up(x=x, y=x.copy()) == [[1, 2, 3]] * 2
    with pytest.raises(DataError, match="their labels repeat"):
        lined_up(x=x, y=x.sort_index())
