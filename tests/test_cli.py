import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import KNOWN_NOISE, LINE, known_noise_posterior, line_data

import bayesdsl as bd
from bayesdsl.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, people):
    monkeypatch.chdir(tmp_path)
    Path("line.model").write_text(KNOWN_NOISE)
    Path("heights.model").write_text(LINE)
    pd.DataFrame(line_data()).to_csv("line.csv", index=False)
    pd.DataFrame(people).to_csv("people.csv", index=False)


@pytest.mark.parametrize("method", ["auto", "quap", "nuts", "grid"])
def test_fit(method, capsys):
    assert (
        main(["fit", "line.model", "line.csv", "--method", method, "--seed", "1", "--format", "json", "--prob", "0.9"])
        == 0
    )
    rows = json.loads(capsys.readouterr().out)
    np.testing.assert_allclose([rows[name]["mean"] for name in "ab"], known_noise_posterior(line_data())[0], atol=0.03)
    assert "95%" in rows["a"]


def test_where(capsys):
    assert (
        main(["fit", "line.model", "line.csv", "--method", "quap", "--where", "x > 1 & y != 0", "--format", "csv"]) == 0
    )
    kept = {name: values[line_data()["x"] > 1] for name, values in line_data().items()}
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(capsys.readouterr().out))["mean"], known_noise_posterior(kept)[0]
    )


def test_save_plot_and_predict(capsys):
    assert main(["fit", "heights.model", "people.csv", "--seed", "1", "--save", "h.fit", "--plot", "h.png"]) == 0
    assert capsys.readouterr().out.startswith("Importance sampling") and Path("h.png").read_bytes()[1:4] == b"PNG"
    Path("new.csv").write_text("weight,sex\n50,male\n")
    assert main(["predict", "h.fit", "new.csv", "--format", "json", "--seed", "1"]) == 0
    rows, mu = json.loads(capsys.readouterr().out), bd.link(bd.load_fit("h.fit"), "new.csv")["mu"]
    assert rows["mu[1]"]["mean"] == pytest.approx(mu.mean()) and rows["height[1]"]["sd"] > 3


def test_means_and_pairs_of_a_saved_fit(capsys):
    assert main(["fit", "heights.model", "people.csv", "--save", "heights.fit", "--seed", "1"]) == 0
    found = {}
    for command in (
        ["means", "heights.fit", "sex=male"],
        ["means", "heights.fit", "sex=female"],
        ["contrast", "heights.fit", "sex"],
    ):
        capsys.readouterr()
        assert main([*command, "--format", "json"]) == 0
        ((name, found[command[-1]]),) = json.loads(capsys.readouterr().out).items()
    assert name == "height[male - female]"
    assert found["sex"]["mean"] == pytest.approx(found["sex=male"]["mean"] - found["sex=female"]["mean"])


def test_check_shows_the_ir(capsys):
    assert main(["check", "heights.model", "people.csv", "--ir"]) == 0
    assert "dim sex: 2 labels (female and male)" in capsys.readouterr().out.splitlines()
    assert main(["check", "heights.model", "--ir"]) != 0
    assert "needs the data" in capsys.readouterr().err


