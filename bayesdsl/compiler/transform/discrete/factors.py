"""The densities that depend on discrete unknowns, as tables over the states of those on which each row depends."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdsl import limits, switches
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import Ref
from bayesdsl.compiler.lower.program import Rewrite, Term, Variable
from bayesdsl.compiler.lower.terms import select_term_rows
from bayesdsl.compiler.transform.discrete.states import States
from bayesdsl.compiler.transform.rows.cells import Cells, equal_rows
from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.dependence import NOTHING, DependenceSets, TooManyDependencies, only_copies, pooled
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.node import Node, constant, ordered, placeholder
from bayesdsl.graph.rewrite.cases import Simplifier, bare, side_by_side
from bayesdsl.graph.rewrite.rows import row_sources
from bayesdsl.graph.substitution import Substitution

Array = np.ndarray
# Up to this many combinations of states each get a graph of their own.
_WRITTEN_OUT = 9
MERGE_FROM = 64


@dataclass(frozen=True, eq=False)
class Table:
    """Log densities, by combinations of states and by rows. The last element's state changes fastest."""

    # The elements on which each row depends.
    scope: Array
    # A vector of rows for one combination, or a matrix for several.
    pieces: Sequence[Node]
    # The row of the data that each comes from, if it is a density's own table.
    rows: Array | None = None


def as_matrix(table: Table) -> Node:
    return arrays.concat([piece if piece.ndim == 2 else arrays.add_axis(piece, 0) for piece in table.pieces], 0)


@dataclass(frozen=True, eq=False)
class Factor:
    """Rows of a density, with the set of elements on which each depends."""

    term: Term
    sets: Array
    # The row of the data that each comes from.
    rows: Array
    # The element whose own distribution each row is, or NOTHING.
    described: Array

    def where(self, kept: Array) -> list[Factor]:
        if kept.all() or not kept.any():
            return [self] if kept.any() else []
        term = select_term_rows(self.term, np.flatnonzero(kept))
        return [Factor(term, self.sets[kept], self.rows[kept], self.described[kept])]

    @property
    def is_free(self) -> Array:
        """Which rows depend on no element."""
        return np.asarray((self.sets == NOTHING).all(1))

    @property
    def is_observed(self) -> Array:
        scored, count = self.term.scored, len(self.rows)
        return np.ones(count, bool) if scored is None else np.asarray(scored.reshape(count, -1).all(1))

    def by_row(self, rewrite: Rewrite = lambda node: node) -> Node:
        density = self.term.pointwise(rewrite)
        return arrays.reshape(
            arrays.sum_over(density, *range(1, density.ndim)) if density.ndim > 1 else density, self.rows.shape
        )


def prior_term(variable: Variable) -> Term:
    """A variable's prior, as a term like any other."""
    span = variable.span
    site = Ref(name=variable.names[0], dims=variable.axes, span=span)
    line, shape = Line(span, (site,), site, site, None, variable.axes, None, False, span), variable.batch_shape
    return Term(line, None, variable.node, variable.distribution, None, shape, None, shape[0] if shape else 1)


