"""Reverse-mode differentiation, from graph to graph.

A gradient that is itself a graph runs in NumPy with no compilation, and reaches JAX as plain operations that
are quick to trace. The tests hold every rule to JAX's own differentiation.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bayesdsl.graph import arrays
from bayesdsl.graph.arrays import add_axis, broadcast, matmul, reshape, solve, sum_over, transpose
from bayesdsl.graph.maths import equal, exp, lgamma, log, log1p, log_beta, logistic, square, where
from bayesdsl.graph.node import Node, Shape, apply, constant, literal, ordered
from bayesdsl.graph.numpy_ops import ELEMENTWISE

# A rule takes the gradient with respect to a node, the node, and the node's inputs.
Rule = Callable[..., Node]

_FLAT = {"lt", "le", "eq", "sign", "floor", "peak"}


def _log_phi(x: Node) -> Node:
    return -0.5 * square(x) - 0.5 * math.log(2 * math.pi)


def _by_difference(position: int) -> Rule:
    """The shape arguments of the gamma and beta distribution functions have no derivative in closed form."""

    def rule(g: Node, out: Node, *inputs: Node) -> Node:
        # The function changes over a distance of about sqrt(shape), or of shape itself when that is small.
        step = 2e-3 * inputs[position] / apply("sqrt", 1 + inputs[position])

        def moved(steps: int) -> Node:
            return apply(out.op, *inputs[:position], inputs[position] + steps * step, *inputs[position + 1 :])

        return g * (8 * (moved(1) - moved(-1)) - (moved(2) - moved(-2))) / (12 * step)

    return rule


def _gamma_density(a: Node, x: Node) -> Node:
    return exp((a - 1) * log(x) - x - lgamma(a))


_ELEMENTWISE: dict[str, tuple[Rule | None, ...]] = {
    "add": (lambda g, *_: g, lambda g, *_: g),
    "sub": (lambda g, *_: g, lambda g, *_: -g),
    "mul": (lambda g, _, a, b: g * b, lambda g, _, a, b: g * a),
    "div": (lambda g, _, a, b: g / b, lambda g, out, a, b: -(g / b) * out),
    "neg": (lambda g, *_: -g,),
    "pow": (
        # A base of 0 usually comes from a 0 in the data, where the true derivatives vanish.
        lambda g, _, a, b: g * b * where(equal(a, 0), equal(b, 1), apply("pow", where(equal(a, 0), 1, a), b - 1)),
        lambda g, out, a, b: g * out * log(where(equal(a, 0), 1, a)),
    ),
    "square": (lambda g, _, x: 2 * g * x,),
    "exp": (lambda g, out, _: g * out,),
    "expm1": (lambda g, _, x: g * exp(x),),
    "log": (lambda g, _, x: g / x,),
    "log1p": (lambda g, _, x: g / (1 + x),),
    "sqrt": (lambda g, out, x: where(equal(x, 0), 0, 0.5 * g) / where(equal(x, 0), 1, out),),
    "abs": (lambda g, _, x: g * apply("sign", x),),
    "sin": (lambda g, _, x: g * apply("cos", x),),
    "cos": (lambda g, _, x: -g * apply("sin", x),),
    "tan": (lambda g, out, _: g * (1 + square(out)),),
    "tanh": (lambda g, out, _: g * (1 - square(out)),),
    "atan2": (lambda g, _, y, x: g * x / (x * x + y * y), lambda g, _, y, x: -g * y / (x * x + y * y)),
    "max": (lambda g, _, a, b: where(a < b, 0, g), lambda g, _, a, b: where(a < b, g, 0)),
    "min": (lambda g, _, a, b: where(b < a, 0, g), lambda g, _, a, b: where(b < a, g, 0)),
    "where": (None, lambda g, _, test, a, b: where(test, g, 0), lambda g, _, test, a, b: where(test, 0, g)),
    "logistic": (lambda g, out, _: g * (out * (1 - out)),),
    "softplus": (lambda g, _, x: g * logistic(x),),
    "lgamma": (lambda g, _, x: g * apply("digamma", x),),
    "digamma": (lambda g, _, x: g * apply("trigamma", x),),
    "ndtr": (lambda g, _, x: g * exp(_log_phi(x)),),
    "log_ndtr": (lambda g, out, x: g * exp(_log_phi(x) - out),),
    "ndtri": (lambda g, out, _: g * exp(-_log_phi(out)),),
    "gammainc": (_by_difference(0), lambda g, _, a, x: g * _gamma_density(a, x)),
    "gammaincc": (_by_difference(0), lambda g, _, a, x: -g * _gamma_density(a, x)),
    "betainc": (
        _by_difference(0),
        _by_difference(1),
        lambda g, _, a, b, x: g * exp((a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b)),
    ),
}


def _reduce_to(g: Node, full: Shape, shape: Shape) -> Node:
    """Undoes the broadcasting of `shape` to `full`. Both g and the result may leave repeated values implicit."""
    if shape == full:
        return g
    padding = len(full) - len(shape)
    spread = [axis for axis, size in enumerate(full) if axis < padding or shape[axis - padding] != size]
    sizes = (1,) * (len(full) - g.ndim) + g.shape
    repeats = math.prod(full[axis] for axis in spread if sizes[axis] == 1)
    summed = [axis - len(full) for axis in spread if sizes[axis] != 1]
    kept = tuple(1 if axis in spread else size for axis, size in enumerate(sizes))[padding:]
    g = sum_over(g, *summed) if summed else g
    return repeats * (reshape(g, kept) if g.shape else g)


def _cholesky(g: Node, lower: Node) -> Node:
    size = lower.shape[0]
    inner = matmul(transpose(lower), g) * constant(np.tri(size) - 0.5 * np.eye(size))
    full = solve(lower, transpose(solve(lower, inner, True)), True)
    return 0.5 * (full + transpose(full))


def _structural(g: Node, node: Node, position: int) -> Node:
    x, attr = node.inputs[position], node.attr
    if node.op == "sum" and not g.shape:
        return g
    if node.op == "broadcast":
        return _reduce_to(g, node.shape, x.shape)
    g = broadcast(g, node.shape)
    match node.op:
        case "sum":
            return reshape(g, tuple(1 if axis in attr else size for axis, size in enumerate(x.shape)))
        case "reshape":
            return reshape(g, x.shape)
        case "transpose":
            return transpose(g)
        case "concat":
            start = sum(piece.shape[attr] for piece in node.inputs[:position])
            return arrays.part(g, start, start + x.shape[attr], attr)
        case "cumsum":
            return arrays.cumsum(g, attr[0], not attr[1])
        case "take":
            return arrays.scatter(g, node.inputs[1], x.shape[0])
        case "scatter":
            return arrays.take(g, node.inputs[1])
        case "matmul" if position == 1:
            return matmul(transpose(node.inputs[0]), g)
        case "matmul":
            return add_axis(g) * node.inputs[1] if g.ndim == 1 else matmul(g, transpose(node.inputs[1]))
        case "cholesky":
            return _cholesky(g, node)
    through = solve(node.inputs[0], g, not attr)
    if position == 1:
        return through
    outer = matmul(node, transpose(through)) if attr else matmul(through, transpose(node))
    return outer * constant(-np.tri(x.shape[0]))


def _join_slices(slices: list[tuple[Any, Node]], shape: Shape) -> Iterator[Node]:
    """The gradients of an array's slices, laid end to end in as few layers as their overlaps allow."""
    pending: dict[Any, Node] = {}
    for where_from, g in sorted(slices, key=lambda pair: pair[0]):
        pending[where_from] = pending[where_from] + g if where_from in pending else g
    while pending:
        axis, filled, pieces = next(iter(pending))[0], 0, []
        for along, start, stop in list(pending):
            if along == axis and start >= filled:
                pieces += [arrays.zeros(shape, axis, start - filled), pending.pop((along, start, stop))]
                filled = stop
        yield arrays.concat([*pieces, arrays.zeros(shape, axis, shape[axis] - filled)], axis)


