"""The contents of a fit as JSON and arrays, and back. docs/saving.md gives the format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.data.columns import Column, SparseMatrix
from bayesdsl.data.labels import as_label
from bayesdsl.errors import BayesWarning, Source, Span
from bayesdsl.posterior.io.archive import Get, Manifest, Put
from bayesdsl.posterior.io.contents import Check, Contents, SavedModel
from bayesdsl.posterior.outputs import Named, Outputs
from bayesdsl.posterior.representations import Gaussian, Lattice, Posterior, Sample

_FLAGS = ("boolean", "ranked", "counted", "table")


def write_contents(contents: Contents, put: Put) -> Manifest:
    saved, settings, check = contents.saved, contents.saved.settings, contents.check
    return {
        "model": saved.text,
        "method": contents.method,
        "reason": contents.reason,
        "data": {name: _write_column(column, put) for name, column in saved.columns.items()},
        "ignored": settings.ignored,
        "start": _put_all(settings.start, put),
        "constraints": settings.constraints,
        "impute": settings.impute,
        "summaries": _put_all(settings.summaries, put),
        "outputs": {name: _write_output(contents.outputs, name, put) for name in contents.outputs.axes},
        "derived": contents.derived,
        "posterior": _write_posterior(contents.posterior, put),
        "check": check and {"draws": _put_all(check.draws, put), "log_density": put(check.log_density)},
        "warnings": [_write_warning(warning, saved.text) for warning in contents.warnings],
    }


def read_contents(manifest: Manifest, get: Get) -> Contents:
    posterior, check = read_posterior(manifest, get), manifest["check"]
    return Contents(
        read_model(manifest, get),
        manifest["method"],
        manifest["reason"],
        read_warnings(manifest),
        posterior,
        _read_outputs(manifest["outputs"], get),
        list(manifest["derived"]),
        check and Check(_get_all(check["draws"], get), get(check["log_density"])),
    )


def _put_all(arrays: Mapping[str, np.ndarray], put: Put) -> dict[str, str]:
    return {name: put(array) for name, array in arrays.items()}


def _get_all(members: Mapping[str, str], get: Get) -> Named:
    return {name: get(member) for name, member in members.items()}


def read_model(manifest: Manifest, get: Get) -> SavedModel:
    settings = Settings(
        start=_get_all(manifest["start"], get),
        constraints={name: (lower, upper) for name, (lower, upper) in manifest["constraints"].items()},
        impute=manifest["impute"],
        summaries=_get_all(manifest["summaries"], get),
        ignored=tuple(manifest["ignored"]),
    )
    columns = {name: _read_column(entry, get) for name, entry in manifest["data"].items()}
    return SavedModel(manifest["model"], columns, settings)


def _write_column(column: Column, put: Put) -> dict[str, Any]:
    entries = column.entries.tocoo() if isinstance(column, SparseMatrix) else None
    return {
        "values": put(column.values if entries is None else np.array([entries.row, entries.col, entries.data])),
        "sparse": None if entries is None else column.values.shape,
        "text": column.text,
        "order": column.order,
        "index": None if column.index is None else list(map(as_label, column.index)),
        "header": None if column.header is None else list(map(as_label, column.header)),
    } | {flag: getattr(column, flag) for flag in _FLAGS}


def _read_column(entry: dict[str, Any], get: Get) -> Column:
    values = get(entry["values"])
    if shape := entry.get("sparse"):
        from scipy import sparse

        return SparseMatrix.of("", sparse.coo_array((values[2], tuple(values[:2].astype(int))), tuple(shape)))
    text, order = (None if entry[key] is None else tuple(entry[key]) for key in ("text", "order"))
    index, header = (None if entry[key] is None else np.array(entry[key], object) for key in ("index", "header"))
    return Column(values, text, order, index=index, header=header, **{flag: entry[flag] for flag in _FLAGS})


def _write_output(outputs: Outputs, name: str, put: Put) -> dict[str, Any]:
    free = outputs.chosen(name)
    return {
        "role": "discrete" if name in outputs.discrete else "continuous" if name in outputs.free else "definition",
        "shape": outputs.shape(name),
        "labels": [axis.own_names for axis in outputs.axes[name]],
        "free": None if isinstance(free, slice) else put(free),
    }


def read_axis(size: int, labels: list[Any] | None) -> Dim:
    if labels is not None and len(labels) != size:
        raise ValueError("the labels do not match the axis")
    return Dim(size, labels=None if labels is None else tuple(labels))


def _read_outputs(entries: Mapping[str, Any], get: Get) -> Outputs:
    axes, free = {}, {}
    for name, entry in entries.items():
        axes[name] = tuple(read_axis(*axis) for axis in zip(entry["shape"], entry["labels"], strict=True))
        if entry["role"] != "definition":
            every = np.arange(np.prod(entry["shape"], dtype=int))
            free[name] = every[get(entry["free"]).astype(int)] if entry["free"] else every
    return Outputs(axes, free, frozenset(name for name in free if entries[name]["role"] == "discrete"))


def _write_posterior(posterior: Posterior, put: Put) -> dict[str, Any]:
    if isinstance(posterior, Gaussian):
        return {"mode": put(posterior.mode), "factor": put(posterior.factor)}
    if isinstance(posterior, Lattice):
        return {"axes": [put(axis) for axis in posterior.axes], "weights": put(posterior.weights)}
    return {
        "draws": _put_all(posterior.draws, put),
        "chains": posterior.chains,
        "statistics": _put_all(posterior.statistics, put),
        "settings": posterior.settings,
    }


def read_posterior(manifest: Manifest, get: Get) -> Posterior:
    method, held = manifest["method"], manifest["posterior"]
    if method == "quap":
        return Gaussian(get(held["mode"]), get(held["factor"]))
    if method == "grid":
        return Lattice([get(axis) for axis in held["axes"]], get(held["weights"]))
    if method not in ("nuts", "hmc", "importance", "collapsed", "exact"):
        raise ValueError("unknown method")
    return Sample(_get_all(held["draws"], get), held["chains"], _get_all(held["statistics"], get), held["settings"])


def _write_warning(warning: BayesWarning, text: str) -> list[Any]:
    # A warning of a migrated fit may point into the text that it had before.
    span = warning.span if warning.span and warning.span.source.text == text else None
    return [warning.problem, span and [span.start, span.end], warning.hint]


def read_warnings(manifest: Manifest) -> list[BayesWarning]:
    source = Source(manifest["model"])
    return [BayesWarning(problem, span and Span(source, *span), hint) for problem, span, hint in manifest["warnings"]]
