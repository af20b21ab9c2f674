"""Distributions that a model defines, held to SciPy and to closed forms."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from compiling import density, fit_at, outline_of
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesdsl as bd
from bayesdsl.cli import main
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.user_defined.interpolation import interpolated
from bayesdsl.graph import arrays
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import constant, placeholder

NORMAL = "lpdf(x | a, b) <- -(x - a)^2/(2*b^2) - log(b) - log(2*pi)/2"
GAMMA = "lpdf(x | a, b) <- a*log(b) - lgamma(a) + (a - 1)*log(x) - b*x T[0, ]"
COUNTS = "lpmf(x | a, b) <- lchoose(x + a - 1, x) + a*log(b) + x*log(1 - b)"
BETA = "lpdf(x | a, b) <- (a - 1)*log(x) + (b - 1)*log1m(x) - lbeta(a, b) T[0, 1]"
TRIALS = "lpmf(x | a, b) <- lchoose(a, x) + x*log(b) + (a - x)*log(1 - b) T[0, a]"
PARETO = "lpdf(x | a, b) <- -log(a) - (1/b + 1)*log1p(b*x/a) T[0, ]"
EXTREME = "lpdf(x | a, b) <- -(1 + 1/b)*log(1 + b*(x - a)) - (1 + b*(x - a))^(-1/b)"
# A formula, its arguments, and the same distribution in SciPy.
CASES = {
    "normal": (NORMAL, 0.5, 2, stats.norm(0.5, 2)),
    "narrow and far": (NORMAL, 1e5, 0.01, stats.norm(1e5, 0.01)),
    "pole": (GAMMA, 0.3, 2, stats.gamma(0.3, scale=0.5)),
    "interval": (BETA, 0.5, 3, stats.beta(0.5, 3)),
    "corner": ("lpdf(x | a, b) <- -abs(x - a)/b - log(2*b)", 50, 0.1, stats.laplace(50, 0.1)),
    "moving end": ("lpdf(x | a, b) <- log(a) + a*log(b) - (a + 1)*log(x) T[b, ]", 1.5, 2, stats.pareto(1.5, scale=2)),
    "upper end": ("lpdf(x | a, b) <- log(b) + b*(x - a) T[, a]", 3, 4, stats.weibull_max(1, 3, 0.25)),
    "few counts": (COUNTS, 5, 0.5, stats.nbinom(5, 0.5)),
    "many counts": (COUNTS, 20, 0.02, stats.nbinom(20, 0.02)),
    "trials": (TRIALS, 30, 0.4, stats.binom(30, 0.4)),
    "signed counts": ("lpmf(x | a, b) <- log(tanh(a/2)) - a*abs(x - b) T[-Inf, ]", 0.5, -4, stats.dlaplace(0.5, -4)),
}  # fmt: skip
RAYLEIGH = "rayleigh_lpdf(v | s) <- log(v/s^2) - v^2/(2*s^2) T[0, ]\n"
WAIT = "wait_lpdf(v | r) <- log(r) - r*v T[0, ]\n"
TALLY = "tally_lpmf(k | m) <- k*log(m) - m - lfactorial(k)\n"
Y, ENDED, K = np.array([0.5, 1.2, 2.0, 2.0, 0.7]), np.array([1, 1, 0, 0, 1]), np.array([0, 3, 1, 0, 6])
DATA = {"y": Y, "ended": ENDED, "k": K}
# The posterior of its rate is a gamma distribution.
CENSORED = WAIT + "y ~ wait(rate) & censored(right = ended == 0); rate ~ dgamma(3, 1)"
POSTERIOR = stats.gamma(3 + ENDED.sum(), scale=1 / (1 + Y.sum()))


def distribution(formula, **arguments):
    form = outline_of(f"f_{formula}\ny ~ f(a, b)", ["y", "a", "b"]).lines[0].form
    return Distribution(form, tuple(arguments[name] for name in form.parameters))


@pytest.mark.parametrize("name", CASES)
def test_tails_moments_and_draws(name):
    formula, a, b, law = CASES[name]
    ours = distribution(formula, a=constant(float(a)), b=constant(float(b)))
    x = law.ppf([1e-6, 0.01, 0.3, 0.5, 0.7, 0.99, 1 - 1e-6])
    assert_allclose(ours.log_tail(constant(x), upper=False).value, law.logcdf(x), atol=2e-5)
    assert_allclose(ours.log_tail(constant(x), upper=True).value, law.logsf(x), atol=2e-5)
    assert ours.family.mean(*ours.arguments).value == pytest.approx(law.mean(), rel=1e-6)
    values = [node.value for node in ours.arguments]
    assert ours.family.variance_at(*values) == pytest.approx(law.var(), rel=1e-5)
    drawn = ours.family.draw(np.random.default_rng(1), (20_000,), *values)
    assert_allclose((drawn[:, None] <= x).mean(0), law.cdf(x), atol=0.012)


@pytest.mark.parametrize(
    ("formula", "a", "b", "law", "x"),
    [
        (GAMMA, 0.002, 3, stats.gamma(0.002, scale=1 / 3), [1e-100, 1e-20, 0.01]),
        (BETA, 0.05, 0.02, stats.beta(0.05, 0.02), [1e-20, 0.5, 1 - 1e-9]),
    ],
)
def test_mass_that_is_nearer_to_an_end_than_floats_can_show(formula, a, b, law, x):
    ours = distribution(formula, a=constant(float(a)), b=constant(float(b)))
    assert ours.family.mean(*ours.arguments).value == pytest.approx(law.mean(), rel=1e-4)
    drawn = ours.family.draw(np.random.default_rng(1), (20_000,), *(node.value for node in ours.arguments))
    assert_allclose((drawn[:, None] <= x).mean(0), law.cdf(x), atol=0.012)


def test_the_gradient_of_a_tail():
    a, b, x = placeholder("a", ()), placeholder("b", ()), np.array([0.01, 1, 3, 30])
    total = arrays.sum_over(distribution(GAMMA, a=a, b=b).log_tail(constant(x), upper=True), -1)
    got = np.ravel(evaluate(gradient(total, [a, b]), {"a": np.array([2.5]), "b": np.array([1.5])}, 1))
    steps = 1e-6 * np.eye(2)
    above, below = ([stats.gamma.logsf(x * r, k).sum() for k, r in [2.5, 1.5] + sign * steps] for sign in (1, -1))
    assert_allclose(got, np.subtract(above, below) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize("shape", [-0.5, -0.001, 0.3])
@pytest.mark.parametrize("formula", [PARETO, EXTREME])
def test_an_end_that_is_not_stated(formula, shape):
    law = stats.genpareto(shape, scale=2) if formula == PARETO else stats.genextreme(-shape, 2)
    ours, x = distribution(formula, a=constant(2.0), b=constant(shape)), np.array([-3, 0.5, 3.9, 4.1, 30])
    assert_allclose(np.exp(ours.log_density(constant(x)).value), law.pdf(x), rtol=1e-9)
    assert_allclose(np.exp(ours.log_tail(constant(x), upper=True).value), law.sf(x), rtol=1e-5)
    assert_allclose(np.exp(ours.log_tail(constant(x), upper=False).value), law.cdf(x), atol=1e-6)


@pytest.mark.parametrize("line", ["y ~ mixture(0.5, f(a, b), dexp(1))", "y ~ f(a, b) T[0.1, 9]"])
def test_the_gradient_beyond_an_end_that_is_not_stated(line):
    model = bd.compile_model(f"f_{PARETO}; {line}; c(a, b) ~ dflat()", {"y": [0.3, 1, 5 if "mix" in line else 2]})
    x, steps = model.unconstrain({"a": 2, "b": -0.5}), 1e-6 * np.eye(2)
    wanted = [(model.value_and_grad(x + h)[0] - model.value_and_grad(x - h)[0]) / 2e-6 for h in steps]
    assert_allclose(model.value_and_grad(x)[1], wanted, rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize(
    ("prior", "mean"),
    [
        ("f_lpdf(v | k) <- -log(k) - v/k T[0, ifelse(k < 0, 1, Inf)]; m ~ f(1 + k^2)", 2),
        ("m ~ dnorm(0, 1) T[0, ifelse(k < 0, 1, Inf)]", (stats.truncnorm.mean(0, 1) + stats.halfnorm.mean()) / 2),
        ("m ~ dnorm(0, 1) T[ifelse(k < 0, 1, -Inf), ]", stats.truncnorm.mean(1, np.inf) / 2),
    ],
)
def test_a_prior_with_an_end_that_may_be_infinite(prior, mean):
    """The data says nothing, so the posterior is the prior."""
    fit = bd.fit(f"{prior}; k ~ dnorm(0, 1); y ~ dnorm(m + k, 1e4)", {"y": Y}, seed=1)
    assert (fit.coef["m"], fit.coef["k"]) == pytest.approx((mean, 0), abs=0.06 * max(mean, 1))


def test_a_constant_that_is_a_sum_in_each_row():
    text = """term(j, rate, nu) <- j*log(rate) - nu*lfactorial(j)
    conway_lpmf(j | rate, nu) <- term(j, rate, nu) - log_sum_exp(term(0:60, rate, nu))
    k ~ conway(m[i], nu); m <- 2*y; nu ~ dflat()"""
    assert density(text, DATA, nu=1) == pytest.approx(stats.poisson.logpmf(K, 2 * Y).sum())
    assert_allclose(bd.link(fit_at(text, DATA, nu=1), {"y": [1, 4]}, vars="k")["k"][0], [2, 8])


def test_the_means_of_many_rows_are_interpolated_only_where_that_is_right():
    a, b = np.random.default_rng(0).uniform([[1.5], [1]], [[3], [6]], (2, 12_000))
    formula = "lpdf(x | a, b) <- log(a*b) + (a - 1)*log(x) + (b - 1)*log1m(x^a) T[0, 1]"
    ours = distribution(formula, a=constant(a), b=constant(b))
    assert_allclose(ours.family.mean(*ours.arguments).value, b * special.beta(1 + 1 / a, b), rtol=1e-7)
    table = np.c_[a - 2, b]
    assert_allclose(interpolated(table, lambda x: x[:, 0] / x[:, 1]), (a - 2) / b, atol=1e-9)
    assert interpolated(table, lambda x: np.abs(x[:, 0]) + x[:, 1]) is None


def test_the_tails_of_two_narrow_peaks():
    formula = "lpdf(x | a, b) <- log_mix(0.3, normal_lpdf(x | 0, b), normal_lpdf(x | a, b))"
    x = np.array([-0.3, 0.1, 3, 5, 7.9, 8.3])
    got = distribution(formula, a=constant(8.0), b=constant(0.1)).log_tail(constant(x), upper=True).value
    assert_allclose(got, np.log(0.3 * stats.norm.sf(x, 0, 0.1) + 0.7 * stats.norm.sf(x, 8, 0.1)), atol=1e-6)


RNG = np.random.default_rng(0)
A, B = RNG.uniform(1, 6, 3000), RNG.uniform(0.1, 0.9, 3000)
# One row alone has the value 0.5.
RARE = np.where(np.arange(3000) == 5, 0.5, np.arange(3000) % 2)


@pytest.mark.parametrize(
    ("formula", "b", "law"),
    [
        (NORMAL, B, stats.norm(A, B)),
        (GAMMA, B, stats.gamma(A, scale=1 / B)),
        (COUNTS, B**2, stats.nbinom(A, B**2)),
    ],
    ids=["location and scale", "shape and rate", "counts"],
)
def test_rows_with_arguments_of_their_own(formula, b, law):
    ours = distribution(formula, a=constant(A), b=constant(b))
    assert_allclose(ours.family.mean(*ours.arguments).value, law.mean(), rtol=1e-5)
    assert_allclose(ours.family.variance_at(*(node.value for node in ours.arguments)), law.var(), rtol=1e-4)
    rng = np.random.default_rng(1)
    drawn = ours.family.draw(rng, (2, len(A)), *(node.value for node in ours.arguments))
    below = law.cdf(drawn - ours.support.whole)
    assert stats.kstest(np.ravel(below + rng.random(drawn.shape) * (law.cdf(drawn) - below)), "uniform").pvalue > 0.001


def test_a_row_that_breaks_a_symmetry_gets_its_own_integral():
    formula = "lpdf(x | a, b) <- normal_lpdf(x | a*(1 - 8*b*(1 - b)), 1)"
    ours = distribution(formula, a=constant(A), b=constant(RARE))
    assert_allclose(ours.family.mean(*ours.arguments).value, np.where(RARE == 0.5, -A, A), rtol=1e-6)


LAW, POISSON = stats.rayleigh(scale=1.5), stats.poisson(1.5)


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("y ~ rayleigh(s) T[0.2, 3]", LAW.logpdf(Y) - np.log(LAW.cdf(3) - LAW.cdf(0.2))),
        ("y ~ rayleigh(s) & censored(left = ended == 0)", np.where(ENDED, LAW.logpdf(Y), LAW.logcdf(Y))),
        ("y ~ mixture(0.3, rayleigh(s), dexp(1))", np.log(0.3 * LAW.pdf(Y) + 0.7 * np.exp(-Y))),
        ("y ~ custom(rayleigh_lccdf(!Y | s))", LAW.logsf(Y)),
        ("y - 0.1*s ~ rayleigh(s)", LAW.logpdf(Y - 0.15)),
        ("k ~ zero_inflated(0.3, tally(s))", np.log(0.3 * (K == 0) + 0.7 * POISSON.pmf(K))),
        ("k ~ hurdle(0.3, tally(s))", np.log(np.where(K == 0, 0.3, 0.7 * POISSON.pmf(K) / POISSON.sf(0)))),
        ("exp_lpdf(v | r) <- log(r) - r*v T[0, ]; y ~ exp(exp(s))", stats.expon.logpdf(Y, scale=np.exp(-1.5))),
        ("gamma_lpdf(v) <- rayleigh_lpdf(v | s) T[0, ]; y ~ gamma()", LAW.logpdf(Y)),
    ],
)
def test_the_density_in_each_kind_of_line(line, wanted):
    assert density(f"{RAYLEIGH}{TALLY}{line}; s ~ dexp(1)", DATA, s=1.5) == pytest.approx(wanted.sum() - 1.5)


@pytest.mark.parametrize("engine", ["fit", "ulam", "grid"])
def test_a_censored_posterior_is_the_closed_form(engine):
    fit = bd.grid(CENSORED, DATA) if engine == "grid" else getattr(bd, engine)(CENSORED, DATA, seed=1)
    assert fit.coef["rate"] == pytest.approx(POSTERIOR.mean(), rel=0.04)
    assert fit.vcov.iloc[0, 0] == pytest.approx(POSTERIOR.var(), rel=0.15)
    assert not fit.warnings


def test_the_evidence_is_the_closed_form():
    wanted = special.gammaln(6) - special.gammaln(3) - 6 * np.log(1 + Y.sum())
    assert bd.evidence(bd.fit(CENSORED, DATA, seed=1), seed=1).iloc[0] == pytest.approx(wanted, abs=0.02)


def test_a_prior_is_drawn_from_and_updated():
    text = f"f_{GAMMA}\nk ~ dpois(m); m ~ f(3, 2)"
    assert bd.quap(text, DATA).coef["m"] == pytest.approx((2 + K.sum()) / (2 + len(K)), rel=1e-4)
    drawn = bd.extract_prior(text, DATA, n=4000, seed=1)["m"]
    assert stats.kstest(drawn, stats.gamma(3, scale=0.5).cdf).pvalue > 0.001


def test_a_count_with_such_a_prior_is_summed_out():
    fit = bd.fit(TALLY + "k ~ dbinom(n, 0.4); n ~ tally(10)", {"k": [3]}, seed=1)
    assert fit.coef["n"] == pytest.approx(3 + 10 * 0.6, abs=0.2)


def test_draws_from_a_far_truncation():
    fit = fit_at(WAIT + "y ~ wait(r) T[20, ]; r ~ dexp(1)", {"y": [21.0]}, r=1)
    assert stats.kstest(bd.sim(fit, n=300, seed=1)["y"].ravel(), stats.expon(20).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("f_lpdf(v | s) <- normal_lpdf(v | 0, s) T[0, ]; y ~ f(s); s ~ dlnorm(0, 1)", "'f' integrates to 0.5, not 1"),
        ("f_lpmf(v | s) <- v*log(s) - s; k ~ f(s); s ~ dlnorm(0, 1)", "'f' does not sum to 1"),
        ("f_lpdf(v | s) <- log(2*s) - s*v T[0, ]; y ~ mixture(0.5, f(s), dexp(1)); s ~ dlnorm(0, 1)", "to 2, not 1"),
    ],
)
def test_a_wrong_total_is_warned_of(text, words):
    with pytest.warns(bd.BayesWarning, match=words):
        bd.quap(text, DATA)


def test_a_prior_with_a_wrong_total_is_refused():
    with pytest.raises(bd.ModelError, match="'f' integrates to 2.507, not 1, so"):
        bd.quap("f_lpdf(v) <- -v^2/2; y ~ dnorm(m, 1); m ~ f()", DATA)


def test_a_wrong_total_is_named_where_there_is_no_fit(tmp_path, capsys):
    text = "f_lpdf(v | r) <- -r*v T[0, ]; y ~ f(r); r ~ dexp(1)"
    with pytest.raises(bd.FitError, match="'f' integrates to .* the mode of 'r'"):
        bd.quap(text, DATA)
    with pytest.raises(bd.ModelError, match="integrates to 0.5, not 1, where r = 2, so it has no draws"):
        bd.sim(text, post={"r": 2})
    (tmp_path / "m.model").write_text(text)
    (tmp_path / "d.csv").write_text("y\n1\n2\n")
    assert main(["check", str(tmp_path / "m.model"), str(tmp_path / "d.csv")]) == 0
    assert "'f' integrates to" in capsys.readouterr().err


def test_a_given_tail_is_held_to_the_density():
    right = bd.quap("wait_lcdf(v | r) <- log1m_exp(-r*v)\n" + CENSORED, DATA)
    assert right.coef["rate"] == pytest.approx(5 / (1 + Y.sum()), rel=1e-4)
    with pytest.raises(bd.ModelError, match="do not agree with its density"):
        bd.quap("wait_lcdf(v | r) <- -r*v\n" + CENSORED, DATA)


def test_a_tail_that_the_rule_gets_wrong_is_refused():
    text = """f_lpdf(v | m) <- log_mix(0.5, lognormal_lpdf(v | m, 1), lognormal_lpdf(v | 4, 0.005)) T[0, ]
    y ~ f(m) & censored(right = ended == 0); m ~ dnorm(0, 0.01)"""
    with pytest.raises(bd.ModelError, match="too uneven"):
        bd.grid(text, DATA)


def test_counts_that_are_too_large_to_sum_are_refused():
    with pytest.raises(bd.ModelError, match="'tally' gives counts above 10,000,000,000 where m = 1e"):
        bd.sim(TALLY + "k ~ tally(m)", post={"m": 1e15})


@pytest.mark.parametrize("formula", ["-log(pi*(1 + (v - m)^2))", "log(m/4) - (1 + m/4)*log1p(v) T[0, ]"])
def test_a_mean_that_does_not_exist_is_refused(formula):
    fit = fit_at(f"f_lpdf(v | m) <- {formula}; y ~ f(m); m ~ dnorm(0, 1)", DATA, m=1)
    with pytest.raises(bd.ModelError, match="too heavy for a mean where m = 1"):
        bd.link(fit, vars="y")


def test_a_saved_fit_predicts_in_a_new_process(tmp_path):
    fit = bd.fit(WAIT + "y - d ~ wait(r); r ~ dexp(1); d ~ dunif(0, min(y))", DATA, seed=1)
    fit.save(path := tmp_path / "m.fit")
    code = f"import bayesdsl as bd; print(bd.means(bd.load_fit({str(path)!r}))['y'].mean())"
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    draws = bd.extract_samples(fit)
    assert float(printed) == pytest.approx(np.mean(draws["d"] + 1 / draws["r"]))


def test_it_can_be_plotted():
    ax = bd.plot_dist(RAYLEIGH + "y ~ rayleigh(1.5)")
    x, heights = ax.lines[0].get_data()
    plt.close("all")
    assert_allclose(heights, LAW.pdf(x), atol=1e-12)
