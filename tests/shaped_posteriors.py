"""Small models whose posteriors are skewed, curved or have several modes, with their truth by quadrature.

`shaped_case(name)` gives one of CASES. Positive parameters are integrated over their logs.
"""

from functools import cache, partial

import numpy as np
from exact_models import count_truth
from exact_priors import log_scale_scan, scale_prior
from exact_quadrature import Axis, Case, marginals
from scipy import special


def _real(name, low, high, count=41):
    return Axis(name, np.linspace(low, high, count))


def _positive(name, low=1e-7, high=1e3, count=47):
    return Axis(name, np.linspace(np.log(low), np.log(high), count), np.exp)


def _normal(value, mean, sd):
    """The normal log density, less its constant."""
    return -(((value - mean) / sd) ** 2) / 2 - np.log(sd)


def _exponential(log_value, rate=1):
    """The log density of the log of an exponential variable, less its constant."""
    return log_value - rate * np.exp(log_value)


def _case(title, text, data, log_density, axes):
    """`log_density` is given each coordinate as a column, so that the rows of the data lie across."""
    return Case(title, text, data, lambda: marginals(lambda *z: log_density(*(c[:, None] for c in z))[:, 0], axes))


def _over_rows(terms):
    return terms.sum(1, keepdims=True)


def skew_normal(seed, rows, shape):
    rng, tilt = np.random.default_rng(seed), shape / np.hypot(1, shape)
    y = tilt * np.abs(rng.normal(size=rows)) + np.sqrt(1 - tilt**2) * rng.normal(size=rows)

    def log_density(m, log_s, stretched):
        scores, alpha = (y - m) / np.exp(log_s), np.sinh(stretched)
        likelihood = _over_rows(special.log_ndtr(alpha * scores) - scores**2 / 2 - log_s)
        return likelihood + _normal(m, 0, 5) + _exponential(log_s) + _normal(alpha, 0, 4) + np.log(np.cosh(stretched))

    text = "y ~ dskewnorm(m, s, alpha); m ~ dnorm(0, 5); s ~ dexp(1); alpha ~ dnorm(0, 4)"
    axes = [_real("m", -2, 4, 31), _positive("s", 0.2, 5, 15), Axis("alpha", np.linspace(-4, 4, 33), np.sinh)]
    return _case("a skew-normal sample, with a shoulder where the shape is near 0", text, {"y": y}, log_density, axes)


def banana():
    y = np.random.default_rng(1).normal(1, 2, 30)

    def log_density(a, b):
        return _over_rows(_normal(y, a + b**2, 2)) + _normal(a, 0, 1) + _normal(b, 0.3, 1)

    text, axes = "y ~ dnorm(a + b^2, 2); a ~ dnorm(0, 1); b ~ dnorm(0.3, 1)", [_real("a", -8, 8), _real("b", -5, 5)]
    return _case("only a + b^2 is measured", text, {"y": y}, log_density, axes)


def michaelis_menten():
    x = np.repeat([0.2, 0.5, 1, 1.5, 2], 2)
    y = np.random.default_rng(2).normal(3 * x / (2.5 + x), 0.15)

    def log_density(log_v, log_k, log_s):
        likelihood = _over_rows(_normal(y, np.exp(log_v) * x / (np.exp(log_k) + x), np.exp(log_s)))
        return likelihood + _exponential(log_v, 0.2) + _exponential(log_k, 0.2) + _exponential(log_s)

    text = "y ~ dnorm(V*x/(K + x), s); c(V, K) ~ dexp(0.2); s ~ dexp(1)"
    axes = [_positive("V"), _positive("K"), _positive("s")]
    return _case("doses that stop short of saturation", text, {"y": y, "x": x}, log_density, axes)


