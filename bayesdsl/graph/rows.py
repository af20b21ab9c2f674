"""Choosing rows of an expression by choosing rows of its data, so that the other rows are never computed."""

from collections.abc import Sequence

import numpy as np

from bayesdsl.graph.arrays import take
from bayesdsl.graph.node import Node, build, ordered
from bayesdsl.graph.op import OPS


def _row_positions(node: Node) -> Sequence[int]:
    """The inputs whose row i gives the node's row i. There are none if the node mixes rows, or is a leaf."""
    return OPS[node.op].rows(node) if node.inputs else ()


def _row_inputs(node: Node) -> list[Node]:
    return [node.inputs[position] for position in _row_positions(node)]


def row_sources(roots: Sequence[Node]) -> list[Node]:
    """The nodes in which one row of the roots differs from another."""
    return [node for node in ordered(roots, _row_inputs) if node.op != "broadcast" and not _row_positions(node)]


def select_rows(roots: Sequence[Node], rows: np.ndarray) -> list[Node]:
    chosen: dict[Node, Node] = {}
    for node in ordered(roots, _row_inputs):
        positions = _row_positions(node)
        if positions or node.op == "broadcast":
            inputs = tuple(chosen[x] if position in positions else x for position, x in enumerate(node.inputs))
            shape = (len(rows), *node.shape[1:])
            chosen[node] = build(node.op, inputs, shape if OPS[node.op].attr_is_shape else node.attr, shape)
        else:
            chosen[node] = take(node, rows)
    return [chosen[root] for root in roots]
