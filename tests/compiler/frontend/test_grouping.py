import numpy as np
import pandas as pd
import pytest
from compiling import density, fit_at
from scipy import stats

import bayesdsl as bd

TEXT = "y ~ dnorm(mu, 1); mu <- b*u[g]; b ~ dflat()"


def means(data, new=None):
    return bd.link(fit_at(TEXT, data, b=1), new)["mu"][0].tolist()


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_a_column_of_the_rows_gives_its_groups_value(table):
    data = {"y": [0] * 4, "g": [2, 2, 1, 1], "u": [5, 5, 7, 7]}
    assert means(table(data)) == [5, 5, 7, 7]
    assert means(table(data), {"g": [1, 2]}) == [7, 5]
    assert means(table(data), {"g": [1, 9], "u": [3, 4]}) == [3, 4]
    with pytest.raises(bd.ModelError, match="'u' has more than one value where 'g' is '1'"):
        means(table(data | {"u": [5, 5, 7, 8]}))


@pytest.mark.parametrize("g", [[3, 1], [3, 1, 1], [3, 1, 1, 2]])
def test_a_table_is_looked_up_however_many_rows_there_are(g):
    expected = [{1: 5, 2: 6, 3: 7}[label] for label in g]
    for u in ([5, 6, 7], pd.Series([7, 5, 6], [3, 1, 2])):
        assert means({"y": np.zeros(len(g)), "g": g, "u": u}) == expected


def test_with_one_row_in_each_group_the_data_must_say_which_it_is():
    data = {"y": [0] * 3, "g": [3, 1, 2], "u": [5, 6, 7]}
    assert means(pd.DataFrame(data)) == [5, 6, 7]
    assert means(data | {"u": pd.Series([5, 6, 7], [1, 2, 3])}) == [7, 5, 6]
    with pytest.raises(bd.ModelError, match="could be a column of the rows or a table by group"):
        means(data)


def test_a_table_from_groupby_is_labelled_even_from_0():
    rows = pd.DataFrame({"y": 0.0, "g": [1, 0, 1], "x": [2, 5, 4]})
    assert means({**rows, "u": rows.groupby("g")["x"].mean()}) == [3, 5, 3]


@pytest.mark.parametrize("left", ["a[g]", "vector[g]:a"])
@pytest.mark.parametrize("mean", ["u", "u[g]", "v[g]", "v", "w"])
def test_a_line_by_group_may_use_a_column_or_a_labelled_table(left, mean):
    data = {"y": [0] * 3, "g": list("bab"), "u": [2, 1, 2], "v": pd.Series({"b": 2, "a": 1})}
    found = density(f"y ~ dnorm(a[g], 1); {left} ~ dnorm({mean}, 1); w <- u", data, a=[1, 2])
    assert found == pytest.approx(stats.norm.logpdf([2, 1, 2, 0, 0]).sum())


def test_a_measured_quantity_is_no_group():
    with pytest.raises(bd.ModelError, match="'g' is used as an index, but it is 0.5"):
        means(pd.DataFrame({"y": [0, 0], "g": [0.5, 1.5], "u": [1, 2]}))
