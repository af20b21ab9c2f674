import numpy as np
import pytest

import bayesdsl as bd

DATA = {
    "y": [0, 1, 1, 0],
    "k": [0, 2, 1, 5],
    "x": [0.5, 1, 2, 3],
    "g": [1, 2, 3, 3],
    "h": [1, 2, 1, 2],
    "j": [3, 3, 2, 1],
}


def compiled(lines, data=DATA):
    return bd.compile_model(f"{lines}; a ~ dnorm(0, 1)", data)


@pytest.mark.parametrize(
    ("term", "fix"),
    [
        ("(1|g)", r"write u\[g\], with u\[g\] ~ dnorm"),
        ("(1 + x | g)", r"write u\[g\] \+ v1\[g\]\*x, with c\(u, v1\)\[g\] ~ multi_normal"),
        ("(0 + x|g)", r"write v1\[g\]\*x, with v1\[g\] ~"),
        ("(x|g)", r"u\[g\] \+ v1\[g\]\*x"),
    ],
)
def test_a_bar_term_shows_its_fix(term, fix):
    with pytest.raises(bd.ModelError, match=fix):
        compiled(f"x ~ dnorm(a + {term}, 1)")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("x | k ~ dnorm(a, 1)", "the condition 'k' must be 0 or 1"),
        ("x | 2*y ~ dnorm(a, 1)", "must be 0 or 1"),
        ("x ~ dnorm(a + b[h], 1); b[g] ~ dnorm(0, 1)", r"is by 'g', but it is used only as 'b\[h\]'"),
    ],
)
def test_slips_that_are_errors(lines, message):
    with pytest.raises(bd.ModelError, match=message):
        compiled(lines)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("y ~ dbern(p); logit(p) <- inv_logit(a)", "link is applied twice"),
        ("y ~ binomial_logit(1, q); q <- p; probit(p) <- a", "link is applied twice"),
        ("k ~ dpois(exp(l)); log(l) <- a", "link is applied twice"),
        ("g ~ categorical_logit(softmax(0, a, 1))", "link is applied twice"),
        ("k | k > 1 ~ dpois(exp(a))", "no line covers some rows where 'k' was observed: 2 in all"),
    ],
)
def test_slips_that_get_a_warning(lines, message):
    with pytest.warns(bd.BayesWarning, match=message):
        compiled(lines)


@pytest.mark.parametrize(
    "lines",
    [
        "x ~ dnorm(a*(y | k > 1) + a*(y | y), 1)",
        "x ~ dnorm(a + b[j], 1); b[g] ~ dnorm(0, 1)",
        "x ~ dnorm(a + b[h] - b[g], 1); b[g] ~ dnorm(0, 1)",
        "x ~ dnorm(exp(exp(a)), 1)",
        "k ~ dpois(l); log(l) <- -exp(a)",
        "y ~ dbern(p); logit(p) <- a*inv_logit(x)",
        "gappy | y ~ dpois(exp(a))",
    ],
)
def test_what_only_looks_like_a_slip(lines):
    assert compiled(lines, DATA | {"gappy": [np.nan, 1, 2, -99]}).size
