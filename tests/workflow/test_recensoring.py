"""calibrate censors its fake data, or refuses."""

import numpy as np
import pytest

import bayesdsl as bd

RNG = np.random.default_rng(1)
Y, LIMIT = RNG.lognormal(size=30), RNG.uniform(0.3, 2, 30)
PRIORS = "; a ~ dnorm(0, 0.5); s ~ dlnorm(0, 0.2)"
SCHEMES = {
    "right = lost": {"y": np.minimum(Y, LIMIT), "lost": Y > LIMIT},
    "right = y >= 2, left = y <= 0.7": {"y": np.clip(Y, 0.7, 2)},
    "upper = top": {"y": np.floor(Y), "top": np.floor(Y) + 1},
}


@pytest.mark.parametrize("sides", SCHEMES)
def test_ranks_are_uniform(sides):
    result = bd.calibrate(f"y ~ dlnorm(a, s) & censored({sides}){PRIORS}", SCHEMES[sides], n=60, seed=1)
    assert not result.failed and result.coverage["p_uniform"].min() > 0.005


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("y ~ dlnorm(a, s) & weights(1 + lost)", "weighted"),
        ("y ~ dlnorm(a*lost, s) & censored(right = lost)", "another use"),
        ("z ~ dlnorm(a*y, s) & censored(right = lost)", "real values"),
    ],
)
def test_what_cannot_be_faked_is_refused(line, reason):
    with pytest.raises(bd.BayesError, match=reason):
        bd.calibrate(line + PRIORS, SCHEMES["right = lost"], n=1)
