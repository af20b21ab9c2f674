"""The plots, read back from their artists and compared with closed forms."""

import io
import types

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import bayesdsl as bd
from bayesdsl.plots.style import drawn

matplotlib.use("Agg")

Z = stats.norm.ppf(0.945) * np.array([[-1], [1]])
PRIORS = "; c(a, b) ~ dnorm(0, 2)"
AWKWARD = ["$5 to $10", "$\\bad{$", "_a"]


@pytest.fixture(autouse=True)
def no_global_effects(monkeypatch):
    monkeypatch.setattr(pyplot, "show", lambda *_, **__: pytest.fail("a plot called show"))
    before = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    x, z, trials = rng.uniform(-2, 2, 200), rng.normal(5, 1, 200), rng.integers(5, 30, 200)
    group = rng.choice(3, 200, p=[0.25, 0.25, 0.5])
    return {
        "x": x, "z": z, "N": trials, "g": np.array(AWKWARD)[group], "y": rng.normal(1 + 2 * x, 0.5),
        "grouped": rng.normal(group + x + 0.5 * z, 0.5), "positive": np.exp(rng.normal(1 + 0.5 * x, 0.6)),
        "binary": rng.binomial(1, special.expit(x)), "hits": rng.binomial(trials, special.expit(x)),
        "count": rng.poisson(np.exp(1 + 0.5 * x)),
        "rating": 1 + ((x + rng.logistic(size=200))[:, None] > [-1, 0, 1]).sum(1),
    }  # fmt: skip


@pytest.fixture(scope="module")
def linear(data):
    return bd.quap("y ~ dnorm(a + b*x, s); s ~ dexp(1)" + PRIORS, data)


@pytest.fixture(scope="module")
def grouped(data):
    return bd.quap("grouped ~ dnorm(a[g] + b*x + c*z, s); a[g] ~ dnorm(0, 3); c(b, c) ~ dnorm(0, 2); s ~ dexp(1)", data)


@pytest.fixture(scope="module")
def sampled(data):
    return bd.ulam(
        "grouped ~ dnorm(a[g] + b*x, s); a[g] ~ dnorm(0, 5); b ~ dnorm(0, 2); s ~ dexp(1)", data, seed=1, cores=1
    )


@pytest.fixture(scope="module")
def globe():
    return bd.grid("W ~ dbinom(9, p); p ~ dunif(0, 1)", {"W": 6})


def curve(ax, role, place=0):
    return drawn(ax, role)[place].get_xydata().T


def band(ax, role, across, place=0):
    """The lower and the upper edge."""
    corners = drawn(ax, role)[place].get_paths()[0].vertices
    return np.transpose([[(heights := corners[corners[:, 0] == x, 1]).min(), heights.max()] for x in across])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def note(ax):
    return " ".join(ax.get_title("left").split())


def render(picture):
    picture.figure.savefig(io.BytesIO(), format="png", dpi=40)


def line_and_error(fit, x):
    """a + b*x and its standard deviation, under the quadratic approximation."""
    design, names = np.column_stack([np.ones_like(x), x]), ["a", "b"]
    return design @ fit.coef[names], np.sqrt(((design @ fit.vcov.loc[names, names].to_numpy()) * design).sum(1))


