"""Compiling a function with XLA, with no more effort than its work repays. JAX's global settings are left alone."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from bayesdsl import switches

Traced = Any


@contextlib.contextmanager
def precise() -> Iterator[None]:
    """64-bit floats for this thread. NaN is how a density says "not here", so it must not trap."""
    with jax.enable_x64(True), jax.debug_nans(False), jax.debug_infs(False):
        yield


def pack(constants: Sequence[np.ndarray]) -> list[Any]:
    """A plan's constants on the device. The scalars share one array, since each argument costs time at every call."""
    scalars = np.array([value for value in constants if not value.shape] + [0.0])
    with precise():
        return list(jax.device_put([scalars, *(value for value in constants if value.shape)]))


def unpack(packed: Sequence[Traced], shapes: Sequence[tuple[int, ...]]) -> dict[Any, Traced]:
    arrays, places = iter(packed[1:]), iter(range(len(shapes)))
    return {
        name: next(arrays) if shape else lax.index_in_dim(packed[0], next(places), keepdims=False)
        for name, shape in enumerate(shapes)
    }


def _as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """XLA's CPU runtime spends longer between small operations than in them, unless they are compiled as one."""
    from jax.experimental.xla_metadata import set_xla_metadata

    return lambda *arguments: set_xla_metadata(
        jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false"
    )


def prepare(build: Callable[[bool], Callable[..., Any]], arguments: Sequence[Any], effort: int, fuse: bool) -> Callable[[], Any]:
    """Traces now, and returns a function that compiles; that part releases the GIL, so it can run on another thread.

    `build(fused)` gives the function. `effort` is LLVM's level, or 3 for XLA's defaults. The options used here are
    not a stable interface, so a JAX that rejects them compiles the plain way.
    """

    def plainly() -> Any:
        with precise():
            return jax.jit(build(False)).lower(*arguments).compile()

    if effort >= 3 or jax.default_backend() != "cpu" or not switches.enabled("compiler_options"):
        return plainly
    try:
        with precise():
            lowered = jax.jit(_as_one_kernel(build(True)) if fuse else build(False)).lower(*arguments)
    except (ImportError, TypeError, ValueError):
        return plainly

    def tuned() -> Any:
        try:
            with precise():
                return lowered.compile({**_OPTIONS, "xla_backend_optimization_level": effort})
        except (RuntimeError, ValueError) as e:
            print("XLAFAIL", str(e)[:300])
            return plainly()

    return tuned


_OPTIONS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False, "xla_cpu_experimental_ynn_fusion_type": ""}
