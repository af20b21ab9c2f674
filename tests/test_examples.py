"""The scripts in examples/ run, and give the right answers."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdsl as bd

matplotlib.use("Agg")

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
MULTILEVEL = sorted({path.stem for path in EXAMPLES.glob("*.model")} - {"heights"})


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a script as the command line would, but in this process, and returns what it printed."""

    def run_script(name, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run_script


def numbers_after(start, output):
    line = next(line for line in output.splitlines() if line.startswith(start))
    return [float(number) for number in re.findall(r"-?\d+\.\d*", line.removeprefix(start))]


def assert_figures_are_those_of_the_docs(folder, prefix):
    shown = set(
        re.findall(rf"figures/({prefix}\w+\.png)", (ROOT / "docs" / "tutorials.md").read_text(encoding="utf-8"))
    )
    assert {path.name for path in folder.iterdir()} == shown
    assert all((ROOT / "docs" / "figures" / name).is_file() for name in shown)


def test_the_script_reproduces_the_simulated_tables(run, tmp_path):
    run("simulate_data.py", tmp_path)
    written, kept = ({p.name: p.read_text() for p in folder.glob("*.csv")} for folder in (tmp_path, EXAMPLES / "data"))
    assert written == kept


def test_globe_tossing_matches_the_beta_distribution(run, tmp_path):
    output, exact = run("globe.py", tmp_path), stats.beta(7, 4)
    assert_allclose(numbers_after("p ", output), [exact.mean(), exact.std(), *exact.interval(0.89)], atol=0.002)
    assert_allclose(numbers_after("3 in 3", output), [0.25**0.25, 0.75**0.25, 0.5**0.25, 1], atol=0.007)
    assert_allclose(numbers_after("P(p < 0.5)", output), exact.cdf(0.5), atol=0.002)
    assert_allclose(numbers_after("P(p > 0.5 & p < 0.75)", output), exact.cdf(0.75) - exact.cdf(0.5), atol=0.002)
    assert_allclose(numbers_after("P(6 waters", output), stats.betabinom(9, 7, 4).pmf(6), atol=0.007)
    assert_figures_are_those_of_the_docs(tmp_path, "globe")


@pytest.mark.parametrize("given", [False, True])
def test_the_heights_tutorial_matches_least_squares(run, tmp_path, given):
    people, options = pd.read_csv(EXAMPLES / "data" / "heights.csv"), []
    if given:
        people, options = people.assign(height=people.height + 5), ["--data", tmp_path / "taller.csv"]
        people.to_csv(options[1], sep=";", index=False)
    output, adults = run("heights.py", tmp_path / "figures", *options), people[people.age >= 18]
    line = stats.linregress(adults.weight - 50, adults.height)
    spread = np.std(adults.height - line.slope * adults.weight)
    errors = np.array([line.intercept_stderr, np.hypot(line.intercept_stderr, spread)])
    average, individual = line.intercept + 1.96 * np.outer(errors, [-1, 1])
    assert_allclose(numbers_after("50 kg", output)[:2], average, atol=0.1)
    assert_allclose(numbers_after("50 kg", output)[2:], individual, atol=0.35)
    assert_allclose(numbers_after("intercept", output)[0], line.intercept - 50 * line.slope, atol=0.2)
    assert ("(simulated)" in output) != given
    assert_figures_are_those_of_the_docs(tmp_path / "figures", "heights")


def test_the_heights_model_matches_least_squares():
    adults = bd.read_data(EXAMPLES / "data" / "heights.csv").query("age >= 18")
    coef = bd.quap(EXAMPLES / "heights.model", adults).coef
    assert_allclose(coef[["a", "b"]], [adults.height.mean(), np.polyfit(adults.weight, adults.height, 1)[0]], atol=0.01)


@pytest.mark.parametrize("name", MULTILEVEL)
def test_multilevel_examples_recover_the_true_values(run, name):
    rows = [line.split() for line in run("multilevel.py", name).splitlines()[2:] if line]
    true, mean, sd = np.array([row[1:4] for row in rows], float).T
    assert np.all(np.abs(mean - true) < 3 * sd)
    # Wide intervals would hold the truth without learning anything.
    assert np.all(sd < 0.55)


@pytest.mark.parametrize("name", MULTILEVEL)
def test_the_manual_shows_each_multilevel_model_as_it_is(name):
    statements = (EXAMPLES / f"{name}.model").read_text(encoding="utf-8").partition("\n")[2]
    pages = [(ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("multilevel.md", "recipes.md")]
    assert any(statements in page for page in pages)
