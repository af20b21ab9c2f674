"""The distribution of each element, from draws or, for a grid or a quadratic approximation, exactly."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed
from bayesdsl.errors import BayesError, listing, suggest
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.intervals import HPDI, PI
from bayesdsl.posterior.representations import Gaussian, Lattice, described_by
from bayesdsl.posterior.summaries import density_curve, to_draws, weighted_quantiles

Array = np.ndarray
Names = str | Iterable[str] | None
# Whole numbers that span more than this are drawn as a curve, not as bars.
MOST_BARS = 60
_STANDARD_AXIS = np.linspace(-4, 4, 1601)
_STANDARD_WEIGHTS = np.exp(-(_STANDARD_AXIS**2) / 2) / np.exp(-(_STANDARD_AXIS**2) / 2).sum()


@dataclass(frozen=True, eq=False)
class Marginal:
    element: str
    values: Array
    # For a grid, `values` is its axis. Draws have no weights.
    weights: Array | None = None
    whole: bool = False

    def kept(self) -> Array:
        values = np.asarray(self.values[np.isfinite(self.values)], float)
        if not len(values):
            raise BayesError(f"'{self.element}' has no finite values to plot")
        return values

    @property
    def is_discrete(self) -> bool:
        values = self.kept()
        whole = self.whole if self.weights is not None else not np.any(values % 1)
        return bool(np.ptp(values) <= (MOST_BARS if whole else 0))

    def curve(self) -> tuple[Array, Array]:
        """The density or, if it is discrete, the probability of each value."""
        if self.weights is not None and (self.whole or self.is_discrete):
            return self.values, self.weights
        if self.weights is not None:
            # The weights follow the trapezoid rule, in which each end has half a cell.
            cells = np.convolve(np.diff(self.values), [0.5, 0.5])
            return self.values, self.weights / cells
        if self.is_discrete:
            values, counts = np.unique(self.kept(), return_counts=True)
            return values, counts / counts.sum()
        return density_curve(self.kept())

    def interval(self, prob: float, narrowest: bool = False) -> Array:
        tails = [(1 - prob) / 2, (1 + prob) / 2]
        if self.weights is None and self.is_discrete and not narrowest:
            return weighted_quantiles(*self.curve(), tails)
        if self.weights is None:
            return (HPDI if narrowest else PI)(self.kept(), prob)
        if not narrowest:
            return weighted_quantiles(self.values, self.weights, tails)
        by_height = np.argsort(-self.curve()[1], kind="stable")
        densest = by_height[: np.searchsorted(self.weights[by_height].cumsum(), prob - 1e-12) + 1]
        if np.ptp(densest) + 1 == len(densest):
            return np.asarray(self.values[[densest.min(), densest.max()]])
        # With several peaks the densest points lie apart, so every interval that holds enough is tried.
        total = self.weights.cumsum()
        ends = np.searchsorted(total, total - self.weights + prob - 1e-12)
        starts = np.flatnonzero(ends < len(total))
        ends = ends[starts]
        best = (self.values[ends] - self.values[starts]).argmin()
        return np.asarray(self.values[[starts[best], ends[best]]])

    def estimate(self, kind: str) -> float:
        if kind == "mode":
            values, heights = self.curve()
            return float(values[heights.argmax()])
        if self.weights is None:
            return float(self.kept().mean() if kind == "mean" else np.median(self.kept()))
        mean = self.values @ self.weights
        return float(mean if kind == "mean" else weighted_quantiles(self.values, self.weights, [0.5])[0])


def choose(groups: Mapping[str, list[str]], pars: Names, others: Iterable[str] = ()) -> list[str]:
    """The elements that `pars` names. Without it, all of them, and those of the smallest parameters first.

    The `others` are given only when asked for one by one.
    """
    if pars is None:
        return [element for elements in sorted(groups.values(), key=len) for element in elements]
    everything = {element for elements in groups.values() for element in elements} | set(others)
    chosen = []
    for wanted in map(str, pars if isinstance(pars, Iterable) and not isinstance(pars, str) else [pars]):
        if wanted not in groups and wanted not in everything:
            choices = groups.get(wanted.partition("[")[0], list(groups))
            hint = suggest(wanted, choices, f"there are {listing(choices, 12)}")
            raise BayesError(f"there is no '{wanted}' to plot", hint=hint)
        chosen += groups.get(wanted, [wanted])
    if not chosen:
        raise BayesError("pars names nothing to plot")
    return list(dict.fromkeys(chosen))


def informative(elements: list[str], draws: Array) -> list[str]:
    """Without the parts of a square matrix that are fixed or mirrored, as half of a correlation matrix is."""
    if draws.ndim != 3 or draws.shape[1] != draws.shape[2]:
        return elements
    keep = np.ptp(draws, axis=0) > 1e-12 * np.abs(draws[0])
    keep = np.triu(keep) if np.allclose(draws, draws.mT, rtol=1e-9, atol=0) else keep
    return [element for element, kept in zip(elements, keep.ravel(), strict=True) if kept] or elements


def name_of(element: str) -> str:
    return element.partition("[")[0] or element


def by_name(elements: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for element in elements:
        groups.setdefault(name_of(element), []).append(element)
    return groups


def marginals(x: Any, pars: Names, seed: Seed, exact: bool = True) -> list[Marginal]:
    """Of a fit, draws, a table or an array."""
    draws = to_draws(x, 20_000, seed)
    found = {
        element: Marginal(element, column)
        for name in draws
        for element, column in zip(draws.elements(name), draws[name].reshape(draws.size, -1).T, strict=True)
    }
    groups = by_name(element for name in draws for element in informative(draws.elements(name), draws[name]))
    if exact and isinstance(x, Fit) and isinstance(normal := x.posterior, Gaussian):
        sds = np.linalg.norm(normal.factor, axis=1)
        for element, mode, sd in zip(described_by(normal, x.outputs).free_elements(), normal.mode, sds, strict=True):
            # Where a bound cuts the normal short, only the draws show it.
            if sd and found[element].values.min() < mode - 3 * sd and found[element].values.max() > mode + 3 * sd:
                found[element] = Marginal(element, mode + sd * _STANDARD_AXIS, _STANDARD_WEIGHTS)
    if exact and isinstance(x, Fit) and isinstance(lattice := x.posterior, Lattice):
        counts = x.outputs.discrete
        for place, element in enumerate(x.outputs.free_elements()):
            found[element] = Marginal(element, lattice.axes[place], lattice.marginal(place), name_of(element) in counts)
    return [found[element] for element in choose(groups, pars, found)]
