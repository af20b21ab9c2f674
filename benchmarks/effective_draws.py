"""One summary of draws for every contender, by arviz-stats, made after the clock has stopped."""

import numpy as np
from arviz_stats.base import array_stats


def summarise(chains):
    """An element's mean and sd with their Monte Carlo errors, and its bulk ESS, from chains by iterations."""

    def ess(values, method):
        return float(array_stats.ess(values, chain_axis=0, draw_axis=1, method=method))

    bulk, squares, sd = ess(chains, "bulk"), (chains - chains.mean()) ** 2, chains.std()
    errors = {"mean_error": sd / bulk**0.5, "sd_error": squares.std() / ess(squares, "mean") ** 0.5 / (2 * sd)}
    return {"mean": chains.mean(), "sd": sd, "ess": bulk} | errors


def efficiency(draws, seconds, claimed_ess=np.inf):
    """`draws` are chains by iterations by each parameter's own axes."""
    elements = {
        f"{name}{list(index) or ''}": summarise(values[(..., *index)])
        for name, values in draws.items()
        for index in np.ndindex(values.shape[2:])
        # The diagonal of a correlation matrix never varies.
        if np.ptp(values[(..., *index)]) > 1e-9
    }
    least = min(element["ess"] for element in elements.values())
    # Resampled draws repeat in no order, which an estimate from their order cannot see.
    inflation = max(1, least / claimed_ess) ** 0.5
    for element in elements.values():
        element.update({error: element[error] * inflation for error in ("mean_error", "sd_error")})
    ess = min(least, claimed_ess)
    return {"elements": elements, "ess": ess, "rate": ess / seconds}
