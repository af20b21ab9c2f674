"""Fitting effects that have three axes, and a correlation matrix for each label of the first."""

from dataclasses import replace

import numpy as np
import pytest

from bayesdsl.compiler.ir.dims import Dim, shape_of
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.simulate import Simulation
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.query.measurements import Measured
from bayesdsl.compiler.transform.gaussian.reparameterise import PseudoData
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.compiler.transform.unconstrained import unconstrain
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.fitting.fit import fit_problem
from bayesdsl.fitting.problem import fitting_problem
from bayesdsl.fitting.search.effects import effects_of
from bayesdsl.fitting.search.exploration import explore
from bayesdsl.fitting.search.modes import lowered_density
from bayesdsl.fitting.search.pseudo_data import no_pseudo_data
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import constant, placeholder
from bayesdsl.posterior.predict.informing import measured_draws, units_of

FIRST, SECOND = Dim(2), Dim(3)


def variable(name, axes, form, arguments, span, structure=None):
    return Variable(
        placeholder(name, shape_of(axes)), axes, Distribution(form, arguments), span, (name,), None, structure
    )


def problem_of(size):
    """v[g, h, ] ~ multi_normal(0, R[g], s), with each row's mean the product of its v and its predictors."""
    rng, cell = np.random.default_rng(0), np.arange(48) % 6
    problem = fitting_problem("y ~ dnorm(s, 1); s ~ dlnorm(0, 0.3)", {"y": rng.normal(size=48)}, None, None)
    (s,), (term,), last = problem.program.variables, problem.program.terms, Dim(size)
    rho = variable("R", (FIRST, last, last), DISTRIBUTIONS["dlkjcorr"][0], (constant(4),), s.span, "corr_matrix")
    arguments = constant(0), arrays.add_axis(rho.node, 1), s.node
    v = variable("v", (FIRST, SECOND, last), DISTRIBUTIONS["multi_normal"][1], arguments, s.span)
    picked = arrays.take(arrays.reshape(v.node, (6, size)), cell)
    mu = arrays.sum_over(picked * constant(rng.normal(size=(48, size))), -1)
    term = replace(term, distribution=replace(term.distribution, written=(mu, constant(1))))
    parameters = {x.key: Value(x.node, x.axes, x.span) for x in (s, rho, v)}
    return replace(
        problem, program=replace(problem.program, variables=[s, rho, v], terms=[term], parameters=parameters)
    )


@pytest.mark.parametrize("size", [2, 4, 9])
def test_the_density_is_the_plain_one_times_the_jacobian(size):
    problem, rng = problem_of(size), np.random.default_rng(1)
    empty = no_pseudo_data(problem.program, effects_of(problem.program))["v"]
    roots = rng.normal(size=empty.precision.shape)
    precision = np.einsum("ikg,jkg->ijg", roots, roots) if size == 2 else roots**2
    pseudo_data = {"v": PseudoData(precision, rng.normal(size=empty.shift.shape), empty.pull)}
    (ours, density), (plain, plain_density) = (
        lowered_density(problem, Options(pseudo_data=e)) for e in (pseudo_data, {})
    )
    x, step = rng.normal(0, 0.3, ours.size), 1e-5 * np.eye(ours.size)
    points = np.vstack([x, x + step, x - step])
    moved = unconstrain(plain, problem.program.variable_draws(ours.constrain(points)), len(points))
    log_jacobian = np.linalg.slogdet((moved[1 : 1 + ours.size] - moved[1 + ours.size :]) / 2e-5)[1]
    assert density.values(x[None]) == pytest.approx(plain_density.values(moved[:1]) + log_jacobian, abs=1e-5)


def test_under_a_gaussian_outcome_the_scores_are_standard_normal():
    found, rng = explore(problem_of(2)), np.random.default_rng(1)
    (effect,), points = found.lowered.effects, found.origin.point + rng.normal(0, 0.5, (5, found.density.size))
    place = found.lowered.places[effect]
    np.testing.assert_allclose(found.density.gradients(points)[1][:, place], -points[:, place], atol=1e-6)


@pytest.mark.parametrize("size", [2, 4])
def test_it_is_fitted_and_simulated(size):
    problem, rng = problem_of(size), np.random.default_rng(1)
    draws, variables = fit_problem(problem, rng, 1000).posterior.draws, problem.program.variables
    assert draws["R"].shape[1:] == (2, size, size) and np.all(np.linalg.eigvalsh(draws["R"]) > 0)
    (prior,) = Simulation([variables[-1].node], variables).run({}, 5000, rng)
    assert prior.var() == pytest.approx(np.exp(0.18), rel=0.05) and draws["v"].var() < prior.var() / 2


def test_an_unknown_with_three_axes_is_drawn_given_its_measurements():
    span, y = problem_of(2).program.variables[0].span, np.random.default_rng(0).normal(size=(2, 3, 2))
    u = variable("u", (FIRST, SECOND, FIRST), DISTRIBUTIONS["dnorm"][0], (constant(0), constant(1)), span)
    measured = Measured({u: 1}, arrays.sum_over(-0.5 * maths.square(u.node - constant(y)), 0, 2), span)
    draws = measured_draws(measured, units_of(measured), [u], {}, 4000, np.random.default_rng(1))["u"]
    np.testing.assert_allclose(draws.mean(0), y / 2, atol=0.05)
    np.testing.assert_allclose(draws.var(0), 0.5, atol=0.05)
