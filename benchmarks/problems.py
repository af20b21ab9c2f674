"""The models that every contender samples, in our language, each with its data.

The book's tables are read from the shared folder, and the other data are simulated here. Indexes count from 1.
"""

import csv

import numpy as np

PREDICTORS = 5


def book_table(shared, name, columns):
    with open(shared / "data" / "rethinking" / f"{name}.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter=";"))
    return {column: np.array([row[column] for row in rows]) for column in columns}


def index(labels):
    return np.unique(labels, return_inverse=True)[1] + 1


def coin_flips(rng, log_odds):
    return (rng.logistic(size=len(log_odds)) < log_odds).astype(int)


def height(shared, rng):
    people = {name: x.astype(float) for name, x in book_table(shared, "Howell1", ["height", "weight", "age"]).items()}
    adults = people.pop("age") >= 18
    text = """
    height ~ dnorm(mu, sigma)
    mu <- a + b*(weight - mean(weight))
    a ~ dnorm(178, 20)
    b ~ dlnorm(0, 1)
    sigma ~ dunif(0, 50)
    """
    return text, {name: column[adults] for name, column in people.items()}


def schools(shared, rng):
    """From Rubin (1981)."""
    text = """
    y ~ dnorm(theta[school], se)
    theta[school] ~ dnorm(mu, tau)
    mu ~ dnorm(0, 5)
    tau ~ dhalfcauchy(0, 5)
    """
    y, se = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
    return text, {"y": y, "se": se, "school": np.arange(1, 9)}


def chimpanzees(shared, rng):
    table = book_table(shared, "chimpanzees", ["pulled_left", "actor", "block", "prosoc_left", "condition"])
    y, actor, block, left, condition = (column.astype(int) for column in table.values())
    text = """
    y ~ dbern(p)
    logit(p) <- a[actor] + g[block] + b[treatment]
    b[treatment] ~ dnorm(0, 0.5)
    a[actor] ~ dnorm(a_bar, sigma_a)
    g[block] ~ dnorm(0, sigma_g)
    a_bar ~ dnorm(0, 1.5)
    c(sigma_a, sigma_g) ~ dexp(1)
    """
    return text, {"y": y, "actor": actor, "block": block, "treatment": 1 + left + 2 * condition}


_CORRELATED = """
    c(a, b)[group] ~ multi_normal(c(a_bar, b_bar), Rho, tau)
    c(a_bar, b_bar) ~ dnorm(0, 1)
    Rho ~ dlkjcorr(2)
    tau ~ dexp(1)
"""


def bangladesh(shared, rng):
    table = book_table(shared, "bangladesh", ["use.contraception", "district", "urban"])
    y, district, urban = (column.astype(int) for column in table.values())
    text = "y ~ dbern(p); logit(p) <- a[group] + b[group]*x" + _CORRELATED
    return text, {"y": y, "group": index(district), "x": urban.astype(float)}


def logistic(shared, rng, rows=100_000):
    """The predictors are continuous, so no rows can be merged."""
    predictors = rng.standard_normal((PREDICTORS, rows))
    text = """
    y ~ dbern(p)
    logit(p) <- a + b1*x1 + b2*x2 + b3*x3 + b4*x4 + b5*x5
    a ~ dnorm(0, 1.5)
    c(b1, b2, b3, b4, b5) ~ dnorm(0, 1)
    """
    y = coin_flips(rng, -0.3 + np.linspace(-1, 0.8, PREDICTORS) @ predictors)
    return text, {"y": y} | {f"x{number}": column for number, column in enumerate(predictors, 1)}


def slopes(shared, rng):
    group, x = index(rng.integers(500, size=10_000)), rng.standard_normal(10_000)
    a, b = rng.multivariate_normal([0.5, -0.3], [[0.64, 0.16], [0.16, 0.25]], 500)[group - 1].T
    text = "y ~ dnorm(mu, sigma); mu <- a[group] + b[group]*x; sigma ~ dexp(1)" + _CORRELATED
    return text, {"y": rng.normal(a + b * x), "group": group, "x": x}


def poisson(shared, rng):
    group, (x1, x2) = index(rng.integers(2000, size=20_000)), rng.standard_normal((2, 20_000))
    text = """
    y ~ dpois(rate)
    log(rate) <- a[group] + b1*x1 + b2*x2
    a[group] ~ dnorm(a_bar, tau)
    c(a_bar, b1, b2) ~ dnorm(0, 1)
    tau ~ dexp(1)
    """
    y = rng.poisson(np.exp(rng.normal(0.5, 0.6, 2000)[group - 1] + 0.3 * x1 - 0.2 * x2))
    return text, {"y": y, "group": group, "x1": x1, "x2": x2}


def item_response(shared, rng):
    person, item = np.divmod(np.arange(500 * 30), 30)
    text = """
    y ~ bernoulli_logit(a[item]*(skill[person] - b[item]))
    skill[person] ~ dnorm(0, 1)
    a[item] ~ dlnorm(0, sigma_a)
    b[item] ~ dnorm(b_bar, sigma_b)
    b_bar ~ dnorm(0, 2)
    c(sigma_a, sigma_b) ~ dexp(1)
    """
    y = coin_flips(rng, rng.lognormal(0, 0.4, 30)[item] * (rng.normal(size=500)[person] - rng.normal(size=30)[item]))
    return text, {"y": y, "person": person + 1, "item": item + 1}


def crossed(shared, rng):
    """Groups have from one row to about a thousand."""

    def unequal(count):
        shares = rng.lognormal(0, 1.3, count)
        return rng.permutation(np.append(np.arange(count), rng.choice(count, 30_000 - count, p=shares / shares.sum())))

    user, item, x = unequal(1500), unequal(500), rng.standard_normal(30_000)
    text = """
    y ~ dnorm(mu, sigma)
    mu <- a + b*x + u[user] + v[item]
    u[user] ~ dnorm(0, sigma_u)
    v[item] ~ dnorm(0, sigma_v)
    c(a, b) ~ dnorm(0, 2)
    c(sigma, sigma_u, sigma_v) ~ dexp(1)
    """
    y = rng.normal(1 + 0.3 * x + rng.normal(0, 0.5, 1500)[user] + rng.normal(0, 0.7, 500)[item])
    return text, {"y": y, "x": x, "user": user + 1, "item": item + 1}


def trolley(shared, rng):
    """The first 80 people."""
    table = book_table(shared, "Trolley", ["response", "action", "intention", "contact", "id", "story"])
    person, story = index(table.pop("id")), index(table.pop("story"))
    data = {name: column.astype(int) for name, column in table.items()} | {"person": person, "story": story}
    text = """
    response ~ dordlogit(phi, cutpoints)
    phi <- b_action*action + b_intention*intention + b_contact*contact + u[person] + v[story]
    c(b_action, b_intention, b_contact) ~ dnorm(0, 0.5)
    u[person] ~ dnorm(0, sigma_u)
    v[story] ~ dnorm(0, sigma_v)
    c(sigma_u, sigma_v) ~ dexp(1)
    cutpoints ~ dnorm(0, 1.5)
    """
    return text, {name: column[person <= 80] for name, column in data.items()}


def smooth_field(rng, count):
    """The distances between random places on a map, and a Gaussian process at those places."""
    places = rng.uniform(0, 10, (count, 2))
    distances = np.linalg.norm(places[:, None] - places, axis=-1)
    return distances, rng.multivariate_normal(np.zeros(count), np.exp(-0.3 * distances**2) + 1e-8 * np.eye(count))


def gaussian_process(shared, rng):
    (distances, field), x = smooth_field(rng, 150), rng.standard_normal(150)
    text = """
    y ~ multi_normal(a + b*x, K)
    K <- cov_GPL2(D, etasq, rhosq, noise)
    c(a, b) ~ dnorm(0, 1)
    etasq ~ dexp(1)
    rhosq ~ dlnorm(-1, 1)
    noise ~ dexp(2)
    """
    return text, {"y": rng.normal(0.3 + 0.5 * x + field, 0.45), "x": x, "D": distances}


SMALL = [height, schools, chimpanzees, bangladesh]
LARGE = [logistic, slopes, poisson, item_response, crossed, trolley, gaussian_process]
