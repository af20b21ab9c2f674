"""Each primitive in NumPy.

An array here has its node's shape plus one last axis that runs over draws (of length 1 for a constant), so a
node's axis numbers and broadcasting mean the same with one draw or thousands.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesdsl.graph import gamma

Array = np.ndarray


def _special(name: str) -> Callable[..., Array]:
    def call(*arguments: Any) -> Array:
        import scipy.special

        result: Array = getattr(scipy.special, name)(*arguments)
        return result

    return call


def _comparison(compare: np.ufunc) -> Callable[[Array, Array], Array]:
    # As in R, comparing a missing value gives a missing value, not "false".
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b))


ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative, "pow": np.power,
    "square": np.square, "exp": np.exp, "log": np.log, "log1p": np.log1p, "expm1": np.expm1, "sqrt": np.sqrt,
    "abs": np.abs, "sign": np.sign, "floor": np.floor, "sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh,
    "atan2": np.arctan2, "max": np.maximum, "min": np.minimum,
    "lt": _comparison(np.less), "le": _comparison(np.less_equal), "eq": _comparison(np.equal),
    "where": lambda test, yes, no: np.where(test == 0, no, np.where(np.isnan(test), np.nan, yes)),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "lgamma": _special("gammaln"), "digamma": _special("digamma"),
    "trigamma": gamma.trigamma,
    "ndtr": _special("ndtr"), "log_ndtr": _special("log_ndtr"), "ndtri": _special("ndtri"),
    "gammainc": _special("gammainc"), "gammaincc": _special("gammaincc"), "betainc": _special("betainc"),
}  # fmt: skip


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return (slice(None),) * axis + (part,)


def _concat(axis: int, *parts: Array) -> Array:
    draws = max(part.shape[-1] for part in parts)
    return np.concatenate([part if part.shape[-1] == draws else part.repeat(draws, -1) for part in parts], axis)


def _cumsum(attr: tuple[int, bool], x: Array) -> Array:
    axis, backwards = attr
    return np.flip(np.flip(x, axis).cumsum(axis), axis) if backwards else x.cumsum(axis)


def _fixed_positions(index: Array, size: int) -> Array | None:
    """The positions, if they are the same in every draw and all name an element."""
    if index.shape[-1] > 1 or not (index.min(initial=0) >= 0 and index.max(initial=0) < size):
        return None
    return index[..., 0].astype(np.intp)


def _take(_: None, x: Array, index: Array) -> Array:
    if (positions := _fixed_positions(index, len(x))) is not None:
        return np.asarray(x[positions])
    # A simulated index differs by draw. One that names no element gives NaN, and is reported by the caller.
    flat = index.reshape(-1, *[1] * (x.ndim - 2), index.shape[-1])
    valid = (flat >= 0) & (flat < len(x))
    taken = np.where(valid, np.take_along_axis(x, np.where(valid, flat, 0).astype(np.intp), 0), np.nan)
    return taken.reshape(index.shape[:-1] + taken.shape[1:])


def _scatter(size: int, x: Array, index: Array) -> Array:
    tail = (*x.shape[index.ndim - 1 : -1], max(x.shape[-1], index.shape[-1]))
    width = math.prod(tail)
    # Rows that name no element are summed in one more place, which is dropped.
    rows = np.where((index >= 0) & (index < size), index, size).astype(np.intp)
    cells = rows.reshape(*index.shape[:-1], *[1] * (len(tail) - 1), -1) * width + np.arange(width).reshape(tail)
    sums = np.bincount(cells.ravel(), np.broadcast_to(x, cells.shape).ravel(), (size + 1) * width)
    return sums[: size * width].reshape(size, *tail)


def _draws_first(x: Array) -> Array:
    return np.ascontiguousarray(x.transpose(2, 0, 1))


def _matmul(_: None, a: Array, b: Array) -> Array:
    if a.shape[-1] == 1:
        return (a[..., 0] @ b.reshape(len(b), -1)).reshape(len(a), *b.shape[1:])
    if b.ndim == 2:
        return np.einsum("ijd,jd->id", a, b)
    return (_draws_first(a) @ _draws_first(b)).transpose(1, 2, 0)


def _cholesky(_: None, x: Array) -> Array:
    stack = _draws_first(x)
    try:
        return np.linalg.cholesky(stack).transpose(1, 2, 0)
    except np.linalg.LinAlgError:
        if len(stack) == 1:
            return np.full(x.shape, np.nan)
        half = len(stack) // 2
        return np.concatenate([_cholesky(None, x[..., :half]), _cholesky(None, x[..., half:])], -1)


def _solve(transposed: bool, lower: Array, b: Array) -> Array:
    """Triangular solves, looping over whichever is fewer: matrices or rows."""
    size, matrices = len(lower), lower.shape[-1]
    if matrices < size and size > 8:
        from scipy.linalg.blas import dtrsm

        def solve(matrix: Array, right: Array) -> Array:
            solved: Array = dtrsm(1.0, matrix, right.reshape(size, -1), lower=1, trans_a=int(transposed))
            return solved.reshape(right.shape)

        if matrices == 1:
            return solve(lower[..., 0], b)
        return np.stack([solve(lower[..., draw], b[..., draw % b.shape[-1]]) for draw in range(matrices)], -1)
    if transposed:
        lower, b = lower.transpose(1, 0, 2)[::-1, ::-1], b[::-1]
    x = np.empty((*b.shape[:-1], max(matrices, b.shape[-1])))
    for row in range(size):
        x[row] = (b[row] - (lower[row, :row, None] * x[:row]).sum(0)) / lower[row, row]
    return x[::-1] if transposed else x


# Each takes the node's attribute, then its inputs.
STRUCTURAL: dict[str, Callable[..., Array]] = {
    "sum": lambda axes, x: np.add.reduce(x, axes),
    "peak": lambda axis, x: x.max(axis, keepdims=True),
    "broadcast": lambda shape, x: np.broadcast_to(x, (*shape, x.shape[-1])),
    "reshape": lambda shape, x: x.reshape(*shape, x.shape[-1]),
    "transpose": lambda _, x: x.transpose(1, 0, 2),
    "slice": lambda attr, x: x[_along(attr[0], slice(attr[1], attr[2]))],
    "concat": _concat, "cumsum": _cumsum, "take": _take, "scatter": _scatter,
    "matmul": _matmul, "cholesky": _cholesky, "solve": _solve,
}  # fmt: skip
