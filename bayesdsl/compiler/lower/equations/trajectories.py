"""Binding a solution: which rows share a system, and the times at which each system is wanted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.nodes import Solution, State
from bayesdsl.compiler.library.builder import check_size
from bayesdsl.compiler.library.dates import as_written
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.equations.schedules import Assigned, is_doses
from bayesdsl.compiler.lower.values import Fault, Value, derive
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.errors import BayesError
from bayesdsl.graph import arrays
from bayesdsl.graph.maths import maximum
from bayesdsl.graph.node import Node, constant, inputs_under
from bayesdsl.graph.ode.cascades import after_doses, closed_form, has_closed_form
from bayesdsl.graph.ode.jumps import Countless, Instant, around_jumps, jumps_in
from bayesdsl.graph.ode.solutions import Request, solution
from bayesdsl.graph.ode.systems import ELAPSED, System
from bayesdsl.graph.op import Array
from bayesdsl.graph.rewrite.rows import row_sources, select_rows
from bayesdsl.graph.substitution import Substitution

# Two times that differ by less than this share of their size are one time.
_ROUNDING = 8 * np.finfo(float).eps


class _Systems(NamedTuple):
    """The different systems among the rows."""

    system: System
    # Each one's starts and coefficients, and the time from its start to its last row.
    values: list[Node]
    ends: Array
    # For each pulse, rows of a system's number, a time since its start, and an amount.
    doses: list[Array]
    of_rows: Array
    # The measured states that are never negative. Rounding must not make them so.
    floored: list[int]


def bind_solution(expr: Solution, system: System, args: Sequence[Value], axes: Dims, is_fitted: bool) -> Value:
    """Rows whose starts, coefficients and doses are the same share a system. New rows may make several for a label."""
    size, count, last = system.size, axes[0].size if axes[1:] else 1, len(args) - len(expr.pulses)
    label = args[expr.times] if expr.label else None
    times, inputs = ([x.number() for x in part] for part in (args[: expr.times], args[expr.times + bool(label) : last]))
    for x in (*times, inputs[size]):
        if not x.node.known:
            raise say.time_not_data(x.span)
    origins, *moments = (np.broadcast_to(x.node.value, count) for x in (inputs[size], *times))
    pairs = zip(expr.schedules, args[last:], strict=True)
    schedules = [Assigned(schedule, bound, label, origins, np.max(moments, 0)) for schedule, bound in pairs]
    args = [
        *args[:last],
        *(replace(x, faults=y.faults) for x, y in zip(args[last:], schedules, strict=True)),
    ]
    usable = np.ones(count, bool)
    for fault in (fault for x in args for fault in x.faults):
        usable &= ~fault.bad
    keys = [_keys(x, expr.label, count) for x in inputs]
    if is_fitted:
        _refuse_varying(expr, inputs, keys, label, usable)
    elapsed = np.array([np.where(usable, x - origins, 0).clip(0) for x in moments])
    nodes = [x.usable() for x in inputs]
    is_exact = has_closed_form(system, len(nodes), expr.nonnegative) and all(is_doses(x.expr) for x in schedules)
    if is_exact and not schedules:
        node = arrays.stack([state for since in elapsed for state in closed_form(system, nodes, constant(since))])
    else:
        # Rows that are never needed take the place of the first that is.
        rows = np.where(usable, np.arange(count), usable.argmax())
        table = np.c_[np.zeros(count), *keys, *(x.owners for x in schedules)]
        _, first, of_rows = np.unique(table[rows], return_index=True, return_inverse=True, axis=0)
        systems = _systems(system, nodes, schedules, rows[first], of_rows.ravel(), origins, elapsed)
        node = _from_last_dose(expr, systems, nodes, elapsed) if is_exact else _integrated(expr, systems, elapsed)
    return derive(arrays.reshape(node, shape_of(axes)), axes, expr.span, args)


def _refuse_varying(
    expr: Solution, inputs: Sequence[Value], keys: Sequence[Array], label: Value | None, usable: Array
) -> None:
    labels = np.broadcast_to(label.node.value if label and label.node.known else 0, len(usable))[usable]
    for slot, (x, key) in enumerate(zip(inputs, keys, strict=True)):
        if key.size and len(np.unique(np.c_[labels, key[usable]], axis=0)) > len(np.unique(labels)):
            is_of_doses = any(slot == factor for _, factor in expr.pulses)
            raise say.dose_factor_varies(x.span) if is_of_doses else say.varies_by_row(x.span, expr.label)


def bind_state(_: Binding, expr: State, args: Sequence[Value], axes: Dims) -> Value:
    every, time, origin = args
    times, origins = (np.broadcast_to(x.node.value, shape_of(axes)) for x in (time, origin))

    def error(rows: Array) -> BayesError:
        now, start = (as_written(expr.args[1], x.flat[rows[0]]) for x in (times, origins))
        return say.before_the_start(time.span, now, start, int(rows[0]))

    early = replace(time, faults=(Fault(np.asarray(times < origins), error),))
    return derive(arrays.pick(every.node, expr.place), axes, expr.span, [every, early])


def _keys(x: Value, label: str | None, count: int) -> Array:
    """Numbers for each row, which are equal in rows where the value must be."""
    sources = row_sources([x.usable()]) if x.axes else []
    if not all(source.known for source in sources):
        raise say.varies_by_row(x.span, label)
    return np.nan_to_num(np.c_[np.zeros((count, 0)), *(source.value.reshape(count, -1) for source in sources)])


def _systems(
    system: System,
    inputs: Sequence[Node],
    schedules: Sequence[Assigned],
    first: Array,
    of_rows: Array,
    origins: Array,
    elapsed: Array,
) -> _Systems:
    """Gathers each system's inputs and jumps. `first` has one row of each."""
    values = [select_rows([x], first)[0] if x.shape else x for x in inputs]
    ends, doses, levels = _ends(first, of_rows, elapsed), [], dict[int, bool]()
    for schedule, (state, _) in zip(schedules, system.pulses, strict=True):
        doses.append(jumps_of(schedule, first, of_rows, origins, elapsed))
        if not is_doses(schedule.expr):
            # The state that jumps is the slope of the one before it.
            values[state - 1] = constant([schedule.level(row, origins[row]) for row in first])
            levels[state - 1] = schedule.is_nonnegative
    floored = [state for state, is_floored in levels.items() if is_floored]
    if levels:
        rewrite = Substitution({x: maximum(x, 0) for x in inputs_under(system.rates) if x.attr in floored})
        system = System([rewrite(rate) for rate in system.rates], system.pulses, tuple(levels))
    return _Systems(system, values, ends, doses, of_rows, floored)


