"""What NumPyro is timed on."""

import jax
import models_numpyro
import numpyro
import peer_names
from lazy_modules import JAX_INTERNALS
from numpyro.infer import MCMC, NUTS
from threadpoolctl import threadpool_limits

CHAINS = 4
numpyro.enable_x64()
numpyro.set_host_device_count(CHAINS)


def lazy_imports(task):
    return [*JAX_INTERNALS, "scipy.linalg"]


def nuts(trial, model):
    data = peer_names.for_peers(model, trial.problem(model)[1])
    # The chains already fill the cores, so threads of BLAS would only fight with them.
    with threadpool_limits(1, "blas"), trial.timed():
        # NumPyro has no default length of warm-up; this is the usual one, and Stan's.
        sampler = MCMC(
            NUTS(getattr(models_numpyro, model)),
            num_warmup=1000,
            num_samples=1000,
            num_chains=CHAINS,
            chain_method="parallel",
            progress_bar=False,
        )
        sampler.run(jax.random.key(trial.seed), data)
        draws = peer_names.as_ours(model, sampler.get_samples(group_by_chain=True).get)
    return {"draws": draws, "divergences": int(sampler.get_extra_fields()["diverging"].sum())}
