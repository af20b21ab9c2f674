"""What PyMC is timed on. It samples with nutpie."""

import models_pymc
import nutpie
import problems
import pymc as pm
from effective_draws import efficiency
from lazy_modules import NUTPIE_INTERNALS, PYTENSOR_INTERNALS
from threadpoolctl import threadpool_limits


def lazy_imports(task):
    return PYTENSOR_INTERNALS + (NUTPIE_INTERNALS if task == "nuts" else ["pytensor.scan.scan_perform_ext"])


def laplace(trial):
    _, data = problems.height(trial.shared)
    with trial.timed(), pm.Model() as definition:
        models_pymc.height(data)
        mode = pm.find_MAP(progressbar=False)
        pm.find_hessian({value.name: mode[value.name] for value in definition.value_vars})
    return {"mode": {variable.name: float(mode[variable.name]) for variable in definition.free_RVs}}


def compiled(model, data, form):
    with pm.Model() as definition:
        getattr(models_pymc, model)(data, **form)
    return nutpie.compile_pymc_model(definition)


def warm_cache(trial, model, **form):
    _, data = problems.load(trial.shared, model)
    with threadpool_limits(1, "blas"), trial.timed():
        nutpie.sample(compiled(model, data, form), chains=1, tune=5, draws=5, maxdepth=2, progress_bar=False)


def nuts(trial, model, parameters, **form):
    _, data = problems.load(trial.shared, model)
    # The chains already fill the cores, so threads of BLAS would only fight with them.
    with threadpool_limits(1, "blas"), trial.timed():
        trace = nutpie.sample(compiled(model, data, form), chains=4, draws=1000, seed=trial.seed, progress_bar=False)
    draws = problems.with_our_names(model, {name: array.values for name, array in trace.posterior.data_vars.items()})
    return efficiency(trial, {name: draws[name] for name in parameters}, trace.sample_stats["diverging"].sum())
