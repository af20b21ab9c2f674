"""Discrete unknowns, on simulated data. The Stan programs sum them out by hand, and draw them afterwards, as we do."""

import numpy as np


def occupancy(shared, rng, sites=3000, visits=4):
    site, cover, wind = np.repeat(np.arange(sites), visits), rng.normal(size=sites), rng.normal(size=sites * visits)
    text = """
    seen ~ dbern(z[site]*p)
    logit(p) <- c0 + c1*wind
    z[site] ~ dbern(inv_logit(a + b*cover))
    c(a, b, c0, c1) ~ dnorm(0, 1.5)
    """
    seen = (rng.logistic(size=sites) < 0.3 + cover)[site] & (rng.logistic(size=len(wind)) < -0.2 - wind)
    return text, {"seen": 1 * seen, "site": site + 1, "wind": wind, "cover": cover[site]}


def hidden_markov(shared, rng, steps=1000):
    moves, states = np.array([[0.85, 0.1, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]]), [0]
    for _ in range(steps - 1):
        states.append(rng.choice(3, p=moves[states[-1]]))
    text = """
    y ~ dnorm(mu[z[t]], s)
    z[1] ~ dcategorical(rep(1/3, 3))
    z[t] ~ dcategorical(P[z[t - 1], ])
    simplex[3]:P[K] ~ ddirichlet(c(2, 2, 2))
    ordered[3]:mu ~ dnorm(0, 3)
    s ~ dexp(1)
    """
    return text, {"y": rng.normal(np.array([-2, 0, 2.5])[states], 0.8), "t": np.arange(1, steps + 1), "K": np.array(3)}


def mixture(shared, rng, rows=3000):
    text = """
    y ~ dnorm(mu[k[i]], s)
    k[i] ~ dcategorical(w)
    simplex[3]:w ~ ddirichlet(c(3, 3, 3))
    ordered[3]:mu ~ dnorm(0, 4)
    s ~ dexp(1)
    """
    return text, {"y": rng.normal(rng.choice([-3, 0.5, 4], rows, p=[0.3, 0.45, 0.25]))}


def recapture(shared, rng, birds=1000, seasons=8):
    """Survival depends on each bird's weight, so that no two histories can be merged."""
    weight, (bird, t) = rng.normal(size=birds), np.indices((birds, seasons)).reshape(2, -1)
    survived = rng.logistic(size=(birds, seasons)) < (1.2 + 0.5 * weight)[:, None]
    alive = np.cumprod(survived | (np.arange(seasons) == 0), 1).ravel()
    text = """
    seen ~ dbern(alive[bird, t]*p)
    alive[bird, 1] ~ dbern(1)
    alive[bird, t] ~ dbern(alive[bird, t - 1]*inv_logit(a + b*weight))
    c(a, b) ~ dnorm(0, 1.5)
    p ~ dbeta(1, 1)
    """
    return text, {"seen": rng.binomial(1, 0.6 * alive), "bird": bird + 1, "t": t + 1, "weight": weight[bird]}


def by_detection(data):
    """Stan is given the sites with a detection apart from the others, so that each kind is one vector."""
    seen, wind, cover = (data[name].reshape(data["site"].max(), -1) for name in ("seen", "wind", "cover"))
    found, sizes = seen.any(1), {"V": np.array(seen.shape[1])}
    sizes |= {"F": np.array(found.sum()), "U": np.array((~found).sum())}
    known = {"seen": seen[found].ravel(), "wind": wind[found].reshape(-1, 1), "cover": cover[found, 0]}
    return known | {"wind_unseen": wind[~found], "cover_unseen": cover[~found, 0]} | sizes


def by_last_sighting(data):
    seen, weight = (data[name].reshape(data["bird"].max(), -1) for name in ("seen", "weight"))
    last = np.maximum((seen * np.arange(1, seen.shape[1] + 1)).max(1), 1)
    return {"last": last, "weight": weight[:, 0], "sightings": np.array(seen.sum()), "T": np.array(seen.shape[1])}


MODELS = [occupancy, hidden_markov, mixture, recapture]
FOR_STAN = {"occupancy": by_detection, "recapture": by_last_sighting}
PARAMETERS = {"occupancy": "a b c0 c1", "hidden_markov": "P mu s", "mixture": "w mu s", "recapture": "a b p"}
