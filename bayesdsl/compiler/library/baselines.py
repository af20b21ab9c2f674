"""What dcox takes from the fitted data: the knots of its baseline, and the centre of its linear model.

The knots lie at quantiles of the event times. By default there are about twice as many as the cube root of the number
of events. The baseline is the data's crude hazard, which ignores the predictors, times a height at each knot.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesdsl import limits
from bayesdsl.compiler.ir.dims import Dim, Dims
from bayesdsl.compiler.ir.expr import Expr, kind_of
from bayesdsl.compiler.ir.model import ModelIR
from bayesdsl.compiler.ir.nodes import Apply, Number, Summary, Text
from bayesdsl.compiler.ir.operator import Operator
from bayesdsl.compiler.library.broadcasting import elementwise, meet
from bayesdsl.compiler.library.builder import Invocation
from bayesdsl.compiler.library.operators import ADD, BINARY, IFELSE, MULTIPLY
from bayesdsl.compiler.messages import of_families as say
from bayesdsl.errors import Span
from bayesdsl.graph import arrays, maths
from bayesdsl.graph.node import Node, Shape, constant
from bayesdsl.graph.rewrite.rows import select_rows

Array = np.ndarray
_MOST_INTERVALS = 30
# Between the key and k, a call has each row's weight, time and entry, and the three arguments of censored( ).
_COLUMNS = 6


def _weight_from(times: Array, weights: Array, at: Array) -> Array:
    """The weight of the times that are not before each of `at`."""
    order = np.argsort(times)
    return np.asarray(np.r_[weights[order][::-1].cumsum()[::-1], 0][np.searchsorted(times[order], at)])


def _clock(span: Span, columns: Sequence[Node], count: int) -> tuple[Array, Array]:
    """Knots at quantiles of the event times, and Nelson and Aalen's cumulative hazard at each.

    There are about `count` knots or, if that is 0, as many as suit the number of events.
    An event that is known only to lie in an interval is put in its middle. Bad rows are refused by their own line.
    """
    table = np.array(np.broadcast_arrays(*(x.value for x in columns)), float).reshape(len(columns), -1)
    weight, time, entry, right, left, upper = table[:, (table[0] > 0) & (table[1] >= 0)]
    is_event = right != 1
    end = np.asarray(np.where(is_event, np.fmax(time, upper), time))
    time = (end + np.where(left == 1, np.clip(entry, 0, time), time)) / 2
    if not (is_event := is_event & (time > 0)).any():
        raise say.no_events(span)
    times, places = np.unique(time[is_event], return_inverse=True)
    events = np.bincount(places, weight[is_event])
    jumps = events / np.maximum(_weight_from(time, weight, times) - _weight_from(entry, weight, times), events)
    count = count or int(np.clip(round(2 * events.sum() ** (1 / 3)), 1, _MOST_INTERVALS)) + 1
    # The knots are closer at both ends, where the hazard and the rows at risk change most quickly.
    even = np.linspace(0, 1, count)
    shares = (even + 3 * np.sin(np.pi / 2 * even) ** 2) / 4
    chosen = np.unique(np.searchsorted(events.cumsum() / events.sum(), shares - 1e-9))
    # Times that differ only by rounding are one knot.
    chosen = chosen[np.diff(np.log(times[chosen]), prepend=-np.inf) > 1e-9]
    knots, readings = times[chosen], (jumps.cumsum() - jumps / 2)[chosen]
    # The last knot is at the end of the follow-up. A long time with no events has an interval of its own.
    last = end.max() if len(knots) > 1 or end.max() > knots[0] * (1 + 1e-9) else 2 * knots[0]
    if last > knots[-1]:
        kept = len(knots) - (len(knots) > 1 and last - knots[-1] < (knots[-1] - knots[-2]) / 2)
        knots, readings = np.r_[knots[:kept], last], np.r_[readings[:kept], jumps.sum()]
    return knots, readings


def _with_count(knots: Array, readings: Array, count: int) -> Array:
    """Both, with as many knots as the model has: a fold of the data would choose another number."""
    logs = np.log([knots, readings])
    while logs.shape[1] > count:
        logs = np.delete(logs, 1 + np.argmin(logs[1, 2:] - logs[1, :-2]), 1)
    while logs.shape[1] < count:
        widest = int(np.argmax(np.diff(np.exp(logs[1]))))
        logs = np.insert(logs, widest + 1, logs[:, widest : widest + 2].mean(1), 1)
    return np.array([knots, readings]) if len(knots) == count else np.exp(logs)


def _at_knots(name: str, part: int) -> Operator:
    """Its options are the number of knots that was asked for, and the number that is settled. Either may be 0."""

    def code(call: Apply, _: Shape, *columns: Node) -> Node:
        asked, settled = call.options
        clock = _clock(call.span, columns, asked)
        return constant((_with_count(*clock, settled) if settled else clock)[part])

    return Operator(name, code, is_elementwise=False)


def _log_heights(_: Apply, shape: Shape, level: Node, steps: Node) -> Node:
    walk = arrays.concat([arrays.zeros(shape, 0, 1), arrays.cumsum(steps)])
    return walk + (level - arrays.sum_over(walk) / shape[0])


def _totals(_: Summary, shape: Shape, x: Node) -> Node:
    """A summary gets a flat array with no missing values, so a matrix that has some is left uncentred."""
    width = math.prod(shape)
    return constant(np.zeros(shape) if x.size % width else x.value.reshape(-1, *shape).sum(0))


def _weighted_mean(_: Apply, shape: Shape, weight: Node, x: Node) -> Node:
    rows = np.flatnonzero(weight.value)
    return arrays.sum_over(constant(weight.value[rows] / weight.value.sum()) * select_rows([x], rows)[0])


_WEIGHTED_MEAN = Operator("weighted_mean", _weighted_mean, is_elementwise=False, stays_fitted=True)
_KNOTS, _READINGS = _at_knots("baseline_knots", 0), _at_knots("baseline_readings", 1)
_KEPT = Operator("kept", lambda _, shape, x: x, is_elementwise=False)
_HEIGHTS = Operator("baseline_heights", _log_heights, is_elementwise=False)
_TOTALS = Operator("totals", _totals, is_elementwise=False)
_RATIO = Operator("ratio", lambda total, weight: total / maths.maximum(weight, np.finfo(float).tiny))


def _frozen(call: Invocation, name: str, statistic: Operator, x: Expr, dims: Dims) -> Summary:
    """The call's first argument is the key under which the result is kept."""
    key = call.args[0]
    assert isinstance(key, Text)
    text = f"{name}({key.value})"
    return Summary(statistic=statistic, text=text, args=(x,), dims=dims, kind=kind_of(len(dims)), span=call.span)


