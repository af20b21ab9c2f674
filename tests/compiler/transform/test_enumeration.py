"""Sums, their slopes, draws and scores against brute force."""

import numpy as np
import pytest
from discrete_models import KINDS, generated
from scipy import special

import bayesdsl as bd
from bayesdsl.compiler.transform.discrete.marginal import marginal
from bayesdsl.fitting.prepare import read_problem
from bayesdsl.posterior.pointwise import observations

each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
A, P = 0.7, 0.35


def at(count):
    return {"a": np.full(count, A), "p": np.full(count, P)}


@each_kind
@pytest.mark.parametrize("seed", range(2))
def test_the_density_is_the_sum_over_every_combination(kind, seed):
    case = generated(kind, seed)
    model = bd.compile_model(case.text, case.data)
    assert model.log_density({"a": A, "p": P}) == pytest.approx(case.log_density(A, P), abs=1e-10)
    x, steps = model.unconstrain({"a": A, "p": P}), 1e-6 * np.eye(2)
    slopes = (model.value_and_grad(x + steps)[0] - model.value_and_grad(x - steps)[0]) / 2e-6
    np.testing.assert_allclose(model.value_and_grad(x)[1], slopes, atol=1e-6)


@each_kind
def test_draws_follow_the_joint_conditional_distribution(kind):
    case, count = generated(kind, 3), 40_000
    program = read_problem(case.text, case.data).program
    draws = marginal(program).completed(program, at(count), count, np.random.default_rng(1))
    drawn = np.hstack([draws[name].reshape(count, -1) for name in case.values])
    found = {tuple(row): n for row, n in zip(*np.unique(drawn, axis=0, return_counts=True), strict=True)}
    counts = np.array([found.get(tuple(np.concatenate(own)), 0) for own in case.combinations()])
    expected = count * special.softmax(case.joint(A, P))
    assert counts[expected > 0].sum() == count
    assert np.all(np.abs(counts - expected) < 4.5 * np.sqrt(expected) + 2)


@each_kind
def test_a_units_score_is_its_likelihood_given_the_other_rows(kind):
    case = generated(kind, 4)
    program = read_problem(case.text, case.data).program
    outcome = next(own for name, own in observations(program).items() if name.split(",")[0] == "y")
    # An unknown that is one in all keeps its draw.
    held = {name: own[0][-1] for name, own in case.values.items() if not program.parameters[name].axes}
    case.values |= {name: [[value]] for name, value in held.items()}
    units, rows = outcome.by_unit(), np.arange(len(case.data["y"]))
    scores = units.matrix(at(1) | {name: np.array([value]) for name, value in held.items()}, 1)[0]
    kept = (~np.isin(rows, outcome.with_their_units([row])) for row in units.rows)
    expected = special.logsumexp(case.joint(A, P)) - [special.logsumexp(case.joint(A, P, own)) for own in kept]
    np.testing.assert_allclose(scores, expected, atol=1e-9)