def as_factor(term: Term, dependence: DependenceSets, by_cell: bool, is_prior: bool) -> Factor:
    """A term's rows, each with the discrete elements on which it depends.

    A matrix stays whole rows if all of a row depends on the same elements, unless it is wanted `by_cell`.
    """
    density = term.pointwise()
    sets, rows = dependence.of(density), np.arange(term.length) if term.rows is None else term.rows
    is_by_element = is_prior and term.value.shape == density.shape
    described = dependence.element_of(term.value) if is_by_element else np.full(density.shape, NOTHING)
    if density.ndim > 1 and (by_cell or np.any(sets != sets[:, :1])):
        scored = None if term.scored is None else np.broadcast_to(term.scored.T, density.shape[::-1]).T.ravel()
        flat, size = arrays.reshape(density, (density.size,)), density.size
        cells = Term(term.line, term.outcome, flat, None, flat, (size,), None, size, scored)
        return Factor(cells, sets.reshape(size, -1), rows.repeat(size // len(rows)), described.ravel())
    sets = pooled(sets, range(1, density.ndim))
    return Factor(term, sets.reshape(len(rows), sets.shape[-1]), rows, described.reshape(len(rows), -1).max(1))


def without_leaves(factors: Sequence[Factor], states: States) -> tuple[list[Factor], list[Table]]:
    """Drops the prior of each element on which nothing depends, since it sums to 1. Tables fix those at one state."""
    kept, is_gone = [np.ones(len(factor.rows), bool) for factor in factors], np.zeros(len(states.count) + 1, bool)
    while True:
        used = np.concatenate([[NOTHING], *(x.sets[rows].ravel() for x, rows in zip(factors, kept, strict=True))])
        is_leaf = np.append(np.bincount(used[used != NOTHING], minlength=len(states.count)) == 1, False)
        leaves = [rows & is_leaf[factor.described] for factor, rows in zip(factors, kept, strict=True)]
        if not any(rows.any() for rows in leaves):
            break
        for factor, rows, gone in zip(factors, kept, leaves, strict=True):
            rows[gone], is_gone[factor.described[gone]] = False, True
    tables = []
    for count in np.unique(states.count[is_gone[:-1]]):
        elements = np.flatnonzero(is_gone[:-1] & (states.count == count))
        first = constant(np.where(np.arange(count)[:, None] == 0, 0, -math.inf))
        tables.append(Table(elements[:, None], [arrays.broadcast(first, (count, len(elements)))]))
    return [part for factor, rows in zip(factors, kept, strict=True) for part in factor.where(rows)], tables


def with_values(term: Term, values: dict[Node, Node]) -> Term:
    """A copy of the term with these values in the place of some unknowns."""
    fixed = Substitution(values)
    distribution, custom = term.distribution and term.distribution.rewritten(fixed), term.custom
    return replace(
        term, value=fixed(term.value), distribution=distribution, custom=custom if custom is None else fixed(custom)
    )


def _colours(sets: Array, states: States) -> Array:
    """A number for each element that differs within each row, and is shared only by those with as many states."""
    turns = np.zeros(len(states.count), int)
    if sets.shape[1] == 2 and np.all(np.diff(pairs := sets[sets[:, 1] != NOTHING]) == -1):
        # Chains, which may be long: the turns alternate from the start of each.
        starts = np.arange(len(turns))
        starts[pairs[:, 0]] = 0
        turns = (np.arange(len(turns)) - np.maximum.accumulate(starts)) % 2
    elif sets.shape[1] > 1:
        rivals: dict[int, list[int]] = {}
        for row in sets[sets[:, 1] != NOTHING].tolist():
            for place, element in enumerate(row):
                rivals.setdefault(element, []).extend(row[place + 1 :])
        turn_of = {NOTHING: NOTHING}
        for element in sorted(rivals.keys() - {NOTHING}):
            taken = {turn_of.get(other, 0) for other in rivals[element]}
            turns[element] = turn_of[element] = next(turn for turn in range(len(taken) + 1) if turn not in taken)
    return np.asarray(np.unique(states.count, return_inverse=True)[1] * (turns.max() + 1) + turns)


def alike_rows(keys: Array) -> Iterator[tuple[Array, Array]]:
    """Each distinct row, and which rows are equal to it."""
    first, kind = equal_rows(keys.T, len(keys))
    yield from ((keys[row], kind == place) for place, row in enumerate(first[: len(keys)]))


def tabulated(factor: Factor, states: States, simplify: Simplifier) -> Iterator[Table]:
    """Builds the factor's log density at each combination of states.

    All the elements of one colour go through their states together.
    """
    colours, written = _colours(factor.sets, states), dict[tuple[int, ...], list[Table]]()
    for row_colours, kept in alike_rows(np.where(factor.sets == NOTHING, NOTHING, colours[factor.sets])):
        (part,), row_colours = factor.where(kept), row_colours[row_colours != NOTHING][::-1]
        scope = part.sets[:, : len(row_colours)][:, ::-1]
        sizes = tuple(states.count[scope[0]].tolist())
        if math.prod(sizes) * max(math.prod(part.term.shape), len(colours)) > limits.SUMMED_TERMS:
            raise TooManyDependencies(scope[0])
        cases = np.zeros((math.prod(sizes), len(colours)))
        for colour, state in zip(row_colours, np.indices(sizes), strict=True):
            cases[:, colours == colour] = state.reshape(-1, 1)
        values = {variable.node: x for variable, x in states.values(cases).items()}
        count, is_alike = len(scope), _has_alike_rows(part, states, colours)
        few = part.where(np.arange(count) == 0)[0] if is_alike else part
        if len(cases) > _WRITTEN_OUT:
            yield Table(scope, [arrays.broadcast(side_by_side(few.by_row(), values), (len(cases), count))], part.rows)
        else:
            fixings = [Substitution({node: constant(x[k]) for node, x in values.items()}) for k in range(len(cases))]
            pieces = [simplify(few.by_row(lambda node, fix=fix: simplify(fix(node)))) for fix in fixings]  # type: ignore[misc]
            pieces = [
                arrays.broadcast(arrays.reshape(bare(x), ()), (count,)) if is_alike else _merged(x) for x in pieces
            ]
            written.setdefault(sizes, []).append(Table(scope, pieces, part.rows))
    yield from map(_joined, written.values())


def _has_alike_rows(factor: Factor, states: States, colours: Array) -> bool:
    """Whether the rows differ in nothing but which elements they use, as the steps of most chains do."""
    if len(factor.rows) < 2 or not switches.enabled("merge_rows"):
        return False
    # Each element stands for its colour and its range, in the nodes that only move elements about.
    kinds = equal_rows([colours, states.low, states.high], len(colours))[1]
    marks = {variable.node: constant(-1.5 - kinds[numbers]) for variable, numbers in states.numbers.items()}
    density, moved, unknown = factor.by_row(), Substitution(marks), Substitution()
    for node in ordered([density]):
        if only_copies(node) and all(x in marks or x.known for x in node.inputs):
            marks[node] = moved(node)
    for node, mark in marks.items():
        if node.shape[:1] == density.shape and np.all(mark.value == mark.value[:1]):
            unknown.done[node] = arrays.broadcast(placeholder("alike", node.shape[1:]), node.shape)
    return all(x.known and np.all(x.value == x.value[:1]) for x in row_sources([unknown(density)]))


def _merged(piece: Node) -> Node:
    """Rows with equal data are computed once."""
    worth_it = piece.size >= MERGE_FROM and not piece.known and bare(piece).shape and switches.enabled("merge_rows")
    cells = Cells.of([piece], piece.size) if worth_it else None
    return arrays.take(cells.select([piece])[0], cells.of_row) if cells else piece


def _joined(tables: Sequence[Table]) -> Table:
    """Tables of one size as one, such as those of a chain's odd steps and its even steps."""
    if len(tables) == 1:
        return tables[0]
    pieces = []
    for parts in zip(*(table.pieces for table in tables), strict=True):
        sources, rows = list[Node](), []
        for source, source_rows in map(looked_up, parts):
            place = next((place for place, other in enumerate(sources) if _are_same(source, other)), len(sources))
            rows.append(source_rows + sum(other.size for other in sources[:place]))
            if place == len(sources):
                sources.append(source)
        whole, every = arrays.concat(sources), np.concatenate(rows)
        pieces.append(
            arrays.take(whole, every) if whole.size > 1 else arrays.broadcast(arrays.reshape(whole, ()), every.shape)
        )
    scope, data_rows = (np.concatenate(x) for x in zip(*((table.scope, table.rows) for table in tables), strict=True))
    return Table(scope, pieces, data_rows)


def looked_up(piece: Node) -> tuple[Node, Array]:
    """What its rows are taken from, and which row of that each one is."""
    if piece.ndim == 1 and not (value := bare(piece)).shape:
        return arrays.reshape(value, (1,)), np.zeros(piece.size, int)
    if piece.op == "take" and piece.attr is None and piece.inputs[1].ndim == 1:
        return piece.inputs[0], piece.inputs[1].value.astype(int)
    return piece, np.arange(piece.shape[0])


def _are_same(first: Node, second: Node) -> bool:
    one, other = Plan([first]), Plan([second])
    return one.key == other.key and all(map(np.array_equal, one.constants, other.constants))


def misses_an_element(tables: Sequence[Table]) -> bool:
    """Whether some state is an index that names no element, other than in a branch that the data may not take."""
    pieces = [piece for table in tables for piece in table.pieces]
    reached = ordered(pieces, lambda node: () if node.op == "where" and node.inputs[0].known else node.inputs)
    return any(x.op == "take" and x.inputs[1].known and np.isnan(x.inputs[1].value).any() for x in reached)


def beyond_range(states: States) -> Iterator[Table]:
    """Rules out the states that an element has only because others of its parameter have them."""
    short = states.high - states.low + 1 < states.count
    for count in np.unique(states.count[short]):
        elements = np.flatnonzero(short & (states.count == count))
        allowed = np.arange(count)[:, None] <= (states.high - states.low)[elements]
        yield Table(elements[:, None], [constant(np.where(allowed, 0, -math.inf))])
