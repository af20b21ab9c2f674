"""Simulating some outcomes of a multivariate normal line, given the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims
from bayesdsl.compiler.lower.binding import Binding
from bayesdsl.compiler.lower.values import Value
from bayesdsl.compiler.messages import of_modifiers
from bayesdsl.compiler.query.model import GivenOthers
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import constant


def observed_patterns(parts: Sequence[Value], shape: tuple[int, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each set of the parts that is observed together in some rows, and those rows."""
    seen = np.stack([np.broadcast_to(~np.isnan(part.node.value), shape) for part in parts], -1)
    patterns = np.unique(seen.reshape(-1, len(parts)), axis=0)
    return [(np.flatnonzero(pattern), np.asarray((seen == pattern).all(-1))) for pattern in patterns if pattern.any()]


def bind_given_others(_binder: Binding, expr: GivenOthers, args: Sequence[Value], axes: Dims) -> Value:
    """A joint draw plus the regression on its misses of the observed parts is a draw given those parts."""
    draw, law, *others = args
    if not law.distribution or not law.distribution.family.is_multi_normal:
        raise of_modifiers.only_normal_informs(expr.span)
    (_, lower, scales), size = law.distribution.arguments, draw.node.shape[-1]
    scales = arrays.broadcast(scales, (*scales.shape[:-1], size))
    moved = draw.node
    for seen, rows in observed_patterns(others[::2], draw.node.shape[:-1]):
        places, misses, partial = np.array(expr.places)[seen], [], expr.partial
        if np.isin(partial, places).all():
            seen, places = seen[~np.isin(places, partial)], places[~np.isin(places, partial)]
        if not len(seen):
            continue
        for place, k in zip(places, seen, strict=True):
            # A matrix's row is at fault for any gap in it, but this part of it is known.
            part = replace(others[2 * k], faults=tuple(x for x in others[2 * k].faults if not x.missing_from))
            residual = constant(np.nan_to_num(part.check(rows).node.value)) - others[2 * k + 1].check(rows).usable()
            misses.append((residual - arrays.pick(draw.node, place)) / arrays.pick(scales, place))
        across = arrays.matmul(
            arrays.transpose(arrays.take_last(arrays.transpose(lower), places)), arrays.transpose(lower)
        )
        root = arrays.cholesky(arrays.take_last(across, places))
        slopes = arrays.solve(root, arrays.solve(root, across), True)
        shift = sum((arrays.add_axis(miss) * arrays.pick(slopes, k, -2) for k, miss in enumerate(misses)), constant(0))
        moved = maths.where(constant(rows[..., None]), draw.node + scales * shift, moved)
    return replace(draw, node=moved)
