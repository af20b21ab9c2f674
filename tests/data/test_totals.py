import numpy as np
import pandas as pd
import pytest
from frames import plain

from bayesdsl.errors import BayesWarning, DataError

HEADER, TOP, BOTTOM = "site,y,n\n", "1,1.5,10\n2,2.5,20\n", "3,3.5,30\n4,4.6,41\n"
SITES = HEADER + TOP + BOTTOM


@pytest.mark.parametrize(
    "text",
    [
        SITES + "Total,12.1,101",
        SITES + "\nTOTAL (n=4),,101",
        SITES + "Gesamt,12.1,25.25",
        SITES + ",12.1,101",
        SITES + ",3.025,25.25",
        SITES + "Average,3.0,25",
        SITES + "N,4,4\nMean,3.025,25.25\nSD,1.33,13.3\nMin,1.5,10\nMax,4.6,41",
        SITES + "Min,1.5,10\nMax,4.6,41",
        HEADER + "Mean,3.025,25.25\n" + TOP + BOTTOM,
        HEADER + "Total,12.1,101\n" + TOP + BOTTOM,
        HEADER + TOP + "Subtotal,4,30\n" + BOTTOM + "Subtotal,8.1,71\nGrand Total,12.1,101",
        HEADER + TOP + "North Total,4,30\n" + BOTTOM + "South Total,8.1,71",
    ],
)
def test_summary_rows_are_left_out(read, text):
    with pytest.warns(BayesWarning, match="left out . summary row"):
        table = read(text)
    pd.testing.assert_frame_equal(table, read(SITES))


@pytest.mark.parametrize("last", ["Total,13,90", "Yhteensä,12.1,101", "10,12.1,101", "Keskiarvo,3.025,25.25"])
def test_a_doubtful_last_row_is_refused(read, last):
    with pytest.raises(DataError, match="remove it if it is a summary row"):
        read(SITES + last)


@pytest.mark.parametrize(
    "rows",
    ["a,1 b,3 c,2", "a,1 b,2 c,3 d,6", "BP,1 Total,9 Shell,3", "Good,1 Poor,9 Average,3", "Al,1 Bo,2 Max,2",
     "ND,1 NY,5 SC,3 SD,3.5", "a,1 b,2 Total,3 a,2 b,2 Total,4", "a,1 b,2 c,4 ,2"],
)  # fmt: skip
def test_observations_stay(read, rows):
    assert plain(read("g,y\n" + rows.replace(" ", "\n")))["y"] == [float(row.split(",")[1]) for row in rows.split()]


def test_chance_takes_no_row_from_small_tables_of_counts(read):
    rng = np.random.default_rng(1)
    for _ in range(300):
        table = pd.DataFrame(rng.poisson(1.5, (rng.integers(3, 9), 2)), columns=["x", "y"])
        assert read(table.to_csv(index=False)).equals(table)
