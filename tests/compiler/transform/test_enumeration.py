"""Sums, their slopes, draws and scores against brute force."""

import numpy as np
import pytest
from discrete_models import KINDS, generated
from scipy import special, stats

import bayesdsl as bd
from bayesdsl import switches
from bayesdsl.compiler.transform.discrete.marginal import marginal
from bayesdsl.fitting.problem import read_problem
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


RNG = np.random.default_rng(0)
BIRD, SEASON = np.indices((400, 4)).reshape(2, -1)
ALIVE = np.cumprod((RNG.random((400, 4)) < 0.7) | (np.arange(4) == 0), 1).ravel()
# The last season of every third bird is not in the table.
KEPT = (BIRD % 3 > 0) | (SEASON < 3)
SEEN = {"y": RNG.binomial(1, 0.5 * ALIVE), "bird": BIRD + 1, "t": SEASON + 1, "sex": BIRD % 2}
SEEN = {name: column[KEPT] for name, column in SEEN.items()}
PRIORS = "; c(a, p) ~ dbeta(1, 1)"
RECAPTURE = "y ~ dbern(z[bird, t]*p); z[bird, 1] ~ dbern(1); z[bird, t] ~ dbern(z[bird, t - 1]*a^(1 + sex))" + PRIORS
SHARED_HISTORIES = {
    "chains": RECAPTURE,
    "classes": "y ~ dbern(0.1 + z[bird]*p/t); z[bird] ~ dbern(a)" + PRIORS,
    "two levels": "y ~ dbern(0.1 + z[bird]*u[bird]*p); z[bird] ~ dbern(a); u[bird] ~ dbinom(2, a/(1 + z[bird]))"
    + PRIORS,
}


def chances_of_lifetimes(bird):
    """The joint chance of a bird's sightings and each number of seasons that it may have lived."""
    seen, survival = SEEN["y"][SEEN["bird"] == bird + 1], A ** (1 + bird % 2)
    lived = np.arange(1, len(seen) + 1)
    sightings = stats.bernoulli.pmf(seen, P * (np.arange(len(seen)) < lived[:, None])).prod(1)
    return sightings * survival ** (lived - 1) * np.where(lived < len(seen), 1 - survival, 1)


def test_birds_with_one_history_are_summed_once_and_drawn_apart():
    program, count = read_problem(RECAPTURE, SEEN).program, 2000
    chances = list(map(chances_of_lifetimes, range(400)))
    assert sum(stage.logs.shape[-1] for stage in marginal(program).stages) <= 2 * (2**4 + 2**3)
    density = bd.compile_model(RECAPTURE, SEEN).log_density({"a": A, "p": P})
    assert density == pytest.approx(sum(np.log(x.sum()) for x in chances))
    lived = np.nansum(marginal(program).completed(program, at(count), count, np.random.default_rng(1))["z"], 2)
    means = [x @ np.arange(1, len(x) + 1) / x.sum() for x in chances]
    np.testing.assert_allclose(lived.mean(0), means, atol=0.1)
    unsure = lived[:, lived.std(0) > 0.3]
    assert np.abs(np.triu(np.corrcoef(unsure.T), 1)).max() < 0.12


@pytest.mark.parametrize("name", SHARED_HISTORIES)
def test_merging_histories_changes_neither_the_density_nor_the_scores(name):
    def answers():
        program, model = (
            read_problem(SHARED_HISTORIES[name], SEEN).program,
            bd.compile_model(SHARED_HISTORIES[name], SEEN),
        )
        scores = observations(program)["y"].by_unit().matrix(at(1), 1)[0]
        return marginal(program).stages[0].is_merged, np.hstack([*model.value_and_grad([0.3, -0.8]), scores])

    is_merged, found = answers()
    with switches.disabled("merge_rows"):
        is_merged_anyway, expected = answers()
    assert is_merged and not is_merged_anyway
    np.testing.assert_allclose(found, expected)
