import numpy as np
import pandas as pd
import pytest
from compiling import density, fit_at
from scipy import stats

import bayesdsl as bd

SPECIES = ["ape", "bat", "cod"]
K = pd.DataFrame([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]], SPECIES, SPECIES)


def test_a_covariance_between_rows_follows_their_labels():
    y = pd.Series([1.0, -1, 2], SPECIES)
    expected = stats.multivariate_normal.logpdf(y, np.full(3, 0.3), K)
    assert density("y ~ multi_normal(a, K); a ~ dflat()", {"y": y[::-1], "K": K}, a=0.3) == pytest.approx(expected)
    with pytest.raises(bd.DataError, match="'K' cannot be matched with 'y'"):
        density("y ~ multi_normal(a, K); a ~ dflat()", {"y": y.rename({"ape": "elk"}), "K": K}, a=0)


def test_numbered_elements_follow_a_matrix_with_those_numbers():
    text, k = "y ~ dnorm(k[site], 1); vector[3]:k ~ multi_normal(0, K)", [0.1, 0.2, 0.4]
    numbered = pd.DataFrame(K.to_numpy(), [1, 2, 3], [1, 2, 3]).iloc[::-1, ::-1]
    data = {"y": [1, 2], "site": [3, 1]}
    expected = density(text, data | {"K": K.to_numpy()}, k=k)
    for other in ({"K": numbered}, {"K": K}, {"K": K, "site": ["cod", "ape"]}):
        assert density(text, data | other, k=k) == pytest.approx(expected)


def test_a_summary_pairs_its_columns_by_label():
    x = pd.Series([1.0, 2, 4], SPECIES)
    fit = fit_at("y ~ dnorm(m, 1); m <- a*mean(x*z); a ~ dflat()", {"y": [0], "x": x, "z": x[::-1]}, a=1)
    assert bd.link(fit)["m"][0] == 7


def test_a_vector_follows_the_names_of_a_matrixs_columns():
    X = pd.DataFrame([[1.0, 10]], columns=["age", "dose"])
    data = {"y": [0], "X": X, "m": pd.Series({"dose": 2, "age": 1})}
    assert density("y ~ dnorm(X %*% b, 1); b ~ dnorm(m, 1)", data, b=[1, 2]) == pytest.approx(
        stats.norm.logpdf([21, 0, 0]).sum()
    )


def test_the_names_of_rows_are_not_saved(tmp_path):
    y = pd.Series([1.0, 2], ["Patient-0017", "Patient-0042"])
    fit_at("y ~ dnorm(b*(x - x[1]), 1); b ~ dflat()", {"y": y, "x": y[::-1]}, b=1).save(tmp_path / "m.fit")
    assert b"Patient" not in (tmp_path / "m.fit").read_bytes()
    assert bd.load_fit(tmp_path / "m.fit").data["x"].tolist() == [1, 2]
