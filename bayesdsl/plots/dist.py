"""plot_dist: distributions by name."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.table import DISTRIBUTIONS
from bayesdsl.errors import BayesError, ModelError, suggest
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import Node, constant
from bayesdsl.model import Model
from bayesdsl.plots import style
from bayesdsl.plots.dens import leave_headroom
from bayesdsl.plots.marginals import MOST_BARS
from bayesdsl.posterior.predict.extraction import prior_draws
from bayesdsl.posterior.predict.generating import unfitted_program
from bayesdsl.syntax import tree

_POINTS = 600


def _value(node: Node) -> np.ndarray:
    return np.asarray(evaluate([node], {}, 1)[0][0])


@dataclass(frozen=True, eq=False)
class _Written:
    text: str
    name: str
    distribution: Distribution
    # Where nearly all of its mass lies.
    low: float
    high: float

    @property
    def whole(self) -> bool:
        return self.distribution.support.whole

    def density(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            heights = np.exp(np.broadcast_to(_value(self.distribution.log_density(constant(values))), values.shape))
        return np.where(np.isfinite(heights), heights, np.nan)

    def mass(self, low: float, high: float) -> float:
        """The probability of more than `low` and at most `high`."""
        least, most = _ends(self.distribution)
        low, high = max(np.floor(low) + 1 if self.whole else low, least), min(high, most)
        if low > high or (low == high and not self.whole):
            return 0.0
        part = self.distribution.cut(*(constant(np.array(end)) if math.isfinite(end) else None for end in (low, high)))
        log_part, log_whole = (float(_value(one.log_mass())) if one.is_cut else 0 for one in (part, self.distribution))
        return min(math.exp(log_part - log_whole), 1.0)


def _ends(distribution: Distribution) -> tuple[float, float]:
    low, high = distribution.range()
    return -math.inf if low is None else float(_value(low)), math.inf if high is None else float(_value(high))


def _read(text: Any) -> _Written:
    example = "write one such as 'dnorm(0, 1)' or 'sigma ~ dnorm(0, 1) T[0, ]'"
    if not isinstance(text, str) or not text.strip():
        raise BayesError(f"plot_dist needs a distribution as text, not {text!r}", hint=example)
    model = Model(text if "~" in text else f"x ~ {text.strip()}")
    defined = {x.left.function.text for x in model.statements if x.operator == "<-" and isinstance(x.left, tree.Call)}
    lines = [x for x in model.statements if x.operator == "~" or not isinstance(x.left, tree.Call)]
    statement, *others = lines or model.statements
    if others:
        raise ModelError("each text must hold one distribution", others[0].span, "pass them one by one")
    right, stems = statement.right, {name[:-5] for name in defined if name.endswith(("_lpdf", "_lpmf"))}
    if not isinstance(right, tree.Call) or right.function.text not in {*DISTRIBUTIONS, *stems}:
        hint = suggest(right.function.text, DISTRIBUTIONS, example) if isinstance(right, tree.Call) else example
        raise ModelError(f"'{right.span.text}' is not a distribution", right.span, hint)
    cut = statement.truncation
    for name in tree.names(right, *((cut.lower, cut.upper) if cut else ())):
        if name.text != "pi":
            hint = "give it a number; extract_prior draws from a prior that depends on others"
            raise ModelError(f"'{name.text}' has no value here", name.span, hint)
    program = unfitted_program(model, None, None)
    if len(program.variables) != 1 or program.variables[0].node.shape or program.terms:
        raise ModelError("plot_dist draws the distribution of a single number", right.span, "use dens on draws of it")
    (variable,) = program.variables
    (draws,) = prior_draws(program, 20_000, np.random.default_rng(0)).values()
    low, first, third, high = np.quantile(draws, [0.0005, 0.25, 0.75, 0.9995], method="nearest")
    if not np.isfinite([first, third]).all():
        raise ModelError(f"the values of '{right.span.text}' are too large to plot", right.span)
    # A heavy tail would squeeze the body into a spike.
    reach = 5 * (third - first) or math.inf
    low, high = max(low, first - reach), min(high, third + reach)
    least, most = _ends(variable.distribution)
    near = (high - low) / 3
    low, high = least if low - least < near else low, most if most - high < near else high
    return _Written(statement.span.text if defined else text.strip(), variable.key, variable.distribution, low, high)


def _tails(name: str, below: float | None, above: float | None) -> list[tuple[str, float, float]]:
    if below is not None and above is not None and above < below:
        return [(f"{above:g} < {name} ≤ {below:g}", above, below)]
    lower = [] if below is None else [(f"{name} ≤ {below:g}", -math.inf, below)]
    return lower + ([] if above is None else [(f"{name} > {above:g}", above, math.inf)])


def plot_dist(
    *distributions: str,
    below: float | None = None,
    above: float | None = None,
    xlim: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws distributions written as in a model, such as "dlnorm(0, 1)" or "dnorm(0, 1) T[0, ]".

    `below` shades the values up to and including it, and `above` those beyond it; the legend has the probability.
    If `above` is the smaller, what lies between the two is shaded.
    """
    if not distributions:
        raise BayesError("plot_dist needs a distribution", hint="write plot_dist('dnorm(0, 1)')")
    written = [_read(text) for text in distributions]
    below, above = (None if x is None else style.finite(x, name) for x, name in ((below, "below"), (above, "above")))
    marks = [mark for mark in (below, above) if mark is not None]
    low, high = _view(written, marks) if xlim is None else style.read_limits(xlim)
    names = {one.name for one in written}
    ax, entries, peaks = style.panel(ax), list[style.Entry](), []
    first = len(style.drawn(ax, "density"))
    for place, one in enumerate(written):
        colour, bars = style.colour(first + place), one.whole and high - low <= MOST_BARS + 2
        values = _points(one, low, high, marks)
        values = values[np.isfinite(one.density(values))]
        heights, width = one.density(values), 0.8 / len(written)
        centres = values + (place - (len(written) - 1) / 2) * width
        if bars and len(values):
            handle: Any = ax.bar(centres, heights, width, color=colour, alpha=0.3 if marks else 0.75)[0]
        else:
            (handle,) = ax.plot(values, heights, color=colour, linewidth=2)
        handle.set_gid("density")
        entries.append((handle, one.text))
        for event, start, end in _tails(one.name, below, above):
            inside = ((values > start) if one.whole else (values >= start)) & (values <= end)
            if bars and inside.any():
                handle = ax.bar(centres[inside], heights[inside], width, color=colour)[0]
            else:
                handle = ax.fill_between(values[inside], heights[inside], color=colour, alpha=0.35, linewidth=0)
            handle.set_gid("tail")
            entries.append((handle, f"P({event}) = {one.mass(start, end):.3g}"))
        # A density that is infinite at an end would flatten the rest.
        body = heights if one.whole else one.density(np.linspace(one.low, one.high, 100)[1:-1])
        peaks.append(min(np.nanmax(heights, initial=0), 1.5 * np.nanmax(body, initial=0)))
    counts = [one.whole for one in written]
    height = "probability" if all(counts) else "density or probability" if any(counts) else "density"
    style.label_axes(ax, names.pop() if len(names) == 1 else "value", height)
    if all(counts):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not first and max(peaks) > 0:
        ax.dataLim.y1 = max(peaks)
    if ax.dataLim.y1 > 0:
        leave_headroom(ax)
    if xlim is not None:
        ax.set_xlim(low, high)
    style.legend(ax, entries)
    return ax


def _view(written: list[_Written], marks: list[float]) -> tuple[float, float]:
    low, high = min(one.low for one in written), max(one.high for one in written)
    near = [mark for mark in marks if 2 * low - high <= mark <= 2 * high - low]
    low, high = min([low, *near]), max([high, *near])
    margin = 0.04 * (high - low) or 0.5
    return low - margin, high + margin


def _points(one: _Written, low: float, high: float, marks: list[float]) -> np.ndarray:
    """Dense where this distribution is, however wide the others make the view, and on both sides of its ends."""
    ends = np.array([end for end in _ends(one.distribution) if math.isfinite(end)])
    step = 1e-9 * (one.high - one.low)
    parts = [np.linspace(low, high, _POINTS), np.linspace(one.low, one.high, _POINTS), ends - step, ends + step, marks]
    values = np.concatenate(parts)
    values = np.unique(values.round() if one.whole else values)
    return np.asarray(values[(values >= low) & (values <= high)])
