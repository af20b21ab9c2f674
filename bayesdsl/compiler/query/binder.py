"""The binder for a question: one handler for each kind of expression that its rewrites make."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import OnCells, Rule, Scan, Schedule, Unknown
from bayesdsl.compiler.lower.binding import Handler
from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_estimands, of_modifiers
from bayesdsl.compiler.query import model as made
from bayesdsl.compiler.query.binding import NewDataBinder
from bayesdsl.compiler.query.counterfactuals import fitted_elements, moved_rule, moved_variable
from bayesdsl.compiler.query.feedback import Feedback
from bayesdsl.compiler.query.new_sites import bind_extended, bind_given_sites
from bayesdsl.compiler.query.other_outcomes import bind_given_others
from bayesdsl.compiler.query.regimens import bind_regimen
from bayesdsl.compiler.query.steps import bind_partly_redrawn, kept_cells
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant


class QueryBinder(NewDataBinder):
    @functools.cached_property
    def _feedback(self) -> Feedback:
        return Feedback(self)

    def fresh_cells(self, scan: Scan) -> dict[Rule, np.ndarray]:
        is_kept = kept_cells(self, scan.name)
        return {rule: cells & ~is_kept for rule, cells in super().fresh_cells(scan).items()}

    def drawn(self, expr: Unknown, variable: Variable) -> Node:
        name, law = expr.names[0], variable.distribution
        if name in self.model.moved and expr.law:
            node = super().drawn(replace(expr, roles=()), moved := moved_variable(self, expr, variable))
            self.variable_of[expr] = moved
            return node
        if name in self.model.regrouped and expr.key and variable.positions is not None:
            # A label with a prior of its own is no member of the population.
            return fitted_elements(self, name, variable.positions)
        # No group has the mean of a discrete unknown, so that is left to be averaged over.
        if name not in self.model.averaged or law.support.whole:
            return super().drawn(expr, variable)
        if law.family.mean is None or law.is_cut or variable.structure == "ordered":
            raise of_estimands.no_average_group(name, expr.span)
        return arrays.broadcast(law.family.mean(*law.arguments), variable.node.shape)

    def _bind_rules(self, scan: Scan, cells: Mapping[Rule, np.ndarray]) -> None:
        super()._bind_rules(scan, cells)
        if scan.name in self.model.moved:
            variable = self.variable_of[scan]
            variable.terms[:] = [moved_rule(self, scan, variable, term) for term in variable.terms]

    def _cells_of_outcome(self, expr: OnCells, args: Sequence[Value], axes: Dims) -> Value:
        scan = self.model.sites[expr.name].scan
        if scan and scan.grid is expr.dims[0] and scan.role == "observed":
            return self._feedback.on_cells(expr.name).at(expr.span)
        return self._on_cells(expr, args, axes)

    def _as_fitted(self, expr: made.AsFitted, _: Sequence[Value], axes: Dims) -> Value:
        return self.fitted.site(expr.name).check()

    def _fed_back(self, expr: made.FedBack, args: Sequence[Value], axes: Dims) -> Value:
        return self._feedback.on_rows(expr, args[0], axes)

    def _observed_total(self, expr: made.ObservedTotal, _: Sequence[Value], axes: Dims) -> Value:
        counts, is_new = expr.line.value, axes != expr.dims
        if is_new and not self.new.keys() >= self.model.reach([counts]).keys():
            raise of_modifiers.total_not_known(expr.line.span, expr.span)
        return Value(arrays.sum_over((self if is_new else self.observed).value(counts).node, -1), axes, expr.span)

    def _of_level(self, expr: made.OfLevel, args: Sequence[Value], axes: Dims) -> Value:
        position = args[0].node - 1
        if expr.is_text:
            return Value(position, axes, expr.span, text=tuple(map(str, expr.levels)))
        return Value(arrays.take(constant(expr.levels), position), axes, expr.span)

    handlers: ClassVar[Mapping[type[Expr], Handler]] = {
        **NewDataBinder.handlers,
        OnCells: _cells_of_outcome,
        Schedule: bind_regimen,
        made.AsFitted: _as_fitted,
        made.FedBack: _fed_back,
        made.ObservedTotal: _observed_total,
        made.OfLevel: _of_level,
        made.Extended: bind_extended,
        made.GivenSites: bind_given_sites,
        made.GivenOthers: bind_given_others,
        made.PartlyRedrawn: bind_partly_redrawn,
    }
