"""One table of cases, covering every name and form of the language, run through shared checks."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from bayesdsl.distributions import sampling
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.errors import ModelError
from bayesdsl.graph import maths
from bayesdsl.graph.arrays import sum_over
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan, evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import apply, constant, placeholder

DRAWS = 20_000
RHO = np.array([[1, 0.3, -0.2], [0.3, 1, 0.5], [-0.2, 0.5, 1]])
MU, SIGMA = np.array([0.5, -1, 2]), np.array([1, 2, 0.5])
COVARIANCE = RHO * np.outer(SIGMA, SIGMA)
POINTS = [[0.1, 0.2, 1.7], [-1, -3, 2.5]]
CUTPOINTS = np.array([-1, 0.2, 1.5])


def table(values, masses):
    return stats.rv_discrete(values=(values, masses))


def zero_inflated(p, base):
    counts = np.arange(60)
    return table(counts, p * (counts == 0) + (1 - p) * base.pmf(counts))


def half_cauchy(location, scale):
    whole = stats.cauchy(location, scale)

    class Half(stats.rv_continuous):
        def _pdf(self, x):
            return whole.pdf(x) / whole.sf(0)

        def _cdf(self, x):
            return 1 - whole.sf(x) / whole.sf(0)

    return Half(a=0)()


def von_mises(mu, kappa):
    whole = stats.vonmises(kappa, mu)

    class OnTheCircle(stats.rv_continuous):
        def _pdf(self, x):
            return whole.pdf(x)

        def _cdf(self, x):
            return whole.cdf(x) - whole.cdf(-math.pi)

    return OnTheCircle(a=-math.pi, b=math.pi)()


def lkj_of_three(matrix, eta):
    """The normaliser of 3 by 3 matrices in closed form, by the onion method."""
    volume = 2 ** (2 * eta) * special.beta(eta + 0.5, eta + 0.5) * math.pi / eta
    return (eta - 1) * np.linalg.slogdet(matrix)[1] - math.log(volume)


@dataclass
class Case:
    """`names` share the form whose arguments are named as in `arguments`. `reference` is a SciPy distribution."""

    names: str
    arguments: dict[str, Any]
    reference: Any
    inside: list = field(default_factory=list)
    outside: list = field(default_factory=list)
    # Arguments that are each in their domain, but invalid together or in their structure.
    invalid: list[dict[str, Any]] = field(default_factory=list)
    has_moments: bool = True
    log_density: Callable | None = None

    @property
    def form(self):
        return form_of(self.names.split()[0], self.arguments)

    def distribution(self, nodes=None):
        whole = Distribution(self.form, tuple(nodes or map(constant, self.arguments.values())))
        return whole.cut(0, None) if self.form.half else whole

    def expected(self, x):
        if self.log_density:
            return self.log_density(x)
        return self.reference.logpmf(x) if self.form.family.support.whole else self.reference.logpdf(x)


def form_of(name, arguments):
    (form,) = [form for form in DISTRIBUTIONS[name] if list(form.parameters) == list(arguments)]
    return form


ANYWHERE, POSITIVE, UNIT, COUNTS = [-3, 0.4, 1.1, 7], [0.05, 0.9, 2.5, 9], [0.02, 0.3, 0.6, 0.97], [0, 1, 4, 9]
NOT_POSITIVE, NOT_UNIT, NOT_COUNTS = [-1, 0], [-0.1, 0, 1, 1.1], [-1, 2.5]
NORMAL_3 = stats.multivariate_normal(MU, COVARIANCE)
STUDENT_3 = SimpleNamespace(logpdf=stats.multivariate_t(MU, COVARIANCE, 9).logpdf, mean=MU, cov=COVARIANCE * 9 / 7)
SHARES = [0.2, 0.5, 0.3]
CASES = [
    Case("dflat", {}, None, ANYWHERE, log_density=lambda x: 0),
    Case("dnorm normal", {"mean": 1, "sd": 2}, stats.norm(1, 2), ANYWHERE),
    Case("dhalfnorm half_normal", {"mean": 1, "sd": 2}, stats.truncnorm(-0.5, np.inf, 1, 2), POSITIVE, [-0.1]),
    Case("dlnorm lognormal log_normal", {"meanlog": 0.5, "sdlog": 0.6}, stats.lognorm(0.6, scale=math.exp(0.5)),
         POSITIVE, NOT_POSITIVE),
    Case("dunif uniform", {"min": -1, "max": 3}, stats.uniform(-1, 4), [-0.9, 0, 2, 2.9], [-1.1, 3.1], [{"min": 4}]),
    Case("dtriangle", {"a": -1, "b": 3, "c": 0}, stats.triang(0.25, -1, 4), [-0.9, -0.2, 1, 2.9], [-1.1, 3.1],
         [{"c": 4}, {"c": -2}, {"a": 5}]),
    Case("dexp exponential", {"rate": 0.7}, stats.expon(scale=1 / 0.7), POSITIVE, [-0.1]),
    Case("dgamma gamma", {"shape": 2.5, "rate": 2}, stats.gamma(2.5, scale=0.5), POSITIVE, NOT_POSITIVE),
    Case("dgamma gamma", {"shape": 0.7, "scale": 2}, stats.gamma(0.7, scale=2), POSITIVE, NOT_POSITIVE),
    Case("dgamma2", {"mu": 3, "scale": 2}, stats.gamma(1.5, scale=2), POSITIVE, NOT_POSITIVE),
    Case("dchisq chi_square", {"df": 5}, stats.chi2(5), POSITIVE, NOT_POSITIVE),
    Case("dinvgamma inv_gamma", {"shape": 9, "scale": 8}, stats.invgamma(9, scale=8), [0.3, 0.9, 1.5, 4], NOT_POSITIVE),
    Case("dbeta beta", {"shape1": 2, "shape2": 3.5}, stats.beta(2, 3.5), UNIT, NOT_UNIT),
    Case("dbeta2", {"prob": 0.3, "theta": 5}, stats.beta(1.5, 3.5), UNIT, NOT_UNIT),
    Case("dstudent student_t", {"nu": 9, "mu": 0.4, "sigma": 2}, stats.t(9, 0.4, 2), [-3, 0.4, 0.401, 7]),
    Case("dt", {"df": 8.5}, stats.t(8.5), ANYWHERE),
    Case("dcauchy cauchy", {"location": 1, "scale": 2}, stats.cauchy(1, 2), ANYWHERE, has_moments=False),
    Case("dhalfcauchy half_cauchy", {"location": 1, "scale": 2}, half_cauchy(1, 2), POSITIVE, [-0.1], [], False),
    Case("dlogis logistic", {"location": 1, "scale": 2}, stats.logistic(1, 2), ANYWHERE),
    Case("dlaplace double_exponential", {"location": 1, "lambda": 2}, stats.laplace(1, 2), ANYWHERE),
    Case("dweibull weibull", {"shape": 1.8, "scale": 3}, stats.weibull_min(1.8, scale=3), POSITIVE, NOT_POSITIVE),
    Case("dllogis loglogistic", {"shape": 9, "scale": 2}, stats.fisk(9, scale=2), [0.5, 1.6, 2.5, 5], NOT_POSITIVE),
    Case("dgompertz", {"shape": 0.3, "rate": 0.2}, stats.gompertz(2 / 3, scale=1 / 0.3), POSITIVE, [-0.1]),
    Case("dinvgauss", {"mean": 2, "shape": 3}, stats.invgauss(2 / 3, scale=3), [0.2, 0.9, 2.5, 9], NOT_POSITIVE),
    Case("dgumbel gumbel", {"location": 1, "scale": 2}, stats.gumbel_r(1, 2), ANYWHERE),
    Case("dpareto pareto", {"xmin": 2, "alpha": 9}, stats.pareto(9, scale=2), [2.01, 2.2, 3, 8], [-1, 0, 1.9]),
    Case("dskewnorm skew_normal", {"location": 1, "scale": 2, "alpha": 1.5}, stats.skewnorm(1.5, 1, 2),
         [-3, 0.4, 1.001, 7]),
    Case("dexgaussian exp_mod_normal", {"mu": 1, "sigma": 2, "rate": 0.25}, stats.exponnorm(2, 1, 2), ANYWHERE),
    Case("dvonmises von_mises", {"mu": 2.5, "kappa": 1.5}, von_mises(2.5, 1.5), [-3, -0.4, 1.1, 3], [-4, 4],
         has_moments=False),
    Case("dbinom binomial", {"size": 9, "prob": 0.3}, stats.binom(9, 0.3), COUNTS, [*NOT_COUNTS, 10]),
    Case("binomial_logit", {"size": 9, "alpha": -0.5}, stats.binom(9, special.expit(-0.5)), COUNTS, [*NOT_COUNTS, 10]),
    Case("dbern bernoulli", {"prob": 0.3}, stats.bernoulli(0.3), [0, 1], [-1, 0.5, 2]),
    Case("bernoulli_logit", {"alpha": 0.8}, stats.bernoulli(special.expit(0.8)), [0, 1], [-1, 0.5, 2]),
    Case("dpois poisson", {"lambda": 3.7}, stats.poisson(3.7), COUNTS, NOT_COUNTS),
    Case("poisson_log", {"alpha": 1.2}, stats.poisson(math.exp(1.2)), COUNTS, NOT_COUNTS),
    Case("dgeom", {"prob": 0.2}, stats.nbinom(1, 0.2), COUNTS, NOT_COUNTS),
    Case("discrete_range", {"min": 2, "max": 9}, stats.randint(2, 10), [2, 3, 7, 9], [1, 2.5, 10], [{"min": 10}]),
    Case("dnbinom", {"size": 3.5, "prob": 0.4}, stats.nbinom(3.5, 0.4), COUNTS, NOT_COUNTS),
    Case("dnbinom", {"size": 3, "mu": 2}, stats.nbinom(3, 0.6), COUNTS, NOT_COUNTS),
    Case("dgampois neg_binomial_2", {"mu": 6, "scale": 2}, stats.nbinom(2, 0.25), COUNTS, NOT_COUNTS),
    Case("dbetabinom", {"size": 9, "prob": 0.4, "theta": 5}, stats.betabinom(9, 2, 3), COUNTS, [*NOT_COUNTS, 10]),
    Case("dbetabinom", {"size": 9, "shape1": 0.5, "shape2": 3}, stats.betabinom(9, 0.5, 3), COUNTS, [*NOT_COUNTS, 10]),
    Case("dzipois", {"p": 0.2, "lambda": 3}, zero_inflated(0.2, stats.poisson(3)), COUNTS, NOT_COUNTS),
    Case("dzibinom", {"p_zero": 0.2, "size": 9, "prob": 0.4}, zero_inflated(0.2, stats.binom(9, 0.4)), COUNTS,
         [*NOT_COUNTS, 10]),
    Case("dordlogit ordered_logistic", {"phi": 0.4, "a": CUTPOINTS},
         table([1, 2, 3, 4], np.diff([0, *special.expit(CUTPOINTS - 0.4), 1])), [1, 2, 3, 4], [0, 1.5, 5, 99],
         [{"a": CUTPOINTS[::-1]}]),
    Case("dordprobit ordered_probit", {"phi": 0.4, "a": CUTPOINTS},
         table([1, 2, 3, 4], np.diff([0, *special.ndtr(CUTPOINTS - 0.4), 1])), [1, 2, 3, 4], [0, 1.5, 5, 99],
         [{"a": CUTPOINTS[::-1]}]),
    Case("dcategorical categorical", {"prob": [0.2, 0.4, 0.3, 0.1]}, table([1, 2, 3, 4], [0.2, 0.4, 0.3, 0.1]),
         [1, 2, 3, 4], [0, 1.5, 5, -99], [{"prob": [0.2, 0.4, 0.3, 0.3]}, {"prob": [0.5, 0.6, -0.2, 0.1]}]),
    Case("categorical_logit", {"beta": [1, 0, -1, 0.5]}, table([1, 2, 3, 4], special.softmax([1, 0, -1, 0.5])),
         [1, 2, 3, 4], [0, 1.5, 5]),
    Case("multi_normal dmvnorm", {"mu": MU, "Sigma": COVARIANCE}, NORMAL_3, POINTS),
    Case("multi_normal dmvnorm", {"Mu": MU, "Sigma": COVARIANCE}, NORMAL_3, POINTS),
    Case("multi_normal dmvnorm", {"mean": MU, "sigma": COVARIANCE}, NORMAL_3, POINTS),
    *(Case("multi_normal dmvnorm", {mean: MU, "Rho": RHO, "sigma": SIGMA}, NORMAL_3, POINTS)
      for mean in ("mu", "Mu", "mean")),
    Case("dmvnorm2", {"Mu": MU, "sigma": SIGMA, "Rho": RHO}, NORMAL_3, POINTS),
    Case("multi_normal_cholesky", {"mu": MU, "L": np.linalg.cholesky(COVARIANCE)}, NORMAL_3, POINTS),
    Case("multi_normal_prec", {"mu": MU, "Q": np.linalg.inv(COVARIANCE)}, NORMAL_3, POINTS),
    Case("dwishart wishart", {"nu": 4.5, "S": COVARIANCE}, None, [RHO, COVARIANCE], invalid=[{"nu": 1.5}],
         log_density=stats.wishart(4.5, COVARIANCE).logpdf),
    Case("dinvwishart inv_wishart", {"nu": 4.5, "S": COVARIANCE}, None, [RHO, COVARIANCE], invalid=[{"nu": 1.5}],
         log_density=stats.invwishart(4.5, COVARIANCE).logpdf),
    Case("multi_student_t", {"nu": 9, "mu": MU, "Sigma": COVARIANCE}, STUDENT_3, POINTS),
    Case("dmultinom multinomial", {"size": 6, "prob": SHARES}, stats.multinomial(6, SHARES), [[1, 2, 3], [0, 6, 0]],
         [[1, 2, 2], [-1, 4, 3], [1.5, 1.5, 3]]),
    Case("dmultinom multinomial", {"prob": SHARES}, None, [[1, 2, 3], [0, 2, 0]], [[-1, 4, 3]],
         log_density=lambda x: stats.multinomial.logpmf(x, x.sum(), SHARES)),
    Case("dzagamma2", {"prob": 0.3, "mu": 3, "scale": 2}, None, [0, *POSITIVE], [-1],
         log_density=lambda x: math.log(0.7) + stats.gamma.logpdf(x, 1.5, scale=2) if x else math.log(0.3)),
    Case("dlkjcorr lkj_corr lkjcorr", {"eta": 2.5}, None, [RHO, np.eye(3)], log_density=lambda x: lkj_of_three(x, 2.5)),
    Case("lkj_corr_cholesky", {"eta": 2.5}, None, [np.linalg.cholesky(RHO)],
         log_density=lambda lower: lkj_of_three(lower @ lower.T, 2.5) + math.log(lower[1, 1])),
    Case("ddirichlet dirichlet", {"alpha": [2, 0.7, 3]}, stats.dirichlet([2, 0.7, 3]),
         [[0.2, 0.3, 0.5], [0.9, 0.05, 0.05]], [[0.2, 0.3, 0.6], [-0.1, 0.6, 0.5]]),
]  # fmt: skip


def over(test=lambda case: True):
    chosen = [case for case in CASES if test(case)]
    return pytest.mark.parametrize(
        "case", chosen, ids=[f"{c.names.split()[0]}-{'-'.join(c.arguments)}" for c in chosen]
    )


def univariate(case):
    return case.reference is not None and not case.form.family.support.rank


def has_tail(case):
    # A density with a jump at 0 has tests of its own, in test_compounds.py.
    return case.form.family.log_tail is not None and not case.form.family.has_atom


def run(nodes, inputs):
    return [value[0] for value in evaluate(nodes, {name: np.asarray(x, float)[None] for name, x in inputs.items()}, 1)]


def symbolic(case, x, size_is_data=True):
    """The distribution and the value as inputs, so that nothing folds or is known to be valid."""
    inputs = {name: np.asarray(value, float) for name, value in {"x": x, **case.arguments}.items()}
    nodes = {name: placeholder(name, value.shape) for name, value in inputs.items()}
    if size_is_data and "size" in nodes and case.form.parameters["size"].whole:
        nodes["size"] = constant(inputs["size"])
    return case.distribution([nodes[name] for name in case.arguments]), nodes, inputs


def points(case):
    """The points inside the support, together where the family takes many at once."""
    return case.inside if case.form.family.support.rank == 2 else [case.inside]


def draws_of(distribution, shape, count=DRAWS):
    bounds = [None if end is None else end.value for end in (distribution.lower, distribution.upper)]
    arguments = [np.asarray(node.value) for node in distribution.arguments]
    return sampling.draw(distribution.family, np.random.default_rng(1), (count, *shape), arguments, *bounds)


def assert_follows(draws, cdf):
    """By the Dvoretzky-Kiefer-Wolfowitz bound, which true draws break once in 100,000 times."""
    at = np.quantile(draws, np.linspace(0.02, 0.98, 25), method="lower")
    assert_allclose((draws[:, None] <= at).mean(0), cdf(at), rtol=0, atol=2.5 / math.sqrt(len(draws)))


def test_the_cases_cover_every_name_and_form():
    covered = {(name, form_of(name, case.arguments)) for case in CASES for name in case.names.split()}
    # dicar needs a map, and is tested in compiler/test_space.py.
    covered.add(("dicar", DISTRIBUTIONS["dicar"][0]))
    # dcox needs a column of times, and is tested in compiler/test_cox.py.
    covered.add(("dcox", DISTRIBUTIONS["dcox"][0]))
    # dchoice needs sets of rows, and is tested in compiler/test_choices.py.
    covered.add(("dchoice", DISTRIBUTIONS["dchoice"][0]))
    assert covered == {(name, form) for name, forms in DISTRIBUTIONS.items() for form in forms}
    assert all(form_of(name, case.arguments) is case.form for case in CASES for name in case.names.split())


@over()
def test_density(case):
    expected = [case.expected(np.array(x)) for x in case.inside]
    assert_allclose([case.distribution().log_density(constant(x)).value for x in case.inside], expected, rtol=1e-11)
    together = []
    for x in points(case):
        distribution, nodes, inputs = symbolic(case, x)
        checked, trusted = run([distribution.log_density(nodes["x"], inside) for inside in (False, True)], inputs)
        assert_allclose(checked, trusted, rtol=1e-14)
        together += np.ravel(checked).tolist()
    assert_allclose(np.broadcast_to(together, len(expected)), expected, rtol=1e-11)


@over(univariate)
def test_each_row_may_have_its_own_arguments(case):
    rows = [constant([value] * len(case.inside)) for value in case.arguments.values()]
    density = case.distribution(rows).log_density(constant(case.inside))
    assert_allclose(density.value, case.expected(case.inside), rtol=1e-11)


@over(lambda case: has_tail(case) and not case.form.half)
def test_tails(case):
    x = np.array([*case.inside, *case.outside])
    distribution, nodes, inputs = symbolic(case, x)
    lower, upper = run([distribution.log_tail(nodes["x"], upper) for upper in (False, True)], inputs)
    assert_allclose(np.exp(lower), case.reference.cdf(x), rtol=1e-10)
    # SciPy's upper tail of a table of masses is 1 minus the lower one.
    assert_allclose(np.exp(upper), case.reference.sf(x), rtol=1e-10, atol=1e-15)


@over(lambda case: case.outside)
def test_values_outside_the_support_have_no_density(case):
    distribution, nodes, inputs = symbolic(case, case.outside)
    assert np.all(run([distribution.log_density(nodes["x"])], inputs)[0] == -np.inf)
    family, expected = case.form.family, np.full(len(case.outside), -np.inf)
    if family.limit_at_end:
        # Data at the very end of an open support get the limit there, as in R.
        expected = case.reference.logpdf(case.outside)
    assert_allclose(case.distribution().log_density(constant(case.outside)).value, expected)


@over(univariate)
def test_a_density_has_a_gradient_at_and_beyond_the_edge_of_its_support(case):
    distribution, nodes, inputs = symbolic(case, case.inside)
    low, high = case.reference.support()
    edges = [end for end in (low, high, *case.outside) if np.isfinite(end)]
    edges = [x for x in edges if case.distribution().log_density(constant(x)).value < np.inf]
    for x in (constant(edges), placeholder("edges", (len(edges),))):
        curve = maths.exp(distribution.log_density(x))
        slopes = gradient(curve, [*nodes.values(), x])
        assert all(np.isfinite(slope).all() for slope in run(slopes, inputs | {"edges": np.array(edges, float)}))


@pytest.mark.parametrize(
    ("name", "arguments", "slope"),
    [
        ("dpois", lambda p: [p], stats.poisson(0.5).pmf([1, 2]) @ [1, -1]),
        ("dbinom", lambda p: [constant(2), p], 1),
        ("dbinom", lambda p: [constant(3), 1 - p], -stats.binom(2, 0.5).pmf([1, 2]) @ [3, -3]),
        ("dzipois", lambda p: [p, constant(1)], -stats.poisson(1).pmf(2)),
    ],
)
def test_a_mass_has_a_gradient_where_the_data_put_an_argument_at_its_edge(name, arguments, slope):
    b = placeholder("b", ())
    masses = Distribution(DISTRIBUTIONS[name][0], tuple(arguments(b * constant([0, 1])))).log_density(constant(2))
    assert_allclose(run(gradient(maths.exp(masses), [b]), {"b": np.array(0.5)})[0], slope)


def test_only_a_softmax_is_taken_to_sum_to_one():
    v, form = placeholder("v", (3,)), DISTRIBUTIONS["dcategorical"][0]
    across = maths.exp(placeholder("m", (3, 3)) - maths.logsumexp(placeholder("m", (3, 3)), 0))
    assert not Distribution(form, (maths.softmax(v),)).validity()
    assert Distribution(form, (across,)).validity()
    for prob in (maths.exp(v - 1), maths.exp(v - maths.logsumexp(2 * v)), maths.exp(v)):
        density = Distribution(form, (prob,)).log_density(constant(1))
        assert run([density], {"v": np.full(3, 2.0)})[0] == -np.inf


def invalid_arguments(case):
    found = list(case.invalid)
    for name, domain in case.form.parameters.items():
        values = [] if domain.lower is None else [domain.lower - 0.5] + [domain.lower] * (not domain.closed)
        values += [] if domain.upper is None else [domain.upper + 0.5] + [domain.upper] * (not domain.closed)
        values += [case.arguments[name] + 0.5] if domain.whole else []
        found += [{name: np.full(np.shape(case.arguments[name]), value)} for value in values]
    return found


@over(invalid_arguments)
def test_invalid_arguments_have_no_density(case):
    distribution, nodes, inputs = symbolic(case, points(case)[0], size_is_data=False)
    density = distribution.log_density(nodes["x"])
    for changes in invalid_arguments(case):
        assert np.all(run([density], inputs | changes)[0] == -np.inf), changes
        folded = case.distribution([constant(value) for value in (case.arguments | changes).values()])
        assert np.all(folded.log_density(constant(inputs["x"])).value == -np.inf), changes


def test_a_covariance_that_is_not_positive_definite_has_no_finite_density():
    form = form_of("multi_normal", ["mu", "Sigma"])
    distribution = Distribution(form, (constant([0, 0]), constant([[1, 2], [2, 1]])))
    assert not np.isfinite(distribution.log_density(constant([0.1, 0.2])).value)


def directions(case, inputs):
    """A step in each continuous input that keeps its structure."""
    rng, found = np.random.default_rng(2), {}
    for name, domain in {"x": case.form.family.support, **case.form.parameters}.items():
        step = rng.uniform(0.3, 1, inputs[name].shape)
        if domain.structure == "simplex":
            step -= step.mean(-1, keepdims=True)
        elif domain.rank == 2:
            step = (step + step.T) / 2 if domain.structure in ("cov_matrix", "corr_matrix") else np.tril(step)
        if not domain.whole:
            step = step * (inputs[name] != 0) if case.form.family.has_atom else step
            found[name] = step
    return found


def assert_derivatives(case, output, nodes, inputs):
    """Slopes and curvatures along each direction, against central differences of the order below."""
    steps = directions(case, inputs)
    wrt = [nodes[name] for name in steps]
    slopes = [sum_over(g * constant(step)) for g, step in zip(gradient(output, wrt), steps.values(), strict=True)]
    curvatures = gradient(sum(slopes), wrt)
    plan, h = Plan([sum_over(output), sum(slopes)]), 1e-6
    exact = run([*slopes, *curvatures], inputs)
    for (name, step), slope, curvature in zip(steps.items(), exact, exact[len(steps) :], strict=False):
        moved = {name: np.stack([inputs[name] + h * step, inputs[name] - h * step])}
        others = {key: x for key, x in inputs.items() if key != name}
        by_difference = [(ahead - behind) / (2 * h) for ahead, behind in plan.over_draws(moved, 2, others)]
        assert_allclose(slope, by_difference[0], rtol=1e-6, atol=1e-7, err_msg=f"slope in {name}")
        assert_allclose(
            np.sum(curvature * step), by_difference[1], rtol=1e-4, atol=1e-5, err_msg=f"curvature in {name}"
        )


def has_derivatives(case):
    return not all(domain.whole for domain in (case.form.family.support, *case.form.parameters.values()))


@over(has_derivatives)
def test_derivatives_of_the_density(case):
    distribution, nodes, inputs = symbolic(case, points(case)[0])
    assert_derivatives(case, distribution.log_density(nodes["x"]), nodes, inputs)


@over(lambda case: has_tail(case) and has_derivatives(case))
@pytest.mark.parametrize("upper", [False, True])
def test_derivatives_of_the_tails(case, upper):
    # Nothing lies above the last point of a bounded count.
    distribution, nodes, inputs = symbolic(case, case.inside[:-1] if case.form.family.support.whole else case.inside)
    assert_derivatives(case, distribution.log_tail(nodes["x"], upper), nodes, inputs)


@over(lambda case: case is next(other for other in CASES if other.form.family is case.form.family))
def test_jax_agrees_with_numpy(case):
    x = [*case.inside, *case.outside] if case.form.family.support.rank < 2 else case.inside[0]
    distribution, nodes, inputs = symbolic(case, x)
    outputs = [distribution.log_density(nodes["x"])]
    if has_tail(case):
        outputs.append(distribution.log_tail(nodes["x"], True))
    with jax.enable_x64():
        traced = jax.jit(functools.partial(jax_ops.trace, Plan(outputs)))
        options = {"xla_backend_optimization_level": 0}
        from_jax = traced.lower(inputs).compile(options)(inputs)
    for got, expected in zip(from_jax, run(outputs, inputs), strict=True):
        # JAX takes the log of a normal probability close to 1 after rounding it.
        assert_allclose(got, expected, rtol=1e-9, atol=np.finfo(float).eps)


@over(univariate)
def test_draws_follow_the_distribution(case):
    draws = draws_of(case.distribution(), ())
    assert np.all(np.isfinite(case.distribution().log_density(constant(draws)).value))
    assert_follows(draws, case.reference.cdf)
    if case.has_moments:
        mean, squares = case.reference.mean(), (draws - case.reference.mean()) ** 2
        assert abs(draws.mean() - mean) < 4.5 * draws.std() / math.sqrt(DRAWS)
        assert abs(squares.mean() - case.reference.var()) < 4.5 * squares.std() / math.sqrt(DRAWS)


@over(lambda case: case.reference is not None and case.has_moments and not case.form.half)
def test_mean(case):
    expected = case.reference.mean() if callable(case.reference.mean) else case.reference.mean
    assert_allclose(case.form.family.mean(*case.distribution().arguments).value, expected, rtol=1e-10, atol=1e-14)


@over(lambda case: case.form.family.support.rank == 1 and case.reference)
def test_moments_of_vector_draws(case):
    draws = draws_of(case.distribution(), (3,))
    mean, covariance = (x() if callable(x) else x for x in (case.reference.mean, case.reference.cov))
    products = (draws - mean)[:, :, None] * (draws - mean)[:, None, :]
    for values, expected in ((draws, mean), (products, covariance)):
        assert np.all(np.abs(values.mean(0) - expected) < 4.5 * values.std(0) / math.sqrt(DRAWS))


def cuts_of(case):
    if len(case.inside) == 2:
        return [(1, None), (None, 0)]
    low, high = case.inside[1:3]
    return [(low, None), (None, high), (low, high), (low - 0.5, high + 0.5), (case.inside[-1], None)]


def kept(case, low, high):
    """The reference's distribution function after a cut."""
    whole = case.form.family.support.whole
    beyond_low = 1 if low is None else case.reference.sf(math.ceil(low) - 1 if whole else low)
    beyond_high = 0 if high is None else case.reference.sf(high)
    return lambda x: (beyond_low - case.reference.sf(x)) / (beyond_low - beyond_high)


