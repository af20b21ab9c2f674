"""pairs: marginals, joint contours and correlations."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy import ndimage

from bayesdsl.arguments import Seed, generator, probability
from bayesdsl.errors import BayesError
from bayesdsl.plots import style
from bayesdsl.plots.dens import draw_marginal
from bayesdsl.plots.marginals import Marginal, Names, marginals
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.representations import Lattice

Array = np.ndarray
_SHOWN, _MOST, _DOTS = 6, 12, 1000
_SHADES = [to_rgba(style.COLOURS[0], 0.25), to_rgba(style.COLOURS[0], 0.55)]


def pairs(x: Any, pars: Names = None, prob: float = 0.89, *, seed: Seed = 0) -> Figure:
    """Each element's density, each pair's regions that hold 50% and `prob`, and their correlations.

    `x` is a fit, draws or a table. Without `pars` it shows six elements at most, scalars first.
    """
    shares, rng = sorted({0.5, probability(prob)}, reverse=True), generator(seed)
    found = marginals(x, pars, rng)
    if pars is not None and len(found) > _MOST:
        hint = f"name some of them, as in pars=['{found[0].element}', '{found[1].element}']"
        raise BayesError(f"pairs can show {_MOST} elements, and pars names {len(found):,}", hint=hint)
    shown = found if pars is not None else found[:_SHOWN]
    views, size = [_view(marginal) for marginal in shown], len(shown)
    lattice = x.posterior if isinstance(x, Fit) and isinstance(x.posterior, Lattice) else None
    # Only a grid's own parameters have exact joint weights; all else is paired through draws.
    exact = [marginal.weights is not None for marginal in shown]
    lattice = lattice if all(exact) else None
    drawn = marginals(x, [m.element for m in shown], rng, exact=False) if any(exact) and not lattice else shown
    side = 1.9 if size <= 4 else 1.45
    figure, axes = style.panels(size * size, (side, side), size)
    figure.set_size_inches(max(side * size, 5), max(side * size, 5) + 0.3)
    for row, column in np.ndindex(size, size):
        ax, mirror = axes[row * size + column], axes[column * size + row]
        if row < column:
            continue
        if row == column:
            draw_marginal(ax, shown[row], style.COLOURS[0], shown[row].interval(shares[0], narrowest=True))
            ax.set(yticks=[], ylim=(0, None))
            ax.spines["left"].set_visible(False)
        else:
            if lattice:
                correlation = _grid_pair(ax, x, lattice, shown[column], shown[row], shares)
            else:
                correlation = _drawn_pair(ax, drawn[column], drawn[row], shares, rng)
            _write_correlation(mirror, correlation)
            ax.set_ylim(views[row])
            ax.yaxis.set_major_locator(MaxNLocator(3))
        ax.set_xlim(views[column])
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.tick_params(labelsize="small", labelbottom=row == size - 1, labelleft=column == 0)
        style.label_axes(ax, shown[column].element * (row == size - 1), shown[row].element * (column == 0))
    keys = [(Patch(color=c, linewidth=0), f"densest {style.percent(s)}") for s, c in zip(shares, _SHADES, strict=False)]
    style.legend(figure, keys, loc="outside lower center", ncols=2)
    if len(shown) < len(found):
        style.note(figure, [f"{size} of {len(found):,} elements; choose others with pars=."])
    return figure


def _view(marginal: Marginal) -> tuple[float, float]:
    low, high = marginal.interval(0.998)
    margin = 0.6 if marginal.is_discrete else 0.08 * (high - low) or 0.6
    return low - margin, high + margin


def _write_correlation(ax: Axes, correlation: float) -> None:
    ax.set_axis_off()
    text = f"r = {round(correlation, 2) + 0:.2f}".replace("-", "−") if np.isfinite(correlation) else "no r"
    size = 10 + 5 * abs(np.nan_to_num(correlation))
    ax.text(0.5, 0.5, text, ha="center", va="center", fontsize=size, transform=ax.transAxes, gid="correlation")


def _regions(ax: Axes, across: Array, up: Array, mass: Array, shares: list[float], total: float = 1) -> None:
    ranked = np.sort(mass, axis=None)[::-1]
    places = np.searchsorted(ranked.cumsum(), total * np.array(shares))
    levels = np.unique(np.maximum(ranked[np.minimum(places, len(ranked) - 1)], 1e-9 * ranked[0]))
    if min(mass.shape) > 1:
        ax.contourf(across, up, mass, [*levels, 2 * ranked[0]], colors=_SHADES[: len(levels)]).set_gid("regions")


def _grid_pair(ax: Axes, fit: Fit, lattice: Lattice, across: Marginal, up: Marginal, shares: list[float]) -> float:
    j, k = (fit.outputs.free_elements().index(marginal.element) for marginal in (across, up))
    mass = lattice.marginal(j, k)
    _regions(ax, across.values, up.values, mass.T if j < k else mass, shares)
    covariance = lattice.covariance(fit.outputs)
    scale = np.sqrt(covariance[j, j] * covariance[k, k])
    return float(covariance[j, k] / scale) if scale else np.nan


def _drawn_pair(ax: Axes, across: Marginal, up: Marginal, shares: list[float], rng: np.random.Generator) -> float:
    points = np.column_stack([across.values, up.values]).astype(float)
    points = points[np.isfinite(points).all(1)]
    dots = points[rng.permutation(len(points))[:_DOTS]]
    ax.plot(*dots.T, ".", color=style.GREY, markersize=2 if len(dots) > 200 else 5, alpha=0.4, zorder=0, mew=0)
    if len(points) < 3 or not np.ptp(points, axis=0).all():
        return np.nan
    correlation = float(np.corrcoef(points.T)[0, 1])
    if len(points) < 100 or abs(correlation) > 1 - 1e-9 or across.is_discrete or up.is_discrete:
        return correlation
    # Smoothing along the axes would fatten a narrow ridge, so it is done where the two are uncorrelated.
    slope = correlation * points[:, 1].std() / points[:, 0].std()
    sheared = np.column_stack([points[:, 0], points[:, 1] - slope * points[:, 0]])
    first, third = np.quantile(sheared, [0.25, 0.75], axis=0)
    spread = np.where(third > first, (third - first) / 1.34, sheared.std(0))
    low, high = np.maximum(sheared.min(0), first - 6 * spread), np.minimum(sheared.max(0), third + 6 * spread)
    counts, *edges = np.histogram2d(sheared[:, 0], sheared[:, 1], 80, np.column_stack([low, high]))
    mass = ndimage.gaussian_filter(counts, spread * len(points) ** (-1 / 6) * 80 / (high - low))
    grid_across, grid_up = np.meshgrid(*((edge[1:] + edge[:-1]) / 2 for edge in edges), indexing="ij")
    _regions(ax, grid_across, grid_up + slope * grid_across, mass, shares, len(points))
    return correlation