def decay():
    t = np.linspace(1, 8, 8)
    y = np.random.default_rng(3).normal(4 * np.exp(-0.5 * t), 0.4)

    def log_density(log_a, log_k, log_s):
        likelihood = _over_rows(_normal(y, np.exp(log_a - np.exp(log_k) * t), np.exp(log_s)))
        return likelihood + _normal(log_a, 1, 1) + _normal(log_k, -1, 1) + _exponential(log_s)

    text = "y ~ dnorm(A*exp(-k*t), s); A ~ dlnorm(1, 1); k ~ dlnorm(-1, 1); s ~ dexp(1)"
    axes = [_positive("A"), _positive("k"), _positive("s")]
    return _case("a decay that is mostly over when it is first seen", text, {"y": y, "t": t}, log_density, axes)


def small_gamma():
    y = np.random.default_rng(4).gamma(2, 1.5, 6)

    def log_density(log_shape, log_rate):
        shape = np.exp(log_shape)
        likelihood = _over_rows(shape * (log_rate + np.log(y)) - np.exp(log_rate) * y - special.gammaln(shape))
        return likelihood + _exponential(log_shape, 0.1) + _exponential(log_rate, 0.1)

    text, axes = "y ~ dgamma(k, r); c(k, r) ~ dexp(0.1)", [_positive("k"), _positive("r")]
    return _case("six gamma values", text, {"y": y}, log_density, axes)


def small_student():
    y = np.array([-0.6, -0.3, 0.1, 0.2, 0.5, 0.9, 3.8, 6.5])

    def log_density(m, log_s, log_nu):
        nu, scores = np.exp(log_nu), (y - m) / np.exp(log_s)
        constant = special.gammaln((nu + 1) / 2) - special.gammaln(nu / 2) - log_nu / 2 - log_s
        likelihood = _over_rows(constant - (nu + 1) / 2 * np.log1p(scores**2 / nu))
        return likelihood + _normal(m, 0, 5) + _exponential(log_s, 0.5) + 2 * log_nu - 0.1 * nu

    text = "y ~ dstudent(nu, m, s); m ~ dnorm(0, 5); s ~ dexp(0.5); nu ~ dgamma(2, 0.1)"
    axes = [_real("m", -15, 15, 61), _positive("s"), _positive("nu")]
    return _case("eight values, of which two may be outliers", text, {"y": y}, log_density, axes)


def near_separation():
    x = np.linspace(-1.5, 2.5, 21)
    y = (x > 0.4).astype(int)
    y[[9, 10]] = 1, 0

    def log_density(a, b):
        return _over_rows(special.log_expit((2 * y - 1) * (a + b * x))) + _normal(a, 0, 10) + _normal(b, 0, 10)

    text = "y ~ dbern(p); logit(p) <- a + b*x; c(a, b) ~ dnorm(0, 10)"
    axes = [_real("a", -60, 60, 121), _real("b", -60, 60, 121)]
    return _case("a logistic regression with one pair out of order", text, {"y": y, "x": x}, log_density, axes)


def eight_schools():
    y, se = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def log_density(mu, log_tau):
        likelihood = _over_rows(_normal(y, mu, np.hypot(se, np.exp(log_tau))))
        return likelihood + _normal(mu, 0, 5) + log_tau - np.log1p(np.exp(2 * log_tau) / 25)

    text = "y ~ dnorm(theta[school], se); theta[school] ~ dnorm(mu, tau); mu ~ dnorm(0, 5); tau ~ dcauchy(0, 5)"
    data, axes = {"y": y, "se": se, "school": np.arange(1, 9)}, [_real("mu", -30, 30), _positive("tau")]
    return _case("Rubin's eight schools", text, data, log_density, axes)


def poisson_groups():
    rng, group = np.random.default_rng(5), np.repeat(np.arange(6), 3)
    x = rng.normal(size=len(group))
    y = rng.poisson(np.exp(0.3 + 0.7 * rng.normal(size=6)[group] + 0.4 * x))
    scale = scale_prior("t", "dexp", 1, log_scale_scan(1, 0.5))
    text = f"y ~ dpois(exp(u[g] + b*x)); u[g] ~ dnorm(a, t); a ~ dnorm(0, 2); b ~ dnorm(0, 1); {scale.line}"
    solve = partial(count_truth, y, None, x, group, (0, 2), (0, 1), scale)
    return Case("six groups of three small counts", text, {"y": y, "x": x, "g": group + 1}, solve)