def test_bands_of_a_regression_match_the_normal_formulas(linear, data):
    ax = bd.plot_fit(linear, "x", xlim=(-3, 3))
    x, mean = curve(ax, "mean")
    centre, error = line_and_error(linear, x)
    assert (x[0], x[-1]) == ax.get_xlim() == (-3, 3)
    assert_allclose((mean - centre) / error, 0, atol=0.1)
    assert_allclose((band(ax, "mean band", x) - centre) / error, Z + 0 * x, atol=0.16)
    assert_allclose((band(ax, "individual band", x) - centre) / np.hypot(error, linear.coef["s"]), Z + 0 * x, atol=0.06)
    assert_array_equal(curve(ax, "data"), [data["x"], data["y"]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")
    assert legend(ax) == ["data", "mean", "89% for the mean", "89% for individuals"]


@pytest.mark.parametrize("prior", [False, True])
def test_lines_come_from_the_posterior_or_the_prior(linear, prior):
    (lines,) = drawn(bd.plot_fit(linear, "x", lines=500, prior=prior), "lines")
    slopes = np.array([np.polyfit(*line.T, 1)[0] for line in lines.get_segments()])
    mean, sd = (0, 2) if prior else (linear.coef["b"], np.sqrt(linear.vcov.loc["b", "b"]))
    assert len(slopes) == 500
    assert stats.kstest(slopes, stats.norm(mean, sd).cdf).pvalue > 0.001


def test_groups_are_drawn_with_the_other_predictors_held(grouped, data):
    ax, coef = bd.plot_fit(grouped, "x", by="g"), grouped.coef
    for place, label in enumerate(AWKWARD):
        x, mean = curve(ax, "mean", place)
        assert_allclose(mean, coef[f"a[{label}]"] + coef["b"] * x + coef["c"] * data["z"].mean(), atol=0.01)
        assert_array_equal(curve(ax, "data", place)[1], data["grouped"][data["g"] == label])
    assert note(ax) == f"Held at: z = {data['z'].mean():.3g} (mean)."
    assert "g = _a (most common)" in note(bd.plot_fit(grouped, "x"))
    assert 'by="g" draws each apart' in note(bd.plot_fit(grouped, "x")).replace("\n", " ")
    x, mean = curve(bd.plot_fit(grouped, "x", at={"g": "$5 to $10", "z": 6}), "mean")
    assert_allclose(mean, coef["a[$5 to $10]"] + coef["b"] * x + 6 * coef["c"], atol=0.01)


def test_a_continuous_by_is_drawn_at_three_quantiles(grouped, data):
    ax = bd.plot_fit(grouped, "x", by="z")
    heights = [curve(ax, "mean", place)[1, 0] for place in range(3)]
    assert_allclose(np.diff(heights), grouped.coef["c"] * np.diff(np.quantile(data["z"], [0.1, 0.5, 0.9])), atol=0.02)


def test_a_categorical_x_has_an_interval_for_each_label(sampled, data):
    ax, post = bd.plot_fit(sampled, "g"), bd.extract_samples(sampled)
    means = post["a"] + post["b"][:, None] * data["x"].mean()
    boxes = [path.vertices[:, 1] for path in drawn(ax, "mean band")[0].get_paths()]
    assert [label.get_text() for label in ax.get_xticklabels()] == AWKWARD
    assert_allclose([[box.min(), box.max()] for box in boxes], bd.PI(means).T, atol=0.015)


@pytest.mark.parametrize(
    ("line", "inverse", "label"),
    [
        ("binary ~ dbern(p); logit(p) <- a + b*x", special.expit, "probability that binary = 1"),
        ("binary ~ dbinom(1, inv_logit(a + b*x))", special.expit, "probability that binary = 1"),
        ("hits ~ dbinom(N, inv_logit(a + b*x))", special.expit, "hits / N"),
        ("count ~ dpois(exp(a + b*x))", np.exp, "count"),
    ],
)
def test_the_band_of_a_discrete_outcome_is_on_the_scale_of_its_mean(data, line, inverse, label):
    fit = bd.quap(line + PRIORS, data)
    ax = bd.plot_fit(fit, "x")
    x, _ = curve(ax, "mean")
    centre, error = line_and_error(fit, x)
    edges = band(ax, "mean band", x)
    assert np.all((inverse(centre + (Z - 0.16) * error) < edges) & (edges < inverse(centre + (Z + 0.16) * error)))
    assert ax.get_ylabel() == label
    assert bool(drawn(ax, "individual band")) == ("binary" not in line)
    if "hits" in line:
        assert_allclose(curve(ax, "data")[1], data["hits"] / data["N"])


@pytest.mark.parametrize(
    ("line", "formula", "kind"),
    [
        ("log(positive) ~ dnorm(a + b*x, s)", lambda m, s: np.exp(m + s**2 / 2), "mean"),
        ("log(positive) ~ dstudent(3, a + b*x, s)", lambda m, s: np.exp(m), "median"),
        ("y/10 ~ dnorm(a + b*x, s)", lambda m, s: 10 * m, "mean"),
        ("positive ~ dnorm(a + b*x, s) T[0, ]", lambda m, s: stats.truncnorm.mean(-m / s, np.inf, m, s), "mean"),
    ],
)
def test_a_transformed_or_truncated_outcome_has_its_exact_mean(data, line, formula, kind):
    fit = bd.ulam(line + "; s ~ dexp(1)" + PRIORS, data, seed=1, cores=1)
    ax, post = bd.plot_fit(fit, "x", lines=3), bd.extract_samples(fit, 3)
    for draw, segment in enumerate(drawn(ax, "lines")[0].get_segments()):
        x, height = segment.T
        assert_allclose(height, formula(post["a"][draw] + post["b"][draw] * x, post["s"][draw]), rtol=1e-4)
    assert legend(ax)[-1] == f"3 posterior draws of the {kind}"
    assert_array_equal(curve(ax, "data")[1], data[ax.get_ylabel()])


def test_an_ordered_outcome_shows_its_mean_category(data):
    fit = bd.quap("rating ~ dordlogit(b*x, k); k ~ dnorm(0, 2); b ~ dnorm(0, 1)", data)
    x, mean = curve(bd.plot_fit(fit, "x"), "mean")
    cuts = fit.coef[["k[1]", "k[2]", "k[3]"]].to_numpy()
    assert_allclose(mean, 1 + special.expit(fit.coef["b"] * x[:, None] - cuts).sum(1), atol=0.02)


def test_several_outcomes(data):
    fit = bd.quap("y ~ dnorm(a + b*x, 0.5); count ~ dpois(exp(c + d*z)); c(c, d) ~ dnorm(0, 1)" + PRIORS, data)
    assert [bd.plot_fit(fit, x).get_ylabel() for x in "xz"] == ["y", "count"]
    assert [ax.get_xlabel() for ax in bd.postcheck(fit).axes] == ["y", "count"]
    with pytest.raises(bd.BayesError, match="not a column that predicts 'count'"):
        bd.plot_fit(fit, "x", outcome="count")


def test_a_table_of_groups_is_not_held_like_a_predictor():
    data = {"y": [1.0, 2.0, 4.0], "g": [1, 2, 3], "u": [1.0, 2.0, 3.0]}
    fit = bd.quap("y ~ dnorm(effect[g], 0.1); effect <- u*w; vector[3]:w ~ dnorm(0, 5)", data)
    ax = bd.plot_fit(fit, "g")
    assert_allclose(np.array(drawn(ax, "mean")[0].get_segments())[:, 0, 1], [1, 2, 4], atol=0.01)
    assert not note(ax)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y ~ custom(normal_lpdf(y | a + b*x, 1))", "custom line"),
    ],
)
def test_outcomes_with_no_regression_line_are_refused(data, line, message):
    with pytest.raises(bd.BayesError, match=message):
        bd.plot_fit(bd.quap(line + PRIORS, data), "x")


