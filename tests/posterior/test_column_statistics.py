import numpy as np
from numpy.testing import assert_allclose

import bayesdsl as bd
from bayesdsl.posterior.column_statistics import SummaryOptions, described, moments


def test_many_columns_have_the_figures_that_numpy_gives():
    values = np.random.default_rng(0).normal(size=(1001, 300))
    values[5, 7] = np.nan
    assert_allclose(
        moments(values, SummaryOptions(0.055)),
        [values.mean(0), values.std(0, ddof=1), *np.quantile(values, [0.055, 0.945], 0)],
    )
    rows = described(values, SummaryOptions(0.1))
    kept = np.delete(values[:, 7], 5)
    assert_allclose(rows[7][:4], [kept.mean(), kept.std(ddof=1), *np.quantile(kept, [0.1, 0.9])])
    for row, column in zip(rows[:5], values.T, strict=False):
        counts = np.histogram(column, 12)[0]
        assert ["▁▂▃▄▅▆▇█".index(bar) for bar in row[4]] == list(np.ceil(7 * counts / counts.max() - 0.25))


def test_a_large_simulation_is_the_same_on_any_number_of_cores(monkeypatch):
    def simulated(cores):
        monkeypatch.setattr("os.cpu_count", lambda: cores)
        return bd.sim("y ~ dpois(m*x); m ~ dexp(1)", {"x": np.ones(3000)}, {"m": np.linspace(1, 5, 1200)}, seed=1)["y"]

    draws = simulated(1)
    assert draws.dtype == np.int64 and np.array_equal(draws, simulated(4))
    assert_allclose(draws.mean(1), np.linspace(1, 5, 1200), atol=0.2)
    scores = draws - draws.mean(1, keepdims=True)
    assert np.abs(np.corrcoef(scores) - np.eye(1200)).max() < 0.12
