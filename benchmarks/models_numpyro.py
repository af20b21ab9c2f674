"""The benchmarks' models in NumPyro, under the same names as in our texts."""

import jax.numpy as jnp
import numpyro.distributions as dist
import problems
from jax.nn import sigmoid
from numpyro import deterministic, factor, sample


def varying(name, mean, sd, count, centred):
    if centred:
        return sample(name, dist.Normal(mean, sd).expand([count]))
    return deterministic(name, mean + sd * sample(f"{name}_score", dist.Normal().expand([count])))


def height(data):
    a = sample("a", dist.Normal(178, 20))
    b = sample("b", dist.LogNormal(0, 1))
    sigma = sample("sigma", dist.Uniform(0, 50))
    sample("height", dist.Normal(a + b * (data["weight"] - data["weight"].mean()), sigma), obs=data["height"])


def stan_names_regression(data):
    b0 = sample("b0", dist.Normal(0, 0.3))
    b_food, b_pack = (sample(name, dist.Normal(0, 0.7)) for name in ("b_food", "b_pack"))
    s = sample("s", dist.LogNormal(0, 0.5))
    sample("heft", dist.Normal(b0 + b_food * data["food"] + b_pack * data["pack"], s), obs=data["heft"])


def gamma_poisson(data):
    b0 = sample("b0", dist.Normal(0.5, 1))
    b_cover, b_age = (sample(name, dist.Normal(0, 0.75)) for name in ("b_cover", "b_age"))
    shape = sample("shape", dist.Exponential(0.5))
    rate = jnp.exp(b0 + b_cover * data["cover"] + b_age * data["stand_age"])
    sample("found", dist.NegativeBinomial2(rate, shape), obs=data["found"])


def zero_inflated_poisson(data):
    z0, r0 = (sample(name, dist.Normal(-0.5, 1)) for name in ("z0", "r0"))
    z_kids, r_adults, r_bait = (sample(name, dist.Normal(0, 0.75)) for name in ("z_kids", "r_adults", "r_bait"))
    rate = jnp.exp(data["log_hours"] + r0 + r_adults * data["adults"] + r_bait * data["bait"])
    sample("caught", dist.ZeroInflatedPoisson(sigmoid(z0 + z_kids * data["kids"]), rate), obs=data["caught"])


def funnel_centred(data, centred):
    overall = sample("overall", dist.Normal(0, 8))
    spread = sample("spread", dist.Exponential(0.2))
    effect = varying("effect", overall, spread, data["site"].max(), centred)
    sample("est", dist.Normal(effect[data["site"] - 1], data["se"]), obs=data["est"])


def varying_intercepts_centred(data, centred):
    base_mean = sample("base_mean", dist.Normal(150, 20))
    base_sd = sample("base_sd", dist.Exponential(0.1))
    base = varying("base", base_mean, base_sd, data["boy"].max(), centred)
    growth = sample("growth", dist.Normal(5, 5))
    s = sample("s", dist.Exponential(0.5))
    sample("stature", dist.Normal(base[data["boy"] - 1] + growth * data["age"], s), obs=data["stature"])


def cross_classified_gq(data, centred):
    b0, b_home = (sample(name, dist.Normal(0, 0.5)) for name in ("b0", "b_home"))
    s_taster, s_bottle = (sample(name, dist.HalfNormal(1)) for name in ("s_taster", "s_bottle"))
    s = sample("s", dist.Exponential(1))
    taster = varying("taster_effect", 0, s_taster, data["taster"].max(), centred)
    bottle = varying("bottle_effect", b0, s_bottle, data["bottle"].max(), centred)
    deterministic("zt", taster / s_taster)
    deterministic("zb", (bottle - b0) / s_bottle)
    mean = taster[data["taster"] - 1] + bottle[data["bottle"] - 1] + b_home * data["home"]
    sample("mark", dist.Normal(mean, s), obs=data["mark"])


def varying_slopes_c_multi_normal(data, centred):
    boy, boys = data["boy"] - 1, data["boy"].max()
    means = jnp.stack([sample("level_mean", dist.Normal(0, 1)), sample("slope_mean", dist.Normal(0.5, 0.5))])
    tau = sample("tau", dist.Exponential(1.5).expand([2]))
    root = sample("root", dist.LKJCholesky(2, 3))
    deterministic("R", root @ root.T)
    scale = tau[:, None] * root
    if centred:
        effects = sample("effects", dist.MultivariateNormal(means, scale_tril=scale).expand([boys]))
    else:
        effects = means + sample("scores", dist.Normal().expand([boys, 2])) @ scale.T
    level, slope = deterministic("level", effects[:, 0]), deterministic("slope", effects[:, 1])
    s = sample("s", dist.Exponential(2))
    sample("stature", dist.Normal(level[boy] + slope[boy] * data["age"], s), obs=data["stature"])


def logistic(data):
    a = sample("a", dist.Normal(0, 1.5))
    b = sample("b", dist.Normal(0, 1).expand([problems.PREDICTORS]))
    sample("y", dist.Bernoulli(logits=a + jnp.dot(problems.predictor_matrix(data), b)), obs=data["y"])


def trolley(data):
    phi = sum(sample(f"b_{x}", dist.Normal(0, 0.5)) * data[x] for x in ("action", "intention", "contact"))
    # A transformed normal would put the prior on the gaps between the cutpoints, not on the cutpoints.
    ordered = dist.ImproperUniform(dist.constraints.ordered_vector, (), (int(data["response"].max()) - 1,))
    cutpoints = sample("cutpoints", ordered)
    factor("cutpoints_prior", dist.Normal(0, 1.5).log_prob(cutpoints).sum())
    sample("response", dist.OrderedLogistic(phi, cutpoints), obs=data["response"] - 1)