def test_a_seed_fixes_the_picture(linear):
    first, again, other = (curve(bd.plot_fit(linear, "x", seed=seed), "mean") for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_dens_of_a_grid_is_exact(globe):
    ax, exact = bd.dens(globe, 0.5, estimates=["mean", "median", "mode"]), stats.beta(7, 4)
    p, height = curve(ax, "density")
    shaded = drawn(ax, "interval")[0].get_paths()[0].vertices[:, 0]
    assert_allclose(height, exact.pdf(p), atol=1e-4)
    assert_allclose([shaded.min(), shaded.max()], exact.interval(0.5), atol=1e-3)
    marks = [curve(ax, kind)[0, 0] for kind in ("mean", "median", "mode")]
    assert_allclose(marks, [7 / 11, exact.median(), 2 / 3], atol=1e-3)


def test_a_grid_that_peaks_at_its_edge():
    ax = bd.dens(bd.grid("W ~ dbinom(3, p); p ~ dunif(0, 1)", {"W": 3}), 0.5, interval="HPDI", estimates="mode")
    shaded = drawn(ax, "interval")[0].get_paths()[0].vertices[:, 0]
    assert_allclose(curve(ax, "density")[:, -1], [1, 4], atol=0.01)
    assert_allclose(shaded.min(), 0.5**0.25, atol=1.5e-3)
    assert shaded.max() == curve(ax, "mode")[0, 0] == 1


def test_dens_overlays_and_adds_to_given_axes():
    rng, (_, ax) = np.random.default_rng(1), pyplot.subplots()
    assert bd.dens({"_a": rng.normal(0, 1, 50_000), "b": rng.normal(3, 2, 50_000)}, None, ax=ax, estimates=None) is ax
    bd.dens(rng.exponential(1, 50_000), None, label="c", ax=ax, estimates=None)
    for place, exact in enumerate([stats.norm(0, 1), stats.norm(3, 2)]):
        values, height = curve(ax, "density", place)
        assert_allclose(height, exact.pdf(values), atol=0.015)
    assert legend(ax) == ["_a", "b", "c"]
    assert len({line.get_color() for line in drawn(ax, "density")}) == 3


def test_dens_of_counts_has_a_bar_for_each():
    ax = bd.dens([0, 1, 1, 3])
    assert_allclose([(bar.get_center()[0], bar.get_height()) for bar in ax.patches], [(0, 0.25), (1, 0.5), (3, 0.25)])


def test_dens_gives_each_parameter_a_panel(sampled):
    panels = {ax.get_xlabel(): len(drawn(ax, "density")) for ax in bd.dens(sampled).axes}
    assert panels == {"a": 3, "b": 1, "s": 1}


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("dlnorm(0, 1)", stats.lognorm(1)),
        ("dnorm(sd = 2, mean = 1)", stats.norm(1, 2)),
        ("dnorm(0, 1) T[0, 2]", stats.truncnorm(0, 2)),
        ("half_cauchy(0, 1)", stats.halfcauchy()),
        ("dgamma(0.5, 1)", stats.gamma(0.5)),
        ("dunif(1, 3)", stats.uniform(1, 2)),
    ],
)
def test_plot_dist_draws_the_density_and_its_tails(text, exact):
    ax = bd.plot_dist(text, below=0.5, above=1.5)
    x, height = curve(ax, "density")
    assert_allclose(height[x != 0], exact.pdf(x[x != 0]), rtol=1e-8)
    assert legend(ax) == [text, f"P(x ≤ 0.5) = {exact.cdf(0.5):.3g}", f"P(x > 1.5) = {exact.sf(1.5):.3g}"]


