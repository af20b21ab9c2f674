"""The probability of outlasting each time: under a fit, and as the data alone estimate it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdsl.arguments import Seed, generator
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import Law
from bayesdsl.compiler.ir.outcomes import Target
from bayesdsl.compiler.lower.records import read_record
from bayesdsl.compiler.lower.terms import rows_of_line
from bayesdsl.compiler.query.varying import Groups
from bayesdsl.data.columns import as_column
from bayesdsl.data.labels import as_label
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.modified import Kind
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.effects.estimands import Estimand
from bayesdsl.posterior.effects.population import Population
from bayesdsl.posterior.fit import Fit
from bayesdsl.posterior.predict.ensembles import Ensemble
from bayesdsl.posterior.predict.expected import Quantity
from bayesdsl.posterior.predict.query import Query
from bayesdsl.posterior.predict.source import Source
from bayesdsl.posterior.views.outcome_view import OutcomeView, on_the_left

Array = np.ndarray
_MOST_STEPS, _SETTLED = 2000, 1e-7


@dataclass(frozen=True)
class Lifetimes:
    """An outcome's rows as censored and weighted lifetimes.

    Each true value lies from `low` to `high`. A row that was not observed has no weight.
    """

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
    """Reads an outcome's lifetimes, on the scale of the left side of its lines."""
    binder, parts = outcome.scenario.binder.observed, np.zeros((5, outcome.observed.size))
    for line in outcome.lines:
        if _law_of(outcome.name, line) and line.span.text != outcome.lines[0].span.text:
            raise BayesError(
                f"the lines for '{outcome.name}' are on different scales, so they share no curve", line.span
            )
        value = binder.value(line.value)
        record, rows = read_record(binder, line, value), ~np.isnan(value.node.value)
        rows &= rows_of_line(binder, line, len(rows))
        own = record.kind, record.low, record.high, record.weight * (record.kind != Kind.IGNORED)
        entry = _entry(outcome.scenario.binder.value(line.density).distribution)
        if entry is not None and np.isin(record.kind, (Kind.LEFT, Kind.INTERVAL)).any():
            problem = f"the data's curve is not known for '{outcome.name}', which has both late entry and intervals"
            raise BayesError(problem, line.call)
        parts[:, rows] = np.array([*own, np.full(len(rows), -np.inf) if entry is None else entry])[:, rows]
    return Lifetimes(*parts)


def survival(
    fit: Fit | Ensemble,
    times: Any,
    n: int | None = None,
    *,
    vars: str | Iterable[str] | None = None,
    data: Any = None,
    weights: Any = None,
    by: Any = None,
    groups: Groups = "fitted",
    new_groups: str = "error",
    seed: Seed = None,
) -> Draws:
    """The probability of outlasting each of the `times`, averaged over rows as in `means`.

    By default it is of the censored outcomes, if there are any.

    The times are in the column's own units. The probability is that of a whole lifetime, whatever the time of entry.
    """
    estimand = Estimand.of("survival", fit, vars, data, weights, by, groups, new_groups)
    column = as_column("times", times)
    if column.text or column.values.ndim > 1 or not column.values.size or not column.is_finite:
        raise BayesError("times must be a number, or a list of numbers")

    def quantity(query: Query, name: str) -> Quantity:
        if name not in query.outcomes:
            raise BayesError(f"'{name}' is a definition, and only an outcome has a survival curve")
        return survival_chances(query, name, np.atleast_1d(column.values), is_transformed=False)

    def ask(source: Source, population: Population, outcomes: list[str]) -> Draws:
        targets = population.untouched.outcomes
        censored = [name for name in outcomes if any(x.line.is_censored for x in targets.get(name, ()))]
        chosen = censored if censored and vars is None else outcomes
        return estimand.sides(population, chosen, [{}], quantity).draws(lambda x: x, source)

    return estimand.draws((), n, generator(seed), ask)


def survival_chances(query: Query, name: str, times: Array, is_transformed: bool) -> Quantity:
    """The probability that each row outlasts each time, as rows by times.

    If `is_transformed`, the times are on the scale of the left side of the outcome's lines.
    """
    binder, targets = query.binder, query.outcomes[name]
    chances: Node = constant(np.nan)
    for target in targets:
        line, law = target.line, _law_of(name, target.line)
        rows = binder.dim(line.batch[0])
        holds = rows_of_line(binder, line, rows.size)
        if _entry(query.binder.fitted.value(law).distribution if law.has_ends[0] else None) is not None:
            count = len(law.form.parameters)
            law = replace(law, args=law.args[:count] + law.args[count + 1 :], has_ends=(False, law.has_ends[1]))
        own = binder.value(law).check(holds).distribution
        assert own
        ends = times if is_transformed else _rising(query, target, times)
        # The small step passes over a probability at exactly 0 or 1.
        beyond = np.floor(ends) + 1 if own.support.whole else np.nextafter(ends + 1e-200, np.inf)
        each = [arrays.broadcast(maths.exp(own.log_between(constant(t), None)), (rows.size,)) for t in beyond]
        chances = maths.where(constant(holds[:, None]), arrays.stack(each), chances)
    axis = Dim(len(times), "labels", "time", tuple(map(as_label, times.tolist())))
    return Quantity(chances, (rows, axis), name, [target.line for target in targets])


def _law_of(name: str, line: Line) -> Law:
    if not (line.law and line.law.form.family.log_tail) or len(line.batch) != 1 or len(line.targets) > 1:
        hint = "it needs one column, with a distribution such as dweibull"
        raise BayesError(f"'{name}' has no survival curve", line.call, hint)
    return line.law


def _rising(query: Query, target: Target, times: Array) -> Array:
    """The times, transformed as the outcome is on the left of its line."""
    values = on_the_left(query.program, target, np.append(times, times.max() + 1))
    if np.isnan(values).any() or values[-1] <= values[times.argmax()]:
        raise BayesError(f"'{target.line.span.text}' must have a value at each of the times, and rise with them")
    return values[:-1]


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
