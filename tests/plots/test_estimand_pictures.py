"""Categories, priors, latent variables, groups, ensembles and statistics; and legends, which cover nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesdsl as bd
from bayesdsl.plots.style import drawn

SURE = "; a ~ dnorm(1, 0.0001); b ~ dnorm(2, 0.0001)"
LINE = "w ~ dnorm(a + b*x, 1)"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    columns = {"x": x, "g": np.arange(60) % 4, "y": rng.integers(0, 2, 60), "w": rng.normal(1 + 2 * x)}
    return pd.DataFrame(columns | {"food": rng.choice(["fish", "meat", "rice"], 60), "rate": rng.integers(1, 4, 60)})


def curves(ax, role="mean"):
    return np.array([line.get_xydata().T for line in drawn(ax, role)])


def test_each_category_has_its_probability_and_its_share(data):
    fit = bd.quap("food ~ dcategorical(softmax(0, a*x, b*x))" + SURE, data)
    ax = bd.plot_fit(fit, "x")
    x, heights = curves(ax)[0, 0], curves(ax)[:, 1]
    assert_allclose(heights, special.softmax(np.outer([0, 1, 2], x), 0), atol=1e-3)
    assert_allclose(curves(ax, "data")[:, 1].mean(1), data.food.value_counts(normalize=True).sort_index())
    ordered = bd.quap("rate ~ dordlogit(b*x, c(0, a))" + SURE, data)
    assert_allclose(curves(bd.plot_fit(ordered, "x", categories=True))[2, 1], special.expit(2 * x - 1), atol=1e-3)


@pytest.mark.parametrize("columns", [["x"], ["x", "w"]])
def test_a_prior_needs_no_fit(data, columns):
    ax = bd.plot_fit(LINE + SURE, "x", data=data[columns], prior=True)
    ((x, y),) = curves(ax)
    assert_allclose(y, 1 + 2 * x, atol=1e-3)
    assert len(drawn(ax, "data")) == len(columns) - 1
    with pytest.raises(bd.BayesError, match="prior=True"):
        bd.plot_fit(LINE + SURE, "x", data=data)


def test_the_mean_passes_through_a_latent_variable(data):
    ax = bd.plot_fit(bd.quap("w ~ dnorm(u, 0.1); u ~ dnorm(a + b*x, 3)" + SURE, data), "x")
    ((x, y),) = curves(ax)
    assert_allclose(y, 1 + 2 * x, atol=1e-3)
    assert np.abs((band := drawn(ax, "mean band")[0].get_paths()[0].vertices)[:, 1] - 1 - 2 * band[:, 0]).max() < 0.01
    measured = bd.quap("x ~ dnorm(u, 0.5); vector[60]:u ~ dnorm(0, 1); w ~ dnorm(a + b*u, 1)" + SURE, data)
    for name in "ux":
        ((u, y),) = curves(ax := bd.plot_fit(measured, name))
        assert_allclose(y, 1 + 2 * u, atol=1e-3)
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "w")


def test_groups(data):
    fit = bd.quap("y ~ dbern(inv_logit(e[g] + b*x)); e[g] ~ dnorm(a, 1)" + SURE, data)
    assert_allclose(curves(bd.plot_fit(fit, "g"), "data")[0, 1], data.groupby("g").y.mean())
    ((x, y),) = curves(ax := bd.plot_fit(fit, "x", groups="average"))
    assert_allclose(y, special.expit(1 + 2 * x), atol=1e-3)
    assert "Held" not in ax.get_title("left")
    ((x, y),) = curves(bd.plot_fit(fit, "x", groups="new"))
    assert_allclose(y, special.expit(1 + 2 * x + np.random.default_rng(0).normal(size=(9999, 1))).mean(0), atol=0.02)


def test_an_ensemble_is_the_mixture(data):
    fits = {"flat": bd.quap("w ~ dnorm(a + b, 1)" + SURE, data), "line": bd.quap(LINE + SURE, data)}
    ((x, y),) = curves(bd.plot_fit(bd.Ensemble(fits, pd.Series({"flat": 0.25, "line": 0.75})), "x"))
    assert_allclose(y, 0.25 * 3 + 0.75 * (1 + 2 * x), atol=1e-3)


def test_a_statistic_against_its_simulations(data):
    fit = bd.quap(LINE + SURE, data)
    assert_allclose(drawn(bd.postcheck(fit, stat=np.ptp, n=50), "observed")[0].get_xdata(), np.ptp(data.w))
    ax = bd.postcheck(fit, stat="mean", by=data.g, n=1000)
    dots = np.hstack([drawn(ax, role)[0].get_xydata().T for role in ("observed", "outside")])
    assert_allclose(dots[1, dots[0].argsort()], data.groupby("g").w.mean())
    centres, half = 1 + 2 * data.groupby("g").x.mean().to_numpy(), 1.598 / np.sqrt(15)
    ends = np.array(drawn(ax, "simulated interval")[0].get_segments())[..., 1]
    assert_allclose(ends, centres[:, None] + [-half, half], atol=0.06)
    for options, words in (
        ({"stat": "stdev"}, "stat cannot"),
        ({"stat": np.sort}, "one number"),
        ({"by": "x"}, "labels"),
    ):
        with pytest.raises(bd.BayesError, match=words):
            bd.postcheck(fit, n=5, **options)


def test_no_legend_covers_a_panel_or_a_title(data):
    fit = bd.quap(LINE + SURE, data)
    pictures = bd.plot_fit(fit, "x"), bd.postcheck(fit, n=20), bd.dens(fit, pars="a"), bd.plot_dist("dexp(1)", below=1)
    for ax in (*pictures, bd.dens({f"mu ~ dnorm(178, {sd})": data.w * sd for sd in (20, 100)})):
        title = ax.set_title("A title that is added afterwards")
        ax.figure.canvas.draw()
        box = ax.get_legend().get_window_extent()
        assert ax.bbox.y1 < title.get_window_extent().y1 <= box.y0 < box.y1 <= ax.figure.bbox.y1
        assert box.x1 <= ax.figure.bbox.x1