def test_plot_dist_of_a_truncated_count():
    ax, exact = bd.plot_dist("k ~ dpois(3) T[1, ]", below=4, above=2), stats.poisson(3)
    bars = {round(bar.get_center()[0]): bar.get_height() for bar in ax.containers[0]}
    assert_allclose([bars[k] for k in range(1, 8)], exact.pmf(range(1, 8)) / exact.sf(0))
    assert [round(bar.get_center()[0]) for bar in ax.containers[1]] == [3, 4]
    assert legend(ax)[1] == f"P(2 < k ≤ 4) = {exact.pmf([3, 4]).sum() / exact.sf(0):.3g}"


def test_pairs_outlines_a_narrow_ridge():
    covariance = np.array([[1, -1.98], [-1.98, 4]])
    draws = np.random.default_rng(1).multivariate_normal([0, 0], covariance, 20_000)
    _, above, below, _ = bd.pairs(pd.DataFrame(draws, columns=["u", "v"])).axes
    assert drawn(above, "correlation")[0].get_text() == "r = −0.99"
    assert (below.get_xlabel(), below.get_ylabel()) == ("u", "v")
    outline = drawn(below, "regions")[0].get_paths()[-1].vertices
    radii = np.sqrt(((outline @ np.linalg.inv(covariance)) * outline).sum(1))
    assert_allclose(radii, stats.chi(2).median(), atol=0.1)


def test_pairs_of_a_grid_uses_its_weights(data):
    fit = bd.grid("y ~ dnorm(a + b*(x + 1), 0.5)" + PRIORS, data)
    _, above, below, _ = bd.pairs(fit, ["b", "a"]).axes
    design = np.column_stack([data["x"] + 1, np.ones(200)])
    precision = design.T @ design / 0.25 + np.eye(2) / 4
    gaps = drawn(below, "regions")[0].get_paths()[-1].vertices - np.linalg.solve(precision, design.T @ data["y"] / 0.25)
    assert_allclose(np.sqrt(((gaps @ precision) * gaps).sum(1)), stats.chi(2).median(), atol=0.02)
    assert (
        drawn(above, "correlation")[0].get_text()
        == f"r = −{precision[0, 1] / np.sqrt(precision.diagonal().prod()):.2f}"
    )


def test_pairs_leaves_out_the_fixed_and_mirrored_parts_of_a_matrix():
    prior = bd.extract_prior("corr_matrix[3]:Rho ~ dlkjcorr(2)", seed=1)
    assert [ax.get_xlabel() for ax in bd.pairs(prior).axes[-3:]] == ["Rho[1,2]", "Rho[1,3]", "Rho[2,3]"]


@pytest.mark.parametrize("as_table", [False, True])
def test_plot_precis_shows_the_table(grouped, as_table):
    table = bd.precis(grouped, prob=0.95)
    ax = bd.plot_precis(table) if as_table else bd.plot_precis(grouped, prob=0.95)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(table.index)
    assert_allclose(curve(ax, "mean")[0], table["mean"])
    assert_allclose(np.array(drawn(ax, "mean interval")[0].get_segments())[..., 0], table[["2.5%", "97.5%"]])
    assert ax.get_xlabel() == "mean and 95% interval"


