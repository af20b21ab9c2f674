"""One summary of draws for every contender, made after the clock has stopped."""

import numpy as np


def summarise(draws, reported_ess=None):
    """The mean, its Monte Carlo error and the bulk ESS of each element, from arrays of chains by iterations.

    Importance draws are resampled, so their order says nothing: they come with a `reported_ess`.
    """
    from arviz_stats.base import array_stats

    elements = {}
    for name, values in draws.items():
        for index in np.ndindex(values.shape[2:]):
            chains = values[(..., *index)]
            # The diagonal of a correlation matrix never varies.
            if np.ptp(chains) > 1e-9:
                ess = reported_ess or float(array_stats.ess(chains, chain_axis=0, draw_axis=1, method="bulk"))
                label = f"{name}{list(index) or ''}"
                elements[label] = {"mean": chains.mean(), "error": chains.std() / ess**0.5, "ess": ess}
    return elements


def efficiency(trial, draws, divergences, reported_ess=None):
    elements = summarise(draws, reported_ess)
    ess = min(element["ess"] for element in elements.values())
    return {"elements": elements, "ess": ess, "rate": ess / trial.record["seconds"], "divergences": int(divergences)}
