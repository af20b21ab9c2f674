"""Whatever picks or mixes fitted rows or groups keeps its fitted meaning, or is refused."""

import numpy as np
import pandas as pd
import pytest
from compiling import fit_at

import bayesdsl as bd

DATA = {"y": [0, 0, 0], "x": [2, 3, 7], "g": list("aba")}


def linked(mean, new):
    fit = fit_at(
        f"y ~ dnorm(mu, b); mu <- {mean}; b ~ dflat(); a[g] ~ dnorm(0, s); s ~ dexp(1)", DATA, b=1, s=1, a=[1, 5]
    )
    return bd.link(fit, new, new_groups="sample")["mu"][0].tolist()


@pytest.mark.parametrize(
    ("mean", "expected"),
    [
        ("x - x[1]", [8, 18]),
        ("x - x[length(x)]", [3, 13]),
        ("x - sum(x[1:2])", [5, 15]),
        ("center(b*x)", [6, 16]),
        ("x - dot_product(x, b*x)", [-52, -42]),
        ("x - mean(a)", [7, 17]),
        ("x - mean(a[g])*3", [3, 13]),
        ("x - max(append_row(b*x, 0))", [3, 13]),
        ("x - cumulative_sum(x)[2]", [5, 15]),
        ("x + 0*a[g] - sum(a)", [4, 14]),
    ],
)
def test_it_is_kept(mean, expected):
    assert linked(mean, {"x": [10, 20], "g": ["a", "new"]}) == pytest.approx(expected)


@pytest.mark.parametrize("mean", ["cumulative_sum(b*x)", "softmax(x)", "softmax(a)[g]", "x*c(1, 2, 3)"])
def test_or_refused_even_with_as_many_new_rows(mean):
    with pytest.raises(bd.ModelError, match="no meaning for|as in the fit, and none for"):
        linked(mean, {"x": [1, 2, 3], "g": ["a", "b", "new"]})


def test_a_row_may_name_a_fitted_row():
    text = "y ~ dnorm(t, 1); z ~ dnorm(mu, 1); mu <- t[id]; vector[3]:t ~ dnorm(0, 1)"
    fit = fit_at(text, pd.DataFrame({"y": 0, "z": 0, "id": [2, 3, 1]}), t=[4, 5, 6])
    assert bd.link(fit, {"id": [3]})["mu"].tolist() == [[6]]


def test_a_table_that_is_looked_up_may_be_given_anew():
    fit = fit_at("y ~ dnorm(mu, 1); mu <- b*u[g]; b ~ dflat()", DATA | {"u": pd.Series({"b": 2, "a": 1})}, b=1)
    assert bd.link(fit, {"g": ["b"]})["mu"].tolist() == [[2]]
    assert bd.link(fit, {"g": ["c", "a"], "u": pd.Series({"a": 1, "c": 9})})["mu"].tolist() == [[9, 1]]
    np.testing.assert_allclose(bd.contrast(fit, {"u": 3}, {"u": 1})["y"], 2)