def test_plot_precis_moves_apart_only_the_intervals_that_share_a_row():
    ax = bd.plot_precis({"one": bd.Draws({"a": [1.0, 2], "b": [3.0, 4]}), "two": bd.Draws({"b": [5.0, 6]})})
    assert_allclose([line.get_ydata()[-1] for line in drawn(ax, "mean")], [0.85, 1.15])
    assert drawn(ax, "mean")[0].get_ydata()[0] == 0


def test_plot_compare_shows_both_standard_errors(linear, data):
    table = bd.compare({"$flat$": bd.quap("y ~ dnorm(a, s); a ~ dnorm(0, 2); s ~ dexp(1)", data), "_line": linear})
    ax, sides = bd.plot_compare(table), np.array([-1, 1])
    scores, gaps = (
        np.array(drawn(ax, f"{role} interval")[0].get_segments())[..., 0] for role in ("score", "difference")
    )
    assert [label.get_text() for label in ax.get_yticklabels()] == ["_line", "$flat$"]
    assert_allclose(scores, [row.psis + sides * row.se for row in table.itertuples()])
    assert_allclose(gaps, [table.psis["$flat$"] + sides * table.difference_se["$flat$"]])


def test_postcheck_of_one_count_is_the_beta_binomial(globe):
    ax = bd.postcheck(globe)
    assert_allclose([bar.get_height() for bar in ax.patches], stats.betabinom(9, 7, 4).pmf(range(10)), atol=0.02)
    assert curve(ax, "observed")[0, 0] == 6


def test_postcheck_by_row_marks_what_lies_outside(linear, data):
    ax = bd.postcheck(linear, kind="rows")
    centre, error = line_and_error(linear, data["x"])
    ends = np.array(drawn(ax, "simulated interval")[0].get_segments())[..., 1].T
    assert_allclose((ends - centre) / np.hypot(error, linear.coef["s"]), Z + 0 * centre, atol=0.15)
    assert_array_equal(curve(ax, "outside")[1], data["y"][(data["y"] < ends[0]) | (data["y"] > ends[1])])


def test_postcheck_of_counts_compares_frequencies(data):
    fit = bd.quap("count ~ dpois(exp(a + b*x))" + PRIORS, data)
    ax, rates = bd.postcheck(fit), np.exp(line_and_error(fit, data["x"])[0])
    assert_array_equal([bar.get_height() for bar in ax.patches][:8], np.bincount(data["count"])[:8])
    assert_allclose(curve(ax, "simulated")[1, :8], stats.poisson.pmf(np.arange(8)[:, None], rates).sum(1), atol=0.5)


def test_postcheck_of_a_binary_outcome_groups_rows_by_their_probability(data):
    ax = bd.postcheck(bd.quap("binary ~ dbern(inv_logit(a + b*x))" + PRIORS, data))
    assert_allclose(curve(ax, "observed")[1], data["binary"][np.argsort(data["x"])].reshape(8, 25).mean(1))


def test_traceplot_and_trankplot_show_each_chain(sampled):
    chains = bd.extract_samples(sampled)["b"].reshape(4, 1000)
    (trace,), (trank,) = bd.traceplot(sampled, "b").axes, bd.trankplot(sampled, "b", bins=10).axes
    assert_array_equal([line.get_ydata() for line in drawn(trace, "chain")], chains)
    bins = (stats.rankdata(chains).reshape(4, 1000) - 0.5) // 400
    assert_array_equal(
        [steps.get_data().values for steps in drawn(trank, "chain")], [np.bincount(b.astype(int)) for b in bins]
    )


def test_the_calibration_band_follows_bins_of_unequal_width():
    ranks = pd.DataFrame({"even": np.arange(250) % 25, "low": np.zeros(250, int)})
    even, low = bd.plot_calibration(types.SimpleNamespace(ranks=ranks, draws=24)).axes
    upper, edges, lower = drawn(even, "band")[0].get_data()
    assert (edges[0], edges[-1]) == (-0.5, 24.5)
    assert_array_equal([bar.get_height() for bar in drawn(even, "bar")], 10 * np.diff(edges))
    assert_array_equal([lower, upper], stats.binom.ppf([[0.005], [0.995]], 250, np.diff(edges) / 25))
    assert drawn(low, "bar")[0].get_height() == 250


