"""Binding the unknowns: each becomes a variable, with its prior and its range."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr, Unknown
from bayesdsl.compiler.ir.timing import FED_BACK, ON_CELLS
from bayesdsl.compiler.lower.adjacency import with_zero_sum
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.terms import on_rows, rows_where
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_modifiers
from bayesdsl.compiler.messages import of_parameters as say
from bayesdsl.compiler.query.forecast import Feedback, hidden_state
from bayesdsl.compiler.query.new_sites import GIVEN_SITES, given_sites
from bayesdsl.compiler.query.reopening import bind_reopened
from bayesdsl.compiler.query.simulation import GIVEN_OTHERS, OBSERVED_TOTAL, OF_LEVEL
from bayesdsl.compiler.query.substitutes import REOPENED
from bayesdsl.distributions.continuous import FLAT
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import COUNT, Form
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, placeholder

FLAT_PRIOR = Distribution(Form(FLAT, {}), ())
_ANY_COUNT = Distribution(Form(FLAT, {}, support=COUNT), ())


class VariableBinder(Binder):
    """`variables` has those bound so far, each after those that its distribution uses, but for sequences."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.variables: list[Variable] = []
        self.variable_of: dict[Expr, Variable] = {}
        self._handlers |= {
            ops.UNKNOWN: self._unknown, ops.GIVEN: self._given, GIVEN_OTHERS: _given_others, OF_LEVEL: _of_level,
            OBSERVED_TOTAL: self._observed_total,
            GIVEN_SITES: _given_sites,
        }  # fmt: skip
        self.later: list[Callable[[], None]] = []
        self._depth, feedback = 0, Feedback(self)
        self._handlers |= {ON_CELLS: feedback.on_cells, FED_BACK: feedback.fed_back}
        self._handlers[REOPENED] = functools.partial(bind_reopened, self)

    def value(self, root: Expr) -> Value:
        self._depth += 1
        try:
            found = super().value(root)
            while self._depth == 1 and self.later:
                self.later[0]()
                del self.later[0]
        finally:
            self._depth -= 1
        return found

    def _given(self, expr: Expr, _: Sequence[Value], axes: Dims) -> Value:
        name, is_whole = expr.attr
        node = placeholder(name, shape_of(axes))
        self.whole |= {node} if is_whole else set()
        return Value(node, axes, expr.span)

    def _observed_total(self, expr: Expr, _: Sequence[Value], axes: Dims) -> Value:
        counts, is_new = expr.attr.value, any(dim in self.model.resized for dim in expr.dims)
        if is_new and not self.new.keys() >= self.model.reach([counts]).keys():
            raise of_modifiers.total_not_known(expr.attr.span, expr.span)
        return Value(arrays.sum_over((self if is_new else self.observed).value(counts).node, -1), axes, expr.span)

    def _unknown(self, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
        unknown: Unknown = expr.attr
        if not expr.args and unknown.names[0] in self.model.sequences:
            self.variable_of[expr] = hidden_state(self, expr, axes)
            return Value(self.variable_of[expr].node, axes, expr.span)
        shape, law = shape_of(axes), args[0] if args and args[0].distribution else None
        needed = rows_where(args[-1], shape[0]) if unknown.conditional else None
        distribution = (law and law.check(needed).distribution) or (_ANY_COUNT if unknown.whole else FLAT_PRIOR)
        for lower, upper in unknown.limits:
            distribution = distribution.cut(
                *(None if end is None else constant(end) if end else 0 for end in (lower, upper))
            )
        if needed is not None:
            if not needed.any():
                return Value(constant(np.full(shape, np.nan)), axes, expr.span)
            rank = len(shape) - distribution.support.rank
            distribution, shape = (
                on_rows(distribution, rank, shape[0], np.flatnonzero(needed)),
                (int(needed.sum()), *shape[1:]),
            )
        distribution, structure = with_zero_sum(distribution, unknown.structure, shape, expr.span)
        # In a question the given draws have the plain names.
        node = placeholder((unknown.key or ",".join(unknown.names)) + " (drawn)" * bool(self.fitted), shape)
        variable = Variable(node, axes, distribution, expr.span, unknown.names, unknown.position, structure)
        _check_range(variable)
        if unknown.follows:
            _follow(variable, self.variable_of[expr.args[-1]])
        self.variables.append(self.variable_of.setdefault(expr, variable))
        self.whole |= {node} if distribution.support.whole else set()
        return Value(node if needed is None else _spread(node, needed), axes, expr.span)


def _spread(node: Node, rows: np.ndarray) -> Node:
    """Values for the chosen rows, with NaN in the others."""
    gap = constant(np.full((1, *node.shape[1:]), np.nan))
    return arrays.take(arrays.concat([node, gap], 0), np.where(rows, rows.cumsum() - 1, node.shape[0]))


def _given_sites(expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    given, drawn, law = args
    assert law.distribution
    return Value(given_sites(given.node, drawn.node, law.distribution), axes, expr.span)


def _of_level(expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    position = args[0].node - 1
    if expr.is_text:
        return Value(position, axes, expr.span, text=expr.attr)
    return Value(arrays.take(constant(expr.attr), position), axes, expr.span)


def observed_patterns(parts: Sequence[Value], shape: tuple[int, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each set of the parts that is observed together in some rows, and those rows."""
    seen = np.stack([np.broadcast_to(~np.isnan(part.node.value), shape) for part in parts], -1)
    patterns = np.unique(seen.reshape(-1, len(parts)), axis=0)
    return [(np.flatnonzero(pattern), np.asarray((seen == pattern).all(-1))) for pattern in patterns if pattern.any()]


def _given_others(expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    """A joint draw plus the regression on its misses of the observed parts is a draw given those parts."""
    draw, law, *others = args
    if not law.distribution or law.distribution.family is not MULTI_NORMAL:
        raise of_modifiers.only_normal_informs(expr.span)
    (_, lower, scales), size = law.distribution.arguments, draw.node.shape[-1]
    scales = arrays.broadcast(scales, (*scales.shape[:-1], size))
    moved = draw.node
    for own, rows in observed_patterns(others[::2], draw.node.shape[:-1]):
        places, misses, partial = np.array(expr.attr[0])[own], [], expr.attr[1]
        if np.isin(partial, places).all():
            own, places = own[~np.isin(places, partial)], places[~np.isin(places, partial)]
        if not len(own):
            continue
        for place, k in zip(places, own, strict=True):
            # A matrix's row is at fault for any gap in it, but this part of it is known.
            part = replace(others[2 * k], faults=tuple(x for x in others[2 * k].faults if not x.missing_from))
            residual = constant(np.nan_to_num(part.check(rows).node.value)) - others[2 * k + 1].check(rows).usable()
            misses.append((residual - arrays.pick(draw.node, place)) / arrays.pick(scales, place))
        across = arrays.matmul(arrays.take(lower, places), arrays.transpose(lower))
        root = arrays.cholesky(arrays.take(arrays.transpose(across), places))
        slopes = arrays.solve(root, arrays.solve(root, across), True)
        shift = sum((arrays.add_axis(miss) * arrays.pick(slopes, k, 0) for k, miss in enumerate(misses)), constant(0))
        moved = maths.where(constant(rows[..., None]), draw.node + scales * shift, moved)
    return replace(draw, node=moved)


def same_distribution(first: Distribution, second: Distribution) -> bool:
    if first.form is not second.form or len(first.nodes()) != len(second.nodes()):
        return False
    pairs = zip(first.nodes(), second.nodes(), strict=True)
    return all(a is b or (a.known and b.known and np.array_equal(a.value, b.value)) for a, b in pairs)


def _follow(variable: Variable, previous: Variable) -> None:
    """Makes one cutpoint exceed another."""
    fixed = previous.distribution.is_fixed and variable.distribution.is_fixed
    if not fixed and not same_distribution(previous.distribution, variable.distribution):
        raise say.order_depends_on_parameters(variable.key, variable.span)
    variable.after = previous


def _check_range(variable: Variable) -> None:
    distribution, span, structure = variable.distribution, variable.span, variable.structure
    if distribution.is_cut:
        if distribution.leaves_nothing().any():
            raise say.no_value_allowed(span)
        unnormalised = distribution.family.log_tail is None and distribution.family is not FLAT
        if (
            len(variable.names) > 1
            or structure not in (None, "ordered")
            or (unnormalised and not distribution.is_fixed)
        ):
            raise say.cannot_be_cut(span)
    support = distribution.support
    if structure not in (None, "ordered", "simplex") and not support.rank and support.lower is not None:
        raise say.prior_forbids_negatives(span, structure)
    if structure == "ordered":
        if any(end is not None and end.shape for end in distribution.range()):
            raise say.ordered_bounds_vary(span)
        if not distribution.is_fixed and any(node.shape for node in distribution.nodes()):
            raise say.order_depends_on_parameters(variable.key, span)
