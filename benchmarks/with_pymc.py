"""What PyMC is timed on. It samples with nutpie, and compiles with whatever its cache on disk holds."""

import models_pymc
import nutpie
import peer_names
import pymc as pm
from lazy_modules import NUTPIE_INTERNALS, PYTENSOR_INTERNALS
from threadpoolctl import threadpool_limits


def lazy_imports(task):
    return PYTENSOR_INTERNALS + NUTPIE_INTERNALS


def nuts(trial, model):
    data = peer_names.for_peers(model, trial.problem(model)[1])
    # The chains already fill the cores, so threads of BLAS would only fight with them.
    with threadpool_limits(1, "blas"), trial.timed():
        with pm.Model() as definition:
            getattr(models_pymc, model)(data)
        compiled = nutpie.compile_pymc_model(definition)
        trace = nutpie.sample(compiled, chains=4, draws=1000, seed=trial.seed, progress_bar=False)
    draws = peer_names.as_ours(model, lambda name: trace.posterior[name].values)
    return {"draws": draws, "divergences": int(trace.sample_stats["diverging"].sum())}
