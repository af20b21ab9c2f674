"""What stanli is timed on. It runs with its defaults and `fast_math`."""

from pathlib import Path

import numpy as np
import peer_names
import stanli

CHAINS = 4


def lazy_imports(task):
    return []


def program_and_data(trial, model):
    """The data gain the number of rows as N, and that of each index's groups as, for example, N_actor."""
    data = peer_names.for_peers(model, trial.problem(model)[1])
    data = {name: np.asarray(x) for name, x in data.items()}
    sizes = {f"N_{name}": int(column.max()) for name, column in data.items() if column.dtype.kind == "i"}
    text = (Path(__file__).parent / "stan" / f"{model}.stan").read_text()
    rows = next(len(column) for column in data.values() if column.ndim)
    return text, {name: x if x.ndim else x.item() for name, x in data.items()} | sizes | {"N": rows}


def optimise(trial):
    text, data = program_and_data(trial, "height")
    with trial.timed():
        mode = stanli.Model(stan_code=text, data=data, fast_math=True).optimize(seed=trial.seed)
    return {"mode": {name: mode[name] for name in ("a", "b", "sigma")}}


def nuts(trial, model):
    text, data = program_and_data(trial, model)
    with trial.timed():
        fit = stanli.Model(stan_code=text, data=data, fast_math=True).sample(chains=CHAINS, seed=trial.seed, refresh=0)
    draws = peer_names.as_ours(model, lambda name: np.reshape(fit[name], (CHAINS, -1, *fit[name].shape[1:])))
    return {"draws": draws, "divergences": int(np.sum(fit.divergences))}