def absorption(minor_share):
    """Swapping the two rates, and rescaling the volume, gives the same curve. Only the priors tell the modes apart."""
    t = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24])

    def curve(ka, ke, volume):
        # This form has no 0/0 where the rates are equal.
        return 100 / volume * ka * t * np.exp(-np.minimum(ka, ke) * t) * special.exprel(-np.abs(ka - ke) * t)

    y = np.random.default_rng(6).normal(curve(1.0, 0.2, 10), 0.25)
    # The modes have volumes of 10 and 2, and this median gives the second about the share that was asked for.
    centre = round(float(np.log(20) / 2 - special.logit(minor_share) / np.log(5)), 2)

    def log_density(log_ka, log_ke, log_volume):
        likelihood = _over_rows(_normal(y, curve(np.exp(log_ka), np.exp(log_ke), np.exp(log_volume)), 0.25))
        return likelihood + _normal(log_ka, -1, 1) + _normal(log_ke, -1, 1) + _normal(log_volume, centre, 1)

    text = f"""y ~ dnorm(100/V*ka/(ka - ke)*(exp(-ke*t) - exp(-ka*t)), 0.25)
    c(ka, ke) ~ dlnorm(-1, 1); V ~ dlnorm({centre}, 1)"""
    axes = [_positive("ka", 1e-3, 1e2), _positive("ke", 1e-3, 1e2), _positive("V", 1e-2, 1e3)]
    return _case("a one-compartment model whose rates can swap", text, {"y": y, "t": t}, log_density, axes)


def period(jitter):
    """Visits are about 5 days apart, so a period of 12 has an alias at 8.6. Irregular visits weaken the alias."""
    rng = np.random.default_rng(7)
    t = 5 * np.arange(40) + jitter * rng.normal(size=40)
    y = rng.normal(np.sin(2 * np.pi * t / 12 + 1), 0.5)

    def days(log_odds):
        return 6 + 24 * special.expit(log_odds)

    def log_density(log_odds, a, b):
        angle = 2 * np.pi * t / days(log_odds)
        likelihood = _over_rows(_normal(y, a * np.sin(angle) + b * np.cos(angle), 0.5))
        uniform = special.log_expit(log_odds) + special.log_expit(-log_odds)
        return likelihood + uniform + _normal(a, 0, 1) + _normal(b, 0, 1)

    text = "y ~ dnorm(a*sin(2*pi*t/P) + b*cos(2*pi*t/P), 0.5); c(a, b) ~ dnorm(0, 1); P ~ dunif(6, 30)"
    axes = [Axis("P", np.linspace(-7, 7, 701), days), _real("a", -2, 2, 9), _real("b", -2, 2, 9)]
    return _case("a rhythm with sharp, separate peaks", text, {"y": y, "t": t}, log_density, axes)


CASES = {
    "skew_normal_weak": partial(skew_normal, seed=1, rows=60, shape=2),
    "skew_normal_shoulder": partial(skew_normal, seed=3, rows=150, shape=2),
    "skew_normal_thin_shoulder": partial(skew_normal, seed=2, rows=150, shape=2),
    "banana": banana,
    "michaelis_menten": michaelis_menten,
    "decay": decay,
    "small_gamma": small_gamma,
    "small_student": small_student,
    "near_separation": near_separation,
    "eight_schools": eight_schools,
    "poisson_groups": poisson_groups,
    "absorption_80_20": partial(absorption, minor_share=0.2),
    "absorption_97_3": partial(absorption, minor_share=0.03),
    "period": partial(period, jitter=1.5),
    "period_aliased": partial(period, jitter=0),
}


@cache
def shaped_case(name):
    """The case with this name. It is kept, so that its truth is worked out once."""
    return CASES[name]()
