"""The draws of many small counts, against SciPy's distribution functions."""

import numpy as np
import pytest
from scipy import stats

from bayesdsl.distributions import counts

SHAPE = (40_000, 6)


def assert_each_column_follows(draws, law):
    values = np.arange(draws.max() + 2)[:, None]
    seen = np.array([np.bincount(x.astype(int), minlength=len(values)).cumsum() for x in draws.T]).T / len(draws)
    assert np.abs(seen - law.cdf(values)).max() < 2 / len(draws) ** 0.5
    assert np.all(law.pmf(draws.max(0)) > 1e-9) and np.all(law.pmf(draws.min(0)) > 1e-9)


def test_poisson():
    rates = np.array([0, 1e-3, 0.7, 3, 11, 50])
    assert_each_column_follows(counts.poisson(np.random.default_rng(0), SHAPE, rates), stats.poisson(rates))


@pytest.mark.parametrize("sizes", [[1] * 6, [0, 1, 5, 30, 60, 7], [3, 10**6, 2, 9, 40, 900]])
def test_binomial(sizes):
    sizes, prob = np.array(sizes, float), np.array([0.3, 1e-5, 0, 0.5, 0.85, 1])
    assert_each_column_follows(counts.binomial(np.random.default_rng(0), SHAPE, sizes, prob), stats.binom(sizes, prob))
