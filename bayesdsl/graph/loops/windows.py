"""Long sums of like terms, such as a weighted window of lags, as one sum along a new last axis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.analysis.affine import before_rearranging, picked_elements
from bayesdsl.graph.analysis.dependence import copied_elements
from bayesdsl.graph.node import Node, apply, constant, ordered
from bayesdsl.graph.substitution import Substitution

# A shorter sum is as quick term by term.
_FEWEST_TERMS = 16
# For a node of each term, those nodes side by side; or None if that would save nothing.
Joiner = Callable[[Sequence[Node]], Node | None]


def _side_by_side(nodes: Sequence[Node], join: Joiner) -> Node | None:
    first = nodes[0]
    if all(node is first for node in nodes):
        return arrays.add_axis(first) if first.shape else first
    if any(node.shape != first.shape for node in nodes):
        return None
    if all(node.known for node in nodes):
        values = np.stack([node.value for node in nodes], -1)
        return _side_by_side([first], join) if np.all(values == values[..., :1]) else constant(values)
    if first.op in ("mul", "where") and all(node.op == first.op for node in nodes):
        inputs = [_side_by_side(operands, join) for operands in zip(*(node.inputs for node in nodes), strict=True)]
        joined = [x for x in inputs if x is not None]
        return apply(first.op, *joined) if len(joined) == len(inputs) else None
    return join(nodes) if first.shape else arrays.stack(nodes)


def _summed_at_once(terms: Sequence[Node], join: Joiner) -> Node | None:
    """None unless the terms are many, and differ only in weights and in what `join` can put side by side."""
    joined = _side_by_side(terms, join) if len(terms) >= _FEWEST_TERMS and terms[0].ndim == 1 else None
    return None if joined is None else arrays.sum_over(arrays.broadcast(joined, (terms[0].size, len(terms))), -1)


def picked_together(nodes: Sequence[Node]) -> Node | None:
    """One lookup for many in a solved recursion. Those in an unknown stay apart, to show what depends on what."""
    picks = [picked for node in nodes if (picked := picked_elements(node))]
    if len(picks) < len(nodes) or len({before_rearranging(source) for source, _ in picks}) > 1:
        return None
    if (solution := before_rearranging(picks[0][0])).op not in ("loop", "recurrence"):
        return None
    positions = [copied_elements(source, solution).ravel()[elements] for source, elements in picks]
    return arrays.take(arrays.reshape(solution, (solution.size,)), np.stack(positions, -1))


def with_long_sums_joined(root: Node, join: Joiner) -> Node:
    """The same value, with each chain of additions that can be summed at once."""
    nodes, done = ordered([root]), {}
    inner = {node.inputs[0] for node in nodes if node.op == "add"}
    for node in (node for node in nodes if node.op == "add" and node not in inner):
        terms, rest = [], node
        while rest.op == "add":
            rest, term = rest.inputs
            terms.append(term)
        # Terms of another kind may come before and after those that are alike.
        terms = [rest, *terms[::-1]]
        kinds = [(x.op, *(y.op for y in x.inputs if not y.known)) for x in terms]
        usual = max(set(kinds), key=kinds.count)
        alike = [x for x, kind in zip(terms, kinds, strict=True) if kind == usual]
        if (total := _summed_at_once(alike, join)) is not None:
            others = [x for x, kind in zip(terms, kinds, strict=True) if kind != usual]
            done[node] = functools.reduce(Node.__add__, others, total)
    return Substitution(done)(root)
