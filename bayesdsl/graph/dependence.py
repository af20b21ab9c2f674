"""Which element of an input each element of an expression depends on, where there is only one."""

import functools

import numpy as np

from bayesdsl.graph.node import Node, ordered
from bayesdsl.graph.op import OPS, Array

NONE = -1


class Dependence:
    """Follows some elements of one input through a graph. They are named by their positions in the flattened input.

    Elements that meet one another, or enter an operation that is not known to keep them apart, become `entangled`.
    What is said of those may be incomplete; what is said of the others is sure.
    """

    def __init__(self, source: Node, elements: Array) -> None:
        names = np.full(source.size, NONE)
        names[elements] = elements
        self._names: dict[Node, Array | None] = {source: names.reshape(source.shape)}
        # The extra place is for NONE.
        self._entangled = np.zeros(source.size + 1, bool)

    @property
    def entangled(self) -> Array:
        return self._entangled[:-1]

    def of(self, root: Node) -> Array:
        """The element behind each of the root's, or NONE."""
        for node in ordered([root], lambda node: () if node in self._names else node.inputs):
            if node not in self._names:
                reached = any(self._names[source] is not None for source in node.inputs)
                self._names[node] = self._follow(node) if reached else None
        return self._known(root)

    def entangle(self, root: Node) -> None:
        """Gives up on every element that the root depends on."""
        self._entangled[self.of(root)] = True

    def _known(self, node: Node) -> Array:
        names = self._names[node]
        return np.broadcast_to(NONE if names is None else names, node.shape)

    def _met(self, first: Array, second: Array) -> Array:
        larger, smaller = np.maximum(first, second), np.minimum(first, second)
        clash = (smaller != NONE) & (smaller != larger)
        self._entangled[larger[clash]] = self._entangled[smaller[clash]] = True
        return np.asarray(larger)

    def _reduced(self, names: Array, axes: int | tuple[int, ...]) -> Array:
        largest = names.max(axes, keepdims=True, initial=NONE)
        self._met(names, largest)
        return np.asarray(largest)

    def _follow(self, node: Node) -> Array | None:
        op, inputs = OPS[node.op], [self._known(source) for source in node.inputs]
        if op.elementwise:
            return functools.reduce(self._met, inputs)
        if node.op == "take" and node.attr is None and node.inputs[1].known:
            return np.asarray(inputs[0][np.asarray(node.inputs[1].value, np.intp)])
        if op.copies and node.op != "take":
            return op.numpy(node.attr, *(names[..., None] for names in inputs))[..., 0]
        if node.op in ("sum", "peak", "cumsum"):
            largest = self._reduced(inputs[0], node.attr[0] if node.op == "cumsum" else node.attr)
            return largest if node.op == "cumsum" else largest.reshape(node.shape)
        if node.op == "matmul":
            rows = self._reduced(inputs[0], 1).reshape(-1, *[1] * (node.ndim - 1))
            return self._met(rows, self._reduced(inputs[1], 0))
        for names in inputs:
            self._entangled[names] = True
        return None
