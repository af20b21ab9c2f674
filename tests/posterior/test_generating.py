"""Whole data sets, from a model and chosen values."""

import numpy as np
import pytest

import bayesdsl as bd

WORLD = "z ~ dnorm(0, 1); x ~ dbern(inv_logit(z)); y ~ dnorm(a + b*x + z, s)"
PRIORS = "; c(a, b) ~ dnorm(0, 5); s ~ dexp(1)"
TRUTH = {"a": 1, "b": 2, "s": 0.5}


@pytest.mark.parametrize("priors", ["", PRIORS])
@pytest.mark.parametrize(("data", "n"), [(None, 3000), ({"id": range(3000)}, 1)])
def test_root_variables_are_drawn_for_each_row(priors, data, n):
    fake = {name: x.ravel() for name, x in bd.sim(WORLD + priors, data, TRUTH, n, seed=1).items()}
    assert set(fake) == {"x", "y", "z"} and fake["x"].dtype.kind == "i"
    assert fake["z"].std() == pytest.approx(1, abs=0.05)
    assert dict(bd.quap(WORLD.partition(";")[2].partition(";")[2] + PRIORS, fake).coef) == pytest.approx(
        TRUTH, abs=0.05
    )


def test_beside_given_columns():
    model = "x ~ dnorm(m, 1); u ~ dnorm(0, 1); y ~ dnorm(e[g] + b*x + u, 0.001); e[g] ~ dnorm(0, 2)"
    g, truth = np.arange(400) % 4, {"m": 3, "b": 2}
    with pytest.raises(bd.BayesError, match="no values for 'u'.*vars="):
        bd.sim(model, {"g": g}, truth)
    fake = bd.sim(model, {"g": g}, truth, 2, vars=["y", "x", "u", "e"], seed=1)
    np.testing.assert_allclose(fake["y"], fake["e"][:, g] + 2 * fake["x"] + fake["u"], atol=0.01)
    assert [fake["x"][0].mean(), fake["x"][0].std(), fake["u"][0].std()] == pytest.approx([3, 1, 1], abs=0.15)


@pytest.mark.parametrize("data", [None, {"id": range(5)}])
def test_categories_and_correlated_roots(data):
    model = """
        g ~ dcategorical(c(0.5, 0.5)); c(u, v) ~ multi_normal(c(0, 9), diag_matrix(c(1, 1)))
        y ~ dnorm(a[g] + v, 0.001)
    """
    fake = bd.sim(model, data, {"a": [10, 20]}, 7, seed=1)
    assert fake["y"].shape == fake["u"].shape == (7, 5)[: 1 + bool(data)]
    np.testing.assert_allclose(fake["y"], 10 * fake["g"] + fake["v"], atol=0.01)


@pytest.mark.parametrize("forgotten", TRUTH)
def test_a_forgotten_parameter_is_no_variable(forgotten):
    with pytest.raises(bd.BayesError, match=f"no values for '{forgotten}'"):
        bd.sim(WORLD + PRIORS, post={name: x for name, x in TRUTH.items() if name != forgotten})


def test_a_single_value_sets_a_variable_in_every_row():
    fake = bd.sim(WORLD, {"z": [0, 1], "x": 1}, TRUTH | {"s": 1e-9}, 1)
    np.testing.assert_allclose(fake["y"], [[3, 4]])


def test_an_outcome_in_the_data_is_drawn_again():
    fake = bd.sim(WORLD, {"z": [0, 1], "x": [1, 0], "y": [7, 7]}, TRUTH | {"s": 1e-9}, 1)
    np.testing.assert_allclose(fake["y"], [[3, 2]])
