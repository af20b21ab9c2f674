"""The benchmarks' models in PyMC, under the same names as in our texts. Each is called inside a `pm.Model`."""

import numpy as np
import problems
import pymc as pm


def varying(name, mean, sd, count, centred):
    if centred:
        return pm.Normal(name, mean, sd, shape=count)
    return pm.Deterministic(name, mean + sd * pm.Normal(f"{name}_score", shape=count))


def height(data):
    a = pm.Normal("a", 178, 20)
    b = pm.LogNormal("b", 0, 1)
    sigma = pm.Uniform("sigma", 0, 50)
    pm.Normal("height", a + b * (data["weight"] - data["weight"].mean()), sigma, observed=data["height"])


def stan_names_regression(data):
    b0 = pm.Normal("b0", 0, 0.3)
    b_food, b_pack = (pm.Normal(name, 0, 0.7) for name in ("b_food", "b_pack"))
    s = pm.LogNormal("s", 0, 0.5)
    pm.Normal("heft", b0 + b_food * data["food"] + b_pack * data["pack"], s, observed=data["heft"])


def gamma_poisson(data):
    b0 = pm.Normal("b0", 0.5, 1)
    b_cover, b_age = (pm.Normal(name, 0, 0.75) for name in ("b_cover", "b_age"))
    shape = pm.Exponential("shape", 0.5)
    rate = pm.math.exp(b0 + b_cover * data["cover"] + b_age * data["stand_age"])
    pm.NegativeBinomial("found", mu=rate, alpha=shape, observed=data["found"])


def zero_inflated_poisson(data):
    z0, r0 = (pm.Normal(name, -0.5, 1) for name in ("z0", "r0"))
    z_kids, r_adults, r_bait = (pm.Normal(name, 0, 0.75) for name in ("z_kids", "r_adults", "r_bait"))
    rate = pm.math.exp(data["log_hours"] + r0 + r_adults * data["adults"] + r_bait * data["bait"])
    # PyMC takes the probability of the Poisson part, not of a structural zero.
    active = pm.math.sigmoid(-(z0 + z_kids * data["kids"]))
    pm.ZeroInflatedPoisson("caught", psi=active, mu=rate, observed=data["caught"])


def funnel_centred(data, centred):
    overall = pm.Normal("overall", 0, 8)
    spread = pm.Exponential("spread", 0.2)
    effect = varying("effect", overall, spread, int(data["site"].max()), centred)
    pm.Normal("est", effect[data["site"] - 1], data["se"], observed=data["est"])


def varying_intercepts_centred(data, centred):
    base_mean = pm.Normal("base_mean", 150, 20)
    base_sd = pm.Exponential("base_sd", 0.1)
    base = varying("base", base_mean, base_sd, int(data["boy"].max()), centred)
    growth = pm.Normal("growth", 5, 5)
    s = pm.Exponential("s", 0.5)
    pm.Normal("stature", base[data["boy"] - 1] + growth * data["age"], s, observed=data["stature"])


def cross_classified_gq(data, centred):
    b0, b_home = (pm.Normal(name, 0, 0.5) for name in ("b0", "b_home"))
    s_taster, s_bottle = (pm.HalfNormal(name, 1) for name in ("s_taster", "s_bottle"))
    s = pm.Exponential("s", 1)
    taster = varying("taster_effect", 0, s_taster, int(data["taster"].max()), centred)
    bottle = varying("bottle_effect", b0, s_bottle, int(data["bottle"].max()), centred)
    pm.Deterministic("zt", taster / s_taster)
    pm.Deterministic("zb", (bottle - b0) / s_bottle)
    mean = taster[data["taster"] - 1] + bottle[data["bottle"] - 1] + b_home * data["home"]
    pm.Normal("mark", mean, s, observed=data["mark"])


def varying_slopes_c_multi_normal(data, centred):
    boy, boys = data["boy"] - 1, int(data["boy"].max())
    level_mean, slope_mean = pm.Normal("level_mean", 0, 1), pm.Normal("slope_mean", 0.5, 0.5)
    tau = pm.Exponential("tau", 1.5, shape=2)
    # In two dimensions LKJ is a stretched beta, and the slope is normal given the level. That is the same model as
    # with LKJCholeskyCov and MvNormal, which take nutpie many times as long.
    rho = 2 * pm.Beta("unit_rho", 3, 3) - 1
    pm.Deterministic("R", np.eye(2) + rho * (1 - np.eye(2)))
    level = varying("level", level_mean, tau[0], boys, centred)
    expected_slope = slope_mean + rho * tau[1] * (level - level_mean) / tau[0]
    slope = varying("slope", expected_slope, tau[1] * pm.math.sqrt(1 - rho**2), boys, centred)
    s = pm.Exponential("s", 2)
    pm.Normal("stature", level[boy] + slope[boy] * data["age"], s, observed=data["stature"])


def logistic(data):
    a = pm.Normal("a", 0, 1.5)
    b = pm.Normal("b", 0, 1, shape=problems.PREDICTORS)
    pm.Bernoulli("y", logit_p=a + pm.math.dot(problems.predictor_matrix(data), b), observed=data["y"])


def trolley(data):
    phi = sum(pm.Normal(f"b_{x}", 0, 0.5) * data[x] for x in ("action", "intention", "contact"))
    start = np.linspace(-2, 2, data["response"].max() - 1)
    cutpoints = pm.Normal(
        "cutpoints", 0, 1.5, shape=len(start), transform=pm.distributions.transforms.ordered, initval=start
    )
    pm.OrderedLogistic("response", eta=phi, cutpoints=cutpoints, compute_p=False, observed=data["response"] - 1)
