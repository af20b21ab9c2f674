"""The steps of a plan run in NumPy, in 64 or 32 bits, with its large arrays reused."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesdsl.graph.op import OPS, Array

# Arrays of this many elements in a draw are worth overwriting, and summing by BLAS.
_LARGE = 256
# They give a new array, and keep no view of their inputs.
_FRESH = ("linear", "sum", "logistic", "softplus")


def _overwriting(function: Callable[..., Array], position: int, *operands: Array) -> Array:
    spent = operands[position]
    fits = spent.shape[-1] >= max(operands[0].shape[-1], operands[-1].shape[-1])
    return np.asarray(function(*operands, out=spent if fits else None))


def _total(ones: Array, x: Array) -> Array:
    return np.asarray(ones @ x.reshape(len(ones), -1))


def _choice(test: Array, _: Array, yes: Array, no: Array) -> Array:
    return np.where(test, yes, no)


def _choice_for_each_draw(general: Callable[..., Array], test: Array, yes: Array, no: Array) -> Array:
    """Such a test mostly says that arguments are in their range, and then holds in every draw."""
    return yes if np.all(test == 1) else general(test, yes, no)


def _choice_if_none_is_missing(general: Callable[..., Array], test: Array, yes: Array, no: Array) -> Array:
    return general(test, yes, no) if np.isnan(test).any() else np.where(test != 0, yes, no)


def _draws_outermost(function: Callable[..., Array], shape: tuple[int, ...], *operands: Array) -> Array:
    """Each draw's matrix lies in one piece, as LAPACK wants it. NumPy keeps that layout in what it computes from it."""
    spare = np.empty((max(x.shape[-1] for x in operands), *shape), np.result_type(*operands))
    return np.asarray(function(*operands, out=spare.transpose(1, 2, 0)))


def _rows_at(positions: Array, x: Array, _: Array) -> Array:
    return x.take(positions, 0)


def _single(compare: np.ufunc) -> Callable[[Array, Array], Array]:
    return lambda a, b: compare(a, b).astype(np.float32)


# The table's own comparisons give 64 bits, which would spread through all that follows.
_SINGLE: dict[str, Callable[..., Array]] = {
    "lt": _single(np.less), "le": _single(np.less_equal), "eq": _single(np.equal), "where": np.where,
}  # fmt: skip


class Evaluator:
    """Runs a `Plan`. Inputs and outputs have a last axis that runs over draws. The caller hushes warnings."""

    @np.errstate(over="ignore")
    def __init__(self, plan: Any, dtype: type = np.float64) -> None:
        self.plan = plan
        steps, self._dtype = plan.steps, dtype
        self._known: list[Any] = [None] * len(steps)
        self._calls = []
        last_use = {slot: place for place, step in enumerate(steps) for slot in step.inputs}
        last_use |= dict.fromkeys(plan.outputs, len(steps))
        unshared: set[int] = set()
        factorised = {step.shape for step in steps if step.op == "cholesky" and math.prod(step.shape) >= _LARGE}
        for place, (name, attr, inputs, shape) in enumerate(steps):
            if name in ("literal", "constant"):
                self._known[place] = np.asarray(attr if name == "literal" else plan.constants[attr], dtype)[..., None]
            elif name != "input":
                function, spent = self._function(place), [slot for slot in inputs if last_use[slot] == place]
                is_ufunc = isinstance(function, np.ufunc)
                if is_ufunc and (free := [slot for slot in spent if slot in unshared and steps[slot].shape == shape]):
                    function = functools.partial(_overwriting, function, inputs.index(free[0]))
                elif is_ufunc and shape in factorised:
                    function = functools.partial(_draws_outermost, function, shape)
                if not (is_ufunc or name in _FRESH):
                    unshared -= set(inputs)
                elif math.prod(shape) >= _LARGE:
                    unshared.add(place)
                self._calls.append((place, function, inputs, spent))

    def _function(self, place: int) -> Callable[..., Array]:
        name, attr, inputs, shape = self.plan.steps[place]
        if name == "sum" and not shape and (size := math.prod(self.plan.steps[inputs[0]].shape)) >= _LARGE // 16:
            return functools.partial(_total, np.ones(size, self._dtype))
        if name == "where" and (test := self._known[inputs[0]]) is not None and not np.isnan(test).any():
            return functools.partial(_choice, test != 0)
        if name == "take" and attr is None and self.plan.steps[inputs[1]].op == "constant":
            return functools.partial(_rows_at, self.plan.constants[self.plan.steps[inputs[1]].attr].astype(np.intp))
        op = OPS[name]
        function = _SINGLE.get(name, op.numpy) if self._dtype is np.float32 else op.numpy
        if name == "where" and math.prod(shape) >= _LARGE:
            test_shape, yes_shape = (self.plan.steps[slot].shape for slot in inputs[:2])
            if not test_shape and yes_shape == shape:
                return functools.partial(_choice_for_each_draw, function)
            if self._dtype is not np.float32:
                return functools.partial(_choice_if_none_is_missing, function)
        return function if op.elementwise else functools.partial(function, attr)

    def __call__(self, inputs: Mapping[Any, Array]) -> list[Array]:
        values = self._known.copy()
        for name, place in self.plan.inputs.items():
            values[place] = inputs[name]
        for place, function, sources, spent in self._calls:
            if len(sources) == 2:
                values[place] = function(values[sources[0]], values[sources[1]])
            elif len(sources) == 1:
                values[place] = function(values[sources[0]])
            else:
                values[place] = function(*[values[slot] for slot in sources])
            for slot in spent:
                values[slot] = None
        return [values[slot] for slot in self.plan.outputs]