def jumps_of(schedule: Assigned, first: Array, of_rows: Array, origins: Array, elapsed: Array) -> Array:
    """Rows of a system's number, a time since its start, and an amount, for the jumps before its last row."""
    jumps, ends = [schedule.jumps(row, origins[row]) for row in first], _ends(first, of_rows, elapsed)
    times, amounts = map(np.concatenate, zip(*jumps, strict=True))
    owners = np.arange(len(first)).repeat([len(at) for at, _ in jumps])
    times = _at_rows(owners, times, origins[first], of_rows, elapsed)
    return np.asarray(np.c_[owners, times, amounts][times < ends[owners]])


def _ends(first: Array, of_rows: Array, elapsed: Array) -> Array:
    ends = np.zeros(len(first))
    np.maximum.at(ends, of_rows, elapsed.max(0))
    return ends


def _at_rows(owners: Array, times: Array, origins: Array, of_rows: Array, elapsed: Array) -> Array:
    """Moves each dose to the time of a row of its system, if only rounding puts it before that row.

    3*0.7 is less than 2.1, so a trough at 2.1 would otherwise see the dose that it was meant to precede.
    """
    latest = times + _ROUNDING * (np.abs(origins[owners]) + times)
    # Complex numbers sort by their real parts first, so one search finds each dose's place among its system's rows.
    wanted = np.r_[-1, np.sort(of_rows + 1j * elapsed, axis=None)]
    before = wanted[np.searchsorted(wanted, owners + 1j * latest, "right") - 1]
    return np.where(before.real == owners, np.maximum(times, before.imag), times)


