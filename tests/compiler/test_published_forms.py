"""Lines as the published models have them: crossed priors, autoregressions of any order, and Stan's types."""

import numpy as np
import pytest
from compiling import density, fit_at
from numpy.testing import assert_allclose
from scipy import stats

import bayesdsl as bd
from bayesdsl.compiler.describe import describe_without_data

normal = stats.norm.logpdf
Y = np.array([0.3, -1.2, 0.8, 1.9, 0.4, -0.5])
A, B = np.array([0.5, -1, 2]), np.array([0.2, 0.9, -0.4])
FLAT = "; a[g] ~ dflat(); b[h] ~ dflat()"
# As many of each, so that a transposed matrix would fit too. Three pairs have no row.
G, H = np.array([2, 0, 1, 0, 2, 1]), np.array([0, 1, 2, 0, 2, 1])
PAIRS = {"y": Y, "g": G + 1, "h": np.array(list("uvw"))[H], "x": A[H] + 1}


@pytest.mark.parametrize(
    "lines",
    [
        "z[g, h] ~ dnorm(a[g]*x + b[h], 2)",
        "z[g, h] ~ dnorm(m, 2); m <- a[g]*x + b[h]",
        "z[g, h] ~ dnorm(m[g, h], 2); m[g, h] <- a[g]*x[h] + b[h]",
        "z[g, h] ~ dnorm(a[g]*x + b[h] + 0*mean(y), 2)",
    ],
)
def test_a_prior_for_each_pair_of_labels(lines):
    z = np.cos(np.arange(9.0)).reshape(3, 3)
    want = normal(Y, z[G, H]).sum() + normal(z, np.outer(A, A + 1) + B, 2).sum()
    assert_allclose(density(f"y ~ dnorm(z[g, h], 1); {lines}{FLAT}", PAIRS, a=A, b=B, z=z), want)


def test_a_new_label_takes_its_pairs_from_their_prior():
    text = "y ~ dnorm(z[g, h], 0.01); z[g, h] ~ dnorm(a[g] + b[h], 0.01); a[g] ~ dnorm(c, 0.01)"
    m = fit_at(text + "; b[h] ~ dflat(); c ~ dflat()", PAIRS, 200, c=5, a=A, b=B, z=np.zeros((3, 3)))
    y = bd.sim(m, {"g": [9, 9, 1], "h": list("wvu")}, new_groups="sample", seed=1)["y"]
    assert_allclose(y.mean(0), [4.6, 5.9, 0], atol=0.02)


def test_a_column_that_varies_within_both_labels_is_refused():
    with pytest.raises(bd.BayesError):
        density(f"y ~ dnorm(z[g, h], 1); z[g, h] ~ dnorm(a[g] + b[h]*x, 1){FLAT}", PAIRS | {"x": Y})


def test_species_at_sites_are_summed_out():
    seen, psi = np.array([0, 2, 0, 0, 0, 1]), np.array([0.2, 0.5, 0.7])
    text = "y ~ dbinom(3, 0.4*z[g, h]); z[g, h] ~ dbern(w[g]*psi[g]); w[g] ~ dbern(0.8); psi[g] ~ dunif(0, 1)"
    cells = psi[G] * stats.binom.pmf(seen, 3, 0.4) + (1 - psi[G]) * (seen == 0)
    want = sum(np.log(0.8 * cells[k == G].prod() + 0.2 * (not seen[k == G].any())) for k in range(3))
    assert_allclose(density(text, PAIRS | {"y": seen}, psi=psi), want)


@pytest.mark.parametrize(
    "mean, size, order",
    [
        ("sum(b*y[(t - 1):(t - K)])", "K", 1),
        ("sum(y[(t - K):(t - 1)]*b)", "K", -1),
        ("dot_product(b, y[(t - 3):(t - 1)])", "3", -1),
    ],
)
def test_an_autoregression_of_any_order(mean, size, order):
    text = f"y[t] ~ dnorm({mean}, 1); vector[{size}]:b ~ dflat()"
    want = normal(Y[3:], B[::order] @ [Y[2:5], Y[1:4], Y[:3]]).sum()
    assert_allclose(density(text, {"y": Y[::-1], "t": np.arange(6, 0, -1), "K": 3}, b=B), want)
    assert ("y", "outcome", "", "") in describe_without_data(bd.Model(text).statements)


def test_positive_ordered_values_are_positive_and_in_order():
    text = "y ~ dnorm(m[g], 1); positive_ordered[3]:m ~ dnorm(0, 1)"
    m = bd.extract_prior(text, PAIRS, n=4000, seed=1)["m"]
    assert (np.diff(m, prepend=0) > 0).all()
    assert_allclose(m.mean(), stats.halfnorm.mean(), rtol=0.04)


def test_a_contrast_reaches_through_the_pairs():
    text = "y ~ dnorm(z[g, h], 1); z[g, h] ~ dnorm(a[g]*x, 2); a[g] ~ dflat()"
    m = fit_at(text, PAIRS, 2, a=A, z=np.zeros((3, 3)))
    assert_allclose(bd.contrast(m, {"x": 3}, {"x": 1}, seed=1)["y"], 2 * A[G].mean())


def test_a_definition_may_start_from_a_prior():
    text = "y ~ dnorm(N[t], 1); N[1] ~ dnorm(0, 3) T[0, ]; N[t] <- N[t - 1]*r; r ~ dflat()"
    want = normal(Y, 2 * 0.7 ** np.arange(6)).sum() + stats.halfnorm.logpdf(2, 0, 3)
    assert_allclose(density(text, {"y": Y, "t": np.arange(1, 7)}, r=0.7, **{"N[1]": 2}), want)
    assert "N[1]" in [row[0] for row in describe_without_data(bd.Model(text).statements)]


def test_each_group_starts_from_a_draw_of_its_own():
    text = "y ~ dnorm(N[g, t], 1); N[g, 1] ~ dnorm(0, 3); N[g, t] <- N[g, t - 1] + 1"
    data, starts = {"y": Y, "g": G + 1, "t": H + 1}, {"N[1]": A}
    assert_allclose(density(text, data, **starts), normal(Y, A[G] + H).sum() + normal(A, 0, 3).sum())


def test_a_change_point_over_a_range_of_years():
    text = "y ~ dnorm(ifelse(year < when, 0, b), 1); when ~ discrete_range(1852, 1855); b ~ dflat()"
    years = np.arange(1851, 1857)
    want = np.log(np.mean([stats.norm.pdf(Y, 0.7 * (years >= when)).prod() for when in years[1:5]]))
    assert_allclose(density(text, {"y": Y, "year": years}, b=0.7), want)


def test_a_contrast_between_steps_looks_back_at_the_observed_past():
    m = fit_at("y[t] ~ dnorm(b*y[t - 1], 1); b ~ dflat()", {"y": Y, "t": np.arange(1, 7)}, 3, b=B)
    assert_allclose(bd.contrast(m, {"t": 5}, {"t": 3}, seed=1)["y"], B * (Y[3] - Y[1]))
