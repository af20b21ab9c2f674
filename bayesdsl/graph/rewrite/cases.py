"""An expression for each of several cases, in which some of its inputs have known values.

A few cases are best written out one by one, since each then simplifies. Many share one graph, on a new first axis.
"""

from collections.abc import Mapping

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.dependence import DependenceSets, TooManyDependencies
from bayesdsl.graph.node import Node, apply, build, constant, inputs_under, literal, ordered, placeholder
from bayesdsl.graph.op import OPS, Array
from bayesdsl.graph.substitution import Substitution

_TESTS = ("lt", "le", "eq")
_MOST_TESTS = 3


def bare(node: Node) -> Node:
    """The node without the repeats that broadcasting would restore."""
    while node.op == "broadcast":
        node = node.inputs[0]
    if node.op == "constant" and node.size and np.all(node.value == (first := node.value.flat[0])):
        return literal(first) if first in (0, 1) else constant(first) if node.shape else node
    return node


def _on(node: Node, inputs: list[Node]) -> Node:
    return Substitution(dict(zip(node.inputs, inputs, strict=True)))(node)


def _simplified(node: Node, inputs: list[Node]) -> Node:
    op, lean = OPS[node.op], [bare(x) for x in inputs]
    if node.op == "take" and lean[1].known and not lean[1].shape and 0 <= lean[1].value < inputs[0].shape[0]:
        return arrays.pick(inputs[0], int(lean[1].value), 0)
    if op.copies and node.op not in ("take", "concat") and not lean[0].shape:
        return lean[0]
    if node.op == "take" and inputs[1].known and not lean[0].shape and not arrays.take(*inputs).attr:
        return lean[0]
    if not op.elementwise:
        return _on(node, inputs)
    if node.op == "where" and lean[0].known and not lean[0].shape:
        return lean[1] if lean[0].value else lean[2]
    if node.op == "mul":
        return literal(0) if any(x.is_literal(0) for x in lean) else _same_or(node, lean[0] * lean[1])
    if node.op in ("add", "sub"):
        return _same_or(node, lean[0] + lean[1] if node.op == "add" else lean[0] - lean[1])
    return _same_or(node, op.rebuild(node, *lean) if op.rebuild else apply(node.op, *lean))


def _same_or(node: Node, other: Node) -> Node:
    return node if (other.op, other.inputs) == (node.op, node.inputs) else other


class Simplifier:
    """Rewrites graphs so that nothing is computed for each element that is the same for all, or multiplied by 0."""

    def __init__(self) -> None:
        self._done: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        done = self._done
        for node in ordered([root], lambda node: () if node in done else node.inputs):
            if node not in done:
                result = _simplified(node, [done[x] for x in node.inputs]) if node.inputs else node
                done[node] = result = (
                    node if node.op == "broadcast" == result.op else arrays.broadcast(result, node.shape)
                )
                done.setdefault(result, result)
        return done[root]


def _compact(node: Node) -> Node:
    """Known values with a length of 1 along each axis but the first on which they do not vary."""
    if not node.known:
        return node
    value = node.value
    for axis in range(1, value.ndim):
        first = value.take([0], axis)
        value = first if np.all(value == first) else value
    return constant(value)


def side_by_side(root: Node, values: Mapping[Node, Array]) -> Node:
    """The root with a first axis of cases, given some inputs' values with that axis."""
    if (split := _as_choice(root, values)) is not None:
        return split
    done = {node: _compact(constant(by_case)) for node, by_case in values.items()}
    count = len(next(iter(values.values())))
    for node in ordered([root]):
        if any(source in done for source in node.inputs):
            done[node] = _compact(_for_all_cases(node, done, count))
    return arrays.broadcast(done.get(root, root), (count, *root.shape))


