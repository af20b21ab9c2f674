"""A table with doses among its rows has rows in which nothing was measured. They must stay, for their doses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.expr import find
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Apply, Data, Schedule, Solution, State
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.library.from_r import IS_MISSING
from bayesdsl.compiler.library.operators import UNARY
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.equations.event_columns import UNMEASURED
from bayesdsl.compiler.lower.equations.schedules import dose_column, fitted_records, is_doses, rows_with_doses
from bayesdsl.compiler.lower.program import Program, Term
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.compiler.messages import of_event_columns
from bayesdsl.data.columns import Column
from bayesdsl.errors import BayesWarning
from bayesdsl.graph.op import Array


def count_measured_rows(model: ModelIR, table: Mapping[str, Column]) -> ModelIR:
    """Leaves the rows with no measurement out of the likelihood, in a table that has doses.

    A missing outcome that nothing else uses adds no term. To impute it would give the same posterior, slowly.
    """
    rows, changed = {x.time.dims for x in model.find(Schedule) if x.is_in_rows}, dict[Line, Line]()
    if rows:
        for name, targets in outcomes_of(model).items():
            site = model.sites.get(name)
            if site and site.has_gaps and site.dims in rows and name not in model.used:
                raw = Data(name=name, dims=site.dims, span=site.span, is_text=site.body.is_text)
                gaps = Apply(operator=IS_MISSING, args=(raw,), dims=site.dims, span=site.span)
                measured = Apply(operator=UNARY["!"], args=(gaps,), dims=site.dims, span=site.span)
                lines = [x.line for x in targets if len(x.line.targets) == 1 and x.line.batch == site.dims]
                changed |= {line: replace(line, counted=measured, is_among_doses=True) for line in lines}
    return replace(model, lines=tuple(changed.get(line, line) for line in model.lines)) if changed else model


def event_rows(program: Program, term: Term) -> Array:
    """Finds the rows of a term that are not meant as measurements: doses, and those that MDV or EVID marks."""
    model, rows = program.ir, np.zeros(term.length, bool)
    for expr in (x for x in model.find(Schedule) if is_doses(x) and x.at.dims == x.time.dims == term.line.batch):
        binder = Binder(model, program.table).observed
        rows |= rows_with_doses(binder, expr, dose_column(binder, expr))
        for name in (x for x in program.table if x.upper() in UNMEASURED and model.sites[x].dims == expr.at.dims):
            rows |= program.table[name].values != 0
    return rows


def no_doses(program: Program) -> Iterator[BayesWarning]:
    """Warns if no row has a dose, as happens when the rows with no outcome have been dropped."""
    pulses, binder = [x for x in program.ir.find(Schedule) if is_doses(x)], Binder(program.ir, program.table).observed
    if pulses and not any(len(record.times) for x in pulses for record in fitted_records(binder, x).values()):
        yield say.no_doses(pulses[0].span)


def measured_after_a_dose(program: Program) -> Iterator[BayesWarning]:
    """Warns where NONMEM, which goes by the order of the rows at one time, would see the value after a jump."""
    model = program.ir
    if not any(name.upper() in UNMEASURED for name in (*program.table, *program.settings.ignored)):
        return
    binder = Binder(model, program.table).observed
    for term in (x for x in program.terms if x.observed is not None and x.observed.ndim == 1):
        measured = range(term.length) if term.rows is None else term.rows.tolist()
        for expr in (x for x in _pulses_seen_by(model, term.line) if x.is_in_rows and x.time.dims == term.line.batch):
            labels = binder.value(expr.labels[0]).node.value if expr.labels else np.zeros(term.length)
            given, now = (np.c_[labels, binder.value(x).node.value].tolist() for x in (expr.at, expr.time))
            doses = np.flatnonzero(rows_with_doses(binder, expr, dose_column(binder, expr)))
            first_doses = {tuple(given[row]): row for row in doses[::-1].tolist()}
            if late := [row for row in measured if first_doses.get(tuple(now[row]), row) < row]:
                yield of_event_columns.measured_after_a_dose(expr.span, late[0], str(term.outcome))
                return


def _pulses_seen_by(model: ModelIR, line: Line) -> Iterator[Schedule]:
    """Gives the pulses of the states that a line reads, directly or through definitions."""
    sites = (model.sites[name] for name in model.reach(line.right_side(), "definition"))
    for state in find(State, [*line.right_side(), *(site.body for site in sites if site.role == "definition")]):
        solution = state.args[0]
        assert isinstance(solution, Solution)
        pairs = zip(solution.pulses, solution.schedules, strict=True)
        yield from (expr for (jumping, _), expr in pairs if jumping == state.place and is_doses(expr))
