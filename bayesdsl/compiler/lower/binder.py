"""Binding data to the expressions that hold no unknown of their own: one handler for each kind."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from bayesdsl.compiler.ir import grouped, nodes
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.library.reductions import LENGTH
from bayesdsl.compiler.lower.binding import Binding, Handler
from bayesdsl.compiler.lower.equations import trajectories
from bayesdsl.compiler.lower.equations.schedules import bind_schedule
from bayesdsl.compiler.lower.expressions import applications, by_group, dates, densities, gaps, lookups, parts
from bayesdsl.compiler.lower.sequences import recursion, steps
from bayesdsl.compiler.lower.values import Value, column_value, derive
from bayesdsl.graph.node import Node, constant, placeholder
from bayesdsl.graph.ode.systems import ELAPSED, System


def _summary(binder: Binding, expr: nodes.Summary, _: Sequence[Value], axes: Dims) -> Value:
    """It passes over the missing values that the model accounts for, and the first rows that have no past."""
    if (summary := binder.model.summaries.get(expr.text)) is not None:
        return derive(constant(summary), axes, expr.span, [])
    value, sites = binder.observed.value(expr.args[0]), binder.model.sites
    values = np.asarray(value.node.value)
    if expr.statistic is not LENGTH:
        for fault in value.faults:
            if fault.is_early:
                values = np.where(np.broadcast_to(fault.bad.T, values.T.shape).T, np.nan, values)
            elif not (fault.missing_from and sites[fault.missing_from].has_gaps):
                fault.check()
        is_missing = np.isnan(values)
        values = values[~is_missing] if is_missing.any() else values.ravel()
    return derive(constant(expr.statistic.code(expr, shape_of(axes), constant(values)).value), axes, expr.span, [])


def _refused(binder: Binding, expr: nodes.Refused, _: Sequence[Value], axes: Dims) -> Value:
    raise expr.error


def _given(binder: Binding, expr: nodes.Given, _: Sequence[Value], axes: Dims) -> Value:
    node = placeholder(expr.name, shape_of(axes))
    if expr.is_whole:
        binder.whole.add(node)
    return Value(node, axes, expr.span, exists=expr.exists)


def _solution(binder: Binding, expr: nodes.Solution, args: Sequence[Value], axes: Dims) -> Value:
    return trajectories.bind_solution(
        expr, _system(expr.rates, expr.pulses), args, axes, is_fitted=not binder.is_question
    )


class Binder(Binding):
    """Binds data to expressions. `VariableBinder` adds the unknowns, and `query/` adds new data."""

    handlers: ClassVar[Mapping[type[Expr], Handler]] = {
        nodes.Number: lambda _, expr, args, axes: Value(constant(expr.value), (), expr.span),
        nodes.Text: lambda _, expr, args, axes: Value(constant(0), (), expr.span, text=(expr.value,)),
        nodes.Ref: lambda _, expr, args, axes: args[0].at(expr.span),
        nodes.Data: lambda self, expr, _, axes: column_value(expr.name, self.table[expr.name], axes, expr.span, False),
        nodes.Given: _given,
        nodes.Refused: _refused,
        nodes.Summary: _summary,
        grouped.GroupSummary: by_group.bind_summary,
        grouped.OfGroup: by_group.bind_of_group,
        nodes.Apply: applications.bind_apply,
        nodes.Positions: lookups.bind_positions,
        nodes.Gather: lookups.bind_gather,
        nodes.Level: lookups.bind_level,
        nodes.Days: dates.bind_days,
        nodes.Dated: dates.bind_dated,
        nodes.SameText: lookups.bind_same_text,
        nodes.GroupValue: lookups.bind_group_value,
        nodes.Step: steps.bind_step,
        nodes.OnCells: steps.bind_on_cells,
        nodes.HasPast: steps.bind_has_past,
        nodes.Scan: recursion.bind_definition,
        nodes.Filled: gaps.bind_filled,
        nodes.Ragged: parts.bind_ragged,
        nodes.Parts: parts.bind_parts,
        nodes.Law: densities.bind_law,
        nodes.Density: densities.bind_density,
        nodes.Schedule: bind_schedule,
        nodes.Solution: _solution,
        nodes.State: trajectories.bind_state,
    }

    @functools.cached_property
    def observed(self) -> Binder:
        if not self.imputes:
            return self
        binder = Binder(self.model, self.table)
        binder.imputes = False
        return binder

    def inputs(self, expr: Expr) -> Sequence[Expr]:
        is_left_missing = not self.imputes and isinstance(expr, nodes.Filled) and expr.imputes
        return expr.args[:1] if is_left_missing else super().inputs(expr)


class _RateBinder(Binder):
    """The rates of a system hold no data, so their graph has only the system's inputs under it."""

    def __init__(self, states: int) -> None:
        super().__init__(ModelIR({}), {})
        self._states, self._inputs = states, dict[int | None, Node]()

    def bind(self, expr: Expr, args: Sequence[Value]) -> Value:
        if not isinstance(expr, nodes.Slot):
            return super().bind(expr, args)
        node = self._input(self._states) + self._input(None) if expr.number is None else self._input(expr.number)
        return Value(node, (), expr.span)

    def _input(self, number: int | None) -> Node:
        node = self._inputs.setdefault(number, placeholder(ELAPSED if number is None else number, ()))
        if number is not None and number >= self._states:
            self.whole.add(node)
        return node


@functools.lru_cache(32)
def _system(rates: tuple[Expr, ...], pulses: tuple[tuple[int, int], ...]) -> System:
    binder = _RateBinder(len(rates))
    return System([binder.value(rate).check().node for rate in rates], pulses)
