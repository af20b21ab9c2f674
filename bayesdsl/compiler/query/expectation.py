"""Integrating simulated variables out of a graph, so that an expected value has no noise of its own."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.lower.program import Variable
from bayesdsl.compiler.lower.sequences.stepping import inputs_of
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.analysis.affine import is_affine
from bayesdsl.graph.analysis.dependence import NOTHING, Dependence
from bayesdsl.graph.node import Node, as_node, constant, downstream, inputs_under
from bayesdsl.graph.op import OPS
from bayesdsl.graph.substitution import Substitution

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
        path = downstream([root], {variable.node})
        if root not in path and variable.node not in kept:
            continue
        distribution, whole = variable.distribution, variable.node in kept or variable.structure or variable.after
        if not whole and distribution.family.mean and not distribution.is_cut and is_affine([root], {variable.node}):
            mean = arrays.broadcast(as_node(distribution.family.mean(*distribution.arguments)), variable.node.shape)
            root = Substitution({variable.node: mean})(root)
        elif (
            not whole
            and (rule := _rule(variable, path))
            and copies * len(rule) <= _MOST_COPIES
            and (elements := _elements(root, variable.node)) is not None
        ):
            root, copies = _summed(root, variable.node, elements, rule), copies * len(rule)
        else:
            kept.update(inputs_under(distribution.nodes()))
    return root


def category_shares(value: Node, count: int, variables: Sequence[Variable]) -> Node:
    """For each of `count` categories, whether the value is that one; or its probability, where that is at hand."""
    law = next((v.distribution for v in variables if v.node is value), None)
    if law and law.family.categories == "unordered" and not law.is_cut:
        return arrays.broadcast(law.arguments[0], (*value.shape, count))
    if law and law.family.categories:
        each = [maths.exp(law.log_density(arrays.broadcast(constant(k + 1), value.shape))) for k in range(count)]
        return arrays.stack([arrays.broadcast(x, value.shape) for x in each])
    return maths.equal(arrays.add_axis(value), constant(np.arange(1, count + 1)))


def _elements(root: Node, source: Node) -> np.ndarray | None:
    """The one element of the source on which each of the root's depends, or NOTHING; None if any depends on more."""
    if not source.shape:
        return np.zeros((), int)
    elements = (dependence := Dependence(source)).element_of(root)
    if dependence.entangled.any():
        return None
    # Where all of a row uses one element, a weight for each row will do.
    by_row = elements.max(tuple(range(1, root.ndim)), keepdims=True, initial=NOTHING)
    return np.asarray(by_row if np.all((elements == by_row) | (elements == NOTHING)) else elements)


def _rule(variable: Variable, path: dict[Node, None]) -> Rule | None:
    distribution = variable.distribution
    if distribution.family.in_sets:
        return None
    if distribution.support.whole and not distribution.support.rank:
        lower, upper = distribution.range()
        if lower is None or upper is None or not (lower.known and upper.known) or np.max(upper.value) > _MOST_COPIES:
            return None
        counts = map(constant, range(math.ceil(np.min(lower.value)), math.floor(np.max(upper.value)) + 1))
        return [(x, maths.exp(distribution.log_density(arrays.broadcast(x, variable.node.shape)))) for x in counts]
    family, jumps = distribution.family, any(x.inputs and OPS[x.op].jumps for x in path)
    if not (family.of_log or family).is_normal or distribution.is_cut or jumps:
        return None
    (mean, sd), (points, weights) = distribution.arguments, np.polynomial.hermite_e.hermegauss(_HERMITE_POINTS)
    values = (mean + sd * constant(point) for point in points)
    shares = map(constant, weights / weights.sum())
    return list(zip(map(maths.exp, values) if family.of_log else values, shares, strict=True))


def _summed(root: Node, source: Node, elements: np.ndarray, rule: Rule) -> Node:
    def carried(weight: Node) -> Node:
        if elements.size == source.size and np.array_equal(elements.ravel(), np.arange(source.size)):
            return arrays.reshape(weight, elements.shape)
        taken = arrays.take(arrays.reshape(weight, (source.size,)), np.maximum(elements, 0))
        # A row that uses none of the elements has the same term each time, so any weights that sum to 1 will do.
        return maths.where(constant(elements != NOTHING), taken, 1 / len(rule))

    terms = []
    for value, weight in rule:
        weight = carried(arrays.broadcast(weight, source.shape)) if weight.shape else weight
        term = Substitution({source: arrays.broadcast(value, source.shape)})(root)
        # A value that a row cannot have may make no sense there.
        terms.append(
            maths.where(maths.equal(weight, 0), 0, weight * term)
            if not weight.known or np.any(weight.value == 0)
            else weight * term
        )
    return functools.reduce(Node.__add__, terms)
