"""Each form is a change of variables with its exact Jacobian, whatever the pseudo-data."""

import numpy as np
import pytest

from bayesdsl.compiler.transform.gaussian.reparameterise import PseudoData
from bayesdsl.compiler.transform.lowered import Options
from bayesdsl.compiler.transform.unconstrained import unconstrain
from bayesdsl.fitting.problem import fitting_problem
from bayesdsl.fitting.search.effects import effects_of
from bayesdsl.fitting.search.exploration import explore
from bayesdsl.fitting.search.modes import lowered_density
from bayesdsl.fitting.search.pseudo_data import no_pseudo_data

PRIORS = "; c(a, b) ~ dnorm(0, 1); c(s, noise) ~ dexp(1)"
BY_HAND = """
matrix[5, 2]:e <- compose_noncentered(c(s, 1), L, z); matrix[2, 5]:z ~ dnorm(0, 1); L ~ lkj_corr_cholesky(2)"""
GAUSSIAN = {
    "pooled": "y ~ dnorm(u[g] + b*x, noise); u[g] ~ dnorm(a, s)",
    "slopes": "y ~ dnorm(u[g] + v[g]*x + b*w, noise); c(u, v)[g] ~ multi_normal(c(a, 0), R, c(s, 1)); R ~ lkj_corr(2)",
    "three": "y ~ dnorm(u[g] + v[g]*x + t[g]*w + a + b*x, noise); c(u, v, t)[g] ~ multi_normal(0, R, s)"
    "; R ~ lkj_corr(2)",
    "by hand": "y ~ dnorm(a + b*x + e[g, 1] + e[g, 2]*x, noise)" + BY_HAND,
}
OTHERS = {
    "crossed": "y ~ dnorm(a + b*x + s*u[g] + v[h], noise); u[g] ~ dnorm(0, 1); v[h] ~ dstudent(4, 0, s)",
    "truncated": "y ~ dnorm(u[g] + v[h] + b*x, noise); u[g] ~ dnorm(a, s) T[0, ]; v[h] ~ dlogis(a, s) T[-1, 2]",
    "bounded": "y ~ dnorm(a + b*x + u[g] + v[h], t[g] + noise); u[g] ~ dgamma(2, s); v[h] ~ dbeta(s, 2)"
    "; t[g] ~ dexp(s)",
    "horseshoe": "y ~ dnorm(a + b*x + e[g], noise); e <- z*s*local; vector[5]:z ~ dnorm(0, 1)"
    "; vector[5]:local ~ dhalfcauchy(0, 1)",
}


def problem_of(lines):
    rng, g = np.random.default_rng(0), np.arange(30) % 5
    data = {"g": g + 1, "h": np.arange(30) % 3, "x": rng.normal(5, 1, 30), "w": rng.normal(size=30)}
    return fitting_problem(lines + PRIORS, data | {"y": rng.normal(g)}, None, None)


@pytest.mark.parametrize("lines", [*GAUSSIAN.values(), *OTHERS.values()], ids=[*GAUSSIAN, *OTHERS])
def test_the_density_is_the_plain_one_times_the_jacobian(lines):
    problem, rng, pseudo_data = problem_of(lines), np.random.default_rng(1), {}
    for key, empty in no_pseudo_data(problem.program, effects_of(problem.program)).items():
        roots = rng.normal(size=empty.precision.shape)
        precision = np.einsum("ikg,jkg->ijg", roots, roots) if roots.ndim == 3 else roots**2
        pseudo_data[key] = PseudoData(precision, rng.normal(size=empty.shift.shape), rng.normal(size=empty.pull.shape))
    (ours, density), (plain, plain_density) = (
        lowered_density(problem, Options(pseudo_data=e)) for e in (pseudo_data, {})
    )
    x, step = rng.normal(0, 0.4, ours.size), 1e-5 * np.eye(ours.size)
    points = np.vstack([x, x + step, x - step])
    moved = unconstrain(plain, problem.program.variable_draws(ours.constrain(points)), len(points))
    log_jacobian = np.linalg.slogdet((moved[1 : 1 + ours.size] - moved[1 + ours.size :]) / 2e-5)[1]
    assert pseudo_data and density.values(x[None]) == pytest.approx(
        plain_density.values(moved[:1]) + log_jacobian, abs=1e-5
    )


@pytest.mark.parametrize("name", GAUSSIAN)
def test_under_a_gaussian_outcome_the_scores_are_standard_normal_whatever_the_rest(name):
    found, rng = explore(problem_of(GAUSSIAN[name])), np.random.default_rng(1)
    (effect,), points = found.lowered.effects, found.origin.point + rng.normal(0, 0.5, (5, found.density.size))
    place = found.lowered.places[effect]
    np.testing.assert_allclose(found.density.gradients(points)[1][:, place], -points[:, place], atol=1e-6)
