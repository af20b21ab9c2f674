"""The text that glimmer writes, on the tables that people have."""

import numpy as np
import pandas as pd
import pytest

import bayesdsl as bd
from bayesdsl.cli import main


@pytest.fixture
def rows(table):
    return table[:200].copy()


def fitted(formula, data, family="gaussian", new=None):
    """The posterior mean and sd of each row's expected outcome."""
    fit = bd.quap(bd.glimmer(formula, data, family), data)
    (draws,) = bd.link(fit, new, vars=formula.split(" ~")[0].strip("`"), seed=1).values()
    return draws.mean(0), draws.std(0)


def least_squares(y, *columns):
    matrix = np.column_stack([np.ones(len(y)), *columns]).astype(float)
    return matrix @ np.linalg.lstsq(matrix, y)[0]


def assert_predicts(prediction, truth):
    means, sds = prediction
    assert np.max(np.abs(means - truth) / sds) < 0.25


def test_the_text_reads_as_a_person_would_write_it():
    data = {"y": [12, 15, 9, 20, 14, 30], "x": [1, 2, 3, 4, 5, 7], "arm": [*"abbaab"], "site": [1, 1, 2, 2, 3, 3]}
    assert bd.glimmer("y ~ x + arm + (1 + x | site)", data).text.splitlines() == [
        "# y ~ x + arm + (1 + x | site)",
        "y ~ dnorm(mu, sigma)",
        "mu <- intercept + b_x*x_c + b_arm[arm] + u_site[site] + u_site_x[site]*x_c",
        "",
        "# Made from the data",
        "x_c <- x - mean(x)",
        "# So the other effects are those at x = 3.667. For those at 0, use center=False.",
        "",
        "# Coefficients",
        "intercept ~ dnorm(17, 15)",
        "b_x ~ dnorm(0, 9)",
        "b_arm[arm] ~ dnorm(0, 15)",
        'b_arm["a"] <- 0',
        "",
        "# Effects that vary by site",
        "c(u_site, u_site_x)[site] ~ multi_normal(0, Rho_site, c(sd_site, sd_site_x))",
        "sd_site ~ dexp(0.15)",
        "sd_site_x ~ dexp(0.3)",
        "Rho_site ~ dlkjcorr(2)",
        "",
        "# The outcome's distribution",
        "sigma ~ dexp(0.15)",
    ]


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ s(x, by = h) + h", "student"), ("Surv(time, died) ~ x", "cox"), ("grade ~ (1 + h || g)", "ordinal")],
)
def test_every_parameter_has_a_line(rows, formula, family):
    model = bd.glimmer(formula, rows, family)
    compiled = bd.compile_model(model, rows)
    described = {line.split(" ~ ")[0].split("[")[0] for line in model.text.splitlines()}
    assert set(compiled.constrain(np.zeros(compiled.size))) <= described


def test_without_centring_the_coefficients_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    year, dose = rng.uniform(1990, 2020, 400), rng.uniform(5, 9, 400)
    data = {"year": year, "dose": dose, "y": rng.normal(3 + 0.02 * (year - 2000) * dose, 0.5)}
    coef = bd.quap(bd.glimmer("y ~ year*dose", data, center=False), data).coef
    truth = np.linalg.lstsq(np.column_stack([np.ones(400), year, dose, year * dose]), data["y"])[0]
    np.testing.assert_allclose(coef[["intercept", "b_year", "b_dose", "b_year_dose"]], truth, rtol=0.01)


def test_the_order_of_the_rows_changes_nothing(rows):
    formula = "y ~ x*f + poly(z, 2) + factor(k) + (1 + x | g) + (1 | plot:h)"
    assert bd.glimmer(formula, rows.sample(frac=1, random_state=1)).text == bd.glimmer(formula, rows).text


@pytest.mark.parametrize(
    ("formula", "family", "unit"),
    [
        ("y ~ x*f + z", "gaussian", 1e-6 / 2.54),
        ("y ~ 0 + x:z", "gaussian", 7e8),
        ("size ~ x*z", "gamma", 453.6),
        ("yes ~ x + z", "bernoulli", 1),
    ],
)
def test_units_change_no_prediction(rows, formula, family, unit):
    rows, outcome = rows[:60], formula.split()[0]
    other = rows.assign(x=rows.x * 1.8e7, z=rows.z / 3e5, **{outcome: rows[outcome] * unit})
    means, sds = fitted(formula, other, family)
    assert_predicts((means / unit, sds / unit), fitted(formula, rows, family)[0])


