"""Small generated models with discrete unknowns, each with its joint density written out in SciPy."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special
from scipy.stats import bernoulli, binom, multivariate_normal, norm, poisson

PRIORS = "\na ~ dnorm(0, 1); p ~ dbeta(1, 1)"


@dataclass
class Case:
    text: str
    data: dict
    # For each discrete unknown, in the order of the fit's parameters: the values that each element can take.
    values: dict
    # From a, p and the flattened unknowns to the log densities: of each row of y, and of all else but a and p.
    logs: Callable
    _parts: dict = field(default_factory=dict)

    def combinations(self):
        ends = np.cumsum([len(own) for own in self.values.values()])[:-1]
        for flat in itertools.product(*(x for own in self.values.values() for x in own)):
            yield np.split(np.array(flat), ends)

    def joint(self, a, p, rows=slice(None)):
        """For each combination, with only these rows of y."""
        if (a, p) not in self._parts:
            self._parts[a, p] = [self.logs(a, p, *unknowns) for unknowns in self.combinations()]
        return np.array([np.nansum(y[rows]) + np.sum(rest) for y, rest in self._parts[a, p]])

    def log_density(self, a, p):
        return special.logsumexp(self.joint(a, p)) + norm.logpdf(a)


def _labels(rng, count, rows):
    return rng.permutation(np.r_[np.arange(count), rng.integers(count, size=rows - count)])


def _with_gaps(rng, values, count):
    gaps = np.sort(rng.choice(len(values), count, replace=False))
    return np.where(np.isin(np.arange(len(values)), gaps), np.nan, values), gaps


def _filled(values, gaps, filling):
    values = values.copy()
    values[gaps] = filling
    return values


def change_point(rng):
    size = rng.choice([4, 14, 30])
    y, t = rng.poisson(2, size), rng.permutation(size) + 1
    rate = rng.choice(["ifelse(t < when, exp(a), 3*p)", "(t < when)*exp(a) + (t >= when)*3*p"])
    return Case(
        f"y ~ dpois({rate}); when ~ dcategorical(rep(1/{size}, {size}))",
        {"y": y, "t": t},
        {"when": [range(1, size + 1)]},
        lambda a, p, when: (poisson.logpmf(y, np.where(t < when, np.exp(a), 3 * p)), -np.log(size)),
    )


def two_change_points(rng):
    size = rng.choice([5, 9])
    y, t, (low, high) = rng.poisson(2, 14), rng.integers(1, 10, 14), rng.choice([[1, 9], [4, 6]])
    rate = rng.choice(
        ["ifelse(t < j, exp(a), ifelse(t < k, 3*p, 1))", "ifelse(t >= j, ifelse(k <= t, 1, 3*p), exp(a))"]
    )
    return Case(
        f"y ~ dpois({rate}); j ~ discrete_range(1, {size}); k ~ discrete_range({low}, {high})",
        {"y": y, "t": t},
        {"j": [range(1, size + 1)], "k": [range(low, high + 1)]},
        lambda a, p, j, k: (
            poisson.logpmf(y, np.where(t < j, np.exp(a), np.where(t < k, 3 * p, 1))),
            -np.log(size * (high - low + 1)),
        ),
    )


def bend(rng):
    y, t = rng.normal(size=12), rng.integers(12, size=12)
    return Case(
        "y ~ dnorm(a*(t > when)*(t - when) + (t == when), 1); when ~ dbinom(11, p)",
        {"y": y, "t": t},
        {"when": [range(12)]},
        lambda a, p, when: (norm.logpdf(y, a * np.maximum(t - when, 0) + (t == when)), binom.logpmf(when, 11, p)),
    )


def classes(rng):
    y = rng.normal(size=4)
    return Case(
        "y ~ dnorm(m[k[i]], 1); m <- c(-a, 0, a); k[i] ~ dcategorical(c(p/2, p/2, 1 - p))",
        {"y": y},
        {"k": [range(1, 4)] * 4},
        lambda a, p, k: (norm.logpdf(y, a * (k - 2)), np.log(np.where(k < 3, p / 2, 1 - p))),
    )


def occupancy(rng):
    site, x = _labels(rng, 4, 9), rng.normal(size=9)
    y = _with_gaps(rng, rng.binomial(1, 0.3, 9), rng.integers(2))[0]
    return Case(
        "y ~ dbern(z[site]*inv_logit(a*x)); z[site] ~ dbern(p)",
        {"y": y, "x": x, "site": np.array(list("abcd"))[site]},
        {"z": [range(2)] * 4},
        lambda a, p, z: (bernoulli.logpmf(y, z[site] * special.expit(a * x)), bernoulli.logpmf(z, p)),
    )


def abundance(rng):
    site, y, top = _labels(rng, 2, 6), rng.integers(3, size=6), rng.choice([4, 11])
    return Case(
        f"y ~ dbinom(N[site], p); N[site] ~ dpois(exp(a)) T[0, {top}]",
        {"y": y, "site": site + 1},
        {"N": [range(top + 1)] * 2},
        lambda a, p, n: (binom.logpmf(y, n[site], p), poisson.logpmf(n, np.exp(a)) - poisson.logcdf(top, np.exp(a))),
    )


def missing_predictors(rng):
    y, size = rng.normal(size=5), rng.integers(1, 4, 5)
    (u, in_u), (v, in_v) = _with_gaps(rng, rng.binomial(1, 0.5, 5), 3), _with_gaps(rng, rng.binomial(size, 0.5), 3)

    def logs(a, p, us, vs):
        us, vs = _filled(u, in_u, us), _filled(v, in_v, vs)
        return norm.logpdf(y, a * us - vs), bernoulli.logpmf(us, p) + binom.logpmf(vs, size, 0.3 + 0.4 * us)

    return Case(
        "y ~ dnorm(a*u - v, 1); u ~ dbern(p); v ~ dbinom(size, 0.3 + 0.4*u)",
        {"y": y, "u": u, "v": v, "size": size},
        {"u_impute": [range(2)] * 3, "v_impute": [range(n + 1) for n in size[in_v]]},
        logs,
    )


def missing_labels(rng):
    y = rng.normal(size=6)
    g, gaps = _with_gaps(rng, np.array([0, 1, 2, 0, 1, 2]), 1)

    def logs(a, p, numbers):
        own = _filled(g, gaps, numbers - 1)
        return norm.logpdf(y, a * (own == 2)), np.log(np.where(own < 2, p / 2, 1 - p))

    return Case(
        "y ~ dnorm(a*(g == 'w'), 1); g ~ dcategorical(c(p/2, p/2, 1 - p))",
        {"y": y, "g": [None if np.isnan(x) else "uvw"[int(x)] for x in g]},
        {"g_impute": [range(1, 4)]},
        logs,
    )


def nested(rng):
    site, y = _labels(rng, 2, 4), rng.normal(size=4)
    return Case(
        "y ~ dnorm(a*k[i] + z[site], 1 + w); w ~ dbern(0.3); z[site] ~ dbern(p); k[i] ~ dbern(0.2 + 0.5*z[site[i]])",
        {"y": y, "site": site + 1},
        {"w": [range(2)], "z": [range(2)] * 2, "k": [range(2)] * 4},
        lambda a, p, w, z, k: (
            norm.logpdf(y, a * k + z[site], 1 + w),
            np.r_[bernoulli.logpmf(w, 0.3), bernoulli.logpmf(z, p), bernoulli.logpmf(k, 0.2 + 0.5 * z[site])],
        ),
    )


def crossed(rng):
    g, h, y = _labels(rng, 2, 7), _labels(rng, 3, 7), rng.normal(size=7)
    return Case(
        "y ~ dnorm(a*z[g] - w[h], 1); z[g] ~ dbinom(2, p); w[h] ~ dbern(0.4)",
        {"y": y, "g": g + 1, "h": h + 1},
        {"z": [range(3)] * 2, "w": [range(2)] * 3},
        lambda a, p, z, w: (norm.logpdf(y, a * z[g] - w[h]), np.r_[binom.logpmf(z, 2, p), bernoulli.logpmf(w, 0.4)]),
    )


def selection(rng):
    size = rng.integers(2, 6)
    x, y = rng.normal(size=(7, size)), rng.normal(size=7)
    return Case(
        f"y ~ dnorm(X %*% (a*used), 1); vector[{size}]:used ~ dbern(p)",
        {"y": y, "X": x},
        {"used": [range(2)] * size},
        lambda a, p, used: (norm.logpdf(y, a * x @ used), bernoulli.logpmf(used, p)),
    )


def contests(rng):
    """Players in a line, who meet their neighbours, are a chain. With one more game they are a ring."""
    first = np.r_[np.arange(5), rng.integers(5, size=2)]
    second = np.r_[first[:-1] + 1, rng.choice([first[-1] + 1, (first[-1] + 3) % 6])]
    y = rng.normal(size=7)
    return Case(
        "y ~ dnorm(a*z[first] - z[second] + w, 1); vector[6]:z ~ dbern(p); w ~ dbern(0.4)",
        {"y": y, "first": first + 1, "second": second + 1},
        {"z": [range(2)] * 6, "w": [range(2)]},
        lambda a, p, z, w: (
            norm.logpdf(y, a * z[first] - z[second] + w),
            np.r_[bernoulli.logpmf(z, p), bernoulli.logpmf(w, 0.4)],
        ),
    )


def vectors(rng):
    y, covariance = rng.normal(size=(3, 2)), np.array([[1, 0.5], [0.5, 2]])
    return Case(
        "c(y, y2) ~ multi_normal(c(a*k[i], -k[i]), S); k[i] ~ dbern(p)",
        {"y": y[:, 0], "y2": y[:, 1], "S": covariance},
        {"k": [range(2)] * 3},
        lambda a, p, k: (multivariate_normal.logpdf(y - np.outer(k, [a, -1]), cov=covariance), bernoulli.logpmf(k, p)),
    )


def hidden_chain(rng):
    """With three states, rows in any order, a step with no row and one with two."""
    t, y = rng.permutation([0, 1, 1, 3, 4]), rng.normal(size=5)
    moves = rng.dirichlet(np.ones(3), 3)
    return Case(
        "y ~ dnorm(a*z[t], 1); z[1] ~ dcategorical(c(p/2, p/2, 1 - p)); z[t] ~ dcategorical(M[z[t - 1], ])",
        {"y": y, "t": t + 1, "M": moves},
        {"z": [range(1, 4)] * 5},
        lambda a, p, z: (
            norm.logpdf(y, a * z[t]),
            np.log(np.r_[p / 2 if z[0] < 3 else 1 - p, moves[z[:-1] - 1, z[1:] - 1]]),
        ),
    )


def long_chain(rng):
    y, x = rng.normal(size=(2, 9))
    return Case(
        "y ~ dnorm(z[t], 1); z[1] ~ dbern(p); z[t] ~ dbern(inv_logit(a*z[t - 1] + x[t]))",
        {"y": y, "x": x, "t": np.arange(1, 10)},
        {"z": [range(2)] * 9},
        lambda a, p, z: (norm.logpdf(y, z), bernoulli.logpmf(z, np.r_[p, special.expit(a * z[:-1] + x[1:])])),
    )


def recapture(rng):
    (bird, t), y = np.indices((2, 4)).reshape(2, -1), rng.binomial(1, 0.3, 8)

    def logs(a, p, alive):
        chances = np.c_[np.ones(2), alive.reshape(2, 4)[:, :-1] * special.expit(a)].ravel()
        return bernoulli.logpmf(y, alive * p), bernoulli.logpmf(alive, chances)

    return Case(
        "y ~ dbern(z[bird, t]*p); z[bird, 1] ~ dbern(1); z[bird, t] ~ dbern(z[bird, t - 1]*inv_logit(a))",
        {"y": y, "bird": bird + 1, "t": t + 1},
        {"z": [range(2)] * 8},
        logs,
    )


def two_steps_back(rng):
    y = rng.normal(size=9)
    return Case(
        "y ~ dnorm(z[t], 1); z[1] ~ dbern(p); z[2] ~ dbern(0.5); z[t] ~ dbern(inv_logit(a*z[t - 1] - z[t - 2]))",
        {"y": y, "t": np.arange(1, 10)},
        {"z": [range(2)] * 9},
        lambda a, p, z: (norm.logpdf(y, z), bernoulli.logpmf(z, np.r_[p, 0.5, special.expit(a * z[1:-1] - z[:-2])])),
    )


def coupled_chains(rng):
    y = rng.normal(size=5)
    return Case(
        """y ~ dnorm(z[t] - w[t], 1); z[1] ~ dbern(p); z[t] ~ dbern(inv_logit(a*z[t - 1]))
        w[1] ~ dbern(0.5); w[t] ~ dbern(0.2 + 0.6*w[t - 1])""",
        {"y": y, "t": np.arange(1, 6)},
        {"z": [range(2)] * 5, "w": [range(2)] * 5},
        lambda a, p, z, w: (
            norm.logpdf(y, z - w),
            bernoulli.logpmf(np.r_[z, w], np.r_[p, special.expit(a * z[:-1]), 0.5, 0.2 + 0.6 * w[:-1]]),
        ),
    )


def dying_out(rng):
    y = rng.integers(3, size=4)
    return Case(
        "y ~ dbinom(n[t], p); n[1] ~ dbinom(3, 0.8); n[t] ~ dbinom(n[t - 1], inv_logit(a))",
        {"y": y, "t": np.arange(1, 5)},
        {"n": [range(4)] * 4},
        lambda a, p, n: (binom.logpmf(y, n, p), binom.logpmf(n, np.r_[3, n[:-1]], np.r_[0.8, [special.expit(a)] * 3])),
    )


KINDS = [
    change_point, two_change_points,
    bend, classes, occupancy, abundance, missing_predictors, missing_labels, nested, crossed, selection,
    contests, vectors, hidden_chain, long_chain, recapture, two_steps_back, coupled_chains, dying_out,
]  # fmt: skip


def generated(kind, seed):
    case = kind(np.random.default_rng(seed))
    case.text += PRIORS
    return case
