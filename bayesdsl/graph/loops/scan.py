"""A loop whose body is a graph. Its size does not depend on the number of steps, and its gradient is a loop too."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.gradient import gradient
from bayesdsl.graph.lazy import lax
from bayesdsl.graph.node import Node, Operand, as_node, build, literal, ordered, placeholder
from bayesdsl.graph.op import OPS, Array, Op, Shape, Traced, define
from bayesdsl.graph.substitution import Substitution

# Takes the states and this step's row of each sequence. Gives the next states, and then anything else to be kept.
Body = Callable[[list[Node], list[Node]], Sequence[Operand]]

_SERIAL = itertools.count()


def scan(
    body: Body, starts: Sequence[Operand], sequences: Sequence[Node], steps: int, backwards: bool = False
) -> list[Node]:
    """All that `body` gives, at every step, with the steps first. It is called once, and may use any other node.

    A state keeps the shape of its start. Each sequence has the steps first.
    """

    def keeping_all(states: list[Node], rows: list[Node]) -> list[Operand]:
        results = list(body(states, rows))
        results[: len(states)] = [arrays.broadcast(x, old.shape) for x, old in zip(results, states, strict=False)]
        return [*results[: len(states)], *results]

    return fold(keeping_all, starts, sequences, steps, backwards)[len(starts) :]


def fold(
    body: Body, starts: Sequence[Operand], sequences: Sequence[Node], steps: int, backwards: bool = False
) -> list[Node]:
    """As `scan`, but of the states it gives only the last."""
    first = [as_node(start) for start in starts]
    states, rows = [_fresh(x.shape) for x in first], [_fresh(x.shape[1:]) for x in sequences]
    results = [as_node(x) for x in body(states, rows)]
    results[: len(states)] = [arrays.broadcast(x, old.shape) for x, old in zip(results, states, strict=False)]
    return _closed(dict(zip(states, first, strict=True)), rows, sequences.__getitem__, results, steps, backwards)


@dataclass(frozen=True)
class Loop:
    """A loop's inputs are its starts, its sequences and what all steps share. The body names each by its position.

    Its value is one vector: the last states, and then each thing that is kept, with the steps first.
    """

    body: Plan = field(compare=False)
    key: object
    states: int
    sequences: int
    steps: int
    backwards: bool

    @functools.cached_property
    def shapes(self) -> list[Shape]:
        shapes = [self.body.steps[slot].shape for slot in self.body.outputs]
        return [*shapes[: self.states], *((self.steps, *shape) for shape in shapes[self.states :])]

    @functools.cached_property
    def edges(self) -> list[int]:
        return [0, *itertools.accumulate(map(math.prod, self.shapes))]

    def parts(self, packed: Node) -> list[Node]:
        spans = zip(self.edges, self.edges[1:], self.shapes, strict=False)
        return [arrays.reshape(arrays.part(packed, start, stop), shape) for start, stop, shape in spans]


def _fresh(shape: Shape) -> Node:
    return placeholder(f"loop {next(_SERIAL)}", shape)


def _closed(
    starts: dict[Node, Node],
    rows: list[Node],
    sequence: Callable[[int], Node],
    results: list[Node],
    steps: int,
    backwards: bool,
) -> list[Node]:
    """The loop's parts. What is the same at every step is computed outside it, and unused sequences are never made."""
    order, moving = ordered(results), {*starts, *rows}
    for node in order:
        if any(source in moving for source in node.inputs):
            moving.add(node)
    used = dict.fromkeys([*(x for node in order if node in moving for x in node.inputs), *results])
    sequences = {row: sequence(place) for place, row in enumerate(rows) if row in used}
    inputs = starts | sequences | {x: x for x in used if x not in moving and x.op != "literal"}
    inside = {x: placeholder(place, x.shape) for place, x in enumerate(inputs)}
    for node in order:
        if node in moving and node.inputs:
            inside[node] = Node(node.op, tuple(inside.get(x, x) for x in node.inputs), node.attr, node.shape)
    body = Plan([inside.get(x, x) for x in results])
    loop = Loop(body, body.key, len(starts), len(sequences), steps, backwards)
    return loop.parts(build("loop", tuple(inputs.values()), loop, (loop.edges[-1],)))


def _run(loop: Loop, *operands: Array) -> Array:
    draws = max(x.shape[-1] for x in operands)
    packed = np.empty((loop.edges[-1], draws), np.result_type(*operands))
    spans = zip(loop.edges, loop.edges[1:], loop.shapes, strict=False)
    parts = [packed[start:stop].reshape(*shape, draws) for start, stop, shape in spans]
    inputs, sequences = dict(enumerate(operands)), range(loop.states, loop.states + loop.sequences)
    states, kept = range(loop.states), list(enumerate(parts))[loop.states :]
    for step in range(loop.steps)[:: -1 if loop.backwards else 1]:
        for place in sequences:
            inputs[place] = operands[place][step]
        results = loop.body.run(inputs)
        for place in states:
            inputs[place] = results[place]
        for place, part in kept:
            part[step] = results[place]
    for place in states:
        parts[place][...] = inputs[place]
    return packed


