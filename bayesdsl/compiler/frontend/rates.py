"""Typing the solution of a system. Its rates hold no data, so they become a graph at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.desugar.equations import Equations, Solution, coefficient_name
from bayesdsl.compiler.frontend.expressions import PLAIN, Context, Typer
from bayesdsl.compiler.frontend.outline import Outline
from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir.differential import SOLVED, STATE, Solved
from bayesdsl.compiler.ir.dims import Dim
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.sites import ModelIR
from bayesdsl.compiler.library.building import Builder
from bayesdsl.compiler.library.operators import INVERSE_LINKS
from bayesdsl.compiler.lower.binder import Binder
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_equations as say
from bayesdsl.graph.node import placeholder
from bayesdsl.graph.ode.systems import ELAPSED, System
from bayesdsl.syntax.tree import Expression, Name


def typed_solution(outline: Outline, typer: Typer, node: Solution, context: Context) -> Expr:
    equations, key = node.equations, (context.group, context.labels)
    if key not in equations.typed:
        equations.typed[key] = _every_state(outline, typer, node, context)
    both = equations.typed[key]
    size, times = len(equations.rates), len(equations.times)
    args = both, both.args[node.time], both.args[times + bool(equations.label) + size]
    return Expr(STATE, args, both.dims[:-1], node.span, node.time * size + node.state, both.is_data)


def _every_state(outline: Outline, typer: Typer, node: Solution, context: Context) -> Expr:
    b, equations, label = typer.builder, node.equations, node.equations.label
    times = [typer.number(x, context) for x in equations.times]
    time = times[0]
    labels = [typer.typed(label, context)] if label else []
    # A label's columns are those of its fitted rows, unless new data gives others.
    within = Context(label.text) if label and outline.is_column(label.text) and not context.group else context
    inputs = [typer.number(x, within) for x in node.arguments[len(times) + len(labels) :]]
    for x in (*times, *labels, inputs[len(equations.rates)]):
        if not x.is_data:
            raise say.time_not_data(x.span)
    for x in (*times, *labels, *inputs):
        if len(x.dims) > 1 or (x.dims and not (time.dims and b.unify(time.dims[0], x.dims[0]))):
            raise b.mismatch(time, x, x.span) if x.bare else say.not_one_number(x.span)
    dims = (*b.dims(time), Dim(len(times) * len(equations.rates)))
    solved = _Rates(b, equations, inputs).solved()
    return Expr(SOLVED, (*times, *labels, *inputs), dims, equations.span, solved, all(x.is_data for x in inputs))


class _Rates(Binder):
    """The names inside a system's rates, and their values: the inputs of its graph."""

    i_is_row = True

    def __init__(self, builder: Builder, equations: Equations, inputs: Sequence[Expr]) -> None:
        super().__init__(ModelIR({}, ()), {})
        self._equations, self._typer, count = equations, Typer(builder, self), len(equations.rates)
        nodes = [placeholder(place, ()) for place in range(len(inputs))]
        elapsed = placeholder(ELAPSED, ())
        names = [*equations.rates, equations.time.text, *map(coefficient_name, range(len(inputs) - count - 1))]
        given = dict(zip(names, nodes, strict=True)) | {equations.time.text: nodes[count] + elapsed}
        self.whole |= set(nodes[count:])
        self._handlers[ops.GIVEN] = lambda expr, *_: Value(expr.attr, (), expr.span)
        self._names = {name: Expr(ops.GIVEN, (), (), equations.span, node) for name, node in given.items()}

    def lookup(self, name: Name, context: Context) -> Expr:
        if (expr := self._names.get(name.text)) is None:
            raise say.not_of_a_moment(name.span)
        return replace(expr, span=name.span) if expr.op is ops.GIVEN else expr

    def is_data(self, expression: Expression) -> bool:
        return False

    def is_of_rows(self, base: Expr, index: Name, context: Context) -> bool:
        return False

    def solved(self) -> Solved:
        equations, rates = self._equations, []
        for name, (link, right) in equations.moving.items():
            x = self._typer.number(right, PLAIN)
            self._names[name] = self._typer.builder.elementwise(INVERSE_LINKS[link], [x], x.span) if link else x
        for written in equations.rates.values():
            if (rate := self.value(self._typer.number(written, PLAIN)).check()).axes:
                raise say.not_one_number(written.span)
            rates.append(rate.node)
        spans = tuple(written.span for written in equations.rates.values())
        return Solved(System(rates), len(equations.times), equations.label.text if equations.label else None, spans)
