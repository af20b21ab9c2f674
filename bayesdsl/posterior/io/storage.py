"""Writing a fit to a file, and opening one of any version."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import IO

from bayesdsl.compiler.query.new_data import misleading_names
from bayesdsl.errors import BayesError, holding_warnings
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.io.archive import VERSION, reading_archive, write_archive
from bayesdsl.posterior.io.contents import Contents, SavedModel
from bayesdsl.posterior.io.manifest import read_contents, write_contents
from bayesdsl.posterior.io.migration import migrated, read_older
from bayesdsl.posterior.io.verification import make_check, verify
from bayesdsl.posterior.representations import Gaussian, Lattice, described_by


def write_fit(fit: Fitted, file: IO[bytes]) -> None:
    program, held = fit.program, described_by(fit.posterior, fit.outputs)
    settings = replace(program.settings, ignored=tuple(misleading_names(program.ir, program.settings.ignored)))
    saved = SavedModel(fit.model.text, program.table, settings)
    derived = [name for name in fit.outputs.axes if name not in held.axes]
    with holding_warnings():
        check = make_check(fit.posterior, program)
    contents = Contents(saved, fit.method, fit.reason, fit.warnings, fit.posterior, held, derived, check)
    write_archive(file, functools.partial(write_contents, contents))


def read_fit(file: IO[bytes], shown: str) -> tuple[Contents, str | None]:
    """What the file holds; and why today's compiler cannot stand for its model, or None if it can."""
    with reading_archive(file, shown) as (manifest, get), holding_warnings():
        is_older = manifest["version"] < VERSION
        contents = read_older(manifest, get) if is_older else read_contents(manifest, get)
        if not _is_consistent(contents):
            raise ValueError("the posterior does not match its outputs")
        try:
            current = migrated(contents, manifest) if is_older else contents
            verify(current)
        except BayesError as error:
            return contents, error.problem
        return current, None


def _is_consistent(contents: Contents) -> bool:
    posterior, outputs = contents.posterior, contents.outputs
    count = sum(map(len, outputs.free.values()))
    if isinstance(posterior, Gaussian):
        return posterior.mode.shape == posterior.factor.shape[:-1] == (count,)
    if isinstance(posterior, Lattice):
        return len(posterior.axes) == count and posterior.weights.shape == tuple(map(len, posterior.axes))
    shapes = {name: (posterior.size, *outputs.shape(name)) for name in outputs.axes}
    return {name: x.shape for name, x in posterior.draws.items()} == shapes and posterior.size % posterior.chains == 0
