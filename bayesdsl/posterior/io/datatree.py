"""A fit as an xarray DataTree, in the layout that ArviZ reads."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from bayesdsl.arguments import Seed, check_answer_size, generator, whole
from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.data.columns import SparseMatrix
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.pointwise import observations
from bayesdsl.posterior.representations import Sample
from bayesdsl.version import __version__

_STATISTIC_TYPES = {"diverging": bool, "reached_max_treedepth": bool, "n_steps": int, "tree_depth": int}


def _key(name: str) -> str:
    """A DataTree takes "/" for a path, and ArviZ has its own use for "chain" and "draw"."""
    return name.replace("/", "_") + "_" * (name in ("chain", "draw"))


def _dimensions(name: str, axes: Dims, coordinates: dict[str, Any], taken: Collection[str]) -> list[str]:
    """An axis is named after its index column where that is free, and otherwise after its parameter."""
    dimensions: list[str] = []
    for place, axis in enumerate(axes):
        labels, dimension = list(axis.names()), _key(axis.column or "")
        if not axis.column or dimension in (*taken, *dimensions) or coordinates.get(dimension, labels) != labels:
            dimension = f"{_key(name)}_dim_{place}"
        coordinates[dimension] = labels
        dimensions.append(dimension)
    return dimensions


def to_datatree(fit: Fitted, n: int | None, log_likelihood: bool, seed: Seed) -> xr.DataTree:
    outputs, sample = fit.outputs, fit.posterior if isinstance(fit.posterior, Sample) else None
    count = sample.size if sample else 4000 if n is None else whole(n, "n")
    draws, chains = fit.draws(count, generator(seed)), sample.chains if sample else 1
    base = {"chain": np.arange(chains), "draw": np.arange(count // chains)}

    def by_chain(values: np.ndarray, dimensions: list[str]) -> tuple[list[str], np.ndarray]:
        return [*base, *dimensions], values.reshape(chains, -1, *values.shape[1:])

    labels: dict[str, Any] = {}
    posterior = {
        _key(name): by_chain(draws[name], _dimensions(name, axes, labels, outputs.axes))
        for name, axes in outputs.axes.items()
    }
    attributes = {
        "inference_library": "bayesdsl",
        "inference_library_version": __version__,
        "method": fit.method,
    }
    groups = {"posterior": xr.Dataset(posterior, base | labels, attributes)}
    if sample and sample.statistics:
        statistics: dict[str, Any] = {
            name: (list(base), x.astype(_STATISTIC_TYPES.get(name, float))) for name, x in sample.statistics.items()
        }
        groups["sample_stats"] = xr.Dataset(statistics, base)
    # Only the model tells an outcome from other data, and gives its log likelihood.
    outcomes = observations(fit.program) if log_likelihood or outputs.program else {}
    if observed := {_key(name): outcome for name, outcome in outcomes.items()}:
        rows = {f"{name}_row": outcome.rows for name, outcome in observed.items()}
        values = {
            name: ([f"{name}_row"], outcome.values[:, 0])
            if outcome.values.shape[1] == 1
            else ([f"{name}_row", f"{name}_column"], outcome.values)
            for name, outcome in observed.items()
        }
        groups["observed_data"] = xr.Dataset(values, rows)
        if log_likelihood:
            check_answer_size(count, sum(map(len, rows.values())), "or pass log_likelihood=False")
            variables = fit.program.variable_draws(draws)
            units = {f"{name}_{outcome.unit}": outcome.by_unit() for name, outcome in observed.items()}
            matrices = {
                _key(outcome.name): by_chain(outcome.matrix(variables, count), [axis])
                for axis, outcome in units.items()
            }
            groups["log_likelihood"] = xr.Dataset(
                matrices, base | {axis: outcome.rows for axis, outcome in units.items()}
            )
    dense = {_key(name): column for name, column in fit.columns.items() if not isinstance(column, SparseMatrix)}
    columns = {name: column for name, column in dense.items() if name not in observed}
    if columns:
        plain = {
            name: column.plain().astype(str) if column.text else column.values.copy()
            for name, column in columns.items()
        }
        groups["constant_data"] = xr.Dataset(
            {name: ([f"{name}_dim_{k}" for k in range(x.ndim)], x) for name, x in plain.items()}
        )
    return xr.DataTree.from_dict(groups)
