import numpy as np
import pytest
from scipy import stats

from bayesdsl.engines.density import Density
from bayesdsl.engines.importance.pool import Pool
from bayesdsl.engines.importance.proposals import Proposal
from bayesdsl.engines.importance.ridges import ridge_points
from bayesdsl.engines.optimise.curvature import Pattern
from bayesdsl.engines.optimise.lbfgs import lbfgs
from bayesdsl.engines.optimise.newton import newton
from bayesdsl.engines.optimise.scan import highest_peaks, scan
from bayesdsl.engines.optimise.views import Held, Slice
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import apply, placeholder

X = placeholder("x", (2,))
A, B = arrays.pick(X, 0), arrays.pick(X, 1)
# Rosenbrock's function, whose peak is at (1, 1), and whose ridge is b = a^2.
BANANA = Density(-maths.square(1 - A) - 100 * maths.square(B - maths.square(A)), 2)
FREE = np.zeros(2, bool)
CLIMBS = {
    "newton": lambda density, starts: newton(density, starts, FREE[: density.size], 1e-9),
    "dense": lambda density, starts: lbfgs(density, starts, Pattern.dense(density.size), FREE[: density.size], 1e-9),
    "diagonal": lambda density, starts: lbfgs(
        density, starts, Pattern.diagonal(np.arange(density.size)), FREE[: density.size], 1e-9
    ),
}


@pytest.mark.parametrize("climb", CLIMBS.values(), ids=CLIMBS)
def test_each_optimiser_climbs_a_density_and_its_views(climb):
    best = max(climb(BANANA, np.array([[-1.2, 1], [3, -2]])), key=lambda end: end.value)
    assert best.converged and best.point == pytest.approx([1, 1], abs=1e-3)
    (held,) = climb(Held(BANANA, np.array([True, False])), np.array([[3.0, 0]]))
    assert held.point == pytest.approx([3, 9])
    (sliced,) = climb(Slice.through(BANANA, np.array([3.0, 5]), np.array([1])), np.array([[0.0]]))
    assert sliced.point == pytest.approx([9])


def test_a_scan_looks_closer_until_every_peak_shows():
    waves = Density(10 * apply("cos", 100 * A) - maths.square(A - 4.4) - maths.square(B), 2)
    (line,) = scan(waves, np.zeros(2), {0: np.sort(np.random.default_rng(0).uniform(0, 10, 30))}, 5000)
    assert line.is_resolved and len(line.peaks(False)) == pytest.approx(1000 / (2 * np.pi), rel=0.08)
    assert highest_peaks([line], 1)[0][0] == pytest.approx(4.4, abs=0.4)
    assert not scan(waves, np.zeros(2), {0: np.sort(np.random.default_rng(0).uniform(0, 10, 30))}, 100)[0].is_resolved


def test_a_scan_passes_over_the_peak_that_it_starts_under():
    (line,) = scan(
        Density(-maths.square(A * A - 1) + A / 10 - B * B, 2), np.array([-0.7, 0]), {0: np.linspace(-3, 3, 25)}
    )
    assert [point[0].round() for point in highest_peaks([line], 5)] == [1]


def test_a_ridge_is_followed_round_its_bend():
    ridge = ridge_points(
        lambda x: -(x[:, 0] ** 2) / 2 - (x[:, 1] - x[:, 0] ** 2 / 3) ** 2 / 2, np.array([[1.0, 0]]), -12
    )
    (a, b), heights = np.transpose([point for point, _, _ in ridge]), [height for _, height, _ in ridge]
    np.testing.assert_allclose([b, heights], [a**2 / 3, -(a**2) / 2], atol=0.01)
    assert a.max() > 3.8


def test_draws_of_different_proposals_make_one_weighted_sample():
    pool, rng = Pool(1), np.random.default_rng(0)
    for centre, count in ((-2, 5000), (3, 20_000), (0, 2000)):
        proposal = Proposal.around(np.array([centre]), np.eye(1))
        points = proposal.draw(rng, count)
        pool.add(proposal, points, stats.norm.logpdf(points[0], 0.5, 1.5))
        weights = pool.weights()
    assert [weights @ pool.points[0], weights @ (pool.points[0] - 0.5) ** 2] == pytest.approx([0.5, 2.25], abs=0.05)
