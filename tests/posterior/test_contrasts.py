"""contrast against its exact value in each draw."""

import re

import numpy as np
import pandas as pd
import pytest
from compiling import fit_at
from scipy import integrate, special, stats

import bayesdsl as bd

B = np.linspace(0.5, 1.5, 40)
DATA = {"x": [0, 1] * 10, "m": [1] * 20, "y": [1] * 20, "g": [1, 2] * 10}


def effect(lines, data=DATA, **values):
    # An outcome's line needs a parameter, which `zero` is.
    lines = re.sub(r"y ~ (\w+\((?:inv_logit\()?)", r"y ~ \1zero + ", lines) + "; b ~ dflat(); zero ~ dflat()"
    return bd.contrast(fit_at(lines, data, len(B), b=B, zero=0, **values), {"x": 1}, {"x": 0}, seed=1)["y"]


def logistic_normal(mean):
    return integrate.quad_vec(lambda z: special.expit(mean + z) * stats.norm.pdf(z), -9, 9)[0]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("m ~ dbern(inv_logit(b*x)); y ~ dnorm(3*m, 1)", 3 * (special.expit(B) - 0.5)),
        ("m ~ dpois(exp(b*x)); y ~ dnorm(m*(1 + x), 1)", 2 * np.exp(B) - 1),
        ("m ~ dbinom(2, inv_logit(b*x)); y ~ dpois(2^m)", (1 + special.expit(B)) ** 2 - 2.25),
        ("m ~ dnorm(b*x, 1); y ~ dbern(inv_logit(m))", logistic_normal(B) - 0.5),
        ("m | g == 1 ~ dbern(b*x/2); m | g == 2 ~ dbern(x*b/4); y ~ dnorm(m^3, 1)", 0.375 * B),
        ("m ~ dbern(b*x/2); y ~ dnorm(c(5, 7)[m + 1], 1)", B),
        ("log(y) ~ dnorm(zero + b*x, 1.5)", (np.exp(B) - 1) * np.exp(1.125)),
    ],
)
def test_what_lies_between_is_integrated_exactly(lines, expected):
    np.testing.assert_allclose(effect(lines), expected, rtol=1e-5)


def test_effects_downstream_of_a_group_predictor_keep_their_departures():
    found = effect("y ~ dbern(inv_logit(a[g])); a[g] ~ dnorm(b*x, 1)", a=[2, -1])
    first, second = special.expit(2 + B) - special.expit(2), special.expit(-1) - special.expit(-1 - B)
    np.testing.assert_allclose(found, (first + second) / 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("m ~ dgamma(2, exp(-b*x)); y ~ dnorm(sqrt(m), 1)", special.gamma(2.5) * (np.exp(B / 2) - 1)),
        ("m ~ dnorm(b*x, 1); y ~ dnorm(m > 0, 1)", special.ndtr(B) - 0.5),
    ],
)
def test_anything_else_is_simulated_until_its_noise_is_slight(lines, expected):
    assert (effect(lines) - expected).std() < 0.2 * expected.std()


def test_each_unordered_category_has_its_value_and_its_name():
    fit = fit_at("y ~ dcategorical(softmax(0, b*x)); b ~ dflat()", {"x": [0, 1], "y": ["bus", "car"]}, b=1)
    found = bd.contrast(fit, {"x": 1}, {"x": 0}).to_frame().iloc[0].to_dict()
    assert found == pytest.approx({"y[bus]": 0.5 - special.expit(1), "y[car]": special.expit(1) - 0.5})


def test_a_probability_counts_every_trial():
    data = pd.DataFrame({"y": 0, "n": [90, 10], "x": 0, "g": [1, 2]})
    fit = fit_at("y ~ dbinom(n, p[g]*x); p[g] ~ dunif(0, 1)", data, p=[0.2, 0.7])
    assert bd.contrast(fit, {"x": 1, "n": 1}, {"x": 0, "n": 1})["y"] == pytest.approx(0.25)
    assert bd.contrast(fit, {"x": 1}, {"x": 0})["y"] == pytest.approx(12.5)


def test_both_sides_set_the_same_columns():
    with pytest.raises(bd.BayesError, match="the first side sets 'x', but the second sets 'm'"):
        bd.contrast(fit_at("y ~ dnorm(b*x + m, 1); b ~ dflat()", DATA, b=1), {"x": 1}, {"m": 0})
