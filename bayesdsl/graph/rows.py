"""Choosing rows of an expression by choosing rows of its data, so that the other rows are never computed."""

from collections.abc import Sequence

import numpy as np

from bayesdsl.graph.arrays import take
from bayesdsl.graph.node import Node, build, ordered
from bayesdsl.graph.numpy_ops import ELEMENTWISE


def _row_positions(node: Node) -> list[int]:
    """The inputs whose row i gives the node's row i. There are none if the node mixes rows, or is a leaf."""
    op, attr = node.op, node.attr
    if op in ELEMENTWISE or op == "broadcast":
        same_rows = (x.ndim == node.ndim and x.shape[0] == node.shape[0] for x in node.inputs)
        return [position for position, same in enumerate(same_rows) if same]
    if op == "take":
        return [1] if node.inputs[1].shape else []
    if op == "matmul" or (op == "reshape" and node.inputs[0].shape[:1] == node.shape[:1]):
        return [0]
    if op in ("sum", "slice", "cumsum", "peak", "concat") and (attr[0] if isinstance(attr, tuple) else attr) > 0:
        return list(range(len(node.inputs)))
    return []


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
            chosen[node] = build(node.op, inputs, shape if node.op in ("reshape", "broadcast") else node.attr, shape)
        else:
            chosen[node] = take(node, rows)
    return [chosen[root] for root in roots]
