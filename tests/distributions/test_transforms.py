"""Each transform's range, its log Jacobian against automatic differentiation, and its inverse."""

import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesdsl.distributions.transforms import constrain, free_shape, unconstrain
from bayesdsl.graph.arrays import sum_over
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan, evaluate
from bayesdsl.graph.node import constant, placeholder

BOUNDS = [(None, None), (-1.5, None), (None, 2), (-1.5, 2)]
CASES = [
    *((None, shape, *bounds) for shape in [(), (2, 2)] for bounds in BOUNDS),
    (None, (3,), [0, 1, 2], 4),
    *(("ordered", shape, *bounds) for shape in [(1,), (4,), (2, 3)] for bounds in BOUNDS),
    *(("simplex", shape, None, None) for shape in [(2,), (4,), (2, 3)]),
    *(
        (structure, (size, size), None, None)
        for structure in ("corr_matrix", "cholesky_factor_corr", "cov_matrix")
        for size in (2, 4)
    ),
    ("cov_matrix", (1, 1), None, None),
    *(
        (structure, shape, None, None)
        for structure in ("corr_matrix", "cholesky_factor_corr", "cov_matrix")
        for shape in [(3, 3, 3), (2, 3, 2, 2)]
    ),
    ("simplex", (2, 3, 3), None, None),
    *(("ordered", (2, 3, 3), *bounds) for bounds in BOUNDS),
]
each_transform = pytest.mark.parametrize(("structure", "shape", "lower", "upper"), CASES, ids=str)


def as_bounds(*ends):
    return [None if end is None else constant(end) for end in ends]


def transform(structure, shape, lower, upper):
    free = placeholder("free", free_shape(structure, shape))
    value, terms = constrain(free, structure, shape, *as_bounds(lower, upper))
    return free, value, sum_over(terms)


def coordinates(value, structure):
    """The elements in which a density of the value is measured; they fix the others."""
    if structure == "simplex":
        return value[..., :-1].ravel()
    if structure in (None, "ordered"):
        return value.ravel()
    return value[..., *np.tril_indices(value.shape[-1], 0 if structure == "cov_matrix" else -1)].ravel()


@each_transform
def test_log_jacobian(structure, shape, lower, upper):
    free, value, log_jacobian = transform(structure, shape, lower, upper)
    at, plan = np.random.default_rng(1).normal(size=free.size), Plan([value])

    def mapped(flat):
        return coordinates(jax_ops.trace(plan, {"free": flat.reshape(free.shape)})[0], structure)

    with jax.enable_x64():
        jacobian = jax.jit(jax.jacfwd(mapped)).lower(at).compile({"xla_backend_optimization_level": 0})(at)
    ours = evaluate([log_jacobian], {"free": at.reshape(1, *free.shape)}, 1)[0]
    assert_allclose(ours, np.linalg.slogdet(np.asarray(jacobian))[1], rtol=1e-10, atol=1e-12)


@each_transform
def test_values_are_in_range_and_map_back(structure, shape, lower, upper):
    free, value, _ = transform(structure, shape, lower, upper)
    draws = np.random.default_rng(2).normal(size=(200, *free.shape))
    (values,) = evaluate([value], {"free": draws}, 200)
    assert values.shape == (200, *shape)
    assert np.all((values > (-math.inf if lower is None else lower)) & (values < (upper or math.inf)))
    if structure == "ordered":
        assert np.all(np.diff(values) > 0)
    elif structure == "simplex":
        assert np.all(values > 0)
        assert_allclose(values.sum(-1), 1)
    elif structure:
        matrices = values
        if structure == "cholesky_factor_corr":
            assert np.all(np.triu(values, 1) == 0) and np.all(np.diagonal(values, axis1=-2, axis2=-1) > 0)
            matrices = values @ values.swapaxes(-1, -2)
        assert_allclose(matrices, matrices.swapaxes(-1, -2), atol=1e-14)
        assert np.all(np.linalg.eigvalsh(matrices) > 0)
        assert structure == "cov_matrix" or np.allclose(np.diagonal(matrices, axis1=-2, axis2=-1), 1)
    back = unconstrain(placeholder("value", shape), structure, *as_bounds(lower, upper))
    assert_allclose(evaluate([back], {"value": values}, 200)[0], draws, atol=1e-8)


@pytest.mark.parametrize(
    ("structure", "value", "lower", "upper"),
    [
        (None, -1, 0, None),
        (None, 3, None, 2),
        (None, 2, 0, 2),
        ("ordered", [1, 0, 2], None, None),
        ("ordered", [1, 2, 5], 0, 4),
        ("ordered", [-1, 2, 3], 0, None),
        ("simplex", [0.5, 0.7, -0.2], None, None),
        ("corr_matrix", [[1, 1.2], [1.2, 1]], None, None),
        ("cholesky_factor_corr", [[1, 0], [1.2, 1]], None, None),
        ("cov_matrix", [[1, 2], [2, 1]], None, None),
    ],
)
def test_a_value_out_of_range_has_no_finite_inverse(structure, value, lower, upper):
    assert not np.isfinite(unconstrain(constant(value), structure, *as_bounds(lower, upper)).value).all()


@pytest.mark.parametrize("free", [-800, 800])
def test_the_log_jacobian_of_an_interval_is_finite_far_out(free):
    value, terms = constrain(constant(free), None, (), *as_bounds(1, 4))
    assert value.value == (1 if free < 0 else 4)
    assert_allclose(terms.value, math.log(3) - 800)
