"""Generated multilevel and time series models whose true posteriors are known: see `random_case`."""

import exact_likelihoods as likelihoods
import numpy as np
from exact_priors import correlation_prior, normal_line, random_priors, random_spelling, spell_effects
from exact_quadrature import Axis, Case, QuadratureError, marginals
from scipy import special


def random_case(number):
    """The model, data and true posterior with this number. The truth covers the scales, slope and intercept."""
    rng = np.random.default_rng([2718, number])
    generators, shares = zip(*STRUCTURES.items(), strict=True)
    return generators[rng.choice(len(shares), p=shares)](rng)


def _log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _random_unit(rng):
    return 1.0 if rng.random() < 0.35 else 10.0 ** rng.integers(-4, 7)


def _in_random_units(rng, values):
    """The values in another unit, at times far from zero, and that unit."""
    unit, offset = _random_unit(rng), rng.choice([0, 3, 10, 50], p=[0.55, 0.25, 0.15, 0.05])
    return unit * (values + offset), unit


def _random_groups(rng, count, each):
    """Each row's group, for groups that are balanced or else of about that size."""
    sizes = np.full(count, each) if rng.random() < 0.5 else np.ceil(each * rng.lognormal(-0.3, 0.7, count)).astype(int)
    sizes[:3] = np.maximum(sizes[:3], 2)
    return np.repeat(np.arange(count), sizes)


def _predictor_and_effect(rng, group, strength=1.0, spreads=(0.1, 1.2)):
    """A predictor, its effect, whose slopes within and between groups often differ, and a title for them."""
    centres = rng.normal(size=group.max() + 1)[group]
    deviations = _log_uniform(rng, *spreads) * rng.normal(size=len(group))
    between = strength * rng.choice([-1, 1]) * rng.uniform(0.3, 2)
    within = between if rng.random() < 0.35 else between * rng.uniform(-1.2, 0.3)
    return centres + deviations, between * centres + within * deviations, f"slopes {within:.1f} and {between:.1f}"


def _group_effects(rng, group, largest=1.5):
    sd = 0 if rng.random() < 0.15 else _log_uniform(rng, 0.1, largest)
    return sd * rng.normal(size=group.max() + 1)[group]


def _gaussian_case(title, lines, data, y, priors, structure, intercept_name="a"):
    """The case for y = a + b*x + e, where `structure` gives the covariance of e."""
    prior_title, intercept, slope, hyperparameters = priors

    def integrated(coordinates):
        values = [each.evaluate(z) for each, z in zip(hyperparameters, coordinates, strict=True)]
        return likelihoods.integrate_line(*structure(*values), data["x"][0], y[0], intercept, slope)

    def log_density(*coordinates):
        log_priors = [each.log_prior(z) for each, z in zip(hyperparameters, coordinates, strict=True)]
        return integrated(coordinates)[0] + sum(log_priors)

    def conditionals(*coordinates):
        return dict(zip((intercept_name, "b"), integrated(coordinates)[1:], strict=True))

    lines = [*lines, normal_line(intercept_name, intercept), normal_line("b", slope)]
    text, axes = "\n".join(lines + [each.line for each in hyperparameters]), [each.axis for each in hyperparameters]
    title = f"{title}, {len(y)} rows, sds {y.std():.0e} and {data['x'].std():.0e}, {prior_title}"
    return Case(title, text, data, lambda: marginals(log_density, axes, conditionals))


def gaussian_intercepts(rng, family="dnorm"):
    # In a panel, many units are each measured a few times and precisely. That is where two modes are most common.
    is_panel = rng.random() < 0.35
    count, each = (
        round(_log_uniform(rng, 40 if is_panel else 5, 300)),
        round(_log_uniform(rng, 2, 8 if is_panel else 20)),
    )
    if rng.random() < 0.04:
        count = int(rng.integers(50, 300))
        each = 26_000 // count
    group = _random_groups(rng, count, each)
    x, effect, slopes = _predictor_and_effect(rng, group, spreads=(0.12, 0.4) if is_panel else (0.1, 1.2))
    y = effect + _group_effects(rng, group, 0.2 if is_panel else 1.5)
    y += _log_uniform(rng, 0.05, 0.4 if is_panel else 1.5) * rng.normal(size=len(x))
    x, x_unit = _in_random_units(rng, x)
    y, unit = _in_random_units(rng, y) if family == "dnorm" else (0.4 * y + np.log(_random_unit(rng)), 0.4)
    priors, spelling = random_priors(rng, x, y, x_unit, {"s": unit, "t": unit}), random_spelling(rng)
    s, t = (scale.expression for scale in priors[-1])
    term, line = spell_effects(spelling, "u", "g", "a", t)
    data = {"y": y if family == "dnorm" else np.exp(y), "x": x, "g": group + 1}
    structure = likelihoods.one_way(likelihoods.centred_columns(x, y), group)
    title = f"{family} intercepts, {spelling}, {count} groups, {slopes}"
    return _gaussian_case(title, [f"y ~ {family}({term} + b*x, {s})", line], data, y, priors, structure)


