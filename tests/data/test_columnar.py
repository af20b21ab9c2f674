import datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import plain
from pyarrow import feather, parquet

from bayesdsl.data.files import read_data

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
