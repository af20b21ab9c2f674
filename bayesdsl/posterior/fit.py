"""The result of fitting a model."""

from __future__ import annotations

import html
import os
from typing import TYPE_CHECKING, Any

from bayesdsl.posterior import storage
from bayesdsl.posterior.chain_checks import sampler_summary
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.representations import Sample

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_SHOWN_ELEMENTS = 60


class Fit(Fitted):
    __doc__ = Fitted.__doc__

    @property
    def sampler(self) -> dict[str, Any]:
        """How the sampling went: for chains their settings, divergences, tree depths and E-BFMI."""
        return sampler_summary(self.posterior) if isinstance(self.posterior, Sample) else {}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fit to one file, which `load_fit` reads."""
        storage.save_fit(self, path)

    def to_datatree(self, n: int | None = None, *, log_likelihood: bool = True, seed: Any = 0) -> xr.DataTree:
        """The fit as ArviZ takes it. `n` is the number of draws for `quap` and `grid`."""
        from bayesdsl.posterior.export import to_datatree

        return to_datatree(self, n, log_likelihood, seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (storage.to_bytes(self),)

    def _summary(self) -> tuple[pd.DataFrame, list[str]]:
        """The table to show, as text, and notes on it."""
        from bayesdsl.posterior.summaries import precis, rounded

        sizes = {name: value.node.size for name, value in self.program.outputs.items()}
        shown, room = [], _SHOWN_ELEMENTS
        for name in sorted(sizes, key=sizes.__getitem__):
            if (room := room - sizes[name]) >= 0 or sizes[name] == 1:
                shown.append(name)
        hidden = [name for name in sizes if name not in shown]
        notes = [f"Not shown: {', '.join(hidden)}. See precis(fit, depth=3)."] * bool(hidden)
        notes += [f"Warning: {warning.message}" for warning in self.warnings]
        return rounded(precis(self, pars=[name for name in sizes if name in shown])), notes

    def __repr__(self) -> str:
        table, notes = self._summary()
        return "\n".join([self.heading, *([table.to_string()] if len(table) else []), *notes])

    def _repr_html_(self) -> str:
        table, notes = self._summary()
        heading, *notes = (f"<p>{html.escape(text)}</p>" for text in (self.heading, *notes))
        # These classes stop Jupyter from typesetting a label that has dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{table.to_html(escape=True)}{"".join(notes)}</div>'


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Reads a fit that `Fit.save` wrote. Nothing in the file is ever run."""
    return storage.read_fit(path, Fit)


def _from_bytes(content: bytes) -> Fit:
    return storage.from_bytes(content, Fit)
