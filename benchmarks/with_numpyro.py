"""What NumPyro is timed on."""

import jax
import models_numpyro
import numpy as np
import numpyro
import problems
from effective_draws import efficiency
from lazy_modules import JAX_INTERNALS
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoLaplaceApproximation

CHAINS = 4
numpyro.enable_x64()


def lazy_imports(task):
    return JAX_INTERNALS


def laplace(trial):
    """With a start near the mode and a jitted Hessian: left alone, it is slower and can stop far from the mode."""
    _, data = problems.height(trial.shared)
    start = {"a": data["height"].mean(), "b": 1.0, "sigma": data["height"].std()}
    with trial.timed():
        guide = AutoLaplaceApproximation(models_numpyro.height, init_loc_fn=init_to_value(values=start))
        search = SVI(models_numpyro.height, guide, numpyro.optim.Adam(0.1), Trace_ELBO(), data=data)
        found = search.run(jax.random.key(trial.seed), 2000, progress_bar=False).params
        jax.jit(lambda mode: guide.get_transform(mode).scale_tril)(found).block_until_ready()
    return {"mode": {name: float(value) for name, value in guide.median(found).items()}}


def nuts(trial, model, parameters, **form):
    numpyro.set_host_device_count(CHAINS)
    _, data = problems.load(trial.shared, model)
    with trial.timed():
        # NumPyro has no default length of warm-up; this is the usual one, and Stan's.
        sampler = MCMC(
            NUTS(getattr(models_numpyro, model)),
            num_warmup=1000,
            num_samples=1000,
            num_chains=CHAINS,
            chain_method="parallel",
            progress_bar=False,
        )
        sampler.run(jax.random.key(trial.seed), data, **form)
        draws = {name: np.asarray(values) for name, values in sampler.get_samples(group_by_chain=True).items()}
    draws = problems.with_our_names(model, draws)
    return efficiency(trial, {name: draws[name] for name in parameters}, sampler.get_extra_fields()["diverging"].sum())
