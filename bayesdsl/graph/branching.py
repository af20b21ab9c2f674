"""A choice between two expressions, each of which may be undefined where it is not chosen."""

from collections.abc import Callable

from bayesdsl.graph.maths import where
from bayesdsl.graph.node import Node, apply, ordered
from bayesdsl.graph.op import OPS, is_elementwise


def branch(test: Node, yes: Node, no: Node) -> Node:
    """`where`, but a NaN in the branch that is not taken cannot reach the gradient, as 0 times NaN would."""
    return where(test, _shielded(yes, lambda x: where(test, x, 1)), _shielded(no, lambda x: where(test, 1, x)))


def _shielded(root: Node, shield: Callable[[Node], Node]) -> Node:
    """The root, with a shield on each unknown that flows into an operation whose result may not be finite."""
    rebuilt: dict[Node, Node] = {}
    for node in ordered([root], lambda node: node.inputs if is_elementwise(node.op) else ()):
        if is_elementwise(node.op) and (not OPS[node.op].total or any(x in rebuilt for x in node.inputs)):
            inputs = (rebuilt[x] if x in rebuilt else x if x.known else shield(x) for x in node.inputs)
            rebuilt[node] = apply(node.op, *inputs)
    return rebuilt.get(root, root)