def _differentiable_inputs(node: Node) -> Sequence[Node]:
    if node.op in _FLAT:
        return ()
    return node.inputs[:1] if node.op in ("take", "scatter") else node.inputs


def gradient(output: Node, wrt: Sequence[Node]) -> list[Node]:
    """The derivatives of the sum of `output` with respect to each of the nodes."""
    order = ordered([output])
    active = set(wrt)
    for node in order:
        if any(source in active for source in _differentiable_inputs(node)):
            active.add(node)
    found: dict[Node, Node] = {output: literal(1)}
    sliced: dict[Node, list[tuple[Any, Node]]] = {}
    for node in reversed(order):
        if node in sliced:
            found[node] = sum(_join_slices(sliced.pop(node), node.shape), found.get(node, literal(0)))
        if node not in found or node not in active:
            continue
        g = found[node]
        if node.op == "slice" and node.inputs[0] in active:
            sliced.setdefault(node.inputs[0], []).append((node.attr, broadcast(g, node.shape)))
            continue
        for position, source in enumerate(_differentiable_inputs(node)):
            if source not in active:
                continue
            if node.op not in ELEMENTWISE:
                share = _structural(g, node, position)
            elif rule := _ELEMENTWISE[node.op][position]:
                share = _reduce_to(rule(g, node, *node.inputs), node.shape, source.shape)
            else:
                continue
            found[source] = found[source] + share if source in found else share
    return [broadcast(found.get(node, literal(0)), node.shape) for node in wrt]
