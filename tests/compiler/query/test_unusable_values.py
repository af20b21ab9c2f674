"""A value that is missing or not finite is never replaced by another."""

import numpy as np
import pytest

import bayesdsl as bd


@pytest.mark.parametrize(
    "term", ["smooth(log(x), 1, k = 5)", "smooth(log(x), 1, k = 5, by = g)", "bs(log(x), 5) %*% w; w ~ dnorm(0, 1)"]
)
def test_a_curve_of_a_value_that_is_not_finite(term):
    x = np.arange(1.0, 31)
    data, model = {"x": x, "y": np.log(x), "g": np.arange(30) % 2 + 1}, f"y ~ dnorm(mu, 1); mu <- {term}"
    fit = bd.quap(model, data)
    for bad in (0, -1, np.inf):
        with pytest.raises(bd.BayesError, match="row 2"):
            bd.link(fit, {"x": [2, bad], "g": 1})
    with pytest.raises(bd.BayesError, match="row 1"):
        bd.quap(model, data | {"x": x - 1})


@pytest.mark.parametrize("lag", ["x[t - 1]", "z[t - 1]; z <- 1*x"])
def test_a_missing_lagged_predictor_is_refused_where_it_is_needed(lag):
    t = np.arange(1, 9)
    fit = bd.quap(f"y ~ dnorm(mu, 1); mu <- b*{lag}; b ~ dnorm(0, 1)", {"t": t, "x": 100.0 + t, "y": 99.0 + t})
    with pytest.raises(bd.BayesError, match="'x'.*missing.*row 3"):
        bd.link(fit, {"t": t, "x": np.where(t == 3, np.nan, 0)})
    # Nothing looks back at the last row, and the first looks back at the fitted series.
    found = bd.link(fit, {"t": [4, 5, 6], "x": [1, 2, np.nan]}, {"b": 1}, 1, vars="mu")["mu"]
    np.testing.assert_allclose(found, [[103, 1, 2]])
