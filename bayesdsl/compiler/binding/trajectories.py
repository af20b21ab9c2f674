"""Binding a solution: which rows share a system, and the times at which each system is wanted."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.binding.values import Fault, Value, derive
from bayesdsl.compiler.ir.differential import Solved
from bayesdsl.compiler.ir.dims import Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.library.building import check_size
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, constant, inputs_under
from bayesdsl.graph.ode.cascades import closed_form
from bayesdsl.graph.ode.runge_kutta import SHORTEST
from bayesdsl.graph.ode.solutions import Request, solution
from bayesdsl.graph.ode.systems import ELAPSED
from bayesdsl.graph.op import Array
from bayesdsl.graph.plan import Plan
from bayesdsl.graph.rows import row_sources, select_rows

# A switch is looked for between this many times, and then found by halving.
_LOOKS, _HALVINGS = 4096, 40


def bind_solution(is_fitted: bool, expr: Expr, args: Sequence[Value], axes: Dims) -> Value:
    """Rows whose starts and coefficients are the same share a system. New rows may make several for one label."""
    solved: Solved = expr.attr
    size, count = solved.system.size, axes[0].size if axes[1:] else 1
    time, inputs = args[0].number(), [x.number() for x in args[1 + bool(solved.label) :]]
    for x in (time, inputs[size]):
        if not x.node.known:
            raise say.time_not_data(x.span)
    times, origins = (np.broadcast_to(x.node.value, count) for x in (time, inputs[size]))
    usable = np.ones(count, bool)
    for fault in (fault for x in args for fault in x.faults):
        usable &= ~fault.bad
    early = usable & (times < origins)
    keys = [_keys(x, solved.label, count) for x in inputs]
    if is_fitted:
        labels = np.broadcast_to(args[1].node.value if solved.label and args[1].node.known else 0, count)[usable]
        for x, own in zip(inputs, keys, strict=True):
            if len(np.unique(np.c_[labels, own[usable]], axis=0)) > len(np.unique(labels)):
                raise say.varies_by_row(x.span, solved.label)
    elapsed, nodes = np.where(usable & ~early, times - origins, 0), [x.usable() for x in inputs]
    if (node := closed_form(solved.system, nodes, constant(elapsed))) is None:
        # Rows that are never needed take the place of the first that is.
        rows = np.where(usable, np.arange(count), usable.argmax())
        node = _integrated(expr, nodes, np.c_[np.zeros(count), *keys], rows, elapsed)
    fault = Fault(early, lambda bad: say.before_the_start(time.span, times[bad[0]], origins[bad[0]], int(bad[0])))
    node = arrays.reshape(arrays.broadcast(node, (count, size)), shape_of(axes))
    return derive(node, axes, expr.span, [*args, Value(time.node, time.axes, time.span, (fault,))])


def _integrated(expr: Expr, inputs: Sequence[Node], keys: Array, rows: Array, elapsed: Array) -> Node:
    solved: Solved = expr.attr
    _, first, systems = np.unique(keys[rows], return_index=True, return_inverse=True, axis=0)
    values = [select_rows([x], rows[first])[0] if x.shape else x for x in inputs]
    if any(not values[x.attr].known for x in inputs_under(solved.switches) if x.attr != ELAPSED):
        raise say.unknown_jump(expr.span)
    stops, cells = _stops(solved, values, systems.ravel(), elapsed)
    check_size((stops.size, solved.system.size), expr.span)
    states = solution(Request(solved.system, say.too_stiff(expr.span)), stops, values)
    return arrays.take(arrays.reshape(states, (stops.size, solved.system.size)), cells)


def _keys(x: Value, label: str | None, count: int) -> Array:
    """Numbers for each row, which are equal in rows where the value must be."""
    sources = row_sources([x.usable()]) if x.axes else []
    if not all(source.known for source in sources):
        raise say.varies_by_row(x.span, label)
    return np.nan_to_num(np.c_[np.zeros((count, 0)), *(source.value.reshape(count, -1) for source in sources)])


def _stops(solved: Solved, values: Sequence[Node], systems: Array, elapsed: Array) -> tuple[Array, Array]:
    """A row of times for each system, and where each row of the data lies in that table, flattened."""
    count = int(systems.max()) + 1
    ends = np.zeros(count)
    np.maximum.at(ends, systems, elapsed)
    pairs = [np.c_[systems, elapsed], np.c_[np.arange(count), np.zeros(count)]]
    pairs += [pair for switch in solved.switches for pair in _around(switch, values, ends)]
    distinct, inverse = np.unique(np.vstack(pairs), axis=0, return_inverse=True)
    owners = distinct[:, 0].astype(int)
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    stops = ends[:, None].repeat(places.max() + 1, 1)
    stops[owners, places] = distinct[:, 1]
    return stops, (owners * stops.shape[1] + places)[inverse.ravel()[: len(systems)]]


def _around(switch: Node, values: Sequence[Node], ends: Array) -> list[Array]:
    """Each system's times just before and just after the switch changes. No step can then pass over a pulse."""
    plan = Plan([switch])
    known = {k: np.broadcast_to(x.value, len(ends)) for k, x in enumerate(values) if x.known}

    def state(systems: Array, times: Array) -> Array:
        return plan.run({**{k: x[systems] for k, x in known.items()}, ELAPSED: times})[0]

    everyone, grid = np.arange(len(ends)), np.linspace(0, 1, _LOOKS)
    systems, looks = np.nonzero(np.diff(state(everyone[:, None], ends[:, None] * grid)))
    low, high = ends[systems] * grid[looks], ends[systems] * grid[looks + 1]
    before = state(systems, low)
    for _ in range(_HALVINGS):
        same = state(systems, middle := (low + high) / 2) == before
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    margin = SHORTEST / 4 * ends[systems]
    return [np.c_[systems, times.clip(0, ends[systems])] for times in (low - margin, high + margin)]
