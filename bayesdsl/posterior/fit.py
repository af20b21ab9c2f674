"""The result of fitting a model."""

from __future__ import annotations

import html
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesError, DataError, listing
from bayesdsl.model import Model
from bayesdsl.posterior.chain_checks import sampler_summary
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.representations import Gaussian, Sample

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from bayesdsl.posterior.io.contents import Contents

_SHOWN_ELEMENTS = 60


class Fit(Fitted):
    __doc__ = Fitted.__doc__

    @property
    def sampler(self) -> dict[str, Any]:
        """How the sampling went: for chains their settings, divergences, tree depths and E-BFMI."""
        return sampler_summary(self.posterior) if isinstance(self.posterior, Sample) else {}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fit to one file, which `load_fit` reads."""
        from bayesdsl.posterior.io.archive import replacing

        if not isinstance(path, str | os.PathLike):
            raise BayesError(f"a fit is saved to the path of a file, not to a {type(path).__name__}")
        try:
            with replacing(path) as file:
                self._write(file)
        except OSError as error:
            raise DataError(f"cannot save the fit to '{path}': {error.strerror or error}") from None

    def _write(self, file: IO[bytes]) -> None:
        from bayesdsl.posterior.io.storage import write_fit

        write_fit(self, file)

    def to_datatree(self, n: int | None = None, *, log_likelihood: bool = True, seed: Any = 0) -> xr.DataTree:
        """The fit as ArviZ takes it. `n` is the number of draws for `quap` and `grid`."""
        from bayesdsl.posterior.io.datatree import to_datatree

        return to_datatree(self, n, log_likelihood, seed)

    def __reduce__(self) -> tuple[Any, ...]:
        self._write(buffer := io.BytesIO())
        return _from_bytes, (buffer.getvalue(),)

    def _notes(self) -> list[str]:
        imputed = [name for name in self.outputs.axes if name.endswith("_impute")]
        notes = [
            f"{name} has an estimate for each missing value of {name.removesuffix('_impute')}." for name in imputed
        ]
        return notes + [f"Warning: {warning.message}" for warning in self.warnings]

    def _summary(self) -> tuple[pd.DataFrame, list[str]]:
        """The table to show, as text, and notes on it."""
        from bayesdsl.posterior.summaries import precis, rounded

        sizes = {name: self.outputs.size(name) for name in self.outputs.axes}
        shown, room = [], _SHOWN_ELEMENTS
        for name in sorted(sizes, key=sizes.__getitem__):
            if (room := room - sizes[name]) >= 0 or sizes[name] == 1:
                shown.append(name)
        hidden = [name for name in sizes if name not in shown]
        notes = [f"Not shown: {', '.join(hidden)}. See precis(fit, depth=3)."] if hidden else []
        return rounded(precis(self, pars=[name for name in sizes if name in shown])), notes + self._notes()

    def __repr__(self) -> str:
        table, notes = self._summary()
        return "\n".join([self.heading, *([table.to_string()] if len(table) else []), *notes])

    def _repr_html_(self) -> str:
        table, notes = self._summary()
        heading, *notes = (f"<p>{html.escape(text)}</p>" for text in (self.heading, *notes))
        # These classes stop Jupyter from typesetting a label that has dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{table.to_html(escape=True)}{"".join(notes)}</div>'


class DetachedFit(Fit):
    """A saved fit whose model this release refuses or reads differently. It has only what its file holds."""

    def __init__(self, contents: Contents, why: str, file: bytes) -> None:
        self._contents, self._file, self.warnings = contents, file, contents.warnings
        self.outputs, self.posterior = contents.outputs, contents.posterior
        self.method, self.reason = contents.method, contents.reason
        self.refusal = f"this saved fit cannot predict or be scored, because its model is not read as it was: {why}"

    @property
    def model(self) -> Model:  # type: ignore[override]
        return self._contents.saved.model

    @property
    def columns(self) -> Mapping[str, Column]:
        return self._contents.saved.columns

    def _write(self, file: IO[bytes]) -> None:
        # Its own bytes lose nothing, and a release that reads the model as it was can still predict from them.
        file.write(self._file)

    def _notes(self) -> list[str]:
        notes = [f"Note: {self.refusal}. Fit the model again."]
        if derived := self._contents.derived:
            notes.append(f"Note: the file does not hold {listing(derived)}, which only the model can give.")
        if isinstance(self.posterior, Gaussian):
            notes.append(
                "Note: draws and intervals are those of the normal, and are not cut to the parameters' ranges."
            )
        return super()._notes() + notes


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Reads a fit that `Fit.save` wrote, in this release or an earlier one. Nothing in the file is ever run."""
    if not isinstance(path, str | os.PathLike):
        raise BayesError(f"load_fit needs the path of a file, not a {type(path).__name__}")
    try:
        with open(Path(os.path.expanduser(path)), "rb") as file:
            return _read(file, f"'{path}'")
    except OSError as error:
        raise DataError(f"cannot read '{path}': {error.strerror or error}") from None


def _from_bytes(content: bytes) -> Fit:
    return _read(io.BytesIO(content), "this")


def _read(file: IO[bytes], shown: str) -> Fit:
    from bayesdsl.posterior.io.storage import read_fit

    contents, why = read_fit(file, shown)
    if why:
        file.seek(0)
        return DetachedFit(contents, why, file.read())
    fit = Fit(contents.saved.model, contents.saved.program, contents.posterior, contents.method, contents.reason)
    fit.warnings = contents.warnings
    return fit
