"""The tracing of a plan, and helpers for primitives in JAX. `lax` traces several times faster than `jax.numpy`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.lazy import jax, lax
from bayesdsl.graph.op import OPS, Shape, Traced

# Up to this size plain loops beat a call into BLAS.
_SMALL_PRODUCT = 20_000


def from_lax(name: str) -> Callable[..., Traced]:
    return lambda *operands: getattr(lax, name)(*operands)


def spread(x: Traced, shape: Shape) -> Traced:
    return x if np.shape(x) == shape else lax.broadcast_in_dim(x, shape, range(len(shape) - np.ndim(x), len(shape)))


def choose(test: Traced, yes: Traced, no: Traced) -> Traced:
    """`jnp.where`, for operands of one rank or none."""
    shape = np.broadcast_shapes(np.shape(test), np.shape(yes), np.shape(no))
    return lax.select(spread(test, shape) if np.ndim(test) else test, spread(yes, shape), spread(no, shape))


def small_product(a: Traced, b: Traced) -> Traced:
    """A matrix product as a sum of elementwise products."""
    shape = (*a.shape, *b.shape[1:])
    return lax.reduce_sum(lax.mul(lax.broadcast_in_dim(a, shape, (0, 1)), spread(b, shape)), (1,))


def product(a: Traced, b: Traced) -> Traced:
    """Multiplies a matrix by a vector or a matrix, in whichever way is quicker at their size."""
    if a.size * math.prod(b.shape[1:]) <= _SMALL_PRODUCT:
        return small_product(a, b)
    return lax.dot_general(a, b, (((1,), (0,)), ((), ())))


def can_fuse(plan: Plan) -> bool:
    """Whether the plan is free of calls out to LAPACK, and so can be compiled as part of one kernel."""
    calls_out = (OPS[step.op].calls_out(step.attr, step.shape) for step in plan.steps if step.inputs)
    return jax.default_backend() == "cpu" and not any(calls_out)


def with_transposes(plan: Plan, inputs: Mapping[Any, Traced]) -> dict[Any, Traced]:
    """Adds to the inputs those of their transposes that the plan takes, for a loop that will trace it.

    XLA would copy them again at every turn. They are kept flat, so that it cannot choose their order in memory.
    """
    transposes = {
        step: lax.reshape(OPS[step.op].jax(step.attr, inputs[source.attr]), (math.prod(step.shape),))
        for step in plan.steps
        if step.op == "transpose" and (source := plan.steps[step.inputs[0]]).op == "input" and source.attr in inputs
    }
    return {**inputs, **transposes}


def trace(plan: Plan, inputs: Mapping[Any, Traced], fused: bool = False) -> list[Traced]:
    """The plan's outputs as JAX values. 64-bit floats must be on."""
    values: list[Traced] = []
    for step in plan.steps:
        name, attr, slots, shape = step
        operands = [values[slot] for slot in slots]
        if name == "input":
            value = inputs[attr]
        elif name == "transpose" and step in inputs:
            value = lax.reshape(inputs[step], shape)
        elif name in ("literal", "constant"):
            value = np.asarray(attr if name == "literal" else plan.constants[attr])
        elif (op := OPS[name]).elementwise:
            value = op.jax(*[x if x.ndim in (0, len(shape)) else spread(x, shape) for x in operands])
        else:
            value = (op.fused_jax if fused and op.fused_jax else op.jax)(attr, *operands)
        values.append(value)
    return [values[slot] for slot in plan.outputs]
