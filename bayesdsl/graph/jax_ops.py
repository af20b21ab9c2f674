"""Each primitive in JAX, and the tracing of a plan. `lax` is used directly because it traces several times faster."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from bayesdsl.graph import gamma
from bayesdsl.graph.node import Shape
from bayesdsl.graph.plan import Plan

Traced = Any

# Below these sizes plain loops beat calls into BLAS and LAPACK, and can be part of one fused kernel.
_SMALL_PRODUCT = 20_000
_SMALL_SOLVE = 4


def _as_float(test: Traced) -> Traced:
    return lax.convert_element_type(test, np.float64)


def choose(test: Traced, yes: Traced, no: Traced) -> Traced:
    """`jnp.where`, for operands of one rank or none."""
    shape = np.broadcast_shapes(np.shape(test), np.shape(yes), np.shape(no))
    return lax.select(_spread(test, shape) if np.ndim(test) else test, _spread(yes, shape), _spread(no, shape))


def _spread(x: Traced, shape: Shape) -> Traced:
    return x if np.shape(x) == shape else lax.broadcast_in_dim(x, shape, range(len(shape) - np.ndim(x), len(shape)))


def _softplus(x: Traced) -> Traced:
    return lax.add(lax.max(x, 0.0), lax.log1p(lax.exp(lax.min(x, lax.neg(x)))))


_ELEMENTWISE: dict[str, Callable[..., Traced]] = {
    **{name: getattr(lax, name) for name in (
        "add", "sub", "mul", "div", "neg", "pow", "square", "exp", "log", "log1p", "expm1", "sqrt", "abs", "sign",
        "floor", "sin", "cos", "tan", "tanh", "atan2", "max", "min", "logistic",
    )},
    "lt": lambda a, b: _as_float(lax.lt(a, b)),
    "le": lambda a, b: _as_float(lax.le(a, b)),
    "eq": lambda a, b: _as_float(lax.eq(a, b)),
    "where": lambda test, yes, no: choose(lax.ne(test, 0.0), yes, no),
    "softplus": _softplus,
    "lgamma": lambda x: gamma.lgamma(x, lax.log), "digamma": lambda x: gamma.digamma(x, lax.log),
    "trigamma": gamma.trigamma,
    "ndtr": special.ndtr, "log_ndtr": lambda x: special.log_ndtr(x, series_order=8), "ndtri": special.ndtri,
    "gammainc": special.gammainc, "gammaincc": special.gammaincc, "betainc": special.betainc,
}  # fmt: skip


def _cumsum(attr: tuple[int, bool], x: Traced) -> Traced:
    axis, backwards = attr
    if x.ndim == 1 and x.size <= 32:
        return small_product(np.tri(x.size).T if backwards else np.tri(x.size), x)
    return lax.cumsum(x, axis, reverse=backwards)


def _positions(index: Traced) -> Traced:
    return lax.convert_element_type(index, np.int32)


def _take(_: None, x: Traced, index: Traced) -> Traced:
    offsets = tuple(range(index.ndim, index.ndim + x.ndim - 1))
    numbers = lax.GatherDimensionNumbers(offsets, collapsed_slice_dims=(0,), start_index_map=(0,))
    starts = lax.reshape(_positions(index), (*index.shape, 1))
    return lax.gather(x, starts, numbers, (1, *x.shape[1:]), mode="promise_in_bounds")


def _scatter(size: int, x: Traced, index: Traced) -> Traced:
    numbers = lax.ScatterDimensionNumbers(tuple(range(index.ndim, x.ndim)), (0,), (0,))
    starts = lax.reshape(_positions(index), (*index.shape, 1))
    zeros = lax.full((size, *x.shape[index.ndim :]), 0.0)
    return lax.scatter_add(zeros, starts, x, numbers, mode="promise_in_bounds")


def _scatter_by_loop(size: int, x: Traced, index: Traced) -> Traced:
    """XLA cannot put its own scatter inside a fused kernel, where this loop costs a few cycles a row."""
    tail = x.shape[index.ndim :]
    rows, positions = lax.reshape(x, (index.size, *tail)), lax.reshape(_positions(index), (index.size,))

    def add_row(state: tuple[Traced, Traced]) -> tuple[Traced, Traced]:
        row, sums = state
        at = lax.dynamic_index_in_dim(positions, row, keepdims=False, allow_negative_indices=False)
        old = lax.dynamic_slice_in_dim(sums, at, 1, allow_negative_indices=False)
        new = lax.add(old, lax.dynamic_slice_in_dim(rows, row, 1, allow_negative_indices=False))
        return lax.add(row, np.int32(1)), lax.dynamic_update_slice_in_dim(
            sums, new, at, 0, allow_negative_indices=False
        )

    start = (np.int32(0), lax.full((size, *tail), 0.0))
    return lax.while_loop(lambda state: lax.lt(state[0], np.int32(index.size)), add_row, start)[1]


def small_product(a: Traced, b: Traced) -> Traced:
    """A matrix product as a sum of elementwise products."""
    shape = (*a.shape, *b.shape[1:])
    return lax.reduce_sum(lax.mul(lax.broadcast_in_dim(a, shape, (0, 1)), _spread(b, shape)), (1,))


def _matmul(_: None, a: Traced, b: Traced) -> Traced:
    small = a.size * math.prod(b.shape[1:]) <= _SMALL_PRODUCT
    return small_product(a, b) if small else lax.dot_general(a, b, (((1,), (0,)), ((), ())))


def _solve(transposed: bool, lower: Traced, b: Traced) -> Traced:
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


_STRUCTURAL: dict[str, Callable[..., Traced]] = {
    "sum": lambda axes, x: lax.reduce_sum(x, axes),
    "peak": lambda axis, x: lax.stop_gradient(lax.expand_dims(lax.reduce_max(x, (axis,)), (axis,))),
    "broadcast": lambda shape, x: _spread(x, shape),
    "reshape": lambda shape, x: lax.reshape(x, shape),
    "transpose": lambda _, x: lax.transpose(x, (1, 0)),
    "slice": lambda attr, x: lax.slice_in_dim(x, attr[1], attr[2], axis=attr[0]),
    "concat": lambda axis, *pieces: lax.concatenate(pieces, axis),
    "cholesky": lambda _, x: jnp.linalg.cholesky(x),
    "cumsum": _cumsum, "take": _take, "scatter": _scatter, "matmul": _matmul, "solve": _solve,
}  # fmt: skip


def can_fuse(plan: Plan) -> bool:
    """Whether the plan is free of calls out to LAPACK, and so can be compiled as part of one kernel."""
    calls_out = (step.op == "cholesky" or (step.op == "solve" and step.shape[0] > _SMALL_SOLVE) for step in plan.steps)
    return jax.default_backend() == "cpu" and not any(calls_out)


def trace(plan: Plan, inputs: Mapping[Any, Traced], fused: bool = False) -> list[Traced]:
    """The plan's outputs as JAX values. 64-bit floats must be on."""
    values: list[Traced] = []
    for op, attr, slots, shape in plan.steps:
        operands = [values[slot] for slot in slots]
        if op == "input":
            value = inputs[attr]
        elif op in ("literal", "constant"):
            value = np.asarray(attr if op == "literal" else plan.constants[attr])
        elif op in _ELEMENTWISE:
            value = _ELEMENTWISE[op](*[x if x.ndim in (0, len(shape)) else _spread(x, shape) for x in operands])
        else:
            value = (_scatter_by_loop if fused and op == "scatter" else _STRUCTURAL[op])(attr, *operands)
        values.append(value)
    return [values[slot] for slot in plan.outputs]
