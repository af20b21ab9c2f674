"""A summary as text for a paper or a spreadsheet. Labels are escaped, so they stay text."""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import pandas as pd

from bayesdsl.arguments import one_of
from bayesdsl.errors import BayesError
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.summaries import precis, rounded

_LATEX = {
    **{character: "\\" + character for character in "{}$&#%_"},
    # After a row's \\, these would be read as its options.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}",
    "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$", "≠": r"$\neq$", "≈": r"$\approx$", "∞": r"$\infty$",
}  # fmt: skip
# TeX has no command for the Greek letters that look like Latin ones.
_LOOK_ALIKES = str.maketrans("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧος", "ABEZHIKMNOPTYXoσ")


class TableText(str):
    """Text that shows as it is at a prompt, and not in quotes."""

    def __repr__(self) -> str:
        return str(self)


def format_table(
    x: Any,
    format: str = "markdown",
    prob: float | None = None,
    depth: int | None = None,
    pars: str | Iterable[str] | None = None,
) -> str:
    """A summary as "markdown" or "latex", rounded to its precision, or as "csv" with every digit.

    `x` is a table such as `precis` and `compare` give, or else a fit or draws, which go to `precis` with `prob`,
    `depth` and `pars`; a dict of those gives one table. A row is rounded to two significant digits of its sd, a
    comparison's scores to one decimal, and any other table to three significant digits.

    Labels stay text: they are escaped, and in CSV one that starts like a formula gets a `'`. The LaTeX needs no
    package, unless a label has letters that are neither Latin nor Greek.
    """
    style = one_of(format, "format", ("markdown", "latex", "csv"))
    options: dict[str, Any] = {"prob": prob, "depth": depth, "pars": pars}
    options = {name: value for name, value in options.items() if value is not None}
    table = _table(x, options).drop(columns="histogram", errors="ignore")
    if style == "csv":
        safe = table.map(_not_a_formula).rename(index=_not_a_formula, columns=_not_a_formula)
        return TableText(safe.to_csv(lineterminator="\n", index_label=_not_a_formula(table.index.name or "")))
    is_number = [False, *(pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes)]
    label, number = (_markdown_label, str) if style == "markdown" else (_latex_label, _latex_number)
    rows = [[label(_one_line(name)) for name in (table.index.name or "", *table.columns)]]
    for cells in cells_as_text(table).itertuples(name=None):
        rows.append([number(c) if right else label(_one_line(c)) for c, right in zip(cells, is_number, strict=True)])
    widths = [max(4, *map(len, column)) for column in zip(*rows, strict=True)]
    rows = [
        [(c.rjust if right else c.ljust)(w) for c, right, w in zip(row, is_number, widths, strict=True)] for row in rows
    ]
    if style == "markdown":
        rows.insert(1, ["-" * (w - 1) + ":" if right else "-" * w for right, w in zip(is_number, widths, strict=True)])
        return TableText("".join(f"| {' | '.join(row)} |\n" for row in rows))
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{{''.join('lr'[right] for right in is_number)}}}"
    return TableText("\n".join([opening, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""]))


def _table(x: Any, options: dict[str, Any]) -> pd.DataFrame:
    if isinstance(x, dict) and x and all(isinstance(one, Fit | Draws | pd.DataFrame) for one in x.values()):
        parts = {name: _table(one, options) for name, one in x.items()}
        return pd.concat(part.set_axis([f"{name}: {row}" for row in part.index]) for name, part in parts.items())
    if not isinstance(x, pd.DataFrame | pd.Series):
        return precis(x, **options)
    if options:
        raise BayesError(f"{next(iter(options))} cannot change a table that is already made", hint="pass it to precis")
    table = pd.DataFrame(x)
    is_counted = isinstance(table.index, pd.RangeIndex) and table.index.name is None and len(table.columns) > 1
    # A first column of labels or dates names the rows better than pandas' count from 0 does.
    has_labels = is_counted and table.columns.is_unique and not pd.api.types.is_numeric_dtype(table.dtypes.iloc[0])
    return table.set_index(table.iloc[:, 0].astype(str)).iloc[:, 1:] if has_labels else table


def _one_line(label: Any) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in unicodedata.normalize("NFC", str(label))).split())


def cells_as_text(table: pd.DataFrame) -> pd.DataFrame:
    if "sd" in table and all(kind.kind == "f" for kind in table.dtypes):
        return rounded(table, digits=2, least_decimals=0)
    is_comparison = "difference_se" in table
    rows = (zip(row, table, strict=True) for _, *row in table.itertuples(name=None))
    return pd.DataFrame([[_cell(*cell, is_comparison) for cell in row] for row in rows], table.index, table.columns)


def _cell(value: Any, column: Any, is_comparison: bool) -> str:
    if not isinstance(value, numbers.Real) or isinstance(value, numbers.Integral):
        return "" if value is None or value is pd.NA else str(value)
    if math.isnan(value := float(value)):
        return ""
    if is_comparison:
        return f"{value:z.2f}" if column == "weight" else f"{value:z.1f}"
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e10 else f"{value:z#.3g}"


def _not_a_formula(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return "'" + cell if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


def _markdown_label(label: str) -> str:
    # a[female] and a_bar mean nothing to Markdown, and many viewers take \[ and \( for mathematics.
    label = re.sub(r"[\\`*|~^$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", label)
    return re.sub(r"[&<>{@]|(?<=\])[(\[]", lambda special: f"&#{ord(special[0])};", label)


def _latex_label(label: str) -> str:
    def spelt(character: str) -> str:
        if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")):
            name = greek[2].lower().replace("lamda", "lambda")
            if "Α" <= character <= "ω":
                return rf"$\{name if greek[1] == 'SMALL' else name.title()}$"
        return _LATEX.get(character, character)

    return re.sub("-(?=-)", "-{}", "".join(map(spelt, label.translate(_LOOK_ALIKES))))


def _latex_number(text: str) -> str:
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text.replace("inf", r"\infty"))
    return text and f"${text}$"
