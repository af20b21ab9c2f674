"""traceplot and trankplot: how the chains moved."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayesdsl.arguments import whole
from bayesdsl.engines.mcmc.convergence import statistic
from bayesdsl.errors import BayesError
from bayesdsl.plots import style
from bayesdsl.plots.marginals import Names, choose, informative
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.fitted import require_fit
from bayesdsl.posterior.representations import Sample

_METHODS = {"quap": "a quadratic approximation", "grid": "a grid"}
# Draws one element's chains, and returns any entries for the legend besides those of the chains.
Painter = Callable[[Axes, Sample, np.ndarray], list[style.Entry]]


def traceplot(fit: Fit, pars: Names = None) -> Figure:
    """Each chain's draws in order, after warm-up, with divergent transitions marked along the foot.

    Of more than twelve elements it shows the parameters with up to three, and then those with the highest R-hat.
    """

    def paint(ax: Axes, sample: Sample, chains: np.ndarray) -> list[style.Entry]:
        for place, chain in enumerate(chains):
            steps = np.arange(1, len(chain) + 1)
            ax.plot(steps, chain, color=style.colour(place), linewidth=0.5, alpha=0.7, gid="chain")
        ax.margins(x=0)
        divergent = np.nonzero(sample.statistics.get("diverging", [[0]]))[1] + 1
        if not len(divergent):
            return []
        foot = np.full(len(divergent), 0.03)
        (marks,) = ax.plot(divergent, foot, "|", color="black", transform=ax.get_xaxis_transform(), gid="divergent")
        return [(marks, "divergent")]

    return _by_element(fit, "traceplot", pars, paint, "draw", "value")


def trankplot(fit: Fit, pars: Names = None, bins: int = 20) -> Figure:
    """Each chain's histogram of ranks among all draws. Chains that mix well weave around the dashed line."""
    bins = whole(bins, "bins", 2, 1000)

    def paint(ax: Axes, sample: Sample, chains: np.ndarray) -> list[style.Entry]:
        values = np.sort(chains, axis=None)
        # Ties share their middle rank, so that a constant does not look like chains that disagree.
        ranks = (np.searchsorted(values, chains, "left") + np.searchsorted(values, chains, "right")) / 2
        edges = np.linspace(0, chains.size, bins + 1)
        for place, own in enumerate(ranks):
            counts = np.histogram(own, edges)[0]
            ax.stairs(counts, edges, baseline=None, color=style.colour(place), linewidth=1.4, gid="chain")
        even = ax.axhline(chains.shape[1] / bins, color=style.DARK, linestyle="--", linewidth=1)
        ax.set(xlim=(0, chains.size), ylim=(0, 1.1 * ax.dataLim.y1))
        return [(even, "even mixing")]

    return _by_element(fit, "trankplot", pars, paint, "rank among all draws", "draws")


def _by_element(fit: Fit, function: str, pars: Names, paint: Painter, across: str, up: str) -> Figure:
    sample = require_fit(fit, function).posterior
    if not isinstance(sample, Sample):
        problem = f"{function} needs chains, and a fit by {_METHODS.get(fit.method, fit.method)} has none"
        raise BayesError(problem, hint="use fit( ) or ulam( ) to get chains, or look at this fit with pairs( )")
    groups = {name: fit.elements(name) for name in fit.outputs.axes}
    places = {element: place for place, element in enumerate(e for own in groups.values() for e in own)}
    varying = {name: informative(own, sample.draws[name]) for name, own in groups.items()}
    elements, small = choose(varying, pars, places), {e for own in varying.values() if len(own) <= 3 for e in own}
    chains = sample.by_chain(groups)[..., [places[element] for element in elements]]
    rhat, most = statistic(chains, "rhat"), style.MOST_PANELS * (1 if pars is None else 2)
    worst_first = np.lexsort([-np.nan_to_num(rhat), [element not in small for element in elements]])
    shown = np.sort(worst_first[:most])
    ess = sample.examine(chains[..., shown], ["bulk"])[0]
    figure, axes = style.panels(len(shown), (3.6, 1.9))
    for ax, place, effective in zip(axes, shown, ess, strict=True):
        extra = paint(ax, sample, chains[..., place])
        ax.set_title(elements[place], loc="left", fontsize="medium", **style.AS_TEXT)
        if np.isfinite([rhat[place], effective]).all():
            health = f"R-hat {rhat[place]:.2f}, ESS {effective:,.0f}"
            ax.set_title(health, loc="right", fontsize="small", color=style.GREY)
        ax.tick_params(labelsize="small")
    style.label_grid(axes, across, up)
    keys = [(Line2D([], [], color=style.colour(k)), f"chain {k + 1}") for k in range(sample.chains)]
    style.legend(figure, [*keys[: len(style.COLOURS)], *extra], loc="outside lower center", ncols=5)
    if len(shown) < len(elements):
        chosen = "small parameters first, then those with the highest R-hat"
        style.note(figure, [f"{len(shown)} of {len(elements):,} elements: {chosen}. Choose others with pars=."])
    return figure
