"""Binding the unknowns: each becomes a variable, with its prior and its range."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Law, Parts, Rule, Scan, Unknown
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.binding import Handler
from bayesdsl.compiler.lower.expressions import parts
from bayesdsl.compiler.lower.expressions.adjacency import with_zero_sum
from bayesdsl.compiler.lower.expressions.parts import Piece, assembled
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.sequences import hidden
from bayesdsl.compiler.lower.sequences.recursion import bind_definition
from bayesdsl.compiler.lower.sequences.steps import cells_of_rules
from bayesdsl.compiler.lower.terms import on_elements, on_rows, rows_where
from bayesdsl.compiler.lower.values import Value, by_row
from bayesdsl.compiler.messages import of_parameters as say
from bayesdsl.data.columns import Column
from bayesdsl.distributions.continuous import FLAT
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import COUNT, Form
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, Shape, placeholder

Array = np.ndarray
FLAT_PRIOR = Distribution(Form(FLAT, {}), ())
_ANY_COUNT = Distribution(Form(FLAT, {}, support=COUNT), ())


class VariableBinder(Binder):
    """`variables` has those bound so far, each after those that its distribution uses, but for sequences."""

    def __init__(self, model: ModelIR, table: Mapping[str, Column]) -> None:
        super().__init__(model, table)
        self.variables: list[Variable] = []
        self.variable_of: dict[Expr, Variable] = {}
        # The rules of a sequence may use its own value, so they are bound when the expression in hand has been.
        self.later: list[Callable[[], None]] = []
        self._depth = 0

    def value(self, root: Expr) -> Value:
        self._depth += 1
        try:
            bound = super().value(root)
            while self._depth == 1 and self.later:
                self.later[0]()
                del self.later[0]
        finally:
            self._depth -= 1
        return bound

    def drawn(self, expr: Unknown, variable: Variable) -> Node:
        """Adds a variable, and gives what stands for it."""
        _check_range(variable)
        if "below" in expr.roles:
            _follow(variable, self.variable_of[expr.args[expr.roles.index("below")]])
        self.variables.append(variable)
        self.variable_of[expr] = variable
        if variable.distribution.support.whole:
            self.whole.add(variable.node)
        return variable.node

    def fresh_cells(self, scan: Scan) -> dict[Rule, Array]:
        """The cells of a hidden sequence that come from each rule."""
        return cells_of_rules(self, scan)

    def _prior(self, expr: Unknown, needed: Array | None = None) -> Distribution:
        law = self.value(expr.law).check(needed).distribution if expr.law else None
        return functools.reduce(hidden.cut, expr.limits, law or (_ANY_COUNT if expr.is_whole else FLAT_PRIOR))

    def _draw(
        self, expr: Unknown, prior: Distribution, shape: Shape, axes: Dims, positions: Array | None, suffix: str = ""
    ) -> Node:
        prior, structure = with_zero_sum(prior, expr.structure, shape, expr.span)
        # In a question the given draws have the plain names.
        node = placeholder(self.input_name((expr.key or ",".join(expr.names)) + suffix), shape)
        return self.drawn(expr, Variable(node, axes, prior, expr.span, expr.names, positions, structure))

    def _unknown(self, expr: Unknown, args: Sequence[Value], axes: Dims) -> Value:
        shape, role = shape_of(axes), expr.roles[-1] if expr.roles else None
        if role == "condition":
            return self._in_some_rows(expr, rows_where(args[-1], shape[0]), axes)
        if role == "sizes":
            return self._of_each_size(expr, parts.existing(expr, args[-1], axes), axes)
        position = None if expr.position is None else np.array(expr.position)
        return Value(self._draw(expr, self._prior(expr), shape, axes, position), axes, expr.span)

    def _in_some_rows(self, expr: Unknown, needed: Array, axes: Dims) -> Value:
        """An outcome that is simulated where its line holds, with NaN in the other rows."""
        rows, shape, prior = np.flatnonzero(needed), shape_of(axes), self._prior(expr, needed)
        pieces = []
        if len(rows):
            prior = on_rows(prior, len(shape) - prior.support.rank, shape[0], rows)
            pieces.append(Piece(self._draw(expr, prior, (len(rows), *shape[1:]), axes, None), rows))
        return replace(assembled(pieces, axes, expr.span, len(shape) - 1).shown(), exists=None)

    def _of_each_size(self, expr: Unknown, exists: Array, axes: Dims) -> Value:
        """Vectors with a size for each label: one variable for all those of each size."""
        shape, prior, pieces = shape_of(axes), self._prior(expr), []
        every, sizes = np.arange(exists.size).reshape(-1, shape[-1]), exists.sum(-1).ravel()
        for size in np.unique(sizes):
            positions = every[sizes == size, :size]

            def chosen(node: Node, positions: Array = positions) -> Node:
                if not node.shape:
                    return node
                return arrays.take(arrays.reshape(arrays.broadcast(node, shape), (exists.size,)), positions)

            node = self._draw(expr, prior.rewritten(chosen), positions.shape, axes, positions, f" of size {size}")
            pieces.append(Piece(node, positions))
        return assembled(pieces, axes, expr.span)

    def _piece(self, whole: Parts, part: Expr, places: Array) -> Piece:
        if not isinstance(part, Unknown):
            return parts.defined_piece(self, whole, part, places)
        axes = self.dims(whole.dims)
        if part is not whole.args[0]:
            return Piece(
                self._draw(part, self._prior(part), places.shape, axes if places.shape else (), places), places
            )
        shape = shape_of(axes)
        prior = self._prior(part, by_row(np.isin(np.arange(np.prod(shape)), places).reshape(shape)))
        return Piece(self._draw(part, on_elements(prior, shape, places), places.shape, axes, places), places)

    def _parts(self, expr: Parts, args: Sequence[Value], axes: Dims) -> Value:
        return parts.bind_parts(self, expr, args, axes, lambda _, *part: self._piece(*part))

    def _scan(self, scan: Scan, args: Sequence[Value], axes: Dims) -> Value:
        if scan.role == "definition":
            return bind_definition(self, scan, args, axes)
        cells = self.fresh_cells(scan)
        free = np.flatnonzero(
            np.any([rule_cells for rule, rule_cells in cells.items() if isinstance(rule.right, Law)], 0)
        )
        if scan not in self.variable_of and len(free):
            variable = self.variable_of[scan] = hidden.stepped_variable(self, scan, scan.name, axes, free, scan.laws)
            self.variables.append(variable)
            self.later.append(lambda: self._bind_rules(scan, cells))
        needed = {rule: rule_cells for rule, rule_cells in cells.items() if rule_cells.any()}
        return hidden.with_known_cells(self, scan, axes, self.variable_of.get(scan), needed)

    def _bind_rules(self, scan: Scan, cells: Mapping[Rule, Array]) -> None:
        # Binding the laws first makes the variables of the other sequences that they use.
        for rule in (rule for rule, rule_cells in cells.items() if rule_cells.any()):
            self.value(rule.right)
        hidden.bind_rules(self, scan, self.variable_of[scan], cells, self.variables)

    handlers: ClassVar[Mapping[type[Expr], Handler]] = {
        **Binder.handlers,
        Unknown: _unknown,
        Parts: _parts,
        Scan: _scan,
    }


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
        unnormalised = distribution.family.log_tail is None and not distribution.family.flat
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
