"""The data of each benchmark, and its model in our language."""

import csv
import json

import numpy as np

HEIGHT = """
height ~ dnorm(mu, sigma)
mu <- a + b*(weight - mean(weight))
a ~ dnorm({prior_mean}, 20)
b ~ dlnorm(0, 1)
sigma ~ dunif(0, 50)
"""
LOGISTIC = """
y ~ dbern(p)
logit(p) <- a + b1*x1 + b2*x2 + b3*x3 + b4*x4 + b5*x5
a ~ dnorm(0, 1.5)
c(b1, b2, b3, b4, b5) ~ dnorm(0, 1)
"""
TROLLEY = """
response ~ dordlogit(phi, cutpoints)
phi <- b_action*action + b_intention*intention + b_contact*contact
c(b_action, b_intention, b_contact) ~ dnorm(0, 0.5)
cutpoints ~ dnorm(0, 1.5)
"""
GROUPS = """
y ~ dnorm(mu, sigma)
mu <- a[group] + b*x
a[group] ~ dnorm(a_bar, tau)
c(a_bar, b) ~ dnorm(0, 1)
c(sigma, tau) ~ dexp(1)
"""
PREDICTORS = 5
ROWS_PER_GROUP = 20


def book_table(shared, name, columns, kind):
    with open(shared / "data" / "rethinking" / f"{name}.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter=";"))
    return {column: np.array([kind(row[column]) for row in rows]) for column in columns}


def height(shared, prior_mean=178):
    people = book_table(shared, "Howell1", ["height", "weight", "age"], float)
    adults = people.pop("age") >= 18
    return HEIGHT.format(prior_mean=prior_mean), {name: column[adults] for name, column in people.items()}


def trolley(shared):
    return TROLLEY, book_table(shared, "Trolley", ["response", "action", "intention", "contact"], int)


def logistic(shared, rows=100_000):
    """The predictors are continuous, so no rows can be merged."""
    rng = np.random.default_rng(0)
    predictors = rng.standard_normal((PREDICTORS, rows))
    log_odds = -0.3 + np.linspace(-1, 0.8, PREDICTORS) @ predictors
    outcome = (rng.logistic(size=rows) < log_odds).astype(int)
    return LOGISTIC, {"y": outcome} | {f"x{number}": column for number, column in enumerate(predictors, 1)}


def groups(shared, count):
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(np.arange(count), ROWS_PER_GROUP))
    x = rng.standard_normal(len(group))
    y = rng.normal(rng.normal(0.5, 0.7, count)[group] + 0.4 * x)
    return GROUPS, {"y": y, "x": x, "group": group + 1}


def from_corpus(shared, name):
    folder = shared / "corpus" / "mcmc" / name
    data = json.loads((folder / "data.json").read_text(encoding="utf-8"))
    return (folder / "model.model").read_text(encoding="utf-8"), {key: np.array(data[key]) for key in data}


def load(shared, name, **options):
    """The model's text and its data."""
    loaders = {"height": height, "trolley": trolley, "logistic": logistic, "groups": groups}
    return loaders[name](shared, **options) if name in loaders else from_corpus(shared, name)


def predictor_matrix(data):
    return np.column_stack([data[f"x{number}"] for number in range(1, PREDICTORS + 1)])


def with_our_names(model, draws):
    """The peers have a vector of slopes, as their users would write it, where our text has b1 to b5."""
    if model != "logistic":
        return draws
    return draws | {f"b{place + 1}": draws["b"][..., place] for place in range(PREDICTORS)}
