import matplotlib.pyplot as plt
import numpy as np
from compiling import fit_at
from numpy.testing import assert_allclose

import bayesdsl as bd


def drawn(ax, role):
    found = [line.get_xydata() for line in ax.lines if line.get_gid() == role]
    plt.close(ax.figure)
    return found


def test_the_path_runs_through_gaps_and_on_to_the_forecast():
    text = "y ~ dpois(exp(z[year])); z[min(year)] ~ dnorm(0, 1); z[year] ~ dnorm(b*z[year - 1], 1e-9); b ~ dflat()"
    m = fit_at(text, {"y": [1, 5], "year": [2000, 2002]}, b=0.5, z=[0, 1, 2])
    (path,) = drawn(bd.plot_fit(m, "year", xlim=(2000, 2004)), "mean")
    assert_allclose(path, np.c_[2000:2005, np.exp([0, 1, 2, 1, 0.5])], rtol=1e-6)


def test_each_series_has_its_own_steps_and_predictors():
    data = {"y": [1.0, 2, 4, 10, 20], "x": [0, 1, 2, 3, 4], "g": list("aaabb"), "t": [1, 2, 3, 2, 3]}
    m = fit_at("y[g, t] ~ dnorm(y[g, t - 1] + b*x, 1e-9); b ~ dflat()", data, b=1)
    paths = drawn(bd.plot_fit(m, "t", xlim=(1, 5)), "mean")
    assert_allclose([path[:, 1] for path in paths], [[np.nan, 2, 4, 6, 8], [np.nan, np.nan, 14, 22, 24]])
    assert drawn(bd.plot_fit(m, "t", at={"g": "b"}), "data")[0].tolist() == [[2, 10], [3, 20]]