@over(has_tail)
def test_a_cut_distribution_is_normalised(case):
    for low, high in cuts_of(case):
        cut = case.distribution().cut(*(None if end is None else constant(end) for end in (low, high)))
        plan = Plan([maths.exp(cut.log_density(placeholder("x", ())))])

        def density(x, plan=plan):
            return plan.over_draws({"x": x.ravel()}, x.size)[0].reshape(x.shape)

        if case.form.family.support.whole:
            total = density(np.arange(-2.0, 400)).sum()
        else:
            start, stop = cut.range()
            start, stop = -np.inf if start is None else start.value, np.inf if stop is None else stop.value
            # The Laplace and the triangle have a corner at one of these.
            edges = np.unique(np.clip([start, 0, 1, stop], start, stop))
            total = integrate.tanhsinh(density, edges[:-1], edges[1:], rtol=1e-11).integral.sum()
        assert_allclose(total, 1, rtol=1e-8, err_msg=f"between {low} and {high}")
        beyond = [end + step for end, step in ((low, -1), (high, 1)) if end is not None]
        assert np.all(density(np.array(beyond, float)) == 0)


@over(univariate)
def test_draws_of_a_cut_distribution(case):
    for low, high in cuts_of(case):
        cut = case.distribution().cut(*(None if end is None else constant(end) for end in (low, high)))
        draws = draws_of(cut, (), 2000)
        assert np.all(np.isfinite(cut.log_density(constant(draws)).value)), (low, high)
        assert_follows(draws, kept(case, low, high))


