"""Integrating simulated variables out of a graph, so that an expected value has no noise of its own."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.stepping import inputs_of
from bayesdsl.distributions.continuous import LOGNORMAL, NORMAL
from bayesdsl.distributions.discrete import CATEGORICAL
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, as_node, constant, inputs_under, ordered
from bayesdsl.graph.op import OPS
from bayesdsl.graph.substitution import Substitution

_LINEAR = arrays.MOVES | {"add", "sub", "neg", "sum", "cumsum"}
_CORNERS = {"lt", "le", "eq", "floor", "sign"}
_HERMITE_POINTS = 14
# The most copies of a graph that the sums may make, all together.
_MOST_COPIES = 256

# The values to sum over, each with its weight.
Rule = list[tuple[Node, Node]]


def expectation(root: Node, variables: Sequence[Variable]) -> Node:
    """The mean of `root` over the variables, which come each after those that it depends on.

    One that cannot be integrated out stays, and so do those that it depends on: they are left to simulation.
    """
    # A sequence is always simulated, and its rules may use variables that come after it.
    kept = {node for variable in variables if variable.stepping for node in (variable.node, *inputs_of(variable))}
    copies = 1
    for variable in reversed(variables):
        path = _path(root, variable.node)
        if root not in path and variable.node not in kept:
            continue
        distribution, whole = variable.distribution, variable.node in kept or variable.structure or variable.after
        if not whole and distribution.family.mean and not distribution.is_cut and _is_affine(path):
            mean = arrays.broadcast(as_node(distribution.family.mean(*distribution.arguments)), variable.node.shape)
            root = Substitution({variable.node: mean})(root)
        elif (
            not whole
            and (rule := _rule(variable, path))
            and copies * len(rule) <= _MOST_COPIES
            and (carrier := _carrier(root, variable.node, path)) is not None
        ):
            root, copies = _summed(root, variable.node, carrier, rule), copies * len(rule)
        else:
            kept.update(inputs_under(distribution.nodes()))
    return root


def category_shares(value: Node, count: int, variables: Sequence[Variable]) -> Node:
    """For each of `count` categories, whether the value is that one; or its probability, where that is at hand."""
    own = next((v.distribution for v in variables if v.node is value), None)
    if own and own.family is CATEGORICAL and not own.is_cut:
        return arrays.broadcast(own.arguments[0], (*value.shape, count))
    return maths.equal(arrays.add_axis(value), constant(np.arange(1, count + 1)))


def _path(root: Node, source: Node) -> dict[Node, None]:
    """The nodes under the root that depend on the source."""
    path: dict[Node, None] = {}
    for node in ordered([root]):
        if node is source or any(x in path for x in node.inputs):
            path[node] = None
    return path


def _is_affine(path: dict[Node, None]) -> bool:
    for node in path:
        depends = [x in path for x in node.inputs]
        scaled = (node.op in ("mul", "matmul") and not all(depends)) or (node.op in ("div", "take") and not depends[1])
        if node.inputs and not (
            scaled or (node.op == "where" and not depends[0]) or (node.op in _LINEAR and node.op != "take")
        ):
            return False
    return True


def _carrier(root: Node, source: Node, path: dict[Node, None]) -> Node | None:
    """The one node, made only by moving the source's elements, whose row i is all of it that row i of the root uses."""
    if not source.shape:
        return source

    def along_rows(node: Node) -> list[Node]:
        return (
            [node.inputs[place] for place in OPS[node.op].rows(node) if node.inputs[place] in path]
            if node.inputs
            else []
        )

    reached = ordered([root], along_rows) if root.shape else []
    entries = [x for x in reached if x is source or sum(y in path for y in x.inputs) > len(along_rows(x))]
    if len(entries) != 1 or entries[0].ndim != 1 or source.ndim != 1:
        return None
    moved = _path(entries[0], source)
    only_moves = all(
        x is source or (x.op in arrays.MOVES and (x.op != "take" or x.inputs[1] not in moved)) for x in moved
    )
    return entries[0] if only_moves and set(inputs_under(entries)) == {source} else None


def _rule(variable: Variable, path: dict[Node, None]) -> Rule | None:
    distribution = variable.distribution
    if distribution.support.whole:
        lower, upper = distribution.range()
        if lower is None or upper is None or not (lower.known and upper.known) or np.max(upper.value) > _MOST_COPIES:
            return None
        counts = map(constant, range(math.ceil(np.min(lower.value)), math.floor(np.max(upper.value)) + 1))
        return [(x, maths.exp(distribution.log_density(arrays.broadcast(x, variable.node.shape)))) for x in counts]
    if distribution.family not in (NORMAL, LOGNORMAL) or distribution.is_cut or any(x.op in _CORNERS for x in path):
        return None
    (mean, sd), (points, weights) = distribution.arguments, np.polynomial.hermite_e.hermegauss(_HERMITE_POINTS)
    values = (mean + sd * constant(point) for point in points)
    shares = map(constant, weights / weights.sum())
    return list(zip(map(maths.exp, values) if distribution.family is LOGNORMAL else values, shares, strict=True))


def _summed(root: Node, source: Node, carrier: Node, rule: Rule) -> Node:
    def carried(values: Node) -> Node:
        return Substitution({source: arrays.broadcast(values, source.shape)})(carrier)

    # A row that holds none of the source's elements has the same term each time, so any weights that sum to 1 will do.
    is_own = constant((carried(constant(1)) - carried(constant(0))).value == 1)
    terms = []
    for value, weight in rule:
        if weight.shape:
            weight = maths.where(is_own, carried(weight), 1 / len(rule))
            weight = arrays.add_axis(weight) if root.ndim == 2 else weight
        term = Substitution({source: arrays.broadcast(value, source.shape)})(root)
        # A value that a row cannot have may make no sense there.
        terms.append(
            maths.where(maths.equal(weight, 0), 0, weight * term)
            if not weight.known or np.any(weight.value == 0)
            else weight * term
        )
    return functools.reduce(Node.__add__, terms)
