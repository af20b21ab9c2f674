import numpy as np
from arviz_stats.base import array_stats

from bayesdsl.workflow.power_scaling import sensitivities


def test_sensitivities_are_those_of_arviz():
    rng = np.random.default_rng(0)
    draws = np.array([rng.normal(size=2000), rng.exponential(size=2000), rng.normal(size=2000).round(1)])
    log_part = -((draws[0] - 2) ** 2) - 3 * draws[1]
    weights = [np.exp(change * log_part)[None] / np.exp(change * log_part).sum() for change in (-0.01, 0.01)]
    expected = [array_stats.power_scale_sense(row[None], *weights, 0.99, 1.01) for row in draws]
    np.testing.assert_allclose(sensitivities(draws, log_part), expected, rtol=1e-6)