@pytest.mark.parametrize(
    ("name", "arguments", "low", "high", "cdf"),
    [
        ("dexp", [1], 900, None, stats.expon(900).cdf),
        ("dnorm", [0, 1], 50, None, stats.truncnorm(50, np.inf).cdf),
        ("dnorm", [0, 1], -50.02, -50, stats.truncnorm(-50.02, -50).cdf),
        ("dgeom", [0.5], 1999.5, None, stats.geom(0.5, loc=1999).cdf),
        ("dzipois", [1 - 1e-9, 3], 1, None, lambda x: 1 - stats.poisson.sf(x, 3) / stats.poisson.sf(0, 3)),
        ("dpois", [30], 120, None, lambda x: 1 - stats.poisson.sf(x, 30) / stats.poisson.sf(119, 30)),
    ],
)
def test_draws_from_a_cut_that_keeps_almost_nothing(name, arguments, low, high, cdf):
    cut = Distribution(DISTRIBUTIONS[name][0], tuple(map(constant, arguments))).cut(low, high)
    assert_follows(draws_of(cut, (), 2000), cdf)


@pytest.mark.parametrize(("name", "arguments", "low", "high"), [("dpois", [3], 1.2, 1.8), ("dunif", [0, 1], 2, 3)])
def test_a_cut_that_keeps_nothing_gives_no_draws(name, arguments, low, high):
    cut = Distribution(DISTRIBUTIONS[name][0], tuple(map(constant, arguments))).cut(low, high)
    assert np.isnan(draws_of(cut, (), 5)).all()


