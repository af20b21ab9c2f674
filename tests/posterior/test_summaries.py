import io

import numpy as np
import pandas as pd
import pytest
from cases import KNOWN_NOISE, LINE, line_data
from scipy import stats

import bayesdsl as bd


def test_intervals_of_a_skewed_law():
    x = stats.expon.ppf((np.arange(20_000) + 0.5) / 20_000)
    np.testing.assert_allclose(bd.PI(x, 0.9), stats.expon.ppf([0.05, 0.95]), atol=1e-3)
    np.testing.assert_allclose(bd.HPDI(x, 0.9), [0, stats.expon.ppf(0.9)], atol=1e-3)
    columns = np.column_stack([x, -x])
    np.testing.assert_allclose(bd.mean_hdi(columns, 0.9), [[1, 0, 2.3026], [-1, -2.3026, 0]], atol=1e-3)
    np.testing.assert_allclose(bd.mean_pi(columns, 0.9)[["lower", "upper"]].T, bd.PI(columns, 0.9))


def test_a_percentage_for_prob_is_explained():
    with pytest.raises(bd.BayesError, match="for 95%, write 0.95"):
        bd.PI([1, 2, 3], 95)


def test_precis_of_a_table_skips_text_and_missing_values():
    table = bd.precis(pd.DataFrame({"x": [1, 2, 3, None, 4], "name": list("abcde"), "k": [0, 0, 0, 0, 1]}), prob=0.5)
    assert list(table.index) == ["x", "k"] and list(table) == ["mean", "sd", "25%", "75%", "histogram"]
    np.testing.assert_allclose(table.loc["x"].iloc[:4].astype(float), [2.5, np.sqrt(5 / 3), 1.75, 3.25])
    assert table.loc["k", "histogram"] == "█▃"


def test_the_histogram_is_plain_where_the_terminal_needs_it(monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert bd.precis({"k": [0, 0, 0, 0, 1]}).loc["k", "histogram"] == "#:"


def test_depth_and_pars():
    draws = bd.extract_prior("s ~ dexp(1); vector[2]:v ~ dnorm(0, s); corr_matrix[2]:R ~ lkj_corr(2)", seed=1)
    assert [len(bd.precis(draws, depth=depth)) for depth in (1, 2, 3)] == [1, 3, 7]
    assert list(bd.precis(draws, pars=["R[1,2]", "v"]).index) == ["R[1,2]", "v[1]", "v[2]"]
    with pytest.raises(bd.BayesError, match="no 'w' to summarise"):
        bd.precis(draws, pars="w")


def test_point_estimates_and_prob_of_draws():
    law = stats.gamma(4)
    draws = bd.Draws({"x": law.ppf((np.arange(50_000) + 0.5) / 50_000)})
    np.testing.assert_allclose(bd.point_estimates(draws).loc["x"], [4, law.median(), 3], atol=0.05)
    assert bd.prob(draws, "x > 2 & x < 5") == pytest.approx(law.cdf(5) - law.cdf(2), abs=1e-4)
    with pytest.raises(bd.BayesError, match="not true or false"):
        bd.prob(draws, "x + 1")


def test_a_reported_definition_is_summarised_with_the_parameters():
    fit = bd.quap(KNOWN_NOISE + "; gq> total <- a + b", line_data())
    row = bd.precis(fit).loc["total"]
    assert (row["mean"], row["sd"]) == pytest.approx((fit.coef.sum(), np.sqrt(fit.vcov.sum().sum())), rel=0.02)


def test_coeftab(line_fit):
    other = bd.quap(KNOWN_NOISE, line_data())
    table = bd.coeftab(heights=line_fit, other=other)
    assert table.loc["b"].tolist() == [line_fit.coef["b"], other.coef["b"]] and np.isnan(table.loc["sigma", "other"])


def test_a_fit_prints_its_table(line_fit):
    lines = repr(line_fit).splitlines()
    assert lines[0] == "Quadratic approximation" and lines[2].split()[:2] == [
        "a[female]",
        f"{line_fit.coef.iloc[0]:.3f}",
    ]


def test_labels_stay_text_in_html(people):
    labels = np.where(people["sex"] == "male", "<script>", "$x$")
    page = bd.quap(LINE, people | {"sex": labels})._repr_html_()
    assert "<table" in page and "a[&lt;script&gt;]" in page and "<script>" not in page


def test_a_model_is_typeset_with_its_names_as_text():
    latex = bd.Model("`a}$\\b<i>` ~ dnorm(mu, sigma_a); mu <- x^2/mean(x)")._repr_latex_()
    assert r"\text{a}\}\$\backslash \text{b}\lt \text{i}\gt " in latex
    assert r"\text{Normal}\left(\mu , \sigma _{\text{a}}\right)" in latex and r"{x}^{2} / \overline{x}" in latex