def _table(pairs: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Gives a rising row of times for each system, and where each pair of a system's number and a time lies in those.

    The shorter rows end in repeats.
    """
    distinct, inverse = np.unique(np.vstack([x[:, :2] for x in pairs]), axis=0, return_inverse=True)
    owners = distinct[:, 0].astype(int)
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    times = np.full((owners[-1] + 1, places.max() + 1), -np.inf)
    times[owners, places] = distinct[:, 1]
    cells = (owners * times.shape[1] + places)[inverse.ravel()]
    return np.maximum.accumulate(times, 1), np.split(cells, np.cumsum([len(x) for x in pairs[:-1]]))


def _amounts(times: Array, cells: Sequence[Array], doses: Sequence[Array]) -> list[Array]:
    """Gives each pulse a table of amounts, which has the shape of the times."""
    pairs = zip(cells, doses, strict=False)
    return [np.bincount(at, x[:, 2], times.size).astype(float).reshape(times.shape) for at, x in pairs]


def _integrated(expr: Solution, systems: _Systems, elapsed: Array) -> Node:
    """All of a row's times are on one run of the solver, so that a difference between them is accurate too."""
    system, values, ends, doses, of_rows, floored = systems
    wanted, starts = np.c_[of_rows.repeat(len(elapsed)), elapsed.T.ravel()], np.c_[np.arange(len(ends)), 0 * ends]
    stops, (rows, *cells) = _table([wanted, *doses, starts, *_around_jumps(expr, system, values, ends)])
    check_size((stops.size, system.size), expr.span)
    request = Request(system, say.too_stiff(expr.span, system.follows_time))
    states = solution(request, stops, values, _amounts(stops, cells, doses))
    states = arrays.take(arrays.reshape(states, (stops.size, system.size)), rows)
    if not floored:
        return states
    return arrays.stack(
        [maximum(arrays.pick(states, k), 0) if k in floored else arrays.pick(states, k) for k in range(system.size)]
    )


def _from_last_dose(expr: Solution, systems: _Systems, inputs: Sequence[Node], elapsed: Array) -> Node:
    """Solves in closed form from dose to dose, and then to each row from the last dose before it."""
    system, values, ends, doses, of_rows, _ = systems
    tables, after = [], []
    for batch in _alike(np.bincount(np.vstack(doses)[:, 0].astype(int), minlength=len(ends)) + 1):
        chosen = [np.c_[np.searchsorted(batch, x[:, 0]), x[:, 1:]][np.isin(x[:, 0], batch)] for x in doses]
        # The start comes before any dose at its own time.
        times, cells = _table([*chosen, np.c_[np.arange(len(batch)), np.full(len(batch), -1)]])
        check_size((times.size, system.size), expr.span)
        given = [select_rows([x], batch)[0] if x.shape and len(batch) < len(ends) else x for x in values]
        after.append(after_doses(system, given, times.clip(0), _amounts(times, cells, chosen)))
        tables.append(np.c_[batch.repeat(times.shape[1]), times.ravel()])
    states = [arrays.end_to_end(parts) for parts in zip(*after, strict=True)]
    # Complex numbers sort by their real parts first, so one search finds each row's place among its own system's.
    events = np.vstack(tables) @ [1, 1j]
    order, solved = np.argsort(events, kind="stable"), []
    for since in elapsed:
        last = order[np.searchsorted(events[order], of_rows + 1j * since) - 1]
        starts = [arrays.take(state, last) for state in states]
        solved += closed_form(system, [*starts, *inputs[system.size :]], constant(since - events.imag[last].clip(0)))
    return arrays.stack(solved)


def _alike(lengths: Array) -> Iterator[Array]:
    """Divides the systems into batches, in each of which a table as wide as the longest is at least half full."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        count = int((2 * lengths[order].cumsum() >= lengths[order[0]] * np.arange(1, len(order) + 1)).sum())
        yield np.sort(order[:count])
        order = order[count:]


def _around_jumps(expr: Solution, system: System, values: Sequence[Node], ends: Array) -> Iterator[Array]:
    """Each system's times just before and just after a rate jumps, which must be known beforehand."""
    size = system.size
    known = {k: np.broadcast_to(x.value, len(ends)) for k, x in enumerate(values) if k >= size and x.known}
    for rate, span in zip(system.rates, (rate.span for rate in expr.rates), strict=True):
        if not (jumps := jumps_in(rate, size)):
            continue
        if any(x.attr != ELAPSED and x.attr not in known for x in inputs_under(jumps)):
            raise say.unknown_jump(span)
        try:
            yield around_jumps(rate, jumps, known, known[size], ends)
        except Instant as instant:
            raise say.holds_at_an_instant(span, instant.args[0]) from None
        except Countless:
            raise say.countless_jumps(span) from None