def test_check(capsys):
    assert main(["check", "heights.model", "people.csv"]) == main(["check", "heights.model"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {
        "a parameter 2 by sex (female and male) (-Inf, Inf)",
        "sigma parameter 1 (0, 50)",
        "mu definition 120 rows",
    } < set(lines)
    assert {"height outcome", "weight data", "a parameter by sex (-Inf, Inf)", "b parameter (0, Inf)"} < set(lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit heights.model line.csv", "heights.model, line 3: 'sex' has no prior"),
        ("fit absent.model line.csv", "cannot read 'absent.model'"),
        ("fit line.model line.csv --where z>1", "no column 'z'"),
        ("fit line.model line.csv --where x>99", "no row meets"),
        ("fit line.model line.csv --save line.csv", "would overwrite"),
        ("fit line.model line.csv --plot nowhere/a.png", "cannot write"),
        ("predict line.csv line.csv", "not a saved bayesdsl fit"),
    ],
)
def test_a_mistake_prints_its_diagnostic(arguments, message, capsys):
    assert main(arguments.split()) == 1
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out


def test_a_name_stays_text_in_csv(capsys):
    Path("odd.model").write_text("y ~ dnorm(`=1+1`, 2); `=1+1` ~ dnorm(0, 10)")
    assert main(["fit", "odd.model", "line.csv", "--format", "csv"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("'=1+1,")


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("style", ["json", "csv"])
def test_output_keeps_every_name_on_any_console(style, encoding, monkeypatch):
    Path("towns.model").write_text("y ~ dnorm(a[g], 1); a[g] ~ dnorm(0, 5)")
    Path("towns.csv").write_text("g,y\nSão Paulo,1\nŁódź,2\n🐸,3\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding))
    assert main(["fit", "towns.model", "towns.csv", "--method", "quap", "--format", style]) == 0
    written.seek(0)
    names = json.load(written) if style == "json" else pd.read_csv(written)["parameter"]
    assert list(names) == ["a[São Paulo]", "a[Łódź]", "a[🐸]"]


@pytest.fixture
def saved():
    Path("flat.model").write_text("height ~ dnorm(mu, sigma); mu ~ dnorm(178, 20); sigma ~ dunif(0, 50)")
    for name in ("heights", "flat"):
        bd.fit(f"{name}.model", "people.csv", seed=1).save(f"{name}.fit")
    return bd.load_fit("heights.fit")


def test_contrast(saved, capsys):
    assert main(["contrast", "heights.fit", "sex=male, weight=50", "sex=female,weight=48", "--format", "json"]) == 0
    by_hand = bd.extract_samples(saved).eval("a['male'] - a['female'] + 2*b")
    assert json.loads(capsys.readouterr().out)["height"]["mean"] == pytest.approx(by_hand.mean())
    for side, message in [("male", "write male=1"), ("sx=male", "did you mean 'sex'"), ("sex=mal", "'mal'")]:
        assert main(["contrast", "heights.fit", side, "sex=female"]) == 1
        assert message in capsys.readouterr().err


def test_a_contrast_over_a_census(saved, capsys):
    Path("census.csv").write_text("sex,weight,n,town\nmale,50,3,x\nfemale,40,1,x\nmale,60,5,y\n")
    options = ["--data", "census.csv", "--weights", "n", "--by", "town", "--format", "json"]
    command = ["contrast", "heights.fit", "weight=weight*2", "weight=weight", *options]
    assert main([*command, "--dag", "{sex weight} -> height"]) == 0
    assert json.loads(capsys.readouterr().out)["height[x]"]["mean"] == pytest.approx(47.5 * saved.coef["b"])
    assert main([*command, "--dag", "{sex weight} -> height; weight -> sex"]) == 1
    assert "mediator 'sex'" in capsys.readouterr().err


def test_a_label_that_looks_like_a_number_stays_a_label_in_a_contrast(capsys):
    rows = {"g": ["007", "7"], "ok": [True, False], "y": [1, 5]}
    bd.quap("y ~ dnorm(a[g] + 10*ok, 0.001); a[g] ~ dnorm(0, 50)", rows).save("g.fit")
    assert main(["contrast", "g.fit", "g=007,ok=TRUE", "g=7,ok=false", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["y"]["mean"] == pytest.approx(-4, abs=0.01)


def test_compare(saved, capsys):
    assert main(["compare", "flat.fit", "heights.fit", "--format", "json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert list(rows) == ["heights", "flat"] and rows["heights"]["psis"] == pytest.approx(bd.psis(saved)["psis"])
    for style, line in [("table", "heights "), ("markdown", "| heights |"), ("latex", "heights & $")]:
        assert main(["compare", "flat.fit", "heights.fit", "--func", "waic", "--format", style]) == 0
        printed = capsys.readouterr().out
        assert "\n" + line in printed and "waic" in printed
