"""Random multilevel models with data simulated from them, and the comparison of two fits."""

from dataclasses import dataclass

import numpy as np
from scipy import special

import bayesdsl as bd

# For each family: its line, whether `unit` scales its predictor, its typical intercepts, and a draw of its outcome.
FAMILIES = {
    "normal": ("dnorm(eta, noise)", True, (0, 5, 50), lambda rng, eta, noise: rng.normal(eta, noise)),
    "student": (
        "dstudent(4, eta, noise)", True, (0, 5), lambda rng, eta, noise: eta + noise * rng.standard_t(4, len(eta)),
    ),
    "lognormal": ("dlnorm(eta, noise)", False, (0, 8), lambda rng, eta, noise: rng.lognormal(eta, noise)),
    "poisson": ("dpois(exp(eta))", False, (-1, 1, 4, 9), lambda rng, eta, _: rng.poisson(np.exp(eta))),
    "overdispersed": (
        "dgampois(exp(eta), 1/noise)", False, (1, 5),
        lambda rng, eta, noise: rng.poisson(rng.gamma(1 / noise, noise * np.exp(eta))),
    ),
    "bernoulli": ("dbern(inv_logit(eta))", False, (0, -2), lambda rng, eta, _: rng.binomial(1, special.expit(eta))),
    "probit": ("dbinom(8, pnorm(eta))", False, (0, 1), lambda rng, eta, _: rng.binomial(8, special.ndtr(eta))),
    "binomial": (
        "dbinom(500, inv_logit(eta))", False, (0, -4), lambda rng, eta, _: rng.binomial(500, special.expit(eta)),
    ),
    "gamma": (
        "dgamma(1/noise, exp(-eta)/noise)", False, (0, 6),
        lambda rng, eta, noise: rng.gamma(1 / noise, noise * np.exp(eta)),
    ),
    "exponential": ("dexp(exp(-eta))", False, (0, 5), lambda rng, eta, _: rng.exponential(np.exp(eta))),
}  # fmt: skip
# In each, `a` is the intercept, `b` the slope of x, and `s` the spread of the groups.
FORMS = {
    "offsets": "eta <- a + b*x + u[g]; u[g] ~ dnorm(0, s)",
    "pooled": "eta <- u[g] + b*x; u[g] ~ dnorm(a, s)",
    "by hand": "eta <- a + b*x + s*u[g]; u[g] ~ dnorm(0, 1)",
    "heavy": "eta <- a + b*x + u[g]; u[g] ~ dstudent(5, 0, s)",
    "truncated": "eta <- u[g] + b*x; u[g] ~ dnorm(a, s) T[{floor}, ]",
    "crossed": "eta <- a + b*x + u[g] + v[h]; u[g] ~ dnorm(0, s); v[h] ~ dnorm(0, t); t ~ {spread}",
    "nested": "eta <- u[g] + b*x; u[g] ~ dnorm(v[top], s); v[top] ~ dnorm(a, t); t ~ {spread}",
    "slopes": "eta <- u[g] + v[g]*w + b*x; c(u, v)[g] ~ multi_normal(c(a, 0), R, c(s, t)); t ~ {spread}"
    "; R ~ lkj_corr(2)",
}


@dataclass
class Case:
    title: str
    text: str
    data: dict
    # Values behind the data that the priors do not contradict.
    truth: dict


def random_multilevel(number):
    rng = np.random.default_rng(number)
    family, form = str(rng.choice(list(FAMILIES) + ["normal"] * 2)), str(rng.choice(list(FORMS)))
    line, has_units, intercepts, draw = FAMILIES[family]
    unit = float(rng.choice([1e-3, 1, 1, 1e4])) if has_units else 1.0
    groups, each = int(rng.choice([5, 12, 40, 150])), int(rng.choice([1, 3, 10, 40]))
    x_unit, x_offset = [(1, 0), (1, 0), (1e3, 0), (1e-3, 0), (10, 2000)][rng.integers(5)]
    x_offset *= form != "truncated"
    shares = rng.dirichlet(np.full(groups, rng.choice([0.5, 20])))
    g = np.append(np.arange(groups), rng.choice(groups, groups * (each - 1), p=shares))
    h, top, w, score = rng.permutation(len(g)) % 5, g % 4, rng.normal(size=len(g)), rng.normal(size=len(g))
    s, t, noise = (unit * float(rng.choice(choices)) for choices in ([0.03, 0.3, 1], [0.1, 0.5], [0.3, 1]))
    level, b = unit * float(rng.choice(intercepts)), 0.4 * unit / x_unit
    a = level - b * x_offset
    eta = (
        level + 0.4 * unit * score + s * (rng.standard_t(5, groups) if form == "heavy" else rng.normal(size=groups))[g]
    )
    others = rng.normal(0, t, max(groups, 5))
    eta += {"crossed": others[h], "nested": others[top], "slopes": others[g] * w}.get(form, 0)
    priors = str(rng.choice(["weak", "weak", "vague", "tight"]))
    width = {"weak": 2, "vague": 100, "tight": 0.5}[priors] * unit
    spread = str(rng.choice([f"dexp({1 / width:g})", f"dhalfnorm(0, {width:g})", f"dunif(0, {5 * width:g})"]))
    spread = f"dhalfcauchy(0, {width:g})" if priors == "weak" and rng.random() < 0.25 else spread
    lines = [
        f"y ~ {line}",
        FORMS[form].format(spread=spread, floor=f"{a - 4 * s - 0.5 * unit:g}"),
        f"a ~ dnorm({a if priors == 'tight' else 0:g}, {width + (priors != 'tight') * abs(a):g})",
        f"b ~ dnorm(0, {width / x_unit:g})",
        f"s ~ {spread}",
        *[f"noise ~ {spread}"] * ("noise" in line),
    ]
    columns = {"x": x_offset + x_unit * score, "g": g + 1, "h": h + 1, "top": top + 1, "w": w}
    title = f"{family}, {form}, {groups} groups of {each}, {priors} priors, s {s / unit:g}, x {x_offset}±{x_unit:g}"
    return Case(title, "\n".join(lines), columns | {"y": draw(rng, eta, noise)}, {"a": a, "b": b})


def columns_of(fit):
    draws = bd.extract_samples(fit)
    return np.hstack([np.reshape(draws[name], (draws.size, -1)) for name in fit.program.parameters])


def disagreement(fit, reference):
    """The largest gap, in standard errors, in an element's mean, spread or 2.5% tails, with that element's name."""
    ours, theirs, tables = columns_of(fit), columns_of(reference), (fit.convergence, reference.convergence)
    error = np.sqrt(sum(1 / table[["ess_bulk", "ess_tail"]].min(axis=1).to_numpy() for table in tables))
    least, low, middle, high, most = np.quantile(theirs, [0.001, 0.025, 0.5, 0.975, 0.999], axis=0)
    measures = (
        lambda x: np.clip(x, least, most),
        lambda x: np.square(np.clip(x, least, most) - middle),
        lambda x: x < low,
        lambda x: x > high,
    )
    with np.errstate(all="ignore"):
        gaps = [np.abs(f(ours).mean(0) - f(theirs).mean(0)) / f(theirs).std(0) / error for f in measures]
    worst = np.nan_to_num(np.where(most - least > 1e-12 * np.abs(middle), gaps, 0)).max(0)
    return worst.max(), tables[0].index[worst.argmax()]
