"""Which elements of some inputs each element of an expression depends on, where there are only a few."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bayesdsl.graph.node import Node, ordered
from bayesdsl.graph.op import OPS, Array, Shape

NOTHING = -1
# More elements than this have too many combinations for any use.
MOST_DEPENDENCIES = 24


class TooManyDependencies(Exception):
    """One element depends on too many. The argument has their numbers."""


def distinct(sets: Array) -> Array:
    """Sets lie along the last axis: in falling order, filled up with NOTHING, and no wider than need be."""
    if sets.shape[-1] == 2:
        high, low = np.maximum(sets[..., 0], sets[..., 1]), np.minimum(sets[..., 0], sets[..., 1])
        sets = np.stack([high, np.where(low == high, NOTHING, low)], -1)
    elif sets.shape[-1] > 2:
        sets = -np.sort(-sets, -1)
        sets[..., 1:][sets[..., 1:] == sets[..., :-1]] = NOTHING
        sets = -np.sort(-sets, -1)
    counts = (sets != NOTHING).sum(-1)
    if (width := int(counts.max(initial=0))) > MOST_DEPENDENCIES:
        raise TooManyDependencies(sets.reshape(-1, sets.shape[-1])[counts.argmax(), :width])
    return sets[..., :width]


def pooled(sets: Array, axes: Sequence[int], tidy: Callable[[Array], Array] = distinct) -> Array:
    """The unions along some axes, which are kept with a length of 1."""
    shape = [1 if axis in axes else size for axis, size in enumerate(sets.shape[:-1])]
    if not sets.size:
        return np.zeros((*shape, 0), int)
    return tidy(np.moveaxis(sets, axes, range(-len(axes), 0)).reshape(*shape, -1))


def _widened(sets: Array, width: int) -> Array:
    lacking = width - sets.shape[-1]
    return np.concatenate([sets, np.full((*sets.shape[:-1], lacking), NOTHING)], -1) if lacking else sets


class DependenceSets:
    """Finds the set of input elements on which each element of an expression depends.

    `numbers` names each element of the inputs to follow. The sets may be too large, but are never too small.
    """

    def __init__(self, numbers: Mapping[Node, Array]) -> None:
        self._sets: dict[Node, Array | None] = {node: labels[..., None] for node, labels in numbers.items()}

    def of(self, root: Node) -> Array:
        """The root's shape, and a last axis for the set."""
        for node in ordered([root], lambda node: () if node in self._sets else node.inputs):
            if node not in self._sets:
                reached = any(self._sets[source] is not None for source in node.inputs)
                self._sets[node] = self._follow(node) if reached else None
        return self._known(root)

    def element_of(self, root: Node) -> Array:
        """The highest number in the set of each of the root's elements, or NOTHING."""
        return np.asarray(self.of(root).max(-1, initial=NOTHING))

    def _known(self, node: Node) -> Array:
        sets = self._sets[node]
        return np.zeros((*node.shape, 0), int) if sets is None else sets

    def _tidied(self, sets: Array) -> Array:
        return distinct(sets)

    def _union(self, parts: Sequence[Array], shape: Shape) -> Array:
        parts = [np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts]
        filled = [part for part in parts if part.shape[-1]] or parts[:1]
        if all(np.array_equal(part, filled[0]) for part in filled[1:]):
            return filled[0]
        return self._tidied(np.concatenate(filled, -1))

    def _follow(self, node: Node) -> Array | None:
        op, inputs = OPS[node.op], [self._known(source) for source in node.inputs]
        if op.elementwise:
            return self._union(inputs, node.shape)
        if node.op == "take":
            return self._taken(node, *inputs)
        if op.copies:
            width = max(sets.shape[-1] for sets in inputs)
            return op.numpy(node.attr, *(_widened(sets, width) for sets in inputs)) if width else None
        parts = []
        for position, sets in enumerate(inputs):
            if op.mixes:
                union = pooled(sets, axes := op.mixes(node)[position], self._tidied)
                parts.append(union.squeeze(tuple(axes)) if union.ndim > node.ndim + 1 else union)
            elif position in op.rows(node):
                union = pooled(sets, range(1, sets.ndim - 1), self._tidied)
                parts.append(union.reshape(len(union), *[1] * (node.ndim - 1), union.shape[-1]))
            else:
                parts.append(self._tidied(np.unique(sets)))
        return self._union(parts, node.shape)

    def _taken(self, node: Node, x: Array, index: Array) -> Array:
        positions = node.inputs[1]
        if not positions.known:
            index = index.reshape(*positions.shape, *[1] * (x.ndim - 2), index.shape[-1])
            return self._union([pooled(x, [0], self._tidied)[0], index], node.shape)
        if node.attr is None:
            return x[np.asarray(positions.value, np.intp)]
        # A position that names no element gets one more row, of empty sets.
        rows = np.where((positions.value >= 0) & (positions.value < len(x)), positions.value, len(x))
        return np.asarray(np.concatenate([x, np.full((1, *x.shape[1:]), NOTHING)])[rows.astype(np.intp)])


def flat_positions(source: Node) -> Array:
    """The flat position of each of a node's elements, in its shape."""
    return np.arange(source.size).reshape(source.shape)


class Dependence(DependenceSets):
    """Follows some elements of one input, or all, where each stays by itself. They are named by their flat positions.

    Elements that meet one another become `entangled`. Only what is said of the others is sure to be complete.
    """

    def __init__(self, source: Node, elements: Array | None = None) -> None:
        numbers = flat_positions(source)
        super().__init__(
            {source: numbers if elements is None else np.where(np.isin(numbers, elements), numbers, NOTHING)}
        )
        # The extra place is for NOTHING.
        self._entangled = np.zeros(source.size + 1, bool)

    @property
    def entangled(self) -> Array:
        return self._entangled[:-1]

    def entangle(self, root: Node) -> None:
        """Gives up on every element that the root depends on."""
        self._entangled[self.of(root)] = True

    def _tidied(self, sets: Array) -> Array:
        largest = sets.max(-1, keepdims=True, initial=NOTHING)
        self._entangled[sets[((sets != NOTHING) & (sets != largest)).any(-1)]] = True
        return np.asarray(largest)


def only_copies(node: Node) -> bool:
    """Whether it copies elements of its inputs from places that are known."""
    return bool(node.inputs) and OPS[node.op].copies and (node.op != "take" or node.inputs[1].known)


class _Copies(DependenceSets):
    def _follow(self, node: Node) -> Array | None:
        return super()._follow(node) if only_copies(node) else None


def copied_elements(root: Node, source: Node) -> Array:
    """The flat position in the source of which each of the root's elements is a mere copy, or NOTHING."""
    return _Copies({source: flat_positions(source)}).element_of(root)
