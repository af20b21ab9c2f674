"""A survival model with frailty, on simulated data. Of the peers, only stanli runs it."""

import numpy as np


def frailty(shared, rng, rows=10_000, wards=200):
    ward, x = np.arange(rows) % wards, rng.standard_normal(rows)
    life = np.exp(rng.normal(2, 0.4, wards)[ward] + 0.5 * x) * rng.weibull(1.4, rows)
    followed = rng.uniform(2, 25, rows)
    text = """
    days ~ dweibull(k, scale) & censored(right = died == 0)
    log(scale) <- a[ward] + b*x
    a[ward] ~ dnorm(a0, tau)
    a0 ~ dnorm(2, 1); b ~ dnorm(0, 1); k ~ dlnorm(0, 0.5); tau ~ dexp(2)
    """
    return text, {"days": np.minimum(life, followed), "died": (life < followed) * 1, "ward": ward + 1, "x": x}


MODELS = [frailty]
PARAMETERS = {"frailty": "a a0 b k tau"}
