"""postcheck with weights and with labels, and its calibration view."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdsl as bd
from bayesdsl.plots.pit import simultaneous_band
from bayesdsl.plots.style import drawn

PRIORS = "; c(a, b) ~ dnorm(0, 2)"
LINES = {"y": "y ~ dnorm(a + b*x, 1)", "k": "k ~ dpois(exp(a + b*x))", "hit": "hit ~ dbern(inv_logit(a + b*x))"}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    columns = {"x": x, "y": rng.normal(x), "k": rng.poisson(np.exp(x)), "hit": rng.integers(0, 2, 40)}
    return pd.DataFrame(columns | {"w": rng.integers(0, 9, 40), "g": np.arange(40) % 3})


def repeated(data):
    return data.loc[data.index.repeat(data.w)].reset_index(drop=True)


def weighted(name, data):
    return bd.quap(f"{LINES[name]} & weights(w){PRIORS}", data)


def intervals(ax):
    return np.array(drawn(ax, "simulated interval")[0].get_segments())[:, :, 1]


def heights(ax):
    return [bar.get_height() for bar in ax.patches]


def test_weighted_rows_look_as_repeated_rows_do(data):
    pictures = {
        x: (bd.postcheck(weighted(x, data)), bd.postcheck(bd.quap(LINES[x] + PRIORS, repeated(data)))) for x in LINES
    }
    for name in ("y", "hit"):
        assert_allclose(*(drawn(ax, "observed")[0].get_xydata() for ax in pictures[name]), atol=0.01)
    assert heights(pictures["k"][0])[:5] == list(np.bincount(data.k, data.w)[:5])
    assert_allclose(*(intervals(ax)[:5] for ax in pictures["k"]), atol=1.5)
    assert_allclose(*map(intervals, pictures["hit"]), atol=0.08)


@pytest.mark.parametrize("stat", ["mean", "median", "sd", "var", "min", "max", "sum", np.ptp, stats.skew])
def test_a_statistic_of_weighted_rows(data, stat):
    rows = repeated(data)
    ax = bd.postcheck(weighted("y", data), stat=stat, by=data.g, n=300)
    dots = np.vstack([drawn(ax, role)[0].get_xydata() for role in ("observed", "outside")])
    right = rows.groupby("g").y.agg("std" if stat == "sd" else stat)
    assert_allclose(dots[dots[:, 0].argsort(), 1], right)


def test_each_of_the_rows_that_a_weight_stands_for_is_simulated():
    fit = bd.quap("y ~ dnorm(a, 1) & weights(w); a ~ dnorm(0, 1e-4)", {"y": [0.0, 0, 0], "w": [100, 4, 25]})
    ends = intervals(bd.postcheck(fit, by=[1, 2, 3]))
    assert_allclose(ends, np.outer([0.1, 0.5, 0.2], stats.norm.ppf([0.055, 0.945])), rtol=0.08)
    assert "0 of 129" in str([x.get_text() for x in bd.postcheck(fit, kind="rows").get_legend().get_texts()])


def test_weights_that_are_fractions_or_huge(data):
    fit = weighted("y", data.assign(w=data.w / 3))
    assert_allclose(drawn(bd.postcheck(fit, stat="mean"), "observed")[0].get_xdata(), np.average(data.y, None, data.w))
    with pytest.raises(bd.BayesError, match="whole weights"):
        bd.postcheck(fit, stat=np.ptp)
    ax = bd.postcheck(weighted("k", data.assign(w=data.w * 10**6)))
    assert sum(heights(ax)) == data.w.sum() * 10**6 and "vary too much" in ax.get_title("left")


@pytest.mark.parametrize("labels", [["Low", "$5 to $9", "High"], [30, 10, 20], [0, 1, 2]])
def test_categories_have_their_labels(labels):
    y = pd.Categorical(np.repeat(labels, [10, 20, 70]), labels, ordered=True)
    fit = bd.quap("y ~ dordlogit(0, cuts); cuts ~ dnorm(0, 3)", {"y": y})
    ax = bd.postcheck(fit)
    assert heights(ax) == [10, 20, 70]
    assert_allclose(drawn(ax, "simulated")[0].get_ydata(), [10, 20, 70], atol=1.5)
    for ticks in (ax.get_xticklabels(), bd.postcheck(fit, kind="rows").get_yticklabels()):
        assert [x.get_text() for x in ticks] == list(map(str, labels)) and not any(x.get_parse_math() for x in ticks)


def test_unordered_categories_and_their_weighted_shares():
    rows = {"food": ["rice", "fish", "meat"] * 2, "x": [0, 0, 0, 1, 1, 1], "w": [70, 10, 20, 10, 10, 80]}
    fit = bd.quap("food ~ dcategorical(softmax(0, a*x, b)) & weights(w)" + PRIORS, rows)
    ax = bd.postcheck(fit)
    shown = dict(zip((x.get_text() for x in ax.get_xticklabels()), heights(ax), strict=True))
    assert shown == {"fish": 20, "meat": 100, "rice": 80}
    shares = [dots.get_ydata() for dots in drawn(bd.plot_fit(fit, "x"), "data")]
    assert_allclose(shares, [[0.1, 0.1], [0.2, 0.8], [0.7, 0.1]])


@pytest.mark.parametrize("rows", [12, 300])
def test_the_band_holds_whole_curves(rows):
    rng, steps = np.random.default_rng(1), min(rows, 100)
    lower, upper = simultaneous_band(rows, steps, 0.89, rng)
    curves = (rng.random((2000, rows, 1)) <= np.linspace(0, 1, steps + 1)).mean(1)
    assert ((curves >= lower) & (curves <= upper)).all(1).mean() == pytest.approx(0.895, abs=0.035)


def pit_curve(model, data):
    return drawn(bd.postcheck(bd.quap(model + "; a ~ dnorm(0, 1e-4)", data), kind="pit"), "observed")[0].get_data()


def test_the_transform_of_a_model_that_is_too_narrow():
    y = stats.norm.ppf((np.arange(1000) + 0.5) / 1000, scale=2)
    points, found = pit_curve("y ~ dnorm(a, 1)", {"y": y})
    assert_allclose(found, stats.norm.cdf(stats.norm.ppf(points) / 2) - points, atol=0.015)
    _, found = pit_curve("y ~ dnorm(a, 1) & weights(w)", {"y": y, "w": 2 * (y > 0)})
    assert found[50] == pytest.approx(-0.5, abs=0.02)


@pytest.mark.parametrize(
    "line",
    [
        "k ~ dpois(exp(a))", "hit ~ dbern(inv_logit(a))", "t ~ dlnorm(a, 1) & censored(right = c)",
        "log(t) ~ dnorm(a, 1) & censored(right = c)", "low ~ dlnorm(a, 1) & censored(upper = high)",
    ],
)  # fmt: skip
def test_counts_and_censored_rows_are_uniform_under_their_own_model(line):
    rng, size = np.random.default_rng(1), 4000
    life, end = rng.lognormal(size=(2, size))
    data = {"k": rng.poisson(1, size), "hit": rng.integers(0, 2, size), "t": np.minimum(life, end), "c": life > end}
    data |= {"low": 2 ** np.floor(np.log2(life)), "high": 2 ** np.ceil(np.log2(life))}
    assert np.abs(pit_curve(line, data)[1]).max() < 0.03
    assert np.abs(pit_curve(line.replace("(a", "(a + 1"), data)[1]).max() > 0.15


def test_the_calibration_view_takes_no_statistic(data):
    with pytest.raises(bd.BayesError, match="neither stat"):
        bd.postcheck(weighted("y", data), kind="pit", stat="sd")
