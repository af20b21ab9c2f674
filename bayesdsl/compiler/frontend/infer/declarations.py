"""The type that the left side of a line declares, and the context that it makes for the right side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bayesdsl.compiler.frontend.infer.steps import TimedScope
from bayesdsl.compiler.frontend.infer.typer import FITTED, PLAIN, Context
from bayesdsl.compiler.ir.dims import Dim, Dims, shape_of
from bayesdsl.compiler.ir.expr import Expr, Kind, kind_of
from bayesdsl.compiler.library.broadcasting import from_cells
from bayesdsl.compiler.library.builder import check_size
from bayesdsl.compiler.messages import of_shapes as say
from bayesdsl.data.labels import as_label
from bayesdsl.syntax import tree
from bayesdsl.syntax.tree import Declaration, Expression, Name

SQUARE_TYPES = ("corr_matrix", "cov_matrix", "cholesky_factor_corr")


def is_ranked(declaration: Declaration | None) -> bool:
    """Whether the order of its elements matters."""
    return declaration is not None and declaration.kind in ("ordered", "simplex")


def declared_rank(declaration: Declaration | None) -> int:
    """The number of axes that the type itself has."""
    return len(declaration.sizes) + (declaration.kind in SQUARE_TYPES) if declaration else 0


def whole_kind(dims: Dims, declaration: Declaration | None, rank: int = 0) -> Kind:
    """The kind of a name that is used whole. Up to two axes make one vector or matrix."""
    if len(dims) == 1 and declaration and declaration.kind == "row_vector":
        return "row vector"
    return kind_of(len(dims) if len(dims) < 3 else max(rank, declared_rank(declaration)))


def declared_dims(
    scope: TimedScope, declaration: Declaration | None, indexes: Sequence[Expression], per_row: bool
) -> Dims:
    """The indexes come first, and then the type. `per_row` is for a name that is used as a value in each row."""
    dims = [_from_size(scope, index, per_row and not place) for place, index in enumerate(indexes)]
    if declaration:
        if sizes := sizes_by_label(scope, declaration, indexes, dims):
            dims.append(Dim(_greatest_size(scope, sizes)))
        else:
            dims += [_from_size(scope, x, per_row and not dims and not k) for k, x in enumerate(declaration.sizes)]
        if is_ranked(declaration) and dims[-1].column:
            dims[-1] = _with_unused_levels(scope, dims[-1], declaration.sizes[-1])
        if declaration.kind in SQUARE_TYPES:
            dims.append(dims[-1])
    if dims:
        check_size(shape_of(dims), declaration.span if declaration else indexes[0].span)
    return tuple(dims)


def _from_size(scope: TimedScope, size: Expression, per_row: bool) -> Dim:
    """A size is a number, a scalar in the data, or an index."""
    if not scope.is_data(size):
        raise say.not_a_whole_number(size.span, "a size", 1)
    if steps := scope.steps_of_index(size):
        return steps
    value = scope.typed(size, FITTED)
    return scope.labels_dim([value]) if value.dims else scope.sized_dim(value, per_row)


def _with_unused_levels(scope: TimedScope, dim: Dim, index: Expression) -> Dim:
    column = scope.describe(scope.typed(index, FITTED))
    levels = tuple(map(as_label, column.levels or ())) if column.is_ranked else ()
    return Dim(len(levels), "labels", dim.column, levels) if len(levels) > dim.size else dim


def sizes_by_label(
    scope: TimedScope, declaration: Declaration | None, indexes: Sequence[Expression], dims: Sequence[Dim]
) -> Expr | None:
    """For a type such as ordered[m[item]], the size of each label's vector."""
    uses_label = [
        not isinstance(x, Name) and any(y in indexes for y in tree.names(x))
        for x in (declaration.sizes if declaration else ())
    ]
    if not declaration or not any(uses_label) or not scope.is_data(size := declaration.sizes[uses_label.index(True)]):
        return None
    sizes = from_cells(scope, scope.number(size, context_of(scope, indexes, None, dims)))
    if sizes.dims and (declared_rank(declaration) > 1 or declaration.kind == "sum_to_zero"):
        raise say.no_sizes_by_label(size.span, declaration.kind)
    return sizes if sizes.dims else None


def _greatest_size(scope: TimedScope, sizes: Expr) -> int:
    numbers = scope.describe(sizes, complete=True).numbers
    if numbers[0] < 1 or (numbers % 1).any():
        raise say.not_a_whole_number(sizes.span, "a size", 1)
    return int(numbers[-1])


def context_of(
    scope: TimedScope, indexes: Sequence[Expression], declaration: Declaration | None, dims: Sequence[Dim | None]
) -> Context:
    """On the right of a[g] or vector[g]:a, a column has one value for each g; on that of z[g, h], one for each pair."""
    written = indexes or (declaration.sizes[:1] if declaration else ())
    labelled = {
        index.text: dim
        for index, dim in zip(written, dims, strict=False)
        if isinstance(index, Name) and dim and dim.column
    }
    if not labelled or sum(isinstance(x, Name) and x.text in labelled for x in written) > len(labelled):
        return PLAIN
    if len(labelled) > 1:
        return Context(grid=scope.grid(tuple(labelled.values())))
    ((group, labels),) = labelled.items()
    return replace(PLAIN, group=group, labels=labels, loops=bool(indexes) and len(dims) > 1)
