"""What model text means, held to log densities written out by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import interpolate, special, stats

import bayesdsl as bd

X = np.array([0.5, 1.5, 2.0, 4.0, 3.0])
Y = np.array([1.0, 2.5, 2.0, 5.0, 3.5])
G = np.array([7, 0, 7, 61, 0])
DATA = {"x": X, "y": Y, "g": G, "k": [0, 2, 1, 3, 0]}
norm = stats.norm.logpdf


def density(model, values, data=DATA, **options):
    return bd.compile_model(model, data, **options).log_density(values)


def mu_of(expression, data=DATA, new=None):
    fit = bd.grid(f"y ~ dnorm(a, 1); mu <- a*0 + ({expression}); a ~ dunif(-9, 9)", data, points=3)
    return bd.link(fit, new, n=1)["mu"][0]


def elements(model, data=DATA, **options):
    return list(bd.extract_prior(model, data, n=1, **options).to_frame())


@pytest.mark.parametrize(
    ("link", "inverse"),
    [
        ("log", np.exp),
        ("logit", special.expit),
        ("probit", special.ndtr),
        ("cloglog", lambda x: 1 - np.exp(-np.exp(x))),
        ("exp", np.log),
    ],
)
def test_links_are_inverted(link, inverse):
    found = density(f"y ~ dnorm(m, 1); {link}(m) <- a*x; a ~ dflat()", {"a": 0.3})
    assert found == pytest.approx(norm(Y, inverse(0.3 * X)).sum())


def test_a_link_stays_accurate_in_the_tail():
    assert density("y ~ dbern(p); logit(p) <- a; a ~ dflat()", {"a": 40}, {"y": 0}) == pytest.approx(-40)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("log2(x) + log10(x) + log(x, 3)", np.log(X) * (1 / np.log([2, 10, 3])).sum()),
        ("log1p(x) + expm1(x) + log1m(x/5)", np.log(1 + X) + np.exp(X) - 1 + np.log(1 - X / 5)),
        ("sqrt(x)*abs(-x) + pow(x, 1.5) + square(x)", 2 * X**1.5 + X**2),
        ("sin(x) + cos(x) + tan(x) + tanh(x)", np.sin(X) + np.cos(X) + np.tan(X) + np.tanh(X)),
        ("lgamma(x) + logit(inv_logit(x)) + logistic(x)", special.gammaln(X) + X + special.expit(X)),
        ("ifelse(x > 2, pmin(x, 3.5), pmax(x, 1))", [1, 1.5, 2, 3.5, 3]),
        ("ifelse(k > 0, log(k), -1)", [-1, np.log(2), 0, np.log(3), -1]),
        (
            "pnorm(x) + pexp(x, 2, lower.tail = FALSE) + dnorm(x, sd = 2, 1)",
            special.ndtr(X) + np.exp(-2 * X) + stats.norm.pdf(X, 1, 2),
        ),
        ("x*0 + sum(rep(c(1, 2), 3)) + length(x) + median(x) + max(x) - min(x) + var(x)", 19.5 + X.var(ddof=1)),
        (
            "standardize(x) + scale(x) + center(x) + normalize(x)",
            2 * stats.zscore(X, ddof=1) + X - X.mean() + (X - 0.5) / 3.5,
        ),
        ("softmax(x, 1, 0)[, 1]", np.exp(X) / (np.exp(X) + np.e + 1)),
        ("log_mix(0.3, x, 1) + log_sum_exp(x, 1)", np.log(0.3 * np.exp(X) + 0.7 * np.e) + np.logaddexp(X, 1)),
        ("log_inv_logit(x) - log1m_inv_logit(x)", X),
        (
            "normal_lpdf(x | 1, 2) + normal_lcdf(x | 0, 1) + exponential_lccdf(x | 2)",
            norm(X, 1, 2) + special.log_ndtr(X) - 2 * X,
        ),
        ("cumulative_sum(x)", X.cumsum()),
        ("sum(c(1, 10, 100, 1000)[1:(k + 1)])", [1, 111, 11, 1111, 1]),
        ("dot_product(append_col(x, 1)[i, ], c(2, 3))", 2 * X + 3),
        ("append_col(x, k) * rep_vector(2, 2)", 2 * X + 2 * np.array(DATA["k"])),
        ("x*quad_form_diag(rep_matrix(1, 2, 2), c(2, 3))[1, 2] + diag_matrix(c(4, 5))[2, 2]", 6 * X + 5),
        ("x*t(cholesky_decompose(append_col(c(4, 2), c(2, 5))))[1, 2]", X),
    ],
)
def test_functions(expression, expected):
    np.testing.assert_allclose(mu_of(expression), np.broadcast_to(expected, 5))


def test_summaries_and_splines_are_frozen():
    np.testing.assert_allclose(
        mu_of("standardize(x) + sum(x)", new={"x": [10]}), (10 - X.mean()) / X.std(ddof=1) + X.sum()
    )
    knots = np.r_[[0.5] * 3, 2, [4] * 3]
    expected = interpolate.BSpline(knots, [1, 5, 2, 7], 2)([1, 3.9])
    np.testing.assert_allclose(mu_of("bs(x, 4, 2) %*% c(1, 5, 2, 7)", new={"x": [1, 3.9]}), expected)


def test_a_transformed_outcome_has_no_jacobian():
    expected = norm(np.log(Y), 1).sum()
    assert density("log(y) ~ dnorm(a, 1); a ~ dflat()", {"a": 1}) == pytest.approx(expected)
    assert density("ly <- log(y); ly ~ dnorm(a, 1); a ~ dflat()", {"a": 1}) == pytest.approx(expected)


def test_a_defined_values_density_is_added():
    found = density("y ~ dnorm(a, 1); a ~ dflat(); m <- 2*a; m ~ dnorm(0, 3)", {"a": 1})
    assert found == pytest.approx(norm(Y, 1).sum() + norm(2, 0, 3))


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (G, ["0", "7", "61"]),
        (G.astype(float), ["0", "7", "61"]),
        (list("babca"), ["a", "b", "c"]),
        (G > 0, ["False", "True"]),
        (pd.Categorical(list("babca"), list("cxba")), ["c", "b", "a"]),
        (pd.Categorical(G, [61, 0, 7]), ["61", "0", "7"]),
        (pl.Series(list("babca"), dtype=pl.Enum(list("cba"))), ["c", "b", "a"]),
        (2**60 + np.array([1, 0, 1, 0, 0]), [str(2**60), str(2**60 + 1)]),
    ],
)
def test_an_index_holds_labels(index, names):
    fit = bd.quap("y ~ dnorm(a[g], 1); a[g] ~ dflat()", {"y": Y, "g": index})
    assert list(fit.coef.index) == [f"a[{name}]" for name in names]
    own = [label if isinstance(label, str | np.bool_) else int(label) for label in index]
    np.testing.assert_allclose(fit.coef, [Y[np.array(list(map(str, own))) == name].mean() for name in names])


@pytest.mark.parametrize(
    "table", [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda x: pd.DataFrame(x).convert_dtypes()]
)
def test_any_kind_of_table(table):
    data = table({"y": Y, "flag": list(map(bool, X > 1)), "name": list("babca"), "junk": [None, "a", None, "b", "c"]})
    found = density("y ~ dnorm(a[name] + b*flag, 1); c(a, b) ~ dflat()", {"a": [1, 2, 3], "b": 0.5}, data)
    assert found == pytest.approx(norm(Y, np.array([2, 1, 2, 3, 1]) + 0.5 * (X > 1)).sum())


def test_a_parameter_indexed_by_two_columns_has_the_labels_of_both():
    data = {"y": [1, 2], "home": ["b", "c"], "away": ["a", "b"]}
    assert elements("y ~ dnorm(s[home] - s[away], 1); s ~ dnorm(0, 1)", data) == ["s[a]", "s[b]", "s[c]"]


def test_a_literal_index_is_a_label():
    model = "y ~ dnorm(a[g] + a[61], 1); a[0] ~ dnorm(1, 1); a[[7]] ~ dexp(1); a[61] ~ dnorm(a[0], 2)"
    expected = norm(Y, np.array([2, 0.5, 2, 3, 0.5]) + 3).sum() + norm(0.5, 1) - 2 + norm(3, 0.5, 2)
    assert density(model, {"a": [0.5, 2, 3]}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "count"),
    [
        ("y ~ dnorm(B %*% w, 1); w ~ dnorm(0, 1)", 3),
        ("y ~ dnorm(w[1] + w[2]*x, 1); w ~ dnorm(0, 1)", 2),
        ("r ~ dordlogit(0, w); w ~ dnorm(0, 1)", 3),
        ("y ~ dnorm(sum(w), 1); w ~ dnorm(c(0, 1, 2, 3), 1)", 4),
        ("y ~ dnorm(sum(w), 1); w[N] ~ dnorm(0, 1)", 6),
        ("c(x, y) ~ multi_normal(w, diag_matrix(c(1, 1))); w ~ dnorm(0, 1)", 2),
        ("y ~ dnorm(w[i], 1); w ~ dnorm(x, 1)", 5),
    ],
)
def test_a_size_follows_from_use(model, count):
    data = DATA | {"B": np.ones((5, 3)), "r": [1, 4, 2, 2, 3], "N": 6}
    assert elements(model, data) == [f"w[{k + 1}]" for k in range(count)]


def test_a_size_follows_from_the_start():
    assert len(bd.quap("y ~ dnorm(sum(w), 1); w ~ dnorm(0, 1)", DATA, start={"w": [0, 0, 0]}).coef) == 3


def test_a_prior_may_use_what_is_constant_within_its_groups():
    data = DATA | {"u": [2, 5, 2, 9, 5], "region": list("nsnss")}
    model = "y ~ dnorm(a[g], 1); a[g] ~ dnorm(r[region] + b*u, 1); c(r, b) ~ dflat()"
    expected = norm(Y, [2, 1, 2, 3, 1]).sum() + norm([1, 2, 3], [20 + 0.5, 10 + 0.2, 20 + 0.9]).sum()
    assert density(model, {"a": [1, 2, 3], "r": [10, 20], "b": 0.1}, data) == pytest.approx(expected)


def test_a_column_for_the_groups_carries_over_to_new_rows():
    fit = bd.quap(
        "y ~ dnorm(m, 0.1); m <- e[g]; e <- b*u; b ~ dflat()", {"y": [0, 2, 6], "g": [1, 2, 3], "u": [0, 1, 3]}
    )
    np.testing.assert_allclose(bd.link(fit, {"g": [3, 2]}, post={"b": 2}, n=1)["m"], [[6, 2]])


def test_tables_of_different_lengths():
    fit = bd.quap(
        "y ~ dnorm(m, 1); m <- a*x; z ~ dnorm(n, 1); n <- a*w; a ~ dflat()", DATA | {"z": [1, 2], "w": [1, 3]}
    )
    assert fit.coef["a"] == pytest.approx((X @ Y + 7) / (X @ X + 10))
    assert {name: x.shape for name, x in bd.sim(fit, {"w": [1, 2, 3]}, n=2).items()} == {"z": (2, 3)}


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        ("dnorm(1, 2)", stats.truncnorm(-0.5, np.inf, 1, 2)),
        ("dcauchy(0, 2)", stats.halfcauchy(0, 2)),
        ("half_normal(0, 2)", stats.halfnorm(0, 2)),
        ("dnorm(1, 2) & T[0.5, 3]", stats.truncnorm(-0.25, 1, 1, 2)),
        ("dunif(-4, 4)", stats.uniform(0, 4)),
    ],
)
def test_a_scale_is_cut_at_0_and_renormalised(prior, law):
    model = f"y ~ dnorm(0, s); s ~ {prior}"
    assert density(model, {"s": 1.5}) == pytest.approx(norm(Y, 0, 1.5).sum() + law.logpdf(1.5))
    assert stats.kstest(bd.extract_prior(model, DATA, n=4000, seed=1)["s"], law.cdf).pvalue > 0.001


@pytest.mark.parametrize("constraint", ["lower=0,upper=2", "<lower=0, upper=2>", (0, 2)])
def test_constraints(constraint):
    found = density("y ~ dnorm(a, 1); a ~ dnorm(0, 1)", {"a": 1}, constraints={"a": constraint})
    assert found == pytest.approx(norm(Y, 1).sum() + stats.truncnorm(0, 2).logpdf(1))


def test_a_truncated_likelihood_is_renormalised_with_its_gradient():
    compiled = bd.compile_model("y ~ dgamma(a, 1) T[0.8, 6]; a ~ dflat()", DATA)

    def exact(log_a):
        law = stats.gamma(np.exp(log_a))
        return law.logpdf(Y).sum() - 5 * np.log(law.cdf(6) - law.cdf(0.8)) + log_a

    value, slope = compiled.value_and_grad([1.0])
    assert (value, slope[0]) == pytest.approx((exact(1), (exact(1 + 1e-5) - exact(1 - 1e-5)) / 2e-5))


def test_rows_outside_a_condition_may_be_missing_or_invalid():
    data = {"k": [1, -9, 3, None], "x": [1, 0, 2, None], "ok": [1, 0, 1, 0], "g": [1, 2.5, 1, None]}
    compiled = bd.compile_model("k | ok == 1 ~ dpois(exp(a[g] + b*log(x))); c(a, b) ~ dflat()", data)
    value, slope = compiled.value_and_grad([0, 1])
    assert value == pytest.approx(stats.poisson([1, 2]).logpmf([1, 3]).sum())
    np.testing.assert_allclose(slope, [1, np.log(2)])


@pytest.mark.parametrize("name", ["T", "I", "t", "c", "lambda", "beta", "gamma", "matrix", "pi", "σ.1", "`a b`"])
def test_ordinary_names(name):
    expected, key = norm(Y, 2 * X).sum() + norm(2), name.strip("`")
    assert density(f"y ~ dnorm({name}*x, 1); {name} ~ dnorm(0, 1)", {key: 2}) == pytest.approx(expected)
    assert density(f"y ~ dnorm(b*{name}, 1); b ~ dnorm(0, 1)", {"b": 2}, {"y": Y, key: X}) == pytest.approx(expected)
    assert density(f"{name} ~ dnorm(b*x, 1); b ~ dnorm(0, 1)", {"b": 2}, {key: Y, "x": X}) == pytest.approx(expected)


def test_an_unused_prior_is_a_warning():
    with pytest.warns(bd.BayesWarning, match="line 2: 'b_x' has a prior, but no outcome depends on it"):
        bd.quap("y ~ dnorm(a, 1); a ~ dnorm(0, 1)\nb_x ~ dnorm(0, 1)", DATA)


def test_a_matrix_is_matched_with_the_labels():
    model, sites = "y ~ dnorm(k[site], 1); k[site] ~ multi_normal(0, K)", ["b", "c", "a"]
    matrix = pd.DataFrame(np.diag([1.0, 2, 3]), sites, sites)
    with pytest.raises(bd.ModelError, match="may follow the table's rows or its labels"):
        bd.quap(model, {"y": [1, 1, 1], "site": sites, "K": matrix.to_numpy()})
    with pytest.raises(bd.DataError, match="'K' cannot be matched with the labels of 'site': it lacks 'd'"):
        bd.quap(model, {"y": [1, 1, 1], "site": ["b", "c", "d"], "K": matrix})
    for site, given in (
        (pd.Categorical(sites, sites), matrix.to_numpy()),
        (sites, matrix),
        (sites, matrix.reset_index(drop=True)),
        (sites, matrix.loc[list("abc"), list("cba")]),
    ):
        coef = bd.quap(model, {"y": [1, 1, 1], "site": site, "K": given}).coef
        assert coef.to_dict() == pytest.approx({"k[b]": 1 / 2, "k[c]": 2 / 3, "k[a]": 3 / 4})


def test_series_in_different_orders_are_paired_by_index():
    table = pd.DataFrame(DATA)
    fit = bd.quap("y ~ dnorm(b*x, 1); b ~ dflat()", {"y": table["y"].sort_values(), "x": table["x"]})
    assert fit.coef["b"] == pytest.approx(X @ Y / (X @ X))


def test_one_label_of_a_text_outcome():
    fit = bd.quap('(answer == "yes") ~ dbern(p); p ~ dunif(0, 1)', {"answer": ["yes", "no", "yes", "yes"]})
    assert fit.coef["p"] == pytest.approx(0.75)
