"""Censoring fake outcomes as the real ones were censored.

Each row has a stretch that hides its value: its own, if it was censored, and a limit that all the rows share. A fake
value inside a stretch is recorded as that stretch was, and any other exactly. The stretches are fixed before the
parameters are drawn, so the censored likelihood is the right one for the fake data.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.nodes import Ref
from bayesdsl.compiler.ir.outcomes import outcomes_of
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.program import Program, Record
from bayesdsl.compiler.lower.records import read_record
from bayesdsl.compiler.lower.terms import rows_where
from bayesdsl.compiler.messages.of_modifiers import not_calibrated
from bayesdsl.data.columns import Column
from bayesdsl.distributions.modified import Kind

Table = Mapping[str, Column]


def _read(model: ModelIR, table: Table, line: Line) -> tuple[np.ndarray, Record]:
    binder = Binder(model, table).observed
    value = binder.value(line.value)
    return np.asarray(value.node.value), read_record(binder, line, value)


def recensored(program: Program, fakes: Table) -> dict[str, Column]:
    """The fake outcomes, with the columns that say where they are censored."""
    model, fakes, observed = program.ir, dict(fakes), Binder(program.ir, program.table).observed
    for name, targets in outcomes_of(model).items():
        for line in (target.line for target in targets):
            if not line.law:
                raise not_calibrated(line.span, "a custom line cannot be simulated")
            if (weights := line.modifiers.get("weights")) and np.any(observed.value(weights).node.value != 1):
                raise not_calibrated(line.span, "a weighted likelihood does not say how data arise")
            if line.is_censored:
                fakes |= _recensored_line(program, name, line, fakes)
    return fakes


def _donors(real: Record, recorded: np.ndarray, fake: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row, the censored one whose record it takes, or -1."""
    donors, exact = np.full(len(fake), -1), recorded[rows & (real.kind == Kind.EXACT)]
    for side, end, hides in ((Kind.RIGHT, real.low, np.greater), (Kind.LEFT, real.high, np.less)):
        own = np.flatnonzero(rows & (real.kind == side))
        if len(own) and not np.ptp(end[own]) and not hides(exact, end[own[0]]).any():
            # A shared limit must not cut into a row's own stretch.
            clear = ~real.is_censored | ~hides(real.high if side == Kind.RIGHT else real.low, end[own[0]])
            donors[rows & clear & (fake >= real.low[own[0]]) & (fake <= real.high[own[0]])] = own[0]
    inside = rows & real.is_censored & (fake >= real.low) & (fake <= real.high)
    return np.where(inside, np.arange(len(fake)), donors)


def _recensored_line(program: Program, name: str, line: Line, fakes: Table) -> dict[str, Column]:
    model, table = program.ir, program.table
    (recorded, real), (fake, _) = (_read(model, own, line) for own in (table, {**table, **fakes}))
    if recorded.ndim != 1:
        raise not_calibrated(line.span, "it is censored, and is not one column")
    rows = rows_where(Binder(model, table).value(line.condition), len(fake)) if line.condition else np.isfinite(fake)
    sides = [part for side, part in line.modifiers.items() if side != "weights"]
    flags = [x for x in model.reach(sides, "definition") if x in table and x != name and table[x].values.ndim]
    causes = [*(other.density for other in model.lines), *(model.sites[x].body for x in model.named("parameter"))]
    if shared := set(flags) & {*model.reach(causes, "definition"), *outcomes_of(model)}:
        raise not_calibrated(line.span, f"'{min(shared)}' says where it is censored, and has another use too")
    donors, exact = _donors(real, recorded, fake, rows), np.flatnonzero(rows & ~real.is_censored & ~np.isnan(recorded))
    hidden, own = donors >= 0, np.arange(len(fake))
    # A row that is no longer censored borrows the marks of one that never was.
    freed = rows & real.is_censored & ~hidden
    sources = np.where(hidden, donors, np.where(freed, exact[0] if len(exact) else own, own))
    columns = {x: replace(table[x], values=table[x].values[sources]) for x in flags}
    columns[name] = replace(table[name], values=np.where(hidden, table[name].values[donors], fakes[name].values))
    if isinstance(top := line.modifiers.get("upper"), Ref) and top.name in columns:
        columns[top.name] = replace(table[top.name], values=np.where(hidden, columns[top.name].values, np.nan))
    made = _read(model, {**table, **fakes, **columns}, line)[1]
    wanted = np.where(hidden, real.kind[donors], Kind.EXACT)
    if np.any(rows & ((made.kind != wanted) | hidden & (made.high != real.high[donors]))):
        raise not_calibrated(line.span, "the data does not show how to mark which of the fake values are censored")
    return columns
