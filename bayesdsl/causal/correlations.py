"""How far data are from a graph's independencies."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.data.columns import Table
from bayesdsl.data.spelling import explain_text
from bayesdsl.errors import BayesWarning, DataError, listing, suggest, warn

_MOST_LABELS = 200


def partial_correlations(statements: Mapping[str, tuple[str, str, frozenset[str]]], data: Any, prob: float) -> Any:
    """Each from the rows in which its variables are all present, with the interval of Fisher's z."""
    names = sorted({name for a, b, given in statements.values() for name in (a, b, *given)})
    table = Table(data)
    blocks = {name: _regressors(table, name) for name in names}
    if len({len(block) for block in blocks.values()}) > 1:
        raise DataError(f"the columns {listing(names)} have different lengths", hint="give one table")
    widths = np.cumsum([0, *(block.shape[1] for block in blocks.values())])
    places = {name: list(range(*ends)) for name, *ends in zip(names, widths, widths[1:], strict=False)}
    values = np.hstack([*blocks.values()] or [np.empty((0, 0))])
    gaps = {name: missing for name, block in blocks.items() if (missing := np.isnan(block).any(1)).any()}

    @cache
    def compressed() -> np.ndarray:
        # Regressions on the triangle of a QR are those on the rows, so complete columns are passed over only once.
        return np.asarray(np.linalg.qr(np.nan_to_num(values - values.mean(0)), mode="r"))

    tail, rows = (1 - prob) / 2, []
    for a, b, given in statements.values():
        chosen, count = [place for name in (a, b, *sorted(given)) for place in places[name]], len(values)
        if missing_in := [gaps[name] for name in (a, b, *given) if name in gaps]:
            complete = values[:, chosen][~np.any(missing_in, 0)]
            count = len(complete)
            centred = complete - complete.sum(0) / max(count, 1)
        else:
            centred = compressed()[:, chosen]
        single = len(places[a]) == len(places[b]) == 1
        rows.append([*(_correlation(centred, count, tail) if single else [math.nan] * 3), count])
    ends = [f"{round(100 * share, 8):g}%" for share in (tail, 1 - tail)]
    result = pd.DataFrame(rows, list(statements), ["correlation", *ends, "rows"])
    if len(undefined := result.index[result["correlation"].isna()]):
        hint = (
            "it needs two variables that are numbers or have two labels, that vary within what is given, and more rows"
        )
        warn(BayesWarning(f"there is no partial correlation for {listing(undefined, 3)}", hint=hint))
    return result


def _regressors(table: Table, name: str) -> np.ndarray:
    """A column of numbers in standard units, or for labels an indicator of each but the first."""
    if name not in table:
        hint = suggest(name, table, "rename its column, or mark it [unobserved] in the graph")
        raise DataError(f"the graph has '{name}', and the data do not", hint=hint)
    column = table[name]
    values = column.values.astype(float)
    present = values[~np.isnan(values)]
    if values.ndim != 1 or not len(present) or np.isinf(present).any():
        raise DataError(f"'{name}' must be a column of finite numbers or labels")
    if column.text is None:
        return (values[:, None] - present.mean()) / (present.std() or 1)
    levels = np.unique(present)
    if len(levels) > _MOST_LABELS:
        hint = explain_text(list(column.plain())) or "merge some, or mark it [unobserved]"
        raise DataError(f"'{name}' has {len(levels):,} labels, and the limit is {_MOST_LABELS}", hint=hint)
    return np.where(np.isnan(values)[:, None], np.nan, values[:, None] == levels[len(levels) > 1 :])


def _correlation(centred: np.ndarray, count: int, tail: float) -> list[float]:
    """Of the first two columns, given the rest."""
    pair, given = centred[:, :2], centred[:, 2:]
    slopes, _, rank, _ = np.linalg.lstsq(given, pair, rcond=1e-10)
    residuals, spare = pair - given @ slopes, count - rank - 3
    lengths = np.linalg.norm(residuals, axis=0)
    if spare < 1 or np.any(lengths <= 1e-8 * math.sqrt(count)):
        return [math.nan] * 3
    r = float(np.clip(residuals[:, 0] @ residuals[:, 1] / lengths.prod(), -1 + 1e-16, 1 - 1e-16))
    reach = NormalDist().inv_cdf(1 - tail) / math.sqrt(spare)
    return [r, math.tanh(math.atanh(r) - reach), math.tanh(math.atanh(r) + reach)]
