import numpy as np
import pandas as pd
import pytest

from bayesdsl.data.columns import Table


@pytest.mark.parametrize("kind", ["string", "category", pd.CategoricalDtype(["z", "b", "unused", "a", " "], True)])
def test_a_long_column_reads_as_a_short_one(kind):
    short = pd.Series(["b", None, "z", "a", " "], dtype=kind)
    found, wanted = (Table({"g": x})["g"] for x in (pd.concat([short] * 400, ignore_index=True), short))
    np.testing.assert_array_equal(found.values, np.tile(wanted.values, 400))
    assert (found.text, found.ranked, found.labels()) == (wanted.text, wanted.ranked, wanted.labels())
