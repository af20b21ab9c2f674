"""The probability of outlasting each time: under a fit, and as the data alone estimate it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl.compiler.lower.records import read_record
from bayesdsl.compiler.lower.terms import on_rows, rows_where
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.modified import Kind
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import constant
from bayesdsl.graph.plan import evaluate
from bayesdsl.posterior.outcome_view import OutcomeView

Array = np.ndarray
_MOST_STEPS, _SETTLED = 2000, 1e-7


@dataclass(frozen=True)
class Lifetimes:
    """Each true value lies from `low` to `high`. A row that was not observed has no weight."""

    kind: Array
    low: Array
    high: Array
    weight: Array
    # The time from which it was followed, where rows differ in that.
    entry: Array

    def among(self, rows: Array) -> Lifetimes:
        return Lifetimes(self.kind[rows], self.low[rows], self.high[rows], self.weight[rows], self.entry[rows])


def _entry(distribution: Distribution | None) -> Array | None:
    """A lower cut that differs between rows is late entry, and no part of the lifetime's distribution."""
    lower = distribution.lower if distribution else None
    return lower.value if lower is not None and lower.known and lower.shape and np.ptp(lower.value) else None


def lifetimes(outcome: OutcomeView) -> Lifetimes:
    """On the scale of the left side of its lines."""
    binder, parts = outcome.scenario.binder.observed, np.zeros((5, outcome.observed.size))
    for line in outcome.lines:
        has_tail = line.law and line.law.form.family.log_tail
        if not has_tail or len(line.batch) != 1 or line.span.text != outcome.lines[0].span.text:
            hint = "it needs one column, with a distribution such as dweibull"
            raise BayesError(f"'{outcome.name}' has no survival curve", line.call, hint)
        value = binder.value(line.value)
        record, rows = read_record(binder, line, value), ~np.isnan(value.node.value)
        rows &= rows_where(binder.value(line.condition), len(rows)) if line.condition else True
        own = record.kind, record.low, record.high, record.weight * (record.kind != Kind.IGNORED)
        entry = _entry(outcome.scenario.binder.value(line.density).distribution)
        if entry is not None and np.isin(record.kind, (Kind.LEFT, Kind.INTERVAL)).any():
            problem = f"the data's curve is not known for '{outcome.name}', which has both late entry and intervals"
            raise BayesError(problem, line.call)
        parts[:, rows] = np.array([*own, np.full(len(rows), -np.inf) if entry is None else entry])[:, rows]
    return Lifetimes(*parts)


def fitted_survival(
    outcome: OutcomeView, rows: Array, weights: Array, times: Array, post: Mapping[str, Array]
) -> Array:
    """Draws by times: the share of these rows that outlasts each time."""
    binder, length, count = outcome.scenario.binder, outcome.observed.size, len(next(iter(post.values())))
    totals = np.zeros((count, len(times)))
    for line in outcome.lines:
        own = rows_where(binder.value(line.condition), length)[rows] if line.condition else np.ones(len(rows), bool)
        whole = binder.value(line.density).distribution
        assert whole
        if _entry(whole) is not None:
            whole = replace(whole, lower=None).cut(0 if whole.form.half else None, None)
        if own.any():
            distribution, shares = on_rows(whole, 1, length, rows[own]), constant(weights[own] / weights.sum())
            beyond = np.floor(times) + 1 if whole.support.whole else times + 1e-200
            nodes = [arrays.sum_over(shares * maths.exp(distribution.log_between(constant(t), None))) for t in beyond]
            totals += np.column_stack(evaluate(nodes, post, count))
    return totals


def empirical_survival(data: Lifetimes, is_count: bool) -> tuple[Array, Array]:
    """The times at which the curve steps, and its height after each.

    It is Kaplan and Meier's (1958) or, with left or interval censoring, Turnbull's (1976), which extends it.
    """
    if np.isin(data.kind, (Kind.LEFT, Kind.INTERVAL)).any():
        return _turnbull(data, is_count)
    exact = data.kind == Kind.EXACT
    times, places = np.unique(data.low - is_count * ~exact, return_inverse=True)
    at_risk = np.bincount(places, data.weight)[::-1].cumsum()[::-1]
    # One that enters at a time is at risk only after it, unless that is its own.
    entered = np.minimum(np.searchsorted(times, data.entry, "left" if is_count else "right"), places)
    at_risk -= np.r_[np.bincount(entered, data.weight, len(times))[:0:-1].cumsum()[::-1], 0]
    return times, np.cumprod(1 - np.bincount(places, data.weight * exact) / at_risk)


def _turnbull(data: Lifetimes, is_count: bool) -> tuple[Array, Array]:
    """By self-consistency: each row shares its weight among the times that it may have, in proportion to their mass."""
    is_open = (data.kind != Kind.EXACT) & (not is_count)
    low = np.where(is_open, np.nextafter(data.low, np.inf), data.low)
    times = np.unique(data.high)
    first, last = np.searchsorted(times, low), np.searchsorted(times, data.high) + 1
    # Only a time at which some interval closes just after another has opened can have mass.
    mass = np.isin(np.arange(len(times)), first) / len(np.unique(first))
    for _ in range(_MOST_STEPS):
        below = np.r_[0, mass.cumsum()]
        share = data.weight / data.weight.sum() / (below[last] - below[first])
        change = np.bincount(first, share, len(times) + 1) - np.bincount(last, share, len(times) + 1)
        mass, earlier = mass * change.cumsum()[:-1], mass
        if np.abs(mass - earlier).max() < _SETTLED:
            break
    finite = np.isfinite(times)
    return times[finite], np.maximum(1 - mass.cumsum(), 0)[finite]
