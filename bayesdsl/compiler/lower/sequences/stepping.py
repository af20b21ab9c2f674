"""Drawing sequences one step after another. A step costs only the work of its own cells."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from bayesdsl.compiler.lower.program import Term, Variable
from bayesdsl.compiler.lower.terms import varying_nodes
from bayesdsl.compiler.messages import of_new_data as say
from bayesdsl.compiler.messages import of_time
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import Node, Shape, inputs_under, ordered, placeholder
from bayesdsl.graph.rewrite.rows import RowFunction

Array = np.ndarray
Draw = Callable[[Mapping[str, Array], int, np.random.Generator], Array]


def inputs_of(variable: Variable) -> list[Node]:
    """What its distribution depends on."""
    laws = [term.distribution for term in variable.stepping.terms] if variable.stepping else [variable.distribution]
    return inputs_under(node for law in laws if law for node in law.nodes())


def lookups_in(
    roots: Sequence[Node], term: Term, sequences: Sequence[Variable]
) -> Iterator[tuple[Node, Variable, Array]]:
    """The nodes that give one cell of a sequence for each row of a rule, with the sequence and those cells."""
    by_node = {variable.node: variable for variable in sequences}
    for node in ordered(roots, lambda node: node.inputs[node.op == "take" :]):
        if node.op == "take" and node.inputs[1].known and node.inputs[1].shape == term.shape[:1]:
            source = node.inputs[0].inputs[0] if node.inputs[0].op == "reshape" else node.inputs[0]
            if source in by_node:
                yield node, by_node[source], node.inputs[1].value.astype(np.intp)


def _require_earlier(variable: Variable, term: Term, steps: Array, source: Variable, cells: Array) -> None:
    """A lag that is no fixed number of steps may point at a cell that is not drawn yet."""
    assert source.stepping
    assert variable.stepping
    drawn = np.concatenate([rule.rows for rule in source.stepping.terms if rule.rows is not None])
    read = source.stepping.cells[cells] % source.stepping.steps
    is_late = read >= steps if source.stepping.turn >= variable.stepping.turn else read > steps
    if np.any(is_late & np.isin(cells, drawn)):
        raise of_time.not_an_earlier_step(term.line.span, source.names[0])


class _Rule:
    def __init__(
        self, variable: Variable, term: Term, circle: Sequence[Variable], draws: Mapping[str, Array], count: int
    ) -> None:
        assert term.distribution
        assert term.rows is not None
        assert variable.stepping
        if term.distribution.family.draw is None:
            raise say.improper_prior(variable.names[0], term.line.span, False)
        self.variable, self.distribution, self.cells, self.event = (
            variable,
            term.distribution,
            term.rows,
            term.value.shape[1:],
        )
        self.varying = varying_nodes(term.distribution, len(term.shape), len(term.rows))
        # A lookup of a sequence is made here, which spares each step a copy of all its cells.
        self.lookups = {node: (source.key, cells) for node, source, cells in lookups_in(self.varying, term, circle)}
        self.function = RowFunction(self.varying, [*self.lookups, *(x.node for x in circle)])
        unknown = [node for node in self.function.given if not node.known]
        self.given = {node: node.value[None] for node in self.function.given if node.known}
        self.given |= dict(zip(unknown, evaluate(unknown, draws, count) if unknown else (), strict=True))
        steps = variable.stepping.cells[term.rows] % variable.stepping.steps
        for _, source, cells in lookups_in(self.varying, term, circle):
            _require_earlier(variable, term, steps, source, cells)
        order = np.argsort(steps, kind="stable")
        distinct_steps, starts = np.unique(steps[order], return_index=True)
        self.rows_at = dict(zip(distinct_steps.tolist(), np.split(order, starts[1:]), strict=True))
        self.by_count: dict[int, Draw] = {}

    def on_rows(self, count: int) -> Distribution:
        nodes = [*self.given, *self.lookups]
        rows = {node: placeholder(f"rows {id(node)}", (count, *node.shape[1:])) for node in nodes}
        chosen = dict(zip(self.varying, self.function(count, rows), strict=True))
        return self.distribution.rewritten(lambda node: chosen.get(node, node))

    def inputs(self, rows: Array, draws: Mapping[str, Array], count: int) -> dict[str, Array]:
        values = {node: np.broadcast_to(x[:, rows], (count, len(rows), *x.shape[2:])) for node, x in self.given.items()}
        for node, (key, cells) in self.lookups.items():
            values[node] = draws[key].reshape(count, -1, *node.shape[1:])[:, cells[rows]]
        return {**draws, **{f"rows {id(node)}": x for node, x in values.items()}}


def draw_in_steps(
    circle: Sequence[Variable],
    draws: dict[str, Array],
    count: int,
    source: Callable[[Distribution, Shape], Draw],
    rng: np.random.Generator,
) -> None:
    """A cell that is not yet drawn, or never is, holds 1. No step reads it."""
    rules = [_Rule(x, term, circle, draws, count) for x in circle if x.stepping for term in x.stepping.terms]
    draws |= {variable.key: np.ones((count, *variable.node.shape)) for variable in circle}
    for step in sorted({step for rule in rules for step in rule.rows_at}):
        for rule in (rule for rule in rules if step in rule.rows_at):
            rows = rule.rows_at[step]
            if len(rows) not in rule.by_count:
                rule.by_count[len(rows)] = source(rule.on_rows(len(rows)), (len(rows), *rule.event))
            values = rule.by_count[len(rows)](rule.inputs(rows, draws, count), count, rng)
            draws[rule.variable.key].reshape(count, -1, *rule.event)[:, rule.cells[rows]] = values
