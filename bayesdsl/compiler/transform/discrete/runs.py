"""The totals of many cases that each cut the rows into a few runs, as change points do, from running sums."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, constant, literal

Array = np.ndarray


def totals_of_runs(piece: Node) -> Node | None:
    """Each case's total over the rows, for a piece that is cases by rows.

    None unless known tests choose among vectors, and each case takes each vector in one run of rows.
    """
    if not _is_choice(piece):
        return None
    leaves, tests = [], dict[Node, Array]()
    for leaf, mask in _leaves(piece, np.ones(piece.shape, bool), tests):
        if leaf.ndim != 1:
            return None
        leaves.append((leaf, mask))
    # Each test holds in ever more cases along the rows, or in ever fewer.
    shares = [test.sum(0) - test.sum(0).mean() for test in tests.values()]
    order = np.argsort(sum(x if x @ shares[0] >= 0 else -x for x in shares), kind="stable")
    total = literal(0)
    for leaf, mask in ((leaf, mask[:, order]) for leaf, mask in leaves if mask.any()):
        starts, counts = mask.argmax(1), mask.sum(1)
        if not np.array_equal(np.where(counts, len(order) - mask[:, ::-1].argmax(1), 0), starts + counts):
            return None
        total += _sums(arrays.take(arrays.broadcast(leaf, order.shape), order), starts, counts)
    return arrays.add_axis(total)


def _is_choice(node: Node) -> bool:
    return node.op == "where" and node.ndim == 2 and node.inputs[0].known


def _leaves(node: Node, mask: Array, tests: dict[Node, Array]) -> Iterator[tuple[Node, Array]]:
    """Each branch, and where it is taken. It fills in the tests."""
    if not _is_choice(node):
        yield node, mask
        return
    test = tests[node.inputs[0]] = np.broadcast_to(node.inputs[0].value != 0, mask.shape)
    yield from _leaves(node.inputs[1], mask & test, tests)
    yield from _leaves(node.inputs[2], mask & ~test, tests)


def _sums(x: Node, starts: Array, counts: Array) -> Node:
    """The sum of x over each run. None is a difference of two sums, which an impossible row would spoil."""
    zero = constant([0])
    if np.all((starts + counts == x.size) | (counts == 0)):
        return arrays.take(arrays.concat([arrays.cumsum(x, backwards=True), zero]), x.size - counts)
    firsts, line = np.unique(starts, return_inverse=True)
    from_each = maths.where(constant(firsts[:, None] <= np.arange(x.size)), x, 0) if firsts.any() else x
    running = arrays.concat([zero, arrays.reshape(arrays.cumsum(from_each), (from_each.size,))])
    return arrays.take(running, np.where(counts, line * x.size + starts + counts, 0))
