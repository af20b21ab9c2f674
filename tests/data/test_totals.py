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
        SITES + "Max,4.6,41\nMin,1.5,10",
        SITES + "Max,4.6,41",
        SITES + "N,4,4",
        SITES + "Count,4,4\nSE,0.66,6.6\nVariance,1.77,176.9",
        SITES + ",3.0,25.3",
        SITES + ",12.1,101\n,3.025,25.25",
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


@pytest.mark.parametrize(
    "last",
    [
        "Total,13,90",
        "Yhteensä,12.1,101",
        "10,12.1,101",
        "Keskiarvo,3.025,25.25",
        "Mean,3.025,25.25\nIQR,1.5,15",
        "Summa,12.1,101\nN,4,4",
    ],
)
def test_a_doubtful_last_row_is_refused(read, last):
    with pytest.raises(DataError, match="remove it if it is a summary row"):
        read(SITES + last)


@pytest.mark.parametrize(
    "rows",
    ["a,1 b,3 c,2", "a,1 b,2 c,3 d,6", "BP,1 Total,9 Shell,3", "Good,1 Poor,9 Average,3", "Al,1 Bo,2 Max,2",
     "ND,1 NY,5 SC,3 SD,3.5", "a,1 b,2 Total,3 a,2 b,2 Total,4", "a,1 b,2 c,4 ,2",
     "E,1 S,2 W,4 N,3", "Al,151 Bo,163 Cy,140 Max,170", "Al,1 Bo,5 Cy,2 Min,3 Max,4"],
)  # fmt: skip
def test_observations_stay(read, rows):
    assert plain(read("g,y\n" + rows.replace(" ", "\n")))["y"] == [float(row.split(",")[1]) for row in rows.split()]


def test_chance_takes_no_row_from_small_tables_of_counts(read):
    rng = np.random.default_rng(1)
    for _ in range(300):
        table = pd.DataFrame(rng.poisson(1.5, (rng.integers(3, 9), 2)), columns=["x", "y"])
        assert read(table.to_csv(index=False)).equals(table)


def test_a_person_called_max_above_the_totals_stays(read):
    with pytest.warns(BayesWarning, match="1 summary row"):
        assert read(SITES + "Max,2,9\nTotal,14.1,110")["n"].tolist() == [10, 20, 30, 41, 9]


def test_a_tie_with_the_tallest_is_doubtful(read):
    with pytest.raises(DataError, match="'Max' .* summary row"):
        read("name,height\nAl,151\nBo,190\nCy,140\nDi,162\nMax,190\n")


@pytest.mark.parametrize(
    "notes",
    [
        "Source: survey,,",
        "Source:,survey,1969",
        ",,\nNotes:,,\nprovisional,,",
        "* estimated,,",
        ",# by hand,",
        "n = 4,,",
    ],
)
def test_notes_are_left_out(read, notes):
    with pytest.warns(BayesWarning, match="left out . note"):
        pd.testing.assert_frame_equal(read(SITES + notes), read(SITES))


def test_a_note_under_the_totals(read):
    with pytest.warns(BayesWarning, match="left out 1 (note|summary row)"):
        pd.testing.assert_frame_equal(read(SITES + "Total,12.1,101\nSource: survey,,"), read(SITES))


@pytest.mark.parametrize("text", [SITES + "END,,", "g,y\na,1\nb,2\nCollected by the class,"])
def test_unmarked_text_unlike_the_labels_is_refused(read, text):
    with pytest.raises(DataError, match="remove it if it is a note"):
        read(text)


@pytest.mark.parametrize("last", ["fay,", "Papua New Guinea,", "red fox,", "one who moved away,NA", "*fay,3", "NA,"])
def test_a_row_with_missing_values_is_data(read, last):
    assert len(read(f"g,y\na,1\nb,2\n{last}\n")) == 3


def test_labels_that_all_start_with_a_mark_are_data(read):
    assert len(read("g,y\n#1,1\n#2,2\n#3,\n")) == 3
