"""A fit as one file: a zip of JSON and plain NumPy arrays, with no pickle. docs/saving.md gives the format."""

from __future__ import annotations

import io
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.pipeline import compile_program
from bayesdsl.compiler.query.new_data import misleading_names
from bayesdsl.data.columns import Column, SparseMatrix
from bayesdsl.data.labels import as_label
from bayesdsl.errors import BayesError, BayesWarning, DataError, ModelError, Span, holding_warnings
from bayesdsl.graph.node import ordered
from bayesdsl.model import Model
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.representations import Gaussian, Lattice, Posterior, Sample, described_by
from bayesdsl.syntax import tree

FORMAT, VERSION = "bayesdsl fit", 2
Kind = TypeVar("Kind", bound=Fitted)
_MANIFEST = "fit.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ValueError,
    TypeError,
    IndexError,
    AttributeError,
    RuntimeError,
    MemoryError,
)


def _labels(program: Program) -> dict[str, list[list[Any] | None]]:
    return {
        name: [list(axis.labels) if axis.labels else None for axis in value.axes]
        for name, value in program.outputs.items()
    }


def _plain_labels(labels: np.ndarray | None) -> list[Any] | None:
    return None if labels is None else list(map(as_label, labels))


def _stored_values(column: Column) -> np.ndarray:
    if not isinstance(column, SparseMatrix):
        return column.values
    entries = column.entries.tocoo()
    return np.array([entries.row, entries.col, entries.data])


def _sparse_matrix(stored: np.ndarray, shape: list[int]) -> SparseMatrix:
    from scipy import sparse

    return SparseMatrix.of("", sparse.coo_array((stored[2], tuple(stored[:2].astype(int))), tuple(shape)))


def _write(fit: Fitted, file: IO[bytes]) -> None:
    settings, posterior = fit.program.settings, fit.posterior
    with zipfile.ZipFile(file, "w") as archive:

        def put(array: np.ndarray) -> str:
            name = f"arrays/{len(archive.namelist())}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, "<f8"), allow_pickle=False)
            return name

        def put_all(arrays: Any) -> dict[str, str]:
            return {name: put(array) for name, array in arrays.items()}

        held: dict[str, Any]
        if isinstance(posterior, Gaussian):
            held = {"mode": put(posterior.mode), "factor": put(posterior.factor)}
        elif isinstance(posterior, Lattice):
            held = {"axes": [put(axis) for axis in posterior.axes], "weights": put(posterior.weights)}
        else:
            held = {
                "draws": put_all(posterior.draws),
                "chains": posterior.chains,
                "statistics": put_all(posterior.statistics),
                "settings": posterior.settings,
            }
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "model": fit.model.text,
            "method": fit.method,
            "reason": fit.reason,
            "data": {
                name: {
                    "values": put(_stored_values(column)),
                    "sparse": column.values.shape if isinstance(column, SparseMatrix) else None,
                    "text": column.text,
                    "order": column.order,
                    "boolean": column.boolean,
                    "ranked": column.ranked,
                    "index": _plain_labels(column.index),
                    "header": _plain_labels(column.header),
                    "counted": column.counted,
                    "table": column.table,
                }
                for name, column in fit.program.table.items()
            },
            "start": put_all(settings.start),
            "constraints": settings.constraints,
            "impute": settings.impute,
            "ignored": misleading_names(fit.program.ir, settings.ignored),
            "edition": settings.edition,
            "labels": _labels(fit.program),
            "summaries": put_all(settings.summaries),
            "posterior": held,
            "warnings": [[w.problem, w.span and [w.span.start, w.span.end], w.hint] for w in fit.warnings],
        }
        archive.writestr(_MANIFEST, json.dumps(manifest, indent=1))


def save_fit(fit: Fitted, path: str | os.PathLike[str]) -> None:
    """The file appears whole or not at all, so a failure leaves an earlier one as it was."""
    if not isinstance(path, str | os.PathLike):
        raise BayesError(f"a fit is saved to the path of a file, not to a {type(path).__name__}")
    target = Path(os.path.expanduser(path)).resolve()
    draft = target.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        try:
            with open(draft, "xb") as file:
                if target.is_file():
                    draft.chmod(target.stat().st_mode)
                _write(fit, file)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"cannot save the fit to '{path}': {error.strerror or error}") from None


def read_fit(path: str | os.PathLike[str], kind: type[Kind]) -> Kind:
    if not isinstance(path, str | os.PathLike):
        raise BayesError(f"load_fit needs the path of a file, not a {type(path).__name__}")
    try:
        with open(Path(os.path.expanduser(path)), "rb") as file:
            return _read(file, f"'{path}'", kind)
    except OSError as error:
        raise DataError(f"cannot read '{path}': {error.strerror or error}") from None


def to_bytes(fit: Fitted) -> bytes:
    _write(fit, buffer := io.BytesIO())
    return buffer.getvalue()


