"""The table of distributions: for each form in the language, the family and the arguments that it has in Stan."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bayesdsl.compiler.export.distributions.distribution import ABOVE, BELOW, DENSITY, Distribution, Family, Formula
from bayesdsl.compiler.export.text.code import IMPOSSIBLE, Code, Operand, as_code, call, choose, infix, number
from bayesdsl.compiler.export.text.draft import Draft
from bayesdsl.compiler.export.text.helpers import helper
from bayesdsl.compiler.export.text.names import Names, name_for
from bayesdsl.compiler.export.text.operators import PRIMITIVES
from bayesdsl.distributions.family import Form
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.distributions.user_defined import formulas
from bayesdsl.distributions.user_defined.density import Density
from bayesdsl.graph.node import Node, ordered

_ZERO, _ONE = number(0), number(1)
_log, _exp = functools.partial(call, "log"), functools.partial(call, "exp")


def _family(signature: str, low: float | None = None, high: float | None = None, **fields: Any) -> Family:
    """An argument is real unless the signature gives it another type."""
    name, _, formals = signature.rstrip(")").partition("(")
    typed = tuple(x if " " in x else f"real {x}" for x in formals.split(", ") if x)
    ends = tuple(None if end is None else number(end) for end in (low, high))
    return Family(name, typed, **{"ends": lambda *_: ends, **fields})


def _formulas(density: Formula, **tail: Formula) -> dict[str, Formula]:
    """From the density and one tail. The other is its complement."""
    ((side, formula),) = tail.items()
    other = ABOVE if side == BELOW else BELOW
    return {DENSITY: density, side: formula, other: lambda *args: call("log1m_exp", formula(*args))}


def _surely(argument: Code, limit: float, y: Code, value: Operand) -> list[tuple[Code, Code]]:
    """With the argument at its limit, only one value is possible."""
    return [(infix(argument, "==", limit), choose(infix(y, "==", value), 0, IMPOSSIBLE))]


def _triangle(_: Draft, y: Code, a: Code, b: Code, c: Code) -> Code:
    height = choose(infix(infix(y, "<", c), "||", infix(c, "==", b)), (y - a) / (c - a), (b - y) / (b - c))
    return choose(infix(infix(c, "<", a), "||", infix(c, ">", b)), IMPOSSIBLE, _log(height * 2 / (b - a)))


def _triangle_below(_: Draft, y: Code, a: Code, b: Code, c: Code) -> Code:
    rising, falling = (y - a) ** 2 / ((b - a) * (c - a)), (b - y) ** 2 / ((b - a) * (b - c))
    return choose(infix(y, "<", c), _log(rising), call("log1m", falling))


def _gompertz_above(_: Draft, y: Code, shape: Code, rate: Code) -> Code:
    return -rate * call("expm1", shape * y) / shape


def _inverse_gaussian(_: Draft, y: Code, mu: Code, shape: Code) -> Code:
    return _log(shape / (call("pi") * 2 * y**3)) / 2 - shape * (y - mu) ** 2 / (mu**2 * y * 2)


def _inverse_gaussian_tail(side: str, _: Draft, y: Code, mu: Code, shape: Code) -> Code:
    scores = (y / mu - 1 if side == BELOW else 1 - y / mu, -(y / mu + 1))
    near, far = (call("std_normal_lcdf", call("sqrt", shape / y) * x) for x in scores)
    return call("log_sum_exp" if side == BELOW else "log_diff_exp", near, shape * 2 / mu + far)


def _cox(draft: Draft, y: Code, eta: Code, *baseline: Code, is_density: bool = True) -> Code:
    both = helper(draft, "baseline_hazard", y, *baseline, rank=1)
    above = -_exp(eta) * Code(f"{both}[2]")
    return eta + _log(Code(f"{both}[1]")) + above if is_density else above


def _ordered(name: str, log_cdf: str) -> Family:
    tails = {
        BELOW: lambda _, y, eta, c: call(log_cdf, Code(f"{c}[{y}]") - eta),
        ABOVE: lambda _, y, eta, c: call(log_cdf, eta - Code(f"{c}[{y}]")),
    }
    return _family(
        f"{name}(eta, vector c)",
        whole=True,
        ends=lambda _, c: (_ONE, call("rows", c, rank=0) + 1),
        formulas=tails,
        pairs_first=True,
    )


def _by_logit(family: Family) -> Family:
    return replace(family, name=f"{family.name}_logit", has_tails=False, certain=None)


_NORMAL = _family("normal(mu, sigma)")
_GAMMA, _BETA = _family("gamma(shape, rate)", 0), _family("beta(a, b)", 0, 1)
_STUDENT, _CAUCHY = _family("student_t(nu, mu, sigma)"), _family("cauchy(mu, sigma)")
_BERNOULLI = _family("bernoulli(p)", 0, 1, whole=True, certain=lambda y, p: _surely(p, 0, y, 0) + _surely(p, 1, y, 1))
_BINOMIAL = _family(
    "binomial(int size, p)", whole=True, ends=lambda size, _: (_ZERO, size),
    certain=lambda y, size, p: _surely(p, 0, y, 0) + _surely(p, 1, y, size),
)  # fmt: skip
_POISSON = _family("poisson(lambda)", 0, whole=True, certain=lambda y, rate: _surely(rate, 0, y, 0))
_GAMMA_POISSON = _family("neg_binomial_2(mu, phi)", 0, whole=True, certain=lambda y, mu, _: _surely(mu, 0, y, 0))
_BETA_BINOMIAL = _family("beta_binomial(int size, a, b)", whole=True, ends=lambda size, *_: (_ZERO, size))
_CATEGORICAL = _family(
    "categorical(vector p)", whole=True, ends=lambda p: (_ONE, call("rows", p, rank=0)),
    certain=lambda y, p: [(infix(Code(f"{p.operand()}[{y}]"), "==", 0), IMPOSSIBLE)],
    formulas={
        BELOW: lambda _, y, p: _log(Code(f"sum({p}[:{y}])")), ABOVE: lambda _, y, p: _log(Code(f"sum({p}[({y} + 1):])"))
    },
)  # fmt: skip
_MULTI_NORMAL = _family("multi_normal()", has_tails=False)
_MULTINOMIAL = _family("multinomial()", whole=True, has_tails=False)
_LOG_LOGISTIC = _family(
    "loglogistic(scale, shape)", 0,
    formulas={
        BELOW: lambda _, y, scale, shape: call("log_inv_logit", shape * _log(y / scale)),
        ABOVE: lambda _, y, scale, shape: call("log1m_inv_logit", shape * _log(y / scale)),
    },
)  # fmt: skip
_GOMPERTZ = _formulas(
    lambda w, y, shape, rate: _log(rate) + shape * y + _gompertz_above(w, y, shape, rate), lccdf=_gompertz_above
)
_INVERSE_GAUSSIAN: dict[str, Formula] = {
    DENSITY: _inverse_gaussian,
    **{side: functools.partial(_inverse_gaussian_tail, side) for side in (BELOW, ABOVE)},
}

Entry = Callable[..., Distribution]


def _as(family: Family, convert: Callable[..., tuple[Operand, ...]] = lambda *args: args) -> Entry:
    return lambda *args: Distribution(family, tuple(map(as_code, convert(*args))))


def _same(signature: str, *ends: float, **fields: Any) -> list[Entry]:
    """One form, whose arguments are those of Stan's distribution."""
    return [_as(_family(signature, *ends, **fields))]


