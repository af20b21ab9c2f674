"""R's functions of matrices: solve, diag, kronecker, rowSums and colSums. Each works on a batch as on one value."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, kind_of
from bayesdsl.compiler.ir.nodes import Apply, Number
from bayesdsl.compiler.ir.operator import Operator
from bayesdsl.compiler.library import matrices
from bayesdsl.compiler.library.broadcasting import lined_up
from bayesdsl.compiler.library.builder import Builder, Invocation
from bayesdsl.compiler.library.reductions import SUM
from bayesdsl.compiler.messages import of_families as say
from bayesdsl.errors import Span
from bayesdsl.graph import arrays
from bayesdsl.graph.node import Node, Shape, constant
from bayesdsl.graph.sparse import matrices as sparse

# A smaller matrix is made dense even in a precision, where it is thinned again at little cost.
_FEWEST_SPARSE_ROWS = 200


def _solved(call: Apply, shape: Shape, a: Node, b: Node | None = None) -> Node:
    if a.known and np.isfinite(a.value).all() and np.any(np.linalg.cond(a.value, 1) * np.finfo(float).eps > 1):
        raise say.singular(call.args[0].span)
    if b is None:
        return arrays.inverse(a)
    left, right = call.args
    if left.batch or not right.batch:
        a, b = lined_up(a, left.batch, call.batch), lined_up(b, right.batch, call.batch)
        return arrays.reshape(arrays.general_solve(a, b if len(right.core) == 2 else arrays.add_axis(b)), shape)
    return (arrays.matmul if len(right.core) == 2 else arrays.matvec)(arrays.inverse(a), b)


def _main_diagonal(_: Apply, shape: Shape, x: Node) -> Node:
    flat = arrays.reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1]))
    return arrays.take_last(flat, np.arange(shape[-1]) * (x.shape[-1] + 1))


def _diagonal_matrix(call: Apply, shape: Shape, x: Node) -> Node:
    """The diagonal is a vector, or one value for all of it."""
    is_vector, is_square = bool(call.args[0].core), shape[-2] == shape[-1]
    if call.options:
        return sparse.identity(shape[0]) * x
    if x.known and x.ndim == 1 and is_vector and is_square:
        return constant(np.diag(x.value))
    ones = constant(np.eye(shape[-2], shape[-1]))
    if not is_vector:
        return (arrays.add_axis(arrays.add_axis(x)) if x.shape else x) * ones
    if x.shape[-1] < shape[-1]:
        return ones * arrays.add_axis(x)
    return ones * (x if x.ndim == 1 else arrays.add_axis(x, -2))


def _kronecker(call: Apply, shape: Shape, *nodes: Node) -> Node:
    sides = []
    for node, x in zip(nodes, call.args, strict=True):
        node = arrays.reshape(node, (*node.shape[: len(x.batch)], *(dim.size if dim else 1 for dim in _sides(x))))
        is_thinned = node.known and call.options
        sides.append(sparse.from_entries(node.value) if is_thinned else lined_up(node, x.batch, call.batch))
    return arrays.reshape(sparse.kronecker(*sides), shape)


def _sums(axis: int) -> Operator:
    def code(call: Apply, shape: Shape, x: Node) -> Node:
        if (entries := sparse.known_entries(x)) is not None:
            return constant(entries.sum(axis))
        return SUM.code(call, shape, arrays.move_axis(x, axis, -1))

    return Operator("rowSums" if axis == -1 else "colSums", code, is_elementwise=False)


_SOLVE = Operator("solve", _solved, is_elementwise=False)
_MAIN_DIAGONAL = Operator("diagonal", _main_diagonal, is_elementwise=False, copies=True)
_DIAGONAL_MATRIX = Operator("diag_matrix", _diagonal_matrix, is_elementwise=False)
_KRONECKER = Operator("kronecker", _kronecker, is_elementwise=False)
_ROW_SUMS, _COLUMN_SUMS = replace(_sums(-1), neutral=0), replace(_sums(-2), neutral=0)


def _as_matrix(b: Builder, x: Expr) -> Expr:
    """A vector in each row is a matrix too."""
    return x if x.kind == "matrix" else replace(b.with_rank(x, 2), kind="matrix")


def solve(call: Invocation) -> Expr:
    b, a, span = call.builder, replace(call.builder.square(call.args[0]), kind="matrix"), call.span
    if (right := call.named("b")) is None:
        return b.apply(_SOLVE, [a], a.dims, span, "matrix", mixes=a.core)
    right = right if right.core else replace(b.with_rank(right, 1), kind="vector")
    b.inner(a, a.core[0], right, right.core[0], span)
    core = (a.core[1], *right.core[1:])
    dims = (*matrices.batch_of(b, [a, right], span), *core)
    return b.apply(_SOLVE, [a, right], dims, span, kind_of(len(core)), mixes=a.core)


def _built(call: Invocation, operator: Operator, args: list[Expr], dims: Dims, is_sparse: bool, **fields: Any) -> Expr:
    """A sparse matrix has an option that says so, and may have more elements than an array could."""
    if is_sparse and len(dims) == 2 and min(dim.size for dim in dims) >= _FEWEST_SPARSE_ROWS:
        return replace(call.builder.apply(operator, args, (), call.span, options=(True,), **fields), dims=dims)
    return call.builder.apply(operator, args, dims, call.span, **fields)


def diag_matrix(call: Invocation, is_sparse: bool = False) -> Expr:
    x = call.builder.with_core(call.args[0], 1)
    x = x if x.core else replace(x, kind="vector")
    return _built(call, _DIAGONAL_MATRIX, [x], (*x.dims, x.dims[-1]), is_sparse, kind="matrix")


def _diagonal_of(b: Builder, x: Expr, span: Span) -> Expr:
    """If the rows and the columns both have labels, each row meets the column with its label."""
    rows, columns = (x := _as_matrix(b, x)).core
    if rows.size == columns.size and all("keyed" in b.traits(dim) for dim in (rows, columns)):
        b.square(x)
    shorter = columns if columns.size < rows.size else rows
    return b.apply(_MAIN_DIAGONAL, [x], (*x.batch, shorter), span, "vector", mixes=x.core)


def diag(call: Invocation, is_sparse: bool = False) -> Expr:
    """An identity matrix from its size, a diagonal matrix from its values, or the diagonal of a matrix."""
    b, x, span = call.builder, call.named("x"), call.span
    sizes = [size for size in map(call.named, ("nrow", "ncol")) if size]
    if x and not x.dims and not sizes:
        if not x.is_data:
            raise say.diagonal_of_one_number(x.span)
        sizes, x = [x], None
    if x and (x.kind == "matrix" or (len(x.dims) > 1 and not x.core)):
        if sizes:
            raise say.size_of_a_diagonal(sizes[0].span)
        return _diagonal_of(b, x, span)
    if not sizes:
        if x is None:
            raise say.diagonal_of_nothing(span)
        return diag_matrix(call, is_sparse)
    return _sized_diagonal(call, x or Number(value=1, span=span), list(map(b.sized_dim, sizes)), is_sparse)


def _sized_diagonal(call: Invocation, x: Expr, sides: list[Dim], is_sparse: bool) -> Expr:
    if x.core and x.core[0].size != (length := min(dim.size for dim in sides)):
        raise say.diagonal_does_not_fit(x.span, x.core[0].size, length)
    dims, is_square = (*x.batch, sides[0], sides[-1]), sides[0].size == sides[-1].size
    return _built(call, _DIAGONAL_MATRIX, [x], dims, is_sparse and is_square, kind="matrix", mixes=x.core)


def _sides(x: Expr) -> tuple[Dim | None, Dim | None]:
    """Its rows and its columns. A vector is one column."""
    rows, columns = (*x.core, None, None)[:2]
    return (None, rows) if x.kind == "row vector" else (rows, columns)


def kronecker(call: Invocation, is_sparse: bool = False) -> Expr:
    b, (left, right) = call.builder, (x if x.core or not x.dims else _as_matrix(call.builder, x) for x in call.args)
    pairs = [[dim for dim in pair if dim] for pair in zip(_sides(left), _sides(right), strict=True)]
    core = tuple(Dim(int(np.prod([dim.size for dim in pair]))) for pair in pairs if pair)
    kind = "row vector" if pairs[1] and not pairs[0] else kind_of(len(core))
    dims = (*matrices.batch_of(b, [left, right], call.span), *core)
    return _built(call, _KRONECKER, [left, right], dims, is_sparse, kind=kind, mixes=(*left.core, *right.core))


def sums(call: Invocation) -> Expr:
    """rowSums and colSums."""
    b, x = call.builder, _as_matrix(call.builder, call.args[0])
    operator, (kept, summed) = (_ROW_SUMS, x.core) if call.name == "rowSums" else (_COLUMN_SUMS, x.core[::-1])
    return b.apply(operator, [x], (*x.batch, kept), call.span, "vector", mixes=(summed,))
