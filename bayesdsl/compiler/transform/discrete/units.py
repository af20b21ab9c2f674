"""The likelihood of an outcome with the discrete unknowns summed out, for each unit that can be left out.

A unit is a set of rows that share unknowns with each other and with no others. An unknown that is one in all makes no
unit: it has its draws, as any parameter has. If all the rows are one unit, as in one Markov chain, each row has its
likelihood given all the others. The options of one choice are never in different units.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.lower.choices import is_choice, sets_of
from bayesdsl.compiler.lower.expressions.by_group import group_labels
from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.compiler.lower.terms import select_term_rows
from bayesdsl.compiler.messages import of_discrete as say
from bayesdsl.compiler.transform.discrete.blocks import connected
from bayesdsl.compiler.transform.discrete.elimination import Stage
from bayesdsl.compiler.transform.discrete.factors import Factor, Table, as_matrix
from bayesdsl.compiler.transform.discrete.marginal import Summing, log_total, marginal
from bayesdsl.compiler.transform.discrete.states import States, childless, endless, is_discrete, ranges
from bayesdsl.data.labels import Label
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.node import Node, constant, literal, placeholder
from bayesdsl.graph.substitution import Substitution

Array = np.ndarray
# No state is taken to be less likely than a row's likeliest by more than this, so that its share does not underflow.
_DEPTH = 600
_QUICK = 1e5


@dataclass(frozen=True, eq=False)
class Units:
    """The sets of an outcome's rows that are scored together, with the likelihood of each."""

    # What one is called, such as "site" or "row".
    name: str
    # Their rows are the first row of each unit.
    terms: Sequence[Term]
    # For each row of the data, the first row of its unit; and by that row, the label of each unit that has one.
    first: Array
    labels: dict[int, Label]


def summed_likelihood(program: Program) -> tuple[list[Term], Node]:
    """The log likelihood of all that was observed: the terms that need no sum, and the rest."""
    if (summed := marginal(program)) is None:
        return program.likelihood, literal(0)
    without = summed.summing.stages_without(summed.summing.outcomes)
    return summed.program.likelihood, log_total(summed.stages) - log_total(without)


def units_of(program: Program) -> dict[str, Units]:
    """The units of the outcomes whose rows are not scored one by one."""
    return units_of_sets(program) | _units_of_unknowns(program)


def units_of_sets(program: Program) -> dict[str, Units]:
    """A unit for each set of options. The chosen row has all its likelihood, and counts as its first."""
    by_outcome: dict[str, Units] = {}
    for sets in sets_of(program):
        outcome, length, groups = str(sets.line.outcome), sets.terms[0].length, sets.groups
        name = ",".join(index.span.text for index in sets.indexes)
        others = [term for term in program.terms if term.outcome == outcome and not is_choice(term.line)]
        units = by_outcome.get(outcome) or Units(name, others, np.arange(length), {})
        leaders, is_chosen = sets.rows[groups.first], sets.observed == 1
        leaders[groups.of_row[is_chosen]] = sets.rows[is_chosen]
        units.first[sets.rows] = leaders[groups.of_row]
        places = [np.flatnonzero(np.isin(np.arange(length) if x.rows is None else x.rows, leaders)) for x in sets.terms]
        terms = [select_term_rows(term, rows) for term, rows in zip(sets.terms, places, strict=True) if len(rows)]
        labels = dict(zip(leaders.tolist(), group_labels(sets.indexes, leaders), strict=True))
        by_outcome[outcome] = Units(units.name, [*units.terms, *terms], units.first, units.labels | labels)
    return by_outcome


def _units_of_unknowns(program: Program) -> dict[str, Units]:
    """For the outcomes that depend on discrete unknowns with several elements."""
    discrete = list(filter(is_discrete, program.variables))
    held = [variable for variable in discrete if not program.parameters[variable.names[0]].axes]
    if len(discrete) == len(held) or set(discrete) == {*held, *childless(program)} or endless(program):
        return {}
    summing = Summing(program, held)
    unit = connected([factor.sets for factor in summing.factors], len(summing.states.count))
    return {name: _units(program, summing, unit, name) for name in summing.outcomes}


def without_single_unknowns(program: Program, outcome: str) -> Term | None:
    """Each row's likelihood given the other rows, with the unknowns that are one in all summed out, if that is quick.

    Leaving out a row can move a change point further than importance weights reach.
    """
    discrete = list(filter(is_discrete, program.variables))
    if not discrete or any(variable.axes for variable in discrete):
        return None
    rows = sum(math.prod(term.shape) for term in program.terms)
    if not rows * math.prod(float(high - low + 1) for low, high in ranges(program).values()) < _QUICK:
        return None
    summing = Summing(program)
    if not any(
        factor.term.outcome == outcome and factor.term.distribution and factor.term.shape for factor in summing.factors
    ):
        return None
    return _units(program, summing, np.zeros(len(summing.states.count), int), outcome).terms[0]


