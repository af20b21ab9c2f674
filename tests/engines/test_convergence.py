import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from bayesdsl.engines.mcmc import convergence


def assorted_chains(chains, iterations):
    """Antithetic to nearly stuck, then with ties, repeats, heavy tails and a chain that stands apart."""
    rng = np.random.default_rng(chains + iterations)
    noise = rng.normal(size=(7, chains, iterations))
    memories = (-0.7, -0.2, 0, 0.3, 0.6, 0.9, 0.99)
    series = np.array([signal.lfilter([1], [1, -memory], x) for memory, x in zip(memories, noise, strict=True)])
    apart = series + np.arange(chains)[:, None]
    kinds = (series, series.round(), series[..., np.arange(iterations) // 2 * 2], series**3 + 1e6, apart)
    return np.moveaxis(np.concatenate(kinds), 0, -1)


@pytest.mark.parametrize("shape", [(4, 1000), (3, 101), (2, 9), (1, 400)])
def test_the_statistics_are_those_of_arviz(shape):
    draws = assorted_chains(*shape)
    rhat, bulk, tail = convergence.statistics(draws)
    axes = {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(bulk, array_stats.ess(draws, method="bulk", **axes), rtol=1e-8)
    np.testing.assert_allclose(tail, array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes), rtol=1e-8)
    if shape[0] > 1:
        np.testing.assert_allclose(rhat, array_stats.rhat(draws, **axes), rtol=1e-8)


def test_one_chain_is_compared_with_itself():
    draws = np.random.default_rng(0).normal(size=(1, 1000, 2)) + np.linspace(0, 2, 1000)[:, None] * [0, 1]
    steady, drifting = convergence.statistic(draws, "rhat")
    assert steady < 1.01 and drifting > 1.1


def test_an_element_that_never_varies_or_is_not_finite_has_none():
    draws = np.random.default_rng(0).normal(size=(4, 100, 4))
    draws[..., 0], draws[0, 0, 1], draws[1, 1, 2] = 3, np.nan, np.inf
    assert np.isnan(convergence.statistics(draws)).tolist() == [[True, True, True, False]] * 3


def test_the_quick_screen_passes_on_every_element_with_a_high_rhat():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 1000, 300))
    draws[0, :, :150] += np.linspace(0, 0.6, 150)
    draws[0, :, 150:] *= np.linspace(1, 2, 150)
    high, screened = convergence.statistic(draws, "rhat") > 1.01, convergence.rough_efficiency(draws) < 0.25
    assert high.sum() > 100 and screened[high].all() and not screened[:20].any()
