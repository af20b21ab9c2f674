"""A Program to the log density of its own variables."""

from __future__ import annotations

import math

from bayesdsl import switches
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.rows.summation import Total
from bayesdsl.distributions.zero_sum import SumsToZero
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node


def new_total() -> Total:
    """An empty sum of densities, which merges alike rows."""
    return Total(64 if switches.enabled("merge_rows") else math.inf)


def natural_log_density(program: Program) -> Node:
    """The log density of the variables themselves, with no Jacobian. It is minus infinity outside their ranges."""
    total = new_total()
    for variable in program.variables:
        total.add(variable.distribution.log_density(variable.node), variable.batch_shape)
        node, size = variable.node, variable.node.shape[-1] if variable.axes else 0
        if variable.after:
            total.add(maths.where(node > variable.after.node, 0, -math.inf), node.shape)
        if isinstance(variable.structure, SumsToZero):
            total.add(maths.where(variable.structure.holds(node), 0, -math.inf), node.shape[:-1])
        if variable.structure == "ordered" and size > 1:
            rising = arrays.part(node, 0, size - 1) < arrays.part(node, 1, size)
            total.add(maths.where(rising, 0, -math.inf), rising.shape)
    for term in program.terms:
        total.add(term.density(), term.shape, merge=True)
    return total.node()
