"""The curves of plot_survival, against closed forms and SciPy's Kaplan-Meier estimate."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import bayesdsl as bd
from bayesdsl.distributions.modified import Kind
from bayesdsl.plots.style import drawn
from bayesdsl.posterior.effects.survival_curves import Lifetimes, empirical_survival

RNG = np.random.default_rng(1)
ARM = np.arange(150) % 2
LIFE, LIMIT = np.ceil(RNG.exponential(5 + 10 * ARM)), np.ceil(RNG.uniform(0, 30, 150))
DATA = {"days": np.minimum(LIFE, LIMIT), "lost": LIFE > LIMIT, "arm": np.array(["old", "new"])[ARM]}


@pytest.fixture(scope="module")
def fit():
    yield bd.quap("days ~ dexp(r[arm]) & censored(right = lost); r[arm] ~ dexp(1)", DATA)
    pyplot.close("all")


def test_each_group_has_its_fitted_and_its_observed_curve(fit):
    ax, rates = bd.plot_survival(fit, by="arm"), bd.extract_samples(fit, seed=1)["r"]
    for place, (fitted, observed) in enumerate(zip(drawn(ax, "survival"), drawn(ax, "observed"), strict=True)):
        times, heights = fitted.get_data()
        assert_allclose(heights, np.exp(-rates[:, [place]] * times).mean(0), atol=0.01)
        rows, (times, heights) = place != ARM, observed.get_data()
        truth = stats.ecdf(stats.CensoredData.right_censored(DATA["days"][rows], DATA["lost"][rows]))
        assert_allclose(heights, truth.sf.evaluate(times), atol=1e-12)


def test_postcheck_shows_the_curve_of_all_the_rows(fit):
    times, heights = drawn(bd.postcheck(fit), "survival")[0].get_data()
    assert_allclose(heights, np.exp(-bd.extract_samples(fit, seed=1)["r"][..., None] * times).mean((0, 1)), atol=0.01)


def test_with_late_entry_both_curves_are_of_the_whole_lifetime():
    life, entry = RNG.exponential(5, 4000), RNG.uniform(0, 6, 4000) * (RNG.random(4000) < 0.7)
    data = {"days": np.minimum(life, entry + 4), "lost": life > entry + 4, "entry": entry}
    model = "days ~ dexp(r) T[entry, ] & censored(right = lost); r ~ dexp(1)"
    ax = bd.plot_survival(bd.quap(model, {name: x[life > entry] for name, x in data.items()}), n=20)
    for role in ("survival", "observed"):
        times, heights = drawn(ax, role)[0].get_data()
        assert_allclose(heights, np.exp(-times / 5), atol=0.04)


def test_postcheck_refuses_a_statistic_of_censored_values(fit):
    with pytest.raises(bd.BayesError, match="plot_survival"):
        bd.postcheck(fit, stat="mean")


def test_by_must_be_a_column(fit):
    with pytest.raises(bd.BayesError, match="did you mean 'arm'"):
        bd.plot_survival(fit, by="arms")


def test_one_inspection_each_gives_the_isotonic_shares():
    """With such data the estimate is known: the shares of failures at each time, pooled until they rise."""
    times, failed = np.repeat([1.0, 2, 3, 4], 10), np.arange(40) % 10 < np.repeat([2, 6, 4, 9], 10)
    low, high = np.where(failed, -np.inf, times), np.where(failed, times, np.inf)
    steps, heights = empirical_survival(
        Lifetimes(np.where(failed, Kind.LEFT, Kind.RIGHT), low, high, 0 * times + 1, low), False
    )
    assert_allclose([steps, heights], [[1, 2, 3, 4], [0.8, 0.5, 0.5, 0.1]], atol=1e-3)
