"""Priors for generated models, each as model text and as a density that quadrature can use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from exact_quadrature import Axis
from scipy import special

SCALE_PRIORS = ("dexp", "dcauchy", "dhalfnorm", "dunif", "dlnorm", "log sd", "dinvgamma", "INLA", "BUGS")
# Those that people copy from books and defaults without regard to their data's units.
STOCK_SCALE_PRIORS = ("dexp", "dcauchy", "dinvgamma", "INLA", "BUGS")


@dataclass(frozen=True)
class Hyperparameter:
    """A prior's line, and the expression that the model uses. The functions take the axis's coordinate."""

    line: str
    expression: str
    axis: Axis
    evaluate: Callable
    log_prior: Callable


def rounded(value):
    """To two significant digits, as a person would write it."""
    return float(f"{value:.2g}")


def log_scale_scan(unit, step):
    """Logs of an sd: `step` apart near the data's unit, and wider apart out to many decades beyond it and beyond 1."""
    centre = np.log(unit)
    below = np.arange(centre - 5 - 4 * step, min(centre, 0) - 22, -4 * step)[::-1]
    above = np.arange(centre + 3, max(centre, 0) + 14, 4 * step)
    return np.r_[below, np.arange(centre - 5, centre + 3 - step / 2, step), above]


def scale_prior(name, kind, size, scan):
    """A prior of the given kind for the sd `name`, which expects it to be of about the given size."""
    size = rounded(size)
    if kind == "dunif":
        top = rounded(20 * size)
        axis = Axis(name, scan - np.log(top), lambda z: top * special.expit(z))
        line = f"{name} ~ dunif(0, {top})"
        return Hyperparameter(line, name, axis, axis.value, lambda z: special.log_expit(z) + special.log_expit(-z))
    rate, centre, variance = rounded(1 / size), round(float(np.log(size)), 1), rounded(size**2 / 2)
    # Each density is that of z, the log of the sd.
    prior, form, log_prior = {
        "dexp": (f"dexp({rate})", "sd", lambda z: z - rate * np.exp(z)),
        "dcauchy": (f"dcauchy(0, {size})", "sd", lambda z: z - np.log1p((np.exp(z) / size) ** 2)),
        "dhalfnorm": (f"dhalfnorm(0, {2 * size})", "sd", lambda z: z - (np.exp(z) / size) ** 2 / 8),
        "dlnorm": (f"dlnorm({centre}, 1)", "sd", lambda z: -((z - centre) ** 2) / 2),
        "log sd": (f"dnorm({centre}, 2)", "log", lambda z: -((z - centre) ** 2) / 8),
        "dinvgamma": (f"dinvgamma(1, {variance})", "variance", lambda z: -2 * z - variance * np.exp(-2 * z)),
        "INLA": ("dgamma(1, 5e-5)", "precision", lambda z: -2 * z - 5e-5 * np.exp(-2 * z)),
        "BUGS": ("dgamma(0.001, 0.001)", "precision", lambda z: -0.002 * z - 0.001 * np.exp(-2 * z)),
    }[kind]
    parameter, expression, value = {
        "sd": (name, "{}", np.exp),
        "log": (f"log_{name}", "exp({})", np.asarray),
        "variance": (f"var_{name}", "sqrt({})", lambda z: np.exp(2 * z)),
        "precision": (f"prec_{name}", "1/sqrt({})", lambda z: np.exp(-2 * z)),
    }[form]
    axis = Axis(parameter, scan, value)
    return Hyperparameter(f"{parameter} ~ {prior}", expression.format(parameter), axis, np.exp, log_prior)


def correlation_prior(name):
    """A uniform prior from -1 to 1."""
    axis = Axis(name, np.r_[-12, -6, -3, np.arange(-2, 3, 0.5), 3, 4, 6, 12], np.tanh)
    return Hyperparameter(f"{name} ~ dunif(-1, 1)", name, axis, np.tanh, lambda z: -2 * np.logaddexp(z, -z))


def random_priors(rng, x, y, x_unit, scale_units):
    """A title, the (mean, sd) of the intercept's and the slope's normal priors, and a prior for each named scale.

    `y` is the outcome on the scale of the linear predictor. The first of `scale_units` is its unit.
    """
    style = str(rng.choice(["scaled", "vague", "stock"], p=[0.55, 0.3, 0.15]))
    unit, width = next(iter(scale_units.values())), 100 if style == "vague" else 3
    slope = 0.0, rounded(width * unit / x_unit)
    reach = unit * (1 + abs(x.mean()) / x_unit)
    if style == "stock":
        intercept = slope = 0.0, float(rng.choice([10, 10, 100, 1000]))
    elif rng.random() < 0.12:
        # The data lie several prior sds from the prior's mean, which a large group sd can explain instead.
        intercept = float(f"{y.mean() - rng.uniform(3, 12) * reach:.5g}"), rounded(reach)
        style += ", far from the prior mean"
    elif style == "vague":
        intercept = 0.0, rounded(width * reach + 10 * abs(y.mean()))
    else:
        intercept = float(f"{y.mean():.4g}"), rounded(width * reach)
    choices = STOCK_SCALE_PRIORS if style == "stock" else SCALE_PRIORS
    kinds = rng.choice(choices, len(scale_units) if rng.random() < 0.25 else 1)
    scales, step = [], 0.2 if len(scale_units) == 2 else 0.5
    for (name, scale_unit), kind in zip(scale_units.items(), np.resize(kinds, len(scale_units)), strict=True):
        size = 1 if style == "stock" else scale_unit * (10 if width > 3 and kind != "dinvgamma" else 1)
        scales.append(scale_prior(name, str(kind), size, log_scale_scan(scale_unit, step)))
    return f"{'/'.join(kinds)}, {style}", intercept, slope, scales


def normal_line(name, prior):
    return f"{name} ~ dnorm({prior[0]}, {prior[1]})"


def random_spelling(rng):
    return str(rng.choice(["centred", "offsets", "by hand"], p=[0.45, 0.3, 0.25]))


def spell_effects(spelling, name, index, mean, sd):
    """The linear predictor's term and the prior's line for group effects. A `mean` of None stands for 0."""
    effect, shift = f"{name}[{index}]", f"{mean} + " if mean else ""
    scaled = f"{effect}/{sd.removeprefix('1/')}" if sd.startswith("1/") else f"{sd}*{effect}"
    return {
        "centred": (effect, f"{effect} ~ dnorm({mean or 0}, {sd})"),
        "offsets": (shift + effect, f"{effect} ~ dnorm(0, {sd})"),
        "by hand": (shift + scaled, f"{effect} ~ dnorm(0, 1)"),
    }[spelling]
