"""Hurdles, zero inflation and mixtures, and the tails that are found by quadrature, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesdsl as bd
from bayesdsl.distributions import sampling
from bayesdsl.distributions.compounds import mixture, with_extra_zeros
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.graph.arrays import sum_over
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import constant, placeholder

FORM = {name: forms[0] for name, forms in DISTRIBUTIONS.items()}
COUNTS, REALS = np.arange(0.0, 8), np.array([-1.5, 0, 0.3, 1.1, 2.5, 6])
POIS, BINOM, NORM, LNORM = stats.poisson(2), stats.binom(5, 0.4), stats.norm(1, 2), stats.lognorm(0.5, scale=np.e)
HALF = stats.truncnorm(-0.5, np.inf, 1, 2)


def zeros(p, rest, cut=0.0):
    """The density or mass, the distribution function and the mean. `cut` is the mass that the rest loses at 0."""
    whole = hasattr(rest, "pmf")
    own = (lambda x: (rest.pmf(x) - cut * (x == 0)) / (1 - cut)) if whole else (lambda x: rest.pdf(x) * (x != 0))
    return (
        lambda x: p * (x == 0) + (1 - p) * own(x),
        lambda x: p * (x >= 0) + (1 - p) * (rest.cdf(x) - cut) / (1 - cut),
        (1 - p) * rest.mean() / (1 - cut),
    )


def mixed(weights, *parts):
    def total(method):
        return lambda *x: sum(w * getattr(part, method)(*x) for w, part in zip(weights, parts, strict=True))

    return total("pmf" if hasattr(parts[0], "pmf") else "pdf"), total("cdf"), total("mean")()


def mix(names, by_simplex=False):
    return mixture(tuple(FORM[name] for name in names.split()), by_simplex)


CASES = {
    "hurdle Poisson": (with_extra_zeros(FORM["dpois"], True), [0.3, 2], zeros(0.3, POIS, POIS.pmf(0))),
    "hurdle binomial": (with_extra_zeros(FORM["dbinom"], True), [0.3, 5, 0.4], zeros(0.3, BINOM, BINOM.pmf(0))),
    "inflated binomial": (with_extra_zeros(FORM["dbinom"], False), [0.3, 5, 0.4], zeros(0.3, BINOM)),
    "hurdle log-normal": (with_extra_zeros(FORM["dlnorm"], True), [0.3, 1, 0.5], zeros(0.3, LNORM)),
    "inflated normal": (with_extra_zeros(FORM["dnorm"], False), [0.3, 1, 2], zeros(0.3, NORM)),
    "hurdle half-normal": (with_extra_zeros(FORM["dhalfnorm"], True), [0.3, 1, 2], zeros(0.3, HALF)),
    "dzagamma2": (FORM["dzagamma2"], [0.3, 3, 2], zeros(0.3, stats.gamma(1.5, scale=2))),
    "two counts": (mix("dpois dbinom"), [0.2, 2, 5, 0.4], mixed([0.2, 0.8], POIS, BINOM)),
    "two supports": (mix("dlnorm dnorm"), [0.2, 1, 0.5, 1, 2], mixed([0.2, 0.8], LNORM, NORM)),
    "three parts": (
        mix("dnorm dhalfnorm dunif", True),
        [[0.2, 0.5, 0.3], 1, 2, 1, 2, -2, 2],
        mixed([0.2, 0.5, 0.3], NORM, HALF, stats.uniform(-2, 4)),
    ),
}
over = pytest.mark.parametrize(("form", "arguments", "truth"), CASES.values(), ids=CASES)


def points(form):
    return COUNTS if form.family.support.whole else REALS


@over
def test_density_tails_and_mean(form, arguments, truth):
    (density, cdf, mean), x = truth, points(form)
    distribution = Distribution(form, tuple(map(constant, arguments)))
    assert_allclose(np.exp(distribution.log_density(constant(x)).value), density(x), rtol=1e-11, atol=1e-16)
    for upper in (False, True):
        tail = np.exp(distribution.log_tail(constant(x), upper).value)
        assert_allclose(tail, 1 - cdf(x) if upper else cdf(x), rtol=1e-10, atol=1e-14)
    if form.family.mean:
        assert_allclose(form.family.mean(*distribution.arguments).value, mean, rtol=1e-12)


@over
def test_draws(form, arguments, truth):
    own = [np.asarray(x.value) for x in Distribution(form, tuple(map(constant, arguments))).arguments]
    draws = sampling.draw(form.family, np.random.default_rng(1), (20_000,), own)
    assert_allclose((draws[:, None] <= points(form)).mean(0), truth[1](points(form)), atol=0.015)


@over
def test_slopes_are_those_of_the_density(form, arguments, truth):
    x = points(form)[truth[0](points(form)) > 0]
    free = [k for k, domain in enumerate(form.parameters.values()) if not domain.whole and not domain.rank]
    nodes = [placeholder(str(k), ()) if k in free else constant(value) for k, value in enumerate(arguments)]
    total = sum_over(Distribution(form, tuple(nodes)).log_density(constant(x)))
    for k in free:
        draws = {str(j): arguments[j] + (j == k) * np.array([0, 1e-6, -1e-6]) for j in free}
        values, slopes = evaluate([total, *gradient(total, [nodes[k]])], draws, 3)
        assert_allclose(slopes[0], (values[1] - values[2]) / 2e-6, rtol=1e-6, atol=1e-7)


def test_the_quantiles_of_a_zero_augmented_gamma():
    assert_allclose(bd.qzagamma2([0.1, 0.65], 0.3, 3, 2), [0, stats.gamma.median(1.5, scale=2)])


@pytest.mark.parametrize("alpha", [-30, -2, 0, 0.1, 5])
def test_the_far_tails_of_a_skew_normal(alpha):
    distribution = Distribution(FORM["dskewnorm"], tuple(map(constant, (0, 1, alpha))))
    for z in (-12, -3, -0.2, -0.002, 0, 1e-5, 0.4):
        top = max(stats.skewnorm.logpdf([z, min(z, -0.1)], alpha))
        steep = 1 + max(0, -z) * (1 + max(alpha, 0) ** 2)
        height = lambda t, z=z, top=top, steep=steep: np.exp(stats.skewnorm.logpdf(z - t / steep, alpha) - top)  # noqa: E731
        area = integrate.quad(height, 0, 60, points=[0.1, 0.4, 1, 5], epsrel=1e-11)[0] / steep
        assert_allclose(distribution.log_tail(constant(z), False).value, top + np.log(area), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("kappa", [1e-6, 0.5, 30, 1e7])
def test_a_von_mises_at_any_concentration(kappa):
    x = 0.3 + np.array([0, 1, -2]) / np.sqrt(1 + kappa)
    assert_allclose(bd.dvonmises(x, 0.3, kappa, log=True), stats.vonmises.logpdf(x, kappa, 0.3), rtol=1e-9)
    assert_allclose(bd.qvonmises(bd.pvonmises(x, 0.3, kappa), 0.3, kappa), x, rtol=1e-8)


def test_the_multinomial_functions():
    assert_allclose(bd.dmultinom([[1, 2, 0]], [2, 5, 3]), stats.multinomial.pmf([1, 2, 0], 3, [0.2, 0.5, 0.3]))
    assert bd.rmultinom(2, [4, 9], [0.2, 0.8], seed=1).sum(1).tolist() == [4, 9]
