import numpy as np
import pandas as pd
import pytest
from compiling import fit_at

import bayesdsl as bd

CHAIN = "y ~ dnorm(mu, 1); mu <- b*xc + dose; xc <- x - mean(x); dose ~ dnorm(b*x, 1e-9); b ~ dflat()"
DATA = {"y": [0, 0], "x": [1, 3], "dose": [0, 0]}


def test_a_definition_or_a_rows_true_value_can_be_set():
    assert bd.link(fit_at(CHAIN, DATA, b=2), {"xc": [0, 10], "dose": 1})["mu"].tolist() == [[1, 21]]
    fit = fit_at("y ~ dnorm(mu, 1); mu <- 2*t; x ~ dnorm(t, 1); vector[2]:t ~ dnorm(0, 1)", DATA, t=[0, 0])
    assert bd.link(fit, {"t": [1, 2, 3], "x": 50})["mu"].tolist() == [[2, 4, 6]]
    np.testing.assert_allclose(bd.contrast(fit, {"t": 1}, {"t": 0})["y"], 2)


def test_a_column_that_a_definition_hid_in_fitting_stays_hidden(tmp_path):
    data = pd.DataFrame(DATA).assign(xc=99)
    fit_at(CHAIN, data, b=2).save(tmp_path / "m.fit")
    fit = bd.load_fit(tmp_path / "m.fit")
    assert bd.link(fit, data)["mu"].tolist() == [[-2, 2]]
    with pytest.warns(bd.BayesWarning, match="hides the column"):
        bd.link(fit, data.drop(columns="y"))


@pytest.mark.parametrize("slip", ["Dose", "dosse", "doze"])
def test_a_misspelt_column_is_not_simulated(slip):
    with pytest.raises(bd.DataError, match=f"has '{slip}'.*lacks 'dose'"):
        bd.link(fit_at(CHAIN, DATA, b=2), {"x": 1, slip: 5})
    linked = bd.link(fit_at(CHAIN, DATA | {slip: [1, 1]}, b=2), {"x": 1, slip: 5})
    assert linked["mu"][0] == pytest.approx(0, abs=1e-6)


def test_new_pandas_objects_are_matched_by_label():
    X = pd.DataFrame([[1.0, 0], [0, 1]], columns=["p", "q"])
    fit = fit_at("y ~ dnorm(mu, 1); mu <- X %*% b + x; b ~ dflat()", DATA | {"X": X}, b=[1, 10])
    new = {"X": pd.DataFrame({"other": 0, "q": [1, 2], "p": [3, 4]}, ["m", "n"]), "x": pd.Series({"n": 200, "m": 100})}
    assert bd.link(fit, new)["mu"].tolist() == [[113, 224]]
    assert bd.link(fit, {"X": pd.Series({"q": 1, "p": 3}), "x": 0})["mu"].tolist() == [[13]]
    with pytest.raises(bd.DataError, match="'X' cannot be matched with the fitted data: it lacks 'q'"):
        bd.link(fit, new | {"X": new["X"][["p", "other"]]})


def test_two_tables_are_two_even_when_equally_long():
    text = "y ~ dnorm(a*x, 1); z ~ dnorm(a*w, 1); a ~ dflat()"
    fit = fit_at(text, {name: [1, 2] for name in "yxzw"}, a=1)
    assert {name: x.shape for name, x in bd.sim(fit, {"w": [1, 2, 3]}).items()} == {"z": (1, 3)}
    assert {name: x.shape for name, x in bd.sim(fit, {"w": [1, 2, 3], "x": [1]}).items()} == {"y": (1, 1), "z": (1, 3)}


def test_a_fitted_group_keeps_its_imputed_predictor():
    text = "y ~ dnorm(mu, 1); mu <- z[g]; z ~ dnorm(m, 1); m ~ dflat()"
    fit = fit_at(text, {"y": [0] * 4, "g": [1, 2, 3, 3], "z": [np.nan, 5, 6]}, m=0, z_impute=[4])
    assert bd.link(fit, {"g": [2, 1]})["mu"].tolist() == [[5, 4]]


def test_a_new_town_may_lie_in_a_new_region():
    text = (
        "y ~ dnorm(mu, 1); mu <- a[town]; a[town] ~ dnorm(r[region] + u, 1e-9); r[region] ~ dnorm(m, 1e-9); m ~ dflat()"
    )
    fit = fit_at(text, {"y": [0, 0], "town": [1, 2], "region": ["n", "s"], "u": [0, 0]}, a=[1, 2], r=[10, 20], m=50)
    new = {"town": [2, 3, 4], "region": ["s", "n", "w"], "u": [0, 1, 2]}
    assert bd.link(fit, new, new_groups="sample")["mu"][0] == pytest.approx([2, 11, 52])


@pytest.mark.parametrize("levels", [["lo", "mid", "hi"], [30, 20, 10]])
def test_declared_categories_are_simulated_and_may_predict_another_outcome(levels):
    data = pd.DataFrame({"c": pd.Categorical(levels, levels, ordered=True), "x": 0, "y": 0})
    text = "c ~ dordlogit(x, k); k ~ dflat(); y ~ dnorm(a[c], 1e-9); a[c] ~ dflat()"
    fake = bd.sim(fit_at(text, data, k=[-50, 50], a=[1, 2, 4]), {"x": [-100, 0, 100]})
    assert fake["y"][0] == pytest.approx([1, 2, 4])
    assert fake["c"][0].tolist() == ([1, 2, 3] if isinstance(levels[0], str) else levels)