def test_the_origin_changes_no_prediction(rows):
    means, sds = fitted("y ~ x*f", rows.assign(x=rows.x + 1e6, y=rows.y - 1e7))
    assert_predicts((means + 1e7, sds), fitted("y ~ x*f", rows)[0])


def test_new_rows_are_centred_as_the_fitted_ones_were(rows):
    truth = least_squares(rows.y, rows.x, rows.x**2, rows.z, rows.x * rows.z, rows.x**2 * rows.z)
    assert_predicts(fitted("y ~ poly(x, 2)*z", rows, new=rows.loc[:2, ["x", "z"]]), truth[:3])


def test_a_slope_is_free_in_a_level_whose_range_is_narrow(rows):
    rows["x"] = np.where(rows.h == "p", 50 + (rows.x - 50) / 1000, rows.x)
    rows["y"] += 1e4 * (rows.x - 50) * (rows.h == "p")
    assert_predicts(fitted("y ~ x*h", rows), least_squares(rows.y, rows.x, rows.h == "p", rows.x * (rows.h == "p")))


def test_rare_events_do_not_make_the_priors_narrow(table):
    life = np.exp(np.random.default_rng(1).normal(8, 2, len(table)))
    data = {"time": np.minimum(life, 100), "died": life < 100}
    fit = bd.quap(model := bd.glimmer("Surv(time, died) ~ 1", data, "lognormal"), data)
    flat = model.text.split("#")[1].partition("\n")[2] + "intercept ~ dnorm(0, 100); sigma ~ dexp(0.01)"
    assert bd.quap(flat, data).log_likelihood - fit.log_likelihood < 0.1


@pytest.mark.parametrize(
    ("values", "reference"),
    [
        (["Placebo", "drug", "Émile"], '"drug"'),
        (pd.Categorical(["low", "high", "none"], ["unused", "none", "low", "high"], ordered=True), '"none"'),
        (pd.Categorical(["low", "high", "none"], ["low", "none", "high"]), '"low"'),
        (pd.Categorical([8, 4, 6], [8, 6, 4]), "8"),
        ([True, False, True], "FALSE"),
        (['a" <- 1; z', "b", "c"], "'a\" <- 1; z'"),
        (["5'2\"", "6'1\"", "7 # tall"], "“5'2\"”"),
    ],
)
def test_the_reference_level(rows, values, reference):
    rows["arm"] = pd.Series(values).iloc[np.arange(len(rows)) % 3].array
    model = bd.glimmer("y ~ arm", rows)
    assert f"b_arm[{reference}] <- 0" in model.text.splitlines()
    assert bd.Model(repr(model)) == model
    assert_predicts(fitted("y ~ arm", rows), rows.groupby("arm", observed=True).y.transform("mean"))


@pytest.mark.parametrize(
    "name",
    [
        "body mass",
        "Sepal.Length",
        "mu",
        "sigma",
        "intercept",
        "log",
        "TRUE",
        "i",
        "T",
        "pi",
        "2nd",
        "größe",
        "%",
        "a#b",
        "c",
    ],
)
def test_any_name_may_be_a_predictor_a_factor_or_the_outcome(rows, name):
    truth, data = least_squares(rows.y, rows.x, rows.h == "p"), rows[["y", "x", "h"]].assign(b_x=1, x_c=2, mu_2=3)
    for renamed in "yxh":
        formula = "y ~ x + h".replace(renamed, f"`{name}`")
        assert_predicts(fitted(formula, data.rename(columns={renamed: name})), truth)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_date_is_a_number_of_days(rows, as_text):
    days = np.round(20 * rows.x)
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    rows["when"] = when.dt.strftime("%Y-%m-%d") if as_text else when
    assert_predicts(fitted("y ~ when", rows), least_squares(rows.y, days))
    assert_predicts(fitted("y ~ when:z", rows), least_squares(rows.y, (days + 18262) * rows.z))
    assert_predicts(fitted("y ~ factor(quarter(when))", rows), rows.groupby(when.dt.quarter).y.transform("mean"))


def test_a_factor_of_fractions_refuses_a_level_that_was_not_fitted(rows):
    rows["dose"] = rows.k / 16 + 0.1
    assert_predicts(fitted("y ~ factor(dose)", rows), rows.groupby("k").y.transform("mean"))
    with pytest.raises(bd.BayesError, match="351"):
        fitted("y ~ factor(dose)", rows, new={"dose": [0.351]})


