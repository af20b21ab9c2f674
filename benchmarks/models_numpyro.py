"""The benchmarks' models in NumPyro, in the same forms as those in stan/."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import deterministic, factor, sample


def normals(names, sd):
    return [sample(name, dist.Normal(0, sd)) for name in names.split()]


def scales(names):
    return [sample(name, dist.Exponential(1)) for name in names.split()]


def varying(name, mean, sd, index, centred=True):
    """The effect in each row."""
    shape = [int(index.max())]
    if centred:
        return sample(name, dist.Normal(mean, sd).expand(shape))[index - 1]
    return deterministic(name, mean + sd * sample(f"{name}_score", dist.Normal().expand(shape)))[index - 1]


def correlated_lines(data, centred):
    a_bar, b_bar = normals("a_bar b_bar", 1)
    tau = sample("tau", dist.Exponential(1).expand([2]))
    # In two dimensions LKJ is a stretched beta, and the slope is normal given the intercept.
    rho, every = 2 * sample("unit_rho", dist.Beta(2, 2)) - 1, np.arange(1, data["group"].max() + 1)
    deterministic("Rho", np.eye(2) + rho * (1 - np.eye(2)))
    a = varying("a", a_bar, tau[0], every, centred)
    b = varying("b", b_bar + rho * tau[1] * (a - a_bar) / tau[0], tau[1] * jnp.sqrt(1 - rho**2), every, centred)
    return a[data["group"] - 1] + b[data["group"] - 1] * data["x"]


def linear(data, sd):
    return jnp.dot(data["X"], sample("slopes", dist.Normal(0, sd).expand([data["X"].shape[1]])))


def height(data):
    a = sample("a", dist.Normal(178, 20))
    b = sample("b", dist.LogNormal(0, 1))
    sigma = sample("sigma", dist.Uniform(0, 50))
    sample("height", dist.Normal(a + b * (data["weight"] - data["weight"].mean()), sigma), obs=data["height"])


def schools(data):
    theta = varying("theta", *normals("mu", 5), sample("tau", dist.HalfCauchy(5)), data["school"], centred=False)
    sample("y", dist.Normal(theta, data["se"]), obs=data["y"])


def chimpanzees(data):
    a = varying("a", *normals("a_bar", 1.5), *scales("sigma_a"), data["actor"])
    g = varying("g", 0, *scales("sigma_g"), data["block"], centred=False)
    sample("y", dist.Bernoulli(logits=a + g + varying("b", 0, 0.5, data["treatment"])), obs=data["y"])


def bangladesh(data):
    sample("y", dist.Bernoulli(logits=correlated_lines(data, centred=False)), obs=data["y"])


def logistic(data):
    sample("y", dist.Bernoulli(logits=sample("a", dist.Normal(0, 1.5)) + linear(data, 1)), obs=data["y"])


def slopes(data):
    sample("y", dist.Normal(correlated_lines(data, centred=True), *scales("sigma")), obs=data["y"])


def poisson(data):
    log_rate = varying("a", *normals("a_bar", 1), *scales("tau"), data["group"]) + linear(data, 1)
    factor("y", jnp.sum(data["y"] * log_rate - jnp.exp(log_rate)))


def item_response(data):
    a = sample("a", dist.LogNormal(0, *scales("sigma_a")).expand([int(data["item"].max())]))
    b = varying("b", *normals("b_bar", 2), *scales("sigma_b"), data["item"])
    log_odds = a[data["item"] - 1] * (varying("skill", 0, 1, data["person"]) - b)
    sample("y", dist.Bernoulli(logits=log_odds), obs=data["y"])


def crossed(data):
    a, b = normals("a b", 2)
    shifted = sample("shifted", dist.Normal(a, *scales("sigma_v")).expand([int(data["item"].max())]))
    deterministic("v", shifted - a)
    mean = b * data["x"] + varying("u", 0, *scales("sigma_u"), data["user"]) + shifted[data["item"] - 1]
    sample("y", dist.Normal(mean, *scales("sigma")), obs=data["y"])


def trolley(data):
    u, v = varying("u", 0, *scales("sigma_u"), data["person"]), varying("v", 0, *scales("sigma_v"), data["story"])
    # A transformed normal would put the prior on the gaps between the cutpoints, not on the cutpoints.
    ordered = dist.ImproperUniform(dist.constraints.ordered_vector, (), (int(data["response"].max()) - 1,))
    cutpoints = sample("cutpoints", ordered)
    factor("cutpoints_prior", dist.Normal(0, 1.5).log_prob(cutpoints).sum())
    # Only the two cutpoints round each response are needed, where OrderedLogistic would take all six.
    edges = jnp.concatenate([jnp.array([-1e3]), cutpoints, jnp.array([1e3])])
    low, high, phi = edges[data["response"] - 1], edges[data["response"]], linear(data, 0.5) + u + v
    gaps = jnp.log(-jnp.expm1(-jnp.diff(edges)))[data["response"] - 1]
    factor("response", jnp.sum(gaps - jnp.logaddexp(0, phi - high) - jnp.logaddexp(0, low - phi)))


def gaussian_process(data):
    a, b = normals("a b", 1)
    rhosq, noise = sample("rhosq", dist.LogNormal(-1, 1)), sample("noise", dist.Exponential(2))
    covariance = scales("etasq")[0] * jnp.exp(-rhosq * data["D"] ** 2) + noise * np.eye(len(data["y"]))
    sample("y", dist.MultivariateNormal(a + b * data["x"], covariance), obs=data["y"])
