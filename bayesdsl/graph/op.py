"""The table of primitives. One entry holds all that the graph knows about an operation.

A primitive may be added from any file: call `define(Op(...))` there, and make its nodes with `node.build`.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray
Shape = tuple[int, ...]
Limits = tuple[float, float]
# A JAX array or tracer.
Traced = Any
# Takes the gradient with respect to a node, the node, and the node's inputs; gives one input's share.
GradientRule = Callable[..., Any]
# Takes the gradient with respect to a node, the node, and the positions of some inputs; gives their shares.
Pullback = Callable[[Any, Any, list[int]], Iterable[Any]]

UNLIMITED = (-math.inf, math.inf)
# Values of `Op.linear`.
IN_FIRST, IN_EITHER, IN_ALL = ((0,),), ((0,), (1,)), (range(sys.maxsize),)


@dataclass(frozen=True, slots=True)
class Op:
    """A primitive. Its functions take the node's `attr` and then its inputs, or just the inputs if it is elementwise.

    An `attr` must be hashable, and equal only where the operation is the same: compiled code is cached under it.
    """

    name: str
    # Each array has its node's shape plus one last axis that runs over draws, of length 1 where they share a value.
    numpy: Callable[..., Array]
    # Each array has just its node's shape. Take `lax` from `graph.lazy`, so that JAX is imported only if it is used.
    jax: Callable[..., Traced]
    # A rule for each input, or None where no gradient flows; or one function for all, if they share their work.
    # It is written on nodes, so it runs in both libraries and can be differentiated again.
    gradient: Sequence[GradientRule | None] | Pullback = ()
    elementwise: bool = False
    # Whether the gradient handed to its rules may leave repeated values implicit, as broadcasting does.
    implicit_repeats: bool = False
    # Given a node, the positions of the inputs whose row i gives its row i. There are none if it mixes rows.
    rows: Callable[[Any], Sequence[int]] = lambda node: ()
    # Given a node, the axes of each input along which it mixes elements; the other axes line up with its own. It need
    # not be given where `elementwise`, `copies` or `rows` says as much.
    mixes: Callable[[Any], Sequence[Sequence[int]]] | None = None
    # The sets of inputs, by position, in which it is linear while the others are held.
    linear: Sequence[Sequence[int]] = ()
    # Whether its value is constant but for jumps.
    jumps: bool = False
    # Whether each of its elements is a copy of one element of an input; for `take`, of its first.
    copies: bool = False
    # Whether `attr` is the node's own shape, and so changes with the number of rows.
    attr_is_shape: bool = False
    # Given a node and a function that finds the limits of any other, limits that its values are sure to lie within.
    limits: Callable[[Any, Callable[[Any], Limits]], Limits] = lambda node, limits_of: UNLIMITED
    # Whether its value and slopes are finite wherever its inputs are.
    total: bool = False
    # Given a node and new inputs, the same operation through a constructor that simplifies.
    rebuild: Callable[..., Any] | None = None
    # Roughly its arithmetic, from `attr`, its shape and the shapes of its inputs. By default, its number of elements.
    work: Callable[..., int] | None = None
    # Whether, given `attr` and its shape, its JAX code calls a library, and so cannot be part of one fused kernel.
    calls_out: Callable[[Any, Shape], bool] = lambda attr, shape: False
    # What to use in place of `jax` inside a fused kernel.
    fused_jax: Callable[..., Traced] | None = None
    # Whether its JAX code is a loop of small steps, which is worth a fused kernel however large the whole is.
    loops: bool = False
    # Whether its NumPy code is a loop in Python, which takes as long for one draw as for many.
    serial: bool = False


OPS: dict[str, Op] = {}


def define(op: Op) -> Op:
    if OPS.setdefault(op.name, op) is not op:
        raise ValueError(f"there is already a primitive named {op.name}")
    return op


def aligned_rows(node: Any) -> list[int]:
    """The inputs that are not broadcast along the rows."""
    return [position for position, x in enumerate(node.inputs) if x.ndim == node.ndim and x.shape[0] == node.shape[0]]


def define_elementwise(
    name: str, numpy: Callable[..., Array], jax: Callable[..., Traced], *rules: GradientRule | None, **facts: Any
) -> Op:
    """A primitive that broadcasts its inputs. Its rules need not undo the broadcasting."""
    return define(Op(name, numpy, jax, rules, elementwise=True, implicit_repeats=True, rows=aligned_rows, **facts))


def between(low: float, high: float) -> Callable[..., Limits]:
    return lambda node, limits_of: (low, high)


def as_first_input(node: Any, limits_of: Callable[[Any], Limits]) -> Limits:
    return limits_of(node.inputs[0])


def is_elementwise(name: str) -> bool:
    return name in OPS and OPS[name].elementwise