def _asked_count(call: Invocation) -> int:
    """The argument k, or 0 if there is none."""
    for k in call.args[1 + _COLUMNS :]:
        if (count := call.builder.whole_number(k, "k", least=2)) > limits.BASELINE_KNOTS:
            raise say.too_many_knots(k.span, count)
        return count
    return 0


def _of_rows(call: Invocation, operator: Operator, count: int) -> Summary:
    b, dims = call.builder, (Dim(max(count, 1)),)
    columns = list(map(b.numeric, call.args[1 : 1 + _COLUMNS]))
    if len(rows := meet(b, columns, call.span).dims) != 1:
        raise say.baseline_needs_times(columns[1].span)
    value = b.apply(operator, columns, dims, call.span, mixes=rows, options=(_asked_count(call), count))
    return _frozen(call, operator.name, _KEPT, value, dims)


def _knot_count(call: Invocation) -> int:
    """The number that was asked for, or that of the knots which are frozen already, or what the data suggests."""
    return _asked_count(call) or len(call.builder.describe(_of_rows(call, _KNOTS, 0)).numbers)


def _heights(call: Invocation) -> Expr:
    """The logs of the baseline's heights: a random walk about a level."""
    b, (level, steps) = call.builder, call.args
    count = b.with_rank(steps, 1).dims[0].size + 1
    return b.apply(_HEIGHTS, [b.with_rank(level, 0), steps], (Dim(count),), call.span)


def _typical(call: Invocation) -> Expr:
    """The weighted mean of some data over the fitted rows; for a matrix, that of each column."""
    b, (_, weight, x), span = call.builder, call.args, call.span
    if not (x.dims and weight.dims and b.find(x.dims[0]).kind == "rows" and x.dims[0].size == weight.dims[0].size):
        return x
    b.require_same(weight, weight.dims[0], x, x.dims[0], span)
    weight, x, zero = (
        replace(weight, kind="scalar"),
        replace(x, kind=kind_of(len(x.dims) - 1)),
        Number(value=0, span=span),
    )
    x = elementwise(b, IFELSE, [elementwise(b, BINARY[">"], [weight, zero], span), b.numeric(x), zero], x.span)
    # Adding 0 times x leaves out the weights of the rows where it is missing.
    counted = elementwise(b, ADD, [weight, elementwise(b, MULTIPLY, [zero, x], span)], span)
    parts = {"weighted_sum": elementwise(b, MULTIPLY, [weight, x], span), "sum_of_weights": counted}
    means = elementwise(
        b, _RATIO, [_frozen(call, name, _TOTALS, terms, x.dims[1:]) for name, terms in parts.items()], span
    )
    return replace(means, kind="row vector") if len(x.dims) == 2 else means


def _fitted_mean(call: Invocation) -> Expr:
    """The weighted mean over the fitted rows of a term with parameters; 0 if it is not one number in each row."""
    b, (_, weight, x) = call.builder, call.args
    if not (len(x.dims) == len(weight.dims) == 1 and x.dims[0].size == weight.dims[0].size):
        return Number(value=0, span=call.span)
    b.require_same(weight, weight.dims[0], x, x.dims[0], call.span)
    weight = _frozen(call, "baseline_weights", _KEPT, weight, weight.dims)
    return b.apply(_WEIGHTED_MEAN, [weight, b.numeric(x)], (), call.span, mixes=x.dims)


def _single(call: Invocation) -> Expr:
    """Its argument if that is one number, and otherwise 0."""
    return Number(value=0, span=call.span) if call.args[0].dims else call.args[0]


def baseline_parameters(model: ModelIR) -> set[str]:
    """The parameters of the baselines and of their priors, whose meaning depends on the times that were fitted."""
    heights = [x for x in model.find(Apply) if x.operator is _HEIGHTS]
    return set(model.reach(heights, "definition", "parameter"))


# No user can write these names.
BUILDERS: dict[str, Callable[[Invocation], Expr]] = {
    "(baseline intervals)": lambda call: Number(value=_knot_count(call) - 1, span=call.span),
    "(baseline knots)": lambda call: _of_rows(call, _KNOTS, _knot_count(call)),
    "(baseline readings)": lambda call: _of_rows(call, _READINGS, _knot_count(call)),
    "(baseline heights)": _heights,
    "(typical)": _typical,
    "(fitted mean)": _fitted_mean,
    "(single)": _single,
}
