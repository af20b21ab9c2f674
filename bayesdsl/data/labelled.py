"""Stata, SPSS and SAS files, whose numbers may stand for labels or for kinds of missing value."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesdsl.data.cell_types import as_frame
from bayesdsl.data.columnar import plain_values


def read_labelled(content: bytes, path: Path) -> pd.DataFrame:
    import pyreadstat

    kind = path.suffix.lower()[1:].replace("zsav", "sav").replace("xpt", "xport")
    if content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content[-100:]:
        raise EOFError("its end, which has the value labels, is missing")
    # SPSS's missing codes are asked for, so that their labels can be told from those of categories.
    options = {"user_missing": True} if kind == "sav" else {}
    table, about = getattr(pyreadstat, f"read_{kind}")(io.BytesIO(content), **options)
    catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")) if kind == "sas7bdat" else ()
    catalog = next(filter(Path.is_file, catalogs), None)
    label_sets, columns = (pyreadstat.read_sas7bcat(catalog)[1] if catalog else about).value_labels, {}
    for name, stored in table.items():
        missing = [(codes["lo"], codes["hi"]) for codes in about.missing_ranges.get(name, ())]
        values = without_codes(plain_values(pa.array(stored.mask(stored == ""))), missing)
        # Stata and SAS may label their missing values, .a to .z, whose codes are letters.
        labels = label_sets.get(about.variable_to_label.get(name), {})
        codes = pd.Series(sorted(code for code in labels if isinstance(code, str) == (values.dtype == object)))
        codes = pd.Index(without_codes(codes.to_numpy(values.dtype), missing)).dropna()
        places, levels = codes.get_indexer(values), pd.Index([labels[code] for code in codes])
        is_categorical = (places >= 0).any() and levels.is_unique and pd.isna(values[places < 0]).all()
        columns[name] = pd.Categorical.from_codes(places, levels, ordered=True) if is_categorical else values
    return as_frame(columns)


def without_codes(values: Any, ranges: list[Any]) -> np.ndarray:
    """The values, with those in any of the ranges made missing."""
    for low, high in ranges:
        values = np.where(pd.Series(values).between(low, high), None if values.dtype == object else np.nan, values)
    return values