def _with_correlation(mu: Code, correlation: Code, sigma: Code) -> tuple[Code, ...]:
    return mu, call("quad_form_diag", correlation, sigma)


# The entries of each name are in the order of its forms. A compound needs none.
_ENTRIES: dict[str, list[Entry]] = {
    "dflat": _same("flat()", formulas={DENSITY: lambda *_: _ZERO}, has_tails=False, is_flat=True),
    "dnorm": [_as(_NORMAL)],
    "dhalfnorm": [_as(_NORMAL)],
    "dlnorm": _same("lognormal(mu, sigma)", 0),
    "dunif": _same("uniform(a, b)", ends=lambda a, b: (a, b)),
    "dtriangle": _same(
        "triangle(a, b, c)", ends=lambda a, b, _: (a, b), formulas=_formulas(_triangle, lcdf=_triangle_below)
    ),
    "dexp": _same("exponential(rate)", 0),
    "dgamma": [_as(_GAMMA), _as(_GAMMA, lambda shape, scale: (shape, 1 / scale))],
    "dgamma2": [_as(_GAMMA, lambda mu, scale: (mu / scale, 1 / scale))],
    "dchisq": _same("chi_square(nu)", 0),
    "dinvgamma": _same("inv_gamma(shape, scale)", 0),
    "dbeta": [_as(_BETA)],
    "dbeta2": _same("beta_proportion(mu, kappa)", 0, 1),
    "dstudent": [_as(_STUDENT)],
    "dt": [_as(_STUDENT, lambda df: (df, 0, 1))],
    "dcauchy": [_as(_CAUCHY)],
    "dhalfcauchy": [_as(_CAUCHY)],
    "dlogis": _same("logistic(mu, sigma)"),
    "dlaplace": _same("double_exponential(mu, sigma)"),
    "dweibull": _same("weibull(shape, scale)", 0),
    "dllogis": [_as(_LOG_LOGISTIC, lambda shape, scale: (scale, shape))],
    "dgompertz": _same("gompertz(shape, rate)", 0, formulas=_GOMPERTZ),
    "dinvgauss": _same("inv_gaussian(mu, shape)", 0, formulas=_INVERSE_GAUSSIAN),
    "dgumbel": _same("gumbel(mu, scale)"),
    "dcox": [
        _as(
            _family(
                "cox(eta, vector log_heights, vector knots)",
                0,
                formulas=_formulas(_cox, lccdf=functools.partial(_cox, is_density=False)),
            ),
            lambda eta, log_heights, _, readings: (eta, log_heights, readings),
        )
    ],
    "dpareto": _same("pareto(y_min, alpha)", ends=lambda least, _: (least, None)),
    "dskewnorm": _same("skew_normal(xi, omega, alpha)"),
    "dexgaussian": _same("exp_mod_normal(mu, sigma, rate)"),
    "dvonmises": _same("von_mises(mu, kappa)", ends=lambda *_: (-call("pi"), call("pi"))),
    "dbinom": [_as(_BINOMIAL)],
    "binomial_logit": [_as(_by_logit(_BINOMIAL))],
    "dbern": [_as(_BERNOULLI)],
    "bernoulli_logit": [_as(_by_logit(_BERNOULLI))],
    "dpois": [_as(_POISSON)],
    "poisson_log": _same("poisson_log(alpha)", 0, whole=True, has_tails=False),
    "discrete_range": _same("discrete_range(int a, int b)", whole=True, ends=lambda a, b: (a, b)),
    "dgeom": [_as(_GAMMA_POISSON, lambda p: ((1 - p) / p, 1))],
    "dnbinom": [
        _as(_GAMMA_POISSON, lambda size, p: (size * (1 - p) / p, size)),
        _as(_GAMMA_POISSON, lambda size, mu: (mu, size)),
    ],
    "dgampois": [_as(_GAMMA_POISSON)],
    "dbetabinom": [_as(_BETA_BINOMIAL, lambda size, p, theta: (size, p * theta, (1 - p) * theta)), _as(_BETA_BINOMIAL)],
    "dordlogit": [_as(_ordered("ordered_logistic", "log_inv_logit"))],
    "dordprobit": [_as(_ordered("ordered_probit", "std_normal_lcdf"))],
    "dcategorical": [_as(_CATEGORICAL)],
    "categorical_logit": [_as(replace(_by_logit(_CATEGORICAL), formulas={}))],
    "dchoice": [
        _as(
            _family(
                "choice(log_share)",
                0,
                1,
                whole=True,
                has_tails=False,
                formulas={DENSITY: lambda _, y, u: choose(y, u, 0)},
            ),
            lambda u, _: (u,),
        )
    ],
    "multi_normal": [_as(_MULTI_NORMAL), _as(_MULTI_NORMAL, _with_correlation)] * 3,
    "dmvnorm2": [_as(_MULTI_NORMAL, lambda mu, sigma, correlation: _with_correlation(mu, correlation, sigma))],
    "dmultinom": [_as(_MULTINOMIAL), _as(_MULTINOMIAL, lambda _, p: (p,))],
    **{
        name: _same(f"{name}()", has_tails=False)
        for name in (
            "multi_normal_cholesky",
            "multi_normal_prec",
            "multi_student_t",
            "lkj_corr",
            "lkj_corr_cholesky",
            "wishart",
            "inv_wishart",
            "dirichlet",
        )
    },
}
FORMS: dict[Form, Entry] = {
    form: entry for name, entries in _ENTRIES.items() for form, entry in zip(DISTRIBUTIONS[name], entries, strict=True)
}
# The forms that apply an inverse link themselves. Each has the plain form, and the link's operator, which it applies to
# the last argument.
LINKED: dict[Form, tuple[Form, str]] = {
    DISTRIBUTIONS[linked][0]: (DISTRIBUTIONS[plain][0], operator)
    for linked, plain, operator in (
        ("bernoulli_logit", "dbern", "inv_logit"),
        ("binomial_logit", "dbinom", "inv_logit"),
        ("poisson_log", "dpois", "inv_log"),
        ("categorical_logit", "dcategorical", "softmax"),
    )
}


