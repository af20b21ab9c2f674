"""plot_surface: what a fit predicts over two predictors, such as the coordinates of a map."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesdsl.arguments import Seed, generator
from bayesdsl.errors import BayesError, listing
from bayesdsl.plots import dates, style
from bayesdsl.plots.bands import posts_for
from bayesdsl.plots.predictors import Predictors
from bayesdsl.posterior.fitted import Fitted
from bayesdsl.posterior.predict.ensembles import Ensemble
from bayesdsl.posterior.views.outcome_view import OutcomeView
from bayesdsl.posterior.views.shown import choose_shown
from bayesdsl.posterior.views.time_view import clock_of

Array = np.ndarray
# The points along each axis, and the draws at each point.
_POINTS, _DRAWS = 50, 400
_LEVELS, _MOST_DOTS = 14, 4000
# Axes whose lengths are within this factor are taken for a map, and drawn to one scale.
_MOST_OBLONG = 3


def plot_surface(
    fit: Any,
    x: str,
    y: str,
    *,
    outcome: str | None = None,
    xlim: tuple[Any, Any] | None = None,
    ylim: tuple[Any, Any] | None = None,
    at: Mapping[str, Any] | None = None,
    groups: str | Mapping[str, str] = "fitted",
    seed: Seed = 0,
) -> Figure:
    """Two maps over the columns `x` and `y`: the posterior mean of the expected outcome, and its posterior sd.

    Dots mark the fitted rows. Other predictors are held at their means, or at the values in `at`.
    """
    if not isinstance(fit, Fitted | Ensemble):
        raise BayesError(f"plot_surface needs a fit, not a {type(fit).__name__}", hint="make one with fit(model, data)")
    chosen = choose_shown(fit, None, False, x, [y, *(at if isinstance(at, Mapping) else ())], outcome, groups)
    view, x, rng = chosen.shares[0][0], chosen.x, generator(seed)
    predictors = Predictors(*(one for one, _ in chosen.shares))
    across, up = _axis(predictors, x, "x", xlim), _axis(predictors, y, "y", ylim)
    if x == y:
        raise BayesError(f"'{x}' cannot be both x and y", hint="plot_fit draws a fit against one predictor")
    if view.family.categories or view.depends_on_other_rows:
        raise BayesError(f"'{view.name}' has no one expected value at a place", hint="plot_fit can draw it")
    values, held = predictors.held({x, y}, at)
    rows = predictors.rows(values | {x: np.tile(across, _POINTS), y: np.repeat(up, _POINTS)}, _POINTS**2)
    posts = posts_for(chosen.shares, _DRAWS, _POINTS**2, False, rng)
    kinds, centres = zip(*(one.centre(rows, post, rng) for one, post in posts), strict=True)
    if any(centre is None for centre in centres):
        raise BayesError(f"the mean of '{view.name}' has no formula, so it has no surface", hint="sim( ) gives draws")
    draws = (np.concatenate(centres) / view.trials(rows)).reshape(-1, _POINTS, _POINTS)

    figure, axes = style.panels(2, (4.6, 3.6))
    name = view.axis_label if view.is_binary else f"{'expected' if kinds[0] == 'mean' else kinds[0]} {view.axis_label}"
    _draw(axes[0], across, up, draws.mean(0), "viridis", name)
    _draw(axes[1], across, up, draws.std(0), "magma_r", "its posterior sd")
    for ax in axes:
        _mark_data(ax, predictors, view, x, y, rng)
    style.label_grid(axes, x, y)
    notes = ["Dots mark the data."]
    if held:
        notes.append(f"Held at: {listing(held.values(), 8, quote=False)}.")
    style.note(figure, notes)
    return figure


def _axis(predictors: Predictors, name: str, argument: str, limits: Any) -> Array:
    """Evenly spaced values of a column of measurements."""
    column = predictors.require(name, argument)
    if predictors.is_label(name) or clock_of(predictors.outcome, name) or len(predictors.distinct(name)) < 2:
        problem = f"{argument} cannot be '{name}', which does not hold measurements that vary"
        raise BayesError(problem, hint=f"plot_fit takes by='{name}' or panels='{name}'")
    if isinstance(column, dates.DayColumn):
        raise BayesError(
            f"{argument} cannot be '{name}', which holds dates", hint=f"choose one with at={{'{name}': ...}}"
        )
    if limits is not None:
        return np.linspace(*style.read_limits(limits), _POINTS)
    return np.linspace(np.nanmin(column.values), np.nanmax(column.values), _POINTS)


def _draw(ax: Axes, across: Array, up: Array, heights: Array, colours: str, title: str) -> None:
    filled = ax.contourf(across, up, heights, _LEVELS, cmap=colours)
    filled.set_gid("surface")
    ax.figure.colorbar(filled, ax=ax, shrink=0.85)
    ax.set_title(title, **style.AS_TEXT)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    ax.locator_params(nbins=4)
    ax.ticklabel_format(useOffset=False, scilimits=(-5, 8))
    if 1 / _MOST_OBLONG < np.ptp(across) / np.ptp(up) < _MOST_OBLONG:
        ax.set_aspect("equal")


def _mark_data(ax: Axes, predictors: Predictors, view: OutcomeView, x: str, y: str, rng: np.random.Generator) -> None:
    places = np.column_stack([predictors.columns[name].values for name in (x, y)])
    places = np.unique(places[view.covered & (view.weights > 0)], axis=0)
    places = rng.choice(places, _MOST_DOTS, replace=False) if len(places) > _MOST_DOTS else places
    size, edge = (3.5, 0.5) if len(places) < 500 else (1.5, 0.2)
    ax.plot(
        *places.T, "o", color="white", markeredgecolor=style.DARK, markersize=size, markeredgewidth=edge, gid="data"
    )
