"""Choosing rows of an expression by choosing rows of its data, so that the other rows are never computed."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np

from bayesdsl.graph.arrays import take
from bayesdsl.graph.backends.plan import Plan, with_draws_last
from bayesdsl.graph.node import Node, build, downstream, ordered, placeholder
from bayesdsl.graph.op import OPS, Array

# A block of rows under all the draws has about this many elements, which keeps it in the cache.
_BLOCK_ELEMENTS = 1 << 15


def _row_positions(node: Node) -> Sequence[int]:
    """The inputs whose row i gives the node's row i. There are none if the node mixes rows, or is a leaf."""
    return OPS[node.op].rows(node) if node.inputs else ()


def _row_inputs(node: Node) -> list[Node]:
    return [node.inputs[position] for position in _row_positions(node)]


def row_sources(roots: Sequence[Node]) -> list[Node]:
    """The nodes in which one row of the roots differs from another."""
    return [node for node in ordered(roots, _row_inputs) if node.op != "broadcast" and not _row_positions(node)]


def keeps_rows_apart(roots: Sequence[Node], sources: Collection[Node]) -> bool:
    """Whether row i of the roots depends on no other row of the sources."""
    moving = downstream(roots, sources)
    return all(
        position in _row_positions(node)
        for node in moving
        if node not in sources
        for position, x in enumerate(node.inputs)
        if x in moving
    )


def _on_rows(
    roots: Sequence[Node], count: int, source: Callable[[Node], Node], whole: Callable[[Node], Node] = lambda x: x
) -> list[Node]:
    """The roots for `count` rows, given those rows of each source. `whole` replaces what all the rows share."""
    chosen: dict[Node, Node] = {}
    for node in ordered(roots, _row_inputs):
        positions = _row_positions(node)
        if positions or node.op == "broadcast":
            inputs = tuple(chosen[x] if place in positions else whole(x) for place, x in enumerate(node.inputs))
            shape = (count, *node.shape[1:])
            chosen[node] = build(node.op, inputs, shape if OPS[node.op].attr_is_shape else node.attr, shape)
        else:
            chosen[node] = source(node)
    return [chosen[root] for root in roots]


def select_rows(roots: Sequence[Node], rows: np.ndarray) -> list[Node]:
    """The roots in these rows only."""
    return _on_rows(roots, len(rows), lambda node: take(node, rows))


class RowFunction:
    """The roots as a function of a few rows at a time, for when some nodes under them change from call to call."""

    def __init__(self, roots: Sequence[Node], changing: Collection[Node]) -> None:
        moving = downstream(roots, changing)
        reached = ordered(roots, lambda node: _row_inputs(node) if node in moving and node not in changing else ())
        # What the rows read that never changes. A call is handed its rows, and those of the changing nodes.
        self.given = [node for node in reached if node not in moving]
        stand_ins = {node: placeholder("", node.shape) for node in reached if node not in moving or node in changing}
        self._behind = {stand_in: node for node, stand_in in stand_ins.items()}
        # A node may be read both by rows and whole, so only the first kind of use is replaced.
        for node in (node for node in reached if node in moving and node not in changing):
            places = _row_positions(node)
            inputs = (stand_ins.get(x, x) if place in places else x for place, x in enumerate(node.inputs))
            stand_ins[node] = Node(node.op, tuple(inputs), node.attr, node.shape)
        self._roots = [stand_ins.get(root, root) for root in roots]

    def __call__(self, count: int, rows: Mapping[Node, Node]) -> list[Node]:
        return _on_rows(self._roots, count, lambda node: rows[self._behind.get(node, node)])


def in_row_blocks(
    roots: Sequence[Node], rows: Array, draws: Mapping[str, Array], count: int
) -> Iterator[tuple[Array, list[Array]]]:
    """Some of the rows at a time, and the roots' values there with the draws last. `draws` have the draws first.

    What the rows share is computed once, so the time is that of one pass however many blocks there are.
    """
    sources: dict[Node, Node] = {}
    shared: dict[Node, Node] = {}

    def plan_for(length: int) -> Plan:
        def source(node: Node) -> Node:
            sources[node] = placeholder(f"rows {id(node)}", (length, *node.shape[1:]))
            return sources[node]

        def whole(node: Node) -> Node:
            return node if node.known else shared.setdefault(node, placeholder(f"whole {id(node)}", node.shape))

        return Plan(_on_rows(roots, length, source, whole))

    widest = max(math.prod(node.shape[1:]) for node in ordered(roots, _row_inputs))
    step = max(1, _BLOCK_ELEMENTS // (count * max(widest, 1)))
    plans = {length: plan_for(length) for length in (len(rows) % step or step, step)}
    nodes = list(sources | shared)
    values = dict(zip(nodes, with_draws_last(nodes, draws, count), strict=True))
    inputs = {stand_in.attr: values[node] for node, stand_in in shared.items()}
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        inputs |= {stand_in.attr: values[node][block] for node, stand_in in sources.items()}
        yield block, [np.broadcast_to(x, (*x.shape[:-1], count)) for x in plans[len(block)].run(inputs)]
