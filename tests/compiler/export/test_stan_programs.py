"""The text of the programs, their data, the calls, and what is refused. Run this file to write `golden/` again."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import stanli

import bayesdsl as bd
from bayesdsl.cli import main

GOLDEN = Path(__file__).parent / "golden"
EXAMPLES = Path(__file__).parents[3] / "examples"
LINE = "y ~ dnorm(mu, s); mu <- a[g] + b*(x - mean(x)); a[g] ~ dnorm(0, tau); b ~ dnorm(0, 1); c(s, tau) ~ dexp(1)"


def table(rows=12):
    rng = np.random.default_rng(0)
    return {
        "y": rng.normal(size=rows),
        "x": rng.normal(size=rows),
        "wait": rng.uniform(1, 2, rows),
        "seen": np.resize([0, 1, 1, 1], rows),
        "g": np.resize(["north", "south", "west"], rows),
        "t": np.arange(rows) // 3 + 1,
    }


def program_of(path):
    return bd.stancode(path, table())


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.model")), ids=lambda path: path.stem)
def test_a_program_reads_as_it_did(path):
    assert program_of(path) == path.with_suffix(".stan").read_text(encoding="utf-8")


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.model")), ids=lambda path: path.stem)
def test_a_program_does_not_grow_with_its_data(path):
    assert bd.stancode(path, table(3000)) == program_of(path)


def test_the_data_is_plain_and_has_the_frozen_summaries():
    data, passed = table(), bd.standata(LINE, table())
    assert json.loads(json.dumps(passed, allow_nan=False)) == passed
    assert (passed["N"], passed["N_g"], passed["g"][:4]) == (12, 3, [1, 2, 3, 1])
    assert passed["mean_x"] == pytest.approx(data["x"].mean())


def test_a_fit_and_its_saved_copy_bring_their_data_and_constraints(tmp_path):
    model, options = "y ~ dnorm(b*(x - mean(x)), 1); b ~ dnorm(0, 1)", {"constraints": {"b": "upper=5"}}
    fit = bd.quap(model, table(), **options)
    fit.save(tmp_path / "line.fit")
    for source in (fit, bd.load_fit(tmp_path / "line.fit")):
        assert bd.stancode(source) == bd.stancode(model, table(), **options)
        assert bd.standata(source) == bd.standata(model, table(), **options)
    assert "real<upper=5> b;" in bd.stancode(fit, table(30))
    assert bd.standata(fit, table(30))["N"] == 30


def test_a_fit_says_how_far_to_sum_a_count_with_no_greatest_value():
    fit = bd.quap("seen ~ dbinom(N, p); N ~ dpois(3); p ~ dbeta(2, 2)", table())
    stan = stanli.Model(stan_code=bd.stancode(fit), data=bd.standata(fit))
    ours = bd.compile_model(fit.model, table())
    differences = [stan.log_prob_grad([x])[0] - ours.value_and_grad([x])[0] for x in (-1.0, 0.5)]
    assert differences[0] == pytest.approx(differences[1], abs=1e-4)


def test_stan_draws_from_the_same_posterior():
    model, data = "y ~ dnorm(mu, 1); mu ~ dnorm(0, 1); gq> twice <- 2*mu", table()
    draws = stanli.Model(stan_code=bd.stancode(model, data), data=bd.standata(model, data)).sample(seed=1, refresh=0)
    assert draws["twice"].mean() == pytest.approx(2 * data["y"].sum() / 13, abs=0.06)
    assert draws["twice"].std() == pytest.approx(2 / np.sqrt(13), rel=0.1)


def test_names_that_stan_forbids_are_changed_and_listed():
    model = (
        "real ~ dnorm(a.b + a_b*lower + N, σ); c(a.b, a_b, N) ~ dnorm(0, 1); c(σ, sigma) ~ dexp(1); n ~ dnorm(0, sigma)"  # noqa: RUF001
    )
    data = {"real": [1.0, 2.0], "lower": [0.5, 0.1], "n": [0.3, 0.4]}
    code = bd.stancode(model, data)
    assert "real_ ~ normal(a_b_2 + a_b * lower_ + N, sigma_2);" in code
    assert "a.b is a_b_2" in re.sub(r"\s*//\s*", " ", code)
    assert stanli.Model(stan_code=code, data=bd.standata(model, data)).n_unconstrained == 5


def test_labels_stay_in_their_comment():
    labels = ["a\n} model { target += 1;", "*/ b\r\u2028", "#include c\\", "d " * 90]
    data = table() | {"g": np.resize(labels, 12)}
    code, plain = bd.stancode(LINE, data), bd.stancode(LINE, table())
    assert re.sub("//.*", "", code).split() == re.sub("//.*", "", plain).split()
    assert stanli.Model(stan_code=code, data=bd.standata(LINE, data)).n_unconstrained == 7


REFUSED = {
    "'z'": "z[g] ~ dbern(p)\ny ~ dnorm(sum(z), 1)\np ~ dbeta(2, 2)",
    "'k' and 'z'": "y ~ dnorm(k*z[i], 1)\nk ~ dbern(p); z[i] ~ dbern(p)\np ~ dbeta(2, 2)",
    "the sum over 'z'": "z[g, 1:2] ~ dbern(p)\nz[g, t] ~ dbern(p*z[g, t - 2])\ny ~ dnorm(z[g, t], 1); p ~ dbeta(2, 2)",
    "'N'": "seen ~ dbinom(N, p)\nN ~ dpois(3)\np ~ dbeta(2, 2)",
    "'decay'": "decay_lpdf(x | r) <- log(r) - r*x T[0, ]\nwait ~ decay(r) & censored(right = seen == 0)\nr ~ dexp(1)",
    "'(t > 2)'": "y ~ dnorm(H, 1); H[0] <- 1\nd(H)/d(t) <- -r*H*(t > 2)\nr ~ dexp(1)",
    "'a'": "y ~ dnorm(a[g], 1); b[g] ~ dnorm(0, 1)\na[g] ~ dunif(ifelse(b[g] > 0, -1, -2), 5)",
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_written_is_refused_by_name_with_its_line(name):
    with pytest.raises(bd.ModelError, match=r"line 2: .*Stan") as refusal:
        bd.stancode(REFUSED[name], table())
    assert name in refusal.value.problem


def test_a_very_long_chain_of_definitions_is_refused():
    chain = "\n".join(f"m{k + 1} <- m{k} + 1" for k in range(500))
    with pytest.raises(bd.ModelError, match="too long a chain"):
        bd.stancode(f"y ~ dnorm(m500, 1); m0 ~ dnorm(0, 1)\n{chain}", table())


def test_the_command_prints_the_program_or_writes_it_with_its_data(tmp_path, capsys):
    inputs = [str(EXAMPLES / "heights.model"), str(EXAMPLES / "data" / "heights.csv")]
    model, data = bd.load(inputs[0]), bd.read_data(inputs[1])
    assert main(["stan", *inputs]) == 0
    assert capsys.readouterr().out == bd.stancode(model, data)
    assert main(["stan", *inputs, "--save", str(tmp_path / "m.stan"), "--save-data", str(tmp_path / "m.json")]) == 0
    assert (tmp_path / "m.stan").read_text(encoding="utf-8") == bd.stancode(model, data)
    assert json.loads((tmp_path / "m.json").read_text(encoding="utf-8")) == bd.standata(model, data)


def test_the_command_does_not_overwrite_its_data(tmp_path, capsys):
    model, data = tmp_path / "m.model", tmp_path / "m.json"
    model.write_text("y ~ dnorm(mu, 1); mu ~ dnorm(0, 1)")
    data.write_text('{"y": [1.5]}')
    assert main(["stan", str(model), str(data), "--save-data", str(data)]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert data.read_text() == '{"y": [1.5]}'


def test_the_guide_shows_the_program_as_it_prints():
    guide = (EXAMPLES.parent / "docs" / "stan.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], names)
    assert f"```text\n{bd.stancode(names['model'], names['data'])}```" in guide


if __name__ == "__main__":
    for path in GOLDEN.glob("*.model"):
        path.with_suffix(".stan").write_text(program_of(path), encoding="utf-8")
