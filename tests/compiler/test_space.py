import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse, stats

import bayesdsl as bd
from bayesdsl.data.columns import Table


def lattice(rows, columns):
    cells = np.indices((rows, columns)).reshape(2, -1).T
    return 1.0 * (np.abs(cells[:, None] - cells).sum(-1) == 1)


def covariance(part):
    inverse = np.linalg.pinv(np.diag(part.sum(1)) - part, hermitian=True, rcond=1e-12) if len(part) > 1 else np.eye(1)
    return inverse / stats.gmean(np.diag(inverse))


PARTS = [lattice(8, 9), np.zeros((1, 1)), np.array([[0, 2, 0], [2, 0, 0.5], [0, 0.5, 0]]), lattice(1, 2)]
ORDER = np.random.default_rng(0).permutation(78)
A, COVARIANCE = (linalg.block_diag(*parts)[np.ix_(ORDER, ORDER)] for parts in (PARTS, map(covariance, PARTS)))
MAP = "y ~ dnorm(u[area], 0.5); u[area] ~ dicar(A, s); s ~ dexp(1)"
DATA = {"A": A, "area": np.arange(1, 79), "y": np.random.default_rng(1).normal(size=78)}


def test_dicar_has_the_density_of_its_singular_normal():
    prior = stats.multivariate_normal(cov=0.49 * COVARIANCE, allow_singular=True, seed=1)
    compiled = bd.compile_model(MAP, DATA)
    x = np.random.default_rng(2).normal(size=compiled.size)
    values = compiled.constrain(x) | {"s": 0.7}
    u = values["u"]
    expected = prior.logpdf(u) + stats.norm.logpdf(DATA["y"], u, 0.5).sum() - 0.7
    assert compiled.size == 78 - 3 + 1
    assert compiled.log_density(values) == pytest.approx(expected)
    assert compiled.log_density(values | {"u": u + 0.1}) == -np.inf
    np.testing.assert_allclose(compiled.unconstrain(compiled.constrain(x)), x)


def test_dicar_draws_have_its_covariance():
    u = bd.extract_prior(MAP.replace("dexp(1)", "dnorm(2, 1e-9)"), DATA, n=20_000, seed=1)["u"]
    np.testing.assert_allclose(np.cov(u.T) / 4, COVARIANCE, atol=0.1)


def exact_posterior(prior, design, y, noise):
    """The means of s and of the effects, for s ~ dexp(1)."""
    grid = np.linspace(0.002, 8, 500)
    totals = [s**2 * design @ prior @ design.T + noise**2 * np.eye(len(y)) for s in grid]
    pulls = np.array([np.linalg.solve(total, y) for total in totals])
    logs = -grid - 0.5 * (pulls @ y + np.linalg.slogdet(totals)[1])
    weights = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    return weights @ grid, (weights * grid**2) @ pulls @ design @ prior


def test_a_map_with_areas_that_have_no_rows_is_matched_by_label():
    names = np.array([f"area {k}" for k in ORDER])
    data = {"A": pd.DataFrame(A, names, names), "area": names[:60], "y": DATA["y"][:60]}
    draws = bd.extract_samples(bd.fit(MAP, data, seed=1))
    s, u = exact_posterior(COVARIANCE, np.eye(78)[:60], data["y"], 0.5)
    assert draws["s"].mean() == pytest.approx(s, abs=0.015)
    np.testing.assert_allclose([draws[f"u[{name}]"].mean() for name in names], u, atol=0.08)


def test_a_map_of_counts_follows_its_data():
    model = "n ~ dpois(expected*exp(a + u[area])); u[area] ~ dicar(A, s); a ~ dnorm(0, 1); s ~ dexp(1)"
    risks = np.array([-0.5, 0.1, 0.3, 0.6, -0.2, -0.3])
    data = {"A": lattice(2, 3), "area": np.arange(1, 7), "expected": 1e4, "n": np.round(1e4 * np.exp(risks))}
    np.testing.assert_allclose(bd.extract_samples(bd.fit(model, data, seed=1))["u"].mean(0), risks, atol=0.003)


def test_sum_to_zero_conditions_the_prior_on_the_sum():
    model = "y ~ dnorm(b[g], 1); sum_to_zero[g]:b ~ dnorm(0, s); s ~ dexp(1)"
    data = {"y": np.array([1.5, 2.5, -1, 0.3, -2, -2.2, 0.4]), "g": np.array([1, 1, 2, 2, 3, 3, 4])}
    draws = bd.extract_samples(bd.fit(model, data, seed=1))
    s, b = exact_posterior(np.eye(4) - 1 / 4, np.eye(4)[data["g"] - 1], data["y"], 1)
    np.testing.assert_allclose(draws["b"].sum(1), 0, atol=1e-12)
    np.testing.assert_allclose([draws["s"].mean(), *draws["b"].mean(0)], [s, *b], atol=0.05)


