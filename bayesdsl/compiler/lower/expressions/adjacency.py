"""Binding the priors that sum to 0: dicar with its map, and a distribution on a sum_to_zero vector."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.ir.expr import Expr
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_space as say
from bayesdsl.data.columns import SparseMatrix
from bayesdsl.distributions.areal import Map
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.zero_sum import SUM_TO_ZERO, SumsToZero, ZeroSumNormal, normal_given_sum
from bayesdsl.errors import Span
from bayesdsl.graph.node import Shape


def on_map(expr: Expr, args: Sequence[Value], axes: Dims) -> Distribution:
    return Distribution(read_map(expr, args, axes).form(), (args[1].usable(),))


def read_map(expr: Expr, args: Sequence[Value], axes: Dims) -> Map:
    """The diagonal is ignored, since an area is no distance from itself."""
    matrix, scale = args
    if len(axes) != 1 or scale.axes:
        raise say.one_map(expr.span)
    if not (matrix.node.known or matrix.column):
        raise say.unknown_map(matrix.span)
    values, names, size = matrix.node.value, axes[0].names(), matrix.node.shape[0]
    if isinstance(matrix.column, SparseMatrix):
        rows, columns = (values := matrix.column.entries).nonzero()
    else:
        rows, columns = np.divmod(np.flatnonzero(values != 0), size)
    rows, columns = rows[rows != columns], columns[rows != columns]
    weights, mirrored = (values[at] if len(rows) else np.zeros(0) for at in ((rows, columns), (columns, rows)))
    if (bad := weights < 0).any():
        raise say.negative_weight(matrix.span, names[rows[bad][0]], names[columns[bad][0]])
    if (bad := ~np.isclose(weights, mirrored, rtol=1e-8, atol=0)).any():
        raise say.one_sided(matrix.span, names[rows[bad][0]], names[columns[bad][0]])
    if size > 3 and len(weights) == size * (size - 1) and np.ptp(weights):
        raise say.distances_as_map(matrix.span)
    once = rows < columns
    return Map(size, rows[once], columns[once], weights[once])


def with_zero_sum(
    prior: Distribution, structure: str | None, shape: Shape, span: Span
) -> tuple[Distribution, str | None]:
    """A parameter's prior and structure, once the prior is taken as given the sum."""
    if isinstance(prior.family, ZeroSumNormal):
        if structure not in (None, SUM_TO_ZERO):
            raise say.other_type(span, structure)
        return prior, prior.family.zero_sum
    if structure != SUM_TO_ZERO:
        return prior, structure
    if prior.family.is_normal and not prior.is_cut:
        form = normal_given_sum(shape[-1])
        return Distribution(form, prior.arguments), form.family.support.structure
    # The chance of the sum is then a constant, which can be left out.
    if not prior.is_fixed or prior.support.whole or prior.range() != (None, None):
        raise say.cannot_sum_to_zero(span)
    return prior, SumsToZero(np.zeros(shape[-1], int))
