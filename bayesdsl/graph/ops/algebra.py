"""Primitives of linear algebra: products, Cholesky factors and triangular solves."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayesdsl.graph.arrays import FROM_FACTOR, STACKED, add_axis, matmul, solve, transpose
from bayesdsl.graph.backends.jax_ops import choose, product
from bayesdsl.graph.lazy import blas, lax
from bayesdsl.graph.node import Node, constant
from bayesdsl.graph.op import IN_EITHER, Array, Op, Shape, Traced, define

# Up to this size plain loops beat calls into LAPACK, and can be part of one fused kernel.
_SMALL_SOLVE = 4


# With this much arithmetic in each triangular solve, a call to BLAS for each beats a loop over the rows of all.
_LARGE_SOLVE = 8000


def _work(_: Any, shape: Shape, matrix: Shape, *others: Shape) -> int:
    return math.prod(shape) * matrix[-1] // 4


def _define_with_stacks(op: Op) -> None:
    """The primitive, and its form for inputs that are all stacks of as many matrices."""

    def numpy(attr: Any, *stacks: Array) -> Array:
        count, draws = len(stacks[0]), max(x.shape[-1] for x in stacks)
        as_draws = (np.moveaxis(np.broadcast_to(x, (*x.shape[:-1], draws)), 0, -1) for x in stacks)
        result = op.numpy(attr, *(x.reshape(*x.shape[:2], -1) for x in as_draws))
        return np.moveaxis(result.reshape(*result.shape[:2], draws, count), -1, 0)

    def traced(attr: Any, *stacks: Traced) -> Traced:
        # XLA must not be given a batch of LAPACK calls: `threads` says why.
        return lax.map(lambda matrices: op.jax(attr, *matrices), stacks)

    define(op)
    define(
        replace(
            op,
            name=STACKED + op.name,
            numpy=numpy,
            jax=traced,
            rows=lambda node: range(len(node.inputs)),
            mixes=lambda node: [[1, 2]] * len(node.inputs),
            calls_out=lambda attr, shape: True,
            serial=True,
        )
    )


def _draws_first(x: Array) -> Array:
    return np.ascontiguousarray(x.transpose(2, 0, 1))


def _matmul(_: None, a: Array, b: Array) -> Array:
    if a.shape[-1] == 1:
        return (a[..., 0] @ b.reshape(len(b), -1)).reshape(len(a), *b.shape[1:])
    if b.ndim == 2:
        return np.einsum("ijd,jd->id", a, b)
    return (_draws_first(a) @ _draws_first(b)).transpose(1, 2, 0)


def _traced_matmul(_: None, a: Traced, b: Traced) -> Traced:
    return product(a, b)


_define_with_stacks(
    Op(
        "matmul",
        numpy=_matmul,
        jax=_traced_matmul,
        gradient=[
            lambda g, _, a, b: add_axis(g) * b if g.ndim == 1 else matmul(g, transpose(b)),
            lambda g, _, a, b: matmul(transpose(a), g),
        ],
        rows=lambda node: [0],
        mixes=lambda node: [[1], [0]],
        linear=IN_EITHER,
        work=_work,
    )
)


def _traced_from_factor(_: str, lower: Traced) -> Traced:
    last = lower.ndim
    return lax.reduce_sum(lax.mul(lax.expand_dims(lower, (last - 1,)), lax.expand_dims(lower, (last - 2,))), (last,))


# For a stack of factors.
define(
    Op(
        FROM_FACTOR,
        numpy=lambda _, lower: np.einsum("...ikd,...jkd->...ijd", lower, lower),
        jax=_traced_from_factor,
        gradient=[lambda g, _, lower: matmul(g + transpose(g), lower)],
        rows=lambda node: [0],
        mixes=lambda node: [[node.ndim - 2, node.ndim - 1]],
        work=lambda _, shape, lower: math.prod(shape) * shape[-1],
    )
)


def _cholesky(_: None, x: Array) -> Array:
    stack = _draws_first(x)
    try:
        # Only the lower triangle is read, and a failure is NaN throughout.
        factors = np.linalg.cholesky(stack)
        factors[~np.isfinite(factors[:, -1, -1])] = np.nan
        return factors.transpose(1, 2, 0)
    except np.linalg.LinAlgError:
        if len(stack) == 1:
            return np.full(x.shape, np.nan)
        half = len(stack) // 2
        return np.concatenate([_cholesky(None, x[..., :half]), _cholesky(None, x[..., half:])], -1)


def _traced_cholesky(_: None, x: Traced) -> Traced:
    lower = lax.linalg.cholesky(x, symmetrize_input=False)
    return choose(lax.is_finite(lower[-1, -1]), lower, math.nan)


def _cholesky_gradient(g: Node, lower: Node, _: Node) -> Node:
    half = constant(np.tri(lower.shape[-1]) - 0.5 * np.eye(lower.shape[-1]))
    inner = matmul(transpose(lower), g) * half
    full = solve(lower, transpose(solve(lower, inner, True)), True)
    return (full + transpose(full)) * half


_define_with_stacks(
    Op(
        "cholesky",
        numpy=_cholesky,
        jax=_traced_cholesky,
        gradient=[_cholesky_gradient],
        work=_work,
        calls_out=lambda attr, shape: True,
    )
)


def _solve(transposed: bool, lower: Array, b: Array) -> Array:
    """Triangular solves, looping over whichever is fewer: matrices or rows."""
    size, matrices = len(lower), lower.shape[-1]
    if size > 8 and (matrices < size or size * b[..., 0].size > _LARGE_SOLVE):

        def by_blas(matrix: Array, right: Array) -> Array:
            # BLAS reads columns, so the transposed equation needs no copies.
            solved: Array = blas.dtrsm(1.0, matrix.T, right.reshape(size, -1).T, side=1, trans_a=int(transposed))
            return solved.T.reshape(right.shape)

        if matrices == 1 and b.size == size:
            return np.reshape(blas.dtrsv(lower[..., 0].T, b.ravel(), trans=int(not transposed)), b.shape)
        if matrices == 1:
            return by_blas(lower[..., 0], b)
        return np.stack([by_blas(lower[..., draw], b[..., draw % b.shape[-1]]) for draw in range(matrices)], -1)
    if transposed:
        lower, b = lower.transpose(1, 0, 2)[::-1, ::-1], b[::-1]
    x = np.empty((*b.shape[:-1], max(matrices, b.shape[-1])))
    for row in range(size):
        x[row] = (b[row] - np.einsum("k...,kc...->c...", lower[row, :row], x[:row])) / lower[row, row]
    return x[::-1] if transposed else x


def _traced_solve(transposed: bool, lower: Traced, b: Traced) -> Traced:
    size = len(lower)
    if size > _SMALL_SOLVE:
        return lax.linalg.triangular_solve(lower, b, left_side=True, lower=True, transpose_a=transposed)

    def entry(row: int, column: int) -> Traced:
        row, column = (column, row) if transposed else (row, column)
        return lax.slice(lower, (row, column), (row + 1, column + 1))

    solved: dict[int, Traced] = {}
    for row in reversed(range(size)) if transposed else range(size):
        rest = lax.slice_in_dim(b, row, row + 1)
        for column, x in solved.items():
            rest = lax.sub(rest, lax.mul(entry(row, column), x))
        solved[row] = lax.div(rest, entry(row, row))
    return lax.concatenate([solved[row] for row in range(size)], 0)


def _solve_gradient(g: Node, node: Node, positions: list[int]) -> Iterator[Node]:
    lower, transposed = node.inputs[0], node.attr
    through = solve(lower, g, not transposed)
    if 0 in positions:
        outer = matmul(node, transpose(through)) if transposed else matmul(through, transpose(node))
        yield outer * constant(-np.tri(lower.shape[-1]))
    if 1 in positions:
        yield through


_define_with_stacks(
    Op(
        "solve",
        numpy=_solve,
        jax=_traced_solve,
        gradient=_solve_gradient,
        mixes=lambda node: [[0, 1], [0]],
        linear=[(1,)],
        work=_work,
        calls_out=lambda attr, shape: shape[0] > _SMALL_SOLVE,
    )
)
