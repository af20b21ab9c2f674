"""Reverse-mode differentiation, from graph to graph.

A gradient that is itself a graph runs in NumPy with no compilation, and reaches JAX as plain operations that
are quick to trace. The tests hold every rule to JAX's own differentiation.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bayesdsl.graph import arrays
from bayesdsl.graph.arrays import broadcast, reshape, sum_over
from bayesdsl.graph.node import Node, Shape, literal, ordered
from bayesdsl.graph.op import OPS


def reduce_to(g: Node, full: Shape, shape: Shape) -> Node:
    """Undoes the broadcasting of `shape` to `full`. Both g and the result may leave repeated values implicit."""
    if shape == full:
        return g
    if not shape and g.shape == full:
        return sum_over(g)
    padding = len(full) - len(shape)
    spread = [axis for axis, size in enumerate(full) if axis < padding or shape[axis - padding] != size]
    sizes = (1,) * (len(full) - g.ndim) + g.shape
    repeats = math.prod(full[axis] for axis in spread if sizes[axis] == 1)
    summed = [axis - len(full) for axis in spread if sizes[axis] != 1]
    kept = tuple(1 if axis in spread else size for axis, size in enumerate(sizes))[padding:]
    g = sum_over(g, *summed) if summed else g
    return repeats * (reshape(g, kept) if g.shape else g)


def _join_slices(slices: list[tuple[Any, Node]], shape: Shape) -> Iterator[Node]:
    """The gradients of an array's slices, laid end to end in as few layers as their overlaps allow."""
    pending: dict[Any, Node] = {}
    for where_from, g in sorted(slices, key=lambda pair: pair[0]):
        pending[where_from] = pending[where_from] + g if where_from in pending else g
    while pending:
        axis, filled, pieces = next(iter(pending))[0], 0, []
        for along, start, stop in list(pending):
            if along == axis and start >= filled:
                pieces += [arrays.zeros(shape, axis, start - filled)] if start > filled else []
                pieces.append(pending.pop((along, start, stop)))
                filled = stop
        pieces += [arrays.zeros(shape, axis, shape[axis] - filled)] if shape[axis] > filled else []
        yield arrays.concat(pieces, axis)


def _flowing(node: Node, active: set[Node]) -> list[int]:
    """The positions of the active inputs to which a gradient flows."""
    rules = OPS[node.op].gradient
    if callable(rules):
        return [position for position, x in enumerate(node.inputs) if x in active]
    return [position for position, rule in enumerate(rules) if rule and node.inputs[position] in active]


def _shares(g: Node, node: Node, positions: list[int]) -> Iterable[Node]:
    op = OPS[node.op]
    g = g if op.implicit_repeats else broadcast(g, node.shape)
    if callable(op.gradient):
        return op.gradient(g, node, positions)
    shares = [rule(g, node, *node.inputs) for position in positions if (rule := op.gradient[position])]
    if op.elementwise and node.shape:
        return [
            reduce_to(share, node.shape, node.inputs[at].shape) for share, at in zip(shares, positions, strict=True)
        ]
    return shares


def gradient(output: Node, wrt: Sequence[Node]) -> list[Node]:
    """The derivatives of the sum of `output` with respect to each of the nodes."""
    order, active = ordered([output]), set(wrt)
    flows: dict[Node, list[int]] = {}
    for node in order:
        if not active.isdisjoint(node.inputs) and (positions := _flowing(node, active)):
            flows[node] = positions
            active.add(node)
    adjoints: dict[Node, Node] = {output: literal(1)}
    sliced: dict[Node, list[tuple[Any, Node]]] = {}
    for node in reversed(order):
        if node in sliced:
            adjoints[node] = sum(_join_slices(sliced.pop(node), node.shape), adjoints.get(node, literal(0)))
        if node not in adjoints or node not in flows:
            continue
        for position, share in zip(flows[node], _shares(adjoints[node], node, flows[node]), strict=True):
            source = node.inputs[position]
            if node.op == "slice":
                sliced.setdefault(source, []).append((node.attr, share))
            else:
                adjoints[source] = adjoints[source] + share if source in adjoints else share
    return [broadcast(adjoints.get(node, literal(0)), node.shape) for node in wrt]
