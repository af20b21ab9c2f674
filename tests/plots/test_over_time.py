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


def test_a_season_goes_on_repeating_through_gaps_and_the_forecast():
    text = "y ~ dnorm(z[t] + s[season] + b*pulse, 1); z[1] ~ dnorm(0, 1); z[t] ~ dnorm(z[t - 1], 1e-9)"
    t = np.delete(np.arange(1, 11), 4)
    data = {"y": 0.0 * t, "t": t, "season": np.array(list("cab"))[t % 3], "pulse": 9.0 * (t == 7)}
    m = fit_at(text + "; s[season] ~ dflat(); b ~ dflat()", data, z=np.zeros(10), s=[10, 20, 30], b=1)
    ax = bd.plot_fit(m, "t", xlim=(1, 14))
    pulse = [0, 0, 0, 0, 1, 0, 9, 0, 0, 0, 1, 1, 1, 1]
    assert_allclose(drawn(ax, "mean")[0][:, 1], np.resize([10, 20, 30], 14) + pulse, atol=1e-6)


def test_a_predictor_of_the_series_keeps_its_own_value_in_the_forecast():
    data = {"y": [0.0, 1, 0, 5], "x": [1, 1, 5, 5], "g": list("aabb"), "t": [1, 2, 1, 2]}
    m = fit_at("y[g, t] ~ dnorm(y[g, t - 1] + b*x, 1e-9); b ~ dflat()", data, b=1)
    assert_allclose([path[1:, 1] for path in drawn(bd.plot_fit(m, "t", xlim=(1, 4)), "mean")], [[1, 2, 3], [5, 10, 15]])
