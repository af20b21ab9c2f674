"""Compiling a function with XLA, with no more effort than its work repays. JAX's global settings are left alone."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from bayesdsl import switches
from bayesdsl.graph.backends import jax_ops
from bayesdsl.graph.backends.plan import Plan
from bayesdsl.graph.op import OPS, Traced

_SMALL = 1000
_MEDIUM_WORK, _LARGE_WORK = 4e5, 3e6
# The older code emitter compiles sooner. Calls out to a library and work split between threads cannot be part of
# one kernel, and trees of partial sums only slow it.
_OPTIONS: dict[str, Any] = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner",
}


@contextlib.contextmanager
def precise() -> Iterator[None]:
    """64-bit floats for this thread. NaN is how a density says "not here", so it must not trap."""
    with jax.enable_x64(True), jax.debug_nans(False), jax.debug_infs(False):
        yield


def pack(constants: Sequence[np.ndarray]) -> list[Any]:
    """A plan's constants as arguments. The small ones share one array, since each argument costs time at every call."""
    small = np.concatenate([*(value.ravel() for value in constants if value.size <= _SMALL), [0.0]])
    large = [value for value in constants if value.size > _SMALL]
    with precise():
        return [small, *(jax.device_put(large) if large else ())]


def unpack(packed: Sequence[Traced], shapes: Sequence[tuple[int, ...]]) -> dict[Any, Traced]:
    large, offset, constants = iter(packed[1:]), 0, {}
    for name, shape in enumerate(shapes):
        if (size := math.prod(shape)) > _SMALL:
            constants[name] = next(large)
        else:
            constants[name] = lax.reshape(lax.slice(packed[0], (offset,), (offset + size,)), shape)
            offset += size
    return constants


def _as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """XLA's CPU runtime spends longer between small operations than in them, unless they are compiled as one."""
    from jax.experimental.xla_metadata import set_xla_metadata

    return lambda *arguments: set_xla_metadata(
        jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false"
    )


def prepare(plan: Plan, function: Callable[..., Any], arguments: Sequence[Any], work: float) -> Callable[[], Any]:
    """Traces now, and returns a function that compiles; that part releases the GIL, so it can run on another thread.

    `function` takes a function that evaluates the plan, then the arguments. `work` is the arithmetic in one step.
    The options used for small work are not a stable interface, so a JAX that rejects them compiles the plain way.
    """

    def lowered(fused: bool) -> Any:
        body = functools.partial(function, functools.partial(jax_ops.trace, plan, fused=fused))
        with precise():
            return jax.jit(_as_one_kernel(body) if fused else body).lower(*arguments)

    def plainly() -> Any:
        with precise():
            return lowered(False).compile()

    is_large = work > _LARGE_WORK and not any(OPS[step.op].loops for step in plan.steps if step.inputs)
    if is_large or jax.default_backend() != "cpu" or not switches.enabled("compiler_options"):
        return plainly
    try:
        traced = lowered(jax_ops.can_fuse(plan))
    except (ImportError, TypeError, ValueError):
        return plainly

    def tuned() -> Any:
        options = {**_OPTIONS, "xla_backend_optimization_level": 1 if work < _MEDIUM_WORK else 2}
        while True:
            try:
                with precise():
                    return traced.compile(options)
            except (RuntimeError, ValueError) as error:
                unknown = [name for name in options if f"'{name}'" in str(error)]
                if not unknown:
                    return plainly()
                del options[unknown[0]]

    return tuned
