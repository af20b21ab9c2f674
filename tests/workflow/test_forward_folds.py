import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdsl as bd

TEXT = "y[g, t] ~ dnorm(b*y[g, t - 1], 1); b ~ dnorm(0, 1)"
Y = np.random.default_rng(1).normal(size=(2, 7)).cumsum(1)
DATA = {"y": Y.ravel(), "g": np.repeat([1, 2], 7), "t": np.tile(np.arange(1, 8), 2)}


def predicted(before, after, x, y):
    """The log density of y given its lag x, from a conjugate fit to earlier pairs."""
    precision = 1 + (before**2).sum()
    return stats.norm.logpdf(y, x * (before * after).sum() / precision, np.sqrt(1 + x**2 / precision))


def test_each_block_of_steps_is_predicted_from_those_before_it():
    scores = bd.kfold(bd.quap(TEXT, DATA), 2, pointwise=True, n=20_000, seed=1)["kfold"]
    want = [predicted(Y[:, : k - 1], Y[:, 1:k], Y[:, k - 1 : k + 1], Y[:, k : k + 2]) for k in (3, 5)]
    assert_allclose(scores, -2 * np.hstack(want).ravel(), atol=0.05)


def test_whole_series_may_be_left_out_but_not_split():
    m = bd.quap(TEXT, DATA)
    scores = bd.kfold(m, group="g", pointwise=True, n=20_000, seed=1)["kfold"]
    want = [predicted(Y[1 - k, :-1], Y[1 - k, 1:], Y[k, :-1], Y[k, 1:]) for k in (0, 1)]
    assert_allclose(scores, -2 * np.ravel(want), atol=0.05)
    with pytest.raises(bd.BayesError, match="future"):
        bd.kfold(m, group="t")