def test_sum_to_zero_with_a_mean_and_a_scale_for_each():
    model = "y ~ dnorm(b[1], 1); sum_to_zero[3]:b ~ dnorm(c(1, 0, 2), c(1, 2, 3))"
    variances = np.array([1, 4, 9])
    exact = stats.multivariate_normal(
        [1, 0, 2] - 3 * variances / 14, np.diag(variances) - np.outer(variances, variances) / 14, allow_singular=True
    )
    b = bd.extract_prior(model, {"y": 0}, n=20_000, seed=1)["b"]
    np.testing.assert_allclose(np.vstack([b.mean(0), np.cov(b.T)]), np.vstack([exact.mean, exact.cov]), atol=0.1)
    found = bd.compile_model(model, {"y": 0}).log_density({"b": b[0]})
    assert found == pytest.approx(exact.logpdf(b[0]) + stats.norm.logpdf(b[0, 0]))


KM = np.array([0, 1, 2, 3, 4, 5, 1.5, 9, 1.7])
D = np.abs(KM[:, None] - KM)
NAMES = list("fbdacezyx")
PROCESSES = {
    "centred": "vector[site]:k ~ multi_normal(0, K)",
    "not centred": "transpars> vector[site]:k <- L %*% z; vector[site]:z ~ dnorm(0, 1); L <- cholesky_decompose(K)",
}


@pytest.mark.filterwarnings("ignore::bayesdsl.BayesWarning")
@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("process", PROCESSES)
def test_new_sites_are_drawn_given_the_fitted_ones(process, labelled):
    model = f"y ~ dnorm(mu, 0.1); mu <- k[site]; {PROCESSES[process]}; K <- cov_GPL2(D, 2, 0.7, 0.01)"
    sites, whole = (np.array(NAMES), pd.DataFrame(D, NAMES, NAMES)) if labelled else (np.arange(1, 10), D)
    fit = bd.quap(model, {"y": np.sin(KM[:6]), "site": sites[:6], "D": whole.iloc[:6, :6] if labelled else D[:6, :6]})
    asked = [0, 1, 2, 3, 4, 5, 8, 6]
    mu = bd.link(fit, {"site": sites[asked], "D": whole}, n=20_000, new_groups="sample", seed=1)["mu"]
    K = (2 * np.exp(-0.7 * D**2) + 0.01 * np.eye(9))[np.ix_(asked, asked)]
    slopes = np.linalg.solve(K[:6, :6], K[:6, 6:])
    residuals = mu[:, 6:] - mu[:, :6] @ slopes
    np.testing.assert_allclose(mu[:, :6].mean(0), np.sin(KM[:6]), atol=0.02)
    np.testing.assert_allclose(residuals.mean(0), 0, atol=0.01)
    np.testing.assert_allclose(np.cov(residuals.T), K[6:, 6:] - K[6:, :6] @ slopes, rtol=0.1)


def test_a_matrix_in_which_the_fitted_sites_have_moved_is_refused():
    model = f"y ~ dnorm(mu, 0.1); mu <- k[site]; {PROCESSES['centred']}; K <- cov_GPL2(D, 2, 0.7, 0.01)"
    fit = bd.quap(model, {"y": np.sin(KM[:6]), "site": np.arange(1, 7), "D": D[:6, :6]})
    with pytest.raises(bd.BayesError, match="disagrees with the fitted one"):
        bd.link(fit, {"site": [7], "D": D[6::-1, 6::-1]}, new_groups="sample")


@pytest.mark.parametrize(
    "matrix, words",
    [(np.triu(A), "not symmetric"), (-A, "negative"), (A[:70, :70], "cannot be matched"),
     (np.abs(ORDER[:, None] - ORDER), "looks like distances")],
)  # fmt: skip
def test_what_is_no_adjacency_matrix_is_refused(matrix, words):
    with pytest.raises(bd.BayesError, match=words):
        bd.compile_model(MAP, DATA | {"A": matrix})


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, sparse.lil_array, sparse.dok_array])
@pytest.mark.parametrize("matrix", [A, np.eye(78), A > 0])
def test_a_sparse_map_has_the_density_of_the_dense_one(kind, matrix):
    dense, thin = (bd.compile_model(MAP, DATA | {"A": x}) for x in (matrix, kind(matrix)))
    x = np.random.default_rng(2).normal(size=dense.size)
    assert thin.value_and_grad(x)[0] == pytest.approx(dense.value_and_grad(x)[0])


