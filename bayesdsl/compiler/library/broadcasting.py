"""How the operands of an elementwise operation meet: by the identity of their dimensions, at any rank.

Scalars meet anything. Batches meet batches, and cores meet cores. An array over some labels meets one that has those
labels among its axes. Nothing is recycled. `lined_up` does to graphs what the other functions decide for types.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, Kind, SomeExpr, kind_of
from bayesdsl.compiler.ir.nodes import Apply
from bayesdsl.compiler.ir.operator import Operator
from bayesdsl.compiler.library.builder import Builder
from bayesdsl.errors import Span
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, Shape


class Layout(NamedTuple):
    """The type of a result."""

    dims: Dims
    kind: Kind


def places_among(dims: Dims, target: Dims, has_batch: bool = False) -> list[int]:
    """The axis of `target` along which each of `dims` runs.

    A dimension that the target has twice is the first of them for a batch, and otherwise the last.
    """
    count = len(dims)
    if not count or dims == target or (dims == target[-count:] and not (has_batch and dims[0] is target[0])):
        return list(range(len(target) - count, len(target)))
    places: list[int] = []
    for dim in dims:
        places.append(next(place for place, own in enumerate(target) if own is dim and place not in places))
    return places


def lined_up(node: Node, dims: Dims, target: Dims, has_batch: bool = False) -> Node:
    """The node with its leading axes, which are `dims`, placed so that it broadcasts along `target`."""
    count, places = len(dims), places_among(dims, target, has_batch)
    if places == list(range(len(target) - count, len(target))):
        return node
    order = sorted(range(count), key=places.__getitem__)
    node = arrays.permute(node, [*order, *range(count, node.ndim)])
    sizes = dict(zip(sorted(places), node.shape, strict=False))
    return arrays.reshape(node, (*(sizes.get(k, 1) for k in range(min(places), len(target))), *node.shape[count:]))


def _broadcast(call: Apply, shape: Shape, x: Node) -> Node:
    return arrays.broadcast(lined_up(x, call.args[0].dims, call.dims, bool(call.args[0].batch)), shape)


def _reshaped(_: Apply, shape: Shape, x: Node) -> Node:
    return arrays.reshape(x, shape)


BROADCAST = Operator("broadcast", _broadcast, is_elementwise=False, copies=True, repeats=True)
# Between an array over the factors of a grid, and one over its cells.
TO_CELLS = Operator("to_cells", _reshaped, is_elementwise=False, copies=True, repeats=True)
FROM_CELLS = Operator("from_cells", _reshaped, is_elementwise=False, copies=True, repeats=True)


def elementwise(b: Builder, operator: Operator, operands: Sequence[Expr], span: Span) -> Apply:
    return each(b, Apply, operands, span, operator=operator)


def each(b: Builder, node: type[SomeExpr], operands: Sequence[Expr], span: Span, **fields: Any) -> SomeExpr:
    """An expression that works element by element."""
    if len(operands) == 1:
        return b.make(node, operands, b.dims(operands[0]), span, operands[0].kind, **fields)
    if grid := next((x.dims[0] for x in operands if x.dims and x.dims[0].factors), None):
        operands = [to_cells(b, x, grid) for x in operands]
    dims, kind = meet(b, operands, span)
    if len(dims) == 2 and kind != "matrix" and b.same(*dims):
        # A vector over the rows would otherwise be taken for one within each of them.
        operands = [replace(x, kind="scalar") if len(x.dims) == 1 else x for x in operands]
    return b.make(node, operands, dims, span, kind, **fields)


def meet(b: Builder, operands: Sequence[Expr], span: Span, by_position: bool = False) -> Layout:
    """The type of an elementwise result. It merges the dimensions that meet."""
    shaped = [x for x in operands if x.dims]
    if len(shaped) < 2:
        return Layout(b.dims(shaped[0]), shaped[0].kind) if shaped else Layout((), "scalar")
    widest = max(shaped, key=lambda x: len(x.dims))
    if len(widest.dims) > 1:
        shaped = [x for x in shaped if x is widest or not _has_labels_of(b, x, widest)]
    leader = max(shaped, key=lambda x: len(x.batch))
    batch, widths = leader.batch, [x.core[0] for x in shaped if x.batch and x.core]
    owner, core = None, tuple[Dim, ...]()
    for x in shaped:
        shared = len(x.batch) or _axes_along(b, x, batch, widths)
        for own, other in zip(_met_by(b, batch, x), x.dims[:shared], strict=False):
            b.require_same(leader, own, x, other, span)
        if (dims := x.dims[shared:]) and owner is None:
            owner, core = x, dims
        elif dims and owner:
            pairs = zip(core, dims, strict=False)
            if len(dims) != len(core) or not all(b.unify(one, other, by_position) for one, other in pairs):
                raise b.mismatch(owner, x, span)
    is_row = not batch and all(x.kind == "row vector" for x in shaped)
    return Layout(tuple([b.refreshed(dim) for dim in (*batch, *core)]), "row vector" if is_row else kind_of(len(core)))


def _met_by(b: Builder, batch: Dims, x: Expr) -> Dims:
    """The axes of a batch along which an operand runs. Data with no labels passes over the axes that have them."""
    first, plain = b.find(x.dims[0]), tuple(dim for dim in batch if b.find(dim).kind == "fixed")
    is_unlabelled = first.kind == "rows" and b.traits(first).isdisjoint(("keyed", "owned", "observed", "per row"))
    return plain if is_unlabelled and 0 < len(x.batch) == len(plain) < len(batch) else batch


def _has_labels_of(b: Builder, x: Expr, widest: Expr) -> bool:
    """Whether each of its axes is of labels, and is exactly one of the other's."""
    roots, others = [b.find(dim) for dim in x.dims], [b.find(dim) for dim in widest.dims]
    return len(set(roots)) == len(roots) and all(dim.kind == "labels" and others.count(dim) == 1 for dim in roots)


