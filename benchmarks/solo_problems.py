"""Models that only bayesdsl is timed on, each with simulated data."""

import numpy as np
from problems import coin_flips, smooth_field


def many_predictors(shared, rng):
    predictors = rng.standard_normal((2000, 200))
    text = "y ~ dnorm(a + X %*% b, sigma); vector[200]:b ~ dnorm(0, 1); a ~ dnorm(0, 2); sigma ~ dexp(1)"
    return text, {"y": rng.normal(predictors @ rng.normal(0, 0.3, 200)), "X": predictors}


def latent_process(shared, rng):
    distances, field = smooth_field(rng, 100)
    text = """
    y ~ dpois(exp(a + k[site]))
    vector[site]:k ~ multi_normal(0, K)
    K <- cov_GPL2(D, etasq, rhosq, 0.01)
    a ~ dnorm(0, 2)
    etasq ~ dexp(1)
    rhosq ~ dlnorm(-1, 1)
    """
    return text, {"y": rng.poisson(np.exp(1.5 + field)), "site": np.arange(1, 101), "D": distances}


def social_relations(shared, rng):
    """Gifts both ways in each pair of 25 households."""
    first, second = np.triu_indices(25, 1)
    giving, receiving = rng.multivariate_normal([0, 0], [[0.6, -0.15], [-0.15, 0.2]], 25).T
    ties = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], len(first))
    text = """
    ab ~ dpois(exp(a + gr[first, 1] + gr[second, 2] + ties[dyad, 1]))
    ba ~ dpois(exp(a + gr[second, 1] + gr[first, 2] + ties[dyad, 2]))
    matrix[25, 2]:gr ~ multi_normal(0, Rho_gr, sigma_gr)
    matrix[300, 2]:ties ~ multi_normal(0, Rho_ties, c(sigma_ties, sigma_ties))
    a ~ dnorm(0, 1)
    Rho_gr ~ dlkjcorr(4)
    Rho_ties ~ dlkjcorr(4)
    sigma_gr ~ dexp(1)
    sigma_ties ~ dexp(1)
    """
    ab = rng.poisson(np.exp(0.5 + giving[first] + receiving[second] + ties[:, 0]))
    ba = rng.poisson(np.exp(0.5 + giving[second] + receiving[first] + ties[:, 1]))
    return text, {"ab": ab, "ba": ba, "first": first + 1, "second": second + 1, "dyad": np.arange(1, len(ab) + 1)}


def censored(shared, rng, family):
    x, limit = rng.standard_normal(200), rng.exponential(6, 200)
    days = rng.gamma(2, np.exp(0.3 * x))
    text = f"""
    days | ended == 1 ~ {family}(shape, scale)
    days | ended == 0 ~ custom({family}_lccdf(!Y | shape, scale))
    log(scale) <- a + b*x
    c(a, b) ~ dnorm(0, 1)
    shape ~ dlnorm(0, 1)
    """
    return text, {"days": np.minimum(days, limit), "ended": (days < limit).astype(int), "x": x}


def grouped_logistic(shared, rng, rows):
    groups = rows // 100
    group, (x1, x2) = rng.permutation(np.arange(rows) % groups), rng.standard_normal((2, rows))
    text = """
    y ~ dbern(p)
    logit(p) <- a[group] + b1*x1 + b2*x2
    a[group] ~ dnorm(a_bar, tau)
    c(a_bar, b1, b2) ~ dnorm(0, 1)
    tau ~ dexp(1)
    """
    y = coin_flips(rng, rng.normal(-0.3, 0.7, groups)[group] + 0.5 * x1 - 0.3 * x2)
    return text, {"y": y, "group": group + 1, "x1": x1, "x2": x2}


def regression(shared, rng):
    x1, x2 = rng.standard_normal((2, 10_000))
    text = "y ~ dnorm(mu, sigma); mu <- a + b1*x1 + b2*x2; c(a, b1, b2) ~ dnorm(0, 1); sigma ~ dexp(1)"
    return text, {"y": rng.normal(0.5 + 0.3 * x1 - 0.2 * x2), "x1": x1, "x2": x2}