def test_a_cut_beta_binomial_with_a_size_for_each_row():
    form, shape, sizes = form_of("dbetabinom", ["size", "shape1", "shape2"]), placeholder("shape", ()), [1, 4, 30]
    mass = Distribution(form, (constant(sizes), shape, constant(3))).cut(1, None).log_mass()
    assert_allclose(run([mass], {"shape": 2})[0], stats.betabinom.logsf(0, sizes, 2, 3), rtol=1e-12)
    for size, message in ((placeholder("size", ()), "size that is data"), (constant(1e9), "too long a sum")):
        with pytest.raises(ModelError, match=message):
            Distribution(form, (size, shape, shape)).cut(1, None).log_mass()


@pytest.mark.parametrize("mode", [0, 1])
def test_a_triangle_with_its_mode_at_an_end_keeps_a_tiny_tail(mode):
    distribution = Distribution(DISTRIBUTIONS["dtriangle"][0], tuple(map(constant, (-mode, 1 - mode, 0))))
    tail = distribution.log_tail(constant(-1e-20 if mode else 1e-20), upper=bool(mode))
    assert_allclose(tail.value, math.log(2e-20), rtol=1e-12)


def test_a_dirichlet_with_a_weight_of_one_allows_an_empty_category():
    distribution = Distribution(DISTRIBUTIONS["dirichlet"][0], (constant([1, 1, 2]),))
    assert_allclose(distribution.log_density(constant([0, 0.5, 0.5])).value, math.log(3))


