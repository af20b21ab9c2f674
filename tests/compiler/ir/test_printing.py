"""Each model in golden/ must print as the .ir file beside it.

After changing the IR on purpose, run this file as a script to rewrite those files, and read their diff.
"""

from pathlib import Path

import pandas as pd
import pytest

from bayesdsl.compiler.ir.printer import show_model
from bayesdsl.fitting.problem import read_problem

MODELS = sorted((Path(__file__).parent / "golden").glob("*.model"))
DATA = pd.DataFrame(
    {
        "town": ["Lund"] * 3 + ["Umea"] * 3,
        "t": [1, 2, 3, 1, 2, 3],
        "arm": ["drug", "placebo"] * 3,
        "altitude": [50, 50, 50, 12, 12, 12],
        "top": [2, 2, 2, 1, 1, 1],
        "x": [1.5, 2.0, 4.0, 3.0, 2.5, 5.0],
        "gappy": [1.0, None, 2.0, 3.0, None, 1.5],
        "y": [0.3, 0.9, 1.4, 2.0, 1.7, 2.6],
        "rating": [1, 3, 2, 2, 1, 2],
        "ended": [0, 0, 1, 0, 1, 0],
    }
)


def printed(path):
    return show_model(read_problem(path.read_text(encoding="utf-8"), DATA, None).program.ir) + "\n"


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_printed_ir(path):
    assert printed(path) == path.with_suffix(".ir").read_text(encoding="utf-8")


if __name__ == "__main__":
    for model in MODELS:
        model.with_suffix(".ir").write_text(printed(model), encoding="utf-8")
