"""Whether an expression is affine; and a vector taken apart as a known offset plus known weights times other nodes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.dependence import copied_elements
from bayesdsl.graph.node import Node, downstream
from bayesdsl.graph.op import IN_EITHER, OPS, Array

# A node that is shared is opened once for each path to it, so the walk needs a limit.
_MOST_OPENED = 10_000


def is_affine(roots: Iterable[Node], sources: Collection[Node]) -> bool:
    """Whether the roots are affine in all the sources together, while every other input is held."""
    moving = downstream(roots, sources)
    for node in (node for node in moving if node not in sources):
        positions = [position for position, x in enumerate(node.inputs) if x in moving]
        if not any(all(position in linear for position in positions) for linear in OPS[node.op].linear):
            return False
    return True


def is_quadratic(root: Node, sources: Collection[Node]) -> bool:
    """Whether it is a polynomial of at most the second degree in the sources, while every other input is held."""
    degrees: dict[Node, int] = {}
    for node in downstream([root], sources):
        moving = {position: degrees[x] for position, x in enumerate(node.inputs) if x in degrees}
        if node in sources:
            degrees[node] = 1
        elif any(all(position in linear for position in moving) for linear in OPS[node.op].linear):
            degrees[node] = max(moving.values())
        elif node.op == "square" or OPS[node.op].linear == IN_EITHER:
            degrees[node] = moving[0] + moving.get(1, moving[0])
        if degrees.get(node, 3) > 2:
            return False
    return True


@dataclass(frozen=True, eq=False)
class AffinePiece:
    """Row i is the sum over k of weights[i, k] times the source's element index[i, k].

    Either may have one row that stands for all. With no index, row i is from the source's own row i.
    """

    source: Node
    index: Array | None
    weights: Array

    @property
    def is_dense(self) -> bool:
        """Whether every row reads the same elements."""
        return self.index is not None and len(self.index) == 1


def has_fixed_index(node: Node) -> bool:
    """Whether it is a `take` whose positions are known, and all name an element."""
    if node.op != "take" or not node.inputs[1].known or not node.size:
        return False
    positions = node.inputs[1].value
    return bool(positions.min() >= 0 and positions.max() < node.inputs[0].shape[0])


def before_rearranging(node: Node) -> Node:
    """The node as it is before any last operations that only reshape, slice or repeat it."""
    while len(node.inputs) == 1 and OPS[node.op].copies:
        node = node.inputs[0]
    return node


def picked_elements(node: Node) -> tuple[Node, Array] | None:
    """The source and the flat positions, if the node only picks elements by an index and rearranges them."""
    picking = before_rearranging(node)
    return (picking.inputs[0], copied_elements(node, picking.inputs[0])) if has_fixed_index(picking) else None


def affine_form(root: Node, may_open: Callable[[Node], bool], picks: bool = True) -> tuple[Array, list[AffinePiece]]:
    """The offset and the pieces of a vector. A node under it that may not be opened is a source.

    Without `picks`, a node that picks elements by an index is one too.
    """
    offset, pieces, pending, opened = np.zeros(1), [], [(np.ones(1), root)], 0
    with np.errstate(all="ignore"):
        while pending:
            weight, node = pending.pop()
            op, inputs, opened = node.op, node.inputs, opened + 1
            if node.known:
                offset = offset + weight * node.value
            elif node.size == 1:
                pieces.append(AffinePiece(node, np.zeros((1, 1), np.intp), weight[:, None]))
            elif opened > _MOST_OPENED or not (node is root or may_open(node)):
                pieces.append(AffinePiece(node, None, weight[:, None]))
            elif op in ("add", "sub"):
                pending += [(weight if op == "add" else -weight, inputs[1]), (weight, inputs[0])]
            elif op in ("neg", "broadcast"):
                pending.append((-weight if op == "neg" else weight, inputs[0]))
            elif op == "mul" and (inputs[0].known or inputs[1].known):
                factor, rest = inputs if inputs[0].known else inputs[::-1]
                pending.append((weight * factor.value, rest))
            elif op == "div" and inputs[1].known:
                pending.append((weight / inputs[1].value, inputs[0]))
            elif op == "matmul" and inputs[0].known:
                pieces.append(
                    AffinePiece(inputs[1], np.arange(inputs[1].size)[None], weight[:, None] * inputs[0].value)
                )
            elif (
                picks
                and op == "mul"
                and (sizes := [x.size for x in inputs]).count(1)
                and (picked := picked_elements(inputs[1 - sizes.index(1)]))
            ):
                pieces.append(AffinePiece(picked[0] * inputs[sizes.index(1)], picked[1][:, None], weight[:, None]))
            elif picks and (picked := picked_elements(node)):
                pieces.append(AffinePiece(picked[0], picked[1][:, None], weight[:, None]))
            else:
                pieces.append(AffinePiece(node, None, weight[:, None]))
    return offset, pieces


def design(pieces: list[AffinePiece], rows: int, flat: Callable[[Node], Node]) -> tuple[Node, Array, Array]:
    """For pieces with an index: one vector of all that they read, and each row's weights and positions in it.

    `flat` gives a source as a vector. Only the stretch of it that these rows read is kept.
    """
    starts, stretches = {}, list[Node]()
    for source in dict.fromkeys(piece.source for piece in pieces):
        read = np.concatenate([x.index.ravel() for x in pieces if x.source is source and x.index is not None])
        starts[source] = sum(stretch.size for stretch in stretches) - read.min()
        stretches.append(arrays.part(flat(source), int(read.min()), int(read.max()) + 1))
    parts = [np.broadcast_arrays(x.weights, x.index + starts[x.source], np.empty((rows, 1)))[:2] for x in pieces]
    weights, index = (np.hstack(columns) for columns in zip(*parts, strict=True))
    return arrays.concat(stretches), weights, index