def _units(program: Program, summing: Summing, unit: Array, outcome: str) -> Units:
    """The units of one outcome, given the number of the connected set that each discrete element is in."""
    observed, others = summing.split([outcome])
    free = [
        own for factor in summing.free if factor.term.outcome == outcome for own in factor.where(factor.is_observed)
    ]
    whole = next(term for term in program.terms if term.outcome == outcome)
    rows, units = (np.concatenate(x) for x in zip(*((x.rows, unit[x.sets[:, 0]]) for x in observed), strict=True))
    # The cells of one row are left out together, and so are the rows of one unit.
    links = [np.column_stack([rows, whole.length + units])]
    if sets := units_of_sets(program).get(outcome):
        links.append(np.column_stack([np.arange(whole.length), sets.first]))
    group = connected(links, whole.length + len(unit))
    first = np.full(len(group), whole.length)
    np.minimum.at(first, group[: whole.length], np.arange(whole.length))
    first, of_unit = first[group[: whole.length]], first[group[whole.length :]]
    if len(np.unique(first[rows])) == 1 < len(np.unique(rows)):
        if len(np.unique(rows)) < len(rows):
            raise say.no_units(outcome, whole.line.span)
        first, parts = sets.first if sets else np.arange(whole.length), _given_other_rows(summing, observed, others)
    else:
        places = of_unit[unit]
        parts = _by_unit(summing.stages(summing.factors), places)
        parts += [(-node, own) for node, own in _by_unit(summing.stages_without([outcome]), places)]
    starts = np.unique(np.concatenate([first[rows], *(first[factor.rows] for factor in free)]))
    parts += [(factor.by_row(), first[factor.rows]) for factor in free]
    total = sum((_spread(node, own, starts) for node, own in parts), literal(0))
    term = Term(whole.line, outcome, total, None, total, starts.shape, starts, whole.length, None, whole.observed)
    if np.array_equal(first, np.arange(whole.length)):
        return Units("row", [term], first, {})
    if sets and len(starts) == len(np.unique(sets.first[np.concatenate([rows, *(x.rows for x in free)])])):
        return Units(sets.name, [term], first, {row: sets.labels[sets.first[row]] for row in starts.tolist()})
    name, labels = _names(summing.states, of_unit[unit], starts)
    return Units(name, [term], first, labels)


def _spread(node: Node, rows: Array, starts: Array) -> Node:
    """Sums by unit. Units that have no observation of the outcome are left out."""
    if not len(kept := np.flatnonzero(np.isin(rows, starts))):
        return literal(0)
    return arrays.scatter(arrays.take(node, kept), constant(np.searchsorted(starts, rows[kept])), len(starts))


def _by_unit(stages: Sequence[Stage], places: Array) -> list[tuple[Node, Array]]:
    return [(arrays.pick(x.total, 0, 0), places[x.elements[:, 0].max(1)]) for x in stages if not x.neighbours.size]


def _given_other_rows(
    summing: Summing, observed: Sequence[Factor], others: Sequence[Factor]
) -> list[tuple[Node, Array]]:
    """The slope of the log of the sum in a table is the probability of each of its states, given all the data."""
    tables = [table for factor in observed for table in summing.tables(factor)]
    logs = [as_matrix(table) for table in tables]
    logs = [maths.maximum(x, arrays.peak(x, 0) - _DEPTH) for x in logs]
    inputs = [placeholder(f"table {place}", x.shape) for place, x in enumerate(logs)]
    stand_ins = [Table(table.scope, [x]) for table, x in zip(tables, inputs, strict=True)]
    shares = gradient(log_total(summing.stages(others, stand_ins)), inputs)
    filled, parts = Substitution(dict(zip(inputs, logs, strict=True))), []
    for table, x, share in zip(tables, logs, shares, strict=True):
        top = arrays.peak(x, 0)
        without = maths.log(arrays.sum_over(filled(share) * maths.exp(top - x), 0))
        assert table.rows is not None
        parts.append((arrays.pick(top, 0, 0) - without, table.rows))
    return parts


def _names(states: States, places: Array, starts: Array) -> tuple[str, dict[int, Label]]:
    """The index column whose labels are the units, if there is one."""
    for variable, numbers in states.numbers.items():
        for axis, dim in enumerate(variable.axes if len(variable.axes) == numbers.ndim else ()):
            unit_of_label = np.moveaxis(places[numbers], axis, 0).reshape(numbers.shape[axis], -1)
            labels = dict(zip(unit_of_label[:, 0].tolist(), dim.names(), strict=False))
            scored = np.isin(unit_of_label[:, 0], starts)
            if (
                dim.column
                and np.all(unit_of_label == unit_of_label[:, :1])
                and np.array_equal(np.sort(unit_of_label[scored, 0]), starts)
            ):
                return dim.column, labels
    return "group of rows", {}
