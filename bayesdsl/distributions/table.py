"""Every distribution of the language, under each of its names."""

from dataclasses import replace

from bayesdsl.distributions import continuous as c
from bayesdsl.distributions import discrete as d
from bayesdsl.distributions import multivariate as m
from bayesdsl.distributions.areal import ICAR
from bayesdsl.distributions.choice import BY_LOG_SHARES
from bayesdsl.distributions.circular import VON_MISES
from bayesdsl.distributions.compounds import with_extra_zeros
from bayesdsl.distributions.cox import COX
from bayesdsl.distributions.family import (
    BINARY,
    CORRELATION,
    COUNT,
    COVARIANCE,
    FACTOR,
    NONNEGATIVE,
    OPEN_UNIT,
    POSITIVE,
    POSITIVE_VECTOR,
    PROBABILITY,
    REAL,
    VECTOR,
    Family,
    Form,
)
from bayesdsl.distributions.lifetimes import GOMPERTZ, GUMBEL, INVERSE_GAUSSIAN, LOG_LOGISTIC
from bayesdsl.distributions.precision import BY_PRECISION
from bayesdsl.distributions.skewed import EXGAUSSIAN, SKEW_NORMAL
from bayesdsl.distributions.wishart import INVERSE_WISHART, WISHART
from bayesdsl.graph.maths import complement, exp, logistic, softmax
from bayesdsl.graph.node import Node, literal

_ZERO, _HALF, _ONE = literal(0), literal(0.5), literal(1)


def _own(family: Family, **defaults: float) -> Form:
    """The form whose arguments are the family's."""
    return Form(family, family.parameters, defaults={name.rstrip("_"): value for name, value in defaults.items()})


def _beta_shapes(prob: Node, theta: Node) -> tuple[Node, ...]:
    return prob * theta, complement(prob) * theta


def _with_covariance(mu: Node, matrix: Node) -> tuple[Node, ...]:
    return mu, *m.split_covariance(matrix)


def _with_correlation(mu: Node, matrix: Node, sigma: Node) -> tuple[Node, ...]:
    return mu, m.factor_of(matrix), sigma


_POISSON, _BINOMIAL = _own(d.POISSON), _own(d.BINOMIAL)
_GAMMA = _own(c.GAMMA, rate=1)
_GAMMA_BY_MEAN = Form(c.GAMMA, {"mu": POSITIVE, "scale": POSITIVE}, lambda mu, scale: (mu / scale, 1 / scale))
_MULTI_NORMAL = [
    form
    for mean in ("mu", "Mu", "mean")
    for form in (
        Form(m.MULTI_NORMAL, {mean: VECTOR, "sigma" if mean == "mean" else "Sigma": COVARIANCE}, _with_covariance),
        Form(m.MULTI_NORMAL, {mean: VECTOR, "Rho": CORRELATION, "sigma": POSITIVE_VECTOR}, _with_correlation),
    )
]

