import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from cases import KNOWN_NOISE, known_noise_posterior, line_data
from scipy import stats

import bayesdsl as bd
from bayesdsl.posterior.scores.criteria import influential_rows

LEVEL = "y ~ dnorm(a, 2); a ~ dnorm(0, 10)"


def exact_leave_one_out(data):
    """The log density of each row given the others, for KNOWN_NOISE."""
    densities = []
    for row, (x, y) in enumerate(zip(data["x"], data["y"], strict=True)):
        mean, covariance = known_noise_posterior({name: np.delete(values, row) for name, values in data.items()})
        densities.append(stats.norm(mean @ [1, x], np.sqrt([1, x] @ covariance @ [1, x] + 4)).logpdf(y))
    return np.array(densities)


@pytest.mark.parametrize(
    "engine", [bd.quap, bd.grid, lambda *given: bd.fit(*given, seed=1), lambda *given: bd.ulam(*given, seed=1)]
)
@pytest.mark.filterwarnings("ignore:the penalty is above")
def test_scores_match_exact_leave_one_out(engine):
    data = line_data()
    fit, exact = engine(KNOWN_NOISE, data), -2 * exact_leave_one_out(data)
    for name in ("psis", "waic"):
        score = getattr(bd, name)(fit, seed=1)
        assert list(score.index) == [name, "lppd", "penalty", "se"]
        assert (score[name], score["se"]) == pytest.approx((exact.sum(), np.sqrt(40) * exact.std(ddof=1)), abs=0.4)
        assert score[name] == pytest.approx(-2 * (score["lppd"] - score["penalty"]))
    np.testing.assert_allclose(bd.psis(fit, pointwise=True, seed=1)["psis"], exact, atol=0.12)


def test_kfold_with_a_fold_for_each_row_is_exact_leave_one_out():
    data = line_data(15)
    table = bd.kfold(bd.quap(KNOWN_NOISE, data), k=15, n=40_000, pointwise=True, seed=1)
    np.testing.assert_allclose(table["kfold"], -2 * exact_leave_one_out(data), atol=0.06)


@pytest.mark.parametrize("engine", [bd.grid, lambda *given: bd.fit(*given, seed=1)])
@pytest.mark.filterwarnings("ignore:(?s).*diverged")
def test_a_held_out_row_does_not_bound_the_support(engine):
    fit = engine("y ~ dunif(0, t); t ~ dunif(0, 30)", {"y": [1, 2, 3, 9]})
    exact = -2 * np.log(((9**-3 - 30**-3) / 3) / ((3**-2 - 30**-2) / 2))
    assert bd.kfold(fit, k=4, n=20_000, pointwise=True, seed=1).iloc[3, 0] == pytest.approx(exact, abs=0.4)
    with pytest.warns(bd.BayesWarning, match="in row 4, counting from 1.*kfold"):
        bd.psis(fit, seed=1)


def test_a_row_that_its_fold_rules_out_is_named():
    fit = bd.grid("y ~ dunif(0, t); t ~ dunif(0, 1000)", {"y": [*np.linspace(0.1, 1, 20), 900]})
    with pytest.warns(bd.BayesWarning, match="row 21 impossible"):
        assert bd.kfold(fit, k=3, seed=1)["kfold"] == np.inf


def test_the_limit_on_pareto_k_follows_the_number_of_draws():
    table = pd.DataFrame({"k": [0.2, 0.55, 0.69]}).rename_axis("row")
    assert "above 0.5 (up to 0.69) in rows 3 and 2" in influential_rows(table, 100)
    assert "above 0.67 (up to 0.69) in row 3," in influential_rows(table, 1000)
    assert influential_rows(table, 4000) is None


def test_waic_warns_of_a_row_that_varies_too_much():
    data = line_data(20)
    data["x"][16] = 12
    with pytest.warns(bd.BayesWarning, match="penalty is above 0.4 .* 17.*use psis"):
        bd.waic(bd.quap(KNOWN_NOISE, data), seed=1)


def test_compare_refuses_a_probability_against_a_density():
    data = {"y": [0, 2, 1, 4, 1, 0, 3, 2]}
    fits = {"line": bd.quap(LEVEL, data), "count": bd.quap("y ~ dpois(exp(a)); a ~ dnorm(0, 1)", data)}
    with pytest.raises(bd.BayesError, match="'count' gives 'y' a probability, and 'line' gives it a density"):
        bd.compare(**fits)


