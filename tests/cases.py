"""Models and exact answers that several test files share."""

import numpy as np

LINE = """
height ~ dnorm(mu, sigma)
mu <- a[sex] + b*(weight - mean(weight))
a[sex] ~ dnorm(160, 20)
b ~ dlnorm(0, 1)
sigma ~ dunif(0, 50)
"""

# With its noise known, this model's posterior is exactly Gaussian.
KNOWN_NOISE = "y ~ dnorm(mu, 2); mu <- a + b*x; a ~ dnorm(0, 10); b ~ dnorm(0, 10)"

GROUPS = """
y ~ dnorm(a[g], se)
a[g] ~ dnorm(centre, spread)
centre ~ dnorm(0, 5)
spread ~ dexp(0.5)
"""


def line_data(rows=40, seed=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(1, 1, rows)
    return {"x": x, "y": 1 + 2 * x + rng.normal(0, 2, rows)}


def gaussian_posterior(design, y, noise, prior_sd):
    """The mean and covariance of a linear model's coefficients, for normal priors at 0."""
    prior_sd = np.broadcast_to(prior_sd, design.shape[1])
    scaled = design * prior_sd
    covariance = np.linalg.inv(scaled.T @ scaled / noise**2 + np.eye(len(prior_sd))) * np.outer(prior_sd, prior_sd)
    return covariance @ design.T @ y / noise**2, covariance


def known_noise_posterior(data):
    return gaussian_posterior(np.column_stack([np.ones(len(data["x"])), data["x"]]), data["y"], 2, 10)


def group_data(se, groups=8, seed=3):
    rng = np.random.default_rng(seed)
    return {"g": np.arange(groups), "se": np.full(groups, se), "y": rng.normal(1, np.hypot(2, se), groups)}


def spread_posterior(data):
    """For GROUPS: values of `spread` and their weights, with everything else integrated out."""
    spread = np.linspace(0.0005, 25, 25_000)
    y, variance = data["y"], data["se"][0] ** 2 + spread**2
    total = variance + 25 * len(y)
    logs = -0.5 * (np.sum((y - y.mean()) ** 2) / variance + len(y) * y.mean() ** 2 / total)
    logs -= 0.5 * ((len(y) - 1) * np.log(variance) + np.log(total)) + 0.5 * spread
    weights = np.exp(logs - logs.max())
    return spread, weights / weights.sum()


def moments(values, weights):
    mean = values @ weights
    return mean, np.sqrt((values - mean) ** 2 @ weights)


def assert_draws_match(draws, law, effective=1000, shares=(0.025, 0.25, 0.5, 0.75, 0.975)):
    """The draws' shares below the law's quantiles, within 4.5 standard errors."""
    for share in shares:
        found = np.mean(draws < law.ppf(share))
        assert abs(found - share) < 4.5 * np.sqrt(share * (1 - share) / effective), (share, found)
