"""The median and the narrowest interval in precis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bayesdsl as bd

SKEWED, DATA = "y ~ dbinom(10, p); p ~ dunif(0, 1)", {"y": [1]}


def median_and_narrowest(law, prob=0.89):
    tail = optimize.minimize_scalar(lambda x: law.ppf(x + prob) - law.ppf(x), bounds=(0, 1 - prob)).x
    return [law.median(), *law.ppf([tail, tail + prob])]


@pytest.mark.parametrize(
    "source",
    [
        lambda: bd.grid(SKEWED, DATA),
        lambda: bd.fit(SKEWED, DATA, n=40_000, seed=1),
        lambda: {"p": np.r_[np.nan, stats.beta(2, 10).rvs(100_000, random_state=1)]},
    ],
)
def test_a_skewed_posterior(source):
    table = bd.precis(source(), interval="hdi", centre="median")
    assert list(table.columns[:4]) == ["median", "sd", "89% lower", "89% upper"]
    assert_allclose(table.iloc[0, [0, 2, 3]].astype(float), median_and_narrowest(stats.beta(2, 10)), atol=0.004)
    assert "median" in bd.format_table(table)


def test_quap_is_exact_until_a_bound_cuts_it():
    fit = bd.quap(SKEWED + "; z ~ dnorm(m, 1); m ~ dnorm(0, 1)", DATA | {"z": [1.0]})
    table, sd = bd.precis(fit, interval="hdi", centre="median"), 0.009**0.5
    assert_allclose(table.loc["m"].iloc[[0, 2, 3]], median_and_narrowest(stats.norm(0.5, 0.5**0.5)), atol=0.02)
    cut = stats.truncnorm(-0.1 / sd, 0.9 / sd, 0.1, sd)
    assert_allclose(table.loc["p"].iloc[[0, 2, 3]], median_and_narrowest(cut), atol=0.004)


def test_an_unknown_choice_is_refused():
    with pytest.raises(bd.BayesError, match="interval cannot be 'hpd'"):
        bd.precis([1.0, 2.0], interval="hpd")
