"""Our Pareto smoothing, held to that of arviz-stats."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from bayesdsl.engines.importance.pareto import leave_one_out, smoothed


@pytest.mark.parametrize("count", [50, 225, 226, 4000])
def test_weights_k_and_scores_are_those_of_arviz(count):
    rng = np.random.default_rng(count)
    rows = -np.array([0.01, 0.1, 0.3, 0.6, 2])[:, None] * (rng.normal(size=(5, count)) + 1) ** 2 - 300
    log_weights, k = array_stats.psislw(rows)
    left_out, ours = leave_one_out(rows, np.ones(5, bool))
    assert_allclose(ours, k, rtol=1e-8)
    assert_allclose(left_out, logsumexp(log_weights + rows, 1), rtol=1e-11)
    for row, expected, shape in zip(rows, log_weights, k, strict=True):
        assert_allclose(smoothed(-row)[0], np.exp(expected), rtol=1e-8)
        assert smoothed(-row)[1] == pytest.approx(shape)


def test_a_row_that_is_not_smoothed_gets_the_harmonic_mean():
    rows = np.log(np.tile([[0.2, 0.4]], (2, 50)))
    assert_allclose(leave_one_out(rows, np.zeros(2, bool)), [np.log([1 / 3.75] * 2), [0, 0]])


def test_ratios_with_no_tail():
    assert smoothed(np.zeros(500))[1] == 0
    assert smoothed(np.random.default_rng(0).integers(3, size=4000) * 0.1)[1] == 0


def test_one_ratio_that_swamps_the_rest():
    weights, k = smoothed(np.append(np.full(999, -np.inf), 0))
    assert weights[-1] == 1 and k > 1
