"""The graph's nodes. An operation on known values is done at once, so data-only expressions fold away."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from bayesdsl.graph.op import OPS, Shape

Item = TypeVar("Item")


class Node:
    """An array expression. Nodes compare by identity.

    Leaves are of three kinds. An "input" is given at each evaluation. A "constant" is data or a number that the
    user wrote: compiled code takes it as an argument. A "literal" is a number in one of our own formulas: it is
    part of the structure, and the only kind whose value may simplify an expression.
    """

    __slots__ = ("attr", "inputs", "op", "shape", "value")
    __array_ufunc__ = None

    def __init__(self, op: str, inputs: tuple[Node, ...], attr: Any, shape: Shape, value: Any = None) -> None:
        self.op, self.inputs, self.attr, self.shape, self.value = op, inputs, attr, shape, value

    @property
    def known(self) -> bool:
        return self.value is not None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_literal(self, number: float) -> bool:
        return self.op == "literal" and self.attr == number

    def __repr__(self) -> str:
        return f"<{self.op} {self.shape}>"

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value")

    def __add__(self, other: Operand) -> Node:
        other = as_node(other)
        return other if self.is_literal(0) else self if other.is_literal(0) else apply("add", self, other)

    def __sub__(self, other: Operand) -> Node:
        other = as_node(other)
        return self if other.is_literal(0) else -other if self.is_literal(0) else apply("sub", self, other)

    def __mul__(self, other: Operand) -> Node:
        other = as_node(other)
        for factor, rest in ((self, other), (other, self)):
            if factor.op == "literal" and abs(factor.attr) == 1:
                return rest if factor.attr == 1 else -rest
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Node:
        other = as_node(other)
        return self if other.is_literal(1) else apply("div", self, other)

    def __neg__(self) -> Node:
        return self.inputs[0] if self.op == "neg" else apply("neg", self)

    def __radd__(self, other: Operand) -> Node:
        return as_node(other) + self

    def __rsub__(self, other: Operand) -> Node:
        return as_node(other) - self

    def __rmul__(self, other: Operand) -> Node:
        return as_node(other) * self

    def __rtruediv__(self, other: Operand) -> Node:
        return as_node(other) / self

    def __lt__(self, other: Operand) -> Node:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply("le", other, self)


Operand = Node | float


def literal(number: float) -> Node:
    return Node("literal", (), float(number), (), np.float64(number))


def constant(value: Any) -> Node:
    array = np.asarray(value, dtype=float)
    return Node("constant", (), None, array.shape, array)


def placeholder(name: str | int, shape: Shape) -> Node:
    """An input, whose value is given under this name at each evaluation."""
    return Node("input", (), name, shape)


def as_node(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else literal(operand)


def apply(op: str, *operands: Operand) -> Node:
    """An elementwise primitive, broadcasting as NumPy does."""
    inputs = tuple([operand if isinstance(operand, Node) else literal(operand) for operand in operands])
    shape: Shape = ()
    for node in inputs:
        if node.shape and node.shape != shape:
            shape = np.broadcast_shapes(shape, node.shape) if shape else node.shape
    return build(op, inputs, None, shape)


def build(op: str, inputs: tuple[Node, ...], attr: Any, shape: Shape) -> Node:
    """A node, or its value if that of every input is known."""
    for node in inputs:
        if node.value is None:
            return Node(op, inputs, attr, shape)
    return _folded(op, inputs, attr, shape)


@np.errstate(all="ignore")
def _folded(op: str, inputs: tuple[Node, ...], attr: Any, shape: Shape) -> Node:
    if OPS[op].elementwise:
        value = OPS[op].numpy(*[node.value for node in inputs])
    else:
        value = OPS[op].numpy(attr, *[node.value[..., None] for node in inputs])[..., 0]
    if not shape and all(node.op == "literal" for node in inputs):
        return literal(float(value))
    return constant(value)


def ordered(roots: Iterable[Item], inputs_of: Callable[[Item], Sequence[Item]] | None = None) -> list[Item]:
    """The nodes, or other items, under the roots, each after its inputs. Iterative, since a long sum is deep."""
    order: list[Item] = []
    seen: set[Item] = set()
    path: list[Item] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                if sources := inputs_of(node) if inputs_of else node.inputs:  # type: ignore[attr-defined]
                    path.append(node)
                    pending.append(iter(sources))
                    break
                order.append(node)
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def downstream(roots: Iterable[Node], sources: Collection[Node]) -> dict[Node, None]:
    """The sources that are under the roots and the nodes that depend on them, each after its inputs."""
    moving: dict[Node, None] = {}
    for node in ordered(roots, lambda node: () if node in sources else node.inputs):
        if node in sources or any(x in moving for x in node.inputs):
            moving[node] = None
    return moving


def inputs_under(roots: Iterable[Node]) -> list[Node]:
    """The inputs on which the roots depend."""
    return [node for node in ordered(roots) if node.op == "input"]