def _axes_along(b: Builder, x: Expr, batch: Dims, widths: Sequence[Dim]) -> int:
    """How many leading axes of a whole vector or matrix run along a batch, as those of a column do."""
    if not batch:
        return 0
    dim, loop = b.find(x.dims[0]), b.find(batch[0])
    if len(x.dims) == 1 and dim is not loop:
        # In X[i, ]*b, b goes with the columns even if X happens to have as many rows.
        is_free = dim.kind == "fixed" and "per row" not in b.traits(dim)
        if any(b.same(dim, width) or (is_free and dim.size == width.size) for width in widths):
            return 0
        b.note_if_doubtful(x)
    if loop.kind == "labels":
        runs_along = dim.kind == "labels" and dim.labels == loop.labels
    else:
        runs_along = dim is loop or (b.is_per_row(dim) and (b.is_per_row(loop) or dim.size == loop.size))
    return min(len(batch), len(x.dims)) if runs_along else 0


def by_row(b: Builder, x: Expr) -> Expr:
    """The expression as a batch, if its first axis runs over rows."""
    runs_along = x.dims and not x.batch and b.is_per_row(x.dims[0])
    return replace(x, kind=kind_of(len(x.dims) - 1)) if runs_along else x


def to_cells(b: Builder, x: Expr, grid: Dim, rank: int = 0) -> Expr:
    """An array over some or all of a grid's factors, with a value for each cell. Anything else stays as it is.

    Its last `rank` axes make one value, and so are none of the factors.
    """
    factors = grid.factors
    if len(x.dims) <= rank or x.dims[0].factors:
        return x
    if len(x.dims) - rank >= len(factors) > 1 and not _has_labels_of(b, x, replace(x, dims=factors)):
        pairs = list(zip(x.dims, factors, strict=False))
        if any(own.size != factor.size for own, factor in pairs) or not all(b.unify(*pair) for pair in pairs):
            return x
    elif _has_labels_of(b, x, replace(x, dims=factors)):
        x = b.apply(BROADCAST, [x], factors, x.span)
    else:
        return x
    core = x.dims[len(factors) :]
    return b.apply(TO_CELLS, [x], (grid, *core), x.span, kind_of(len(core)), is_text=x.is_text)


def from_cells(b: Builder, x: Expr) -> Expr:
    """An array over a grid's cells, as a batch over its factors. Anything else stays as it is."""
    if not (x.dims and x.dims[0].factors):
        return x
    dims = (*x.dims[0].factors, *x.dims[1:])
    return b.apply(FROM_CELLS, [x], dims, x.span, kind_of(len(x.dims) - 1), is_text=x.is_text)