def test_categories_that_count_from_0_keep_their_labels(rows):
    fit = bd.quap(bd.glimmer("grade ~ x", rows, "ordinal"), rows)
    shares = bd.precis(bd.means(fit, categories=True, n=200, seed=1))["mean"]
    truth = {f"grade[{grade}]": share for grade, share in rows.grade.value_counts(normalize=True).items()}
    assert shares.to_dict() == pytest.approx(truth, abs=0.02)


def test_an_empty_cell_is_reported_and_stays_unknown(rows):
    rows = rows[(rows.f != "b") | (rows.h != "q")]
    with pytest.warns(bd.BayesWarning, match="no row has f = 'b' and h = 'q'"):
        means, sds = fitted("y ~ f*h", rows, new={"f": "b", "h": ["p", "q"]})
    assert abs(means[0] - rows.y[rows.f == "b"].mean()) < 0.25 * sds[0]
    assert sds[1] > rows.y.std()


def test_factors_that_overlap_in_part_are_reported(rows):
    with pytest.warns(bd.BayesWarning, match="cannot estimate 1 of the coefficients of 'town' apart from .*'h'"):
        bd.glimmer("y ~ h + town", rows.assign(town=rows.h + rows.f))


def test_groups_with_labels_of_their_own_need_one_index(rows):
    assert "u_g[g]" in bd.glimmer("y ~ (1 | region/g)", rows.assign(region=rows.g // 10)).text


def test_a_factor_may_vary_by_group(table):
    rng = np.random.default_rng(1)
    y = rng.normal(rng.normal(size=50)[table.g] + rng.normal(0, 2, 50)[table.g] * (table.h == "q"), 0.5)
    data = table.assign(y=y)
    fit = bd.fit(bd.glimmer("y ~ h + (1 + h | g)", data), data, n=1000, seed=1)
    cells = data.groupby(["g", "h"]).y.transform("mean")
    assert np.abs(bd.link(fit, n=500, seed=1)["mu"].mean(0) - cells).max() < 0.15


def test_trials_that_are_made_from_the_successes_stay_as_recorded(rows):
    derived = bd.quap(bd.glimmer("cbind(won, lost) ~ x", rows, "binomial"), rows)
    plain = bd.quap(bd.glimmer("won | trials(n) ~ x", rows, "binomial"), rows)
    for ask in (
        lambda fit, _: bd.means(fit, {"x": 60}, seed=1),
        lambda fit, _: bd.means(fit, {"x": 60}, data=rows[:20], seed=1),
        lambda fit, trials: bd.means(fit, {trials: 1}, seed=1),
        lambda fit, _: bd.sim(fit, n=20, seed=1),
        lambda fit, _: bd.sim(fit, rows[:5], n=20, seed=1),
        lambda fit, trials: bd.sim(fit, {"x": 50, trials: [3, 300]}, n=20, seed=1),
    ):
        np.testing.assert_allclose(ask(derived, "trials")["won"], ask(plain, "n")["won"])
    np.testing.assert_allclose(*(bd.link(fit, {"x": [40]}, seed=1)["p"] for fit in (derived, plain)))
    for ask in (lambda: bd.sim(derived, {"x": [50], "lost": 3}), lambda: bd.means(derived, {"lost": 3})):
        with pytest.raises(bd.BayesError, match="no column 'trials'"):
            ask()
    with pytest.raises(bd.BayesError, match="'trials' is computed from the data"):
        bd.calibrate(derived.model, rows, bd.quap, n=1)


def test_the_command_writes_a_model_that_can_be_fitted(rows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows.assign(x=rows.x.where(rows.index > 0)).to_csv("rows.csv", index=False)
    where = ["--where", "!is.na(x)"]
    assert main(["glimmer", "answer ~ x + flag", "rows.csv", "--family", "bernoulli", "--link", "probit", *where]) == 0
    text = capsys.readouterr().out
    assert text == bd.glimmer("answer ~ x + flag", rows[1:], "bernoulli", "probit").text
    (tmp_path / "answer.model").write_text(text, encoding="utf-8")
    assert main(["fit", "answer.model", "rows.csv", "--method", "quap", *where]) == 0
    assert main(["fit", "y ~ log(x) + (1 | g/h)", "rows.csv"]) == 1
    assert 'bayesdsl glimmer "y ~ log(x) + (1 | g/h)" DATA' in capsys.readouterr().err
