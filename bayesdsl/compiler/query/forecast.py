"""Sequences whose values are unknown: a hidden state, and an outcome that a question simulates step by step.

Their rules may use their own values, so each is first an input of the graph, and has its rules bound afterwards.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr, subexpressions
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.ir.sites import Line, ModelIR
from bayesdsl.compiler.ir.timing import FED_BACK, HAS_PAST, STEPPED, Rule
from bayesdsl.compiler.lower import steps
from bayesdsl.compiler.lower.calendar import Calendar, step_labels, step_numbers
from bayesdsl.compiler.lower.definitions import Supposing
from bayesdsl.compiler.lower.program import Stepping, Term, Variable
from bayesdsl.compiler.lower.terms import on_rows, rows_where
from bayesdsl.compiler.lower.values import Value, by_row
from bayesdsl.compiler.messages import of_new_data
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.compiler.query.reopening import kept_cells
from bayesdsl.compiler.query.simulation import in_data_terms
from bayesdsl.compiler.query.substitutes import is_whole
from bayesdsl.data.columns import Column
from bayesdsl.data.labels import match
from bayesdsl.distributions.continuous import FLAT
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.family import Domain, Form
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, placeholder

_ANY_NUMBER = Distribution(Form(FLAT, {}), ())
_ANY_WHOLE_NUMBER = Distribution(Form(FLAT, {}, support=Domain("a whole number", whole=True)), ())


class Drawing(Supposing, Protocol):
    variables: list[Variable]
    whole: set[Node]
    # What is to be bound when the expression in hand has been.
    later: list[Callable[[], None]]


def with_later_steps(model: ModelIR, new: Mapping[str, Column]) -> ModelIR:
    """The steps go on as far as the new data asks."""
    resized = dict(model.resized)
    for clock, grid in model.grids.items():
        lookups = [x.args[0] for x in model.expressions() if x.op is ops.POSITIONS and x.mixes[0] is grid.steps]
        for name in {clock.time, *(x.attr for x in lookups if x.op is ops.SITE)} & new.keys():
            last = np.nanmax(np.append(step_numbers(new[name], grid.levels), grid.first))
            if (size := int(last) - grid.first + 1) > resized.get(grid.steps, grid.steps).size:
                cells = size * grid.cells.size // grid.steps.size
                if size > limits.STEPS or cells > limits.STEPS_IN_ALL:
                    raise say.too_many_steps(model.sites[name].span, size, cells)
                resized[grid.steps] = replace(grid.steps, size=size, labels=step_labels(grid.first, size, grid.levels))
    return replace(model, resized=resized)


def with_cells(model: ModelIR) -> ModelIR:
    """Each grid with as many cells as its groups and its steps now make."""
    sizes = {grid.cells: int(np.prod(shape_of(model.current(grid.dims)))) for grid in model.grids.values()}
    grown = {dim: replace(dim, size=size) for dim, size in sizes.items() if size != dim.size}
    return replace(model, resized={**model.resized, **grown}) if grown else model


def _stepped(binder: Drawing, name: str, key: str, axes: Dims, rules: Sequence[Rule]) -> Variable:
    own, site = steps.calendar(binder, binder.model.sequences[name].clock), binder.model.sites[name]
    counts = all(rule.right.op is ops.LAW and rule.right.attr.form.family.support.whole for rule in rules)
    node = placeholder(key + " (drawn)" * bool(binder.fitted), shape_of(axes))
    variable = Variable(node, axes, _ANY_WHOLE_NUMBER if counts else _ANY_NUMBER, site.span, (name,))
    variable.stepping = Stepping(own.shape, list(binder.model.sequences).index(name))
    binder.variables.append(variable)
    binder.whole |= {node} if counts else set()
    return variable


def _term(binder: Drawing, variable: Variable, rule: Rule, own: Calendar, chosen: np.ndarray) -> Term:
    distribution, cells = binder.value(rule.right).check(chosen).distribution, np.flatnonzero(chosen)
    assert distribution
    subject = Expr(ops.SITE, (), rule.right.dims, rule.left, variable.names[0])
    line = Line(
        rule.left, (subject,), subject, rule.right, rule.condition, subject.dims[:1], None, False, rule.right.span
    )
    event = variable.node.shape[1:] if variable.axes[0] is own.cells else ()
    value = arrays.take(arrays.reshape(variable.node, (own.cells.size, *event)), cells)
    shape = value.shape[: value.ndim - distribution.support.rank]
    return Term(
        line, None, value, on_rows(distribution, len(shape), len(chosen), cells), None, shape, cells, len(chosen)
    )


def hidden_state(binder: Drawing, expr: Expr, axes: Dims) -> Variable:
    """Its own prior is flat. Its rules are terms of the density, and say how it is drawn."""
    name, model = expr.attr.names[0], binder.model
    series, own = model.sequences[name], steps.calendar(binder, model.sequences[name].clock)
    # Where the name stands for more than this draw, its fitted cells are given.
    variable = _stepped(binder, name, name, axes, series.rules)
    wanted = ~kept_cells(binder, name) | (model.sites[name].body is expr)

    def bind_rules() -> None:
        terms = []
        for rule in series.rules:
            if (chosen := wanted.ravel() & rows_where(binder.value(rule.condition), own.cells.size)).any():
                term = _term(binder, variable, rule, own, chosen)
                terms.append(replace(term, distribution=functools.reduce(_cut, expr.attr.limits, term.distribution)))
        assert variable.stepping
        variable.stepping.terms = terms
        variable.distribution = _cut(variable.distribution, _widest([term.distribution for term in terms]))

    binder.later.append(bind_rules)
    return variable


def _cut(distribution: Distribution | None, ends: ops.Limits) -> Distribution:
    assert distribution
    return distribution.cut(*(None if end is None else constant(end) if end else 0 for end in ends))


def _widest(distributions: Sequence[Distribution | None]) -> ops.Limits:
    """Fixed ends that hold the range of each. Where one is narrower, its density excludes the rest."""
    ends = np.array([_fixed_range(own) for own in distributions if own] or [[-np.inf, np.inf]])
    low, high = (float(end) if np.isfinite(end) else None for end in (ends[:, 0].min(), ends[:, 1].max()))
    return low, high


def _fixed_range(distribution: Distribution) -> list[float]:
    support, found = distribution.support, []
    for side, end, far in zip((-1, 1), distribution.range(), (support.lower, support.upper), strict=True):
        known = end.value if end is not None and end.known else side * np.inf if far is None else far
        found.append(side * float(np.max(side * known)))
    return found


class Feedback:
    """Binds the cells of the outcomes. In a question, those that have no value are simulated."""

    def __init__(self, binder: Drawing) -> None:
        self.binder = binder
        self._cells: dict[str, tuple[Value, np.ndarray]] = {}
        self._draws: dict[int | None, tuple[Expr, np.ndarray]] = {}

    def on_cells(self, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
        if self.binder.fitted is None or expr.attr[1] not in self.binder.model.sequences:
            return steps.bind_on_cells(self.binder, expr, args, axes)
        return self._outcome(expr.attr[1])[0].at(expr.span)

    def _outcome(self, name: str) -> tuple[Value, np.ndarray]:
        """Its value in each cell, and which of those are simulated."""
        if name not in self._cells:
            binder, (known, wanted) = self.binder, self._known(name)
            drawn, series = np.zeros_like(wanted), binder.model.sequences[name]
            if np.isin(steps.calendar(binder, series.clock).step_of_cell[wanted], series.circular).any():
                raise say.starts_from_itself(binder.model.sites[name].span, name)
            for rule in series.rules if wanted.any() else ():
                if (chosen := wanted & (binder.value(rule.condition).check(wanted).node.value != 0)).any():
                    known, drawn = _overlaid(known, self._drawn(name, rule, chosen), chosen), drawn | chosen
            self._cells[name] = known, drawn
        return self._cells[name]

    def _known(self, name: str) -> tuple[Value, np.ndarray]:
        """What the data says of each cell, and the cells that are to be simulated if a line holds there."""
        binder, site, clock = self.binder, self.binder.model.sites[name], self.binder.model.sequences[name].clock
        assert binder.fitted
        own, subject = steps.calendar(binder, clock), binder.fitted.model.sites[name].use()
        expr, axes = replace(subject, args=(subject,), attr=(clock, name)), (own.cells, *subject.dims[1:])
        is_simulated, cells = site.body.op is FED_BACK, steps.row_cells(binder, clock)
        if is_simulated:
            # On the fitted rows only the first values are kept, and those are never imputed.
            source = binder.fitted if steps.has_new_rows(binder, clock) else binder.observed
            known = steps.laid_out(binder, expr, [source], axes)
        else:
            known = steps.bind_on_cells(binder, expr, (), axes)
        counts = np.bincount(cells[cells >= 0], minlength=own.cells.size)
        if not steps.has_new_rows(binder, clock):
            return known, (counts > 0) & is_simulated
        (first, last), fitted = own.extent(cells), own.extent(steps.row_cells(binder, clock, binder.fitted))[1]
        step = own.step_of_cell.reshape(own.shape)
        # Several rows at a group's last step are separate questions, and nothing looks back at them.
        needed = step < last[:, None] + (counts.reshape(own.shape) == 1)
        wanted = needed & (step >= np.where(fitted < 0, first, fitted + 1)[:, None])
        wanted &= np.any([fault.bad for fault in known.faults] or [np.zeros(wanted.size)], 0).reshape(own.shape)
        if is_simulated and (reopening := binder.model.reopened.get(name)):
            # An intervention carries over through the fitted steps too.
            since = first if reopening == "asked" else steps.first_steps(binder, clock)
            wanted |= needed & (step >= since[:, None])
        return known, wanted.ravel()

    def _drawn(self, name: str, rule: Rule, chosen: np.ndarray) -> Value:
        binder, model = self.binder, self.binder.model
        line = model.lines[rule.line or 0]
        target = next((x for x in outcomes_of(model).get(name, ()) if x.line is line), None)
        if target is None or not line.law or not line.law.form.family.draw:
            raise of_new_data.not_simulable(name, line.law.function if line.law else "custom", line.call)
        if rule.line not in self._draws:
            own = steps.calendar(binder, model.sequences[name].clock)
            draw = Expr(STEPPED, (), (own.grid.cells, *line.value.dims[1:]), line.span)
            variable = _stepped(binder, name, f"steps of line {rule.line}", tuple(map(binder.dim, draw.dims)), [rule])
            binder.keep(draw, Value(variable.node, variable.axes, line.span))
            self._draws[rule.line] = draw, chosen

            def bind_rule() -> None:
                assert variable.stepping
                variable.stepping.terms = [_term(binder, variable, rule, own, chosen)]

            binder.later.append(bind_rule)
        draw, shared = self._draws[rule.line]
        if not np.array_equal(shared, chosen):
            raise say.partly_given(line.span)
        return binder.value(in_data_terms(target, draw))

    def fed_back(self, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
        binder, model, name, value = self.binder, self.binder.model, expr.attr, args[0]
        assert binder.fitted
        lines, count = model.simulated[name].lines, axes[0].size
        first = first_values(binder, lines, count)
        if series := model.sequences.get(name):
            (on_cells, drawn), cells = self._outcome(name), steps.row_cells(binder, series.clock)
            faults = tuple(steps.looked_up(fault, cells) for fault in on_cells.faults)
            own = Value(arrays.take(on_cells.node, np.maximum(cells, 0)), axes, value.span, faults, on_cells.text)
            return _overlaid(value, own.check(first), first | drawn[cells])
        if first.any() and (name in binder.new or expr.dims[0] not in model.resized):
            return _overlaid(value, (binder if name in binder.new else binder.observed).site(name), first)
        return value


def refuse_filtering(binder: steps.Binding, line: Line, drawn: Sequence[str]) -> None:
    """An outcome at a later step says something about the continuous states that a question draws on the way there."""
    model = binder.model
    for name in (name for name in drawn if name in model.sequences and not is_whole(model, name)):
        clock, seen = model.sequences[name].clock, binder.value(line.value).node
        rows = ~by_row(np.isnan(seen.value)) if seen.known else np.array(True)
        if line.batch[:1] == model.sites[clock.time].dims:
            rows = rows & ~kept_cells(binder, name).ravel()[steps.row_cells(binder, clock)]
        if rows.any():
            raise say.cannot_filter(line.span, name)


def first_values(binder: steps.Binding, lines: Sequence[Line], count: int) -> np.ndarray:
    """The rows of an outcome that are conditioned on: its lines would look back to before the data."""
    tests = [line.condition for line in lines if line.condition]
    early = [binder.value(x).node.value == 0 for x in subexpressions(tests) if x.op is HAS_PAST]
    if not early:
        return np.zeros(count, bool)
    return np.asarray(np.any(early, 0) & ~np.any([rows_where(binder.value(test), count) for test in tests], 0))


def _overlaid(under: Value, over: Value, chosen: np.ndarray) -> Value:
    if not chosen.any():
        return under
    node, text = over.usable(), under.text
    if text and over.text:
        text = (*text, *(label for label in over.text if label not in text))
        node = arrays.take(constant(match(over.text, text)), node)
    test = constant(chosen.reshape(-1, *[1] * (under.node.ndim - 1)))
    faults = (*(replace(x, bad=x.bad & ~chosen) for x in under.faults), *(x.only_in(chosen) for x in over.faults))
    return Value(
        maths.where(test, node, under.node), under.axes, under.span, tuple(x for x in faults if x.bad.any()), text
    )
