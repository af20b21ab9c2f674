"""Differential equations, which Stan solves for each system at the times of its rows and of its doses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesdsl.compiler.export.text.code import Code, as_real, listed, number, vector_of
from bayesdsl.compiler.export.text.indexes import At, Index, Stored
from bayesdsl.compiler.export.text.names import Names, comment, name_for
from bayesdsl.compiler.export.text.operators import ELEMENTWISE
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.expr import Expr, find, subexpressions
from bayesdsl.compiler.ir.nodes import Apply, Number, Slot, Solution, State
from bayesdsl.compiler.lower.equations.schedules import Assigned, is_doses
from bayesdsl.compiler.lower.equations.trajectories import jumps_of
from bayesdsl.compiler.messages import of_stan as say

Array = np.ndarray
# The relative and the absolute tolerance, and the most steps between two times. A state may be tiny, in its own
# units or as it decays, and its log must still be right.
_CONTROL = "1e-8, 1e-20, 100000"
# A solver can step over a jump in a rate, and so miss it.
_JUMPS = {"<", "<=", ">", ">=", "==", "!=", "floor", "ceiling", "round", "%%", "%/%", "as.integer"}


@dataclass(frozen=True)
class _Points:
    """The times at which the systems are solved: each one's start, and then its later times in order."""

    times: Array
    # For each system: its first point, and one of its rows.
    first: Array
    rows: Array
    # For each of the solution's times, the point of each row.
    of_rows: Array
    # For each schedule: by how much its state jumps after each point, and each system's measured value at its start.
    jumps: list[Array]
    levels: list[Array]
    # The states that are measured inputs and never negative. Rounding must not make them so.
    floored: list[int]


def _points(w: Writer, solution: Solution) -> _Points:
    """Lists the times at which Stan's solver must stop, and finds each row and dose among them."""
    count, bound = solution.dims[0].size if solution.dims[1:] else 1, w.binder.value
    written = (solution.inputs[len(solution.rates)], *solution.args[: solution.times])
    origins, *moments = (np.broadcast_to(bound(x).node.value, count) for x in written)
    label, usable = bound(solution.args[solution.times]) if solution.label else None, np.ones(count, bool)
    if label and not label.node.known:
        raise say.no_translation(solution.span)
    for fault in bound(solution).faults:
        usable &= ~fault.bad
    # Rows that are never needed take the place of the first that is.
    rows = np.where(usable, np.arange(count), usable.argmax())
    labels = np.broadcast_to(label.node.value if label else 0, count)[rows]
    _, first, systems = np.unique(labels, return_index=True, return_inverse=True)
    first, elapsed = rows[first], np.array([np.where(usable, x - origins, 0).clip(0) for x in moments])
    schedules = [Assigned(x, bound(x), label, origins, np.max(moments, 0)) for x in solution.schedules]
    doses = [jumps_of(schedule, first, systems, origins, elapsed) for schedule in schedules]
    starts = np.c_[np.arange(len(first)), np.zeros(len(first))]
    pairs = [starts, np.c_[np.tile(systems, len(moments)), elapsed.ravel()], *(x[:, :2] for x in doses)]
    points, inverse = np.unique(np.vstack(pairs), axis=0, return_inverse=True)
    of_starts, of_rows, *of_doses, _ = np.split(inverse.ravel(), np.cumsum([len(x) for x in pairs]))
    return _Points(
        origins[first][points[:, 0].astype(int)] + points[:, 1],
        of_starts,
        first,
        of_rows.reshape(elapsed.shape),
        [np.bincount(at, x[:, 2], len(points)).astype(float) for at, x in zip(of_doses, doses, strict=True)],
        [np.array([x.level(row, origins[row]) for row in first]) for x in schedules],
        [
            state - 1
            for x, (state, _) in zip(schedules, solution.pulses, strict=True)
            if not is_doses(x.expr) and x.is_nonnegative
        ],
    )


def _rate(expr: Expr, slots: dict[int | None, Code]) -> Code:
    done: dict[Expr, Code] = {}
    for x in subexpressions([expr]):
        if isinstance(x, Slot | Number):
            done[x] = slots[x.number] if isinstance(x, Slot) else number(x.value)
        elif not (isinstance(x, Apply) and x.operator.name in ELEMENTWISE):
            raise say.no_translation(x.span)
        elif x.operator.name in _JUMPS and any(slot.number is None for slot in find(Slot, [x])):
            raise say.jumping_rate(x.span)
        else:
            done[x] = ELEMENTWISE[x.operator.name](*(done[arg] for arg in x.args))
    return done[expr]


