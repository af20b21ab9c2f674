"""A category's probability is picked from a wide table without writing out a row for each case."""

import numpy as np
import pytest
from scipy import stats

import bayesdsl as bd
from bayesdsl.compiler.transform.discrete.marginal import continuous
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.compiler.transform.unconstrained import lower
from bayesdsl.fitting.problem import read_problem
from bayesdsl.graph.node import ordered

ROWS, WORDS, TOPICS, TEXTS = 600, 40, 3, 4
RNG = np.random.default_rng(0)
DATA = {"w": RNG.integers(WORDS, size=ROWS) + 1, "doc": np.arange(ROWS) % TEXTS + 1, "K": TOPICS, "V": WORDS}
PHI, THETA = RNG.dirichlet(np.ones(WORDS), TOPICS), RNG.dirichlet(np.ones(TOPICS), TEXTS)
MODEL = """
w ~ dcategorical(phi[z[i], ]); z[i] ~ dcategorical(theta[doc, ])
simplex[K]:theta[doc] ~ ddirichlet(2); simplex[V]:phi[K] ~ ddirichlet(2)
"""


def test_topics_have_the_density_of_their_mixture():
    priors = sum(stats.dirichlet(np.full(len(row), 2)).logpdf(row) for row in [*PHI, *THETA])
    truth = priors + np.log((THETA @ PHI)[DATA["doc"] - 1, DATA["w"] - 1]).sum()
    assert bd.compile_model(MODEL, DATA).log_density({"phi": PHI, "theta": THETA}) == pytest.approx(truth)


def test_no_array_has_a_number_for_each_row_and_word():
    density = lower(continuous(read_problem(MODEL, DATA).program), Options()).log_density
    assert max(node.size for node in ordered([density])) <= ROWS * TOPICS


def test_only_the_rows_that_are_used_must_sum_to_one():
    model = "w ~ dcategorical(P[doc, ]); P <- sqrt(Q); matrix[5, V]:Q ~ dunif(0, 1)"
    compiled, table = bd.compile_model(model, DATA), RNG.dirichlet(np.ones(WORDS), 5)
    truth = np.log(table[DATA["doc"] - 1, DATA["w"] - 1]).sum()
    assert compiled.log_density({"Q": (table * [[1], [1], [1], [1], [0.5]]) ** 2}) == pytest.approx(truth)
    assert compiled.log_density({"Q": (table * [[1], [0.5], [1], [1], [1]]) ** 2}) == -np.inf