def _as_choice(root: Node, values: Mapping[Node, Array]) -> Node | None:
    """If all that a case decides is a few tests in each row, as change points do, the rest is computed a few times."""
    tests = [x for x in ordered([root]) if x.op in _TESTS and not any(y.op in _TESTS for y in ordered(x.inputs))]
    tests = [x for x in tests if x.shape == root.shape and x is not root and set(inputs_under([x])) <= values.keys()]
    marked = Substitution(dict.fromkeys(tests, stand_in := placeholder("test", root.shape)))(root)
    if not (tests and values.keys().isdisjoint(inputs_under([marked])) and _goes_by_row(marked, stand_in)):
        return None
    # Tests that are the same, or opposite, are one: each is its mask's number, and whether it agrees with that.
    masks, roles, simplify = list[Array](), {}, Simplifier()
    for test in tests:
        holds = side_by_side(test, values).value != 0
        place = next((k for k, mask in enumerate(masks) if not np.ptp((mask == holds).view(np.uint8))), len(masks))
        if place == len(masks):
            masks.append(holds)
        roles[test] = place, masks[place][0, 0] == holds[0, 0]
    if len(masks) > _MOST_TESTS:
        return None
    known = list(map(constant, masks))

    def choice(*sides: bool) -> Node:
        if len(sides) < len(masks):
            return apply("where", known[len(sides)], choice(*sides, True), choice(*sides, False))
        fixed = {test: constant(np.full(test.shape, sides[place] == same)) for test, (place, same) in roles.items()}
        return simplify(Substitution(fixed)(root))

    return choice()


def _goes_by_row(root: Node, source: Node) -> bool:
    rows = np.arange(root.size)
    try:
        return root.ndim == 1 and bool(np.all(DependenceSets({source: rows}).of(root) == rows[:, None]))
    except TooManyDependencies:
        return False


def _for_all_cases(node: Node, done: Mapping[Node, Node], count: int) -> Node:
    """The nodes in `done` have one more axis than their originals, and may leave repeats implicit."""
    op, first = node.op, node.inputs[0]

    def lined_up(x: Node) -> Node:
        return arrays.reshape(done[x], (count, *[1] * (node.ndim - x.ndim), *done[x].shape[1:])) if x in done else x

    def full(x: Node) -> Node:
        return arrays.broadcast(done.get(x, x), (count, *x.shape))

    if OPS[op].elementwise:
        operands = list(map(lined_up, node.inputs))
        result = apply(op, *operands)
        for x in (
            by_case
            for x, by_case in zip(node.inputs, operands, strict=True)
            if op == "mul" and x in done and by_case.known
        ):
            # A slope may be infinite at 0, and must not come back through the product as NaN.
            result = result if result.known or x.value.all() else apply("where", x, result, 0)
        return result
    if op == "broadcast":
        return lined_up(first)
    if op == "take" and first not in done:
        return arrays.take(first, done[node.inputs[1]])
    if OPS[op].copies and op != "concat" and done[first].size == count and node.attr != arrays.MAY_MISS:
        return arrays.reshape(done[first], (count, *[1] * node.ndim))
    if op == "take":
        index, length = node.inputs[1], first.shape[0]
        starts = constant(length * np.arange(count).reshape(count, *[1] * index.ndim))
        positions = apply("where", (full(index) >= 0) * (full(index) < length), full(index) + starts, -1)
        return arrays.take(arrays.reshape(full(first), (count * length, *first.shape[1:])), positions)
    if op == "reshape":
        return arrays.reshape(full(first), (count, *node.shape))
    if op == "matmul" and first not in done and node.ndim == 1:
        return arrays.matmul(full(node.inputs[1]), arrays.transpose(first))
    if op in ("sum", "peak", "concat", "slice", "cumsum"):
        # The cases come first, so each axis that the operation names moves on by one.
        if op == "sum":
            attr = tuple(axis + 1 for axis in node.attr)
        elif op in ("slice", "cumsum"):
            attr = (node.attr[0] + 1, *node.attr[1:])
        else:
            attr = node.attr + 1
        return build(op, tuple(map(full, node.inputs)), attr, (count, *node.shape))
    inputs = {x: full(x) for x in node.inputs if x in done}
    cases = (Substitution({x: arrays.pick(by_case, k, 0) for x, by_case in inputs.items()})(node) for k in range(count))
    return arrays.stack(list(cases), 0)
