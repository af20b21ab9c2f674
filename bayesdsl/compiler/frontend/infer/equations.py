"""Typing the solution of a system of differential equations."""

from __future__ import annotations

from bayesdsl.compiler.frontend.desugar.equations import Solution
from bayesdsl.compiler.frontend.infer.nonnegative import is_nonnegative
from bayesdsl.compiler.frontend.infer.rates import typed_rates
from bayesdsl.compiler.frontend.infer.schedules import product, typed_schedule
from bayesdsl.compiler.frontend.infer.scope import Scope
from bayesdsl.compiler.frontend.infer.typer import Context
from bayesdsl.compiler.ir import nodes
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr, kind_of
from bayesdsl.compiler.library import dates
from bayesdsl.compiler.messages import of_equations as say


def typed_state(scope: Scope, node: Solution, context: Context) -> Expr:
    """Types one state of a system. The system's solution is typed once for each context."""
    key = node.equations, context.group, context.labels, context.grid
    if key not in scope.solutions:
        scope.solutions[key] = _solution(scope, node, context)
    every, size = scope.solutions[key], len(node.equations.rates)
    args = every, every.args[node.time], every.inputs[size]
    return scope.make(nodes.State, args, every.dims[:-1], node.span, place=node.time * size + node.state)


def _solution(scope: Scope, node: Solution, context: Context) -> nodes.Solution:
    equations, label, size = node.equations, node.equations.label, len(node.equations.rates)
    times = [scope.typed(x, context) for x in equations.times]
    time, labels = times[0], [scope.typed(label, context)] if label else []
    # A label's columns are those of its fitted rows, unless new data gives others.
    is_by_label = label and scope.outline.is_column(label.text) and not context.group and not context.grid
    within = Context(label.text) if label and is_by_label else context
    count = len(node.arguments) - sum(len(forcing.parts) for _, forcing in equations.forcings)
    inputs = [scope.typed(x, within) for x in node.arguments[len(times) + len(labels) : count]]
    parts, schedules, pulses = iter(node.arguments[count:]), list[Expr](), list[tuple[int, int]]()
    origin = inputs[size]
    times, inputs, dated = dates.system_in_days(scope, times, inputs, size)
    for slot, (state, forcing) in enumerate(equations.forcings, len(inputs) - len(equations.forcings)):
        schedule, factors = typed_schedule(scope, equations, forcing, parts, origin)
        inputs[slot] = product(scope, inputs[slot], [(sign, scope.number(x, within)) for sign, x in factors])
        schedules.append(schedule)
        pulses.append((state, slot))
    for x in (*times, *labels, inputs[size]):
        if not x.is_data:
            raise say.time_not_data(x.span)
    for x in (*times, *labels, *inputs):
        if len(x.dims) > 1 or (x.dims and not (time.dims and scope.unify(time.dims[0], x.dims[0]))):
            raise scope.mismatch(time, x, x.span) if scope.unindexed(x) else say.not_one_number(x.span)
    dims = (*scope.dims(time), Dim(len(times) * size))
    return scope.make(
        nodes.Solution,
        [*times, *labels, *inputs, *schedules],
        dims,
        equations.span,
        kind_of(len(dims)),
        rates=typed_rates(equations, len(inputs), dated),
        times=len(times),
        label=label and label.text,
        pulses=tuple(pulses),
        nonnegative=tuple(place for place, x in enumerate(inputs) if is_nonnegative(scope, x)),
    )