def test_a_sparse_map_is_never_made_dense():
    size = 20_000
    chain = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=-1)
    data = {"A": chain, "area": np.arange(size) + 1, "y": np.zeros(size)}
    tracemalloc.start()
    try:
        assert bd.compile_model(MAP, data).size == size
        assert len(pickle.dumps(Table(data)["A"])) < 100 * size
        assert tracemalloc.get_traced_memory()[1] < size**2 / 4
    finally:
        tracemalloc.stop()


def test_a_fit_on_a_sparse_map_is_saved_and_predicts(tmp_path):
    data = DATA | {"A": sparse.csr_array(A)}
    fit = bd.fit(MAP, data, seed=1)
    fit.save(tmp_path / "map.fit")
    loaded = bd.load_fit(tmp_path / "map.fit")
    np.testing.assert_array_equal(loaded.data["A"].toarray(), A)
    np.testing.assert_array_equal(bd.sim(loaded, data, seed=1)["y"], bd.sim(fit, DATA, seed=1)["y"])


@pytest.mark.parametrize(
    ("model", "matrix", "message"),
    [
        (MAP.replace("(A,", "(A > 0,"), A, "only as it is"),
        (MAP.replace("0.5)", "sum(A))"), A, "only as it is"),
        (MAP + "; A ~ dnorm(0, 1)", A, "only as it is"),
        (MAP, np.triu(A), "not symmetric"),
        (MAP, np.where(A == 2, np.nan, A), "missing or infinite"),
    ],
)
def test_a_sparse_matrix_is_refused_unless_it_is_a_map(model, matrix, message):
    with pytest.raises(bd.BayesError, match=message):
        bd.compile_model(model, DATA | {"A": sparse.csr_array(matrix)})


def test_a_level_follows_its_season_as_the_noise_goes_to_zero():
    rng, t = np.random.default_rng(4), np.arange(48)
    sales = rng.normal(0, 2, 48).cumsum() + rng.normal(20 * np.sin(np.pi * t / 6), 0.5)
    model = """
    sales ~ dnorm(level[t] + season[month], s)
    level[t] ~ dnorm(level[t - 1], q); level[1] ~ dnorm(0, 30)
    sum_to_zero[month]:season ~ dnorm(0, 20)
    c(s, q) ~ dexp(0.3)
    """
    fit = bd.fit(model, {"sales": sales, "t": t + 1, "month": t % 12 + 1}, seed=1)
    fixed, grid = 900 + 400 * ((t[:, None] % 12 == t % 12) - 1 / 12), np.arange(0.05, 4, 0.1)
    totals = (
        fixed + np.multiply.outer(grid**2, np.eye(48))[:, None] + np.multiply.outer(grid**2, np.minimum.outer(t, t))
    )
    logs = -0.5 * (np.linalg.solve(totals, sales[:, None])[..., 0] @ sales + np.linalg.slogdet(totals)[1])
    below = np.exp(logs - logs.max() - 0.3 * (grid[:, None] + grid)).sum(1).cumsum()
    assert not fit.posterior.statistics["diverging"].any()
    found = (bd.extract_samples(fit)["s"][:, None] < grid + 0.05).mean(0)
    np.testing.assert_allclose(found, below / below[-1], atol=0.04)


def test_a_large_dense_map_is_not_copied():
    size = 3000
    weights = np.diag(1 + np.arange(size - 1) % 3, 1)
    data = {"A": weights + weights.T, "area": np.arange(size) + 1, "y": np.zeros(size)}
    x = np.random.default_rng(0).normal(size=size)
    expected = bd.compile_model(MAP.replace("(A,", "(1*A,"), data).value_and_grad(x)[0]
    tracemalloc.start()
    try:
        assert bd.compile_model(MAP, data).value_and_grad(x)[0] == pytest.approx(expected)
        assert tracemalloc.get_traced_memory()[1] < size**2
    finally:
        tracemalloc.stop()
    with pytest.raises(bd.DataError, match="2,000 missing values"):
        bd.compile_model(MAP, data | {"A": np.where(data["A"] == 2, np.nan, data["A"])})


def test_a_map_of_the_rows_themselves_has_no_curve_to_plot():
    data = {"y": np.arange(6.0), "x": np.arange(6.0) % 2, "A": np.eye(6, k=1) + np.eye(6, k=-1)}
    fit = bd.fit("y ~ dnorm(b*x + u, 1); u ~ dicar(A, 1); b ~ dnorm(0, 1)", data, seed=1)
    with pytest.raises(bd.BayesError, match="links the fitted rows"):
        bd.plot_fit(fit, "x")