# The first name is R's, where R has one. Of several forms, the first that fits the call's arguments is used.
_ENTRIES: dict[str, list[Form]] = {
    "dflat": [_own(c.FLAT)],
    "dnorm normal": [_own(c.NORMAL, mean=0, sd=1)],
    "dhalfnorm half_normal": [replace(_own(c.NORMAL, mean=0, sd=1), half=True)],
    "dlnorm lognormal log_normal": [_own(c.LOGNORMAL, meanlog=0, sdlog=1)],
    "dunif uniform": [_own(c.UNIFORM, min=0, max=1)],
    "dtriangle": [_own(c.TRIANGLE, a=0, b=1)],
    "dexp exponential": [_own(c.EXPONENTIAL, rate=1)],
    "dgamma gamma": [_GAMMA, Form(c.GAMMA, {"shape": POSITIVE, "scale": POSITIVE}, lambda k, scale: (k, 1 / scale))],
    "dgamma2": [_GAMMA_BY_MEAN],
    "dzagamma2": [with_extra_zeros(_GAMMA_BY_MEAN, True, "prob")],
    "dchisq chi_square": [Form(c.GAMMA, {"df": POSITIVE}, lambda df: (df / 2, _HALF))],
    "dinvgamma inv_gamma": [_own(c.INVERSE_GAMMA, scale=1)],
    "dbeta beta": [_own(c.BETA)],
    "dbeta2": [Form(c.BETA, {"prob": OPEN_UNIT, "theta": POSITIVE}, _beta_shapes)],
    "dstudent student_t": [_own(c.STUDENT, nu=2, mu=0, sigma=1)],
    "dt": [Form(c.STUDENT, {"df": POSITIVE}, lambda df: (df, _ZERO, _ONE))],
    "dcauchy cauchy": [_own(c.CAUCHY, location=0, scale=1)],
    "dhalfcauchy half_cauchy": [replace(_own(c.CAUCHY, location=0, scale=1), half=True)],
    "dlogis logistic": [_own(c.LOGISTIC, location=0, scale=1)],
    "dlaplace double_exponential": [_own(c.LAPLACE, location=0, lambda_=1)],
    "dweibull weibull": [_own(c.WEIBULL, scale=1)],
    "dllogis loglogistic": [_own(LOG_LOGISTIC, shape=1, scale=1)],
    "dgompertz": [_own(GOMPERTZ, rate=1)],
    "dinvgauss": [_own(INVERSE_GAUSSIAN, mean=1, shape=1)],
    "dgumbel gumbel": [_own(GUMBEL, location=0, scale=1)],
    "dcox": [_own(COX)],
    "dpareto pareto": [_own(c.PARETO)],
    "dskewnorm skew_normal": [_own(SKEW_NORMAL, location=0, scale=1, alpha=0)],
    "dexgaussian exp_mod_normal": [_own(EXGAUSSIAN)],
    "dvonmises von_mises": [_own(VON_MISES)],
    "dbinom binomial": [_BINOMIAL],
    "binomial_logit": [
        Form(d.BINOMIAL, {"size": COUNT, "alpha": REAL}, lambda size, x: (size, logistic(x)), link=(1, "probability")),
    ],
    "dbern bernoulli": [Form(d.BINOMIAL, {"prob": PROBABILITY}, lambda p: (_ONE, p), {"prob": 0.5}, support=BINARY)],
    "bernoulli_logit": [
        Form(d.BINOMIAL, {"alpha": REAL}, lambda x: (_ONE, logistic(x)), support=BINARY, link=(0, "probability")),
    ],
    "dpois poisson": [_POISSON],
    "poisson_log": [Form(d.POISSON, {"alpha": REAL}, lambda x: (exp(x),), link=(0, "positive"))],
    "discrete_range": [_own(d.DISCRETE_RANGE)],
    "dgeom": [_own(d.GEOMETRIC)],
    "dnbinom": [
        Form(d.GAMMA_POISSON, {"size": POSITIVE, "prob": PROBABILITY}, lambda n, p: (n * complement(p) / p, n)),
        Form(d.GAMMA_POISSON, {"size": POSITIVE, "mu": NONNEGATIVE}, lambda size, mu: (mu, size)),
    ],
    "dgampois neg_binomial_2": [_own(d.GAMMA_POISSON)],
    "dbetabinom": [
        Form(
            d.BETA_BINOMIAL, {"size": COUNT, "prob": OPEN_UNIT, "theta": POSITIVE},
            lambda size, p, theta: (size, *_beta_shapes(p, theta)),
        ),
        _own(d.BETA_BINOMIAL),
    ],
    "dzipois": [replace(_own(d.ZERO_INFLATED_POISSON), compound=("zero_inflated", (_POISSON,)))],
    "dzibinom": [replace(_own(d.ZERO_INFLATED_BINOMIAL), compound=("zero_inflated", (_BINOMIAL,)))],
    "dordlogit ordered_logistic": [replace(_own(d.ORDERED_LOGIT), link=(0, "probability"))],
    "dordprobit ordered_probit": [replace(_own(d.ORDERED_PROBIT), link=(0, "probability"))],
    "dcategorical categorical": [_own(d.CATEGORICAL)],
    "categorical_logit": [Form(d.CATEGORICAL, {"beta": VECTOR}, lambda x: (softmax(x),), link=(0, "probability"))],
    "dchoice": [BY_LOG_SHARES],
    "multi_normal dmvnorm": _MULTI_NORMAL,
    "dmvnorm2": [
        Form(
            m.MULTI_NORMAL, {"Mu": VECTOR, "sigma": POSITIVE_VECTOR, "Rho": CORRELATION},
            lambda mu, sigma, matrix: _with_correlation(mu, matrix, sigma),
        ),
    ],
    "multi_normal_cholesky": [Form(m.MULTI_NORMAL, {"mu": VECTOR, "L": FACTOR}, lambda mu, lower: (mu, lower, _ONE))],
    "multi_normal_prec": [BY_PRECISION],
    "multi_student_t": [
        Form(
            m.MULTI_STUDENT, {"nu": POSITIVE, "mu": VECTOR, "Sigma": COVARIANCE},
            lambda nu, mu, matrix: (nu, *_with_covariance(mu, matrix)),
        ),
    ],
    "dmultinom multinomial": [_own(m.MULTINOMIAL_GIVEN_TOTAL), m.MULTINOMIAL_OF_SIZE],
    "dlkjcorr lkj_corr lkjcorr": [_own(m.LKJ)],
    "lkj_corr_cholesky": [_own(m.LKJ_FACTOR)],
    "dwishart wishart": [_own(WISHART)],
    "dinvwishart inv_wishart": [_own(INVERSE_WISHART)],
    "dicar": [_own(ICAR)],
    "ddirichlet dirichlet": [_own(m.DIRICHLET)],
}  # fmt: skip

DISTRIBUTIONS: dict[str, list[Form]] = {name: forms for names, forms in _ENTRIES.items() for name in names.split()}
