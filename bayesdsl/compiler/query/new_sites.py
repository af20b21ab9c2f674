"""New sites of a Gaussian process, which are drawn given the fitted ones."""

from __future__ import annotations

from bayesdsl.compiler.ir import expr as ops
from bayesdsl.compiler.ir.expr import Expr, Operator
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.multivariate import MULTI_NORMAL
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node

# Its arguments are the draws at the fitted sites, a fresh draw at all the sites, and that draw's law.
GIVEN_SITES = Operator("given sites")


def is_process(body: Expr) -> bool:
    """Whether a parameter is one multivariate normal vector, with nothing else asked of it."""
    if body.op is not ops.UNKNOWN or len(body.dims) != 1 or len(body.args) != 1:
        return False
    law = body.args[0]
    return law.op is ops.LAW and law.attr.form.family is MULTI_NORMAL and not (body.attr.structure or body.attr.limits)


def given_sites(given: Node, drawn: Node, law: Distribution) -> Node:
    """A joint draw plus the regression on its misses at the fitted sites, which come first."""
    _, lower, scales = law.arguments
    scales, fitted, size = arrays.broadcast(scales, drawn.shape), given.size, drawn.size
    misses = (given - arrays.part(drawn, 0, fitted)) / arrays.part(scales, 0, fitted)
    leading = arrays.part(lower, 0, fitted)
    scores = arrays.solve(arrays.part(leading, 0, fitted, 0), arrays.add_axis(misses))
    shift = arrays.reshape(arrays.matmul(arrays.part(leading, fitted, size, 0), scores), (size - fitted,))
    return arrays.concat([given, arrays.part(drawn, fitted, size) + arrays.part(scales, fitted, size) * shift])