def _rates_function(w: Writer, solution: Solution, floored: list[int]) -> tuple[str, list[int]]:
    """Its name, and which inputs it takes after the time and the states."""
    size, names, name = len(solution.rates), Names(["time", "state"]), w.names.new("rates")
    used = sorted({x.number for x in find(Slot, solution.rates) if x.number is not None and x.number >= size})
    bodies = {site.body: own for own, site in w.model.sites.items()}
    states = {x.place: own for x, own in bodies.items() if isinstance(x, State) and x.args[0] is solution}
    slots: dict[int | None, Code] = {k: Code(names.new(name_for(states.get(k, "state")))) for k in range(size)}
    slots |= {k: Code(names.new(name_for(solution.inputs[k].span.text))) for k in used} | {None: Code("time")}
    formals = listed(["real time", "vector state", *(f"real {slots[k]}" for k in used)])
    values = [f"fmax(state[{k + 1}], 0)" if k in floored else f"state[{k + 1}]" for k in range(size)]
    body = [f"real {slots[k]} = {value};" for k, value in enumerate(values)]
    body.append(f"return {vector_of(_rate(rate, slots) for rate in solution.rates)};")
    w.define_function(name, f"vector {name}({formals})", lambda: body)
    return name, used


def _solve(w: Writer, solution: Solution, points: _Points) -> None:
    """Writes the statements that solve every system, into an array of the states at each point."""
    (function, used), size = _rates_function(w, solution, points.floored), len(solution.rates)
    systems, every = w.axis(len(points.first), "systems"), w.axis(len(points.times), "ode_times")
    times = w.pass_data("ode_times", points.times, (every,), "each system's start, and then its later times")
    first = w.pass_data("ode_first", points.first + 1, (systems,), f"where each system starts in {times.name}")
    ends = np.r_[points.first[1:], every.size]
    last = w.pass_data("ode_last", ends, (systems,), f"where each system ends in {times.name}")
    rows, path = w.pass_data("ode_row", points.rows + 1, (systems,), "a row of each system"), w.names.new("ode_states")
    with w.defining(solution) as lines:
        with w.loop(systems, Index.every(w.size(systems))) as system:
            start, end, row = (x.at([system]) for x in (first, last, rows))

            def given(place: int) -> Code:
                return w.code(solution.inputs[place], (Index(row.text),) * len(solution.inputs[place].dims))

            def solved(state: str, before: object, later: str) -> str:
                arguments = [function, state, f"{times.name}[{before}]", later, _CONTROL]
                return f"ode_rk45_tol({listed([*arguments, *(as_real(given(k)) for k in used)])})"

            starts, jumps = list(map(given, range(size))), list[tuple[int, Code, Stored]]()
            for k, (schedule, (state, factor)) in enumerate(zip(solution.schedules, solution.pulses, strict=True)):
                name, what = name_for(schedule.values.span.text), "dose" if is_doses(schedule) else "change of slope"
                amounts = w.pass_data(f"{name}_jump", points.jumps[k], (every,), f"the {what} after each time")
                jumps.append((state, given(factor), amounts))
                if not is_doses(schedule):
                    # The state that jumps is the slope of the one before it, which is the measured input.
                    levels = w.pass_data(f"{name}_start", points.levels[k], (systems,), "its value at each start")
                    starts[state - 1] = levels.at([system])
            w.emit(f"{path}[{start}] = {vector_of(starts)};")
            if not jumps:
                with w.nested(f"if ({end} > {start})"):
                    later = f"({start} + 1):{end}"
                    solver = solved(f"{path}[{start}]", start, f"to_array_1d({times.name}[{later}])")
                    w.emit(f"{path}[{later}] = {solver};")
            else:
                with w.loop(every, Index(f"{start}:({end} - 1)")) as point:
                    steps = [number(0)] * size
                    for state, scale, amounts in jumps:
                        steps[state] += amounts.at([point]) if scale.value == 1 else scale * amounts.at([point])
                    now = f"{path}[{point}] + {vector_of(steps)}"
                    later = str(point.shifted(1))
                    w.emit(f"{path}[{later}] = {solved(now, point, f'{{{times.name}[{later}]}}')}[1];")
        note = comment(f"the states at each of {times.name}")
        lines += [f"array[{w.size(every)}] vector[{size}] {path};  {note}", *w.lines]
    w.stored[solution] = Stored(path, 1)


def state(w: Writer, expr: State, at: At) -> Code | None:
    """One state of a system of equations, at the times of some rows."""
    solution = expr.args[0]
    assert isinstance(solution, Solution)
    if w.known(expr) is not None:
        return None
    points, (time, place) = _points(w, solution), divmod(expr.place, len(solution.rates))
    if solution not in w.stored:
        _solve(w, solution, points)
    note = f"where each row's {expr.args[1].span.text} is among the times"
    stored = w.pass_data("ode_point", points.of_rows[time] + 1, expr.dims, note)
    return w.stored[solution].at([w.index(stored.at(at), at), Index(str(place + 1))])
