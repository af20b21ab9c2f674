"""Several fits that predict together."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl.arguments import whole
from bayesdsl.errors import BayesError, listing
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd


class Ensemble:
    """`fits` and their `weights`, by name. Each draw of a prediction comes from one of them."""

    def __init__(self, fits: Mapping[str, Fitted], weights: pd.Series) -> None:
        self.fits, self.weights = dict(fits), weights

    def shares(self, count: int) -> list[tuple[Fitted, int]]:
        """The fits that get any of `count` draws, and how many."""
        ends = np.round(np.cumsum(self.weights.to_numpy()) / self.weights.sum() * count).astype(int)
        counts = np.diff(ends, prepend=0)
        return [(self.fits[name], int(own)) for name, own in zip(self.weights.index, counts, strict=True) if own]

    def mix(self, ask: Callable[[Any, int], Draws], n: int | None, otherwise: int) -> Draws:
        """Draws of the names that all the fits give."""
        count = max(fit.default_draws(otherwise) for fit in self.fits.values()) if n is None else whole(n, "n")
        parts = [ask(fit, own) for fit, own in self.shares(count)]
        names = [name for name in parts[0] if all(name in part for part in parts)]
        if not names and any(parts):
            given = "; ".join(listing(part) or "nothing" for part in parts)
            raise BayesError(f"the models share no name: they give {given}", hint="use the same names in each model")
        # Any run of draws is then a fair sample, and draw k comes from the same fit in every call.
        order, arrays, axes = np.random.default_rng(0).permutation(count), {}, {}
        for name in names:
            widest = max(parts, key=lambda part: part[name].ndim)
            shape, axes[name] = widest[name].shape[1:], widest.axes[name]
            if any(part[name].shape[1:] not in ((), shape) for part in parts):
                raise BayesError(f"'{name}' has another shape in each model", hint="name the others with vars=")
            padded = (np.expand_dims(part[name], tuple(range(part[name].ndim, len(shape) + 1))) for part in parts)
            arrays[name] = np.concatenate([np.broadcast_to(x, (len(x), *shape)) for x in padded])[order]
        return Draws(arrays, axes)

    def __repr__(self) -> str:
        return f"Ensemble, with stacking weights\n{self.weights.round(3).to_string()}"


def members(source: Fitted | Ensemble) -> list[Any]:
    return list(source.fits.values()) if isinstance(source, Ensemble) else [source]
