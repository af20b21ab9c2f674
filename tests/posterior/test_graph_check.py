"""A model against a causal graph, and a model's own graph."""

import numpy as np
import pytest
from random_graphs import adjustment_criterion, linear_system, random_dag, subsets

import bayesdsl as bd
from bayesdsl.distributions.mean_arguments import mean_arguments
from bayesdsl.distributions.table import DISTRIBUTIONS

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
    return columns | {"n": rng.integers(5, 9, 20), "k": rng.integers(0, 5, 20), "g": g, "high": g**2, "s": g % 2}


FORK, PIPE = "x <- z -> y; x -> y", "x -> m -> y; x -> y"


@pytest.mark.filterwarnings("ignore:.*no line covers some rows")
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
        ("y ~ dnorm(a + b*x, n)", "x <- n -> y; x -> y", "confounder 'n'.*cannot move the mean"),
        ("y ~ dstudent(4, a*x, exp(b*z))", FORK, "confounder 'z'"),
        ("n ~ dgamma2(exp(a*x), exp(b*z))", "x <- z -> n; x -> n", "confounder 'z'"),
        ("y ~ dnorm(a*x + e[g], 1); e[g] ~ dnorm(b, 1 + high)", "x <- high -> y; {x g} -> y", "confounder 'high'"),
        ("y ~ dnorm(a*x + b*z, exp(b*z))", FORK, None),
        ("y ~ dnorm(a*x, exp(b*z))", "{x z} -> y", None),
        ("y ~ dnorm(a*x, exp(b*m))", PIPE, "mediator 'm'"),
        ("y ~ dnorm(a, exp(b*x))", "x -> y", "leaves out 'x'"),
        ("n ~ dlnorm(a*x, exp(b*z))", "x <- z -> n; x -> n", None),
        ("log(n) ~ dnorm(a*x, exp(b*z))", "x <- z -> n; x -> n", None),
        ("y ~ dnorm(a + b*x, 1) & weights(k)", "x -> y; {x y} -> k", "collider 'k'"),
        ("y ~ dnorm(a + b*x, 1) & weights(w); w <- 1/n", "x -> y -> n", "descendant of the outcome"),
        ("y ~ dnorm(a + b*x, 1) & weights(y > 0)", "x -> y", "selects its rows by 'y'"),
        ("y ~ dnorm(a + b*x, 1) & weights(n)", "x <- n -> y; x -> y", "confounder 'n'"),
        ("y ~ dnorm(a + b*x, 1) & weights(n)", "n <- x -> y", None),
        ("y ~ dnorm(a + b*x, 1) & weights(n)", "x -> y", None),
        ("y ~ dnorm(a*x, 1) & weights(n); n ~ dpois(exp(b*x))", "x -> n -> y; x -> y", "mediator 'n'"),
        ("y ~ dnorm(a*x + b*n, 1) & weights(n); n ~ dpois(exp(b*x))", "x -> n -> y; x -> y", None),
        ("y ~ dnorm(a*x + b*m, 1); m ~ dnorm(a*x, 1) & weights(k)", PIPE + "; m -> k", "descendant of the mediator"),
        ("y | s == 1 ~ dnorm(a + b*x, 1)", "x -> y; {x y} -> s", "collider 's'"),
        ("y | s == 1 ~ dnorm(a + b*x, 1)", "x <- s -> y; x -> y", None),
        ("y | z > 0 ~ dnorm(a + b*x, 1)", FORK, "confounder 'z'"),
        ("y | z > 0 ~ dnorm(a*z + b*x, 1)", FORK, None),
        ("y | s > 0 ~ dnorm(a + b*x, 1); y | s <= 0 ~ dnorm(b*x, 1)", "x <- s -> y; x -> y", None),
        ("y | s == 1 ~ dnorm(a + b*x, 1); y | s == 0 ~ dnorm(a + b*x, 2)", "x <- s -> y; x -> y", "confounder 's'"),
        ("y ~ dnorm(a*x + b*m + a*q, 1); m ~ dnorm(a*x, 1)", PIPE + "; m -> q", None),
        ("y ~ dnorm(a*x + b*m + a*q, 1); m ~ dnorm(a*x, 1)", PIPE + "; m -> q -> y", "mediator 'q'"),
        ("y ~ dnorm(a*x + b*m + a*q, 1); m ~ dnorm(a*x, 1)", PIPE + "; m -> q <-> y", "identify"),
        ("y ~ dnorm(a*x + b*q, 1)", PIPE + "; m -> q", "descendant of the mediator"),
    ],
)
def test_what_a_model_conditions_on(data, model, graph, words):
    fit = bd.quap(f"{model}; c(a, b) ~ dnorm(0, 1)", data)
    if words is None:
        assert bd.contrast(fit, ON, OFF, 5, dag=graph, seed=1) == bd.contrast(fit, ON, OFF, 5, seed=1)
    else:
        with pytest.raises(bd.BayesError, match=words):
            bd.contrast(fit, ON, OFF, 5, dag=graph)


@pytest.mark.parametrize(
    ("name", "places"),
    [
        ("dnorm", {0}), ("dhalfnorm", {0, 1}), ("dlnorm", {0, 1}), ("dstudent", {1}), ("dgamma2", {0}), ("dbeta2", {0}),
        ("dbetabinom", {0, 1}), ("dgampois", {0}), ("dzipois", {0, 1}), ("dweibull", {0, 1}), ("dordlogit", {0, 1}),
        ("dcategorical", {0}), ("multi_normal", {0}), ("multi_student_t", {1}), ("dzagamma2", {0, 1}),
    ],
)  # fmt: skip
def test_the_arguments_that_move_a_mean(name, places):
    assert mean_arguments(DISTRIBUTIONS[name][0]) == places


def test_every_distribution_with_arguments_has_one_that_moves_its_mean():
    forms = [(name, form) for name, forms in DISTRIBUTIONS.items() for form in forms]
    assert {name for name, form in forms if form.parameters and not mean_arguments(form)} == {"dt"}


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
