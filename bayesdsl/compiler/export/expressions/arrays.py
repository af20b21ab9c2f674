"""Stan's form of each operator that works on whole vectors and matrices, or that moves their elements."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

from bayesdsl.compiler.export.expressions.lookups import position, window
from bayesdsl.compiler.export.expressions.processes import process, process_factor
from bayesdsl.compiler.export.text.code import (
    Code,
    NeedsLoop,
    call,
    choose,
    infix,
    number,
    require_scalars,
    transposed,
    vector_of,
)
from bayesdsl.compiler.export.text.helpers import helper
from bayesdsl.compiler.export.text.indexes import At, Index, Stored, along, counts, flat, grouped, require_one
from bayesdsl.compiler.export.writer import Writer
from bayesdsl.compiler.ir.expr import Expr, find
from bayesdsl.compiler.ir.nodes import Apply, Step
from bayesdsl.compiler.messages import of_stan as say
from bayesdsl.distributions.rescaling import RESCALINGS, unit_of

Translation = Callable[[Writer, Apply, At], Code | None]


def _own_core(call: Apply, x: Expr) -> int:
    return len(x.core)


def _last_axis(call: Apply, x: Expr) -> int:
    return min(len(x.dims), 1)


def _reduced_axes(call: Apply, x: Expr) -> int:
    return len(x.dims) - len(call.dims)


@dataclass(frozen=True)
class _OnCores:
    """A function of the last axes of its arguments, which is applied to each element of the axes before them."""

    translate: Callable[..., Code]
    # How many axes of an argument, and of the result, make one value.
    rank_of: Callable[[Apply, Expr], int] = _own_core
    # Whether `translate` is given the writer and the call first.
    takes_call: bool = False
    # Whether the cells of a grid may be given to it as a matrix.
    takes_grids: bool = False

    def __call__(self, w: Writer, expr: Apply, at: At) -> Code:
        count = len(expr.dims) - self.rank_of(expr, expr)
        is_repeated = w.open_counters or not all(index.is_all for index in flat(at[count:]))
        if not count and is_repeated and w.can_store(expr):
            return w.define(expr).at(at)
        args = [w.core_of(x, self.rank_of(expr, x), expr.dims[:count], at[:count]) for x in expr.args]
        if (
            any(x.rank != self.rank_of(expr, own) for x, own in zip(args, expr.args, strict=True))
            and not self.takes_grids
        ):
            raise say.no_translation(expr.span)
        value = self.translate(w, expr, *args) if self.takes_call else self.translate(*args)
        if all(index.is_all for index in flat(at[count:])):
            return value
        return Stored(value.operand(), value.rank).at(at[count:])


def _function(name: str, rank: int) -> _OnCores:
    return _OnCores(functools.partial(call, name, rank=rank))


def _helper(name: str, rank: int = 2, rank_of: Callable[[Apply, Expr], int] = _own_core) -> _OnCores:
    return _OnCores(lambda w, _, *args: helper(w, name, *args, rank=rank), rank_of, takes_call=True)


def _reduction(name: str) -> Translation:
    return _OnCores(lambda x: call(name, x, rank=0) if x.rank else x, _reduced_axes, takes_grids=True)


def _product(a: Code, b: Code) -> Code:
    if a.rank == b.rank == 1:
        return call("dot_product", a, b, rank=0)
    return infix(a, "*", b, b.rank) if a.rank == 2 else infix(transposed(b), "*", a, 1)


def _matrix_product(w: Writer, expr: Apply, at: At) -> Code:
    """Some rows of a matrix times a vector need only those rows, whether the model holds them as a batch or not."""
    left, right = expr.args
    if len(left.dims) != 2 or len(right.dims) != 1 or len(expr.dims) != 1:
        return _OnCores(_product)(w, expr, at)
    if len(counts(at)) > 1:
        raise NeedsLoop
    return _product(w.whole(left, (*at, *w.all_of(left.dims[1:]))), w.whole(right, w.all_of(right.dims)))


def _joined(w: Writer, expr: Apply, at: At) -> Code | None:
    """c( ) and append_col( ). The options say which pieces have the last axis."""
    if w.known(expr) is not None and find(Step, [expr]):
        return None
    if at[-1].is_all and (steps := window(w, expr.args, at[:-1])):
        return steps
    if not at[-1].is_all and not at[-1].base.isdigit() and w.can_store(expr) and len(expr.dims) == 1:
        return w.define(expr).at(at)
    pieces = [
        w.core_of(x, is_wide, expr.dims[:-1], at[:-1]) for x, is_wide in zip(expr.args, expr.options, strict=True)
    ]
    require_one(at[:-1])
    # Numbers that follow one another make one run. Each vector is a run of its own.
    runs = [[*run] for _, run in itertools.groupby(pieces, lambda x: object() if x.rank else None)]
    parts = [run[0] if (len(run) == 1 and len(runs) > 1) or run[0].rank else vector_of(run) for run in runs]
    vector = functools.reduce(lambda a, b: call("append_row", a, b, rank=1), parts)
    return vector if at[-1].is_all else Stored(vector.operand(), 1).at(at[-1:])


def _moved(indexes: Callable[[Apply, At], At]) -> Translation:
    """An operator whose elements are those of its argument at other indexes."""
    return lambda w, expr, at: w.written(expr.args[0], indexes(expr, at))


def _leading(expr: Apply, at: At) -> At:
    (x,) = expr.args
    if counts(own := at[: len(x.dims)]) not in ([], counts(at)):
        raise NeedsLoop
    return own


def _transpose(w: Writer, expr: Apply, at: At) -> Code:
    code = w.code(expr.args[0], (*at[:-2], at[-1], at[-2]))
    return transposed(code) if code.rank == 2 and len(counts(at[-2:])) == 2 else code


def _partial_sum(w: Writer, expr: Apply, at: At) -> Code:
    x, *ends = expr.args
    first, last = (position(w, end, along(end.dims, expr.dims, at)) for end in ends)
    vector = (
        w.define(x).name if w.can_store(x) and x not in w.stored and x.args else w.whole(x, w.all_of(x.dims)).operand()
    )
    if str(first) == "1":
        return Stored(f"cumulative_sum({vector})", 1).at([last]) if last.count else Code(f"sum({vector}[1:{last}])")
    require_one([first, last])
    return Code(f"sum({vector}[min({first}, {last}):max({first}, {last})])")


def _elements(w: Writer, expr: Apply, at: At) -> Code:
    if not all(index.is_all for index in at) and w.can_store(expr):
        return w.define(expr).at(at)
    vector = vector_of(w.code(x, ()) for x in expr.args)
    whole = call("to_matrix", vector, *(dim.size for dim in expr.dims), 0, rank=2) if expr.dims[1:] else vector
    return Stored(whole.text, whole.rank).at(at)


def _diagonal_matrix(w: Writer, expr: Apply, at: At) -> Code:
    (x,), (rows, columns) = expr.args, at[-2:]
    if rows.is_all and columns == rows and not counts(at[:-2]):
        diagonal = w.core_of(x, len(x.core), expr.dims[:-2], at[:-2])
        return call("diag_matrix", w.spread(diagonal, (rows,)), rank=2)
    require_one(at)
    value = w.code(x, (*along(x.batch, expr.batch, at[:-2], has_batch=True), *[rows] * len(x.core)))
    return choose(infix(Code(str(rows)), "==", Code(str(columns))), value, 0)


def _kronecker(w: Writer, expr: Apply, *args: Code) -> Code:
    def as_matrix(code: Code, x: Expr) -> Code:
        if code.rank == 1:
            return call("to_matrix", transposed(code) if x.kind == "row vector" else code)
        return code if code.rank else call("rep_matrix", code, 1, 1)

    product = helper(w, "kronecker", *map(as_matrix, args, expr.args), rank=2)
    return product if len(expr.core) == 2 else call("to_vector", product, rank=1)


def _among(w: Writer, expr: Apply, at: At) -> Code:
    x, members = expr.args
    value = w.code(x, at)
    require_scalars(value)
    every = w.all_of(members.dims)
    vector = w.spread(w.code(members, every), every or (Index.every("1"),))
    return helper(w, "is_among", value, vector, rank=0)


def _smooth_curve(w: Writer, expr: Apply, at: At) -> Code:
    """The first column of the basis is that of the line."""
    basis, coefficients, scale = expr.args
    curves = w.code(basis, (*at, Index.between(2, w.size(basis.dims[1]), 0)))
    return _product(curves, w.core_of(coefficients, 1, expr.dims, at)) * w.operand(scale, expr.dims, at)


def _smooth_line(w: Writer, expr: Apply, at: At) -> Code:
    return w.code(expr.args[0], (*at, Index("1"))) * w.operand(expr.args[1], expr.dims, at)


def _weighted_mean(weights: Code, x: Code) -> Code:
    return call("dot_product", weights, x, rank=0) / call("sum", weights, rank=0)


def _sums(matrix: Code) -> Code:
    return infix(matrix, "*", call("ones_vector", call("cols", matrix)), 1)


def _whole_argument(call: Apply, x: Expr) -> int:
    return len(x.dims)


def _matrix_or_number(call: Apply, x: Expr) -> int:
    return min(len(x.dims), 2)


ON_ARRAYS: dict[str, Translation] = {
    **{name: _reduction(name) for name in ("sum", "prod", "mean", "sd", "max", "min", "log_sum_exp")},
    "var": _reduction("variance"),
    **dict.fromkeys(("c", "c_of_columns", "append_col"), _joined),
    **dict.fromkeys(("to_cells", "from_cells"), _moved(lambda expr, at: grouped(flat(at), expr.args[0].dims))),
    **dict.fromkeys(("repeat", "as_column"), _moved(_leading)),
    "broadcast": _moved(lambda expr, at: along(expr.args[0].dims, expr.dims, at, bool(expr.args[0].batch))),
    "element": _moved(lambda expr, at: (*at, Index(str(expr.options[0] + 1)))),
    "elements": _elements,
    "t": _transpose,
    "partial_sum": _partial_sum,
    "%*%": _matrix_product,
    "%in%": _among,
    "outer": _OnCores(lambda a, b: infix(a, "*", transposed(b), 2)),
    "times_one": _OnCores(lambda a, b: a * call("sum", b, rank=0), _whole_argument),
    "rep": _OnCores(
        lambda w, expr, x: call(
            "to_vector", call("rep_matrix", x, number(expr.dims[0].size // expr.args[0].dims[0].size)), rank=1
        ),
        _whole_argument,
        takes_call=True,
    ),
    "as.vector": _OnCores(functools.partial(call, "to_vector", rank=1), _whole_argument),
    **{name: _OnCores(functools.partial(call, name), _last_axis) for name in ("softmax", "cumulative_sum")},
    "cumprod": _helper("cumulative_product", 1, _last_axis),
    "cholesky_decompose": _function("cholesky_decompose", 2),
    "Chol_to_Corr": _function("multiply_lower_tri_self_transpose", 2),
    "diag_pre_multiply": _function("diag_pre_multiply", 2),
    "quad_form_diag": _OnCores(lambda scales, matrix: call("quad_form_diag", matrix, scales)),
    "solve": _OnCores(lambda a, b=None: call("mdivide_left", a, b, rank=b.rank) if b else call("inverse", a)),
    "diagonal": _function("diagonal", 1),
    "diag_matrix": _diagonal_matrix,
    "kronecker": _OnCores(_kronecker, takes_call=True),
    "rowSums": _OnCores(_sums),
    "colSums": _OnCores(lambda matrix: _sums(transposed(matrix))),
    **{name: _helper(name, 2, _matrix_or_number) for name in ("cov_GPL1", "cov_GPL2", "cov_Pagel")},
    **{f"unit_to_{name}": _OnCores(functools.partial(unit_of, name)) for name in RESCALINGS},
    "smooth_line": _smooth_line,
    "smooth_curve": _smooth_curve,
    "gp": process,
    "gp_factor": process_factor,
    "baseline_heights": _helper("baseline_log_heights", 1, _whole_argument),
    "weighted_mean": _OnCores(_weighted_mean, _whole_argument),
}
