"""Rewriting a graph with some of its nodes replaced."""

from collections.abc import Mapping

from bayesdsl.graph.node import Node, build, downstream, ordered, placeholder
from bayesdsl.graph.op import OPS


def _rebuild(node: Node, inputs: tuple[Node, ...]) -> Node:
    """The node on new inputs, through the constructors that simplify."""
    simplifying = OPS[node.op].rebuild
    return simplifying(node, *inputs) if simplifying else build(node.op, inputs, node.attr, node.shape)


class Substitution:
    """Rewrites graphs with some nodes replaced. What the graphs share stays shared."""

    def __init__(self, replacements: Mapping[Node, Node] | None = None) -> None:
        self.done = dict(replacements or {})

    def __call__(self, root: Node) -> Node:
        done = self.done
        if root not in done and not root.inputs:
            return root
        for node in ordered([root], lambda node: () if node in done else node.inputs):
            if node.inputs and node not in done:
                inputs = tuple([done.get(source, source) for source in node.inputs])
                done[node] = node if inputs == node.inputs else _rebuild(node, inputs)
        return done[root]


def hoisted(root: Node, varying: Node) -> tuple[Node, dict[str, Node]]:
    """The root with an input in place of each unknown part that does not depend on `varying`, and those parts."""
    moving, stand_ins = downstream([root], {varying}), dict[Node, Node]()
    for source in (source for node in moving if node is not varying for source in node.inputs):
        if not (source.known or source in moving or source in stand_ins):
            stand_ins[source] = placeholder(f"part {len(stand_ins)}", source.shape)
    return Substitution(stand_ins)(root), {stand_in.attr: part for part, stand_in in stand_ins.items()}
