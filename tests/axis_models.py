"""Models with many axes, ragged sizes, vector states and elements that are known, each with data simulated for it.

`mean` works out `mu` for one row by a plain lookup, from `at`, which gives the draws of an element by its name.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

NOISE = "y ~ dnorm(mu, sigma)\nsigma ~ dexp(1)\n"


@dataclass
class Case:
    text: str
    data: pd.DataFrame
    mean: Callable | None = None


def _table(repeats=1, **levels):
    rng = np.random.default_rng(len(levels) + repeats)
    rows = pd.DataFrame(list(itertools.product(*levels.values())) * repeats, columns=list(levels))
    rows["x"] = rng.normal(size=len(rows))
    rows["y"] = 0.5 * rows.x + rng.normal(0, 0.5, len(rows))
    for name in levels:
        rows["y"] += rng.normal(0, 0.7, len(levels[name]))[pd.factorize(rows[name])[0]]
    return rows.sample(frac=1, random_state=1).reset_index(drop=True)


def _spans():
    rows = _table(g=["ash", "elm", "oak"], t=range(1, 13))
    rows["first"] = rows.g.map({"ash": 1, "elm": 3, "oak": 2})
    return rows[(rows.t >= rows["first"]) & (rows.t <= rows.g.map({"ash": 12, "elm": 9, "oak": 6}))]


def _ratings():
    rows = _table(40, item=["p", "q", "r"])
    rows["m"] = rows.item.map({"p": 1, "q": 3, "r": 2})
    rows["y"] = 1 + np.random.default_rng(0).binomial(rows.m, 1 / (1 + np.exp(-rows.x)))
    return rows


def _sightings():
    rng = np.random.default_rng(0)
    rows = _table(3, species=["jay", "owl"], site=range(1, 9))
    present = rng.random((2, 8)) < 0.7
    rows["y"] = rng.binomial(1, 0.6 * present[(rows.species == "owl").astype(int), rows.site - 1])
    return rows


def _with_gaps(by_group):
    rows = _table(5, g=list("abcdefgh"))
    rows["w"] = np.exp(rows.groupby("g").x.transform("mean") if by_group else rows.x)
    rows.loc[rows.g.isin(["b", "f"]) if by_group else rows.index % 9 == 0, "w"] = np.nan
    return rows


CASES = {
    "three axes": Case(
        NOISE + "mu <- a[f, g, h] + b*x\na[f, g, h] ~ dnorm(0, 2)\nb ~ dnorm(0, 1)",
        _table(4, f=["lo", "hi"], g=[1, 2, 3], h=["u", "v"]),
        lambda at, row: at(f"a[{row.f},{row.g},{row.h}]") + at("b") * row.x,
    ),
    "three varying axes": Case(
        NOISE
        + "mu <- a[f, g, h] + b*x\na[f, g, h] ~ dnorm(m[f], tau)\nm[f] ~ dnorm(0, 1)\ntau ~ dexp(1)\nb ~ dnorm(0, 1)",
        _table(4, f=["lo", "hi"], g=[1, 2, 3, 4], h=["u", "v", "w"]),
        lambda at, row: at(f"a[{row.f},{row.g},{row.h}]") + at("b") * row.x,
    ),
    "a matrix for each label": Case(
        NOISE
        + """mu <- v[f, g, 1] + v[f, g, 2]*x + b*x
        vector[2]:v[f, g] ~ multi_normal(0, Rho[f], s)
        corr_matrix[2]:Rho[f] ~ lkj_corr(3)
        vector[2]:s ~ dexp(1)
        b ~ dnorm(0, 1)""",
        _table(4, f=["lo", "hi"], g=[1, 2, 3, 4, 5]),
        lambda at, row: at(f"v[{row.f},{row.g},1]") + (at(f"v[{row.f},{row.g},2]") + at("b")) * row.x,
    ),
    "a reference level": Case(
        NOISE + 'mu <- a + d[arm] + b*x\nd[arm] ~ dnorm(0, 1)\nd["placebo"] <- 0\na ~ dnorm(0, 2)\nb ~ dnorm(0, 1)',
        _table(15, arm=["high", "placebo", "low"]),
        lambda at, row: at("a") + at(f"d[{row.arm}]") + at("b") * row.x,
    ),
    "one label's own prior": Case(
        NOISE + "mu <- d[dose] + b*x\nd[dose] ~ dnorm(1, tau)\nd[0] ~ dnorm(0, 0.1)\ntau ~ dexp(1)\nb ~ dnorm(0, 1)",
        _table(10, dose=[0, 5, 10, 20, 40]),
        lambda at, row: at(f"d[{row.dose}]") + at("b") * row.x,
    ),
    "a span for each group": Case(
        NOISE
        + """mu <- level[g, t] + b*x
        level[g, first] ~ dnorm(0, 2)
        level[g, t] ~ dnorm(level[g, t - 1], tau)
        tau ~ dexp(2)
        b ~ dnorm(0, 1)""",
        _spans(),
        lambda at, row: at(f"level[{row.g},{row.t}]") + at("b") * row.x,
    ),
    "a known start": Case(
        NOISE
        + """mu <- a + walk[t] + b*x
        walk[1] <- 0
        walk[t] ~ dnorm(walk[t - 1], tau)
        tau ~ dexp(2)
        c(a, b) ~ dnorm(0, 1)""",
        _table(2, t=range(1, 16)),
        lambda at, row: at("a") + at(f"walk[{row.t}]") + at("b") * row.x,
    ),
    "two groups and a time": Case(
        NOISE
        + """mu <- level[f, g, t] + b*x
        level[f, g, 1] ~ dnorm(0, 2)
        level[f, g, t] ~ dnorm(level[f, g, t - 1], tau)
        tau ~ dexp(2)
        b ~ dnorm(0, 1)""",
        _table(f=["lo", "hi"], g=["u", "v"], t=range(1, 9)),
        lambda at, row: at(f"level[{row.f},{row.g},{row.t}]") + at("b") * row.x,
    ),
    "a vector state": Case(
        NOISE
        + """mu <- s[t, 1] + b*x
        vector[2]:s[1] ~ dnorm(0, 1)
        vector[2]:s[t] ~ dnorm(c(s[t - 1, 1] + s[t - 1, 2], 0.5*s[t - 1, 2]), 0.4)
        b ~ dnorm(0, 1)""",
        _table(3, t=range(1, 13)),
        lambda at, row: at(f"s[{row.t},1]") + at("b") * row.x,
    ),
    "a defined time": Case(
        NOISE
        + """mu <- walk[week] + b*x
        week <- day %/% 7
        walk[0] ~ dnorm(0, 2)
        walk[week] ~ dnorm(walk[week - 1], tau)
        tau ~ dexp(2)
        b ~ dnorm(0, 1)""",
        _table(day=range(49)),
        lambda at, row: at(f"walk[{row.day // 7}]") + at("b") * row.x,
    ),
    "a size for each label": Case(
        "y ~ dordlogit(mu, cut[item])\nmu <- b*x\nordered[m[item]]:cut[item] ~ dnorm(0, 1.5)\nb ~ dnorm(0, 1)",
        _ratings(),
        lambda at, row: at("b") * row.x,
    ),
    "discrete unknowns with two axes": Case(
        """y ~ dbern(z[species, site]*inv_logit(mu))
        mu <- a[species] + b*x
        z[species, site] ~ dbern(psi[species])
        psi[species] ~ dbeta(2, 2)
        a[species] ~ dnorm(0, 1)
        b ~ dnorm(0, 1)""",
        _sightings(),
        lambda at, row: at(f"a[{row.species}]") + at("b") * row.x,
    ),
    "gaps under a transform": Case(
        NOISE + "mu <- b*x + k*w\nlog(w) ~ dnorm(nu, 1)\nc(b, k, nu) ~ dnorm(0, 1)",
        _with_gaps(by_group=False),
    ),
    "gaps in a group's predictor": Case(
        NOISE + "mu <- a[g] + b*x\na[g] ~ dnorm(k*w, 0.5)\nw ~ dnorm(nu, 1)\nc(b, k, nu) ~ dnorm(0, 1)",
        _with_gaps(by_group=True),
    ),
}