INVERSE_LINKS = {
    "logit": maths.logistic,
    "probit": functools.partial(apply, "ndtr"),
    "cloglog": lambda x: -maths.expm1(-maths.exp(x)),
    "log": maths.exp,
    "identity": lambda x: x,
}
LINKED = object()
LOG_PHI = special.log_ndtr(-40)


@pytest.mark.parametrize(
    ("name", "arguments", "link", "predictor", "x", "expected", "slope"),
    [
        ("dbern", [LINKED], "logit", 40, 0, -40, -1),
        ("dbern", [LINKED], "logit", -800, 1, -800, 1),
        ("dbinom", [5, LINKED], "logit", 800, 3, math.log(10) - 1600, -2),
        ("dbern", [LINKED], "probit", 40, 0, LOG_PHI, -math.exp(stats.norm.logpdf(40) - LOG_PHI)),
        ("dbern", [LINKED], "probit", -40, 1, LOG_PHI, math.exp(stats.norm.logpdf(40) - LOG_PHI)),
        ("dbern", [LINKED], "cloglog", 8, 0, -math.exp(8), -math.exp(8)),
        ("dbern", [LINKED], "cloglog", -40, 1, -40, 1),
        ("dpois", [LINKED], "log", -800, 2, -1600 - math.log(2), 2),
        ("dexp", [LINKED], "log", -800, 2, -800, 1),
        ("dgeom", [LINKED], "logit", 40, 2, -80, -2),
        ("dnbinom", [1, LINKED], "logit", 40, 2, -80, -2),
        ("dgampois", [LINKED, 1], "log", -800, 2, -1600, 2),
        ("dzipois", [LINKED, 1], "logit", 40, 1, -41, -1),
        ("dzipois", [LINKED, 2000], "logit", -800, 0, -800, 1),
        ("dzibinom", [0.5, 2, LINKED], "logit", 40, 1, -40, -1),
        ("dbeta2", [LINKED, 1], "logit", 40, 0.5, math.log(2) - 40, -1),
        ("dbetabinom", [1, LINKED, 3], "logit", 40, 0, -40, -1),
        ("dordlogit", [LINKED, [0, 1]], "identity", 800, 2, -799 + math.log1p(-math.exp(-1)), -1),
        ("dordlogit", [LINKED, [0, 1]], "identity", -800, 3, -801, 1),
    ],
)
def test_accuracy_under_a_link(name, arguments, link, predictor, x, expected, slope):
    eta = placeholder("eta", ())
    written = tuple(INVERSE_LINKS[link](eta) if value is LINKED else constant(value) for value in arguments)
    density = Distribution(DISTRIBUTIONS[name][0], written).log_density(constant(x))
    assert_allclose(run([density, *gradient(density, [eta])], {"eta": predictor}), [expected, slope], rtol=1e-10)


