"""Each model in wrong/ must give the message in the .expected file beside it.

After changing a message on purpose, run this file as a script to rewrite those files, and read their diff.
"""

from pathlib import Path

import pytest

import bayesdsl as bd

MODELS = sorted((Path(__file__).parent / "wrong").glob("*.model"))
DATA = {
    "y": [1.0, 2.5, 2.0, 5.0],
    "x": [0.5, 1.5, 2.0, 4.0],
    "weight": [40, 45, 50, 55],
    "sex": ["male", "female", "male", "female"],
    "count": [1, 0, 3, 2],
    "gappy": [1, None, 2, None],
    "short": [1, 2],
    "B": [[1, 2], [3, 4], [5, 6], [7, 8]],
}
TIMES = {"step": [1, 2, 3, 4], "year": [2001, 2002, 2004, 2005]}
DATES = {
    "when": ["2021-01-31", "2021-02-28", "2021-03-31", "2021-04-30"],
    "moment": ["2021-01-01 09:00", "2021-01-01 10:00", "2021-01-02 09:00", "2021-01-02 10:00"],
    "slashed": ["01/01/2021", "01/02/2021", "01/03/2021", "01/04/2021"],
}
MORE = {"time": TIMES, "date": DATES, "header": {"Height (cm)": [150, 160, 155, 170]}}


def message(path):
    with pytest.raises(bd.BayesError) as caught:
        bd.quap(path.read_text(encoding="utf-8"), DATA | MORE.get(path.stem.split("_")[0], {}))
    return f"{caught.value}\n"


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_message(path):
    assert message(path) == path.with_suffix(".expected").read_text(encoding="utf-8")


if __name__ == "__main__":
    for model in MODELS:
        model.with_suffix(".expected").write_text(message(model), encoding="utf-8")
