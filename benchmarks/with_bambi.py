"""What Bambi is timed on. It samples with nutpie, and compiles with whatever its cache on disk holds."""

import bambi
from formula_models import MODELS, simulate
from lazy_modules import NUTPIE_INTERNALS, PYTENSOR_INTERNALS
from threadpoolctl import threadpool_limits


def lazy_imports(task):
    return ["nutpie", *PYTENSOR_INTERNALS, *NUTPIE_INTERNALS]


def formula(trial, model):
    (text, family), data = MODELS[model], simulate(trial.data_seed)
    with threadpool_limits(1, "blas"), trial.timed():
        definition = bambi.Model(text, data, family=family)
        trace = definition.fit(
            inference_method="nutpie", chains=4, draws=1000, random_seed=trial.seed, progressbar=False
        )
    draws = {name: x.to_numpy() for name, x in trace.posterior.items()}
    return {"draws": draws, "divergences": int(trace.sample_stats["diverging"].sum())}
