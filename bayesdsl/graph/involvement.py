"""Which elements of some inputs each element of an expression depends on, where there are only a few."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesdsl.graph.node import Node, ordered
from bayesdsl.graph.op import OPS, Array

NOTHING = -1
# More elements than this have too many combinations for any use.
MOST_INVOLVED = 24


class Crowded(Exception):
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
    if (width := int(counts.max(initial=0))) > MOST_INVOLVED:
        raise Crowded(sets.reshape(-1, sets.shape[-1])[counts.argmax(), :width])
    return sets[..., :width]


def pooled(sets: Array, axes: Sequence[int]) -> Array:
    """The unions along some axes, which are kept with a length of 1."""
    shape = [1 if axis in axes else size for axis, size in enumerate(sets.shape[:-1])]
    return distinct(np.moveaxis(sets, axes, range(-len(axes), 0)).reshape(*shape, -1)) if sets.size else sets


def _union(parts: Sequence[Array], shape: tuple[int, ...]) -> Array:
    parts = [np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts]
    filled = [part for part in parts if part.shape[-1]] or parts[:1]
    if all(np.array_equal(part, filled[0]) for part in filled[1:]):
        return filled[0]
    return distinct(np.concatenate(filled, -1))


def _everything(sets: Array) -> Array:
    return distinct(np.unique(sets))


class Involvement:
    """`numbers` names each element of the inputs to follow. The sets may be too large, but are never too small."""

    def __init__(self, numbers: Mapping[Node, Array]) -> None:
        self._sets: dict[Node, Array | None] = {node: own[..., None] for node, own in numbers.items()}

    def of(self, root: Node) -> Array:
        """The root's shape, and a last axis for the set."""
        for node in ordered([root], lambda node: () if node in self._sets else node.inputs):
            if node not in self._sets:
                reached = any(self._sets[source] is not None for source in node.inputs)
                self._sets[node] = self._follow(node) if reached else None
        return self._known(root)

    def _known(self, node: Node) -> Array:
        sets = self._sets[node]
        return np.zeros((*node.shape, 0), int) if sets is None else sets

    def _follow(self, node: Node) -> Array:
        op, inputs, shape = OPS[node.op], [self._known(source) for source in node.inputs], node.shape
        if op.elementwise:
            return _union(inputs, shape)
        if node.op == "take":
            (x, index), positions = inputs, node.inputs[1]
            if positions.known and node.attr is None:
                return x[np.asarray(positions.value, np.intp)]
            index = index.reshape(*positions.shape, *[1] * (x.ndim - 2), index.shape[-1])
            return _union([pooled(x, [0])[0], index], shape)
        if op.copies:
            width = max(sets.shape[-1] for sets in inputs)
            pads = [[(0, 0)] * (sets.ndim - 1) + [(0, width - sets.shape[-1])] for sets in inputs]
            return op.numpy(
                node.attr, *(np.pad(x, pad, constant_values=NOTHING) for x, pad in zip(inputs, pads, strict=True))
            )
        if node.op == "sum":
            sets = pooled(inputs[0], node.attr)
            return sets.reshape(*shape, sets.shape[-1])
        if node.op in ("peak", "cumsum"):
            return _union([pooled(inputs[0], [node.attr[0] if node.op == "cumsum" else node.attr])], shape)
        if node.op == "matmul":
            rows = pooled(inputs[0], [1])
            return _union([rows if node.ndim == 2 else rows[:, 0], pooled(inputs[1], [0])], shape)
        if node.op == "solve":
            return _union([_everything(inputs[0]), pooled(inputs[1], [0])], shape)
        by_row, parts = op.rows(node), []
        for position, sets in enumerate(inputs):
            own = pooled(sets, range(1, sets.ndim - 1)) if position in by_row else _everything(sets)
            parts.append(own.reshape(len(own), *[1] * (node.ndim - 1), own.shape[-1]) if position in by_row else own)
        return _union(parts, shape)