class NoPrimitive(Exception):
    """A user's formula has an operation that Stan lacks."""


def _of_graph(formula: formulas.Formula, *inputs: Code) -> Code:
    done: dict[Node, Code] = {}
    for node in ordered([formula.root]):
        if node.known or node.op == "input":
            done[node] = number(node.value) if node.known else inputs[int(node.attr)]
        elif node.op in PRIMITIVES:
            done[node] = PRIMITIVES[node.op](*(done[x] for x in node.inputs))
        else:
            raise NoPrimitive
    return done[formula.root]


def user_family(draft: Draft, density: Density, count: int) -> Family:
    """A distribution that the model defines, with `count` arguments. It has only the tails that the model gives."""

    def ends(*args: Code) -> tuple[Code | None, Code | None]:
        low, high = (None if abs(end.number) == float("inf") else _of_graph(end, _ZERO, *args) for end in density.ends)
        return low, high

    def log_density(_: Draft, *args: Code) -> Code:
        code = _of_graph(density.log_density, *args)
        for line in density.unstated_ends:
            code = choose(infix(_of_graph(line, *args), "<", 0), IMPOSSIBLE, code)
        return code

    given = {side: x for side, x in ((BELOW, density.below), (ABOVE, density.above)) if x and not density.unstated_ends}
    tails: dict[str, Formula] = {
        side: functools.partial(lambda x, _, *args: _of_graph(x, *args), x) for side, x in given.items()
    }
    own = _formulas(log_density, **tails) if len(tails) == 1 else {DENSITY: log_density, **tails}
    names = Names(["y"])
    formals = tuple(f"real {names.new(name_for(label))}" for label in (density.labels or ["unused"] * count))
    # Stan may have a distribution of the same name.
    return Family(draft.names.once(f"own_{density.name}", density), formals, density.whole, ends, own, bool(tails))
