"""Several fits that predict together."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdsl.arguments import whole
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.data.labels import match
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
        return [(self.fits[name], int(share)) for name, share in zip(self.weights.index, counts, strict=True) if share]

    def mix(self, ask: Callable[[Any, int], Draws], n: int | None, otherwise: int) -> Draws:
        """Draws of the names that all the fits give."""
        count = max(fit.default_draws(otherwise) for fit in self.fits.values()) if n is None else whole(n, "n")
        parts = [ask(fit, share) for fit, share in self.shares(count)]
        names = [name for name in parts[0] if all(name in part for part in parts)]
        if not names and any(parts):
            given = "; ".join(listing(part) or "nothing" for part in parts)
            raise BayesError(f"the models share no name: they give {given}", hint="use the same names in each model")
        # Any run of draws is then a fair sample, and draw k comes from the same fit in every call.
        order, arrays, axes = np.random.default_rng(0).permutation(count), {}, {}
        for name in names:
            axes[name] = max((part.axes[name] for part in parts), key=len)
            arrays[name] = np.concatenate([_along(part, name, axes[name]) for part in parts])[order]
        return Draws(arrays, axes)

    def __repr__(self) -> str:
        return f"Ensemble, with stacking weights\n{self.weights.round(3).to_string()}"


def members(source: Fitted | Ensemble) -> list[Any]:
    return list(source.fits.values()) if isinstance(source, Ensemble) else [source]


def with_categories(source: Any, asked: bool) -> Callable[[str], bool]:
    """Whether an outcome is to have a probability for each category. It must if it has in any fit of an ensemble."""
    lines = [line for fit in members(source) for line in fit.program.ir.lines] if isinstance(source, Ensemble) else []
    unordered = {line.outcome for line in lines if line.law and line.law.form.family.categories == "unordered"}
    return lambda name: asked or name in unordered


def _along(part: Draws, name: str, axes: Dims) -> np.ndarray:
    """One member's draws on these axes, matched by label. A single value serves every row."""
    values, own = part[name], part.axes[name]
    if not own and all(dim.kind == "rows" for dim in axes):
        return np.broadcast_to(values.reshape(-1, *[1] * len(axes)), (len(values), *shape_of(axes)))
    if shape_of(own) != shape_of(axes):
        raise BayesError(f"'{name}' has another shape in each model", hint="name the others with vars=")
    for axis, (dim, wanted) in enumerate(zip(own, axes, strict=True), 1):
        if (dim.own_names or wanted.own_names) and (places := match(wanted.names(), dim.names())).min() < 0:
            problem = (
                f"'{name}' has the labels {listing(dim.names())} in one model, and {listing(wanted.names())} in another"
            )
            raise BayesError(problem, hint="name the others with vars=")
        values = values.take(places, axis) if dim.own_names or wanted.own_names else values
    return values
