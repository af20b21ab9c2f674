"""Binding the lines for data and for defined values: each becomes a term of the log posterior."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import shape_of
from bayesdsl.compiler.ir.expr import find
from bayesdsl.compiler.ir.model import Line
from bayesdsl.compiler.ir.nodes import HasPast
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.expressions.densities import support_faults
from bayesdsl.compiler.lower.program import Term
from bayesdsl.compiler.lower.records import modify_term
from bayesdsl.compiler.lower.values import Value, by_row
from bayesdsl.compiler.messages import of_shapes
from bayesdsl.compiler.messages import of_values as say
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.modified import Kind, record_of, without_record
from bayesdsl.graph.arrays import broadcast, reshape
from bayesdsl.graph.node import Node, Shape, constant
from bayesdsl.graph.rewrite.rows import select_rows


def rows_where(condition: Value, length: int) -> np.ndarray:
    """Which rows meet a line's condition."""
    if not condition.check().node.known:
        raise say.condition_on_unknown(condition.span)
    return np.broadcast_to(condition.node.value != 0, length)


def rows_of_line(binder: Binding, line: Line, length: int) -> np.ndarray:
    """The rows in which a line holds: all of them, if it has no condition."""
    return rows_where(binder.value(line.condition), length) if line.condition else np.ones(length, bool)


def ranked_nodes(distribution: Distribution) -> list[tuple[Node, int]]:
    """Its arguments and bounds, each with the number of axes that one value of it has."""
    ranks = [max(domain.rank, distribution.support.rank) for domain in distribution.form.parameters.values()] + [0, 0]
    return list(zip(distribution.nodes(), ranks, strict=False))


def varying_nodes(distribution: Distribution, batch_rank: int, length: int) -> list[Node]:
    """Those of its arguments and bounds that have a value for each row."""
    pairs = ranked_nodes(distribution)
    return [node for node, rank in pairs if node.ndim == batch_rank + rank and node.shape[0] == length]


def at_positions(node: Node, batch: Shape, rank: int, positions: np.ndarray) -> Node:
    """The values at some flat positions of a batch. Each has `rank` axes of its own."""
    if node.ndim <= rank:
        return node
    core = node.shape[node.ndim - rank :]
    flat = reshape(broadcast(node, batch + core), (math.prod(batch), *core))
    return reshape(select_rows([flat], positions.ravel())[0], positions.shape + core)


def on_elements(distribution: Distribution, shape: Shape, positions: np.ndarray) -> Distribution:
    """For a distribution of single numbers over an array: that of the elements at these flat positions."""
    ranks = [*(domain.rank for domain in distribution.form.parameters.values()), 0, 0]
    picked = {x: at_positions(x, shape, rank, positions) for x, rank in zip(distribution.nodes(), ranks, strict=False)}
    return distribution.rewritten(picked.__getitem__)


def on_rows(distribution: Distribution, batch_rank: int, length: int, rows: np.ndarray) -> Distribution:
    """The distribution for some of the rows."""
    varying = varying_nodes(distribution, batch_rank, length)
    chosen = dict(zip(varying, select_rows(varying, rows), strict=True))
    return distribution.rewritten(lambda node: chosen.get(node, node))


def bind_term(binder: Binding, line: Line, among: np.ndarray | None = None) -> Term:
    """`among` leaves out the other rows, whatever the line's condition says."""
    value, density = binder.value(line.value).number(), binder.value(line.density).number()
    shape, parts = shape_of(binder.dims(line.batch)), [value, density]
    for part in (value, *([] if density.distribution else [density])):
        if part.exists is not None:
            raise of_shapes.needs_every_element(line.span, part.span)
    is_given = value.node.known and (binder.is_question or not line.counted)
    observed = None if not line.outcome else value if is_given else binder.observed.value(line.value)
    custom = None if density.distribution else broadcast(density.node, shape)
    term = Term(line, line.outcome, value.node, density.distribution, custom, shape, None, shape[0] if shape else 1)
    if observed:
        term.observed, missing = np.asarray(observed.node.value), np.isnan(observed.node.value)
        faults = support_faults(density, observed, line.law.function) if density.distribution and line.law else []
        if observed is not value:
            term.scored = ~missing if missing.shape == shape else ~by_row(missing)
            faults = [replace(x, bad=x.bad & ~(by_row(missing) if x.bad.shape else missing.any())) for x in faults]
        faults = modify_term(binder, line, term, observed, faults) if line.modifiers else faults
        parts.append(replace(value, faults=tuple(faults)))
    needed = rows_where(binder.value(line.condition), shape[0]) if line.condition else None
    needed = needed if among is None else among if needed is None else among & needed
    for part in parts:
        part.check(needed)
    return term if needed is None else select_term_rows(term, np.flatnonzero(needed))


def by_kind_of_row(term: Term) -> list[Term]:
    """A censored term in parts, so that each row computes only its own density or its own tail.

    The rows whose outcome is imputed are neither censored nor weighted, so their part is a plain term.
    """
    if (record := record_of(term.distribution)) is None or len(term.shape) != 1:
        return [term]
    kinds = record[0].ravel()
    imputed = (kinds == Kind.EXACT) & (False if term.scored is None else ~term.scored)
    groups = [rows for kind in np.unique(kinds) if (rows := (kinds == kind) & ~imputed).any()]
    parts = [term if rows.all() else select_term_rows(term, np.flatnonzero(rows)) for rows in groups]
    if imputed.any() and (plain := select_term_rows(term, np.flatnonzero(imputed))).distribution:
        assert term.observed is not None
        parts = [replace(part, value=constant(term.observed[part.rows])) for part in parts]
        parts.append(replace(plain, distribution=without_record(plain.distribution)))
    return parts


def select_term_rows(term: Term, rows: np.ndarray) -> Term:
    """The term for some of its rows."""
    count = term.shape[0]
    return replace(
        term,
        value=select_rows([term.value], rows)[0] if term.value.shape[:1] == (count,) else term.value,
        distribution=term.distribution and on_rows(term.distribution, len(term.shape), count, rows),
        custom=None if term.custom is None else select_rows([term.custom], rows)[0],
        shape=(len(rows), *term.shape[1:]),
        rows=rows if term.rows is None else term.rows[rows],
        scored=None if term.scored is None else term.scored[rows],
    )


def first_values(binder: Binding, lines: Sequence[Line], count: int) -> np.ndarray:
    """The rows of an outcome that are conditioned on: its lines would look back to before the data."""
    tests = [line.condition for line in lines if line.condition]
    early = [binder.value(x).node.value == 0 for x in find(HasPast, tests)]
    if not early:
        return np.zeros(count, bool)
    return np.asarray(np.any(early, 0) & ~np.any([rows_where(binder.value(test), count) for test in tests], 0))
