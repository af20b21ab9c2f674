import numpy as np
import pytest

import bayesdsl as bd

X = np.linspace(-1, 1, 12)
MODELS = {
    "normal": ("y ~ dnorm(a + b*x, s); c(a, b) ~ dnorm(0, 1); s ~ dlnorm(0, 0.5)", {"x": X}),
    "binomial": ("y ~ dbinom(5, p); logit(p) <- a + b*x; c(a, b) ~ dnorm(0, 1)", {"x": X, "y": np.zeros(12)}),
    "multilevel": ("y ~ dnorm(a[g], 1); a[g] ~ dnorm(m, s); m ~ dnorm(0, 1); s ~ dexp(1)", {"g": np.arange(12) // 3}),
}


def short_ulam(model, data, seed):
    return bd.ulam(model, data, chains=2, draws=500, seed=seed)


@pytest.mark.parametrize("fitter", [bd.fit, short_ulam])
@pytest.mark.parametrize("name", MODELS)
def test_ranks_are_uniform(name, fitter):
    result = bd.calibrate(*MODELS[name], fitter, n=1000, seed=1)
    table = result.coverage
    assert result.ranks.shape[0] == 1000 and "y" not in "".join(result.ranks)
    assert table["p_uniform"].min() > 0.001 and "look uniform" in repr(result)
    np.testing.assert_allclose(table["90%"], 0.9, atol=0.04)


def test_quap_is_visibly_off_on_a_skewed_posterior():
    result = bd.calibrate(
        "y ~ dnorm(m, s); m ~ dnorm(0, 5); s ~ dlnorm(0, 1)", {"y": [1, 2, 3]}, bd.quap, n=200, seed=1
    )
    assert result.coverage.loc["s", "p_uniform"] < 1e-10 and result.ranks["s"].mean() > 60
    assert "'s' are not uniform" in repr(result) and len(result.plot().axes) >= 2
