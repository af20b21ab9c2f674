"""Stochastic volatility (Kim, Shephard and Chib 1998), on simulated returns. Of the peers, only stanli runs it."""

import numpy as np
from scipy import signal


def volatility(shared, rng, steps=1000):
    log_variance = -1 + signal.lfilter([0.25], [1, -0.95], rng.standard_normal(steps))
    text = """
    y ~ dnorm(0, exp(h[t]/2))
    h[1] ~ dnorm(mu, sigma/sqrt(1 - phi^2))
    h[t] ~ dnorm(mu + phi*(h[t - 1] - mu), sigma)
    mu ~ dcauchy(0, 10); phi ~ dunif(-1, 1); sigma ~ dhalfcauchy(0, 5)
    """
    return text, {"y": rng.normal(0, np.exp(log_variance / 2)), "t": np.arange(1, steps + 1)}


MODELS = [volatility]
PARAMETERS = {"volatility": "h mu phi sigma"}
