import datetime
import subprocess
import sys
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import plain
from pyarrow import feather, parquet

import bayesdsl as bd
from bayesdsl.data.columns import Table
from bayesdsl.data.files import read_data
from bayesdsl.data.labels import same_labels

LEVELS, DOSES = ["none", "low", "mid", "high"], ["high", "low", None, "low"]
WRITERS = {
    "pandas.parquet": lambda frame, path: frame.to_parquet(path),
    "groups.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=1),
    "pandas.feather": lambda frame, path: frame.to_feather(path),
    "polars.parquet": lambda frame, path: as_polars(frame).write_parquet(path),
    "polars.arrow": lambda frame, path: as_polars(frame).write_ipc(path),
    "polars.arrows": lambda frame, path: as_polars(frame).write_ipc_stream(path),
}


def as_polars(frame):
    return pl.from_pandas(frame).cast({"dose": pl.String}).cast({"dose": pl.Enum(LEVELS)})


@pytest.mark.parametrize("name", WRITERS)
def test_an_order_and_its_unused_levels_are_kept(tmp_path, name):
    WRITERS[name](pd.DataFrame({"dose": pd.Categorical(DOSES, LEVELS, ordered=True)}), tmp_path / name)
    table = read_data(tmp_path / name)
    assert plain(table) == {"dose": DOSES}
    assert table["dose"].cat.ordered and list(table["dose"].cat.categories) == LEVELS


def test_levels_that_are_numbers_keep_their_order_in_arrow(tmp_path):
    pd.DataFrame({"dose": pd.Categorical([5, None, 20, 5], [20, 10, 5], ordered=True)}).to_feather(tmp_path / "a.arrow")
    found = read_data(tmp_path / "a.arrow")["dose"]
    assert found.cat.ordered and list(found.cat.categories) == [20, 10, 5] and list(found.cat.codes) == [2, -1, 0, 2]


def test_compressed_text_is_only_text(tmp_path):
    pl.DataFrame({"g": ["b", "a", None]}, {"g": pl.Categorical}).write_ipc(tmp_path / "a.arrow")
    assert read_data(tmp_path / "a.arrow")["g"].tolist() == ["b", "a", None]


@pytest.mark.parametrize(("name", "write"), [("a.parquet", parquet.write_table), ("a.feather", feather.write_feather)])
def test_types(tmp_path, name, write):
    big = 2**53
    columns = {
        "whole": (pa.array([big + 1, big]), [big + 1, big]),
        "with a gap": (pa.array([big + 1, None]), [str(big + 1), None]),
        "unsigned": (pa.array([2**64 - 1, 1], pa.uint64()), [str(2**64 - 1), "1"]),
        "long decimal": (pa.array([Decimal(10**20 + 1), None]), [str(10**20 + 1), None]),
        "decimal": (pa.array([Decimal("0.10"), None]), [0.1, None]),
        "truth": (pa.array([True, None]), [1, None]),
        "nothing": (pa.nulls(2), [None, None]),
        "time": (
            pa.array([datetime.datetime(2020, 3, 1), datetime.datetime(2020, 3, 1, 9, 30)]),
            ["2020-03-01", "2020-03-01 09:30:00"],
        ),
    }
    write(pa.table({key: stored for key, (stored, _) in columns.items()}), tmp_path / name)
    assert plain(read_data(tmp_path / name)) == {key: expected for key, (_, expected) in columns.items()}


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_labels_are_those_of_the_same_table_in_pandas(tmp_path, suffix):
    times = pd.to_datetime(["2020-03-01 00:00:00.0", "2020-07-01 09:30:00.25", None])
    table = pd.DataFrame({zone: times.tz_localize(zone) for zone in ("UTC", "Asia/Kolkata", "America/Lima")})
    table = table.assign(naive=times, wait=times - times[0], month=times.to_period("M"))
    getattr(table, f"to_{suffix}")(path := tmp_path / f"a.{suffix}")
    for name, column in Table(path).items():
        assert same_labels(column.plain(), Table(table)[name].plain()) and column.missing.tolist() == [0, 0, 1]


def test_pandas_own_types_whether_or_not_the_process_has_met_them(tmp_path):
    bins, months = pd.cut([9, 1], [0, 5, 10]), pd.period_range("2020-03", periods=2, freq="M")
    pd.DataFrame({"bin": bins, "month": months}).to_feather(tmp_path / "a.feather")
    code = "import sys, bayesdsl as bd; d = bd.read_data(sys.argv[1]); print(*d.bin, *d.bin.cat.codes, *d.month)"
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.feather"], text=True)
    assert printed.strip() == "(5, 10] (0, 5] 1 0 2020-03 2020-04"
    assert plain(read_data(tmp_path / "a.feather")) == {"bin": ["(5, 10]", "(0, 5]"], "month": ["2020-03", "2020-04"]}
    pd.DataFrame({"month": months}).to_parquet(tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet")["month"].tolist() == list(months)


@pytest.mark.parametrize(
    ("index", "columns"),
    [
        (pd.RangeIndex(2010, 2000, -5, name="year"), {"year": [2010, 2005]}),
        (pd.Index([7, 3], name="id"), {"id": [7, 3]}),
        (pd.RangeIndex(2, name="y"), {}),
        (pd.Index([7, 3]), {}),
        (
            pd.MultiIndex.from_arrays([[7, 3], ["a", "b"]]),
            {"__index_level_0__": [7, 3], "__index_level_1__": ["a", "b"]},
        ),
    ],
)
def test_an_index_is_a_column_unless_it_numbers_the_rows(tmp_path, index, columns):
    pd.DataFrame({"y": [0, 1]}, index).to_parquet(tmp_path / "a.parquet")
    assert plain(read_data(tmp_path / "a.parquet")) == {"y": [0, 1], **columns}


def test_an_order_that_parquet_lost_is_asked_for_where_it_matters(tmp_path):
    grade = pd.Categorical([1, 2, 3, 3], [3, 2, 1], ordered=True)
    pd.DataFrame({"y": [1.0, 2, 3, 3], "grade": grade}).to_parquet(tmp_path / "a.parquet")
    table, ordinal = read_data(tmp_path / "a.parquet"), "grade ~ dordlogit(0, cut); cut ~ dnorm(0, 2)"
    assert bd.quap("y ~ dnorm(b*grade, 1); b ~ dflat()", table).coef["b"] == pytest.approx(1)
    for data in tmp_path / "a.parquet", table.query("y > 0"), {"grade": table["grade"]}:
        with pytest.raises(bd.DataError, match="'grade' is an ordered categorical, but .* does not store the order"):
            bd.quap(ordinal, data)
    assert bd.quap(ordinal, table.assign(grade=grade)).coef.equals(bd.quap(ordinal, {"grade": grade}).coef)