def test_accuracy_under_a_softmax():
    scores = placeholder("scores", (3,))
    density = Distribution(DISTRIBUTIONS["categorical_logit"][0], (scores,)).log_density(constant([1, 2, 3]))
    assert_allclose(run([density], {"scores": [900, 0, -100]})[0], [0, -900, -1000])


@pytest.mark.parametrize("eta", [0.6, 1, 4])
def test_lkj_of_two_is_a_stretched_beta(eta):
    density = Distribution(DISTRIBUTIONS["dlkjcorr"][0], (constant(eta),)).log_density(constant([[1, 0.4], [0.4, 1]]))
    assert_allclose(density.value, stats.beta.logpdf(0.4, eta, eta, -1, 2), rtol=1e-12)


@pytest.mark.parametrize(("size", "eta"), [(3, 1), (3, 2.5), (4, 1), (4, 2), (5, 1)])
def test_lkj_integrates_to_one(size, eta):
    """By quasi-random points in the cube of correlations. At the identity the density is the normaliser alone."""
    rows, columns = np.tril_indices(size, -1)
    matrices = np.tile(np.eye(size), (2**16, 1, 1))
    correlations = 2 * stats.qmc.Sobol(len(rows), seed=1).random_base2(16) - 1
    matrices[:, rows, columns] = matrices[:, columns, rows] = correlations
    valid = np.all([np.linalg.det(matrices[:, :k, :k]) > 0 for k in range(3, size + 1)], axis=0)
    heights = np.where(valid, np.abs(np.linalg.det(matrices)) ** (eta - 1), 0) * 2 ** len(rows)
    normaliser = Distribution(DISTRIBUTIONS["dlkjcorr"][0], (constant(eta),)).log_density(constant(np.eye(size)))
    assert abs(heights.mean() - math.exp(-normaliser.value)) < 3 * heights.std() / math.sqrt(len(heights))


@pytest.mark.parametrize("name", ["dlkjcorr", "lkj_corr_cholesky"])
@pytest.mark.parametrize(("size", "eta"), [(2, 0.5), (4, 1), (5, 3)])
def test_every_correlation_in_lkj_draws_is_a_stretched_beta(name, size, eta):
    draws = draws_of(Distribution(DISTRIBUTIONS[name][0], (constant(eta),)), (size, size))
    matrices = draws if name == "dlkjcorr" else draws @ draws.transpose(0, 2, 1)
    assert_allclose(np.diagonal(matrices, axis1=1, axis2=2), 1, rtol=1e-12)
    shape = eta - 1 + size / 2
    for row, column in zip(*np.tril_indices(size, -1), strict=True):
        assert_follows(matrices[:, row, column], stats.beta(shape, shape, -1, 2).cdf)
