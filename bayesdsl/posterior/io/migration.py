"""Files of versions 1 and 2, which carry no check, as today's text, data and draws.

These are converted, and predict as they did:

- In either version, the numbered coefficients of a labelled matrix take the names of its columns.
- In version 2, `x_drawn` and `x` of a sequence with a known start become the one parameter `x`. Steps after a group's
  last row leave `coef`.
- In version 1, the forms that `version_1.respelt` rewrites.

These open without their model, as does any model that is now refused:

- In either version, a subscript such as log(x)[t - 1] that went by the row's position, unless `t` runs 1, 2, 3 and so
  on down the rows; and a group's predictor whose own line has parameters, and counted in every row.
- In version 2, `d[0] ~` beside `d[dose] ~`, if the doses have gaps, or if a number picked a column's value at a dose.
- In version 1, u[g] or x[t - 1] within one table, unless the index numbers the rows; a parameter as long as the rows
  inside c( ) or softmax( ); normal_lpdf or its kin of a vector, unless it is summed; and cutpoints for each group.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.lower.program import Program
from bayesdsl.posterior.io import version_1
from bayesdsl.posterior.io.archive import Get, Manifest
from bayesdsl.posterior.io.contents import ChangedMeaning, Contents, SavedModel
from bayesdsl.posterior.io.manifest import read_model, read_posterior, read_warnings
from bayesdsl.posterior.io.older_outputs import DRAWN, older_outputs
from bayesdsl.posterior.io.subscripts import require_same_subscripts
from bayesdsl.posterior.io.verification import make_check, other_elements, require_same_definitions, require_same_names
from bayesdsl.posterior.outputs import Outputs
from bayesdsl.posterior.representations import Gaussian, Lattice, Posterior, Sample, described_by, evenly_spaced


def _follows_version_1(manifest: Manifest) -> bool:
    """A fit of version 1 kept its rules when it was saved again in version 2."""
    return bool(manifest.get("edition", 1) == 1)


def read_older(manifest: Manifest, get: Get) -> Contents:
    """The posterior as it was saved, with the model and the data in today's spelling."""
    if manifest["version"] == 1:
        unlabelled = {"ranked": False, "index": None, "header": None, "counted": False, "table": None}
        manifest = manifest | {"data": {name: x | unlabelled for name, x in manifest["data"].items()}, "ignored": []}
    saved, posterior = read_model(manifest, get), read_posterior(manifest, get)
    if _follows_version_1(manifest):
        saved = version_1.respelt(saved)
    saved = _with_rows_as_they_were(saved)
    outputs = older_outputs(manifest["labels"], saved, posterior)
    derived = [name for name in manifest["labels"] if name not in outputs.axes]
    warnings = read_warnings(manifest)
    return Contents(saved, manifest["method"], manifest["reason"], warnings, posterior, outputs, derived, None)


def _with_rows_as_they_were(saved: SavedModel) -> SavedModel:
    """A vector of a dict that was as long as the rows was then one of their columns. As a table's, it still is."""
    taken = max((column.table or 0 for column in saved.columns.values()), default=0)
    columns = {
        name: replace(column, table=taken + place) if column.table is None and column.values.ndim == 1 else column
        for place, (name, column) in enumerate(saved.columns.items(), 1)
    }
    return replace(saved, columns=columns)


def migrated(contents: Contents, manifest: Manifest) -> Contents:
    """Converts an older saved fit, so that it has the outputs that today's compiler gives.

    It raises ChangedMeaning if the model may be another one now.
    """
    saved, program = contents.saved, contents.saved.program
    require_same_subscripts(saved, all_by_position=_follows_version_1(manifest))
    _require_same_counts(program)
    if _follows_version_1(manifest):
        version_1.require_same_meaning(saved)
    today = described_by(contents.posterior, Outputs.of(program))
    contents = _with_known_starts_merged(contents, today)
    require_same_names(list(contents.outputs.axes), list(today.axes))
    require_same_names(list(contents.outputs.free), list(today.free))
    for name, axes in today.axes.items():
        before = contents.outputs.axes[name]
        if len(before) != len(axes) or not all(_is_same_axis(*pair) for pair in zip(before, axes, strict=True)):
            raise other_elements(name)
    posterior = _with_free_elements(contents.posterior, contents.outputs, today)
    contents = replace(contents, posterior=posterior, outputs=today)
    _require_plausible(contents)
    return contents


def _require_same_counts(program: Program) -> None:
    """The line of a group's predictor counted in every row. With no parameter in it, that moved no posterior."""
    for term in (term for term in program.terms if term.line.counted and term.shape[0] < term.length):
        if not (term.distribution and term.distribution.is_fixed):
            raise ChangedMeaning(
                f"the line for '{term.outcome}' counted once for each row, and now once for each group"
            )


def _with_known_starts_merged(contents: Contents, today: Outputs) -> Contents:
    """A sequence `x` with a known start was a definition, made from a parameter `x_drawn`. Now it is the parameter."""
    outputs, posterior = contents.outputs, contents.posterior
    merged = {
        name + DRAWN: name
        for name in today.free
        if name not in outputs.free and name + DRAWN in outputs.free and name + DRAWN not in today.free
    }
    if isinstance(posterior, Sample):
        # The definition's draws are those of the parameter, with the start in its place.
        posterior = replace(posterior, draws={name: x for name, x in posterior.draws.items() if name not in merged})
    axes = {merged.get(name, name): own for name, own in outputs.axes.items() if name not in merged.values()}
    free = {merged.get(name, name): own for name, own in outputs.free.items()}
    derived = [name for name in contents.derived if name not in merged.values()]
    return replace(contents, posterior=posterior, outputs=replace(outputs, axes=axes, free=free), derived=derived)


def _is_same_axis(before: Dim, now: Dim) -> bool:
    """The coefficients of a labelled matrix were numbered, and now have the names of its columns."""
    if before.labels is None and now.named_by_keys:
        return before.size == now.size
    return list(before.names()) == list(now.names())


def _with_free_elements(posterior: Posterior, before: Outputs, today: Outputs) -> Posterior:
    """The marginal posterior of the elements that are free today, in today's order.

    The others were a known start, or steps after a group's last row, on which no data depended. Draws keep them.
    """
    if isinstance(posterior, Sample):
        return replace(posterior, draws={name: posterior.draws[name] for name in today.axes})
    places = before.places()
    kept = np.concatenate([places[name][free] for name, free in today.free.items()])
    if isinstance(posterior, Gaussian):
        return Gaussian(posterior.mode[kept], posterior.factor[kept])
    weights = posterior.marginal(*kept).transpose(kept.argsort().argsort())
    return Lattice([posterior.axes[place] for place in kept], weights)


def _require_plausible(contents: Contents) -> None:
    """With no saved density, the draws can still show a change: if they are impossible, or a definition differs."""
    check, posterior = make_check(contents.posterior, contents.saved.program), contents.posterior
    if check and np.all(check.log_density == -np.inf):
        raise ChangedMeaning("the saved draws are impossible under it")
    if check and isinstance(posterior, Sample):
        chosen = evenly_spaced(len(check.log_density), posterior.size)
        # A definition now has no value at the steps after a group's last row.
        before = {name: np.where(np.isnan(x), np.nan, posterior.draws[name][chosen]) for name, x in check.draws.items()}
        require_same_definitions(before, check.draws)
