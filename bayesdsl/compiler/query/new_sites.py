"""A parameter's elements for new labels: drawn from its prior, or for a Gaussian process given the fitted sites."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.ir.nodes import Unknown
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.query.model import Extended, GivenSites
from bayesdsl.graph import arrays


def is_process(body: Expr) -> bool:
    """Whether a parameter is one multivariate normal vector, with nothing else asked of it."""
    if not isinstance(body, Unknown) or len(body.dims) != 1 or body.roles != ("law",):
        return False
    return bool(body.law and body.law.form.family.is_multi_normal) and not (body.structure or body.limits)


def bind_extended(_: Binding, expr: Extended, args: Sequence[Value], axes: Dims) -> Value:
    """Fresh draws for the new labels, and the given ones for the rest."""
    given, drawn = (value.node for value in args)
    for axis, size in enumerate(drawn.shape):
        if size > given.shape[axis]:
            fresh = arrays.part(drawn, given.shape[axis], size, axis)
            for later in range(axis + 1, drawn.ndim):
                fresh = arrays.part(fresh, 0, given.shape[later], later)
            given = arrays.concat([given, fresh], axis)
    return replace(args[1], node=given, span=expr.span)


def bind_given_sites(_binder: Binding, expr: GivenSites, args: Sequence[Value], axes: Dims) -> Value:
    """A joint draw plus the regression on its misses at the fitted sites, which come first."""
    given, drawn, law = args[0].node, args[1].node, args[2].distribution
    assert law
    _, lower, scales = law.arguments
    scales, fitted, size = arrays.broadcast(scales, drawn.shape), given.size, drawn.size
    misses = (given - arrays.part(drawn, 0, fitted)) / arrays.part(scales, 0, fitted)
    leading = arrays.part(lower, 0, fitted)
    scores = arrays.solve(arrays.part(leading, 0, fitted, 0), arrays.add_axis(misses))
    shift = arrays.reshape(arrays.matmul(arrays.part(leading, fitted, size, 0), scores), (size - fitted,))
    later = arrays.part(drawn, fitted, size) + arrays.part(scales, fitted, size) * shift
    return Value(arrays.concat([given, later]), axes, expr.span)
