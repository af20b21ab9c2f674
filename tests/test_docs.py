"""Runs every code block of the README and the docs, in order, in a folder with a copy of the examples.

A `text` block that directly follows some code is what that code prints, and must agree with it.
`python tests/test_docs.py docs/time.md` writes those blocks afresh; read the diff, and the sentences around it.
"""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import bayesdsl as bd
from bayesdsl.cli import main
from bayesdsl.compiler.library.functions import PUBLIC_FUNCTIONS
from bayesdsl.distributions.table import DISTRIBUTIONS

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```$(?:\n\n```text\n(?P<shown>.*?)^```$)?", re.MULTILINE | re.DOTALL
)
DECIMAL = re.compile(r"-?\d+\.\d+")
# Another machine makes other draws. With 1,000 effective ones, the ends of two runs' intervals differ by about 0.1 sd.
SHARE_OF_SD, SHARE_OF_VALUE = 0.35, 0.03
# These describe the sampling itself, and vary far more than what it estimates.
NOISY_COLUMNS, NOISY_FACTOR = {"ess_bulk", "mcse", "log_mcse"}, 4


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def run_command(line):
    # The README's commands first make an environment. .ci/run runs them whole.
    program, *arguments = shlex.split(line.split(" && ")[-1].removeprefix(".venv/bin/"))
    if program == "bayesdsl":
        assert main(arguments) == 0
    elif program == "python":
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    else:
        assert (program, arguments) == ("pytest", [])


def run_page(text, folder):
    """Each block of the page, with what it printed."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    names, results = {}, []
    # pandas would otherwise fit its tables to the terminal.
    with contextlib.chdir(folder), pd.option_context("display.width", 120, "display.max_columns", 20):
        for block in BLOCK.finditer(text):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                if block["language"] == "python":
                    exec(compile(block["code"], "the page", "exec"), names)
                elif block["language"] == "sh":
                    for line in block["code"].splitlines():
                        run_command(line)
                elif block["language"] != "text":
                    assert block["language"] == "r"
                    Path("block.model").write_text(block["code"], encoding="utf-8")
                    assert main(["check", "block.model"]) == 0
            results.append((block, printed.getvalue()))
    plt.close("all")
    return results


def words_by_line(output):
    return [words for line in output.splitlines() if (words := re.findall(r"[^\s\[\](),]+|[\[\](),]", line))]


def spread(row):
    """The sd that a table's row states or implies, or None."""
    if {"lower", "upper"} <= row.keys():
        return (row["upper"] - row["lower"]) / 3.2
    return row.get("sd", row.get("se"))


def numbers_agree(shown, printed, column, sd):
    expected, actual = float(shown), float(printed)
    rounding = 1.01 * 10.0 ** -len(shown.partition(".")[2])
    if column in NOISY_COLUMNS:
        return expected / NOISY_FACTOR - rounding <= actual <= expected * NOISY_FACTOR + rounding
    if column == "rhat":
        return abs(actual - expected) <= 0.02
    if column in {"mean", "sd", "lower", "upper", "5.5%", "94.5%"} and sd is not None:
        return abs(actual - expected) <= SHARE_OF_SD * sd + rounding
    return abs(actual - expected) <= SHARE_OF_VALUE * abs(expected) + rounding


def differences(shown, printed):
    """The lines that disagree. Words and whole numbers must be the same, and decimals within Monte Carlo error."""
    expected, actual = words_by_line(shown), words_by_line(printed)
    if len(expected) != len(actual):
        return [(shown, printed)]
    wrong, header = [], []
    for want, got in zip(expected, actual, strict=True):
        if len(want) > 1 and not any(DECIMAL.fullmatch(word) for word in want):
            header = want if {"mean", "se", "mcse"} & set(want) else header
        # A row's label comes first and may be any number of words, so columns are counted from the right.
        is_row = len(want) >= len(header) and all(DECIMAL.fullmatch(word) for word in want[len(want) - len(header) :])
        columns = ([None] * len(want) + (header if is_row else []))[-len(want) :]
        sd = spread({column: float(word) for column, word in zip(columns, want, strict=True) if column})
        if len(want) != len(got) or not all(
            numbers_agree(a, b, column, sd) if DECIMAL.fullmatch(a) and DECIMAL.fullmatch(b) else a == b
            for a, b, column in zip(want, got, columns, strict=True)
        ):
            wrong.append((" ".join(want), " ".join(got)))
    return wrong


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_code_blocks_run_and_print_what_is_shown(page, tmp_path):
    for block, printed in run_page(page.read_text(encoding="utf-8"), tmp_path):
        if block["language"] in ("python", "sh") and block["shown"] is not None:
            assert differences(block["shown"], printed) == []
        elif block["language"] == "python" and page.name != "README.md":
            assert printed == "", "the page does not show this output"


TABLE = """
        mean    sd   5.5%  94.5%  rhat  ess_bulk
a[x]  156.30  0.30  155.8  156.8   1.0    3900.0
      mean  lower  upper
1 - 0  1.50   1.18   1.82
271 rows, with a share of 0.60
"""


@pytest.mark.parametrize(
    ("old", "new", "agrees"),
    [
        ("156.30", "156.36", True),
        ("3900.0", "2100.0", True),
        ("1.18", "1.13", True),
        ("0.60", "0.61", True),
        ("  rhat", "      rhat", True),
        ("156.30", "156.50", False),
        ("3900.0", "300.0", False),
        (" 1.0 ", " 1.1 ", False),
        ("1.18", "1.05", False),
        ("1.50", "-1.50", False),
        ("0.60", "0.65", False),
        ("0.60", "nan", False),
        ("271", "272", False),
        ("a[x]", "a[y]", False),
        ("lower", "low", False),
        ("rows,", "rows\n", False),
    ],
)
def test_shown_output_may_differ_only_by_monte_carlo_error(old, new, agrees):
    assert old in TABLE
    assert (differences(TABLE, TABLE.replace(old, new)) == []) == agrees


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = [target for target in re.findall(r"\]\(([^)#]+)", prose) if "://" not in target]
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_to_headings_find_them(page):
    links = re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text(encoding="utf-8"))
    assert [(path, name) for path, name in links if name not in anchors(page.parent / path if path else page)] == []


def test_every_figure_is_shown():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [path.name for path in (ROOT / "docs" / "figures").iterdir() if f"figures/{path.name}" not in text] == []


def test_the_language_reference_names_every_distribution_and_function():
    words = set(re.findall(r"\w+(?:\.\w+)?", (ROOT / "docs" / "language.md").read_text(encoding="utf-8")))
    assert {*DISTRIBUTIONS, *PUBLIC_FUNCTIONS} - words == set()


def test_the_design_shows_the_ir_as_it_prints():
    shown = [code for _, code in blocks(ROOT / "docs" / "design.md")]
    for name in ("time.model", "time.ir"):
        assert (ROOT / "tests" / "compiler" / "ir" / "golden" / name).read_text(encoding="utf-8") in shown


def test_the_docs_name_every_public_function():
    words = {word for page in PAGES for word in re.findall(r"\w+", page.read_text(encoding="utf-8"))}
    assert [name for name in bd.__all__ if name not in words and "d" + name[1:] not in words] == []


def show_afresh(page):
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        results = run_page(text, Path(folder))
    for block, printed in reversed(results):
        if block["language"] in ("python", "sh") and block["shown"] is not None:
            lines = "".join(line.rstrip() + "\n" for line in printed.rstrip().splitlines())
            text = text[: block.start("shown")] + lines + text[block.end("shown") :]
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        show_afresh(Path(name).resolve())