def from_bytes(content: bytes, kind: type[Kind]) -> Kind:
    return _read(io.BytesIO(content), "this", kind)


def _read(file: IO[bytes], shown: str, kind: type[Kind]) -> Kind:
    foreign = DataError(f"{shown} is not a saved bayesdsl fit", hint="load_fit reads what Fit.save writes")
    if file.read(2) != b"PK":
        raise foreign
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > 3 * limits.ANSWER_BYTES:
                raise DataError(f"{shown} holds more than any saved fit can")
            manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
            if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
                raise foreign
            if manifest["version"] > VERSION:
                problem = f"{shown} was saved by a newer bayesdsl, in version {manifest['version']} of the format"
                raise DataError(problem, hint=f"this one reads up to version {VERSION}; upgrade it")
            return _rebuild(manifest, archive, kind)
    except _DAMAGE:
        raise DataError(f"{shown} is damaged or truncated", hint="copy it again, or refit the model") from None


def _from_version_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Its model is read by the first edition of the language, in which all data went by position."""
    unlabelled = {"ranked": False, "index": None, "header": None, "counted": False, "table": None}
    return manifest | {
        "data": {name: saved | unlabelled for name, saved in manifest["data"].items()},
        "ignored": [],
        "edition": 1,
    }


def _rebuild(manifest: dict[str, Any], archive: zipfile.ZipFile, kind: type[Kind]) -> Kind:
    def get(name: str) -> np.ndarray:
        # Reading the member whole is what checks its CRC.
        return np.asarray(np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False), float)

    def get_all(names: dict[str, str]) -> dict[str, np.ndarray]:
        return {name: get(member) for name, member in names.items()}

    def column(saved: dict[str, Any]) -> Column:
        if saved.get("sparse"):
            return _sparse_matrix(get(saved["values"]), saved["sparse"])
        text, order = (None if saved[key] is None else tuple(saved[key]) for key in ("text", "order"))
        index, header = (None if saved[key] is None else np.array(saved[key], object) for key in ("index", "header"))
        flags = {key: saved[key] for key in ("boolean", "ranked", "counted", "table")}
        return Column(get(saved["values"]), text, order, index=index, header=header, **flags)

    manifest = _from_version_1(manifest) if manifest["version"] == 1 else manifest
    columns = {name: column(saved) for name, saved in manifest["data"].items()}
    model, held = Model(manifest["model"]), manifest["posterior"]
    constraints = {name: (ends[0], ends[1]) for name, ends in manifest["constraints"].items()}
    start, summaries = get_all(manifest["start"]), get_all(manifest["summaries"])
    settings = Settings(
        start,
        constraints,
        manifest["impute"],
        summaries,
        tuple(manifest["ignored"]),
        manifest["edition"],
        is_saved=True,
    )
    with holding_warnings():
        try:
            program = compile_program(model.statements, columns, settings)
        except ModelError:
            if settings.edition > 1:
                raise
            # The first edition let some definitions pass that mean nothing. One that no line uses has no draws.
            program = compile_program(_without_unused(model.statements), columns, settings)
    posterior = _posterior(manifest["method"], held, get, get_all)
    own = described_by(posterior, program)
    if isinstance(posterior, Sample):
        fits = all(
            posterior.draws[name].shape == (posterior.size, *value.node.shape)
            for name, value in program.outputs.items()
        )
    else:
        fits = len(posterior.mean(own)) == len(posterior.covariance(own)) == len(own.parameter_elements())
    if not fits or _labels(program) != manifest["labels"]:
        raise ValueError("the draws do not match the model")
    fit, source = (
        kind(model, program, posterior, manifest["method"], manifest["reason"]),
        model.statements[0].span.source,
    )
    fit.warnings = [
        BayesWarning(problem, span and Span(source, *span), hint) for problem, span, hint in manifest["warnings"]
    ]
    return fit


def _without_unused(statements: Sequence[tree.Statement]) -> list[tree.Statement]:
    definitions = {id(x): tree.names(x.left)[0].text for x in statements if x.operator == "<-" and not x.report}

    def names_in(defined: str | None) -> list[str]:
        """In the lines that define this name; for None, in all the other kinds of line."""
        return [name.text for x in statements if definitions.get(id(x)) == defined for name in tree.names(*x.parts())]

    needed = {None, *ordered(names_in(None), names_in)}
    return [x for x in statements if definitions.get(id(x)) in needed]


def _posterior(method: str, held: dict[str, Any], get: Any, get_all: Any) -> Posterior:
    if method == "quap":
        return Gaussian(get(held["mode"]), get(held["factor"]))
    if method == "grid":
        return Lattice([get(axis) for axis in held["axes"]], get(held["weights"]))
    if method not in ("nuts", "hmc", "importance", "collapsed", "exact"):
        raise ValueError("unknown method")
    return Sample(get_all(held["draws"]), held["chains"], get_all(held["statistics"]), held["settings"])