def lognormal_intercepts(rng):
    return gaussian_intercepts(rng, "dlnorm")


def meta_analysis(rng):
    study = np.arange(round(_log_uniform(rng, 5, 80)))
    x, errors = rng.normal(size=len(study)), _log_uniform(rng, 0.1, 1) * rng.lognormal(0, 0.6, len(study))
    y = rng.normal(0, 0.5) * x + _group_effects(rng, study) + errors * rng.normal(size=len(study))
    (x, x_unit), (y, unit) = _in_random_units(rng, x), _in_random_units(rng, y)
    priors, spelling = random_priors(rng, x, y, x_unit, {"t": unit}), random_spelling(rng)
    term, line = spell_effects(spelling, "u", "study", "a", priors[-1][0].expression)
    data = {"y": y, "x": x, "se": unit * errors, "study": study + 1}
    structure = likelihoods.known_errors(likelihoods.centred_columns(x, y), data["se"])
    return _gaussian_case(
        f"meta-analysis, {spelling}", [f"y ~ dnorm({term} + b*x, se)", line], data, y, priors, structure
    )


def _two_groupings(rng, title, first, second, make_structure):
    x, effect, slopes = _predictor_and_effect(rng, (first, second)[rng.integers(2)])
    y = effect + _group_effects(rng, first) + _group_effects(rng, second)
    y += _log_uniform(rng, 0.1, 1.5) * rng.normal(size=len(x))
    (x, x_unit), (y, unit) = _in_random_units(rng, x), _in_random_units(rng, y)
    priors, spelling = random_priors(rng, x, y, x_unit, dict.fromkeys("str", unit)), random_spelling(rng)
    s, t, r = (scale.expression for scale in priors[-1])
    first_term, first_line = spell_effects(spelling, "u", "g", "a", t)
    second_term, second_line = spell_effects(spelling, "v", "h", None, r)
    terms = f"{first_term} + {second_term}"
    if (title, spelling) == ("nested", "centred"):
        terms, second_line = "v[h]", f"v[h] ~ dnorm(u[g], {r})"
    lines = [f"y ~ dnorm({terms} + b*x, {s})", first_line, second_line]
    structure = make_structure(likelihoods.centred_columns(x, y), first, second)
    title = f"{title}, {spelling}, {first.max() + 1} and {second.max() + 1} groups, {slopes}"
    return _gaussian_case(title, lines, {"y": y, "x": x, "g": first + 1, "h": second + 1}, y, priors, structure)


def nested_groups(rng):
    count = round(_log_uniform(rng, 5, 40))
    outer_of_inner = np.repeat(np.arange(count), rng.integers(2, 7, count))
    inner = np.repeat(np.arange(len(outer_of_inner)), rng.integers(2, 9, count)[outer_of_inner])
    return _two_groupings(rng, "nested", outer_of_inner[inner], inner, likelihoods.nested)


def crossed_groups(rng):
    shape = round(_log_uniform(rng, 6, 60)), round(_log_uniform(rng, 5, 20)), rng.integers(1, 3)
    first, second, _ = np.indices(shape).reshape(3, -1)
    return _two_groupings(rng, "crossed", first, second, likelihoods.crossed)


def varying_slopes(rng):
    count = round(_log_uniform(rng, 6, 60))
    group = np.repeat(np.arange(count), rng.integers(3, 13, count))
    x, effect, slopes = _predictor_and_effect(rng, group)
    y = effect + _group_effects(rng, group) + _group_effects(rng, group, 1) * x
    y, unit = _in_random_units(rng, y + _log_uniform(rng, 0.1, 1.5) * rng.normal(size=len(x)))
    x = x * (x_unit := _random_unit(rng))
    priors = random_priors(rng, x, y, x_unit, {"s": unit, "t": unit, "r": unit / x_unit})
    (s, t, r), spelling = (scale.expression for scale in priors[-1]), random_spelling(rng)
    level, level_line = spell_effects(spelling, "u", "g", "a", t)
    slope, slope_line = spell_effects(spelling, "v", "g", "b", r)
    lines = [f"y ~ dnorm({level} + ({slope})*x, {s})", level_line, slope_line]
    structure = likelihoods.random_slopes(likelihoods.centred_columns(x, y), group, x)
    title = f"random slopes, {spelling}, {count} groups, {slopes}"
    return _gaussian_case(title, lines, {"y": y, "x": x, "g": group + 1}, y, priors, structure)


