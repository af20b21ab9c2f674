"""The benchmarks' models in PyMC, in the same forms as those in stan/. Each is called inside a `pm.Model`."""

import numpy as np
import pymc as pm


def varying(name, mean, sd, index, centred=True):
    """The effect in each row."""
    if centred:
        return pm.Normal(name, mean, sd, shape=int(index.max()))[index - 1]
    return pm.Deterministic(name, mean + sd * pm.Normal(f"{name}_score", shape=int(index.max())))[index - 1]


def scale(name):
    return pm.Exponential(name, 1)


def correlated_lines(data, centred):
    a_bar, b_bar, tau = pm.Normal("a_bar", 0, 1), pm.Normal("b_bar", 0, 1), pm.Exponential("tau", 1, shape=2)
    # In two dimensions LKJ is a stretched beta, and the slope is normal given the intercept. That is the same model
    # as with LKJCholeskyCov and MvNormal, which take nutpie many times as long.
    rho, every = 2 * pm.Beta("unit_rho", 2, 2) - 1, np.arange(1, data["group"].max() + 1)
    pm.Deterministic("Rho", np.eye(2) + rho * (1 - np.eye(2)))
    a = varying("a", a_bar, tau[0], every, centred)
    b = varying("b", b_bar + rho * tau[1] * (a - a_bar) / tau[0], tau[1] * pm.math.sqrt(1 - rho**2), every, centred)
    return a[data["group"] - 1] + b[data["group"] - 1] * data["x"]


def linear(data, sd):
    return pm.math.dot(data["X"], pm.Normal("slopes", 0, sd, shape=data["X"].shape[1]))


def height(data):
    a, b, sigma = pm.Normal("a", 178, 20), pm.LogNormal("b", 0, 1), pm.Uniform("sigma", 0, 50)
    pm.Normal("height", a + b * (data["weight"] - data["weight"].mean()), sigma, observed=data["height"])


def schools(data):
    theta = varying("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), data["school"], centred=False)
    pm.Normal("y", theta, data["se"], observed=data["y"])


def chimpanzees(data):
    a = varying("a", pm.Normal("a_bar", 0, 1.5), scale("sigma_a"), data["actor"])
    g = varying("g", 0, scale("sigma_g"), data["block"], centred=False)
    pm.Bernoulli("y", logit_p=a + g + varying("b", 0, 0.5, data["treatment"]), observed=data["y"])


def bangladesh(data):
    pm.Bernoulli("y", logit_p=correlated_lines(data, centred=False), observed=data["y"])


def logistic(data):
    pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 1.5) + linear(data, 1), observed=data["y"])


def slopes(data):
    pm.Normal("y", correlated_lines(data, centred=True), scale("sigma"), observed=data["y"])


def poisson(data):
    log_rate = varying("a", pm.Normal("a_bar", 0, 1), scale("tau"), data["group"]) + linear(data, 1)
    pm.Potential("y", pm.math.sum(data["y"] * log_rate - pm.math.exp(log_rate)))


def item_response(data):
    a = pm.LogNormal("a", 0, scale("sigma_a"), shape=int(data["item"].max()))
    b = varying("b", pm.Normal("b_bar", 0, 2), scale("sigma_b"), data["item"])
    pm.Bernoulli("y", logit_p=a[data["item"] - 1] * (varying("skill", 0, 1, data["person"]) - b), observed=data["y"])


def crossed(data):
    a, b = pm.Normal("a", 0, 2), pm.Normal("b", 0, 2)
    shifted = pm.Normal("shifted", a, scale("sigma_v"), shape=int(data["item"].max()))
    pm.Deterministic("v", shifted - a)
    mean = b * data["x"] + varying("u", 0, scale("sigma_u"), data["user"]) + shifted[data["item"] - 1]
    pm.Normal("y", mean, scale("sigma"), observed=data["y"])


def trolley(data):
    u, v = varying("u", 0, scale("sigma_u"), data["person"]), varying("v", 0, scale("sigma_v"), data["story"])
    start, ordered = np.linspace(-2, 2, data["response"].max() - 1), pm.distributions.transforms.ordered
    cutpoints = pm.Normal("cutpoints", 0, 1.5, shape=len(start), transform=ordered, initval=start)
    # Only the two cutpoints round each response are needed, where OrderedLogistic would take all six.
    edges = pm.math.concatenate([[-1e3], cutpoints, [1e3]])
    low, high, phi = edges[data["response"] - 1], edges[data["response"]], linear(data, 0.5) + u + v
    gaps = pm.math.log1mexp(edges[:-1] - edges[1:], negative_input=True)[data["response"] - 1]
    pm.Potential("response", pm.math.sum(gaps - pm.math.log1pexp(phi - high) - pm.math.log1pexp(low - phi)))


def gaussian_process(data):
    a, b = pm.Normal("a", 0, 1), pm.Normal("b", 0, 1)
    rhosq, noise = pm.LogNormal("rhosq", -1, 1), pm.Exponential("noise", 2)
    covariance = scale("etasq") * pm.math.exp(-rhosq * data["D"] ** 2) + noise * np.eye(len(data["y"]))
    pm.MvNormal("y", a + b * data["x"], covariance, observed=data["y"])
