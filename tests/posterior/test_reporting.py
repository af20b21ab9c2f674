import io
import shutil
import subprocess
from html import escape

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import bayesdsl as bd

LABELS = [
    "a_bar[female]", "[1]", "*x* _y_ ~~z~~", "a|b", "<b>&amp;", "[x](y) ![x](y)", "$5 to $10", "50% #1 {x}", "`x`",
    r"\input{x}\|", "x^2--3", '"é"', "σ[Λ]ΑΩλς≥", "=1+1", " @x",
]  # fmt: skip
ODD = pd.DataFrame({"mean": -1.0, "sd": 3e-12, "5.5%": float("inf")}, LABELS)


def cells(markdown):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()[2:]]


def test_a_row_is_rounded_to_its_sd():
    table = pd.DataFrame({"mean": [154.6034, 52345.678, 0.00012345, -0.001], "sd": [0.2731, 1520.5, 0.0000456, 0.5]})
    expected = [["154.60", "0.27"], ["52346", "1520"], ["0.000123", "0.000046"], ["0.00", "0.50"]]
    assert [row[1:] for row in cells(bd.format_table(table))] == expected


def test_a_fit_draws_and_other_tables():
    fit = bd.quap("y ~ dnorm(m, 2); m ~ dflat()", {"y": [1, 2, 3, 6]})
    assert cells(bd.format_table(fit, prob=0.95)) == [["m", "3.0", "1.0", "1.0", "5.0"]]
    assert r"m    & $3.0$ & $1.0$ & $1.4$ &  $4.6$ \\" in bd.format_table(fit, "latex")
    assert cells(bd.format_table(bd.Draws({"d": [1.0, 2, 3]}))) == [["d", "2.0", "1.0", "1.1", "2.9"]]
    assert cells(bd.format_table(bd.coeftab(one=fit))) == [["m", "3.00"]]
    scores = pd.DataFrame({"psis": 1234.56, "difference_se": 0.0, "weight": 0.9876}, ["m"])
    assert cells(bd.format_table(scores)) == [["m", "1234.6", "0.0", "0.99"]]
    with pytest.raises(bd.BayesError, match="pass it to precis"):
        bd.format_table(bd.precis(fit), prob=0.95)


def test_a_dict_of_results_is_one_table():
    results = {"all": bd.Draws({"d": [1.0, 2, 3]}), "old": bd.Draws({"d": [2.0, 4, 6]})}
    expected = [["all: d", "2.0", "1.0", "1.5", "2.5"], ["old: d", "4.0", "2.0", "3.0", "5.0"]]
    assert cells(bd.format_table(results, prob=0.5)) == expected


def test_a_first_column_of_labels_names_the_rows():
    table = pd.DataFrame({"month": pd.to_datetime(["2024-01-01"]), "mean": 255.146, "sd": 5.43})
    assert cells(bd.format_table(table)) == [["2024-01-01", "255.1", "5.4"]]


def test_labels_stay_text_in_markdown():
    html = MarkdownIt().enable(["table", "strikethrough"]).render(bd.format_table(ODD))
    assert [label for label in LABELS if f"<td>{escape(label.strip())}</td>" not in html] == []


def test_labels_stay_text_in_latex():
    text = bd.format_table(ODD, "latex")
    expected = [r"5.5\%", r"a\_bar{[}female{]}", r"\$5 to \$10", r"\textbackslash{}input\{x\}", r"$3 \times 10^{-12}$"]
    assert [piece for piece in expected if piece not in text] == []


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs TeX")
def test_the_latex_compiles_with_no_package(tmp_path):
    document = r"\documentclass{article}\begin{document}" + bd.format_table(ODD, "latex") + r"\end{document}"
    (tmp_path / "table.tex").write_text(document, encoding="utf-8")
    run = subprocess.run(["pdflatex", "-interaction=nonstopmode", "table"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stdout


def test_no_label_is_a_formula_in_csv():
    found = pd.read_csv(io.StringIO(bd.format_table(ODD.assign(**{"+x": "-y"}), "csv")), index_col=0)
    assert list(found.index) == [*LABELS[:-2], "'=1+1", "' @x"]
    assert set(found["'+x"]) == {"'-y"} and set(found["mean"]) == {-1}
