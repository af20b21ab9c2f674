"""A model against a causal graph, and a model's own graph."""

import numpy as np
import pytest
from random_graphs import adjustment_criterion, linear_system, random_dag, subsets

import bayesdsl as bd

ON, OFF = {"x": 1}, {"x": 0}


def test_exactly_the_adjustment_sets_pass_and_they_recover_the_effect():
    passed = refused = 0
    for seed in range(25):
        graph = random_dag(seed, size=5)
        vertices, _, totals = linear_system(graph, seed)
        values = np.random.default_rng(seed).normal(size=(2000, len(vertices))) @ totals
        data = {name: values[:, vertices.index(name)] for name in graph.observed}
        is_valid = adjustment_criterion(graph.network, ["X"], ["Y"])
        for given in subsets(graph.observed - {"X", "Y"}):
            names = ["X", *sorted(given)]
            mean, priors = " + ".join(f"b{x}*{x}" for x in names), "; ".join(f"b{x} ~ dnorm(0, 9)" for x in names)
            fit = bd.quap(f"Y ~ dnorm({mean}, s); {priors}; s ~ dexp(1)", data)
            if is_valid(given):
                effect, passed = bd.contrast(fit, {"X": 1}, {"X": 0}, 200, dag=graph, seed=1)["Y"], passed + 1
                assert abs(effect.mean() - totals[vertices.index("X"), vertices.index("Y")]) < 4.5 * effect.std()
            else:
                refused += 1
                with pytest.raises(bd.BayesError, match="does not identify"):
                    bd.slopes(fit, "X", 10, dag=graph)
    assert min(passed, refused) > 20


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=20) for name in ("x", "y", "z", "m", "q")}
    g = np.arange(20) % 4
    return columns | {"n": rng.integers(5, 9, 20), "k": rng.integers(0, 5, 20), "g": g, "high": g**2}


FORK, PIPE = "x <- z -> y; x -> y", "x -> m -> y; x -> y"


@pytest.mark.parametrize(
    ("model", "graph", "words"),
    [
        ("y ~ dnorm(mu, 1); mu <- a*x + b*s; s <- standardize(z)", FORK, None),
        ("y ~ dnorm(a*x + b*s, 1); s <- standardize(q)", "x <- s -> y; x -> y", None),
        ("y ~ dnorm(a*x + b*mean(z), 1)", FORK, "confounder 'z'"),
        ("y ~ dnorm(a*x + b*q, 1)", "x -> y", "no variable 'q'"),
        ("y ~ dnorm(a*x + b, n)", "x -> y", None),
        ("log(k + 1) ~ dnorm(a*x + b, 1)", "x -> k", None),
        ("k ~ dbinom(n, inv_logit(a*x + b))", "x -> k", None),
        ("k ~ dbinom(n, inv_logit(a*x + b))", "x -> n -> k", "mediator 'n'"),
        ("k ~ dpois(r); log(r) <- log(n) + a*x + b", "x -> k", None),
        ("k ~ dpois(n*r); log(r) <- a*x + b", "x -> k", None),
        ("y ~ dnorm(a*x + e[g], 1); e[g] ~ dnorm(b*high, 1)", "x <- high -> y; x -> y; g -> y", None),
        ("y ~ dnorm(a*x + b*m, 1)", PIPE, "mediator 'm'"),
        ("y ~ dnorm(a*x + b*m, 1); m ~ dnorm(a*x, 1)", PIPE, None),
        ("y ~ dnorm(b*m, 1); m ~ dnorm(a*x, 1)", PIPE, "'y' leaves out 'x'"),
        ("y ~ dnorm(b*m, 1); m ~ dnorm(a*x, 1)", "x -> m -> y", None),
        ("y ~ dnorm(b*m + a*z, 1); m ~ dnorm(a*x, 1)", "x -> m -> y; x <- z -> y", None),
        ("y ~ dnorm(b*m + a*z, 1); m ~ dnorm(a*x, 1)", "x -> m -> y; x <- z -> y; z -> m", "'m' leaves out 'z'"),
        ("y ~ dnorm(b*m + a*x, 1); m ~ dnorm(a*x, 1)", "x -> m -> y; x <-> y", "unobserved confounder"),
        ("y ~ dnorm(a*x + b*z, 1); z ~ dnorm(a, 1)", FORK, None),
        ("y ~ dnorm(a + b, 1); m ~ dnorm(a*x, 1)", PIPE, "'y' leaves out"),
        ("y ~ dnorm(a*x + b*z, 1); z ~ dnorm(a*x, 1)", FORK, "confounder 'z'"),
        ("c(y, x) ~ multi_normal(c(a*x, b*q), diag_matrix(c(1, 1)))", "q -> x -> y; x <-> y", None),
        ("c(y, x) ~ multi_normal(c(a*x, b*q), diag_matrix(c(1, 1)))", "y <- q -> x -> y; x <-> y", "identify"),
        ("y ~ dnorm(a*x + u, 1); z ~ dnorm(u, 1); vector[20]:u ~ dnorm(b, 1)", "x <- u -> {y z}; x -> y", None),
        ("y ~ dnorm(a*x + u, 1); vector[20]:u ~ dnorm(b, 1)", "x <- u -> y; x -> y", "confounder 'u'"),
    ],
)
def test_what_a_model_conditions_on(data, model, graph, words):
    fit = bd.quap(f"{model}; c(a, b) ~ dnorm(0, 1)", data)
    if words is None:
        assert bd.contrast(fit, ON, OFF, 5, dag=graph, seed=1) == bd.contrast(fit, ON, OFF, 5, seed=1)
    else:
        with pytest.raises(bd.BayesError, match=words):
            bd.contrast(fit, ON, OFF, 5, dag=graph)


def test_a_mediator_that_is_held_is_intervened_on(data):
    fit, sides = bd.quap("y ~ dnorm(a*x + b*m, 1); c(a, b) ~ dnorm(0, 1)", data), (ON | {"m": 0}, OFF | {"m": 0})
    assert bd.contrast(fit, *sides, dag=PIPE)["y"].mean() == pytest.approx(fit.coef["a"], abs=0.02)
    with pytest.raises(bd.BayesError, match="unobserved confounder"):
        bd.contrast(fit, *sides, dag=PIPE + "; m <-> y")


def test_a_models_own_graph(data):
    model = """
        y ~ dnorm(mu, 1); mu <- e[g] + a*standardize(x) + b*u; e[g] ~ dnorm(a*high, 1)
        m ~ dnorm(u, 1); vector[20]:u ~ dnorm(a*z, 1); c(a, b) ~ dnorm(0, 1)
    """
    expected = bd.dag("{g high x u} -> y; z -> u -> m; u [unobserved]")
    assert bd.dag(model, data) == bd.dag(bd.quap(model, data)) == expected
    with pytest.raises(bd.BayesError, match="data="):
        bd.dag(model)
