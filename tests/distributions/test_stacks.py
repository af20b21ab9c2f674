"""Matrices with leading axes: their algebra against NumPy, and their distributions against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesdsl.compiler.lower.simulate import _Source
from bayesdsl.distributions import transforms
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.multivariate import factor_of, given_the_rest
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.distributions.zero_sum import SumsToZero
from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.dependence import DependenceSets
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import constant, ordered, placeholder
from bayesdsl.graph.op import OPS
from bayesdsl.graph.rewrite.rows import select_rows

RNG = np.random.default_rng(0)
ROOTS = RNG.normal(size=(2, 1, 3, 6))
SIGMA = ROOTS @ ROOTS.swapaxes(-1, -2) / 6
LOWER, SD = np.linalg.cholesky(SIGMA), np.sqrt(np.diagonal(SIGMA, axis1=-2, axis2=-1))
RHO = SIGMA / (SD[..., None] * SD[..., None, :])
MU, X = RNG.normal(size=(4, 3)), RNG.normal(size=(2, 4, 3))
NU = np.array([7.0, 9, 12, 20])
FORMS = {
    "covariance": (DISTRIBUTIONS["multi_normal"][0], MU, SIGMA),
    "correlation": (DISTRIBUTIONS["multi_normal"][1], MU, RHO, SD),
    "dmvnorm2": (DISTRIBUTIONS["dmvnorm2"][0], MU, SD, RHO),
    "factor": (DISTRIBUTIONS["multi_normal_cholesky"][0], MU, LOWER),
    "student": (DISTRIBUTIONS["multi_student_t"][0], NU, MU, SIGMA),
}


def law_of(form, *arguments):
    return Distribution(form, tuple(map(constant, arguments)))


def test_the_algebra_is_numpys():
    b, lower = RNG.normal(size=(4, 3, 2)), constant(LOWER)
    for found, expected in [
        (arrays.transpose(lower), LOWER.swapaxes(-1, -2)),
        (arrays.permute(arrays.permute(constant(X), (2, 0, 1)), (0, 2, 1)), X.transpose(2, 1, 0)),
        (arrays.matmul(lower, constant(b)), LOWER @ b),
        (arrays.matmul(constant(LOWER[0, 0]), constant(b)), LOWER[0, 0] @ b),
        (arrays.matmul(lower, constant(MU[0])), LOWER @ MU[0]),
        *(
            (arrays.matvec(constant(a), constant(x)), (a @ x[..., None])[..., 0])
            for a in (LOWER, b[0].T)
            for x in (X, MU)
        ),
        (arrays.from_factor(lower), SIGMA),
        (arrays.cholesky(constant(np.tril(SIGMA))), LOWER),
        (arrays.solve(lower, constant(b)), np.linalg.solve(LOWER, b)),
        (arrays.solve(lower, constant(b), True), np.linalg.solve(LOWER.swapaxes(-1, -2), b)),
        (arrays.diagonal(constant(SIGMA)), SD**2),
    ]:
        assert found.shape == expected.shape
        assert_allclose(found.value, expected, atol=1e-12)


def test_a_matrix_with_no_factor_spoils_only_itself():
    found = arrays.cholesky(constant([np.eye(2), [[1, 2], [2, 1]], np.ones((2, 2)), np.diag([0, 1])])).value
    assert np.array_equal(found[0], np.eye(2)) and np.isnan(found[1:]).all()


@pytest.mark.parametrize("name", FORMS)
def test_densities_and_draws_are_scipys(name):
    law = law_of(*FORMS[name])
    found = law.log_density(constant(X)).value
    draws = _Source(law, X.shape).draw({}, 20_000, np.random.default_rng(1))
    for g, h in np.ndindex(2, 4):
        mean, matrix = MU[h], SIGMA[g, 0]
        twin = (
            stats.multivariate_t(mean, matrix, NU[h]) if name == "student" else stats.multivariate_normal(mean, matrix)
        )
        assert found[g, h] == pytest.approx(twin.logpdf(X[g, h]))
        assert_allclose(draws[:, g, h].mean(0), mean, atol=0.05)
        assert_allclose(np.cov(draws[:, g, h].T) * (1 - 2 / NU[h] * (name == "student")), matrix, atol=0.1)


@pytest.mark.parametrize("name", ["dlkjcorr", "lkj_corr_cholesky"])
@pytest.mark.parametrize("eta", [2.0, [[1.5], [6.0]]])
def test_a_stack_of_correlations_is_each_by_itself(name, eta):
    (form,), x = DISTRIBUTIONS[name], RHO if name == "dlkjcorr" else np.linalg.cholesky(RHO)
    found = law_of(form, eta).log_density(constant(x)).value
    draws = _Source(law_of(form, eta), x.shape).draw({}, 20_000, np.random.default_rng(1))
    for g, own in enumerate(np.broadcast_to(eta, (2, 1))[:, 0]):
        assert found[g, 0] == pytest.approx(law_of(form, own).log_density(constant(x[g, 0])).value)
        assert draws[:, g, 0, 1, 0].var() == pytest.approx(1 / (2 * own + 2), rel=0.05)


def test_an_element_given_the_rest():
    mean, sd = (x.value for x in given_the_rest(constant(X), *law_of(*FORMS["correlation"]).arguments))
    precision = np.linalg.inv(SIGMA)
    own = np.diagonal(precision, axis1=-2, axis2=-1)
    assert_allclose(sd, own**-0.5)
    assert_allclose(mean, X - (precision @ (X - MU)[..., None])[..., 0] / own)


def test_a_factor_is_found_once_for_each_label_and_without_lapack():
    stack, group = placeholder("stack", (2, 2, 6, 6)), np.arange(50) % 4
    picked = arrays.take(arrays.reshape(stack, (4, 6, 6)), group)
    assert [x.op for x in ordered([factor_of(picked)]) if x.shape[:1] == (50,)] == ["constant", "take"]
    law = Distribution(DISTRIBUTIONS["multi_normal"][0], (constant(0), picked))
    density = law.log_density(constant(np.ones((50, 6))))
    nodes = ordered([density, *gradient(density, [stack])])
    assert not any(OPS[x.op].calls_out(x.attr, x.shape) for x in nodes if x.inputs)
    assert factor_of(arrays.pick(arrays.from_factor(stack), 1, 0)).inputs[0].inputs == (stack,)


def test_a_density_with_a_matrix_in_each_row_keeps_the_rows_apart():
    x, matrices = placeholder("x", (3, 3)), placeholder("matrices", (3, 3, 3))
    density = Distribution(DISTRIBUTIONS["multi_normal"][0], (constant(MU[0]), matrices)).log_density(x)
    rows = np.arange(3)
    numbers = {x: rows.repeat(3).reshape(x.shape), matrices: rows.repeat(9).reshape(matrices.shape)}
    assert np.array_equal(DependenceSets(numbers).of(density), rows[:, None])
    (chosen,), draws = select_rows([density], np.array([2, 0])), {"x": X[:1, :3], "matrices": SIGMA[None, [0, 1, 1], 0]}
    assert all(node.inputs[0] in numbers for node in ordered([chosen]) if node.op == "take")
    whole, some = evaluate([density, chosen], draws, 1)
    assert_allclose(some, whole[:, [2, 0]])


@pytest.mark.parametrize("parts", [[0, 0, 0, 0], [0, 1, 0, 1, 1]])
def test_vectors_that_sum_to_zero_may_have_leading_axes(parts):
    structure, shape = SumsToZero(np.array(parts)), (2, 3, len(parts))
    free = RNG.normal(size=transforms.free_shape(structure, shape))
    value = transforms.constrain(constant(free), structure, shape, None, None)[0]
    assert_allclose(value.value[1, 2], structure.constrain(constant(free[1, 2])).value)
    assert_allclose(transforms.unconstrain(value, structure, None, None).value, free)
