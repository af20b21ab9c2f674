import inspect
import pickle

import numpy as np
import pandas as pd
import pytest

import bayesdsl as bd

FUNCTIONS = [name for name in bd.__all__ if inspect.isfunction(getattr(bd, name))]
MEANS = "y ~ dnorm(a[g], 1); a[g] ~ dnorm(0, 100)"
ROWS = pd.DataFrame({"y": [-3.0, 9], "g": pd.Categorical(["low", "high"], ["low", "high"], ordered=True)})


def test_every_function_refuses_an_unknown_keyword():
    for name in FUNCTIONS:
        with pytest.raises(bd.BayesError, match=f"{name} (has no argument 'quux'|needs a fit)"):
            getattr(bd, name)(quux=1)


def test_the_nearest_name_is_offered():
    with pytest.raises(TypeError, match="ulam has no argument 'chain'; did you mean 'chains'"):
        bd.ulam(MEANS, ROWS, chain=2)
    with pytest.raises(bd.BayesError, match="compare has no argument 'fun'; did you mean 'func'"):
        bd.compare(a=bd.quap(MEANS, ROWS), fun=bd.waic)


def test_functions_keep_their_help_and_can_be_sent_to_workers():
    assert "adapt_delta" in inspect.signature(bd.ulam).parameters and "NUTS" in bd.ulam.__doc__
    assert [name for name in FUNCTIONS if pickle.loads(pickle.dumps(getattr(bd, name))) is not getattr(bd, name)] == []


def test_ulam_takes_an_earlier_fit_and_the_arguments_of_stan():
    earlier = bd.ulam(MEANS, ROWS, constraints={"a": "upper=20"}, seed=1, threads=2, refresh=0, cmdstan=True)
    again = bd.ulam(earlier, seed=2)
    assert list(again.coef.index) == ["a[low]", "a[high]"]
    np.testing.assert_allclose(again.coef, [-3, 9], atol=0.1)
    # At the bound, the posterior is half a normal.
    np.testing.assert_allclose(bd.ulam(earlier, ROWS.assign(y=[5, 20]), seed=3).coef, [5, 20 - 0.798], atol=0.1)


def test_the_arguments_of_lme4_are_translated():
    with pytest.raises(bd.BayesError, match=r"fit\(glimmer\(formula, data, family\), data\)"):
        bd.fit("y ~ g", ROWS, family="binomial")
    with pytest.raises(bd.BayesError, match='groups="average"'):
        bd.link(bd.quap(MEANS, ROWS), re_form=None)