def _traced(loop: Loop, *operands: Traced, fused: bool = False) -> Traced:
    varying = loop.states + loop.sequences

    def step(states: list[Traced], rows: list[Traced]) -> tuple[list[Traced], list[Traced]]:
        results = jax_ops.trace(loop.body, dict(enumerate([*states, *rows, *operands[varying:]])), fused)
        return results[: loop.states], results[loop.states :]

    starts, sequences = list(operands[: loop.states]), list(operands[loop.states : varying])
    last, kept = lax.scan(step, starts, sequences, loop.steps, loop.backwards)
    return lax.concatenate([lax.reshape(x, (np.size(x),)) for x in (*last, *kept)], 0)


def _opened(node: Node) -> tuple[list[Node], list[Node]]:
    """A new stand-in for each of the loop's inputs, as the body sees it, and the body's results on those."""
    loop, nodes = node.attr, list[Node]()
    sliced = range(loop.states, loop.states + loop.sequences)
    inputs = [_fresh(x.shape[1:] if place in sliced else x.shape) for place, x in enumerate(node.inputs)]
    for op, attr, slots, shape in loop.body.steps:
        sources = tuple(nodes[slot] for slot in slots)
        nodes.append(
            inputs[attr] if op == "input" else literal(attr) if op == "literal" else Node(op, sources, attr, shape)
        )
    return inputs, [nodes[slot] for slot in loop.body.outputs]


def _before_each_step(node: Node, state: int) -> Node:
    loop, start = node.attr, arrays.add_axis(node.inputs[state], 0)
    slot, kept = loop.body.outputs[state], loop.body.outputs[loop.states :]
    if slot in kept:
        after = loop.parts(node)[loop.states + kept.index(slot)]
    else:
        # It was not kept, so the loop runs again. `Plan` merges the runs that are made for the several states.
        inputs, results = _opened(node)
        body = [*results[: loop.states], *results[: loop.states]]
        after = _reclosed(node, inputs, body)[loop.states + state]
    if loop.backwards:
        return arrays.concat([arrays.part(after, 1, loop.steps, 0), start], 0)
    return arrays.concat([start, arrays.part(after, 0, loop.steps - 1, 0)], 0)


def _reclosed(node: Node, inputs: list[Node], results: list[Node]) -> list[Node]:
    loop, varying = node.attr, node.attr.states + node.attr.sequences
    shared = Substitution(dict(zip(inputs[varying:], node.inputs[varying:], strict=True)))
    starts = dict(zip(inputs[: loop.states], node.inputs, strict=False))
    rows, sequences = inputs[loop.states : varying], node.inputs[loop.states : varying]
    return _closed(starts, rows, sequences.__getitem__, [shared(x) for x in results], loop.steps, loop.backwards)


def _pullback(g: Node, node: Node, positions: list[int]) -> Iterator[Node]:
    """A loop in the other direction. Its states are the slopes for the states, and running sums for what is shared."""
    loop, (inputs, results) = node.attr, _opened(node)
    count, varying = loop.states, loop.states + loop.sequences
    if not loop.steps:
        return (loop.parts(g)[at] if at < count else arrays.broadcast(0, node.inputs[at].shape) for at in positions)
    given, weights = loop.parts(g), [_fresh(x.shape) for x in results]
    # What is kept but not used has no slope, and 0 times its own slopes might be NaN.
    live = [at for at, part in enumerate(given) if at < count or not part.known or part.value.any()]
    total = sum((arrays.sum_over(weights[at] * results[at]) for at in live), literal(0))
    sliced, summed = [at for at in positions if count <= at < varying], [at for at in positions if at >= varying]
    wanted = [*range(count), *summed, *sliced]
    slopes = dict(zip(wanted, gradient(total, [inputs[at] for at in wanted]), strict=True))
    sums = {at: _fresh(inputs[at].shape) for at in summed}
    starts = dict(zip(weights[:count], given, strict=False)) | {x: arrays.broadcast(0, x.shape) for x in sums.values()}
    # What was kept is read back and not computed again, which may spare a wide state.
    kept = {x: part for x, part in list(zip(results, loop.parts(node), strict=True))[count:] if x.inputs}
    read_back = {x: _fresh(x.shape) for x in kept}
    shared = Substitution(dict(zip(inputs[varying:], node.inputs[varying:], strict=True)) | read_back)
    body = [shared(slopes[at] + sums.get(at, 0)) for at in wanted]

    def sequence(at: int) -> Node:
        return (
            _before_each_step(node, at) if at < count else [*node.inputs[:varying], *given[count:], *kept.values()][at]
        )

    rows = [*inputs[:varying], *weights[count:], *read_back.values()]
    adjoints = _closed(starts, rows, sequence, body, loop.steps, not loop.backwards)
    return (adjoints[wanted.index(at)] for at in positions)


def _calls_out(loop: Loop, _: Shape) -> bool:
    return any(OPS[step.op].calls_out(step.attr, step.shape) for step in loop.body.steps if step.inputs)


define(
    Op(
        "loop",
        numpy=_run,
        jax=_traced,
        fused_jax=functools.partial(_traced, fused=True),
        gradient=_pullback,
        work=lambda loop, *_: loop.steps * max(loop.body.work, 1),
        calls_out=_calls_out,
        serial=True,
    )
)
