"""files/make.R wrote the surveys, with R's haven."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pyreadstat
import pytest
from frames import plain

from bayesdsl.data.files import read_data
from bayesdsl.errors import DataError

FILES = Path(__file__).parent / "files"
SURVEY = {
    "y": [1.5, None, 3],
    "town": ["Ely", None, "Zürich"],
    "day": ["2021-01-05", None, "1950-07-01"],
    "ends": [1, 3, 5],
}


@pytest.mark.parametrize("suffix", ["dta", "sav", "zsav"])
def test_value_labels_and_missing_codes(suffix):
    table = read_data(FILES / f"survey.{suffix}")
    assert plain(table) == SURVEY | {"trust": ["much", None, "none"], "pay": [10, None, 30]}
    assert table["trust"].cat.ordered and list(table["trust"].cat.categories) == ["none", "some", "much"]


@pytest.mark.parametrize("suffix", ["xpt", "sas7bdat"])
def test_sas(suffix):
    assert plain(read_data(FILES / f"survey.{suffix}")) == SURVEY


def test_sas_takes_its_labels_from_a_catalog_beside_it(tmp_path, read, monkeypatch):
    """Neither haven nor pyreadstat writes a catalog, so the library's answers are stood in for."""
    about = SimpleNamespace(missing_ranges={}, variable_to_label={"sex": "SEXF"}, value_labels={})
    catalog = SimpleNamespace(value_labels={"SEXF": {2.0: "female", 1.0: "male", "A": "refused"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", lambda _: (pd.DataFrame({"sex": [2.0, None, 1.0]}), about))
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda _: (None, catalog))
    assert plain(read("", "a.sas7bdat")) == {"sex": [2, None, 1]}
    (tmp_path / "formats.sas7bcat").touch()
    assert plain(read("", "a.sas7bdat")) == {"sex": ["female", None, "male"]}


def test_codes_that_share_a_label_stay_apart(tmp_path):
    labels = {"g": {1: "other", 2: "other"}, "s": {"f": "female", "m": "male"}}
    pyreadstat.write_sav(pd.DataFrame({"g": [1, 2], "s": ["m", "f"]}), tmp_path / "a.sav", variable_value_labels=labels)
    assert plain(read_data(tmp_path / "a.sav")) == {"g": [1, 2], "s": ["male", "female"]}


@pytest.mark.parametrize("suffix", ["dta", "sav", "zsav", "sas7bdat"])
def test_a_file_that_was_cut_short_is_refused(read, suffix):
    content = (FILES / f"survey.{suffix}").read_bytes()
    with pytest.raises(DataError, match="is damaged"):
        read(content[: len(content) * 9 // 10], f"a.{suffix}")


def test_the_library_is_imported_only_for_these_files():
    code = "import sys, bayesdsl as bd; bd.read_data(sys.argv[1]); assert 'pyreadstat' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, FILES / "columns.rds"], check=True)