def hidden_series(rng):
    is_level = rng.random() < 0.5
    length, rho = round(_log_uniform(rng, 30, 200 if is_level else 100)), 1 if is_level else rng.uniform(0.7, 0.95)
    state = _log_uniform(rng, 0.1 if is_level else 0.4, 1) * rng.normal(size=length)
    for time in range(1, length):
        state[time] += rho * state[time - 1]
    x = rng.normal(size=length) + rng.choice([0, 3]) * np.linspace(-1, 1, length)
    y = state + rng.normal() * x + _log_uniform(rng, 0.3, 1) * rng.normal(size=length)
    (x, x_unit), (y, unit) = _in_random_units(rng, x), _in_random_units(rng, y)
    priors, columns = random_priors(rng, x, y, x_unit, {"s": unit, "q": unit}), likelihoods.centred_columns(x, y)
    (s, q), data = (scale.expression for scale in priors[-1]), {"y": y, "x": x, "t": np.arange(1, length + 1)}

    def structure(noise_sd, step_sd, rho=None):
        if rho is None:
            return likelihoods.kalman_filter(columns, noise_sd, step_sd, 1, 0)
        return likelihoods.kalman_filter(columns, noise_sd, step_sd, rho, unit**2)

    if is_level:
        lines = [f"y ~ dnorm(level[t] + b*x, {s})", f"level[t] ~ dnorm(level[t - 1], {q})"]
        return _gaussian_case("local level", lines, data, y, priors, structure, "level[1]")
    priors[-1].append(correlation_prior("rho"))
    lines = [f"y ~ dnorm(a + h[t] + b*x, {s})", f"h[t] ~ dnorm(rho*h[t - 1], {q})", f"h[1] ~ dnorm(0, {unit})"]
    return _gaussian_case("hidden AR(1)", lines, data, y, priors, structure)


def count_intercepts(rng):
    family = str(rng.choice(["dpois", "dbinom", "dbern"], p=[0.4, 0.3, 0.3]))
    count = round(_log_uniform(rng, 8 if family == "dbern" else 5, 80))
    each = round(_log_uniform(rng, 6, 16) if family == "dbern" else _log_uniform(rng, 2, 8))
    group = _random_groups(rng, count, each)
    x, effect, slopes = _predictor_and_effect(rng, group, 0.4 if family == "dpois" else 0.8)
    predictor = effect + _group_effects(rng, group, 0.8 if family == "dpois" else 1.5)
    predictor += rng.uniform(-0.5, 2.5) if family == "dpois" else rng.uniform(-1.5, 1)
    trials = {"dpois": None, "dbinom": rng.integers(5, 60, len(x)), "dbern": np.ones(len(x), int)}[family]
    y = rng.poisson(np.exp(predictor)) if trials is None else rng.binomial(trials, special.expit(predictor))
    x_unit, spelling = _random_unit(rng), random_spelling(rng)
    prior_title, intercept, slope, (scale,) = random_priors(rng, x_unit * x, predictor, x_unit, {"t": 1.0})
    term, line = spell_effects(spelling, "u", "g", "a", scale.expression)
    lines = [
        f"y ~ {family}({'n, ' * (family == 'dbinom')}m)",
        f"{'log' if trials is None else 'logit'}(m) <- {term} + b*x",
    ]
    lines += [line, normal_line("a", intercept), normal_line("b", slope), scale.line]
    data = {"y": y, "x": x_unit * x, "g": group + 1} | ({"n": trials} if family == "dbinom" else {})
    title = f"{family} intercepts, {spelling}, {count} groups, {slopes}, {len(y)} rows, x in {x_unit:g}s, {prior_title}"
    return Case(
        title, "\n".join(lines), data, lambda: count_truth(y, trials, x, group, intercept, slope, scale, x_unit)
    )


def count_truth(y, trials, x, group, intercept, slope, scale, x_unit=1.0):
    """The marginals of a, b and the scale for counts with random intercepts, where the predictor is x_unit*x."""
    log_likelihood = likelihoods.count_intercepts(y, trials, x, group)

    def log_density(b, a, z):
        log_prior = -(((a - intercept[0]) / intercept[1]) ** 2 + ((b / x_unit - slope[0]) / slope[1]) ** 2) / 2
        return log_likelihood(a, b, scale.evaluate(z)) + log_prior + scale.log_prior(z)

    # The slope comes first so that each batch of points needs few of the likelihood's tables.
    axes = [
        Axis("b", np.r_[-20, -8, -4, np.arange(-3, 3.1, 0.25), 4, 8, 20], lambda b: b / x_unit),
        Axis("a", np.r_[-60, -25, -16:-4:2, -4:5:0.5, 6, 10, 25, 60]),
        scale.axis,
    ]
    truth = marginals(log_density, axes)
    a, b = np.full(16, truth["a"].quantile(0.5)), np.full(16, x_unit * truth["b"].quantile(0.5))
    sds = np.geomspace(0.005, 10, 16)
    finer = likelihoods.count_intercepts(y, trials, x, group, refinement=2)(a, b, sds)
    if np.abs(special.softmax(finer) - special.softmax(log_likelihood(a, b, sds))).max() > 1e-3:
        raise QuadratureError("refining the grid of group effects changes the likelihood")
    return truth


# The share of cases that each generator makes.
STRUCTURES = {
    gaussian_intercepts: 0.45,
    count_intercepts: 0.25,
    lognormal_intercepts: 0.04,
    meta_analysis: 0.05,
    nested_groups: 0.045,
    crossed_groups: 0.045,
    varying_slopes: 0.05,
    hidden_series: 0.07,
}