def test_a_whole_column_is_scored_row_by_row():
    data = line_data()
    model = KNOWN_NOISE.replace("dnorm(mu, 2)", "multi_normal(mu, K)")
    table = bd.psis(bd.quap(model, data | {"K": 4 * np.eye(40)}), pointwise=True, seed=1)
    np.testing.assert_allclose(table["psis"], -2 * exact_leave_one_out(data), atol=0.12)


def test_an_outlier_is_named():
    data = line_data(20)
    data["x"][16], data["y"][16] = 9, -20
    with pytest.warns(bd.BayesWarning, match=r"Pareto k .* in row 17, counting from 1 \(index 16"):
        table = bd.psis(bd.quap(KNOWN_NOISE, data), pointwise=True, seed=1)
    assert table["k"].idxmax() == 16


@pytest.mark.filterwarnings("ignore:the penalty is above")
def test_conditional_lines_are_merged_by_row_and_imputed_cells_are_not_scored():
    y = np.array([1.0, 5, 2, 6, np.nan])
    data = {"y": y, "z": np.nan_to_num(y), "high": [0, 1, 0, 1, 1]}
    fit = bd.fit(
        "z | high == 1 ~ dnorm(m + 4, 3); z | high == 0 ~ dnorm(m, 3); y ~ dnorm(m, 2); m ~ dnorm(0, 1)", data, seed=1
    )
    m = bd.extract_samples(fit)["m"][:, None]
    with pytest.raises(bd.BayesError, match="several outcomes, 'z' and 'y'"):
        bd.waic(fit)
    expected = np.log(stats.norm(m + 4 * np.array(data["high"]), 3).pdf(data["z"]).mean(0))
    np.testing.assert_allclose(bd.waic(fit, "z", pointwise=True)["lppd"], expected)
    assert list(bd.waic(fit, "y", pointwise=True).index) == [0, 1, 2, 3]
    assert bd.waic(fit, ["y", "z"])["waic"] == pytest.approx(bd.waic(fit, "y")["waic"] + bd.waic(fit, "z")["waic"])


@pytest.mark.filterwarnings("ignore:.*the penalty is above")
def test_compare():
    data = line_data()
    fits = {"level": bd.fit(LEVEL, data, seed=1), "line": bd.fit(KNOWN_NOISE, data, seed=1)}
    table = bd.compare(**fits, func=bd.waic)
    gaps = np.subtract(*(bd.waic(fit, pointwise=True)["waic"] for fit in fits.values()))
    assert list(table.index) == ["line", "level"]
    assert list(table) == ["waic", "se", "difference", "difference_se", "penalty", "weight"]
    np.testing.assert_allclose(
        table.loc["level", ["difference", "difference_se"]], [gaps.sum(), np.sqrt(40) * gaps.std()]
    )
    assert table.loc["level", "weight"] == pytest.approx(1 / (1 + np.exp(gaps.sum() / 2)))
    assert bd.compare(**fits, func=bd.kfold, seed=1).index[0] == "line"


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (LEVEL, lambda y: y[1:], "they score 40 and 39 values"),
        (LEVEL, lambda y: y[::-1], "different rows"),
        (LEVEL, lambda y: y + 1e-6, "values of 'y' and 'y' differ"),
        (LEVEL.replace("y ~", "log(y) ~"), lambda y: y, r"'y' and 'log\(y\)' differ.*dlnorm"),
    ],
)
def test_compare_refuses_different_outcomes(model, change, message):
    y = np.abs(line_data()["y"])
    with pytest.raises(bd.BayesError, match=message):
        bd.compare(first=bd.quap(LEVEL, {"y": y}), second=bd.quap(model, {"y": change(y)}))


@pytest.fixture(scope="module", params=["spawn", "dask", *["fork"] * (sys.platform == "linux")])
def executor(request):
    if request.param != "dask":
        with ProcessPoolExecutor(2, multiprocessing.get_context(request.param)) as pool:
            yield pool
        return
    from dask.distributed import Client, LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client.get_executor()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_executor_gives_the_same_results(executor):
    data = line_data()
    fit = bd.quap(KNOWN_NOISE, data)
    np.testing.assert_allclose(bd.kfold(fit, 4, executor, seed=1), bd.kfold(fit, 4, seed=1), rtol=1e-9)
    here, there = (bd.calibrate(KNOWN_NOISE, data, bd.quap, 6, where, seed=1) for where in (None, executor))
    assert here.ranks.equals(there.ranks)