def test_labels_stay_text(grouped, sampled):
    by_group = bd.plot_fit(grouped, "x", by="g")
    assert legend(by_group)[1:4] == [f"g = {label}" for label in AWKWARD]
    pictures = [by_group, bd.plot_fit(grouped, "g"), bd.plot_fit(grouped, "x", at={"g": AWKWARD[1]})]
    pictures += [plot(sampled, pars="a") for plot in (bd.dens, bd.pairs, bd.plot_precis, bd.traceplot, bd.trankplot)]
    # One of the labels is not valid mathtext, so drawing it as a formula would raise.
    for picture in pictures:
        render(picture)


def test_many_rows_and_parameters_are_thinned_and_it_says_so():
    rng = np.random.default_rng(1)
    x = rng.normal(size=100_000)
    fit = bd.quap("y ~ dnorm(a + b*x, s); s ~ dexp(1)" + PRIORS, {"x": x, "y": rng.normal(x)})
    ax = bd.plot_fit(fit, "x")
    assert curve(ax, "data").shape == (2, 4000) and "4,000 of 100,000" in note(ax)
    values, height = curve(bd.postcheck(fit), "observed")
    assert_allclose(height, stats.norm(0, 2**0.5).pdf(values), atol=0.01)
    draws = bd.Draws({"a": rng.normal(size=(500, 400)), "s": rng.normal(size=500)})
    assert bd.pairs(draws).get_suptitle().startswith("6 of 401")
    assert legend(bd.dens(draws, pars="a")) == ["a: 200 of 400 elements"]
    labels = [label.get_text() for label in bd.plot_precis(draws).get_yticklabels()]
    assert len(labels) <= 100 and "s" in labels


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda fit: bd.plot_fit(fit, "xx"), "its predictors are"),
        (lambda fit: bd.plot_fit(fit, "X"), "did you mean 'x'"),
        (lambda fit: bd.plot_fit(fit, ["x"]), "x cannot be"),
        (lambda fit: bd.plot_fit(fit, "x", by="x"), "both x and by"),
        (lambda fit: bd.plot_fit(fit, "x", by="N"), "by cannot be 'N'"),
        (lambda fit: bd.plot_fit(fit, "x", prob=89), "write 0.89"),
        (lambda fit: bd.plot_fit(fit, "x", lines=-1), "lines must be a whole number"),
        (lambda fit: bd.plot_fit(fit, "x", xlim=(2, 1)), "the smaller first"),
        (lambda fit: bd.plot_fit(fit, "g", xlim=(1, 2)), "holds labels"),
        (lambda fit: bd.plot_fit(fit, "x", at={"g": "b"}), "has no label 'b'"),
        (lambda fit: bd.plot_fit(fit, "x", at={"z": [1, 2]}), "the number that one row"),
        (lambda fit: bd.plot_fit(fit, "x", outcome="y"), "outcome cannot be 'y'"),
        (lambda fit: bd.plot_fit(fit, "x", ax=[1]), "one Matplotlib Axes"),
        (lambda fit: bd.plot_fit("y ~ dnorm(0, 1)", "x"), "needs a fit"),
        (lambda fit: bd.postcheck(fit, kind="row"), "did you mean 'rows'"),
        (lambda fit: bd.traceplot(fit), "needs chains"),
        (lambda fit: bd.trankplot(fit), "needs chains"),
        (lambda fit: bd.pairs(fit, "q"), "no 'q' to plot"),
        (lambda fit: bd.plot_precis(fit, pars="a[c]"), r"no 'a\[c\]' to plot"),
        (lambda fit: bd.plot_compare(fit), "the table that compare gives"),
        (lambda fit: bd.plot_calibration(fit), "calibrate"),
        (lambda fit: bd.dens("dnorm(0, 1)"), "use plot_dist"),
        (lambda fit: bd.dens([np.nan]), "no finite values"),
        (lambda fit: bd.plot_dist("dnrom(0, 1)"), "did you mean 'dnorm'"),
        (lambda fit: bd.plot_dist("dnorm(mu, 1)"), "'mu' has no value"),
        (lambda fit: bd.plot_dist("dnorm(0, -1)"), "above 0"),
        (lambda fit: bd.plot_dist("dlkjcorr(2)"), None),
        (lambda fit: bd.plot_dist("dflat()"), "flat"),
        (lambda fit: bd.plot_dist("print(1)"), "not a distribution"),
        (lambda fit: bd.plot_dist("dnorm(0, 1)", below="0"), "below must be a finite number"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_figure(grouped, plot, message):
    with pytest.raises(bd.BayesError, match=message):
        plot(grouped)
    assert not pyplot.get_fignums()
