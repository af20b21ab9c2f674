"""Outcomes that later steps look back at. A question simulates them step by step, and feeds them back."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import OnCells, Rule, Scan
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.lower.calendar import Calendar
from bayesdsl.compiler.lower.sequences import hidden, steps
from bayesdsl.compiler.lower.terms import first_values
from bayesdsl.compiler.lower.values import Fault, Value
from bayesdsl.compiler.messages import of_new_data
from bayesdsl.compiler.messages import of_time as say
from bayesdsl.compiler.query.binding import NewDataBinder
from bayesdsl.compiler.query.model import FedBack, Stepped
from bayesdsl.compiler.query.simulation import in_data_terms
from bayesdsl.data.labels import match
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import constant

Array = np.ndarray


class Feedback:
    """Binds the cells of the outcomes. Those that have no value are simulated."""

    def __init__(self, binder: NewDataBinder) -> None:
        self.binder = binder
        # Each outcome's value in each cell, and which of those are simulated.
        self._cells: dict[str, tuple[Value, Array]] = {}
        self._draws: dict[int | None, tuple[Expr, Array]] = {}

    def on_cells(self, name: str) -> Value:
        if name not in self._cells:
            binder, scan = self.binder, self.binder.model.sequences[name]
            known, wanted = self._known(scan)
            drawn = np.zeros_like(wanted)
            if np.isin(Calendar(known.axes[0]).step_of_cell[wanted], scan.circular).any():
                raise say.starts_from_itself(binder.model.sites[name].span, name)
            for rule in scan.rules if wanted.any() else ():
                if (chosen := wanted & (binder.value(rule.condition).check(wanted).node.value != 0)).any():
                    known, drawn = _overlaid(known, self._drawn(scan, rule, chosen), chosen), drawn | chosen
            self._cells[name] = known, drawn
        return self._cells[name][0]

    def _known(self, scan: Scan) -> tuple[Value, Array]:
        """What the data says of each cell, and the cells that are to be simulated if a line holds there."""
        binder, name, grid = self.binder, scan.name, scan.grid
        calendar, subject = Calendar(binder.dim(grid)), binder.fitted.model.sites[name].use()
        expr = OnCells(name=name, args=(subject,), dims=(grid, *subject.dims[1:]), span=subject.span)
        is_simulated, is_new = isinstance(binder.model.sites[name].body, FedBack), binder.has_new_rows(grid)
        if is_simulated:
            # On the fitted rows only the first values are kept, and those are never imputed.
            known = steps.on_cells(binder, expr, [binder.fitted if is_new else binder.observed], binder.dims(expr.dims))
        else:
            known = NewDataBinder.handlers[OnCells](binder, expr, (), binder.dims(expr.dims))
        cells = calendar.cells_of_rows(binder)
        counts = np.bincount(cells[cells >= 0], minlength=calendar.grid.size).reshape(calendar.shape)
        if not is_new:
            return known, (counts.ravel() > 0) & is_simulated
        (first, last), fitted = calendar.extent([binder]), calendar.extent([binder.fitted])[1]
        step = calendar.step_of_cell.reshape(calendar.shape)
        # Several rows at a group's last step are separate questions, and nothing looks back at them.
        needed = step < last[:, None] + (counts == 1)
        wanted = needed & (step >= np.where(fitted < 0, first, fitted + 1)[:, None])
        wanted &= np.any([fault.bad for fault in known.faults] or [np.zeros(wanted.size)], 0).reshape(calendar.shape)
        if is_simulated and (redraw_from := binder.model.redrawn_from.get(name)):
            # An intervention carries over through the fitted steps too.
            since = first if redraw_from == "asked" else calendar.extent(binder.row_sources(grid))[0]
            wanted |= needed & (step >= since[:, None])
        return known, wanted.ravel()

    def _drawn(self, scan: Scan, rule: Rule, chosen: Array) -> Value:
        binder, line = self.binder, self.binder.model.lines[rule.line or 0]
        target = next((x for x in outcomes_of(binder.model).get(scan.name, ()) if x.line is line), None)
        if target is None or not line.law or not line.law.form.family.draw:
            raise of_new_data.not_simulable(scan.name, line.law.function if line.law else "custom", line.call)
        if rule.line not in self._draws:
            draw, axes = Stepped(dims=rule.dims, span=line.span), binder.dims(rule.dims)
            shaped = replace(scan, dims=(*scan.grid.factors, *rule.dims[1:]))
            key, cells = f"steps of line {rule.line}", np.arange(len(chosen))
            variable = hidden.stepped_variable(binder, shaped, key, axes, cells, [line.law])
            binder.variables.append(variable)
            binder.keep(draw, Value(variable.node, axes, line.span))
            self._draws[rule.line] = draw, chosen

            def bind_rule() -> None:
                term = hidden.rule_term(binder, variable, rule, chosen)
                variable.terms.extend(hidden.with_direct_lookups(term, binder.variables))

            binder.later.append(bind_rule)
        shared, shared_cells = self._draws[rule.line]
        if not np.array_equal(shared_cells, chosen):
            raise say.partly_given(line.span)
        return binder.value(in_data_terms(target, shared))

    def on_rows(self, expr: FedBack, value: Value, axes: Dims) -> Value:
        """The rows that were simulated alone, with the values that they have among the cells."""
        binder, model, name = self.binder, self.binder.model, expr.name
        first = first_values(binder, model.simulated[name].lines, axes[0].size)
        if name in model.sequences:
            on_cells = self.on_cells(name)
            cells = Calendar(on_cells.axes[0]).cells_of_rows(binder)
            faults = tuple(_in_rows(fault, cells) for fault in on_cells.faults)
            from_cells = Value(
                arrays.take(on_cells.node, np.maximum(cells, 0)), axes, value.span, faults, on_cells.text
            )
            return _overlaid(value, from_cells.check(first), first | self._cells[name][1][cells])
        if first.any() and (name in binder.new or expr.dims[0] not in model.resized):
            return _overlaid(value, (binder if name in binder.new else binder.observed).site(name), first)
        return value


def _in_rows(fault: Fault, cells: Array) -> Fault:
    return (
        replace(fault, bad=fault.bad[cells], error=lambda rows: fault.error(cells[rows])) if fault.bad.shape else fault
    )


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
