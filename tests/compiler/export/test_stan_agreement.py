"""Stan's log density differs from ours by a constant: for each distribution, each function and each form of model."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from laws import stan
from laws.cases import NAMES

import bayesdsl as bd
from bayesdsl.compiler.export.distributions import families
from bayesdsl.compiler.export.program import export
from bayesdsl.compiler.library import dates
from bayesdsl.compiler.library.functions import PUBLIC_FUNCTIONS
from bayesdsl.distributions.table import DISTRIBUTIONS

RNG = np.random.default_rng(0)
ROWS = 12
DATA = {
    "K": 5,
    "x": RNG.normal(size=ROWS),
    "real": RNG.normal(size=ROWS),
    "positive": RNG.uniform(0.6, 1.9, ROWS),
    "unit": RNG.uniform(0.2, 0.8, ROWS),
    "count": np.resize([1, 2, 3, 2], ROWS),
    "flag": np.resize([0, 1, 1], ROWS),
    "side": np.resize([0, 1, 2, 3, 0], ROWS),
    "g": np.resize(["north", "south", "west"], ROWS),
    "h": np.resize([3, 7], ROWS),
    "t": np.repeat([1, 2, 3, 4], 3),
    "gappy": np.resize([0.5, np.nan, 1.2, 0.7, 0.9], ROWS),
    "gappy_count": np.resize([1, np.nan, 2, 0, 3], ROWS),
    "gappy_text": np.resize(np.array(["a", None, "c", "b", "a"], object), ROWS),
    "X": RNG.normal(size=(ROWS, 3)),
    "Y": RNG.integers(0, 4, size=(ROWS, 3)),
    "D": np.abs(np.subtract.outer([0.0, 1, 3], [0, 1, 3])),
    "V": np.array([[2, 0.5, 0.2], [0.5, 1, 0.1], [0.2, 0.1, 1.5]]),
}
PRIORS = {
    "m": "m ~ dnorm(0, 1)",
    "s": "s ~ dexp(1)",
    "r": "r ~ dgamma(2, 1)",
    "p": "p ~ dbeta(2, 2)",
    "q": "q ~ dunif(0, 0.2)",
    "v": "vector[3]:v ~ dnorm(0, 1)",
    "u": "vector[3]:u ~ dexp(1)",
    "w": "simplex[3]:w ~ ddirichlet(2)",
    "cut": "ordered[3]:cut ~ dnorm(0, 2)",
    "R": "corr_matrix[3]:R ~ dlkjcorr(2)",
    "L": "cholesky_factor_corr[3]:L ~ lkj_corr_cholesky(2)",
    "M": "matrix[3, 3]:M ~ dnorm(0, 1)",
}


def with_priors(text):
    words = set(re.findall(r"\w+", text))
    return "\n".join([text, *(line for name, line in PRIORS.items() if name in words)])


def agrees(text, data=DATA, **options):
    stan.compare(with_priors(text), data, **options)


# Each distribution of single numbers, by a column within its support.
UNIVARIATE = {
    "real": """dnorm(m, s); dstudent(r, m, s); dt(r); dcauchy(m, s); dlogis(m, s); dlaplace(m, s); dgumbel(m, s);
        dskewnorm(m, s, r); dexgaussian(m, s, r); dunif(-4 - s, 4 + r); dtriangle(-4 - s, 4 + r, m);
        dvonmises(m, s)""",
    "positive": """dlnorm(m, s); dexp(s); dgamma(r, s); dgamma(shape = r, scale = s); dgamma2(r, s); dchisq(r);
        dinvgamma(r, s); dweibull(r, s); dllogis(r, s); dgompertz(q, s); dinvgauss(r, s); dpareto(q, r);
        dhalfnorm(m, s); dhalfcauchy(m, s)""",
    "unit": "dbeta(r, s); dbeta2(p, s)",
    "count": """dbinom(6, p); binomial_logit(6, m); dpois(s); poisson_log(m); dgeom(p); dnbinom(r, p);
        dnbinom(size = r, mu = s); dgampois(r, s); dbetabinom(6, p, s); dbetabinom(6, shape1 = r, shape2 = s);
        dzipois(p, s); dzibinom(q, 6, p); dordlogit(m, cut); dordprobit(m, cut); dcategorical(c(w*p, 1 - p));
        categorical_logit(c(v, 0)); hurdle(p, dpois(s));
        zero_one_inflated(q, p/2, dbinom(6, p))""",
}
LAWS = [(column, law.strip()) for column, laws in UNIVARIATE.items() for law in laws.split(";")]
ENDS = {"real": ("-3", "3"), "positive": ("0.5", "2.5"), "unit": ("0.1", "0.95"), "count": ("1", "3")}


@pytest.mark.parametrize(("column", "law"), LAWS)
def test_a_distribution_plain_truncated_censored_weighted_and_mixed(column, law):
    (low, high), y = ENDS[column], DATA[column]
    data = DATA | {f"y{k}": y for k in range(6)}
    data["top"] = np.where(DATA["side"] == 3, y + (1 if column == "count" else 0.1), np.nan)
    data["y4"] = np.maximum(y, 2) if column == "count" else y
    data["top"] += data["y4"] - y
    lines = [
        f"y0 ~ {law}",
        f"y1 ~ {law} T[{low}, {high}]",
        f"y2 ~ {law} T[{low}, ] & weights(unit)",
        f"y3 ~ {law} T[, {high}]",
    ]
    # The language itself censors no angles, and mixes no categories.
    lines += [f"y4 ~ {law} & censored(right = side == 1, left = side == 2, upper = top)"] * ("vonmises" not in law)
    lines += [f"y5 ~ mixture(p, {law}, {law})"] * (not re.search("dord|categorical", law))
    agrees("\n".join(lines), data)


@pytest.mark.parametrize("law", [law for column, law in LAWS if column != "count"])
def test_a_distribution_as_a_prior_with_unknown_arguments(law):
    agrees(f"real ~ dnorm(a + b[g], 1); a ~ {law}; b[g] ~ {law}")


def test_every_form_has_an_entry_or_is_made_of_others():
    lacking = {name for name, forms in DISTRIBUTIONS.items() for x in forms if not (x in families.FORMS or x.compound)}
    assert lacking == {"dicar"}


FUNCTIONS = """
    expm1(m*x); abs(m*x); sin(m*x); cos(m*x); tan(p*unit); tanh(m*x); square(m*x); lgamma(s*unit); floor(3*m*x)
    exp(m*x); log1p(s*unit); sqrt(s*unit); log(s*unit); log(s*unit, 3); log2(s*unit); log10(s); lfactorial(s*count)
    lchoose(4 + s, count); lbeta(s, count); log1m(p*unit); pow(s, x); logit(p*unit); probit(p*unit); cloglog(p*unit)
    inv_logit(m*x); logistic(m); log_inv_logit(m*x); log1m_inv_logit(m*x); log_mix(p, x, m); log1m_exp(-s*unit)
    log_diff_exp(s, -unit); round(3*m*x); round(m*x, 1); m*round(count/2); ceiling(3*m*x); I(m); as.integer(3*m*x)
    as.numeric(m*x); as.vector(M)[2]; m*is.na(gappy); poly(x, 3) %*% v; log_sum_exp(m, x, s); log_sum_exp(v)
    ifelse(x > m, s, x); pmin(m, x, s); pmax(m, x); sum(v); prod(v); mean(v); var(v); sd(v); max(v); min(v)
    max(m, s); m*length(x); m*median(x); m*standardize(x); m*center(x); m*normalize(x); m*scale(x); standardize(v)[1]
    bs(x, 3, 2) %*% v; smooth(x, s, k = 4); gp(x, s, r, kernel = "matern32"); softmax(v)[count]
    cumulative_sum(v)[count]; rep(v, 2)[5]; rep_vector(m, 3)[2]; rep_matrix(v, 2)[3, 2]; append_row(v, m)[count + 1]
    append_col(v, u)[count, 2]; t(M)[1, count]; dot_product(v, X[i, ]); diag_matrix(v)[count, 2]
    diag_pre_multiply(v, M)[count, 2]; quad_form_diag(R, u)[count, 2]; cholesky_decompose(R)[3, count]
    Chol_to_Corr(L)[3, count]; cumprod(v)[count]; compose_noncentered(u, L, M)[count, 1]
    cov_GPL2(D, s, r, q)[count, 1]; cov_GPL1(D, s, r, q)[count, 1]; cov_Pagel(V, p)[count, 1]; asin(p*unit); acos(p)
    atan(m*x); atan2(m, x); qnorm(p, x, s); solve(R)[1, count]; solve(R, v)[count]; diag(M)[count]
    diag(m, 3)[count, 1]; kronecker(M, V)[count + 3, 2]; rowSums(M)[count]; colSums(M)[count]; m*(count/h)
    (s + count) %% 2; (s + count) %/% 2; -s^x; (-m)^2; 1/2*m; m - (s - x); m/(s*unit)
    ifelse(x > 0 & !(m > 0) | count == 2, m, s); m*(g == "west"); m*(count %in% c(1, 3)); sum(v[1:count])
    sum(v[count:2]); (v*t(u))[count, 1]; (t(v) %*% M)[count]; sum(M); mean(m*x, by = g); m*sd(x, by = g)
    softmax(m*x, by = g); dnorm(x, m, s); pnorm(x, m, s); pexp(x, s); dexp(x, s)
    pbinom(count, 2, p, lower.tail = FALSE); normal_lpdf(v | m, s); gp(c(x, unit), s, u[1:2], kernel = "exponential")
    gp(x, s, r, period = 1 + p, kernel = "matern52"); gp(unit, s, q, by = g); smooth(x, s, k = 4, by = h)
    (X %*% M)[i, 2]; sum(X[i, ]*v); m*100000*100000/1e10
