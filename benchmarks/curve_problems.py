"""Differential equations, a smooth and a map, on simulated data. Of the peers, only stanli runs them."""

import numpy as np


def solved(rates, start, times):
    from scipy.integrate import solve_ivp

    return solve_ivp(rates, (0, times[-1]), start, t_eval=times, rtol=1e-9).y


def predator_prey(shared, rng):
    year = np.arange(1.0, 21)
    truth = solved(lambda t, z: [(0.55 - 0.028 * z[1]) * z[0], (0.024 * z[0] - 0.8) * z[1]], [33, 6], year)
    text = """
    hare ~ dlnorm(log(H), s1)
    lynx ~ dlnorm(log(L), s2)
    d(H)/d(year) <- (a - b*L)*H
    d(L)/d(year) <- (e*H - g)*L
    H[0] <- H0
    L[0] <- L0
    c(H0, L0) ~ dlnorm(log(10), 1)
    c(a, g) ~ dlnorm(-0.4, 0.3)
    c(b, e) ~ dlnorm(-3.5, 0.5)
    c(s1, s2) ~ dlnorm(-1, 1)
    """
    hare, lynx = rng.lognormal(np.log(truth), 0.25)
    return text, {"hare": hare, "lynx": lynx, "year": year}


def drug(shared, rng, subjects=200):
    """One compartment with absorption. The Stan program has its closed form."""
    subject, hour = np.repeat(np.arange(subjects), 8), np.tile([0.25, 0.5, 1, 2, 4, 6, 9, 12], subjects)
    ke = rng.lognormal(-1.5, 0.25, subjects)[subject]
    text = """
    level ~ dlnorm(log(C[id]), s)
    d(G[id])/d(hour) <- -ka*G[id]
    d(C[id])/d(hour) <- ka*G[id] - ke[id]*C[id]
    G[id, 0] <- 100
    C[id, 0] <- 0
    ke[id] ~ dlnorm(m, tau)
    ka ~ dlnorm(0, 0.5)
    m ~ dnorm(-1.5, 0.5)
    c(tau, s) ~ dexp(3)
    """
    level = rng.lognormal(np.log(100 * 1.3 / (1.3 - ke) * (np.exp(-ke * hour) - np.exp(-1.3 * hour))), 0.1)
    return text, {"level": level, "hour": hour, "id": subject + 1}


def additive(shared, rng, rows=2000):
    x, z = rng.uniform(0, 10, (2, rows))
    text = """
    y ~ dpois(exp(a + f + h))
    f <- smooth(x, s1)
    h <- smooth(z, s2)
    a ~ dnorm(0, 2)
    c(s1, s2) ~ dexp(1)
    """
    return text, {"y": rng.poisson(np.exp(1 + 0.6 * np.sin(x) + 0.02 * (z - 4) ** 2)), "x": x, "z": z}


def disease_map(shared, rng, areas=900):
    """The areas fill a square grid, row by row."""
    from scipy import sparse

    side = round(areas**0.5)
    row, column = np.divmod(np.arange(areas), side)
    onward = sparse.diags_array([1.0 * (column[1:] > 0), np.ones(areas - side)], offsets=[1, side], format="csr")
    neighbours = onward + onward.T
    expected, risk = rng.uniform(3, 30, areas), 0.4 * np.sin(row / 4) * np.cos(column / 3)
    text = """
    y ~ dpois(expected*exp(a + u[area]))
    u[area] ~ dicar(A, s)
    a ~ dnorm(0, 1)
    s ~ dexp(2)
    """
    y = rng.poisson(expected * np.exp(rng.normal(risk, 0.1)))
    return text, {"y": y, "expected": expected, "area": np.arange(areas) + 1, "A": neighbours}


def bases(data):
    """Stan is given our bases, as brms would give it mgcv's."""
    import bayesdsl as bd

    unit, found = np.eye(19), {}
    for name in "xz":
        fitted = bd.quap("y ~ dnorm(f, 1); f <- smooth(x, 1)", {"y": data["y"], "x": data[name]})
        found[name] = bd.link(fitted, post={"smooth_x_slope": unit[:, 0], "smooth_x_curves": unit[:, 1:]})["f"].T
    return {"y": data["y"], "X": np.hstack(list(found.values()))}


def edges(data):
    """Stan is given the pairs of neighbours, and the map's scale."""
    neighbours = data["A"].toarray()
    first, second = np.nonzero(np.triu(neighbours))
    variances = np.diag(np.linalg.pinv(np.diag(neighbours.sum(1)) - neighbours, 1e-10, hermitian=True))
    pairs = {"first": first + 1, "second": second + 1, "E": np.array(len(first))}
    return {"y": data["y"], "expected": data["expected"], "scale": np.exp(np.log(variances).mean())} | pairs


MODELS = [predator_prey, drug, additive, disease_map]
FOR_STAN = {"additive": bases, "disease_map": edges}
PARAMETERS = {
    "predator_prey": "a b e g H0 L0 s1 s2",
    "drug": "ke ka m tau s",
    "additive": "a s1 s2 smooth_x_slope smooth_z_slope smooth_x_curves smooth_z_curves",
    "disease_map": "a s u",
}