"""


@pytest.mark.parametrize("line", FUNCTIONS.strip().splitlines())
def test_functions(line):
    terms = [term.strip() for term in line.split(";")]
    agrees(
        "\n".join(f"y{k} ~ dnorm({x}, 1)" for k, x in enumerate(terms)),
        DATA | {f"y{k}": DATA["real"] for k in range(len(terms))},
    )


def test_no_function_is_left_untested():
    of_data_alone = {"as.Date", "c", "merge_missing", *dates.PARTS}
    assert [name for name in PUBLIC_FUNCTIONS if f"{name}(" not in FUNCTIONS and name not in of_data_alone] == []


# Each model follows a comment that names it.
MODELS = dict(re.findall(r"# (.*)\n((?:.+\n)+)", Path(__file__).with_name("models.txt").read_text(encoding="utf-8")))


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    agrees(MODELS[name], DATA | {"ends": np.resize([0, 0.3, 1, 0.6, 0], ROWS)})


def test_constraints():
    agrees("real ~ dnorm(a + b*x, 1); a ~ dnorm(m, s); b ~ dnorm(0, 1)", constraints={"a": "upper=0.5", "b": "lower=0"})


@pytest.mark.parametrize("pairs", [[(0, 1), (1, 2), (2, 3), (3, 4), (4, 5)], [(0, 3), (3, 5), (1, 2)]])
def test_a_map_in_one_part_or_in_several_with_an_island(pairs):
    neighbours = np.zeros((6, 6))
    neighbours[tuple(zip(*pairs, strict=True))] = np.arange(1, len(pairs) + 1)
    data = DATA | {"area": np.resize(np.arange(1, 7), ROWS), "A": neighbours + neighbours.T}
    agrees("count ~ dpois(exp(a[area])); a[area] ~ dicar(A, s)", data)


FORMULAS = {
    "gaussian": "real ~ x*g + s(unit) + (1 + x | t)",
    "student": "real ~ poly(x, 2) + (1 + x || g)",
    "lognormal": "positive | weights(count) ~ x",
    "gamma": "positive ~ x + (1 | g/h)",
    "beta": "unit ~ x",
    "bernoulli": "flag ~ x + factor(h)",
    "binomial": "cbind(count, side) ~ x",
    "poisson": "count ~ x + offset(log(positive))",
    "negbinomial": "count ~ x",
    "ordinal": "count ~ x + (1 | g)",
    "weibull": "Surv(positive, flag) ~ x",
    "cox": "Surv(positive, flag) ~ x + g + (1 | t)",
}


@pytest.mark.parametrize("family", FORMULAS)
def test_what_glimmer_writes(family):
    table = pd.DataFrame({name: x for name, x in DATA.items() if np.shape(x) == (ROWS,)})
    stan.compare(bd.glimmer(FORMULAS[family], table, family=family), table)


def test_each_feature_of_the_generator_agrees_or_is_one_that_is_refused():
    results = {name: stan.check(seed, (name,), ["plain"])[0] for seed, name in enumerate(NAMES)}
    assert [str(x) for x in results.values() if x.verdict not in ("right", "refused")] == []
    refused = sorted(name for name, x in results.items() if x.verdict == "refused")
    assert refused == [
        "count with no greatest value",
        "cutpoints of a size for each label",
        "simplex of a size for each label",
    ]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("normal(m, s)", "normal(m, 1.001 * s)"),
        (" T[0, ]", ""),
        ("real<lower=0> a", "real<lower=0, upper=1e-9> a"),
        ("2 * m", "3 * m"),
    ],
)
def test_the_comparison_notices_a_changed_program(right, wrong, monkeypatch):
    def changed(program):
        written = export(program)
        assert right in written.code
        return replace(written, code=written.code.replace(right, wrong))

    monkeypatch.setattr(stan, "export", changed)
    with pytest.raises(stan.Disagreement):
        agrees("real ~ dnorm(a, 1); a ~ dnorm(m, s) T[0, ]; gq> d <- 2*m")
